/* lifetimes.h: over which part of the kernel each allocation of shared memory is in use. */
#ifndef TW_GPU_LIFETIMES_H
#define TW_GPU_LIFETIMES_H

#include "gpu/occupancy.h"

/* By op id, for each shared_alloc and ring_alloc. The roles run side by side, so a buffer that the producer touches
 * lives throughout; and its rings live from the start until the consumers are done with them. */
tw_span *tw_find_lifetimes(const tw_function *function, const tw_span *positions);
/* By position: the bytes of all that are live there. */
int *tw_shared_bytes_in_use(const tw_function *function, const tw_span *positions);
/* By the op id of an allocation: whether a warpgroup's dot or TMA reads it. */
bool *tw_find_async_sources(const tw_function *function);

#endif
