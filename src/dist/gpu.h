/* gpu.h: a rank's GPU, as gpu.c and its proxy share it. */
#ifndef TW_DIST_GPU_H
#define TW_DIST_GPU_H

#include "dist/world.h"
#include "runtime/cuda/driver.h"

enum { TW_CAPTURE_RELAXED = 2, TW_ENABLE_PEER_ACCESS = 1 };

typedef struct tw_proxy tw_proxy;

typedef struct tw_ipc_handle {
    char bytes[64];
} tw_ipc_handle;

typedef struct tw_gpu {
    tw_driver *driver;
    int device;
    uint64_t table, segments[TW_MAX_WORLD_SIZE]; /* of this node's ranks: the barrier cells, and after them the heap */
    tw_mailbox *mailbox;
    tw_proxy *_Atomic proxy; /* once there is a heap, if the ranks span nodes */
    int (*free_on_host)(void *address);
    int (*export_memory)(tw_ipc_handle *handle, uint64_t address);
    int (*import_memory)(uint64_t *address, tw_ipc_handle handle, unsigned flags);
    int (*close_memory)(uint64_t address);
} tw_gpu;

bool tw_copy_and_wait(const tw_driver *driver, uint64_t to, uint64_t from, int64_t bytes, void *stream,
                      tw_error *error);

/* These two need the GPU to be current. */
tw_proxy *tw_open_proxy(tw_world *world, tw_gpu *gpu, tw_error *error);
void tw_close_proxy(tw_proxy *self); /* which may be NULL */
/* Take each transfer one step on, if it can go. Gives whether any did. A failure raises the alarm. */
bool tw_serve_gpu(tw_proxy *self);

#endif
