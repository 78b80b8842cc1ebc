/* forms.h: tiles of indices and pointers as affine forms, and masks as boxes. View recovery is built on these.
 *
 * The scalars of a form are ordinary IR, emitted beside the op that the form describes; unused ones die later.
 */
#ifndef TW_PASSES_FORMS_H
#define TW_PASSES_FORMS_H

#include "analysis/facts.h"
#include "ir/emit.h"

/* Element c is base + sum(stride[axis] * c[axis]) + rest[c]. The parts of an integer have its type, and wrap in it. A
 * pointer's base is a pointer, or NULL when nothing is known of it, and its other parts count elements. */
typedef struct tw_form {
    tw_value *base;
    tw_value *stride[TW_MAX_RANK]; /* NULL for none, as on every axis of extent 1 */
    tw_value *rest;                /* NULL for none; else a tile that broadcasts to the shape */
    tw_value *regular;             /* with `rest`: a scalar that, when true, promises it to be all zeros */
} tw_form;

/* Element c is true when begin <= c < end on every axis, and `condition` and rest[c] hold. NULL parts are absent. */
typedef struct tw_box {
    tw_value *begin[TW_MAX_RANK], *end[TW_MAX_RANK];
    tw_value *condition, *rest;
} tw_box;

typedef struct tw_forms {
    tw_cursor cursor; /* just after the op being described */
    const tw_facts *facts;
    int known_count; /* the values that `facts`, `forms` and `boxes` cover */
    tw_form **forms;
    tw_box **boxes;
    bool is_cautious; /* a division by a run-time value gets no form */
} tw_forms;

/* Describe the result of a pure op, whose operands have been described. */
void tw_describe_form(tw_forms *self, const tw_op *op);
void tw_describe_box(tw_forms *self, const tw_op *op);
/* The form or box found for `value`. If there is none, the whole value is the `rest`, or for pointers the base is NULL.
 */
tw_form tw_form_of(tw_forms *self, tw_value *value);
tw_box tw_box_of(tw_forms *self, tw_value *value);

/* Whether the affine part of `form`, which describes the i32 tile `value`, is known not to wrap between one element and
 * another. */
bool tw_stays_in_range(const tw_forms *self, const tw_value *value, tw_form form);

/* For a broadcast, a transpose, or a reshape that only adds or drops extents of 1: the operand's axis behind each
 * axis of the result, or -1. False for any other op. */
bool tw_trace_axes(const tw_op *op, int source[TW_MAX_RANK]);
/* A `rest` of such an op's operand, as one of its result. */
tw_value *tw_move_rest(tw_cursor *cursor, const tw_op *op, const int source[TW_MAX_RANK], tw_value *rest);
/* `first op second`, where either may be NULL for "absent". */
tw_value *tw_join_parts(tw_cursor *cursor, tw_opcode opcode, tw_value *first, tw_value *second);

#endif
