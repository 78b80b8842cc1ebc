/* liveness.c: when each value is ready, when it is last read, and whether it must outlive its nest. */
#include "cpu/plan/stages.h"

/* The position until which a read in `step` keeps `value` live: the end of the outermost loop that `value` is
 * defined outside of, if there is one. */
static int end_of_read(const tw_step *step, const tw_value *value, const int *op_ends) {
    int end = step->end;
    for (const tw_op *owner = step->ops.items[0]->parent->owner; owner && !tw_value_is_inside(value, owner);
         owner = owner->parent->owner)
        if (owner->opcode != TW_OP_IF)
            end = op_ends[owner->id];
    return end;
}

void tw_cpu_find_liveness(const tw_cpu_plan *plan) {
    int *op_ends = TW_NEW(plan->function->arena, int, plan->function->op_count);
    for (int position = 0; position < plan->all.count; position++) {
        const tw_step *step = plan->all.items[position];
        op_ends[step->ops.items[0]->id] = step->end;
        for (int index = 0; index < step->reads.count; index++) {
            const tw_value *owner = tw_unaliased(plan, step->reads.items[index].value);
            tw_placement *placement = tw_placed(plan, owner);
            placement->is_stored |= placement->step != step;
            placement->last_read = (int)tw_max(placement->last_read, end_of_read(step, owner, op_ends));
        }
        /* A reduction or a scan across vectors keeps its running values in its results. */
        for (int index = 0; index < step->ops.count; index++) {
            const tw_op *op = step->ops.items[index];
            bool runs_across = op->opcode == TW_OP_SCAN && op->attributes.axis != tw_inner_axis(op->results[0]->type);
            for (int result = 0; result < op->result_count; result++)
                tw_placed(plan, op->results[result])->is_stored |= runs_across || op->opcode == TW_OP_REDUCE;
        }
    }
}

bool tw_reads_only_aligned(const tw_cpu_plan *plan, const tw_step *step, const tw_value *value) {
    for (int index = 0; index < step->reads.count; index++) {
        tw_read read = step->reads.items[index];
        if (tw_unaliased(plan, read.value) == value && (read.value != value || !read.is_aligned))
            return false;
    }
    return true;
}

bool tw_is_ready_before(const tw_cpu_plan *plan, const tw_value *scalar, const tw_step *step) {
    const tw_step *source = tw_placed(plan, scalar)->step;
    if (scalar->kind == TW_VALUE_ARGUMENT)
        return !scalar->region->owner || tw_op_is_inside(step->ops.items[0], scalar->region->owner);
    return !source || source->end < step->position;
}
