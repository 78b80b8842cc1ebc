/* cpu.h: the CPU back end. Optimised IR in; header-free C with GNU vector types out, for gcc or clang. */
#ifndef TW_CPU_CPU_H
#define TW_CPU_CPU_H

#include "analysis/remarks.h"

/* On x86-64 each set includes those from TW_ISA_AVX2 up to it. */
typedef enum tw_isa {
    TW_ISA_PORTABLE, /* 16-byte vectors in whatever the C compiler targets by default */
    TW_ISA_NEON,
    TW_ISA_NEON_MMLA,   /* bf16 and 8-bit matrix instructions */
    TW_ISA_AVX2,        /* with FMA and F16C */
    TW_ISA_AVX512,      /* F, BW, DQ and VL */
    TW_ISA_AVX512_VNNI, /* 8-bit dots */
    TW_ISA_AVX512_BF16, /* bf16 dots and conversion */
    TW_ISA_AMX,
    TW_ISA_COUNT
} tw_isa;

/* "portable", "neon", "neon_mmla", "avx2", "avx512", "avx512_vnni", "avx512_bf16" or "amx". */
const char *tw_isa_name(tw_isa isa);
/* TW_ISA_COUNT if no set has this name. */
tw_isa tw_isa_named(const char *name);

typedef struct tw_cpu_options {
    tw_isa isa;
    bool separate_multiply_add; /* do not contract a * b + c */
    bool with_lines;            /* emit #line */
} tw_cpu_options;

/* The one symbol that generated code defines: a `const tw_cpu_kernel` (see abi.h), which holds all that a launch
 * needs. So a cache keeps the shared object and nothing else. */
#define TW_CPU_KERNEL_SYMBOL "tilewright_kernel"

typedef struct tw_cpu_plan tw_cpu_plan;

/* Rewrites `function`, which tw_optimise has prepared, and decides its storage and loops. The plan refers to `options`.
 * It and what is made from it live in the function's arena, and all these calls need a trap on that arena. */
const tw_cpu_plan *tw_cpu_make_plan(tw_function *function, const tw_cpu_options *options);
const char *tw_cpu_print_plan(const tw_cpu_plan *plan);
const char *tw_cpu_emit(const tw_cpu_plan *plan);
tw_remarks tw_cpu_remarks(const tw_cpu_plan *plan);

static inline const char *tw_cpu_generate(tw_function *function, const tw_cpu_options *options) {
    return tw_cpu_emit(tw_cpu_make_plan(function, options));
}

enum { TW_CPU_MAX_FLAGS = 32 };

/* Fill `flags` with static strings and return how many. With them, `cc FLAGS -o kernel.so kernel.c` (or `-x c -`)
 * builds a shared object, whether cc is gcc or clang. */
int tw_cpu_compiler_flags(const tw_cpu_options *options, const char *flags[TW_CPU_MAX_FLAGS]);

#endif
