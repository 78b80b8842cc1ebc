/* machine.h: the state of a launch, and what instructions use to reach it. */
#ifndef EMULATOR_MACHINE_H
#define EMULATOR_MACHINE_H

#include "global_races.h"
#include "numbers.h"
#include "program.h"
#include "races.h"

enum { MULTIPROCESSORS = 4, REGISTERS_PER_MULTIPROCESSOR = 65536, NAMED_BARRIERS = 16 };
enum { MAX_RESIDENT_BLOCKS = 64, KNOWN_PAGES = 1024, REMEMBERED_POLLS = 8, TRACED_STORES = 1 << 14 };

/* As the driver numbers them. */
typedef enum status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_DEVICE = 101,
    INVALID_PTX = 218,
    NOT_FOUND = 500,
    ILLEGAL_ADDRESS = 700,
    OUT_OF_RESOURCES = 701,
    LAUNCH_TIMEOUT = 702,
    ASSERTION_FAILED = 710,
    ILLEGAL_INSTRUCTION = 715,
    MISALIGNED_ADDRESS = 716,
    LAUNCH_FAILED = 719
} status;

/* A generic address carries its space in the top byte, which is zero in every host address. */
static inline uint64_t window_of(space space) {
    return space > GLOBAL ? (uint64_t)space << 56 : 0;
}

#define EACH_LANE(lane, lanes)                                                                                  \
    for (uint32_t lane##_left = (lanes), lane; lane##_left && (lane = (uint32_t)__builtin_ctz(lane##_left), 1); \
         lane##_left &= lane##_left - 1)

#define QUEUE(type)          \
    struct {                 \
        type *items;         \
        int count, capacity; \
    }
/* Appends an item and gives its address. */
#define APPEND(warp, queue)                                                                                   \
    ((queue).items = make_room(warp, (queue).items, (queue).count, &(queue).capacity, sizeof *(queue).items), \
     &(queue).items[(queue).count++])

typedef struct register_state {
    uint32_t written_in;   /* the warp's `fence_period` at the last write, or 0 if there has been none */
    uint16_t accumulating; /* how many unfinished wgmma write it */
    uint16_t feeding;      /* and how many read it */
} register_state;

/* Lanes that are at the same instruction. */
typedef struct path {
    int position;
    uint32_t lanes;
    bool is_waiting;
} path;

typedef struct thread_copy {
    uint64_t from;
    uint32_t to;
    int size, source_size; /* a size of 0 is an arrival on the mbarrier at `to` */
    int group;
    const instruction *in;
} thread_copy;

typedef struct warp {
    struct block *block;
    int index;
    uint32_t live;    /* lanes that have not exited */
    uint32_t running; /* the current path's lanes, whether or not the guard holds */
    path paths[LANES];
    int path_count;
    int line;
    uint64_t (*registers)[LANES];
    register_state *states;
    uint32_t *visits; /* how often it has reached each instruction */
    uint64_t discarded[LANES];
    uint8_t *local;
    uint32_t carries;
    uint64_t polls[REMEMBERED_POLLS];
    enum { OUTSIDE_BARRIER, AT_BARRIER, RELEASED } barrier_state;
    uint32_t barrier_result;
    QUEUE(thread_copy) copies[LANES];
    int copy_groups[LANES], bulk_groups[LANES]; /* how many each thread has committed */
    uint32_t fence_period;                      /* 1, and one more for each wgmma.fence */
    int products_issued, products_awaited;
    const instruction *last_product;
    QUEUE(int) product_groups; /* `products_issued` at each commit */
    int register_allowance, cluster_arrivals;
    synchronisation synchronisation;
} warp;

typedef struct named_barrier {
    int expected; /* threads, or 0 for all */
    uint32_t arrived, waiting;
    int voters, votes;
    history history;
} named_barrier;

typedef struct mbarrier {
    uint32_t address;
    int expected, pending, bytes;
    uint64_t phase;
    history arriving, completed;
} mbarrier;

typedef struct warpgroup {
    QUEUE(struct product) products; /* the unfinished ones */
    int finished;
} warpgroup;

typedef struct block {
    struct launch *launch;
    bool is_running;
    uint64_t number;
    unsigned index[3];
    warp warps[MAX_WARPS];
    warpgroup warpgroups[MAX_WARPS / 4];
    uint8_t *shared; /* indexed by shared address */
    shadow *shadow;
    block_record *record;
    named_barrier barriers[NAMED_BARRIERS];
    QUEUE(mbarrier) mbarriers;
    QUEUE(struct bulk_copy) bulk_copies;
    int spare_registers;
    unsigned rank;
    struct block *partner; /* in a cluster of two */
    warp visitor;
    history cluster_history;
} block;

/* Memory from cuMemAlloc, whose bounds are known. Any other host memory may be used too. */
typedef struct buffer {
    struct buffer *next;
    uint64_t start, size;
} buffer;
enum { BUFFER_MARGIN = 4096 };

typedef struct launch {
    const kernel *kernel;
    unsigned grid[3], block_shape[3];
    int threads, warp_count;
    uint32_t dynamic_shared_bytes, shared_end;
    const uint8_t *parameters;
    const buffer *buffers;
    uint64_t random;
    double seconds;
    bool finds_races;

    block *blocks[MAX_RESIDENT_BLOCKS];
    const buffer *last_buffer;
    uint64_t known_pages[2][KNOWN_PAGES]; /* readable, writable */
    int probe[2];
    uint64_t events; /* counts whatever could end another warp's wait */
    uint64_t spins;  /* polls that saw nothing new, since global memory last changed or a warp last exited */
    bool saw_spin;
    uint64_t deadline;

    uint64_t *executed; /* threads, for each instruction */
    uint64_t overlapped_trips;
    QUEUE(uint64_t) stores;

    struct global_shadow *global_shadow;
    uint64_t *origins; /* of each register, once a conflict has asked */
    release_chain *system_releases;
    QUEUE(release_chain *) unvisited;
    uint64_t searches;

    status status;
    failure failure;
} launch;

/* schedule.c. The caller fills in the launch down to `finds_races`, and zeroes the rest. */
status run_launch(launch *launch);
uint64_t nanoseconds_now(void);
_Noreturn void fault(warp *warp, status status, const char *format, ...) PRINTF_LIKE(3);
/* Ends the launch if `allocated` is NULL. */
void *require(launch *launch, void *allocated);
void *make_room(warp *warp, void *items, int count, int *capacity, size_t size);
/* YIELD if this read of memory that others write saw what it saw last time. */
outcome note_poll(warp *warp, uint64_t signature);
void note_global_change(launch *launch);

/* counts.c */
void add_counts(const launch *launch);

/* registers.c */
const uint64_t *unusual_source(warp *warp, const operand *from);
uint64_t *unusual_destination(warp *warp, const operand *to);
/* A list's item; anything else is a list of one. */
const operand *item(warp *warp, const operand *list, int index);
uint32_t true_lanes(warp *warp, const operand *predicate);
void set_lanes(warp *warp, const operand *to, uint32_t lanes, uint64_t value);
/* An operand that must be the same in all these lanes. */
uint64_t uniform(warp *warp, const operand *from, uint32_t lanes, int bits);

static inline const uint64_t *source(warp *warp, const operand *from) {
    if (from->kind == CONSTANT)
        return from->row;
    if (from->kind == REGISTER && warp->states[from->index].written_in && !warp->states[from->index].accumulating)
        return warp->registers[from->index];
    return unusual_source(warp, from);
}

static inline uint64_t *destination(warp *warp, const operand *to) {
    if (to->kind == REGISTER) {
        const register_state *state = &warp->states[to->index];
        if (state->written_in == warp->fence_period && !state->accumulating && !state->feeding)
            return warp->registers[to->index];
    }
    return unusual_destination(warp, to);
}

/* address.c. All of these fault rather than return something unusable. */
/* The generic address that each lane names with an operand in brackets. */
void find_addresses(warp *warp, const operand *address, space space, uint32_t lanes, uint64_t result[LANES]);
space space_of(uint64_t address);
uint8_t *reach_global(warp *warp, uint64_t address, int size, bool is_write);
/* Returns the address within shared memory. */
uint32_t reach_shared(warp *warp, uint64_t address, int size, int alignment);
uint8_t *reach(warp *warp, uint32_t lane, uint64_t address, int size, int alignment, bool is_write);

/* memory.c: the new value of an element after an atomic operation. */
uint64_t combine_atomically(warp *warp, const form *form, type type, uint64_t old, uint64_t value, bool is_global);

/* call.c */
handler run_call;

/* cluster.c: the warp as which `from` acts on a block of its cluster. `address` becomes one within that block. */
warp *visit_rank(warp *from, unsigned rank);
warp *visit_address(warp *from, uint64_t *address);

/* barrier.c */
mbarrier *find_mbarrier(warp *warp, uint32_t address);
/* Also checks that the lane is ordered after the mbarrier's initialisation. */
mbarrier *use_mbarrier(warp *warp, uint32_t lane, uint64_t generic);
/* Counts arrivals and bytes (negative when they land), publishing what `agent` has done. */
void update_mbarrier(warp *warp, mbarrier *barrier, int agent, int arrivals, int bytes);
void release_full_barriers(block *block);

/* copy.c and bulk.c: finish one more piece of the work that this mbarrier tracks, if there is any. */
bool finish_thread_copies_for(block *block, uint32_t barrier);
bool finish_bulk_copy_for(warp *warp, uint32_t barrier);
void retire_bulk_copies(block *block);
void discard_bulk_copies(block *block);

/* warpgroup.c: the warp goes round the loop from `first` to `branch`, with a wgmma of that loop in flight. */
void note_overlapped_trip(warp *warp, const instruction *first, const instruction *branch);

/* matrix.c: the fragments that mma and wgmma share. Matrices are row-major. */
enum { MAX_DEPTH = 32, MAX_COLUMNS = 256 };
double decode_element(uint64_t bits, type type);
void gather_left(const uint64_t *const registers[], type type, int rows, int depth, double *matrix);
/* Adds left x right to the accumulators in `from` (to zero if that is NULL), leaving the sums in `to`. */
void accumulate_product(const form *form, int rows, const double *left, const double *right,
                        const uint64_t *const from[], uint64_t *const to[]);

/* The XOR that bulk copies and wgmma apply to a shared address; `span` is 16 (none), 32, 64 or 128 bytes. */
static inline uint32_t swizzle(uint32_t address, uint32_t span) {
    return address ^ (address >> 7 & (span / 16 - 1)) << 4;
}

#endif
