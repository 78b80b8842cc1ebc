/* machine.c: ask the processor for its instruction sets, and Linux for this process's share of it. */
#include "runtime/cpu/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/cpu/openmp.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

/* Each set needs the processor to have it, and the operating system to save its registers. */
static tw_isa best_x86_set(void) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0, saved = 0;
    const unsigned fma_osxsave_avx_f16c = 1U << 12 | 1U << 27 | 1U << 28 | 1U << 29;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has_all(ecx, fma_osxsave_avx_f16c))
        return TW_ISA_PORTABLE;
    __asm__("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    const unsigned avx2_bmi2 = 1U << 5 | 1U << 8, avx512_f_dq_bw_vl = 1U << 16 | 1U << 17 | 1U << 30 | 1U << 31;
    if (!has_all(saved, 0x6) || !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) || !has_all(ebx, avx2_bmi2))
        return TW_ISA_PORTABLE;
    if (!has_all(saved, 0xe0) || !has_all(ebx, avx512_f_dq_bw_vl))
        return TW_ISA_AVX2;
    if (!has_all(ecx, 1U << 11))
        return TW_ISA_AVX512;
    bool has_amx = has_all(edx, 1U << 22 | 1U << 24 | 1U << 25) && has_all(saved, 3U << 17);
    if (!eax || !__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) || !has_all(eax, 1U << 5))
        return TW_ISA_AVX512_VNNI;
    return has_amx ? TW_ISA_AMX : TW_ISA_AVX512_BF16;
}
#endif

bool tw_machine_runs(tw_isa isa) {
#if defined(__x86_64__)
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return isa != TW_ISA_NEON && isa != TW_ISA_NEON_MMLA && isa <= best_x86_set() &&
           (isa != TW_ISA_AMX || syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0);
#elif defined(__aarch64__)
    enum { I8MM_AND_BF16 = 3 << 13 };
    return isa <= ((getauxval(AT_HWCAP2) & I8MM_AND_BF16) == I8MM_AND_BF16 ? TW_ISA_NEON_MMLA : TW_ISA_NEON);
#else
    return isa == TW_ISA_PORTABLE;
#endif
}

/* The first two numbers of a file; 0 for what is missing or is not a number, such as "max". */
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
    char path[PATH_MAX + 32], text[64] = "", *rest = text;
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(text, sizeof text, file))
            text[0] = 0;
        (void)fclose(file);
    }
    numbers[0] = strtol(rest, &rest, 10);
    numbers[1] = strtol(rest, &rest, 10);
}

static long quota_of(const char *folder) {
    long quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    period[0] = quota[1];
    if (quota[0] <= 0) {
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
    }
    return quota[0] > 0 && period[0] > 0 ? (quota[0] + period[0] - 1) / period[0] : TW_MAX_THREADS;
}

int tw_cgroup_threads(const char *membership, const char *root) {
    long threads = TW_MAX_THREADS;
    char line[PATH_MAX / 2], folder[PATH_MAX];
    FILE *file = fopen(membership, "re");
    while (file && fgets(line, sizeof line, file)) {
        /* "0::/path" in version 2, and "3:cpu,cpuacct:/path" in version 1. */
        line[strcspn(line, "\n")] = 0;
        char *controllers = strchr(line, ':'), *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = 0;
        if (*controllers && !strstr(controllers, "cpu"))
            continue;
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = 0;
            (void)snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, path);
            threads = tw_min(threads, quota_of(folder));
        }
    }
    if (file)
        (void)fclose(file);
    return (int)threads;
}

long tw_machine_cache_bytes(void) {
    enum { GUESSED_KILOBYTES = 32 * 1024 };
    long kilobytes[2];
    read_numbers("/sys/devices/system/cpu/cpu0/cache/index3", "size", kilobytes);
    return 1024 * (kilobytes[0] > 0 ? kilobytes[0] : GUESSED_KILOBYTES);
}

int tw_machine_threads(void) {
    cpu_set_t allowed;
    long count = tw_allowed_processors(&allowed) ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)tw_max(tw_min(count, tw_cgroup_threads("/proc/self/cgroup", "/sys/fs/cgroup")), 1);
}
