/* launch.h: one launch in progress, as its threads and programs see it. */
#ifndef TW_RUNTIME_CPU_LAUNCH_H
#define TW_RUNTIME_CPU_LAUNCH_H

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>

#include "cpu/abi.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/routines.h"
#include "runtime/lock.h"

/* The programs that one thread starts on. Whoever runs out takes from the others' ranges. */
typedef struct tw_range {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
    _Atomic int64_t stalls; /* rounds in which all this thread's programs waited; 0 when it is not at work */
} tw_range;

enum { TW_PAGE_BITS = 12, TW_PAGE_BYTES = 1 << TW_PAGE_BITS };
enum { TW_PAGE_LOCKS = 251 }; /* a prime, since threads often work a power of two apart */

typedef struct tw_page_lock {
    _Alignas(64) atomic_bool is_held;
} tw_page_lock;

struct tw_cpu_ranks {
    struct tw_world *world;
    const long *table;
    bool is_signalling; /* the kernel has a signal, an atomic or a barrier */
    int (*serve)(tw_cpu_context *context, const tw_cpu_site *site, unsigned long *words);
};

typedef struct tw_cpu_run {
    tw_cpu_device *device;
    const tw_cpu_ranks *ranks; /* or NULL */
    const tw_cpu_kernel *kernel;
    const uint64_t *arguments;
    const uint32_t *grid;
    tw_isa isa;
    tw_range *ranges;
    int threads;
    int64_t stream_bytes; /* a program that stores this much shows that the launch will overflow the cache */
    int64_t batch;        /* programs claimed at once */
    tw_interrupt interrupt;
    bool is_exclusive;        /* no other launch has atomics */
    tw_page_lock *page_locks; /* or NULL */
    int fastest_axis;         /* of the grid, in the order of programs; the next comes after it, and round to 0 */
    int64_t holds, updates;   /* of pages and of elements; counted only on one thread */
    unsigned long held_low, held_high; /* the range of the addresses in those holds */
    unsigned long window;              /* the first address that threads keep private sums for, or 0 */
    atomic_bool has_failed;
    _Atomic int64_t finished; /* counted only for a kernel that pauses */
    /* The barrier of all programs: how many are in it, how many are in it or finished, and how often it has opened. */
    _Atomic int64_t arrived, present, round;
    tw_error *error;
    _Alignas(64) atomic_int helpers; /* threads at work besides the caller's */
} tw_cpu_run;

/* A context, and what the services behind it need. */
typedef struct tw_program {
    tw_cpu_context context;
    tw_cpu_run *launch;
    char *workspace;   /* for dots; programs on one thread share it */
    bool is_on_caller; /* it runs on the thread that called the launch */
    unsigned programs_run;
    uint32_t waits; /* a bit for each of the last atomic ops: whether it waited for a page */
    tw_kept_factor kept;
    sigjmp_buf *escape; /* for tw_cpu_abandon_program */
    const void *wild_address;
} tw_program;

/* ---- services.c ---- */

tw_program tw_program_for(tw_cpu_run *launch, int thread, char *scratch, char *workspace);
/* Run programs `first` to `end - 1`, counted from the launch's fastest axis. */
void tw_run_programs(tw_program *program, int64_t first, int64_t end);
/* Call `work` so that a wild access fails the launch. */
void tw_run_guarded(tw_program *program, void (*work)(tw_program *, int64_t, int64_t), int64_t first, int64_t end);
/* Say which program, or none, this thread's faults belong to. Returns the last one. */
tw_program *tw_set_running(tw_program *program_or_null);
/* On the calling thread, and not on a fiber: fail the launch if the host wants it to stop. */
void tw_poll(tw_cpu_run *launch);
/* True for the first failure only, whose caller must then fill in the launch's error. */
bool tw_claim_failure(tw_cpu_run *launch);
void tw_fail_for_memory(tw_cpu_run *launch, size_t bytes);
void tw_fail_at(tw_cpu_run *launch, const tw_cpu_site *site, const tw_error *error);

/* ---- atomics.c ---- */

/* The launches of one device that have atomics. */
typedef struct tw_atomic_users {
    tw_lock turn;
    _Atomic pthread_t owner; /* the thread whose launch is exclusive, or 0 */
    atomic_int sharing;      /* those that are not */
} tw_atomic_users;

/* Whether the launch is exclusive. It may wait for one that is. */
bool tw_begin_atomics(tw_atomic_users *users, const tw_cpu_kernel *kernel);
void tw_end_atomics(tw_atomic_users *users, bool is_exclusive);
void tw_hold_pages(tw_cpu_context *context, unsigned long begin, unsigned long end);
void tw_release_pages(tw_cpu_context *context, long elements);
/* Whether the thread mostly waits for pages. It then adds nothing, and takes their lines from the thread that works. */
bool tw_is_crowded(const tw_program *program);
/* From the programs that have run alone with page locks: whether those are quicker than locked instructions. */
bool tw_page_locks_pay(const tw_cpu_run *launch);

/* ---- private_sums.c ---- */

enum { TW_WINDOW_BYTES = 128 << 10, TW_SUM_BLOCK_BYTES = 1024 };

/* From the programs that have run alone with page locks: whether a window would hold their sums, and where it starts.
 */
bool tw_sums_are_close(const tw_cpu_run *launch);
unsigned long tw_window_for_sums(const tw_cpu_run *launch);
void tw_open_private_sums(tw_program *program, uint64_t *copy);
/* Add the copy's blocks from `first` to `end - 1`, counted round the window, to memory. */
void tw_add_private_sums(tw_program *program, int64_t first, int64_t end);

/* ---- fibers.c ---- */

/* Run a kernel that pauses, taking programs in order from the first range. */
void tw_run_fibers(tw_cpu_run *launch, int thread, char *workspace);
/* The same for a grid of one, which has nobody to give way to, and so is spared a fiber's system calls. */
void tw_run_only_program(tw_cpu_run *launch, char *scratch, char *workspace);
/* Whether the thread has nothing to run but this program, which is on a fiber. */
bool tw_runs_alone(const tw_program *program);
/* Give the thread's other programs a turn. `has_worked` is false if this one has only waited since its last. One of
 * them is told for how many rounds in a row none has worked, and may then sleep for all; the rest get 0. */
int64_t tw_block_program(tw_program *program, bool has_worked);

/* ---- print.c and library.c ---- */

void tw_print_tiles(tw_cpu_context *context, const char *prefix, int hex, int rank, const int *shape, int count,
                    const tw_cpu_printed *tiles);
extern void (*const tw_cpu_library[])(void);

#endif
