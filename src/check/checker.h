/* checker.h: what the passes of the checking mode share. check.c tells how they fit together. */
#ifndef TW_CHECK_CHECKER_H
#define TW_CHECK_CHECKER_H

#include "check/check.h"
#include "ir/emit.h"
#include "ir/report.h"
#include "passes/passes.h"

typedef struct tw_checker {
    tw_function *function;
    tw_check_options options;
    tw_value *recipient;
    tw_value **lows, **highs; /* by parameter: the i64 addresses at which a pointer's storage begins and ends */
    int declared_count;       /* of the parameters that the kernel was written with */
} tw_checker;

/* Stands for "no element" where an i64 names the one at fault. */
#define TW_NO_CULPRIT INT64_MIN

static inline tw_value *tw_wide_constant(tw_cursor *cursor, int64_t number) {
    return tw_integer_constant(cursor->function, TW_I64, number);
}

/* ---- check.c ---- */

/* Report if `when`; details that are scalars become i64. */
void tw_emit_report(const tw_checker *self, tw_cursor *cursor, tw_value *when, tw_report_kind kind, const char *text,
                    tw_value *const *details, int count);
/* The largest element of an integer tile, as a scalar. */
tw_value *tw_emit_largest(tw_cursor *cursor, tw_value *tile);

/* ---- values.c ---- */

void tw_check_promises(const tw_checker *self);
void tw_check_for_nan(const tw_checker *self);

/* ---- bounds.c ---- */

/* Recover the views, and test each against the storage that its pointer came from. */
void tw_check_accesses(const tw_checker *self);

/* ---- races.c ---- */

void tw_announce_stores(const tw_checker *self);

#endif
