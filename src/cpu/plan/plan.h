/* plan.h: where each tile lives, and which loops compute it. The plan is complete before any C is written.
 *
 * Most tiles are never stored. An inline tile is rematerialised, one vector at a time, by each loop that needs it. A
 * loaded tile is an in-place view: it is read from the user's memory where it is used. A tile gets a buffer in scratch
 * only if it is costly and reused, or if a dot or a reshape must see it whole.
 *
 * A region becomes a list of steps. A step is either one op, or a nest: loops over one shape, into which several ops
 * are fused. Softmax is three nests and one buffer:
 *
 *     v = load x                     an in-place view
 *     top = max(v)                   nest 1
 *     e = exp(v - top), sum(e)       nest 2, which stores e in scratch
 *     store e / sum                  nest 3, whose loop bounds come from the store's mask
 *
 * plan.c runs the stages that fill this in, and each group of fields below names its stage.
 */
#ifndef TW_CPU_PLAN_PLAN_H
#define TW_CPU_PLAN_PLAN_H

#include "cpu/abi.h"
#include "cpu/legalise.h"

typedef enum tw_storage {
    TW_IN_VARIABLE, /* a scalar */
    TW_INLINE,
    TW_DENSE,        /* row-major, in scratch */
    TW_IN_PLACE_VIEW /* an address, with a stride and a live interval on each axis */
} tw_storage;

/* Describes a tile of one axis that is piecewise affine: it has one slope between the points at which a quotient in it
 * changes. Only an inline index has a slope other than 0. */
typedef struct tw_affine {
    bool is_affine;
    bool divides;      /* it holds such a quotient or remainder */
    bool reads_stored; /* it is not inline, or is computed from a tile that is not */
    bool may_wrap;
    int size; /* in ops, as a tree */
    int64_t slope;
} tw_affine;

typedef struct tw_step tw_step;

typedef struct tw_placement {
    /* storage.c */
    tw_storage storage;
    tw_affine affine;
    int unit_axis;      /* of an in-place view: an axis whose stride is known to be 1, or -1 */
    tw_value *alias_of; /* the tile that this one reshapes or transposes without a copy */
    tw_op *part_of;     /* the concatenation that this tile is an operand of */
    /* storage.c, then guards.c */
    bool is_copied;     /* an in-place view that is copied to scratch as soon as it is made */
    bool may_be_copied; /* one that is copied if a test at run time says so */
    /* storage.c, then reuse.c */
    tw_value *stored_in; /* the tile whose buffer this one is computed into, if not its own */
    tw_value *reused_by; /* the result of a loop that takes over this tile's buffer after its last read */
    /* fusion.c */
    tw_step *step; /* that computes it; NULL for arguments, constants and inline tiles */
    /* liveness.c */
    bool is_stored; /* its elements must be written out, since a step other than its own reads them */
    int last_read;  /* a position; a read in a loop that the tile is defined outside of lasts until the loop ends */
    /* scratch.c */
    int64_t offset; /* of its buffer, if it has its own */
} tw_placement;

/* A step's use of a value that is not inline. An aligned read takes just the element at the loops' current index. */
typedef struct tw_read {
    tw_value *value;
    bool is_aligned;
} tw_read;

/* Cache lines that a nest prefetches for the load or the store of step `source`. */
typedef struct tw_prefetch {
    const tw_op *access;
    int stream; /* a load's index in the context's address predictors; -1 for a store */
    const tw_step *source;
} tw_prefetch;

typedef TW_LIST(tw_step *) tw_steps;

/* The load behind an in-place view is not a nest. But it has a shape and the fields that follow from one, since it
 * falls back on a gather if its offsets turn out not to be zero. */
struct tw_step {
    /* fusion.c */
    TW_LIST(tw_op *) ops; /* one, unless this is a nest */
    TW_LIST(tw_read) reads;
    tw_steps inner[2]; /* of the regions of an op that is written as statements */
    int position, end; /* in the whole kernel; `end` is the position of the last step inside */
    int order;         /* the key that sorts the steps of its region */
    bool is_nest;
    bool is_serial;               /* it runs one element at a time */
    bool is_closed;               /* no more ops may be fused into it */
    tw_type shape;                /* without the axes of extent 1 */
    tw_op *store;                 /* at most one */
    int cost;                     /* of one vector */
    int widest;                   /* bytes in the widest element that varies along the inner axis */
    int widest_if_split;          /* the same, less the indices that a split loop computes in scalars */
    TW_LIST(tw_value *) divisors; /* of the piecewise affine tiles that it evaluates */
    /* guards.c */
    TW_LIST(tw_value *) guarded; /* in-place views that its store or atomic may overwrite while they are still needed */
    /* bounds.c */
    tw_op *bounds; /* a store outside whose intervals nothing needs the nest's results */
    /* scratch.c */
    int64_t staging_offset; /* of the buffer of a staged store */
    /* streams.c */
    TW_LIST(tw_prefetch) prefetches;
    bool may_be_non_temporal; /* its store bypasses the cache if the launch writes enough */
    /* split_loops.c */
    bool is_split; /* into segments, provided that they turn out at least TW_SHORTEST_SEGMENT long */
    /* products.c */
    const tw_op *postponed;    /* of a loop: the dot whose products the runtime may join along K; else NULL */
    bool has_unchanged_factor; /* of a dot: the runtime may use what an earlier program packed of its right factor */
    /* direct_stores.c */
    tw_op *direct_store; /* of a split loop and of the next step: that step's store, which the loop may make */
    /* lanes.c */
    int lanes, lanes_if_split;
    int interior_lanes; /* more than `lanes`, for narrow elements that need no masks; or 0 */
    bool is_unrolled;   /* its rows are so short that their loop would cost as much as their work */
    /* plan.c */
    bool is_outlined;    /* it is written as a function of its own */
    bool may_spin;       /* a loop that may be waiting for another program */
    int64_t poll_cycles; /* of one trip of a loop that may run long enough to need stopping; else 0 */
};

struct tw_cpu_plan {
    tw_function *function;
    const tw_cpu_options *options;
    tw_placement *values; /* by id */
    int *uses;            /* by id */
    tw_steps body;
    tw_steps all; /* by position */
    int64_t scratch_bytes;
    int stream_count;
    int atomics, sharing_axes, sum_bytes, sums_floats; /* as in abi.def */
    /* So long that its nests take their constants as parameters, so that more of them are equal; and so long that the
     * statements between its nests are not optimised. */
    bool is_long, is_huge;
};

enum { TW_SHORTEST_SEGMENT = 24 }; /* below this, a gather is quicker than a split loop */

static inline tw_placement *tw_placed(const tw_cpu_plan *plan, const tw_value *value) {
    return &plan->values[value->id];
}

/* The tile that `value` is an alias of, or itself. */
static inline tw_value *tw_unaliased(const tw_cpu_plan *plan, tw_value *value) {
    while (tw_placed(plan, value)->alias_of)
        value = tw_placed(plan, value)->alias_of;
    return value;
}

/* The tile whose buffer holds `value`. */
static inline tw_value *tw_buffer_owner(const tw_cpu_plan *plan, tw_value *value) {
    value = tw_unaliased(plan, value);
    while (tw_placed(plan, value)->stored_in)
        value = tw_placed(plan, value)->stored_in;
    return value;
}

/* Whether the result of a step is written to scratch, always or at times. */
bool tw_needs_buffer(const tw_placement *placement);
/* Whether `result` is a copy of a tile whose buffer it shares, so that nothing need move. */
bool tw_is_elided_copy(const tw_cpu_plan *plan, tw_value *result);
/* Whether `step` reads `value`, if at all, only at its loops' current index. */
bool tw_reads_only_aligned(const tw_cpu_plan *plan, const tw_step *step, const tw_value *value);

static inline bool tw_is_division(const tw_op *op) {
    return op->opcode == TW_OP_DIV || op->opcode == TW_OP_REM;
}

static inline bool tw_is_index_type(tw_type type) {
    return tw_is_scalar(type, TW_I32) || tw_is_scalar(type, TW_I64);
}

/* A scalar is affine with a slope of 0. */
tw_affine tw_affine_of(const tw_cpu_plan *plan, const tw_value *value);
/* The scalar by which `op` divides an affine tile, or NULL. */
tw_value *tw_split_divisor(const tw_cpu_plan *plan, const tw_op *op);

/* If `op` orders two affine tiles, one of which divides: by how much the first gains on the second. Else 0. */
int64_t tw_comparison_step(const tw_cpu_plan *plan, const tw_op *op);

typedef struct tw_addend {
    tw_value *value;
    bool is_negated;
} tw_addend;

/* A view's offsets as the sum of `vector * scale` and of addends that need no vector: the lanes share them, or they are
 * affine in a segment. `vector` and `scale` may be NULL. */
typedef struct tw_offsets {
    tw_addend addends[12];
    int count;
    tw_value *vector, *scale;
} tw_offsets;

tw_offsets tw_split_offsets(const tw_cpu_plan *plan, const tw_op *access, bool is_segment);

/* The load whose memory a factor of a dot is read from in place, or NULL. */
const tw_op *tw_factor_load(const tw_cpu_plan *plan, tw_value *factor);

/* Whether an atomic updates a tile of plain numbers within the device, and drops the old ones. */
bool tw_is_bulk_atomic(const tw_cpu_plan *plan, const tw_op *atomic);

/* A guess at the cycles that one program takes. */
int64_t tw_program_cycles(const tw_function *function);

#endif
