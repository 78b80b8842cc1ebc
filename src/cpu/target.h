/* target.h: what the back end asks of an instruction set. */
#ifndef TW_CPU_TARGET_H
#define TW_CPU_TARGET_H

#include "cpu/cpu.h"

enum { TW_CPU_CACHE_LINE = 64 };

static inline int tw_vector_bytes(tw_isa isa) {
    return isa >= TW_ISA_AVX512 ? 64 : isa == TW_ISA_AVX2 ? 32 : 16;
}

/* The C number type that holds an element. Bools are i32, 0 or -1; pointers and narrow floats are unsigned bits. */
static inline tw_scalar tw_carrier(tw_type type) {
    if (tw_is_bool(type))
        return TW_I32;
    if (tw_is_pointer(type) || (tw_is_float(type) && tw_element_bits(type) < 32))
        return tw_integer_scalar(tw_element_bits(type), false);
    return type.scalar;
}

static inline int tw_scalar_bytes(tw_scalar scalar) {
    return tw_element_bytes(tw_scalar_type(scalar));
}

static inline int tw_carrier_bytes(tw_type type) {
    return tw_scalar_bytes(tw_carrier(type));
}

/* The last axis whose extent is not 1, along which vectors lie; -1 if there is none. */
static inline int tw_inner_axis(tw_type type) {
    int axis = type.rank - 1;
    while (axis >= 0 && type.shape[axis] == 1)
        axis--;
    return axis;
}

/* The same elements without the axes of extent 1. */
static inline tw_type tw_squeezed(tw_type type) {
    tw_type result = tw_element_type(type);
    for (int axis = 0; axis < type.rank; axis++)
        if (type.shape[axis] != 1)
            result.shape[result.rank++] = type.shape[axis];
    return result;
}

/* The distance in elements between neighbours along `axis` of a dense tile. */
static inline int64_t tw_dense_stride(tw_type type, int axis) {
    int64_t stride = 1;
    for (int later = axis + 1; later < type.rank; later++)
        stride *= type.shape[later];
    return stride;
}

#endif
