/* boxes.c: the interval on each axis in which a mask holds.
 *
 * `start + iota < n` is the interval up to n - start; `&` intersects. A comparison that varies along two axes, like a
 * causal mask, is no box and stays a tile. So does one of i32 values that may wrap inside the tile, since it can hold
 * on two intervals. An i64 tile is taken not to wrap.
 */
#include <stdlib.h>

#include "passes/forms.h"

enum { LARGEST_STEP = 1024 }; /* times any extent, it still fits an i32 */

tw_box tw_box_of(tw_forms *self, tw_value *value) {
    if (tw_uniform_scalar(value))
        return (tw_box){.condition = tw_uniform_scalar(value)};
    return value->id < self->known_count && self->boxes[value->id] ? *self->boxes[value->id] : (tw_box){.rest = value};
}

static bool constant_stride(const tw_value *stride, int64_t *number) {
    *number = stride && stride->kind == TW_VALUE_CONSTANT ? tw_constant_integer(stride) : 0;
    return !stride || (stride->kind == TW_VALUE_CONSTANT && *number >= -LARGEST_STEP && *number <= LARGEST_STEP);
}

/* The i32 that a scalar was widened from, or the same constant as an i32; else NULL. */
static tw_value *as_i32(tw_cursor *cursor, tw_value *scalar) {
    if (scalar->kind == TW_VALUE_CONSTANT && tw_constant_integer(scalar) == (int32_t)scalar->bits)
        return tw_emit_convert(cursor, scalar, TW_I32);
    scalar = tw_defined_by(scalar, TW_OP_CAST) ? scalar->op->operands[0] : scalar;
    return tw_is_scalar(scalar->type, TW_I32) ? scalar : NULL;
}

/* high - low + bias, clamped to the range from 0 to `limit`, as an i32. The facts bound the two scalars. */
static tw_value *clamped_distance(tw_cursor *cursor, tw_value *low, const tw_facts *below, tw_value *high,
                                  const tw_facts *above, int bias, int64_t limit) {
    if (as_i32(cursor, low) && as_i32(cursor, high)) {
        low = as_i32(cursor, low);
        high = as_i32(cursor, high);
    }
    int bits = tw_element_bits(low->type);
    __int128 largest = bits == 32 ? INT32_MAX : INT64_MAX;
    bool is_safe =
        (__int128)above->highest - below->lowest <= largest && (__int128)above->lowest - below->highest >= -largest - 1;
    tw_value *distance;
    if (is_safe || tw_is_zero(low)) {
        distance = tw_emit_with_integer(cursor, TW_OP_MAX, tw_emit_binary(cursor, TW_OP_SUB, high, low), -bias);
        distance = tw_emit_convert(cursor, tw_emit_with_integer(cursor, TW_OP_MIN, distance, limit - bias), TW_I32);
        return tw_emit_with_integer(cursor, TW_OP_ADD, distance, bias);
    }
    /* The difference of two ordered numbers always fits the unsigned type. */
    distance = tw_emit_binary(cursor, TW_OP_SUB, tw_emit_binary(cursor, TW_OP_MAX, high, low), low);
    distance = tw_emit_convert(cursor, distance, tw_integer_scalar(bits, false));
    distance = tw_emit_convert(cursor, tw_emit_with_integer(cursor, TW_OP_MIN, distance, limit - bias), TW_I32);
    if (!bias)
        return distance;
    return tw_emit_binary(cursor, TW_OP_ADD, distance,
                          tw_emit_convert(cursor, tw_emit_binary(cursor, TW_OP_LE, low, high), TW_I32));
}

static bool compare(tw_forms *self, const tw_op *op, tw_box *box) {
    tw_cursor *cursor = &self->cursor;
    tw_type type = op->operands[0]->type;
    if (!tw_is_signed(type) || tw_element_bits(type) < 32)
        return false;
    tw_form left = tw_form_of(self, op->operands[0]), right = tw_form_of(self, op->operands[1]);
    int varying = -1;
    int64_t step = 0;
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t first, second;
        if (!constant_stride(left.stride[axis], &first) || !constant_stride(right.stride[axis], &second) ||
            (first && second) || (first != second && varying >= 0))
            return false;
        if (first != second) {
            varying = axis;
            step = first - second;
        }
    }
    if (left.rest || right.rest || varying < 0)
        return false;
    if (tw_is_scalar(type, TW_I32) &&
        (!tw_stays_in_range(self, op->operands[0], left) || !tw_stays_in_range(self, op->operands[1], right)))
        return false;
    /* Count the c from 0 up to the extent that have |step| * c < high - low + bias. */
    int bias = (step > 0) == (op->opcode == TW_OP_LE);
    tw_value *distance =
        clamped_distance(cursor, step > 0 ? left.base : right.base, &self->facts[op->operands[step < 0]->id],
                         step > 0 ? right.base : left.base, &self->facts[op->operands[step > 0]->id], bias,
                         llabs(step) * type.shape[varying]);
    (step > 0 ? box->end : box->begin)[varying] = tw_emit_with_integer(
        cursor, TW_OP_DIV, tw_emit_with_integer(cursor, TW_OP_ADD, distance, llabs(step) - 1), llabs(step));
    return true;
}

static bool box_of_op(tw_forms *self, const tw_op *op, tw_box *box) {
    tw_cursor *cursor = &self->cursor;
    int source[TW_MAX_RANK], rank = op->results[0]->type.rank;
    if (op->opcode == TW_OP_LT || op->opcode == TW_OP_LE)
        return compare(self, op, box);
    if (op->opcode == TW_OP_AND) {
        tw_box left = tw_box_of(self, op->operands[0]), right = tw_box_of(self, op->operands[1]);
        for (int axis = 0; axis < rank; axis++) {
            box->begin[axis] = tw_join_parts(cursor, TW_OP_MAX, left.begin[axis], right.begin[axis]);
            box->end[axis] = tw_join_parts(cursor, TW_OP_MIN, left.end[axis], right.end[axis]);
        }
        box->condition = tw_join_parts(cursor, TW_OP_AND, left.condition, right.condition);
        box->rest = tw_join_parts(cursor, TW_OP_AND, left.rest, right.rest);
        return true;
    }
    if (!tw_trace_axes(op, source))
        return false;
    tw_box from = tw_box_of(self, op->operands[0]);
    for (int axis = 0; axis < rank; axis++) {
        box->begin[axis] = source[axis] < 0 ? NULL : from.begin[source[axis]];
        box->end[axis] = source[axis] < 0 ? NULL : from.end[source[axis]];
    }
    box->condition = from.condition;
    box->rest = tw_move_rest(cursor, op, source, from.rest);
    return true;
}

void tw_describe_box(tw_forms *self, const tw_op *op) {
    tw_box *box = TW_NEW(self->cursor.function->arena, tw_box, 1);
    if (box_of_op(self, op, box))
        self->boxes[op->results[0]->id] = box;
}
