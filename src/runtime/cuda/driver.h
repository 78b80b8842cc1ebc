/* driver.h: the CUDA driver, opened at run time so that neither building nor running needs a toolkit.
 *
 * Handles are `void *`, and results and enumerations are `int`; the numbers are those of NVIDIA's cuda.h.
 */
#ifndef TW_RUNTIME_CUDA_DRIVER_H
#define TW_RUNTIME_CUDA_DRIVER_H

#include "runtime/context.h"

enum { TW_MAX_DEVICES = 64 };

typedef struct tw_device {
    void *_Atomic primary; /* its primary context, once we hold it */
    int capability;        /* its own architecture, whichever one kernels are compiled for */
    tw_device_info info;
} tw_device;

/* A module stays loaded as long as the driver does, since a queued launch or a captured graph may still need it. Equal
 * variants share one. */
typedef struct tw_module {
    struct tw_module *next;
    tw_digest key;
    void *context, *module, *function;
    uint64_t context_identity;
    int registers, local_bytes, thread_limit;
    int resident_blocks; /* on the whole device */
    uint64_t anchor;     /* of its tensor maps, if it has any; a context has one */
    bool owns_anchor;
    /* Of a checked variant: its tw_fault on the device, which one launch at a time may use. */
    uint64_t fault_record;
    pthread_mutex_t fault_lock;
    bool is_record_clear;
} tw_module;

typedef struct tw_driver {
#define CALL(member, symbol, ...) int (*member)(__VA_ARGS__);
#include "runtime/cuda/driver.def"
#undef CALL
    /* NULL before CUDA 12. */
    int (*encode_tensor_map)(void *map, int type, uint32_t rank, uint64_t address, const uint64_t *extents,
                             const uint64_t *strides, const uint32_t *box, const uint32_t *steps, int interleave,
                             int swizzle, int promotion, int fill);
    int (*enable_peer_access)(void *context, unsigned flags);           /* NULL in a driver for one GPU alone */
    int (*allocate_host)(void **memory, size_t size, unsigned flags);   /* for profiling and ranks; may be NULL */
    int (*make_stream_wait)(void *stream, void *event, unsigned flags); /* NULL in a substitute that has no streams */
    int (*get_context_id)(void *context, unsigned long long *id);       /* NULL before CUDA 12 */
    void *library;
    int version;
    bool is_substitute; /* named by TILEWRIGHT_CUDA_DRIVER */
    int device_count;
    tw_device devices[TW_MAX_DEVICES];
    pthread_mutex_t lock; /* held while `modules` is used or a primary context is taken */
    tw_module *modules;
    _Atomic int assembling; /* how many threads are turning PTX into a module */
} tw_driver;

/* Opens the driver on first use. */
tw_driver *tw_context_driver(tw_context *context, tw_error *error);
void tw_driver_destroy(tw_driver *driver);

/* Whether a call's `result` is success. If not, the error reads "cannot `action`: ...". */
bool tw_driver_check(const tw_driver *driver, int result, const char *action, tw_error *error);

/* A thread's stay on another device. All zeros is none. */
typedef struct tw_visit {
    bool must_return;
    void *home; /* the context that it came from, if it had one */
} tw_visit;

/* Make `device` current, unless it is, until tw_leave_device. */
bool tw_enter_device(tw_driver *driver, int device, tw_visit *visit, tw_error *error);
void tw_leave_device(const tw_driver *driver, tw_visit visit);

/* tw_cuda_current_device, without making a context for a thread that has none. */
int tw_peek_device(tw_context *context, tw_error *error);
/* Tells the current context from all others, even from itself before a reset, which keeps its address. 0 for none. */
uint64_t tw_context_identity(const tw_driver *driver);
/* Make the work that is queued on `later` from now on wait for what is on `earlier` now. */
bool tw_order_streams(const tw_driver *driver, void *earlier, void *later, tw_error *error);

/* Whether kernels on the current device may use this host address, as they may pinned memory. */
bool tw_device_can_reach(const tw_driver *driver, const void *address);

/* The shared memory that a block may opt in to, on GPUs of this architecture. */
int tw_shared_limit_of(int architecture);

#endif
