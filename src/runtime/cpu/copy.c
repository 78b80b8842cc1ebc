/* copy.c: move a tile between two strided layouts. A copy that changes the contiguous axis transposes in registers. */
#include <string.h>

#include "runtime/cpu/routines.h"

static inline __attribute__((always_inline)) void copy_elements(char *to, const char *from, size_t bytes,
                                                                tw_plane_axis outer, tw_plane_axis inner) {
    for (long row = 0; row < outer.count; row++)
        for (long column = 0; column < inner.count; column++)
            memcpy(to + row * outer.to + column * inner.to, from + row * outer.from + column * inner.from, bytes);
}

/* `inner` is contiguous in the destination and `outer` in the source. A last, partial square overlaps the one before.
 */
static void transpose_plane(tw_transposer by, char *to, const char *from, tw_plane_axis outer, tw_plane_axis inner) {
    for (long next_column = 0; next_column < inner.count; next_column += by.side)
        for (long next_row = 0; next_row < outer.count; next_row += by.side) {
            long row = tw_min(next_row, outer.count - by.side), column = tw_min(next_column, inner.count - by.side);
            by.transpose(to + row * outer.to + column * inner.to, outer.to,
                         from + row * outer.from + column * inner.from, inner.from);
        }
}

static uint64_t repeated(const char *element, int bytes) {
    typedef uint16_t __attribute__((aligned(1), may_alias)) two;
    typedef uint32_t __attribute__((aligned(1), may_alias)) four;
    typedef uint64_t __attribute__((aligned(1), may_alias)) eight;
    switch (bytes) {
    case 1: return *(const uint8_t *)element * 0x0101010101010101u;
    case 2: return *(const two *)element * 0x0001000100010001u;
    case 4: return *(const four *)element * 0x0000000100000001u;
    default: return *(const eight *)element;
    }
}

static inline __attribute__((always_inline)) void copy_plane(const tw_routines *routines, char *to, const char *from,
                                                             int bytes, tw_plane_axis outer, tw_plane_axis inner) {
    if (inner.to != bytes && outer.to == bytes && outer.count > 1) {
        tw_plane_axis contiguous = outer;
        outer = inner;
        inner = contiguous;
    }
    if (inner.to == bytes && inner.from == bytes) {
        for (long row = 0; row < outer.count; row++)
            memmove(to + row * outer.to, from + row * outer.from, (size_t)(inner.count * bytes));
        return;
    }
    if (inner.to == bytes && !inner.from && inner.count * bytes >= routines->vector_bytes) {
        for (long row = 0; row < outer.count; row++)
            routines->fill(to + row * outer.to, inner.count * bytes, repeated(from + row * outer.from, bytes));
        return;
    }
    tw_transposer by = routines->transposers[tw_log2(bytes)];
    if (tw_min(outer.count, inner.count) < by.side)
        by = tw_portable_routines.transposers[tw_log2(bytes)];
    if (inner.to == bytes && outer.from == bytes && tw_min(outer.count, inner.count) >= by.side) {
        transpose_plane(by, to, from, outer, inner);
        return;
    }
    switch (bytes) {
    case 1: copy_elements(to, from, 1, outer, inner); break;
    case 2: copy_elements(to, from, 2, outer, inner); break;
    case 4: copy_elements(to, from, 4, outer, inner); break;
    default: copy_elements(to, from, 8, outer, inner);
    }
}

void tw_copy_plane(const tw_routines *routines, char *to, const char *from, int bytes, tw_plane_axis outer,
                   tw_plane_axis inner) {
    copy_plane(routines, to, from, bytes, outer, inner);
}

static tw_plane_axis in_bytes(const tw_cpu_axis *axis, int bytes) {
    return (tw_plane_axis){axis->end - axis->begin, axis->to * bytes, axis->from * bytes};
}

/* `others` has a bit for each axis that is still to be looped over. */
static void copy_planes(const tw_routines *routines, char *to, const char *from, int bytes, const tw_cpu_axis *axes,
                        unsigned others, const tw_cpu_axis *outer, const tw_cpu_axis *inner) {
    if (!others) {
        copy_plane(routines, to, from, bytes, in_bytes(outer, bytes), in_bytes(inner, bytes));
        return;
    }
    tw_plane_axis axis = in_bytes(&axes[__builtin_ctz(others)], bytes);
    for (long index = 0; index < axis.count; index++)
        copy_planes(routines, to + index * axis.to, from + index * axis.from, bytes, axes, others & (others - 1), outer,
                    inner);
}

/* Takes the last of the `preferred` axes out of `remaining`, or else the last of any. */
static const tw_cpu_axis *take_axis(const tw_cpu_axis *axes, unsigned *remaining, unsigned preferred) {
    static const tw_cpu_axis single = {.end = 1};
    unsigned candidates = *remaining & preferred ? *remaining & preferred : *remaining;
    if (!candidates)
        return &single;
    int index = 31 - __builtin_clz(candidates);
    *remaining &= ~(1u << index);
    return &axes[index];
}

/* The axes are read where they lie. Moving a structure that was just written would stall until every earlier store had
 * reached the cache, which costs more than a short row's copy. */
void tw_copy_tile(const tw_routines *routines, char *to, const char *from, int bytes, int rank,
                  const tw_cpu_axis *axes) {
    unsigned remaining = 0, contiguous = 0;
    for (int index = 0; index < rank; index++) {
        tw_plane_axis axis = in_bytes(&axes[index], bytes);
        if (axis.count <= 0)
            return;
        to += axes[index].begin * axis.to;
        from += axes[index].begin * axis.from;
        remaining |= (unsigned)(axis.count > 1) << index;
        contiguous |= (unsigned)(axis.to == bytes || axis.from == bytes) << index;
    }
    const tw_cpu_axis *inner = take_axis(axes, &remaining, contiguous),
                      *outer = take_axis(axes, &remaining, contiguous);
    copy_planes(routines, to, from, bytes, axes, remaining, outer, inner);
}
