/* overlap.h: find two trips of a loop that touch the same memory. */
#ifndef TW_ASCEND_OVERLAP_H
#define TW_ASCEND_OVERLAP_H

#include "ir/ir.h"

typedef struct tw_overlap {
    const tw_op *write, *other; /* NULL if none was found */
    int write_trip, other_trip;
} tw_overlap;

/* A write and an access in another of the first trips of the `for`, that meet whatever the kernel's arguments are. Two
 * atomics do not count. Finding none proves nothing. */
tw_overlap tw_find_overlap(tw_function *function, const tw_op *loop);

#endif
