#include "runtime/lock.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

void tw_acquire(tw_lock *lock) {
    int process = getpid();
    while (atomic_exchange(&lock->holder, process) == process)
        syscall(SYS_futex, &lock->holder, FUTEX_WAIT_PRIVATE, process, NULL);
}

void tw_release(tw_lock *lock) {
    atomic_store(&lock->holder, 0);
    syscall(SYS_futex, &lock->holder, FUTEX_WAKE_PRIVATE, 1);
}
