/* bounds.c: narrow a nest's loops to the part of its results that a masked store keeps.
 *
 * Demand flows backward from each store, through aligned reads, to the nests that feed it.
 */
#include "analysis/effects.h"
#include "cpu/plan/stages.h"

static bool same_intervals(const tw_op *first, const tw_op *second) {
    tw_view one = tw_view_of(first), other = tw_view_of(second);
    bool same = tw_same_shape(one.type, other.type);
    for (int axis = 0; axis < one.type.rank && same; axis++)
        same = one.begin[axis] == other.begin[axis] && one.end[axis] == other.end[axis];
    return same;
}

/* What is wanted of a nest's results: nothing yet, the part that one store keeps, or everything. */
typedef struct wanted {
    tw_op *store;
    bool is_everything;
} wanted;

static void want(wanted *so_far, tw_op *store) {
    so_far->is_everything |= !store || (so_far->store && !same_intervals(so_far->store, store));
    so_far->store = store;
}

static bool may_bound(const tw_cpu_plan *plan, const tw_step *nest, const tw_op *store) {
    tw_view view = tw_view_of(store);
    bool starts_at_zero = true;
    for (int axis = 0; axis < view.type.rank; axis++) {
        if (!tw_is_ready_before(plan, view.begin[axis], nest) || !tw_is_ready_before(plan, view.end[axis], nest))
            return false;
        starts_at_zero &= tw_is_integer_constant(view.begin[axis], 0);
    }
    for (int index = 0; index < nest->ops.count; index++) {
        const tw_op *op = nest->ops.items[index];
        if (op->opcode == TW_OP_REDUCE || (op->opcode == TW_OP_SCAN && !starts_at_zero) ||
            (op != nest->store && tw_has_effect(op)))
            return false;
    }
    return true;
}

void tw_cpu_bound_nests(const tw_cpu_plan *plan) {
    wanted *wants = TW_NEW(plan->function->arena, wanted, plan->all.count);
    for (int position = plan->all.count - 1; position >= 0; position--) {
        tw_step *step = plan->all.items[position];
        wanted *own = &wants[position];
        if (step->store)
            want(own, step->store);
        if (step->is_nest && own->store && !own->is_everything && may_bound(plan, step, own->store))
            step->bounds = own->store;
        for (int index = 0; index < step->reads.count; index++) {
            tw_read read = step->reads.items[index];
            const tw_step *source = tw_placed(plan, read.value)->step;
            if (source && source != step)
                want(&wants[source->position], read.is_aligned ? step->bounds : NULL);
        }
    }
}
