/* files.c: the few file operations that the cache and the external tools need, each carried through to its end. */
#include "runtime/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool tw_out_of_memory(tw_error *error) {
    return tw_set_error(error, TW_ERROR_MEMORY, "out of memory");
}

bool tw_copy_bytes(tw_bytes *copy, const void *data, size_t size, tw_error *error) {
    char *room = malloc(size + 1);
    if (!room)
        return tw_out_of_memory(error);
    memcpy(room, data, size);
    room[size] = 0;
    *copy = (tw_bytes){room, size};
    return true;
}

const char *tw_setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *tw_path_setting(const char *name, char room[PATH_MAX]) {
    const char *value = tw_setting(name);
    if (!value || value[0] != '~')
        return value;
    int length = (int)strcspn(value + 1, "/");
    const char *home = length ? NULL : tw_setting("HOME");
    char strings[PATH_MAX];
    struct passwd entry, *found = NULL;
    if (length && tw_format_path(room, "%.*s", length, value + 1))
        (void)getpwnam_r(room, &entry, strings, sizeof strings, &found);
    else if (!length && !home)
        (void)getpwuid_r(getuid(), &entry, strings, sizeof strings, &found);
    home = found ? found->pw_dir : home;
    return home && tw_format_path(room, "%s%s", home, value + 1 + length) ? room : value;
}

bool tw_is_switched_on(const char *name) {
    const char *value = tw_setting(name);
    return value && strcmp(value, "0") != 0;
}

bool tw_format_path(char path[PATH_MAX], const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    if (length >= PATH_MAX)
        errno = ENAMETOOLONG;
    return length >= 0 && length < PATH_MAX;
}

bool tw_read_all(int descriptor, tw_bytes *contents) {
    char *data = NULL;
    for (size_t size = 0, capacity = 0;;) {
        if (size + 1 >= capacity) {
            capacity = capacity ? 2 * capacity : 32768;
            char *larger = realloc(data, capacity);
            if (!larger)
                break;
            data = larger;
        }
        ssize_t count = read(descriptor, data + size, capacity - size - 1);
        if (count == 0) {
            data[size] = 0;
            char *fitted = realloc(data, size + 1);
            *contents = (tw_bytes){fitted ? fitted : data, size};
            return true;
        }
        if (count < 0 && errno != EINTR)
            break;
        size += count > 0 ? (size_t)count : 0;
    }
    free(data);
    return false;
}

bool tw_write_all(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

bool tw_read_file(const char *path, tw_bytes *contents) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_read = tw_read_all(descriptor, contents);
    close(descriptor);
    return is_read;
}

bool tw_publish_file(const char *path, const void *data, size_t size) {
    char unfinished[PATH_MAX];
    if (!tw_format_path(unfinished, "%s" TW_UNFINISHED_MARK "XXXXXX", path))
        return false;
    int descriptor = mkostemp(unfinished, O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_written = tw_write_all(descriptor, data, size);
    if (close(descriptor) == 0 && is_written && rename(unfinished, path) == 0)
        return true;
    int cause = errno;
    unlink(unfinished);
    errno = cause;
    return false;
}

bool tw_make_folder(const char *path) {
    char parent[PATH_MAX];
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        return true;
    if (errno != ENOENT || !tw_format_path(parent, "%s", path))
        return false;
    for (char *slash = strchr(parent + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(parent, 0700);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

bool tw_make_scratch_folder(char path[PATH_MAX]) {
    const char *places[] = {tw_setting("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (int i = 0; i < TW_COUNT(places); i++) {
        /* A relative path could be mistaken for an option on a tool's command line. */
        const char *prefix = places[i] && places[i][0] != '/' ? "./" : "";
        if (places[i] && tw_format_path(path, "%s%s/tilewright-XXXXXX", prefix, places[i]) && mkdtemp(path))
            return true;
    }
    return false;
}

void tw_remove_scratch_folder(const char *path) {
    DIR *folder = opendir(path);
    if (folder) {
        for (struct dirent *entry; (entry = readdir(folder));)
            if (entry->d_name[0] != '.')
                unlinkat(dirfd(folder), entry->d_name, 0);
        closedir(folder);
    }
    rmdir(path);
}
