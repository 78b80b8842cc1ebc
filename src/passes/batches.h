/* batches.h: between load_ahead.c, which decides what a loop loads ahead, and batches.c, which rewrites the loop. */
#ifndef TW_PASSES_BATCHES_H
#define TW_PASSES_BATCHES_H

#include "analysis/facts.h"
#include "ir/emit.h"

typedef struct tw_batching {
    tw_function *function;
    tw_op *loop;
    int size;               /* trips in a batch */
    TW_LIST(tw_op *) loads; /* those made ahead, each after all that it depends on */
    TW_LIST(int) followed;  /* the carried values whose later values can be computed ahead */
    /* By value id, and shared by all of the function's loops, since each uses only the entries of its own values. */
    tw_value **steps;  /* see tw_find_steps */
    tw_value **copies; /* for tw_emit_copy */
    tw_value ***ahead; /* what the value is on each trip of a batch */
} tw_batching;

/* For each scalar of the loop's body that is an affine function of the trip number, record what a trip adds to it, as
 * an i64 made before the loop. */
void tw_find_steps(tw_batching *plan, const tw_facts *facts);
/* Put the batched loop before the original, remove that, and ask for its results to be replaced. */
void tw_run_in_batches(tw_batching *plan);

#endif
