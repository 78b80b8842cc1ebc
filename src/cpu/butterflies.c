/* butterflies.c: compute the steps of a sorting network on flat tiles.
 *
 * The language has no shuffle, so a network reshapes its tile to [groups, 2, distance], reduces over the pair and
 * broadcasts the result. With a distance of 1, that would leave one element in each vector. But with extents that are
 * powers of two, each coordinate is some bits of the flat index i, and the other of a pair is at i ^ distance:
 *
 *     broadcast(reduce(x, axis 1, add))        becomes        x + gather(x, iota ^ distance)
 *
 * The emitter makes that gather one load and at most one shuffle.
 */
#include "cpu/legalise.h"

enum { FEWEST_ELEMENTS = 16, MOST_VISITS = 256 };

/* For each axis of a tile, the lowest bit of the flat index that is part of its coordinate. */
typedef struct shifts {
    int of[TW_MAX_RANK];
} shifts;

typedef struct flattener {
    tw_cursor *cursor;
    tw_type flat; /* of i32 */
    int visits;
    bool has_pair;
} flattener;

static bool is_row_major(const flattener *self, tw_type type, const shifts *at) {
    bool holds = tw_element_count(type) == tw_element_count(self->flat);
    for (int axis = 0; axis < type.rank; axis++)
        holds &= type.shape[axis] == 1 || (int64_t)1 << at->of[axis] == tw_dense_stride(type, axis);
    return holds;
}

static tw_value *flat_index(const flattener *self) {
    return tw_emit(self->cursor, TW_OP_IOTA, self->flat, NULL, 0, NULL);
}

static tw_value *flattened(flattener *self, tw_value *value, const shifts *at);

static tw_value *flat_pair(flattener *self, const tw_op *reduce, const shifts *at) {
    tw_type type = reduce->operands[0]->type;
    int axis = reduce->attributes.axis;
    int64_t distance = tw_dense_stride(type, axis);
    shifts whole = {0};
    for (int each = 0; each < type.rank; each++)
        whole.of[each] = each == axis ? tw_log2(distance) : at->of[each - (each > axis)];
    if (type.shape[axis] != 2 || !tw_is_unordered(reduce) || !is_row_major(self, type, &whole))
        return NULL;
    tw_value *own = flattened(self, reduce->operands[0], &whole);
    if (!own)
        return NULL;
    tw_value *operands[] = {own, tw_emit_with_integer(self->cursor, TW_OP_XOR, flat_index(self), distance)};
    self->has_pair = true;
    return tw_emit_binary(self->cursor, tw_simple_combiner(reduce), own,
                          tw_emit(self->cursor, TW_OP_GATHER, own->type, operands, 2, NULL));
}

static tw_value *flat_elementwise(flattener *self, const tw_op *op, const shifts *at) {
    tw_value **operands = TW_NEW(self->cursor->function->arena, tw_value *, op->operand_count);
    for (int index = 0; index < op->operand_count; index++)
        if (!(operands[index] = flattened(self, op->operands[index], at)))
            return NULL;
    return tw_emit(self->cursor, op->opcode, tw_with_shape(op->results[0]->type, self->flat), operands,
                   op->operand_count, &op->attributes);
}

/* The flat tile that has `value`'s element at each flat index's coordinates; NULL if it cannot be made cheaply. */
static tw_value *flattened(flattener *self, tw_value *value, const shifts *at) {
    tw_cursor *cursor = self->cursor;
    value = tw_resolve(value);
    const tw_op *op = value->op;
    tw_type type = value->type;
    if (!type.rank)
        return tw_emit_broadcast(cursor, value, self->flat);
    if (++self->visits > MOST_VISITS)
        return NULL;
    bool is_whole = is_row_major(self, type, at);
    if (is_whole && (!op || type.rank == 1 || op->opcode == TW_OP_RESHAPE))
        return tw_emit_reshape(cursor, value, self->flat);
    if (op && tw_op_has(op, TW_OP_IS_ELEMENTWISE))
        return flat_elementwise(self, op, at);
    if (op && op->opcode == TW_OP_BROADCAST)
        return flattened(self, op->operands[0], at);
    if (is_whole)
        return tw_emit_reshape(cursor, value, self->flat);
    if (op && op->opcode == TW_OP_IOTA)
        return tw_emit_with_integer(
            cursor, TW_OP_AND, tw_emit_with_integer(cursor, TW_OP_SHR, flat_index(self), at->of[0]), type.shape[0] - 1);
    if (op && op->opcode == TW_OP_REDUCE)
        return flat_pair(self, op, at);
    if (!op || op->opcode != TW_OP_RESHAPE || !tw_same_shape(tw_squeezed(type), tw_squeezed(op->operands[0]->type)))
        return NULL;
    shifts source = {0};
    for (int axis = 0, from = 0; axis < type.rank; axis++) {
        while (type.shape[axis] != 1 && op->operands[0]->type.shape[from] == 1)
            from++;
        if (type.shape[axis] != 1)
            source.of[from++] = at->of[axis];
    }
    return flattened(self, op->operands[0], &source);
}

tw_value *tw_flatten_butterfly(tw_cursor *cursor, const tw_op *reshape) {
    tw_type type = reshape->operands[0]->type;
    int32_t count = (int32_t)tw_element_count(type);
    if (type.rank < 2 || count < FEWEST_ELEMENTS || !tw_is_power_of_two(count))
        return NULL;
    flattener self = {.cursor = cursor, .flat = tw_tile_type(tw_scalar_type(TW_I32), &count, 1)};
    shifts at = {0};
    for (int axis = 0; axis < type.rank; axis++)
        at.of[axis] = tw_log2(tw_dense_stride(type, axis));
    tw_value *flat = flattened(&self, reshape->operands[0], &at);
    return flat && self.has_pair ? tw_emit_reshape(cursor, flat, reshape->results[0]->type) : NULL;
}
