/* scaled_dots.c: expand dot_scaled into the arithmetic that decodes its factors, and a plain dot.
 *
 *     dot_scaled %a, %s, %b, false, %sum    becomes    dot (bf16 (f32 %a * scale %s)), (bf16 %b), %sum
 *
 * No back end has a scaled matrix instruction, so this runs first. ir/scaled.h describes the operands.
 */
#include <math.h>

#include "ir/emit.h"
#include "ir/scaled.h"
#include "passes/passes.h"

enum { F32_MANTISSA_BITS = 23, E8M0_NAN = 255 };
enum { E2M1_MAGNITUDE = 7, E2M1_SIGN = 8, E2M1_BITS = 4 };

static tw_value *swap_last_axes(tw_cursor *cursor, tw_value *tile) {
    static const int32_t plain[] = {1, 0}, batched[] = {0, 2, 1};
    return tw_emit_transpose(cursor, tile, tile->type.rank == 2 ? plain : batched);
}

static tw_value *with_unit_axis(tw_cursor *cursor, tw_value *tile) {
    tw_type type = tile->type;
    type.shape[type.rank++] = 1;
    return tw_emit_reshape(cursor, tile, type);
}

/* The e2m1 numbers in the low four bits, as f32. Moved to the places of an f16's sign, lowest exponent bits and highest
 * mantissa bit, they read 2^14 times too small, since the exponents' biases are 1 and 15. */
static tw_value *decode_e2m1(tw_cursor *cursor, tw_value *codes) {
    enum { MAGNITUDE_SHIFT = 9, SIGN_SHIFT = 12, BIAS_GAP = 14 };
    tw_value *bits = tw_emit_convert(cursor, codes, TW_U16);
    tw_value *magnitude = tw_emit_with_integer(cursor, TW_OP_AND, bits, E2M1_MAGNITUDE);
    magnitude = tw_emit_with_integer(cursor, TW_OP_SHL, magnitude, MAGNITUDE_SHIFT);
    tw_value *sign = tw_emit_with_integer(cursor, TW_OP_AND, bits, E2M1_SIGN);
    sign = tw_emit_with_integer(cursor, TW_OP_SHL, sign, SIGN_SHIFT);
    tw_value *half = tw_emit_bitcast(cursor, tw_emit_binary(cursor, TW_OP_OR, magnitude, sign), tw_scalar_type(TW_F16));
    return tw_emit_with_float(cursor, TW_OP_MUL, tw_emit_convert(cursor, half, TW_F32), 1 << BIAS_GAP);
}

/* Each byte becomes two neighbours along the last axis. */
static tw_value *unpack(tw_cursor *cursor, tw_value *bytes) {
    tw_value *halves[2] = {decode_e2m1(cursor, bytes)};
    halves[1] = decode_e2m1(cursor, tw_emit_with_integer(cursor, TW_OP_SHR, bytes, E2M1_BITS));
    for (int index = 0; index < 2; index++)
        halves[index] = with_unit_axis(cursor, halves[index]);
    tw_type pairs = halves[0]->type, unpacked = bytes->type;
    int rank = unpacked.rank;
    pairs.shape[rank] = 2;
    unpacked.shape[rank - 1] *= 2;
    tw_value *joined = tw_emit(cursor, TW_OP_CONCATENATE, pairs, halves, 2, &(tw_attributes){.axis = rank});
    return tw_emit_reshape(cursor, joined, unpacked);
}

/* An e8m0 scale is the exponent field of an f32, except that 0 is 2^-127, which is subnormal, and 255 is NaN. */
static tw_value *decode_scales(tw_cursor *cursor, tw_value *scales, bool fast_math) {
    if (tw_is_float(scales->type))
        return tw_emit_convert(cursor, scales, TW_F32);
    tw_value *exponent = tw_emit_convert(cursor, scales, TW_U32);
    tw_value *bits = tw_emit_with_integer(cursor, TW_OP_SHL, exponent, F32_MANTISSA_BITS);
    bits = tw_emit_with_integer(cursor, TW_OP_MAX, bits, 1 << (F32_MANTISSA_BITS - 1));
    tw_value *power = tw_emit_bitcast(cursor, bits, tw_scalar_type(TW_F32));
    if (fast_math)
        return power;
    return tw_emit_ternary(cursor, TW_OP_SELECT, tw_emit_with_integer(cursor, TW_OP_EQ, exponent, E8M0_NAN),
                           tw_float_constant(cursor->function, TW_F32, NAN), power);
}

/* K is the last axis of both. */
static tw_value *apply_scales(tw_cursor *cursor, tw_value *values, tw_value *scales) {
    tw_value *column = with_unit_axis(cursor, scales);
    tw_type groups = column->type;
    int last = scales->type.rank - 1;
    groups.shape[last + 1] = values->type.shape[last] / scales->type.shape[last];
    tw_value *repeated = tw_emit_broadcast(cursor, column, groups);
    values = tw_emit_convert(cursor, values, TW_F32);
    return tw_emit_binary(cursor, TW_OP_MUL, values, tw_emit_reshape(cursor, repeated, values->type));
}

/* The right factor is decoded as its transpose, so that K is last for both. */
static tw_value *decode_factor(tw_cursor *cursor, const tw_op *op, int side, tw_scalar element) {
    tw_value *values = tw_factor_of(op, side), *scales = tw_scales_of(op, side);
    values = side ? swap_last_axes(cursor, values) : values;
    if (tw_packs_across_depth(&op->attributes, side))
        values = swap_last_axes(cursor, unpack(cursor, swap_last_axes(cursor, values)));
    else if (tw_is_scalar(values->type, TW_U8))
        values = unpack(cursor, values);
    if (scales)
        values = apply_scales(cursor, values, decode_scales(cursor, scales, op->attributes.fast_math));
    values = tw_emit_convert(cursor, values, element);
    return side ? swap_last_axes(cursor, values) : values;
}

void tw_expand_scaled_dots(tw_function *function) {
    TW_WALK (op, function->body) {
        if (op->opcode != TW_OP_DOT_SCALED)
            continue;
        tw_cursor cursor = tw_cursor_before(function, op);
        bool has_f16 = tw_factor_of(op, 0)->type.scalar == TW_F16 || tw_factor_of(op, 1)->type.scalar == TW_F16;
        tw_value *operands[3] = {[2] = op->operands[TW_SCALED_SUM]};
        for (int side = 0; side < 2; side++)
            operands[side] = decode_factor(&cursor, op, side, has_f16 ? TW_F16 : TW_BF16);
        tw_replace(op->results[0], tw_emit(&cursor, TW_OP_DOT, operands[2]->type, operands, 3, NULL));
        tw_remove(op);
    }
    tw_apply_replacements(function);
}
