/* hold.h: keep a stream busy while a timed launch is queued.
 *
 * An idle GPU stamps an event at once, and then waits for the host to send the kernel, so the time between two events
 * would include the host's. Behind a hold, both events and the kernel are in the queue before any of them runs.
 *
 * A hold is a kernel of one thread that polls a word of host memory. It gives up after TW_HOLD_NANOSECONDS, because
 * the driver may wait for the GPU within a launch, as when it needs more local memory.
 */
#ifndef TW_RUNTIME_CUDA_HOLD_H
#define TW_RUNTIME_CUDA_HOLD_H

#include "runtime/cuda/driver.h"

enum { TW_HOLD_NANOSECONDS = 20000000 };

/* For one device, and one thread at a time. It starts as all zeros, and lasts as long as the driver. */
typedef struct tw_holder {
    void *function;
    _Atomic uint32_t *words;
} tw_holder;

/* On the current device. Tickets count up from 1; a hold whose ticket is 0 ends at once. */
bool tw_hold_stream(const tw_driver *driver, tw_holder *holder, void *stream, uint32_t ticket, tw_error *error);
void tw_release_stream(tw_holder *holder, uint32_t ticket);

#endif
