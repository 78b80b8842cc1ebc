/* waits.c: waiting for signals and in barriers, and what a program does when it cannot go on.
 *
 * Now and then a waiting thread looks at the clock and at the host's mailbox. If it has waited too long, or the host
 * asks, it jumps to the kernel's one stall block, which posts why (see tw_mailbox), and traps once the host has read
 * it.
 */
#include <stddef.h>

#include "analysis/ranks.h"
#include "cuda/emitter.h"

enum { POLLS_FOR_A_LOOK = 256, LONGEST_NAME = 64, READING_SECONDS = 10 };

/* ---- Stalls ---- */

#define FIELD(name) \
    { offsetof(tw_stall, name), 8 * sizeof(tw_stall){0}.name }

/* The stall block's inputs, but for the text. The kind must be stored last. */
static const struct {
    int offset, width;
} fields[] = {FIELD(address),    FIELD(wanted),     FIELD(seen),       FIELD(comparison), FIELD(is_signed), FIELD(line),
              FIELD(program[0]), FIELD(program[1]), FIELD(program[2]), FIELD(is_overdue), FIELD(kind)};

enum { FIELD_COUNT = TW_COUNT(fields) };

void tw_stall_here(tw_emitter *self, const tw_op *op, int kind, tw_register address, tw_register wanted,
                   tw_register seen, tw_register is_overdue) {
    tw_ptx *ptx = self->ptx;
    if (!self->needs->stall_inputs) {
        self->needs->stall_inputs = TW_NEW(self->arena, tw_register, FIELD_COUNT + 1);
        for (int index = 0; index <= FIELD_COUNT; index++)
            self->needs->stall_inputs[index] = tw_new_register(ptx, index < FIELD_COUNT ? fields[index].width : 64);
    }
    const char *name = op->attributes.text ? op->attributes.text : "";
    tw_register text = tw_string_address(self, tw_format(self->arena, "%.*s\n%.*s", LONGEST_NAME, name,
                                                         (int)sizeof(tw_stall){0}.text - LONGEST_NAME - 2,
                                                         op->location.file ? op->location.file : ""));
    tw_register values[FIELD_COUNT + 1] = {address,
                                           wanted,
                                           seen,
                                           tw_format(self->arena, "%d", op->attributes.comparison),
                                           op->result_count && tw_is_signed(op->results[0]->type) ? "1" : "0",
                                           tw_format(self->arena, "%d", op->location.line),
                                           tw_program_id(self, 0),
                                           tw_program_id(self, 1),
                                           tw_program_id(self, 2),
                                           is_overdue,
                                           tw_format(self->arena, "%d", kind),
                                           text};
    for (int index = 0; index <= FIELD_COUNT; index++)
        tw_move(ptx, index < FIELD_COUNT ? fields[index].width : 64, self->needs->stall_inputs[index], values[index]);
    tw_put(ptx, "bra $stall");
}

static tw_register read_clock(tw_ptx *ptx) {
    return tw_compute(ptx, 64, "mov.u64 %%globaltimer");
}

static tw_register has_outlasted(tw_ptx *ptx, tw_register start, tw_register nanoseconds) {
    return tw_compute(ptx, 1, "setp.gt.s64 %s, %s", tw_compute(ptx, 64, "sub.s64 %s, %s", read_clock(ptx), start),
                      nanoseconds);
}

static tw_register is_flagged(tw_emitter *self, size_t offset) {
    tw_register mailbox = tw_world_word(self, 64, TW_WORLD_MAILBOX);
    return tw_compute(self->ptx, 1, "setp.ne.u32 %s, 0",
                      tw_compute(self->ptx, 32, "ld.relaxed.sys.global.b32 [%s+%zu]", mailbox, offset));
}

static void post_stall(tw_emitter *self, tw_register slot) {
    tw_ptx *ptx = self->ptx;
    tw_register stall = tw_compute(ptx, 64, "mad.wide.u32 %s, %zu, %s", slot, sizeof(tw_stall),
                                   tw_world_word(self, 64, TW_WORLD_MAILBOX));
    tw_put(ptx, "add.s64 %s, %s, %zu", stall, stall, offsetof(tw_mailbox, stalls));
    tw_register from = self->needs->stall_inputs[FIELD_COUNT],
                to = tw_compute(ptx, 64, "add.s64 %s, %zu", stall, offsetof(tw_stall, text));
    int again = tw_new_label(ptx);
    tw_place_label(ptx, again);
    tw_register letter = tw_compute(ptx, 16, "ld.u8 [%s]", from);
    tw_put(ptx, "st.global.u8 [%s], %s", to, letter);
    tw_put(ptx, "add.s64 %s, %s, 1", from, from);
    tw_put(ptx, "add.s64 %s, %s, 1", to, to);
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.ne.u16 %s, 0", letter), "bra $L%d", again);
    for (int index = 0; index < FIELD_COUNT; index++)
        tw_put(ptx, "st%s.global.b%d [%s+%d], %s", index == FIELD_COUNT - 1 ? ".release.sys" : "", fields[index].width,
               stall, fields[index].offset, self->needs->stall_inputs[index]);
}

void tw_emit_stall_block(tw_emitter *self) {
    tw_ptx *ptx = self->ptx;
    if (!self->needs->stall_inputs)
        return;
    tw_append(&ptx->body, "$stall:\n");
    int posted = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.eq.u32 %s, 0", tw_compute(ptx, 32, "mov.u32 %%tid.x")));
    tw_register slot =
        tw_compute(ptx, 32, "atom.relaxed.gpu.global.add.u32 [%s+%d], 1", tw_world_table(self), 8 * TW_WORLD_STALLS);
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.ge.u32 %s, %d", slot, TW_MAILBOX_STALLS), "bra $L%d", posted);
    post_stall(self, slot);
    tw_place_label(ptx, posted);
    tw_register start = read_clock(ptx);
    int again = tw_new_label(ptx);
    tw_place_label(ptx, again);
    tw_put(ptx, "nanosleep.u32 1000000");
    tw_register may_end = tw_compute(ptx, 1, "or.pred %s, %s", is_flagged(self, offsetof(tw_mailbox, is_read)),
                                     has_outlasted(ptx, start, tw_format(self->arena, "%d000000000", READING_SECONDS)));
    tw_put(ptx, "@!%s bra $L%d", may_end, again);
    tw_put(ptx, "trap");
}

/* ---- Waits, by one thread ---- */

typedef struct awaited {
    tw_register cell, wanted;
    tw_type type;
    tw_comparison comparison;
    tw_stall_kind kind;
    tw_register subject; /* a stall's `address` */
} awaited;

static tw_register widened(tw_ptx *ptx, tw_type type, tw_register value) {
    return tw_element_bits(type) == 64
               ? value
               : tw_compute(ptx, 64, tw_is_signed(type) ? "cvt.s64.s32 %s" : "cvt.u64.u32 %s", value);
}

static void await(tw_emitter *self, const tw_op *op, awaited what, tw_register seen) {
    static const char *const comparisons[] = {"eq", "ne", "gt", "le", "lt", "ge"};
    tw_ptx *ptx = self->ptx;
    tw_register polls = tw_compute(ptx, 32, "mov.b32 0"), start = tw_compute(ptx, 64, "mov.b64 0");
    int again = tw_new_label(ptx), done = tw_new_label(ptx);
    tw_place_label(ptx, again);
    tw_put(ptx, "ld.acquire.sys.global.b%d %s, [%s]", tw_element_bits(what.type), seen, what.cell);
    tw_put_if(ptx,
              tw_compute(ptx, 1, "setp.%s.%s %s, %s", comparisons[what.comparison], tw_number_type(what.type), seen,
                         what.wanted),
              "bra $L%d", done);
    tw_put(ptx, "add.s32 %s, %s, 1", polls, polls);
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.lt.u32 %s, %d", polls, POLLS_FOR_A_LOOK), "bra $L%d", again);
    tw_move(ptx, 32, polls, "0");
    tw_put(ptx, "nanosleep.u32 100");
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.eq.u64 %s, 0", start), "mov.u64 %s, %%globaltimer", start);
    tw_register is_overdue = has_outlasted(ptx, start, tw_world_word(self, 64, TW_WORLD_PATIENCE));
    tw_put(ptx, "@!%s bra $L%d",
           tw_compute(ptx, 1, "or.pred %s, %s", is_overdue, is_flagged(self, offsetof(tw_mailbox, is_asked))), again);
    tw_stall_here(self, op, what.kind, what.subject, widened(ptx, what.type, what.wanted),
                  widened(ptx, what.type, seen), tw_choose(ptx, 32, is_overdue, "1", "0"));
    tw_place_label(ptx, done);
}

void tw_emit_wait(tw_emitter *self, const tw_op *op, tw_register cell, tw_register wanted) {
    tw_type type = op->results[0]->type;
    tw_tile seen = tw_fresh_tile(self, &(tw_layout){0}, tw_element_bits(type));
    tw_move(self->ptx, seen.width, seen.registers[0], "0");
    int done = tw_skip_unless(self->ptx, tw_is_leader(self));
    await(self, op, (awaited){cell, wanted, type, op->attributes.comparison, TW_STALL_SIGNAL, cell}, seen.registers[0]);
    tw_place_label(self->ptx, done);
    tw_hold(self, op->results[0], seen);
}

void tw_await_proxy(tw_emitter *self, const tw_op *op, tw_register served, tw_register number, tw_register rank) {
    tw_register subject = tw_compute(self->ptx, 64, "cvt.u64.u32 %s", rank);
    await(self, op, (awaited){served, number, tw_scalar_type(TW_I64), TW_COMPARE_GE, TW_STALL_PROXY, subject},
          tw_new_register(self->ptx, 64));
}

/* ---- Barriers, by one thread ---- */

static tw_register word_address(tw_emitter *self, int word) {
    return tw_compute(self->ptx, 64, "add.s64 %s, %d", tw_world_table(self), 8 * word);
}

static tw_register update(tw_emitter *self, const char *operation, int word, tw_register value) {
    return tw_compute(self->ptx, 64, "atom.acq_rel.gpu.global.%s [%s], %s", operation, word_address(self, word), value);
}

static tw_register count_programs(tw_emitter *self) {
    tw_register outer =
        tw_compute(self->ptx, 32, "mul.lo.u32 %s, %s", tw_program_count(self, 1), tw_program_count(self, 2));
    return tw_compute(self->ptx, 64, "mul.wide.u32 %s, %s", tw_program_count(self, 0), outer);
}

static void announce(tw_emitter *self, const tw_op *op, tw_register cell, tw_register epoch, tw_register rank) {
    tw_register is_far = tw_is_far(self, rank);
    tw_put(self->ptx, "@!%s st.relaxed.sys.global.b64 [%s], %s", is_far, tw_peer_address(self, cell, rank), epoch);
    int done = tw_skip_unless(self->ptx, is_far);
    tw_emit_request(self, op, TW_SERVICE_SET, cell, epoch, "8", rank);
    tw_place_label(self->ptx, done);
}

/* Write this barrier's number into this rank's cell on every rank, and then wait for every rank's cell here. */
static void meet_ranks(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_register size = tw_world_word(self, 32, TW_WORLD_SIZE), own = tw_world_word(self, 32, TW_WORLD_RANK);
    int done = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.gt.u32 %s, 1", size));
    tw_register heap = tw_world_word(self, 64, TW_WORLD_HEAP),
                cells = tw_compute(ptx, 64, "sub.s64 %s, %d", heap, TW_GPU_HEAP_OFFSET);
    tw_check_reach(self, op, heap, "0", own);
    tw_register epoch = tw_compute(ptx, 64, "add.s64 %s, 1", update(self, "add.u64", TW_WORLD_EPOCH, "1"));
    tw_put(ptx, "fence.acq_rel.sys");
    for (int waits = 0; waits < 2; waits++) {
        tw_register rank = tw_compute(ptx, 32, "mov.b32 0");
        int again = tw_new_label(ptx);
        tw_place_label(ptx, again);
        tw_register cell = tw_compute(ptx, 64, "mad.wide.u32 %s, 8, %s", waits ? rank : own, cells);
        if (waits)
            await(self, op,
                  (awaited){cell, epoch, tw_scalar_type(TW_I64), TW_COMPARE_GE, TW_STALL_RANK,
                            tw_compute(ptx, 64, "cvt.u64.u32 %s", rank)},
                  tw_new_register(ptx, 64));
        else
            announce(self, op, cell, epoch, rank);
        tw_put(ptx, "add.s32 %s, %s, 1", rank, rank);
        tw_put_if(ptx, tw_compute(ptx, 1, "setp.lt.u32 %s, %s", rank, size), "bra $L%d", again);
    }
    tw_place_label(ptx, done);
}

/* The first program to arrive waits until all the others have arrived or finished, meets the other ranks on their
 * behalf, and opens the next round. */
static void meet_programs(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    awaited what = {.type = tw_scalar_type(TW_I64), .kind = TW_STALL_PROGRAMS, .subject = "0"};
    tw_put(ptx, "fence.acq_rel.sys");
    tw_register round = tw_compute(ptx, 64, "ld.acquire.gpu.global.b64 [%s]", word_address(self, TW_WORLD_ROUND));
    tw_register leads = tw_compute(ptx, 1, "setp.eq.u64 %s, 0", update(self, "add.u64", TW_WORLD_ARRIVED, "1"));
    update(self, "add.u64", TW_WORLD_PRESENT, "1");
    what.cell = tw_choose(ptx, 64, leads, word_address(self, TW_WORLD_PRESENT), word_address(self, TW_WORLD_ROUND));
    what.wanted = tw_choose(ptx, 64, leads, count_programs(self), tw_compute(ptx, 64, "add.s64 %s, 1", round));
    await(self, op, what, tw_new_register(ptx, 64));
    int done = tw_skip_unless(ptx, leads);
    if (tw_is_service(op, TW_SERVICE_WORLD_BARRIER))
        meet_ranks(self, op);
    update(self, "add.u64", TW_WORLD_PRESENT,
           tw_compute(ptx, 64, "neg.s64 %s", update(self, "exch.b64", TW_WORLD_ARRIVED, "0")));
    update(self, "add.u64", TW_WORLD_ROUND, "1");
    tw_place_label(ptx, done);
}

void tw_emit_rank_barrier(tw_emitter *self, const tw_op *op) {
    int done = tw_skip_unless(self->ptx, tw_is_leader(self));
    (tw_is_service(op, TW_SERVICE_RANK_BARRIER) ? meet_ranks : meet_programs)(self, op);
    tw_place_label(self->ptx, done);
}

/* The last program to finish leaves the counts at zero for the next launch. */
void tw_emit_leave_grid(tw_emitter *self) {
    tw_ptx *ptx = self->ptx;
    int done = tw_skip_unless(ptx, tw_is_leader(self));
    tw_put(ptx, "fence.acq_rel.sys");
    update(self, "add.u64", TW_WORLD_PRESENT, "1");
    tw_register finished = tw_compute(ptx, 64, "add.s64 %s, 1", update(self, "add.u64", TW_WORLD_FINISHED, "1"));
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.ne.u64 %s, %s", finished, count_programs(self)), "bra $L%d", done);
    update(self, "exch.b64", TW_WORLD_PRESENT, "0");
    update(self, "exch.b64", TW_WORLD_FINISHED, "0");
    tw_place_label(ptx, done);
}
