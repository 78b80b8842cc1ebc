/* races.c: vector clocks over shared memory. See races.h. */
#include <stdlib.h>

#include "machine.h"

typedef struct cell {
    uint64_t writers, readers; /* sets of agents */
    uint32_t lanes;            /* of the writers */
    uint32_t generic_readers;  /* the warps that read it through the generic proxy */
    uint32_t reading_lanes;    /* of the latest of those, since they last met */
    int write_line, read_line;
    uint16_t reads_in_flight;
    uint8_t writes_in_flight;
    bool needs_fence : 1; /* written through the generic proxy */
    bool is_atomic : 1, is_mbarrier : 1;
} cell;

struct shadow {
    uint32_t bytes;
    cell *cells;
    uint32_t *write_times, *read_times; /* [agent][address]; valid only for the agents that a cell lists */
    history agents[AGENTS];
    uint32_t converged_at[AGENTS];
    uint32_t active_lanes[AGENTS]; /* those with an access of their own since then */
    uint32_t silent_lanes[AGENTS]; /* those for which the next publication does not speak */
};

shadow *create_shadow(uint32_t bytes) {
    shadow *s = calloc(1, sizeof *s);
    if (!s)
        return NULL;
    s->bytes = bytes;
    s->cells = malloc(bytes * sizeof *s->cells);
    s->write_times = malloc((size_t)AGENTS * bytes * sizeof *s->write_times);
    s->read_times = malloc((size_t)AGENTS * bytes * sizeof *s->read_times);
    if (s->cells && s->write_times && s->read_times)
        return s;
    destroy_shadow(s);
    return NULL;
}

void reset_shadow(shadow *s) {
    if (!s)
        return;
    memset(s->cells, 0, s->bytes * sizeof *s->cells);
    memset(s->agents, 0, sizeof s->agents);
    memset(s->converged_at, 0, sizeof s->converged_at);
    memset(s->active_lanes, 0, sizeof s->active_lanes);
    for (int agent = 0; agent < AGENTS; agent++)
        s->agents[agent].seen[agent] = 1;
}

void destroy_shadow(shadow *s) {
    if (!s)
        return;
    free(s->cells);
    free(s->write_times);
    free(s->read_times);
    free(s);
}

static void join_clock(uint32_t *to, const uint32_t *from) {
    for (int i = 0; i < AGENTS; i++)
        to[i] = from[i] > to[i] ? from[i] : to[i];
}

static void join(history *to, const history *from) {
    join_clock(to->seen, from->seen);
    join_clock(to->fenced, from->fenced);
    join_clock(to->fenced_global, from->fenced_global);
    join_clock(to->abroad, from->abroad);
}

void observe_partner(shadow *s, int agent, const history *from) {
    if (!s)
        return;
    join_clock(s->agents[agent].seen, from->abroad);
    join_clock(s->agents[agent].abroad, from->seen);
}

void note_visit(shadow *home, int agent, shadow *partner) {
    if (!home)
        return;
    history *visitor = &partner->agents[VISITOR];
    *visitor = (history){.seen[VISITOR] = visitor->seen[VISITOR]};
    observe_partner(partner, VISITOR, &home->agents[agent]);
    home->agents[agent].seen[agent]++;
}

const history *history_of(const shadow *s, int agent) {
    return &s->agents[agent];
}

uint32_t last_convergence(const shadow *s, int warp) {
    return s->converged_at[warp];
}

void speak_for_warp(shadow *s, int warp, uint32_t lanes) {
    if (s)
        s->silent_lanes[warp] = ~lanes;
}

void publish(shadow *s, int agent, history *to) {
    if (!s)
        return;
    uint32_t known = to->seen[agent];
    join(to, &s->agents[agent]);
    if (s->active_lanes[agent] & s->silent_lanes[agent])
        to->seen[agent] = known > s->converged_at[agent] ? known : s->converged_at[agent];
    s->agents[agent].seen[agent]++;
}

void observe(shadow *s, int agent, const history *from) {
    if (s)
        join(&s->agents[agent], from);
}

void observe_agent(shadow *s, int agent, int other) {
    if (s)
        publish(s, other, &s->agents[agent]);
}

void note_convergence(shadow *s, int warp) {
    if (!s)
        return;
    s->converged_at[warp] = s->agents[warp].seen[warp]++;
    s->active_lanes[warp] = 0;
}

void note_proxy_fence(shadow *s, int warp, bool on_shared, bool on_global) {
    if (!s)
        return;
    history *own = &s->agents[warp];
    if (on_shared)
        memcpy(own->fenced, own->seen, sizeof own->fenced);
    if (on_global)
        memcpy(own->fenced_global, own->seen, sizeof own->fenced_global);
    own->seen[warp]++;
}

static _Noreturn void report(warp *warp, uint32_t address, const char *what, int other_line) {
    char other[MESSAGE_BYTES] = "";
    describe_line(warp->block->launch->kernel->module, other_line, other);
    fault(warp, LAUNCH_FAILED, "race on shared address %u: %s%s", address, what, other);
}

/* Which of `agents` did their access no later than `clock` says. */
static inline uint64_t ordered(const shadow *s, uint64_t agents, const uint32_t *times, uint32_t address,
                               const uint32_t *clock) {
    uint64_t result = 0;
    for (; agents; agents &= agents - 1) {
        int agent = __builtin_ctzll(agents);
        result |= (uint64_t)(times[(size_t)agent * s->bytes + address] <= clock[agent]) << agent;
    }
    return result;
}

static inline void check_readable(warp *warp, const shadow *s, uint32_t address) {
    const cell *c = &s->cells[address];
    if (c->writes_in_flight)
        report(warp, address, "read while an asynchronous copy to it is unfinished", c->write_line);
    if (c->writers && !ordered(s, c->writers, s->write_times, address, s->agents[warp->index].seen))
        report(warp, address, "read with no barrier after another warp's write", c->write_line);
}

static inline bool follows_writers(const warp *warp, const shadow *s, uint32_t address) {
    uint64_t writers = s->cells[address].writers;
    return ordered(s, writers, s->write_times, address, s->agents[warp->index].seen) == writers;
}

static inline void check_unread(warp *warp, const shadow *s, uint32_t address) {
    const cell *c = &s->cells[address];
    if (c->is_mbarrier)
        report(warp, address, "written with no mbarrier.inval after an mbarrier was made there", c->write_line);
    if (c->reads_in_flight)
        report(warp, address, "written while an asynchronous read of it is unfinished", c->read_line);
    if (ordered(s, c->readers, s->read_times, address, s->agents[warp->index].seen) != c->readers)
        report(warp, address, "written with no barrier after another warp's read", c->read_line);
}

static inline void record_read(shadow *s, int agent, uint32_t address) {
    s->cells[address].readers |= (uint64_t)1 << agent;
    s->read_times[(size_t)agent * s->bytes + address] = s->agents[agent].seen[agent];
}

static inline void record_write(shadow *s, int agent, uint32_t lanes, uint32_t address) {
    s->cells[address].writers |= (uint64_t)1 << agent;
    s->cells[address].lanes |= lanes;
    s->write_times[(size_t)agent * s->bytes + address] = s->agents[agent].seen[agent];
}

/* Whether only this warp wrote the byte, and its lanes have not met since. */
static inline bool is_private(const warp *warp, const shadow *s, uint32_t address) {
    return s->cells[address].writers == (uint64_t)1 << warp->index &&
           s->write_times[(size_t)warp->index * s->bytes + address] > s->converged_at[warp->index];
}

/* The lanes of this warp that have read the byte since they last met. */
static inline uint32_t recent_readers(const warp *warp, const shadow *s, uint32_t address) {
    bool is_recent = s->cells[address].readers == (uint64_t)1 << warp->index &&
                     s->read_times[(size_t)warp->index * s->bytes + address] > s->converged_at[warp->index];
    return is_recent ? s->cells[address].reading_lanes : 0;
}

static inline void check_visible(warp *warp, const shadow *s, uint32_t lanes, uint32_t address) {
    check_readable(warp, s, address);
    if (!(s->cells[address].lanes & lanes) && is_private(warp, s, address))
        report(warp, address, "read with no bar.warp.sync after another lane's write", s->cells[address].write_line);
}

/* The lanes that act alone. Those of ldmatrix and stmatrix wait for each other. */
static uint32_t note_lanes(const warp *warp, shadow *s, uint32_t lanes) {
    uint32_t alone = lanes == ALL_LANES ? 0 : lanes;
    if (s)
        s->active_lanes[warp->index] |= alone;
    return alone;
}

void set_mbarrier(shadow *s, uint32_t address, bool is_live) {
    for (uint32_t end = address + sizeof(uint64_t); s && address < end; address++)
        s->cells[address].is_mbarrier = is_live;
}

void note_mbarrier_use(warp *warp, uint32_t lane, uint32_t address) {
    shadow *s = warp->block->shadow;
    if (!s)
        return;
    check_visible(warp, s, 1U << lane, address);
    record_read(s, warp->index, address);
    s->cells[address].read_line = warp->line;
}

void note_read(warp *warp, uint32_t lanes, uint32_t address, int size) {
    shadow *s = warp->block->shadow;
    uint32_t alone = note_lanes(warp, s, lanes);
    for (uint32_t end = address + (uint32_t)size; s && address < end; address++) {
        cell *c = &s->cells[address];
        check_visible(warp, s, lanes, address);
        c->reading_lanes = recent_readers(warp, s, address) | alone;
        c->generic_readers |= 1U << warp->index;
        record_read(s, warp->index, address);
        c->read_line = warp->line;
    }
}

void note_write(warp *warp, uint32_t lanes, uint32_t address, int size, const uint8_t *bytes) {
    shadow *s = warp->block->shadow;
    note_lanes(warp, s, lanes);
    for (uint32_t end = address + (uint32_t)size; s && address < end; address++) {
        cell *c = &s->cells[address];
        bool is_same = *bytes++ == warp->block->shared[address], is_ordered = follows_writers(warp, s, address);
        if (c->writes_in_flight)
            report(warp, address, "written while an asynchronous copy to it is unfinished", c->write_line);
        if (!is_ordered && !is_same)
            report(warp, address, "written with no barrier after another warp's write", c->write_line);
        if (!is_same && (recent_readers(warp, s, address) & ~lanes))
            report(warp, address, "written with no bar.warp.sync after another lane's read", c->read_line);
        if (is_ordered) {
            check_unread(warp, s, address);
            *c = (cell){.lanes = is_same && is_private(warp, s, address) ? c->lanes : 0};
        }
        c->write_line = warp->line;
        c->needs_fence = true;
        record_write(s, warp->index, lanes, address);
    }
}

void note_atomic(warp *warp, uint32_t address, int size) {
    shadow *s = warp->block->shadow;
    for (uint32_t end = address + (uint32_t)size; s && address < end; address++) {
        cell *c = &s->cells[address];
        check_unread(warp, s, address);
        if (!c->is_atomic) {
            check_readable(warp, s, address);
            *c = (cell){.is_atomic = true, .needs_fence = true};
        }
        c->write_line = warp->line;
        record_write(s, warp->index, ALL_LANES, address);
    }
}

void begin_read(warp *warp, uint32_t address, int size) {
    shadow *s = warp->block->shadow;
    for (uint32_t end = address + (uint32_t)size; s && address < end; address++) {
        cell *c = &s->cells[address];
        check_readable(warp, s, address);
        if (c->needs_fence && !ordered(s, c->writers, s->write_times, address, s->agents[warp->index].fenced))
            report(warp, address, "read asynchronously with no fence.proxy.async after its write", c->write_line);
        c->reads_in_flight++;
        c->read_line = warp->line;
    }
}

void end_read(warp *warp, int agent, uint32_t address, int size) {
    shadow *s = warp->block->shadow;
    for (uint32_t end = address + (uint32_t)size; s && address < end; address++) {
        s->cells[address].reads_in_flight--;
        record_read(s, agent, address);
    }
}

/* Whether the async proxy may overwrite what the generic proxy has read or written. */
static inline void check_fenced(warp *warp, const shadow *s, uint32_t address) {
    const cell *c = &s->cells[address];
    const uint32_t *fenced = s->agents[warp->index].fenced;
    if (ordered(s, c->generic_readers, s->read_times, address, fenced) != c->generic_readers)
        report(warp, address, "written by TMA with no fence.proxy.async after an ordinary read", c->read_line);
    if (c->needs_fence && ordered(s, c->writers, s->write_times, address, fenced) != c->writers)
        report(warp, address, "written by TMA with no fence.proxy.async after an ordinary write", c->write_line);
}

void begin_write(warp *warp, uint32_t address, int size, bool is_bulk) {
    shadow *s = warp->block->shadow;
    for (uint32_t end = address + (uint32_t)size; s && address < end; address++) {
        cell *c = &s->cells[address];
        /* Replicas run the same instruction, and one may have finished before another starts. */
        bool is_replica = !is_bulk && c->write_line == warp->line;
        if (c->writes_in_flight && (!is_replica || c->writes_in_flight == UINT8_MAX))
            report(warp, address, "written while an asynchronous copy to it is unfinished", c->write_line);
        if (!follows_writers(warp, s, address) && !is_replica)
            report(warp, address, "written with no barrier after another warp's write", c->write_line);
        check_unread(warp, s, address);
        if (is_bulk && warp->index != VISITOR)
            check_fenced(warp, s, address);
        *c = (cell){.writes_in_flight = c->writes_in_flight + 1, .write_line = warp->line};
    }
}

void end_write(warp *warp, int agent, uint32_t lanes, uint32_t address, int size) {
    shadow *s = warp->block->shadow;
    for (uint32_t end = address + (uint32_t)size; s && address < end; address++) {
        s->cells[address].writes_in_flight--;
        record_write(s, agent, lanes, address);
    }
}
