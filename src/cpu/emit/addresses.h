/* addresses.h: an access of a nest, reduced to where its lanes lie and which of them are live. */
#ifndef TW_CPU_EMIT_ADDRESSES_H
#define TW_CPU_EMIT_ADDRESSES_H

#include "cpu/emit/nest.h"

typedef struct tw_lanes {
    tw_scalar carrier;
    bool varies;
    const char *address; /* of lane 0, less `offsets` */
    const char *stride;  /* between lanes, in elements */
    const char *offsets; /* a vector, or NULL. Each counts `offset_stride` times `offset_bytes` */
    const char *offset_stride;
    int offset_bytes;
    tw_scalar offset_carrier;
    bool has_loaded_offsets;
    const char *live; /* a scalar unless the access is a vector's; NULL if all lanes are */
} tw_lanes;

static inline bool tw_is_vector_access(const tw_nest *nest, const tw_lanes *a) {
    return a->varies && nest->lanes > 1;
}

/* `condition` is a scalar that the row shares, or NULL. */
tw_lanes tw_locate(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, const char *condition);
tw_lanes tw_locate_view(tw_nest *nest, const tw_op *op, const tw_index *index);
/* Offsets that the row shares must already be in the address. */
void tw_add_offsets(tw_nest *nest, tw_lanes *a, const char *offsets, tw_scalar carrier, const char *stride, int bytes);

bool tw_has_stride(const tw_lanes *a, const char *stride);
const char *tw_lane_element(tw_writer *writer, const tw_lanes *a, const char *lane);
/* The start of a call of a helper such as `gather`, up to the argument after the mask; NULL if such helpers do not
 * serve this access. */
const char *tw_indexed_call(tw_nest *nest, const tw_lanes *a, const char *name);

#endif
