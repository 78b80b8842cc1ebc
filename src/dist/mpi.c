/* mpi.c: starting and finishing MPI, and the calls that go between nodes. */
#include "dist/mpi.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <tilewright/dist.h>

#include "dist/mpi_library.h"
#include "runtime/files.h"
#include "support/numbers.h"

enum { LARGEST_COPY = 1 << 30 };

/* Larger than an MPI_Status under any interface. */
typedef int status[16];

struct tw_mpi {
    tw_mpi_library library;
    tw_handle communicator, window;
    bool is_ours;
    void (*before_finalising)(void *data);
    void *data;
    tw_mpi **attached; /* what MPI holds of us, which outlives us; NULL once it has begun to finalise */
    atomic_int failure, pending_count;
    bool is_pending[TW_MAX_WORLD_SIZE]; /* whether a put to that rank may not have arrived */
    pthread_mutex_t lock;
};

tw_mpi *tw_mpi_load(bool prefers_open_mpi, tw_error *error) {
    tw_mpi *mpi = calloc(1, sizeof *mpi);
    if (!mpi)
        tw_out_of_memory(error);
    if (!mpi || !tw_open_mpi_library(&mpi->library, prefers_open_mpi, error)) {
        free(mpi);
        return NULL;
    }
    pthread_mutex_init(&mpi->lock, NULL);
    return mpi;
}

void tw_mpi_destroy(tw_mpi *mpi_or_null) {
    if (!mpi_or_null)
        return;
    if (mpi_or_null->attached)
        *mpi_or_null->attached = NULL;
    pthread_mutex_destroy(&mpi_or_null->lock);
    free(mpi_or_null);
}

static bool check(tw_mpi *mpi, int result) {
    if (result)
        mpi->failure = result;
    return !result;
}

bool tw_mpi_explain(tw_mpi *mpi, const char *action, tw_error *error) {
    char text[1024] = "";
    int length = 0;
    mpi->library.explain(mpi->failure, text, &length);
    return tw_set_error(error, TW_ERROR_ENVIRONMENT, "MPI cannot %s: %s", action, text);
}

/* ---- Collective ---- */

bool tw_mpi_start(tw_mpi *mpi, int *rank, int *size, tw_error *error) {
    int is_initialised = 0, is_finalised = 0, level = 0;
    mpi->library.is_finalised(&is_finalised);
    if (is_finalised)
        return tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "MPI has been finalised, and a process can start it only once");
    mpi->library.is_initialised(&is_initialised);
    mpi->is_ours = !is_initialised;
    /* The program may go on to use MPI itself, beside our monitor thread. */
    int wanted = mpi->library.windows_refuse_threads ? mpi->library.serialised : mpi->library.multiple;
    return (check(mpi, is_initialised ? 0 : mpi->library.initialise(NULL, NULL, wanted, &level)) &&
            check(mpi, mpi->library.duplicate(mpi->library.world, &mpi->communicator)) &&
            check(mpi, mpi->library.handle_errors(mpi->communicator, mpi->library.return_errors)) &&
            check(mpi, mpi->library.get_rank(mpi->communicator, rank)) &&
            check(mpi, mpi->library.get_size(mpi->communicator, size))) ||
           tw_mpi_explain(mpi, "start", error);
}

bool tw_mpi_gather(tw_mpi *mpi, const void *own, int bytes, void *all, tw_error *error) {
    tw_handle type = mpi->library.byte;
    return check(mpi, mpi->library.gather(own, bytes, type, all, bytes, type, mpi->communicator)) ||
           tw_mpi_explain(mpi, "gather from the ranks", error);
}

bool tw_mpi_expose(tw_mpi *mpi, void *window, size_t bytes, tw_error *error) {
    int level = 0;
    mpi->library.query_threads(&level);
    if (level < (mpi->is_ours ? mpi->library.serialised : mpi->library.multiple))
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "ranks on several nodes need MPI to be initialised with %s",
                            mpi->is_ours ? "MPI_THREAD_SERIALIZED" : "MPI_THREAD_MULTIPLE, or not at all");
    int *model = NULL, has_model = 0;
    if (!check(mpi, mpi->library.create_window(window, (intptr_t)bytes, 1, mpi->library.no_info, mpi->communicator,
                                               &mpi->window)) ||
        !check(mpi, mpi->library.handle_window_errors(mpi->window, mpi->library.return_errors)) ||
        !check(mpi, mpi->library.ask_window(mpi->window, mpi->library.model_key, &model, &has_model)) ||
        !check(mpi, mpi->library.lock_all(0, mpi->window)))
        return tw_mpi_explain(mpi,
                              !mpi->library.windows_refuse_threads ? "open the heap to other nodes"
                              : level == mpi->library.multiple
                                  ? "open the heap to other nodes (over TCP, Open MPI 4 cannot once the program has "
                                    "started it, as importing mpi4py does; use Open MPI 5 or MPICH)"
                                  : "open the heap to other nodes (Open MPI 4 may need `--mca osc pt2pt`)",
                              error);
    return !has_model || *model == mpi->library.unified ||
           tw_set_error(error, TW_ERROR_ENVIRONMENT,
                        "this MPI keeps a separate copy of a window, so kernels would not see other nodes' puts; "
                        "ranks need one with MPI_WIN_UNIFIED");
}

static int refuse_copy(tw_handle communicator, int key, void *state, void *value, void *copy, int *is_copied) {
    (void)communicator, (void)key, (void)state, (void)value, (void)copy;
    return *is_copied = 0;
}

static int hear_finalising(tw_handle communicator, int key, void *value, void *state) {
    (void)communicator, (void)key, (void)state;
    tw_mpi *mpi = *(tw_mpi **)value;
    free(value);
    if (mpi) {
        mpi->attached = NULL;
        mpi->before_finalising(mpi->data);
    }
    return 0;
}

/* The first thing that MPI_Finalize does is to delete the attributes of MPI_COMM_SELF. */
bool tw_mpi_on_finalising(tw_mpi *mpi, void (*action)(void *data), void *data, tw_error *error) {
    int key = 0;
    mpi->before_finalising = action;
    mpi->data = data;
    mpi->attached = (tw_mpi **)malloc(sizeof *mpi->attached);
    if (!mpi->attached)
        return tw_out_of_memory(error);
    *mpi->attached = mpi;
    return (check(mpi, mpi->library.create_key(refuse_copy, hear_finalising, &key, NULL)) &&
            check(mpi, mpi->library.attach(mpi->library.self, key, (void *)mpi->attached))) ||
           tw_mpi_explain(mpi, "start", error);
}

bool tw_mpi_is_exposing(const tw_mpi *mpi_or_null) {
    return mpi_or_null && mpi_or_null->window;
}

void tw_mpi_finish(tw_mpi *mpi) {
    if (mpi->window) {
        mpi->library.unlock_all(mpi->window);
        mpi->library.free_window(&mpi->window);
    }
    mpi->window = 0;
    mpi->library.free_communicator(&mpi->communicator);
    if (mpi->is_ours && mpi->attached)
        mpi->library.finalise();
}

/* ---- One-sided ---- */

bool tw_mpi_copy(tw_mpi *mpi, void *local, int64_t offset, size_t bytes, int rank, bool is_put) {
    tw_handle type = mpi->library.byte;
    bool succeeded = true;
    pthread_mutex_lock(&mpi->lock);
    for (size_t done = 0; done < bytes && succeeded; done += LARGEST_COPY) {
        int count = (int)tw_min((int64_t)(bytes - done), LARGEST_COPY);
        succeeded =
            check(mpi, (is_put ? mpi->library.put : mpi->library.get)(
                           (char *)local + done, count, type, rank, offset + (intptr_t)done, count, type, mpi->window));
    }
    succeeded = succeeded && check(mpi, (is_put ? mpi->library.flush_local : mpi->library.flush)(rank, mpi->window));
    if (is_put && !mpi->is_pending[rank]) {
        mpi->is_pending[rank] = true;
        mpi->pending_count++;
    }
    pthread_mutex_unlock(&mpi->lock);
    return succeeded;
}

bool tw_mpi_complete(tw_mpi *mpi) {
    if (!mpi->pending_count)
        return true;
    bool succeeded = true;
    pthread_mutex_lock(&mpi->lock);
    for (int rank = 0; mpi->pending_count; rank++) {
        if (!mpi->is_pending[rank])
            continue;
        succeeded &= check(mpi, mpi->library.flush(rank, mpi->window));
        mpi->is_pending[rank] = false;
        mpi->pending_count--;
    }
    pthread_mutex_unlock(&mpi->lock);
    return succeeded;
}

bool tw_mpi_signal(tw_mpi *mpi, int64_t offset, int bytes, uint64_t value, bool adds, int rank) {
    tw_handle type = bytes == 4 ? mpi->library.uint32 : mpi->library.uint64;
    uint32_t narrow = (uint32_t)value;
    pthread_mutex_lock(&mpi->lock);
    bool succeeded =
        check(mpi, mpi->library.accumulate(bytes == 4 ? (void *)&narrow : &value, 1, type, rank, offset, 1, type,
                                           adds ? mpi->library.sum : mpi->library.replace, mpi->window)) &&
        check(mpi, mpi->library.flush(rank, mpi->window));
    pthread_mutex_unlock(&mpi->lock);
    return succeeded;
}

void tw_mpi_poll(tw_mpi *mpi) {
    if (pthread_mutex_trylock(&mpi->lock) != 0)
        return; /* whoever has it is inside MPI */
    int flag = 0;
    mpi->library.probe(0, 0, mpi->communicator, &flag, (status){0});
    mpi->library.synchronise(mpi->window);
    pthread_mutex_unlock(&mpi->lock);
}

/* ---- Messages ---- */

bool tw_mpi_takes_device_memory(const tw_mpi *mpi) {
    return mpi->library.supports_cuda && mpi->library.supports_cuda();
}

bool tw_mpi_post(tw_mpi *mpi, tw_messages *messages, bool sends, void *data, int bytes, int rank, int tag) {
    tw_handle *request = &messages->requests[messages->count++];
    *request = 0;
    pthread_mutex_lock(&mpi->lock);
    int result = (sends ? mpi->library.send : mpi->library.receive)(data, bytes, mpi->library.byte, rank, tag,
                                                                    mpi->communicator, request);
    pthread_mutex_unlock(&mpi->lock);
    return check(mpi, result);
}

bool tw_mpi_test(tw_mpi *mpi, tw_messages *messages, bool *are_done) {
    int result = 0, is_done = 1;
    pthread_mutex_lock(&mpi->lock);
    while (messages->count && is_done && !result) {
        result = mpi->library.test(&messages->requests[messages->count - 1], &is_done, (status){0});
        messages->count -= is_done && !result;
    }
    pthread_mutex_unlock(&mpi->lock);
    *are_done = !messages->count;
    return check(mpi, result);
}

int tw_mpi_find_sender(tw_mpi *mpi, int tag) {
    int flag = 0;
    status found = {0};
    pthread_mutex_lock(&mpi->lock);
    mpi->library.probe(mpi->library.any_source, tag, mpi->communicator, &flag, found);
    pthread_mutex_unlock(&mpi->lock);
    return flag ? found[mpi->library.source_in_status] : -1;
}
