/* barriers.c: barriers, fences and the turns of ping-pong. */
#include "cuda/emitter.h"
#include "gpu/occupancy.h"

enum { WARPGROUP_BITS = 7, TWO_WARPGROUPS = 2 << WARPGROUP_BITS };

static void emit_barrier(tw_emitter *self, const tw_op *op) {
    bool is_for_block = op->attributes.among == TW_AMONG_BLOCK;
    int threads = is_for_block ? tw_block_threads(self->gpu) : 1 << self->thread_bits;
    if (self->is_divergent)
        return;
    if (op->attributes.multicast) {
        tw_put(self->ptx, "fence.mbarrier_init.release.cluster");
        tw_put(self->ptx, "barrier.cluster.arrive");
        tw_put(self->ptx, "barrier.cluster.wait");
    } else if (op->attributes.among == TW_AMONG_WARP || threads == 1 << TW_LANE_BITS)
        tw_put(self->ptx, "bar.warp.sync 0xffffffff");
    else
        tw_put(self->ptx, "bar.sync %d, %d", is_for_block ? TW_BLOCK_BARRIER : self->barrier, threads);
}

static void emit_fence(tw_emitter *self, const tw_op *op) {
    if (op->attributes.by_atomic)
        return;
    if (op->attributes.fence == TW_FENCE_MEMORY)
        tw_put_if(self->ptx, tw_lacks_bits(self, (uint32_t)op->attributes.skipped), "fence.acq_rel.%s",
                  tw_scope_name(op));
    else
        tw_put(self->ptx, "fence.proxy.async%s", op->attributes.fence == TW_FENCE_ASYNC_SHARED ? ".shared::cta" : "");
}

/* Each warpgroup waits for its turn on a barrier of its own, at which the other arrives to pass the turn on. The second
 * starts by passing it to the first, and the first finishes by taking it once more. */
static void emit_turn(tw_emitter *self, tw_turn turn) {
    tw_ptx *ptx = self->ptx;
    tw_register group = tw_compute(ptx, 32, "shr.u32 %s, %d", self->warp_start, WARPGROUP_BITS), acts = NULL;
    if (turn == TW_TURN_START || turn == TW_TURN_FINISH)
        acts = tw_compute(ptx, 1, "setp.eq.u32 %s, %d", group, turn == TW_TURN_START);
    if (turn == TW_TURN_TAKE || turn == TW_TURN_FINISH)
        tw_put_if(ptx, acts, "bar.sync %s, %d", tw_compute(ptx, 32, "add.s32 %s, %d", group, TW_TURN_BARRIERS),
                  TWO_WARPGROUPS);
    else
        tw_put_if(ptx, acts, "bar.arrive %s, %d", tw_compute(ptx, 32, "sub.s32 %d, %s", TW_TURN_BARRIERS + 1, group),
                  TWO_WARPGROUPS);
}

void tw_emit_synchronisation(tw_emitter *self, const tw_op *op) {
    if (op->opcode == TW_OP_PING_PONG)
        emit_turn(self, (tw_turn)op->attributes.turn);
    else
        (op->opcode == TW_OP_BARRIER ? emit_barrier : emit_fence)(self, op);
}
