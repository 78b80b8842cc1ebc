/* schedule.c: runs a grid, one warp at a time.
 *
 * A warp runs until it must wait, and warps take turns in a random order, so a missing barrier shows. Where lanes
 * diverge, those at the earliest instruction go first, which brings them together again. A block runs to its end
 * before the next starts, unless it spins on global memory.
 */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "machine.h"

enum { JUMPS_PER_TURN = 1 << 14, IDLE_SWEEP_LIMIT = 1000, SPIN_LIMIT = 200000 };

uint64_t nanoseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static _Noreturn void stop(launch *launch, status status) {
    launch->status = status;
    longjmp(launch->failure.target, 1);
}

static void describe_warp(const warp *warp, int line) {
    launch *launch = warp->block->launch;
    char *message = launch->failure.message;
    const unsigned *index = warp->block->index;
    describe_line(launch->kernel->module, line, message);
    size_t used = strlen(message);
    snprintf(message + used, MESSAGE_BYTES - used, "  <- %s %d of block (%u, %u, %u)",
             warp->index == VISITOR ? "the partner, as agent" : "warp", warp->index, index[0], index[1], index[2]);
}

void fault(warp *warp, status status, const char *format, ...) {
    launch *launch = warp->block->launch;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(launch->failure.message, MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    describe_warp(warp, warp->line);
    stop(launch, status);
}

/* Names each line at which some warp of the block is stuck. */
static _Noreturn void give_up(const block *block, const char *why) {
    launch *launch = block->launch;
    snprintf(launch->failure.message, MESSAGE_BYTES, "%s", why);
    int previous = 0;
    for (const warp *warp = block->warps; warp < block->warps + launch->warp_count; warp++) {
        for (int i = 0; i < warp->path_count; i++) {
            int line = launch->kernel->code[warp->paths[i].position].line;
            if (line != previous)
                describe_warp(warp, line);
            previous = line;
        }
    }
    stop(launch, LAUNCH_TIMEOUT);
}

void *require(launch *launch, void *allocated) {
    if (!allocated) {
        snprintf(launch->failure.message, MESSAGE_BYTES, "out of memory");
        stop(launch, OUT_OF_MEMORY);
    }
    return allocated;
}

void *make_room(warp *warp, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity)
        return items;
    *capacity = 2 * *capacity + 8;
    return require(warp->block->launch, realloc(items, (size_t)*capacity * size));
}

void note_global_change(launch *launch) {
    launch->events++;
    launch->spins = 0;
}

outcome note_poll(warp *warp, uint64_t signature) {
    launch *launch = warp->block->launch;
    signature = signature * 0x9e3779b97f4a7c15 + (uint64_t)warp->line;
    for (int i = 0; i < REMEMBERED_POLLS; i++) {
        if (warp->polls[i] == signature) {
            launch->spins++;
            launch->saw_spin = true;
            return YIELD;
        }
    }
    memmove(warp->polls + 1, warp->polls, sizeof warp->polls - sizeof *warp->polls);
    warp->polls[0] = signature;
    return NEXT;
}

static void add_path(warp *warp, int position, uint32_t lanes, bool is_waiting) {
    if (!lanes)
        return;
    for (path *other = warp->paths; other < warp->paths + warp->path_count; other++) {
        if (other->position == position) {
            other->lanes |= lanes;
            other->is_waiting = is_waiting;
            return;
        }
    }
    warp->paths[warp->path_count++] = (path){position, lanes, is_waiting};
}

static outcome execute(warp *warp, const instruction *in, uint32_t lanes) {
    if ((in->form->opcode->flags & WHOLE_WARP) && lanes != warp->live) {
        if (lanes != warp->running)
            fault(warp, ILLEGAL_INSTRUCTION, "the guard of an aligned instruction differs between lanes");
        return STALL;
    }
    return in->form->opcode->run(warp, in, lanes);
}

/* Runs these lanes until they jump, wait, exit or catch up with others, and files them under where they stopped. */
static void run_path(warp *warp, path from) {
    launch *launch = warp->block->launch;
    const instruction *code = launch->kernel->code;
    int meeting = launch->kernel->length;
    for (int i = 0; i < warp->path_count; i++) {
        if (warp->paths[i].position > from.position && warp->paths[i].position < meeting)
            meeting = warp->paths[i].position;
    }
    warp->running = from.lanes;
    for (int position = from.position; position < meeting; position++) {
        const instruction *in = &code[position];
        warp->line = in->line;
        uint32_t lanes = in->guard.kind == ABSENT ? from.lanes : from.lanes & true_lanes(warp, &in->guard);
        warp->visits[position]++;
        outcome result = lanes ? execute(warp, in, lanes) : NEXT;
        launch->executed[position] += result == STALL ? 0 : (uint64_t)__builtin_popcount(lanes);
        switch (result) {
        case NEXT: continue;
        case STALL: add_path(warp, position, from.lanes, true); return;
        case YIELD: add_path(warp, position + 1, from.lanes, true); return;
        case JUMP: add_path(warp, in->operands[0].index, lanes, false); break;
        case EXIT:
            warp->live &= ~lanes;
            note_global_change(launch);
            release_full_barriers(warp->block);
            break;
        }
        add_path(warp, position + 1, from.lanes & ~lanes, false);
        return;
    }
    add_path(warp, meeting, from.lanes, false);
}

static void run_warp(warp *warp) {
    for (int i = 0; i < warp->path_count; i++)
        warp->paths[i].is_waiting = false;
    for (int jumps = 0; jumps < JUMPS_PER_TURN; jumps++) {
        path *earliest = NULL;
        for (path *other = warp->paths; other < warp->paths + warp->path_count; other++) {
            if (!other->is_waiting && (!earliest || other->position < earliest->position))
                earliest = other;
        }
        if (!earliest)
            return;
        path taken = *earliest;
        *earliest = warp->paths[--warp->path_count];
        run_path(warp, taken);
    }
    warp->block->launch->events++; /* busy, not stuck */
}

static unsigned random_below(launch *launch, unsigned bound) {
    launch->random = launch->random * 6364136223846793005 + 1442695040888963407;
    return (unsigned)(launch->random >> 33) % bound;
}

/* Gives each warp one turn. False once all have exited. */
static bool run_round(block *block) {
    launch *launch = block->launch;
    unsigned order[MAX_WARPS] = {0};
    for (unsigned i = 0; i < (unsigned)launch->warp_count; i++) {
        unsigned other = random_below(launch, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    uint32_t live = 0;
    for (int i = 0; i < launch->warp_count; i++) {
        run_warp(&block->warps[order[i]]);
        live |= block->warps[order[i]].live;
    }
    return live != 0;
}

/* The cluster's first block that has not ended, or NULL. */
static block *unfinished_in(block *first) {
    if (!first || first->is_running)
        return first;
    return first->partner && first->partner->is_running ? first->partner : NULL;
}

static void run_cluster(block *first) {
    launch *launch = first->launch;
    launch->saw_spin = false;
    for (uint64_t events = launch->events - 1; events != launch->events && !launch->saw_spin;) {
        events = launch->events;
        unsigned leader = first->partner ? random_below(launch, 2) : 0;
        for (unsigned turn = 0; turn < 2; turn++) {
            block *next = turn == leader ? first : first->partner;
            if (next && next->is_running && !run_round(next)) {
                retire_bulk_copies(next);
                next->is_running = false;
                note_block_end(launch);
            }
        }
        if (unfinished_in(first) && nanoseconds_now() > launch->deadline)
            give_up(unfinished_in(first), "the launch ran for longer than TILEWRIGHT_EMULATOR_SECONDS allows");
    }
}

static void create_block(launch *launch, int slot) {
    const kernel *kernel = launch->kernel;
    block *created = launch->blocks[slot] = require(launch, calloc(1, sizeof *created));
    created->launch = launch;
    created->visitor.block = created;
    created->visitor.index = VISITOR;
    created->shared = require(launch, malloc(launch->shared_end));
    if (launch->finds_races)
        created->shadow = require(launch, create_shadow(launch->shared_end));
    for (int i = 0; i < launch->warp_count; i++) {
        warp *warp = &created->warps[i];
        warp->block = created;
        warp->index = i;
        warp->registers = require(launch, malloc((size_t)kernel->register_count * sizeof *warp->registers));
        warp->states = require(launch, malloc((size_t)kernel->register_count * sizeof *warp->states));
        warp->visits = require(launch, malloc((size_t)kernel->length * sizeof *warp->visits));
        warp->local = require(launch, malloc((size_t)kernel->local_bytes * LANES + 1));
    }
}

static void destroy_block(block *block) {
    for (warp *warp = block->warps; warp < block->warps + MAX_WARPS; warp++) {
        free(warp->registers);
        free(warp->states);
        free(warp->visits);
        free(warp->local);
        free(warp->product_groups.items);
        for (int lane = 0; lane < LANES; lane++)
            free(warp->copies[lane].items);
    }
    for (int i = 0; i < COUNT(block->warpgroups); i++)
        free(block->warpgroups[i].products.items);
    discard_bulk_copies(block);
    destroy_shadow(block->shadow);
    free(block->mbarriers.items);
    free(block->shared);
    free(block);
}

static void start_warp(warp *warp) {
    const launch *launch = warp->block->launch;
    int threads = launch->threads - warp->index * LANES;
    warp->live = threads >= LANES ? ALL_LANES : (1U << threads) - 1;
    warp->paths[0] = (path){.lanes = warp->live};
    warp->path_count = 1;
    warp->fence_period = 1;
    warp->products_issued = warp->product_groups.count = warp->register_allowance = warp->cluster_arrivals = 0;
    warp->products_awaited = 0;
    warp->synchronisation = (synchronisation){0};
    memset(warp->visits, 0, (size_t)launch->kernel->length * sizeof *warp->visits);
    memset(warp->polls, 0, sizeof warp->polls);
    memset(warp->states, 0, (size_t)launch->kernel->register_count * sizeof *warp->states);
    memset(warp->local, 0xff, (size_t)launch->kernel->local_bytes * LANES);
    for (int lane = 0; lane < LANES; lane++)
        warp->copies[lane].count = 0;
}

static void start_block(block *block, uint64_t number) {
    const launch *launch = block->launch;
    block->is_running = true;
    block->number = number;
    block->record = NULL;
    for (int axis = 0; axis < 3; number /= launch->grid[axis++])
        block->index[axis] = (unsigned)(number % launch->grid[axis]);
    memset(block->shared, 0xff, launch->shared_end); /* not a number in any format */
    memset(block->barriers, 0, sizeof block->barriers);
    block->cluster_history = (history){0};
    reset_shadow(block->shadow);
    block->mbarriers.count = block->spare_registers = 0;
    for (int i = 0; i < COUNT(block->warpgroups); i++)
        block->warpgroups[i].products.count = block->warpgroups[i].finished = 0;
    for (int i = 0; i < launch->warp_count; i++)
        start_warp(&block->warps[i]);
}

static void start_cluster(launch *launch, int slot, uint64_t number) {
    block **members = &launch->blocks[slot];
    for (int rank = 0; rank < launch->kernel->cluster_size; rank++) {
        if (!members[rank])
            create_block(launch, slot + rank);
        members[rank]->rank = (unsigned)rank;
        start_block(members[rank], number + (uint64_t)rank);
    }
    if (launch->kernel->cluster_size > 1) {
        members[0]->partner = members[1];
        members[1]->partner = members[0];
    }
}

static void run_grid(launch *launch) {
    uint64_t total = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2], started = 0;
    launch->executed = require(launch, calloc((size_t)launch->kernel->length, sizeof *launch->executed));
    for (int idle_sweeps = 0;;) {
        uint64_t events = launch->events;
        const block *unfinished = NULL;
        bool has_started_one = false;
        for (int slot = 0; slot < MAX_RESIDENT_BLOCKS; slot += launch->kernel->cluster_size) {
            if (!unfinished_in(launch->blocks[slot])) {
                if (has_started_one || started == total)
                    continue;
                start_cluster(launch, slot, started);
                started += (uint64_t)launch->kernel->cluster_size;
                has_started_one = true;
            }
            run_cluster(launch->blocks[slot]);
            unfinished = unfinished ? unfinished : unfinished_in(launch->blocks[slot]);
        }
        if (!unfinished && started == total)
            return;
        idle_sweeps = events == launch->events ? idle_sweeps + 1 : 0;
        if (unfinished && (idle_sweeps > IDLE_SWEEP_LIMIT || launch->spins > SPIN_LIMIT))
            give_up(unfinished, "deadlock: every warp is waiting");
    }
}

static void try_grid(launch *launch) {
    if (setjmp(launch->failure.target) == 0)
        run_grid(launch);
}

status run_launch(launch *launch) {
    if (pipe(launch->probe) != 0)
        return OUT_OF_MEMORY;
    launch->deadline = nanoseconds_now() + (uint64_t)(launch->seconds * 1e9);
    try_grid(launch);
    set_host_rounding(NEAREST_EVEN);
    for (int slot = 0; slot < MAX_RESIDENT_BLOCKS && launch->blocks[slot]; slot++)
        destroy_block(launch->blocks[slot]);
    add_counts(launch);
    destroy_global_shadow(launch);
    free(launch->executed);
    free(launch->stores.items);
    free(launch->origins);
    free(launch->unvisited.items);
    close(launch->probe[0]);
    close(launch->probe[1]);
    return launch->status;
}
