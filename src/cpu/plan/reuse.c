/* reuse.c: let the tiles that a loop carries share buffers, so that they need no copies.
 *
 * The value for the next trip overwrites the current one if that is dead by then. And a loop works in the buffer of
 * its initial value if nothing reads that value afterwards, as with the accumulator of nested loops.
 */
#include "cpu/plan/stages.h"

static void reuse_initial_buffers(const tw_cpu_plan *plan, const tw_op *loop) {
    for (int index = 0; index < loop->result_count; index++) {
        const tw_value *copy = *tw_carried_by(loop, index).initial;
        if (!copy->type.rank)
            continue;
        tw_value *source = copy->op->operands[0];
        tw_placement *dying = tw_placed(plan, source), *initial = tw_placed(plan, copy);
        if (dying->storage == TW_DENSE && !dying->alias_of && !dying->reused_by && dying->step != initial->step &&
            dying->last_read == initial->step->position &&
            (source->op ? source->op->parent : source->region) == loop->parent) {
            initial->stored_in = source;
            dying->reused_by = loop->results[index];
        }
    }
}

static bool may_overwrite(const tw_cpu_plan *plan, const tw_value *old, const tw_value *next) {
    const tw_step *step = tw_placed(plan, next)->step;
    while (tw_placed(plan, old)->reused_by) {
        old = tw_placed(plan, old)->reused_by;
        if (tw_placed(plan, old)->step->end >= step->position)
            return false;
    }
    int last_read = tw_placed(plan, old)->last_read;
    if (last_read != step->position)
        return last_read < step->position;
    const tw_op *op = next->op;
    if (op->opcode == TW_OP_DOT)
        return tw_unaliased(plan, op->operands[0]) != old && tw_unaliased(plan, op->operands[1]) != old;
    return op->opcode != TW_OP_REDUCE && tw_reads_only_aligned(plan, step, old);
}

static void overwrite_arguments(const tw_cpu_plan *plan, const tw_op *loop) {
    for (int index = 0; index < loop->result_count; index++) {
        tw_carried carried = tw_carried_by(loop, index);
        const tw_value *old = carried.argument, *next = *carried.yielded;
        if (next->type.rank && may_overwrite(plan, old, next))
            tw_placed(plan, next)->stored_in = tw_placed(plan, old)->stored_in;
    }
}

void tw_cpu_reuse_buffers(const tw_cpu_plan *plan) {
    for (int position = 0; position < plan->all.count; position++)
        if (tw_is_loop(plan->all.items[position]->ops.items[0]))
            reuse_initial_buffers(plan, plan->all.items[position]->ops.items[0]);
    TW_WALK (op, plan->function->body)
        if (tw_is_loop(op))
            overwrite_arguments(plan, op);
}

bool tw_is_elided_copy(const tw_cpu_plan *plan, tw_value *result) {
    tw_value *source = tw_defined_by(result, TW_OP_COPY) ? result->op->operands[0] : NULL;
    return source && tw_placed(plan, source)->storage == TW_DENSE &&
           tw_buffer_owner(plan, source) == tw_buffer_owner(plan, result);
}
