/* split_loops.c: split a loop where a flat index's quotients change, so that a gather becomes plain loads.
 *
 *     i = start + iota;  load(x + i // width * stride + i % width)
 *
 * looks like a gather. But from one multiple of `width` to the next, the quotient is constant and the remainder rises
 * by 1, so the address is affine. The loop is split into such segments. It divides once for each, in scalars, and its
 * accesses there are strided. A comparison of affine tiles becomes an interval of the segment. Short segments would be
 * slower than the gather, so a small divisor keeps that.
 */
#include "cpu/plan/stages.h"

enum { LARGEST_SPAN = 1 << 30 };

tw_affine tw_affine_of(const tw_cpu_plan *plan, const tw_value *value) {
    if (!value->type.rank)
        return (tw_affine){.is_affine = true};
    return tw_placed(plan, value)->storage == TW_INLINE ? tw_placed(plan, value)->affine : (tw_affine){0};
}

/* The slope of `op`, given those of its operands, which are not both 0; false if it has none. */
static bool find_slope(const tw_op *op, int64_t left, int64_t right, tw_affine *affine) {
    const tw_value *constant = tw_uniform_constant(op->operands[left ? op->operand_count - 1 : 0]);
    int64_t number = constant && tw_is_index_type(constant->type) ? tw_constant_integer(constant) : 0;
    switch (op->opcode) {
    case TW_OP_ADD: affine->slope = left + right; return true;
    case TW_OP_SUB: affine->slope = left - right; return true;
    case TW_OP_RESHAPE:
    case TW_OP_CAST: affine->slope = left; return true;
    case TW_OP_MUL: affine->slope = (left + right) * (int32_t)number; return number && number == (int32_t)number;
    case TW_OP_DIV:
    case TW_OP_REM:
        affine->slope = op->opcode == TW_OP_REM;
        affine->divides = true;
        return left == 1 && tw_uniform_scalar(op->operands[1]) && (!constant || number >= TW_SHORTEST_SEGMENT);
    default: return false;
    }
}

tw_affine tw_find_affine(const tw_cpu_plan *plan, const tw_op *op) {
    tw_type type = op->results[0]->type;
    tw_affine affine = {.is_affine = true, .slope = op->opcode == TW_OP_IOTA}, none = {0};
    bool keeps_lanes = tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_IOTA ||
                       op->opcode == TW_OP_BROADCAST;
    if (tw_squeezed(type).rank != 1 || !keeps_lanes)
        return none;
    bool rises = false;
    for (int index = 0; index < op->operand_count; index++) {
        tw_affine operand = tw_affine_of(plan, op->operands[index]);
        if (!operand.is_affine)
            return none;
        affine.divides |= operand.divides;
        rises |= operand.slope != 0;
    }
    if (rises && (!tw_is_index_type(type) ||
                  !find_slope(op, tw_affine_of(plan, op->operands[0]).slope,
                              op->operand_count > 1 ? tw_affine_of(plan, op->operands[1]).slope : 0, &affine)))
        return none;
    return tw_max(affine.slope, -affine.slope) <= LARGEST_SPAN / tw_element_count(type) ? affine : none;
}

tw_value *tw_split_divisor(const tw_cpu_plan *plan, const tw_op *op) {
    bool splits = tw_is_division(op) && tw_placed(plan, op->results[0])->affine.is_affine &&
                  tw_affine_of(plan, op->operands[0]).slope;
    return splits ? tw_uniform_scalar(op->operands[1]) : NULL;
}

int64_t tw_comparison_step(const tw_cpu_plan *plan, const tw_op *op) {
    if ((op->opcode != TW_OP_LT && op->opcode != TW_OP_LE) || !tw_is_index_type(op->operands[0]->type))
        return 0;
    tw_affine left = tw_affine_of(plan, op->operands[0]), right = tw_affine_of(plan, op->operands[1]);
    return left.is_affine && right.is_affine && (left.divides || right.divides) ? left.slope - right.slope : 0;
}

/* Only nests of one axis are split, and none that keeps state from one vector to the next. */
static bool may_split(const tw_step *step) {
    for (int index = 0; index < step->ops.count; index++)
        if (step->ops.items[index]->regions[0])
            return false;
    return step->shape.rank == 1 && !step->is_serial;
}

void tw_cpu_split_loops(const tw_cpu_plan *plan) {
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        step->is_split = step->divisors.count && may_split(step);
    }
}
