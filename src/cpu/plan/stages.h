/* stages.h: the stages of planning in order, and what they share. The emitter uses none of it. */
#ifndef TW_CPU_PLAN_STAGES_H
#define TW_CPU_PLAN_STAGES_H

#include "cpu/plan/plan.h"

/* This one also changes the IR: it inserts the `copy` ops that it needs. */
void tw_cpu_choose_storage(tw_cpu_plan *plan);
void tw_cpu_fuse(tw_cpu_plan *plan);
void tw_cpu_find_liveness(const tw_cpu_plan *plan);
void tw_cpu_guard_views(const tw_cpu_plan *plan);
void tw_cpu_reuse_buffers(const tw_cpu_plan *plan);
void tw_cpu_bound_nests(const tw_cpu_plan *plan);
void tw_cpu_allocate_scratch(tw_cpu_plan *plan);
void tw_cpu_plan_streams(tw_cpu_plan *plan);
void tw_cpu_split_loops(const tw_cpu_plan *plan);
void tw_cpu_postpone_products(const tw_cpu_plan *plan);
void tw_cpu_choose_lanes(const tw_cpu_plan *plan);
void tw_cpu_find_direct_stores(const tw_cpu_plan *plan);
void tw_cpu_classify_atomics(tw_cpu_plan *plan);

/* Of the result of an op whose operands have been placed, if it is inline; and the same if it is not. */
tw_affine tw_find_affine(const tw_cpu_plan *plan, const tw_op *op);
tw_affine tw_affine_once_stored(tw_affine affine);
/* Whether an atomic adds floats and drops the old ones, so that it can update neighbours together. */
bool tw_is_vector_atomic(const tw_cpu_plan *plan, const tw_op *op);
/* Whether a nest loads a tile that is not an in-place view. */
bool tw_gathers(const tw_step *nest);
/* Whether a scalar has been computed when `step` begins, given that some later step may use it. */
bool tw_is_ready_before(const tw_cpu_plan *plan, const tw_value *scalar, const tw_step *step);
/* A guess at the cycles that an elementwise op takes for one vector. */
int tw_op_cost(const tw_op *op);
/* The same for one run of a region. */
int64_t tw_region_cycles(const tw_region *region);

#endif
