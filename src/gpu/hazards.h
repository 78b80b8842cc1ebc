/* hazards.h: what each op does to memory, and which pairs of those accesses need a barrier between them.
 *
 * A program is one thread to its author, who cannot know which of ours holds an element. So its accesses through one
 * parameter keep their order unless both only read. The accesses to a ring's stages are ordered by its mbarriers.
 */
#ifndef TW_GPU_HAZARDS_H
#define TW_GPU_HAZARDS_H

#include "analysis/facts.h"
#include "gpu/queries.h"

typedef enum tw_access_kind {
    TW_ACCESS_SHARED,
    TW_ACCESS_GLOBAL,
    TW_ACCESS_ANY_GLOBAL /* stands for all those that no write of the kernel can meet */
} tw_access_kind;

typedef struct tw_memory_access {
    tw_access_kind kind;
    const tw_op *op;
    bool writes;
    /* In global memory: */
    tw_origins origins;
    bool releases, acquires; /* it must follow all earlier accesses; or all later ones must follow it */
    /* In shared memory: */
    const tw_op *allocation;
    /* For each warp bit of a thread's number, the bit of the offset that equals it. All are set if `is_per_warp`. */
    bool is_per_warp;
    uint32_t warp_offsets[TW_THREAD_BITS];
} tw_memory_access;

enum { TW_MOST_ACCESSES = 2 }; /* that one op begins */

typedef struct tw_hazard_analysis {
    const tw_gpu *gpu;
    const tw_facts *facts;
    const tw_origins *origins;
    tw_origins written;
} tw_hazard_analysis;

typedef enum tw_hazard { TW_NO_HAZARD, TW_HAZARD_IN_WARP, TW_HAZARD_IN_ROLE } tw_hazard;

tw_hazard_analysis tw_start_hazard_analysis(const tw_gpu *gpu);
/* Returns how many. */
int tw_accesses_of(const tw_hazard_analysis *self, const tw_op *op, tw_memory_access accesses[TW_MOST_ACCESSES]);
/* The reading of a buffer by the warpgroup dots or the store that `wait` waits for. */
tw_memory_access tw_finished_read(const tw_op *wait, int index);
/* `loop_or_null` is one on whose earlier trip the first access was made. */
tw_hazard tw_hazard_between(const tw_hazard_analysis *self, const tw_memory_access *earlier,
                            const tw_memory_access *later, const tw_op *loop_or_null);

#endif
