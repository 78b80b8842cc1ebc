/* context.h: what all kernels share. */
#ifndef TW_RUNTIME_CONTEXT_H
#define TW_RUNTIME_CONTEXT_H

#include <pthread.h>

#include <tilewright/runtime.h>

#include "runtime/cpu/device.h"
#include "runtime/digest.h"
#include "runtime/lock.h"

struct tw_context {
    tw_digest build;        /* of this copy of the library */
    tw_lock lock;           /* held while a part below is set up */
    tw_interrupt interrupt; /* the host may set it before any other call */
    tw_cpu_device *_Atomic cpu;
    struct tw_driver *_Atomic driver;
    struct tw_nvrtc *nvrtc;
    const struct tw_rank_hooks *_Atomic rank_hooks;
    struct tw_world *_Atomic world;      /* the one that it has joined */
    struct tw_world *_Atomic lone_world; /* its own, for kernels that wait when it has joined none */
    char *_Atomic spare_ptxas;           /* a path to try last, from malloc; set at most once */
    struct tw_npu_library *_Atomic npu;
    char *_Atomic spare_ascend_compiler; /* as `spare_ptxas` */
    char *const *copier_command;         /* see dist/copier.h; the host may set it before it joins a world */
};

tw_cpu_device *tw_context_cpu(tw_context *context, tw_error *error);
/* A hasher for the key of a cache entry of this kind, which another build of Tilewright will not share. */
tw_hasher tw_start_key(const tw_context *context, const char *kind);

#endif
