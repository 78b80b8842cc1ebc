/* casts.c: the language's conversions. */
#include "builder/state.h"

/* A wide number reaches a narrow float through f32, and two roundings to nearest can land on the wrong side of a tie.
 * So the first rounds to odd: it truncates, and sets the last bit if anything was lost. The second is then right. */
static tw_value *double_to_odd(tw_cursor *cursor, tw_value *value) {
    tw_value *nearest = tw_emit_convert(cursor, value, TW_F32), *back = tw_emit_convert(cursor, nearest, TW_F64);
    tw_value *grew = tw_emit_binary(cursor, TW_OP_LT, tw_emit_unary(cursor, TW_OP_ABS, value),
                                    tw_emit_unary(cursor, TW_OP_ABS, back));
    tw_value *is_inexact = tw_emit_binary(cursor, TW_OP_NE, value, back);
    tw_value *bits = tw_emit_bitcast(cursor, nearest, tw_scalar_type(TW_I32));
    bits = tw_emit_binary(cursor, TW_OP_SUB, bits, tw_emit_convert(cursor, grew, TW_I32));
    bits = tw_emit_binary(cursor, TW_OP_OR, bits, tw_emit_convert(cursor, is_inexact, TW_I32));
    return tw_emit_bitcast(cursor, bits, nearest->type);
}

/* The same for an integer, on its way to `exact`, the float of its own width. Where the integer's range is known to be
 * small, as it is for quantised weights, the passes fold this away. */
static tw_value *integer_to_odd(tw_cursor *cursor, tw_value *value, tw_scalar exact) {
    int digits = tw_float_format_of(exact).mantissa_bits + 1;
    int64_t lost = ((int64_t)1 << (tw_element_bits(value->type) - digits)) - 1;
    tw_value *sticky =
        tw_emit_with_integer(cursor, TW_OP_ADD, tw_emit_with_integer(cursor, TW_OP_AND, value, lost), lost);
    tw_value *odd = tw_emit_with_integer(cursor, TW_OP_AND, tw_emit_binary(cursor, TW_OP_OR, value, sticky), ~lost);
    tw_value *size = tw_is_signed(value->type) ? tw_emit_unary(cursor, TW_OP_ABS, value) : value;
    tw_value *fits = tw_emit_with_integer(cursor, TW_OP_LE, size, (int64_t)1 << digits);
    return tw_emit_convert(cursor, tw_emit_ternary(cursor, TW_OP_SELECT, fits, value, odd), exact);
}

static tw_value *convert_number(tw_cursor *cursor, tw_value *value, tw_type type) {
    /* Of the narrow floats only bf16 reaches the integers that f32 rounds. */
    if (type.scalar == TW_BF16 && tw_is_integer(value->type) && tw_element_bits(value->type) >= 32)
        value = integer_to_odd(cursor, value, tw_element_bits(value->type) == 32 ? TW_F32 : TW_F64);
    if (tw_is_narrow_float(type) && value->type.scalar == TW_F64)
        value = double_to_odd(cursor, value);
    return tw_emit_convert(cursor, value, type.scalar);
}

tw_value *tw_cast_value(tw_builder *builder, tw_value *value, tw_type type) {
    tw_cursor *cursor = &builder->cursor;
    tw_type from = value->type;
    if (tw_same_element(from, type))
        return value;
    if (!tw_is_pointer(from) && !tw_is_pointer(type))
        return convert_number(cursor, value, type);
    if (tw_is_pointer(from) && (tw_is_pointer(type) || (tw_is_integer(type) && tw_element_bits(type) == 64)))
        return tw_emit_bitcast(cursor, value, type);
    if (tw_is_pointer(from) && tw_is_bool(type))
        return tw_emit_convert(cursor, tw_emit_bitcast(cursor, value, tw_scalar_type(TW_I64)), TW_BOOL);
    if (tw_is_integer(from))
        return tw_emit_bitcast(cursor, tw_emit_convert(cursor, value, TW_I64), type);
    TW_REFUSE(builder, "cannot cast %s to %s", tw_describe(builder, from), tw_describe(builder, tw_element_type(type)));
}

static tw_value *narrow_toward_zero(tw_builder *builder, tw_value *value, tw_scalar scalar) {
    if (value->type.scalar != TW_F32 && scalar != TW_F32)
        value = value->type.scalar == TW_F64 ? narrow_toward_zero(builder, value, TW_F32)
                                             : tw_emit_convert(&builder->cursor, value, TW_F32);
    return tw_emit(&builder->cursor, TW_OP_CAST, tw_with_scalar(value->type, scalar), &value, 1,
                   &(tw_attributes){.rounding = TW_ROUND_TO_ZERO});
}

tw_value *tw_build_cast(tw_builder *builder, tw_value *value, tw_type type, tw_rounding rounding) {
    TW_ENTER(builder, NULL);
    tw_type to = tw_checked_type(builder, tw_element_type(type));
    tw_value *source = tw_settle(builder, value);
    if (tw_same_element(source->type, to))
        return source;
    bool narrows = tw_is_float(source->type) && tw_is_float(to) && tw_element_bits(to) < tw_element_bits(source->type);
    if (rounding != TW_ROUND_DEFAULT && !narrows)
        TW_REFUSE(builder, "fp_downcast_rounding should be set only for truncating fp conversions, not from %s to %s",
                  tw_describe(builder, source->type), tw_describe(builder, to));
    return rounding == TW_ROUND_TO_ZERO ? narrow_toward_zero(builder, source, to.scalar)
                                        : tw_coerce(builder, value, to);
}

tw_value *tw_build_bitcast(tw_builder *builder, tw_value *value, tw_type type) {
    TW_ENTER(builder, NULL);
    tw_type to = tw_checked_type(builder, tw_element_type(type));
    tw_value *source = tw_settle(builder, value);
    if (tw_is_pointer(source->type) || tw_is_pointer(to))
        return tw_cast_value(builder, source, to);
    if (tw_element_bits(source->type) != tw_element_bits(to))
        TW_REFUSE(builder, "Cannot bitcast data-type of size %d to data-type of size %d", tw_element_bits(source->type),
                  tw_element_bits(to));
    return tw_emit_bitcast(&builder->cursor, source, to);
}
