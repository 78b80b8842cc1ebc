/* mpi.h: the little of MPI-3 that ranks on different nodes need. Any thread may call; the calls take turns. */
#ifndef TW_DIST_MPI_H
#define TW_DIST_MPI_H

#include <stdint.h>

#include "support/arena.h"

typedef struct tw_mpi tw_mpi;

/* Find the library that matches the launcher. */
tw_mpi *tw_mpi_load(bool prefers_open_mpi, tw_error *error);
void tw_mpi_destroy(tw_mpi *mpi_or_null);

/* Collective. MPI is initialised, and later finalised, only if the program has not done so itself. */
bool tw_mpi_start(tw_mpi *mpi, int *rank, int *size, tw_error *error);
/* Have `action` called if anyone finalises MPI, while MPI still works. */
bool tw_mpi_on_finalising(tw_mpi *mpi, void (*action)(void *data), void *data, tw_error *error);
bool tw_mpi_gather(tw_mpi *mpi, const void *own, int bytes, void *all, tw_error *error);
bool tw_mpi_expose(tw_mpi *mpi, void *window, size_t bytes, tw_error *error);
void tw_mpi_finish(tw_mpi *mpi);
bool tw_mpi_is_exposing(const tw_mpi *mpi_or_null);

/* Offsets are into the window of `rank`. After a put, `local` may be reused, but only tw_mpi_complete ensures that the
 * bytes have arrived. After a failure, tw_mpi_explain says why, and gives false. */
bool tw_mpi_copy(tw_mpi *mpi, void *local, int64_t offset, size_t bytes, int rank, bool is_put);
bool tw_mpi_signal(tw_mpi *mpi, int64_t offset, int bytes, uint64_t value, bool adds, int rank);
bool tw_mpi_complete(tw_mpi *mpi);
bool tw_mpi_explain(tw_mpi *mpi, const char *action, tw_error *error);
/* Serve what other ranks have asked of this one: over TCP, one-sided operations advance only inside MPI's calls. */
void tw_mpi_poll(tw_mpi *mpi);

/* Sends and receives that are under way. */
typedef struct tw_messages {
    int count;
    uintptr_t requests[3];
} tw_messages;

bool tw_mpi_takes_device_memory(const tw_mpi *mpi);
/* Start a send or a receive. */
bool tw_mpi_post(tw_mpi *mpi, tw_messages *messages, bool sends, void *data, int bytes, int rank, int tag);
bool tw_mpi_test(tw_mpi *mpi, tw_messages *messages, bool *are_done);
/* A rank whose message with this tag is waiting to be received, or -1. */
int tw_mpi_find_sender(tw_mpi *mpi, int tag);

#endif
