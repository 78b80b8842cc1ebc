/* roles.c: what the producer and the consumers do at the same time. */
#include "gpu/check/check.h"

static bool is_block_barrier(const tw_op *op) {
    return op->opcode == TW_OP_BARRIER && op->attributes.among == TW_AMONG_BLOCK;
}

static const tw_op *next_block_barrier(const tw_region *role, const tw_op *op) {
    while (op && !is_block_barrier(op))
        op = tw_walk_next(role, op);
    return op;
}

static void check_barriers_match(tw_checker *self, const tw_op *roles) {
    const tw_op *ends[2] = {roles->regions[0]->first, roles->regions[1]->first};
    self->start = roles;
    for (;;) {
        for (int side = 0; side < 2; side++)
            ends[side] = next_block_barrier(roles->regions[side], ends[side]);
        if (!ends[0] && !ends[1])
            return;
        tw_prove(self, &(tw_path){.at = ends[0] ? ends[0] : ends[1]},
                 ends[0] && ends[1] && ends[0]->attributes.tag == ends[1]->attributes.tag,
                 "only one role comes to a barrier");
        for (int side = 0; side < 2; side++)
            ends[side] = tw_walk_next(roles->regions[side], ends[side]);
    }
}

/* The consumers may write over a ring once they will never again wait for one of its stages. */
static bool visit_after_overlay(tw_checker *self, tw_path *path) {
    tw_prove(self, path, path->at->opcode != TW_OP_STAGE_NEXT || path->at->operands[0] != self->subject,
             "a buffer lies over a ring that is still in use");
    return true;
}

/* The roles share a buffer only to hand over a scalar, which is read between two barriers that follow its store. */
static void check_buffers(tw_checker *self, const tw_op *roles, const tw_op *store) {
    const tw_value *buffer = store->operands[0];
    TW_EACH_OP (ring, roles->parent) {
        self->subject = ring->result_count ? ring->results[0] : NULL;
        if (ring->opcode == TW_OP_RING_ALLOC && tw_buffers_overlap(buffer, ring->results[0]))
            tw_follow_paths(self, store, NULL, false, visit_after_overlay);
    }
    const tw_op *sent = store->next; /* the wait for a dot may come before the barrier */
    while (sent->next && !is_block_barrier(sent) && !tw_is_control(sent))
        sent = sent->next;
    self->start = store;
    for (const tw_op *op = roles->regions[1]->first; op; op = tw_walk_next(roles->regions[1], op)) {
        const tw_value *other = tw_buffer_written_by(op) ? tw_buffer_written_by(op) : tw_buffer_read_by(op, 0);
        if (!other || tw_stage_of(other) || !tw_buffers_overlap(buffer, other))
            continue;
        tw_prove(self, &(tw_path){.at = op},
                 other == buffer && op->previous && is_block_barrier(op->previous) && is_block_barrier(op->next) &&
                     is_block_barrier(sent) && sent->attributes.tag == op->previous->attributes.tag,
                 "both roles use one buffer at once");
    }
}

/* Whether a barrier of both roles stands between the producer's `read` and all that the consumers did before its loop.
 * TMA also needs a fence after it. */
static bool is_gated(const tw_op *read) {
    const tw_op *op = read->parent->owner;
    bool is_fenced = read->opcode != TW_OP_TMA_COPY;
    while (op && !(tw_is_loop(op) && op->attributes.trips == TW_TRIPS_ORDINARY))
        op = op->parent->owner;
    for (op = op ? op->previous : NULL; op && !tw_is_control(op) && !is_block_barrier(op); op = op->previous)
        is_fenced |= op->opcode == TW_OP_FENCE && op->attributes.fence == TW_FENCE_ASYNC;
    return op && is_block_barrier(op) && is_fenced;
}

static bool may_change_anything(const tw_op *op) {
    return op->opcode == TW_OP_REMOTE ? tw_touches_memory(op, TW_OP_WRITES) : tw_acquires(op) || op->attributes.by_user;
}

/* After an op that may change memory, a stage that the producer filled from it must have been filled behind a gate. */
static bool visit_after_change(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at, *change = self->start, *roles = self->subject;
    if (path->loop && path->loop->attributes.trips == TW_TRIPS_PROGRAMS)
        return false;
    path->state |= is_block_barrier(op);
    if (op->opcode != TW_OP_STAGE_NEXT)
        return true;
    TW_WALK (copy, roles->regions[1]) {
        if (!tw_is_copy(copy) || tw_stage_of(copy->operands[TW_VIEW_INTO])->attributes.tag != op->attributes.tag)
            continue;
        if (may_change_anything(change) ||
            (tw_origins_of_view(self->origins, change) & tw_origins_of_view(self->origins, copy)))
            tw_prove(self, path, path->state && is_gated(copy), "the producer may copy a tile before it is written");
    }
    return true;
}

void tw_check_roles(tw_checker *self) {
    const tw_op *roles = tw_roles_of(self->gpu->function);
    if (!roles)
        return;
    check_barriers_match(self, roles);
    tw_origins copied = 0;
    TW_WALK (op, roles->regions[1])
        copied |= tw_is_copy(op) ? tw_origins_of_view(self->origins, op) : 0;
    TW_WALK (op, roles->regions[0]) {
        if (op->opcode == TW_OP_SHARED_STORE)
            check_buffers(self, roles, op);
        bool writes =
            tw_is_view_op(op) && tw_op_has(op, TW_OP_WRITES) && (tw_origins_of_view(self->origins, op) & copied);
        self->subject = roles;
        if ((writes || may_change_anything(op)) && !tw_is_in_scalar_region(op))
            tw_follow_paths(self, op, NULL, false, visit_after_change);
    }
}
