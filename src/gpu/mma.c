#include "gpu/mma.h"

#include <string.h>

enum { WORD_BYTES = 4, THREAD_COLUMNS = 4 /* that a thread of plain multiply-adds keeps side by side */ };

static int extent_from_end(tw_type type, int position) {
    return type.shape[type.rank - 1 - position];
}

static bool fits(const tw_matrix_unit *unit, const tw_op *dot, int warps) {
    tw_type left = dot->operands[0]->type, type = dot->results[0]->type;
    return unit && warps >= unit->warps && extent_from_end(type, 1) >= unit->rows &&
           extent_from_end(type, 0) >= unit->columns &&
           extent_from_end(left, 0) * tw_element_bytes(left) >= unit->depth_bytes;
}

tw_unit tw_unit_for(const tw_gpu_target *target, const tw_op *dot, int warps) {
    tw_type left = dot->operands[0]->type;
    bool is_exact = left.scalar == TW_I32 || (left.scalar == TW_F32 && dot->attributes.precision == TW_PRECISION_IEEE);
    if (left.scalar == TW_F64)
        return fits(target->double_unit, dot, warps) ? TW_UNIT_WARP : TW_UNIT_THREAD;
    if (is_exact || !fits(target->warp_unit, dot, warps))
        return TW_UNIT_THREAD;
    return left.rank == 2 && fits(target->warpgroup_unit, dot, warps) ? TW_UNIT_WARPGROUP : TW_UNIT_WARP;
}

const tw_matrix_unit *tw_matrix_unit_of(const tw_gpu_target *target, const tw_op *mma) {
    if (mma->attributes.unit == TW_UNIT_WARP)
        return mma->operands[0]->type.scalar == TW_F64 ? target->double_unit : target->warp_unit;
    return mma->attributes.unit == TW_UNIT_WARPGROUP ? target->warpgroup_unit : NULL;
}

tw_bit_map tw_factor_projection(const tw_op *mma, int side) {
    tw_type type = mma->results[0]->type, factor = mma->operands[side]->type;
    uint32_t kept = tw_all_bits(tw_index_bits(type)) & ~tw_axis_mask(type, tw_depth_axis(mma, side));
    tw_bit_map map = {.bits = tw_index_bits(factor)};
    for (int bit = 0; bit < tw_index_bits(type); bit++)
        map.image[bit] = tw_deposit_bits(tw_extract_bits(1U << bit, kept), ~tw_depth_mask(mma, side));
    return map;
}

/* The thread bits that one instruction spans: two neighbouring columns to a lane, then rows across the lanes that are
 * left, and a warp's worth of rows for each further warp. Returns how many. */
static int place_instruction(const tw_gpu_target *target, const tw_op *mma, tw_layout *sums) {
    const tw_matrix_unit *unit = tw_matrix_unit_of(target, mma);
    uint32_t row = (uint32_t)extent_from_end(mma->results[0]->type, 0);
    int count = target->lane_bits + tw_log2(unit->warps);
    for (int bit = 0; bit < count; bit++)
        sums->thread[bit] = bit < unit->column_lane_bits ? 2U << bit
                            : bit < target->lane_bits
                                ? row << (bit - unit->column_lane_bits)
                                : row * (uint32_t)(unit->rows / unit->warps) << (bit - target->lane_bits);
    return count;
}

tw_mma_layout tw_usual_mma_layout(const tw_gpu *gpu, const tw_op *mma, tw_warp_split split) {
    const tw_matrix_unit *unit = tw_matrix_unit_of(gpu->target, mma);
    tw_type type = mma->results[0]->type;
    tw_threads threads = tw_consumer_threads(gpu);
    if (!unit)
        return (tw_mma_layout){.sums = tw_blocked_layout(type, type.rank - 1, THREAD_COLUMNS, threads, NULL)};
    int32_t word = (int32_t)tw_max(WORD_BYTES / tw_element_bytes(mma->operands[0]->type), 1);
    tw_mma_layout layout = {.sums.bits = tw_index_bits(type), .depth_lanes = {word, 2 * word}};
    uint32_t row = (uint32_t)extent_from_end(type, 0), batches = type.rank > 2 ? tw_axis_mask(type, 0) : 0;
    uint32_t rows = tw_axis_mask(type, type.rank - 2) & ~((uint32_t)unit->rows * row - 1);
    uint32_t columns = split == TW_SPLIT_ONLY_ROWS ? 0 : (row - 1) & ~((uint32_t)unit->columns - 1);
    for (int bit = place_instruction(gpu->target, mma, &layout.sums); bit < threads.bits; bit++) {
        bool prefers_rows = split == TW_SPLIT_EVENLY ? __builtin_popcount(rows) + 1 >= __builtin_popcount(columns)
                                                     : split == TW_SPLIT_ROWS;
        uint32_t taken = batches                              ? tw_lowest_bit(batches)
                         : rows && (prefers_rows || !columns) ? tw_lowest_bit(rows)
                                                              : tw_highest_bit(columns);
        layout.sums.thread[bit] = taken;
        batches &= ~taken;
        rows &= ~taken;
        columns &= ~taken;
    }
    return layout;
}

tw_mma_layout tw_mma_layout_of(const tw_op *mma) {
    return (tw_mma_layout){tw_layout_of(mma->results[0]), {mma->attributes.list[0], mma->attributes.list[1]}};
}

bool tw_can_sum_in(const tw_gpu *gpu, const tw_op *mma, const tw_layout *sums) {
    const tw_matrix_unit *unit = tw_matrix_unit_of(gpu->target, mma);
    if (!unit)
        return true;
    tw_type type = mma->results[0]->type;
    uint32_t columns = tw_axis_mask(type, type.rank - 1), rows = tw_axis_mask(type, type.rank - 2);
    uint32_t registers = tw_register_mask(sums);
    for (int lane = 0; lane < gpu->target->lane_bits; lane++)
        if (!(sums->thread[lane] & (lane < unit->column_lane_bits ? columns : rows)))
            return false;
    if (mma->attributes.unit == TW_UNIT_WARP)
        return (registers & columns) && (registers & rows);
    /* Other warpgroups may take whole instructions' rows, or the upper halves of the columns. */
    tw_layout usual = *sums;
    int count = place_instruction(gpu->target, mma, &usual);
    uint32_t others = tw_thread_mask(sums, count, TW_THREAD_BITS), own_columns = columns & ~others;
    return tw_same_layout(&usual, sums) && !(others & rows & ((uint32_t)unit->rows * (columns + 1) - 1)) &&
           tw_is_power_of_two(own_columns + 1) && own_columns + 1 >= (uint32_t)unit->columns;
}

tw_layout tw_fragment_layout(const tw_gpu_target *target, const tw_op *mma, const tw_mma_layout *layout, int side) {
    const tw_matrix_unit *unit = tw_matrix_unit_of(target, mma);
    tw_bit_map projection = tw_factor_projection(mma, side);
    tw_layout fragment = tw_map_layout(&projection, &layout->sums);
    if (!unit)
        return fragment;
    if (side == 1) {
        /* The second factor's columns go across the upper lanes: first the bit that tells a lane's two sums apart. */
        uint32_t pair = tw_lowest_bit(tw_register_mask(&layout->sums));
        for (int lane = target->lane_bits - 1; lane > TW_DEPTH_LANES; lane--)
            fragment.thread[lane] = fragment.thread[lane - TW_DEPTH_LANES - 1];
        fragment.thread[TW_DEPTH_LANES] = tw_map_index(&projection, pair);
    }
    for (int lane = 0; lane < TW_DEPTH_LANES; lane++)
        fragment.thread[lane] = tw_deposit_bits((uint32_t)layout->depth_lanes[lane], tw_depth_mask(mma, side));
    return fragment;
}

/* Two columns take a register in each thread, and one instruction may have half of those that the block leaves it. */
int tw_instruction_columns(const tw_gpu *gpu, const tw_op *mma) {
    const tw_matrix_unit *unit = gpu->target->warpgroup_unit;
    uint32_t columns = tw_register_mask(&mma->results[0]->place->layout) & tw_axis_mask(mma->results[0]->type, 1);
    return (int)tw_min(1 << (__builtin_popcount(columns) + unit->column_lane_bits),
                       tw_min(unit->most_columns, gpu->target->registers >> tw_consumer_threads(gpu).bits));
}

int tw_contiguous_axis(const tw_op *mma, int side, const tw_bit_map *offsets) {
    tw_type type = mma->operands[side]->type;
    /* Only 16-bit factors may lie across K. */
    for (int across = 0; across <= (tw_element_bytes(type) == 2); across++) {
        int axis = tw_depth_axis(mma, side) ^ across;
        tw_bit_map expected = tw_swizzled_map(type, axis);
        if (tw_swizzle_span(type, axis) > TW_VECTOR_BYTES &&
            !memcmp(expected.image, offsets->image, sizeof expected.image))
            return axis;
    }
    return -1;
}

bool tw_reads_in_place(const tw_op *mma, int side, const tw_bit_map *offsets) {
    if (mma->attributes.unit == TW_UNIT_WARPGROUP)
        return tw_contiguous_axis(mma, side, offsets) >= 0;
    /* Lanes of plain multiply-adds differ in their columns, and would all meet in a few banks if K were contiguous. */
    tw_type type = mma->operands[side]->type;
    return mma->attributes.unit == TW_UNIT_WARP || side == 0 || offsets->image[0] == (uint32_t)tw_element_bytes(type) ||
           type.shape[type.rank - 1] == 1;
}
