/* kernel.h: kernels, their variants, and what a variant needs from its target. */
#ifndef TW_RUNTIME_KERNEL_H
#define TW_RUNTIME_KERNEL_H

#include "analysis/remarks.h"
#include "ir/report.h"
#include "runtime/context.h"
#include "runtime/tool.h"

/* What a variant relies on about one argument, as a byte. */
enum { TW_FACT_DIVISOR_LOG2 = 7, TW_FACT_ONE = 8, TW_FACT_NON_NEGATIVE = 16 };

enum { TW_STAGE_COUNT = TW_STAGE_VENDOR_IR + 1 };

/* The steps from optimised IR to a running kernel. All but `launch` run under the variant's lock. */
typedef struct tw_target {
    const char *source_suffix, *binary_suffix; /* of dumps */
    size_t variant_size;                       /* of the target's own struct, which begins with a tw_variant */
    /* Hash whatever turns source into a binary. */
    bool (*hash_toolchain)(tw_variant *variant, tw_hasher *hasher, tw_error *error);
    /* Runs under a trap on the function's arena. Returns the source, and may fill in the variant's `notes`. */
    const char *(*generate)(tw_variant *variant, tw_function *function);
    bool (*compile)(tw_variant *variant, tw_bytes *binary, tw_error *error);
    /* `dumped_or_null` is a file that holds the binary. */
    bool (*load)(tw_variant *variant, const char *dumped_or_null, tw_error *error);
    /* Loads the variant if need be. The grid is not empty. */
    bool (*launch)(tw_variant *variant, const tw_argument *arguments, const tw_launch *launch, tw_error *error);
    /* The same for a checked variant, whose recipient it fills in among the `words`. It waits for the kernel. */
    bool (*watch)(tw_variant *variant, tw_argument *words, const tw_launch *launch, tw_fault *fault, tw_error *error);
    void (*describe)(tw_variant *variant, tw_variant_info *info);
    void (*release)(tw_variant *variant);
    /* Takes optimised IR to TW_STAGE_TARGET_IR, under a trap on its arena. NULL if the two are the same. */
    void (*lower)(tw_variant *variant, tw_function *function);
    /* What the back end has to say of optimised IR, which it rewrites, under a trap on its arena. */
    tw_remarks (*remark)(tw_variant *variant, tw_function *function);
    /* TW_STAGE_VENDOR_IR, from the source; NULL if the target has none. */
    bool (*make_vendor_ir)(tw_variant *variant, tw_bytes *text, tw_error *error);
} tw_target;

extern const tw_target tw_cpu_target, tw_cuda_target, tw_ascend_target;

bool tw_find_c_compiler(tw_tool *compiler, tw_error *error);
/* The file in TILEWRIGHT_DUMP_DIR for this variant and suffix; false if nothing is to be dumped. */
bool tw_dump_path(tw_variant *variant, const char *suffix, char path[PATH_MAX]);

tw_cpu_options tw_cpu_options_of(const tw_kernel *kernel);
/* Give a CPU variant code that is linked in already. */
void tw_adopt_cpu_code(tw_variant *variant, const tw_cpu_kernel *code);
/* Build the CPU back end's C into a shared object, whose bytes the caller frees. */
bool tw_compile_c(const tw_cpu_options *options, tw_interrupt interrupt_or_null, const tw_bytes *source,
                  tw_bytes *binary, tw_error *error);

/* How to find the facts of one argument. */
typedef struct tw_probe {
    uint8_t wanted;      /* a mask of TW_FACT_ bits */
    uint8_t unused_bits; /* at the top of its word */
    bool is_signed;
} tw_probe;

struct tw_kernel {
    tw_context *context;
    const tw_target *target;
    tw_function *function;
    tw_options options; /* with defaults filled in, and without `ignored` */
    tw_isa isa;
    int shared_limit;
    unsigned rank_needs; /* see analysis/ranks.h */
    bool with_lines, is_unoptimised;
    char *ptxas;                  /* NULL, or from malloc: it makes the cubins, with no help from the driver */
    int32_t grid_limits[3];       /* see passes/limit_grid.c */
    tw_lock lock;                 /* held while a variant is added */
    tw_variant *_Atomic variants; /* only grows, at its head, so launches read it without the lock */
    int parameter_count;
    int word_count; /* that the machine code takes: more, if it is checked */
    tw_probe probes[];
};

struct tw_variant {
    tw_kernel *kernel;
    tw_variant *next;
    int number;          /* counts from 0 within the kernel */
    uint8_t *facts;      /* one for each parameter */
    bool takes_any_grid; /* else it relies on the kernel's `grid_limits` */
    tw_lock lock;
    tw_bytes stages[TW_STAGE_COUNT];
    tw_bytes notes; /* what the target must know of the binary to launch it; cached with it */
    bool has_key;
    tw_digest key;
};

/* Whether tw_options.is_plain would cost this kernel nothing. */
bool tw_kernel_could_be_plain(const tw_kernel *kernel);
/* Whether it calls a library of the user's, which only the driver can link. */
bool tw_kernel_calls_extern(const tw_kernel *kernel);

/* The variant's optimised IR, which the caller destroys. */
tw_function *tw_variant_optimise(tw_variant *variant, tw_error *error);
/* Found or added. */
tw_variant *tw_variant_with_facts(tw_kernel *kernel, const uint8_t *facts, tw_error *error);
/* Whether all that the variant relies on is true of these arguments, though another may fit them better. */
bool tw_variant_suits(const tw_variant *variant, const tw_argument *arguments);

/* The value of an integer or pointer argument. */
static inline int64_t tw_argument_integer(const tw_kernel *kernel, const tw_argument *arguments, int index) {
    tw_probe probe = kernel->probes[index];
    uint64_t raised = arguments[index].u64 << probe.unused_bits;
    return probe.is_signed ? (int64_t)raised >> probe.unused_bits : (int64_t)(raised >> probe.unused_bits);
}

#endif
