/* work.h: the bytes and the arithmetic of one launch, counted without running it. */
#ifndef TW_ANALYSIS_WORK_H
#define TW_ANALYSIS_WORK_H

#include "ir/ir.h"

/* From the best to the worst. */
typedef enum tw_certainty { TW_COUNT_EXACT, TW_COUNT_AT_MOST, TW_COUNT_UNKNOWN } tw_certainty;

/* The kinds of dot that a machine has different limits for. */
typedef enum tw_dot_kind {
    TW_DOT_8_BITS,
    TW_DOT_16_BITS,
    TW_DOT_TF32,
    TW_DOT_F32,
    TW_DOT_OTHER,
    TW_DOT_KIND_COUNT
} tw_dot_kind;

typedef struct tw_work {
    /* What the live elements of all accesses add up to. But the reads of one parameter count for no more than the
     * range of addresses that they span, and so do its writes: a cache can serve the rest. */
    double bytes;
    double flops[TW_DOT_KIND_COUNT]; /* of dots, on their whole tiles */
    tw_certainty byte_certainty, flop_certainty;
    tw_location obstacle; /* the first op that made a count unknown */
    bool is_sampled;      /* both are scaled up from some of the programs */
} tw_work;

typedef struct tw_work_query {
    const uint64_t *arguments; /* a word for each parameter; only those of integers and bools are read */
    const uint64_t *sizes;     /* for each parameter, the bytes of storage behind it, or UINT64_MAX */
    int64_t grid[3];           /* not empty */
    int64_t steps;             /* about how many ops may be evaluated */
} tw_work_query;

/* `function` has been through tw_optimise. Needs a trap on its arena. */
tw_work tw_count_work(tw_function *function, const tw_work_query *query);

#endif
