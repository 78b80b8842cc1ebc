/* monitor.c: a thread for what must go on while the rank's own threads are busy: serving MPI, and the GPU.
 *
 * A GPU's program cannot return an error. It posts its stall in the mailbox and waits; this thread adds that to the
 * report, prints the report, as the driver would a failed assertion, and then lets the program end its kernel.
 */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "dist/gpu.h"
#include "dist/mpi.h"

enum { BUSY_TIME = 200000, MPI_PERIOD = 100000, GPU_PERIOD = 20 * TW_MILLISECOND, ASKING_TIME = 200 * TW_MILLISECOND };

typedef struct listener {
    bool is_recorded[TW_MAILBOX_STALLS];
    int64_t report_at; /* 0 until there is a stall */
} listener;

static void read_stall(tw_world *world, tw_stall stall) {
    stall.text[sizeof stall.text - 1] = 0;
    tw_record_stall(world, &world->heaps[TW_BACKEND_CUDA], &stall);
    if (stall.kind == TW_STALL_ADDRESS)
        tw_raise_alarm(world, false, "a kernel has failed on rank %d", world->rank);
    else if (stall.is_overdue)
        tw_raise_timeout(world, world->kernel_patience);
    else
        tw_raise_alarm(world, true, "rank %d was interrupted", world->rank);
}

static void listen_to_gpu(tw_world *world, tw_mailbox *mailbox, listener *self) {
    int64_t now = tw_now(), interrupted_at = world->interrupted_at;
    tw_call_roll(world, now);
    bool is_asking = world->control->alarm || (interrupted_at && now - interrupted_at < ASKING_TIME);
    __atomic_store_n(&mailbox->is_asked, is_asking, __ATOMIC_RELEASE);
    for (int index = 0; index < TW_MAILBOX_STALLS; index++) {
        if (self->is_recorded[index] || !__atomic_load_n(&mailbox->stalls[index].kind, __ATOMIC_ACQUIRE))
            continue;
        self->is_recorded[index] = true;
        read_stall(world, mailbox->stalls[index]);
        self->report_at = self->report_at ? self->report_at : now + tw_report_delay(world);
    }
    if (self->report_at && now >= self->report_at && !mailbox->is_read) {
        tw_error report;
        tw_write_report(world, &report);
        (void)fprintf(stderr, "tilewright: rank %d stops its GPU: %s\n", world->rank, report.message);
        __atomic_store_n(&mailbox->is_read, 1, __ATOMIC_RELEASE);
    }
}

static void *watch(void *data) {
    tw_world *world = data;
    listener gpu = {0};
    int64_t busy_until = 0; /* one transfer is soon followed by the next */
    while (world->has_monitor) {
        tw_mailbox *mailbox = tw_gpu_mailbox(world);
        if (mailbox)
            listen_to_gpu(world, mailbox, &gpu);
        if (tw_spans_nodes(world))
            tw_mpi_poll(world->mpi);
        if (mailbox && world->gpu->proxy && tw_serve_gpu(world->gpu->proxy))
            busy_until = tw_now() + BUSY_TIME;
        else if (tw_now() < busy_until)
            sched_yield();
        else
            tw_sleep(tw_spans_nodes(world) ? MPI_PERIOD : GPU_PERIOD);
    }
    return NULL;
}

bool tw_start_monitor(tw_world *world, tw_error *error) {
    if (atomic_exchange(&world->has_monitor, true))
        return true;
    /* Signals are for the host's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(&world->monitor, NULL, watch, world);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    world->has_monitor = result == 0;
    return result == 0 || tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot start a thread: %s", strerror(result));
}

void tw_stop_monitor(tw_world *world) {
    if (atomic_exchange(&world->has_monitor, false))
        pthread_join(world->monitor, NULL);
}
