/* pipeline.c: the GPU's passes, in the order in which they run. */
#include <string.h>

#include "gpu/occupancy.h"
#include "gpu/queries.h"
#include "passes/passes.h"

/* These passes are in src/passes, since they work on plain tile IR. */

static void contract_halves(tw_gpu *gpu) {
    if (!gpu->options->separate_multiply_add)
        tw_contract_halves(gpu->function);
}

static void narrow_comparisons(tw_gpu *gpu) {
    tw_narrow_comparisons(gpu->function);
}

static void merge_records(tw_gpu *gpu) {
    tw_merge_records(gpu->function);
}

static void branch_on_regular(tw_gpu *gpu) {
    tw_branch_on_regular(gpu->function);
}

static void expand_division(tw_gpu *gpu) {
    tw_expand_division(gpu->function);
}

static void load_ahead(tw_gpu *gpu) {
    tw_load_ahead(gpu->function, 1 << tw_consumer_threads(gpu).bits);
}

static void hoist_loads(tw_gpu *gpu) {
    tw_hoist_loads(gpu->function, 1 << tw_consumer_threads(gpu).bits);
}

/* clang-format off */
const tw_gpu_pass tw_gpu_pipeline[] = {
    /* Simplify accesses and arithmetic, and leave only what the machine can do. */
    {"contract_halves",    TW_FORM_VIEWS,     contract_halves},
    {"narrow_comparisons", TW_FORM_VIEWS,     narrow_comparisons},
    {"merge_records",      TW_FORM_VIEWS,     merge_records},
    {"branch_on_regular",  TW_FORM_VIEWS,     branch_on_regular},
    {"pad",                TW_FORM_VIEWS,     tw_pad_to_powers_of_two},
    {"deduplicate_loads",  TW_FORM_PADDED,    tw_deduplicate_loads},
    {"expand_division",    TW_FORM_VIEWS,     expand_division},
    {"legalise",           TW_FORM_PADDED,    tw_legalise},
    {"shorten_sigmoids",   TW_FORM_PADDED,    tw_shorten_sigmoids},
    /* Choose threads and instructions. */
    {"choose_warps",       TW_FORM_PADDED,    tw_choose_warps},
    {"split_tiles",        TW_FORM_PADDED,    tw_split_tiles},
    {"defer_extrema",      TW_FORM_PADDED,    tw_defer_extrema},
    {"hoist_loads",        TW_FORM_VIEWS,     hoist_loads},
    {"load_ahead",         TW_FORM_VIEWS,     load_ahead},
    {"swap_factors",       TW_FORM_PADDED,    tw_swap_factors},
    {"select_mma",         TW_FORM_PADDED,    tw_select_mma},
    {"hoist_dots",         TW_FORM_SELECTED,  tw_hoist_dots},
    {"skip_masks",         TW_FORM_SELECTED,  tw_skip_masks},
    {"order_programs",     TW_FORM_SELECTED,  tw_order_programs},
    {"coalesce",           TW_FORM_SELECTED,  tw_coalesce},
    {"defer_sums",         TW_FORM_COALESCED, tw_defer_sums},
    /* Hide the latency of global memory. */
    {"pipeline_loads",     TW_FORM_COALESCED, tw_pipeline_loads},
    {"warp_specialise",    TW_FORM_COALESCED, tw_warp_specialise},
    {"software_pipeline",  TW_FORM_COALESCED, tw_software_pipeline},
    {"pipeline_mma",       TW_FORM_COALESCED, tw_pipeline_mma},
    {"prefetch",           TW_FORM_COALESCED, tw_add_prefetches},
    {"select_copies",      TW_FORM_COALESCED, tw_select_copies},
    {"multicast",          TW_FORM_COALESCED, tw_add_multicast},
    /* Give every tile a place. */
    {"lower_gathers",      TW_FORM_COALESCED, tw_lower_gathers},
    {"assign_layouts",     TW_FORM_COALESCED, tw_assign_layouts},
    {"share_runs",         TW_FORM_PLACED,    tw_share_runs},
    {"store_by_tma",       TW_FORM_PLACED,    tw_store_by_tma},
    {"lower_collectives",  TW_FORM_PLACED,    tw_lower_collectives},
    {"lower_conversions",  TW_FORM_PLACED,    tw_lower_conversions},
    {"schedule_mma",       TW_FORM_PLACED,    tw_schedule_mma},
    {"allocate_shared",    TW_FORM_PLACED,    tw_allocate_shared},
    /* Synchronise, and prove that it is enough. */
    {"insert_fences",      TW_FORM_PLACED,    tw_insert_fences},
    {"insert_barriers",    TW_FORM_PLACED,    tw_insert_barriers},
    {"ping_pong",          TW_FORM_PLACED,    tw_add_ping_pong},
    {"keep_loops_rolled",  TW_FORM_PLACED,    tw_keep_loops_rolled},
    {"share_registers",    TW_FORM_PLACED,    tw_share_registers},
    {"mark_hoisting",      TW_FORM_PLACED,    tw_mark_hoisting},
    {"pack_programs",      TW_FORM_PLACED,    tw_pack_programs},
    {"check_order",        TW_FORM_PLACED,    tw_check_order},
    {0}
};
/* clang-format on */

const tw_gpu_pass *tw_gpu_pass_named(const char *name) {
    for (const tw_gpu_pass *pass = tw_gpu_pipeline; pass->name; pass++)
        if (strcmp(pass->name, name) == 0)
            return pass;
    return NULL;
}

tw_gpu tw_gpu_start(tw_function *function, const tw_gpu_options *options, const tw_gpu_target *target) {
    TW_WALK (op, function->body)
        if (op->result_count && op->results[0]->type.rank && tw_is_in_scalar_region(op))
            tw_fail(function->arena, TW_ERROR_UNSUPPORTED, op->location, "a combiner can work on scalars only");
    function->warps = function->warps ? function->warps : options->warps;
    return (tw_gpu){.function = function,
                    .arena = function->arena,
                    .options = options,
                    .target = target,
                    .ring_limit = options->shared_limit,
                    .may_persist = !options->is_plain,
                    .may_keep_operands = true,
                    .may_squeeze = true,
                    .stages = (int)tw_max(options->stages, 1)};
}

static void run_and_verify(tw_gpu *gpu, const tw_gpu_pass *pass) {
    pass->run(gpu);
    tw_verify(gpu->function, TW_ERROR_INTERNAL);
    tw_verify_places(gpu, TW_ERROR_INTERNAL);
}

void tw_gpu_run(tw_gpu *gpu, const tw_gpu_pass *pass) {
    tw_require_form(gpu, pass);
    tw_verify_places(gpu, TW_ERROR_ARGUMENT);
    run_and_verify(gpu, pass);
}

static void copy_ops(tw_function *function, const tw_region *from, tw_region *to) {
    tw_value **map = TW_NEW(function->arena, tw_value *, function->value_count);
    to->first = to->last = NULL;
    TW_EACH_OP (op, from)
        tw_emit_copy(&(tw_cursor){.function = function, .region = to}, op, map);
}

/* Give up the least valuable use of shared memory that the kernel still has. */
static void economise(tw_gpu *gpu, int needed) {
    int ring_bytes = 0;
    bool is_persistent = false;
    TW_WALK (op, gpu->function->body) {
        ring_bytes += op->opcode == TW_OP_RING_ALLOC ? tw_allocation_bytes(op) : 0;
        is_persistent |= op->opcode == TW_OP_BLOCK_ID;
    }
    if (gpu->is_squeezed)
        gpu->may_squeeze = false;
    else if (is_persistent)
        gpu->may_persist = false;
    else if (ring_bytes)
        gpu->ring_limit = ring_bytes - (needed - gpu->options->shared_limit);
    else if (gpu->may_keep_operands)
        gpu->may_keep_operands = false;
    else
        tw_fail(gpu->arena, TW_ERROR_RESOURCES, gpu->function->body->first->location,
                "the kernel needs %d bytes of shared memory, but the device has %d: use smaller tiles", needed,
                gpu->options->shared_limit);
}

static bool fits(const tw_gpu *gpu) {
    bool needs_two = gpu->is_crowded || gpu->is_squeezed;
    return tw_shared_bytes(gpu->function) <= (needs_two ? tw_shared_budget(gpu, 2) : gpu->options->shared_limit);
}

/* The warps and the rings are chosen before layouts say what else needs shared memory. In the rare kernel that then
 * does not fit, the passes from that choice on run again under tighter limits. */
void tw_gpu_lower(tw_gpu *gpu, tw_gpu_observer *observer_or_null, void *data) {
    tw_function *function = gpu->function;
    tw_region before_rings = {0}, with_warps = {0};
    for (const tw_gpu_pass *pass = tw_gpu_pipeline; pass->name;) {
        if (pass->run == tw_pipeline_loads && !before_rings.first)
            copy_ops(function, function->body, &before_rings);
        run_and_verify(gpu, pass);
        if (pass->run == tw_choose_warps && gpu->is_crowded)
            copy_ops(function, function->body, &with_warps);
        bool is_too_large = pass->run == tw_allocate_shared && !fits(gpu);
        if (is_too_large && gpu->is_crowded && !gpu->is_squeezed) {
            function->warps *= 2;
            *gpu = tw_gpu_start(function, gpu->options, gpu->target);
            copy_ops(function, &with_warps, function->body);
            before_rings.first = NULL;
            pass = tw_gpu_pass_named("choose_warps") + 1;
        } else if (is_too_large) {
            economise(gpu, tw_shared_bytes(function));
            copy_ops(function, &before_rings, function->body);
            pass = tw_gpu_pass_named("pipeline_loads");
        } else if (observer_or_null && !observer_or_null(data, pass)) {
            return;
        } else {
            pass++;
        }
    }
}
