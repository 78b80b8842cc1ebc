/* memory.c: loads, stores, atomics and the other operations with effects. */
#include "builder/state.h"
#include "builder/walker.h"
#include "ir/format.h"

static tw_attributes attributes_of(const tw_access *access) {
    if (!access)
        return (tw_attributes){0};
    return (tw_attributes){.cache = access->cache, .eviction = access->eviction, .is_volatile = access->is_volatile};
}

/* The pointer as memory ops take it: bools are stored as bytes. */
static tw_value *storage_pointer(tw_builder *builder, tw_value *pointer) {
    pointer = tw_settle(builder, pointer);
    if (!tw_is_pointer(pointer->type))
        TW_REFUSE(builder, "Unsupported ptr type %s: memory is reached through pointers",
                  tw_describe(builder, pointer->type));
    if (tw_is_bool(tw_pointee_type(pointer->type)))
        return tw_emit_bitcast(&builder->cursor, pointer, tw_pointer_type(TW_I8));
    return pointer;
}

tw_value *tw_checked_mask(tw_builder *builder, tw_value *mask) {
    mask = tw_settle(builder, mask);
    if (!tw_is_bool(mask->type) && !tw_is_integer(mask->type))
        TW_REFUSE(builder, "a mask must have boolean or integer elements, not %s", tw_describe(builder, mask->type));
    return tw_emit_convert(&builder->cursor, mask, TW_BOOL);
}

static tw_value *checked_mask(tw_builder *builder, tw_value *mask_or_null) {
    return mask_or_null ? tw_checked_mask(builder, mask_or_null)
                        : tw_integer_constant(builder->cursor.function, TW_BOOL, 1);
}

/* A value as it will lie behind the program's `pointer`: a bool is tested for non-zero before it becomes a byte. */
static tw_value *stored_form(tw_builder *builder, tw_value *value, const tw_value *pointer) {
    value = tw_coerce(builder, value, tw_pointee_type(pointer->type));
    return tw_is_bool(value->type) ? tw_emit_convert(&builder->cursor, value, TW_I8) : value;
}

static tw_value *emit_access(tw_builder *builder, tw_opcode opcode, tw_value **operands, int count,
                             const tw_attributes *attributes) {
    tw_op *op = tw_emit_op(&builder->cursor, opcode, operands, count, attributes);
    return tw_add_result(builder->cursor.function, op, operands[2]->type);
}

tw_value *tw_build_load(tw_builder *builder, tw_value *pointer, tw_value *mask_or_null, tw_value *other_or_null,
                        const tw_access *access) {
    TW_ENTER(builder, NULL);
    tw_value *operands[3] = {storage_pointer(builder, pointer), checked_mask(builder, mask_or_null)};
    operands[2] = other_or_null && mask_or_null
                      ? stored_form(builder, other_or_null, pointer)
                      : tw_constant(builder->cursor.function, tw_pointee_type(operands[0]->type), 0);
    tw_broadcast_together(builder, operands, 3);
    tw_attributes attributes = attributes_of(access);
    return tw_cast_value(builder, emit_access(builder, TW_OP_LOAD, operands, 3, &attributes),
                         tw_pointee_type(pointer->type));
}

/* One pointer takes a tile of one element. */
static tw_value *fit_to_pointers(tw_builder *builder, tw_value *value, const tw_value *pointer, const char *role) {
    if (tw_element_count(value->type) == 1)
        value = tw_emit_reshape(&builder->cursor, value, tw_element_type(value->type));
    return tw_broadcast_to(builder, value, pointer->type, role);
}

/* The pointers, repeated along the axes that only `value` has. */
static tw_value *spread_pointers(tw_builder *builder, tw_value *pointer, const tw_value *value) {
    if (tw_element_count(value->type) == 1)
        return pointer;
    tw_type shaped = tw_checked_type(builder, tw_common_shape(&builder->cursor, pointer->type, value->type));
    return tw_emit_broadcast(&builder->cursor, pointer, shaped);
}

bool tw_build_store(tw_builder *builder, tw_value *pointer, tw_value *value, tw_value *mask_or_null,
                    const tw_access *access) {
    TW_ENTER(builder, false);
    tw_value *given = storage_pointer(builder, pointer), *mask = checked_mask(builder, mask_or_null);
    tw_value *operands[3] = {spread_pointers(builder, given, mask)};
    operands[1] = fit_to_pointers(builder, mask, operands[0], "the mask");
    /* The value may not spread the pointers, since different values for one place would race. */
    value = fit_to_pointers(builder, stored_form(builder, value, pointer), given, "the value");
    operands[2] = tw_emit_broadcast(&builder->cursor, value, operands[0]->type);
    tw_attributes attributes = attributes_of(access);
    tw_emit_op(&builder->cursor, TW_OP_STORE, operands, 3, &attributes);
    return true;
}

/* Floats with a clear sign bit are ordered like signed integers, and the others in reverse like unsigned ones. */
static tw_value *build_float_extremum(tw_builder *builder, tw_value **operands, tw_attributes attributes) {
    tw_cursor *cursor = &builder->cursor;
    tw_type type = operands[2]->type;
    tw_scalar signed_bits = tw_integer_scalar(tw_element_bits(type), true);
    tw_value *bits = tw_emit_bitcast(cursor, operands[2], tw_scalar_type(signed_bits));
    tw_value *negative = tw_emit_with_integer(cursor, TW_OP_LT, bits, 0), *old[2];
    for (int is_negative = 0; is_negative < 2; is_negative++) {
        tw_scalar scalar = tw_integer_scalar(tw_element_bits(type), !is_negative);
        tw_value *chosen = tw_emit_with_integer(cursor, TW_OP_XOR, negative, !is_negative);
        tw_value *part[3] = {tw_emit_bitcast(cursor, operands[0], tw_pointer_type(scalar)),
                             tw_emit_binary(cursor, TW_OP_AND, operands[1], chosen),
                             tw_emit_bitcast(cursor, bits, tw_scalar_type(scalar))};
        old[is_negative] = tw_emit_bitcast(cursor, emit_access(builder, TW_OP_ATOMIC, part, 3, &attributes), type);
        attributes.atomic = attributes.atomic == TW_ATOMIC_MIN ? TW_ATOMIC_MAX : TW_ATOMIC_MIN;
    }
    return tw_emit_ternary(cursor, TW_OP_SELECT, negative, old[1], old[0]);
}

tw_value *tw_build_atomic(tw_builder *builder, tw_atomic kind, tw_value *pointer, tw_value *value,
                          tw_value *expected_or_null, tw_value *mask_or_null, const tw_access *access) {
    TW_ENTER(builder, NULL);
    bool compares = kind == TW_ATOMIC_COMPARE_EXCHANGE;
    if (compares != (expected_or_null != NULL))
        TW_REFUSE(builder, "only a compare-and-exchange takes an expected value, and it needs one");
    if (!value)
        TW_REFUSE(builder, "an operand is missing");
    tw_value *operands[4] = {storage_pointer(builder, pointer), checked_mask(builder, mask_or_null)};
    operands[0] = spread_pointers(builder, spread_pointers(builder, operands[0], operands[1]), value);
    if (compares)
        operands[0] = spread_pointers(builder, operands[0], expected_or_null);
    operands[1] = fit_to_pointers(builder, operands[1], operands[0], "the mask");
    operands[2] = fit_to_pointers(builder, stored_form(builder, value, pointer), operands[0], "the value");
    if (compares)
        operands[3] = fit_to_pointers(builder, stored_form(builder, expected_or_null, pointer), operands[0],
                                      "the expected value");
    tw_type type = operands[2]->type;
    bool only_moves = compares || kind == TW_ATOMIC_EXCHANGE;
    bool is_extremum = kind == TW_ATOMIC_MIN || kind == TW_ATOMIC_MAX;
    bool suits_floats = tw_is_float(type) && !tw_is_float8(type) && (is_extremum || kind == TW_ATOMIC_ADD);
    if (!only_moves && !tw_is_integer(type) && !suits_floats)
        TW_REFUSE(builder, "this atomic operation does not support %s", tw_describe(builder, tw_element_type(type)));
    tw_attributes attributes = {
        .atomic = kind, .ordering = access ? access->ordering : 0, .scope = access ? access->scope : 0};
    attributes.on_floats = is_extremum && tw_is_float(type) && builder->is_for_ascend;
    if (is_extremum && tw_is_float(type) && !attributes.on_floats)
        return build_float_extremum(builder, operands, attributes);
    return tw_cast_value(builder, emit_access(builder, TW_OP_ATOMIC, operands, 3 + compares, &attributes),
                         tw_pointee_type(pointer->type));
}

bool tw_build_barrier(tw_builder *builder) {
    TW_ENTER(builder, false);
    tw_emit_op(&builder->cursor, TW_OP_BARRIER, NULL, 0, NULL);
    return true;
}

static void emit_print(tw_builder *builder, tw_value **operands, int count, const tw_attributes *attributes) {
    bool same_shapes = true;
    for (int index = 0; index < count; index++) {
        if (tw_is_float8(operands[index]->type) && !attributes->hex)
            operands[index] = tw_emit_convert(&builder->cursor, operands[index], TW_F32);
        same_shapes &= tw_same_shape(operands[index]->type, operands[0]->type);
    }
    if (same_shapes)
        tw_emit_op(&builder->cursor, TW_OP_PRINT, operands, count, attributes);
    for (int index = 0; index < count && !same_shapes; index++)
        tw_emit_op(&builder->cursor, TW_OP_PRINT, &operands[index], 1, attributes);
}

bool tw_build_print(tw_builder *builder, const char *prefix, tw_value *const *values, int count, bool hex) {
    TW_ENTER(builder, false);
    tw_attributes attributes = {.text = tw_intern(builder->cursor.function, prefix ? prefix : ""), .hex = hex};
    emit_print(builder, tw_settle_all(builder, values, count), count, &attributes);
    return true;
}

bool tw_build_formatted_print(tw_builder *builder, const char *format, tw_value *const *values, int count) {
    TW_ENTER(builder, false);
    if (count > TW_MAX_FORMATTED)
        TW_REFUSE(builder, "a line can print at most %d run-time values", TW_MAX_FORMATTED);
    tw_value **operands = tw_settle_all(builder, values, count);
    tw_broadcast_together(builder, operands, count);
    tw_attributes attributes = {.text = tw_intern(builder->cursor.function, format), .is_format = true};
    tw_emit_op(&builder->cursor, TW_OP_PRINT, operands, count, &attributes);
    return true;
}

bool tw_build_assert(tw_builder *builder, tw_value *condition, const char *message) {
    TW_ENTER(builder, false);
    tw_value *holds = tw_coerce(builder, condition, tw_scalar_type(TW_BOOL));
    tw_attributes attributes = {.text = tw_intern(builder->cursor.function, message ? message : "")};
    tw_emit_op(&builder->cursor, TW_OP_ASSERT, &holds, 1, &attributes);
    return true;
}
