#include "gpu/tensor_map.h"

#include <string.h>

#include "gpu/queries.h"

enum { BOX_LIMIT = 256 };

/* Write `value` as a constant times parameters, which the launcher can then compute. */
static bool factorise(const tw_value *value, tw_tensor_map *map) {
    if (value->kind == TW_VALUE_CONSTANT)
        return !__builtin_mul_overflow(map->stride_bytes, tw_constant_integer(value), &map->stride_bytes);
    if (value->region && !value->region->owner) {
        if (map->stride_factor_count == TW_MAX_STRIDE_FACTORS || !tw_is_integer(value->type))
            return false;
        map->stride_factors[map->stride_factor_count++] = value->index;
        return true;
    }
    if (tw_defined_by(value, TW_OP_MUL))
        return factorise(value->op->operands[0], map) && factorise(value->op->operands[1], map);
    bool widens = tw_defined_by(value, TW_OP_CAST) &&
                  tw_element_bits(value->type) >= tw_element_bits(value->op->operands[0]->type);
    return (widens || tw_defined_by(value, TW_OP_HINT)) && factorise(value->op->operands[0], map);
}

int tw_row_axis(const tw_op *view) {
    tw_type type = view->operands[TW_VIEW_VALUE]->type;
    int axis = type.rank - 1;
    while (axis >= 0 && (axis == view->attributes.axis || type.shape[axis] == 1))
        axis--;
    return axis;
}

bool tw_describe_tensor_map(const tw_op *view, tw_tensor_map *map) {
    tw_view parts = tw_view_of(view);
    int axis = view->attributes.axis, row_axis = tw_row_axis(view), bytes = tw_element_bytes(parts.type),
        span = tw_swizzle_span(parts.type, axis);
    memset(map, 0, sizeof *map);
    map->element_bytes = bytes;
    /* TMA swizzles by address. A tile of one line is not aligned to the swizzle's period, so it must not be swizzled.
     */
    map->swizzle_bytes = span > TW_VECTOR_BYTES && tw_element_count(parts.type) * bytes > TW_LINE_BYTES ? span : 0;
    map->extents[0] = parts.type.shape[axis];
    map->extents[1] = row_axis < 0 ? 1 : parts.type.shape[row_axis];
    map->box[0] = span / bytes;
    map->box[1] = (int)tw_min(map->extents[1], BOX_LIMIT);
    /* Each block of a cluster copies every other box. */
    if (view->attributes.multicast && map->box[0] == map->extents[0] && map->box[1] == map->extents[1])
        map->box[1] /= 2;
    map->stride_bytes = row_axis < 0 ? TW_VECTOR_BYTES : bytes;
    if (span < TW_VECTOR_BYTES || !tw_is_integer_constant(parts.stride[axis], 1) ||
        tw_is_integer_constant(parts.regular, 0) || !tw_is_integer_constant(parts.mask, 1) ||
        (int64_t)map->extents[0] * map->extents[1] != tw_element_count(parts.type))
        return false;
    return row_axis < 0 || (factorise(parts.stride[row_axis], map) && map->stride_bytes > 0 &&
                            map->stride_bytes / bytes <= TW_TMA_STRIDE_LIMIT);
}

bool tw_rows_are_aligned(const tw_facts *facts, const tw_op *view) {
    tw_view parts = tw_view_of(view);
    int row_axis = tw_row_axis(view);
    return row_axis < 0 ||
           (int64_t)facts[parts.stride[row_axis]->id].divisor * tw_element_bytes(parts.type) >= TW_VECTOR_BYTES;
}

static tw_value *both(tw_cursor *cursor, tw_value *test, tw_opcode comparison, tw_value *left, int64_t right) {
    return tw_emit_binary(cursor, TW_OP_AND, test, tw_emit_with_integer(cursor, comparison, left, right));
}

static tw_value *and_is_multiple(const tw_facts *facts, tw_cursor *cursor, tw_value *test, tw_value *value,
                                 int multiple) {
    if (facts[value->id].divisor >= multiple)
        return test;
    tw_value *number = tw_is_pointer(value->type) ? tw_emit_bitcast(cursor, value, tw_scalar_type(TW_I64)) : value;
    return both(cursor, test, TW_OP_EQ, tw_emit_with_integer(cursor, TW_OP_AND, number, multiple - 1), 0);
}

tw_value *tw_build_tma_test(tw_cursor *cursor, const tw_facts *facts, tw_value *test, const tw_op *copy) {
    tw_view view = tw_view_of(copy);
    int contiguous = copy->attributes.axis, row_axis = tw_row_axis(copy);
    int granule = TW_VECTOR_BYTES / tw_element_bytes(view.type);
    test = tw_emit_binary(cursor, TW_OP_AND, test, view.regular);
    test = and_is_multiple(facts, cursor, test, view.base, TW_VECTOR_BYTES);
    test = and_is_multiple(facts, cursor, test, view.end[contiguous], granule);
    for (int axis = 0; axis < view.type.rank; axis++) {
        test = both(cursor, test, TW_OP_EQ, view.begin[axis], 0);
        if ((axis != contiguous && axis != row_axis) || (tw_is_copy(copy) && !tw_dead_elements_are_zero(&view)))
            test = both(cursor, test, TW_OP_EQ, view.end[axis], view.type.shape[axis]);
    }
    if (row_axis < 0)
        return test;
    tw_value *stride =
        tw_emit_convert(cursor, tw_emit_with_integer(cursor, TW_OP_SUB, view.stride[row_axis], 1), TW_U64);
    return and_is_multiple(facts, cursor, both(cursor, test, TW_OP_LT, stride, TW_TMA_STRIDE_LIMIT),
                           view.stride[row_axis], granule);
}
