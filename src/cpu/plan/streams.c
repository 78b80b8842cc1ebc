/* streams.c: plan software prefetches and non-temporal stores, to keep memory busy while a program computes.
 *
 * A GPU hides a load's latency behind other programs. Here one program runs at a time, in phases that either wait for
 * memory or leave it idle, and its rows are too short for the hardware's prefetchers. So each large load gets a stream:
 * a predictor of its next tile's address from the distance between its last ones, in a loop or across the grid. The
 * costliest nest of the same shape prefetches that tile as it goes.
 *
 * That nest also prefetches the lines that a later store will write. But if the launch writes more than the cache can
 * keep, stores to an array that the kernel does not read are non-temporal, and need no prefetch.
 */
#include "analysis/effects.h"
#include "cpu/abi.h"
#include "cpu/plan/stages.h"

enum { SMALLEST_TILE = 1024, LARGEST_PREFETCHED = 256 * 1024, NESTS_TRIED = 8, MOST_PREFETCHES = 6 };

/* Whether an access covers whole lines in rows, with no offsets or mask. */
static bool is_stream(const tw_op *access) {
    tw_view view = tw_view_of(access);
    int axis = tw_inner_axis(view.type);
    return axis >= 0 && tw_bytes_in_memory(view.type) >= SMALLEST_TILE && !tw_has_offsets(access) &&
           !tw_has_mask(access) && tw_is_integer_constant(view.stride[axis], 1) &&
           view.type.shape[axis] * tw_element_bytes(view.type) >= TW_CPU_CACHE_LINE;
}

static bool has_operands_ready(const tw_cpu_plan *plan, const tw_op *access, const tw_step *nest) {
    for (int index = TW_VIEW_AXES; index < access->operand_count; index++)
        if (!tw_is_ready_before(plan, access->operands[index], nest))
            return false;
    return tw_is_ready_before(plan, access->operands[TW_VIEW_BASE], nest);
}

/* The costliest nest of the access's shape among the NESTS_TRIED nests from `steps[first]` on, in `direction`. */
static tw_step *prefetching_nest(const tw_cpu_plan *plan, const tw_op *access, tw_steps steps, int first,
                                 int direction) {
    tw_type shape = tw_squeezed(access->operands[TW_VIEW_VALUE]->type);
    tw_step *best = NULL;
    for (int index = first, seen = 0; index >= 0 && index < steps.count && seen < NESTS_TRIED; index += direction) {
        tw_step *step = steps.items[index];
        seen += step->is_nest;
        bool is_busy = access->opcode == TW_OP_VIEW_STORE && tw_gathers(step); /* with memory of its own */
        if (step->is_nest && !step->is_serial && !is_busy && tw_same_shape(step->shape, shape) &&
            (!best || step->cost > best->cost) && has_operands_ready(plan, access, step))
            best = step;
    }
    return best;
}

/* `read` is all the origins that the kernel reads from, or every bit if no store may be non-temporal. */
static void plan_region(tw_cpu_plan *plan, tw_steps steps, const tw_origins *origins, tw_origins read) {
    tw_arena *arena = plan->function->arena;
    for (int index = 0; index < steps.count; index++) {
        tw_step *step = steps.items[index];
        plan_region(plan, step->inner[0], origins, read);
        plan_region(plan, step->inner[1], origins, read);
        tw_op *access = step->store ? step->store : step->ops.items[0];
        if ((!step->store && (step->is_nest || access->opcode != TW_OP_VIEW_LOAD)) || !is_stream(access))
            continue;
        const tw_value *base = access->operands[TW_VIEW_BASE];
        bool is_parameter = base->kind == TW_VALUE_ARGUMENT && !base->region->owner;
        step->may_be_non_temporal = step->store && origins[base->id] && !(origins[base->id] & read);
        if (is_parameter || tw_bytes_in_memory(access->operands[TW_VIEW_VALUE]->type) > LARGEST_PREFETCHED)
            continue;
        tw_step *nest = prefetching_nest(plan, access, steps, index, step->store ? -1 : 1);
        if (!nest || nest == step || nest->prefetches.count == MOST_PREFETCHES ||
            (!step->store && plan->stream_count == TW_CPU_STREAMS))
            continue;
        TW_PUSH(arena, nest->prefetches, (tw_prefetch){access, step->store ? -1 : plan->stream_count++, step});
    }
}

void tw_cpu_plan_streams(tw_cpu_plan *plan) {
    const tw_origins *origins = tw_analyse_origins(plan->function), every = ~(tw_origins)0;
    tw_origins read = plan->options->isa >= TW_ISA_AVX2 ? 0 : every;
    TW_WALK (op, plan->function->body) {
        /* Non-temporal stores are weakly ordered, so a kernel that may signal another program gets none. */
        if (op->opcode == TW_OP_VIEW_ATOMIC || op->opcode == TW_OP_EXTERN || op->attributes.is_volatile)
            read = every;
        if (op->opcode == TW_OP_VIEW_LOAD)
            read |= origins[op->operands[TW_VIEW_BASE]->id];
    }
    plan_region(plan, plan->body, origins, read);
}
