#include "ir/emit.h"

tw_op *tw_emit_op(tw_cursor *cursor, tw_opcode opcode, tw_value *const *operands, int count,
                  const tw_attributes *attributes) {
    tw_op *op = tw_op_create(cursor->function, opcode, operands, count);
    if (attributes)
        op->attributes = *attributes;
    op->location = cursor->location;
    tw_insert(cursor->region, cursor->before, op);
    return op;
}

tw_value *tw_emit(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *const *operands, int count,
                  const tw_attributes *attributes) {
    tw_value *simpler = tw_fold(cursor, opcode, type, operands, count, attributes);
    if (simpler)
        return simpler;
    return tw_add_result(cursor->function, tw_emit_op(cursor, opcode, operands, count, attributes), type);
}

tw_type tw_common_shape(tw_cursor *cursor, tw_type first, tw_type second) {
    tw_arena *arena = cursor->function->arena;
    tw_type longer = first.rank >= second.rank ? first : second, shorter = first.rank >= second.rank ? second : first;
    for (int axis = 0; axis < shorter.rank; axis++) {
        int32_t *extent = &longer.shape[longer.rank - shorter.rank + axis];
        if (*extent == 1)
            *extent = shorter.shape[axis];
        else if (shorter.shape[axis] != 1 && shorter.shape[axis] != *extent)
            tw_fail(arena, TW_ERROR_PROGRAM, cursor->location, "cannot broadcast %s with %s: incompatible dimensions",
                    tw_type_name(arena, first), tw_type_name(arena, second));
    }
    return tw_with_shape(first, longer);
}

static tw_value *emit_elementwise(tw_cursor *cursor, tw_opcode opcode, tw_value **operands, int count) {
    tw_type type = operands[opcode == TW_OP_SELECT]->type;
    for (int index = 0; index < count; index++)
        type = tw_common_shape(cursor, type, operands[index]->type);
    for (int index = 0; index < count; index++)
        operands[index] = tw_emit_broadcast(cursor, operands[index], type);
    if (tw_is_comparison(opcode))
        type = tw_with_scalar(type, TW_BOOL);
    return tw_emit(cursor, opcode, type, operands, count, NULL);
}

tw_value *tw_emit_unary(tw_cursor *cursor, tw_opcode opcode, tw_value *operand) {
    return emit_elementwise(cursor, opcode, &operand, 1);
}

tw_value *tw_emit_binary(tw_cursor *cursor, tw_opcode opcode, tw_value *left, tw_value *right) {
    return emit_elementwise(cursor, opcode, (tw_value *[]){left, right}, 2);
}

tw_value *tw_emit_ternary(tw_cursor *cursor, tw_opcode opcode, tw_value *first, tw_value *second, tw_value *third) {
    return emit_elementwise(cursor, opcode, (tw_value *[]){first, second, third}, 3);
}

tw_value *tw_emit_with_integer(tw_cursor *cursor, tw_opcode opcode, tw_value *left, int64_t number) {
    return tw_emit_binary(cursor, opcode, left, tw_integer_constant(cursor->function, left->type.scalar, number));
}

tw_value *tw_emit_with_float(tw_cursor *cursor, tw_opcode opcode, tw_value *left, double number) {
    return tw_emit_binary(cursor, opcode, left, tw_float_constant(cursor->function, left->type.scalar, number));
}

tw_value *tw_emit_convert(tw_cursor *cursor, tw_value *value, tw_scalar scalar) {
    tw_type from = value->type, to = tw_with_scalar(from, scalar);
    if (from.scalar == scalar)
        return value;
    if (from.scalar != TW_F32 && scalar != TW_F32 && (tw_is_narrow_float(from) || tw_is_narrow_float(to)))
        value = tw_emit_convert(cursor, value, TW_F32);
    if (scalar == TW_BOOL)
        return tw_emit_binary(cursor, TW_OP_NE, value, tw_constant(cursor->function, value->type, 0));
    return tw_emit(cursor, TW_OP_CAST, to, &value, 1, NULL);
}

tw_value *tw_emit_bitcast(tw_cursor *cursor, tw_value *value, tw_type element) {
    return tw_emit(cursor, TW_OP_BITCAST, tw_with_shape(element, value->type), &value, 1, NULL);
}

tw_value *tw_emit_broadcast(tw_cursor *cursor, tw_value *value, tw_type shaped) {
    if (value->type.rank && value->type.rank < shaped.rank) {
        tw_type padded = shaped;
        int added = shaped.rank - value->type.rank;
        for (int axis = 0; axis < shaped.rank; axis++)
            padded.shape[axis] = axis < added ? 1 : value->type.shape[axis - added];
        value = tw_emit_reshape(cursor, value, padded);
    }
    return tw_emit(cursor, TW_OP_BROADCAST, tw_with_shape(value->type, shaped), &value, 1, NULL);
}

tw_value *tw_emit_reshape(tw_cursor *cursor, tw_value *value, tw_type shaped) {
    return tw_emit(cursor, TW_OP_RESHAPE, tw_with_shape(value->type, shaped), &value, 1, NULL);
}

tw_value *tw_emit_transpose(tw_cursor *cursor, tw_value *value, const int32_t *order) {
    tw_attributes attributes = {0};
    tw_type type = value->type;
    for (int axis = 0; axis < type.rank; axis++) {
        attributes.list[axis] = order[axis];
        type.shape[axis] = value->type.shape[order[axis]];
    }
    return tw_emit(cursor, TW_OP_TRANSPOSE, type, &value, 1, &attributes);
}

tw_value *tw_emit_zeros(tw_cursor *cursor, tw_type type) {
    return tw_emit_broadcast(cursor, tw_constant(cursor->function, type, 0), type);
}

/* The distance is taken unsigned, so it cannot overflow. */
tw_value *tw_emit_trip_count(tw_cursor *cursor, tw_value *low, tw_value *high, tw_value *stride) {
    tw_type type = low->type;
    if (tw_is_signed(type) && tw_is_zero(low) && tw_is_integer_constant(stride, 1))
        return high;
    tw_scalar magnitude = tw_integer_scalar(tw_element_bits(type), false);
    tw_value *last = tw_emit_with_integer(cursor, TW_OP_SUB, high, 1);
    /* This changes no count, but lets the range analysis bound it, and see that the loop's index does not wrap. */
    last = tw_emit_binary(cursor, TW_OP_MAX, last, low);
    tw_value *count = tw_emit_convert(cursor, tw_emit_binary(cursor, TW_OP_SUB, last, low), magnitude);
    count = tw_emit_binary(cursor, TW_OP_DIV, count, tw_emit_convert(cursor, stride, magnitude));
    count = tw_emit_with_integer(cursor, TW_OP_ADD, count, 1);
    count = tw_emit_with_integer(cursor, TW_OP_MIN, count, type.scalar == TW_I32 ? INT32_MAX : INT64_MAX);
    count = tw_emit_convert(cursor, count, type.scalar == TW_I32 ? TW_I32 : TW_I64);
    return tw_emit_ternary(cursor, TW_OP_SELECT, tw_emit_binary(cursor, TW_OP_LT, low, high), count,
                           tw_constant(cursor->function, count->type, 0));
}

tw_value *tw_emit_coordinate(tw_cursor *cursor, tw_type shaped, int axis) {
    tw_type line = tw_tile_type(tw_scalar_type(TW_I32), &shaped.shape[axis], 1);
    for (int other = 0; other < shaped.rank; other++)
        if (other != axis)
            shaped.shape[other] = 1;
    return tw_emit_reshape(cursor, tw_emit(cursor, TW_OP_IOTA, line, NULL, 0, NULL), shaped);
}

tw_value *tw_emit_reduction(tw_cursor *cursor, tw_opcode opcode, tw_value *tile, int axis) {
    tw_function *function = cursor->function;
    tw_type element = tw_element_type(tile->type);
    tw_op *reduce = tw_emit_op(cursor, TW_OP_REDUCE, &tile, 1, &(tw_attributes){.axis = axis});
    tw_cursor inside = {function, reduce->regions[0], NULL, cursor->location};
    tw_value *left = tw_add_argument(function, inside.region, element);
    tw_value *combined = tw_emit_binary(&inside, opcode, left, tw_add_argument(function, inside.region, element));
    tw_emit_op(&inside, TW_OP_YIELD, &combined, 1, NULL);
    return tw_add_result(function, reduce, tw_without_axis(tile->type, axis));
}

tw_op *tw_emit_copy(tw_cursor *cursor, const tw_op *op, tw_value **map) {
    tw_function *function = cursor->function;
    tw_op *copy = tw_emit_op(cursor, op->opcode, op->operands, op->operand_count, &op->attributes);
    copy->attributes.text = tw_intern(function, op->attributes.text);
    copy->attributes.constraints = tw_intern(function, op->attributes.constraints);
    copy->location = (tw_location){tw_intern(function, op->location.file), op->location.line, op->location.column};
    for (int index = 0; index < op->operand_count; index++) {
        const tw_value *operand = op->operands[index];
        if (operand->kind == TW_VALUE_CONSTANT)
            copy->operands[index] = tw_constant(function, operand->type, operand->bits);
        else if (map[operand->id])
            copy->operands[index] = map[operand->id];
    }
    for (int index = 0; index < tw_op_table[op->opcode].region_count; index++) {
        const tw_region *region = op->regions[index];
        tw_cursor inner = {.function = function, .region = copy->regions[index]};
        for (int position = 0; position < region->arguments.count; position++) {
            const tw_value *argument = region->arguments.items[position];
            map[argument->id] = tw_add_argument(function, inner.region, argument->type);
            map[argument->id]->place = argument->place;
        }
        TW_EACH_OP (nested, region)
            tw_emit_copy(&inner, nested, map);
    }
    for (int index = 0; index < op->result_count; index++) {
        map[op->results[index]->id] = tw_add_result(function, copy, op->results[index]->type);
        copy->results[index]->place = op->results[index]->place;
    }
    return copy;
}
