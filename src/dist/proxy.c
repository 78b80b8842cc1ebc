/* proxy.c: carry a GPU's puts, gets and signals to other nodes, as MPI's messages. Only the monitor thread runs this.
 *
 * The origin sends an order and, for a put, the data. The target's proxy carries it out, and replies with a get's data
 * or with nothing. A proxy has one order going out and one coming in, and blocks on neither, so two proxies cannot wait
 * for each other. Messages are used, and not the window, since they are what a CUDA-aware MPI takes device memory for.
 *
 * A kernel may fill the GPU while it waits, so the proxy launches none: it only copies (see copier.h). A sum
 * is thus a read and a write, and is atomic because every rank's sums go through the owner's proxy.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "dist/copier.h"
#include "dist/mpi.h"

enum { NON_BLOCKING = 1 };
enum { ORDER_TAG = 1, DATA_TAG, REPLY_TAG };

/* For one chunk of a request. */
typedef struct order {
    int64_t service;
    int64_t offset, bytes; /* from the start of the target's heap */
    uint64_t value;
} order;

typedef enum phase { IDLE, RECEIVING_ORDER, RECEIVING_DATA, REPLYING, AWAITING_REPLY } phase;

typedef struct channel {
    phase phase;
    order order;
    tw_messages messages;
    char *staging; /* pinned, of TW_CHUNK_BYTES */
} channel;

struct tw_proxy {
    tw_world *world;
    tw_gpu *gpu;
    void *stream;
    tw_copier copier;
    bool is_direct;   /* MPI takes device memory */
    bool has_entered; /* the GPU is current on the monitor thread */
    channel out, in;
    tw_request request; /* that `out` is working on */
    int64_t done;       /* of its bytes */
    int origin;         /* of the order that `in` is working on */
    tw_error error;
};

static void *pointer_to(uint64_t address) {
    return (tw_argument){.u64 = address}.pointer;
}

/* Between a channel's staging buffer and the GPU. The copier can reach only the heap and the barriers' cells. */
static bool copy(tw_proxy *self, bool writes, uint64_t address, char *staging, int64_t bytes) {
    uint64_t ends[] = {(uintptr_t)staging, address};
    uint64_t offset = address - self->gpu->segments[self->world->rank];
    int64_t size = TW_GPU_HEAP_OFFSET + self->world->heaps[TW_BACKEND_CUDA].table[TW_WORLD_HEAP_BYTES];
    if (!self->copier.process || offset > (uint64_t)size || (int64_t)offset + bytes > size)
        return tw_copy_and_wait(self->gpu->driver, ends[writes], ends[!writes], bytes, self->stream, &self->error);
    return tw_ask_copier(&self->copier, writes, (int64_t)offset, staging, bytes, &self->error);
}

static uint64_t address_of(const tw_proxy *self, const order *order) {
    return (uint64_t)(self->world->heaps[TW_BACKEND_CUDA].table[TW_WORLD_HEAP] + order->offset);
}

static bool is_signal(const order *order) {
    return order->service == TW_SERVICE_SET || order->service == TW_SERVICE_ADD;
}

static bool apply_signal(tw_proxy *self, const channel *side) {
    uint64_t *cell = (uint64_t *)side->staging, address = address_of(self, &side->order);
    *cell = 0;
    if (side->order.service == TW_SERVICE_ADD && !copy(self, false, address, side->staging, side->order.bytes))
        return false;
    *cell += side->order.value;
    return copy(self, true, address, side->staging, side->order.bytes);
}

static bool post(tw_proxy *self, channel *side, bool sends, void *data, int64_t bytes, int rank, int tag) {
    return tw_mpi_post(self->world->mpi, &side->messages, sends, data, (int)bytes, rank, tag) ||
           tw_transport_failed(self->world, &self->error);
}

static bool send_chunk(tw_proxy *self, channel *side, uint64_t address, int rank, int tag) {
    int64_t bytes = side->order.bytes;
    if (self->is_direct)
        return post(self, side, true, pointer_to(address), bytes, rank, tag);
    return copy(self, false, address, side->staging, bytes) && post(self, side, true, side->staging, bytes, rank, tag);
}

static bool expect_chunk(tw_proxy *self, channel *side, uint64_t address, int rank, int tag) {
    return post(self, side, false, self->is_direct ? pointer_to(address) : side->staging, side->order.bytes, rank, tag);
}

static bool deliver_chunk(tw_proxy *self, const channel *side, uint64_t address) {
    return self->is_direct || copy(self, true, address, side->staging, side->order.bytes);
}

/* ---- Going out ---- */

static bool finish_request(tw_proxy *self) {
    self->out.phase = IDLE;
    __atomic_store_n(&self->gpu->mailbox->served, self->request.number, __ATOMIC_RELEASE);
    return true;
}

static bool send_order(tw_proxy *self) {
    const tw_request *request = &self->request;
    channel *out = &self->out;
    int64_t offset = (int64_t)request->remote - self->world->heaps[TW_BACKEND_CUDA].table[TW_WORLD_HEAP];
    out->order = (order){request->service, offset + self->done,
                         tw_min((int64_t)request->bytes - self->done, TW_CHUNK_BYTES), request->local};
    if (request->rank == self->world->rank) /* only a sum asks this */
        return apply_signal(self, out) && finish_request(self);
    out->phase = AWAITING_REPLY;
    uint64_t local = request->local + (uint64_t)self->done;
    return (request->service == TW_SERVICE_GET ? expect_chunk(self, out, local, request->rank, REPLY_TAG)
                                               : post(self, out, false, NULL, 0, request->rank, REPLY_TAG)) &&
           post(self, out, true, &out->order, sizeof out->order, request->rank, ORDER_TAG) &&
           (request->service != TW_SERVICE_PUT || send_chunk(self, out, local, request->rank, DATA_TAG));
}

static const tw_request *next_request(const tw_proxy *self) {
    const tw_mailbox *mailbox = self->gpu->mailbox;
    const tw_request *slot = &mailbox->requests[mailbox->served % TW_QUEUE_LENGTH];
    return __atomic_load_n(&slot->number, __ATOMIC_ACQUIRE) == mailbox->served + 1 ? slot : NULL;
}

static bool advance_out(tw_proxy *self) {
    channel *out = &self->out;
    if (out->phase == IDLE) {
        self->request = *next_request(self);
        self->done = 0;
        return send_order(self);
    }
    if (out->order.service == TW_SERVICE_GET && !deliver_chunk(self, out, self->request.local + (uint64_t)self->done))
        return false;
    self->done += out->order.bytes;
    return self->done < (int64_t)self->request.bytes ? send_order(self) : finish_request(self);
}

/* ---- Coming in ---- */

static bool advance_in(tw_proxy *self) {
    channel *in = &self->in;
    const order *order = &in->order;
    phase finished = in->phase;
    if (finished == IDLE || finished == REPLYING) {
        in->phase = finished == IDLE ? RECEIVING_ORDER : IDLE;
        return finished == REPLYING || post(self, in, false, &in->order, sizeof in->order, self->origin, ORDER_TAG);
    }
    uint64_t address = address_of(self, order);
    if (finished == RECEIVING_ORDER && order->service == TW_SERVICE_PUT) {
        in->phase = RECEIVING_DATA;
        return expect_chunk(self, in, address, self->origin, DATA_TAG);
    }
    in->phase = REPLYING;
    if (order->service == TW_SERVICE_GET)
        return send_chunk(self, in, address, self->origin, REPLY_TAG);
    return (is_signal(order) ? apply_signal(self, in) : deliver_chunk(self, in, address)) &&
           post(self, in, true, NULL, 0, self->origin, REPLY_TAG);
}

/* ---- The whole ---- */

static bool advance(tw_proxy *self, channel *side) {
    tw_mpi *mpi = self->world->mpi;
    bool is_out = side == &self->out, is_due = false;
    if (side->phase == IDLE && !is_out)
        self->origin = tw_mpi_find_sender(mpi, ORDER_TAG);
    if (side->phase == IDLE)
        is_due = is_out ? next_request(self) != NULL : self->origin >= 0;
    else if (!tw_mpi_test(mpi, &side->messages, &is_due))
        tw_transport_failed(self->world, &self->error);
    return is_due && (is_out ? advance_out : advance_in)(self);
}

bool tw_serve_gpu(tw_proxy *self) {
    if (self->error.status != TW_OK)
        return false;
    if (!self->has_entered) {
        self->has_entered = tw_enter_device(self->gpu->driver, self->gpu->device, &(tw_visit){0}, &self->error);
        /* Or a graph that another thread is capturing would forbid these copies. The thread keeps the mode. */
        self->gpu->driver->exchange_capture_mode(&(int){TW_CAPTURE_RELAXED});
    }
    bool has_worked = self->has_entered && advance(self, &self->out);
    has_worked |= self->has_entered && advance(self, &self->in);
    if (self->error.status != TW_OK)
        tw_raise_alarm(self->world, false, "the proxy of rank %d %s", self->world->rank, self->error.message);
    return has_worked;
}

tw_proxy *tw_open_proxy(tw_world *world, tw_gpu *gpu, tw_error *error) {
    int (*create_stream)(void **stream, unsigned flags) = NULL;
    *(void **)&create_stream = dlsym(gpu->driver->library, "cuStreamCreate");
    tw_proxy *self = calloc(1, sizeof *self);
    if (!self || !create_stream) {
        (void)(self ? tw_set_error(error, TW_ERROR_ENVIRONMENT, "the CUDA driver has no streams")
                    : tw_out_of_memory(error));
        free(self);
        return NULL;
    }
    *self = (tw_proxy){.world = world, .gpu = gpu, .is_direct = tw_mpi_takes_device_memory(world->mpi)};
    int result = create_stream(&self->stream, NON_BLOCKING);
    result = result ? result : gpu->driver->allocate_host((void **)&self->out.staging, 2 * (size_t)TW_CHUNK_BYTES, 0);
    char *const *command = world->context->copier_command;
    if (!tw_driver_check(gpu->driver, result, "prepare the GPU for ranks on other nodes", error) ||
        (command && !tw_start_copier(&self->copier, command, gpu, gpu->segments[world->rank], error))) {
        tw_close_proxy(self);
        return NULL;
    }
    self->in.staging = self->out.staging + TW_CHUNK_BYTES;
    return self;
}

void tw_close_proxy(tw_proxy *self) {
    if (self)
        tw_stop_copier(&self->copier);
    if (!self || self->out.messages.count || self->in.messages.count)
        return; /* after a failure, MPI may still use the buffers */
    int (*destroy_stream)(void *stream) = NULL;
    *(void **)&destroy_stream = dlsym(self->gpu->driver->library, "cuStreamDestroy_v2");
    if (self->stream && destroy_stream)
        destroy_stream(self->stream);
    if (self->out.staging)
        self->gpu->free_on_host(self->out.staging);
    free(self);
}
