/* reports.c: the first thread to report claims the host's record of the fault, and fills it in. See ir/report.h. */
#include <string.h>

#include "cuda/emitter.h"
#include "ir/report.h"

static void put_word(tw_emitter *self, tw_register record, size_t offset, int width, const char *value) {
    tw_put(self->ptx, "st.global.b%d [%s+%zu], %s", width, record, offset,
           tw_compute(self->ptx, width, "mov.b%d %s", width, value));
}

/* The record starts as zeros, so the text needs no terminator. */
static void put_text(tw_emitter *self, tw_register record, size_t offset, const char *text) {
    tw_ptx *ptx = self->ptx;
    if (!text || !*text)
        return;
    tw_register from = tw_compute(ptx, 64, "mov.b64 %s", tw_string_address(self, text));
    tw_register to = tw_compute(ptx, 64, "mov.b64 %s", tw_compute(ptx, 64, "add.s64 %s, %zu", record, offset));
    tw_register end = tw_compute(ptx, 64, "add.s64 %s, %zu", to, strnlen(text, TW_FAULT_TEXT_BYTES - 1));
    int again = tw_new_label(ptx);
    tw_place_label(ptx, again);
    tw_put(ptx, ".pragma \"nounroll\"");
    tw_put(ptx, "st.global.u8 [%s], %s", to, tw_compute(ptx, 16, "ld.u8 [%s]", from));
    tw_put(ptx, "add.s64 %s, %s, 1", from, from);
    tw_put(ptx, "add.s64 %s, %s, 1", to, to);
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.ne.s64 %s, %s", to, end), "bra $L%d", again);
}

void tw_emit_fault(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_register operands[TW_REPORT_DETAILS + TW_FAULT_DETAILS] = {0};
    for (int index = 0; index < op->operand_count; index++) {
        if (index == TW_COUNT(operands) || op->operands[index]->type.rank)
            tw_fail(self->arena, TW_ERROR_UNSUPPORTED, op->location, "a report on CUDA holds at most %d scalar details",
                    TW_FAULT_DETAILS);
        operands[index] = tw_scalar_of(self, op->operands[index]);
    }
    tw_register record = operands[TW_REPORT_RECIPIENT];
    int done = tw_skip_unless(ptx, operands[TW_REPORT_WHEN]);
    tw_put_if(ptx, tw_compute(ptx, 1, "setp.eq.s64 %s, 0", record), "trap");
    tw_register was_claimed = tw_compute(ptx, 32, "atom.global.exch.b32 [%s], 1", record);
    int is_late = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.eq.s32 %s, 0", was_claimed));
    put_word(self, record, offsetof(tw_fault, line), 32, tw_format(self->arena, "%d", op->location.line));
    put_word(self, record, offsetof(tw_fault, column), 32, tw_format(self->arena, "%d", op->location.column));
    for (int axis = 0; axis < 3; axis++)
        put_word(self, record, offsetof(tw_fault, program) + axis * sizeof(int32_t), 32, tw_program_id(self, axis));
    for (int index = TW_REPORT_KIND; index < op->operand_count; index++)
        put_word(self, record, offsetof(tw_fault, kind) + (index - TW_REPORT_KIND) * sizeof(int64_t), 64,
                 operands[index]);
    put_text(self, record, offsetof(tw_fault, file), op->location.file);
    put_text(self, record, offsetof(tw_fault, text), op->attributes.text);
    tw_place_label(ptx, is_late);
    tw_place_label(ptx, done);
}
