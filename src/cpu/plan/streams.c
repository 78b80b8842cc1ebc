/* streams.c: keep memory busy while a program computes.
 *
 * A GPU hides a load's latency behind other programs; here one program runs at a time, in phases that either wait for
 * memory or leave it idle, and on rows too short for the hardware's prefetchers. So each large load remembers the step
 * between its last tiles, whether a loop or the grid took it, and the longest nest of its shape fetches the next tile
 * as it goes. That nest also fetches the lines that a later store will write, unless the launch writes so much that
 * its stores had better bypass the cache.
 */
#include "analysis/effects.h"
#include "cpu/abi.h"
#include "cpu/plan/plan.h"

enum { SMALLEST_TILE = 1024, LARGEST_PREFETCHED = 256 * 1024, REACH = 8, MOST_IN_A_NEST = 6 };

/* Whether an access covers whole lines in rows, at addresses that need no tile to find. */
static bool is_stream(const tw_op *access) {
    tw_view view = tw_view_of(access);
    int axis = tw_inner_axis(view.type);
    return axis >= 0 && tw_bytes_in_memory(view.type) >= SMALLEST_TILE && !tw_has_offsets(access) &&
           !tw_has_mask(access) && tw_is_integer_constant(view.stride[axis], 1) &&
           view.type.shape[axis] * tw_element_bytes(view.type) >= TW_CPU_CACHE_LINE;
}

static bool has_operands_ready(const tw_plan *plan, const tw_op *access, const tw_step *nest) {
    for (int index = TW_VIEW_AXES; index < access->operand_count; index++)
        if (!tw_is_ready_before(plan, access->operands[index], nest))
            return false;
    return tw_is_ready_before(plan, access->operands[TW_VIEW_BASE], nest);
}

/* The costliest nest of the access's shape among the REACH nests from `steps[first]` on, in `direction`. */
static tw_step *carrier_of(const tw_plan *plan, const tw_op *access, tw_steps steps, int first, int direction) {
    tw_type shape = tw_squeezed(access->operands[TW_VIEW_VALUE]->type);
    tw_step *best = NULL;
    for (int index = first, seen = 0; index >= 0 && index < steps.count && seen < REACH; index += direction) {
        tw_step *step = steps.items[index];
        seen += step->is_nest;
        if (step->is_nest && !step->is_serial && tw_same_shape(step->shape, shape) &&
            (!best || step->cost > best->cost) && has_operands_ready(plan, access, step))
            best = step;
    }
    return best;
}

/* `read` is all the origins that the kernel reads from, or every bit if no store may bypass the cache. */
static void plan_region(tw_plan *plan, tw_steps steps, const tw_origins *origins, tw_origins read) {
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
        step->may_bypass_cache = step->store && origins[base->id] && !(origins[base->id] & read);
        if (is_parameter || tw_bytes_in_memory(access->operands[TW_VIEW_VALUE]->type) > LARGEST_PREFETCHED)
            continue;
        tw_step *carrier = carrier_of(plan, access, steps, index, step->store ? -1 : 1);
        if (!carrier || carrier == step || carrier->prefetches.count == MOST_IN_A_NEST ||
            (!step->store && plan->stream_count == TW_CPU_STREAMS))
            continue;
        TW_PUSH(arena, carrier->prefetches, (tw_prefetch){access, step->store ? -1 : plan->stream_count++, step});
    }
}

void tw_plan_streams(tw_plan *plan, tw_isa isa) {
    const tw_origins *origins = tw_analyse_origins(plan->function), every = ~(tw_origins)0;
    tw_origins read = isa >= TW_ISA_AVX2 ? 0 : every;
    TW_WALK (op, plan->function->body) {
        /* Stores that bypass the cache are not ordered with what another program may be waiting for. */
        if (op->opcode == TW_OP_VIEW_ATOMIC || op->opcode == TW_OP_EXTERN || op->attributes.is_volatile)
            read = every;
        if (op->opcode == TW_OP_VIEW_LOAD)
            read |= origins[op->operands[TW_VIEW_BASE]->id];
    }
    plan_region(plan, plan->body, origins, read);
}
