/* cores.h: what languages written for an Ascend core ask of the builder.
 *
 * Such a core has a matrix unit, the cube, and two vector lanes. Unless the builder is told that the kernel is for the
 * Ascend back end, it all ends as ordinary IR.
 */
#ifndef TW_ASCEND_CORES_H
#define TW_ASCEND_CORES_H

#include "ir/ir.h"

/* The lane, an i32 that is 0 or 1. Whatever depends on it runs once for each lane; see lanes.c. */
tw_value *tw_build_lane(tw_builder *builder);
/* Refuse the `for` that has just been closed unless a core could run its trips in parallel; see parallel.c. */
bool tw_builder_check_parallel(tw_builder *builder, bool binds_lanes);

/* Keep the lanes, parallel loops and float atomics as they are written, and allow the ops below: see ops.def. */
void tw_builder_target_ascend(tw_builder *builder);
tw_value *tw_build_insert(tw_builder *builder, tw_value *whole, tw_value *part, tw_value *const *starts,
                          const int32_t *steps, int rank);
tw_value *tw_build_sort(tw_builder *builder, tw_value *tile, bool descends);
bool tw_build_annotation(tw_builder *builder, tw_value *value_or_null, const char *name, const char *setting);
bool tw_build_event(tw_builder *builder, const char *action, const char *units, tw_value *number);

/* Whether the kernel has a matrix product. Only then does a program have both lanes to itself. */
bool tw_uses_cube(const tw_function *function);
/* For the other back ends: fails at the first op that only this one takes. */
void tw_refuse_ascend_ops(tw_function *function);

/* For tw_builder_finish. */
void tw_expand_lanes(tw_function *function, tw_value *lane);

#endif
