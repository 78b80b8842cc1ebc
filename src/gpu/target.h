/* target.h: all that the GPU passes know of a machine. src/cuda/targets.c has NVIDIA's rows. */
#ifndef TW_GPU_TARGET_H
#define TW_GPU_TARGET_H

#include "ir/ir.h"

/* A family of matrix instructions. One instruction multiplies `rows` by `depth_bytes` into at least `columns`. */
typedef struct tw_matrix_unit {
    int rows, columns, depth_bytes, most_columns;
    int warps;            /* that issue an instruction together */
    int column_lane_bits; /* the low lane bits step along the accumulator's columns, and the others along its rows */
    tw_space accumulator; /* where the sums are kept */
} tw_matrix_unit;

typedef struct tw_gpu_target {
    int architecture;               /* the least that this row serves */
    const char *name, *isa_version; /* the least version that has the name */
    int lane_bits;

    /* Limits. The last three are for one multiprocessor. */
    int thread_bits, thread_registers;
    int registers, resident_threads, resident_blocks;
    int reserved_shared_bytes; /* by the hardware, for each block */

    const tw_matrix_unit *warp_unit, *warpgroup_unit; /* the second may be NULL */
    const tw_matrix_unit *double_unit;                /* a warp's, for f64 */
    unsigned native_float8;                           /* a bit for each tw_scalar that it converts */
    bool has_bf16_arithmetic, has_vector_atomics, has_matrix_stores, has_wide_double_mma;
    bool has_tma;             /* and so an async proxy, through which TMA and warpgroup dots see memory */
    bool has_multicast;       /* within clusters of two blocks */
    bool copies_to_own_block; /* a TMA copy can say that it stays within its block */
    bool moves_registers;     /* from the producer to the consumers */
    /* Whether a `call` op becomes a few instructions, and not a real call. */
    bool (*expands_inline)(const tw_op *call);
} tw_gpu_target;

#endif
