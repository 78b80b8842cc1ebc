/* world.h: what a kernel knows of the ranks: a table of 64-bit words, which src/dist fills in and back ends read. */
#ifndef TW_IR_WORLD_H
#define TW_IR_WORLD_H

#include <tilewright/dist.h>

#include "ir/ir.h"

/* On a GPU the heap is preceded by a word for each rank: the number of the last barrier that it has reached. */
enum { TW_GPU_HEAP_OFFSET = 4096, TW_HEAP_ALIGNMENT = 256, TW_SERVICE_COUNT = TW_SERVICE_GRID_BARRIER + 1 };

enum {
    TW_WORLD_RANK = 0, /* in the whole world, then along each axis of the mesh */
    TW_WORLD_SIZE = TW_WORLD_RANK + 1 + TW_MAX_MESH_AXES,
    TW_WORLD_HEAP = TW_WORLD_SIZE + 1 + TW_MAX_MESH_AXES,
    TW_WORLD_HEAP_BYTES,
    TW_WORLD_PATIENCE,       /* nanoseconds */
    TW_WORLD_MAILBOX,        /* the address of a tw_mailbox */
    TW_WORLD_SPANS_NODES,    /* on a GPU: 1 if any rank is on another node */
    TW_WORLD_DISTANCES = 16, /* for each rank, the bytes from this rank's heap to its heap; on a GPU, or TW_FAR */
    /* The rest is for a GPU's kernels to change. See src/cuda/ranks/waits.c. */
    TW_WORLD_PRESENT = TW_WORLD_DISTANCES + TW_MAX_WORLD_SIZE,
    TW_WORLD_ARRIVED,
    TW_WORLD_FINISHED,
    TW_WORLD_ROUND,
    TW_WORLD_EPOCH,
    TW_WORLD_STALLS,  /* how many have been claimed */
    TW_WORLD_TICKETS, /* how many requests */
    TW_WORLD_WORDS
};

enum { TW_MOST_THREADS = 4096 }; /* of a program that addresses single ones */
enum { TW_FAR = 1 };             /* the distance of a rank on another node */

typedef enum tw_stall_kind {
    TW_STALL_NONE,
    TW_STALL_SIGNAL,
    TW_STALL_RANK,     /* in a barrier, for the rank `address` */
    TW_STALL_PROGRAMS, /* in a barrier, for the rest of the grid */
    TW_STALL_ADDRESS,  /* cannot go on, since `seen` bytes at `address` of rank `wanted` are out of reach */
    TW_STALL_HOST,     /* in the collective call `name`, for the rank `address` */
    TW_STALL_PROXY     /* for the host to carry a request to the rank `address` */
} tw_stall_kind;

/* Why a program, or the host, is not getting on. */
typedef struct tw_stall {
    uint64_t address, wanted, seen; /* the last two are extended by their signedness */
    int32_t kind, comparison, is_signed, line;
    int32_t program[3];
    int32_t is_overdue;
    char text[384]; /* the name of the signal or the service, a newline, and the file */
} tw_stall;

/* A put, a get or a signal that a GPU's program asks its host to make. */
typedef struct tw_request {
    uint64_t number;        /* from 1, in the order of service; written last */
    uint64_t remote, local; /* addresses on this GPU; for a signal, `local` is its value */
    uint64_t bytes;
    int32_t service, rank;
} tw_request;

enum { TW_MAILBOX_STALLS = 32, TW_QUEUE_LENGTH = 8 };

/* Host memory through which a GPU's programs explain themselves, and make requests, while they still run. */
typedef struct tw_mailbox {
    uint32_t is_asked;                  /* every blocked program must post a stall */
    uint32_t is_read;                   /* those that have may now end the kernel */
    tw_stall stalls[TW_MAILBOX_STALLS]; /* each one's kind is written last */
    uint64_t served;                    /* the number of the last request that is complete */
    tw_request requests[TW_QUEUE_LENGTH];
} tw_mailbox;

static inline bool tw_is_service(const tw_op *op, tw_service service) {
    return op->opcode == TW_OP_REMOTE && op->attributes.service == (int)service;
}

/* Whether a `remote` op's last operand is a rank. */
static inline bool tw_names_rank(const tw_op *op) {
    return op->operand_count > 2 || tw_is_service(op, TW_SERVICE_REACH);
}

#endif
