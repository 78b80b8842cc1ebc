/* mpi_library.h: MPI's functions and constants, whichever of its binary interfaces the library has. */
#ifndef TW_DIST_MPI_LIBRARY_H
#define TW_DIST_MPI_LIBRARY_H

#include <stdint.h>

#include "support/arena.h"

/* A handle is an int or an address. Either fits a register, so one set of prototypes serves every interface. */
typedef uintptr_t tw_handle;

typedef struct tw_mpi_library {
#define CALL(member, symbol, ...) int (*member)(__VA_ARGS__);
#include "dist/mpi.def"
#undef CALL
    int (*supports_cuda)(void); /* NULL if the library does not say */
    tw_handle world, self, byte, uint32, uint64, sum, replace, no_info, return_errors;
    int serialised, multiple, any_source, model_key, unified;
    int source_in_status;        /* the place of MPI_SOURCE, in ints */
    bool windows_refuse_threads; /* some of its one-sided transports do not work under MPI_THREAD_MULTIPLE */
} tw_mpi_library;

bool tw_open_mpi_library(tw_mpi_library *library, bool prefers_open_mpi, tw_error *error);

#endif
