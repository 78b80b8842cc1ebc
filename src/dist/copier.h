/* copier.h: a process that copies to and from a rank's heap on the GPU, for that rank's proxy.
 *
 * Some calls of the CUDA driver wait for the GPU while they hold a lock that every copy in the process needs, from any
 * context: loading a kernel, freeing memory, and copying to pageable memory. If a kernel is waiting for the proxy just
 * then, a proxy that copied for itself would never finish. Another process has locks of its own.
 */
#ifndef TW_DIST_COPIER_H
#define TW_DIST_COPIER_H

#include <sys/types.h>

#include "dist/gpu.h"

enum { TW_CHUNK_BYTES = 4 << 20 }; /* the most that one copy moves */

typedef struct tw_copier {
    pid_t process; /* 0 if there is none */
    int socket;
} tw_copier;

/* Runs `command`, which must call tw_serve_copies. `segment` is the allocation that holds the heap. */
bool tw_start_copier(tw_copier *copier, char *const *command, const tw_gpu *gpu, uint64_t segment, tw_error *error);
/* `offset` counts from the start of the segment. */
bool tw_ask_copier(const tw_copier *copier, bool writes, int64_t offset, void *data, int64_t bytes, tw_error *error);
void tw_stop_copier(tw_copier *copier);

/* The copier's main function. It serves the socket that is its standard input, until that closes. */
void tw_serve_copies(void);

#endif
