/* direct_stores.c: find the split loops that may write straight to memory.
 *
 * A store cannot join a nest that gathers, since it may overwrite what is yet to be read. So its tile goes through
 * scratch, and memory is read and written by turns, which can take twice as long as both at once. But a split loop can
 * find all that it will read beforehand, in scalars. If that is apart from the store, it writes there itself.
 */
#include "analysis/effects.h"
#include "cpu/plan/stages.h"

static bool only_copies_a_row(const tw_step *step) {
    if (!step->store || step->ops.count > 1 || step->is_outlined || step->is_split)
        return false;
    tw_view view = tw_view_of(step->store);
    bool is_plain = !tw_has_offsets(step->store) && !tw_has_mask(step->store);
    for (int axis = 0; axis < view.type.rank; axis++)
        is_plain &= tw_is_integer_constant(view.begin[axis], 0) &&
                    tw_is_integer_constant(view.type.shape[axis] > 1 ? view.stride[axis] : view.end[axis], 1);
    for (int index = 0; index < step->guarded.count; index++)
        is_plain &= step->guarded.items[index] == view.value;
    return is_plain;
}

/* The loop is a nest, or the gather that an in-place view falls back on. */
static bool may_store_directly(const tw_cpu_plan *plan, const tw_step *loop, const tw_op *store) {
    tw_view view = tw_view_of(store);
    for (int index = 0; index < loop->ops.count; index++)
        if (tw_has_effect(loop->ops.items[index]))
            return false;
    return tw_placed(plan, view.value)->step == loop && store->parent == view.value->op->parent &&
           plan->uses[view.value->id] == 1 && !tw_is_elided_copy(plan, view.value) &&
           (!loop->is_nest || (loop->bounds ? loop->bounds == store : tw_is_whole(store))) &&
           tw_is_ready_before(plan, view.base, loop) &&
           tw_is_ready_before(plan, view.end[tw_inner_axis(view.type)], loop);
}

void tw_cpu_find_direct_stores(const tw_cpu_plan *plan) {
    for (int position = 0; position + 1 < plan->all.count; position++) {
        tw_step *loop = plan->all.items[position], *next = plan->all.items[position + 1];
        if (loop->is_split && !loop->is_outlined && only_copies_a_row(next) &&
            may_store_directly(plan, loop, next->store))
            loop->direct_store = next->direct_store = loop->bounds = next->store;
    }
}
