/* signals.c: the world's table, other ranks' addresses, signals, puts and gets. Waits and barriers are in waits.c.
 *
 * Every rank of the node is mapped, so all of these are ordinary accesses at the system's scope; for other nodes see
 * requests.c. One thread acts for the program, and the barriers around the op make it speak for all.
 */
#include "analysis/ranks.h"
#include "cuda/emitter.h"

tw_register tw_world_table(tw_emitter *self) {
    if (!self->needs->world) {
        self->needs->world = tw_new_register(self->ptx, 64);
        tw_append(&self->ptx->prologue, "\tld.param.b64 %s, [$world];\n", self->needs->world);
    }
    return self->needs->world;
}

tw_register tw_world_word(tw_emitter *self, int width, int word) {
    return tw_compute(self->ptx, width, "ld.global.nc.b%d [%s+%d]", width, tw_world_table(self), 8 * word);
}

tw_register tw_peer_address(tw_emitter *self, tw_register address, tw_register rank) {
    tw_ptx *ptx = self->ptx;
    tw_register index = tw_compute(ptx, 32, "and.b32 %s, %d", rank, TW_MAX_WORLD_SIZE - 1);
    tw_register entry = tw_compute(ptx, 64, "mad.wide.u32 %s, 8, %s", index, tw_world_table(self));
    return tw_compute(ptx, 64, "add.s64 %s, %s", address,
                      tw_compute(ptx, 64, "ld.global.nc.b64 [%s+%d]", entry, 8 * TW_WORLD_DISTANCES));
}

void tw_emit_world(tw_emitter *self, const tw_op *op) {
    tw_register result = NULL;
    if (op->opcode == TW_OP_PEER)
        result = tw_peer_address(self, tw_scalar_of(self, op->operands[0]), tw_scalar_of(self, op->operands[1]));
    else
        result =
            tw_world_word(self, 32, (op->opcode == TW_OP_RANK ? TW_WORLD_RANK : TW_WORLD_SIZE) + op->attributes.axis);
    tw_hold_scalar(self, op->results[0], result);
}

tw_register tw_is_leader(tw_emitter *self) {
    return tw_compute(self->ptx, 1, "setp.eq.u32 %s, 0", self->thread);
}

void tw_check_reach(tw_emitter *self, const tw_op *op, tw_register address, tw_register bytes, tw_register rank) {
    tw_ptx *ptx = self->ptx;
    tw_register size = tw_world_word(self, 64, TW_WORLD_HEAP_BYTES);
    tw_register offset = tw_compute(ptx, 64, "sub.s64 %s, %s", address, tw_world_word(self, 64, TW_WORLD_HEAP));
    tw_register holds = tw_compute(ptx, 1, "setp.lt.u32 %s, %s", rank, tw_world_word(self, 32, TW_WORLD_SIZE));
    holds = tw_both(ptx, holds, tw_compute(ptx, 1, "setp.ne.u64 %s, 0", size));
    holds = tw_both(ptx, holds, tw_compute(ptx, 1, "setp.le.u64 %s, %s", offset, size));
    holds =
        tw_both(ptx, holds,
                tw_compute(ptx, 1, "setp.ge.u64 %s, %s", tw_compute(ptx, 64, "sub.s64 %s, %s", size, offset), bytes));
    if (tw_is_service(op, TW_SERVICE_REACH))
        holds = tw_both(ptx, holds, tw_compute(ptx, 1, "not.pred %s", tw_is_far(self, rank)));
    int passes = tw_new_label(ptx);
    tw_put_if(ptx, holds, "bra $L%d", passes);
    tw_stall_here(self, op, TW_STALL_ADDRESS, address, tw_compute(ptx, 64, "cvt.s64.s32 %s", rank), bytes, "0");
    tw_place_label(ptx, passes);
}

/* If `is_needed`, have the proxy serve the op, and jump to the label that this gives. */
static int divert(tw_emitter *self, const tw_op *op, tw_register is_needed, tw_register remote, tw_register local,
                  tw_register bytes, tw_register rank) {
    int near = tw_skip_unless(self->ptx, is_needed), done = tw_skip_unless(self->ptx, tw_is_leader(self));
    tw_emit_request(self, op, (tw_service)op->attributes.service, remote, local, bytes, rank);
    tw_put(self->ptx, "bra $L%d", done);
    tw_place_label(self->ptx, near);
    return done;
}

static void emit_signal(tw_emitter *self, const tw_op *op, const tw_register *operands) {
    tw_ptx *ptx = self->ptx;
    int width = tw_element_bits(op->operands[1]->type);
    tw_register cell = operands[0];
    int done = 0;
    if (tw_names_rank(op)) {
        tw_register bytes = width == 32 ? "4" : "8";
        tw_check_reach(self, op, cell, bytes, operands[2]);
        /* The proxy's sums are atomic only with one another, so where any may use it, all do. */
        tw_register is_needed =
            tw_is_service(op, TW_SERVICE_ADD)
                ? tw_compute(ptx, 1, "setp.ne.u32 %s, 0", tw_world_word(self, 32, TW_WORLD_SPANS_NODES))
                : tw_is_far(self, operands[2]);
        tw_register value = tw_compute(ptx, 64, width == 32 ? "cvt.u64.u32 %s" : "mov.b64 %s", operands[1]);
        done = divert(self, op, is_needed, cell, value, bytes, operands[2]);
        cell = tw_peer_address(self, cell, operands[2]);
    }
    tw_put_if(ptx, tw_is_leader(self),
              tw_is_service(op, TW_SERVICE_ADD) ? "red.release.sys.global.add.u%d [%s], %s"
                                                : "st.release.sys.global.b%d [%s], %s",
              width, cell, operands[1]);
    if (tw_names_rank(op))
        tw_place_label(ptx, done);
}

/* Copy as many whole steps as remain after `done`, if the addresses allow that width; gives the new `done`. */
static tw_register copy_steps(tw_emitter *self, const tw_register ends[2], tw_register bytes, tw_register done,
                              int width, int repeats) {
    tw_ptx *ptx = self->ptx;
    int across = width << self->thread_bits, element = width == 1 ? 8 : 32, count = 8 * width / element;
    tw_register low_bits =
        tw_compute(ptx, 64, "and.b64 %s, %d", tw_compute(ptx, 64, "or.b64 %s, %s", ends[0], ends[1]), width - 1);
    tw_register whole = tw_compute(ptx, 64, "and.b64 %s, %d", bytes, repeats > 1 ? -across * repeats : -width);
    tw_register end = tw_choose(ptx, 64, tw_compute(ptx, 1, "setp.eq.u64 %s, 0", low_bits), whole, done);
    tw_register offset = tw_compute(ptx, 64, "mad.wide.u32 %s, %d, %s", self->thread, width, done);
    int again = tw_new_label(ptx);
    tw_place_label(ptx, again);
    int finished = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.lt.u64 %s, %s", offset, end));
    tw_register to = tw_compute(ptx, 64, "add.s64 %s, %s", ends[0], offset),
                from = tw_compute(ptx, 64, "add.s64 %s, %s", ends[1], offset);
    tw_vector *vectors = TW_NEW(self->arena, tw_vector, repeats);
    for (int index = 0; index < repeats; index++) {
        vectors[index] = tw_new_vector(ptx, count, element);
        tw_put(ptx, "ld.global.%s %s, [%s+%d]", vectors[index].type, vectors[index].text, from, index * across);
    }
    for (int index = 0; index < repeats; index++)
        tw_put(ptx, "st.global.%s [%s+%d], %s", vectors[index].type, to, index * across, vectors[index].text);
    tw_put(ptx, "add.s64 %s, %s, %d", offset, offset, across * repeats);
    tw_put(ptx, "bra $L%d", again);
    tw_place_label(ptx, finished);
    return end;
}

static void emit_copy(tw_emitter *self, const tw_op *op, tw_register *operands) {
    static const int steps[][2] = {{TW_VECTOR_BYTES, 4}, {TW_VECTOR_BYTES, 1}, {4, 1}, {1, 1}};
    tw_register *remote = &operands[tw_is_service(op, TW_SERVICE_GET)], done = tw_compute(self->ptx, 64, "mov.b64 0");
    tw_check_reach(self, op, *remote, operands[2], operands[3]);
    int diverted =
        divert(self, op, tw_is_far(self, operands[3]), *remote, operands[remote == operands], operands[2], operands[3]);
    *remote = tw_peer_address(self, *remote, operands[3]);
    for (int index = 0; index < TW_COUNT(steps); index++)
        done = copy_steps(self, operands, operands[2], done, steps[index][0], steps[index][1]);
    tw_place_label(self->ptx, diverted);
}

void tw_emit_service(tw_emitter *self, const tw_op *op) {
    tw_register operands[4] = {0};
    for (int index = 0; index < op->operand_count; index++)
        operands[index] = tw_scalar_of(self, op->operands[index]);
    switch (op->attributes.service) {
    case TW_SERVICE_REACH: tw_check_reach(self, op, operands[0], "0", operands[1]); break;
    case TW_SERVICE_WAIT: tw_emit_wait(self, op, operands[0], operands[1]); break;
    case TW_SERVICE_SET:
    case TW_SERVICE_ADD: emit_signal(self, op, operands); break;
    case TW_SERVICE_PUT:
    case TW_SERVICE_GET: emit_copy(self, op, operands); break;
    case TW_SERVICE_QUIET: tw_put_if(self->ptx, tw_is_leader(self), "fence.acq_rel.sys"); break;
    default: tw_emit_rank_barrier(self, op);
    }
}
