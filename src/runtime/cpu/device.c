/* device.c: the CPU device's settings, its scratch memory, and how a grid is shared among threads. */
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/cpu/launch.h"
#include "runtime/cpu/machine.h"
#include "runtime/cpu/pool.h"
#include "runtime/cpu/routines.h"

enum {
    CYCLES_FOR_A_THREAD = 8000, /* less work than this is not worth handing over */
    CYCLES_IN_A_BATCH = 100000,
    BATCHES_IN_A_RANGE = 16,
    SPARES = 32
};

/* The head of a mapping that goes on with scratch, between margins, the workspace for dots, and private sums. */
typedef struct memory {
    size_t bytes;
} memory;

struct tw_cpu_device {
    tw_isa isa;
    long cache_bytes;
    int default_threads;
    bool follows_host; /* nobody has chosen the default, so the host's OpenMP setting may lower it */
    atomic_int chosen_threads;
    tw_interrupt interrupt;
    tw_atomic_users atomic_users;
    atomic_bool has_peers;
    _Atomic(tw_pool *) pool;
    /* By thread number, so that a thread finds its scratch in its own cache; NULL while in use. The spares after them
     * serve launches that run at the same time. */
    _Atomic(memory *) idle[TW_MAX_THREADS + SPARES];
};

/* ---- Settings ---- */

static bool choose_isa(const char *name, tw_isa *isa, tw_error *error) {
    if (!name || !*name) {
        for (*isa = TW_ISA_COUNT - 1; !tw_machine_runs(*isa);)
            --*isa;
        return true;
    }
    *isa = tw_isa_named(name);
    if (*isa == TW_ISA_COUNT)
        return tw_set_error(
            error, TW_ERROR_ARGUMENT,
            "unknown instruction set '%s': expected portable, neon, neon_mmla, avx2, avx512, avx512_vnni, "
            "avx512_bf16 or amx",
            name);
    return tw_machine_runs(*isa) ||
           tw_set_error(error, TW_ERROR_ENVIRONMENT, "this processor cannot run the instruction set '%s'", name);
}

static bool read_thread_setting(int *threads, tw_error *error) {
    const char *text = getenv("TILEWRIGHT_NUM_THREADS");
    if (*threads > 0 || !text || !*text)
        return true;
    char *rest = NULL;
    long count = strtol(text, &rest, 10);
    if (*rest || count < 1 || count > TW_MAX_THREADS)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "TILEWRIGHT_NUM_THREADS must be from 1 to %d, not '%s'",
                            TW_MAX_THREADS, text);
    *threads = (int)count;
    return true;
}

tw_cpu_device *tw_cpu_device_create(const char *isa_or_null, int threads, tw_error *error) {
    tw_isa isa = TW_ISA_PORTABLE;
    if (!choose_isa(isa_or_null ? isa_or_null : getenv("TILEWRIGHT_CPU_ISA"), &isa, error) ||
        !read_thread_setting(&threads, error))
        return NULL;
    tw_cpu_device *device = calloc(1, sizeof *device);
    if (!device) {
        tw_set_error(error, TW_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    device->isa = isa;
    device->cache_bytes = tw_machine_cache_bytes();
    device->follows_host = threads <= 0;
    device->default_threads = threads > 0 ? (int)tw_min(threads, TW_MAX_THREADS) : tw_machine_threads();
    return device;
}

static void unmap(memory *mapping) {
    if (mapping)
        munmap(mapping, mapping->bytes);
}

void tw_cpu_device_destroy(tw_cpu_device *device) {
    if (!device)
        return;
    tw_pool_destroy(device->pool);
    for (int slot = 0; slot < TW_COUNT(device->idle); slot++)
        unmap(device->idle[slot]);
    free(device);
}

tw_isa tw_cpu_device_isa(const tw_cpu_device *device) {
    return device->isa;
}

int tw_cpu_device_threads(const tw_cpu_device *device) {
    int chosen = device->chosen_threads;
    return chosen ? chosen : device->default_threads;
}

void tw_cpu_device_set_threads(tw_cpu_device *device, int threads) {
    device->chosen_threads = (int)tw_min(tw_max(threads, 0), TW_MAX_THREADS);
}

void tw_cpu_device_set_interrupt(tw_cpu_device *device, tw_interrupt interrupt) {
    device->interrupt = interrupt;
}

void tw_cpu_device_expect_peers(tw_cpu_device *device) {
    device->has_peers = true;
}

/* ---- One thread's part ---- */

static memory *take_memory(tw_cpu_run *launch, int thread, size_t bytes) {
    memory *mapping = atomic_exchange(&launch->device->idle[thread], NULL);
    for (int spare = 0; spare < SPARES && !mapping; spare++)
        mapping = atomic_exchange(&launch->device->idle[TW_MAX_THREADS + spare], NULL);
    if (mapping && mapping->bytes >= bytes)
        return mapping;
    unmap(mapping);
    mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        tw_fail_for_memory(launch, bytes);
        return NULL;
    }

    mapping->bytes = bytes;
    return mapping;
}

static void return_memory(tw_cpu_device *device, int thread, memory *mapping) {
    mapping = atomic_exchange(&device->idle[thread], mapping);
    for (int spare = 0; spare < SPARES && mapping; spare++)
        mapping = atomic_exchange(&device->idle[TW_MAX_THREADS + spare], mapping);
    unmap(mapping);
}

static void run_ranges(tw_program *program, int thread) {
    tw_cpu_run *launch = program->launch;
    for (int turn = 0; turn < launch->threads; turn++) {
        tw_range *range = &launch->ranges[(thread + turn) % launch->threads];
        while (atomic_load_explicit(&range->next, memory_order_relaxed) < range->end && !launch->has_failed) {
            if (thread && tw_is_crowded(program))
                return;
            int64_t first = atomic_fetch_add_explicit(&range->next, launch->batch, memory_order_relaxed);
            tw_run_programs(program, first, tw_min(first + launch->batch, range->end));
        }
    }
}

/* Threads finish together, so each starts to add its sums at a place of its own. */
static void run_with_private_sums(tw_program *program, int thread, void *copy) {
    const tw_cpu_run *launch = program->launch;
    int64_t probed = (int64_t)(launch->held_high - launch->held_low);
    int64_t first =
        ((int64_t)(launch->held_low - launch->window) + probed * thread / launch->threads) / TW_SUM_BLOCK_BYTES;
    tw_open_private_sums(program, copy);
    run_ranges(program, thread);
    tw_run_guarded(program, tw_add_private_sums, first, first + TW_WINDOW_BYTES / TW_SUM_BLOCK_BYTES);
}

static void run_share(tw_cpu_run *launch, int thread) {
    const tw_cpu_kernel *kernel = launch->kernel;
    size_t scratch_end = (size_t)tw_round_up(kernel->scratch_bytes + 2L * TW_CPU_SCRATCH_MARGIN, TW_PAGE_BYTES);
    size_t workspace_end = scratch_end + (kernel->multiplies ? TW_DOT_WORKSPACE_BYTES : 0);
    memory *mapping = take_memory(launch, thread, workspace_end + (launch->window ? TW_WINDOW_BYTES : 0));
    if (!mapping)
        return;
    char *workspace = (char *)mapping + scratch_end;
    if (kernel->pauses && (launch->grid[0] | launch->grid[1] | launch->grid[2]) == 1) {
        tw_run_only_program(launch, (char *)mapping + TW_CPU_SCRATCH_MARGIN, workspace);
    } else if (kernel->pauses) {
        tw_run_fibers(launch, thread, workspace);
    } else {
        tw_program program = tw_program_for(launch, thread, (char *)mapping + TW_CPU_SCRATCH_MARGIN, workspace);
        if (launch->window)
            run_with_private_sums(&program, thread, (char *)mapping + workspace_end);
        else
            run_ranges(&program, thread);
    }
    tw_finish_streaming();
    return_memory(launch->device, thread, mapping);
}

/* The calling thread stays until the others have finished, since only it can ask whether they should stop. */
static void wait_for_others(tw_cpu_run *launch) {
    enum { SPINS_BETWEEN_YIELDS = 256, YIELDS_BEFORE_NAPS = 2000, NAP_MICROSECONDS = 100 };
    for (int64_t spins = 1; atomic_load(&launch->helpers); spins++, tw_relax()) {
        if (spins % SPINS_BETWEEN_YIELDS)
            continue;
        tw_poll(launch);
        if (spins / SPINS_BETWEEN_YIELDS < YIELDS_BEFORE_NAPS)
            sched_yield();
        else
            usleep(NAP_MICROSECONDS);
    }
}

static void work(void *data, int thread) {
    tw_cpu_run *launch = data;
    if (thread)
        atomic_fetch_add(&launch->helpers, 1);
    run_share(launch, thread);
    if (thread)
        atomic_fetch_sub(&launch->helpers, 1);
    else if (launch->interrupt)
        wait_for_others(launch);
}

/* ---- Launching ---- */

/* Programs that pause are claimed in order, from one range, so that one which waits for an earlier one finds it
 * running. */
static void run_grid(tw_cpu_run *launch, tw_pool *pool, int threads, int64_t first, int64_t end) {
    tw_range ranges[threads];
    int64_t count = end - first, share = launch->kernel->pauses ? count : count / threads;
    int64_t extra = launch->kernel->pauses ? 0 : count % threads;
    for (int thread = 0; thread < threads; thread++) {
        ranges[thread] = (tw_range){.next = first, .end = first + tw_min(share + (thread < extra), end - first)};
        first = ranges[thread].end;
    }
    launch->ranges = ranges;
    launch->threads = threads;
    launch->batch = tw_max(tw_min(CYCLES_IN_A_BATCH / (launch->kernel->cycles + 1), share / BATCHES_IN_A_RANGE), 1);
    if (threads > 1) {
        tw_pool_run(pool, threads, work, launch);
    } else {
        launch->batch = count;
        work(launch, 0);
    }
    launch->ranges = NULL;
}

static void run_with_page_locks(tw_cpu_run *launch, tw_pool *pool, int threads, int64_t first, int64_t end) {
    enum { FEWEST_PROGRAMS_FOR_A_THREAD = 4 }; /* with fewer, running one alone would cost too much */
    tw_page_lock locks[TW_PAGE_LOCKS] = {0};
    bool pays = launch->kernel->atomics == TW_CPU_ROW_ATOMICS;
    launch->page_locks = locks;
    /* Programs that update the same addresses, as those of a split K do, are made neighbours, to share a thread. */
    bool all_share = launch->kernel->sum_bytes;
    for (int axis = 2; axis >= 0; axis--) {
        bool shares = launch->kernel->sharing_axes >> axis & 1;
        all_share &= shares || launch->grid[axis] == 1;
        if (shares && launch->grid[axis] > 1 && first == 0)
            launch->fastest_axis = axis;
    }
    int64_t each = (end - first) / threads;
    if (pays ? all_share && each >= 2 * FEWEST_PROGRAMS_FOR_A_THREAD : each >= FEWEST_PROGRAMS_FOR_A_THREAD) {
        run_grid(launch, NULL, 1, first, first + 1);
        first++;
        pays = pays || tw_page_locks_pay(launch);
        if (!all_share && tw_sums_are_close(launch) && each >= 2 * FEWEST_PROGRAMS_FOR_A_THREAD) {
            run_grid(launch, NULL, 1, end - 1, end);
            end--;
            all_share = true;
        }
        launch->window = all_share && tw_sums_are_close(launch) ? tw_window_for_sums(launch) : 0;
    }
    launch->page_locks = pays && !launch->window ? locks : NULL;
    run_grid(launch, pool, threads, first, end);
    launch->page_locks = NULL;
}

/* The pool that a parent made before a fork is left alone, since another thread may be looking at it. */
static tw_pool *current_pool(tw_cpu_device *device) {
    tw_pool *pool = device->pool;
    if (pool && tw_pool_is_ours(pool))
        return pool;
    tw_pool *fresh = tw_pool_create();
    if (!fresh || atomic_compare_exchange_strong(&device->pool, &pool, fresh))
        return fresh;
    tw_pool_destroy(fresh);
    return pool;
}

bool tw_cpu_launch_among(tw_cpu_device *device, const tw_cpu_ranks *ranks_or_null, const tw_cpu_kernel *kernel,
                         const uint64_t *arguments, const uint32_t grid[3], int threads, tw_error *error) {
    int64_t count = 0, first = 0;
    if (__builtin_mul_overflow((uint64_t)grid[0] * grid[1], grid[2], &count) || count > INT64_MAX / 4 ||
        (grid[0] | grid[1] | grid[2]) > INT32_MAX)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "the grid (%u, %u, %u) is too large", grid[0], grid[1], grid[2]);
    tw_cpu_run launch = {.device = device,
                         .ranks = ranks_or_null,
                         .kernel = kernel,
                         .arguments = arguments,
                         .grid = grid,
                         .isa = device->isa,
                         .interrupt = device->interrupt,
                         .error = error};
    /* An output of half the cache, beside its inputs, has pushed its own start out before anything can read it. */
    launch.stream_bytes = device->cache_bytes / 2 / tw_max(count, 1) + 1;
    bool follows_host = device->follows_host && threads <= 0 && !device->chosen_threads;
    int64_t useful = tw_min(count, tw_min(count, INT32_MAX) * (kernel->cycles + 1) / CYCLES_FOR_A_THREAD);
    threads = (int)tw_min(tw_min(threads > 0 ? threads : TW_MAX_THREADS, tw_cpu_device_threads(device)), useful);
    tw_pool *pool = threads > 1 ? current_pool(device) : NULL;
    bool takes_turn = kernel->atomics && !device->has_peers;
    launch.is_exclusive = takes_turn && tw_begin_atomics(&device->atomic_users, kernel);

    /* While another launch has the pool, this one works alone: that launch may be waiting for it. */
    while (first < count && !launch.has_failed) {
        if (pool && tw_pool_acquire(pool)) {
            int host_threads = tw_pool_host_threads(pool);
            if (follows_host && host_threads > 1)
                threads = (int)tw_min(threads, host_threads);
            if (threads > 1 && launch.is_exclusive)
                run_with_page_locks(&launch, pool, threads, first, count);
            else
                run_grid(&launch, pool, threads, first, count);
            tw_pool_release(pool);
            break;
        }
        int64_t end = pool && !kernel->pauses ? first + tw_max((count - first) / BATCHES_IN_A_RANGE, 1) : count;
        run_grid(&launch, NULL, 1, first, end);
        first = end;
    }
    if (takes_turn)
        tw_end_atomics(&device->atomic_users, launch.is_exclusive);
    return !launch.has_failed;
}

bool tw_cpu_launch(tw_cpu_device *device, const tw_cpu_kernel *kernel, const uint64_t *arguments,
                   const uint32_t grid[3], int threads, tw_error *error) {
    return tw_cpu_launch_among(device, NULL, kernel, arguments, grid, threads, error);
}
