/* world.h: one rank's state, and what the files of src/dist ask of each other.
 *
 * Every rank's heap starts with a control block. Barriers, collective calls and reports are all puts, gets and signals
 * on those blocks, so they are written once and work alike on a node and between nodes.
 */
#ifndef TW_DIST_WORLD_H
#define TW_DIST_WORLD_H

#include <stdatomic.h>

#include "runtime/files.h"
#include "runtime/ranks.h"

enum { TW_MILLISECOND = 1000000, TW_SECOND = 1000000000, TW_REPORT_LINES = 4, TW_JOB_BYTES = 256 };

/* What a rank brings to a collective call. */
typedef struct tw_offer {
    char purpose[160];
    char data[TW_MAX_GATHERED_BYTES];
} tw_offer;

/* The programs of one rank that are blocked at one place. The first speaks for all. */
typedef struct tw_report_line {
    int32_t count, line, program[3];
    char file[256], what[256];
} tw_report_line;

typedef struct tw_report {
    char cause[512];  /* if this rank raised the alarm */
    int32_t is_final; /* the cause says it all, so nobody need wait for the lines */
    int32_t count;
    tw_report_line lines[TW_REPORT_LINES];
} tw_report;

enum { TW_MOST_WATCHES = 64 };

/* See watches.c. */
typedef struct tw_watch {
    _Atomic uint64_t state, cell, wanted;
} tw_watch;

typedef struct tw_control {
    /* Those down to `is_checked` are used only on a node's first rank. */
    _Alignas(64) atomic_uint bell;
    atomic_uint sleepers, watch_count;
    _Atomic uint64_t ringer; /* which ring was the last, until the thread that rang is running again; then 0 */
    tw_watch watches[TW_MOST_WATCHES];
    _Alignas(64) atomic_bool is_checked; /* some rank has launched a checked kernel */
    /* See ordering.c. There are two barriers of each kind, the host's and the kernels', since a rank may be one ahead.
     */
    _Alignas(64) _Atomic uint32_t clock, finished_at, arrived_at[4];
    _Alignas(64) _Atomic int64_t alarm; /* one more than the rank that raised it */
    _Atomic int64_t has_joined;
    _Atomic int64_t has_left[TW_MAX_WORLD_SIZE];
    /* The number of the last barrier that each rank has reached. */
    _Alignas(64) int64_t host_arrivals[TW_MAX_WORLD_SIZE];
    int64_t kernel_arrivals[TW_MAX_WORLD_SIZE];
    tw_offer offers[2][TW_MAX_WORLD_SIZE];
    tw_report report;
} tw_control;

typedef struct tw_heap_block {
    struct tw_heap_block *next;
    size_t offset, bytes;
} tw_heap_block;

typedef struct tw_heap {
    int64_t table[TW_WORLD_WORDS]; /* as kernels see it */
    tw_heap_block *blocks;         /* in use, in order */
} tw_heap;

typedef struct tw_shadow tw_shadow;

struct tw_world {
    tw_context *context;
    int rank, size, process;
    bool follows_launcher;                    /* the environment gave the rank */
    int node_size, places[TW_MAX_WORLD_SIZE]; /* of each rank on this node, or -1 */
    size_t heap_bytes_asked;
    int64_t kernel_patience, host_patience, spin_time; /* nanoseconds */

    int segment; /* a descriptor of the memory that holds this node's heaps */
    char *mapping;
    size_t stride;
    tw_control *control;
    tw_heap heaps[2]; /* by tw_backend */

    int64_t host_epoch;
    _Atomic int64_t kernel_epoch, interrupted_at, next_roll_call;
    bool has_left;
    int launches;         /* on the CPU, of a world of one */
    pthread_mutex_t lock; /* held while the report or `launches` changes, or a part below is set up */

    /* For ordering.c. */
    tw_shadow *shadow;
    _Atomic uint32_t known[TW_MAX_WORLD_SIZE]; /* to all of this rank's programs */
    atomic_int unwatched_waits;                /* launches of kernels that wait, less those that were checked */
    bool (*may_meet_elsewhere)(void);          /* whether the hosts have barriers of their own; may be NULL */

    struct tw_mpi *mpi;
    struct tw_gpu *_Atomic gpu;
    pthread_t monitor;
    atomic_bool has_monitor;
};

static inline char *tw_heap_start(const tw_heap *heap) {
    return (tw_argument){.i64 = heap->table[TW_WORLD_HEAP]}.pointer;
}

static inline bool tw_heap_holds(const tw_heap *heap, uint64_t address, uint64_t bytes) {
    uint64_t offset = address - (uint64_t)heap->table[TW_WORLD_HEAP], all = (uint64_t)heap->table[TW_WORLD_HEAP_BYTES];
    return all && offset <= all && bytes <= all - offset;
}

static inline bool tw_spans_nodes(const tw_world *world) {
    return world->node_size < world->size;
}

/* That of the node's first rank. */
static inline tw_control *tw_node_control(const tw_world *world) {
    return (tw_control *)world->mapping;
}

/* Of a rank on this node. */
static inline tw_control *tw_control_of(const tw_world *world, int rank) {
    return (tw_control *)(world->mapping + (size_t)world->places[rank] * world->stride);
}

/* ---- placement.c, rendezvous.c, world.c ---- */

/* Find the rank, the size, who shares the node, and a name that only those share. */
bool tw_find_placement(tw_world *world, const tw_world_options *options, char job[TW_JOB_BYTES], tw_error *error);
/* Meet the node's other ranks, and map all their heaps. */
bool tw_share_segment(tw_world *world, const char *job, tw_error *error);
/* Whether a rank of this node has ended without leaving. */
bool tw_has_died(const tw_world *world, int rank);
/* Let the context's kernels wait and signal, even before it joins a world. */
void tw_provide_ranks(tw_context *context);

/* ---- cpu.c, gpu.c: see tw_rank_hooks ---- */

bool tw_launch_on_cpu(tw_world *world, unsigned needs, const tw_cpu_kernel *kernel, const uint64_t *arguments,
                      const uint32_t grid[3], int threads, tw_error *error);
uint64_t tw_gpu_table(tw_world *world, tw_error *error);

/* ---- transfer.c: addresses are in this rank's CPU heap, and stand for the same place in that of `rank` ---- */

/* These are false if MPI fails. */
bool tw_put_bytes(tw_world *world, void *to, const void *from, size_t bytes, int rank);
bool tw_get_bytes(tw_world *world, void *to, const void *from, size_t bytes, int rank);
/* With a rank of -1, `cell` may be any memory. */
bool tw_signal(tw_world *world, void *cell, int bytes, uint64_t value, bool adds, int rank);
bool tw_quiet(tw_world *world);
bool tw_transport_failed(const tw_world *world, tw_error *error);
/* Why `bytes` at `address` of `rank` cannot be used; false if they can. */
bool tw_describe_bad_address(const tw_world *world, const tw_heap *heap, const char *name, uint64_t address,
                             int64_t bytes, int64_t rank, bool must_be_mapped, tw_error *error);

/* ---- waiting.c ---- */

typedef struct tw_waiter {
    const void *cell;
    int bytes, comparison;
    bool is_signed;
    uint64_t wanted, seen;
    tw_stall_kind kind;
    int awaited_rank;           /* in a barrier */
    struct tw_program *program; /* NULL for the host */
    const char *name, *file;
    int line;
} tw_waiter;

int64_t tw_now(void);
void tw_sleep(int64_t nanoseconds);
/* False if the wait cannot end, or the run has failed. */
bool tw_await(tw_world *world, tw_waiter *waiter, tw_error *error);
/* Wake this node's sleepers, since something that they may be waiting for has changed. */
void tw_ring(tw_world *world);
/* Announce `epoch` in `arrivals` on every rank, and wait until all have. `model` says who is waiting. */
bool tw_meet(tw_world *world, int64_t *arrivals, int64_t epoch, tw_waiter model, tw_error *error);

/* ---- watches.c ---- */

/* NULL unless the wait is for equality, on a cell in the node's heaps, and there is room. */
tw_watch *tw_leave_watch(tw_world *world, const tw_waiter *waiter);
bool tw_has_seen(const tw_watch *watch_or_null);
void tw_end_watch(tw_world *world, tw_watch *watch_or_null);
void tw_set_cell(tw_world *world, void *cell, int bytes, uint64_t value);

/* ---- collective.c, heap.c ---- */

/* `purpose` must be the same on all ranks. */
bool tw_exchange_offers(tw_world *world, const char *purpose, const void *own, size_t bytes, void *all,
                        tw_error *error);
void tw_forget_blocks(tw_heap *heap);

/* ---- ordering.c ---- */

/* See tw_rank_hooks. */
bool tw_watch_peers(tw_world *world, unsigned needs, int64_t programs, tw_peer_watch **result);
/* Around a barrier, once the node `is_checked`. */
void tw_order_arrival(tw_world *world, int barrier);
void tw_order_departure(tw_world *world, int barrier);
void tw_unmap_shadow(tw_world *world);

/* ---- report.c ---- */

/* Stop every wait of every rank, unless another cause has. */
void tw_raise_alarm(tw_world *world, bool is_final, const char *format, ...) TW_PRINTF(3, 4);
void tw_raise_timeout(tw_world *world, int64_t patience);
/* Now and then, raises the alarm if a rank of this node has died. */
void tw_call_roll(tw_world *world, int64_t now);
void tw_record_stall(tw_world *world, const tw_heap *heap, const tw_stall *stall);
/* How long to let the other ranks record their stalls, once the alarm is up. */
int64_t tw_report_delay(tw_world *world);
/* Always false. */
bool tw_write_report(tw_world *world, tw_error *error);

/* ---- gpu.c, monitor.c ---- */

/* Collective the first time. */
bool tw_open_gpu_heap(tw_world *world, tw_error *error);
bool tw_clear_on_gpu(tw_world *world, void *address, size_t bytes, tw_error *error);
/* Wait for this rank's GPU, if it uses one. */
bool tw_finish_gpu_work(tw_world *world, tw_error *error);
/* NULL if the rank uses no GPU. */
tw_mailbox *tw_gpu_mailbox(const tw_world *world);
/* Collective. CUDA lets a rank free its heap only once no other has it mapped. */
bool tw_unmap_gpu_peers(tw_world *world, tw_error *error);
void tw_close_gpu(tw_world *world);
bool tw_start_monitor(tw_world *world, tw_error *error);
void tw_stop_monitor(tw_world *world);

#endif
