/* lanes.c: choose the width of each nest's vectors, and whether its rows are unrolled. */
#include "cpu/plan/stages.h"

enum { FEWEST_LANES = 4, NARROWEST_LANE_BYTES = 4 };

/* As many lanes as fit in a register at the widest element, but no more than a row needs. */
static int lane_count(const tw_cpu_plan *plan, const tw_step *step, int widest) {
    if (step->is_serial || !step->shape.rank)
        return 1;
    int64_t enough = tw_max((int64_t)1 << tw_log2(step->shape.shape[step->shape.rank - 1]), FEWEST_LANES);
    return (int)tw_min(tw_vector_bytes(plan->options->isa) / tw_max(widest, NARROWEST_LANE_BYTES), enough);
}

static int widest_stored(const tw_cpu_plan *plan, const tw_step *step) {
    int widest = 0;
    for (int index = 0; index < step->ops.count; index++) {
        const tw_op *op = step->ops.items[index];
        if (op->result_count && tw_placed(plan, op->results[0])->is_stored)
            widest = (int)tw_max(widest, tw_carrier_bytes(op->results[0]->type));
    }
    return widest;
}

static bool has_short_rows(const tw_step *step) {
    enum { MOST_VECTORS = 4, MOST_COST = 12 };
    int32_t extent = step->shape.rank > 1 ? step->shape.shape[step->shape.rank - 1] : 0;
    return step->is_nest && step->lanes > 1 && extent && extent % step->lanes == 0 &&
           extent <= MOST_VECTORS * step->lanes && step->cost <= MOST_COST;
}

static bool moves_whole_vectors(const tw_cpu_plan *plan, const tw_op *op) {
    if (op->regions[0] || (op->result_count && tw_placed(plan, op->results[0])->part_of))
        return false;
    if (!tw_is_view_op(op))
        return true;
    tw_view view = tw_view_of(op);
    return tw_is_integer_constant(view.stride[tw_inner_axis(view.type)], 1) &&
           !tw_varies_within(view.offsets, view.type);
}

/* Only a mask takes four bytes a lane, so the interior of a nest of narrower elements can fill its registers. */
static int interior_lanes(const tw_cpu_plan *plan, const tw_step *step) {
    if (!step->is_nest || step->is_split || step->lanes == 1)
        return 0;
    for (int index = 0; index < step->ops.count; index++)
        if (!moves_whole_vectors(plan, step->ops.items[index]))
            return 0;
    for (int index = 0; index < step->reads.count; index++)
        if (step->reads.items[index].value->type.rank && !step->reads.items[index].is_aligned)
            return 0;
    int32_t extent = step->shape.shape[step->shape.rank - 1];
    int lanes = (int)tw_min(tw_vector_bytes(plan->options->isa) / tw_max(step->widest, 1), extent & -extent);
    return lanes > step->lanes ? lanes : 0;
}

void tw_cpu_choose_lanes(const tw_cpu_plan *plan) {
    for (int position = 0; position < plan->all.count; position++) {
        tw_step *step = plan->all.items[position];
        step->lanes = lane_count(plan, step, step->widest);
        step->lanes_if_split = lane_count(plan, step, (int)tw_max(step->widest_if_split, widest_stored(plan, step)));
        step->interior_lanes = interior_lanes(plan, step);
        step->is_unrolled = has_short_rows(step);
    }
}
