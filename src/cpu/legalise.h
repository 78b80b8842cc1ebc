/* legalise.h: the form of IR that the CPU back end plans, and the questions about its ops that every stage asks. */
#ifndef TW_CPU_LEGALISE_H
#define TW_CPU_LEGALISE_H

#include "cpu/target.h"
#include "ir/emit.h"
#include "ir/view.h"

/* Rewrite what the back end has no direct form for. */
void tw_cpu_legalise(tw_function *function, const tw_cpu_options *options);

/* Some of its parts. The last gives a stand-in for the reshape's result, or NULL. */
void tw_widen_float8(tw_function *function, tw_isa isa);
void tw_interleave_stores(tw_function *function);
void tw_orient_tiles(tw_function *function);
tw_value *tw_flatten_butterfly(tw_cursor *cursor, const tw_op *reshape);
/* How likely the neighbours along `axis` are to be neighbours in memory. */
int tw_contiguity(const tw_view *view, int axis);

/* Whether a combiner or a map is straight-line arithmetic, which can run on whole vectors. */
bool tw_is_vector_region(const tw_region *region);
/* Whether a reduction may combine its elements in any order. */
bool tw_is_unordered(const tw_op *reduce);

static inline bool tw_has_offsets(const tw_op *access) {
    return !tw_is_integer_constant(access->operands[TW_VIEW_REGULAR], 1);
}

static inline bool tw_has_mask(const tw_op *access) {
    return !tw_is_integer_constant(access->operands[TW_VIEW_MASK], 1);
}

/* Whether a view's intervals are known to cover its tile. */
static inline bool tw_is_whole(const tw_op *access) {
    tw_view view = tw_view_of(access);
    for (int axis = 0; axis < view.type.rank; axis++)
        if (!tw_is_integer_constant(view.begin[axis], 0) ||
            !tw_is_integer_constant(view.end[axis], view.type.shape[axis]))
            return false;
    return true;
}

/* Whether `operand`, which broadcasts to `type`, may differ along its inner axis. */
static inline bool tw_varies_within(const tw_value *operand, tw_type type) {
    int axis = tw_inner_axis(type);
    return axis >= 0 && operand->type.rank && operand->type.shape[axis] > 1;
}

/* Whether whole vectors can be moved at this stride, with a shuffle at most. */
static inline bool tw_is_vector_stride(tw_value *stride) {
    return tw_is_integer_constant(stride, 1) || tw_is_integer_constant(stride, 2);
}

/* Whether a store goes through a staging buffer, which the runtime then copies out. That is quicker than storing
 * each lane apart when the inner axis is strided. */
static inline bool tw_is_staged_store(const tw_op *store) {
    tw_view view = tw_view_of(store);
    int axis = tw_inner_axis(view.type);
    return axis >= 0 && !tw_has_offsets(store) && !tw_has_mask(store) && !tw_is_vector_stride(view.stride[axis]);
}

#endif
