/* races.h: which program last wrote each byte, for finding two that write different values in no order. */
#ifndef TW_RUNTIME_CPU_RACES_H
#define TW_RUNTIME_CPU_RACES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tw_races tw_races;

typedef enum tw_verdict { TW_NO_RACE, TW_RACE, TW_NO_MEMORY_FOR_RACES } tw_verdict;

typedef struct tw_race {
    int64_t address, other_program;
} tw_race;

/* For one launch, which may write about `bytes`. NULL when memory runs out. */
tw_races *tw_races_create(int64_t programs, int64_t bytes);
void tw_races_destroy(tw_races *races);

/* Programs may call these from any thread. The first takes the details of a TW_EVENT_STORE and makes the store. */
tw_verdict tw_watch_store(tw_races *races, int64_t program, const long *details, tw_race *race);
void tw_watch_ordering(tw_races *races, int64_t program, unsigned ordering);

/* Call `visit` for each run of live bytes of a TW_EVENT_STORE or TW_EVENT_LOAD, until it gives false. `element` is
 * where the run starts in the tile. */
typedef bool tw_run_visitor(void *data, uintptr_t address, int64_t element, size_t bytes);
bool tw_each_run(const long *details, tw_run_visitor *visit, void *data);

#endif
