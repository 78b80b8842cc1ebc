/* global_races.c: the recent accesses to each word of global memory, and their conflicts. See global_races.h.
 *
 * These conflicts are harmless, or else allowed by the language, and are not reported:
 *   - two strong accesses (atomic, volatile, .relaxed and so on);
 *   - a store of the value that is there already;
 *   - accesses of one block through different arguments;
 *   - two elements of one scatter.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "machine.h"

enum { WORD = 4, LINE_WORDS = 128, BUCKETS = 4096, CHUNK_BYTES = 1 << 16 };
enum { REMEMBERED_ACCESSES = 12 }; /* reads, and writes, of one word; to forget one can only hide a race */

typedef struct access {
    struct access *next; /* an earlier one */
    const block_record *block;
    const instruction *in;
    release_chain *chain;
    uint32_t time, lanes;
    uint32_t visit;         /* how many times its warp had reached the instruction */
    uint8_t agent;          /* see races.h */
    uint8_t bytes, changed; /* masks within the word */
    bool is_write : 1, is_strong : 1, is_bulk : 1;
} access;

typedef struct word {
    access *writes, *reads;
} word;

typedef struct line {
    struct line *next, *older; /* in its bucket, and among all */
    uint64_t number;
    word words[LINE_WORDS];
} line;

typedef struct chunk {
    struct chunk *next;
    size_t used;
    char bytes[CHUNK_BYTES];
} chunk;

typedef struct global_shadow {
    line *buckets[BUCKETS], *newest;
    chunk *chunks, *spare_chunks;
    access *spare_accesses;
    bool has_signals;
} global_shadow;

static global_shadow *shadow_of(const warp *warp) {
    launch *launch = warp->block->launch;
    if (!launch->global_shadow)
        launch->global_shadow = require(launch, calloc(1, sizeof *launch->global_shadow));
    return launch->global_shadow;
}

void *remember(warp *warp, size_t size) {
    global_shadow *s = shadow_of(warp);
    if (!s->chunks || s->chunks->used + size > CHUNK_BYTES) {
        chunk *added = s->spare_chunks ? s->spare_chunks : require(warp->block->launch, malloc(sizeof *added));
        s->spare_chunks = s->spare_chunks ? added->next : NULL;
        added->next = s->chunks;
        added->used = 0;
        s->chunks = added;
    }
    s->chunks->used += size;
    return memset(s->chunks->bytes + s->chunks->used - size, 0, size);
}

block_record *record_of(warp *warp) {
    block *block = warp->block;
    if (!block->record) {
        block->record = remember(warp, sizeof *block->record);
        block->record->cluster = block->number - block->rank;
    }
    return block->record;
}

static void forget_all(global_shadow *s) {
    for (; s->newest; s->newest = s->newest->older)
        s->buckets[s->newest->number % BUCKETS] = NULL;
    while (s->chunks) {
        chunk *freed = s->chunks;
        s->chunks = freed->next;
        freed->next = s->spare_chunks;
        s->spare_chunks = freed;
    }
    s->spare_accesses = NULL;
}

/* The accesses of blocks that ended without a signal can conflict with nothing. */
void note_block_end(launch *launch) {
    if (!launch->global_shadow || launch->global_shadow->has_signals)
        return;
    for (int slot = 0; slot < MAX_RESIDENT_BLOCKS && launch->blocks[slot]; slot++) {
        if (launch->blocks[slot]->is_running)
            return;
    }
    forget_all(launch->global_shadow);
}

void destroy_global_shadow(launch *launch) {
    global_shadow *s = launch->global_shadow;
    if (!s)
        return;
    forget_all(s);
    while (s->spare_chunks) {
        chunk *freed = s->spare_chunks;
        s->spare_chunks = freed->next;
        free(freed);
    }
    free(s);
}

static word *find_word(warp *warp, uint64_t address) {
    global_shadow *s = shadow_of(warp);
    uint64_t number = address / WORD / LINE_WORDS;
    line **bucket = &s->buckets[number % BUCKETS], *found = *bucket;
    while (found && found->number != number)
        found = found->next;
    if (!found) {
        found = remember(warp, sizeof *found);
        found->number = number;
        found->next = *bucket;
        found->older = s->newest;
        *bucket = s->newest = found;
    }
    return &found->words[address / WORD % LINE_WORDS];
}

/* Whether barriers, or the order of one thread's instructions, put `earlier` first. */
static bool follows(const warp *warp, const access *now, const access *earlier) {
    const shadow *s = warp->block->shadow;
    if (earlier->block != now->block)
        return false;
    if (earlier->agent != now->agent)
        return earlier->time <= history_of(s, now->agent)->seen[earlier->agent];
    return earlier->lanes == now->lanes || earlier->time <= last_convergence(s, now->agent);
}

static bool is_left_unordered(warp *warp, const access *now, const access *earlier) {
    uint64_t one = origins_of(warp, now->in), other = origins_of(warp, earlier->in);
    if ((one & ~FROM_MEMORY) && (other & ~FROM_MEMORY) && !(one & other & ~FROM_MEMORY))
        return true;
    /* A scatter is several instructions, each with loaded addresses, that run equally often. */
    return now->is_write && earlier->is_write && now->visit == earlier->visit &&
           (now->in == earlier->in || (one & other & FROM_MEMORY));
}

static bool must_be_ordered(warp *warp, const access *now, const access *earlier) {
    if (earlier->block == now->block)
        return !is_left_unordered(warp, now, earlier);
    bool is_poll = (now->is_strong && !now->is_write) || (earlier->is_strong && !earlier->is_write);
    return now->block->has_learnt && earlier->block->has_signalled && !is_poll && now->is_write != earlier->is_write &&
           now->block->cluster != earlier->block->cluster;
}

static _Noreturn void report(warp *warp, uint64_t address, const access *now, const access *earlier,
                             const char *missing, const char *whose) {
    char other[MESSAGE_BYTES] = "";
    describe_line(warp->block->launch->kernel->module, earlier->in->line, other);
    warp->line = now->in->line;
    fault(warp, LAUNCH_FAILED, "race on global address %#" PRIx64 ": %s with no %s after %s %s%s", address,
          now->is_write ? "written" : "read", missing, whose, earlier->is_write ? "write" : "read", other);
}

static void check_pair(warp *warp, uint64_t address, const access *now, const access *earlier) {
    moment then = {earlier->block, earlier->agent, earlier->time};
    bool is_near = earlier->block == now->block;
    if (now->is_strong && earlier->is_strong)
        return;
    if (!follows(warp, now, earlier) && must_be_ordered(warp, now, earlier) && !is_acquired(warp, then)) {
        if (!is_near)
            report(warp, address, now, earlier, "release and acquire", "another block's");
        report(warp, address, now, earlier, "barrier",
               earlier->agent == now->agent ? "another lane's" : "another warp's");
    }
    if (!now->is_bulk || now->is_write || earlier->is_bulk)
        return;
    bool is_fenced = is_near && then.time <= history_of(warp->block->shadow, now->agent)->fenced_global[then.agent];
    if (!is_fenced && must_be_ordered(warp, now, earlier) && !is_acquired_and_fenced(warp, then))
        report(warp, address, now, earlier, "fence.proxy.async", "an ordinary");
}

static void check_read(warp *warp, uint64_t address, const word *cell, const access *now) {
    unsigned unsettled = now->bytes;
    for (const access *write = cell->writes; write && unsettled; write = write->next) {
        if (write->changed & unsettled)
            check_pair(warp, address, now, write);
        /* A replica's store of the same value is as good as the first. */
        bool is_own = write->block == now->block && write->agent == now->agent && (write->lanes & now->lanes);
        if (!write->is_strong && !now->is_bulk && (is_own || follows(warp, now, write)))
            unsettled &= ~(unsigned)write->bytes;
    }
}

static void check_write(warp *warp, uint64_t address, const word *cell, const access *now) {
    for (int side = 0; side < 2; side++) {
        for (const access *earlier = side ? cell->reads : cell->writes; earlier; earlier = earlier->next) {
            if (earlier->bytes & now->changed)
                check_pair(warp, address, now, earlier);
        }
    }
}

/* Drops the accesses that `now` stands for from here on, and the oldest if there are too many. */
static void prune(warp *warp, access **list, const access *now) {
    global_shadow *s = shadow_of(warp);
    unsigned covered = now->is_write ? now->changed : now->bytes;
    for (int kept = 1; *list;) {
        access *earlier = *list;
        if (kept < REMEMBERED_ACCESSES &&
            ((earlier->bytes & ~covered) || (now->is_strong && !earlier->is_strong) || !follows(warp, now, earlier))) {
            list = &earlier->next;
            kept++;
            continue;
        }
        *list = earlier->next;
        earlier->next = s->spare_accesses;
        s->spare_accesses = earlier;
    }
}

static void record(warp *warp, access **list, const access *now) {
    access *head = *list;
    if (head && head->in == now->in && head->block == now->block && head->agent == now->agent &&
        head->time == now->time && head->visit == now->visit && head->bytes == now->bytes &&
        head->changed == now->changed && head->chain == now->chain) {
        head->lanes |= now->lanes;
        return;
    }
    prune(warp, list, now);
    global_shadow *s = shadow_of(warp);
    access *added = s->spare_accesses ? s->spare_accesses : remember(warp, sizeof *added);
    s->spare_accesses = added->next;
    *added = *now;
    added->next = *list;
    *list = added;
}

static access describe(warp *warp, const instruction *in, int agent, uint32_t lane) {
    const form *form = in->form;
    return (access){.block = record_of(warp),
                    .in = in,
                    .time = history_of(warp->block->shadow, agent)->seen[agent],
                    .lanes = 1U << lane,
                    .visit = warp->visits[in - warp->block->launch->kernel->code],
                    .agent = (uint8_t)agent,
                    .is_strong = is_strong(form),
                    .is_bulk = (form->opcode->flags & ASYNC_PROXY) != 0};
}

/* The bytes of the word at `at` that lie in [address, address + size). */
static uint8_t bytes_within(uint64_t at, uint64_t address, int size) {
    uint64_t first = at < address ? address - at : 0, end = address + (uint64_t)size - at;
    return (uint8_t)(((1U << (end < WORD ? end : WORD)) - 1) >> first << first);
}

#define EACH_WORD(at, address, size) \
    for (uint64_t at = (address) / WORD * WORD; at < (address) + (uint64_t)(size); at += WORD)

/* An atomic read learns of the value's writer, and meets the releases that the value carries. */
static void learn(warp *warp, const form *form, const word *cell) {
    for (const access *write = cell->writes; write; write = write->next)
        record_of(warp)->has_learnt |= write->is_strong && write->block != record_of(warp) && !form->has[VOLATILE];
    meet_chain(warp, form, cell->writes ? cell->writes->chain : NULL);
}

void note_global_read(warp *warp, const instruction *in, uint32_t lane, uint64_t address, int size) {
    if (!warp->block->shadow)
        return;
    access now = describe(warp, in, warp->index, lane);
    EACH_WORD (at, address, size) {
        word *cell = find_word(warp, at);
        now.bytes = bytes_within(at, address, size);
        check_read(warp, at, cell, &now);
        if (now.is_strong && !in->form->has[CV])
            learn(warp, in->form, cell);
        record(warp, &cell->reads, &now);
    }
}

void note_global_write(warp *warp, const instruction *in, uint32_t lane, uint64_t address, int size, const void *old,
                       const void *bytes) {
    if (!warp->block->shadow)
        return;
    const form *form = in->form;
    access now = describe(warp, in, warp->index, lane);
    now.is_write = true;
    bool is_update = form->opcode->flags & ATOMIC;
    EACH_WORD (at, address, size) {
        word *cell = find_word(warp, at);
        now.bytes = bytes_within(at, address, size);
        now.changed = 0;
        EACH_LANE (byte, now.bytes)
            now.changed |=
                (((const uint8_t *)old)[at + byte - address] != ((const uint8_t *)bytes)[at + byte - address]) << byte;
        if (is_update)
            check_read(warp, at, cell, &now);
        check_write(warp, at, cell, &now);
        if (is_update && in->operands[0].kind != ADDRESS)
            learn(warp, form, cell);
        if (now.is_strong) {
            now.chain = is_update && cell->writes ? cell->writes->chain : NULL;
            if (!form->has[CAS] || memcmp(old, bytes, (size_t)size) != 0)
                now.chain = extend_chain(warp, form, now.chain);
            record_of(warp)->has_signalled = shadow_of(warp)->has_signals = true;
        }
        prune(warp, &cell->reads, &now);
        record(warp, &cell->writes, &now);
    }
}

void begin_global_read(warp *warp, const instruction *in, uint32_t lane, uint64_t address, int size) {
    if (!warp->block->shadow || warp->index == VISITOR)
        return;
    access now = describe(warp, in, warp->index, lane);
    EACH_WORD (at, address, size) {
        now.bytes = bytes_within(at, address, size);
        check_read(warp, at, find_word(warp, at), &now);
    }
}

void end_global_read(warp *warp, const instruction *in, int agent, uint32_t lane, uint64_t address, int size) {
    if (!warp->block->shadow)
        return;
    access now = describe(warp, in, agent, lane);
    EACH_WORD (at, address, size) {
        now.bytes = bytes_within(at, address, size);
        record(warp, &find_word(warp, at)->reads, &now);
    }
}
