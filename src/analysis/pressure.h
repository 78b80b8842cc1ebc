/* pressure.h: an estimate of the registers that each thread of a GPU needs, made before tiles have layouts.
 *
 * A tile is taken to be spread evenly over the threads. One that is broadcast has more in each thread: a thread that
 * holds 32 rows of a 64x64 tile holds 32 elements of a column that is broadcast across it.
 */
#ifndef TW_ANALYSIS_PRESSURE_H
#define TW_ANALYSIS_PRESSURE_H

#include "ir/ir.h"

typedef struct tw_pressure {
    int *elements; /* by value id: how many of its elements a thread holds */
    int *live;     /* by op id: the most registers in use at the op, or anywhere in its regions */
    int peak;      /* the most in use anywhere */
    int limit;     /* the most that a thread can have */
} tw_pressure;

/* Covers the ops and values that exist now. */
tw_pressure tw_estimate_pressure(tw_function *function, int threads);
/* Whether the value is a mask, a coordinate or another value under a new shape, which add nothing to the estimate. */
bool tw_is_held_for_free(const tw_value *value);

/* An element narrower than a register is taken to fill one. */
static inline int tw_registers_of(const tw_pressure *pressure, const tw_value *value) {
    return pressure->elements[value->id] * (tw_element_bits(value->type) == 64 ? 2 : 1);
}

#endif
