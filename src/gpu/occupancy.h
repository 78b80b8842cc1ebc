/* occupancy.h: how long values live, and so how many blocks fit on a multiprocessor. */
#ifndef TW_GPU_OCCUPANCY_H
#define TW_GPU_OCCUPANCY_H

#include "gpu/queries.h"

/* Positions in a walk of the kernel. */
typedef struct tw_span {
    int first, last;
} tw_span;

/* By op id: the op's own position, and that of the last op in its regions. */
tw_span *tw_number_ops(const tw_function *function);
/* The positions over which `user` needs something that is made in `home`: all of any loop that lies between them. */
tw_span tw_span_of_use(const tw_span *positions, const tw_op *user, const tw_region *home);

/* By value id: a tile that is a cheap function of coordinates and scalars. It is computed afresh in each layout that
 * wants it, and so is neither kept nor converted. */
bool *tw_find_rematerialisable(tw_function *function);
/* A guess at the registers that a consumer needs, from the most tile data that is live at once. */
int tw_estimate_registers(const tw_gpu *gpu, const bool *ignored_or_null);

/* The same guess in two steps, for those who ask about many regions. */
typedef struct tw_live_words {
    const tw_span *positions;
    const int *words; /* of live tile data, by position */
} tw_live_words;

tw_live_words tw_count_live_words(const tw_gpu *gpu, const bool *ignored_or_null);
int tw_peak_registers(const tw_gpu *gpu, tw_live_words live, const tw_region *region);

/* All the threads of a block. */
int tw_block_threads(const tw_gpu *gpu);
/* The most registers that a thread may start with; or 0, if that is left to the assembler. */
int tw_register_limit(const tw_gpu *gpu);
int tw_blocks_by_registers(const tw_gpu *gpu, int registers);
int tw_blocks_by_shared(const tw_gpu *gpu, int bytes);
/* The most shared memory that each of so many blocks can have. */
int tw_shared_budget(const tw_gpu *gpu, int blocks);
/* The most that a block which needs `bytes` can have, without there being fewer blocks. */
int tw_free_shared_budget(const tw_gpu *gpu, int bytes);

#endif
