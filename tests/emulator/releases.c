/* releases.c: happens-before between blocks.
 *
 * A release is a copy of a warp's vector clock. Atomic writes leave it on the value in memory, an atomic read meets it
 * there, and the reader's next acquire files it under the reader's own time. So a clock need not grow with the grid:
 * whoever is ordered after that time has acquired the release, and through it all that the releaser had acquired.
 *
 * An order may also pass through another process, unseen. So a read at system scope meets every release that this
 * launch has published at that scope.
 */
#include "machine.h"

typedef struct release {
    const block_record *block;
    uint32_t seen[AGENTS], fenced[AGENTS];
    uint64_t visited_in;
} release;

struct release_chain {
    release *latest;
    release_chain *earlier;
    uint64_t visited_in;
};

typedef struct acquisition {
    struct acquisition *next;
    release_chain *chain;
    int agent;
    uint32_t time;
} acquisition;

static bool reaches_other_blocks(const warp *warp, const form *form) {
    return warp->block->shadow && !form->has[CTA_SCOPE] && !form->has[CLUSTER_SCOPE];
}

/* A fence that names neither direction has both. */
static bool is_two_way(const form *form) {
    return form->has[ACQ_REL] || (form->type_count == 0 && !form->has[ACQUIRE] && !form->has[RELEASE]);
}

void note_release(warp *warp, const form *form) {
    if (!(form->has[RELEASE] || is_two_way(form)) || !reaches_other_blocks(warp, form))
        return;
    history now = {0};
    publish(warp->block->shadow, warp->index, &now);
    release *made = warp->synchronisation.released = remember(warp, sizeof *made);
    made->block = record_of(warp);
    memcpy(made->seen, now.seen, sizeof made->seen);
    memcpy(made->fenced, now.fenced_global, sizeof made->fenced);
}

void note_acquire(warp *warp, const form *form) {
    if (!(form->has[ACQUIRE] || is_two_way(form)) || !reaches_other_blocks(warp, form))
        return;
    while (warp->synchronisation.pending) {
        acquisition *met = warp->synchronisation.pending;
        warp->synchronisation.pending = met->next;
        met->time = history_of(warp->block->shadow, warp->index)->seen[warp->index];
        met->next = record_of(warp)->acquisitions;
        record_of(warp)->acquisitions = met;
    }
}

static release_chain *prepend(warp *warp, release *latest, release_chain *earlier) {
    if (!latest || (earlier && earlier->latest == latest))
        return earlier;
    release_chain *chain = remember(warp, sizeof *chain);
    *chain = (release_chain){.latest = latest, .earlier = earlier};
    return chain;
}

release_chain *extend_chain(warp *warp, const form *form, release_chain *previous) {
    launch *launch = warp->block->launch;
    if (form->has[SYSTEM_SCOPE])
        launch->system_releases = prepend(warp, warp->synchronisation.released, launch->system_releases);
    return prepend(warp, warp->synchronisation.released, previous);
}

static void add_pending(warp *warp, release_chain *chain) {
    const acquisition *known[] = {warp->synchronisation.pending, record_of(warp)->acquisitions};
    for (int i = 0; i < COUNT(known); i++) { /* a poll meets the same one or two chains again and again */
        for (int depth = 0; known[i] && depth < 2; known[i] = known[i]->next, depth++)
            chain = known[i]->chain == chain && known[i]->agent == warp->index ? NULL : chain;
    }
    if (!chain)
        return;
    acquisition *met = remember(warp, sizeof *met);
    *met = (acquisition){.next = warp->synchronisation.pending, .chain = chain, .agent = warp->index};
    warp->synchronisation.pending = met;
}

void meet_chain(warp *warp, const form *form, release_chain *chain) {
    add_pending(warp, chain);
    if (form->has[SYSTEM_SCOPE])
        add_pending(warp, warp->block->launch->system_releases);
}

static void push_acquired(warp *warp, const block_record *block, const uint32_t *clock) {
    for (const acquisition *one = block->acquisitions; one; one = one->next) {
        if (one->time <= clock[one->agent])
            *APPEND(warp, warp->block->launch->unvisited) = one->chain;
    }
}

static bool covers(const release *one, moment then, bool needs_fence) {
    return one->block == then.block && then.time <= (needs_fence ? one->fenced : one->seen)[then.agent];
}

/* A release that covers `then`, among those that the warp's block had acquired by `clock`; or NULL. */
static const release *find_release(warp *warp, const uint32_t *clock, moment then, bool needs_fence) {
    launch *launch = warp->block->launch;
    uint64_t search = ++launch->searches;
    launch->unvisited.count = 0;
    push_acquired(warp, record_of(warp), clock);
    while (launch->unvisited.count > 0) {
        release_chain *chain = launch->unvisited.items[--launch->unvisited.count];
        for (; chain && chain->visited_in != search; chain = chain->earlier) {
            release *one = chain->latest;
            if (covers(one, then, needs_fence))
                return one;
            if (one->visited_in != search)
                push_acquired(warp, one->block, one->seen);
            chain->visited_in = one->visited_in = search;
        }
    }
    return NULL;
}

bool is_acquired(warp *warp, moment then) {
    const release **recent = &warp->synchronisation.recent;
    if (!*recent || !covers(*recent, then, false))
        *recent = find_release(warp, history_of(warp->block->shadow, warp->index)->seen, then, false);
    return *recent != NULL;
}

/* The fence may come after the acquire or before the release. */
bool is_acquired_and_fenced(warp *warp, moment then) {
    const history *now = history_of(warp->block->shadow, warp->index);
    return find_release(warp, now->fenced_global, then, false) || find_release(warp, now->seen, then, true);
}
