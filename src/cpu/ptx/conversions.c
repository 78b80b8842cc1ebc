/* conversions.c: PTX's `cvt`. */
#include <math.h>
#include <string.h>

#include "cpu/ptx/ptx.h"

typedef enum rounding { NONE = -1, RN, RZ, RM, RP, RNI, RZI, RMI, RPI, RNA, RS } rounding;

typedef struct conversion {
    tw_ptx_reader *reader;
    tw_ptx_type to, from;
    rounding rounding;
    bool flushes, saturates, is_relu, stays_finite;
} conversion;

static tw_value *with(tw_cursor *cursor, tw_opcode opcode, tw_value *left, int64_t number) {
    return tw_emit_with_integer(cursor, opcode, left, number);
}

static bool is_real(tw_ptx_type type) {
    return type.bits == 4 || tw_is_float(tw_scalar_type(type.scalar));
}

static _Noreturn void refuse_rounding(const conversion *c) {
    tw_ptx_refuse(c->reader, "there is no translation of this rounding from .%s to .%s", c->from.name, c->to.name);
}

/* ---- The 4-bit float, whose magnitudes are 0, 0.5, 1, 1.5, 2, 3, 4 and 6 ---- */

/* Its bits, placed in an f16, are its value over 2^14. */
static tw_value *from_e2m1(tw_cursor *cursor, tw_value *nibble) {
    tw_value *bits = tw_emit_convert(cursor, nibble, TW_U16);
    bits = tw_emit_binary(cursor, TW_OP_OR, with(cursor, TW_OP_SHL, with(cursor, TW_OP_AND, bits, 7), 9),
                          with(cursor, TW_OP_SHL, with(cursor, TW_OP_AND, bits, 8), 12));
    return tw_emit_with_float(cursor, TW_OP_MUL, tw_emit_convert(cursor, tw_ptx_as(cursor, bits, TW_F16), TW_F32),
                              0x1p14);
}

/* Count the midpoints that it has passed. A tie goes to the even code, and a NaN to the largest. */
static tw_value *to_e2m1(tw_cursor *cursor, tw_value *value) {
    static const double midpoints[] = {0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5};
    tw_value *magnitude = tw_emit_unary(cursor, TW_OP_ABS, value);
    tw_value *code = tw_integer_constant(cursor->function, TW_U32, 7);
    for (int index = 0; index < TW_COUNT(midpoints); index++) {
        tw_value *is_below = tw_emit_with_float(cursor, index % 2 ? TW_OP_LT : TW_OP_LE, magnitude, midpoints[index]);
        code = tw_emit_binary(cursor, TW_OP_SUB, code, tw_emit_convert(cursor, is_below, TW_U32));
    }
    tw_value *sign = with(cursor, TW_OP_AND, with(cursor, TW_OP_SHR, tw_ptx_as(cursor, value, TW_U32), 28), 8);
    code = tw_ptx_select(cursor, tw_emit_binary(cursor, TW_OP_EQ, value, value),
                         tw_emit_binary(cursor, TW_OP_OR, code, sign), code);
    return tw_emit_convert(cursor, code, TW_U8);
}

/* ---- To floats ---- */

/* Add `nudge` to the bits of a finite f32, and clear the lowest `dropped`. */
static tw_value *nudged(tw_cursor *cursor, tw_value *value, tw_value *nudge, int dropped) {
    tw_value *bits = tw_emit_binary(cursor, TW_OP_ADD, tw_ptx_as(cursor, value, TW_U32), nudge);
    tw_value *is_finite = tw_emit_with_float(cursor, TW_OP_LT, tw_emit_unary(cursor, TW_OP_ABS, value), INFINITY);
    return tw_ptx_select(cursor, is_finite, tw_ptx_as(cursor, with(cursor, TW_OP_AND, bits, -(1 << dropped)), TW_F32),
                         value);
}

static tw_value *to_tf32(const conversion *c, tw_value *value) {
    enum { DROPPED = 13, HALF = 1 << (DROPPED - 1) };
    tw_cursor *cursor = c->reader->cursor;
    if (c->rounding != RN && c->rounding != RNA && c->rounding != RZ)
        refuse_rounding(c);
    tw_value *odd = with(cursor, TW_OP_AND, with(cursor, TW_OP_SHR, tw_ptx_as(cursor, value, TW_U32), DROPPED), 1);
    tw_value *nudge = c->rounding == RN ? with(cursor, TW_OP_ADD, odd, HALF - 1)
                                        : tw_integer_constant(cursor->function, TW_U32, c->rounding == RNA ? HALF : 0);
    return nudged(cursor, value, nudge, DROPPED);
}

static tw_value *to_whole(const conversion *c, tw_value *value) {
    if (c->rounding == RMI || c->rounding == RPI)
        return tw_emit_unary(c->reader->cursor, c->rounding == RMI ? TW_OP_FLOOR : TW_OP_CEIL, value);
    const char *names[][2] = {{"rintf", "rint"}, {"truncf", "trunc"}};
    return tw_ptx_call(c->reader, names[c->rounding == RZI][value->type.scalar == TW_F64], value->type.scalar, &value,
                       1);
}

static tw_value *round_directed(const conversion *c, tw_value *value) {
    tw_scalar from = value->type.scalar, to = c->to.scalar;
    const char *source = from == TW_F64   ? "double"
                         : from == TW_I32 ? "int"
                         : from == TW_U32 ? "uint"
                         : from == TW_I64 ? "ll"
                         : from == TW_U64 ? "ull"
                                          : NULL;
    if (!source || c->to.bits < 32)
        refuse_rounding(c);
    const char *name = tw_format(c->reader->arena, "%s2%s_%s", source, to == TW_F32 ? "float" : "double",
                                 c->rounding == RZ   ? "rz"
                                 : c->rounding == RM ? "rd"
                                                     : "ru");
    return tw_ptx_call(c->reader, name, to, &value, 1);
}

static tw_value *limit(tw_cursor *cursor, tw_value *value, double lowest, double highest) {
    return tw_emit_with_float(cursor, TW_OP_MAX_NAN, tw_emit_with_float(cursor, TW_OP_MIN_NAN, value, highest), lowest);
}

static tw_value *to_float(const conversion *c, tw_value *value, int lane) {
    tw_cursor *cursor = c->reader->cursor;
    tw_scalar to = c->to.scalar;
    bool is_tf32 = !strcmp(c->to.name, "tf32");
    if (c->rounding >= RNI && c->rounding <= RPI && is_real(c->from))
        return tw_emit_convert(cursor, tw_ptx_clamp(cursor, to_whole(c, value), c->saturates, c->is_relu), to);
    if (!is_real(c->from))
        value = c->rounding == RN ? tw_emit_convert(cursor, value, to == TW_F32 ? TW_F32 : TW_F64)
                                  : round_directed(c, value);
    value = tw_ptx_clamp(cursor, value, c->saturates, c->is_relu);
    if (c->stays_finite && c->to.bits >= 16) {
        double largest = is_tf32 ? 0x1.ffcp127 : tw_decode_float(to, tw_float_format_of(to).largest);
        value = limit(cursor, value, -largest, largest);
    }
    bool is_single = value->type.scalar == TW_F32;
    if (is_tf32 && is_single)
        return to_tf32(c, value);
    if (c->to.bits == 4 && is_single && c->rounding == RN)
        return to_e2m1(cursor, value);
    if (c->to.bits >= tw_element_bits(value->type) || (c->rounding == RN && c->to.bits > 4))
        return tw_emit_convert(cursor, value, to);
    if (c->rounding == RS && is_single && c->to.bits == 16) {
        int dropped = 23 - tw_float_format_of(to).mantissa_bits;
        tw_value *random = tw_ptx_read(c->reader, 3, (tw_ptx_type){"u16x2", TW_U16, 16, 2}, lane);
        random = with(cursor, TW_OP_AND, tw_emit_convert(cursor, random, TW_U32), (1 << dropped) - 1);
        return tw_emit_convert(cursor, nudged(cursor, value, random, dropped), to);
    }
    if (c->rounding == RZ && is_single && c->to.bits == 16)
        return tw_emit(cursor, TW_OP_CAST, tw_with_scalar(value->type, to), &value, 1,
                       &(tw_attributes){.rounding = TW_ROUND_TO_ZERO});
    if (c->rounding < RZ || c->rounding > RP)
        refuse_rounding(c);
    return round_directed(c, value);
}

/* ---- To integers ---- */

/* What is out of range becomes the nearest end. A NaN becomes 0, or the top bit alone where either type has 64 bits. */
static tw_value *float_to_integer(const conversion *c, tw_value *value) {
    tw_cursor *cursor = c->reader->cursor;
    tw_scalar to = c->to.scalar;
    if (c->rounding < RNI || c->rounding > RPI)
        refuse_rounding(c);
    bool is_signed = tw_is_signed(tw_scalar_type(to));
    uint64_t top = (uint64_t)1 << (c->to.bits - 1), largest = is_signed ? top - 1 : top | (top - 1);
    double end = ldexp(1, c->to.bits - is_signed);
    tw_value *whole = to_whole(c, value);
    tw_value *result = tw_emit_convert(cursor, tw_emit_with_float(cursor, TW_OP_MAX, whole, is_signed ? -end : 0), to);
    result = tw_ptx_select(cursor, tw_emit_with_float(cursor, TW_OP_LT, whole, end), result,
                           tw_constant(cursor->function, tw_scalar_type(to), largest));
    return tw_ptx_select(
        cursor, tw_emit_binary(cursor, TW_OP_EQ, whole, whole), result,
        tw_constant(cursor->function, tw_scalar_type(to), c->to.bits == 64 || c->from.bits == 64 ? top : 0));
}

static tw_value *integer_to_integer(const conversion *c, tw_value *value) {
    tw_cursor *cursor = c->reader->cursor;
    bool to_signed = tw_is_signed(tw_scalar_type(c->to.scalar)), from_signed = tw_is_signed(value->type);
    int to_digits = c->to.bits - to_signed, from_digits = c->from.bits - from_signed;
    int64_t largest = (int64_t)(UINT64_MAX >> (64 - to_digits));
    if (c->saturates && to_digits < from_digits)
        value = with(cursor, TW_OP_MIN, value, largest);
    if (c->saturates && from_signed && (!to_signed || to_digits < from_digits))
        value = with(cursor, TW_OP_MAX, value, to_signed ? -largest - 1 : 0);
    return tw_emit_convert(cursor, value, c->to.scalar);
}

void tw_ptx_convert(tw_ptx_reader *self) {
    static const char *const roundings[] = {"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi", "rna", "rs", NULL};
    tw_cursor *cursor = self->cursor;
    conversion c = {.reader = self, .to = tw_ptx_take_type(self)};
    c.from = tw_ptx_take_type(self);
    c.rounding = (rounding)tw_ptx_take_one_of(self, roundings);
    c.flushes = tw_ptx_take(self, "ftz");
    c.saturates = tw_ptx_take(self, "sat");
    c.is_relu = is_real(c.to) && tw_ptx_take(self, "relu");
    c.stays_finite = is_real(c.to) && tw_ptx_take(self, "satfinite");
    if (c.from.lanes > c.to.lanes || c.to.bits == 1 || c.from.bits == 1 ||
        (c.rounding == RS && c.from.lanes == c.to.lanes))
        tw_ptx_refuse(self, "there is no conversion from .%s to .%s", c.from.name, c.to.name);
    /* Two sources make a pair, of which the first is the upper half. */
    bool has_two = c.to.lanes > c.from.lanes;
    tw_ptx_expect_operands(self, 2 + has_two + (c.rounding == RS));
    tw_value *results[2];
    for (int lane = 0; lane < c.to.lanes; lane++) {
        tw_value *value = tw_ptx_read(self, has_two ? 2 - lane : 1, c.from, has_two ? 0 : lane);
        if (c.flushes && c.from.scalar == TW_F32)
            value = tw_ptx_flush_subnormal(cursor, value);
        if (is_real(c.from) && c.from.bits < 32)
            value = c.from.bits == 4 ? from_e2m1(cursor, value) : tw_emit_convert(cursor, value, TW_F32);
        value = is_real(c.to) ? to_float(&c, value, lane)
                              : (is_real(c.from) ? float_to_integer : integer_to_integer)(&c, value);
        results[lane] = c.flushes && c.to.scalar == TW_F32 ? tw_ptx_flush_subnormal(cursor, value) : value;
    }
    tw_ptx_write(self, c.to, results);
}
