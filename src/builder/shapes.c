/* shapes.c: operations that move elements between positions. */
#include "builder/state.h"

tw_type tw_broadcast_together(tw_builder *builder, tw_value **values, int count) {
    tw_type shaped = count ? values[0]->type : tw_scalar_type(TW_BOOL);
    for (int index = 1; index < count; index++)
        shaped = tw_common_shape(&builder->cursor, shaped, values[index]->type);
    tw_checked_type(builder, shaped);
    for (int index = 0; index < count; index++)
        values[index] = tw_emit_broadcast(&builder->cursor, values[index], shaped);
    return shaped;
}

tw_value *tw_broadcast_to(tw_builder *builder, tw_value *value, tw_type shaped, const char *role) {
    tw_type type = value->type;
    bool fits = type.rank <= shaped.rank;
    for (int axis = 1; fits && axis <= type.rank; axis++)
        fits = type.shape[type.rank - axis] == 1 || type.shape[type.rank - axis] == shaped.shape[shaped.rank - axis];
    if (!fits)
        TW_REFUSE(builder, "Cannot broadcast %s of type %s to %s", role, tw_describe(builder, type),
                  tw_describe(builder, tw_with_shape(type, shaped)));
    return tw_emit_broadcast(&builder->cursor, value, shaped);
}

tw_value *tw_build_broadcast(tw_builder *builder, tw_value *value, const int32_t *shape, int rank) {
    TW_ENTER(builder, NULL);
    tw_value *operand = tw_settle(builder, value);
    return tw_broadcast_to(builder, operand, tw_checked_tile(builder, operand->type, shape, rank), "a value");
}

tw_value *tw_build_reshape(tw_builder *builder, tw_value *value, const int32_t *shape, int rank) {
    TW_ENTER(builder, NULL);
    tw_value *operand = tw_settle(builder, value);
    tw_type type = tw_checked_tile(builder, operand->type, shape, rank);
    if (tw_element_count(type) != tw_element_count(operand->type))
        TW_REFUSE(builder, "reshape() cannot change total number of elements in tensor: %s to %s",
                  tw_describe(builder, operand->type), tw_describe(builder, type));
    return tw_emit_reshape(&builder->cursor, operand, type);
}

tw_value *tw_build_transpose(tw_builder *builder, tw_value *value, const int32_t *order, int rank) {
    TW_ENTER(builder, NULL);
    tw_value *operand = tw_settle(builder, value);
    unsigned seen = 0;
    for (int axis = 0; axis < rank && rank == operand->type.rank; axis++)
        if (order[axis] >= 0 && order[axis] < rank)
            seen |= 1U << order[axis];
    if (rank != operand->type.rank || seen != (1U << rank) - 1)
        TW_REFUSE(builder, "permute dims must be a permutation of the %d axes of %s", operand->type.rank,
                  tw_describe(builder, operand->type));
    return tw_emit_transpose(&builder->cursor, operand, order);
}

static bool agree_off_axis(tw_type first, tw_type second, int axis) {
    second.shape[axis] = first.shape[axis];
    return tw_same_shape(first, second);
}

tw_value *tw_build_concatenate(tw_builder *builder, tw_value *first, tw_value *second, int axis) {
    TW_ENTER(builder, NULL);
    tw_value *pair[2] = {tw_settle(builder, first), tw_settle(builder, second)};
    tw_type type = pair[0]->type;
    tw_attributes attributes = {.axis = tw_checked_axis(builder, type, axis)};
    if (!tw_same_element(type, pair[1]->type) || !agree_off_axis(type, pair[1]->type, attributes.axis))
        TW_REFUSE(builder, "cannot join %s and %s along axis %d", tw_describe(builder, type),
                  tw_describe(builder, pair[1]->type), attributes.axis);
    type.shape[attributes.axis] += pair[1]->type.shape[attributes.axis];
    return tw_emit(&builder->cursor, TW_OP_CONCATENATE, tw_checked_type(builder, type), pair, 2, &attributes);
}

/* An integer as an i32 from `lowest` to `highest`. */
static tw_value *clamp_index(tw_builder *builder, tw_value *index, int64_t lowest, int64_t highest) {
    tw_cursor *cursor = &builder->cursor;
    if (!tw_is_integer(index->type))
        TW_REFUSE(builder, "an index must be an integer, not %s", tw_describe(builder, index->type));
    index = tw_emit_with_integer(cursor, TW_OP_MAX, tw_emit_convert(cursor, index, TW_I32), lowest);
    return tw_emit_with_integer(cursor, TW_OP_MIN, index, highest);
}

tw_attributes tw_place_part(tw_builder *builder, tw_type whole, tw_type part, tw_value *const *starts,
                            const int32_t *steps, tw_value **clamped) {
    tw_attributes attributes = {0};
    for (int axis = 0; axis < whole.rank; axis++) {
        tw_value *start = tw_settle(builder, starts[axis]);
        int64_t span = (int64_t)(part.shape[axis] - 1) * steps[axis];
        int64_t lowest = tw_max(0, -span), highest = whole.shape[axis] - 1 - tw_max(0, span);
        int64_t known = start->kind == TW_VALUE_CONSTANT ? tw_constant_integer(start) : lowest;
        if (start->type.rank || !steps[axis] || known < lowest || known > highest)
            TW_REFUSE(builder, "the slice does not lie within axis %d of %s", axis, tw_describe(builder, whole));
        clamped[axis] = clamp_index(builder, start, lowest, highest);
        attributes.list[axis] = steps[axis];
    }
    return attributes;
}

tw_value *tw_build_slice(tw_builder *builder, tw_value *value, tw_value *const *starts, const int32_t *sizes,
                         const int32_t *steps, int rank) {
    TW_ENTER(builder, NULL);
    tw_value *operands[1 + TW_MAX_RANK] = {tw_settle(builder, value)};
    tw_type whole = operands[0]->type;
    if (rank != whole.rank)
        TW_REFUSE(builder, "a slice of %s needs %d axes, not %d", tw_describe(builder, whole), whole.rank, rank);
    tw_type type = tw_checked_tile(builder, whole, sizes, rank);
    tw_attributes attributes = tw_place_part(builder, whole, type, starts, steps, operands + 1);
    return tw_emit(&builder->cursor, TW_OP_SLICE, type, operands, 1 + rank, &attributes);
}

tw_value *tw_build_gather(tw_builder *builder, tw_value *value, tw_value *indices, int axis) {
    TW_ENTER(builder, NULL);
    tw_value *pair[2] = {tw_settle(builder, value), tw_settle(builder, indices)};
    tw_type source = pair[0]->type;
    tw_attributes attributes = {.axis = tw_checked_axis(builder, source, axis)};
    if (!agree_off_axis(source, pair[1]->type, attributes.axis))
        TW_REFUSE(builder, "the indices %s must match the source %s on every axis but %d",
                  tw_describe(builder, pair[1]->type), tw_describe(builder, source), attributes.axis);
    pair[1] = clamp_index(builder, pair[1], 0, source.shape[attributes.axis] - 1);
    return tw_emit(&builder->cursor, TW_OP_GATHER, tw_with_shape(source, pair[1]->type), pair, 2, &attributes);
}

tw_value *tw_build_histogram(tw_builder *builder, tw_value *value, tw_value *mask_or_null, int bins) {
    TW_ENTER(builder, NULL);
    tw_cursor *cursor = &builder->cursor;
    tw_value *samples = tw_settle(builder, value);
    if (samples->type.rank != 1 || !tw_is_integer(samples->type))
        TW_REFUSE(builder, "histogram takes a 1-D tile of integers, not %s", tw_describe(builder, samples->type));
    tw_type type = tw_checked_tile(builder, tw_scalar_type(TW_I32), (int32_t[]){bins}, 1);
    if (tw_element_bits(samples->type) == 64)
        samples = tw_emit_with_integer(cursor, TW_OP_MIN, tw_emit_convert(cursor, samples, TW_U64), bins);
    samples = tw_emit_convert(cursor, samples, TW_I32);
    if (mask_or_null) {
        tw_value *mask = tw_broadcast_to(builder, tw_checked_mask(builder, mask_or_null), samples->type, "the mask");
        samples =
            tw_emit_ternary(cursor, TW_OP_SELECT, mask, samples, tw_integer_constant(cursor->function, TW_I32, -1));
    }
    return tw_emit(cursor, TW_OP_HISTOGRAM, type, &samples, 1, NULL);
}
