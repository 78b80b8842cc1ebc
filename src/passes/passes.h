/* passes.h: the target-neutral rewrites. Each opens its own file with an example and its contract. */
#ifndef TW_PASSES_PASSES_H
#define TW_PASSES_PASSES_H

#include "ir/ir.h"

typedef struct tw_pass {
    const char *name;
    void (*run)(tw_function *function);
} tw_pass;

/* Each list of passes ends with a NULL name. This one has every pass once. */
extern const tw_pass tw_passes[];
/* The pipeline's passes before view recovery, and those after it. */
extern const tw_pass tw_pointer_passes[], tw_view_passes[];
/* The whole pipeline, as lists to run in turn. It ends with NULL. */
extern const tw_pass *const tw_pipeline[];
void tw_run_passes(tw_function *function, const tw_pass *passes);
/* NULL if no pass has this name. */
const tw_pass *tw_pass_named(const char *name);

/* Run the pipeline under the parameters' promises. Afterwards every memory op is a view op, which is what back ends
 * expect. Needs a trap on the function's arena, as every pass does. */
void tw_optimise(tw_function *function);
/* Only what back ends cannot do without: for telling a fault of a pass from a fault of a back end. */
void tw_prepare_unoptimised(tw_function *function);

void tw_spread_threads(tw_function *function);
void tw_expand_scaled_dots(tw_function *function);
void tw_place_hints(tw_function *function);
void tw_apply_assumptions(tw_function *function);
void tw_limit_hints(tw_function *function);
void tw_widen_addresses(tw_function *function);
void tw_specialise(tw_function *function);
void tw_simplify(tw_function *function);
void tw_remove_dead_code(tw_function *function);
void tw_hoist_invariants(tw_function *function);
void tw_count_loops(tw_function *function);
void tw_close_inductions(tw_function *function);
void tw_flatten_branches(tw_function *function);
void tw_fold_ranges(tw_function *function);
void tw_fuse_accumulation(tw_function *function);
void tw_recover_views(tw_function *function);
void tw_narrow_offsets(tw_function *function);
void tw_narrow_carried(tw_function *function);

/* Not in the pipeline: the caller must launch no more programs on an axis than tw_find_grid_limits allows. */
void tw_limit_grid(tw_function *function);
void tw_limit_grid_to(tw_function *function, const int32_t limits[3]);
typedef enum tw_daring {
    TW_CERTAIN_LIMITS, /* beyond which some program's product is sure to wrap */
    TW_NARROW_LIMITS,  /* and those beyond which one may */
    TW_ALL_LIMITS      /* and those that only make a 64-bit index fit in 32 bits */
} tw_daring;
void tw_find_grid_limits(const tw_function *function, tw_daring daring, int32_t limits[3]);

/* Not in the pipeline: a back end calls these for what its target lacks, and then tw_simplify and
 * tw_remove_dead_code. */

/* Rewrite as integer arithmetic every cast to or from an 8-bit float whose bit (1 << scalar) is not in `native`, and
 * every float cast that rounds to zero. Dots on such 8-bit floats get f16 or bf16 operands instead. */
void tw_expand_casts(tw_function *function, unsigned native);
void tw_merge_records(tw_function *function);
void tw_narrow_comparisons(tw_function *function);
void tw_branch_on_regular(tw_function *function);
/* Best run after whatever else makes divisions or needs ranges. */
void tw_expand_division(tw_function *function);
/* Unless the options keep multiplications and additions separate. */
void tw_contract_halves(tw_function *function);

/* For a GPU, on which `threads` share the tiles of a program. They need views, and tidy up after themselves. */
void tw_load_ahead(tw_function *function, int threads);
void tw_hoist_loads(tw_function *function, int threads);

#endif
