/* cpu.c: the services that a kernel on the CPU calls: see tw_service in builder.h. */
#include <stdio.h>
#include <string.h>

#include "dist/world.h"
#include "runtime/cpu/launch.h"

static void *pointer_in(uint64_t word) {
    return (tw_argument){.u64 = word}.pointer;
}

static tw_waiter waiter_at(tw_program *program, const tw_cpu_site *site, tw_stall_kind kind) {
    return (tw_waiter){.kind = kind, .program = program, .name = site->name, .file = site->file, .line = site->line};
}

static bool meet_ranks(tw_world *world, tw_program *program, const tw_cpu_site *site, tw_error *error) {
    return tw_meet(world, world->control->kernel_arrivals, ++world->kernel_epoch,
                   waiter_at(program, site, TW_STALL_RANK), error);
}

/* The first program to arrive waits until all the others have arrived or finished, meets the other ranks on their
 * behalf, and lets them go. */
static bool meet_programs(tw_world *world, tw_program *program, const tw_cpu_site *site, tw_error *error) {
    tw_cpu_run *launch = program->launch;
    tw_waiter waiter = waiter_at(program, site, TW_STALL_PROGRAMS);
    waiter.bytes = 8;
    waiter.wanted = (uint64_t)launch->round;
    if (!tw_quiet(world))
        return tw_transport_failed(world, error);
    bool leads = launch->arrived++ == 0;
    int64_t total = (int64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    if (++launch->present == total)
        tw_ring(world);
    waiter.cell = (const void *)(leads ? &launch->present : &launch->round);
    waiter.comparison = leads ? TW_COMPARE_EQ : TW_COMPARE_NE;
    waiter.wanted = leads ? (uint64_t)total : waiter.wanted;
    if (!tw_await(world, &waiter, error))
        return false;
    if (!leads)
        return true;
    if (site->service == TW_SERVICE_WORLD_BARRIER && !meet_ranks(world, program, site, error))
        return false;
    launch->present -= atomic_exchange(&launch->arrived, 0);
    launch->round++;
    tw_ring(world);
    return true;
}

static bool wait_for_signal(tw_world *world, tw_program *program, const tw_cpu_site *site, unsigned long *words,
                            tw_error *error) {
    tw_waiter waiter = waiter_at(program, site, TW_STALL_SIGNAL);
    waiter.cell = pointer_in(words[0]);
    waiter.wanted = words[1];
    waiter.bytes = site->bytes;
    waiter.is_signed = site->is_signed;
    waiter.comparison = site->comparison;
    bool succeeded = tw_await(world, &waiter, error);
    words[0] = waiter.seen;
    return succeeded;
}

static bool transfer(tw_world *world, const tw_cpu_site *site, const unsigned long *words, tw_error *error) {
    int service = site->service;
    bool copies = service == TW_SERVICE_PUT || service == TW_SERVICE_GET, reaches = service == TW_SERVICE_REACH;
    int rank = site->names_rank ? (int)words[copies ? 3 : reaches ? 1 : 2] : -1;
    int64_t bytes = copies ? (int64_t)words[2] : reaches ? 0 : site->bytes;
    if (site->names_rank && tw_describe_bad_address(world, &world->heaps[TW_BACKEND_CPU], site->name,
                                                    words[service == TW_SERVICE_GET], bytes, rank, reaches, error))
        return false;
    if (copies)
        return (service == TW_SERVICE_PUT ? tw_put_bytes : tw_get_bytes)(world, pointer_in(words[0]),
                                                                         pointer_in(words[1]), (size_t)bytes, rank) ||
               tw_transport_failed(world, error);
    return reaches || tw_signal(world, pointer_in(words[0]), site->bytes, words[1], service == TW_SERVICE_ADD, rank) ||
           tw_transport_failed(world, error);
}

static int serve(tw_cpu_context *context, const tw_cpu_site *site, unsigned long *words) {
    tw_program *program = (tw_program *)context;
    tw_cpu_run *launch = program->launch;
    tw_world *world = launch->ranks->world;
    tw_error error;
    error.status = TW_OK; /* it stays so if another program has failed first */
    bool succeeded = false;
    switch (site->service) {
    case TW_SERVICE_WAIT: succeeded = wait_for_signal(world, program, site, words, &error); break;
    case TW_SERVICE_QUIET: succeeded = tw_quiet(world) || tw_transport_failed(world, &error); break;
    case TW_SERVICE_RANK_BARRIER: succeeded = meet_ranks(world, program, site, &error); break;
    case TW_SERVICE_WORLD_BARRIER:
    case TW_SERVICE_GRID_BARRIER: succeeded = meet_programs(world, program, site, &error); break;
    default: succeeded = transfer(world, site, words, &error);
    }
    if (!succeeded && error.status != TW_OK)
        tw_fail_at(launch, site, &error);
    return !succeeded;
}

/* With no other rank to tell, a failure is over once the launches that shared it are; unless it has cost the GPU. */
static void count_launch(tw_world *world, int change) {
    pthread_mutex_lock(&world->lock);
    world->launches += change;
    const tw_mailbox *mailbox = tw_gpu_mailbox(world);
    if (!world->launches && world->control->alarm &&
        !(mailbox && __atomic_load_n(&mailbox->stalls->kind, __ATOMIC_ACQUIRE))) {
        world->control->report.count = 0;
        world->control->alarm = 0;
    }
    pthread_mutex_unlock(&world->lock);
}

bool tw_launch_on_cpu(tw_world *world, unsigned needs, const tw_cpu_kernel *kernel, const uint64_t *arguments,
                      const uint32_t grid[3], int threads, tw_error *error) {
    tw_cpu_ranks ranks = {world, world->heaps[TW_BACKEND_CPU].table, needs & TW_SIGNALS, serve};
    if (needs & TW_WAITS && world->unwatched_waits < 1)
        world->unwatched_waits++;
    if (world->size == 1)
        count_launch(world, 1);
    bool succeeded = tw_cpu_launch_among(world->context->cpu, &ranks, kernel, arguments, grid, threads, error);
    if (world->size == 1)
        count_launch(world, -1);
    return succeeded;
}
