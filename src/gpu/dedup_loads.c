/* dedup_loads.c: load an element once where a tile reads it many times over.
 *
 *     load (weights + (k // 8)[:, None] * stride + j[None, :])
 *
 * has runs of eight equal rows, as packed weights and grouped scales do. It becomes a load of every eighth row, and a
 * broadcast, which moves nothing. Likewise `load (bias + i % 64)` has a period of 64, and becomes a load of one period.
 */
#include "analysis/facts.h"
#include "gpu/queries.h"

enum { ALL_BITS = 64, DEEPEST = 8 /* of the ops that are followed back from an offset */ };

static int repeats_along(const tw_facts *facts, const tw_view *view, int axis) {
    if (!tw_is_integer_constant(view->stride[axis], 0))
        return 1;
    int64_t run = tw_min(view->type.shape[axis], tw_min(tw_constancy_along(facts, view->offsets, axis),
                                                        tw_constancy_along(facts, view->mask, axis)));
    return (int)tw_min(run, tw_min(facts[view->begin[axis]->id].divisor, facts[view->end[axis]->id].divisor));
}

/* The k for which `op` divides a number that is not negative by 2^k, or takes that remainder; else -1. */
static int exponent_of_divisor(const tw_facts *facts, const tw_op *op) {
    const tw_value *divisor = tw_uniform_constant(op->operands[1]);
    bool is_power = divisor && tw_is_signed(divisor->type) && facts[op->operands[0]->id].lowest >= 0 &&
                    tw_constant_integer(divisor) > 0 && tw_is_power_of_two(tw_constant_integer(divisor));
    return is_power ? tw_log2(tw_constant_integer(divisor)) : -1;
}

/* The bits of an element's index on which the lowest `bits` bits of its value may depend. */
static uint32_t deciding_bits(const tw_facts *facts, const tw_value *value, int bits, int depth) {
    uint32_t all = tw_all_bits(tw_index_bits(value->type)), found = 0;
    const tw_op *op = value->op;
    tw_bit_map map;
    if (!all || !op || depth == DEEPEST)
        return all;
    if (op->opcode == TW_OP_IOTA)
        return all & tw_all_bits((int)tw_min(bits, TW_INDEX_BITS));
    if ((op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_RESHAPE) && tw_move_map(op, &map)) {
        uint32_t deciding = deciding_bits(facts, op->operands[0], bits, depth);
        for (uint32_t rest = all; rest; rest &= rest - 1)
            found |= tw_map_index(&map, tw_lowest_bit(rest)) & deciding ? tw_lowest_bit(rest) : 0;
        return found;
    }
    if (!tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->opcode == TW_OP_CALL)
        return all;
    if (!tw_is_integer(value->type) || !tw_is_integer(op->operands[0]->type))
        bits = ALL_BITS;
    switch (op->opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_MUL:
    case TW_OP_CAST:
    case TW_OP_HINT: break;
    case TW_OP_AND: {
        const tw_value *mask = tw_uniform_constant(op->operands[1]);
        bits = mask ? (int)tw_min(bits, ALL_BITS - __builtin_clzll(mask->bits | 1)) : bits;
        break;
    }
    case TW_OP_REM:
    case TW_OP_DIV: {
        int exponent = exponent_of_divisor(facts, op);
        bits = exponent < 0 ? ALL_BITS : op->opcode == TW_OP_REM ? exponent : bits + exponent;
        break;
    }
    default: bits = ALL_BITS;
    }
    for (int index = 0; index < op->operand_count; index++)
        found |= deciding_bits(facts, op->operands[index], bits, depth + 1);
    return found;
}

static int period_of(const tw_facts *facts, const tw_value *value, int axis) {
    if (!value->type.rank)
        return 1;
    uint32_t deciding = tw_extract_bits(deciding_bits(facts, value, ALL_BITS, 0), tw_axis_mask(value->type, axis));
    return deciding ? 2 * (int)tw_highest_bit(deciding) : 1;
}

static int period_along(const tw_facts *facts, const tw_view *view, int axis) {
    int extent = view->type.shape[axis];
    if (!tw_is_integer_constant(view->stride[axis], 0) || !tw_is_integer_constant(view->begin[axis], 0) ||
        !tw_is_integer_constant(view->end[axis], extent))
        return extent;
    return (int)tw_max(period_of(facts, view->offsets, axis), period_of(facts, view->mask, axis));
}

/* Keep `count` elements of the axis: every `run`th, or with a run of 1 the first period. */
static void thin_out(tw_function *function, tw_op *load, int axis, int run, int count) {
    tw_cursor cursor = tw_cursor_before(function, load);
    tw_type whole = load->results[0]->type, spaced = whole;
    int repeats = whole.shape[axis] / count;
    for (int index = TW_VIEW_OFFSETS; index <= TW_VIEW_VALUE; index++)
        if (load->operands[index]->type.rank && load->operands[index]->type.shape[axis] > 1)
            load->operands[index] = tw_emit_part(&cursor, load->operands[index], axis, 0, run, count);
    for (int index = TW_VIEW_AXES + 3 * axis + 1, last = index + 1; index <= last; index++)
        load->operands[index] = tw_emit_with_integer(&cursor, TW_OP_DIV, load->operands[index], repeats);
    tw_op *thin = tw_emit_op(&cursor, TW_OP_VIEW_LOAD, load->operands, load->operand_count, &load->attributes);
    tw_value *tile = tw_add_result(function, thin, load->operands[TW_VIEW_VALUE]->type);
    spaced.rank = 3;
    spaced.shape[2] = (run > 1 ? 1 : count) << tw_axis_shift(whole, axis);
    spaced.shape[1] = 1;
    spaced.shape[0] = (int32_t)(tw_element_count(tile->type) / spaced.shape[2]);
    tile = tw_emit_reshape(&cursor, tile, tw_tile_type(whole, spaced.shape, 3));
    spaced.shape[1] = repeats;
    tw_replace(load->results[0],
               tw_emit_reshape(&cursor, tw_emit_broadcast(&cursor, tile, tw_tile_type(whole, spaced.shape, 3)), whole));
    tw_remove(load);
}

static void deduplicate(tw_function *function, const tw_facts *facts, tw_op *load) {
    tw_view view = tw_view_of(load);
    int best = 0;
    for (int axis = 1; axis < view.type.rank; axis++)
        best = repeats_along(facts, &view, axis) > repeats_along(facts, &view, best) ? axis : best;
    int run = repeats_along(facts, &view, best);
    if (run > 1) {
        thin_out(function, load, best, run, view.type.shape[best] / run);
        return;
    }
    for (int axis = 0; axis < view.type.rank; axis++) {
        int period = period_along(facts, &view, axis);
        if (period < view.type.shape[axis]) {
            thin_out(function, load, axis, 1, period);
            return;
        }
    }
}

void tw_deduplicate_loads(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const tw_facts *facts = tw_analyse_facts(function);
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_VIEW_LOAD && op->results[0]->type.rank &&
            tw_uniform_scalar(op->operands[TW_VIEW_VALUE]))
            deduplicate(function, facts, op);
    tw_apply_replacements(function);
}
