/* writer.h: the state of writing one kernel's C, and the pieces that write it. Text lives in the function's arena. */
#ifndef TW_CPU_EMIT_WRITER_H
#define TW_CPU_EMIT_WRITER_H

#include "cpu/plan/plan.h"
#include "support/text.h"

typedef struct tw_outline tw_outline;

typedef struct tw_writer {
    const tw_cpu_plan *plan;
    const tw_cpu_options *options;
    tw_arena *arena;
    tw_text *out;                    /* where statements go */
    tw_text declarations;            /* the vector types and helpers that they have asked for */
    TW_LIST(const char *) declared;  /* their names */
    int names;                       /* temporaries so far */
    const tw_op *postponed;          /* the dot that the innermost loop postpones, or NULL */
    TW_LIST(const char *) functions; /* those of outlined nests, less their names */
    tw_outline *outline;             /* while an outlined nest is being written; else NULL */
    const uint64_t *origins;         /* found when first needed */
    bool multiplies, pauses;
} tw_writer;

#define TW_TEXT(writer, ...) ((const char *)tw_format((writer)->arena, __VA_ARGS__))

/* ---- spelling.c ---- */

void tw_line(tw_writer *writer, const char *format, ...) TW_PRINTF(2, 3);
const char *tw_fresh_name(tw_writer *writer, const char *stem);
const char *tw_quoted(tw_writer *writer, const char *string);
/* "f32x16", or "f32" for one lane. */
const char *tw_c_type(tw_writer *writer, tw_scalar carrier, int lanes);
/* A scalar's variable, or its literal. */
const char *tw_scalar_text(tw_writer *writer, const tw_value *scalar);
const char *tw_literal(tw_writer *writer, tw_scalar carrier, uint64_t bits);
const char *tw_splat(tw_writer *writer, tw_scalar carrier, int lanes, const char *scalar);
/* Lane i is lane `picks[i]` of `first` followed by `second`. */
const char *tw_shuffle(tw_writer *writer, tw_scalar carrier, int lanes, const char *first, const char *second,
                       const int *picks);
/* The name of a function of helpers.def or mathematics.def on such vectors, which is defined if need be. */
const char *tw_helper(tw_writer *writer, const char *name, tw_scalar carrier, int lanes);

/* ---- arithmetic.c ---- */

/* An elementwise op as an expression. Operands are names or literals, all with `lanes` lanes. */
const char *tw_expression(tw_writer *writer, const tw_op *op, const char *const *operands, int lanes);
const char *tw_select(tw_writer *writer, tw_scalar carrier, int lanes, const char *mask, const char *taken,
                      const char *otherwise);

/* ---- places.c ---- */

/* Where a tile's elements lie. A NULL `begin` is 0, and a NULL `end` is the extent. */
typedef struct tw_cpu_place {
    tw_type type;
    const char *data;
    const char *stride[TW_MAX_RANK], *begin[TW_MAX_RANK], *end[TW_MAX_RANK];
    const tw_value *other; /* the scalar that dead elements read as; NULL if all are live */
    bool is_scratch;       /* so a vector may read past a row's end */
} tw_cpu_place;

/* Of a dense tile or an in-place view. */
tw_cpu_place tw_place_of(tw_writer *writer, tw_value *tile);
/* Of the memory that a view op touches, less its offsets and mask. */
tw_cpu_place tw_view_place(tw_writer *writer, const tw_op *access);
/* Only its `begin` and `end`, so the access's other operands need not have been computed yet. */
tw_cpu_place tw_view_intervals(tw_writer *writer, const tw_op *access);
tw_cpu_place tw_scratch_place(tw_writer *writer, tw_type type, int64_t offset);
const char *tw_begin_text(const tw_cpu_place *place, int axis);
const char *tw_end_text(tw_writer *writer, const tw_cpu_place *place, int axis);
/* Copy what lies in the intervals of `limits`. */
void tw_write_copy(tw_writer *writer, const tw_cpu_place *to, const tw_cpu_place *from, const tw_cpu_place *limits);
void tw_write_in_place_view(tw_writer *writer, const tw_step *step);
/* Copy to scratch each in-place view that the step's store is about to overwrite. */
void tw_write_guards(tw_writer *writer, const tw_step *step);

/* ---- outline.c ---- */

/* What a nest calls something that is defined outside it: `text`, or if the nest is outlined, a parameter that receives
 * `text`. That is a variable of `value_or_null`, or else the address of a buffer. */
const char *tw_capture(tw_writer *writer, const tw_value *value_or_null, const char *type, const char *text);
/* A number for the names of an op's variables: its id, or if the nest is outlined, its `index` in the step. */
static inline int tw_op_number(const tw_writer *writer, const tw_op *op, int index) {
    return writer->outline ? index : op->id;
}
/* A call of a function that holds the step's loops. */
void tw_write_outlined(tw_writer *writer, const tw_step *step);

/* ---- direct_stores.c ---- */

const char *tw_direct_address(tw_writer *writer, const tw_step *step);

/* ---- streams.c ---- */

/* What a nest that prefetches, or whose store may be non-temporal, does before its loops. */
void tw_write_stream_setup(tw_writer *writer, const tw_step *step);

/* ---- services.c ---- */

/* Of a `rank`, `rank_count` or `peer`. */
const char *tw_world_expression(tw_writer *writer, const tw_op *op, const char *const *operands);
void tw_write_service(tw_writer *writer, const tw_op *op);
void tw_write_extern(tw_writer *writer, const tw_op *op);

/* ---- nest.c, product.c and statements.c ---- */

/* Also serves a step that reads one scalar from memory or from a tile, and an in-place view's fallback gather. */
void tw_write_nest(tw_writer *writer, const tw_step *step);
/* The same, but never outlined, and without declaring the step's scalar results. */
void tw_write_loops(tw_writer *writer, const tw_step *step);
void tw_write_dot(tw_writer *writer, const tw_op *dot);

/* Everything but the yield. */
void tw_write_steps(tw_writer *writer, tw_steps steps);

#endif
