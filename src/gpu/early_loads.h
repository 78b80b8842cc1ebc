/* early_loads.h: which loads can be made ahead of their place in the program, and what follows from that.
 *
 * A load is early if nothing that the kernel does can change what it reads. If that holds only from the start of its
 * loop on, as after a wait or a store, the loop needs a gate, at which a producer stops until the consumers arrive.
 * If the loop reads an index that may change afterwards, a second gate keeps the consumers until the producer is done.
 * What a producer cannot compute is late. The consumers can hand it a late scalar, but not a late tile.
 */
#ifndef TW_GPU_EARLY_LOADS_H
#define TW_GPU_EARLY_LOADS_H

#include "gpu/queries.h"

/* Whether the op itself may let this program see what others write, or let them go on to change what it reads. */
bool tw_synchronises(const tw_op *op);
/* Whether `op`, or anything in it, could change what is read through `read`. */
bool tw_disturbs(const tw_origins *origins, const tw_op *op, tw_origins read);
/* Whether the innermost loop around `op` has a dot of its own. */
bool tw_is_beside_mma(const tw_op *op);

/* By value id: whether it may go into a load's address or mask, or into a branch or a trip count. */
bool *tw_find_addressing(tw_function *function);

typedef struct tw_gates {
    bool before, after;
} tw_gates;

/* Sets `is_early` on the loads that a producer may make. Returns, by op id, the gates that each loop then needs. */
tw_gates *tw_mark_early_loads(tw_function *function, const tw_origins *origins, const bool *is_addressing);

typedef struct tw_lateness {
    bool *is_late, *is_handed_over; /* by value id */
} tw_lateness;

/* Once the early loads are marked. */
tw_lateness tw_find_late_values(tw_function *function);

/* Spread `marks`, by value id, to all that depends on a marked value. With `stops`, a scalar is noted there instead. */
void tw_spread_forward(tw_function *function, bool *marks, bool *stops_or_null);
/* Whether what decides that `op` runs, and how often, is marked. */
bool tw_is_controlled_by(const tw_op *op, const bool *marks);

#endif
