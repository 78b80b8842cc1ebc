/* warpgroup.c: dots by wgmma. Four warps multiply 64 rows at a time, reading shared memory through descriptors, and the
 * instructions run on while the warps go ahead: flights.c waits for them. */
#include <inttypes.h>

#include "cuda/generator.h"

static bool starts_from_zero(const tw_op *op) {
    const tw_value *start = tw_uniform_constant(op->operands[2]);
    return start && !start->bits;
}

/* The registers of `value`, without waiting for the dot that is still summing into them. */
static tw_tile in_flight(tw_generator *self, tw_value *value, const tw_layout *layout) {
    int count = self->flights.count;
    self->flights.count = 0;
    tw_tile tile = tw_fetch(self, value, layout);
    self->flights.count = count;
    return tile;
}

tw_tile tw_warpgroup_sums(tw_generator *self, const tw_op *op) {
    const tw_dot *dot = self->plan->dots[op->id];
    tw_value *start = op->operands[2];
    if (start == dot->home || tw_preceding_dot(self->plan, start, op->parent))
        return in_flight(self, start, &dot->layout);
    tw_tile sums = dot->home ? tw_fetch(self, dot->home, &dot->layout) : tw_fresh_tile(self, &dot->layout, 32);
    if (starts_from_zero(op))
        return sums;
    tw_tile initial = tw_fetch(self, start, &dot->layout);
    for (int slot = 0; slot < sums.count; slot++)
        tw_move(self->ptx, 32, sums.registers[slot], initial.registers[slot]);
    return sums;
}

typedef struct matrix {
    tw_register descriptor, upper_half; /* of this warpgroup's first rows */
    const tw_bit_map *offsets;
    tw_bit_map rows;
    int is_transposed;
} matrix;

static matrix describe(tw_generator *self, const tw_op *op, int side, const tw_shared *shared) {
    tw_ptx *ptx = self->ptx;
    matrix result = {.offsets = &shared->offsets, .rows = tw_operand_rows(op, side)};
    if (!shared->address)
        return result;
    tw_type type = tw_operand_type(op, side);
    int axis = tw_contiguous_axis(type, &shared->offsets), span = tw_swizzle_span(type, axis);
    result.is_transposed = axis == 0;
    uint32_t contributions[TW_THREAD_BITS] = {0};
    for (int bit = TW_WARPGROUP_BITS; bit < self->thread_bits; bit++)
        contributions[bit] =
            tw_map_index(&shared->offsets, tw_map_index(&result.rows, self->plan->dots[op->id]->layout.thread[bit]));
    tw_register address = tw_compute(ptx, 32, "add.s32 %s, %s", shared->address, tw_thread_sum(self, contributions));
    /* In units of 16 bytes: the address, the distance between panels, and that between groups of eight rows. */
    uint64_t panel = result.is_transposed ? (uint64_t)(type.shape[1] * span / 16) & 0x3fff : 1,
             swizzle = span == 128  ? 1
                       : span == 64 ? 2
                                    : 3;
    result.descriptor =
        tw_compute(ptx, 32, "or.b32 %s, %" PRIu64, tw_compute(ptx, 32, "bfe.u32 %s, 4, 14", address), panel << 16);
    result.upper_half = tw_compute(ptx, 32, "mov.b32 0x%" PRIx64, swizzle << 30 | (uint64_t)span / 2);
    return result;
}

static tw_register descriptor_at(tw_generator *self, const matrix *operand, uint32_t index, uint32_t k) {
    uint32_t offset = tw_map_index(operand->offsets, tw_map_index(&operand->rows, index) | k);
    return tw_compute(self->ptx, 64, "mov.b64 {%s, %s}",
                      tw_compute(self->ptx, 32, "add.s32 %s, %u", operand->descriptor, offset / 16),
                      operand->upper_half);
}

/* The first operand's fragments, in registers of their own that nothing writes while the dot runs. */
static tw_tile fragments_of(tw_generator *self, const tw_tile *first, uint32_t depth, uint32_t step) {
    tw_tile fragments = *first;
    fragments.registers = TW_NEW(self->arena, tw_register, first->count);
    tw_land_last_trip(self);
    TW_EACH_SUBSET (index, first->register_mask & ~(step - 1) & ~(8 * depth)) {
        tw_register words[4];
        tw_pack_fragment(self, first, index, 8 * depth, words);
        for (int word = 0; word < 4; word++)
            words[word] = tw_compute(self->ptx, 32, "mov.b32 %s", words[word]);
        *tw_element(&fragments, index) = tw_braces(self->ptx, words, 4);
    }
    return fragments;
}

static const char *sums_from(tw_generator *self, const tw_tile *sums, uint32_t index, uint32_t columns,
                             uint32_t eighth_row) {
    tw_register *registers = TW_NEW(self->arena, tw_register, columns / 2);
    for (uint32_t position = 0; position < columns / 2; position++)
        registers[position] =
            *tw_element(sums, index | position / 4 * 8 | (position & 2 ? eighth_row : 0) | (position & 1));
    return tw_braces(self->ptx, registers, (int)columns / 2);
}

void tw_multiply_in_warpgroups(tw_generator *self, const tw_op *op, const tw_shared operands[2], const tw_tile *first,
                               const tw_tile *sums, bool reads_scratch) {
    tw_ptx *ptx = self->ptx;
    tw_type left = op->operands[0]->type, type = op->results[0]->type;
    uint32_t depth = (uint32_t)left.shape[1], step = 32 / (uint32_t)tw_element_bytes(left),
             eighth_row = 8 * (uint32_t)type.shape[1];
    /* One instruction's sums must leave room in the registers that a thread of so large a block can have. */
    uint32_t own_columns = 4U << __builtin_popcount(sums->register_mask & tw_axis_mask(type, 1));
    uint32_t columns = (uint32_t)tw_min(own_columns, tw_min(256, 65536 >> self->thread_bits));
    matrix a = describe(self, op, 0, &operands[0]), b = describe(self, op, 1, &operands[1]);
    tw_tile fragments = first->registers ? fragments_of(self, first, depth, step) : *first;
    const char *modifiers = tw_is_integer(left) ? "" : ", 1, 1";
    if (tw_element_bits(left) == 16)
        modifiers = tw_format(self->arena, ", 1, 1%s, %d",
                              !a.descriptor     ? ""
                              : a.is_transposed ? ", 1"
                                                : ", 0",
                              b.is_transposed);
    self->widest_instruction = (int)tw_max(self->widest_instruction, columns / 2 + 4);
    tw_take_turn(self);
    tw_put(ptx, "wgmma.fence.sync.aligned");
    TW_EACH_SUBSET (index, sums->register_mask & ~(columns - 1) & ~eighth_row) {
        const char *registers = sums_from(self, sums, index, columns, eighth_row);
        for (uint32_t k = 0; k < depth; k += step) {
            const char *rows = a.descriptor ? descriptor_at(self, &a, index, k)
                                            : *tw_element(&fragments, tw_map_index(&a.rows, index) | k);
            tw_put(ptx, "wgmma.mma_async.sync.aligned.m64n%uk%u.%s.%s.%s %s, %s, %s, %d%s", columns, step,
                   tw_number_type(type), tw_matrix_type(left), tw_matrix_type(op->operands[1]->type), registers, rows,
                   descriptor_at(self, &b, index, k), k > 0 || !starts_from_zero(op), modifiers);
        }
    }
    tw_put(ptx, "wgmma.commit_group.sync.aligned");
    TW_PUSH(self->arena, self->flights,
            (tw_flight){.dot = op, .reads_scratch = reads_scratch, .reads_registers = !a.descriptor});
}
