/* routines.inc: the routines that every instruction set has, included once for each.
 *
 * Define first: ROUTINES (the table's name), TARGET (function attributes), VECTOR_BYTES, LANES (words of 4 bytes in a
 * vector), WIDE_LANES (of 8 bytes), HALF_SIDE (of a transposed square of 2-byte elements) and VECTORS (in a block of
 * six rows); the vector type `words`; and the loads `widen_halves` (unsigned), `widen_bytes` (signed) and `widen_f16`.
 */
#include <string.h>

#define KERNEL multiply_f32
#define WORD float
#define ROWS 6
#include "runtime/cpu/microkernel.inc"

#define KERNEL multiply_f64
#define WORD double
#define ROWS 6
#include "runtime/cpu/microkernel.inc"

#define KERNEL multiply_i32
#define WORD uint32_t
#define ROWS 4
#include "runtime/cpu/microkernel.inc"

#define NAME transpose_8
#define ELEMENT uint8_t
#define SIDE 16
#include "runtime/cpu/transpose.inc"

#define NAME transpose_16
#define ELEMENT uint16_t
#define SIDE HALF_SIDE
#include "runtime/cpu/transpose.inc"

#define NAME transpose_32
#define ELEMENT uint32_t
#define SIDE LANES
#include "runtime/cpu/transpose.inc"

#define NAME transpose_64
#define ELEMENT uint64_t
#define SIDE WIDE_LANES
#include "runtime/cpu/transpose.inc"

/* One vector of words, from `group` rows. */
static inline TARGET __attribute__((always_inline)) words packed(const char *from, long stride, tw_scalar scalar,
                                                                 int group) {
    if (group == 2)
        return widen_halves(from) | widen_halves(from + stride) << 16;
    if (group == 4)
        return (widen_bytes(from) & 0xff) | (widen_bytes(from + stride) & 0xff) << 8 |
               (widen_bytes(from + 2 * stride) & 0xff) << 16 | widen_bytes(from + 3 * stride) << 24;
    switch (scalar) {
    case TW_BF16: return widen_halves(from) << 16;
    case TW_F16: return widen_f16(from);
    case TW_I8: return widen_bytes(from);
    default: return *(const words *)from;
    }
}

static inline TARGET __attribute__((always_inline)) void pack_as(tw_packing p, tw_scalar scalar, int group, long size) {
    enum { ROWS_AHEAD = 8 };
    long lanes = size == 8 ? WIDE_LANES : LANES;
    for (long row = 0; row < p.rows; row += group, p.to += (long)p.vectors * VECTOR_BYTES) {
        const char *from = p.from + row * p.from_stride;
        long whole = row + group <= p.rows ? p.columns - lanes : -1, column = 0;
        for (char *panel = p.to; column < p.columns; panel += p.panel_stride)
            for (int vector = 0; vector < p.vectors && column < p.columns; vector++, column += lanes) {
                const char *source = from + column * size;
                if (__builtin_expect(column <= whole, 1)) {
                    for (int member = 0; member < group; member++)
                        __builtin_prefetch(source + (ROWS_AHEAD + member) * p.from_stride);
                    ((words *)panel)[vector] = packed(source, p.from_stride, scalar, group);
                    continue;
                }
                words padded[4] = {{0}};
                for (int member = 0; member < group && row + member < p.rows; member++)
                    memcpy(&padded[member], source + member * p.from_stride,
                           (size_t)(tw_min(lanes, p.columns - column) * size));
                ((words *)panel)[vector] = packed((const char *)padded, sizeof(words), scalar, group);
            }
    }
}

static TARGET void pack(const tw_packing *packing) {
    if (packing->group == 2)
        pack_as(*packing, TW_BF16, 2, 2);
    else if (packing->group == 4)
        pack_as(*packing, TW_I8, 4, 1);
    else if (packing->scalar == TW_BF16)
        pack_as(*packing, TW_BF16, 1, 2);
    else if (packing->scalar == TW_F16)
        pack_as(*packing, TW_F16, 1, 2);
    else if (packing->scalar == TW_I8)
        pack_as(*packing, TW_I8, 1, 1);
    else if (packing->scalar == TW_F32)
        pack_as(*packing, TW_F32, 1, 4);
    else
        pack_as(*packing, TW_F64, 1, 8);
}

static TARGET void copy_biased(char *to, const char *from, long bytes) {
    long at = 0;
    for (; at + VECTOR_BYTES <= bytes; at += VECTOR_BYTES)
        *(words *)(to + at) = *(const words *)(from + at) ^ 0x80808080u;
    for (; at < bytes; at++)
        to[at] = (char)(from[at] ^ 0x80);
}

static TARGET void fill(char *to, long bytes, uint64_t pattern) {
    typedef uint64_t patterns __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
    for (long at = 0; at < bytes; at += VECTOR_BYTES)
        *(patterns *)(to + tw_min(at, bytes - VECTOR_BYTES)) = pattern + (patterns){0};
}

#include "runtime/cpu/skinny.inc"

#define ENGINE(function, scalar, most_rows, depth)                                                                     \
    &(const tw_engine) {                                                                                               \
        .multiply = (function), .factor = (scalar), .group = 1, .rows = (most_rows), .vectors = VECTORS,               \
        .depth_block = (depth)                                                                                         \
    }

const tw_routines ROUTINES = {
    .vector_bytes = VECTOR_BYTES,
    .f32 = ENGINE(multiply_f32, TW_F32, 6, 512 / VECTORS),
    .f64 = ENGINE(multiply_f64, TW_F64, 6, 128),
    .i32 = ENGINE(multiply_i32, TW_I32, 4, 128),
    .pack = pack,
    .copy_biased = copy_biased,
    .fill = fill,
    .multiply_skinny = multiply_skinny,
    .transposers = {{transpose_8, 16}, {transpose_16, HALF_SIDE}, {transpose_32, LANES}, {transpose_64, WIDE_LANES}}};
