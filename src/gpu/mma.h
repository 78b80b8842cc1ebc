/* mma.h: the layouts in which each kind of unit multiplies.
 *
 * A warp's instruction fixes which lanes meet, but not which rows, columns or terms they stand for. Any two column bits
 * may lie in the accumulator's low lanes and any three row bits in the others. Any two bits of K may lie in the
 * factors' low lanes (the "depth lanes"), so long as both factors agree. So one dot's accumulator is the next one's
 * first factor as it stands, whatever the element's size. A warpgroup's instruction reads shared memory in a fixed
 * order, and so has only the usual layout.
 */
#ifndef TW_GPU_MMA_H
#define TW_GPU_MMA_H

#include "gpu/queries.h"

enum { TW_DEPTH_LANES = 2 };

typedef struct tw_mma_layout {
    tw_layout sums;
    int32_t depth_lanes[TW_DEPTH_LANES]; /* each a power of two below K */
} tw_mma_layout;

/* How warps divide the accumulator. The last keeps each row in one warp even if some warps then repeat others' work. */
typedef enum tw_warp_split {
    TW_SPLIT_ROWS,
    TW_SPLIT_EVENLY,
    TW_SPLIT_COLUMNS,
    TW_SPLIT_ONLY_ROWS,
    TW_SPLIT_COUNT
} tw_warp_split;

/* The best unit that can do `dot` on so many warps. */
tw_unit tw_unit_for(const tw_gpu_target *target, const tw_op *dot, int warps);
/* NULL for TW_UNIT_THREAD. */
const tw_matrix_unit *tw_matrix_unit_of(const tw_gpu_target *target, const tw_op *mma);

/* `side` is 0 for the first factor and 1 for the second. */
static inline int tw_depth_axis(const tw_op *mma, int side) {
    return mma->results[0]->type.rank - 1 - side;
}

static inline uint32_t tw_depth_mask(const tw_op *mma, int side) {
    return tw_axis_mask(mma->operands[side]->type, tw_depth_axis(mma, side));
}

static inline int64_t tw_sums_in_thread(const tw_gpu *gpu, const tw_op *mma) {
    return tw_element_count(mma->results[0]->type) >> tw_consumer_threads(gpu).bits;
}

/* From an index of the accumulator to that of the factor's first element that goes into it. */
tw_bit_map tw_factor_projection(const tw_op *mma, int side);

tw_mma_layout tw_usual_mma_layout(const tw_gpu *gpu, const tw_op *mma, tw_warp_split split);
/* The layouts that an op has been given. */
tw_mma_layout tw_mma_layout_of(const tw_op *mma);
bool tw_can_sum_in(const tw_gpu *gpu, const tw_op *mma, const tw_layout *sums);
/* The layout in which the instructions take a factor from registers. */
tw_layout tw_fragment_layout(const tw_gpu_target *target, const tw_op *mma, const tw_mma_layout *layout, int side);

static inline bool tw_takes_registers(const tw_op *mma, int side) {
    return mma->attributes.unit == TW_UNIT_WARP || (mma->attributes.unit == TW_UNIT_WARPGROUP && side == 0);
}

/* How many columns each of a warpgroup's instructions covers. */
int tw_instruction_columns(const tw_gpu *gpu, const tw_op *mma);
/* The axis along which a warpgroup sees a factor with these offsets as contiguous, or -1 if it cannot read it. */
int tw_contiguous_axis(const tw_op *mma, int side, const tw_bit_map *offsets);
/* Whether the unit can read, or reads well, a factor that lies at these offsets. */
bool tw_reads_in_place(const tw_op *mma, int side, const tw_bit_map *offsets);

#endif
