/* tool.c: find a program and run it in a scratch folder. Nothing from a kernel reaches its command line. */
#include "runtime/tool.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool find_program(const char *name, int length, char path[PATH_MAX]) {
    if (memchr(name, '/', (size_t)length))
        return tw_format_path(path, "%.*s", length, name) && is_program(path);
    const char *folders = getenv("PATH");
    for (folders = folders ? folders : "/usr/local/bin:/usr/bin:/bin"; *folders;) {
        int extent = (int)strcspn(folders, ":");
        if (extent && tw_format_path(path, "%.*s/%.*s", extent, folders, length, name) && is_program(path))
            return true;
        folders += extent + (folders[extent] == ':');
    }
    return false;
}

bool tw_find_tool(const char *command, tw_tool *tool) {
    tool->word_count = 0;
    tool->interrupt = NULL;
    if (strlen(command) >= PATH_MAX)
        return false;
    if (find_program(command, (int)strlen(command), tool->path))
        return true;
    size_t length = strcspn(command, " ");
    if (!find_program(command, (int)length, tool->path))
        return false;
    for (char *word = tool->words;; word += length + 1) {
        command += length + strspn(command + length, " ");
        length = strcspn(command, " ");
        if (length == 0 || tool->word_count == TW_MAX_TOOL_WORDS)
            return length == 0;
        memcpy(word, command, length);
        word[length] = 0;
        tool->word_count++;
    }
}

static void hash_program(tw_hasher *hasher, const char *path) {
    struct stat status = {0};
    stat(path, &status);
    tw_hash_string(hasher, path);
    tw_hash_integer(hasher, status.st_size);
    tw_hash_integer(hasher, status.st_mtime);
}

void tw_hash_tool(tw_hasher *hasher, const tw_tool *tool) {
    hash_program(hasher, tool->path);
    const char *word = tool->words;
    for (int i = 0; i < tool->word_count; i++, word += strlen(word) + 1) {
        char path[PATH_MAX];
        tw_hash_string(hasher, word);
        if (find_program(word, (int)strlen(word), path))
            hash_program(hasher, path);
    }
}

/* A compiler's driver does not pass a signal on to the program that it is waiting for. */
static void kill_with_children(pid_t process) {
    char path[64], children[256] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", process, process);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(children, sizeof children, file))
            children[0] = 0;
        fclose(file);
    }
    kill(process, SIGTERM);
    char *rest = children;
    for (long child; (child = strtol(rest, &rest, 10)) > 0;)
        kill_with_children((pid_t)child);
}

/* Returns 0, or EINTR if it had to stop the child. */
static int wait_for(const tw_tool *tool, pid_t child, int *status) {
    enum { MILLISECONDS_BETWEEN_CHECKS = 50 };
    /* Without a pidfd, which is from Linux 5.3, the wait below is all there is. */
    struct pollfd ending = {tool->interrupt ? (int)syscall(SYS_pidfd_open, child, 0) : -1, POLLIN, 0};
    bool is_interrupted = false;
    while (ending.fd >= 0 && !is_interrupted && poll(&ending, 1, MILLISECONDS_BETWEEN_CHECKS) <= 0)
        is_interrupted = tool->interrupt && tool->interrupt();
    if (ending.fd >= 0)
        close(ending.fd);
    if (is_interrupted)
        kill_with_children(child);
    while (waitpid(child, status, 0) < 0 && errno == EINTR)
        continue;
    return is_interrupted ? EINTR : 0;
}

/* Returns 0 with the wait status in `status`, or else an errno. */
static int run(const tw_tool *tool, char *const *command, char *const *environment, int log, int *status) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    pid_t child = 0;
    failure = posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn(&child, command[0], &actions, NULL, command, environment);
    posix_spawn_file_actions_destroy(&actions);
    /* A host that ignores SIGCHLD gets no status, once the child has ended. Then the output file has to tell. */
    *status = 0;
    return failure ? failure : wait_for(tool, child, status);
}

enum { COMMAND_WORDS = TW_MAX_TOOL_WORDS + TW_MAX_TOOL_FLAGS + 5 };

/* Returns the number of words. */
static int start_command(const tw_tool *tool, const char *const *flags, int flag_count, const char **command) {
    int count = 0;
    command[count++] = tool->path;
    for (const char *word = tool->words; count <= tool->word_count; word += strlen(word) + 1)
        command[count++] = word;
    for (int i = 0; i < flag_count && i < TW_MAX_TOOL_FLAGS; i++)
        command[count++] = flags[i];
    return count;
}

/* This process's, with the tool's own folder last on the path. One block from malloc; NULL if memory runs out. */
static char **environment_for(const tw_tool *tool) {
    const char *path = getenv("PATH");
    path = path ? path : "/usr/bin:/bin";
    size_t count = 0, room = strlen("PATH=:") + strlen(path) + strlen(tool->path) + 1;
    while (environ[count])
        count++;
    char **environment = (char **)calloc(1, (count + 2) * sizeof(char *) + room);
    if (!environment)
        return NULL;
    environment[0] = (char *)(environment + count + 2);
    snprintf(environment[0], room, "PATH=%s:%.*s", path, (int)(strrchr(tool->path, '/') - tool->path), tool->path);
    for (size_t from = 0, to = 1; from < count; from++)
        if (strncmp(environ[from], "PATH=", strlen("PATH=")) != 0)
            environment[to++] = environ[from];
    return environment;
}

bool tw_run_tool_for_log(const tw_tool *tool, const char *role, const char *const *words, int count, tw_bytes *log,
                         tw_error *error) {
    const char *command[COMMAND_WORDS] = {0};
    start_command(tool, words, count, command);
    int descriptor = memfd_create("tilewright-log", MFD_CLOEXEC), status = 0;
    char **environment = environment_for(tool);
    bool has_run = environment && descriptor >= 0 &&
                   !(errno = run(tool, (char *const *)command, environment, descriptor, &status)) &&
                   lseek(descriptor, 0, SEEK_SET) == 0 && tw_read_all(descriptor, log);
    if (!has_run)
        tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot run %s %s: %m", role, tool->path);
    if (descriptor >= 0)
        close(descriptor);
    free((void *)environment);
    return has_run;
}

bool tw_run_tool(const tw_tool *tool, const char *role, const char *const *flags, int flag_count,
                 const char *input_name, const tw_bytes *input, tw_bytes *output, tw_error *error) {
    char folder[PATH_MAX], input_path[PATH_MAX], output_path[PATH_MAX];
    if (!tw_make_scratch_folder(folder))
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot make a temporary folder (%m); set TMPDIR");

    const char *command[COMMAND_WORDS] = {0};
    int count = start_command(tool, flags, flag_count, command);
    command[count++] = "-o";
    command[count++] = output_path;
    command[count] = input_path;

    bool succeeded = tw_format_path(input_path, "%s/%s", folder, input_name) &&
                     tw_format_path(output_path, "%s/output", folder) &&
                     tw_publish_file(input_path, input->data, input->size);
    /* In memory, so that the tool can still say that the disk is full. */
    int log = memfd_create("tilewright-log", MFD_CLOEXEC), status = 0;
    if (!succeeded) {
        tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot write in %s (%m); set TMPDIR", folder);
    } else if (log < 0 || (errno = run(tool, (char *const *)command, environ, log, &status))) {
        succeeded = tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot run %s %s: %m", role, tool->path);
    } else if (status != 0 || !tw_read_file(output_path, output)) {
        char text[sizeof error->message] = "";
        bool has_text = pread(log, text, sizeof text - 1, 0) > 0;
        succeeded = tw_set_error(error, TW_ERROR_ENVIRONMENT, "%s %s %s%s%s", role, tool->path,
                                 WIFSIGNALED(status) ? "was killed" : "failed", has_text ? ":\n" : "", text);
    }
    if (log >= 0)
        close(log);
    tw_remove_scratch_folder(folder);
    return succeeded;
}
