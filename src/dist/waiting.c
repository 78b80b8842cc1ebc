/* waiting.c: waiting for a cell to change, quickly when that takes no time and cheaply when it takes long.
 *
 * A waiter spins for a moment, or lets its thread's other programs run, and then sleeps. Signals ring a bell that
 * wakes the node's sleepers; since a plain store rings nothing, sleep also ends by itself, ever more rarely.
 */
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "dist/mpi.h"
#include "dist/world.h"
#include "runtime/cpu/launch.h"
#include "runtime/cpu/machine.h"

enum { SPINS_FOR_A_CLOCK = 16, BUSY_TURNS = 8 };
enum { UNWATCHED_SPIN = 5000, FIRST_SLEEP = 50000, LONGEST_SLEEP = 5 * TW_MILLISECOND }; /* nanoseconds */

int64_t tw_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * TW_SECOND + now.tv_nsec;
}

void tw_sleep(int64_t nanoseconds) {
    nanosleep(&(struct timespec){nanoseconds / TW_SECOND, nanoseconds % TW_SECOND}, NULL);
}

void tw_ring(tw_world *world) {
    tw_control *node = tw_node_control(world);
    if (node->sleepers) {
        uint64_t mark = (uint64_t)atomic_fetch_add(&node->bell, 1) + 1;
        node->ringer = mark;
        syscall(SYS_futex, &node->bell, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
        atomic_compare_exchange_strong(&node->ringer, &mark, 0);
    }
}

/* Where cores are short, a woken thread takes that of the thread which woke it. A program that signals and then waits
 * for equality would stop between the two, and this one could replace the value before that one had looked. */
static void let_ringer_go_on(tw_control *node) {
    uint64_t mark = node->ringer;
    if (!mark)
        return;
    for (int64_t until = tw_now() + LONGEST_SLEEP; node->ringer == mark && tw_now() < until;)
        sched_yield();
    atomic_compare_exchange_strong(&node->ringer, &mark, 0); /* it may have been stopped */
}

static bool is_satisfied(tw_waiter *waiter) {
    uint64_t seen = waiter->bytes == 8 ? atomic_load((const _Atomic uint64_t *)waiter->cell)
                                       : atomic_load((const _Atomic uint32_t *)waiter->cell);
    waiter->seen = seen = waiter->bytes == 4 && waiter->is_signed ? (uint64_t)(int32_t)seen : seen;
    bool is_equal = seen == waiter->wanted;
    bool is_less = waiter->is_signed ? (int64_t)seen < (int64_t)waiter->wanted : seen < waiter->wanted;
    switch (waiter->comparison) {
    case TW_COMPARE_EQ: return is_equal;
    case TW_COMPARE_NE: return !is_equal;
    case TW_COMPARE_GT: return !is_less && !is_equal;
    case TW_COMPARE_LE: return is_less || is_equal;
    case TW_COMPARE_LT: return is_less;
    default: return !is_less;
    }
}

static bool spin(tw_waiter *waiter, int64_t until) {
    do {
        for (int count = 0; count < SPINS_FOR_A_CLOCK; count++) {
            tw_relax();
            if (is_satisfied(waiter))
                return true;
        }
    } while (tw_now() < until);
    return false;
}

/* Let the thread's other programs run, and sleep if they have long had nothing to do either. Returns the number of
 * turns in a row on which this was so. */
static int64_t rest(tw_world *world, tw_waiter *waiter, int64_t idle_turns, bool is_first) {
    tw_control *node = tw_node_control(world);
    bool is_alone = !waiter->program || tw_runs_alone(waiter->program);
    bool may_sleep = is_alone || idle_turns >= BUSY_TURNS;
    if (may_sleep)
        node->sleepers++;
    unsigned bell = may_sleep ? node->bell : 0;
    idle_turns = is_alone ? tw_max(idle_turns, BUSY_TURNS) + 1 : tw_block_program(waiter->program, is_first);
    if (idle_turns && tw_spans_nodes(world))
        tw_mpi_poll(world->mpi);
    if (may_sleep && idle_turns && !is_satisfied(waiter)) {
        int64_t time =
            tw_min(FIRST_SLEEP * (idle_turns - BUSY_TURNS), tw_spans_nodes(world) ? 4 * FIRST_SLEEP : LONGEST_SLEEP);
        syscall(SYS_futex, &node->bell, FUTEX_WAIT, bell, &(struct timespec){.tv_nsec = time}, NULL, 0);
        if (waiter->kind == TW_STALL_SIGNAL && waiter->comparison == TW_COMPARE_EQ)
            let_ringer_go_on(node);
    }
    if (may_sleep)
        node->sleepers--;
    return idle_turns;
}

/* Record why this waiter is blocked, give all the others time to, and then put it all together. */
static bool give_up(tw_world *world, const tw_waiter *waiter, tw_error *error) {
    tw_stall stall = {.address =
                          waiter->kind == TW_STALL_SIGNAL ? (uintptr_t)waiter->cell : (uint64_t)waiter->awaited_rank,
                      .wanted = waiter->wanted,
                      .seen = waiter->seen,
                      .kind = waiter->kind,
                      .comparison = waiter->comparison,
                      .is_signed = waiter->is_signed,
                      .line = waiter->line};
    if (waiter->program)
        memcpy(stall.program, waiter->program->context.id, sizeof stall.program);
    snprintf(stall.text, sizeof stall.text, "%s\n%s", waiter->name, waiter->file ? waiter->file : "");
    tw_record_stall(world, &world->heaps[TW_BACKEND_CPU], &stall);
    for (int64_t until = tw_now() + tw_report_delay(world); tw_now() < until;) {
        if (!waiter->program || tw_block_program(waiter->program, false))
            tw_sleep(TW_MILLISECOND);
    }
    return !(waiter->program && waiter->program->launch->has_failed) && tw_write_report(world, error);
}

static bool block(tw_world *world, tw_waiter *waiter, const tw_watch *watch, int64_t start, tw_error *error) {
    int64_t idle_turns = 0, patience = waiter->program ? world->kernel_patience : world->host_patience;
    bool is_barrier = waiter->kind == TW_STALL_RANK || waiter->kind == TW_STALL_HOST;
    for (bool is_first = true;; is_first = false) {
        idle_turns = rest(world, waiter, idle_turns, is_first);
        /* Read before the cell, since a rank arrives before it leaves or fails. */
        bool is_hopeless = is_barrier && world->control->has_left[waiter->awaited_rank];
        bool is_alarmed = world->control->alarm;
        if (is_satisfied(waiter))
            return true;
        if (tw_has_seen(watch)) {
            waiter->seen = waiter->wanted;
            return true;
        }
        if (is_alarmed)
            return give_up(world, waiter, error);
        if (waiter->program && waiter->program->launch->has_failed)
            return false;
        int64_t now = tw_now();
        if (world->interrupted_at > start)
            tw_raise_alarm(world, true, "rank %d was interrupted", world->rank);
        else if (is_hopeless)
            tw_raise_alarm(world, false, "rank %d has finished without reaching a barrier", waiter->awaited_rank);
        else if (now - start > patience)
            tw_raise_timeout(world, patience);
        tw_call_roll(world, now);
    }
}

bool tw_await(tw_world *world, tw_waiter *waiter, tw_error *error) {
    if (is_satisfied(waiter))
        return true;
    int64_t start = tw_now();
    bool spins = !waiter->program || tw_runs_alone(waiter->program);
    /* A watch slows every signal, so the quickest waits have none. The rest may lose their core while they spin. */
    if (spins && spin(waiter, start + tw_min(world->spin_time, UNWATCHED_SPIN)))
        return true;
    tw_watch *watch = tw_leave_watch(world, waiter);
    bool succeeded = (spins ? spin(waiter, start + world->spin_time) : watch && is_satisfied(waiter)) ||
                     block(world, waiter, watch, start, error);
    tw_end_watch(world, watch);
    return succeeded;
}

bool tw_meet(tw_world *world, int64_t *arrivals, int64_t epoch, tw_waiter model, tw_error *error) {
    int barrier = 2 * (model.kind == TW_STALL_HOST) + (int)(epoch % 2);
    if (tw_node_control(world)->is_checked)
        tw_order_arrival(world, barrier);
    for (int step = 1; step <= world->size; step++)
        if (!tw_signal(world, &arrivals[world->rank], 8, (uint64_t)epoch, false, (world->rank + step) % world->size))
            return tw_transport_failed(world, error);
    model.bytes = 8;
    model.comparison = TW_COMPARE_GE;
    model.wanted = (uint64_t)epoch;
    for (model.awaited_rank = 0; model.awaited_rank < world->size; model.awaited_rank++) {
        model.cell = &arrivals[model.awaited_rank];
        if (!tw_await(world, &model, error))
            return false;
    }
    if (tw_node_control(world)->is_checked)
        tw_order_departure(world, barrier);
    return true;
}
