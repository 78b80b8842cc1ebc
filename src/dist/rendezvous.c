/* rendezvous.c: how the ranks of a node come to map the same memory.
 *
 * The first rank makes an anonymous file and hands its descriptor to the others over an abstract local socket. Neither
 * has a name in any file system, so nothing outlives the ranks, however they end; and both ends check that the other
 * belongs to the same user. Each rank then locks one byte of the file. The system drops that lock when the process
 * ends, which is how the others learn of a death.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "dist/world.h"

enum { STRIDE_ALIGNMENT = 2 << 20, RETRY_TIME = 2 * TW_MILLISECOND, LOOK_MILLISECONDS = 100 };

typedef struct greeting {
    int64_t place, node_size, stride;
} greeting;

typedef struct meeting {
    tw_world *world;
    struct sockaddr_un address;
    greeting own;
    int64_t deadline;
    tw_error *error;
} meeting;

static bool fail(const meeting *self, const char *action) {
    return tw_set_error(self->error, TW_ERROR_ENVIRONMENT, "rank %d cannot %s: %s", self->world->rank, action,
                        strerror(errno));
}

static bool is_same_user(int connection) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

/* A rank that has ended holds no lock yet by which to tell, so `tilewright run` binds a socket named after it: see
 * dist/_launcher.py. Gives -1 if there is no such rank. */
static int find_ended_rank(const tw_world *world) {
    const char *job = world->follows_launcher ? tw_setting("TILEWRIGHT_JOB") : NULL;
    int probe = job ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1, ended = -1;
    for (int rank = 0; probe >= 0 && rank < world->size && ended < 0; rank++) {
        struct sockaddr_un mark = {.sun_family = AF_UNIX};
        int length = snprintf(mark.sun_path + 1, sizeof mark.sun_path - 1, "tilewright-%.64s-ended-%d", job, rank);
        socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
        ended = connect(probe, (const void *)&mark, size) == 0 ? rank : -1;
    }
    if (probe >= 0)
        close(probe);
    return ended;
}

static bool may_go_on(const meeting *self) {
    bool is_in_time = tw_now() < self->deadline && find_ended_rank(self->world) < 0;
    errno = ETIMEDOUT;
    return is_in_time;
}

/* A signal ends the wait too, so that Ctrl-C works. */
static bool await_input(const meeting *self, int descriptor) {
    int ready = 0;
    do
        ready = poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, LOOK_MILLISECONDS);
    while (!ready && may_go_on(self));
    return ready > 0;
}

/* One byte, with a descriptor beside it. */
static bool pass_descriptor(int connection, int *descriptor, bool sends) {
    _Alignas(struct cmsghdr) char room[CMSG_SPACE(sizeof(int))] = {0};
    char byte = 0;
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = room, .msg_controllen = sizeof room};
    struct cmsghdr *header = (struct cmsghdr *)room;
    if (sends) {
        *header =
            (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), descriptor, sizeof(int));
        return sendmsg(connection, &message, MSG_NOSIGNAL) == 1;
    }
    if (recvmsg(connection, &message, MSG_CMSG_CLOEXEC) != 1 || header->cmsg_type != SCM_RIGHTS)
        return false;
    memcpy(descriptor, CMSG_DATA(header), sizeof(int));
    return true;
}

static bool report_absent(const meeting *self, const int *guests) {
    int rank = 0;
    while (self->world->places[rank] <= 0 || guests[self->world->places[rank]] >= 0)
        rank++;
    return tw_set_error(self->error, TW_ERROR_EXECUTION, "rank %d has not joined rank %d: %s", rank, self->world->rank,
                        strerror(errno));
}

static bool admit(const meeting *self, int listener, int *guests) {
    for (int count = 1; count < self->own.node_size;) {
        if (!await_input(self, listener))
            return report_absent(self, guests);
        int guest = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        greeting other;
        if (guest < 0)
            return fail(self, "meet the other ranks");
        if (!is_same_user(guest) || !await_input(self, guest) || read(guest, &other, sizeof other) != sizeof other) {
            close(guest);
            continue;
        }
        bool is_expected = other.node_size == self->own.node_size && other.place > 0 && other.place < other.node_size &&
                           guests[other.place] < 0;
        if (!is_expected || other.stride != self->own.stride) {
            close(guest);
            return tw_set_error(self->error, TW_ERROR_ARGUMENT, "the ranks disagree about %s",
                                is_expected ? "the size of the heap" : "their number, or two claim the same rank");
        }
        guests[other.place] = guest;
        count++;
    }
    return true;
}

static bool host(const meeting *self) {
    tw_world *world = self->world;
    world->segment = memfd_create("tilewright-heaps", MFD_CLOEXEC);
    if (world->segment < 0 || ftruncate(world->segment, self->own.stride * world->node_size) != 0)
        return fail(self, "make the shared heaps");
    if (world->node_size == 1)
        return true;
    int guests[TW_MAX_WORLD_SIZE], listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    memset(guests, -1, sizeof guests);
    bool is_listening = listener >= 0 && bind(listener, (const void *)&self->address, sizeof self->address) == 0 &&
                        listen(listener, TW_MAX_WORLD_SIZE) == 0;
    bool succeeded = is_listening ? admit(self, listener, guests) : fail(self, "listen for the other ranks");
    /* First, so that a guest which goes on to another world of the same name cannot find this one. */
    close(listener);
    for (int place = 1; place < world->node_size; place++) {
        if (succeeded && !pass_descriptor(guests[place], &world->segment, true))
            succeeded = fail(self, "share the heaps");
        if (guests[place] >= 0)
            close(guests[place]);
    }
    return succeeded;
}

static bool visit(const meeting *self) {
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool succeeded = connection >= 0;
    while (succeeded && connect(connection, (const void *)&self->address, sizeof self->address) != 0) {
        succeeded =
            errno == ECONNREFUSED && nanosleep(&(struct timespec){.tv_nsec = RETRY_TIME}, NULL) == 0 && may_go_on(self);
    }
    if (succeeded) {
        errno = is_same_user(connection) ? ECONNRESET : EACCES;
        succeeded = errno != EACCES && send(connection, &self->own, sizeof self->own, MSG_NOSIGNAL) > 0 &&
                    await_input(self, connection) && pass_descriptor(connection, &self->world->segment, false);
    }
    if (!succeeded)
        fail(self, "join the first rank of its node");
    close(connection);
    return succeeded;
}

static struct flock lock_of(const tw_world *world, int rank) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = world->places[rank], .l_len = 1};
}

static bool map_heaps(const meeting *self, int64_t heap_offset, int64_t heap_bytes) {
    tw_world *world = self->world;
    size_t bytes = world->stride * (size_t)world->node_size;
    char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, world->segment, 0);
    if (mapping == MAP_FAILED)
        return fail(self, "map the heaps (TILEWRIGHT_HEAP_SIZE can make them smaller)");
    madvise(mapping, bytes, MADV_DONTDUMP);
    world->mapping = mapping;
    world->control = tw_control_of(world, world->rank);
    int64_t *table = world->heaps[TW_BACKEND_CPU].table;
    table[TW_WORLD_HEAP] = (int64_t)world->control + heap_offset;
    table[TW_WORLD_HEAP_BYTES] = heap_bytes;
    for (int rank = 0; rank < world->size; rank++)
        if (world->places[rank] >= 0)
            table[TW_WORLD_DISTANCES + rank] = (char *)tw_control_of(world, rank) - (char *)world->control;
    struct flock lock = lock_of(world, world->rank);
    world->control->has_joined = fcntl(world->segment, F_SETLK, &lock) == 0;
    return true;
}

bool tw_share_segment(tw_world *world, const char *job, tw_error *error) {
    /* A page costs nothing until it is used, but MPI may pin the whole of a heap. */
    int64_t heap_bytes = (int64_t)world->heap_bytes_asked, heap_offset = tw_round_up(sizeof(tw_control), 1 << 16);
    heap_bytes = heap_bytes ? heap_bytes : (int64_t)(tw_spans_nodes(world) ? 1 : 8) << 30;
    world->stride = (size_t)tw_round_up(heap_offset + heap_bytes, STRIDE_ALIGNMENT);
    meeting self = {.world = world,
                    .address.sun_family = AF_UNIX,
                    .own = {world->places[world->rank], world->node_size, (int64_t)world->stride},
                    /* Processes may be slow to start, however short a wait in a kernel should be. */
                    .deadline = tw_now() + tw_max(world->host_patience, 60LL * TW_SECOND),
                    .error = error};
    tw_hasher hasher = tw_hasher_start();
    char name[TW_DIGEST_TEXT_BYTES];
    tw_hash_string(&hasher, job);
    tw_digest digest = tw_hasher_finish(&hasher);
    tw_digest_text(&digest, name);
    snprintf(self.address.sun_path + 1, sizeof self.address.sun_path - 1, "tilewright-%u-%s", geteuid(), name);
    if (self.own.place ? visit(&self) : host(&self))
        return map_heaps(&self, heap_offset, heap_bytes);
    int ended = find_ended_rank(world);
    return ended >= 0 && tw_set_error(error, TW_ERROR_EXECUTION, "rank %d has ended without joining the others", ended);
}

bool tw_has_died(const tw_world *world, int rank) {
    if (rank == world->rank || world->places[rank] < 0 || !tw_control_of(world, rank)->has_joined)
        return false;
    struct flock lock = lock_of(world, rank);
    return fcntl(world->segment, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK && !world->control->has_left[rank];
}
