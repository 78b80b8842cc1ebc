/* type.h: questions about types, and the bits of constants. */
#ifndef TW_IR_TYPE_H
#define TW_IR_TYPE_H

#include <tilewright/ir.h>

#include "support/arena.h"

enum { TW_SCALAR_COUNT = TW_F64 + 1 };

/* "bool", "i32", "u8", "f8e4", "bf16" and so on, as in IR text. */
const char *tw_scalar_name(tw_scalar scalar);
/* "f32", "*f16[64x32]", "**i8". */
const char *tw_type_name(tw_arena *arena, tw_type type);

/* These look at the element type, and are all false for pointers. A bool is not an integer. */
bool tw_is_bool(tw_type type);
bool tw_is_integer(tw_type type);
bool tw_is_signed(tw_type type);
bool tw_is_float(tw_type type);
bool tw_is_float8(tw_type type);
bool tw_is_scalar(tw_type type, tw_scalar scalar);

static inline bool tw_is_pointer(tw_type type) {
    return type.indirection > 0;
}

int tw_element_bits(tw_type type);  /* 1 for bool, 64 for pointers */
int tw_element_bytes(tw_type type); /* in memory */
int64_t tw_element_count(tw_type type);
tw_type tw_without_axis(tw_type type, int axis);

static inline int64_t tw_bytes_in_memory(tw_type type) {
    return tw_element_count(type) * tw_element_bytes(type);
}

static inline bool tw_is_integral(tw_type type) {
    return tw_is_integer(type) || tw_is_bool(type);
}

static inline bool tw_is_narrow_float(tw_type type) {
    return tw_is_float(type) && tw_element_bits(type) < 32;
}

bool tw_same_element(tw_type first, tw_type second);
bool tw_same_shape(tw_type first, tw_type second);
bool tw_same_type(tw_type first, tw_type second);

tw_type tw_element_type(tw_type type);                  /* the same element, at rank 0 */
tw_type tw_pointee_type(tw_type type);                  /* the same shape, one indirection fewer */
tw_type tw_with_scalar(tw_type type, tw_scalar scalar); /* the same shape, of numbers */
tw_type tw_with_shape(tw_type element, tw_type shaped);
tw_type tw_tile_type(tw_type element, const int32_t *shape, int rank);
tw_scalar tw_integer_scalar(int bits, bool is_signed);

/* The layout of a float. The all-ones exponent is ordinary unless `has_infinity`. */
typedef struct tw_float_format {
    int exponent_bits, mantissa_bits, bias;
    bool has_infinity;
    uint64_t largest; /* the bits of the largest finite value */
    uint64_t nan;     /* the bits of a NaN, or `largest` if the format has none */
} tw_float_format;

tw_float_format tw_float_format_of(tw_scalar scalar);
/* Round to nearest even. The 8-bit formats saturate. */
uint64_t tw_encode_float(tw_scalar scalar, double value);
double tw_decode_float(tw_scalar scalar, uint64_t bits);

#endif
