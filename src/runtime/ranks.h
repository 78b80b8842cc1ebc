/* ranks.h: how the targets launch a kernel that waits, signals or names ranks. src/dist provides these to a context.
 *
 * `needs` is from analysis/ranks.h, and `name` is the kernel's.
 */
#ifndef TW_RUNTIME_RANKS_H
#define TW_RUNTIME_RANKS_H

#include "analysis/ranks.h"
#include "runtime/context.h"
#include "runtime/cpu/observer.h"

typedef struct tw_rank_hooks {
    /* The world that the context has joined or, if the kernel names no rank, one of its own. NULL if there is none. */
    tw_world *(*find_world)(tw_context *context, unsigned needs, const char *name, tw_error *error);
    /* As tw_cpu_launch. */
    bool (*launch_on_cpu)(tw_world *world, unsigned needs, const tw_cpu_kernel *kernel, const uint64_t *arguments,
                          const uint32_t grid[3], int threads, tw_error *error);
    /* The address of the world's table on the current device; 0 on failure. */
    uint64_t (*gpu_table)(tw_world *world, tw_error *error);
    void (*destroy)(tw_world *world);
    /* For a checked launch on the CPU. Leaves `watch` alone if there is nothing to watch; false when memory runs out.
     */
    bool (*watch_peers)(tw_world *world, unsigned needs, int64_t programs, tw_peer_watch **watch);
} tw_rank_hooks;

static inline tw_world *tw_find_world(tw_context *context, unsigned needs, const char *name, tw_error *error) {
    if (context->rank_hooks)
        return context->rank_hooks->find_world(context, needs, name, error);
    tw_set_error(error, TW_ERROR_ARGUMENT,
                 "the kernel '%s' waits, signals or refers to ranks: call tw_world_join first", name);
    return NULL;
}

#endif
