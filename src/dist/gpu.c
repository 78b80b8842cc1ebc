/* gpu.c: a rank's side of its GPU: the table that kernels read, their mailbox, and a heap that peers map through CUDA's
 * IPC. Ranks may share a card. Those on other nodes are reached through proxy.c. */
#include "dist/gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_HEAP_BYTES = 1 << 30, PORTABLE_AND_MAPPED = 3 };

bool tw_copy_and_wait(const tw_driver *driver, uint64_t to, uint64_t from, int64_t bytes, void *stream,
                      tw_error *error) {
    int result = bytes ? driver->copy(to, from, (size_t)bytes, stream) : 0;
    return tw_driver_check(driver, result ? result : driver->wait_for_stream(stream), "copy on the GPU", error);
}

static bool upload_table(tw_world *world, const tw_gpu *gpu, int words, tw_error *error) {
    return tw_copy_and_wait(gpu->driver, gpu->table, (uintptr_t)world->heaps[TW_BACKEND_CUDA].table, 8 * (int64_t)words,
                            NULL, error);
}

static void release(tw_gpu *gpu) {
    if (gpu->mailbox)
        gpu->free_on_host(gpu->mailbox);
    if (gpu->table)
        gpu->driver->deallocate(gpu->table);
    free(gpu);
}

static bool prepare(tw_world *world, tw_gpu *gpu, tw_error *error) {
    const tw_driver *driver = gpu->driver;
    *(void **)&gpu->free_on_host = dlsym(driver->library, "cuMemFreeHost");
    *(void **)&gpu->export_memory = dlsym(driver->library, "cuIpcGetMemHandle");
    *(void **)&gpu->import_memory = dlsym(driver->library, "cuIpcOpenMemHandle_v2");
    *(void **)&gpu->close_memory = dlsym(driver->library, "cuIpcCloseMemHandle");
    if (!driver->allocate_host || (world->size > 1 && !gpu->import_memory))
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "the CUDA driver is too old to share memory between ranks");
    int64_t *table = world->heaps[TW_BACKEND_CUDA].table;
    int result = driver->allocate_host((void **)&gpu->mailbox, sizeof *gpu->mailbox, PORTABLE_AND_MAPPED);
    result = result ? result : driver->allocate(&gpu->table, sizeof world->heaps->table);
    if (!tw_driver_check(driver, result, "prepare the GPU for ranks", error))
        return false;
    memset(gpu->mailbox, 0, sizeof *gpu->mailbox);
    memcpy(table, world->heaps[TW_BACKEND_CPU].table, TW_WORLD_HEAP * sizeof *table);
    table[TW_WORLD_PATIENCE] = world->kernel_patience;
    table[TW_WORLD_MAILBOX] = (int64_t)gpu->mailbox;
    return upload_table(world, gpu, TW_WORLD_WORDS, error);
}

static void open_gpu(tw_world *world, int device, tw_error *error) {
    tw_gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        tw_out_of_memory(error);
        return;
    }
    *gpu = (tw_gpu){.driver = world->context->driver, .device = device};
    int mode = TW_CAPTURE_RELAXED;
    bool is_relaxed = gpu->driver->exchange_capture_mode(&mode) == 0;
    if (prepare(world, gpu, error) && tw_start_monitor(world, error))
        world->gpu = gpu;
    else
        release(gpu);
    if (is_relaxed)
        gpu->driver->exchange_capture_mode(&mode);
}

static tw_gpu *current_gpu(tw_world *world, tw_error *error) {
    int device = tw_cuda_current_device(world->context, error);
    if (device >= 0 && !world->gpu) {
        pthread_mutex_lock(&world->lock);
        if (!world->gpu)
            open_gpu(world, device, error);
        pthread_mutex_unlock(&world->lock);
    }
    tw_gpu *gpu = device < 0 ? NULL : world->gpu;
    if (!gpu || gpu->device == device)
        return gpu;
    tw_set_error(error, TW_ERROR_ARGUMENT, "a rank has one GPU: rank %d uses GPU %d, and so cannot use GPU %d",
                 world->rank, gpu->device, device);
    return NULL;
}

uint64_t tw_gpu_table(tw_world *world, tw_error *error) {
    const tw_gpu *gpu = current_gpu(world, error);
    return gpu ? gpu->table : 0;
}

tw_mailbox *tw_gpu_mailbox(const tw_world *world) {
    const tw_gpu *gpu = world->gpu;
    return gpu ? gpu->mailbox : NULL;
}

/* Over PCIe, an atomic on a peer's memory is not atomic against the peer's own. Stores and signals that are set still
 * work there, so this is no error. */
static void warn_of_weak_atomics(const tw_world *world, const tw_gpu *gpu) {
    enum { DEVICE_ORDINAL = 9, HAS_NATIVE_ATOMICS = 3 };
    int (*ask_link)(int *value, int attribute, int from, int to) = NULL;
    *(void **)&ask_link = dlsym(gpu->driver->library, "cuDeviceGetP2PAttribute");
    for (int rank = 0; ask_link && rank < world->size; rank++) {
        int peer = 0, has_atomics = 0;
        if (!gpu->segments[rank] ||
            gpu->driver->get_pointer_attribute(&peer, DEVICE_ORDINAL, gpu->segments[rank]) != 0 ||
            peer == gpu->device || ask_link(&has_atomics, HAS_NATIVE_ATOMICS, gpu->device, peer) != 0 || has_atomics)
            continue;
        (void)fprintf(stderr,
                      "tilewright: the link from rank %d's GPU to rank %d's has no atomics, so concurrent additions to "
                      "one signal or element may be lost\n",
                      world->rank, rank);
        return;
    }
}

bool tw_open_gpu_heap(tw_world *world, tw_error *error) {
    tw_gpu *gpu = current_gpu(world, error);
    int64_t *table = world->heaps[TW_BACKEND_CUDA].table;
    if (!gpu || table[TW_WORLD_HEAP])
        return gpu;
    const tw_driver *driver = gpu->driver;
    size_t bytes = world->heap_bytes_asked ? world->heap_bytes_asked : DEFAULT_HEAP_BYTES;
    uint64_t *own = &gpu->segments[world->rank];
    tw_ipc_handle handle = {0}, handles[TW_MAX_WORLD_SIZE];
    int result = *own ? 0 : driver->allocate(own, TW_GPU_HEAP_OFFSET + bytes);
    result = result ? result : driver->fill(*own, 0, TW_GPU_HEAP_OFFSET, NULL);
    result = result || world->node_size == 1 ? result : gpu->export_memory(&handle, *own);
    if (!tw_driver_check(driver, result, "make the symmetric heap on the GPU, whose size is TILEWRIGHT_HEAP_SIZE",
                         error) ||
        !tw_exchange_offers(world, "allocate on the GPU for the first time", &handle, sizeof handle, handles, error))
        return false;
    for (int rank = 0; rank < world->size; rank++) {
        table[TW_WORLD_DISTANCES + rank] = TW_FAR;
        if (world->places[rank] < 0)
            continue;
        result =
            gpu->segments[rank] ? 0 : gpu->import_memory(&gpu->segments[rank], handles[rank], TW_ENABLE_PEER_ACCESS);
        if (!tw_driver_check(driver, result, "map another rank's heap on the GPU", error))
            return false;
        table[TW_WORLD_DISTANCES + rank] = (int64_t)(gpu->segments[rank] - *own);
    }
    warn_of_weak_atomics(world, gpu);
    tw_proxy *proxy = tw_spans_nodes(world) ? tw_open_proxy(world, gpu, error) : NULL;
    if (tw_spans_nodes(world) && !proxy)
        return false;
    table[TW_WORLD_SPANS_NODES] = tw_spans_nodes(world);
    table[TW_WORLD_HEAP] = (int64_t)*own + TW_GPU_HEAP_OFFSET;
    table[TW_WORLD_HEAP_BYTES] = (int64_t)bytes;
    gpu->proxy = proxy;
    return upload_table(world, gpu, TW_WORLD_PRESENT, error);
}

bool tw_clear_on_gpu(tw_world *world, void *address, size_t bytes, tw_error *error) {
    const tw_driver *driver = world->gpu->driver;
    return tw_driver_check(driver, driver->fill((uintptr_t)address, 0, bytes, NULL), "clear memory on the GPU", error);
}

bool tw_finish_gpu_work(tw_world *world, tw_error *error) {
    tw_gpu *gpu = world->gpu;
    tw_visit visit = {0};
    if (!gpu)
        return true;
    bool succeeded = tw_enter_device(gpu->driver, gpu->device, &visit, error) &&
                     tw_driver_check(gpu->driver, gpu->driver->synchronize(), "finish the work on the GPU", error);
    tw_leave_device(gpu->driver, visit);
    return succeeded || (world->control->alarm && tw_write_report(world, error));
}

bool tw_unmap_gpu_peers(tw_world *world, tw_error *error) {
    tw_gpu *gpu = world->gpu;
    tw_visit visit = {0};
    tw_enter_device(gpu->driver, gpu->device, &visit, NULL);
    for (int rank = 0; rank < world->size; rank++) {
        if (rank != world->rank && gpu->segments[rank]) {
            gpu->close_memory(gpu->segments[rank]);
            gpu->segments[rank] = 0;
        }
    }
    tw_leave_device(gpu->driver, visit);
    return tw_exchange_offers(world, "free the heap on the GPU", NULL, 0, NULL, error);
}

void tw_close_gpu(tw_world *world) {
    tw_gpu *gpu = world->gpu;
    tw_visit visit = {0};
    if (!gpu)
        return;
    tw_driver *driver = gpu->driver;
    tw_enter_device(driver, gpu->device, &visit, NULL);
    tw_close_proxy(gpu->proxy);
    for (int rank = 0; rank < world->size; rank++)
        if (gpu->segments[rank])
            (rank == world->rank ? driver->deallocate : gpu->close_memory)(gpu->segments[rank]);
    release(gpu);
    tw_leave_device(driver, visit);
}
