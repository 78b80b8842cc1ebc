/* reduce.c: reductions within a warp, and maps.
 *
 * A reduction removes the index bits of its axis one at a time: those in registers by combining, and those in lanes by
 * shuffling.
 */
#include "cuda/emitter.h"

void tw_apply_region(tw_emitter *self, const tw_op *op, const tw_register *left, const tw_register *right,
                     tw_register *results) {
    const tw_region *region = op->regions[0];
    bool was_divergent = self->is_divergent;
    self->is_divergent = true;
    for (int index = 0; index < op->operand_count; index++) {
        tw_hold_scalar(self, region->arguments.items[index], left[index]);
        if (right)
            tw_hold_scalar(self, region->arguments.items[op->operand_count + index], right[index]);
    }
    tw_emit_region(self, region);
    for (int index = 0; index < op->result_count; index++)
        results[index] = tw_scalar_of(self, region->last->operands[index]);
    self->is_divergent = was_divergent;
}

/* Combine the elements that differ only in `bit`, which is in a register or else in `lane`; the index loses that bit.
 */
static void fold_bit(tw_emitter *self, const tw_op *op, tw_tile *tiles, uint32_t bit, int lane) {
    int count = op->operand_count;
    tw_layout layout = tw_keep_bits(&tiles[0].layout, ~bit);
    tw_tile *folded = TW_NEW(self->arena, tw_tile, count);
    tw_register *left = TW_NEW(self->arena, tw_register, 3 * count), *right = left + count, *results = right + count;
    /* Both lanes must get the same result, whether or not the combiner commutes. */
    tw_register is_upper = NULL;
    if (lane >= 0 && tw_simple_combiner(op) == TW_OPCODE_COUNT)
        is_upper = tw_compute(self->ptx, 1, "setp.ne.u32 %s, 0", tw_thread_bits(self, &tiles[0].layout, bit));
    for (int index = 0; index < count; index++)
        folded[index] = tw_empty_tile(self, &layout, tiles[index].width);
    int slot = 0;
    TW_EACH_SUBSET (position, tiles[0].register_mask & ~bit) {
        for (int index = 0; index < count; index++) {
            int width = tiles[index].width;
            tw_register own = *tw_element(&tiles[index], position), other = *tw_element(&tiles[index], position | bit);
            if (lane >= 0)
                other = tw_shuffle_lanes(self, width, "bfly", own, tw_format(self->arena, "%d", 1 << lane));
            left[index] = is_upper ? tw_choose(self->ptx, width, is_upper, other, own) : own;
            right[index] = is_upper ? tw_choose(self->ptx, width, is_upper, own, other) : other;
        }
        tw_apply_region(self, op, left, right, results);
        for (int index = 0; index < count; index++)
            folded[index].registers[slot] = results[index];
        slot++;
    }
    for (int index = 0; index < count; index++)
        tiles[index] = folded[index];
}

void tw_emit_reduce(tw_emitter *self, const tw_op *op) {
    tw_tile *tiles = tw_operand_tiles(self, op);
    uint32_t axis = tw_axis_mask(op->operands[0]->type, op->attributes.axis);
    for (uint32_t bit; (bit = tw_lowest_bit(axis & tiles[0].register_mask)); axis = tw_extract_bits(axis, ~bit))
        fold_bit(self, op, tiles, bit, -1);
    for (int lane = 0; lane < TW_LANE_BITS; lane++) {
        uint32_t bit = tiles[0].layout.thread[lane] & axis;
        if (bit) {
            fold_bit(self, op, tiles, bit, lane);
            axis = tw_extract_bits(axis, ~bit);
        }
    }
    for (int index = 0; index < op->result_count; index++)
        tw_hold(self, op->results[index], tiles[index]);
}

void tw_emit_map(tw_emitter *self, const tw_op *op) {
    tw_layout layout = tw_working_layout(op);
    tw_tile *tiles = tw_operand_tiles(self, op), *mapped = TW_NEW(self->arena, tw_tile, op->result_count);
    tw_register *operands = TW_NEW(self->arena, tw_register, op->operand_count + op->result_count),
                *results = operands + op->operand_count;
    for (int index = 0; index < op->result_count; index++)
        mapped[index] = tw_empty_tile(self, &layout, tw_element_bits(op->results[index]->type));
    for (int slot = 0; slot < tiles[0].count; slot++) {
        for (int index = 0; index < op->operand_count; index++)
            operands[index] = tiles[index].registers[slot];
        tw_apply_region(self, op, operands, NULL, results);
        for (int index = 0; index < op->result_count; index++)
            mapped[index].registers[slot] = results[index];
    }
    for (int index = 0; index < op->result_count; index++)
        tw_hold(self, op->results[index], mapped[index]);
}
