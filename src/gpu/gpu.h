/* gpu.h: the GPU level. Its passes take optimised tile IR to IR in which every decision is made: each tile has a place,
 * each buffer an offset, and each barrier and wait is an op. What is left for a back end is to print it.
 */
#ifndef TW_GPU_GPU_H
#define TW_GPU_GPU_H

#include "gpu/target.h"

typedef struct tw_gpu_options {
    int architecture;           /* 80, 86, 89, 90 and so on; exactly 90 uses the instructions of sm_90a */
    int shared_limit;           /* bytes of shared memory that one block may opt in to */
    int warps, stages;          /* as the user asked; the passes may change the warps and drop stages */
    int register_limit;         /* for each thread, or 0 */
    bool separate_multiply_add; /* do not contract a * b + c */
    bool is_plain;              /* the entry takes the function's parameters alone, and a block is one program */
    bool with_lines;            /* emit .file and .loc */
} tw_gpu_options;

/* One kernel on its way through the passes. They hand their decisions on in the IR, and not here. */
typedef struct tw_gpu {
    tw_function *function;
    tw_arena *arena;
    const tw_gpu_options *options;
    const tw_gpu_target *target;

    /* Limits that tw_gpu_lower tightens if the kernel turns out not to fit in shared memory. */
    int ring_limit; /* bytes */
    bool may_persist, may_keep_operands, may_squeeze;

    int stages; /* fewer than were asked for if the rings had to shrink to fit */

    /* Choices that count on two resident blocks. tw_gpu_lower takes them back if shared memory allows only one. */
    bool is_crowded;  /* one warpgroup computes where its registers are barely enough */
    bool is_squeezed; /* the rings leave no room to spare */
} tw_gpu;

/* The forms that a kernel takes on its way, each of which some passes need. */
typedef enum tw_gpu_form {
    TW_FORM_VIEWS,     /* tile IR after tw_optimise */
    TW_FORM_PADDED,    /* and every extent is a power of two */
    TW_FORM_SELECTED,  /* and every dot is an mma */
    TW_FORM_COALESCED, /* and every view has a vector */
    TW_FORM_PLACED     /* and every tile has a place */
} tw_gpu_form;

typedef struct tw_gpu_pass {
    const char *name;
    tw_gpu_form form;
    void (*run)(tw_gpu *gpu);
} tw_gpu_pass;

/* In the order in which they run, ending with a NULL name. */
extern const tw_gpu_pass tw_gpu_pipeline[];
/* NULL if no pass has this name. */
const tw_gpu_pass *tw_gpu_pass_named(const char *name);

/* `function` has been through tw_optimise, or is at the GPU level already. Everything here needs a trap on its arena.
 */
tw_gpu tw_gpu_start(tw_function *function, const tw_gpu_options *options, const tw_gpu_target *target);
/* Run one pass by itself, and verify what it leaves. Fails if the kernel is not in the form that the pass needs. */
void tw_gpu_run(tw_gpu *gpu, const tw_gpu_pass *pass);
/* Is shown the IR after each pass, and returns false to stop there. */
typedef bool tw_gpu_observer(void *data, const tw_gpu_pass *pass);
void tw_gpu_lower(tw_gpu *gpu, tw_gpu_observer *observer_or_null, void *data);

/* ---- The passes. Each opens its own file with an example and its contract. ---- */

void tw_pad_to_powers_of_two(tw_gpu *gpu);
void tw_deduplicate_loads(tw_gpu *gpu);
void tw_legalise(tw_gpu *gpu);
void tw_shorten_sigmoids(tw_gpu *gpu);
void tw_choose_warps(tw_gpu *gpu);
void tw_split_tiles(tw_gpu *gpu);
void tw_defer_extrema(tw_gpu *gpu);
void tw_swap_factors(tw_gpu *gpu);
void tw_select_mma(tw_gpu *gpu);
void tw_skip_masks(tw_gpu *gpu);
void tw_hoist_dots(tw_gpu *gpu);
void tw_order_programs(tw_gpu *gpu);
void tw_coalesce(tw_gpu *gpu);
void tw_defer_sums(tw_gpu *gpu);
void tw_pipeline_loads(tw_gpu *gpu);
void tw_warp_specialise(tw_gpu *gpu);
void tw_software_pipeline(tw_gpu *gpu);
void tw_pipeline_mma(tw_gpu *gpu);
void tw_add_prefetches(tw_gpu *gpu);
void tw_select_copies(tw_gpu *gpu);
void tw_add_multicast(tw_gpu *gpu);
void tw_lower_gathers(tw_gpu *gpu);
void tw_assign_layouts(tw_gpu *gpu);
void tw_store_by_tma(tw_gpu *gpu);
void tw_lower_collectives(tw_gpu *gpu);
void tw_lower_conversions(tw_gpu *gpu);
void tw_schedule_mma(tw_gpu *gpu);
void tw_allocate_shared(tw_gpu *gpu);
void tw_insert_fences(tw_gpu *gpu);
void tw_insert_barriers(tw_gpu *gpu);
void tw_add_ping_pong(tw_gpu *gpu);
void tw_keep_loops_rolled(tw_gpu *gpu);
void tw_share_registers(tw_gpu *gpu);
void tw_share_runs(tw_gpu *gpu);
void tw_mark_hoisting(tw_gpu *gpu);
void tw_pack_programs(tw_gpu *gpu);
/* Changes nothing, and fails unless every pair of conflicting accesses is ordered. */
void tw_check_order(tw_gpu *gpu);

/* Fails unless the layouts that ops have been given agree with their operands'. */
void tw_verify_places(const tw_gpu *gpu, tw_status status);
void tw_require_form(const tw_gpu *gpu, const tw_gpu_pass *pass);

#endif
