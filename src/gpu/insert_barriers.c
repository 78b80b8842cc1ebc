/* insert_barriers.c: put a barrier before each access that could race with an earlier one by another thread.
 *
 *     shared_store %buffer, %a                    shared_store %buffer, %a
 *                                      becomes    fence fence=async_shared; barrier
 *     mma_async %x, %buffer, %c                   mma_async %x, %buffer, %c
 *
 * One forward dataflow serves shared and global memory. Its state is the set of accesses since the last barrier, and
 * hazards.h says which pairs conflict. Tensor cores and TMA see memory through the async proxy, so what the threads
 * write for them also needs a fence before that barrier. Needs allocated buffers.
 */
#include <string.h>

#include "gpu/hazards.h"
#include "gpu/lifetimes.h"

enum { MOST_PENDING = 256 }; /* beyond these a barrier is added anyway, which keeps the time linear */

typedef struct pending {
    tw_memory_access access;
    bool is_ordered_in_warp;
} pending;

typedef TW_LIST(pending) pending_set;

typedef struct inserter {
    tw_function *function;
    tw_hazard_analysis hazards;
    const bool *is_async_source; /* by the op id of an allocation */
    bool owes_fence;
} inserter;

/* A walk adds the accesses that it meets. A replay only takes those that are pending already through the same ops. */
typedef struct walk {
    enum { ADDS, REPLAYS, PROBES /* as a replay, but it stops at a hazard and changes nothing */ } mode;
    const tw_op *loop; /* on whose last trip the replayed accesses were made, or NULL */
    bool has_hazard;
} walk;

static void add_fence(const inserter *self, tw_op *before, tw_attributes attributes) {
    tw_cursor cursor = tw_cursor_before(self->function, before);
    tw_emit_op(&cursor, TW_OP_FENCE, NULL, 0, &attributes);
}

static void pay_fence(inserter *self, tw_op *before) {
    if (self->owes_fence)
        add_fence(self, before, (tw_attributes){.fence = TW_FENCE_ASYNC_SHARED});
    self->owes_fence = false;
}

static void pass_barrier(pending_set *set, tw_among among) {
    for (int index = 0; index < set->count; index++)
        set->items[index].is_ordered_in_warp = true;
    set->count = among == TW_AMONG_WARP ? set->count : 0;
}

static void add_barrier(inserter *self, pending_set *set, tw_op *before, tw_among among) {
    pay_fence(self, before);
    tw_cursor cursor = tw_cursor_before(self->function, before);
    tw_build_barrier_among(&cursor, among, 0);
    pass_barrier(set, among);
}

/* A dot's two factors may lie in one buffer, and still be divided among the warps in different ways. */
static void add_pending(const inserter *self, pending_set *set, pending added) {
    for (pending *known = set->items; known && known < set->items + set->count; known++) {
        const tw_memory_access *access = &known->access;
        if (access->kind == added.access.kind &&
            (access->kind == TW_ACCESS_ANY_GLOBAL ||
             (access->op == added.access.op && access->allocation == added.access.allocation &&
              access->is_per_warp == added.access.is_per_warp &&
              !memcmp(access->warp_offsets, added.access.warp_offsets, sizeof access->warp_offsets)))) {
            known->is_ordered_in_warp &= added.is_ordered_in_warp;
            return;
        }
    }
    TW_PUSH(self->function->arena, *set, added);
}

static pending_set joined(const inserter *self, pending_set set, const pending_set *other) {
    for (int index = 0; index < other->count; index++)
        add_pending(self, &set, other->items[index]);
    return set;
}

static pending_set copy_of(const inserter *self, const pending_set *set) {
    pending_set copy = {0};
    for (int index = 0; index < set->count; index++)
        TW_PUSH(self->function->arena, copy, set->items[index]);
    return copy;
}

static tw_hazard worst_hazard(const inserter *self, const pending_set *set, const tw_memory_access *access,
                              const tw_op *loop) {
    tw_hazard worst = TW_NO_HAZARD;
    for (int index = 0; index < set->count && worst != TW_HAZARD_IN_ROLE; index++) {
        tw_hazard hazard = tw_hazard_between(&self->hazards, &set->items[index].access, access, loop);
        if (hazard > worst && !(hazard == TW_HAZARD_IN_WARP && set->items[index].is_ordered_in_warp))
            worst = hazard;
    }
    return worst;
}

static void note_accesses(inserter *self, pending_set *set, const tw_op *op, const tw_memory_access *accesses,
                          int count) {
    /* A warpgroup's dot, or TMA, reads until it is waited for. A fill is over by the time that its stage is read. */
    bool waits = op->opcode == TW_OP_MMA_WAIT || op->opcode == TW_OP_STORE_WAIT;
    for (int index = 0; index < op->operand_count && waits; index++)
        add_pending(self, set, (pending){tw_finished_read(op, index), false});
    for (int index = 0; index < count && op->opcode != TW_OP_MMA_ASYNC && !tw_is_fill(op); index++) {
        add_pending(self, set, (pending){accesses[index], false});
        self->owes_fence |= op->opcode == TW_OP_SHARED_STORE && self->is_async_source[accesses[index].allocation->id];
    }
}

static void visit_access(inserter *self, walk *how, pending_set *set, tw_op *op) {
    tw_memory_access accesses[TW_MOST_ACCESSES];
    int count = tw_accesses_of(&self->hazards, op, accesses);
    tw_hazard worst = count && set->count >= MOST_PENDING ? TW_HAZARD_IN_ROLE : TW_NO_HAZARD;
    for (int index = 0; index < count; index++)
        worst = (tw_hazard)tw_max(worst, worst_hazard(self, set, &accesses[index], how->loop));
    /* The fences of an atomic were added with it, and its barrier must come before them. */
    tw_op *place = tw_releases(op) ? op->previous : op;
    how->has_hazard |= worst != TW_NO_HAZARD;
    if (worst && how->mode != PROBES)
        add_barrier(self, set, place, worst == TW_HAZARD_IN_WARP ? TW_AMONG_WARP : TW_AMONG_ROLE);
    if (how->mode == ADDS)
        note_accesses(self, set, op, accesses, count);
}

static void visit_region(inserter *self, walk *how, pending_set *set, const tw_region *region);

/* Programs have no order among them in global memory, even when one block runs them in turn. */
static void drop_global(pending_set *set) {
    int kept = 0;
    for (int index = 0; index < set->count; index++)
        if (set->items[index].access.kind == TW_ACCESS_SHARED)
            set->items[kept++] = set->items[index];
    set->count = kept;
}

static bool runs_at_least_once(const tw_op *loop) {
    return loop->opcode == TW_OP_REPEAT || tw_constant_trips(loop) > 0 || loop->attributes.trips == TW_TRIPS_THREADS;
}

/* The body gets the barriers that one trip needs, and then those between trips. If what was pending before the loop
 * would need another, that goes before the loop, where it is passed only once. */
static void visit_loop(inserter *self, pending_set *set, tw_op *loop) {
    const tw_region *body = loop->regions[0];
    pending_set own = {0};
    visit_region(self, &(walk){ADDS, NULL, false}, &own, body);
    pending_set carried = copy_of(self, &own), entering = copy_of(self, set);
    if (loop->attributes.trips == TW_TRIPS_PROGRAMS)
        drop_global(&carried);
    /* Each trip of a loop in which threads act as several has elements of its own. */
    if (loop->attributes.trips != TW_TRIPS_THREADS)
        visit_region(self, &(walk){REPLAYS, loop, false}, &carried, body);
    walk probe = {PROBES, NULL, false};
    visit_region(self, &probe, &entering, body);
    if (probe.has_hazard)
        add_barrier(self, set, loop, TW_AMONG_ROLE);
    *set = joined(self, own, !probe.has_hazard && runs_at_least_once(loop) ? &entering : set);
}

static void visit_control(inserter *self, walk *how, pending_set *set, tw_op *op) {
    if (tw_is_loop(op) && how->mode == ADDS) {
        visit_loop(self, set, op);
        return;
    }
    pending_set other = copy_of(self, set);
    visit_region(self, how, set, op->regions[0]);
    if (!tw_is_loop(op))
        visit_region(self, how, &other, op->regions[1]);
    if (!tw_is_loop(op) || !runs_at_least_once(op))
        *set = joined(self, *set, &other);
}

static void visit_region(inserter *self, walk *how, pending_set *set, const tw_region *region) {
    TW_EACH_OP (op, region) {
        if (how->mode != ADDS && (!set->count || (how->mode == PROBES && how->has_hazard)))
            return;
        if (op->opcode == TW_OP_BARRIER || op->opcode == TW_OP_YIELD || tw_is_control(op))
            pay_fence(self, op);
        if (op->opcode == TW_OP_BARRIER)
            pass_barrier(set, (tw_among)op->attributes.among);
        else if (tw_is_control(op))
            visit_control(self, how, set, op);
        else if (!tw_op_has(op, TW_OP_IS_PURE))
            visit_access(self, how, set, op);
    }
}

void tw_insert_barriers(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    inserter self = {function, tw_start_hazard_analysis(gpu), tw_find_async_sources(function), false};
    visit_region(&self, &(walk){ADDS, NULL, false}, &(pending_set){0}, function->body);
}
