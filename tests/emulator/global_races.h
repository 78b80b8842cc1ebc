/* global_races.h: finds accesses to global memory that conflict and that nothing orders.
 *
 * Within a block, the vector clocks of races.h give the order. Between blocks it comes from releases and acquires, and
 * is demanded only where the blocks communicate: the earlier one has written with an atomic, and the later one has read
 * with an atomic what another block wrote. Blocks that merely collide, as two that store to one place do, are the
 * business of the kernel's author.
 */
#ifndef EMULATOR_GLOBAL_RACES_H
#define EMULATOR_GLOBAL_RACES_H

#include "program.h"
#include "races.h"

struct block;
struct launch;

/* What is remembered of a block, even after it has ended. */
typedef struct block_record {
    uint64_t cluster;
    bool has_signalled, has_learnt;
    struct acquisition *acquisitions;
} block_record;

/* A moment in the life of one agent of one block. */
typedef struct moment {
    const block_record *block;
    int agent;
    uint32_t time;
} moment;

/* The releases that a value in memory carries, latest first: PTX's release sequence. */
typedef struct release_chain release_chain;

/* A warp's part in releases and acquires. */
typedef struct synchronisation {
    struct release *released;     /* what its atomic writes now carry */
    struct acquisition *pending;  /* what its atomic reads have met since its last acquire */
    const struct release *recent; /* the last that answered a query, which will likely answer the next */
} synchronisation;

/* global_races.c. These do nothing where the launch does not look for races. */
void note_global_read(struct warp *warp, const instruction *in, uint32_t lane, uint64_t address, int size);
/* `old` and `bytes` are the contents before and after. */
void note_global_write(struct warp *warp, const instruction *in, uint32_t lane, uint64_t address, int size,
                       const void *old, const void *bytes);
/* The source of an asynchronous copy is checked when the copy starts, and is busy until `agent` ends it. */
void begin_global_read(struct warp *warp, const instruction *in, uint32_t lane, uint64_t address, int size);
void end_global_read(struct warp *warp, const instruction *in, int agent, uint32_t lane, uint64_t address, int size);
void note_block_end(struct launch *launch);
void destroy_global_shadow(struct launch *launch);
/* Zeroed memory that lasts as long as the accesses are remembered. */
void *remember(struct warp *warp, size_t size);
block_record *record_of(struct warp *warp);

/* releases.c. The first two do nothing unless the instruction releases, or acquires, beyond its block. */
void note_release(struct warp *warp, const form *form);
void note_acquire(struct warp *warp, const form *form);
/* The chain that an atomic write leaves, where the value that it replaces carried `previous`. */
release_chain *extend_chain(struct warp *warp, const form *form, release_chain *previous);
void meet_chain(struct warp *warp, const form *form, release_chain *chain);
/* Whether releases and acquires put `then` before the warp's present. */
bool is_acquired(struct warp *warp, moment then);
/* The same, with a fence.proxy.async on the way. */
bool is_acquired_and_fenced(struct warp *warp, moment then);

/* origins.c: a bit for each pointer argument from which an instruction's global address is computed. */
#define FROM_MEMORY ((uint64_t)1 << 63) /* and this one, if it depends on loaded data */
uint64_t origins_of(struct warp *warp, const instruction *in);

#endif
