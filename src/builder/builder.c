/* builder.c: the public builder's lifetime, its checks on types, and the leaves of a kernel. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/effects.h"
#include "ascend/cores.h"
#include "builder/state.h"
#include "builder/walker.h"

tw_builder *tw_builder_create(const char *kernel_name) {
    tw_builder *builder = calloc(1, sizeof *builder);
    tw_function *function = builder ? tw_function_create(kernel_name ? kernel_name : "kernel") : NULL;
    if (!function) {
        free(builder);
        return NULL;
    }
    builder->cursor = (tw_cursor){.function = function, .region = function->body};
    builder->trap.error = &builder->error;
    function->arena->trap = &builder->trap;
    return builder;
}

void tw_builder_destroy(tw_builder *builder) {
    if (builder)
        tw_function_destroy(builder->cursor.function);
    free(builder);
}

const tw_error *tw_builder_error(const tw_builder *builder) {
    return builder && builder->error.status != TW_OK ? &builder->error : NULL;
}

void tw_builder_locate(tw_builder *builder, const char *file, int line, int column) {
    TW_ENTER(builder, );
    builder->cursor.location = (tw_location){tw_intern(builder->cursor.function, file), line, column};
}

static bool close_kernel(tw_builder *builder) {
    TW_ENTER(builder, false);
    if (builder->depth)
        TW_REFUSE(builder, "a region is still open");
    tw_emit_op(&builder->cursor, TW_OP_YIELD, NULL, 0, NULL);
    if (builder->lane && builder->is_for_ascend && tw_uses_cube(builder->cursor.function))
        builder->lane->op->opcode = TW_OP_LANE;
    else if (builder->lane)
        tw_expand_lanes(builder->cursor.function, builder->lane);
    tw_verify(builder->cursor.function, TW_ERROR_PROGRAM);
    tw_record_parameter_access(builder->cursor.function);
    return true;
}

tw_function *tw_builder_finish(tw_builder *builder, tw_error *error) {
    if (!close_kernel(builder)) {
        if (!tw_builder_error(builder))
            tw_set_error(error, TW_ERROR_ARGUMENT, "the builder is missing or already finished");
        else if (error)
            *error = builder->error;
        return NULL;
    }
    tw_function *function = builder->cursor.function;
    function->arena->trap = NULL;
    builder->cursor.function = NULL;
    tw_set_error(&builder->error, TW_ERROR_ARGUMENT, "the builder is already finished");
    return function;
}

tw_type tw_value_type(const tw_value *value) {
    return value ? value->type : (tw_type){0};
}

tw_type tw_checked_tile(tw_builder *builder, tw_type element, const int32_t *shape, int rank) {
    if (element.scalar >= TW_SCALAR_COUNT)
        TW_REFUSE(builder, "unknown scalar type %d", element.scalar);
    if (rank < 0 || rank > TW_MAX_RANK)
        TW_REFUSE(builder, "a tile has at most %d axes, and this one has %d", TW_MAX_RANK, rank);
    for (int axis = 0; axis < rank; axis++)
        if (shape[axis] < 1)
            TW_REFUSE(builder, "a tile's extents must be positive, and axis %d has %d", axis, shape[axis]);
    tw_type type = tw_tile_type(element, shape, rank);
    if (tw_element_count(type) > TW_MAX_TILE_ELEMENTS)
        TW_REFUSE(builder, "%s exceeds the maximum tensor numel (%d)", tw_describe(builder, type),
                  TW_MAX_TILE_ELEMENTS);
    return type;
}

tw_type tw_checked_type(tw_builder *builder, tw_type type) {
    return tw_checked_tile(builder, type, type.shape, type.rank);
}

int tw_checked_axis(tw_builder *builder, tw_type type, int axis) {
    if (axis < -type.rank || axis >= type.rank)
        TW_REFUSE(builder, "invalid axis %d for %s", axis, tw_describe(builder, type));
    return axis < 0 ? axis + type.rank : axis;
}

tw_value *tw_build_parameter(tw_builder *builder, const char *name, tw_type type) {
    TW_ENTER(builder, NULL);
    if (tw_checked_type(builder, type).rank || !name)
        TW_REFUSE(builder, "a parameter needs a name, and must be a scalar or a pointer");
    return tw_add_parameter(builder->cursor.function, name, tw_element_type(type));
}

/* A literal keeps all of its value: an integer extended to 64 bits, or a double. */
static tw_value *build_literal(tw_builder *builder, tw_scalar scalar, uint64_t bits) {
    TW_ENTER(builder, NULL);
    tw_value *literal = TW_NEW(builder->cursor.function->arena, tw_value, 1);
    *literal = (tw_value){.type = tw_scalar_type(scalar), .kind = TW_VALUE_LITERAL, .bits = bits};
    return literal;
}

tw_value *tw_build_bool(tw_builder *builder, bool value) {
    return build_literal(builder, TW_BOOL, value);
}

tw_value *tw_build_unsigned(tw_builder *builder, uint64_t value) {
    tw_scalar narrow = value <= INT32_MAX ? TW_I32 : TW_U32, wide = value <= INT64_MAX ? TW_I64 : TW_U64;
    return build_literal(builder, value <= UINT32_MAX ? narrow : wide, value);
}

tw_value *tw_build_integer(tw_builder *builder, int64_t value) {
    if (value >= 0)
        return tw_build_unsigned(builder, (uint64_t)value);
    return build_literal(builder, value >= INT32_MIN ? TW_I32 : TW_I64, (uint64_t)value);
}

tw_value *tw_build_float(tw_builder *builder, double value) {
    bool is_single = value == 0 || !isfinite(value) || (fabs(value) >= FLT_MIN && fabs(value) <= FLT_MAX);
    return build_literal(builder, is_single ? TW_F32 : TW_F64, tw_encode_float(TW_F64, value));
}

tw_value *tw_build_named(tw_builder *builder, tw_value *value) {
    TW_ENTER(builder, NULL);
    if (!value || value->kind != TW_VALUE_LITERAL || value->type.scalar != TW_F32)
        return tw_settle(builder, value);
    tw_value *named = TW_NEW(builder->cursor.function->arena, tw_value, 1);
    *named = *value;
    named->keeps_type = true;
    return named;
}

tw_value *tw_coerce(tw_builder *builder, tw_value *value, tw_type type) {
    tw_function *function = builder->cursor.function;
    if (!value)
        TW_REFUSE(builder, "an operand is missing");
    if (value->kind != TW_VALUE_LITERAL)
        return tw_cast_value(builder, value, type);
    if (!tw_is_float(value->type)) {
        tw_scalar exact = value->type.scalar == TW_U64 ? TW_U64 : TW_I64;
        return tw_cast_value(builder, tw_constant(function, tw_scalar_type(exact), value->bits), type);
    }
    double number = tw_decode_float(TW_F64, value->bits);
    if (tw_is_float(type))
        return tw_float_constant(function, type.scalar, number);
    return tw_cast_value(builder, tw_float_constant(function, TW_F64, number), type);
}

tw_value *tw_settle(tw_builder *builder, tw_value *value) {
    return tw_coerce(builder, value, tw_value_type(value));
}

tw_value **tw_settle_all(tw_builder *builder, tw_value *const *values, int count) {
    if (count < 0)
        TW_REFUSE(builder, "a negative number of values");
    tw_value **settled = TW_NEW(builder->cursor.function->arena, tw_value *, count + 1);
    for (int index = 0; index < count; index++)
        settled[index] = tw_settle(builder, values[index]);
    return settled;
}

tw_value *tw_build_full(tw_builder *builder, tw_value *value, tw_type type) {
    TW_ENTER(builder, NULL);
    tw_value *element = tw_coerce(builder, value, tw_checked_type(builder, type));
    if (tw_element_count(element->type) != 1)
        TW_REFUSE(builder, "a tile is filled with a scalar, not with %s", tw_describe(builder, element->type));
    element = tw_emit_reshape(&builder->cursor, element, tw_element_type(type));
    return tw_emit_broadcast(&builder->cursor, element, type);
}

static tw_value *build_grid_query(tw_builder *builder, tw_opcode opcode, int axis) {
    TW_ENTER(builder, NULL);
    if (axis < 0 || axis > 2)
        TW_REFUSE(builder, "%s axis must be 0, 1, or 2 but got %d",
                  opcode == TW_OP_PROGRAM_ID ? "program_id" : "num_programs", axis);
    return tw_emit(&builder->cursor, opcode, tw_scalar_type(TW_I32), NULL, 0, &(tw_attributes){.axis = axis});
}

tw_value *tw_build_program_id(tw_builder *builder, int axis) {
    return build_grid_query(builder, TW_OP_PROGRAM_ID, axis);
}

tw_value *tw_build_program_count(tw_builder *builder, int axis) {
    return build_grid_query(builder, TW_OP_PROGRAM_COUNT, axis);
}

tw_value *tw_build_range(tw_builder *builder, int64_t start, int64_t end) {
    TW_ENTER(builder, NULL);
    if (start < INT32_MIN || end > (int64_t)INT32_MAX + 1)
        TW_REFUSE(builder, "arange must fit in int32");
    if (end <= start)
        TW_REFUSE(builder, "arange's end argument must be greater than the start argument");
    int32_t extent = (int32_t)tw_min(end - start, INT32_MAX);
    tw_type type = tw_checked_tile(builder, tw_scalar_type(TW_I32), &extent, 1);
    return tw_emit_with_integer(&builder->cursor, TW_OP_ADD, tw_emit_coordinate(&builder->cursor, type, 0), start);
}
