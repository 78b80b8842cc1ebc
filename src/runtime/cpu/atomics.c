/* atomics.c: let a kernel update whole tiles with plain instructions, where nothing else can see the difference.
 *
 * A locked instruction takes twenty cycles, for one element or at best four. But a launch that is the only one with
 * atomics in the process needs none if it has one thread. With more threads, it needs only one for each row: a lock on
 * the page that the row lies in. Every atomic of such a kernel then takes those locks. A scatter may stay in a few
 * pages or not, so its first program runs alone and shows which.
 *
 * So launches with atomics take turns, unless one of them may wait for another, which then all use locked instructions.
 */
#include <sched.h>

#include "runtime/cpu/launch.h"
#include "runtime/cpu/machine.h"

enum { SPINS_BETWEEN_YIELDS = 128, MOST_PAGES_HELD = 16, UPDATES_FOR_A_HOLD = 16 };

bool tw_cpu_has_plain_atomics(const tw_cpu_kernel *kernel) {
    return kernel->atomics > TW_CPU_LOCKED_ATOMICS;
}

bool tw_begin_atomics(tw_atomic_users *users, const tw_cpu_kernel *kernel) {
    /* A signal's handler may launch a kernel in the middle of this thread's own. */
    bool is_nested = users->owner == pthread_self();
    if (!is_nested) {
        tw_acquire(&users->turn);
        if (tw_cpu_has_plain_atomics(kernel) && !users->sharing) {
            users->owner = pthread_self();
            return true;
        }
    }
    users->sharing++;
    if (!is_nested)
        tw_release(&users->turn);
    return false;
}

void tw_end_atomics(tw_atomic_users *users, bool is_exclusive) {
    if (is_exclusive) {
        users->owner = 0;
        tw_release(&users->turn);
    } else {
        users->sharing--;
    }
}

static atomic_bool *lock_of(const tw_cpu_run *launch, unsigned long page) {
    return &launch->page_locks[page % TW_PAGE_LOCKS].is_held;
}

/* A program that was abandoned may have left one held, but then the launch has failed. */
static void take(tw_program *program, atomic_bool *lock) {
    for (int spins = 1; !program->launch->has_failed; spins++, tw_relax()) {
        if (!atomic_load_explicit(lock, memory_order_relaxed) &&
            !atomic_exchange_explicit(lock, true, memory_order_acquire))
            return;
        program->waits |= 1;
        if (spins == SPINS_BETWEEN_YIELDS) {
            sched_yield();
            spins = 0;
        }
    }
}

static void release(const tw_cpu_run *launch, tw_cpu_context *context) {
    for (unsigned long page = context->held_begin >> TW_PAGE_BITS; page < context->held_end >> TW_PAGE_BITS; page++)
        atomic_store_explicit(lock_of(launch, page), false, memory_order_release);
    context->held_begin = context->held_end = 0;
}

void tw_release_pages(tw_cpu_context *context, long elements) {
    tw_cpu_run *launch = ((tw_program *)context)->launch;
    release(launch, context);
    ((tw_program *)context)->waits <<= 1;
    if (launch->threads == 1)
        launch->updates += elements;
}

void tw_hold_pages(tw_cpu_context *context, unsigned long begin, unsigned long end) {
    tw_program *program = (tw_program *)context;
    tw_cpu_run *launch = program->launch;
    /* A scatter tends to come back to the pages that it has just used, so it keeps them if they are near. */
    unsigned long low = begin < context->held_begin ? begin : context->held_begin;
    unsigned long high = end > context->held_end ? end : context->held_end;
    bool grows = launch->kernel->atomics == TW_CPU_SCATTERED_ATOMICS && high - low <= MOST_PAGES_HELD << TW_PAGE_BITS;
    unsigned long first = (grows ? low : begin) >> TW_PAGE_BITS, last = ((grows ? high : end) - 1) >> TW_PAGE_BITS;
    release(launch, context);
    /* In the order of the locks, so that two threads cannot wait for each other. */
    unsigned long wrapped = first % TW_PAGE_LOCKS > last % TW_PAGE_LOCKS ? last % TW_PAGE_LOCKS + 1 : 0;
    for (unsigned long page = last + 1 - wrapped; page <= last; page++)
        take(program, lock_of(launch, page));
    for (unsigned long page = first; page < last + 1 - wrapped; page++)
        take(program, lock_of(launch, page));
    context->held_begin = first << TW_PAGE_BITS;
    context->held_end = (last + 1) << TW_PAGE_BITS;
    if (launch->threads == 1) {
        launch->held_low = launch->holds && launch->held_low < begin ? launch->held_low : begin;
        launch->held_high = launch->held_high > end ? launch->held_high : end;
        launch->holds++;
    }
}

bool tw_is_crowded(const tw_program *program) {
    enum { MOST_WAITS = 24 };
    return program->launch->kernel->atomics == TW_CPU_SCATTERED_ATOMICS &&
           __builtin_popcount(program->waits) > MOST_WAITS;
}

bool tw_page_locks_pay(const tw_cpu_run *launch) {
    return launch->holds * UPDATES_FOR_A_HOLD <= launch->updates;
}
