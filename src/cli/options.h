/* options.h: what twc's command line asks for. */
#ifndef TW_CLI_OPTIONS_H
#define TW_CLI_OPTIONS_H

#include "ascend/ascend.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"
#include "passes/passes.h"

enum { TWC_MAX_PASSES = 64 };

typedef enum twc_product {
    TWC_IR,
    TWC_C,
    TWC_PTX,
    TWC_SHARED_OBJECT,
    TWC_CPU_PLAN,
    TWC_GPU_IR,
    TWC_CPU_REMARKS,
    TWC_GPU_REMARKS,
    TWC_ASCEND_IR, /* the rest are for Ascend */
    TWC_LINALG,
    TWC_HIVM
} twc_product;

/* One of the two is NULL. */
typedef struct twc_pass {
    const tw_pass *neutral;
    const tw_gpu_pass *gpu;
} twc_pass;

typedef struct twc_options {
    const char *input, *output; /* "-" for a standard stream */
    twc_product product;
    twc_pass passes[TWC_MAX_PASSES];
    int pass_count;
    const tw_gpu_pass *last_gpu_pass; /* if the GPU's pipeline follows those, and stops early */
    bool traces, with_lines;
    tw_cpu_options cpu;
    tw_gpu_options cuda;
    const tw_chip *chip;
} twc_options;

/* Exits after --help, or with status 2 after a mistake. */
twc_options twc_parse_options(int count, char **words);

#endif
