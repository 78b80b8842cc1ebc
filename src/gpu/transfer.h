/* transfer.h: the ways in which elements move between threads: by shuffles, or through shared memory. */
#ifndef TW_GPU_TRANSFER_H
#define TW_GPU_TRANSFER_H

#include "gpu/layout.h"

/* ---- Shuffles ----
 *
 * A conversion within warps first empties the registers of every index bit that must end up in a thread bit, one step
 * for each. A last round of shuffles then lets each lane fetch its elements from the lane that has them. */

typedef struct tw_shuffle_step {
    int thread_bit; /* which gets `index_bit` */
    uint32_t index_bit;
    uint32_t evicted; /* what that thread bit had, and now goes into registers; if 0, each thread only selects */
} tw_shuffle_step;

/* Whether each warp holds, in `from`, all that it needs in `to`. */
bool tw_can_shuffle(const tw_layout *from, const tw_layout *to, int lane_bits);
/* Applies the next step to `from`; false if there is none left. */
bool tw_next_shuffle_step(tw_layout *from, const tw_layout *to, int lane_bits, tw_shuffle_step *step);
/* The register bits along which narrow elements travel together in one word. */
uint32_t tw_packed_bits(const tw_layout *from, const tw_layout *to, int width);

/* ---- Shared memory ---- */

enum { TW_MAX_PIECE_BITS = 4 };

/* How a thread's registers go through one instruction: a vector where they are neighbours in memory, or 8x8 matrices
 * (ldmatrix, stmatrix) where four lanes share 16 bytes. */
typedef struct tw_transfer {
    uint32_t bits[TW_MAX_PIECE_BITS]; /* the register bits that one instruction spans, least significant first */
    int bit_count;
    uint32_t mask;
    int matrices; /* 0 for a plain vector */
    bool transposes;
    uint32_t contributions[TW_THREAD_BITS]; /* of each thread bit to the address */
} tw_transfer;

/* The order in which a dot wants its factor's elements, as index bits. Zero leaves a choice open. */
typedef struct tw_word_order {
    uint32_t packed; /* tells the halves of a word apart, where matrices are transposed */
    uint32_t paired; /* tells the first two matrices apart */
} tw_word_order;

/* The index bits of `fixed` are the same throughout the access. */
tw_transfer tw_plan_transfer(const tw_bit_map *offsets, const tw_layout *layout, int width, uint32_t fixed,
                             bool with_matrices, tw_word_order order);
/* The passes over the banks that one of its instructions takes. */
int tw_wavefronts(const tw_transfer *how, int width, int lane_bits);
/* Offsets for the index bits in `bits`, for a buffer that is written in one layout and read in the other. */
tw_bit_map tw_exchange_offsets(const tw_layout *from, const tw_layout *to, uint32_t bits, int bytes, int lane_bits);

#endif
