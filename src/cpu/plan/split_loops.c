/* split_loops.c: a flat index that `//` and `%` split into coordinates, walked in runs.
 *
 *     i = start + iota;  load(x + i // width * stride + i % width)
 *
 * looks like a gather. But from one multiple of `width` to the next the quotient is level and the remainder a ramp, so
 * the address is a ramp too. A nest that meets such a division is cut wherever a quotient changes. It divides once for
 * each run, in scalars, and its accesses there are plain. Short runs would lose, so small divisors keep the gather.
 */
#include "cpu/plan/plan.h"

enum { STEEPEST_RISE = 1 << 30 };

static bool is_division(const tw_op *op) {
    return op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM;
}

static bool is_index(tw_type type) {
    return tw_is_scalar(type, TW_I32) || tw_is_scalar(type, TW_I64);
}

tw_trend tw_trend_of(const tw_plan *plan, const tw_value *value) {
    if (!value->type.rank)
        return (tw_trend){.is_linear = true};
    return tw_placed(plan, value)->storage == TW_INLINE ? tw_placed(plan, value)->trend : (tw_trend){0};
}

/* The slope of `op`, of which some operand is a ramp; false if it has none. */
static bool find_slope(const tw_op *op, int64_t left, int64_t right, tw_trend *trend) {
    const tw_value *constant = tw_uniform_constant(op->operands[left ? op->operand_count - 1 : 0]);
    int64_t number = constant && is_index(constant->type) ? tw_constant_integer(constant) : 0;
    switch (op->opcode) {
    case TW_OP_ADD: trend->slope = left + right; return true;
    case TW_OP_SUB: trend->slope = left - right; return true;
    case TW_OP_RESHAPE:
    case TW_OP_CAST: trend->slope = left; return true;
    case TW_OP_MUL: trend->slope = (left + right) * (int32_t)number; return number && number == (int32_t)number;
    case TW_OP_DIV:
    case TW_OP_REM:
        trend->slope = op->opcode == TW_OP_REM;
        trend->divides = true;
        return left == 1 && tw_uniform_scalar(op->operands[1]) && (!constant || number >= TW_SHORTEST_SEGMENT);
    default: return false;
    }
}

tw_trend tw_find_trend(const tw_plan *plan, const tw_op *op) {
    tw_type type = op->results[0]->type;
    tw_trend trend = {.is_linear = true, .slope = op->opcode == TW_OP_IOTA}, none = {0};
    bool keeps_lanes = tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_IOTA ||
                       op->opcode == TW_OP_BROADCAST;
    if (tw_squeezed(type).rank != 1 || !keeps_lanes || tw_is_float(type))
        return none;
    bool rises = false;
    for (int index = 0; index < op->operand_count; index++) {
        tw_trend operand = tw_trend_of(plan, op->operands[index]);
        if (!operand.is_linear)
            return none;
        trend.divides |= operand.divides;
        rises |= operand.slope != 0;
    }
    if (rises &&
        (!is_index(type) || !find_slope(op, tw_trend_of(plan, op->operands[0]).slope,
                                        op->operand_count > 1 ? tw_trend_of(plan, op->operands[1]).slope : 0, &trend)))
        return none;
    return tw_max(trend.slope, -trend.slope) <= STEEPEST_RISE / tw_element_count(type) ? trend : none;
}

tw_value *tw_run_divisor(const tw_plan *plan, const tw_op *op) {
    bool splits =
        is_division(op) && tw_placed(plan, op->results[0])->trend.is_linear && tw_trend_of(plan, op->operands[0]).slope;
    return splits ? tw_uniform_scalar(op->operands[1]) : NULL;
}
