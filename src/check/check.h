/* check.h: the checking mode, in which a kernel reports its own mistakes. */
#ifndef TW_CHECK_CHECK_H
#define TW_CHECK_CHECK_H

#include "ir/ir.h"

typedef struct tw_check_options {
    bool is_observed; /* a report calls the host, which stops the program at a fault; races and hints need this */
    bool finds_nan;
} tw_check_options;

/* As tw_optimise, with checks added. The kernel gains i64 parameters: the recipient of its reports (see ir/report.h),
 * and then for each pointer the addresses at which its storage begins and ends. */
void tw_optimise_with_checks(tw_function *function, tw_check_options options);

#endif
