/* private_sums.c: where all programs add to the same few pages, as for a histogram or a loss, each thread adds to a
 * copy of its own, and adds that to memory when it has run its last program. Otherwise the threads would spend their
 * time passing those cache lines round.
 *
 * The copy stands for a window of addresses around those that the launch's first and last programs updated. Whatever
 * falls outside it, and the copy itself in the end, is added by locked instructions.
 */
#include <string.h>

#include "runtime/cpu/launch.h"

enum { MOST_PROBED_BYTES = TW_WINDOW_BYTES / 2 };

bool tw_sums_are_close(const tw_cpu_run *launch) {
    return launch->kernel->sum_bytes && launch->holds && launch->held_high - launch->held_low <= MOST_PROBED_BYTES &&
           launch->held_low % (unsigned)launch->kernel->sum_bytes == 0;
}

unsigned long tw_window_for_sums(const tw_cpu_run *launch) {
    unsigned long middle = (launch->held_low + launch->held_high) / 2 / TW_PAGE_BYTES * TW_PAGE_BYTES;
    return middle > TW_WINDOW_BYTES / 2 ? middle - TW_WINDOW_BYTES / 2 : 0;
}

/* With sums to which nothing was added. For floats that is -0, since adding +0 would change a -0. */
static void fill(const tw_cpu_kernel *kernel, uint64_t *words, int count) {
    uint64_t empty = !kernel->sums_floats ? 0 : kernel->sum_bytes == 8 ? 1ULL << 63 : 1ULL << 63 | 1ULL << 31;
    words[0] = empty;
    for (int filled = 1; filled < count; filled *= 2)
        memcpy(words + filled, words, (size_t)filled * sizeof *words);
}

void tw_open_private_sums(tw_program *program, uint64_t *copy) {
    const tw_cpu_run *launch = program->launch;
    fill(launch->kernel, copy, TW_WINDOW_BYTES / 8);
    program->context.held_begin = launch->window;
    program->context.held_end = launch->window + TW_WINDOW_BYTES;
    program->context.held_shift = (uintptr_t)copy - launch->window;
}

typedef union sum {
    uint64_t u64;
    uint32_t u32;
    double f64;
    float f32;
} sum;

static void add_locked(const tw_cpu_kernel *kernel, void *address, sum addend) {
    bool is_wide = kernel->sum_bytes == 8;
    sum seen = {0}, total = {0};
    if (is_wide) {
        seen.u64 = __atomic_load_n((uint64_t *)address, __ATOMIC_RELAXED);
        do
            total = kernel->sums_floats ? (sum){.f64 = seen.f64 + addend.f64} : (sum){.u64 = seen.u64 + addend.u64};
        while (!atomic_compare_exchange_weak((_Atomic uint64_t *)address, &seen.u64, total.u64));
    } else {
        seen.u32 = __atomic_load_n((uint32_t *)address, __ATOMIC_RELAXED);
        do
            total = kernel->sums_floats ? (sum){.f32 = seen.f32 + addend.f32} : (sum){.u32 = seen.u32 + addend.u32};
        while (!atomic_compare_exchange_weak((_Atomic uint32_t *)address, &seen.u32, total.u32));
    }
}

void tw_add_private_sums(tw_program *program, int64_t first, int64_t end) {
    const tw_cpu_kernel *kernel = program->launch->kernel;
    uint64_t empty[TW_SUM_BLOCK_BYTES / 8];
    fill(kernel, empty, TW_COUNT(empty));
    for (int64_t block = first; block < end; block++) {
        unsigned long address = program->launch->window + (unsigned long)block * sizeof empty % TW_WINDOW_BYTES;
        const char *copy = (const char *)(address + program->context.held_shift);
        if (memcmp(copy, empty, sizeof empty) == 0)
            continue;
        for (int offset = 0; offset < TW_SUM_BLOCK_BYTES; offset += kernel->sum_bytes) {
            sum addend = kernel->sum_bytes == 8 ? (sum){.u64 = *(const uint64_t *)(copy + offset)}
                                                : (sum){.u32 = *(const uint32_t *)(copy + offset)};
            if (kernel->sum_bytes == 8 ? addend.u64 != empty[0] : addend.u32 != (uint32_t)empty[0])
                add_locked(kernel, (void *)(address + (unsigned)offset), addend);
        }
    }
}
