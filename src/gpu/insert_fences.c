/* insert_fences.c: add the fences and barriers that belong to one op, whatever comes before and after it.
 *
 * An atomic's elements are relaxed. Its release is one fence before them all, and its acquire one fence after, so that
 * the ordering is paid for once; a lone instruction carries them itself. insert_barriers then extends the ordering to
 * the program's other threads.
 *
 * A ring's mbarriers order its stages. They must be initialised first, they count warps and not threads on release, and
 * they do not by themselves order the threads' accesses with those of the async proxy.
 */
#include "gpu/queries.h"

static void add_fence(tw_function *function, tw_op *before, tw_attributes attributes) {
    tw_cursor cursor = tw_cursor_before(function, before);
    tw_emit_op(&cursor, TW_OP_FENCE, NULL, 0, &attributes);
}

static tw_op *add_barrier(tw_function *function, tw_op *before, tw_among among) {
    tw_cursor cursor = tw_cursor_before(function, before);
    return tw_build_barrier_among(&cursor, among, 0);
}

static void fence_atomic(const tw_gpu *gpu, tw_op *op) {
    tw_layout layout = tw_layout_of(op->operands[TW_VIEW_VALUE]);
    tw_attributes attributes = {.scope = op->attributes.scope};
    if (!tw_is_in_scalar_region(op))
        attributes.skipped = (int32_t)tw_copy_bits(&layout, tw_threads_at(gpu, op).bits);
    /* A fence does both halves of the work: it waits for the thread's stores, and empties the L1 cache. */
    attributes.by_atomic = tw_register_mask(&layout) == tw_vector_mask(op, op->attributes.vector, &layout) &&
                           tw_element_bits(op->operands[TW_VIEW_VALUE]->type) >= 32;
    if (tw_releases(op))
        add_fence(gpu->function, op, attributes);
    if (tw_acquires(op))
        add_fence(gpu->function, op->next, attributes);
}

/* The stages that the threads read with their own instructions, as a set of tags. */
static bool *find_read_by_threads(const tw_function *function) {
    bool *is_read = TW_NEW(function->arena, bool, function->op_count);
    TW_WALK (op, function->body) {
        for (int index = 0; index < op->operand_count && (op->opcode == TW_OP_SHARED_LOAD || op->opcode == TW_OP_MMA);
             index++) {
            const tw_op *stage = tw_is_shared(op->operands[index]) ? tw_stage_of(op->operands[index]) : NULL;
            if (stage)
                is_read[stage->attributes.tag] = true;
        }
    }
    return is_read;
}

static void fence_stage(const tw_gpu *gpu, tw_op *op, const bool *is_read) {
    tw_function *function = gpu->function;
    const tw_op *stage = tw_stage_of(op->operands[0]);
    bool by_tma = tw_allocation_of(op->operands[0])->attributes.by_tma;
    if (op->opcode == TW_OP_STAGE_COMMIT && op->attributes.has_stores && gpu->target->has_tma)
        add_fence(function, op, (tw_attributes){.fence = TW_FENCE_ASYNC_SHARED});
    /* Warps that skip the TMA copies may be laps ahead of the one that makes them, which a parity cannot tell. */
    if (op->opcode == TW_OP_STAGE_WAIT && stage->attributes.fills && by_tma && !tw_is_for_one_warp(op->parent->owner))
        add_barrier(function, op, TW_AMONG_ROLE);
    if (op->opcode != TW_OP_STAGE_RELEASE || !is_read[stage->attributes.tag])
        return;
    /* An arrival can overtake loads that the tensor cores are starving, and TMA would not wait for them. */
    if (by_tma)
        add_fence(function, op, (tw_attributes){.fence = TW_FENCE_ASYNC_SHARED});
    add_barrier(function, op, TW_AMONG_WARP);
}

/* A barrier of both roles that hands over no scalar. */
static bool is_gate(const tw_op *op) {
    return op->opcode == TW_OP_BARRIER && op->attributes.among == TW_AMONG_BLOCK &&
           op->next->opcode != TW_OP_SHARED_LOAD && !(op->previous && op->previous->opcode == TW_OP_SHARED_LOAD);
}

static bool leads_to_tma(const tw_op *gate) {
    const tw_op *op = gate;
    while (op && !op->regions[0])
        op = op->next;
    return op && tw_contains(op, TW_OP_TMA_COPY);
}

void tw_insert_fences(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const bool *is_read = find_read_by_threads(function);
    bool has_tma = false, has_multicast = false;
    TW_WALK (op, function->body) {
        has_tma |= op->attributes.by_tma;
        has_multicast |= op->attributes.multicast;
        if (op->opcode == TW_OP_VIEW_ATOMIC)
            fence_atomic(gpu, op);
        else if (op->opcode == TW_OP_STAGE_WAIT || op->opcode == TW_OP_STAGE_COMMIT ||
                 op->opcode == TW_OP_STAGE_RELEASE)
            fence_stage(gpu, op, is_read);
        else if (is_gate(op) && leads_to_tma(op)) /* TMA must see what ordinary stores wrote */
            add_fence(function, op->next, (tw_attributes){.fence = TW_FENCE_ASYNC});
    }
    tw_op *first = tw_after_rings(function);
    if (has_tma)
        add_fence(function, first, (tw_attributes){.fence = TW_FENCE_ASYNC_SHARED});
    if (function->body->first->opcode == TW_OP_RING_ALLOC)
        add_barrier(function, first, TW_AMONG_BLOCK)->attributes.multicast = has_multicast;
}
