/* costs.c: a multiprocessor issues four warps' instructions a cycle, but makes only one pass over shared memory or the
 * L1 cache, and a shuffle takes such a pass too. So data that moves costs several times as much as arithmetic. */
#include "gpu/costs.h"

#include <stdlib.h>

#include "gpu/occupancy.h"
#include "gpu/transfer.h"

enum {
    WAVEFRONT = 3, /* one pass over the banks */
    SHUFFLE = 4,
    GLOBAL_ACCESS = 4,
    CACHE_LINE = 2,     /* each that a warp's access touches */
    PARTIAL_SECTOR = 2, /* each that a store writes only part of */
    ATOMIC = 8,         /* each that a lane sends */
    ADDRESSING = 6,     /* to work out where a thread's share of a buffer lies */
    WARP_BARRIER = 10,
    BARRIER = 40,
    EXPOSED_BARRIER = 200,
    FEW_BLOCKS = 2,
    REALIGNMENT = 16,     /* the shifts for one 16-byte run */
    MOST_KEPT_WORDS = 32, /* of a factor that stays in registers throughout a loop */
    SECTOR_BYTES = 32,
    QUARTERS = 4
};

/* A barrier keeps a block's warps in step, so that one's arithmetic no longer overlaps another's dots. That costs
 * little while other blocks fill the tensor cores. */
tw_pricing tw_start_pricing(const tw_gpu *gpu) {
    int registers = tw_estimate_registers(gpu, NULL);
    bool has_warp_dots = false;
    TW_WALK (op, gpu->function->body)
        has_warp_dots |= tw_is_mma(op) && op->attributes.unit == TW_UNIT_WARP;
    bool is_exposed = has_warp_dots && tw_blocks_by_registers(gpu, registers) <= FEW_BLOCKS;
    return (tw_pricing){.gpu = gpu,
                        .threads = tw_consumer_threads(gpu),
                        .barrier = is_exposed ? EXPOSED_BARRIER : BARRIER,
                        .is_out_of_registers = registers >= gpu->target->thread_registers};
}

static int64_t words_in(int64_t count, int width) {
    return (count * tw_max(width, 8) + 31) / 32;
}

int tw_element_cost(const tw_op *op) {
    int width = op->result_count ? tw_element_bits(op->results[0]->type) : 32;
    switch (op->opcode) {
    case TW_OP_HINT:
    case TW_OP_BITCAST: return 0;
    case TW_OP_EXP:
    case TW_OP_EXP2:
    case TW_OP_SQRT:
    case TW_OP_RSQRT: return 4 * QUARTERS;
    case TW_OP_DIV:
    case TW_OP_REM: return 8 * QUARTERS;
    case TW_OP_DIV_RN:
    case TW_OP_SQRT_RN:
    case TW_OP_LOG:
    case TW_OP_LOG2:
    case TW_OP_SIN:
    case TW_OP_COS:
    case TW_OP_TANH:
    case TW_OP_ERF:
    case TW_OP_CALL:
    case TW_OP_MAP: return 20 * QUARTERS;
    default: return width == 64 ? 2 * QUARTERS : width == 16 ? QUARTERS / 2 : QUARTERS;
    }
}

/* ---- Shared memory and shuffles ---- */

static int64_t transfer_cost(const tw_pricing *self, const tw_transfer *how, const tw_layout *layout, int width) {
    return (int64_t)(tw_register_count(layout) >> how->bit_count) *
           (1 + WAVEFRONT * tw_wavefronts(how, width, self->threads.lane_bits));
}

static int64_t shared_cost(const tw_pricing *self, const tw_bit_map *offsets, const tw_layout *layout, int width,
                           bool is_store) {
    bool with_matrices = !is_store || self->gpu->target->has_matrix_stores;
    tw_transfer how = tw_plan_transfer(offsets, layout, width, 0, with_matrices, (tw_word_order){0});
    return transfer_cost(self, &how, layout, width);
}

/* Of the barrier between a write in one layout and a read in the other. */
static int barrier_cost(const tw_pricing *self, const tw_layout *from, const tw_layout *to) {
    for (int bit = self->threads.lane_bits; bit < self->threads.bits; bit++)
        if (!from->thread[bit] || from->thread[bit] != to->thread[bit])
            return self->barrier;
    return WARP_BARRIER;
}

static int64_t exchange_cost(const tw_pricing *self, const tw_layout *from, const tw_layout *to, int width) {
    int64_t written = tw_register_count(from), read = tw_register_count(to);
    /* The reader gets vectors. The writer gets them only along the registers that the two have in common. */
    int64_t vector = tw_min(1 << __builtin_popcount(tw_register_mask(from) & tw_register_mask(to)),
                            8 * TW_VECTOR_BYTES / tw_max(width, 8));
    int64_t stores = written / vector;
    return stores + WAVEFRONT * (tw_max(stores, words_in(written, width)) + words_in(read, width)) +
           words_in(read, width) / 4 + 2 * ADDRESSING + barrier_cost(self, from, to);
}

static int64_t shuffle_cost(const tw_pricing *self, const tw_layout *from, const tw_layout *to, int width) {
    int packed = __builtin_popcount(tw_packed_bits(from, to, width)), each = width == 64 || width == 1 ? 2 : 1;
    int64_t cost = 0;
    tw_layout current = *from;
    for (tw_shuffle_step step; tw_next_shuffle_step(&current, to, self->threads.lane_bits, &step);) {
        int64_t words = (int64_t)each * tw_register_count(&current) >> packed;
        cost += 2 + (step.evicted ? words / 2 * (SHUFFLE + 3) : words);
    }
    if (!tw_same_layout(&current, to))
        cost += ADDRESSING + SHUFFLE * ((int64_t)each * tw_register_count(to) >> packed);
    return cost;
}

bool tw_prefers_shuffles(const tw_pricing *self, const tw_layout *from, const tw_layout *to, int width) {
    return tw_can_shuffle(from, to, self->threads.lane_bits) &&
           shuffle_cost(self, from, to, width) <= exchange_cost(self, from, to, width);
}

int64_t tw_conversion_cost(const tw_pricing *self, const tw_layout *from, const tw_layout *to, int width) {
    if (tw_same_layout(from, to))
        return 0;
    int64_t cost = exchange_cost(self, from, to, width);
    return tw_can_shuffle(from, to, self->threads.lane_bits) ? tw_min(cost, shuffle_cost(self, from, to, width)) : cost;
}

/* ---- Global memory ---- */

static const tw_steps *steps_of(const tw_pricing *self, const tw_op *view) {
    return view->attributes.byte_offsets ? NULL : self->steps[view->operands[TW_VIEW_OFFSETS]->id];
}

/* How many bytes apart the elements lie that differ in this index bit. What is unknown counts as far, except along the
 * coalesced axis of a gather or a matrix, whose neighbours are often near in memory too. */
static int64_t distance_of(const tw_pricing *self, const tw_op *op, const tw_view *view, uint32_t bit) {
    int axis = view->type.rank - 1;
    while (!(tw_axis_mask(view->type, axis) & bit))
        axis--;
    int64_t step = (int64_t)tw_extract_bits(bit, tw_axis_mask(view->type, axis)) * tw_element_bytes(view->type);
    bool is_gathered = view->offsets->type.rank && view->offsets->type.shape[axis] > 1;
    const tw_steps *steps = is_gathered ? steps_of(self, op) : NULL;
    if (steps && tw_is_integer_constant(view->stride[axis], 0)) {
        tw_bit_map map = tw_broadcast_map(view->type, view->offsets->type);
        int64_t elements = steps->by_bit[__builtin_ctz(tw_map_index(&map, bit))];
        return elements > TW_LINE_BYTES || elements < -TW_LINE_BYTES ? TW_LINE_BYTES
                                                                     : llabs(elements) * tw_element_bytes(view->type);
    }
    if (is_gathered || view->stride[axis]->kind != TW_VALUE_CONSTANT)
        return (is_gathered || view->type.rank > 1) && axis == op->attributes.axis ? step : TW_LINE_BYTES;
    int64_t stride = tw_constant_integer(view->stride[axis]);
    return stride > TW_LINE_BYTES || stride < -TW_LINE_BYTES ? TW_LINE_BYTES : step * (stride < 0 ? -stride : stride);
}

static int64_t access_cost(const tw_pricing *self, const tw_op *op, const tw_layout *layout) {
    tw_view view = tw_view_of(op);
    int bytes = tw_element_bytes(view.type);
    bool realigns = tw_realigns_in(op, layout), is_atomic = op->opcode == TW_OP_VIEW_ATOMIC;
    int length =
        realigns ? TW_VECTOR_BYTES / bytes : 1 << __builtin_popcount(tw_vector_mask(op, op->attributes.vector, layout));
    int64_t lanes = 1, lines = 1, sectors = 1;
    for (int lane = 0; lane < self->threads.lane_bits; lane++) {
        int64_t distance = layout->thread[lane] ? distance_of(self, op, &view, layout->thread[lane]) : 0;
        lanes *= distance ? 2 : 1;
        lines *= distance >= TW_LINE_BYTES ? 2 : 1;
        sectors *= distance >= SECTOR_BYTES ? 2 : 1;
    }
    int64_t each = GLOBAL_ACCESS + CACHE_LINE * lines;
    if (realigns)
        each = 2 * each + REALIGNMENT;
    if (tw_op_has(op, TW_OP_WRITES) && lanes * length * bytes < sectors * SECTOR_BYTES)
        each += PARTIAL_SECTOR * sectors;
    /* An atomic on less than a word is a loop of compare-and-swap. */
    if (is_atomic)
        each += ATOMIC * (length * bytes < 4 ? 8 * lanes : sectors);
    /* The assembler makes one load of those that plainly have the same address. */
    int64_t count = tw_register_count(layout) / length;
    for (uint32_t rest = tw_register_mask(layout); rest && steps_of(self, op) && op->opcode == TW_OP_VIEW_LOAD;
         rest &= rest - 1)
        count = distance_of(self, op, &view, tw_lowest_bit(rest)) ? count : (count + 1) / 2;
    return each * count;
}

/* ---- Collectives ---- */

static int64_t reduce_cost(const tw_pricing *self, const tw_op *op, const tw_layout *layout) {
    uint32_t axis = tw_axis_mask(op->operands[0]->type, op->attributes.axis);
    int64_t results = 1 << __builtin_popcount(tw_register_mask(layout) & ~axis);
    int lanes = __builtin_popcount(axis & tw_thread_mask(layout, 0, self->threads.lane_bits));
    int warps = __builtin_popcount(axis & tw_thread_mask(layout, self->threads.lane_bits, TW_THREAD_BITS));
    int64_t cost = tw_register_count(layout) + results * lanes * (SHUFFLE + 1);
    if (warps)
        cost += self->barrier + 2 * ADDRESSING +
                results * (WAVEFRONT + (WAVEFRONT + 1) * tw_min(1 << warps, 1 + 2 * warps));
    return cost * op->operand_count;
}

static int64_t scan_cost(const tw_pricing *self, const tw_op *op, const tw_layout *layout) {
    uint32_t axis = tw_axis_mask(op->operands[0]->type, op->attributes.axis);
    uint32_t run = tw_run_mask(op->operands[0]->type, op->attributes.axis, 1 << layout->bits, layout);
    int64_t registers = tw_register_count(layout), runs = registers >> __builtin_popcount(run);
    int lanes = __builtin_popcount(axis & tw_thread_mask(layout, 0, self->threads.lane_bits));
    int64_t cost = registers + (lanes ? registers + runs * (lanes + 2) * (SHUFFLE + 2) : 0);
    if (axis != tw_warp_scan_mask(layout, axis, self->threads.lane_bits))
        cost += 2 * registers + 2 * (self->barrier + 2 * ADDRESSING) + runs * 4 * WAVEFRONT;
    if (tw_lowest_bit(axis) & tw_thread_mask(layout, self->threads.lane_bits, TW_THREAD_BITS))
        cost += registers * (4 * WAVEFRONT + self->threads.lane_bits * (SHUFFLE + 2));
    return cost * op->operand_count;
}

/* Where the layout parts the elements of a pack, the operands must be brought together and the results taken back. */
static int64_t packing_cost(const tw_pricing *self, const tw_op *op, const tw_layout *layout) {
    tw_layout whole = tw_with_whole_packs(layout, op->attributes.pack);
    int64_t cost = 0;
    for (int index = 0; index < op->operand_count; index++)
        cost += tw_conversion_cost(self, layout, &whole, tw_element_bits(op->operands[index]->type));
    for (int index = 0; index < op->result_count; index++)
        cost += tw_conversion_cost(self, &whole, layout, tw_element_bits(op->results[index]->type));
    return cost;
}

int64_t tw_cost_in(const tw_pricing *self, const tw_op *op, const tw_layout *layout) {
    switch (op->opcode) {
    case TW_OP_ASSEMBLY: return packing_cost(self, op, layout);
    case TW_OP_REDUCE: return reduce_cost(self, op, layout);
    case TW_OP_SCAN: return scan_cost(self, op, layout);
    case TW_OP_SHARED_STORE:
    case TW_OP_SHARED_LOAD:
        return shared_cost(self, &op->operands[0]->place->offsets, layout, tw_element_bits(op->operands[0]->type),
                           op->opcode == TW_OP_SHARED_STORE);
    default: return access_cost(self, op, layout);
    }
}

/* ---- Dots ---- */

static int64_t read_cost(const tw_pricing *self, const tw_op *mma, const tw_mma_layout *layout, int side,
                         const tw_bit_map *offsets) {
    tw_layout fragment = tw_fragment_layout(self->gpu->target, mma, layout, side);
    int width = tw_element_bits(mma->operands[side]->type);
    if (mma->attributes.unit == TW_UNIT_WARP) {
        /* An instruction wants neighbours along K in each word, and the first factor's words from two rows in turn.
         * Whatever arrives otherwise is moved once more. */
        tw_word_order order = {.packed = tw_depth_mask(mma, side)};
        tw_transfer how = tw_plan_transfer(offsets, &fragment, width, 0, true, order);
        bool is_packed = width == 32 || (how.bit_count && (how.bits[0] & tw_depth_mask(mma, side)));
        bool is_in_order = how.matrices || side == 1 || width << how.bit_count <= 32;
        return transfer_cost(self, &how, &fragment, width) +
               (is_packed && is_in_order ? 0 : words_in(tw_register_count(&fragment), width));
    }
    if (mma->attributes.unit == TW_UNIT_THREAD) /* many lanes read the same word */
        return words_in(tw_register_count(&fragment), width);
    /* The warps of a warpgroup read the second factor together, once for each instruction's worth of rows. */
    uint32_t rows = tw_register_mask(&layout->sums) & tw_axis_mask(mma->results[0]->type, 0);
    int64_t words = words_in(tw_register_count(&fragment), width);
    return side == 0 ? words : words * (1 << __builtin_popcount(rows)) / 8;
}

int64_t tw_mma_cost(const tw_pricing *self, const tw_op *mma, const tw_mma_layout *layout) {
    const tw_matrix_unit *unit = tw_matrix_unit_of(self->gpu->target, mma);
    tw_type left = mma->operands[0]->type;
    int64_t depth = left.shape[left.rank - 1];
    int64_t cost =
        tw_register_count(&layout->sums) * (unit ? depth * tw_element_bytes(left) / unit->depth_bytes : depth);
    for (int side = 0; side < 2; side++)
        if (tw_is_shared(mma->operands[side]))
            cost += read_cost(self, mma, layout, side, &mma->operands[side]->place->offsets);
    return cost;
}

tw_factor_route tw_route_factor(const tw_pricing *self, const tw_op *mma, const tw_mma_layout *layout, int side,
                                const tw_layout *held, bool is_invariant) {
    tw_type type = mma->operands[side]->type;
    tw_layout fragment = tw_fragment_layout(self->gpu->target, mma, layout, side);
    int width = tw_element_bits(type);
    /* ptxas 13.0 may give a warpgroup dot's registers to other values after it, though the next trip needs them. */
    bool may_keep = mma->attributes.unit != TW_UNIT_WARPGROUP &&
                    words_in(tw_register_count(&fragment), width) <=
                        (self->is_out_of_registers ? MOST_KEPT_WORDS / 2 : MOST_KEPT_WORDS);
    bool takes_registers = tw_takes_registers(mma, side) && (!is_invariant || may_keep);
    if (takes_registers && tw_same_layout(held, &fragment))
        return (tw_factor_route){0};
    tw_factor_route best = {.cost = INT64_MAX / 2};
    int barrier = mma->attributes.unit == TW_UNIT_WARPGROUP ? self->barrier : barrier_cost(self, held, &fragment);
    for (int axis = type.rank - 2; axis < type.rank; axis++) {
        tw_bit_map offsets = tw_swizzled_map(type, axis);
        if (!tw_reads_in_place(mma, side, &offsets))
            continue;
        tw_factor_route route = {true, axis, shared_cost(self, &offsets, held, width, true) + 2 * ADDRESSING + barrier,
                                 read_cost(self, mma, layout, side, &offsets)};
        if (route.cost + route.read_cost < best.cost + best.read_cost)
            best = route;
    }
    /* Fragments that were kept for a whole loop would take registers from it. */
    if (takes_registers && !is_invariant && tw_prefers_shuffles(self, held, &fragment, width) &&
        shuffle_cost(self, held, &fragment, width) <= best.cost + best.read_cost)
        return (tw_factor_route){.cost = shuffle_cost(self, held, &fragment, width)};
    return best;
}

tw_layout tw_natural_factor_layout(const tw_pricing *self, const tw_op *mma, const tw_mma_layout *layout, int side) {
    tw_type type = mma->operands[side]->type;
    if (tw_takes_registers(mma, side))
        return tw_fragment_layout(self->gpu->target, mma, layout, side);
    int axis = mma->attributes.unit == TW_UNIT_THREAD ? type.rank - 1 : tw_depth_axis(mma, side);
    return tw_blocked_layout(type, axis, TW_VECTOR_BYTES / tw_element_bytes(type), self->threads, NULL);
}
