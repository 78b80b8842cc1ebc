/* costs.h: the price of running an op in a layout, and of changing layouts. The unit is one instruction of one warp. */
#ifndef TW_GPU_COSTS_H
#define TW_GPU_COSTS_H

#include "gpu/distances.h"
#include "gpu/mma.h"

typedef struct tw_pricing {
    const tw_gpu *gpu;
    tw_threads threads;
    int barrier;              /* the price of one among all the warps */
    bool is_out_of_registers; /* by the estimate, which counts every factor that a loop reuses as kept */
    const tw_steps **steps;   /* by value id; only views' prices need them */
} tw_pricing;

/* For the consumers, and with no steps. */
tw_pricing tw_start_pricing(const tw_gpu *gpu);

/* Of an op that works element by element, for each register of its layout; in quarters. */
int tw_element_cost(const tw_op *op);
/* Of a view op, a reduce, a scan, an access to shared memory, or gathering the packs of inline assembly. */
int64_t tw_cost_in(const tw_pricing *self, const tw_op *op, const tw_layout *layout);
/* With the reading of those factors that are in shared memory already. */
int64_t tw_mma_cost(const tw_pricing *self, const tw_op *mma, const tw_mma_layout *layout);

/* Whether shuffles can do the conversion, and more cheaply than shared memory. */
bool tw_prefers_shuffles(const tw_pricing *self, const tw_layout *from, const tw_layout *to, int width);
int64_t tw_conversion_cost(const tw_pricing *self, const tw_layout *from, const tw_layout *to, int width);

/* How a factor that is in registers gets to its dot. */
typedef struct tw_factor_route {
    bool is_copied; /* to shared memory; else it is converted to the fragments' layout, if it is not in that already */
    int axis;       /* of the factor, that is contiguous in the copy */
    int64_t cost, read_cost; /* once, and each time that the dot runs */
} tw_factor_route;

/* `is_invariant` says that the dot is in a loop and the factor is not. */
tw_factor_route tw_route_factor(const tw_pricing *self, const tw_op *mma, const tw_mma_layout *layout, int side,
                                const tw_layout *held, bool is_invariant);
/* The layout in which to make a factor that can be had in any: its fragments', or else one that copies well. */
tw_layout tw_natural_factor_layout(const tw_pricing *self, const tw_op *mma, const tw_mma_layout *layout, int side);

#endif
