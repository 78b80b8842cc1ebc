/* signals.c: Ctrl-C during a long launch or compile, and the faults of kernels on the CPU. */
#include "signals.h"

#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { MILLISECONDS_BETWEEN_CHECKS = 100 }; /* taking the GIL from a busy thread costs 5 */

bool tw_python_is_interrupted(void) {
    static _Thread_local int64_t next_check;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    int64_t milliseconds = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (milliseconds < next_check)
        return false;
    next_check = milliseconds + MILLISECONDS_BETWEEN_CHECKS;
    if (syscall(SYS_gettid) != getpid()) /* only the main thread runs handlers */
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool has_raised = PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return has_raised;
}

static struct sigaction earlier_actions[2];

static void on_fault(int number, siginfo_t *details, void *registers) {
    bool is_from_processor = details->si_code > 0;
    /* A handler that was installed after this one, such as faulthandler's, raises the signal again. */
    if (is_from_processor || details->si_pid == getpid())
        tw_cpu_abandon_program(is_from_processor ? details->si_addr : NULL);
    const struct sigaction *earlier = &earlier_actions[number == SIGBUS];
    if (earlier->sa_flags & SA_SIGINFO) {
        earlier->sa_sigaction(number, details, registers);
        return;
    }
    sigaction(number, earlier, NULL);
    if (!is_from_processor) /* else the instruction faults again */
        (void)raise(number);
}

void tw_catch_wild_accesses(void) {
    static bool is_catching;
    if (is_catching)
        return;
    is_catching = true;
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    sigaction(SIGSEGV, &action, &earlier_actions[0]);
    sigaction(SIGBUS, &action, &earlier_actions[1]);
}
