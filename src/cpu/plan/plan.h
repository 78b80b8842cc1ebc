/* plan.h: where each tile lives, and which loops compute it.
 *
 * Most tiles are never stored. An inline tile is a formula, evaluated one vector at a time by whichever loop needs it.
 * A loaded tile is a window on memory, read where it is used. Only what is costly and reused, or what a dot or a
 * reshape must see whole, gets a place in scratch. A region becomes a list of steps, and a step is either one op or a
 * nest: loops over one shape that several ops share. Softmax is three nests and one stored tile:
 *
 *     v = load x                     a window
 *     top = max(v)                   nest 1
 *     e = exp(v - top), sum(e)       nest 2, which stores e
 *     store e / sum                  nest 3, bounded by the store's mask
 */
#ifndef TW_CPU_PLAN_H
#define TW_CPU_PLAN_H

#include "cpu/target.h"
#include "ir/view.h"

typedef enum tw_storage {
    TW_IN_VARIABLE, /* a scalar */
    TW_INLINE,
    TW_DENSE, /* row-major, in scratch */
    TW_WINDOW /* an address, with a stride and a live interval on each axis */
} tw_storage;

/* An integer tile of one axis is linear if it has one slope between the points at which a quotient in it changes. */
typedef struct tw_trend {
    bool is_linear, divides;
    int64_t slope;
} tw_trend;

typedef struct tw_step tw_step;

typedef struct tw_placement {
    tw_storage storage;
    tw_scalar carrier;
    tw_trend trend;
    bool is_pinned;     /* a window that is copied to scratch as soon as it is made */
    bool may_move;      /* a window that is copied to scratch if a test at run time says so */
    bool is_stored;     /* a step other than its own reads it */
    int unit_axis;      /* of a window: an axis whose stride is known to be 1, or -1 */
    tw_value *alias_of; /* the tile that this one rearranges without a copy */
    tw_value *host;     /* the tile whose scratch this one is computed into, if not its own */
    tw_value *heir;     /* the result of a loop that takes over this tile's scratch when it dies */
    tw_op *part_of;     /* the concatenation that this tile is an operand of */
    tw_step *step;      /* that computes it; NULL for arguments, constants and inline tiles */
    int last_read;      /* a position; a read in a loop that the tile is outside of lasts until the loop ends */
    int64_t offset;     /* in scratch, if it has no host */
} tw_placement;

/* A step's use of a value that is not inline. An aligned read takes just the element that the loops stand at. */
typedef struct tw_read {
    tw_value *value;
    bool is_aligned;
} tw_read;

/* Lines that a nest fetches for the load or the store of step `source`. A load has a stream in the context. */
typedef struct tw_prefetch {
    const tw_op *access;
    int stream;
    const tw_step *source;
} tw_prefetch;

typedef TW_LIST(tw_step *) tw_steps;

struct tw_step {
    TW_LIST(tw_op *) ops; /* one, unless this is a nest */
    TW_LIST(tw_read) reads;
    tw_steps inner[2]; /* of the regions of an op that is written as statements */
    int position, end; /* in program order; `end` is that of the last step inside */
    int slot;          /* its order within its region */

    bool is_nest;
    bool is_serial;               /* one element at a time */
    bool is_closed;               /* no op may join */
    tw_type shape;                /* squeezed */
    int widest;                   /* bytes in the widest element that varies along the inner axis */
    int widest_in_runs;           /* the same, less what a run keeps in scalars */
    TW_LIST(tw_value *) divisors; /* of the linear tiles that it evaluates */
    int cost;                     /* of one vector */
    TW_LIST(tw_prefetch) prefetches;
    bool may_bypass_cache;
    tw_op *store;                   /* at most one */
    tw_op *bounds;                  /* a store outside whose intervals nothing needs the nest's results */
    int64_t stage;                  /* the scratch of a staged store */
    TW_LIST(tw_value *) endangered; /* windows that `store` may overwrite while they are still needed */
};

typedef struct tw_plan {
    tw_function *function;
    tw_placement *values; /* by id */
    int *uses;
    tw_steps body;
    tw_steps all; /* by position */
    int64_t scratch_bytes;
    int stream_count;
} tw_plan;

/* Rewrite what the back end has no direct form for. */
void tw_cpu_legalise(tw_function *function);
/* The stages of planning, in order. The first also inserts the copies that it needs, as `hint` ops. */
void tw_choose_storage(tw_plan *plan);
void tw_schedule(tw_plan *plan);
void tw_allocate_scratch(tw_plan *plan);
void tw_plan_streams(tw_plan *plan, tw_isa isa);

/* Whether a scalar has been computed when `step` begins, given that some later step may use it. */
bool tw_is_ready_before(const tw_plan *plan, const tw_value *scalar, const tw_step *step);

enum { TW_SHORTEST_SEGMENT = 24 };

tw_trend tw_trend_of(const tw_plan *plan, const tw_value *value);
/* Of a formula whose operands have been placed; see split_loops.c. */
tw_trend tw_find_trend(const tw_plan *plan, const tw_op *op);
/* The scalar by which `op` divides a ramp, or NULL. */
tw_value *tw_run_divisor(const tw_plan *plan, const tw_op *op);

/* A guess at the cycles that an elementwise op takes for one vector, and that one program takes. */
int tw_op_cost(const tw_op *op);
int64_t tw_program_cycles(const tw_function *function);

/* Whether a combiner or a map is straight-line arithmetic, which can run on whole vectors. */
bool tw_is_vector_region(const tw_region *region);
/* Whether a reduction may combine its elements in any order. */
bool tw_is_unordered(const tw_op *reduce);

static inline tw_placement *tw_placed(const tw_plan *plan, const tw_value *value) {
    return &plan->values[value->id];
}

/* The tile that `value` is an alias of, or itself. */
static inline tw_value *tw_owner(const tw_plan *plan, tw_value *value) {
    while (tw_placed(plan, value)->alias_of)
        value = tw_placed(plan, value)->alias_of;
    return value;
}

/* The tile whose scratch holds `value`. */
static inline tw_value *tw_host(const tw_plan *plan, tw_value *value) {
    value = tw_owner(plan, value);
    while (tw_placed(plan, value)->host)
        value = tw_placed(plan, value)->host;
    return value;
}

/* Whether `step` reads `value`, if at all, only at the element that its loops stand at. */
bool tw_reads_only_aligned(const tw_plan *plan, const tw_step *step, const tw_value *value);

static inline bool tw_has_offsets(const tw_op *access) {
    return !tw_is_integer_constant(access->operands[TW_VIEW_REGULAR], 1);
}

static inline bool tw_has_mask(const tw_op *access) {
    return !tw_is_integer_constant(access->operands[TW_VIEW_MASK], 1);
}

/* Whether a view's intervals are known to cover its tile. */
static inline bool tw_is_whole(const tw_op *access) {
    tw_view view = tw_view_of(access);
    for (int axis = 0; axis < view.type.rank; axis++)
        if (!tw_is_integer_constant(view.begin[axis], 0) ||
            !tw_is_integer_constant(view.end[axis], view.type.shape[axis]))
            return false;
    return true;
}

/* Whether `operand`, which broadcasts to `type`, may differ along its inner axis. */
static inline bool tw_varies_within(const tw_value *operand, tw_type type) {
    int axis = tw_inner_axis(type);
    return axis >= 0 && operand->type.rank && operand->type.shape[axis] > 1;
}

/* Whether whole vectors can be moved at this stride, with a shuffle at most. */
static inline bool tw_is_vector_stride(tw_value *stride) {
    return tw_is_integer_constant(stride, 1) || tw_is_integer_constant(stride, 2);
}

/* Whether a store writes to scratch, from where the device copies it out: the fast way across a stride. */
static inline bool tw_is_staged_store(const tw_op *store) {
    tw_view view = tw_view_of(store);
    int axis = tw_inner_axis(view.type);
    return axis >= 0 && !tw_has_offsets(store) && !tw_has_mask(store) && !tw_is_vector_stride(view.stride[axis]);
}

/* Whether an atomic adds contiguous floats and drops the old ones, so that it can update several at a time. */
static inline bool tw_is_vector_atomic(const tw_plan *plan, const tw_op *op) {
    if (op->opcode != TW_OP_VIEW_ATOMIC)
        return false;
    tw_view view = tw_view_of(op);
    int axis = tw_inner_axis(view.type);
    return op->attributes.atomic == TW_ATOMIC_ADD && tw_is_scalar(view.type, TW_F32) &&
           !plan->uses[op->results[0]->id] && axis >= 0 && tw_is_integer_constant(view.stride[axis], 1) &&
           !tw_varies_within(view.offsets, view.type);
}

#endif
