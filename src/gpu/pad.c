/* pad.c: make every extent a power of two, and every rearrangement either a move of index bits or a gather.
 *
 * The added elements hold anything. Views never touch memory for them, since their intervals end at the true extents;
 * the ops that mix elements are told here to leave them out.
 */
#include <math.h>

#include "gpu/queries.h"

typedef struct padder {
    tw_cursor cursor;
    tw_type *true_types; /* by value id */
} padder;

static tw_type padded(tw_type type) {
    for (int axis = 0; axis < type.rank; axis++)
        type.shape[axis] = 1 << tw_log2(type.shape[axis]);
    return type;
}

static bool is_padded(tw_type type) {
    return !tw_same_shape(type, padded(type));
}

static tw_value *is_real(padder *self, const tw_value *tile, int axis) {
    tw_value *coordinate = tw_emit_coordinate(&self->cursor, tile->type, axis);
    return tw_emit_broadcast(
        &self->cursor,
        tw_emit_with_integer(&self->cursor, TW_OP_LT, coordinate, self->true_types[tile->id].shape[axis]), tile->type);
}

static bool is_padded_along(const padder *self, const tw_value *tile, int axis) {
    return self->true_types[tile->id].shape[axis] != tile->type.shape[axis];
}

static tw_value *is_real_on_every_axis(padder *self, const tw_value *tile) {
    tw_value *all =
        tw_emit_broadcast(&self->cursor, tw_integer_constant(self->cursor.function, TW_BOOL, 1), tile->type);
    for (int axis = 0; axis < tile->type.rank; axis++)
        if (is_padded_along(self, tile, axis))
            all = tw_emit_binary(&self->cursor, TW_OP_AND, all, is_real(self, tile, axis));
    return all;
}

static tw_value *fill_padding(padder *self, tw_value *tile, int axis, tw_value *filler) {
    if (!is_padded_along(self, tile, axis))
        return tile;
    return tw_emit_ternary(&self->cursor, TW_OP_SELECT, is_real(self, tile, axis), tile, filler);
}

/* What the combiner leaves its other operand unchanged by, or NULL. */
static tw_value *identity_of(tw_function *function, tw_opcode combiner, tw_type type) {
    if (tw_is_float(type)) {
        double number = combiner == TW_OP_ADD       ? -0.0
                        : combiner == TW_OP_MUL     ? 1
                        : combiner == TW_OP_MIN_NAN ? INFINITY
                        : combiner == TW_OP_MAX_NAN ? -INFINITY
                                                    : NAN;
        return combiner == TW_OPCODE_COUNT ? NULL : tw_float_constant(function, type.scalar, number);
    }
    uint64_t ones = UINT64_MAX >> (64 - tw_element_bits(type)), largest = ones >> tw_is_signed(type);
    switch (combiner) {
    case TW_OP_ADD:
    case TW_OP_OR:
    case TW_OP_XOR: return tw_constant(function, type, 0);
    case TW_OP_MUL: return tw_constant(function, type, 1);
    case TW_OP_AND: return tw_constant(function, type, ones);
    case TW_OP_MIN: return tw_constant(function, type, largest);
    case TW_OP_MAX: return tw_constant(function, type, ones ^ largest);
    default: return NULL;
    }
}

/* A combiner with no identity gets one more operand, which says whether each side holds anything real. */
static void teach_combiner(padder *self, tw_op *op) {
    tw_function *function = self->cursor.function;
    tw_region *region = op->regions[0];
    int count = op->operand_count;
    tw_add_operand(function, op, is_real_on_every_axis(self, op->operands[0]));
    tw_add_result(function, op, tw_with_scalar(op->results[0]->type, TW_BOOL));
    tw_value *has_left = tw_add_argument(function, region, tw_scalar_type(TW_BOOL)),
             *has_right = tw_add_argument(function, region, tw_scalar_type(TW_BOOL));
    tw_value **arguments = region->arguments.items, **real_side = TW_NEW(function->arena, tw_value *, count);
    for (int index = 2 * count; index > count; index--)
        (arguments[index] = arguments[index - 1])->index = index;
    (arguments[count] = has_left)->index = count;
    tw_cursor start = tw_cursor_before(function, region->first);
    for (int index = 0; index < count; index++)
        real_side[index] =
            tw_emit_ternary(&start, TW_OP_SELECT, has_left, arguments[index], arguments[count + 1 + index]);
    tw_value *has_either = tw_emit_binary(&start, TW_OP_OR, has_left, has_right);
    tw_guard_region(function, region, tw_emit_binary(&start, TW_OP_AND, has_left, has_right), real_side);
    tw_add_operand(function, region->last, has_either);
}

static void pad_combination(padder *self, tw_op *op) {
    int axis = op->attributes.axis;
    if (!tw_is_safe_on_any_input(op->regions[0]) && is_padded(self->true_types[op->operands[0]->id])) {
        teach_combiner(self, op);
        return;
    }
    if (!is_padded_along(self, op->operands[0], axis) || (op->opcode == TW_OP_SCAN && !op->attributes.reverse))
        return;
    tw_value *identity = identity_of(self->cursor.function, tw_simple_combiner(op), op->operands[0]->type);
    if (identity)
        op->operands[0] = fill_padding(self, op->operands[0], axis, identity);
    else
        teach_combiner(self, op);
}

static void pad_map(padder *self, tw_op *op) {
    tw_function *function = self->cursor.function;
    tw_region *region = op->regions[0];
    if (tw_is_safe_on_any_input(region) || !is_padded(self->true_types[op->operands[0]->id]))
        return;
    tw_add_operand(function, op, is_real_on_every_axis(self, op->operands[0]));
    tw_value **zeros = TW_NEW(function->arena, tw_value *, op->result_count);
    for (int index = 0; index < op->result_count; index++)
        zeros[index] = tw_constant(function, op->results[index]->type, 0);
    tw_guard_region(function, region, tw_add_argument(function, region, tw_scalar_type(TW_BOOL)), zeros);
}

static tw_value *flattened(tw_cursor *cursor, tw_value *tile) {
    int32_t count = (int32_t)tw_element_count(tile->type);
    /* Not folded: the tile may itself be a reshape, which padding has made meaningless and will replace. */
    return tw_add_result(cursor->function, tw_emit_op(cursor, TW_OP_RESHAPE, &tile, 1, NULL),
                         tw_tile_type(tile->type, &count, 1));
}

/* The tile shaped like `shaped` whose elements are those of `source` at these coordinates. */
static tw_value *gathered(tw_cursor *cursor, tw_value *source, tw_value *const *coordinates, tw_type shaped) {
    tw_value *index = tw_integer_constant(cursor->function, TW_I32, 0);
    for (int axis = 0; axis < source->type.rank; axis++)
        index =
            tw_emit_binary(cursor, TW_OP_ADD, tw_emit_with_integer(cursor, TW_OP_MUL, index, source->type.shape[axis]),
                           coordinates[axis]);
    tw_value *operands[2] = {flattened(cursor, source), flattened(cursor, tw_emit_broadcast(cursor, index, shaped))};
    return tw_emit_reshape(
        cursor, tw_emit(cursor, TW_OP_GATHER, tw_with_shape(source->type, operands[1]->type), operands, 2, NULL),
        shaped);
}

/* Whether padding both shapes keeps the elements in step: it does if, apart from the last axes that they share, only
 * the first of each is padded. */
static bool reshape_survives(tw_type from, tw_type to) {
    int source = from.rank - 1, axis = to.rank - 1;
    while (source >= 0 && axis >= 0) {
        if (from.shape[source] == to.shape[axis])
            source--, axis--;
        else if (from.shape[source] == 1)
            source--;
        else if (to.shape[axis] == 1)
            axis--;
        else
            break;
    }
    for (; source > 0; source--)
        if (!tw_is_power_of_two(from.shape[source]))
            return false;
    for (; axis > 0; axis--)
        if (!tw_is_power_of_two(to.shape[axis]))
            return false;
    return tw_element_count(padded(from)) == tw_element_count(padded(to));
}

static tw_value *pad_reshape(padder *self, const tw_op *op) {
    tw_cursor *cursor = &self->cursor;
    tw_type from = self->true_types[op->operands[0]->id], to = self->true_types[op->results[0]->id];
    if (reshape_survives(from, to))
        return NULL;
    tw_value *position = tw_integer_constant(cursor->function, TW_I32, 0), *coordinates[TW_MAX_RANK];
    for (int axis = 0; axis < to.rank; axis++)
        position = tw_emit_binary(cursor, TW_OP_ADD, tw_emit_with_integer(cursor, TW_OP_MUL, position, to.shape[axis]),
                                  tw_emit_coordinate(cursor, padded(to), axis));
    for (int axis = from.rank - 1; axis >= 0; axis--) {
        coordinates[axis] = tw_emit_with_integer(cursor, TW_OP_REM, position, from.shape[axis]);
        position = tw_emit_with_integer(cursor, TW_OP_DIV, position, from.shape[axis]);
    }
    return gathered(cursor, op->operands[0], coordinates, padded(to));
}

static tw_value *pad_slice(padder *self, const tw_op *op) {
    tw_cursor *cursor = &self->cursor;
    tw_type type = op->results[0]->type;
    tw_value *coordinates[TW_MAX_RANK];
    tw_bit_map map;
    if (tw_move_map(op, &map))
        return NULL;
    for (int axis = 0; axis < type.rank; axis++) {
        tw_value *steps =
            tw_emit_with_integer(cursor, TW_OP_MUL, tw_emit_coordinate(cursor, type, axis), op->attributes.list[axis]);
        coordinates[axis] = tw_emit_binary(cursor, TW_OP_ADD, op->operands[1 + axis], steps);
    }
    return gathered(cursor, op->operands[0], coordinates, type);
}

static tw_value *pad_concatenation(padder *self, const tw_op *op) {
    tw_cursor *cursor = &self->cursor;
    tw_type type = op->results[0]->type;
    int axis = op->attributes.axis, length = self->true_types[op->operands[0]->id].shape[axis];
    if (tw_is_power_of_two(length) && op->operands[1]->type.shape[axis] == length)
        return NULL;
    tw_value *coordinates[TW_MAX_RANK];
    for (int other = 0; other < type.rank; other++)
        coordinates[other] = tw_emit_coordinate(cursor, type, other);
    tw_value *is_first = tw_emit_with_integer(cursor, TW_OP_LT, coordinates[axis], length),
             *first = gathered(cursor, op->operands[0], coordinates, type);
    coordinates[axis] = tw_emit_with_integer(cursor, TW_OP_SUB, coordinates[axis], length);
    return tw_emit_ternary(cursor, TW_OP_SELECT, is_first, first, gathered(cursor, op->operands[1], coordinates, type));
}

/* The result's replacement, or NULL if the op stays. */
static tw_value *pad_op(padder *self, tw_op *op) {
    tw_function *function = self->cursor.function;
    if (!op->operand_count)
        return NULL;
    tw_value *first = op->operands[0];
    switch (op->opcode) {
    case TW_OP_RESHAPE: return pad_reshape(self, op);
    case TW_OP_SLICE: return pad_slice(self, op);
    case TW_OP_CONCATENATE: return pad_concatenation(self, op);
    case TW_OP_REDUCE:
    case TW_OP_SCAN: pad_combination(self, op); break;
    case TW_OP_MAP: pad_map(self, op); break;
    case TW_OP_DOT:
        for (int side = 0; side < 2; side++)
            op->operands[side] = fill_padding(self, op->operands[side], first->type.rank - 1 - side,
                                              tw_constant(function, op->operands[side]->type, 0));
        break;
    case TW_OP_HISTOGRAM:
        op->operands[0] = fill_padding(self, first, 0, tw_integer_constant(function, TW_I32, -1));
        break;
    case TW_OP_ASSERT:
        for (int axis = 0; axis < first->type.rank; axis++)
            if (is_padded_along(self, first, axis))
                op->operands[0] = tw_emit_ternary(&self->cursor, TW_OP_SELECT, is_real(self, first, axis),
                                                  op->operands[0], tw_integer_constant(function, TW_BOOL, 1));
        break;
    case TW_OP_PRINT:
        for (int axis = 0; axis < first->type.rank; axis++)
            op->attributes.list[axis] = self->true_types[first->id].shape[axis];
        break;
    default: break;
    }
    return NULL;
}

static void pad_value(padder *self, const tw_op *op, tw_value *value) {
    tw_arena *arena = self->cursor.function->arena;
    self->true_types[value->id] = value->type;
    if (is_padded(value->type) && tw_index_bits(padded(value->type)) > TW_INDEX_BITS)
        tw_fail(arena, TW_ERROR_UNSUPPORTED, op->location,
                "a tile of %s is too large for a GPU, where each extent grows to a power of two",
                tw_type_name(arena, value->type));
    value->type = padded(value->type);
}

void tw_pad_to_powers_of_two(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    padder self = {{.function = function}, TW_NEW(function->arena, tw_type, function->value_count)};
    TW_LIST(tw_op *) ops = {0};
    TW_WALK (op, function->body) {
        TW_PUSH(function->arena, ops, op);
        for (int index = 0; index < op->result_count; index++)
            pad_value(&self, op, op->results[index]);
        for (int index = 0; op->regions[0] && index < op->regions[0]->arguments.count; index++)
            pad_value(&self, op, op->regions[0]->arguments.items[index]);
    }
    for (int index = 0; index < ops.count; index++) {
        self.cursor = tw_cursor_before(function, ops.items[index]);
        tw_value *replacement = pad_op(&self, ops.items[index]);
        if (replacement) {
            tw_replace(ops.items[index]->results[0], replacement);
            tw_remove(ops.items[index]);
        }
    }
    tw_apply_replacements(function);
}
