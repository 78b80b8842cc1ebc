/* scan.c: inclusive scans.
 *
 * The lowest bits of the axis that lie in registers, and the next that lie in consecutive lanes, make blocks that a
 * warp scans by itself. The blocks' totals are a smaller tile, scanned the same way, and each block then takes in the
 * total before it. A reverse scan mirrors every position.
 */
#include "cuda/generator.h"

typedef struct scanner {
    tw_generator *generator;
    const tw_op *op;
    int count; /* of operands */
    bool reverse;
} scanner;

static tw_tile *copy_tiles(const scanner *self, const tw_tile *tiles, uint32_t dropped, uint32_t at) {
    tw_tile *copies = TW_NEW(self->generator->arena, tw_tile, self->count);
    tw_layout layout = tw_keep_bits(&tiles[0].layout, ~dropped);
    for (int index = 0; index < self->count; index++) {
        copies[index] = tw_empty_tile(self->generator, &layout, tiles[index].width);
        int slot = 0;
        TW_EACH_SUBSET (position, tiles[0].register_mask & ~dropped)
            copies[index].registers[slot++] = *tw_element(&tiles[index], position | at);
    }
    return copies;
}

/* tiles[position] = combine(earlier[source], tiles[position]), in the threads where `condition` holds. */
static void take_in(const scanner *self, tw_tile *tiles, uint32_t position, const tw_tile *earlier, uint32_t source,
                    tw_register condition) {
    tw_register *left = TW_NEW(self->generator->arena, tw_register, 3 * self->count), *right = left + self->count,
                *results = right + self->count;
    for (int index = 0; index < self->count; index++) {
        left[index] = *tw_element(&earlier[index], source);
        right[index] = *tw_element(&tiles[index], position);
    }
    tw_ptx *ptx = self->generator->ptx;
    if (!condition || tw_is_safe_on_any_input(self->op->regions[0])) {
        tw_apply_region(self->generator, self->op, left, right, results);
        for (int index = 0; index < self->count; index++)
            *tw_element(&tiles[index], position) =
                tw_choose(ptx, tiles[index].width, condition, results[index], right[index]);
        return;
    }
    /* Where there is no earlier element the left operand is arbitrary, and this combiner might hang on it. */
    for (int index = 0; index < self->count; index++)
        *tw_element(&tiles[index], position) =
            tw_compute(ptx, tiles[index].width, "mov.%s %s", tw_bits_type(tiles[index].width), right[index]);
    int done = tw_skip_unless(ptx, condition), outer = tw_open_scope(self->generator);
    tw_apply_region(self->generator, self->op, left, right, results);
    for (int index = 0; index < self->count; index++)
        tw_move(ptx, tiles[index].width, *tw_element(&tiles[index], position), results[index]);
    tw_close_scope(self->generator, outer);
    tw_place_label(ptx, done);
}

static tw_tile *shuffled(const scanner *self, const tw_tile *tiles, const char *mode, const char *lane) {
    tw_tile *copies = copy_tiles(self, tiles, 0, 0);
    for (int index = 0; index < self->count; index++)
        for (int slot = 0; slot < copies[index].count; slot++)
            copies[index].registers[slot] =
                tw_exchange(self->generator, copies[index].width, mode, copies[index].registers[slot], lane);
    return copies;
}

/* This thread's place, in the order of the scan, under the thread bits of `mask`. */
static tw_register place_in(const scanner *self, const tw_layout *layout, uint32_t mask) {
    tw_register place = tw_thread_bits(self->generator, layout, mask);
    return self->reverse ? tw_compute(self->generator->ptx, 32, "xor.b32 %s, %u", place, tw_extract_bits(mask, mask))
                         : place;
}

static void scan_registers(const scanner *self, tw_tile *tiles, uint32_t run) {
    uint32_t mirror = self->reverse ? run : 0;
    TW_EACH_SUBSET (position, tiles[0].register_mask)
        if (position & run)
            take_in(self, tiles, position ^ mirror, tiles, (position - tw_lowest_bit(run)) ^ mirror, NULL);
}

/* `totals` has one element for each `run` of `tiles`; its bits `across` lie in the lanes from `lane` on. Returns the
 * totals of whole blocks, in every lane. */
static tw_tile *scan_lanes(const scanner *self, tw_tile *tiles, uint32_t run, tw_tile *totals, uint32_t across,
                           int lane) {
    tw_generator *generator = self->generator;
    const char *mode = self->reverse ? "down" : "up";
    int length = 1 << __builtin_popcount(across);
    tw_register place = place_in(self, &totals[0].layout, across);
    for (int distance = 1; distance < length; distance *= 2) {
        tw_tile *earlier = shuffled(self, totals, mode, tw_format(generator->arena, "%d", distance << lane));
        tw_register exists = tw_compute(generator->ptx, 1, "setp.ge.u32 %s, %d", place, distance);
        TW_EACH_SUBSET (position, totals[0].register_mask)
            take_in(self, totals, position, earlier, position, exists);
    }
    if (run) {
        tw_tile *earlier = shuffled(self, totals, mode, tw_format(generator->arena, "%d", 1 << lane));
        tw_register exists = tw_compute(generator->ptx, 1, "setp.ne.u32 %s, 0", place);
        TW_EACH_SUBSET (position, tiles[0].register_mask)
            take_in(self, tiles, position, earlier, tw_extract_bits(position, ~run), exists);
    }
    for (int index = 0; index < self->count && !run; index++)
        tiles[index] = totals[index];
    uint32_t lanes = (uint32_t)(length - 1) << lane;
    tw_register last = tw_compute(generator->ptx, 32, "%s.b32 %s, %u", self->reverse ? "and" : "or", generator->thread,
                                  self->reverse ? ~lanes : lanes);
    return copy_tiles(self, shuffled(self, totals, "idx", last), across, 0);
}

/* For each element of a tile in `layout`, the element of `scanned` that comes before it along `axis`. */
static tw_tile *predecessors(const scanner *self, const tw_tile *scanned, const tw_layout *layout, uint32_t axis) {
    tw_generator *generator = self->generator;
    tw_tile *found = TW_NEW(generator->arena, tw_tile, self->count), indices = tw_empty_tile(generator, layout, 32);
    int step = self->reverse ? (int)tw_lowest_bit(axis) : -(int)tw_lowest_bit(axis);
    bool is_local = tw_same_layout(&scanned[0].layout, layout) && !(axis & ~indices.register_mask);
    tw_register own = is_local ? NULL : tw_thread_sum(generator, layout->thread);
    TW_EACH_SUBSET (position, is_local ? 0 : indices.register_mask)
        if (own)
            *tw_element(&indices, position) =
                tw_compute(generator->ptx, 32, "add.s32 %s, %d", own, (int)position + step);
    for (int index = 0; index < self->count; index++) {
        if (!is_local) {
            found[index] = tw_look_up(generator, &scanned[index], &indices);
            continue;
        }
        found[index] = tw_empty_tile(generator, layout, scanned[index].width);
        TW_EACH_SUBSET (position, indices.register_mask)
            *tw_element(&found[index], position) = *tw_element(&scanned[index], position + (uint32_t)step);
    }
    return found;
}

static tw_tile *scan(const scanner *self, const tw_tile *operands, uint32_t axis);

static void take_in_blocks(const scanner *self, tw_tile *tiles, const tw_tile *totals, uint32_t block, uint32_t axis) {
    uint32_t upper = axis & ~block, smaller_axis = tw_extract_bits(upper, ~block), first = self->reverse ? upper : 0;
    tw_tile *earlier = predecessors(self, scan(self, totals, smaller_axis), &totals[0].layout, smaller_axis);
    uint32_t in_threads = upper & ~tiles[0].register_mask;
    tw_register is_later = in_threads ? tw_compute(self->generator->ptx, 1, "setp.ne.u32 %s, 0",
                                                   place_in(self, &tiles[0].layout, in_threads))
                                      : NULL;
    TW_EACH_SUBSET (position, tiles[0].register_mask) {
        bool may_be_first = !((position ^ first) & upper & tiles[0].register_mask);
        if (!may_be_first || is_later)
            take_in(self, tiles, position, earlier, tw_extract_bits(position, ~block), may_be_first ? is_later : NULL);
    }
}

/* The result may have another layout than the operands. */
static tw_tile *scan(const scanner *self, const tw_tile *operands, uint32_t axis) {
    tw_tile *tiles = copy_tiles(self, operands, 0, 0);
    if (tw_lowest_bit(axis) & tw_thread_mask(&tiles[0].layout, TW_LANE_BITS, TW_THREAD_BITS)) {
        tw_layout layout = {.bits = tiles[0].layout.bits};
        uint32_t free = (1U << layout.bits) - 1;
        for (int bit = 0; bit < self->generator->thread_bits; free ^= layout.thread[bit++])
            layout.thread[bit] = tw_lowest_bit(free & axis ? free & axis : free);
        for (int index = 0; index < self->count; index++)
            tiles[index] = tw_convert(self->generator, &tiles[index], &layout);
    }
    uint32_t run = 0, across = 0;
    while (tw_lowest_bit(axis ^ run) & tiles[0].register_mask)
        run |= tw_lowest_bit(axis ^ run);
    int lane = 0;
    while (lane < TW_LANE_BITS && tiles[0].layout.thread[lane] != tw_lowest_bit(axis ^ run))
        lane++;
    for (int next = lane; next < TW_LANE_BITS && tiles[0].layout.thread[next] == tw_lowest_bit(axis ^ run ^ across);
         next++)
        across |= tiles[0].layout.thread[next];
    scan_registers(self, tiles, run);
    tw_tile *totals = copy_tiles(self, tiles, run, self->reverse ? 0 : run);
    if (across)
        totals = scan_lanes(self, tiles, run, totals, tw_extract_bits(across, ~run), lane);
    if (axis != (run | across))
        take_in_blocks(self, tiles, totals, run | across, axis);
    return tiles;
}

void tw_emit_scan(tw_generator *self, const tw_op *op) {
    scanner state = {self, op, op->operand_count, op->attributes.reverse};
    tw_layout layout = tw_layout_of(self, op->results[0]);
    tw_tile *tiles =
        scan(&state, tw_fetch_operands(self, op, &layout), tw_axis_mask(op->results[0]->type, op->attributes.axis));
    for (int index = 0; index < op->result_count; index++)
        tw_hold(self, op->results[index], tiles[index]);
}
