/* hazards.h: which ops a load may not be moved above.
 *
 * A program's accesses through one parameter keep their order. Those through two parameters need a barrier between
 * them if they overlap, so without one they are taken not to.
 */
#ifndef TW_ANALYSIS_HAZARDS_H
#define TW_ANALYSIS_HAZARDS_H

#include "analysis/effects.h"

#define TW_EVERY_ORIGIN (~(tw_origins)0)

typedef struct tw_hazards {
    const tw_origins *origins; /* by value id */
    const int *uses;
} tw_hazards;

/* Covers the values that exist now. Every memory op must be a view op. */
tw_hazards tw_analyse_hazards(tw_function *function);
/* A view_load with a result, and not a volatile one. */
bool tw_is_plain_load(const tw_op *op);
/* The parameters that a view op reaches: all of them if its address comes from elsewhere. */
tw_origins tw_reached_by(const tw_hazards *hazards, const tw_op *access);
/* The parameters whose loads must stay below `op`, or below something in its regions. A barrier, an atomic that may
 * synchronise, a volatile access and an op with effects of another kind hold back all of them. */
tw_origins tw_held_back_by(const tw_hazards *hazards, const tw_op *op);

#endif
