/* interleave.c: merge a store of even elements and a store of odd ones, as rotary embeddings and complex numbers have.
 *
 * Each alone needs a mask or goes element by element, and both visit every line.
 */
#include "analysis/effects.h"
#include "analysis/facts.h"
#include "cpu/legalise.h"
#include "ir/emit.h"

/* The pointer without the constants that were last added to it, and their sum. */
static const tw_value *without_constants(const tw_value *pointer, uint64_t *sum) {
    for (const tw_op *op; (op = tw_defined_by(pointer, TW_OP_OFFSET)); pointer = op->operands[0]) {
        if (op->operands[1]->kind != TW_VALUE_CONSTANT)
            break;
        *sum += (uint64_t)tw_constant_integer(op->operands[1]);
    }
    return pointer;
}

static bool stores_every_other(const tw_op *op) {
    if (op->opcode != TW_OP_VIEW_STORE || tw_has_offsets(op))
        return false;
    tw_view view = tw_view_of(op);
    int last = view.type.rank - 1;
    return last >= 0 && last + 1 < TW_MAX_RANK && view.type.shape[last] > 1 &&
           tw_element_count(view.type) <= TW_MAX_TILE_ELEMENTS / 2 && tw_is_integer_constant(view.stride[last], 2) &&
           !tw_varies_within(view.mask, view.type);
}

/* 1 if `second` stores the elements just after those of `first`, -1 if those just before, and else 0. */
static int distance_between(const tw_op *first, const tw_op *second, const tw_facts *facts) {
    tw_view view = tw_view_of(first);
    if (!tw_same_type(view.type, tw_view_of(second).type) || view.mask != second->operands[TW_VIEW_MASK])
        return 0;
    for (int index = TW_VIEW_AXES; index < first->operand_count; index++)
        if (first->operands[index] != second->operands[index])
            return 0;
    /* Rows an even distance apart may overlap, but the two stores still have no element in common. */
    for (int axis = 0; axis < view.type.rank; axis++)
        if (view.type.shape[axis] > 1 && facts[view.stride[axis]->id].divisor < 2)
            return 0;
    uint64_t from = 0, to = 0;
    if (without_constants(view.base, &from) != without_constants(second->operands[TW_VIEW_BASE], &to))
        return 0;
    return (to - from == 1) - (from - to == 1);
}

static void merge(tw_cursor *cursor, tw_op *even, tw_op *odd) {
    tw_type type = tw_view_of(even).type, pairs = type, whole = type;
    int last = type.rank - 1;
    pairs.shape[pairs.rank++] = 1;
    tw_value *halves[] = {tw_emit_reshape(cursor, even->operands[TW_VIEW_VALUE], pairs),
                          tw_emit_reshape(cursor, odd->operands[TW_VIEW_VALUE], pairs)};
    pairs.shape[type.rank] = 2;
    whole.shape[last] *= 2;
    tw_value *operands[TW_VIEW_AXES + 3 * TW_MAX_RANK], **axis = &operands[TW_VIEW_AXES + 3 * last];
    for (int index = 0; index < even->operand_count; index++)
        operands[index] = even->operands[index];
    tw_value *joined = tw_emit(cursor, TW_OP_CONCATENATE, pairs, halves, 2, &(tw_attributes){.axis = type.rank});
    operands[TW_VIEW_VALUE] = tw_emit_reshape(cursor, joined, whole);
    axis[0] = tw_integer_constant(cursor->function, TW_I64, 1);
    for (int bound = 1; bound < 3; bound++)
        axis[bound] = tw_emit_with_integer(cursor, TW_OP_MUL, axis[bound], 2);
    tw_emit_op(cursor, TW_OP_VIEW_STORE, operands, even->operand_count, &even->attributes);
    tw_remove(even);
    tw_remove(odd);
}

static void interleave_region(tw_function *function, tw_region *region, const tw_facts **facts) {
    tw_op *waiting = NULL;
    TW_EACH_OP (op, region) {
        for (int index = 0; index < tw_op_table[op->opcode].region_count; index++)
            interleave_region(function, op->regions[index], facts);
        if (!tw_has_effect(op) && !tw_touches_memory(op, TW_OP_READS))
            continue;
        tw_op *earlier = waiting;
        waiting = stores_every_other(op) ? op : NULL;
        if (!earlier || !waiting)
            continue;
        *facts = *facts ? *facts : tw_analyse_facts(function);
        int distance = distance_between(earlier, op, *facts);
        if (distance) {
            tw_cursor cursor = tw_cursor_before(function, op);
            merge(&cursor, distance > 0 ? earlier : op, distance > 0 ? op : earlier);
            waiting = NULL;
        }
    }
}

void tw_interleave_stores(tw_function *function) {
    const tw_facts *facts = NULL;
    interleave_region(function, function->body, &facts);
}
