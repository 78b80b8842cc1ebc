/* effects.h: which ops have effects, and which parameters' memory they touch. */
#ifndef TW_ANALYSIS_EFFECTS_H
#define TW_ANALYSIS_EFFECTS_H

#include "ir/ir.h"

/* Whether `op`, or anything in its regions, must run even if its results are unused. */
bool tw_has_effect(const tw_op *op);
/* Whether `op`, or anything in its regions, has one of these properties (TW_OP_READS, TW_OP_WRITES). */
bool tw_touches_memory(const tw_op *op, unsigned properties);

/* A set of parameters. Parameters past the 63rd share bit 62; the top bit stands for an address from elsewhere, such
 * as one loaded from memory. Two parameters may still overlap at run time: only a launch can tell. */
typedef uint64_t tw_origins;
#define TW_UNKNOWN_ORIGIN ((tw_origins)1 << 63)

static inline tw_origins tw_origin_of_parameter(int index) {
    return (tw_origins)1 << tw_min(index, 62);
}

/* For each value, by id: the pointer parameters that it may have been computed from. */
tw_origins *tw_analyse_origins(tw_function *function);
/* The same, except that a parameter also stands for the matching memory of every other rank. */
tw_origins *tw_analyse_symmetric_origins(tw_function *function);
/* Fill in each parameter's `access`. */
void tw_record_parameter_access(tw_function *function);

#endif
