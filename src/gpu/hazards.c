#include "gpu/hazards.h"

#include <string.h>

#include "gpu/mma.h"

enum { DEEPEST_OFFSET = 6 }; /* of the ops that are followed back from an address */

/* An address that comes from memory may be any parameter's. */
static tw_origins reached_by(const tw_origins *origins, const tw_op *view) {
    tw_origins reached = tw_origins_of_view(origins, view);
    return reached & TW_UNKNOWN_ORIGIN ? ~(tw_origins)0 : reached;
}

tw_hazard_analysis tw_start_hazard_analysis(const tw_gpu *gpu) {
    tw_hazard_analysis self = {gpu, tw_analyse_facts(gpu->function), tw_analyse_origins(gpu->function), 0};
    TW_WALK (op, gpu->function->body)
        if (tw_is_view_op(op) && tw_op_has(op, TW_OP_WRITES))
            self.written |= reached_by(self.origins, op);
    return self;
}

/* ---- Accesses ---- */

/* The bit of the offset that this index bit decides, and no other does; or 0. */
static uint32_t own_offset_bit(const tw_bit_map *offsets, uint32_t index_bit) {
    uint32_t others = 0;
    for (int bit = 0; bit < TW_INDEX_BITS; bit++)
        others |= 1U << bit == index_bit ? 0 : offsets->image[bit];
    return tw_highest_bit(tw_map_index(offsets, index_bit) & ~others);
}

static tw_memory_access shared_access(const tw_gpu *gpu, const tw_op *op, const tw_value *buffer,
                                      const tw_layout *layout_or_null) {
    tw_memory_access access = {.op = op, .allocation = tw_allocation_of(buffer), .writes = !op->result_count};
    tw_threads threads = tw_threads_at(gpu, op);
    access.is_per_warp =
        threads.bits == threads.lane_bits || (layout_or_null && access.allocation->opcode == TW_OP_SHARED_ALLOC);
    for (int bit = threads.lane_bits; bit < threads.bits && access.is_per_warp; bit++) {
        access.warp_offsets[bit] = own_offset_bit(&buffer->place->offsets, layout_or_null->thread[bit]);
        access.is_per_warp = access.warp_offsets[bit] != 0;
    }
    return access;
}

static int factor_accesses(const tw_gpu *gpu, const tw_op *mma, tw_memory_access *accesses) {
    int count = 0;
    tw_mma_layout layout = tw_mma_layout_of(mma);
    for (int side = 0; side < 2; side++) {
        tw_layout fragment = tw_fragment_layout(gpu->target, mma, &layout, side);
        if (tw_is_shared(mma->operands[side]))
            accesses[count++] =
                shared_access(gpu, mma, mma->operands[side], mma->opcode == TW_OP_MMA ? &fragment : NULL);
    }
    return count;
}

static tw_memory_access view_access(const tw_hazard_analysis *self, const tw_op *op) {
    tw_memory_access access = {.op = op,
                               .writes = tw_op_has(op, TW_OP_WRITES),
                               .origins = reached_by(self->origins, op),
                               .releases = tw_releases(op),
                               .acquires = tw_acquires(op)};
    access.kind = access.origins & self->written ? TW_ACCESS_GLOBAL : TW_ACCESS_ANY_GLOBAL;
    return access;
}

int tw_accesses_of(const tw_hazard_analysis *self, const tw_op *op, tw_memory_access accesses[TW_MOST_ACCESSES]) {
    const tw_gpu *gpu = self->gpu;
    tw_layout layout = tw_layout_of(op->result_count        ? op->results[0]
                                    : op->operand_count > 1 ? op->operands[1]
                                                            : &(tw_value){0});
    switch (op->opcode) {
    case TW_OP_SHARED_STORE:
    case TW_OP_SHARED_LOAD: accesses[0] = shared_access(gpu, op, op->operands[0], &layout); return 1;
    case TW_OP_SHARED_GATHER:
    case TW_OP_SHARED_COUNT: accesses[0] = shared_access(gpu, op, op->operands[0], NULL); return 1;
    case TW_OP_MMA:
    case TW_OP_MMA_ASYNC: return factor_accesses(gpu, op, accesses);
    case TW_OP_ASYNC_COPY:
    case TW_OP_TMA_COPY:
        accesses[0] = view_access(self, op);
        accesses[1] = shared_access(gpu, op, op->operands[TW_VIEW_INTO], NULL);
        return 2;
    case TW_OP_TMA_STORE:
        accesses[0] = view_access(self, op);
        accesses[1] = (tw_memory_access){.op = op, .allocation = tw_allocation_of(op->operands[TW_VIEW_INTO])};
        return 2;
    case TW_OP_VIEW_LOAD:
    case TW_OP_VIEW_STORE:
    case TW_OP_VIEW_ATOMIC: accesses[0] = view_access(self, op); return 1;
    case TW_OP_BARRIER: return 0;
    /* Inline PTX is run by every thread, and its author orders it. */
    case TW_OP_ASSEMBLY: accesses[0] = (tw_memory_access){.kind = TW_ACCESS_ANY_GLOBAL, .op = op}; break;
    /* Anything else may touch any memory, and one thread may act for the whole program. */
    default: accesses[0] = (tw_memory_access){TW_ACCESS_GLOBAL, op, .releases = true, .acquires = true};
    }
    return op->opcode == TW_OP_LEAVE_GRID || (!tw_is_control(op) && tw_touches_memory(op, TW_OP_READS | TW_OP_WRITES));
}

tw_memory_access tw_finished_read(const tw_op *wait, int index) {
    return (tw_memory_access){.op = wait, .allocation = tw_allocation_of(wait->operands[index])};
}

/* ---- Hazards in shared memory ---- */

static tw_hazard shared_hazard(const tw_memory_access *earlier, const tw_memory_access *later) {
    const tw_op *one = earlier->allocation, *other = later->allocation;
    int distance = other->attributes.offset - one->attributes.offset;
    if ((!earlier->writes && !later->writes) || (one == other && one->opcode == TW_OP_RING_ALLOC) ||
        distance >= tw_allocation_bytes(one) || -distance >= tw_allocation_bytes(other) ||
        (earlier->op->opcode == TW_OP_SHARED_COUNT && later->op->opcode == TW_OP_SHARED_COUNT))
        return TW_NO_HAZARD;
    uint32_t warp_bits = 0;
    for (int bit = 0; bit < TW_THREAD_BITS; bit++)
        warp_bits |= later->warp_offsets[bit];
    bool warps_agree = earlier->is_per_warp && later->is_per_warp &&
                       !memcmp(earlier->warp_offsets, later->warp_offsets, sizeof later->warp_offsets) &&
                       (!warp_bits || distance % (int)(2 * tw_highest_bit(warp_bits)) == 0);
    return warps_agree ? TW_HAZARD_IN_WARP : TW_HAZARD_IN_ROLE;
}

/* ---- Hazards in global memory ---- */

/* How many elements lie from the view's first to its last, if its strides are constants that keep them apart; else 0.
 */
static int64_t span_of(const tw_view *view) {
    int64_t span = 1;
    for (int axis = view->type.rank - 1; axis >= 0; axis--) {
        if (view->type.shape[axis] == 1)
            continue;
        int64_t stride = view->stride[axis]->kind == TW_VALUE_CONSTANT ? tw_constant_integer(view->stride[axis]) : 0;
        if (stride < span || stride > TW_DIVISOR_LIMIT)
            return 0;
        span += stride * (view->type.shape[axis] - 1);
    }
    return view->offsets->type.rank ? 0 : span;
}

/* The view's base, less any whole number of tiles that is added to it. Two like views with one origin are the same or
 * apart. */
static const tw_value *tiling_origin(const tw_facts *facts, const tw_view *view) {
    const tw_value *base = view->base;
    int64_t span = span_of(view);
    while (span && tw_defined_by(base, TW_OP_OFFSET) && facts[base->op->operands[1]->id].divisor >= span)
        base = base->op->operands[0];
    return base;
}

/* Whether a pointer or an offset changes only by whole tiles of `span` elements from one trip to another. */
static bool moves_by_tiles(const tw_facts *facts, const tw_value *value, const tw_op *loop, int64_t span, int depth) {
    if (!tw_value_is_inside(value, loop) || (!tw_is_pointer(value->type) && facts[value->id].divisor >= span))
        return true;
    const tw_op *op = value->op;
    if (!op || depth == DEEPEST_OFFSET)
        return false;
    if (op->opcode == TW_OP_MUL && op->operands[1]->kind == TW_VALUE_CONSTANT) {
        int64_t factor = facts[op->operands[1]->id].divisor;
        return moves_by_tiles(facts, op->operands[0], loop, (span + factor - 1) / factor, depth + 1);
    }
    return (op->opcode == TW_OP_OFFSET || op->opcode == TW_OP_ADD) &&
           moves_by_tiles(facts, op->operands[0], loop, span, depth + 1) &&
           moves_by_tiles(facts, op->operands[1], loop, span, depth + 1);
}

/* Whether each address is touched by one thread only, and by the same in both ops. */
static bool threads_agree(const tw_hazard_analysis *self, const tw_op *first, const tw_op *second,
                          const tw_op *loop_or_null) {
    tw_view one = tw_view_of(first), other = tw_view_of(second);
    tw_layout layout = tw_layout_of(one.value), other_layout = tw_layout_of(other.value);
    const tw_value *origin = tiling_origin(self->facts, &one);
    if (origin != tiling_origin(self->facts, &other) || one.offsets != other.offsets ||
        !tw_same_type(one.type, other.type) || memcmp(one.stride, other.stride, sizeof one.stride) != 0 ||
        !tw_same_layout(&layout, &other_layout))
        return false;
    for (int axis = 0; axis < one.type.rank && loop_or_null; axis++)
        if (tw_value_is_inside(one.stride[axis], loop_or_null))
            return false;
    if (loop_or_null && tw_value_is_inside(origin, loop_or_null) &&
        !(span_of(&one) && moves_by_tiles(self->facts, origin, loop_or_null, span_of(&one), 0)))
        return false;
    if (loop_or_null && tw_value_is_inside(one.offsets, loop_or_null))
        return false;
    /* Every holder of an element reads it, but only the first writes. */
    return (tw_op_has(first, TW_OP_WRITES) && tw_op_has(second, TW_OP_WRITES)) ||
           !tw_copy_bits(&layout, tw_threads_at(self->gpu, second).bits);
}

static bool atomics_commute(const tw_op *first, const tw_op *second) {
    return first->opcode == TW_OP_VIEW_ATOMIC && second->opcode == TW_OP_VIEW_ATOMIC && !first->result_count &&
           !second->result_count && first->attributes.atomic == second->attributes.atomic &&
           second->attributes.atomic < TW_ATOMIC_EXCHANGE;
}

tw_hazard tw_hazard_between(const tw_hazard_analysis *self, const tw_memory_access *earlier,
                            const tw_memory_access *later, const tw_op *loop_or_null) {
    if (earlier->kind == TW_ACCESS_SHARED || later->kind == TW_ACCESS_SHARED)
        return earlier->kind == later->kind ? shared_hazard(earlier, later) : TW_NO_HAZARD;
    if (earlier->acquires || later->releases)
        return TW_HAZARD_IN_ROLE;
    bool may_race = (earlier->writes || later->writes) && (earlier->origins & later->origins) &&
                    !atomics_commute(earlier->op, later->op) &&
                    !threads_agree(self, earlier->op, later->op, loop_or_null);
    return may_race ? TW_HAZARD_IN_ROLE : TW_NO_HAZARD;
}
