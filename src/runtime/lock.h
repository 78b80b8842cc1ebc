/* lock.h: a lock that the child of a fork can take, though a thread of its parent held it.
 *
 * That thread does not exist in the child, so what it was doing under the lock is never finished there. Whoever holds
 * one of these must therefore publish only finished work.
 */
#ifndef TW_RUNTIME_LOCK_H
#define TW_RUNTIME_LOCK_H

/* All zeros is a free lock. */
typedef struct tw_lock {
    _Atomic int holder; /* a process id */
} tw_lock;

void tw_acquire(tw_lock *lock);
void tw_release(tw_lock *lock);

#endif
