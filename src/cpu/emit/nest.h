/* nest.h: the state of writing one nest.
 *
 * The innermost loop's body is written twice. The interior runs where every lane of every access is live, with plain
 * vector loads and stores; the edge runs elsewhere, with masks. What all lanes of a row share is written once, before
 * that loop.
 */
#ifndef TW_CPU_EMIT_NEST_H
#define TW_CPU_EMIT_NEST_H

#include "cpu/emit/writer.h"

enum { TW_MAX_LANES = 64 };

/* Lane l is at `text + l * step`. At most one coordinate of an index has a step. */
typedef struct tw_coordinate {
    const char *text;
    int64_t step;
} tw_coordinate;

typedef struct tw_index {
    tw_coordinate at[TW_MAX_RANK];
} tw_index;

/* A name or a literal. One that varies belongs to the innermost loop, and is a vector if the nest has lanes. */
typedef struct tw_term {
    const char *text;
    bool varies;
} tw_term;

typedef struct tw_definition {
    const char *declaration, *name;
} tw_definition;

/* Statements, and the definitions among them that an equal expression may reuse. */
typedef struct tw_block {
    tw_text text;
    TW_LIST(tw_definition) definitions;
} tw_block;

typedef struct tw_binding {
    const tw_value *value;
    tw_term term;
} tw_binding;

typedef TW_LIST(const char *) tw_texts;

/* Of the innermost counter. Either bound may be NULL. */
typedef struct tw_interval {
    const char *begin, *end;
} tw_interval;

typedef struct tw_nest {
    tw_writer *writer;
    const tw_step *step;
    int lanes;
    const char *counters[TW_MAX_RANK]; /* one for each axis of the step's shape */
    const char *inner;                 /* the last of them, or "0" */
    const char *start, *stop;          /* of the innermost loop */
    bool is_segment;                   /* and they are those of one segment of a split loop */
    bool is_cold;                      /* it seldom runs, so it has only an edge */
    bool has_partial_vector;           /* a vector may cross `stop` */
    bool may_overrun;                  /* and even the end of the row */

    tw_block prologue, row, *body; /* the first comes before all the loops */
    bool is_edge;
    TW_LIST(tw_binding) bindings; /* the results of the nest's ops, and the values of a combiner */

    TW_LIST(tw_value *) affine_tiles; /* those that a segment reads as a first element and a slope */
    bool needs_fallback;              /* the prologue ends with a test that the segments are long enough */
    const char *segment_loop;         /* its head, up to what the row shares */
    tw_texts addresses;               /* in the user's memory, that a segment reads at the innermost counter */
    bool reads_anywhere;              /* and there are others */

    tw_texts begins, ends;   /* the interior lies within all of these */
    tw_texts padding_starts; /* past all of these, every vector of the row has the same values */
    bool varies_in_padding;  /* unless this is set */
} tw_nest;

/* ---- elements.c ---- */

/* A name for `expression`, in the row or in the body. An equal definition is reused. */
tw_term tw_define(tw_nest *nest, tw_scalar carrier, bool varies, const char *expression);
/* A variable of the row or the prologue that the body may assign; it is declared once for both bodies. */
void tw_declare_variable(tw_nest *nest, tw_block *block, const char *name, tw_scalar carrier, const char *initial);
/* `term` with all the nest's lanes. */
const char *tw_vector_of(tw_nest *nest, tw_term term, tw_scalar carrier);
void tw_bind_term(tw_nest *nest, const tw_value *value, tw_term term);

/* The loops' current index in a tile of the nest's shape. */
tw_index tw_current_index(const tw_nest *nest, tw_type type);
tw_index tw_broadcast_index(const tw_index *index, tw_type operand);
tw_term tw_nest_element(tw_nest *nest, tw_value *value, const tw_index *index);
/* Computes the result of an inlinable `op`, even if that is stored. */
tw_term tw_evaluate_op(tw_nest *nest, const tw_op *op, const tw_index *index);

/* ---- addresses.c, access.c and atomics.c ---- */

/* Of the element of the current row at `position`, in a place of the nest's shape. */
const char *tw_address(tw_nest *nest, const tw_cpu_place *place, const char *position);
/* In the edge, the lanes before `stop`; NULL if that is all of them. */
const char *tw_inside_mask(tw_nest *nest);
tw_term tw_interval_mask(tw_nest *nest, tw_interval interval);
tw_term tw_load_from_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index);
tw_term tw_gather_from_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, int axis,
                             tw_term positions);
void tw_store_to_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, tw_term term);
/* Write the two halves of a concatenation along a last axis of extent 1, whose elements alternate. */
void tw_store_interleaved(tw_nest *nest, const tw_cpu_place *first, const tw_index *index, tw_term even, tw_term odd);
tw_term tw_nest_load(tw_nest *nest, const tw_op *load);
void tw_nest_store(tw_nest *nest, const tw_op *store, tw_term term);
tw_term tw_nest_atomic(tw_nest *nest, const tw_op *atomic);

/* ---- split_loops.c ---- */

/* Where a nest computes the result of one of its ops: at the current index, or just once if a segment shares it. */
tw_index tw_index_of_result(tw_nest *nest, const tw_op *op);
/* If `value` is affine in the current segment, which may be shortened to make it so: its first element. Else NULL. */
const char *tw_segment_start(tw_nest *nest, tw_value *value, const tw_index *index);
/* The same, as the elements at `index`, for a tile that divides. */
bool tw_segment_element(tw_nest *nest, tw_value *value, const tw_index *index, tw_term *term);
/* Where a comparison holds in the current segment; with neither bound if it is not such an interval. */
tw_interval tw_segment_interval(tw_nest *nest, const tw_op *op, const tw_index *index);
/* After its body has been written: find where the segment ends, and write the prologue. */
void tw_end_segment(tw_nest *nest);

/* ---- direct_stores.c ---- */

/* Add to the prologue, which has defined the `periods` at whose multiples segments end. */
void tw_write_direct_test(tw_nest *nest, const char *const *periods, int count);

/* ---- streams.c ---- */

void tw_write_prefetches(tw_nest *nest);
/* A scalar of the row: whether its stores to `place` are non-temporal. */
const char *tw_non_temporal_test(tw_nest *nest, const tw_cpu_place *place);

/* ---- combine.c. `terms` holds the operands, and receives the results of a map or a scan ---- */

void tw_nest_map(tw_nest *nest, const tw_op *op, tw_term *terms);
void tw_nest_scan(tw_nest *nest, const tw_op *op, tw_term *terms);
void tw_accumulate(tw_nest *nest, const tw_op *reduce, const tw_term *terms);
/* After the innermost loop. */
void tw_finish_reduction(tw_nest *nest, const tw_op *reduce);

#endif
