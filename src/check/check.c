/* check.c: the pipeline of the checking mode, in which a kernel reports its own mistakes (see ir/report.h).
 *
 * Checks are ordinary IR, so both back ends compile them and the usual passes hoist and fold them. Those of values go
 * in first, while every op still stands where it was written. Those of accesses go in as views are recovered, where a
 * whole tile costs a few scalar operations.
 */
#include "check/checker.h"

#include "ir/view.h"

void tw_emit_report(const tw_checker *self, tw_cursor *cursor, tw_value *when, tw_report_kind kind, const char *text,
                    tw_value *const *details, int count) {
    if (tw_is_zero(when))
        return;
    tw_value **operands = TW_NEW(self->function->arena, tw_value *, TW_REPORT_DETAILS + count);
    operands[TW_REPORT_WHEN] = when;
    operands[TW_REPORT_RECIPIENT] = self->recipient;
    operands[TW_REPORT_KIND] = tw_wide_constant(cursor, kind);
    for (int index = 0; index < count; index++)
        operands[TW_REPORT_DETAILS + index] =
            details[index]->type.rank ? details[index] : tw_emit_convert(cursor, details[index], TW_I64);
    tw_attributes attributes = {.text = tw_intern(self->function, text)};
    tw_emit_op(cursor, TW_OP_REPORT, operands, TW_REPORT_DETAILS + count, &attributes);
}

tw_value *tw_emit_largest(tw_cursor *cursor, tw_value *tile) {
    tw_type element = tw_element_type(tile->type);
    if (tw_defined_by(tile, TW_OP_BROADCAST))
        tile = tile->op->operands[0];
    int32_t count = (int32_t)tw_element_count(tile->type);
    if (count == 1)
        return tw_emit_reshape(cursor, tile, element);
    tile = tw_emit_reshape(cursor, tile, tw_tile_type(element, &count, 1));
    return tw_emit_reduction(cursor, TW_OP_MAX, tile, 0);
}

static void add_parameters(tw_checker *self) {
    tw_function *function = self->function;
    tw_arena *arena = function->arena;
    tw_type address = tw_scalar_type(TW_I64);
    self->declared_count = function->parameters.count;
    self->lows = TW_NEW(arena, tw_value *, self->declared_count);
    self->highs = TW_NEW(arena, tw_value *, self->declared_count);
    self->recipient = tw_add_parameter(function, "check.recipient", address);
    for (int index = 0; index < self->declared_count; index++) {
        if (!tw_is_pointer(function->body->arguments.items[index]->type))
            continue;
        const char *name = function->parameters.items[index].name;
        self->lows[index] = tw_add_parameter(function, tw_format(arena, "%s.low", name), address);
        self->highs[index] = tw_add_parameter(function, tw_format(arena, "%s.high", name), address);
    }
}

/* ---- On targets where a program continues after a report ----
 *
 * A program that goes on after a fault reads zeros and writes nothing, so a loop that waits for a value in memory might
 * never end. Such a loop is left when a check inside it fails, or, if it waits for other programs, when any has. */

static bool may_wait(const tw_op *loop) {
    TW_WALK (op, loop->regions[0])
        if (op->opcode == TW_OP_VIEW_ATOMIC || tw_is_volatile(op))
            return true;
    return false;
}

/* Read the recipient's fault flag. An atomic is used because all threads of a program get the same result from it. */
static tw_value *has_anyone_failed(const tw_checker *self, tw_cursor *cursor) {
    tw_function *function = self->function;
    tw_value *zero = tw_integer_constant(function, TW_I32, 0);
    tw_value *operands[TW_VIEW_AXES] = {[TW_VIEW_BASE] =
                                            tw_emit_bitcast(cursor, self->recipient, tw_pointer_type(TW_I32)),
                                        [TW_VIEW_OFFSETS] = zero,
                                        [TW_VIEW_REGULAR] = tw_integer_constant(function, TW_BOOL, 1),
                                        [TW_VIEW_MASK] = tw_emit_with_integer(cursor, TW_OP_NE, self->recipient, 0),
                                        [TW_VIEW_VALUE] = zero,
                                        [TW_VIEW_EXPECTED] = tw_integer_constant(function, TW_BOOL, 0)};
    tw_attributes attributes = {.atomic = TW_ATOMIC_OR, .ordering = TW_RELAXED};
    tw_op *read = tw_emit_op(cursor, TW_OP_VIEW_ATOMIC, operands, TW_VIEW_AXES, &attributes);
    tw_value *is_claimed = tw_emit_with_integer(cursor, TW_OP_NE, tw_add_result(function, read, zero->type), 0);
    return tw_emit_binary(cursor, TW_OP_AND, is_claimed, operands[TW_VIEW_MASK]);
}

static tw_value *leave_on_failure(const tw_checker *self, tw_region *region);

/* Give a branch or a loop one more result: whether a report was made inside it. Dead-code removal drops the unused
 * ones. */
static tw_value *failure_inside(const tw_checker *self, tw_op *op) {
    tw_function *function = self->function;
    tw_value *no = tw_integer_constant(function, TW_BOOL, 0);
    for (int side = 0; side < tw_op_table[op->opcode].region_count; side++) {
        tw_op *yield = op->regions[side]->last;
        tw_value *failed = leave_on_failure(self, op->regions[side]);
        tw_cursor cursor = tw_cursor_before(function, yield);
        if (op->opcode == TW_OP_REPEAT && may_wait(op))
            failed = tw_emit_binary(&cursor, TW_OP_OR, failed, has_anyone_failed(self, &cursor));
        if (op->opcode != TW_OP_IF) {
            tw_add_operand(function, op, no);
            failed = tw_emit_binary(&cursor, TW_OP_OR, failed, tw_add_argument(function, yield->parent, no->type));
        }
        tw_value *last = failed;
        if (op->opcode == TW_OP_REPEAT) { /* its condition must stay the yield's last operand */
            last = tw_emit_ternary(&cursor, TW_OP_SELECT, failed, no, yield->operands[op->result_count]);
            yield->operands[op->result_count] = failed;
        }
        tw_add_operand(function, yield, last);
    }
    return tw_add_result(function, op, no->type);
}

static tw_value *leave_on_failure(const tw_checker *self, tw_region *region) {
    tw_cursor cursor = tw_cursor_before(self->function, region->last);
    tw_value *failed = tw_integer_constant(self->function, TW_BOOL, 0);
    TW_EACH_OP (op, region) {
        if (op->opcode == TW_OP_REPORT)
            failed = tw_emit_binary(&cursor, TW_OP_OR, failed, op->operands[TW_REPORT_WHEN]);
        else if (op->opcode == TW_OP_IF || tw_is_loop(op))
            failed = tw_emit_binary(&cursor, TW_OP_OR, failed, failure_inside(self, op));
    }
    return failed;
}

void tw_optimise_with_checks(tw_function *function, tw_check_options options) {
    tw_checker self = {.function = function, .options = options};
    tw_spread_threads(function);
    add_parameters(&self);
    tw_check_promises(&self);
    if (options.finds_nan)
        tw_check_for_nan(&self);
    tw_run_passes(function, tw_pointer_passes);
    tw_check_accesses(&self);
    if (options.is_observed)
        tw_announce_stores(&self);
    else
        leave_on_failure(&self, function->body);
    tw_run_passes(function, tw_view_passes);
}
