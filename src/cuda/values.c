/* values.c: the registers that hold each value, and ops that only give them new names. */
#include <inttypes.h>

#include "cuda/emitter.h"

tw_tile tw_empty_tile(tw_emitter *self, const tw_layout *layout, int width) {
    int count = tw_register_count(layout);
    return (tw_tile){*layout, tw_register_mask(layout), count, width, TW_NEW(self->arena, tw_register, count)};
}

tw_tile tw_fresh_tile(tw_emitter *self, const tw_layout *layout, int width) {
    tw_tile tile = tw_empty_tile(self, layout, width);
    for (int slot = 0; slot < tile.count; slot++)
        tile.registers[slot] = tw_new_register(self->ptx, width);
    return tile;
}

tw_tile tw_registers_for(tw_emitter *self, const tw_value *value) {
    tw_layout layout = tw_is_shared(value) ? (tw_layout){0} : tw_layout_of(value);
    if (!tw_is_shared(value))
        return tw_fresh_tile(self, &layout, tw_element_bits(value->type));
    tw_tile tile = {
        .count = TW_SHARED_REGISTERS, .width = 32, .registers = TW_NEW(self->arena, tw_register, TW_SHARED_REGISTERS)};
    for (int slot = 0; slot < tile.count; slot++)
        tile.registers[slot] = tw_new_register(self->ptx, 32);
    return tile;
}

/* A value does not change once it is made. Only a ring's registers do, and those that a loop carries. */
void tw_hold(tw_emitter *self, const tw_value *value, tw_tile tile) {
    self->tiles[value->id] = tile;
    bool is_made_here = value->op || (value->region && value->region->owner);
    if (tw_is_float(value->type) && !tw_is_shared(value))
        return;
    if (is_made_here && (self->ptx->is_loop_open || tw_defined_by(value, TW_OP_RING_ALLOC)))
        return;
    for (int slot = 0; slot < tile.count; slot++)
        if (tile.registers[slot] && *tile.registers[slot] == '%')
            tw_note_on(self->ptx, tile.registers[slot])->is_invariant = true;
}

void tw_hold_scalar(tw_emitter *self, const tw_value *value, tw_register name) {
    tw_tile tile = tw_empty_tile(self, &(tw_layout){0}, tw_element_bits(value->type));
    tile.registers[0] = name;
    tw_hold(self, value, tile);
}

/* The contributions of `count` bits of `source`, gathered by the distance that they move. */
static tw_register add_terms(tw_ptx *ptx, tw_register sum, tw_register source, const uint32_t *contributions,
                             int count) {
    for (int distance = -TW_THREAD_BITS; distance < 32; distance++) {
        uint32_t mask = 0;
        for (int bit = 0; bit < count; bit++)
            if (bit + distance >= 0 && bit + distance < 32 && contributions[bit] >> (bit + distance) & 1)
                mask |= 1U << bit;
        if (!mask)
            continue;
        tw_register term = tw_compute(ptx, 32, "and.b32 %s, %u", source, mask);
        if (distance)
            term = tw_compute(ptx, 32, "%s %s, %d", distance > 0 ? "shl.b32" : "shr.u32", term,
                              distance > 0 ? distance : -distance);
        sum = sum ? tw_compute(ptx, 32, "xor.b32 %s, %s", sum, term) : term;
    }
    return sum;
}

tw_register tw_thread_sum(tw_emitter *self, const uint32_t contributions[TW_THREAD_BITS]) {
    bool varies_by_lane = false;
    for (int bit = 0; bit < TW_LANE_BITS; bit++)
        varies_by_lane |= contributions[bit] != 0;
    tw_register source = varies_by_lane || !self->warp_start ? self->thread : self->warp_start;
    tw_register sum = add_terms(self->ptx, NULL, source, contributions, self->thread_bits);
    if (self->trip)
        sum = add_terms(self->ptx, sum, self->trip, contributions + self->thread_bits,
                        TW_THREAD_BITS - self->thread_bits);
    return sum ? sum : tw_compute(self->ptx, 32, "mov.u32 0");
}

tw_register tw_thread_bits(tw_emitter *self, const tw_layout *layout, uint32_t mask) {
    tw_layout kept = tw_keep_bits(layout, mask);
    return tw_thread_sum(self, kept.thread);
}

tw_register tw_lacks_bits(tw_emitter *self, uint32_t bits) {
    if (!bits)
        return NULL;
    return tw_compute(self->ptx, 1, "setp.eq.u32 %s, 0",
                      tw_compute(self->ptx, 32, "and.b32 %s, %u", self->thread, bits));
}

tw_register tw_is_first_holder(tw_emitter *self, const tw_layout *layout) {
    return self->is_divergent ? NULL : tw_lacks_bits(self, tw_copy_bits(layout, self->thread_bits));
}

tw_register tw_program_id(tw_emitter *self, int axis) {
    return self->packed_ids[axis] ? self->packed_ids[axis]
                                  : tw_compute(self->ptx, 32, "mov.u32 %%ctaid.%c", "xyz"[axis]);
}

tw_register tw_program_count(tw_emitter *self, int axis) {
    return tw_takes_grid(&self->needs->launch) ? tw_compute(self->ptx, 32, "ld.param.b32 [$grid%d]", axis)
                                               : tw_compute(self->ptx, 32, "mov.u32 %%nctaid.%c", "xyz"[axis]);
}

/* Constants and parameters are set in the prologue, when they are first wanted. */
static tw_tile materialise(tw_emitter *self, const tw_value *value) {
    tw_text *prologue = &self->ptx->prologue;
    tw_tile tile = tw_registers_for(self, value);
    if (value->kind == TW_VALUE_CONSTANT) {
        tw_append(prologue, "\tmov.%s %s, 0x%" PRIx64 ";\n", tw_bits_type(tile.width), tile.registers[0], value->bits);
        return tile;
    }
    TW_CHECK(self->arena, value->region == self->gpu->function->body);
    int width = 8 * tw_element_bytes(value->type);
    tw_register loaded = tile.width == 1 ? tw_new_register(self->ptx, width) : tile.registers[0];
    tw_append(prologue, "\tld.param.%c%d %s, [$parameter%d];\n", width == 8 ? 'u' : 'b', width, loaded, value->index);
    if (tile.width == 1)
        tw_append(prologue, "\tsetp.ne.u16 %s, %s, 0;\n", tile.registers[0], loaded);
    return tile;
}

tw_tile tw_tile_of(tw_emitter *self, const tw_value *value) {
    if (!self->tiles[value->id].registers)
        tw_hold(self, value, materialise(self, value));
    return self->tiles[value->id];
}

tw_register tw_scalar_of(tw_emitter *self, const tw_value *value) {
    return tw_tile_of(self, value).registers[0];
}

tw_tile *tw_operand_tiles(tw_emitter *self, const tw_op *op) {
    tw_tile *tiles = TW_NEW(self->arena, tw_tile, op->operand_count);
    for (int index = 0; index < op->operand_count; index++)
        tiles[index] = tw_tile_of(self, op->operands[index]);
    return tiles;
}

tw_layout tw_working_layout(const tw_op *op) {
    return tw_working_tile(op) ? tw_layout_of(tw_working_tile(op)) : (tw_layout){0};
}

tw_tile tw_renamed(tw_emitter *self, const tw_value *value, const tw_bit_map *map, const tw_layout *layout) {
    tw_tile source = tw_tile_of(self, value), tile = tw_empty_tile(self, layout, source.width);
    int slot = 0;
    TW_EACH_SUBSET (index, tile.register_mask)
        tile.registers[slot++] = *tw_element(&source, tw_map_index(map, index) ^ map->constant);
    return tile;
}

static tw_tile concatenate(tw_emitter *self, const tw_op *op, const tw_bit_map *map, const tw_layout *layout) {
    uint32_t side = tw_highest_bit(tw_axis_mask(op->results[0]->type, op->attributes.axis));
    tw_tile tile = tw_renamed(self, op->operands[0], map, layout),
            second = tw_renamed(self, op->operands[1], map, layout);
    tw_register is_second = NULL;
    if (!(side & tile.register_mask))
        is_second = tw_compute(self->ptx, 1, "setp.ne.u32 %s, 0", tw_thread_bits(self, layout, side));
    TW_EACH_SUBSET (index, tile.register_mask)
        if (is_second || (index & side))
            *tw_element(&tile, index) =
                tw_choose(self->ptx, tile.width, is_second, *tw_element(&second, index), *tw_element(&tile, index));
    return tile;
}

static tw_tile iota(tw_emitter *self, const tw_layout *layout) {
    tw_tile tile = tw_empty_tile(self, layout, 32);
    tw_register first = tw_thread_sum(self, layout->thread);
    TW_EACH_SUBSET (index, tile.register_mask)
        *tw_element(&tile, index) = index ? tw_compute(self->ptx, 32, "add.s32 %s, %u", first, index) : first;
    return tile;
}

void tw_emit_rearrangement(tw_emitter *self, const tw_op *op) {
    tw_layout layout = tw_layout_of(op->results[0]);
    tw_bit_map map;
    TW_CHECK(self->arena, op->opcode == TW_OP_IOTA || tw_move_map(op, &map));
    tw_hold(self, op->results[0],
            op->opcode == TW_OP_IOTA          ? iota(self, &layout)
            : op->opcode == TW_OP_CONCATENATE ? concatenate(self, op, &map, &layout)
                                              : tw_renamed(self, op->operands[0], &map, &layout));
}
