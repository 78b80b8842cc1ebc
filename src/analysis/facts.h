/* facts.h: what is known of each integer, pointer and mask at compile time: range, alignment and runs.
 *
 * A tile is cut along an axis into aligned runs of a power-of-two length. For the row 8 9 10 11 20 21 22 23:
 * contiguity 4 (within each run of 4 the values step by one), constancy 1, and divisor 4 (of the first value of
 * each contiguous run). For 6 6 2 2: contiguity 1, constancy 2, divisor 2.
 * A step of one may wrap from the type's largest value to its smallest.
 */
#ifndef TW_ANALYSIS_FACTS_H
#define TW_ANALYSIS_FACTS_H

#include "ir/ir.h"

enum { TW_DIVISOR_LIMIT = 1 << 30 }; /* the largest divisor or run that is tracked; zero has this divisor */

typedef struct tw_facts {
    int64_t lowest, highest; /* of a signed integer or a bool; exact, so a sum that may wrap has its type's range */
    int32_t divisor;         /* a power of two that divides every element; in bytes for a pointer */
    int32_t contiguity[TW_MAX_RANK], constancy[TW_MAX_RANK];
    int32_t run_divisor[TW_MAX_RANK]; /* divides the first element of each contiguous run */
} tw_facts;

/* The constancy of `value` once it is broadcast along `axis`. */
static inline int64_t tw_constancy_along(const tw_facts *facts, const tw_value *value, int axis) {
    return value->type.rank && value->type.shape[axis] > 1 ? facts[value->id].constancy[axis] : TW_DIVISOR_LIMIT;
}

static inline bool tw_fits_i32(const tw_facts *facts) {
    return facts->lowest >= INT32_MIN && facts->highest <= INT32_MAX;
}

/* Facts by value id, for the values that exist now. */
tw_facts *tw_analyse_facts(tw_function *function);

#endif
