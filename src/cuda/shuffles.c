/* shuffles.c: conversions within a warp, by the steps of gpu/transfer.h. */
#include "cuda/emitter.h"
#include "gpu/transfer.h"

tw_register tw_shuffle_lanes(tw_emitter *self, int width, const char *mode, tw_register value, const char *lane) {
    tw_ptx *ptx = self->ptx;
    if (width == 32)
        return tw_compute(ptx, 32, "shfl.sync.%s.b32 %s, %s, %d, 0xffffffff", mode, value, lane,
                          mode[0] == 'u' ? 0 : 31);
    if (width == 1)
        return tw_compute(ptx, 1, "setp.ne.u32 %s, 0",
                          tw_shuffle_lanes(self, 32, mode, tw_choose(ptx, 32, value, "1", "0"), lane));
    if (width < 32)
        return tw_compute(ptx, 16, "cvt.u16.u32 %s",
                          tw_shuffle_lanes(self, 32, mode, tw_compute(ptx, 32, "cvt.u32.u16 %s", value), lane));
    tw_register halves[2];
    tw_unpack(ptx, value, halves, 2, 32);
    for (int half = 0; half < 2; half++)
        halves[half] = tw_shuffle_lanes(self, 32, mode, halves[half], lane);
    return tw_pack(ptx, halves, 2, 32);
}

/* Each thread keeps the half that its own bit names. If that evicts an index bit, it trades the other half for its
 * partner's. */
static tw_tile take_step(tw_emitter *self, const tw_tile *tile, const tw_layout *layout, tw_shuffle_step step) {
    tw_ptx *ptx = self->ptx;
    tw_tile next = tw_empty_tile(self, layout, tile->width);
    tw_register is_set = tw_compute(ptx, 1, "setp.ne.u32 %s, 0", tw_thread_bits(self, layout, step.index_bit));
    TW_EACH_SUBSET (index, tile->register_mask & ~step.index_bit) {
        tw_register low = *tw_element(tile, index), high = *tw_element(tile, index | step.index_bit);
        if (!step.evicted) {
            *tw_element(&next, index) = tw_choose(ptx, tile->width, is_set, high, low);
            continue;
        }
        tw_register received =
            tw_shuffle_lanes(self, tile->width, "bfly", tw_choose(ptx, tile->width, is_set, low, high),
                             tw_format(self->arena, "%d", 1 << step.thread_bit));
        *tw_element(&next, index) = tw_choose(ptx, tile->width, is_set, received, low);
        *tw_element(&next, index | step.evicted) = tw_choose(ptx, tile->width, is_set, high, received);
    }
    return next;
}

static tw_tile fetch_from_lanes(tw_emitter *self, const tw_tile *tile, const tw_layout *layout) {
    tw_bit_map lane_of = {0};
    for (int lane = 0; lane < TW_LANE_BITS; lane++)
        if (tile->layout.thread[lane])
            lane_of.image[__builtin_ctz(tile->layout.thread[lane])] = 1U << lane;
    tw_layout sources = tw_map_layout(&lane_of, layout);
    tw_register own = tw_thread_sum(self, sources.thread);
    tw_tile next = tw_empty_tile(self, layout, tile->width);
    TW_EACH_SUBSET (index, next.register_mask) {
        uint32_t lane = tw_map_index(&lane_of, index);
        *tw_element(&next, index) =
            tw_shuffle_lanes(self, tile->width, "idx", *tw_element(tile, index),
                             lane ? tw_compute(self->ptx, 32, "xor.b32 %s, %u", own, lane) : own);
    }
    return next;
}

void tw_emit_convert_op(tw_emitter *self, const tw_op *op) {
    tw_tile tile = tw_tile_of(self, op->operands[0]),
            result = tw_empty_tile(self, &op->results[0]->place->layout, tile.width);
    TW_CHECK(self->arena, tw_can_shuffle(&tile.layout, &result.layout, TW_LANE_BITS));
    uint32_t packed = tw_packed_bits(&tile.layout, &result.layout, tile.width);
    tw_layout from = tw_keep_bits(&tile.layout, ~packed), to = tw_keep_bits(&result.layout, ~packed);
    tw_tile words = tw_empty_tile(self, &from, tile.width << __builtin_popcount(packed));
    int slot = 0;
    TW_EACH_SUBSET (index, tile.register_mask & ~packed)
        words.registers[slot++] = packed ? tw_pack_run(self, &tile, index, packed).words[0] : *tw_element(&tile, index);
    for (tw_shuffle_step step; tw_next_shuffle_step(&from, &to, TW_LANE_BITS, &step);)
        words = take_step(self, &words, &from, step);
    if (!tw_same_layout(&from, &to))
        words = fetch_from_lanes(self, &words, &to);
    slot = 0;
    TW_EACH_SUBSET (index, result.register_mask & ~packed)
        tw_unpack_run(self, &result, index, packed, &(tw_vector){.count = 1, .words = {words.registers[slot++]}});
    tw_hold(self, op->results[0], result);
}
