/* pool.c: the threads of the CPU device: the host's OpenMP team if it has one, and otherwise our own.
 *
 * PyTorch's OpenMP workers spin for milliseconds after each operator. A second set of threads would fight them for the
 * cores whenever kernels and operators alternate; running on those very workers costs nothing.
 */
#include "runtime/cpu/pool.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "runtime/cpu/machine.h"
#include "runtime/cpu/openmp.h"

enum { SPIN_NANOSECONDS = 200 * 1000, SPINS_BETWEEN_YIELDS = 256 };

/* The state word: the threads at work, whether more may join them, and the number of the job. */
enum { WORKING = 0xffff, OPEN = 0x10000, NEXT_JOB = 0x20000 };

typedef struct member {
    tw_pool *pool;
    pthread_t thread;
    int number;
} member;

typedef struct openmp {
    bool is_allowed;
    unsigned long long libraries_seen;
    void (*parallel)(void (*work)(void *), void *data, unsigned threads, unsigned flags);
    int (*thread_number)(void), (*max_threads)(void);
} openmp;

struct tw_pool {
    _Atomic uint64_t state;
    void (*work)(void *data, int thread);
    void *data;
    int threads;
    atomic_int sleepers;
    atomic_bool is_taken, is_ending;
    pid_t process;
    pthread_mutex_t mutex;
    pthread_cond_t woken;
    openmp host;
    int member_count;
    member members[TW_MAX_THREADS];
};

/* ---- The host's OpenMP runtime ---- */

/* GNU OpenMP hangs in the child of a fork if the parent had used it, and nothing says whether it had. */
static bool may_be_forked(void) {
    enum { FLAGS_FIELD = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char text[512] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (!file)
        return true;
    const char *field = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
    (void)fclose(file);
    for (int skipped = 0; field && skipped < FLAGS_FIELD; skipped++)
        field = strchr(field + 1, ' ');
    return !field || (strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC);
}

int tw_pool_host_threads(tw_pool *pool) {
    openmp *host = &pool->host;
    if (host->is_allowed && !host->parallel) {
        void *library = tw_find_openmp(&host->libraries_seen);
        if (library) {
            *(void **)&host->thread_number = dlsym(library, "omp_get_thread_num");
            *(void **)&host->max_threads = dlsym(library, "omp_get_max_threads");
            if (host->thread_number && host->max_threads)
                *(void **)&host->parallel = dlsym(library, "GOMP_parallel");
        }
    }
    return host->parallel && host->max_threads ? host->max_threads() : 0;
}

static void work_for_host(void *data) {
    const tw_pool *pool = data;
    int thread = pool->host.thread_number();
    if (thread < pool->threads)
        pool->work(pool->data, thread);
}

/* ---- Our own threads ---- */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static bool has_news(tw_pool *pool, uint64_t job) {
    return atomic_load(&pool->state) / NEXT_JOB != job;
}

static void wait_for_job(tw_pool *pool, uint64_t last_job) {
    for (int64_t until = now() + SPIN_NANOSECONDS; now() < until; sched_yield())
        for (int spin = 0; spin < SPINS_BETWEEN_YIELDS; spin++, tw_relax())
            if (has_news(pool, last_job))
                return;
    pthread_mutex_lock(&pool->mutex);
    atomic_fetch_add(&pool->sleepers, 1);
    while (!has_news(pool, last_job))
        pthread_cond_wait(&pool->woken, &pool->mutex);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->mutex);
}

static void *serve(void *data) {
    const member *self = data;
    tw_pool *pool = self->pool;
    for (uint64_t job = 0; !atomic_load(&pool->is_ending);) {
        wait_for_job(pool, job);
        uint64_t state = atomic_load(&pool->state);
        while (state & OPEN && !atomic_compare_exchange_weak(&pool->state, &state, state + 1))
            continue;
        job = state / NEXT_JOB;
        if (state & OPEN) {
            if (self->number < pool->threads)
                pool->work(pool->data, self->number);
            atomic_fetch_sub(&pool->state, 1);
        }
    }
    return NULL;
}

/* If the system refuses a thread, those that exist do its share. Signals stay with the host's threads, but for
 * a kernel's own faults. */
static void start_members(tw_pool *pool, int count) {
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    cpu_set_t allowed;
    bool knows_processors = tw_allowed_processors(&allowed);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; pool->member_count < count; pool->member_count++) {
        member *next = &pool->members[pool->member_count];
        *next = (member){.pool = pool, .number = pool->member_count + 1};
        if (pthread_create(&next->thread, NULL, serve, next))
            break;
        pthread_setname_np(next->thread, "tilewright");
        if (knows_processors)
            pthread_setaffinity_np(next->thread, sizeof allowed, &allowed);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void announce(tw_pool *pool, uint64_t change) {
    atomic_fetch_add(&pool->state, change);
    if (atomic_load(&pool->sleepers)) {
        pthread_mutex_lock(&pool->mutex);
        pthread_cond_broadcast(&pool->woken);
        pthread_mutex_unlock(&pool->mutex);
    }
}

void tw_pool_run(tw_pool *pool, int threads, void (*work)(void *data, int thread), void *data) {
    pool->work = work;
    pool->data = data;
    pool->threads = threads;
    /* The whole team, since GNU OpenMP ends the threads that a smaller one leaves out. */
    if (pool->host.parallel && pool->host.max_threads() >= threads) {
        pool->host.parallel(work_for_host, pool, 0, 0);
        return;
    }
    if (pool->member_count < threads - 1)
        start_members(pool, threads - 1);
    announce(pool, NEXT_JOB | OPEN);
    work(data, 0);
    atomic_fetch_sub(&pool->state, OPEN);
    for (int spin = 1; atomic_load(&pool->state) & WORKING; spin++, tw_relax())
        if (spin % SPINS_BETWEEN_YIELDS == 0) {
            sched_yield();
            spin = 0;
        }
}

/* ---- The pool ---- */

tw_pool *tw_pool_create(void) {
    tw_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return NULL;
    const char *setting = getenv("TILEWRIGHT_OPENMP");
    pool->host.is_allowed = !(setting && !strcmp(setting, "0")) && !may_be_forked();
    pool->process = getpid();
    pthread_mutex_init(&pool->mutex, NULL);
    pthread_cond_init(&pool->woken, NULL);
    return pool;
}

void tw_pool_destroy(tw_pool *pool) {
    if (pool && tw_pool_is_ours(pool)) {
        atomic_store(&pool->is_ending, true);
        announce(pool, NEXT_JOB);
        for (int index = 0; index < pool->member_count; index++)
            pthread_join(pool->members[index].thread, NULL);
        pthread_mutex_destroy(&pool->mutex);
        pthread_cond_destroy(&pool->woken);
    }
    free(pool);
}

bool tw_pool_is_ours(const tw_pool *pool) {
    return pool->process == getpid();
}

bool tw_pool_acquire(tw_pool *pool) {
    return !atomic_exchange_explicit(&pool->is_taken, true, memory_order_acquire);
}

void tw_pool_release(tw_pool *pool) {
    atomic_store_explicit(&pool->is_taken, false, memory_order_release);
}
