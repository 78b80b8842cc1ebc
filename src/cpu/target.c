/* target.c: the names of the instruction sets, and the compiler flags for each. */
#include "cpu/target.h"

#include <string.h>

static const char *const names[TW_ISA_COUNT] = {"portable", "neon",        "neon_mmla",   "avx2",
                                                "avx512",   "avx512_vnni", "avx512_bf16", "amx"};

const char *tw_isa_name(tw_isa isa) {
    return names[isa];
}

tw_isa tw_isa_named(const char *name) {
    int isa = 0;
    while (isa < TW_ISA_COUNT && strcmp(names[isa], name) != 0)
        isa++;
    return (tw_isa)isa;
}

static int add_flags(const char **flags, int count, const char *const *more) {
    while (*more)
        flags[count++] = *more++;
    return count;
}

int tw_cpu_compiler_flags(const tw_cpu_options *options, const char *flags[TW_CPU_MAX_FLAGS]) {
    static const char *const common[] = {"-O2",
                                         "-std=gnu11",
                                         "-pipe",
                                         "-shared",
                                         "-fPIC",
                                         "-nostdlib",
                                         "-w",
                                         "-fwrapv",
                                         "-fno-strict-aliasing",
                                         "-fno-delete-null-pointer-checks", /* a tile of pointers has a base of 0 */
                                         "-fno-math-errno",
                                         "-fno-trapping-math",
                                         "-fno-stack-protector",
                                         "-fno-tree-vectorize",
                                         "-fno-unroll-loops",
                                         "-fno-builtin",
                                         "-fno-use-linker-plugin",
                                         NULL};
    static const char *const avx2[] = {"-mavx2", "-mfma", "-mf16c", "-mbmi2", NULL};
    static const char *const avx512[] = {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", NULL};
    int count = add_flags(flags, 0, common);
    flags[count++] = options->separate_multiply_add ? "-ffp-contract=off" : "-ffp-contract=fast";
    if (options->with_lines)
        flags[count++] = "-g1";
#ifdef __aarch64__
    flags[count++] = "-mno-outline-atomics"; /* which would need libgcc */
#endif
    if (options->isa >= TW_ISA_AVX2)
        count = add_flags(flags, count, avx2);
    if (options->isa >= TW_ISA_AVX512)
        count = add_flags(flags, count, avx512);

    return count;
}
