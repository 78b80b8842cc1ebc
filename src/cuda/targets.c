/* targets.c: NVIDIA's GPUs, as the GPU passes see them. */
#include "cuda/emitter.h"

static const tw_matrix_unit mma_sync = {
    .rows = 16, .columns = 8, .depth_bytes = 32, .most_columns = 8, .warps = 1, .column_lane_bits = 2};
static const tw_matrix_unit wgmma = {
    .rows = 64, .columns = 8, .depth_bytes = 32, .most_columns = 256, .warps = 4, .column_lane_bits = 2};

/* clang-format off */
#define NVIDIA \
    .lane_bits = TW_LANE_BITS, .thread_bits = 10, .thread_registers = 255, .registers = 65536, \
    .reserved_shared_bytes = 1024, .warp_unit = &mma_sync, .expands_inline = tw_expands_inline
#define FLOAT8 (1U << TW_F8E4 | 1U << TW_F8E5)
#define FROM_HOPPER \
    .resident_threads = 2048, .resident_blocks = 32, .native_float8 = FLOAT8, \
    .has_bf16_arithmetic = true, .has_vector_atomics = true, .has_matrix_stores = true, .has_tma = true

/* The instructions of sm_90a exist on Hopper alone, so later GPUs get plain sm_90. */
static const tw_gpu_target targets[] = {
    {80, "sm_80",  "8.0", NVIDIA, .resident_threads = 2048, .resident_blocks = 32},
    {86, "sm_80",  "8.0", NVIDIA, .resident_threads = 1536, .resident_blocks = 16},
    {89, "sm_89",  "8.4", NVIDIA, .resident_threads = 1536, .resident_blocks = 24, .native_float8 = FLOAT8},
    {90, "sm_90a", "8.4", NVIDIA, FROM_HOPPER, .warpgroup_unit = &wgmma, .has_multicast = true, .moves_registers = true},
    {91, "sm_90",  "8.4", NVIDIA, FROM_HOPPER},
};
/* clang-format on */

tw_gpu tw_cuda_start(tw_function *function, const tw_gpu_options *options) {
    for (int index = TW_COUNT(targets) - 1; index >= 0; index--)
        if (targets[index].architecture <= options->architecture)
            return tw_gpu_start(function, options, &targets[index]);
    tw_fail(function->arena, TW_ERROR_UNSUPPORTED, TW_NOWHERE,
            "Tilewright needs a GPU of compute capability 8.0 or later, and this one has %d.%d",
            options->architecture / 10, options->architecture % 10);
}
