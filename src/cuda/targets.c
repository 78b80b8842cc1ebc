/* targets.c: NVIDIA's GPUs, as the GPU passes see them. */
#include <string.h>

#include "cuda/emitter.h"

static const tw_matrix_unit mma_sync = {
    .rows = 16, .columns = 8, .depth_bytes = 32, .most_columns = 8, .warps = 1, .column_lane_bits = 2};
static const tw_matrix_unit double_mma_sync = {
    .rows = 16, .columns = 8, .depth_bytes = 64, .most_columns = 8, .warps = 1, .column_lane_bits = 2};
static const tw_matrix_unit wgmma = {
    .rows = 64, .columns = 8, .depth_bytes = 32, .most_columns = 256, .warps = 4, .column_lane_bits = 2};

/* clang-format off */
#define NVIDIA \
    .lane_bits = TW_LANE_BITS, .thread_bits = 10, .thread_registers = 255, .registers = 65536, \
    .reserved_shared_bytes = 1024, .warp_unit = &mma_sync, .double_unit = &double_mma_sync, \
    .expands_inline = tw_expands_inline
#define FLOAT8 (1U << TW_F8E4 | 1U << TW_F8E5)
#define FROM_HOPPER \
    .native_float8 = FLOAT8, .has_wide_double_mma = true, \
    .has_bf16_arithmetic = true, .has_vector_atomics = true, .has_matrix_stores = true, .has_tma = true

#define LARGE_SM .resident_threads = 2048, .resident_blocks = 32
#define SMALL_SM .resident_threads = 1536, .resident_blocks = 24
/* On sm_120, a copy that might cross blocks is a call into the driver. */
#define BLACKWELL NVIDIA, FROM_HOPPER, .copies_to_own_block = true

/* A name that ends in "a" serves that architecture alone. One that has no row gets plain sm_90, which all later GPUs
 * run. */
static const tw_gpu_target targets[] = {
    {80, "sm_80",  "8.0", NVIDIA, .resident_threads = 2048, .resident_blocks = 32},
    {86, "sm_80",  "8.0", NVIDIA, .resident_threads = 1536, .resident_blocks = 16},
    {89, "sm_89",  "8.0", NVIDIA, SMALL_SM, .native_float8 = FLOAT8},
    {90, "sm_90a", "8.0", NVIDIA, FROM_HOPPER, LARGE_SM, .warpgroup_unit = &wgmma, .has_multicast = true,
     .moves_registers = true},
    {91, "sm_90",  "8.6", BLACKWELL, LARGE_SM},
    {100, "sm_100a", "8.7", BLACKWELL, LARGE_SM},
    {103, "sm_103a", "8.8", BLACKWELL, LARGE_SM},
    {110, "sm_110a", "9.0", BLACKWELL, SMALL_SM},
    {120, "sm_120a", "8.7", BLACKWELL, SMALL_SM},
    {121, "sm_121a", "8.8", BLACKWELL, SMALL_SM},
};
/* clang-format on */

static bool is_specific(const tw_gpu_target *target) {
    return target->name[strlen(target->name) - 1] == 'a';
}

static const tw_gpu_target *target_for(int architecture) {
    for (const tw_gpu_target *target = targets + TW_COUNT(targets); target-- > targets;)
        if (is_specific(target) ? target->architecture == architecture : target->architecture <= architecture)
            return target;
    return NULL;
}

bool tw_is_specific_architecture(int architecture) {
    const tw_gpu_target *target = target_for(architecture);
    return target && is_specific(target);
}

tw_gpu tw_cuda_start(tw_function *function, const tw_gpu_options *options) {
    const tw_gpu_target *target = target_for(options->architecture);
    if (target)
        return tw_gpu_start(function, options, target);
    tw_fail(function->arena, TW_ERROR_UNSUPPORTED, TW_NOWHERE,
            "Tilewright needs a GPU of compute capability 8.0 or later, and this one has %d.%d",
            options->architecture / 10, options->architecture % 10);
}
