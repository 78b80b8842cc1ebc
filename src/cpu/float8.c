/* float8.c: widen 8-bit floats in the ways that suit the processor, before expand_casts spells out the rest. */
#include "cpu/legalise.h"

/* Every 8-bit float is a normal bf16, so the bf16 instructions multiply them exactly. */
static void widen_factors(tw_cursor *cursor, tw_op *dot, tw_isa isa) {
    bool has_bf16 = isa >= TW_ISA_AVX512_BF16 || isa == TW_ISA_NEON_MMLA;
    for (int side = 0; side < 2; side++)
        dot->operands[side] = tw_emit_convert(cursor, dot->operands[side], has_bf16 ? TW_BF16 : TW_F32);
}

static tw_value *from_f16_bits(tw_cursor *cursor, tw_value *bits) {
    tw_value *half = tw_emit_bitcast(cursor, tw_emit_convert(cursor, bits, TW_U16), tw_scalar_type(TW_F16));
    return tw_emit_convert(cursor, half, TW_F32);
}

/* An e5m2 is the upper half of an f16. An e4m3 moved into an f16 is 256 times too small, subnormal or not, and only its
 * NaN needs more. */
static tw_value *widen_through_f16(tw_cursor *cursor, tw_value *value) {
    enum { E4M3_FIELDS = 0xbf80 }; /* the sign, and the rest below the top bit of the exponent */
    tw_value *bits = tw_emit_convert(cursor, tw_emit_bitcast(cursor, value, tw_scalar_type(TW_I8)), TW_I16);
    if (value->type.scalar == TW_F8E5)
        return from_f16_bits(cursor, tw_emit_with_integer(cursor, TW_OP_SHL, bits, 8));
    bits =
        tw_emit_with_integer(cursor, TW_OP_AND, tw_emit_with_integer(cursor, TW_OP_SHL, bits, 7), (int16_t)E4M3_FIELDS);
    /* Only a NaN's magnitude carries into the f16's unused exponent bit. */
    tw_value *carried = tw_emit_with_integer(cursor, TW_OP_ADD, bits, 0x80);
    bits = tw_emit_binary(cursor, TW_OP_OR, bits, tw_emit_with_integer(cursor, TW_OP_AND, carried, 0x4000));
    return tw_emit_with_float(cursor, TW_OP_MUL, from_f16_bits(cursor, bits), 256);
}

void tw_widen_float8(tw_function *function, tw_isa isa) {
    TW_WALK (op, function->body) {
        tw_cursor cursor = tw_cursor_before(function, op);
        if (op->opcode == TW_OP_DOT && tw_is_float8(op->operands[0]->type) && tw_is_float8(op->operands[1]->type))
            widen_factors(&cursor, op, isa);
    }
    TW_WALK (op, function->body) {
        tw_cursor cursor = tw_cursor_before(function, op);
        if (op->opcode == TW_OP_CAST && isa != TW_ISA_PORTABLE &&
            (tw_is_scalar(op->operands[0]->type, TW_F8E4) || tw_is_scalar(op->operands[0]->type, TW_F8E5)))
            tw_replace(op->results[0], widen_through_f16(&cursor, op->operands[0]));
    }
    tw_apply_replacements(function);
}
