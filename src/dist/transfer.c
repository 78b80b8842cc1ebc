/* transfer.c: puts, gets and signals: through the shared mapping on a node, and through MPI beyond it. */
#include <inttypes.h>
#include <string.h>

#include "dist/mpi.h"
#include "dist/world.h"
#include "runtime/cpu/machine.h"

static int64_t offset_of(const tw_world *world, const void *address) {
    return (const char *)address - (const char *)world->control;
}

static void *mapped(const tw_world *world, const void *address, int rank) {
    return (char *)tw_control_of(world, rank) + offset_of(world, address);
}

bool tw_put_bytes(tw_world *world, void *to, const void *from, size_t bytes, int rank) {
    if (world->places[rank] < 0)
        return tw_mpi_copy(world->mpi, (void *)from, offset_of(world, to), bytes, rank, true);
    memmove(mapped(world, to, rank), from, bytes);
    return true;
}

bool tw_get_bytes(tw_world *world, void *to, const void *from, size_t bytes, int rank) {
    if (world->places[rank] < 0)
        return tw_mpi_copy(world->mpi, to, offset_of(world, from), bytes, rank, false);
    memmove(to, mapped(world, from, rank), bytes);
    return true;
}

static bool complete_puts(tw_world *world) {
    tw_finish_streaming();
    return !tw_spans_nodes(world) || tw_mpi_complete(world->mpi);
}

bool tw_quiet(tw_world *world) {
    atomic_thread_fence(memory_order_seq_cst);
    return complete_puts(world);
}

bool tw_signal(tw_world *world, void *cell, int bytes, uint64_t value, bool adds, int rank) {
    if (!complete_puts(world))
        return false;
    /* MPI's sums are atomic only with one another, so where any may use it, all do. */
    if (rank >= 0 && (world->places[rank] < 0 || (adds && tw_spans_nodes(world))))
        return tw_mpi_signal(world->mpi, offset_of(world, cell), bytes, value, adds, rank);
    void *target = rank < 0 ? cell : mapped(world, cell, rank);
    if (!adds)
        tw_set_cell(world, target, bytes, value);
    else if (bytes == 4)
        atomic_fetch_add((_Atomic uint32_t *)target, (uint32_t)value);
    else
        atomic_fetch_add((_Atomic uint64_t *)target, value);
    tw_ring(world);
    return true;
}

bool tw_transport_failed(const tw_world *world, tw_error *error) {
    return tw_mpi_explain(world->mpi, "reach a rank on another node", error);
}

bool tw_describe_bad_address(const tw_world *world, const tw_heap *heap, const char *name, uint64_t address,
                             int64_t bytes, int64_t rank, bool must_be_mapped, tw_error *error) {
    const char *kind = heap == &world->heaps[TW_BACKEND_CUDA] ? "GPU" : "CPU";
    if (rank < 0 || rank >= world->size)
        tw_set_error(error, TW_ERROR_EXECUTION, "%s: rank %" PRId64 " is out of range: there %s %d rank%s", name, rank,
                     world->size == 1 ? "is" : "are", world->size, world->size == 1 ? "" : "s");
    else if (bytes < 0)
        tw_set_error(error, TW_ERROR_EXECUTION, "%s: cannot copy %" PRId64 " bytes", name, bytes);
    else if (!tw_heap_start(heap))
        tw_set_error(error, TW_ERROR_EXECUTION,
                     "%s: there is no symmetric heap on the %s until something is allocated in it", name, kind);
    else if (!tw_heap_holds(heap, address, 0))
        tw_set_error(error, TW_ERROR_EXECUTION,
                     "%s: the pointer %#" PRIx64 " is outside this rank's symmetric heap on the %s; allocate the array "
                     "with tilewright.dist.zeros or empty",
                     name, address, kind);
    else if (!tw_heap_holds(heap, address, (uint64_t)bytes))
        tw_set_error(error, TW_ERROR_EXECUTION,
                     "%s: %" PRId64 " bytes at %#" PRIx64 " run past the end of the symmetric heap", name, bytes,
                     address);
    else if (must_be_mapped && world->places[rank] < 0)
        tw_set_error(error, TW_ERROR_EXECUTION,
                     "%s: rank %" PRId64
                     " is on another node, so its memory has no address here; use puts, gets and signals",
                     name, rank);
    else
        return false;
    return true;
}
