/* rings.c: give each stage a ring, and each ring a depth, at a price in resident blocks. */
#include "gpu/mma.h"
#include "gpu/programs.h"
#include "gpu/staging.h"

enum {
    DEEPEST = 16,
    SHALLOWEST = 2,        /* a dot that runs on into the next trip holds one buffer while it waits for the next */
    DEEPEST_UNASKED = 8,   /* for small tiles */
    LATENCY_BYTES = 16384, /* in flight for each warp, to cover the time that memory takes to answer */
    BUSY_WARPS = 16,       /* on a multiprocessor: beyond these, loading further ahead gains more than another block */
    SCRATCH_PER_WARP = 2048,
    LARGE_SUMS = 128,         /* for each thread */
    LARGEST_CROWDED_BLOCK = 4 /* warps. A larger block of dots has the registers of a multiprocessor to itself */
};

static int stages_asked(const tw_staging *self, const tw_stage *stage) {
    int asked = stage->loop->attributes.stages ? stage->loop->attributes.stages : self->gpu->options->stages;
    return (int)tw_min(tw_max(asked, SHALLOWEST), DEEPEST);
}

/* How often one block fills the stage, if a constant bounds that; else -1. */
static int64_t fill_count(const tw_staging *self, const tw_stage *stage) {
    const tw_op *loop = tw_enclosing_loop(stage->loads.items[0]->op);
    if (self->is_persistent || (loop && tw_enclosing_loop(loop)))
        return -1;
    return loop ? tw_constant_trips(loop) : 1;
}

static int depth_of(const tw_staging *self, const tw_stage *stage, int shallowest, int deepest) {
    if (!stage->loop)
        return 1;
    int64_t depth = tw_max(tw_min(stages_asked(self, stage), deepest), shallowest);
    /* Without a producer, nothing is loaded ahead from one run of the loop to the next. */
    if (stage->loop->opcode == TW_OP_FOR &&
        (!self->has_producer || (!self->is_persistent && !tw_enclosing_loop(stage->loop))))
        depth = tw_min(depth, tw_max(self->facts[stage->loop->operands[0]->id].highest, 1));
    return (int)depth;
}

/* Whether the consumers are always done with one stage before they come to the other. No dot runs on past the end of
 * a loop. */
static bool are_apart(const tw_stage *first, const tw_stage *second) {
    return first->loop && second->loop && !tw_op_is_inside(second->loads.items[0]->op, first->loop) &&
           !tw_op_is_inside(first->loads.items[0]->op, second->loop);
}

/* A producer's rings live from the start of the kernel, so loops that follow one another take turns in the same one.
 * Other rings are shared only for want of room, since the later loop's fills then wait for the earlier loop to end.
 * Warps that skip TMA copies lose count of the laps, so a ring's stages all use TMA or all do without. */
static bool can_share(const tw_staging *self, const tw_ring *ring, const tw_ring *wanted, int position) {
    bool is_worthwhile =
        self->has_producer ? ring->depth == wanted->depth && ring->wraps && wanted->wraps : self->is_cramped;
    if (!is_worthwhile || ring->stage_bytes != wanted->stage_bytes || ring->by_tma != wanted->by_tma)
        return false;
    for (int index = 0; index < self->stages.count; index++)
        if (self->stages.items[index]->ring == ring &&
            !are_apart(self->stages.items[index], self->stages.items[position]))
            return false;
    return true;
}

static int bytes_of(const tw_ring *ring) {
    return ring->depth * ring->stage_bytes;
}

/* Returns the bytes that it adds. */
static int give_ring(tw_staging *self, int position, int depth) {
    tw_stage *stage = self->stages.items[position];
    int64_t fills = fill_count(self, stage);
    tw_ring wanted = {.stage_bytes = stage->bytes,
                      .depth = depth,
                      .by_tma = stage->loads.items[0]->has_tensor_map,
                      .wraps = fills < 0 || fills > depth};
    for (int index = 0; index < self->rings.count; index++) {
        tw_ring *ring = self->rings.items[index];
        if (!can_share(self, ring, &wanted, position))
            continue;
        int before = bytes_of(ring);
        ring->depth = (int)tw_max(ring->depth, depth);
        ring->wraps = true;
        stage->ring = ring;
        return bytes_of(ring) - before;
    }
    stage->ring = TW_NEW(self->gpu->arena, tw_ring, 1);
    *stage->ring = wanted;
    TW_PUSH(self->gpu->arena, self->rings, stage->ring);
    return bytes_of(&wanted);
}

static void drop_rings(tw_staging *self) {
    self->rings.count = 0;
    for (int index = 0; index < self->stages.count; index++)
        self->stages.items[index]->ring = NULL;
}

/* Without a producer, only for the stages of loops. Returns the bytes of all. */
static int give_rings(tw_staging *self, int shallowest, int deepest) {
    int total = 0;
    drop_rings(self);
    for (int index = 0; index < self->stages.count; index++)
        if (self->has_producer || self->stages.items[index]->loop)
            total += give_ring(self, index, depth_of(self, self->stages.items[index], shallowest, deepest));
    return total;
}

/* The most stages that any loop has asked for and can use. */
static int depth_wanted(const tw_staging *self) {
    int wanted = 1;
    for (int index = 0; index < self->stages.count; index++)
        wanted = (int)tw_max(wanted, depth_of(self, self->stages.items[index], 1, DEEPEST));
    return wanted;
}

/* The greatest depth at which the rings take at most `limit` bytes, or 0. */
static int depth_within(tw_staging *self, int limit, int shallowest) {
    for (int depth = (int)tw_max(depth_wanted(self), shallowest); depth >= shallowest; depth--)
        if (give_rings(self, 1, depth) <= limit)
            return depth;
    return 0;
}

/* Rings of small tiles are made deeper than was asked, while they stay small. Returns the bytes of all. */
static int deepen(tw_staging *self, int depth) {
    const tw_gpu *gpu = self->gpu;
    int64_t in_flight = tw_min(gpu->function->warps, LARGEST_CROWDED_BLOCK) * LATENCY_BYTES;
    int64_t small = tw_min(tw_min(in_flight, gpu->options->shared_limit / 3), gpu->ring_limit);
    for (int shallowest = DEEPEST_UNASKED; shallowest > SHALLOWEST; shallowest--)
        if (give_rings(self, shallowest, depth) <= small)
            return give_rings(self, shallowest, depth);
    return give_rings(self, 1, depth);
}

/* A block that has its multiprocessor to itself has no other block to hide its start and its end behind. So it loops
 * over the programs, and its producer loads for the next while its consumers finish the last. So does a small
 * block whose programs may skip their work: each starts with a chain of loads that say what it is to do. */
static bool try_persistence(tw_staging *self) {
    tw_gpu *gpu = self->gpu;
    tw_balance balance = tw_balance_of(gpu->function);
    if (!gpu->may_persist || balance == TW_PROGRAMS_UNLIKE || !tw_programs_may_be_rearranged(gpu->function))
        return false;
    self->is_uneven = balance == TW_PROGRAMS_MAY_SKIP;
    bool is_large = gpu->function->warps > LARGEST_CROWDED_BLOCK;
    if (self->is_uneven && is_large)
        return false;
    self->is_persistent = true;
    int depth = depth_within(self, gpu->ring_limit, SHALLOWEST), bytes = depth ? deepen(self, depth) : 0;
    bool is_alone = tw_blocks_by_shared(gpu, bytes) < 2 || is_large;
    self->is_persistent =
        depth >= depth_wanted(self) && (is_alone || self->is_uneven) && bytes + TW_LEAST_SCRATCH <= gpu->ring_limit;
    return self->is_persistent;
}

static void size_for_producer(tw_staging *self) {
    if (try_persistence(self))
        return;
    int depth = depth_within(self, self->gpu->ring_limit, SHALLOWEST);
    if (depth)
        deepen(self, depth);
    else
        drop_rings(self);
    if (depth < depth_wanted(self))
        self->fitted_depth = (int)tw_max(depth, 1);
}

/* A warp's own dots read their factors into registers, some way ahead of their use. */
static int fragment_registers(const tw_gpu *gpu) {
    TW_WALK (op, gpu->function->body)
        if (tw_is_mma(op) && op->attributes.unit == TW_UNIT_WARP && tw_sums_in_thread(gpu, op) >= LARGE_SUMS)
            return LARGE_SUMS / 2;
    return 0;
}

static int busy_blocks(const tw_staging *self) {
    const tw_gpu *gpu = self->gpu;
    bool *stays_shared = TW_NEW(gpu->arena, bool, gpu->function->value_count);
    for (int id = 0; id < gpu->function->value_count; id++)
        stays_shared[id] = self->by_value[id] && !self->by_value[id]->first_read;
    int64_t enough = tw_max(BUSY_WARPS / gpu->function->warps, 2);
    return (int)tw_min(tw_blocks_by_registers(gpu, tw_estimate_registers(gpu, stays_shared) + fragment_registers(gpu)),
                       enough);
}

static bool has_factor(const tw_stage *stage) {
    for (int index = 0; index < stage->loads.count; index++)
        if (stage->loads.items[index]->is_factor)
            return true;
    return false;
}

static int depth_for_own_warps(tw_staging *self, int limit, int shallowest) {
    self->is_cramped = false;
    int apart = depth_within(self, limit, shallowest);
    if (apart >= SHALLOWEST)
        return apart;
    self->is_cramped = true;
    int shared = depth_within(self, limit, shallowest);
    self->is_cramped = shared > apart;
    return shared;
}

/* Two blocks with one buffer each load nothing ahead. They may have a second buffer if the rings take the scratch too,
 * which other buffers do not need if they can all reuse the rings' memory. tw_gpu_lower sees whether they can. */
static bool try_squeezing(tw_staging *self) {
    const tw_gpu *gpu = self->gpu;
    int limit = (int)tw_min(tw_shared_budget(gpu, 2) - TW_LINE_BYTES, gpu->ring_limit);
    bool was_cramped = self->is_cramped;
    self->is_squeezed = gpu->may_squeeze && depth_for_own_warps(self, limit, SHALLOWEST);
    self->is_single_buffered = !self->is_squeezed;
    self->is_cramped = self->is_squeezed ? self->is_cramped : was_cramped;
    return self->is_squeezed;
}

/* The rings get what shared memory is left once enough blocks are resident: first the loops, then the factors of other
 * dots, and then any other tile. */
static void size_for_own_warps(tw_staging *self) {
    tw_gpu *gpu = self->gpu;
    int depth = 0, budget = 0, scratch = (int)tw_min(gpu->function->warps * SCRATCH_PER_WARP, TW_LEAST_SCRATCH);
    for (int blocks = busy_blocks(self); blocks > 0 && !depth; blocks--) {
        budget = (int)tw_min(tw_shared_budget(gpu, blocks) - scratch, gpu->ring_limit);
        /* A lone block has no neighbour to lose, and its other buffers can mostly reuse the rings of its loops. */
        int limit = blocks > 1 ? budget : gpu->ring_limit;
        bool needs_depth = blocks > 2 || (blocks == 2 && gpu->function->warps > LARGEST_CROWDED_BLOCK);
        depth = depth_for_own_warps(self, limit, needs_depth ? SHALLOWEST : 1);
        if (blocks == 2 && depth == 1 && depth_wanted(self) > 1 && try_squeezing(self))
            depth = SHALLOWEST;
    }
    if (give_rings(self, 1, DEEPEST) > gpu->ring_limit)
        self->fitted_depth = (int)tw_max(depth, 1);
    if (depth)
        budget -= give_rings(self, 1, depth);
    else
        drop_rings(self);
    for (int round = 0; round < 2; round++) {
        for (int index = 0; index < self->stages.count; index++) {
            const tw_stage *stage = self->stages.items[index];
            if (!stage->loop && has_factor(stage) == (round == 0) && stage->bytes <= budget)
                budget -= give_ring(self, index, 1);
        }
    }
}

void tw_size_rings(tw_staging *self) {
    (self->has_producer ? size_for_producer : size_for_own_warps)(self);
}
