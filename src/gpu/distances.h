/* distances.h: how far apart in memory the elements of a gather or a scatter lie. */
#ifndef TW_GPU_DISTANCES_H
#define TW_GPU_DISTANCES_H

#include "gpu/queries.h"

/* For each bit of a tile's index, what setting that bit alone adds to the first element. */
typedef struct tw_steps {
    int64_t first, by_bit[];
} tw_steps;

/* By value id, for the tiles of integers that follow from `iota` and constants; NULL for all others. */
const tw_steps **tw_sample_steps(tw_function *function);

#endif
