/* staging.h: the plan that pipeline_loads carries out. stages.c picks the loads, and rings.c gives them memory. */
#ifndef TW_GPU_STAGING_H
#define TW_GPU_STAGING_H

#include "analysis/facts.h"
#include "gpu/early_loads.h"
#include "gpu/occupancy.h"

/* A load that goes through shared memory. The ops named here stand in the load's own region. */
typedef struct tw_staged_load {
    tw_op *op;
    tw_bit_map offsets;
    int offset;                  /* in its stage */
    tw_op *first_use, *last_use; /* of the copy in shared memory */
    tw_op *first_read;           /* that needs the tile in registers, or NULL */
    bool is_multiplied;          /* in place */
    bool is_factor;              /* of a dot, in place or not */
    bool has_tensor_map;
    struct tw_stage *stage;
} tw_staged_load;

typedef struct tw_ring {
    int stage_bytes, depth;
    bool by_tma;
    bool wraps; /* a buffer may be filled more than once */
    tw_value *value;
} tw_ring;

/* Loads that are filled and released together, and so share one pair of mbarriers. */
typedef struct tw_stage {
    TW_LIST(tw_staged_load *) loads;
    int bytes;
    tw_op *first_use, *last_use;
    tw_op *loop;   /* across whose trips the loads are made ahead, or NULL */
    tw_ring *ring; /* NULL if there is no room, and the loads stay as they are */
} tw_stage;

typedef struct tw_staging {
    tw_gpu *gpu;
    const tw_facts *facts;
    const tw_origins *origins;
    const tw_span *positions;
    const tw_gates *gates;      /* by op id */
    tw_staged_load **by_value;  /* by the id of a load's result */
    TW_LIST(tw_stage *) stages; /* in the order of the program */
    TW_LIST(tw_ring *) rings;
    bool has_producer, is_persistent, is_uneven;
    int fitted_depth; /* if the rings had to shrink to fit, or 0 */

    /* With no producer. */
    bool is_cramped;         /* loops must share rings, or else load nothing ahead */
    bool is_single_buffered; /* so that a second block is resident */
    bool is_squeezed;        /* see tw_gpu */
    bool skips_small_tiles;  /* those that are not factors */
} tw_staging;

void tw_choose_stages(tw_staging *self);
void tw_size_rings(tw_staging *self);
/* The staged load that a dot reads in place as this factor, or NULL; and the factor's offsets in its buffer. */
tw_staged_load *tw_staged_factor(const tw_staging *self, const tw_op *mma, int side, tw_bit_map *offsets);

#endif
