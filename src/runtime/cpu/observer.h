/* observer.h: the recipient of a checked kernel's reports on the CPU. */
#ifndef TW_RUNTIME_CPU_OBSERVER_H
#define TW_RUNTIME_CPU_OBSERVER_H

#include <stdatomic.h>

#include "cpu/abi.h"
#include "ir/report.h"
#include "runtime/cpu/races.h"

/* Follows one launch's events, to compare them with those of other ranks. */
typedef struct tw_peer_watch {
    /* False if the event is a fault, whose kind, details and text it then gives. */
    bool (*see)(struct tw_peer_watch *watch, int64_t program, const tw_cpu_report *report, tw_fault *finding);
    void (*finish)(struct tw_peer_watch *watch);
} tw_peer_watch;

typedef struct tw_observer {
    tw_cpu_observer base;
    tw_peer_watch *peers; /* or NULL; the kernel reads this word, as ir/report.h says */
    tw_races *races;
    tw_fault *fault;
    atomic_bool has_stopped;
    bool lacks_memory;
} tw_observer;

/* For one launch, which may write about `bytes`, and whose first fault goes to `fault`. False when memory runs out. */
bool tw_start_observing(tw_observer *observer, const int64_t grid[3], int64_t bytes, tw_fault *fault);
/* False if the launch was stopped for lack of memory. */
bool tw_stop_observing(tw_observer *observer);

#endif
