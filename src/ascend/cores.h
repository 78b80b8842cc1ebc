/* cores.h: what languages written for an Ascend core ask of the builder. It all ends as ordinary IR.
 *
 * Such a core has two vector lanes.
 */
#ifndef TW_ASCEND_CORES_H
#define TW_ASCEND_CORES_H

#include <tilewright/builder.h>

/* The lane, an i32 that is 0 or 1. Whatever depends on it runs once for each lane; see lanes.c. */
tw_value *tw_build_lane(tw_builder *builder);
/* Refuse the `for` that has just been closed unless a core could run its trips in parallel; see parallel.c. */
bool tw_builder_check_parallel(tw_builder *builder, bool binds_lanes);

/* For tw_builder_finish. */
void tw_expand_lanes(tw_function *function, tw_value *lane);

#endif
