/* mma.c: the two synchronous kinds of dot: mma.sync, and plain multiply-adds. gpu/mma.h explains their layouts. */
#include "gpu/mma.h"

#include "cuda/emitter.h"
#include "gpu/occupancy.h"

enum {
    WORD_BITS = 32,
    SHORTEST_STEP = 4,   /* along K, for each trip of plain multiply-adds */
    MULTIPLY_ADDS = 1024 /* that such a trip should have, to pay for its addresses */
};

static tw_layout fragment_layout(const tw_emitter *self, const tw_op *mma, int side) {
    tw_mma_layout layout = tw_mma_layout_of(mma);
    return tw_fragment_layout(self->gpu->target, mma, &layout, side);
}

tw_depth_bits tw_split_depth(const tw_emitter *self, const tw_op *mma, int side) {
    tw_layout fragment = fragment_layout(self, mma, side);
    tw_depth_bits bits = {.steps = tw_depth_mask(mma, side) & tw_register_mask(&fragment)};
    for (int width = tw_element_bits(mma->operands[side]->type); width < WORD_BITS; width *= 2)
        bits.word |= tw_lowest_bit(bits.steps ^ bits.word);
    bits.half = tw_lowest_bit(bits.steps ^ bits.word);
    bits.steps ^= bits.word | bits.half;
    return bits;
}

uint32_t tw_eighth_row(const tw_op *mma) {
    tw_type type = mma->results[0]->type;
    return tw_lowest_bit(tw_register_mask(&mma->results[0]->place->layout) & tw_axis_mask(type, type.rank - 2));
}

void tw_pack_fragment(tw_emitter *self, const tw_tile *tile, tw_depth_bits depth, uint32_t index, uint32_t eighth_row,
                      tw_register words[4]) {
    for (int word = 0; word < 4; word++)
        words[word] =
            tw_pack_run(self, tile, index | (word & 1 ? eighth_row : 0) | (word & 2 ? depth.half : 0), depth.word)
                .words[0];
}

const char *tw_matrix_type(tw_type type) {
    return type.scalar == TW_F32    ? "tf32"
           : type.scalar == TW_F8E4 ? "e4m3"
           : type.scalar == TW_F8E5 ? "e5m2"
                                    : tw_number_type(type);
}

/* A factor in registers has all its parts already. */
static tw_tile read_part(tw_emitter *self, const tw_value *factor, const tw_layout *layout, tw_part part) {
    if (!tw_is_shared(factor))
        return tw_tile_of(self, factor);
    tw_tile tile = tw_empty_tile(self, layout, tw_element_bits(factor->type));
    tw_read_shared(self, factor, &tile, part);
    return tile;
}

typedef struct factor {
    tw_tile tile;
    tw_bit_map projection;
    tw_depth_bits depth;
    uint32_t step; /* the index bits of the instructions being printed */
} factor;

/* Hopper's instruction for f64 is refused by ptxas in a kernel that has fewer than 64 registers. */
static bool has_wide_double_mma(const tw_gpu *gpu) {
    int limit = tw_register_limit(gpu);
    return gpu->target->has_wide_double_mma && (!limit || limit >= 64);
}

/* The older instruction for f64 does a quarter of the work: half of the rows, and half of K. */
static void multiply_in_quarters(tw_ptx *ptx, const tw_register after[4], const tw_register a[4],
                                 const tw_register b[2], const tw_register before[4]) {
    for (int half = 0; half < 2; half++)
        for (size_t rows = 0; rows < 2; rows++)
            tw_put(ptx, "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 %s, {%s}, {%s}, %s",
                   tw_braces(ptx, after + 2 * rows, 2), a[2 * half + rows], b[half],
                   tw_braces(ptx, (half ? after : before) + 2 * rows, 2));
}

static void multiply_step(tw_emitter *self, const tw_op *op, const factor *first, const factor *second, tw_tile *sums) {
    tw_ptx *ptx = self->ptx;
    tw_type left = op->operands[0]->type, type = op->results[0]->type;
    uint32_t pair = tw_lowest_bit(sums->register_mask), eighth_row = tw_eighth_row(op);
    TW_EACH_SUBSET (index, sums->register_mask & ~(pair | eighth_row)) {
        tw_register a[4], b[2], before[4], after[4];
        tw_pack_fragment(self, &first->tile, first->depth, tw_map_index(&first->projection, index) | first->step,
                         tw_map_index(&first->projection, eighth_row), a);
        for (int word = 0; word < 2; word++) {
            uint32_t start = tw_map_index(&second->projection, index) | second->step | (word ? second->depth.half : 0);
            b[word] = tw_pack_run(self, &second->tile, start, second->depth.word).words[0];
        }
        for (int word = 0; word < 4; word++) {
            tw_register *sum = tw_element(sums, index | (word & 1 ? pair : 0) | (word & 2 ? eighth_row : 0));
            before[word] = *sum;
            after[word] = *sum = tw_new_register(ptx, sums->width);
        }
        if (left.scalar == TW_F64 && !has_wide_double_mma(self->gpu)) {
            multiply_in_quarters(ptx, after, a, b, before);
            continue;
        }
        tw_put(ptx, "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s %s, %s, %s, %s",
               tw_matrix_unit_of(self->gpu->target, op)->depth_bytes / tw_element_bytes(left), tw_number_type(type),
               tw_matrix_type(left), tw_matrix_type(op->operands[1]->type), tw_number_type(type),
               tw_braces(ptx, after, 4), tw_braces(ptx, a, 4), tw_braces(ptx, b, 2), tw_braces(ptx, before, 4));
    }
}

/* Factors in shared memory are read a step at a time. Steps that lie below a lane bit of K are read together, since
 * they are parts of the same vectors. */
static void multiply_in_warps(tw_emitter *self, const tw_op *op, tw_tile *sums) {
    factor factors[2];
    for (int side = 0; side < 2; side++)
        factors[side] = (factor){.projection = tw_factor_projection(op, side), .depth = tw_split_depth(self, op, side)};
    uint32_t lane = (uint32_t)tw_max(op->attributes.list[0], op->attributes.list[1]), steps = factors[0].depth.steps;
    TW_EACH_SUBSET (step, steps) {
        for (int side = 0; side < 2; side++) {
            uint32_t depth = tw_depth_mask(op, side);
            tw_layout layout = fragment_layout(self, op, side);
            tw_word_order order = {factors[side].depth.word,
                                   side ? factors[1].depth.half
                                        : tw_map_index(&factors[0].projection, tw_eighth_row(op))};
            factors[side].step = tw_deposit_bits(step, depth);
            if (!(step & (lane - 1)))
                factors[side].tile =
                    read_part(self, op->operands[side], &layout,
                              (tw_part){tw_deposit_bits(steps & ~(lane - 1), depth), factors[side].step, order});
        }
        multiply_step(self, op, &factors[0], &factors[1], sums);
    }
}

/* The loop's trip number supplies the upper bits of K, as if they were further bits of the thread's number. */
static void multiply_in_threads(tw_emitter *self, const tw_op *op, tw_tile *sums) {
    tw_ptx *ptx = self->ptx;
    tw_type left = op->operands[0]->type;
    int depth = left.shape[left.rank - 1], again = tw_new_label(ptx);
    int step = (int)tw_min(
        tw_max(tw_max(MULTIPLY_ADDS / sums->count, SHORTEST_STEP), depth >> (TW_THREAD_BITS - self->thread_bits)),
        depth);
    for (int slot = 0; slot < sums->count; slot++)
        sums->registers[slot] = tw_compute(ptx, sums->width, "mov.b%d %s", sums->width, sums->registers[slot]);
    self->trip = tw_compute(ptx, 32, "mov.b32 0");
    tw_place_label(ptx, again);
    if (step < depth)
        tw_put(ptx, ".pragma \"nounroll\"");
    factor factors[2];
    for (int side = 0; side < 2; side++) {
        tw_layout layout = fragment_layout(self, op, side);
        for (int bit = 0; step << bit < depth; bit++)
            layout.thread[self->thread_bits + bit] = tw_deposit_bits((uint32_t)step << bit, tw_depth_mask(op, side));
        factors[side] = (factor){.tile = read_part(self, op->operands[side], &layout, (tw_part){0}),
                                 .projection = tw_factor_projection(op, side)};
    }
    for (uint32_t k = 0; k < (uint32_t)step; k++) {
        TW_EACH_SUBSET (index, sums->register_mask) {
            tw_register terms[2];
            for (int side = 0; side < 2; side++)
                terms[side] = *tw_element(&factors[side].tile, tw_map_index(&factors[side].projection, index) |
                                                                   tw_deposit_bits(k, tw_depth_mask(op, side)));
            tw_put(ptx, "%s.%s %s, %s, %s, %s", tw_is_float(left) ? "fma.rn" : "mad.lo", tw_number_type(left),
                   *tw_element(sums, index), terms[0], terms[1], *tw_element(sums, index));
        }
    }
    if (step < depth) {
        tw_put(ptx, "add.s32 %s, %s, 1", self->trip, self->trip);
        tw_put_if(ptx, tw_compute(ptx, 1, "setp.lt.s32 %s, %d", self->trip, depth / step), "bra.uni $L%d", again);
    }
    self->trip = NULL;
}

void tw_emit_mma(tw_emitter *self, const tw_op *op) {
    tw_tile start = tw_tile_of(self, op->operands[2]), sums = tw_empty_tile(self, &start.layout, start.width);
    for (int slot = 0; slot < sums.count; slot++)
        sums.registers[slot] = start.registers[slot];
    (op->attributes.unit == TW_UNIT_WARP ? multiply_in_warps : multiply_in_threads)(self, op, &sums);
    tw_hold(self, op->results[0], sums);
}
