/* pipeline.c: the passes by name, and the order in which they run. */
#include <string.h>

#include "passes/passes.h"

/* clang-format off */
#define LIMIT_GRID         {"limit_grid", tw_limit_grid}
#define PLACE_HINTS        {"place_hints", tw_place_hints}
#define APPLY_ASSUMPTIONS  {"apply_assumptions", tw_apply_assumptions}
#define EXPAND_SCALED_DOTS {"expand_scaled_dots", tw_expand_scaled_dots}
#define SPREAD_THREADS     {"spread_threads", tw_spread_threads}
#define LIMIT_HINTS        {"limit_hints", tw_limit_hints}
#define WIDEN_ADDRESSES    {"widen_addresses", tw_widen_addresses}
#define SPECIALISE         {"specialise", tw_specialise}
#define SIMPLIFY           {"simplify", tw_simplify}
#define REMOVE_DEAD_CODE   {"remove_dead_code", tw_remove_dead_code}
#define HOIST_INVARIANTS   {"hoist_invariants", tw_hoist_invariants}
#define COUNT_LOOPS        {"count_loops", tw_count_loops}
#define CLOSE_INDUCTIONS   {"close_inductions", tw_close_inductions}
#define FLATTEN_BRANCHES   {"flatten_branches", tw_flatten_branches}
#define FOLD_RANGES        {"fold_ranges", tw_fold_ranges}
#define FUSE_ACCUMULATION  {"fuse_accumulation", tw_fuse_accumulation}
#define RECOVER_VIEWS      {"recover_views", tw_recover_views}
#define NARROW_CARRIED     {"narrow_carried", tw_narrow_carried}
#define NARROW_OFFSETS     {"narrow_offsets", tw_narrow_offsets}

const tw_pass tw_passes[] = {
    LIMIT_GRID, WIDEN_ADDRESSES, SPECIALISE, SIMPLIFY, REMOVE_DEAD_CODE, HOIST_INVARIANTS, CLOSE_INDUCTIONS,
    FLATTEN_BRANCHES, FOLD_RANGES, FUSE_ACCUMULATION, RECOVER_VIEWS, NARROW_OFFSETS, PLACE_HINTS, LIMIT_HINTS,
    APPLY_ASSUMPTIONS, EXPAND_SCALED_DOTS, SPREAD_THREADS, NARROW_CARRIED, COUNT_LOOPS, {0}
};

const tw_pass tw_pointer_passes[] = {
    SPREAD_THREADS,
    EXPAND_SCALED_DOTS, PLACE_HINTS, APPLY_ASSUMPTIONS, WIDEN_ADDRESSES, SPECIALISE, SIMPLIFY, REMOVE_DEAD_CODE,
    /* Turn addresses into plain functions of the trip numbers. */
    FLATTEN_BRANCHES, HOIST_INVARIANTS, COUNT_LOOPS, CLOSE_INDUCTIONS, SIMPLIFY, FOLD_RANGES, SIMPLIFY,
    REMOVE_DEAD_CODE, FUSE_ACCUMULATION, LIMIT_HINTS, {0}
};

/* Replace tiles of pointers by views. */
static const tw_pass recovery[] = {RECOVER_VIEWS, {0}};

/* Simplify the scalars that describe the views. */
const tw_pass tw_view_passes[] = {
    REMOVE_DEAD_CODE, SIMPLIFY, FOLD_RANGES, NARROW_OFFSETS, NARROW_CARRIED, HOIST_INVARIANTS, SIMPLIFY,
    REMOVE_DEAD_CODE, {0}
};
/* clang-format on */

const tw_pass *const tw_pipeline[] = {tw_pointer_passes, recovery, tw_view_passes, NULL};

const tw_pass *tw_pass_named(const char *name) {
    for (const tw_pass *pass = tw_passes; pass->name; pass++)
        if (strcmp(pass->name, name) == 0)
            return pass;
    return NULL;
}

void tw_run_passes(tw_function *function, const tw_pass *passes) {
    for (const tw_pass *pass = passes; pass->name; pass++)
        pass->run(function);
}

void tw_optimise(tw_function *function) {
    for (const tw_pass *const *list = tw_pipeline; *list; list++)
        tw_run_passes(function, *list);
}

void tw_prepare_unoptimised(tw_function *function) {
    tw_spread_threads(function);
    tw_expand_scaled_dots(function);
    tw_place_hints(function);
    tw_widen_addresses(function);
    tw_remove_dead_code(function);
    tw_limit_hints(function);
    tw_recover_views(function);
    tw_remove_dead_code(function);
}
