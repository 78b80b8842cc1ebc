/* fibers.c: progress for programs that wait for one another, on a grid of any size.
 *
 * Each such program runs on a stack of its own, and a loop that may be spinning pauses on every trip. A wait for a
 * program that is running, as for a lock, ends by itself. When every thread finds all its programs waiting, and none
 * has finished meanwhile, they may be waiting for one that has not begun: then each thread doubles its fibers.
 */
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "runtime/cpu/launch.h"
#include "runtime/cpu/machine.h"

enum { STACK_BYTES = 256 * 1024, SPINS_IN_A_TURN = 64, ENOUGH_WAITERS = 256, LONG_IDLENESS = 500 };

typedef struct fiber {
    tw_program program;
    ucontext_t state, *scheduler;
    struct fiber *next;
    char *memory; /* the stack, the scratch and then this */
    size_t bytes;
    int spins;
    int64_t idle_rounds; /* of the whole thread; only its first fiber is told */
    bool is_done, is_alone, is_idle;
    bool is_polling; /* it has left its stack only for that, and goes on at once */
} fiber;

static void leave_stack(fiber *self) {
    tw_program *program = tw_set_running(NULL);
    swapcontext(&self->state, self->scheduler);
    tw_set_running(program);
}

/* The host's code may need more of a stack than a fiber has. */
static int poll_program(tw_cpu_context *context) {
    fiber *self = (fiber *)context;
    self->is_polling = self->program.is_on_caller;
    if (self->is_polling)
        leave_stack(self);
    self->is_polling = false;
    return atomic_load_explicit(&self->program.launch->has_failed, memory_order_relaxed);
}

static int pause_program(tw_cpu_context *context) {
    fiber *self = (fiber *)context;
    tw_relax();
    if (++self->spins == SPINS_IN_A_TURN) {
        self->spins = 0;
        leave_stack(self);
    }
    return atomic_load_explicit(&self->program.launch->has_failed, memory_order_relaxed);
}

bool tw_runs_alone(const tw_program *program) {
    const tw_range *programs = program->launch->ranges;
    return ((const fiber *)program)->is_alone && atomic_load(&programs->next) >= programs->end;
}

int64_t tw_block_program(tw_program *program, bool has_worked) {
    fiber *self = (fiber *)program;
    if (!self->scheduler)
        return 1;
    self->is_idle = !has_worked;
    leave_stack(self);
    return self->idle_rounds;
}

/* makecontext passes only ints. */
static void run_fiber(unsigned high, unsigned low) {
    fiber *self = (fiber *)((uintptr_t)high << 32 | low);
    tw_cpu_run *launch = self->program.launch;
    for (int64_t next;
         !launch->has_failed && (next = atomic_fetch_add(&launch->ranges->next, 1)) < launch->ranges->end;) {
        self->spins = 0;
        tw_run_programs(&self->program, next, next + 1);
        atomic_fetch_add_explicit(&launch->finished, 1, memory_order_relaxed);
        tw_finish_streaming();
        launch->present++;
    }
    self->is_done = true;
}

static void prepare_stack(fiber *self) {
    getcontext(&self->state);
    self->state.uc_stack = (stack_t){.ss_sp = self->memory, .ss_size = STACK_BYTES};
    self->state.uc_link = self->scheduler;
    makecontext(&self->state, (void (*)(void))run_fiber, 2, (unsigned)((uintptr_t)self >> 32),
                (unsigned)(uintptr_t)self);
}

static void add_fiber(tw_cpu_run *launch, int thread, char *workspace, ucontext_t *scheduler, fiber **list) {
    size_t end = STACK_BYTES + (size_t)launch->kernel->scratch_bytes, bytes = end + sizeof(fiber);
    _Static_assert(sizeof(fiber) >= TW_CPU_SCRATCH_MARGIN, "the fiber itself is the scratch's margin");
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        tw_fail_for_memory(launch, bytes);
        return;
    }
    fiber *self = (fiber *)(memory + end);
    *self = (fiber){.program = tw_program_for(launch, thread, memory + STACK_BYTES, workspace),
                    .scheduler = scheduler,
                    .next = *list,
                    .memory = memory,
                    .bytes = bytes};
    self->program.context.pause = pause_program;
    self->program.context.poll = poll_program;
    prepare_stack(self);
    *list = self;
}

/* Give each fiber a turn, and return how many remain. */
static int64_t run_round(ucontext_t *scheduler, fiber **list, int64_t *idle_rounds) {
    int64_t count = 0, idle_before = (*idle_rounds)++;
    while (*list) {
        fiber *current = *list;
        current->is_alone = !count && !current->next;
        current->idle_rounds = count ? 0 : idle_before;
        current->is_idle = false;
        for (swapcontext(scheduler, &current->state); current->is_polling; swapcontext(scheduler, &current->state))
            tw_poll(current->program.launch);
        *idle_rounds = current->is_idle ? *idle_rounds : 0;
        if (current->is_done) {
            *list = current->next;
            munmap(current->memory, current->bytes);
        } else {
            list = &current->next;
            count++;
        }
    }
    return count;
}

/* What a thread saw when the launch last made progress. */
typedef struct watch {
    int64_t finished;
    int64_t rounds; /* for which it has held back from growing */
    int64_t stalls[TW_MAX_THREADS];
} watch;

static bool is_stuck(tw_cpu_run *launch, watch *since) {
    int64_t finished = atomic_load(&launch->finished);
    bool has_moved = finished != since->finished, all_wait = true;
    for (int thread = 0; thread < launch->threads; thread++) {
        int64_t stalls = atomic_load(&launch->ranges[thread].stalls);
        all_wait &= !stalls || stalls >= since->stalls[thread] + 2;
    }
    for (int thread = 0; thread < launch->threads && (has_moved || all_wait); thread++)
        since->stalls[thread] = atomic_load(&launch->ranges[thread].stalls);
    since->finished = finished;
    return all_wait && !has_moved;
}

/* An idle thread may as well begin another program. But a large grid that only waits, as for another rank's data, would
 * then take memory for all its programs at once; so it grows only when that has long seemed the last hope. */
static int64_t fibers_wanted(tw_cpu_run *launch, watch *since, int64_t count, int64_t idle_rounds) {
    if (launch->ranks && !launch->ranks->is_signalling && count >= ENOUGH_WAITERS && since->rounds++ < LONG_IDLENESS)
        return 0;
    if (!is_stuck(launch, since))
        return idle_rounds > 0 && count < ENOUGH_WAITERS;
    since->rounds = 0;
    return count;
}

static int pause_only_program(tw_cpu_context *context) {
    fiber *self = (fiber *)context;
    tw_relax();
    if (++self->spins == SPINS_IN_A_TURN) {
        self->spins = 0;
        sched_yield();
        if (!self->program.launch->ranks)
            context->poll(context);
    }
    return atomic_load_explicit(&self->program.launch->has_failed, memory_order_relaxed);
}

void tw_run_only_program(tw_cpu_run *launch, char *scratch, char *workspace) {
    fiber self = {.program = tw_program_for(launch, 0, scratch, workspace), .is_alone = true};
    self.program.context.pause = pause_only_program;
    launch->ranges->next = 1;
    tw_run_programs(&self.program, 0, 1);
}

void tw_run_fibers(tw_cpu_run *launch, int thread, char *workspace) {
    ucontext_t scheduler;
    fiber *fibers = NULL;
    watch since = {.finished = -1};
    tw_range *programs = launch->ranges;
    atomic_store(&launch->ranges[thread].stalls, 1);
    add_fiber(launch, thread, workspace, &scheduler, &fibers);
    for (int64_t count, idle_rounds = 0; (count = run_round(&scheduler, &fibers, &idle_rounds));) {
        atomic_fetch_add(&launch->ranges[thread].stalls, 1);
        if (thread == 0 && !launch->ranks) /* ranks hear of an interrupt through their world */
            tw_poll(launch);
        int64_t wanted = fibers_wanted(launch, &since, count, idle_rounds);
        int64_t more = tw_min(wanted, programs->end - atomic_load(&programs->next));
        if (more <= 0)
            sched_yield();
        for (; more > 0 && !launch->has_failed; more--)
            add_fiber(launch, thread, workspace, &scheduler, &fibers);
    }
    atomic_store(&launch->ranges[thread].stalls, 0);
}
