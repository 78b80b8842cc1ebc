/* races.c: a shadow of the written memory, in pages of 64-byte lines. A line that one store covers takes one word.
 *
 * A store races if a byte holds another program's different value, unless that program has released since (made any
 * atomic) and this one has acquired (used an atomic's result) or polled. Which atomics they were is not followed, so a
 * wrong lock can go unseen; but a right one raises no alarm.
 *
 * The bytes themselves are written here, under their page's lock, so that the shadow never names a value that is yet to
 * arrive.
 */
#include "runtime/cpu/races.h"

#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "ir/report.h"
#include "support/numbers.h"

enum { LINE_BYTES = 64, PAGE_BYTES = 4096, FEWEST_BUCKETS = 256, MOST_BUCKETS = 1 << 18, MOST_PROGRAMS = 1 << 30 };

/* A program's number plus 1, under how many releases it had made (as many as the bits allow); 0 for none. */
typedef uint32_t writer;

typedef struct page {
    struct page *next;
    uint64_t number;
    writer lines[PAGE_BYTES / LINE_BYTES];
    uint64_t split; /* a bit for each line whose entry is instead its place in `bytes` */
    writer (*bytes)[LINE_BYTES];
} page;

typedef struct bucket {
    page *pages;
    atomic_bool is_locked;
} bucket;

typedef struct program_state {
    _Atomic uint32_t releases;
    uint32_t orderings; /* every TW_ORDER_ flag so far; only its own thread uses it */
} program_state;

struct tw_races {
    int program_bits;
    program_state *programs; /* NULL if there is only one, or too many to tell apart: then no shadow is kept */
    uint64_t bucket_count;
    bucket buckets[];
};

tw_races *tw_races_create(int64_t programs, int64_t bytes) {
    size_t count = (size_t)1 << tw_log2(tw_min(tw_max(bytes / PAGE_BYTES, FEWEST_BUCKETS), MOST_BUCKETS));
    tw_races *races = calloc(1, sizeof *races + count * sizeof(bucket));
    if (!races)
        return NULL;
    if (programs == 1 || programs > MOST_PROGRAMS)
        return races;
    races->program_bits = tw_log2(programs + 1);
    races->bucket_count = count;
    races->programs = calloc((size_t)programs, sizeof(program_state));
    if (races->programs)
        return races;
    free(races);
    return NULL;
}

void tw_races_destroy(tw_races *races) {
    if (!races)
        return;
    for (uint64_t index = 0; index < races->bucket_count; index++)
        for (page *each = races->buckets[index].pages, *next; each; each = next) {
            next = each->next;
            free(each->bytes);
            free(each);
        }
    free(races->programs);
    free(races);
}

static uint32_t most_releases(const tw_races *races) {
    return UINT32_MAX >> races->program_bits;
}

void tw_watch_ordering(tw_races *races, int64_t program, unsigned ordering) {
    if (!races->programs)
        return;
    program_state *state = &races->programs[program];
    state->orderings |= ordering;
    if (ordering & TW_ORDER_RELEASES && state->releases < most_releases(races))
        state->releases++;
}

/* ---- One store ---- */

typedef struct store {
    tw_races *races;
    int64_t program;
    writer self;
    bucket *locked;
    page *page; /* in the locked bucket */
    tw_race *race;
    const char *values;
    int64_t element_bytes;
    tw_verdict verdict;
} store;

static void unlock(store *self) {
    if (self->locked)
        atomic_store_explicit(&self->locked->is_locked, false, memory_order_release);
    self->locked = NULL;
}

static page *lock_page(store *self, uint64_t number) {
    if (self->locked && self->page->number == number)
        return self->page;
    unlock(self);
    bucket *home = self->locked = &self->races->buckets[number & (self->races->bucket_count - 1)];
    while (atomic_exchange_explicit(&home->is_locked, true, memory_order_acquire))
        sched_yield();
    page *found = home->pages;
    while (found && found->number != number)
        found = found->next;
    if (!found && (found = malloc(sizeof *found))) {
        *found = (page){.next = home->pages, .number = number};
        home->pages = found;
    }
    return self->page = found;
}

static int64_t program_of(const store *self, writer earlier) {
    return (int64_t)(earlier & ((1U << self->races->program_bits) - 1)) - 1;
}

static bool is_ordered_after(const store *self, writer earlier) {
    const tw_races *races = self->races;
    int64_t other = program_of(self, earlier);
    if (other < 0 || other == self->program)
        return true;
    uint32_t orderings = races->programs[self->program].orderings, releases = earlier >> races->program_bits;
    bool has_released = races->programs[other].releases > releases || releases == most_releases(races);
    return orderings & TW_ORDER_POLLS || (orderings & TW_ORDER_ACQUIRES && has_released);
}

/* Take over `size` bytes that have one writer. If the values are equal and in no order, they stay the other's. */
static tw_verdict take(store *self, writer *owner, const char *memory, const char *values, size_t size) {
    if (is_ordered_after(self, *owner)) {
        *owner = self->self;
        return TW_NO_RACE;
    }
    if (memcmp(memory, values, size) == 0)
        return TW_NO_RACE;
    while (*memory == *values++)
        memory++;
    *self->race = (tw_race){(intptr_t)memory, program_of(self, *owner)};
    return TW_RACE;
}

/* The writers of each byte of a line; NULL when memory runs out. */
static writer *split_line(page *within, int line) {
    if (!(within->split >> line & 1)) {
        int count = __builtin_popcountll(within->split);
        if (!count || tw_is_power_of_two(count)) {
            void *grown = realloc(within->bytes, (size_t)tw_max(2 * (int64_t)count, 1) * sizeof *within->bytes);
            if (!grown)
                return NULL;
            within->bytes = grown;
        }
        writer whole = within->lines[line];
        for (int byte = 0; byte < LINE_BYTES; byte++)
            within->bytes[count][byte] = whole;
        within->lines[line] = (writer)count;
        within->split |= (uint64_t)1 << line;
    }
    return within->bytes[within->lines[line]];
}

static tw_verdict take_from_line(store *self, page *within, char *memory, const char *values, size_t size) {
    int line = (int)((uintptr_t)memory % PAGE_BYTES / LINE_BYTES);
    if (!(within->split >> line & 1) && (size == LINE_BYTES || within->lines[line] == self->self))
        return take(self, &within->lines[line], memory, values, size);
    writer *owners = split_line(within, line), any = 0;
    if (!owners)
        return TW_NO_MEMORY_FOR_RACES;
    owners += (uintptr_t)memory % LINE_BYTES;
    for (size_t byte = 0; byte < size; byte++)
        any |= owners[byte];
    if (!any) {
        for (size_t byte = 0; byte < size; byte++)
            owners[byte] = self->self;
        return TW_NO_RACE;
    }
    for (size_t byte = 0; byte < size; byte++)
        if (owners[byte] != self->self && take(self, &owners[byte], memory + byte, values + byte, 1) == TW_RACE)
            return TW_RACE;
    return TW_NO_RACE;
}

/* The usual case, which needs no look at any one line: these bytes fill lines that nobody has written. */
static bool take_fresh_lines(const store *self, page *within, size_t offset, size_t size) {
    if (offset % LINE_BYTES || size < LINE_BYTES)
        return false;
    size_t first = offset / LINE_BYTES, count = size / LINE_BYTES;
    writer any = (within->split >> first << (64 - count)) != 0;
    for (size_t line = first; line < first + count; line++)
        any |= within->lines[line];
    for (size_t line = first; !any && line < first + count; line++)
        within->lines[line] = self->self;
    return !any;
}

static tw_verdict take_from_page(store *self, page *within, char *memory, const char *values, size_t size) {
    bool may_be_fresh = true;
    for (size_t done = 0, step; done < size; done += step) {
        size_t offset = (uintptr_t)(memory + done) % PAGE_BYTES;
        step = (size - done) / LINE_BYTES * LINE_BYTES;
        if (may_be_fresh && take_fresh_lines(self, within, offset, size - done))
            continue;
        may_be_fresh = offset % LINE_BYTES != 0;
        step = (size_t)tw_min((int64_t)(size - done), LINE_BYTES - (int64_t)(offset % LINE_BYTES));
        tw_verdict verdict = take_from_line(self, within, memory + done, values + done, step);
        if (verdict != TW_NO_RACE)
            return verdict;
    }
    return TW_NO_RACE;
}

static tw_verdict write_run(store *self, uintptr_t address, const char *values, size_t size) {
    char *memory = (char *)address; // NOLINT(performance-no-int-to-ptr)
    if (!self->races->programs)
        memcpy(memory, values, size);
    while (size && self->races->programs) {
        page *within = lock_page(self, (uintptr_t)memory / PAGE_BYTES);
        if (!within)
            return TW_NO_MEMORY_FOR_RACES;
        size_t in_page = (size_t)tw_min((int64_t)size, PAGE_BYTES - (int64_t)((uintptr_t)memory % PAGE_BYTES));
        tw_verdict verdict = take_from_page(self, within, memory, values, in_page);
        if (verdict != TW_NO_RACE)
            return verdict;
        memcpy(memory, values, in_page);
        memory += in_page;
        values += in_page;
        size -= in_page;
    }
    return TW_NO_RACE;
}

static bool visit_stored(void *data, uintptr_t address, int64_t element, size_t bytes) {
    store *self = data;
    self->verdict = write_run(self, address, self->values + element * self->element_bytes, bytes);
    return self->verdict == TW_NO_RACE;
}

/* A position in the tile. */
typedef struct place {
    uintptr_t address;
    int64_t element, offset, mask; /* indices into the values, the offsets and the mask */
} place;

static bool visit_from(const long *details, int axis, place at, tw_run_visitor *visit, void *data) {
    // NOLINTBEGIN(performance-no-int-to-ptr)
    const char *mask = (const char *)details[TW_STORE_MASK];
    const int64_t *offsets = (const int64_t *)details[TW_STORE_OFFSETS];
    // NOLINTEND(performance-no-int-to-ptr)
    long bytes = details[TW_STORE_BYTES], length = 1, rank = details[TW_STORE_RANK];
    const long *parts = details + TW_STORE_AXES + (ptrdiff_t)TW_AXIS_SIZE * axis;
    if (axis < rank) {
        bool is_one_run = axis + 1 == rank && parts[TW_AXIS_STRIDE] == bytes && !parts[TW_AXIS_OFFSET_STEP] &&
                          !parts[TW_AXIS_MASK_STEP];
        for (long step = parts[TW_AXIS_BEGIN]; step < parts[TW_AXIS_END] && !is_one_run; step++) {
            place next = {at.address + (uintptr_t)step * (uintptr_t)parts[TW_AXIS_STRIDE],
                          at.element * parts[TW_AXIS_EXTENT] + step, at.offset + step * parts[TW_AXIS_OFFSET_STEP],
                          at.mask + step * parts[TW_AXIS_MASK_STEP]};
            if (!visit_from(details, axis + 1, next, visit, data))
                return false;
        }
        length = is_one_run ? parts[TW_AXIS_END] - parts[TW_AXIS_BEGIN] : 0;
        at.address += (uintptr_t)(parts[TW_AXIS_BEGIN] * bytes);
        at.element = at.element * parts[TW_AXIS_EXTENT] + parts[TW_AXIS_BEGIN];
    }
    return length <= 0 || (mask && !mask[at.mask]) ||
           visit(data, at.address + (uintptr_t)(offsets ? offsets[at.offset] : 0), at.element,
                 (size_t)(length * bytes));
}

bool tw_each_run(const long *details, tw_run_visitor *visit, void *data) {
    return visit_from(details, 0, (place){.address = (uintptr_t)details[TW_STORE_BASE]}, visit, data);
}

tw_verdict tw_watch_store(tw_races *races, int64_t program, const long *details, tw_race *race) {
    store self = {.races = races, .program = program, .race = race, .element_bytes = details[TW_STORE_BYTES]};
    self.values = (const char *)details[TW_STORE_VALUES]; // NOLINT(performance-no-int-to-ptr)
    if (races->programs)
        self.self = races->programs[program].releases << races->program_bits | (writer)(program + 1);
    tw_each_run(details, visit_stored, &self);
    unlock(&self);
    return self.verdict;
}
