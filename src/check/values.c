/* values.c: test a kernel's assertions, assumptions and hints, and look for its first NaN.
 *
 * Hints are read as leniently as a back end could read them. `multiple_of` speaks only of the elements that do not
 * follow their neighbour by one on any axis, so [16, 17, 18, 19] is a multiple of 16 and [17, 18, 19, 20] is not.
 */
#include "check/checker.h"

static tw_value *any_of(tw_cursor *cursor, tw_value *flags) {
    if (!flags->type.rank)
        return flags;
    return tw_emit_convert(cursor, tw_emit_largest(cursor, tw_emit_convert(cursor, flags, TW_I32)), TW_BOOL);
}

static tw_value *negated(tw_cursor *cursor, tw_value *flags) {
    return tw_emit_with_integer(cursor, TW_OP_XOR, flags, 1);
}

/* ---- Hints ---- */

/* Each element's distance from the one before it on `axis`; 0 for the first. */
static tw_value *steps_along(tw_cursor *cursor, tw_value *tile, int axis) {
    tw_value *earlier = tw_emit_with_integer(cursor, TW_OP_SUB, tw_emit_coordinate(cursor, tile->type, axis), 1);
    tw_value *operands[] = {tile,
                            tw_emit_broadcast(cursor, tw_emit_with_integer(cursor, TW_OP_MAX, earlier, 0), tile->type)};
    tw_value *before = tw_emit(cursor, TW_OP_GATHER, tile->type, operands, 2, &(tw_attributes){.axis = axis});
    return tw_emit_binary(cursor, TW_OP_SUB, tile, before);
}

static tw_value *breaks_multiple(tw_cursor *cursor, tw_value *numbers, int64_t step, int32_t amount) {
    tw_value *rest = tw_is_power_of_two(amount) ? tw_emit_with_integer(cursor, TW_OP_AND, numbers, amount - 1)
                                                : tw_emit_with_integer(cursor, TW_OP_REM, numbers, amount);
    tw_value *breaks = tw_emit_with_integer(cursor, TW_OP_NE, rest, 0);
    for (int axis = 0; axis < numbers->type.rank; axis++)
        if (numbers->type.shape[axis] > 1)
            breaks = tw_emit_binary(cursor, TW_OP_AND, breaks,
                                    tw_emit_with_integer(cursor, TW_OP_NE, steps_along(cursor, numbers, axis), step));
    return breaks;
}

static tw_value *breaks_run(tw_cursor *cursor, tw_value *numbers, int64_t step, int32_t amount, int axis) {
    tw_value *place = tw_emit_with_integer(cursor, TW_OP_REM, tw_emit_coordinate(cursor, numbers->type, axis), amount);
    return tw_emit_binary(cursor, TW_OP_AND, tw_emit_with_integer(cursor, TW_OP_NE, place, 0),
                          tw_emit_with_integer(cursor, TW_OP_NE, steps_along(cursor, numbers, axis), step));
}

static void check_hint(const tw_checker *self, tw_cursor *cursor, const tw_op *op) {
    tw_value *value = op->operands[0];
    tw_type type = value->type;
    tw_hint hint = op->attributes.hint;
    bool is_pointer = tw_is_pointer(type);
    if (!is_pointer && !tw_is_integer(type))
        return;
    tw_value *numbers =
        is_pointer ? tw_emit_bitcast(cursor, value, tw_scalar_type(TW_I64)) : tw_emit_convert(cursor, value, TW_I64);
    int64_t step = hint == TW_HINT_CONSTANT ? 0 : is_pointer ? tw_element_bytes(tw_pointee_type(type)) : 1;
    for (int axis = 0; axis < tw_max(type.rank, 1); axis++) {
        int32_t amount = op->attributes.list[axis];
        if (amount <= 1 || (hint != TW_HINT_MULTIPLE_OF && type.shape[axis] <= 1))
            continue;
        tw_value *breaks = hint == TW_HINT_MULTIPLE_OF ? breaks_multiple(cursor, numbers, step, amount)
                                                       : breaks_run(cursor, numbers, step, amount, axis);
        tw_value *none = tw_wide_constant(cursor, TW_NO_CULPRIT);
        tw_value *culprit = tw_emit_largest(cursor, tw_emit_ternary(cursor, TW_OP_SELECT, breaks, numbers, none));
        tw_value *details[] = {tw_wide_constant(cursor, hint), tw_wide_constant(cursor, amount), culprit};
        tw_emit_report(self, cursor, tw_emit_binary(cursor, TW_OP_NE, culprit, none), TW_FAULT_HINT,
                       is_pointer ? "address" : "", details, TW_COUNT(details));
    }
}

static tw_value *is_within_bound(tw_cursor *cursor, const tw_op *op) {
    tw_value *number = tw_emit_convert(cursor, op->operands[0], TW_I64);
    tw_value *bound = tw_wide_constant(cursor, op->attributes.list[0]);
    return op->attributes.hint == TW_HINT_AT_MOST ? tw_emit_binary(cursor, TW_OP_LE, number, bound)
                                                  : tw_emit_binary(cursor, TW_OP_LE, bound, number);
}

static void require(const tw_checker *self, tw_cursor *cursor, tw_value *condition, const char *message) {
    tw_emit_report(self, cursor, any_of(cursor, negated(cursor, condition)), TW_FAULT_ASSERTION, message, NULL, 0);
}

void tw_check_promises(const tw_checker *self) {
    for (tw_op *op = self->function->body->first, *next; op; op = next) {
        next = tw_walk_next(self->function->body, op);
        tw_cursor cursor = tw_cursor_before(self->function, op);
        /* A program that went on after a false hint could still fault in hardware, and the report would be lost. */
        if (op->opcode == TW_OP_HINT && !tw_is_bound(op) && self->options.is_observed)
            check_hint(self, &cursor, op);
        /* These are tested and then dropped, so that nothing in a checked kernel relies on them. */
        if (tw_is_bound(op)) {
            require(self, &cursor, is_within_bound(&cursor, op), "the bound that a hint gives is false");
            tw_replace(op->results[0], op->operands[0]);
            tw_remove(op);
        } else if (op->opcode == TW_OP_ASSERT || op->opcode == TW_OP_ASSUME) {
            require(self, &cursor, op->operands[0],
                    op->opcode == TW_OP_ASSERT ? op->attributes.text : "the condition of `assume` is false");
            tw_remove(op);
        }
    }
    tw_apply_replacements(self->function);
}

/* ---- NaN ---- */

/* What to call an op that can give a NaN without being given one; NULL for the others. */
static const char *source_of_nan(const tw_op *op) {
    switch (op->opcode) {
    case TW_OP_ADD: return "an addition";
    case TW_OP_SUB: return "a subtraction";
    case TW_OP_MUL: return "a multiplication";
    case TW_OP_FMA: return "a multiply-add";
    case TW_OP_DIV:
    case TW_OP_DIV_RN: return "a division";
    case TW_OP_REM: return "a remainder";
    case TW_OP_LOG:
    case TW_OP_LOG2: return "a logarithm";
    case TW_OP_SQRT:
    case TW_OP_SQRT_RN:
    case TW_OP_RSQRT: return "a square root";
    case TW_OP_SIN: return "a sine";
    case TW_OP_COS: return "a cosine";
    case TW_OP_CALL: return op->attributes.text;
    case TW_OP_ASSEMBLY: return "inline assembly";
    case TW_OP_BITCAST: return "a bitcast";
    case TW_OP_DOT:
    case TW_OP_DOT_SCALED: return "a dot";
    case TW_OP_REDUCE: return "a reduction";
    case TW_OP_SCAN: return "a scan";
    case TW_OP_MAP: return "a mapped function";
    case TW_OP_LOAD: return "a load";
    default: return NULL;
    }
}

static void find_nan(const tw_checker *self, tw_region *region) {
    for (tw_op *op = region->first, *next; op != region->last; op = next) {
        next = op->next;
        const char *source = source_of_nan(op);
        for (int side = 0; !source && side < tw_op_table[op->opcode].region_count; side++)
            find_nan(self, op->regions[side]);
        tw_cursor cursor = {self->function, region, next, op->location};
        for (int index = 0; source && index < op->result_count; index++) {
            tw_value *result = op->results[index];
            if (!tw_is_float(result->type))
                continue;
            result = tw_element_bits(result->type) < 32 ? tw_emit_convert(&cursor, result, TW_F32) : result;
            tw_value *found = any_of(&cursor, tw_emit_binary(&cursor, TW_OP_NE, result, result));
            tw_emit_report(self, &cursor, found, TW_FAULT_NAN, source, NULL, 0);
        }
    }
}

void tw_check_for_nan(const tw_checker *self) {
    tw_remove_dead_code(self->function);
    find_nan(self, self->function->body);
}
