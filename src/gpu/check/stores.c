/* stores.c: a store by TMA reads its buffer, and writes global memory, at any time until it is waited for. */
#include "gpu/check/check.h"
#include "ir/world.h"

enum { IS_FINISHED = 1, IS_FENCED = 1 }; /* a path's state, in each of the two searches */

static bool reaches_the_same(const tw_checker *self, const tw_op *store, const tw_op *op) {
    return tw_is_view_op(op) && op->opcode != TW_OP_PREFETCH &&
           tw_may_alias(tw_origins_of_view(self->origins, store), tw_origins_of_view(self->origins, op));
}

static bool may_publish(const tw_op *op) {
    if (op->opcode == TW_OP_BARRIER)
        return op->attributes.by_user;
    return tw_releases(op) || (tw_is_opaque(op) && !tw_is_service(op, TW_SERVICE_WAIT));
}

/* One thread waits, so the others know that the store is over only after a barrier. */
static bool visit_while_storing(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at, *store = self->start;
    const tw_value *written = tw_buffer_written_by(op);
    tw_prove(self, path, !written || !tw_buffers_overlap(written, store->operands[TW_VIEW_INTO]),
             "a buffer is overwritten while TMA may be storing it");
    tw_prove(self, path, !reaches_the_same(self, store, op) && !may_publish(op),
             "memory is used or published while TMA may be storing to it");
    if (path->state == IS_FINISHED)
        return !tw_is_role_barrier(op);
    tw_prove(self, path, !tw_is_exit(op), "the kernel ends while TMA is storing");
    path->state = op->opcode == TW_OP_STORE_WAIT ? IS_FINISHED : 0;
    return true;
}

static bool visit_after_plain_store(tw_checker *self, tw_path *path) {
    const tw_op *op = path->at;
    if (path->loop && path->loop->attributes.trips == TW_TRIPS_PROGRAMS)
        return false;
    tw_prove(self, path, op->opcode != TW_OP_TMA_STORE || !reaches_the_same(self, self->start, op),
             "no fence and barrier order a store before one by TMA");
    path->state |= op->opcode == TW_OP_FENCE && op->attributes.fence == TW_FENCE_ASYNC ? IS_FENCED : 0;
    return !(tw_is_role_barrier(op) && path->state == IS_FENCED);
}

void tw_check_tma_stores(tw_checker *self, const tw_op *op) {
    if (op->opcode == TW_OP_TMA_STORE)
        tw_follow_paths(self, op, NULL, false, visit_while_storing);
    else if (self->has_tma_stores && tw_is_view_op(op) && tw_op_has(op, TW_OP_WRITES))
        tw_follow_paths(self, op, NULL, false, visit_after_plain_store);
}
