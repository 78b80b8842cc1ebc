/* world.c: joining a world and leaving it, and the settings that shape it. */
#include "dist/world.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dist/mpi.h"
#include "runtime/cpu/machine.h"

enum { KERNEL_SECONDS = 120, HOST_SECONDS = 600, LONG_SPIN = 50000, SHORT_SPIN = 1000 };

static bool read_patience(tw_world *world, tw_error *error) {
    const char *text = tw_setting("TILEWRIGHT_WAIT_TIMEOUT");
    char *rest = NULL;
    double seconds = text ? strtod(text, &rest) : KERNEL_SECONDS;
    if (text && (*rest || !(seconds > 0)))
        return tw_set_error(error, TW_ERROR_ARGUMENT,
                            "TILEWRIGHT_WAIT_TIMEOUT must be a positive number of seconds, or inf, not '%s'", text);
    world->kernel_patience = (int64_t)(fmin(seconds, 1e9) * TW_SECOND);
    world->host_patience = text ? world->kernel_patience : (int64_t)HOST_SECONDS * TW_SECOND;
    return true;
}

static bool read_heap_size(tw_world *world, size_t asked, tw_error *error) {
    const char *text = tw_setting("TILEWRIGHT_HEAP_SIZE"), *units = "KMGT";
    double bytes = (double)asked;
    if (!asked && text) {
        char *rest = NULL;
        bytes = strtod(text, &rest);
        const char *unit = *rest && !rest[1] ? strchr(units, *rest & ~' ') : NULL;
        bytes = unit ? ldexp(bytes, 10 * (int)(unit - units + 1)) : bytes;
        if ((*rest && !unit) || !(bytes >= 1))
            return tw_set_error(error, TW_ERROR_ARGUMENT,
                                "TILEWRIGHT_HEAP_SIZE must be a number of bytes, such as 512M or 4G, not '%s'", text);
    }
    if (bytes > 0x1p44)
        return tw_set_error(error, TW_ERROR_ARGUMENT, "a heap cannot have %.0f bytes", bytes);
    world->heap_bytes_asked = (size_t)tw_round_up((int64_t)bytes, TW_HEAP_ALIGNMENT);
    return true;
}

/* With no mesh, every axis is the whole world. */
static bool place_in_mesh(tw_world *world, const int mesh[TW_MAX_MESH_AXES], tw_error *error) {
    int64_t *table = world->heaps[TW_BACKEND_CPU].table, later = 1;
    for (int axis = 0; axis <= TW_MAX_MESH_AXES; axis++) {
        table[TW_WORLD_RANK + axis] = world->rank;
        table[TW_WORLD_SIZE + axis] = world->size;
    }
    for (int axis = TW_MAX_MESH_AXES - 1; mesh[0] && axis >= 0; axis--) {
        if (mesh[axis] < 0 || mesh[axis] > TW_MAX_WORLD_SIZE)
            return tw_set_error(error, TW_ERROR_ARGUMENT, "a mesh cannot have an extent of %d", mesh[axis]);
        int64_t extent = tw_max(mesh[axis], 1);
        table[TW_WORLD_RANK + 1 + axis] = world->rank / later % extent;
        table[TW_WORLD_SIZE + 1 + axis] = extent;
        later *= extent;
    }
    return !mesh[0] || later == world->size ||
           tw_set_error(error, TW_ERROR_ARGUMENT, "the mesh has %lld places, but there are %d ranks", (long long)later,
                        world->size);
}

static tw_world *create(tw_context *context, const tw_world_options *options, tw_error *error) {
    tw_world *world = calloc(1, sizeof *world);
    if (!world) {
        tw_out_of_memory(error);
        return NULL;
    }
    world->context = context;
    world->process = getpid();
    world->segment = -1;
    world->spin_time = LONG_SPIN;
    pthread_mutex_init(&world->lock, NULL);
    char job[TW_JOB_BYTES] = "";
    if (!read_patience(world, error) || !read_heap_size(world, options->heap_bytes, error) ||
        !tw_find_placement(world, options, job, error) || !place_in_mesh(world, options->mesh, error) ||
        !tw_share_segment(world, job, error)) {
        tw_world_destroy(world);
        return NULL;
    }
    world->heaps[TW_BACKEND_CPU].table[TW_WORLD_PATIENCE] = world->kernel_patience;
    return world;
}

/* The processors that a rank may run on, folded into what fits an offer. */
typedef struct processors {
    uint64_t words[TW_MAX_GATHERED_BYTES / 8];
} processors;

static processors allowed_processors(void) {
    processors folded = {0};
    cpu_set_t allowed;
    bool is_known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    for (int number = 0; number < CPU_SETSIZE; number++)
        if (!is_known || CPU_ISSET(number, &allowed))
            folded.words[number / 64 % TW_COUNT(folded.words)] |= (uint64_t)1 << number % 64;
    return folded;
}

/* Unless the user has chosen, a rank divides its processors with the ranks that may run on them too, and a container's
 * quota with all on its node. */
static void share_threads(tw_world *world, const processors *all) {
    int rivals = 0;
    for (int rank = 0; rank < world->size; rank++) {
        uint64_t common = 0;
        for (int word = 0; world->places[rank] >= 0 && word < TW_COUNT(all->words); word++)
            common |= all[rank].words[word] & all[world->rank].words[word];
        rivals += common != 0;
    }
    int64_t share = tw_min(tw_machine_threads() / tw_max(rivals, 1),
                           tw_cgroup_threads("/proc/self/cgroup", "/sys/fs/cgroup") / world->node_size);
    world->spin_time = share ? LONG_SPIN : SHORT_SPIN;
    share = tw_max(share, 1);
    tw_cpu_device *cpu = tw_context_cpu(world->context, NULL);
    if (cpu && !tw_setting("TILEWRIGHT_NUM_THREADS") && tw_cpu_device_threads(cpu) > share)
        tw_cpu_device_set_threads(cpu, (int)share);
}

/* The program is finalising MPI, as mpi4py does when Python ends, which is before any exit handler of C's runs. */
static void leave_with_mpi(void *data) {
    tw_world *world = data;
    tw_error error;
    if (!tw_world_leave(world, &error))
        (void)fprintf(stderr, "tilewright: %s\n", error.message);
    if (world->process == getpid())
        tw_stop_monitor(world);
}

tw_world *tw_world_join(tw_context *context, const tw_world_options *options_or_null, tw_error *error) {
    if (context->world) {
        tw_set_error(error, TW_ERROR_ARGUMENT, "this context has already joined a world");
        return NULL;
    }
    tw_world_options options = options_or_null ? *options_or_null : (tw_world_options){0};
    tw_world *world = create(context, &options, error);
    if (!world)
        return NULL;
    char purpose[sizeof(tw_offer){0}.purpose];
    snprintf(purpose, sizeof purpose, "start with a heap of %lld bytes and the mesh (%d, %d, %d, %d)",
             (long long)world->heaps[TW_BACKEND_CPU].table[TW_WORLD_HEAP_BYTES], options.mesh[0], options.mesh[1],
             options.mesh[2], options.mesh[3]);
    processors own = allowed_processors(), all[TW_MAX_WORLD_SIZE];
    if ((world->mpi && !tw_mpi_on_finalising(world->mpi, leave_with_mpi, world, error)) ||
        (tw_spans_nodes(world) &&
         !(tw_mpi_expose(world->mpi, world->control, world->stride, error) && tw_start_monitor(world, error))) ||
        !tw_exchange_offers(world, purpose, &own, sizeof own, all, error)) {
        tw_world_destroy(world);
        return NULL;
    }
    share_threads(world, all);
    tw_provide_ranks(context);
    context->world = world;
    return world;
}

static tw_world *lone_world(tw_context *context, tw_error *error) {
    if (!context->lone_world) {
        tw_world *fresh = create(context, &(tw_world_options){.size = 1, .heap_bytes = 1}, error), *none = NULL;
        if (fresh && !atomic_compare_exchange_strong(&context->lone_world, &none, fresh))
            tw_world_destroy(fresh);
    }
    return context->lone_world;
}

static tw_world *find_world(tw_context *context, unsigned needs, const char *kernel_name, tw_error *error) {
    tw_world *world = context->world;
    if (world)
        return world;
    if (!(needs & TW_NAMES_RANKS))
        return lone_world(context, error);
    tw_set_error(error, TW_ERROR_ARGUMENT,
                 "the kernel '%s' refers to ranks, but this process is not one: call tilewright.dist.init() first",
                 kernel_name);
    return NULL;
}

void tw_provide_ranks(tw_context *context) {
    static const tw_rank_hooks hooks = {find_world, tw_launch_on_cpu, tw_gpu_table, tw_world_destroy, tw_watch_peers};
    context->rank_hooks = &hooks;
}

static void detach(tw_world *world) {
    tw_world *expected = world;
    atomic_compare_exchange_strong(&world->context->world, &expected, NULL);
    world->has_left = true;
}

static void announce_departure(tw_world *world) {
    for (int rank = 0; rank < world->size; rank++)
        if (world->places[rank] >= 0)
            tw_signal(world, (void *)&world->control->has_left[world->rank], 8, 1, false, rank);
}

bool tw_world_leave(tw_world *world, tw_error *error) {
    if (world->has_left || world->process != getpid())
        return true;
    bool is_needed = world->size > 1 && (tw_spans_nodes(world) || tw_heap_start(&world->heaps[TW_BACKEND_CUDA]));
    bool succeeded = !is_needed || tw_exchange_offers(world, "finish", NULL, 0, NULL, error);
    if (succeeded && is_needed && tw_heap_start(&world->heaps[TW_BACKEND_CUDA]))
        succeeded = tw_unmap_gpu_peers(world, error);
    announce_departure(world);
    detach(world);
    tw_stop_monitor(world);
    if (succeeded && world->mpi)
        tw_mpi_finish(world->mpi);
    return succeeded;
}

void tw_world_abandon(tw_world *world, const char *reason) {
    if (world->has_left || world->process != getpid())
        return;
    tw_raise_alarm(world, true, "rank %d %s", world->rank, reason);
    detach(world);
}

void tw_world_interrupt(tw_world *world) {
    world->interrupted_at = tw_now();
}

void tw_world_destroy(tw_world *world) {
    if (!world)
        return;
    detach(world);
    if (world->process == getpid()) {
        tw_stop_monitor(world);
        tw_close_gpu(world);
    }
    /* MPI goes on using a window that was not freed together. */
    if (world->mapping && !tw_mpi_is_exposing(world->mpi))
        munmap(world->mapping, world->stride * (size_t)world->node_size);
    tw_unmap_shadow(world);
    if (world->segment >= 0)
        close(world->segment);
    tw_mpi_destroy(world->mpi);
    tw_forget_blocks(&world->heaps[TW_BACKEND_CPU]);
    tw_forget_blocks(&world->heaps[TW_BACKEND_CUDA]);
    pthread_mutex_destroy(&world->lock);
    free(world);
}

static int word_along(const tw_world *world, int first, int axis) {
    return axis < -1 || axis >= TW_MAX_MESH_AXES ? -1 : (int)world->heaps[TW_BACKEND_CPU].table[first + 1 + axis];
}

int tw_world_rank(const tw_world *world, int axis) {
    return word_along(world, TW_WORLD_RANK, axis);
}

int tw_world_size(const tw_world *world, int axis) {
    return word_along(world, TW_WORLD_SIZE, axis);
}

bool tw_world_shares_node(const tw_world *world, int rank) {
    return rank >= 0 && rank < world->size && world->places[rank] >= 0;
}
