/* products.c: find the dots whose products the runtime may postpone, and join along K.
 *
 * A GPU kernel multiplies thin slices, `acc = dot(a, b, acc)` for 32 or 64 steps of K at a time. On a CPU each would
 * pass the whole accumulator through the registers. If nothing else in the loop reads the accumulator or writes memory,
 * the runtime may postpone a product, join it to the next when their slices adjoin, and block the whole as it likes.
 */
#include "analysis/effects.h"
#include "cpu/plan/stages.h"

const tw_op *tw_factor_load(const tw_cpu_plan *plan, tw_value *factor) {
    const tw_value *owner = tw_unaliased(plan, factor);
    const tw_placement *placement = tw_placed(plan, owner);
    return placement->storage == TW_IN_PLACE_VIEW && !placement->is_copied ? owner->op : NULL;
}

static const tw_op *postponable_dot(const tw_cpu_plan *plan, const tw_op *loop) {
    for (int index = 0; index < loop->result_count; index++) {
        tw_carried carried = tw_carried_by(loop, index);
        const tw_value *old = carried.argument, *next = *carried.yielded;
        const tw_op *dot = tw_defined_by(next, TW_OP_DOT);
        if (dot && dot->operands[2] == old && plan->uses[old->id] == 1 && plan->uses[next->id] == 1 &&
            next->type.rank == 2 && tw_factor_load(plan, dot->operands[0]) && tw_factor_load(plan, dot->operands[1]))
            return dot;
    }
    return NULL;
}

/* A program that has neither written nor waited cannot tell when, since the launch began, its load was made. */
static void find_unchanged_factors(const tw_cpu_plan *plan) {
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        for (int index = 0; index < step->ops.count; index++) {
            const tw_op *op = step->ops.items[index];
            if (op->opcode == TW_OP_IF || op->opcode == TW_OP_ASSERT)
                continue; /* a branch's steps come next, but a loop's would come before one another */
            if (tw_has_effect(op) || tw_touches_memory(op, TW_OP_WRITES))
                return;
            step->has_unchanged_factor = op->opcode == TW_OP_DOT && tw_factor_load(plan, op->operands[1]);
        }
    }
}

void tw_cpu_postpone_products(const tw_cpu_plan *plan) {
    find_unchanged_factors(plan);
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        const tw_op *op = step->ops.items[0];
        if (op->opcode == TW_OP_FOR && !tw_has_effect(op))
            step->postponed = postponable_dot(plan, op);
    }
}
