/* mbarrier.c: rings and their stages. Each stage has a "full" mbarrier, which counts the threads that fill it and the
 * bytes in flight, and an "empty" one, which counts the warps that read it.
 *
 * Each end of a ring passes through the stages in order, and keeps its own position and the parity of its lap.
 */
#include "cuda/emitter.h"

/* The registers of a ring. The filling end's come after the reading end's, and last is a count of cluster_meets. */
enum { POSITION, PARITY, END_REGISTERS, MEETINGS = 2 * END_REGISTERS, RING_REGISTERS };

tw_register tw_elect(tw_ptx *ptx) {
    tw_register is_chosen = tw_new_register(ptx, 1);
    tw_put(ptx, "elect.sync _|%s, 0xffffffff", is_chosen);
    return is_chosen;
}

/* From a stage's "full" mbarrier to its "empty" one. */
static int empty_offset(const tw_op *ring) {
    return TW_MBARRIER_BYTES * ring->attributes.stages;
}

static void emit_ring(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    const tw_op *roles = tw_roles_of(self->gpu->function);
    int readers = self->gpu->function->warps, fillers = (roles ? roles->attributes.warps : readers) << TW_LANE_BITS;
    /* Under a branch the assembler makes one instruction of each, where under a predicate it makes several. */
    tw_register first = tw_shared_address(self, op->attributes.barriers);
    int others = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.eq.u32 %s, 0", self->warp_start)),
        done = tw_skip_unless(ptx, self->gpu->target->has_tma ? tw_elect(ptx) : tw_is_leader(self));
    for (int offset = 0; offset < tw_mbarrier_bytes(op); offset += TW_MBARRIER_BYTES)
        tw_put(ptx, "mbarrier.init.shared.b64 [%s+%d], %d", first, offset,
               offset < empty_offset(op)       ? fillers
               : offset < 2 * empty_offset(op) ? readers
                                               : 1);
    tw_place_label(ptx, done);
    tw_place_label(ptx, others);
    tw_tile ends = {
        .count = RING_REGISTERS, .width = 32, .registers = TW_NEW(self->arena, tw_register, RING_REGISTERS)};
    /* A fresh mbarrier counts as having finished an odd lap, so the filling end finds every stage empty at first. */
    for (int slot = 0; slot < ends.count; slot++)
        ends.registers[slot] = tw_compute(ptx, 32, "mov.b32 %d", slot == END_REGISTERS + PARITY);
    tw_hold(self, op->results[0], ends);
}

static void emit_next(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    const tw_op *ring = op->operands[0]->op;
    const tw_register *end = tw_tile_of(self, op->operands[0]).registers + (op->attributes.fills ? END_REGISTERS : 0);
    tw_register position = ring->attributes.stages > 1 ? end[POSITION] : "0";
    tw_tile stage = tw_registers_for(self, op->results[0]);
    tw_put(ptx, "mad.lo.s32 %s, %s, %d, %s", stage.registers[TW_SHARED_ADDRESS], position,
           (int)tw_element_count(ring->results[0]->type), tw_shared_address(self, ring->attributes.offset));
    tw_put(ptx, "mad.lo.s32 %s, %s, %d, %s", stage.registers[TW_SHARED_MBARRIER], position, TW_MBARRIER_BYTES,
           tw_shared_address(self, ring->attributes.barriers));
    tw_move(ptx, 32, stage.registers[TW_SHARED_PARITY], end[PARITY]);
    tw_register wraps = tw_compute(ptx, 1, "setp.eq.u32 %s, %d", position, ring->attributes.stages - 1);
    tw_put(ptx, "selp.b32 %s, 0, %s, %s", end[POSITION], tw_compute(ptx, 32, "add.s32 %s, 1", position), wraps);
    tw_put(ptx, "xor.b32 %s, %s, %s", end[PARITY], end[PARITY], tw_choose(ptx, 32, wraps, "1", "0"));
    tw_hold(self, op->results[0], stage);
}

static void emit_none(tw_emitter *self, const tw_op *op) {
    tw_tile stage = tw_registers_for(self, op->results[0]);
    for (int slot = 0; slot < stage.count; slot++)
        tw_move(self->ptx, 32, stage.registers[slot], "0");
    tw_hold(self, op->results[0], stage);
}

static void await(tw_emitter *self, tw_register mbarrier, int offset, tw_register parity) {
    int again = tw_new_label(self->ptx);
    tw_place_label(self->ptx, again);
    tw_register is_done = tw_compute(self->ptx, 1, "mbarrier.%s_wait.parity.shared.b64 [%s+%d], %s",
                                     self->gpu->target->has_tma ? "try" : "test", mbarrier, offset, parity);
    tw_put(self->ptx, "@!%s bra $L%d", is_done, again);
}

static void emit_wait(tw_emitter *self, const tw_op *op, const tw_register *stage) {
    int offset = tw_is_fill(op) ? empty_offset(tw_allocation_of(op->operands[0])) : 0;
    await(self, stage[TW_SHARED_MBARRIER], offset, stage[TW_SHARED_PARITY]);
}

/* Each warp arrives at the other block's mbarrier, and waits at its own. Two take turns, since the other warp may
 * arrive for the next meeting before this one has seen the last. */
static void emit_meeting(tw_emitter *self, const tw_op *ring) {
    tw_ptx *ptx = self->ptx;
    tw_register count = tw_tile_of(self, ring->results[0]).registers[MEETINGS];
    tw_register own =
        tw_compute(ptx, 32, "mad.lo.s32 %s, %d, %s", tw_compute(ptx, 32, "and.b32 %s, 1", count), TW_MBARRIER_BYTES,
                   tw_shared_address(self, ring->attributes.barriers + 2 * empty_offset(ring)));
    tw_register other = tw_compute(ptx, 32, "xor.b32 %s, 1", tw_compute(ptx, 32, "mov.u32 %%cluster_ctarank"));
    tw_register far = tw_compute(ptx, 32, "mapa.shared::cluster.u32 %s, %s", own, other);
    tw_put_if(ptx, tw_elect(ptx), "mbarrier.arrive.shared::cluster.b64 _, [%s]", far);
    await(self, own, 0, tw_compute(ptx, 32, "bfe.u32 %s, 1, 1", count));
    tw_put(ptx, "add.s32 %s, %s, 1", count, count);
    tw_put(ptx, "bar.warp.sync 0xffffffff");
}

static void emit_commit(tw_emitter *self, const tw_op *op, tw_register full) {
    tw_ptx *ptx = self->ptx;
    if (op->attributes.bytes) {
        tw_register acts = tw_elect(ptx);
        tw_put_if(ptx, acts, "mbarrier.arrive.shared.b64 _, [%s], %d", full,
                  (1 << self->thread_bits) - 1); /* for the others */
        tw_put_if(ptx, acts, "mbarrier.arrive.expect_tx.shared.b64 _, [%s], %d", full, op->attributes.bytes);
        return;
    }
    /* The first arrives once the thread's copies are over. It is the thread's only arrival, unless it has stores too.
     */
    tw_put(ptx, "cp.async.mbarrier.arrive%s.shared.b64 [%s]", op->attributes.has_stores ? "" : ".noinc", full);
    if (op->attributes.has_stores)
        tw_put(ptx, "mbarrier.arrive.shared.b64 _, [%s]", full);
}

static void emit_release(tw_emitter *self, const tw_op *op, tw_register full) {
    tw_register acts = tw_lacks_bits(self, tw_all_bits(TW_LANE_BITS));
    if (!tw_defined_by(op->operands[0], TW_OP_STAGE_NEXT))
        acts = tw_both(self->ptx, acts, tw_compute(self->ptx, 1, "setp.ne.u32 %s, 0", full));
    tw_put_if(self->ptx, acts, "mbarrier.arrive.shared.b64 _, [%s+%d]", full,
              empty_offset(tw_allocation_of(op->operands[0])));
}

void tw_emit_ring_op(tw_emitter *self, const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_RING_ALLOC: emit_ring(self, op); break;
    case TW_OP_STAGE_NEXT: emit_next(self, op); break;
    case TW_OP_CLUSTER_MEET: emit_meeting(self, tw_allocation_of(op->operands[0])); break;
    case TW_OP_STAGE_NONE: emit_none(self, op); break;
    case TW_OP_STAGE_WAIT: emit_wait(self, op, tw_tile_of(self, op->operands[0]).registers); break;
    default:
        (op->opcode == TW_OP_STAGE_COMMIT ? emit_commit : emit_release)(
            self, op, tw_tile_of(self, op->operands[0]).registers[TW_SHARED_MBARRIER]);
    }
}
