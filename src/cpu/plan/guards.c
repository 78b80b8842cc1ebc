/* guards.c: keep stores from overwriting an in-place view that is still needed.
 *
 * A view reads memory later than the program's load did, so a store in between may change what it sees. Such a store
 * gets a guard: a test at run time that copies the view to scratch first if their addresses overlap. If a write's
 * addresses cannot be tested, the view is always copied.
 */
#include "analysis/effects.h"
#include "cpu/plan/stages.h"

enum { MOST_GUARDS = 3 }; /* a view that would need more is always copied, which takes less code */

/* Whether no guard can cover a step: a scatter, or an atomic or a barrier, after which other programs' writes show. */
static bool clobbers(const tw_step *step) {
    const tw_op *op = step->ops.items[0];
    if (step->store)
        return tw_has_offsets(step->store);
    return (step->is_nest || !op->regions[0]) && tw_touches_memory(op, TW_OP_WRITES);
}

/* The elements of one atomic have no order among them, so to a view that it is the last to read it is like a store. */
static bool updates_rows(const tw_cpu_plan *plan, const tw_step *step) {
    const tw_op *op = step->ops.items[0];
    return op->opcode == TW_OP_VIEW_ATOMIC && tw_is_bulk_atomic(plan, op) && !tw_has_offsets(op);
}

static void guard_view(const tw_cpu_plan *plan, tw_value *tile) {
    tw_placement *placement = tw_placed(plan, tile);
    tw_step *stores[MOST_GUARDS];
    int count = 0;
    for (int position = placement->step->position + 1; position <= placement->last_read; position++) {
        tw_step *step = plan->all.items[position];
        bool is_last = position == placement->last_read, updates = is_last && updates_rows(plan, step);
        if ((clobbers(step) && !updates) || ((step->store || updates) && count == MOST_GUARDS)) {
            placement->is_copied = true;
            return;
        }
        /* A staged store writes memory only after its nest has read everything. */
        if (updates || (step->store && !(tw_is_staged_store(step->store) && is_last)))
            stores[count++] = step;
    }
    for (int index = 0; index < count; index++)
        TW_PUSH(plan->function->arena, stores[index]->guarded, tile);
    placement->may_be_copied = count > 0 || tw_has_offsets(tile->op);
}

void tw_cpu_guard_views(const tw_cpu_plan *plan) {
    for (int position = 0; position < plan->all.count; position++) {
        const tw_op *op = plan->all.items[position]->ops.items[0];
        const tw_placement *placement = op->opcode == TW_OP_VIEW_LOAD ? tw_placed(plan, op->results[0]) : NULL;
        if (placement && placement->storage == TW_IN_PLACE_VIEW && !placement->is_copied)
            guard_view(plan, op->results[0]);
    }
}
