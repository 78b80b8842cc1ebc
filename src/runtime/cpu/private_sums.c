/* private_sums.c: where all programs add to the same few pages, as for a histogram or a loss, each thread adds to a
 * copy of its own, and adds that to memory when it has run its last program. Otherwise the threads would spend their
 * time passing those cache lines round.
 *
 * The copy stands for a window of addresses around those that the launch's first and last programs updated. Whatever
 * falls outside it, and the copy itself in the end, is added by locked instructions.
 */
#include <string.h>

#include "runtime/cpu/launch.h"

enum { MOST_PROBED_BYTES = TW_WINDOW_BYTES / 2, PAGE_BYTES = 4096 };

bool tw_sums_are_close(const tw_cpu_run *launch) {
    return launch->kernel->sum_bytes && launch->holds && launch->held_high - launch->held_low <= MOST_PROBED_BYTES &&
           launch->held_low % (unsigned)launch->kernel->sum_bytes == 0;
}

unsigned long tw_window_for_sums(const tw_cpu_run *launch) {
    unsigned long middle = (launch->held_low + launch->held_high) / 2 / PAGE_BYTES * PAGE_BYTES;
    return middle > TW_WINDOW_BYTES / 2 ? middle - TW_WINDOW_BYTES / 2 : 0;
}

/* A word of sums to which nothing was added. For floats that is -0, since adding +0 would change a -0. */
static uint64_t empty_word(const tw_cpu_kernel *kernel) {
    return !kernel->sums_floats ? 0 : kernel->sum_bytes == 8 ? 1ULL << 63 : 1ULL << 63 | 1ULL << 31;
}

void tw_open_private_sums(tw_program *program, uint64_t *copy) {
    const tw_cpu_run *launch = program->launch;
    uint64_t empty = empty_word(launch->kernel);
    for (int word = 0; word < TW_WINDOW_BYTES / 8; word++)
        copy[word] = empty;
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
    uint64_t empty = empty_word(kernel);
    for (int64_t word = first; word < end; word++) {
        unsigned long address = program->launch->window + (unsigned long)(word % (TW_WINDOW_BYTES / 8)) * 8;
        const char *copy = (const char *)(address + program->context.held_shift);
        for (int offset = 0; offset < 8 && memcmp(copy, &empty, 8) != 0; offset += kernel->sum_bytes) {
            sum addend = {0};
            memcpy(&addend, copy + offset, (size_t)kernel->sum_bytes);
            if (memcmp(&addend, &empty, (size_t)kernel->sum_bytes) != 0)
                add_locked(kernel, (void *)(address + (unsigned)offset), addend);
        }
    }
}
