/* multicast.c: let two blocks that want the same tile each fetch half of it, for both.
 *
 *     tma_copy %view into=%stage    becomes    if <the other block's view is the same> {
 *                                                  cluster_meet %stage; tma_copy %view into=%stage multicast
 *                                              } else { tma_copy %view into=%stage }
 *
 * Rows that straddle cache lines take twice the requests, and then the L2 cache sets the pace. So persistent blocks run
 * in clusters of two, on neighbouring programs. A view follows from the program's number, so each producer works out
 * the other's as well as its own, and both come to the same answer. The consumers need not know.
 */
#include "analysis/facts.h"
#include "gpu/queries.h"
#include "gpu/tensor_map.h"
#include "passes/passes.h"

enum {
    SMALLEST_BYTES = 8192,
    LARGEST_PROMISE = 16, /* of a launch about a stride. One that reaches it is nearly always rounder still */
    DEEPEST = 64          /* of the ops that compute a view */
};

typedef struct pairer {
    tw_function *function;
    tw_value **twins; /* by value id */
} pairer;

/* What a scalar is in the other block, on the same trips of all loops. NULL if that cannot be computed. */
static tw_value *twin_of(pairer *self, tw_value *value, int depth) {
    const tw_op *op = value->op, *owner = value->region ? value->region->owner : NULL;
    if (!op)
        return !owner || (owner->opcode == TW_OP_FOR && value->index == 0) ? value : NULL;
    if (self->twins[value->id] || value->type.rank || !tw_op_has(op, TW_OP_IS_PURE) || depth > DEEPEST)
        return self->twins[value->id];
    tw_cursor cursor = {self->function, op->parent, op->next, op->location};
    if (op->opcode == TW_OP_BLOCK_ID)
        return self->twins[value->id] = tw_emit_with_integer(&cursor, TW_OP_XOR, value, 1);
    tw_value **operands = TW_NEW(self->function->arena, tw_value *, op->operand_count);
    bool differs = false;
    for (int index = 0; index < op->operand_count; index++) {
        operands[index] = twin_of(self, op->operands[index], depth + 1);
        if (!operands[index])
            return NULL;
        differs |= operands[index] != op->operands[index];
    }
    return self->twins[value->id] =
               differs ? tw_build(&cursor, op->opcode, value->type, NULL, operands, op->operand_count, &op->attributes)
                       : value;
}

/* Adds to `test` that a scalar is the same in both blocks. NULL stays NULL. */
static tw_value *and_agrees(pairer *self, tw_cursor *cursor, tw_value *test, tw_value *value) {
    tw_value *twin = test ? twin_of(self, value, 0) : NULL;
    if (!twin || twin == value)
        return twin ? test : NULL;
    if (tw_is_pointer(value->type)) {
        value = tw_emit_bitcast(cursor, value, tw_scalar_type(TW_I64));
        twin = tw_emit_bitcast(cursor, twin, tw_scalar_type(TW_I64));
    }
    return tw_emit_binary(cursor, TW_OP_AND, test, tw_emit_binary(cursor, TW_OP_EQ, value, twin));
}

/* Whether the other block comes to this copy too, with the same view. NULL if that cannot be known. */
static tw_value *both_want(pairer *self, tw_op *copy) {
    tw_cursor cursor = tw_cursor_before(self->function, copy);
    tw_value *test =
        and_agrees(self, &cursor, tw_integer_constant(self->function, TW_BOOL, 1), copy->operands[TW_VIEW_BASE]);
    for (int index = TW_VIEW_AXES; index < copy->operand_count; index++)
        test = and_agrees(self, &cursor, test, copy->operands[index]);
    for (const tw_op *owner = copy->parent->owner; test && owner->opcode != TW_OP_WARP_SPECIALISE;
         owner = owner->parent->owner) {
        if (owner->attributes.trips != TW_TRIPS_PROGRAMS) {
            test = owner->opcode == TW_OP_REPEAT ? NULL : and_agrees(self, &cursor, test, owner->operands[0]);
            continue;
        }
        tw_value *count = twin_of(self, owner->operands[0], 0), *trip = owner->regions[0]->arguments.items[0];
        return count ? tw_emit_binary(&cursor, TW_OP_AND, test, tw_emit_binary(&cursor, TW_OP_LT, trip, count)) : NULL;
    }
    return NULL;
}

static bool is_worth_sharing(const tw_facts *facts, const tw_op *copy) {
    tw_view view = tw_view_of(copy);
    int bytes = tw_element_bytes(view.type), row_axis = tw_row_axis(copy);
    if (row_axis < 0 || tw_element_count(view.type) * bytes < SMALLEST_BYTES || !tw_enclosing_loop(copy))
        return false;
    const tw_value *stride = view.stride[row_axis];
    int64_t divisor = facts[stride->id].divisor;
    return divisor * bytes < TW_LINE_BYTES && (stride->kind == TW_VALUE_CONSTANT || divisor < LARGEST_PROMISE);
}

static void share(tw_function *function, tw_op *copy, tw_value *test, int map_number) {
    tw_cursor cursor = tw_cursor_before(function, copy), inside;
    const tw_op *branch = tw_build_if(&cursor, test, &inside);
    tw_value *stage = tw_stage_of(copy->operands[TW_VIEW_INTO])->results[0];
    tw_emit_op(&inside, TW_OP_CLUSTER_MEET, &stage, 1, NULL);
    tw_op *halves = tw_emit_op(&inside, TW_OP_TMA_COPY, copy->operands, copy->operand_count, &copy->attributes);
    halves->attributes.multicast = tw_allocation_of(stage)->attributes.multicast = true;
    halves->attributes.tag = map_number;
    tw_move_before(copy, branch->regions[1]->last);
}

void tw_add_multicast(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const tw_op *roles = tw_roles_of(function);
    if (!roles || !gpu->target->has_multicast || !tw_contains(roles, TW_OP_BLOCK_ID))
        return;
    const tw_facts *facts = tw_analyse_facts(function);
    TW_LIST(tw_op *) copies = {0};
    int map_count = 0;
    TW_WALK (op, roles->regions[1]) {
        if (op->opcode != TW_OP_TMA_COPY)
            continue;
        map_count = (int)tw_max(map_count, op->attributes.tag + 1);
        if (is_worth_sharing(facts, op))
            TW_PUSH(gpu->arena, copies, op);
    }
    pairer self = {function, TW_NEW(gpu->arena, tw_value *, function->value_count)};
    for (int index = 0; index < copies.count && map_count < TW_MAX_TENSOR_MAPS; index++) {
        tw_value *test = both_want(&self, copies.items[index]);
        if (test)
            share(function, copies.items[index], test, map_count++);
    }
    tw_remove_dead_code(function);
}
