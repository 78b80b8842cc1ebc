/* wgmma.c: dots by a warpgroup. Four warps multiply 64 rows at a time, reading shared memory through descriptors. */
#include <inttypes.h>

#include "cuda/emitter.h"
#include "gpu/mma.h"

enum { WARPGROUP_BITS = 7, DESCRIPTOR_UNIT = 16 /* bytes */ };

typedef struct factor {
    tw_bit_map projection;
    uint32_t depth;
    /* In shared memory: */
    const tw_bit_map *offsets;
    tw_register descriptor, upper_half; /* of this warpgroup's first rows */
    bool is_transposed;
    /* In registers: each instruction's four, in braces, at the index of its first element. */
    tw_tile fragments;
} factor;

static void describe(tw_emitter *self, const tw_op *op, int side, factor *result) {
    tw_ptx *ptx = self->ptx;
    const tw_value *buffer = op->operands[side];
    result->offsets = &buffer->place->offsets;
    int axis = tw_contiguous_axis(op, side, result->offsets), span = tw_swizzle_span(buffer->type, axis);
    result->is_transposed = axis != tw_depth_axis(op, side);
    uint32_t contributions[TW_THREAD_BITS] = {0};
    for (int bit = WARPGROUP_BITS; bit < self->thread_bits; bit++)
        contributions[bit] =
            tw_map_index(result->offsets, tw_map_index(&result->projection, op->results[0]->place->layout.thread[bit]));
    tw_register address =
        tw_compute(ptx, 32, "add.s32 %s, %s", tw_scalar_of(self, buffer), tw_thread_sum(self, contributions));
    /* A descriptor holds the address, the distance between panels, that between groups of eight rows, and the swizzle.
     */
    int depth = buffer->type.shape[tw_depth_axis(op, side)];
    uint64_t panel = result->is_transposed ? (uint64_t)(depth * span / DESCRIPTOR_UNIT) & 0x3fff : 1;
    uint64_t swizzle = span == 128 ? 1 : span == 64 ? 2 : 3;
    result->descriptor =
        tw_compute(ptx, 32, "or.b32 %s, %" PRIu64, tw_compute(ptx, 32, "bfe.u32 %s, 4, 14", address), panel << 16);
    result->upper_half =
        tw_compute(ptx, 32, "mov.b32 0x%" PRIx64, swizzle << 30 | (uint64_t)(8 * span / DESCRIPTOR_UNIT));
}

/* They go into registers of their own, which nothing writes while the dot runs. */
static void pack_fragments(tw_emitter *self, const tw_op *op, factor *result) {
    tw_tile tile = tw_tile_of(self, op->operands[0]);
    tw_depth_bits depth = tw_split_depth(self, op, 0);
    uint32_t eighth_row = tw_map_index(&result->projection, tw_eighth_row(op));
    result->fragments = tw_empty_tile(self, &tile.layout, tile.width);
    TW_EACH_SUBSET (index, tile.register_mask & ~(depth.word | depth.half | eighth_row)) {
        tw_register words[4];
        tw_pack_fragment(self, &tile, depth, index, eighth_row, words);
        for (int word = 0; word < 4; word++)
            words[word] = tw_compute(self->ptx, 32, "mov.b32 %s", words[word]);
        *tw_element(&result->fragments, index) = tw_braces(self->ptx, words, 4);
    }
}

static factor prepare(tw_emitter *self, const tw_op *op, int side) {
    factor result = {.projection = tw_factor_projection(op, side), .depth = tw_depth_mask(op, side)};
    if (tw_is_shared(op->operands[side]))
        describe(self, op, side, &result);
    else
        pack_fragments(self, op, &result);
    return result;
}

/* The factor of the instruction whose sums start at `index`, from `k` on. */
static const char *factor_at(tw_emitter *self, const factor *operand, uint32_t index, uint32_t k) {
    index = tw_map_index(&operand->projection, index) | tw_deposit_bits(k, operand->depth);
    if (!operand->descriptor)
        return *tw_element(&operand->fragments, index);
    return tw_compute(self->ptx, 64, "mov.b64 {%s, %s}",
                      tw_compute(self->ptx, 32, "add.s32 %s, %u", operand->descriptor,
                                 tw_map_index(operand->offsets, index) / DESCRIPTOR_UNIT),
                      operand->upper_half);
}

static const char *sums_from(tw_emitter *self, const tw_tile *sums, uint32_t index, uint32_t columns,
                             uint32_t eighth_row) {
    tw_register *registers = TW_NEW(self->arena, tw_register, columns / 2);
    for (uint32_t position = 0; position < columns / 2; position++)
        registers[position] =
            *tw_element(sums, index | position / 4 * 8 | (position & 2 ? eighth_row : 0) | (position & 1));
    return tw_braces(self->ptx, registers, (int)columns / 2);
}

/* ptxas merges two instructions whose operands it can prove equal, as when the first factor's rows are all alike, and
 * then loses the second's sums. So each block of rows adds to its descriptor a zero that ptxas cannot see through. */
static tw_register opaque_zero(tw_ptx *ptx) {
    return tw_compute(ptx, 32, "shr.u32 %s, 24", tw_compute(ptx, 32, "mov.u32 %%dynamic_smem_size"));
}

void tw_emit_wgmma(tw_emitter *self, const tw_op *op) {
    tw_ptx *ptx = self->ptx;
    tw_type left = op->operands[0]->type;
    bool starts_from_zero = tw_is_zero(op->operands[2]);
    tw_tile start = tw_tile_of(self, op->operands[2]);
    tw_tile sums = op->operand_count > TW_MMA_HOME ? tw_tile_of(self, op->operands[TW_MMA_HOME])
                                                   : tw_registers_for(self, op->results[0]);
    for (int slot = 0; slot < sums.count && !starts_from_zero; slot++)
        tw_move(ptx, 32, sums.registers[slot], start.registers[slot]);
    factor a = prepare(self, op, 0), b = prepare(self, op, 1);
    const char *modifiers = tw_is_integer(left) ? "" : ", 1, 1";
    if (tw_element_bits(left) == 16)
        modifiers = tw_format(self->arena, ", 1, 1%s, %d",
                              !a.descriptor     ? ""
                              : a.is_transposed ? ", 1"
                                                : ", 0",
                              b.is_transposed);
    uint32_t step = 32 / (uint32_t)tw_element_bytes(left), columns = (uint32_t)tw_instruction_columns(self->gpu, op),
             eighth_row = tw_eighth_row(op);
    tw_register zero =
        !a.descriptor && tw_map_index(&a.projection, sums.register_mask & ~eighth_row) ? opaque_zero(ptx) : NULL;
    tw_put(ptx, "wgmma.fence.sync.aligned");
    TW_EACH_SUBSET (index, sums.register_mask & ~(columns - 1) & ~eighth_row) {
        const char *registers = sums_from(self, &sums, index, columns, eighth_row);
        if (zero && index)
            b.descriptor = tw_compute(ptx, 32, "add.s32 %s, %s", b.descriptor, zero);
        for (uint32_t k = 0; k < (uint32_t)left.shape[1]; k += step) {
            const char *first = factor_at(self, &a, index, k), *second = factor_at(self, &b, index, k);
            tw_put(ptx, "wgmma.mma_async.sync.aligned.m64n%uk%u.%s.%s.%s %s, %s, %s, %d%s", columns, step,
                   tw_number_type(op->results[0]->type), tw_matrix_type(left), tw_matrix_type(op->operands[1]->type),
                   registers, first, second, k > 0 || !starts_from_zero, modifiers);
        }
    }
    tw_put(ptx, "wgmma.commit_group.sync.aligned");
    tw_hold(self, op->results[0], sums);
}
