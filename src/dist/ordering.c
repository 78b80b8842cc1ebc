/* ordering.c: the checking mode's search for a read and a write, by two ranks of a node, that nothing orders.
 *
 * This is race detection by vector clocks. A rank's clock advances whenever one of its programs signals. Each program
 * knows, for each rank, a time before which all that rank's accesses are ordered before its own; signals and barriers
 * pass that knowledge on. A shadow of the heaps holds the last read and the last write of every 8 bytes, so the pair is
 * found whichever of the two comes second.
 *
 * Wherever order may come from something that we do not follow (an atomic, a polled flag, a signal that the host set,
 * an unchecked kernel), the program is taken to know everything so far. So races can go unseen, but none is invented.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dist/world.h"
#include "runtime/cpu/races.h"

enum { GRANULE = 8, MOST_SITES = 4096, SIGNAL_BITS = 14 };

typedef _Atomic uint32_t moment;

/* One access to the `bytes` of a granule, a bit for each. */
typedef union stamp {
    struct {
        uint32_t time;
        uint16_t site;
        uint8_t rank, bytes;
    };
    uint64_t word;
} stamp;

typedef struct site {
    int line;
    char file[252];
} site;

/* What the signals whose address has one hash have passed on. */
typedef struct signal_record {
    _Atomic uint64_t cell, value; /* of the last; after a sum, any value is explained */
    atomic_bool is_sum;
    moment known[TW_MAX_WORLD_SIZE];
} signal_record;

/* It follows the heaps in the node's segment, whose pages cost nothing until they are used. */
struct tw_shadow {
    signal_record signals[1 << SIGNAL_BITS];
    site sites[TW_MAX_WORLD_SIZE][MOST_SITES];
    atomic_int site_counts[TW_MAX_WORLD_SIZE];
    _Atomic uint64_t stamps[][2]; /* the last read and the last write of each granule of the mapping */
};

typedef struct program {
    bool knows_all;
    moment known[];
} program;

typedef struct watch {
    tw_peer_watch base;
    tw_world *world;
    bool trusts_host; /* the ranks' hosts may meet in ways of their own */
    int64_t program_count;
    program **programs; /* each is NULL until it has learnt something */
} watch;

static size_t heaps_bytes(const tw_world *world) {
    return world->stride * (size_t)world->size;
}

static size_t shadow_bytes(const tw_world *world) {
    return sizeof(tw_shadow) + 2 * heaps_bytes(world);
}

/* ---- Clocks ---- */

static void raise_to(moment *time, uint32_t least) {
    for (uint32_t seen = *time; seen < least && !atomic_compare_exchange_weak(time, &seen, least);)
        ;
}

static void merge(const tw_world *world, moment *into, const moment *from) {
    for (int rank = 0; rank < world->size; rank++)
        raise_to(&into[rank], from[rank]);
}

/* A time after all that the rank has done so far, and not after anything that it has yet to do. */
static uint32_t tick(const tw_world *world, int rank) {
    return ++tw_control_of(world, rank)->clock;
}

static void learn_everything(const tw_world *world, moment *known) {
    for (int rank = 0; rank < world->size; rank++)
        raise_to(&known[rank], tick(world, rank));
}

/* A meeting of the hosts can order only launches that have finished. */
static void learn_from_hosts(const watch *self, moment *known) {
    for (int rank = 0; self->trusts_host && rank < self->world->size; rank++)
        raise_to(&known[rank], tw_control_of(self->world, rank)->finished_at);
}

static void pass_on(const watch *self, const program *own, moment *known) {
    if (own && own->knows_all)
        learn_everything(self->world, known);
    else if (own)
        merge(self->world, known, own->known);
}

void tw_order_arrival(tw_world *world, int barrier) {
    world->control->arrived_at[barrier] = tick(world, world->rank);
}

void tw_order_departure(tw_world *world, int barrier) {
    for (int rank = 0; rank < world->size; rank++)
        raise_to(&world->known[rank], tw_control_of(world, rank)->arrived_at[barrier]);
}

/* ---- Accesses ---- */

typedef struct event {
    watch *watch;
    program **own;
    const tw_cpu_report *report;
    bool writes;
    int site; /* -1 until it is needed */
    tw_fault *finding;
} event;

/* The last site stands for all that find no room. */
static int number_site(tw_world *world, const tw_cpu_report *report) {
    site *sites = world->shadow->sites[world->rank];
    atomic_int *count = &world->shadow->site_counts[world->rank];
    for (int index = *count - 1; index >= 0; index--)
        if (sites[index].line == report->line && !strncmp(sites[index].file, report->file, sizeof sites->file - 1))
            return index;
    pthread_mutex_lock(&world->lock);
    int index = *count;
    if (index < MOST_SITES - 1) {
        sites[index].line = report->line;
        snprintf(sites[index].file, sizeof sites->file, "%s", report->file);
        ++*count;
    }
    pthread_mutex_unlock(&world->lock);
    return index;
}

static bool is_ordered_after(const event *self, stamp earlier) {
    const tw_world *world = self->watch->world;
    const program *own = *self->own;
    return earlier.rank == world->rank || world->known[earlier.rank] > earlier.time ||
           (own && (own->knows_all || own->known[earlier.rank] > earlier.time));
}

static void describe(const event *self, size_t offset, stamp other) {
    const tw_world *world = self->watch->world;
    const site *where = &world->shadow->sites[other.rank][other.site];
    tw_fault *finding = self->finding;
    finding->kind = TW_FAULT_PEERS;
    finding->details[0] = (int64_t)(world->mapping + offset);
    finding->details[1] = (int64_t)((char *)world->control + offset % world->stride);
    finding->details[2] = (int64_t)(offset / world->stride);
    snprintf(finding->text, sizeof finding->text, "rank %d %s it here, and rank %d %s it at %s:%d", world->rank,
             self->writes ? "writes" : "reads", other.rank, self->writes ? "reads" : "writes", where->file,
             where->line);
}

/* Each side records its own access before it looks for the other's, so of two at once at least one sees the other. */
static bool touch(void *data, uintptr_t address, int64_t element, size_t bytes) {
    (void)element;
    event *self = data;
    tw_world *world = self->watch->world;
    size_t first = address - (uintptr_t)world->mapping, end = first + bytes;
    if (first >= heaps_bytes(world) || bytes > heaps_bytes(world) - first)
        return true;
    self->site = self->site < 0 ? number_site(world, self->report) : self->site;
    stamp now = {{world->control->clock, (uint16_t)self->site, (uint8_t)world->rank, 0}};
    for (size_t at = first, next; at < end; at = next) {
        next = (size_t)tw_min((int64_t)((at / GRANULE + 1) * GRANULE), (int64_t)end);
        _Atomic uint64_t *pair = world->shadow->stamps[at / GRANULE];
        unsigned touched = ((1U << (next - at)) - 1) << at % GRANULE;
        stamp last = {.word = pair[self->writes]};
        bool is_same = last.time == now.time && last.site == now.site && last.rank == now.rank;
        now.bytes = (uint8_t)(touched | (is_same ? last.bytes : 0));
        if (now.word != last.word)
            pair[self->writes] = now.word;
        stamp other = {.word = pair[!self->writes]};
        if (other.bytes & touched && !is_ordered_after(self, other)) {
            describe(self, at / GRANULE * GRANULE + (size_t)__builtin_ctz(other.bytes & touched), other);
            return false;
        }
    }
    return true;
}

/* ---- Signals ---- */

static uintptr_t on_rank(const tw_world *world, long address, long rank) {
    bool is_named = rank >= 0 && rank < world->size;
    return (uintptr_t)(address + (is_named ? world->heaps[TW_BACKEND_CPU].table[TW_WORLD_DISTANCES + rank] : 0));
}

/* The same in every process for a cell in the heaps. */
static uint64_t name_of_cell(const tw_world *world, uintptr_t address) {
    uint64_t offset = address - (uintptr_t)world->mapping;
    return offset < heaps_bytes(world) ? offset : address | (uint64_t)1 << 63;
}

static signal_record *record_of(const tw_world *world, uint64_t cell) {
    return &world->shadow->signals[cell * 0x9e3779b97f4a7c15U >> (64 - SIGNAL_BITS)];
}

/* Whether a kernel's store or put has written the cell since its last signal. */
static bool is_stored(const tw_world *world, uint64_t cell) {
    return cell < heaps_bytes(world) && world->shadow->stamps[cell / GRANULE][true];
}

static void release(const event *self, uintptr_t address, uint64_t value, bool is_sum) {
    tw_world *world = self->watch->world;
    uint64_t cell = name_of_cell(world, address);
    signal_record *record = record_of(world, cell);
    if (is_stored(world, cell) && !is_sum)
        world->shadow->stamps[cell / GRANULE][true] = 0;
    pass_on(self->watch, *self->own, record->known);
    merge(world, record->known, world->known);
    raise_to(&record->known[world->rank], tick(world, world->rank));
    record->cell = cell;
    record->value = value;
    record->is_sum = is_sum;
}

static program *learner(const event *self) {
    if (!*self->own)
        *self->own = calloc(1, sizeof(program) + (size_t)self->watch->world->size * sizeof(moment));
    return *self->own;
}

static void acquire(const event *self, uintptr_t address, uint64_t seen) {
    tw_world *world = self->watch->world;
    uint64_t cell = name_of_cell(world, address);
    const signal_record *record = record_of(world, cell);
    moment *known = learner(self) ? (*self->own)->known : world->known;
    merge(world, known, record->known);
    learn_from_hosts(self->watch, known);
    if (record->cell != cell || (!record->is_sum && record->value != seen) || is_stored(world, cell))
        learn_everything(world, known);
}

static bool copy(event *self, uintptr_t to, uintptr_t from, size_t bytes) {
    if (to == from || !touch(self, from, 0, bytes))
        return to == from;
    self->writes = true;
    return touch(self, to, 0, bytes);
}

static bool follow_service(event *self, const long *details) {
    const tw_world *world = self->watch->world;
    const long *operands = details + TW_SERVICE_OPERANDS;
    long service = details[TW_SERVICE_KIND], rank = details[TW_SERVICE_RANK];
    switch (service) {
    case TW_SERVICE_PUT: return copy(self, on_rank(world, operands[0], rank), operands[1], operands[2]);
    case TW_SERVICE_GET: return copy(self, operands[0], on_rank(world, operands[1], rank), operands[2]);
    case TW_SERVICE_WAIT: acquire(self, operands[0], operands[1]); break;
    case TW_SERVICE_SET:
    case TW_SERVICE_ADD:
        release(self, on_rank(world, operands[0], rank), operands[1], service == TW_SERVICE_ADD);
        break;
    default: pass_on(self->watch, *self->own, self->watch->world->known); /* a barrier; tw_meet does the rest */
    }
    return true;
}

/* ---- A launch ---- */

static bool see(tw_peer_watch *base, int64_t number, const tw_cpu_report *report, tw_fault *finding) {
    watch *owner = (watch *)base;
    long kind = report->words[0];
    event self = {owner, &owner->programs[number], report, kind == TW_EVENT_STORE, -1, finding};
    if (kind == TW_EVENT_SERVICE)
        return follow_service(&self, report->words + 1);
    if (kind != TW_EVENT_ORDER)
        return tw_each_run(report->words + 1, touch, &self);
    if (report->words[1] & TW_ORDER_LEARNS && learner(&self))
        (*self.own)->knows_all = true;
    return true;
}

static void finish(tw_peer_watch *base) {
    watch *self = (watch *)base;
    tw_world *world = self->world;
    for (int64_t number = 0; number < self->program_count; number++) {
        pass_on(self, self->programs[number], world->known);
        free(self->programs[number]);
    }
    raise_to(&world->control->finished_at, tick(world, world->rank));
    free((void *)self->programs);
    free(self);
}

static bool map_shadow(tw_world *world) {
    pthread_mutex_lock(&world->lock);
    if (!world->shadow && ftruncate(world->segment, (off_t)(heaps_bytes(world) + shadow_bytes(world))) == 0) {
        void *shadow = mmap(NULL, shadow_bytes(world), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
                            world->segment, (off_t)heaps_bytes(world));
        world->shadow = shadow == MAP_FAILED ? NULL : shadow;
        if (world->shadow)
            madvise(shadow, shadow_bytes(world), MADV_DONTDUMP);
    }
    pthread_mutex_unlock(&world->lock);
    return world->shadow;
}

void tw_unmap_shadow(tw_world *world) {
    if (world->shadow)
        munmap(world->shadow, shadow_bytes(world));
}

bool tw_watch_peers(tw_world *world, unsigned needs, int64_t programs, tw_peer_watch **result) {
    if (world->size == 1 || tw_spans_nodes(world))
        return true;
    watch *self = map_shadow(world) ? malloc(sizeof *self) : NULL;
    program **list = self ? (program **)calloc((size_t)programs, sizeof *list) : NULL;
    if (!list) {
        free(self);
        return false;
    }
    bool trusts_host = world->may_meet_elsewhere ? world->may_meet_elsewhere() : world->mpi != NULL;
    *self = (watch){{see, finish}, world, trusts_host, programs, list};
    tw_control_of(world, 0)->is_checked = true;
    learn_from_hosts(self, world->known);
    if (atomic_exchange(&world->unwatched_waits, needs & TW_WAITS ? -1 : 0) > 0)
        learn_everything(world, world->known);
    *result = &self->base;
    return true;
}
