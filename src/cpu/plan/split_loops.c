/* split_loops.c: split a loop where a flat index's quotients change, so that a gather becomes plain loads.
 *
 *     i = start + iota;  load(x + i // width * stride + i % width)
 *
 * looks like a gather. But from one multiple of `width` to the next, the quotient is constant and the remainder rises
 * by 1, so the address is affine. The loop is split into such segments. It divides once for each, in scalars, and its
 * accesses there are strided. A load whose address is constant there, such as that of a row's number, is one scalar. A
 * comparison of affine tiles becomes an interval of the segment. Short segments would be slower than the gather, so a
 * small divisor keeps that.
 */
#include "analysis/facts.h"
#include "cpu/plan/stages.h"

enum { LARGEST_SPAN = 1 << 30, LARGEST_TREE = 512 };

tw_affine tw_affine_of(const tw_cpu_plan *plan, const tw_value *value) {
    if (!value->type.rank)
        return (tw_affine){.is_affine = true};
    return tw_placed(plan, value)->affine;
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

static bool keeps_lanes(const tw_op *op) {
    if (op->opcode == TW_OP_VIEW_LOAD)
        return !op->attributes.is_volatile &&
               tw_is_integer_constant(tw_view_of(op).stride[tw_inner_axis(op->results[0]->type)], 0);
    return tw_op_has(op, TW_OP_IS_ELEMENTWISE) || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_IOTA ||
           op->opcode == TW_OP_BROADCAST;
}

tw_affine tw_find_affine(const tw_cpu_plan *plan, const tw_op *op) {
    tw_type type = op->results[0]->type;
    tw_affine affine = {.is_affine = true, .size = 1, .slope = op->opcode == TW_OP_IOTA}, none = {0};
    if (tw_squeezed(type).rank != 1 || !keeps_lanes(op))
        return none;
    bool rises = false, rises_from_stored = false;
    for (int index = 0; index < op->operand_count; index++) {
        tw_affine operand = tw_affine_of(plan, op->operands[index]);
        if (!operand.is_affine)
            return none;
        affine.divides |= operand.divides;
        affine.reads_stored |= operand.reads_stored;
        affine.size += operand.size;
        rises |= operand.slope != 0;
        rises_from_stored |= operand.slope && operand.reads_stored;
    }
    if (rises && (!tw_is_index_type(type) ||
                  !find_slope(op, tw_affine_of(plan, op->operands[0]).slope,
                              op->operand_count > 1 ? tw_affine_of(plan, op->operands[1]).slope : 0, &affine)))
        return none;
    /* A nest finds where its segments end by evaluating the rising tiles behind the constant ones. By then the buffers
     * that those were computed from may be gone. */
    if (rises_from_stored && (!affine.slope || tw_is_division(op)))
        return none;
    bool is_small =
        affine.size <= LARGEST_TREE && tw_max(affine.slope, -affine.slope) <= LARGEST_SPAN / tw_element_count(type);
    return is_small ? affine : none;
}

tw_affine tw_affine_once_stored(tw_affine affine) {
    affine.reads_stored = true;
    return affine.divides && !affine.slope ? affine : (tw_affine){0};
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

/* A tile that wraps has an element within one step of each end of its type's range. */
static void find_wrapping(const tw_cpu_plan *plan) {
    const tw_facts *facts = tw_analyse_facts(plan->function);
    TW_WALK (op, plan->function->body) {
        tw_affine *affine = op->result_count ? &tw_placed(plan, op->results[0])->affine : NULL;
        if (!affine || !affine->slope || tw_is_division(op))
            continue;
        const tw_facts *own = &facts[op->results[0]->id];
        int64_t most = (tw_is_scalar(op->results[0]->type, TW_I32) ? INT32_MAX : INT64_MAX) -
                       tw_max(affine->slope, -affine->slope);
        affine->may_wrap = own->lowest < -most && own->highest > most;
    }
}

void tw_cpu_split_loops(const tw_cpu_plan *plan) {
    bool splits_any = false;
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        step->is_split = step->divisors.count && may_split(step);
        splits_any |= step->is_split;
    }
    if (splits_any)
        find_wrapping(plan);
}
