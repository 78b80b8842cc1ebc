/* forms.c: the affine form of each tile of indices or pointers.
 *
 * Forms pass only through i32 and 64-bit arithmetic. They hold modulo the size of the type, so an i32 form is no longer
 * affine once it is widened, unless the tile is known not to wrap. Operations that are affine only sometimes, such as
 * that widening, or `%` in a tile that does not reach the divisor, get a form with a run-time test, and the exact
 * difference as its rest.
 */
#include "passes/forms.h"

#include <stdlib.h>

enum { DIVISOR_DEPTH = 6 }; /* how far divisor_of_part looks */

static tw_value *truth(tw_forms *self, bool value) {
    return tw_integer_constant(self->cursor.function, TW_BOOL, value);
}

tw_value *tw_join_parts(tw_cursor *cursor, tw_opcode opcode, tw_value *first, tw_value *second) {
    if (!first || !second)
        return first ? first : second;
    return tw_emit_binary(cursor, opcode, first, second);
}

tw_form tw_form_of(tw_forms *self, tw_value *value) {
    if (tw_uniform_scalar(value))
        return (tw_form){.base = tw_uniform_scalar(value)};
    if (value->id < self->known_count && self->forms[value->id])
        return *self->forms[value->id];
    if (tw_is_pointer(value->type))
        return (tw_form){0};
    return (tw_form){
        .base = tw_constant(self->cursor.function, value->type, 0), .rest = value, .regular = truth(self, false)};
}

bool tw_trace_axes(const tw_op *op, int source[TW_MAX_RANK]) {
    if (op->opcode != TW_OP_BROADCAST && op->opcode != TW_OP_TRANSPOSE && op->opcode != TW_OP_RESHAPE)
        return false;
    tw_type type = op->results[0]->type, from = op->operands[0]->type;
    for (int axis = 0, next = 0; axis < type.rank; axis++) {
        if (op->opcode != TW_OP_RESHAPE) {
            source[axis] = !from.rank ? -1 : op->opcode == TW_OP_TRANSPOSE ? op->attributes.list[axis] : axis;
            continue;
        }
        while (next < from.rank && from.shape[next] == 1)
            next++;
        if (type.shape[axis] > 1 && (next == from.rank || from.shape[next] != type.shape[axis]))
            return false;
        source[axis] = type.shape[axis] > 1 ? next++ : -1;
    }
    return true;
}

tw_value *tw_move_rest(tw_cursor *cursor, const tw_op *op, const int source[TW_MAX_RANK], tw_value *rest) {
    if (!rest || !rest->type.rank || op->opcode == TW_OP_BROADCAST)
        return rest;
    if (op->opcode == TW_OP_TRANSPOSE)
        return tw_emit_transpose(cursor, rest, op->attributes.list);
    tw_type shaped = op->results[0]->type;
    for (int axis = 0; axis < shaped.rank; axis++)
        shaped.shape[axis] = source[axis] < 0 ? 1 : rest->type.shape[source[axis]];
    return tw_emit_reshape(cursor, rest, shaped);
}

/* Apply `opcode` with a scalar, or else a conversion, to the parts that count steps. */
static tw_form map_steps(tw_cursor *cursor, tw_form form, tw_opcode opcode, tw_value *operand, tw_scalar scalar) {
    for (int axis = 0; axis <= TW_MAX_RANK; axis++) {
        tw_value **part = axis < TW_MAX_RANK ? &form.stride[axis] : &form.rest;
        if (*part)
            *part = operand ? tw_emit_binary(cursor, opcode, *part, operand) : tw_emit_convert(cursor, *part, scalar);
    }
    return form;
}

static tw_form scaled(tw_cursor *cursor, tw_form form, tw_value *factor) {
    form.base = tw_emit_binary(cursor, TW_OP_MUL, form.base, factor);
    return map_steps(cursor, form, TW_OP_MUL, factor, 0);
}

static tw_form negated(tw_cursor *cursor, tw_form form) {
    return scaled(cursor, form, tw_integer_constant(cursor->function, form.base->type.scalar, -1));
}

static tw_form sum(tw_cursor *cursor, tw_form left, tw_form right) {
    left.base =
        tw_emit_binary(cursor, tw_is_pointer(left.base->type) ? TW_OP_OFFSET : TW_OP_ADD, left.base, right.base);
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        left.stride[axis] = tw_join_parts(cursor, TW_OP_ADD, left.stride[axis], right.stride[axis]);
    left.rest = tw_join_parts(cursor, TW_OP_ADD, left.rest, right.rest);
    left.regular = tw_join_parts(cursor, TW_OP_AND, left.regular, right.regular);
    return left;
}

/* `value` equals the affine part of `form` whenever `test` holds and the form is regular. */
static tw_form guarded(tw_forms *self, tw_form form, tw_value *test, tw_value *value) {
    tw_cursor *cursor = &self->cursor;
    form.regular = tw_join_parts(cursor, TW_OP_AND, form.regular, test);
    if (tw_is_zero(form.regular))
        return (tw_form){0};
    tw_value *affine = form.base;
    for (int axis = 0; axis < value->type.rank; axis++) {
        if (!form.stride[axis])
            continue;
        tw_value *coordinate =
            tw_emit_convert(cursor, tw_emit_coordinate(cursor, value->type, axis), value->type.scalar);
        affine =
            tw_emit_binary(cursor, TW_OP_ADD, affine, tw_emit_binary(cursor, TW_OP_MUL, coordinate, form.stride[axis]));
    }
    form.rest = tw_emit_binary(cursor, TW_OP_SUB, value, affine);
    return form;
}

/* How far the last element lies beyond the first, if the strides are small constants and none is negative; or -1. */
static int64_t span_of(tw_form form, tw_type type) {
    int64_t span = 0;
    for (int axis = 0; axis < type.rank; axis++) {
        const tw_value *stride = form.stride[axis];
        if (stride && (stride->kind != TW_VALUE_CONSTANT || stride->bits >= TW_MAX_TILE_ELEMENTS))
            return -1;
        span += stride ? (int64_t)stride->bits * (type.shape[axis] - 1) : 0;
    }
    return span <= INT32_MAX ? span : -1;
}

/* A power of two that divides a scalar of a form. Those that were emitted for the form have no facts yet. */
static int64_t divisor_of_part(const tw_forms *self, const tw_value *part, int depth) {
    if (part->kind == TW_VALUE_CONSTANT)
        return (int64_t)1 << __builtin_ctzll(part->bits | TW_DIVISOR_LIMIT);
    if (part->id < self->known_count)
        return self->facts[part->id].divisor;
    const tw_op *op = part->op;
    bool is_sum = op->opcode == TW_OP_ADD, is_product = op->opcode == TW_OP_MUL;
    if (!depth || (!is_sum && !is_product && op->opcode != TW_OP_CAST && op->opcode != TW_OP_HINT))
        return 1;
    int64_t first = divisor_of_part(self, op->operands[0], depth - 1);
    int64_t second = is_sum || is_product ? divisor_of_part(self, op->operands[1], depth - 1) : first;
    return is_product ? tw_min(first * second, TW_DIVISOR_LIMIT) : tw_min(first, second);
}

/* A tile that wraps has an element within one stride of each end of the type's range. One that starts at a multiple of
 * a power of two, and spans less than that, ends before the next multiple. */
bool tw_stays_in_range(const tw_forms *self, const tw_value *value, tw_form form) {
    int64_t longest = 0, span = span_of(form, value->type);
    if (span >= 0 && span < divisor_of_part(self, form.base, DIVISOR_DEPTH))
        return true;
    for (int axis = 0; axis < value->type.rank; axis++) {
        if (form.stride[axis] && form.stride[axis]->kind != TW_VALUE_CONSTANT)
            return false;
        longest = tw_max(longest, form.stride[axis] ? llabs(tw_constant_integer(form.stride[axis])) : 0);
    }
    const tw_facts *facts = &self->facts[value->id];
    return facts->lowest - longest >= INT32_MIN || facts->highest + longest <= INT32_MAX;
}

/* Whether start + span is still in the range of its type. */
static tw_value *has_room(tw_cursor *cursor, tw_value *start, int64_t span) {
    return tw_emit_with_integer(cursor, TW_OP_LE, start,
                                (tw_is_scalar(start->type, TW_I32) ? INT32_MAX : INT64_MAX) - span);
}

/* Whether first, ..., first + span all lie from 0 up to `limit`. The last term cannot overflow if the others hold. */
static tw_value *fits_below(tw_cursor *cursor, tw_value *start, tw_value *first, int64_t span, tw_value *limit) {
    tw_value *zero = tw_constant(cursor->function, first->type, 0);
    tw_value *test = tw_emit_binary(cursor, TW_OP_AND, tw_emit_binary(cursor, TW_OP_LE, zero, start),
                                    tw_emit_binary(cursor, TW_OP_LT, first, limit));
    tw_value *room = tw_emit_binary(cursor, TW_OP_SUB, limit, first);
    return tw_emit_binary(
        cursor, TW_OP_AND, test,
        tw_emit_binary(cursor, TW_OP_LT, tw_constant(cursor->function, first->type, (uint64_t)span), room));
}

/* x % n, x // n and min(x, n), in a tile that does not reach the next multiple of n. */
static tw_form wrapped(tw_forms *self, const tw_op *op, int side) {
    tw_cursor *cursor = &self->cursor;
    tw_value *result = op->results[0], *limit = tw_uniform_scalar(op->operands[1 - side]);
    tw_form form = tw_form_of(self, op->operands[side]);
    int64_t span = span_of(form, result->type);
    if (!limit || span <= 0 || !tw_is_signed(result->type) ||
        (limit->kind == TW_VALUE_CONSTANT && tw_constant_integer(limit) <= span))
        return (tw_form){0};
    tw_value *start = form.base;
    if (op->opcode != TW_OP_MIN)
        form.base = tw_emit_binary(cursor, TW_OP_REM, start, limit);
    tw_value *test = fits_below(cursor, start, form.base, span, limit);
    if (op->opcode != TW_OP_MIN && span >= divisor_of_part(self, start, DIVISOR_DEPTH))
        test = tw_emit_binary(cursor, TW_OP_AND, test, has_room(cursor, start, span));
    if (op->opcode == TW_OP_DIV)
        form = (tw_form){.base = tw_emit_binary(cursor, TW_OP_DIV, start, limit), .regular = form.regular};
    return guarded(self, form, test, result);
}

static tw_form selected(tw_forms *self, const tw_op *op) {
    tw_cursor *cursor = &self->cursor;
    tw_value *result = op->results[0], *condition = tw_uniform_scalar(op->operands[0]);
    tw_form taken = tw_form_of(self, op->operands[1]), otherwise = tw_form_of(self, op->operands[2]);
    if (condition && taken.base && otherwise.base && !taken.rest && !otherwise.rest) {
        taken.base = tw_emit_ternary(cursor, TW_OP_SELECT, condition, taken.base, otherwise.base);
        for (int axis = 0; axis < result->type.rank; axis++) {
            tw_value *first = taken.stride[axis], *second = otherwise.stride[axis];
            if (!first && !second)
                continue;
            tw_value *zero = tw_constant(cursor->function, (first ? first : second)->type, 0);
            taken.stride[axis] =
                tw_emit_ternary(cursor, TW_OP_SELECT, condition, first ? first : zero, second ? second : zero);
        }
        return taken;
    }
    /* where(i < n, i, 0), in a tile that lies wholly below n. */
    tw_box box = tw_box_of(self, op->operands[0]);
    if (box.rest || condition || tw_is_pointer(result->type))
        return (tw_form){0};
    tw_value *test = box.condition ? box.condition : truth(self, true);
    for (int axis = 0; axis < result->type.rank; axis++) {
        if (box.begin[axis])
            test = tw_emit_binary(cursor, TW_OP_AND, test, tw_emit_with_integer(cursor, TW_OP_EQ, box.begin[axis], 0));
        if (box.end[axis])
            test = tw_emit_binary(cursor, TW_OP_AND, test,
                                  tw_emit_with_integer(cursor, TW_OP_EQ, box.end[axis], result->type.shape[axis]));
    }
    return guarded(self, taken, test, result);
}

static tw_value *with_multiple(tw_cursor *cursor, tw_value *scalar, int32_t amount) {
    tw_attributes attributes = {.hint = TW_HINT_MULTIPLE_OF, .is_binding = true, .list = {amount}};
    return amount > 1 ? tw_emit(cursor, TW_OP_HINT, scalar->type, &scalar, 1, &attributes) : scalar;
}

/* If every contiguous row starts at a multiple of n, then n divides the base and the strides between rows. */
static tw_form hinted(tw_forms *self, const tw_op *op) {
    tw_value *result = op->results[0];
    tw_form form = tw_form_of(self, op->operands[0]);
    if (form.rest)
        return tw_is_pointer(result->type) ? form : guarded(self, form, NULL, result);
    for (int axis = 0; axis < result->type.rank && form.base && op->attributes.hint == TW_HINT_MULTIPLE_OF; axis++) {
        if (!form.stride[axis] || !tw_is_integer_constant(form.stride[axis], 1))
            continue;
        int32_t amount = op->attributes.list[axis];
        form.base = with_multiple(&self->cursor, form.base, amount);
        if (tw_is_pointer(result->type))
            amount /= tw_element_bytes(tw_pointee_type(result->type));
        for (int other = 0; other < result->type.rank; other++)
            if (other != axis && form.stride[other])
                form.stride[other] = with_multiple(&self->cursor, form.stride[other], amount);
    }
    return form;
}

static tw_form reinterpreted(tw_cursor *cursor, tw_form form, tw_type from, tw_type to) {
    int old_size = tw_element_bytes(tw_pointee_type(from)), new_size = tw_element_bytes(tw_pointee_type(to));
    if (!form.base || old_size % new_size)
        return (tw_form){0};
    form.base = tw_emit_bitcast(cursor, form.base, to);
    if (old_size == new_size)
        return form;
    return map_steps(cursor, form, TW_OP_MUL, tw_integer_constant(cursor->function, TW_I64, old_size / new_size), 0);
}

/* A reshape that only splits axes. */
static tw_form split(tw_cursor *cursor, tw_form from, const tw_op *op) {
    tw_type type = op->results[0]->type, old = op->operands[0]->type;
    tw_form form = {.base = from.base};
    if (from.rest)
        return (tw_form){0};
    for (int axis = type.rank - 1, source = old.rank - 1, covered = 1; axis >= 0; covered *= type.shape[axis--]) {
        if (type.shape[axis] == 1)
            continue;
        for (; covered == old.shape[source]; covered = 1)
            source--;
        if (old.shape[source] % (covered * type.shape[axis]))
            return (tw_form){0};
        if (from.stride[source])
            form.stride[axis] = tw_emit_with_integer(cursor, TW_OP_MUL, from.stride[source], covered);
    }
    return form;
}

static tw_form reshaped(tw_cursor *cursor, tw_form from, const tw_op *op) {
    int source[TW_MAX_RANK];
    if (!tw_trace_axes(op, source))
        return split(cursor, from, op);
    tw_form form = {.base = from.base, .rest = tw_move_rest(cursor, op, source, from.rest), .regular = from.regular};
    for (int axis = 0; axis < op->results[0]->type.rank; axis++)
        form.stride[axis] = source[axis] < 0 ? NULL : from.stride[source[axis]];
    return form;
}

static bool is_index(tw_type type) {
    return tw_is_pointer(type) || type.scalar == TW_I32 || type.scalar == TW_I64 || type.scalar == TW_U64;
}

/* The form of `result`, which is `value` in another type. */
static tw_form converted(tw_forms *self, tw_value *value, tw_value *result) {
    tw_cursor *cursor = &self->cursor;
    tw_form form = tw_form_of(self, value), narrow = form;
    if (!is_index(value->type))
        return (tw_form){0};
    form.base = tw_emit_convert(cursor, form.base, result->type.scalar);
    form = map_steps(cursor, form, TW_OP_CAST, NULL, result->type.scalar);
    if (!tw_is_scalar(value->type, TW_I32))
        return form;
    if (tw_stays_in_range(self, value, narrow))
        return form.rest ? guarded(self, form, NULL, result) : form;
    int64_t span = span_of(narrow, value->type);
    return span < 0 ? (tw_form){0} : guarded(self, form, has_room(cursor, narrow.base, span), result);
}

/* The form, in i64, of what is added to a pointer. */
static tw_form distance_form(tw_forms *self, tw_value *distance) {
    tw_value *wide = tw_emit_convert(&self->cursor, distance, TW_I64);
    tw_form form = wide == distance ? (tw_form){0} : converted(self, distance, wide);
    return form.base ? form : tw_form_of(self, wide);
}

/* The form's base is NULL if the op has no affine form. */
static tw_form form_of_op(tw_forms *self, const tw_op *op) {
    tw_cursor *cursor = &self->cursor;
    tw_type type = op->results[0]->type;
    if (op->opcode == TW_OP_IOTA)
        return (tw_form){.base = tw_constant(cursor->function, type, 0),
                         .stride = {tw_constant(cursor->function, type, 1)}};
    tw_value *left = op->operands[0], *right = op->operands[op->operand_count - 1], *scalar = tw_uniform_scalar(right);
    tw_form first = tw_form_of(self, left);
    switch (op->opcode) {
    case TW_OP_BROADCAST:
    case TW_OP_TRANSPOSE:
    case TW_OP_RESHAPE: return reshaped(cursor, first, op);
    case TW_OP_OFFSET: return first.base ? sum(cursor, first, distance_form(self, right)) : first;
    case TW_OP_ADD: return sum(cursor, first, tw_form_of(self, right));
    case TW_OP_SUB: return sum(cursor, first, negated(cursor, tw_form_of(self, right)));
    case TW_OP_NEG: return negated(cursor, first);
    case TW_OP_MUL:
        if (tw_uniform_scalar(left))
            return scaled(cursor, tw_form_of(self, right), first.base);
        return scalar ? scaled(cursor, first, scalar) : (tw_form){0};
    case TW_OP_SHL:
        return scalar ? scaled(cursor, first,
                               tw_emit_binary(cursor, TW_OP_SHL, tw_constant(cursor->function, type, 1), scalar))
                      : (tw_form){0};
    case TW_OP_DIV:
    case TW_OP_REM: return self->is_cautious && !tw_uniform_constant(right) ? (tw_form){0} : wrapped(self, op, 0);
    case TW_OP_MIN: return wrapped(self, op, !scalar);
    case TW_OP_SELECT: return selected(self, op);
    case TW_OP_HINT: return hinted(self, op);
    case TW_OP_CAST: return converted(self, left, op->results[0]);
    case TW_OP_BITCAST:
        return tw_is_pointer(type) && tw_is_pointer(left->type) ? reinterpreted(cursor, first, left->type, type)
                                                                : (tw_form){0};
    default: return (tw_form){0};
    }
}

void tw_describe_form(tw_forms *self, const tw_op *op) {
    if (!is_index(op->results[0]->type))
        return;
    tw_form form = form_of_op(self, op);
    if (form.base) {
        self->forms[op->results[0]->id] = TW_NEW(self->cursor.function->arena, tw_form, 1);
        *self->forms[op->results[0]->id] = form;
    }
}
