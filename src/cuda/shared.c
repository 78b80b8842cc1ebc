/* shared.c: buffers in shared memory, and the instructions that move tiles to and from them. */
#include "cuda/emitter.h"

enum { MAX_ADDRESSES = 64 };

/* The addresses of one access, computed as they are asked for. */
typedef struct addresser {
    const tw_bit_map *offsets;
    uint32_t varying; /* the address bits that threads differ in */
    tw_register start, thread_offset;
    struct {
        uint32_t flipped;
        tw_register address;
    } known[MAX_ADDRESSES];
    int known_count;
} addresser;

static addresser start_addresses(tw_emitter *self, const tw_value *buffer, const tw_transfer *how) {
    addresser addresses = {.offsets = &buffer->place->offsets,
                           .start = tw_scalar_of(self, buffer),
                           .thread_offset = tw_thread_sum(self, how->contributions)};
    for (int bit = 0; bit < TW_THREAD_BITS; bit++)
        addresses.varying |= how->contributions[bit];
    return addresses;
}

/* Where the offset's bits meet the thread's they must be flipped; elsewhere they can be added, as an immediate. */
static const char *address_of(tw_emitter *self, addresser *addresses, uint32_t index) {
    uint32_t offset = tw_map_index(addresses->offsets, index), flipped = offset & addresses->varying;
    int position = 0;
    while (position < addresses->known_count && addresses->known[position].flipped != flipped)
        position++;
    if (position == addresses->known_count) {
        position = addresses->known_count < MAX_ADDRESSES ? addresses->known_count++ : 0;
        tw_register own = flipped ? tw_compute(self->ptx, 32, "xor.b32 %s, %u", addresses->thread_offset, flipped)
                                  : addresses->thread_offset;
        addresses->known[position].flipped = flipped;
        addresses->known[position].address = tw_compute(self->ptx, 32, "add.s32 %s, %s", addresses->start, own);
    }
    return tw_format(self->arena, "[%s+%u]", addresses->known[position].address, offset ^ flipped);
}

static uint32_t index_in_piece(const tw_transfer *how, int position) {
    uint32_t index = 0;
    for (int bit = 0; bit < how->bit_count; bit++)
        index |= position >> bit & 1 ? how->bits[bit] : 0;
    return index;
}

static tw_register holds_part(tw_emitter *self, const tw_tile *tile, tw_part part) {
    uint32_t mask = part.mask & ~tile->register_mask;
    if (!mask)
        return NULL;
    return tw_compute(self->ptx, 1, "setp.eq.u32 %s, %u", tw_thread_bits(self, &tile->layout, mask),
                      tw_extract_bits(part.value, mask));
}

void tw_write_shared(tw_emitter *self, const tw_value *buffer, const tw_tile *tile, tw_part part, bool is_converged) {
    tw_register writes = tw_both(self->ptx, tw_is_first_holder(self, &tile->layout), holds_part(self, tile, part));
    tw_transfer how = tw_plan_transfer(&buffer->place->offsets, &tile->layout, tile->width, part.mask,
                                       self->gpu->target->has_matrix_stores && is_converged && !writes, part.order);
    addresser addresses = start_addresses(self, buffer, &how);
    TW_EACH_SUBSET (rest, tile->register_mask & ~part.mask & ~how.mask) {
        uint32_t index = rest | (part.value & tile->register_mask);
        tw_register parts[1 << TW_MAX_PIECE_BITS];
        for (int position = 0; position < 1 << how.bit_count; position++)
            parts[position] = *tw_element(tile, index | index_in_piece(&how, position));
        tw_vector vector = tw_pack_vector(self->ptx, parts, 1 << how.bit_count, tile->width);
        const char *address = address_of(self, &addresses, index);
        if (how.matrices)
            tw_put(self->ptx, "stmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, %s", how.matrices,
                   how.transposes ? ".trans" : "", address, tw_braces(self->ptx, vector.words, vector.count));
        else
            tw_put_if(self->ptx, writes, "st.shared.%s %s, %s", vector.type, address, vector.text);
    }
}

void tw_read_shared(tw_emitter *self, const tw_value *buffer, tw_tile *tile, tw_part part) {
    tw_register is_own = holds_part(self, tile, part);
    tw_transfer how =
        tw_plan_transfer(&buffer->place->offsets, &tile->layout, tile->width, part.mask, true, part.order);
    addresser addresses = start_addresses(self, buffer, &how);
    TW_EACH_SUBSET (rest, tile->register_mask & ~part.mask & ~how.mask) {
        uint32_t index = rest | (part.value & tile->register_mask);
        tw_register parts[1 << TW_MAX_PIECE_BITS];
        tw_vector vector = tw_new_vector(self->ptx, 1 << how.bit_count, tile->width);
        const char *address = address_of(self, &addresses, index);
        if (how.matrices)
            tw_put(self->ptx, "ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 %s, %s", how.matrices,
                   how.transposes ? ".trans" : "", tw_braces(self->ptx, vector.words, vector.count), address);
        else
            tw_put(self->ptx, "ld.shared.%s %s, %s", vector.type, vector.text, address);
        tw_unpack_vector(self->ptx, &vector, parts, 1 << how.bit_count, tile->width);
        for (int position = 0; position < 1 << how.bit_count; position++) {
            tw_register *element = tw_element(tile, index | index_in_piece(&how, position));
            *element =
                *element ? tw_choose(self->ptx, tile->width, is_own, parts[position], *element) : parts[position];
        }
    }
}

tw_register tw_shared_address(tw_emitter *self, int offset) {
    tw_register start = self->own_shared ? self->own_shared : tw_compute(self->ptx, 32, "mov.u32 $shared");
    return tw_compute(self->ptx, 32, "add.s32 %s, %d", start, offset);
}

/* A view of a stage keeps the stage's mbarrier. */
static void emit_buffer(tw_emitter *self, const tw_op *op) {
    tw_tile buffer = tw_registers_for(self, op->results[0]);
    for (int slot = 0; slot < buffer.count && op->operand_count; slot++)
        buffer.registers[slot] = tw_tile_of(self, op->operands[0]).registers[slot];
    buffer.registers[TW_SHARED_ADDRESS] =
        op->operand_count
            ? tw_compute(self->ptx, 32, "add.s32 %s, %d", buffer.registers[TW_SHARED_ADDRESS], op->attributes.offset)
            : tw_shared_address(self, op->attributes.offset);
    tw_hold(self, op->results[0], buffer);
}

/* The result of a read, holding what the earlier parts have given it. */
static tw_tile start_result(tw_emitter *self, const tw_op *op, int earlier) {
    tw_layout layout = tw_layout_of(op->results[0]);
    tw_tile tile = tw_empty_tile(self, &layout, tw_element_bits(op->results[0]->type));
    for (int slot = 0; slot < tile.count && earlier < op->operand_count; slot++)
        tile.registers[slot] = tw_tile_of(self, op->operands[earlier]).registers[slot];
    return tile;
}

/* For a buffer in row-major order, whose parts differ in the index's top bits. */
static tw_register address_at(tw_emitter *self, const tw_value *buffer, tw_register index, tw_part part) {
    tw_register within =
        tw_compute(self->ptx, 32, "and.b32 %s, %u", index, tw_all_bits(tw_index_bits(buffer->type)) & ~part.mask);
    return tw_compute(self->ptx, 32, "mad.lo.s32 %s, %d, %s", within, tw_element_bytes(buffer->type),
                      tw_scalar_of(self, buffer));
}

static void emit_gather(tw_emitter *self, const tw_op *op, tw_part part) {
    tw_tile indices = tw_tile_of(self, op->operands[1]), result = start_result(self, op, 2);
    for (int slot = 0; slot < result.count; slot++) {
        tw_register index = indices.registers[slot], address = address_at(self, op->operands[0], index, part);
        tw_register found = tw_compute(self->ptx, result.width, "ld.shared.b%d [%s]", result.width, address);
        tw_register is_here = part.value ? tw_compute(self->ptx, 1, "setp.ge.u32 %s, %u", index, part.value) : NULL;
        result.registers[slot] = tw_choose(self->ptx, result.width, is_here, found, result.registers[slot]);
    }
    tw_hold(self, op->results[0], result);
}

static void emit_count(tw_emitter *self, const tw_op *op, tw_part part) {
    tw_ptx *ptx = self->ptx;
    tw_tile indices = tw_tile_of(self, op->operands[1]);
    tw_register acts = tw_is_first_holder(self, &indices.layout);
    uint32_t bins = (tw_all_bits(tw_index_bits(op->operands[0]->type)) & ~part.mask) + 1;
    for (int slot = 0; slot < indices.count; slot++) {
        tw_register bin = tw_compute(ptx, 32, "sub.s32 %s, %u", indices.registers[slot], part.value);
        tw_put_if(ptx, tw_both(ptx, acts, tw_compute(ptx, 1, "setp.lt.u32 %s, %u", bin, bins)),
                  "red.shared.add.u32 [%s], 1", address_at(self, op->operands[0], bin, part));
    }
}

void tw_emit_shared_op(tw_emitter *self, const tw_op *op) {
    tw_part part = {.mask = (uint32_t)op->attributes.list[0], .value = (uint32_t)op->attributes.list[1]};
    tw_tile tile;
    switch (op->opcode) {
    case TW_OP_SHARED_STORE:
        tile = tw_tile_of(self, op->operands[1]);
        tw_write_shared(self, op->operands[0], &tile, part, true);
        break;
    case TW_OP_SHARED_LOAD:
        tile = start_result(self, op, 1);
        tw_read_shared(self, op->operands[0], &tile, part);
        tw_hold(self, op->results[0], tile);
        break;
    case TW_OP_SHARED_GATHER: emit_gather(self, op, part); break;
    case TW_OP_SHARED_COUNT: emit_count(self, op, part); break;
    default: emit_buffer(self, op);
    }
}
