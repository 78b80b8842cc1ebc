/* plan.h: what is decided before any PTX is written: the roles of the warps, how each dot runs, which loads are staged
 * through shared memory, and every tile's layout. */
#ifndef TW_CUDA_PLAN_H
#define TW_CUDA_PLAN_H

#include "analysis/effects.h"
#include "analysis/facts.h"
#include "cuda/cuda.h"
#include "cuda/layout.h"
#include "ir/emit.h"
#include "ir/view.h"

enum { TW_WARPGROUP_BITS = 7, TW_BARRIER_BYTES = 8, TW_LINE_BYTES = 128 /* of the L2 cache */ };
enum { TW_DEEPEST_RING = 16, TW_BULK_STRIDE_LIMIT = 1 << 24 /* elements */ };

/* Before the rings' barriers come a word in which scalars are handed over, and what paired blocks talk through. */
enum { TW_MAILBOX_COUNT = 8, TW_MAILBOXES = 16, TW_MAILBOX_BARRIERS = 144, TW_RING_BARRIERS = 208 };

/* The direction in which a view is contiguous, and how many elements may move together. */
typedef struct tw_grain {
    int axis;
    bool is_contiguous; /* else `axis` is a guess */
    int run;            /* aligned, adjacent in memory, and alike under the view's mask; at most 16 bytes */
    int bounded_run;    /* and not cut by the view's interval either */
    bool can_shift;     /* the run is under four bytes only for want of alignment, which a load can make up for */
} tw_grain;

/* Slots of shared memory that the producer fills and the consumers empty, in turn. */
typedef struct tw_ring {
    int slot_bytes, depth;

    int offset, barrier_offset; /* a "full" barrier for each slot, then an "empty" one for each */
} tw_ring;

/* A load that the producer makes ahead of time. */
typedef struct tw_staged {
    tw_op *load; /* in the consumers, with no address left */
    tw_op *fill; /* in the producer: a view_store that stands for the copy, whose value is what dead elements read as */
    int axis;    /* contiguous in shared memory */
    int ring;
    int tensor_map;              /* or -1 if bulk copies cannot do it */
    bool may_be_shared;          /* with the other block of a pair */
    bool is_repeated;            /* on every trip of a loop with a dot */
    bool needs_registers;        /* some op other than a dot that reads it in place uses it */
    bool is_read;                /* by the threads' own instructions */
    bool is_multiplied;          /* in place, by a warpgroup dot */
    tw_op *first_use, *last_use; /* ops of the load's own region */
} tw_staged;

typedef enum tw_dot_kind { TW_DOT_SCALAR, TW_DOT_WARP, TW_DOT_WARPGROUP } tw_dot_kind;

/* Both operands are seen with K as their last axis. */
typedef struct tw_dot {
    tw_dot_kind kind;
    tw_layout layout;      /* of the accumulator */
    tw_staged *staged[2];  /* where the operand can be read in place */
    tw_bit_map offsets[2]; /* in that slot */
    /* The loop-carried value in whose registers a warpgroup dot sums, running on into the next trip; or NULL. */
    tw_value *home;
} tw_dot;

typedef struct tw_plan {
    tw_function *function;
    const tw_cuda_options *options;
    int thread_bits, producer_bits; /* of the consumers; of the producer, or 0 if there is none */
    tw_region *consumer, *producer;
    TW_LIST(tw_staged *) staged;
    TW_LIST(tw_ring) rings;
    int ring_bytes, barrier_bytes;
    tw_origins written;
    bool programs_are_alike; /* they make the same loads and dots, and never wait for each other */
    bool grows_along[3];     /* later programs do more, so they are started first and short ones fill the end */
    tw_cuda_launch launch;
    /* By value id: */
    tw_facts *facts;
    tw_origins *origins;
    int *uses;
    bool *is_free; /* a cheap function of coordinates and scalars, computed afresh where it is wanted */
    tw_layout **layouts;
    /* By op id: */
    tw_staged **staged_of;
    tw_dot **dots;
} tw_plan;

/* ---- legalise.c, padding.c, repeats.c: rewrite what the rest of the back end does not handle ---- */

void tw_legalise(tw_function *function, const tw_cuda_options *options);
void tw_pad_to_powers_of_two(tw_function *function);
void tw_thin_repeated_loads(tw_function *function);
/* `count` elements along one axis, and the whole of the others. */
tw_value *tw_emit_part(tw_cursor *cursor, tw_value *tile, int axis, int start, int step, int count);

/* ---- prefetch.c ---- */

/* After dead code has gone for the last time. */
void tw_add_prefetches(tw_function *function);

/* ---- staging.c, rings.c ---- */

/* Split the function into a producer and consumers, if it has loads worth staging. */
void tw_stage_loads(tw_plan *plan);
/* Find their uses and their tensor maps, once the dots are planned. */
void tw_plan_staged_loads(tw_plan *plan);
void tw_plan_rings(tw_plan *plan, int shallowest, int deepest);
int tw_stages_wanted(const tw_plan *plan, const tw_staged *staged);
/* The last axis, other than the contiguous one, whose extent is not 1; or -1. */
int tw_row_axis(const tw_staged *staged);

/* ---- dot_plan.c ---- */

/* The kind that `dot` gets on so many threads. */
tw_dot_kind tw_dot_kind_of(const tw_op *dot, const tw_cuda_options *options, int thread_bits);
void tw_plan_dots(tw_plan *plan);
/* The type of an operand with K last, and the map from its indices to those of the operand as it stands. */
tw_type tw_operand_type(const tw_op *dot, int side);
tw_bit_map tw_operand_map(const tw_op *dot, int side);
/* From an index of the result to that of the first element of the operand's row that goes into it. */
tw_bit_map tw_operand_rows(const tw_op *dot, int side);
/* The axis of an operand along which a warpgroup dot sees these offsets as contiguous, or -1 if it cannot read them. */
int tw_contiguous_axis(tw_type type, const tw_bit_map *offsets);
/* The warpgroup dot of `region` that makes `sum` for its one user to go on summing into, or NULL. */
tw_op *tw_preceding_dot(const tw_plan *plan, const tw_value *sum, const tw_region *region);
/* The layout in which the dot's instructions take that operand from registers. */
tw_layout tw_operand_layout(const tw_op *dot, const tw_dot *plan, int side);

/* The same, for the operand as it stands. */
tw_layout tw_held_operand_layout(const tw_op *dot, const tw_dot *plan, int side);

static inline bool tw_takes_registers(const tw_dot *dot, int side) {
    return dot->kind == TW_DOT_WARP || (dot->kind == TW_DOT_WARPGROUP && side == 0);
}

/* ---- grain.c, layouts.c ---- */

tw_grain tw_grain_of(const tw_plan *plan, const tw_op *op);
/* Whether a load in this layout takes aligned chunks and shifts them. */
bool tw_shifts_in(tw_type type, tw_grain grain, const tw_layout *layout);
/* The layout in which a view op touches memory, given the one in which its tile is held (NULL if in none). */
tw_layout tw_access_layout(const tw_plan *plan, const tw_op *view, const tw_layout *held, int thread_bits);
void tw_plan_layouts(tw_plan *plan);

static inline tw_origins tw_origins_of_view(const tw_plan *plan, const tw_op *view) {
    return plan->origins[view->operands[view->attributes.byte_offsets ? TW_VIEW_OFFSETS : TW_VIEW_BASE]->id];
}

static inline bool tw_dead_elements_are_zero(const tw_view *view) {
    const tw_value *other = tw_uniform_constant(view->value);
    return other && !other->bits;
}

/* On one multiprocessor, as far as shared memory goes; more than three would gain little. */
static inline int tw_blocks_that_fit(const tw_plan *plan, int shared_bytes) {
    const int reserved = 1024; /* by the hardware, for each block */
    return (int)tw_min((plan->options->shared_limit + reserved) / (shared_bytes + reserved), 3);
}

/* The producer's warp that makes the bulk copies into the load's ring. */
static inline int tw_keeper_of(const tw_plan *plan, const tw_staged *staged) {
    return staged->ring % (1 << (plan->producer_bits - TW_LANE_BITS));
}

/* A load with no result. */
static inline bool tw_is_prefetch(const tw_op *op) {
    return op->opcode == TW_OP_VIEW_LOAD && !op->result_count;
}

/* A barrier of both roles. The consumers' may have a scalar operand, which is then the result of the producer's. */
static inline bool tw_is_meeting(const tw_op *op) {
    return op->opcode == TW_OP_BARRIER && op->attributes.stages;
}

/* Whether a combiner or a map's function has only pure ops, so that it can neither hang nor fault. */
static inline bool tw_is_safe_on_any_input(const tw_region *region) {
    TW_WALK (op, region)
        if (!tw_op_has(op, TW_OP_IS_PURE) && op->opcode != TW_OP_YIELD && op->opcode != TW_OP_IF)
            return false;
    return true;
}

/* The innermost loop around `op`, or NULL. */
static inline tw_op *tw_enclosing_loop(const tw_op *op) {
    tw_op *owner = op->parent->owner;
    while (owner && owner->opcode != TW_OP_FOR && owner->opcode != TW_OP_REPEAT)
        owner = owner->parent->owner;
    return owner;
}

/* What `value` is a transpose or a reshape of, or itself. */
static inline tw_value *tw_before_rearranging(tw_value *value) {
    while (value->type.rank && (tw_defined_by(value, TW_OP_TRANSPOSE) || tw_defined_by(value, TW_OP_RESHAPE)))
        value = value->op->operands[0];
    return value;
}

#endif
