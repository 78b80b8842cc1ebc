#include "gpu/layout.h"

#include <string.h>

uint32_t tw_extract_bits(uint32_t value, uint32_t mask) {
    uint32_t result = 0;
    for (uint32_t bit = 1; mask; mask &= mask - 1, bit <<= 1)
        result |= value & tw_lowest_bit(mask) ? bit : 0;
    return result;
}

uint32_t tw_deposit_bits(uint32_t value, uint32_t mask) {
    uint32_t result = 0;
    for (; value && mask; mask &= mask - 1, value >>= 1)
        result |= value & 1 ? tw_lowest_bit(mask) : 0;
    return result;
}

int tw_index_bits(tw_type type) {
    return tw_log2(tw_element_count(type));
}

int tw_axis_shift(tw_type type, int axis) {
    int shift = 0;
    for (int later = axis + 1; later < type.rank; later++)
        shift += tw_log2(type.shape[later]);
    return shift;
}

uint32_t tw_axis_mask(tw_type type, int axis) {
    return type.rank ? (uint32_t)(type.shape[axis] - 1) << tw_axis_shift(type, axis) : 0;
}

uint32_t tw_thread_mask(const tw_layout *layout, int first, int end) {
    uint32_t mask = 0;
    for (int bit = first; bit < end; bit++)
        mask |= layout->thread[bit];
    return mask;
}

uint32_t tw_register_mask(const tw_layout *layout) {
    return tw_all_bits(layout->bits) & ~tw_thread_mask(layout, 0, TW_THREAD_BITS);
}

int tw_register_count(const tw_layout *layout) {
    return 1 << __builtin_popcount(tw_register_mask(layout));
}

bool tw_same_layout(const tw_layout *first, const tw_layout *second) {
    return !memcmp(first, second, sizeof *first);
}

uint32_t tw_copy_bits(const tw_layout *layout, int thread_bits) {
    uint32_t copies = 0;
    for (int bit = 0; bit < thread_bits; bit++)
        copies |= layout->thread[bit] ? 0 : 1U << bit;
    return copies;
}

uint32_t tw_run_mask(tw_type type, int axis, int run, const tw_layout *layout) {
    uint32_t along = tw_axis_mask(type, axis), registers = tw_register_mask(layout), mask = 0;
    for (; run > 1 && (tw_lowest_bit(along ^ mask) & registers); run /= 2)
        mask |= tw_lowest_bit(along ^ mask);
    return mask;
}

uint32_t tw_warp_scan_mask(const tw_layout *layout, uint32_t axis, int lane_bits) {
    uint32_t registers = tw_register_mask(layout), rest = axis;
    while (tw_lowest_bit(rest) & registers)
        rest &= rest - 1;
    int lane = 0;
    while (lane < lane_bits && layout->thread[lane] != tw_lowest_bit(rest))
        lane++;
    for (; rest && lane < lane_bits && layout->thread[lane] == tw_lowest_bit(rest); lane++)
        rest &= rest - 1;
    while (tw_lowest_bit(rest) & registers)
        rest &= rest - 1;
    return axis ^ rest;
}

tw_layout tw_blocked_layout(tw_type type, int axis, int vector, tw_threads threads, const tw_layout *like) {
    tw_layout layout = like ? *like : (tw_layout){.bits = tw_index_bits(type)};
    int count = like ? threads.lane_bits : threads.bits;
    uint32_t free = tw_all_bits(layout.bits) & ~tw_thread_mask(&layout, count, TW_THREAD_BITS);
    uint32_t along = tw_axis_mask(type, axis);
    /* A run is cut short rather than leave threads with nothing of their own. */
    for (; vector > 1 && (free & along) && __builtin_popcount(free) > count; vector /= 2)
        free ^= tw_lowest_bit(free & along);
    for (int bit = 0; bit < count; bit++) {
        layout.thread[bit] = tw_lowest_bit(free & along ? free & along : free);
        free ^= layout.thread[bit];
    }
    return layout;
}

tw_layout tw_layout_of_runs(tw_type type, int axis, int run, tw_threads threads) {
    tw_type runs = type;
    runs.shape[axis] /= run;
    tw_layout layout = tw_blocked_layout(runs, axis, 1, threads, NULL);
    layout.bits = tw_index_bits(type);
    for (int bit = 0; bit < threads.bits; bit++)
        layout.thread[bit] = tw_deposit_bits(layout.thread[bit], ~((uint32_t)(run - 1) << tw_axis_shift(type, axis)));
    return layout;
}

tw_layout tw_with_whole_packs(const tw_layout *layout, int pack) {
    uint32_t within = tw_is_power_of_two(pack) ? (uint32_t)pack - 1 : 0, free = tw_register_mask(layout) & ~within;
    tw_layout whole = *layout;
    for (int bit = 0; bit < TW_THREAD_BITS; bit++) {
        if (whole.thread[bit] & within) {
            whole.thread[bit] = tw_lowest_bit(free);
            free ^= whole.thread[bit];
        }
    }
    return whole;
}

tw_layout tw_keep_bits(const tw_layout *layout, uint32_t kept) {
    kept &= tw_all_bits(layout->bits);
    tw_layout smaller = {.bits = __builtin_popcount(kept)};
    for (int bit = 0; bit < TW_THREAD_BITS; bit++)
        smaller.thread[bit] = tw_extract_bits(layout->thread[bit], kept);
    return smaller;
}

uint32_t tw_map_index(const tw_bit_map *map, uint32_t index) {
    uint32_t image = 0;
    for (; index; index &= index - 1)
        image ^= map->image[__builtin_ctz(index)];
    return image;
}

tw_layout tw_map_layout(const tw_bit_map *map, const tw_layout *layout) {
    tw_layout mapped = {.bits = map->bits};
    for (int bit = 0; bit < TW_THREAD_BITS; bit++)
        mapped.thread[bit] = tw_map_index(map, layout->thread[bit]);
    return mapped;
}

tw_bit_map tw_invert_map(const tw_bit_map *map, int bits) {
    tw_bit_map inverse = {.bits = bits};
    for (int bit = 0; bit < bits; bit++)
        if (map->image[bit])
            inverse.image[__builtin_ctz(map->image[bit])] = 1U << bit;
    return inverse;
}

tw_bit_map tw_compose_maps(const tw_bit_map *first, const tw_bit_map *second) {
    tw_bit_map both = {.bits = second->bits, .constant = tw_map_index(second, first->constant) ^ second->constant};
    for (int bit = 0; bit < TW_INDEX_BITS; bit++)
        both.image[bit] = tw_map_index(second, first->image[bit]);
    return both;
}

tw_bit_map tw_identity_map(int bits) {
    tw_bit_map map = {.bits = bits};
    for (int bit = 0; bit < bits; bit++)
        map.image[bit] = 1U << bit;
    return map;
}

/* Send the low `count` bits of an axis of `type` to the bits from `shift` on. */
static void map_axis(tw_bit_map *map, tw_type type, int axis, int count, int shift) {
    for (int bit = 0; bit < count; bit++)
        map->image[tw_axis_shift(type, axis) + bit] = 1U << (shift + bit);
}

tw_bit_map tw_broadcast_map(tw_type type, tw_type source) {
    tw_bit_map map = {.bits = tw_index_bits(source)};
    for (int axis = 0; axis < source.rank; axis++)
        map_axis(&map, type, axis, tw_log2(source.shape[axis]), tw_axis_shift(source, axis));
    return map;
}

tw_bit_map tw_transpose_map(tw_type type, const int32_t *order) {
    tw_type source = type;
    for (int axis = 0; axis < type.rank; axis++)
        source.shape[order[axis]] = type.shape[axis];
    tw_bit_map map = {.bits = tw_index_bits(type)};
    for (int axis = 0; axis < type.rank; axis++)
        map_axis(&map, type, axis, tw_log2(type.shape[axis]), tw_axis_shift(source, order[axis]));
    return map;
}

static bool slice_map(const tw_op *op, tw_bit_map *map) {
    tw_type type = op->results[0]->type, source = op->operands[0]->type;
    *map = (tw_bit_map){.bits = tw_index_bits(source)};
    for (int axis = 0; axis < type.rank; axis++) {
        const tw_value *start = op->operands[1 + axis];
        int64_t step = type.shape[axis] > 1 ? op->attributes.list[axis] : 1;
        if (start->kind != TW_VALUE_CONSTANT || !tw_is_power_of_two(step) ||
            step * type.shape[axis] > source.shape[axis] || (start->bits & (uint64_t)(step * (type.shape[axis] - 1))))
            return false;
        map_axis(map, type, axis, tw_log2(type.shape[axis]), tw_axis_shift(source, axis) + tw_log2(step));
        map->constant |= (uint32_t)start->bits << tw_axis_shift(source, axis);
    }
    return true;
}

bool tw_move_map(const tw_op *op, tw_bit_map *map) {
    switch (op->opcode) {
    case TW_OP_CONCATENATE:
    case TW_OP_BROADCAST: *map = tw_broadcast_map(op->results[0]->type, op->operands[0]->type); return true;
    case TW_OP_RESHAPE: *map = tw_identity_map(tw_index_bits(op->results[0]->type)); return true;
    case TW_OP_TRANSPOSE: *map = tw_transpose_map(op->results[0]->type, op->attributes.list); return true;
    case TW_OP_SLICE: return slice_map(op, map);
    default: return false;
    }
}

tw_bit_map tw_row_major_map(uint32_t bits, int element_bytes) {
    tw_bit_map map = {0};
    for (uint32_t offset = (uint32_t)element_bytes; bits; bits &= bits - 1, offset *= 2)
        map.image[__builtin_ctz(bits)] = offset;
    return map;
}

int tw_swizzle_span(tw_type type, int axis) {
    return (int)tw_min((int64_t)type.shape[axis] * tw_element_bytes(type), 128);
}

tw_bit_map tw_swizzled_map(tw_type type, int axis) {
    uint32_t span = (uint32_t)tw_swizzle_span(type, axis), offset = (uint32_t)tw_element_bytes(type);
    uint32_t along = tw_axis_mask(type, axis), across = tw_all_bits(tw_index_bits(type)) & ~along;
    tw_bit_map map = {0};
    for (; along | across; offset *= 2) {
        uint32_t *from = offset < span || !across ? &along : &across;
        map.image[__builtin_ctz(*from)] = offset ^ (offset >> 3 & (span - 1) & ~15U);
        *from &= *from - 1;
    }
    return map;
}
