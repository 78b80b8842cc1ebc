/* scan.c: inclusive scans within a warp.
 *
 * The lowest bits of the axis that lie in registers, and the next that lie in consecutive lanes, make blocks. The
 * blocks' totals lie in each thread's registers, where they are scanned too, and each block then takes in the total
 * before it. A reverse scan mirrors every position.
 */
#include "cuda/emitter.h"

typedef struct scanner {
    tw_emitter *emitter;
    const tw_op *op;
    int count; /* of operands */
    bool reverse;
} scanner;

static tw_tile *copy_tiles(const scanner *self, const tw_tile *tiles, uint32_t dropped, uint32_t at) {
    tw_tile *copies = TW_NEW(self->emitter->arena, tw_tile, self->count);
    tw_layout layout = tw_keep_bits(&tiles[0].layout, ~dropped);
    for (int index = 0; index < self->count; index++) {
        copies[index] = tw_empty_tile(self->emitter, &layout, tiles[index].width);
        int slot = 0;
        TW_EACH_SUBSET (position, tiles[0].register_mask & ~dropped)
            copies[index].registers[slot++] = *tw_element(&tiles[index], position | at);
    }
    return copies;
}

/* tiles[position] = combine(earlier[source], tiles[position]), in the threads where `condition` holds. */
static void take_in(const scanner *self, tw_tile *tiles, uint32_t position, const tw_tile *earlier, uint32_t source,
                    tw_register condition) {
    tw_register *left = TW_NEW(self->emitter->arena, tw_register, 3 * self->count), *right = left + self->count,
                *results = right + self->count;
    for (int index = 0; index < self->count; index++) {
        left[index] = *tw_element(&earlier[index], source);
        right[index] = *tw_element(&tiles[index], position);
    }
    tw_ptx *ptx = self->emitter->ptx;
    if (!condition || tw_is_safe_on_any_input(self->op->regions[0])) {
        tw_apply_region(self->emitter, self->op, left, right, results);
        for (int index = 0; index < self->count; index++)
            *tw_element(&tiles[index], position) =
                tw_choose(ptx, tiles[index].width, condition, results[index], right[index]);
        return;
    }
    /* Where there is no earlier element the left operand is arbitrary, and this combiner might hang on it. */
    for (int index = 0; index < self->count; index++)
        *tw_element(&tiles[index], position) =
            tw_compute(ptx, tiles[index].width, "mov.%s %s", tw_bits_type(tiles[index].width), right[index]);
    int done = tw_skip_unless(ptx, condition);
    tw_apply_region(self->emitter, self->op, left, right, results);
    for (int index = 0; index < self->count; index++)
        tw_move(ptx, tiles[index].width, *tw_element(&tiles[index], position), results[index]);
    tw_place_label(ptx, done);
}

static tw_tile *shuffled(const scanner *self, const tw_tile *tiles, const char *mode, const char *lane) {
    tw_tile *copies = copy_tiles(self, tiles, 0, 0);
    for (int index = 0; index < self->count; index++)
        for (int slot = 0; slot < copies[index].count; slot++)
            copies[index].registers[slot] =
                tw_shuffle_lanes(self->emitter, copies[index].width, mode, copies[index].registers[slot], lane);
    return copies;
}

/* This thread's place, in the order of the scan, under the thread bits of `mask`. */
static tw_register place_in(const scanner *self, const tw_layout *layout, uint32_t mask) {
    tw_register place = tw_thread_bits(self->emitter, layout, mask);
    return self->reverse ? tw_compute(self->emitter->ptx, 32, "xor.b32 %s, %u", place, tw_extract_bits(mask, mask))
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
    tw_emitter *emitter = self->emitter;
    const char *mode = self->reverse ? "down" : "up";
    int length = 1 << __builtin_popcount(across);
    tw_register place = place_in(self, &totals[0].layout, across);
    for (int distance = 1; distance < length; distance *= 2) {
        tw_tile *earlier = shuffled(self, totals, mode, tw_format(emitter->arena, "%d", distance << lane));
        tw_register exists = tw_compute(emitter->ptx, 1, "setp.ge.u32 %s, %d", place, distance);
        TW_EACH_SUBSET (position, totals[0].register_mask)
            take_in(self, totals, position, earlier, position, exists);
    }
    if (run) {
        tw_tile *earlier = shuffled(self, totals, mode, tw_format(emitter->arena, "%d", 1 << lane));
        tw_register exists = tw_compute(emitter->ptx, 1, "setp.ne.u32 %s, 0", place);
        TW_EACH_SUBSET (position, tiles[0].register_mask)
            take_in(self, tiles, position, earlier, tw_extract_bits(position, ~run), exists);
    }
    for (int index = 0; index < self->count && !run; index++)
        tiles[index] = totals[index];
    uint32_t lanes = (uint32_t)(length - 1) << lane;
    tw_register last = tw_compute(emitter->ptx, 32, "%s.b32 %s, %u", self->reverse ? "and" : "or", emitter->thread,
                                  self->reverse ? ~lanes : lanes);
    return copy_tiles(self, shuffled(self, totals, "idx", last), across, 0);
}

/* `upper` has the register bits of the axis that count the blocks. */
static void take_in_blocks(const scanner *self, tw_tile *tiles, tw_tile *totals, uint32_t block, uint32_t upper) {
    uint32_t blocks = tw_extract_bits(upper, ~block), step = tw_lowest_bit(blocks);
    scan_registers(self, totals, blocks);
    TW_EACH_SUBSET (position, tiles[0].register_mask) {
        uint32_t own = tw_extract_bits(position, ~block);
        if ((own & blocks) != (self->reverse ? blocks : 0))
            take_in(self, tiles, position, totals, self->reverse ? own + step : own - step, NULL);
    }
}

static void scan(const scanner *self, tw_tile *tiles, uint32_t axis) {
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
        take_in_blocks(self, tiles, totals, run | across, axis ^ run ^ across);
}

void tw_emit_scan(tw_emitter *self, const tw_op *op) {
    scanner state = {self, op, op->operand_count, op->attributes.reverse};
    tw_tile *tiles = copy_tiles(&state, tw_operand_tiles(self, op), 0, 0);
    scan(&state, tiles, tw_axis_mask(op->results[0]->type, op->attributes.axis));
    for (int index = 0; index < op->result_count; index++)
        tw_hold(self, op->results[index], tiles[index]);
}
