/* redundancy.h: rules that show a barrier, a fence or a wait to be needless. They share no logic with the final check
 * or with the passes, and are cruder than both: they know nothing of layouts or of addresses within a buffer. */
#ifndef TW_TESTS_REDUNDANCY_H
#define TW_TESTS_REDUNDANCY_H

#include "ir/ir.h"

/* `removed` has been taken out of the function, where it stood just before `next`. */
bool is_redundant(tw_function *function, const tw_op *removed, const tw_op *next);

#endif
