/* races.h: finds unsynchronised use of shared memory, whatever order the warps happened to run in.
 *
 * Each agent (a warp, the copy engine, or a warpgroup's matrix unit) keeps a vector clock, which barriers carry from
 * one agent to another. Each byte remembers who last wrote it and who has read it since. Writers that store the same
 * value do not conflict, since replicated tiles do that on purpose.
 */
#ifndef EMULATOR_RACES_H
#define EMULATOR_RACES_H

#include <stdbool.h>
#include <stdint.h>

/* The visitor stands for whichever warp of the cluster's other block is acting on this one. */
enum {
    MAX_WARPS = 32,
    COPY_ENGINE = MAX_WARPS,
    VISITOR,
    FIRST_MATRIX_UNIT,
    AGENTS = FIRST_MATRIX_UNIT + MAX_WARPS / 4
};

typedef struct history {
    uint32_t seen[AGENTS];          /* the latest time of each agent that is ordered before now */
    uint32_t fenced[AGENTS];        /* and of those, the latest with a fence.proxy.async in between */
    uint32_t fenced_global[AGENTS]; /* the same for global memory, which a fence may leave out */
    uint32_t abroad[AGENTS];        /* like `seen`, for the agents of the cluster's other block */
} history;

typedef struct shadow shadow;
struct warp;

#define ALL_LANES UINT32_MAX

/* Every function below does nothing where the block has no shadow. */
shadow *create_shadow(uint32_t bytes);
void reset_shadow(shadow *shadow);
void destroy_shadow(shadow *shadow);

/* These two need a shadow. */
const history *history_of(const shadow *shadow, int agent);
/* The warp's time when its lanes last met. */
uint32_t last_convergence(const shadow *shadow, int warp);

void publish(shadow *shadow, int agent, history *to);
void observe(shadow *shadow, int agent, const history *from);
void observe_agent(shadow *shadow, int agent, int other);
/* `from` was published in the other block. */
void observe_partner(shadow *shadow, int agent, const history *from);
/* The visitor of `partner` takes on what `agent` has seen. */
void note_visit(shadow *home, int agent, shadow *partner);
void note_convergence(shadow *shadow, int warp);
void note_proxy_fence(shadow *shadow, int warp, bool on_shared, bool on_global);
/* Until the next call, `lanes` publish for the warp: they cannot vouch for other lanes' accesses since they last met.
 */
void speak_for_warp(shadow *shadow, int warp, uint32_t lanes);

/* Ordinary accesses by some lanes. Call note_write before the bytes change. */
void note_read(struct warp *warp, uint32_t lanes, uint32_t address, int size);
void note_write(struct warp *warp, uint32_t lanes, uint32_t address, int size, const uint8_t *bytes);
void note_atomic(struct warp *warp, uint32_t address, int size);
/* An mbarrier's bytes may be put to no other use between its mbarrier.init and its mbarrier.inval. */
void set_mbarrier(shadow *shadow, uint32_t address, bool is_live);
void note_mbarrier_use(struct warp *warp, uint32_t lane, uint32_t address);

/* Asynchronous accesses, which may happen at any moment between their two calls. */
void begin_read(struct warp *warp, uint32_t address, int size);
void end_read(struct warp *warp, int agent, uint32_t address, int size);
void begin_write(struct warp *warp, uint32_t address, int size, bool is_bulk);
void end_write(struct warp *warp, int agent, uint32_t lanes, uint32_t address, int size);

#endif
