/* unaligned.c: 16-byte loads from rows that start anywhere.
 *
 * A run lies across two aligned chunks. Both are loaded, each only if it holds a live byte, so nothing is touched
 * beyond the 16-byte lines that the view itself touches; the run is then shifted into place.
 */
#include <inttypes.h>

#include "cuda/emitter.h"

enum { WORDS = TW_VECTOR_BYTES / 4 };

typedef struct straddle {
    tw_register words[2 * WORDS];
    tw_register skew, live_bytes; /* live_bytes is NULL if all are */
} straddle;

static straddle load_chunks(tw_emitter *self, tw_addresses *addresses, uint32_t index, int axis) {
    tw_ptx *ptx = self->ptx;
    tw_type type = addresses->view.type;
    int bytes = tw_element_bytes(type), before = (int)tw_extract_bits(index, tw_axis_mask(type, axis)) * bytes;
    int64_t constant;
    tw_register row = tw_address_of(self, addresses, index, &constant),
                is_allowed = tw_is_live(self, addresses, index, axis);
    /* Whole chunks of the constant stay out, so that the runs of a row share their shifts. */
    tw_register address = tw_compute(ptx, 64, "add.s64 %s, %" PRId64, row, constant & (TW_VECTOR_BYTES - 1));
    tw_register aligned = tw_compute(ptx, 64, "and.b64 %s, %d", address, -TW_VECTOR_BYTES);
    straddle run = {.skew = tw_compute(ptx, 32, "and.b32 %s, %d", tw_compute(ptx, 32, "cvt.u32.u64 %s", address),
                                       TW_VECTOR_BYTES - 1)};
    if (addresses->room[axis])
        run.live_bytes = tw_compute(ptx, 32, "min.s32 %s, %d",
                                    tw_compute(ptx, 32, "mad.lo.s32 %s, %d, %d", addresses->room[axis], bytes, -before),
                                    TW_VECTOR_BYTES);
    if (is_allowed)
        run.live_bytes = tw_choose(ptx, 32, is_allowed, run.live_bytes ? run.live_bytes : "16", "0");
    tw_register reach = tw_compute(ptx, 32, "add.s32 %s, %s", run.skew, run.live_bytes ? run.live_bytes : "16");
    tw_register is_needed[2] = {run.live_bytes ? tw_compute(ptx, 1, "setp.gt.s32 %s, 0", run.live_bytes) : NULL,
                                tw_compute(ptx, 1, "setp.gt.s32 %s, %d", reach, TW_VECTOR_BYTES)};
    for (int chunk = 0; chunk < 2; chunk++) {
        tw_register *words = chunk ? run.words + WORDS : run.words;
        for (int word = 0; word < WORDS; word++)
            words[word] = tw_compute(ptx, 32, "mov.b32 0");
        tw_put_if(ptx, is_needed[chunk], "ld.global.v4.b32 %s, [%s+%" PRId64 "]", tw_braces(ptx, words, WORDS), aligned,
                  (constant & -TW_VECTOR_BYTES) + (chunk ? TW_VECTOR_BYTES : 0));
    }
    return run;
}

static void shift_into_place(tw_ptx *ptx, straddle *run) {
    for (int distance = 2; distance; distance--) {
        tw_register moves =
            tw_compute(ptx, 1, "setp.ne.u32 %s, 0", tw_compute(ptx, 32, "and.b32 %s, %d", run->skew, 4 * distance));
        for (int word = 0; word < WORDS + distance; word++)
            run->words[word] = tw_choose(ptx, 32, moves, run->words[word + distance], run->words[word]);
    }
    tw_register bits = tw_compute(ptx, 32, "shl.b32 %s, 3", run->skew);
    for (int word = 0; word < WORDS; word++)
        run->words[word] =
            tw_compute(ptx, 32, "shf.r.wrap.b32 %s, %s, %s", run->words[word], run->words[word + 1], bits);
}

static void fill_dead_bytes(tw_ptx *ptx, straddle *run, const tw_vector *other) {
    int done = tw_skip_unless(ptx, tw_compute(ptx, 1, "setp.lt.s32 %s, %d", run->live_bytes, TW_VECTOR_BYTES));
    for (int word = 0; word < WORDS; word++) {
        tw_register bits = tw_compute(ptx, 32, "max.s32 %s, 0",
                                      tw_compute(ptx, 32, "mad.lo.s32 %s, 8, %d", run->live_bytes, -32 * word));
        tw_register dead = tw_compute(ptx, 32, "shl.b32 0xffffffff, %s", bits);
        tw_put(ptx, "lop3.b32 %s, %s, %s, %s, 0xca", run->words[word], dead, other->words[word], run->words[word]);
    }
    tw_place_label(ptx, done);
}

tw_tile tw_load_unaligned(tw_emitter *self, const tw_op *op) {
    tw_tile others = tw_tile_of(self, op->operands[TW_VIEW_VALUE]),
            tile = tw_empty_tile(self, &others.layout, others.width);
    tw_addresses addresses = tw_address_view(self, op);
    int length = 8 * TW_VECTOR_BYTES / tile.width, count = 0;
    uint32_t run_mask = tw_vector_mask(op, length, &tile.layout);
    straddle *runs = TW_NEW(self->arena, straddle, tile.count / length);
    TW_EACH_SUBSET (index, tile.register_mask & ~run_mask)
        runs[count++] = load_chunks(self, &addresses, index, op->attributes.axis);
    TW_EACH_SUBSET (index, tile.register_mask & ~run_mask) {
        straddle *run = runs++;
        shift_into_place(self->ptx, run);
        if (run->live_bytes) {
            tw_vector other = tw_pack_run(self, &others, index, run_mask);
            fill_dead_bytes(self->ptx, run, &other);
        }
        tw_vector loaded = {
            .count = WORDS, .width = 32, .words = {run->words[0], run->words[1], run->words[2], run->words[3]}};
        tw_unpack_run(self, &tile, index, run_mask, &loaded);
    }
    return tile;
}
