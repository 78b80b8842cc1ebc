/* expand_casts.c: spell out, in integer arithmetic, the float conversions that a target lacks.
 *
 * Narrowing to an 8-bit float saturates, infinities included, as the conversion instructions of GPUs do.
 */
#include <math.h>

#include "ir/emit.h"
#include "passes/passes.h"

enum { F32_MANTISSA = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000, F32_MAGNITUDE = 0x7fffffff };

static tw_value *with(tw_cursor *cursor, tw_opcode opcode, tw_value *left, int64_t number) {
    return tw_emit_with_integer(cursor, opcode, left, number);
}

static tw_value *choose(tw_cursor *cursor, tw_value *condition, tw_value *taken, tw_value *otherwise) {
    return tw_emit_ternary(cursor, TW_OP_SELECT, condition, taken, otherwise);
}

static tw_value *number(tw_cursor *cursor, int64_t value) {
    return tw_integer_constant(cursor->function, TW_I32, value);
}

static tw_value *as(tw_cursor *cursor, tw_value *value, tw_scalar scalar) {
    return tw_emit_bitcast(cursor, value, tw_scalar_type(scalar));
}

static bool lacks_negative_zero(tw_float_format format) {
    return format.nan == 0x80;
}

static tw_value *widen(tw_cursor *cursor, tw_value *value) {
    tw_float_format format = tw_float_format_of(value->type.scalar);
    tw_value *bits = tw_emit_convert(cursor, as(cursor, value, TW_U8), TW_I32);
    tw_value *magnitude = with(cursor, TW_OP_AND, bits, 0x7f);
    tw_value *aligned = with(cursor, TW_OP_SHL, magnitude, F32_MANTISSA - format.mantissa_bits);
    tw_value *small = tw_emit_with_float(cursor, TW_OP_MUL, tw_emit_convert(cursor, magnitude, TW_F32),
                                         ldexp(1, 1 - format.bias - format.mantissa_bits));
    tw_value *result =
        choose(cursor, with(cursor, TW_OP_LT, magnitude, 1 << format.mantissa_bits), as(cursor, small, TW_I32),
               with(cursor, TW_OP_ADD, aligned, (F32_BIAS - format.bias) << F32_MANTISSA));
    if (format.largest < 0x7f)
        result = choose(cursor, with(cursor, TW_OP_LE, magnitude, (int64_t)format.largest), result,
                        with(cursor, TW_OP_OR, aligned, F32_INFINITY));
    result = tw_emit_binary(cursor, TW_OP_OR, result, with(cursor, TW_OP_SHL, with(cursor, TW_OP_AND, bits, 0x80), 24));
    if (lacks_negative_zero(format))
        result = choose(cursor, with(cursor, TW_OP_EQ, bits, 0x80), number(cursor, F32_NAN), result);
    return as(cursor, result, TW_F32);
}

/* The narrow bits of a non-negative f32, which may lie past the format's largest. */
static tw_value *round_magnitude(tw_cursor *cursor, tw_value *magnitude, tw_float_format format, bool to_zero) {
    int dropped = F32_MANTISSA - format.mantissa_bits, tiniest = 1 - format.bias - format.mantissa_bits;
    tw_value *normal = with(cursor, TW_OP_SUB, magnitude, (F32_BIAS - format.bias) << F32_MANTISSA), *small;
    if (!to_zero) {
        tw_value *odd = with(cursor, TW_OP_AND, with(cursor, TW_OP_SHR, normal, dropped), 1);
        normal = with(cursor, TW_OP_ADD, tw_emit_binary(cursor, TW_OP_ADD, normal, odd), (1 << (dropped - 1)) - 1);
    }
    normal = with(cursor, TW_OP_SHR, normal, dropped);
    if (format.bias == F32_BIAS)
        return normal;
    tw_value *real = as(cursor, magnitude, TW_F32);
    if (to_zero) {
        small = tw_emit_convert(cursor, tw_emit_with_float(cursor, TW_OP_MUL, real, ldexp(1, -tiniest)), TW_I32);
    } else {
        /* Adding a number whose ulp is the format's smallest subnormal makes the hardware do the rounding. */
        small = as(cursor, tw_emit_with_float(cursor, TW_OP_ADD, real, ldexp(1, tiniest + F32_MANTISSA)), TW_I32);
        small = with(cursor, TW_OP_SUB, small, (tiniest + F32_MANTISSA + F32_BIAS) << F32_MANTISSA);
    }
    return choose(cursor, with(cursor, TW_OP_LT, magnitude, (F32_BIAS + 1 - format.bias) << F32_MANTISSA), small,
                  normal);
}

static tw_value *narrow(tw_cursor *cursor, tw_value *value, tw_type type, bool to_zero) {
    tw_float_format format = tw_float_format_of(type.scalar);
    int width = tw_element_bits(type);
    tw_value *bits = as(cursor, value, TW_I32), *magnitude = with(cursor, TW_OP_AND, bits, F32_MAGNITUDE);
    tw_value *result =
        with(cursor, TW_OP_MIN, round_magnitude(cursor, magnitude, format, to_zero), (int64_t)format.largest);
    if (width > 8)
        result = choose(cursor, with(cursor, TW_OP_EQ, magnitude, F32_INFINITY),
                        number(cursor, (int64_t)format.largest + 1), result);
    tw_value *sign = with(cursor, TW_OP_AND, with(cursor, TW_OP_SHR, bits, 32 - width), 1 << (width - 1));
    tw_value *with_sign = tw_emit_binary(cursor, TW_OP_OR, result, sign);
    result =
        lacks_negative_zero(format) ? choose(cursor, with(cursor, TW_OP_EQ, result, 0), result, with_sign) : with_sign;
    result =
        choose(cursor, with(cursor, TW_OP_LE, magnitude, F32_INFINITY), result, number(cursor, (int64_t)format.nan));
    return as(cursor, tw_emit_convert(cursor, result, tw_integer_scalar(width, false)), type.scalar);
}

/* Round to nearest, and step back if that went away from zero. */
static tw_value *truncate_double(tw_cursor *cursor, tw_value *value) {
    tw_value *nearest = tw_emit_convert(cursor, value, TW_F32);
    tw_value *grew = tw_emit_binary(cursor, TW_OP_LT, tw_emit_unary(cursor, TW_OP_ABS, value),
                                    tw_emit_unary(cursor, TW_OP_ABS, tw_emit_convert(cursor, nearest, TW_F64)));
    return as(cursor,
              tw_emit_binary(cursor, TW_OP_SUB, as(cursor, nearest, TW_I32), tw_emit_convert(cursor, grew, TW_I32)),
              TW_F32);
}

static bool is_foreign(tw_type type, unsigned native) {
    return tw_is_float8(type) && !(native >> type.scalar & 1);
}

static tw_value *expanded(tw_cursor *cursor, const tw_op *cast, unsigned native) {
    tw_value *operand = cast->operands[0];
    tw_type from = operand->type, to = cast->results[0]->type;
    bool to_zero = cast->attributes.rounding == TW_ROUND_TO_ZERO && tw_is_float(from) && tw_is_float(to) &&
                   tw_element_bits(to) < tw_element_bits(from);
    if (is_foreign(from, native))
        return widen(cursor, operand);
    if (to_zero && from.scalar == TW_F64)
        return truncate_double(cursor, operand);
    return to_zero || is_foreign(to, native) ? narrow(cursor, operand, to, to_zero) : NULL;
}

void tw_expand_casts(tw_function *function, unsigned native) {
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_DOT ||
            !(is_foreign(op->operands[0]->type, native) || is_foreign(op->operands[1]->type, native)))
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        for (int side = 0; side < 2; side++) /* f16 holds every 8-bit float exactly */
            op->operands[side] = tw_emit_convert(&cursor, op->operands[side], TW_F16);
    }
    TW_WALK (op, function->body) {
        tw_cursor cursor = tw_cursor_before(function, op);
        tw_value *replacement = op->opcode == TW_OP_CAST ? expanded(&cursor, op, native) : NULL;
        if (replacement)
            tw_replace(op->results[0], replacement);
    }
    tw_apply_replacements(function);
}
