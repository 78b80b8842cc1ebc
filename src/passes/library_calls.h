/* library_calls.h: for the back ends that do not have CUDA's mathematics library. */
#ifndef TW_PASSES_LIBRARY_CALLS_H
#define TW_PASSES_LIBRARY_CALLS_H

#include "ir/emit.h"

/* Each of `names` is followed by a space. */
bool tw_is_among(const char *name, const char *names);
/* The value of a `call`, built at the cursor from an op or two; NULL if it takes more. */
tw_value *tw_simplify_library_call(tw_cursor *cursor, tw_op *call);

#endif
