/* stages.c: both ends of a ring keep to its protocol, which ops.def gives. */
#include "gpu/check/check.h"

/* A path's state. */
enum {
    HAS_WAITED = 1,
    HAS_MET = 2,
    OWES_FENCE = 4,
    OWES_BARRIER = 8,
    IS_COMMITTED = 16,
    IS_RELEASED = 32,
    HAS_MET_CLUSTER = 64
};

/* Whether one block may fill more stages than the ring has. */
static bool wraps(const tw_function *function, const tw_op *ring) {
    int64_t fills = 0;
    TW_WALK (op, function->body) {
        int64_t count = op->attributes.fills && op->operands[0]->op == ring;
        for (const tw_op *owner = op->parent->owner; owner && count; owner = owner->parent->owner)
            if (tw_is_loop(owner))
                count = tw_min(
                    count * (tw_constant_trips(owner) < 0 ? INT16_MAX : tw_min(tw_constant_trips(owner), INT16_MAX)),
                    INT16_MAX);
        fills += count;
    }
    return fills > ring->attributes.stages;
}

static bool is_part_of(const tw_value *buffer, const tw_op *stage) {
    return buffer && tw_stage_of(buffer) == stage;
}

static bool acts_on(const tw_path *path, tw_opcode opcode) {
    return path->at->opcode == opcode && path->at->operands[0] == path->value;
}

static bool is_in_one_warp(const tw_op *op) {
    return tw_is_for_one_warp(op->parent->owner);
}

static bool visit_fill(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at, *ring = self->start->operands[0]->op;
    bool must_wait = *(const bool *)self->subject, writes = is_part_of(tw_buffer_written_by(op), self->start);
    /* The other warps of the role do nothing. */
    if (op->opcode == TW_OP_YIELD && is_in_one_warp(op) && op->parent == op->parent->owner->regions[1])
        return false;
    if (op == self->start->parent->last) {
        tw_prove(self, path, path->state & IS_COMMITTED, "a stage is never committed");
        return false;
    }
    path->state |= tw_is_role_barrier(op) ? HAS_MET : 0;
    path->state &= tw_is_proxy_fence(op) ? ~OWES_FENCE : ~0;
    if (acts_on(path, TW_OP_STAGE_WAIT)) {
        tw_prove(self, path, !ring->attributes.by_tma || is_in_one_warp(op) || (path->state & HAS_MET),
                 "warps that skip TMA copies may be on another lap of the ring");
        path->state |= HAS_WAITED;
    }
    if (writes || acts_on(path, TW_OP_STAGE_COMMIT))
        tw_prove(self, path, !must_wait || (path->state & HAS_WAITED), "a stage is filled that may not be empty");
    if (acts_on(path, TW_OP_CLUSTER_MEET) && (!must_wait || (path->state & HAS_WAITED)))
        path->state |= HAS_MET_CLUSTER;
    if (writes && op->attributes.multicast)
        tw_prove(self, path, path->state & HAS_MET_CLUSTER, "the other block's stage may not be empty");
    if (writes)
        tw_prove(self, path, !(path->state & IS_COMMITTED) == (op->opcode != TW_OP_TMA_COPY),
                 "a commit does not cover a copy");
    if (writes && self->gpu->target->has_tma && (op->opcode == TW_OP_SHARED_STORE || op->attributes.realigns))
        path->state |= OWES_FENCE;
    if (acts_on(path, TW_OP_STAGE_COMMIT)) {
        tw_prove(self, path, !(path->state & OWES_FENCE), "no fence shows a stage's stores to the async proxy");
        path->state |= IS_COMMITTED;
    }
    return true;
}

static bool visit_reader(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at, *ring = self->start->operands[0]->op;
    if (!path->value || tw_is_exit(op)) {
        tw_prove(self, path, path->state & HAS_WAITED, "a stage is never waited for");
        tw_prove(self, path, !*(const bool *)self->subject || (path->state & IS_RELEASED), "a stage is never released");
        return false;
    }
    path->state |= acts_on(path, TW_OP_STAGE_WAIT) ? HAS_WAITED : 0;
    for (int index = 0; index < 2; index++) {
        if (!tw_buffer_read_by(op, index) || tw_buffer_of(op->operands[index]) != path->value)
            continue;
        tw_prove(self, path, (path->state & (HAS_WAITED | IS_RELEASED)) == HAS_WAITED,
                 "a stage is read that is not held");
        if (op->opcode != TW_OP_MMA_ASYNC)
            path->state |= OWES_BARRIER | (ring->attributes.by_tma ? OWES_FENCE : 0);
    }
    path->state &= tw_is_proxy_fence(op) ? ~OWES_FENCE : ~0;
    path->state &= op->opcode == TW_OP_BARRIER && !(path->state & OWES_FENCE) ? ~OWES_BARRIER : ~0;
    if (acts_on(path, TW_OP_STAGE_RELEASE)) {
        tw_prove(self, path, !(path->state & (OWES_BARRIER | IS_RELEASED)),
                 "a stage is released before all its lanes have read it");
        path->state |= IS_RELEASED;
    }
    return true;
}

static bool visit_new_ring(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at;
    tw_prove(self, path, op->opcode != TW_OP_STAGE_NEXT, "a ring is used before its mbarriers are ready");
    path->state |= tw_is_proxy_fence(op) || !self->start->attributes.by_tma;
    return !(path->state && op->opcode == TW_OP_BARRIER && op->attributes.among == TW_AMONG_BLOCK &&
             op->attributes.multicast >= self->start->attributes.multicast);
}

/* Whether `op` waits for a stage with this tag, or is a loop that does. Such a loop reads all that it fills. */
static bool reads_stage(const tw_op *op, int tag) {
    for (const tw_op *nested = op && op->opcode == TW_OP_FOR ? op->regions[0]->first : NULL; nested;
         nested = nested->next)
        if (nested->opcode == TW_OP_STAGE_WAIT && reads_stage(nested, tag))
            return true;
    return op && op->opcode == TW_OP_STAGE_WAIT && !tw_is_fill(op) &&
           tw_stage_of(op->operands[0])->attributes.tag == tag;
}

/* Until its stage is waited for, a copy may be reading its source and writing its buffer. */
static bool visit_copy(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at, *copy = self->start;
    const tw_value *into = copy->operands[TW_VIEW_INTO], *written = tw_buffer_written_by(op);
    int tag = tw_stage_of(into)->attributes.tag;
    if (op->previous && op->previous->opcode == TW_OP_FOR && reads_stage(op->previous, tag))
        return false;
    if (tw_is_view_op(op) && tw_op_has(op, TW_OP_WRITES))
        tw_prove(self, path, !(tw_origins_of_view(self->origins, op) & tw_origins_of_view(self->origins, copy)),
                 "a copy's source is overwritten while it may be under way");
    if (written && tw_allocation_of(written) != tw_allocation_of(into))
        tw_prove(self, path, !tw_buffers_overlap(written, into), "a stage is overwritten while it is being filled");
    return op->opcode != TW_OP_STAGE_WAIT || !reads_stage(op, tag) || reads_stage(op->parent->owner, tag);
}

static void check_announced_bytes(tw_checker *self, const tw_op *commit) {
    int64_t bytes = 0;
    for (const tw_op *op = commit->next; op; op = op->next) {
        /* A branch chooses between two ways to copy one tile. */
        const tw_op *copy = op->opcode == TW_OP_IF ? op->regions[1]->last->previous : op;
        if (copy && copy->opcode == TW_OP_TMA_COPY)
            bytes += tw_element_count(copy->operands[TW_VIEW_VALUE]->type) *
                     tw_element_bytes(copy->operands[TW_VIEW_VALUE]->type);
    }
    self->start = commit;
    tw_prove(self, &(tw_path){.at = commit}, bytes == commit->attributes.bytes,
             "a commit awaits other bytes than TMA brings");
}

static void check_mbarriers(tw_checker *self, const tw_op *ring) {
    int first = ring->attributes.barriers, end = first + tw_mbarrier_bytes(ring);
    self->start = ring;
    TW_WALK (op, self->gpu->function->body) {
        if (!tw_is_allocation(op))
            continue;
        bool is_clear = op->attributes.offset >= end || op->attributes.offset + tw_allocation_bytes(op) <= first;
        if (op != ring && op->opcode == TW_OP_RING_ALLOC)
            is_clear &= op->attributes.barriers < first || op->attributes.barriers >= end;
        tw_prove(self, &(tw_path){.at = op}, is_clear, "something lies over a ring's mbarriers");
    }
}

void tw_check_stages(tw_checker *self, const tw_op *op) {
    if (op->opcode == TW_OP_RING_ALLOC) {
        check_mbarriers(self, op);
        tw_follow_paths(self, op, NULL, false, visit_new_ring);
    }
    if (op->opcode == TW_OP_STAGE_COMMIT && op->attributes.bytes)
        check_announced_bytes(self, op);
    if (tw_is_copy(op) && !tw_is_in_producer(op))
        tw_follow_paths(self, op, NULL, true, visit_copy);
    if (op->opcode != TW_OP_STAGE_NEXT)
        return;
    bool is_reused = wraps(self->gpu->function, op->operands[0]->op);
    self->subject = &is_reused;
    tw_follow_paths(self, op, op->results[0], false, op->attributes.fills ? visit_fill : visit_reader);
    self->subject = NULL;
}
