#include "dist/copier.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct greeting {
    tw_ipc_handle segment;
    int device;
} greeting;

/* A write's data follows it. Each message is answered by a tw_error, which a read's data follows. */
typedef struct task {
    int64_t offset, bytes, writes;
} task;

static bool transmit(int socket, bool sends, void *data, size_t bytes) {
    while (bytes) {
        ssize_t count = sends ? send(socket, data, bytes, MSG_NOSIGNAL) : recv(socket, data, bytes, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        data = (char *)data + tw_max(count, 0);
        bytes -= (size_t)tw_max(count, 0);
    }
    return true;
}

/* ---- The rank's side ---- */

static bool has_ended(tw_error *error) {
    return tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot copy on the GPU: the process that does so has ended");
}

static bool receive_answer(const tw_copier *copier, tw_error *error) {
    tw_error answer;
    if (!transmit(copier->socket, false, &answer, sizeof answer))
        return has_ended(error);
    return answer.status == TW_OK || tw_set_error(error, answer.status, "%s", answer.message);
}

/* Returns an errno. The child takes no signals: Ctrl-C is for the rank, whose end closes the socket. */
static int spawn(pid_t *process, char *const *command, int input) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int failure = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    failure = failure ? failure : posix_spawn(process, command[0], &actions, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

bool tw_start_copier(tw_copier *copier, char *const *command, const tw_gpu *gpu, uint64_t segment, tw_error *error) {
    greeting hello = {.device = gpu->device};
    if (!tw_driver_check(gpu->driver, gpu->export_memory(&hello.segment, segment), "share the heap on the GPU", error))
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot make a socket: %s", strerror(errno));
    pid_t process = 0;
    int failure = spawn(&process, command, ends[1]);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot start %s: %s", command[0], strerror(failure));
    }
    *copier = (tw_copier){process, ends[0]};
    return transmit(copier->socket, true, &hello, sizeof hello) ? receive_answer(copier, error) : has_ended(error);
}

bool tw_ask_copier(const tw_copier *copier, bool writes, int64_t offset, void *data, int64_t bytes, tw_error *error) {
    if (!transmit(copier->socket, true, &(task){offset, bytes, writes}, sizeof(task)) ||
        (writes && !transmit(copier->socket, true, data, (size_t)bytes)))
        return has_ended(error);
    return receive_answer(copier, error) &&
           (writes || transmit(copier->socket, false, data, (size_t)bytes) || has_ended(error));
}

void tw_stop_copier(tw_copier *copier) {
    if (!copier->process)
        return;
    shutdown(copier->socket, SHUT_RDWR); /* a fork of the rank may hold the socket too */
    close(copier->socket);
    while (waitpid(copier->process, NULL, 0) < 0 && errno == EINTR)
        continue;
    copier->process = 0;
}

/* ---- The copier's side ---- */

typedef struct server {
    tw_driver *driver;
    uint64_t segment;
    void *buffer;
    tw_error answer;
} server;

static bool open_segment(server *self, tw_context *context, const greeting *hello) {
    self->driver = context ? tw_context_driver(context, &self->answer) : NULL;
    if (!self->driver || !tw_enter_device(self->driver, hello->device, &(tw_visit){0}, &self->answer))
        return false;
    int (*import_memory)(uint64_t * address, tw_ipc_handle handle, unsigned flags) = NULL;
    *(void **)&import_memory = dlsym(self->driver->library, "cuIpcOpenMemHandle_v2");
    int result = import_memory(&self->segment, hello->segment, TW_ENABLE_PEER_ACCESS);
    result = result ? result : self->driver->allocate_host(&self->buffer, TW_CHUNK_BYTES, 0);
    return tw_driver_check(self->driver, result, "map the heap on the GPU in a second process", &self->answer);
}

static bool serve(server *self) {
    task next;
    if (!transmit(STDIN_FILENO, false, &next, sizeof next) ||
        (next.writes && !transmit(STDIN_FILENO, false, self->buffer, (size_t)next.bytes)))
        return false;
    uint64_t ends[] = {(uintptr_t)self->buffer, self->segment + (uint64_t)next.offset};
    bool is_done =
        tw_copy_and_wait(self->driver, ends[next.writes], ends[!next.writes], next.bytes, NULL, &self->answer);
    return transmit(STDIN_FILENO, true, &self->answer, sizeof self->answer) && is_done &&
           (next.writes || transmit(STDIN_FILENO, true, self->buffer, (size_t)next.bytes));
}

void tw_serve_copies(void) {
    server self = {0};
    greeting hello;
    if (!transmit(STDIN_FILENO, false, &hello, sizeof hello))
        return;
    tw_context *context = tw_context_create(&self.answer);
    bool is_open = open_segment(&self, context, &hello);
    if (transmit(STDIN_FILENO, true, &self.answer, sizeof self.answer) && is_open)
        while (serve(&self))
            continue;
    tw_context_destroy(context);
}
