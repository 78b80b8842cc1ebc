/* tensor_map.h: the descriptors through which TMA copies views. */
#ifndef TW_GPU_TENSOR_MAP_H
#define TW_GPU_TENSOR_MAP_H

#include "analysis/facts.h"
#include "ir/emit.h"

enum { TW_MAX_TENSOR_MAPS = 16, TW_MAX_STRIDE_FACTORS = 4, TW_TMA_STRIDE_LIMIT = 1 << 24 /* elements */ };

/* A map describes no particular tensor, only a box and a row stride: the kernel passes the distance from a fixed
 * anchor, modulo 2^64, as two further coordinates. So a map changes only when the stride does. In the terms of
 * cuTensorMapEncodeTiled, with unsigned elements of `element_bytes`, unit element strides and no interleaving:
 *
 *     address     the anchor
 *     extents     extents[0], extents[1], 2^30, 2^30
 *     strides     the row stride in bytes, 16, 2^34
 *     box         box[0], box[1], 1, 1
 *
 * The row stride is `stride_bytes` times the integer arguments that `stride_factors` lists by parameter index. */
typedef struct tw_tensor_map {
    int element_bytes;
    int swizzle_bytes; /* 0, 32, 64 or 128 */
    int extents[2], box[2];
    int64_t stride_bytes;
    int stride_factor_count, stride_factors[TW_MAX_STRIDE_FACTORS];
} tw_tensor_map;

/* The last axis of a coalesced view, other than the contiguous one, whose extent is not 1; or -1. */
int tw_row_axis(const tw_op *view);
/* False if no map can describe the view. It zeroes the padding, so that maps can be compared as bytes. */
bool tw_describe_tensor_map(const tw_op *view, tw_tensor_map *map);
/* Whether the rows are known to lie a multiple of 16 bytes apart. */
bool tw_rows_are_aligned(const tw_facts *facts, const tw_op *view);
/* `test`, and whatever else must hold at run time for TMA to copy the view. */
tw_value *tw_build_tma_test(tw_cursor *cursor, const tw_facts *facts, tw_value *test, const tw_op *copy);

#endif
