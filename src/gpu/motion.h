/* motion.h: doing something earlier: further up its region, or on an earlier trip of its loop. */
#ifndef TW_GPU_MOTION_H
#define TW_GPU_MOTION_H

#include "gpu/queries.h"

/* The earliest op of their region, back to `limit` (or to its start), that the ops from `first` to `last` can move in
 * front of, with the pure ops that they need. Given origins, they pass nothing that could change what is read through
 * `read`. */
tw_op *tw_earliest_place(tw_function *function, tw_op *first, tw_op *last, const tw_op *limit_or_null,
                         const tw_origins *origins_or_null, tw_origins read);
/* Move them there. */
void tw_move_up(tw_function *function, tw_op *first, tw_op *last, tw_op *place);

/* Whether pure ops compute each operand of `op` from the trip number and what `loop` does not change. */
bool tw_follows_from_trip(tw_function *function, const tw_op *op, const tw_op *loop);
/* Copy the ops from `first` to `last`, of the loop's body, to the cursor as they would be on another trip. Returns the
 * copy of `last`. */
tw_op *tw_copy_for_trip(tw_cursor *cursor, tw_op *first, const tw_op *last, const tw_op *loop, tw_value *trip);

#endif
