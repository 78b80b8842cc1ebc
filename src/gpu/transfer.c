#include "gpu/transfer.h"

enum { BANK_BYTES = 128, WORD_BYTES = 4, WORD_BITS = 32, MATRIX_LANE_BITS = 5, MATRIX_ROW_BITS = 3 };

/* ---- Shuffles ---- */

bool tw_can_shuffle(const tw_layout *from, const tw_layout *to, int lane_bits) {
    for (int bit = lane_bits; bit < TW_THREAD_BITS; bit++)
        if (from->thread[bit] && from->thread[bit] != to->thread[bit])
            return false;
    return true;
}

bool tw_next_shuffle_step(tw_layout *from, const tw_layout *to, int lane_bits, tw_shuffle_step *step) {
    uint32_t registers = tw_register_mask(from), staying = tw_thread_mask(to, 0, lane_bits);
    int chosen = -1;
    /* Selects come first, since each halves the work of the later steps. */
    for (int bit = 0; bit < TW_THREAD_BITS; bit++)
        if ((to->thread[bit] & registers) && (chosen < 0 || !from->thread[bit]))
            chosen = bit;
    if (chosen < 0)
        return false;
    uint32_t index_bit = to->thread[chosen];
    /* If that lane's present bit is wanted in the lanes too, take another. Counting shows that there is one. */
    for (int lane = 0; from->thread[chosen] & staying; lane++)
        chosen = lane;
    *step = (tw_shuffle_step){chosen, index_bit, from->thread[chosen]};
    from->thread[chosen] = index_bit;
    return true;
}

uint32_t tw_packed_bits(const tw_layout *from, const tw_layout *to, int width) {
    uint32_t common = tw_register_mask(from) & tw_register_mask(to), packed = 0;
    for (; width > 1 && width < WORD_BITS; width *= 2)
        packed |= tw_lowest_bit(common & ~packed);
    return packed;
}

/* ---- Shared memory ---- */

static void span_bit(tw_transfer *how, uint32_t bit) {
    how->bits[how->bit_count++] = bit;
    how->mask |= bit;
}

/* The index bit that alone decides this bit of the offset, and nothing else; or 0. */
static uint32_t owner_of(const tw_bit_map *offsets, int bits, uint32_t offset) {
    uint32_t owner = 0;
    for (int bit = 0; bit < bits; bit++) {
        if (!(offsets->image[bit] & offset))
            continue;
        if (owner || offsets->image[bit] != offset)
            return 0;
        owner = 1U << bit;
    }
    return owner;
}

static uint32_t choose_bit(uint32_t available, uint32_t preferred) {
    return tw_lowest_bit(available & preferred ? available & preferred : available);
}

static void plan_matrices(tw_transfer *how, const tw_bit_map *offsets, const tw_layout *layout, int width,
                          uint32_t available, tw_word_order order) {
    const uint32_t *lanes = layout->thread;
    uint32_t two = owner_of(offsets, layout->bits, 2), four = owner_of(offsets, layout->bits, 4);
    uint32_t eight = owner_of(offsets, layout->bits, 8), rows[MATRIX_LANE_BITS] = {lanes[2], lanes[3], lanes[4]};
    if (!four || !eight)
        return;
    if (width == 16 && two && two == lanes[2] && four == lanes[3] && eight == lanes[4] && available) {
        span_bit(how, choose_bit(available, order.packed));
        rows[0] = how->mask;
        rows[1] = lanes[0];
        rows[2] = lanes[1];
        how->transposes = true;
    } else if (width << how->bit_count != WORD_BITS || four != lanes[0] || eight != lanes[1]) {
        return;
    }
    how->matrices = 1;
    for (int lane = MATRIX_ROW_BITS; lane < MATRIX_LANE_BITS && (available & ~how->mask); lane++, how->matrices *= 2) {
        rows[lane] = choose_bit(available & ~how->mask, order.paired);
        span_bit(how, rows[lane]);
    }
    for (int lane = 0; lane < MATRIX_LANE_BITS; lane++)
        how->contributions[lane] = tw_map_index(offsets, rows[lane]);
}

tw_transfer tw_plan_transfer(const tw_bit_map *offsets, const tw_layout *layout, int width, uint32_t fixed,
                             bool with_matrices, tw_word_order order) {
    tw_transfer how = {0};
    uint32_t registers = tw_register_mask(layout), available = registers & ~fixed;
    for (uint32_t offset = (uint32_t)width / 8; offset < TW_VECTOR_BYTES; offset *= 2) {
        uint32_t owner = owner_of(offsets, layout->bits, offset) & available;
        if (!owner)
            break;
        span_bit(&how, owner);
    }
    for (int bit = 0; bit < TW_THREAD_BITS; bit++)
        how.contributions[bit] = tw_map_index(offsets, layout->thread[bit]);
    if (with_matrices && !(fixed & ~registers))
        plan_matrices(&how, offsets, layout, width, available, order);
    return how;
}

/* The dimension of the space that these vectors span, under `mask`. */
static int rank_of(const uint32_t *vectors, int count, uint32_t mask) {
    uint32_t basis[TW_THREAD_BITS];
    int rank = 0;
    for (int index = 0; index < count; index++) {
        uint32_t rest = vectors[index] & mask;
        for (int known = 0; known < rank; known++)
            rest = (uint32_t)tw_min(rest, rest ^ basis[known]);
        if (rest)
            basis[rank++] = rest;
    }
    return rank;
}

int tw_wavefronts(const tw_transfer *how, int width, int lane_bits) {
    /* The lanes go in groups that would together fill the banks once. Those of a group that want different words of
     * one bank go one after another. */
    int bytes = how->matrices ? TW_VECTOR_BYTES : (int)tw_max(width / 8 << how->bit_count, WORD_BYTES);
    int group_bits = (int)tw_min(tw_log2(BANK_BYTES / bytes), lane_bits);
    int groups = how->matrices ? how->matrices : 1 << (lane_bits - group_bits);
    uint32_t words = ~((uint32_t)bytes - 1);
    return groups << (rank_of(how->contributions, group_bits, words) -
                      rank_of(how->contributions, group_bits, words & (BANK_BYTES - 1)));
}

typedef struct arrangement {
    tw_bit_map offsets;
    uint32_t unplaced, next;
} arrangement;

/* Give the unplaced ones of `bits` the next bits of the offset, below `limit`. */
static void place(arrangement *self, uint32_t bits, uint32_t limit) {
    for (bits &= self->unplaced; bits && self->next < limit; bits &= bits - 1, self->next *= 2) {
        self->offsets.image[__builtin_ctz(bits)] = self->next;
        self->unplaced ^= tw_lowest_bit(bits);
    }
}

/* The offset's bits are given out from the lowest: first to the reader's registers, so that it gets vectors; then to
 * its lanes, so that they fill the banks; and last to its warps, so that each has a range of its own. A lane bit of the
 * writer that lands above the banks would make its lanes collide, so it also flips a bank bit that they do not use.
 *
 * For a 32x32 tile of f32 that one warp writes by rows (lanes on c0 to c4) and reads by columns (lanes on r0 to r4):
 *
 *     offset bit   2   3   4   5   6   7   8   9   10  11
 *     index bit    c0  c1  r0  r1  r2  c2  c3  c4  r3  r4     and c2, c3, c4 also flip offset bits 4, 5, 6
 */
tw_bit_map tw_exchange_offsets(const tw_layout *from, const tw_layout *to, uint32_t bits, int bytes, int lane_bits) {
    arrangement self = {.unplaced = bits, .next = (uint32_t)bytes};
    uint32_t written = tw_register_mask(from), read = tw_register_mask(to);
    uint32_t first_run = read & (tw_lowest_bit(~read) - 1);
    place(&self, written & first_run, TW_VECTOR_BYTES);
    place(&self, first_run, TW_VECTOR_BYTES);
    place(&self, written & read, TW_VECTOR_BYTES);
    place(&self, read, TW_VECTOR_BYTES);
    uint32_t free_banks = (BANK_BYTES - 1) & ~((uint32_t)tw_max(self.next, WORD_BYTES) - 1);
    for (int lane = 0; lane < lane_bits; lane++)
        place(&self, to->thread[lane], BANK_BYTES);
    place(&self, ~tw_thread_mask(to, lane_bits, TW_THREAD_BITS), UINT32_MAX);
    for (int bit = lane_bits; bit < TW_THREAD_BITS; bit++)
        place(&self, to->thread[bit], UINT32_MAX);
    for (int lane = 0; lane < lane_bits; lane++) {
        uint32_t *offset = from->thread[lane] & bits ? &self.offsets.image[__builtin_ctz(from->thread[lane])] : NULL;
        if (!offset || (*offset < BANK_BYTES && (*offset & free_banks) == *offset)) {
            free_banks &= offset ? ~*offset : ~0U;
        } else if (*offset >= TW_VECTOR_BYTES && free_banks) {
            uint32_t later = tw_map_index(&self.offsets, tw_thread_mask(from, lane + 1, lane_bits) & bits);
            uint32_t bank = tw_lowest_bit(free_banks & ~later ? free_banks & ~later : free_banks);
            *offset |= bank < *offset ? bank : 0;
            free_banks ^= bank;
        }
    }
    return self.offsets;
}
