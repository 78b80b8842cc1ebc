/* layout.h: which thread holds which element of a tile, and where in shared memory an element lies.
 *
 * Every extent is a power of two, so an element's row-major index is a string of bits, with a field for each axis. A
 * layout is a linear map over GF(2) from the bits of a thread's number to the bits of that index. The bits that no
 * thread bit supplies count the thread's own registers, in ascending order. A 16x8 accumulator has the index bits
 * m3 m2 m1 m0 n2 n1 n0, and the tensor cores want
 *
 *     lane bits 0 to 4  ->  n1 n2 m0 m1 m2          leaving n0 and m3 for four registers.
 *
 * A thread bit that maps to nothing makes copies: the threads that differ only in it hold the same elements. Reshapes
 * keep the bits, transposes permute them, broadcasts and reductions add and drop them; so all of these only rename
 * registers. Shared memory is a second linear map, from index bits to a byte offset, which covers every swizzle.
 */
#ifndef TW_GPU_LAYOUT_H
#define TW_GPU_LAYOUT_H

#include "ir/ir.h"

enum { TW_VECTOR_BYTES = 16 };

/* The threads that share a tile: how many bits number the lanes of a warp, and how many all of them. */
typedef struct tw_threads {
    int lane_bits, bits;
} tw_threads;

/* Every submask of `mask`, ascending from 0. */
#define TW_EACH_SUBSET(subset, mask)                                                   \
    for (uint32_t subset = 0, subset##_more = 1, subset##_all = (mask); subset##_more; \
         subset = (subset - subset##_all) & subset##_all, subset##_more = subset)

static inline uint32_t tw_all_bits(int count) {
    return (1U << count) - 1;
}

static inline uint32_t tw_lowest_bit(uint32_t mask) {
    return mask & -mask;
}

static inline uint32_t tw_highest_bit(uint32_t mask) {
    return mask ? 1U << (31 - __builtin_clz(mask)) : 0;
}

/* The bits of `value` that `mask` picks, moved together; and the reverse. */
uint32_t tw_extract_bits(uint32_t value, uint32_t mask);
uint32_t tw_deposit_bits(uint32_t value, uint32_t mask);

int tw_index_bits(tw_type type);
int tw_axis_shift(tw_type type, int axis);
uint32_t tw_axis_mask(tw_type type, int axis);

uint32_t tw_register_mask(const tw_layout *layout);
int tw_register_count(const tw_layout *layout);
/* The index bits that the thread bits from `first` up to `end` supply. */
uint32_t tw_thread_mask(const tw_layout *layout, int first, int end);
bool tw_same_layout(const tw_layout *first, const tw_layout *second);
/* The bits of a thread's number that only make copies. */
uint32_t tw_copy_bits(const tw_layout *layout, int thread_bits);
/* The register bits that make up a run of at most `run` neighbouring elements along `axis`. */
uint32_t tw_run_mask(tw_type type, int axis, int run, const tw_layout *layout);

/* The low bits of `axis` that a warp can scan by itself: some in registers, some in consecutive lanes, and then more in
 * registers. */
uint32_t tw_warp_scan_mask(const tw_layout *layout, uint32_t axis, int lane_bits);

/* Runs of `vector` elements along `axis` in each thread, and neighbouring runs in neighbouring threads. With `like`,
 * each warp keeps the part of the tile that it has there. */
tw_layout tw_blocked_layout(tw_type type, int axis, int vector, tw_threads threads, const tw_layout *like);
/* The same, but the runs stay whole even if that leaves threads with nothing of their own. */
tw_layout tw_layout_of_runs(tw_type type, int axis, int run, tw_threads threads);
/* The nearest layout in which each `pack` neighbouring elements are neighbouring registers of one thread. A pack that
 * is not a power of two cannot be, and changes nothing. */
tw_layout tw_with_whole_packs(const tw_layout *layout, int pack);
/* The layout of the smaller tile that has only the index bits in `kept`. */
tw_layout tw_keep_bits(const tw_layout *layout, uint32_t kept);

/* The linear part of the map. */
uint32_t tw_map_index(const tw_bit_map *map, uint32_t index);
tw_layout tw_map_layout(const tw_bit_map *map, const tw_layout *layout);
/* For a map that takes bits to distinct bits or to nothing, from an index of `bits`. */
tw_bit_map tw_invert_map(const tw_bit_map *map, int bits);
/* `second` after `first`. */
tw_bit_map tw_compose_maps(const tw_bit_map *first, const tw_bit_map *second);

tw_bit_map tw_identity_map(int bits);
/* From an index of `type` to the index of the element of `source` that is broadcast there. */
tw_bit_map tw_broadcast_map(tw_type type, tw_type source);
tw_bit_map tw_transpose_map(tw_type type, const int32_t *order);
/* Whether `op` only moves bits of the index; if so, `map` leads from its result to its operands. A concatenation's
 * extra bit maps to nothing. */
bool tw_move_map(const tw_op *op, tw_bit_map *map);

/* Offsets that put the elements in order, counting only the index bits in `bits`. */
tw_bit_map tw_row_major_map(uint32_t bits, int element_bytes);
/* The layout in shared memory that TMA writes and tensor cores read: `axis` is contiguous, in panels of up to
 * 128 bytes whose 16-byte chunks are permuted from row to row. */
tw_bit_map tw_swizzled_map(tw_type type, int axis);
int tw_swizzle_span(tw_type type, int axis);

#endif
