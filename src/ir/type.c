#include "ir/type.h"

#include <math.h>
#include <string.h>

#include "support/text.h"

static const struct {
    const char *name;
    int bits;
    tw_float_format format;
} scalars[TW_SCALAR_COUNT] = {
    [TW_BOOL] = {"bool", 1, {0}},
    [TW_I8] = {"i8", 8, {0}},
    [TW_I16] = {"i16", 16, {0}},
    [TW_I32] = {"i32", 32, {0}},
    [TW_I64] = {"i64", 64, {0}},
    [TW_U8] = {"u8", 8, {0}},
    [TW_U16] = {"u16", 16, {0}},
    [TW_U32] = {"u32", 32, {0}},
    [TW_U64] = {"u64", 64, {0}},
    [TW_F8E4] = {"f8e4", 8, {4, 3, 7, false, 0x7e, 0x7f}},
    [TW_F8E5] = {"f8e5", 8, {5, 2, 15, true, 0x7b, 0x7f}},
    [TW_F8E4B15] = {"f8e4b15", 8, {4, 3, 15, false, 0x7f, 0x7f}},
    [TW_F8E4B8] = {"f8e4b8", 8, {4, 3, 8, false, 0x7f, 0x80}},
    [TW_F8E5B16] = {"f8e5b16", 8, {5, 2, 16, false, 0x7f, 0x80}},
    [TW_F16] = {"f16", 16, {5, 10, 15, true, 0x7bff, 0x7e00}},
    [TW_BF16] = {"bf16", 16, {8, 7, 127, true, 0x7f7f, 0x7fc0}},
    [TW_F32] = {"f32", 32, {8, 23, 127, true, 0x7f7fffff, 0x7fc00000}},
    [TW_F64] = {"f64", 64, {11, 52, 1023, true, 0x7fefffffffffffff, 0x7ff8000000000000}},
};

const char *tw_scalar_name(tw_scalar scalar) {
    return scalars[scalar].name;
}

const char *tw_type_name(tw_arena *arena, tw_type type) {
    tw_text text = {.arena = arena};
    for (int level = 0; level < type.indirection; level++)
        tw_append(&text, "*");
    tw_append(&text, "%s", tw_scalar_name(type.scalar));
    for (int axis = 0; axis < type.rank; axis++)
        tw_append(&text, "%c%d", axis ? 'x' : '[', type.shape[axis]);
    if (type.rank)
        tw_append(&text, "]");
    return text.data;
}

static bool is_between(tw_type type, tw_scalar first, tw_scalar last) {
    return !type.indirection && type.scalar >= first && type.scalar <= last;
}

bool tw_is_scalar(tw_type type, tw_scalar scalar) {
    return is_between(type, scalar, scalar);
}

bool tw_is_bool(tw_type type) {
    return tw_is_scalar(type, TW_BOOL);
}

bool tw_is_integer(tw_type type) {
    return is_between(type, TW_I8, TW_U64);
}

bool tw_is_signed(tw_type type) {
    return is_between(type, TW_I8, TW_I64);
}

bool tw_is_float(tw_type type) {
    return is_between(type, TW_F8E4, TW_F64);
}

bool tw_is_float8(tw_type type) {
    return is_between(type, TW_F8E4, TW_F8E5B16);
}

int tw_element_bits(tw_type type) {
    return type.indirection ? 64 : scalars[type.scalar].bits;
}

int tw_element_bytes(tw_type type) {
    return (tw_element_bits(type) + 7) / 8;
}

int64_t tw_element_count(tw_type type) {
    int64_t count = 1;
    for (int axis = 0; axis < type.rank; axis++)
        if (__builtin_mul_overflow(count, type.shape[axis], &count))
            return INT64_MAX;
    return count;
}

bool tw_same_element(tw_type first, tw_type second) {
    return first.scalar == second.scalar && first.indirection == second.indirection;
}

bool tw_same_shape(tw_type first, tw_type second) {
    return first.rank == second.rank && !memcmp(first.shape, second.shape, first.rank * sizeof first.shape[0]);
}

bool tw_same_type(tw_type first, tw_type second) {
    return tw_same_element(first, second) && tw_same_shape(first, second);
}

tw_type tw_element_type(tw_type type) {
    return (tw_type){.scalar = type.scalar, .indirection = type.indirection};
}

tw_type tw_pointee_type(tw_type type) {
    type.indirection--;
    return type;
}

tw_type tw_with_scalar(tw_type type, tw_scalar scalar) {
    return tw_with_shape(tw_scalar_type(scalar), type);
}

tw_type tw_with_shape(tw_type element, tw_type shaped) {
    return tw_tile_type(element, shaped.shape, shaped.rank);
}

tw_type tw_tile_type(tw_type element, const int32_t *shape, int rank) {
    tw_type type = tw_element_type(element);
    type.rank = (uint8_t)rank;
    for (int axis = 0; axis < rank; axis++)
        type.shape[axis] = shape[axis];
    return type;
}

tw_scalar tw_integer_scalar(int bits, bool is_signed) {
    switch (bits) {
    case 8: return is_signed ? TW_I8 : TW_U8;
    case 16: return is_signed ? TW_I16 : TW_U16;
    case 32: return is_signed ? TW_I32 : TW_U32;
    default: return is_signed ? TW_I64 : TW_U64;
    }
}

tw_float_format tw_float_format_of(tw_scalar scalar) {
    return scalars[scalar].format;
}

uint64_t tw_encode_float(tw_scalar scalar, double value) {
    tw_float_format format = scalars[scalar].format;
    uint64_t sign_bit = (uint64_t)1 << (scalars[scalar].bits - 1);
    uint64_t overflow = scalars[scalar].bits == 8 ? format.largest : format.largest + 1;
    if (isnan(value))
        return format.nan;
    uint64_t magnitude = overflow;
    if (!isinf(value)) {
        int exponent = value == 0 ? -format.bias : ilogb(value);
        if (exponent < 1 - format.bias)
            exponent = 1 - format.bias;
        /* The significand's leading one adds to the exponent field, and so does a carry out of rounding. */
        uint64_t significand = (uint64_t)nearbyint(ldexp(fabs(value), format.mantissa_bits - exponent));
        magnitude = ((uint64_t)(exponent + format.bias - 1) << format.mantissa_bits) + significand;
        if (magnitude > format.largest)
            magnitude = overflow;
    }
    bool lacks_negative_zero = format.nan == sign_bit;
    return signbit(value) && (magnitude || !lacks_negative_zero) ? magnitude | sign_bit : magnitude;
}

double tw_decode_float(tw_scalar scalar, uint64_t bits) {
    tw_float_format format = scalars[scalar].format;
    uint64_t sign_bit = (uint64_t)1 << (scalars[scalar].bits - 1), magnitude = bits & (sign_bit - 1);
    double sign = bits & sign_bit ? -1 : 1;
    if (bits == sign_bit && format.nan == sign_bit)
        return NAN;
    if (magnitude > format.largest)
        return format.has_infinity && magnitude == format.largest + 1 ? sign * INFINITY : NAN;
    uint64_t one = (uint64_t)1 << format.mantissa_bits;
    int exponent = (int)(magnitude >> format.mantissa_bits);
    uint64_t significand = (magnitude & (one - 1)) | (exponent ? one : 0);
    return sign * ldexp((double)significand, (exponent ? exponent : 1) - format.bias - format.mantissa_bits);
}

tw_type tw_without_axis(tw_type type, int axis) {
    for (; axis + 1 < type.rank; axis++)
        type.shape[axis] = type.shape[axis + 1];
    return tw_tile_type(type, type.shape, type.rank - 1);
}
