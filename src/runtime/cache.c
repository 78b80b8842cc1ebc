/* cache.c: one file for each entry, named by its key.
 *
 * A file holds the contents and then a digest of key and contents, so one that was cut short, damaged or renamed is
 * never believed. It appears by rename, so no lock is needed. Entries are machine code, so those that another user
 * could have written are ignored. A file's time is that of its last use, and the oldest go first.
 */
#include "runtime/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_LIMIT_MEGABYTES = 1024, ABANDONED_AFTER_SECONDS = 3600, NAME_LENGTH = TW_DIGEST_TEXT_BYTES - 1 };

bool tw_cache_folder(char path[PATH_MAX]) {
    const char *own = TW_PATH_SETTING("TILEWRIGHT_CACHE_DIR"), *common = TW_PATH_SETTING("XDG_CACHE_HOME");
    const char *home = tw_setting("HOME");
    if (own)
        return tw_format_path(path, "%s", own);
    if (common)
        return tw_format_path(path, "%s/tilewright", common);
    return home && tw_format_path(path, "%s/.cache/tilewright", home);
}

static bool locate(const tw_digest *key, char folder[PATH_MAX], char path[PATH_MAX]) {
    char name[TW_DIGEST_TEXT_BYTES];
    tw_digest_text(key, name);
    return tw_cache_folder(folder) && tw_format_path(path, "%s/%s", folder, name);
}

static tw_digest checksum(const tw_digest *key, const void *data, size_t size) {
    tw_hasher hasher = tw_hasher_start();
    tw_hash_bytes(&hasher, key, sizeof *key);
    tw_hash_bytes(&hasher, data, size);
    return tw_hasher_finish(&hasher);
}

static bool is_private(int descriptor) {
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

bool tw_cache_read(const tw_digest *key, tw_bytes *contents) {
    char folder[PATH_MAX], path[PATH_MAX];
    int descriptor = locate(key, folder, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (descriptor < 0)
        return false;
    tw_bytes file = {0};
    bool is_sound = is_private(descriptor) && tw_read_all(descriptor, &file) && file.size >= sizeof(tw_digest);
    if (is_sound) {
        file.size -= sizeof(tw_digest);
        tw_digest expected = checksum(key, file.data, file.size);
        is_sound = memcmp(&expected, file.data + file.size, sizeof expected) == 0;
    }
    if (is_sound) {
        futimens(descriptor, NULL);
        file.data[file.size] = 0;
        *contents = file;
    } else {
        free(file.data);
    }
    close(descriptor);
    return is_sound;
}

/* ---- Keeping to the limit ---- */

typedef struct entry {
    char name[TW_DIGEST_TEXT_BYTES];
    double used;
    double size;
} entry;

typedef struct trimming {
    tw_arena arena;
    DIR *folder;
    double goal;
} trimming;

static int newest_first(const void *first, const void *second) {
    double difference = ((const entry *)second)->used - ((const entry *)first)->used;
    return (difference > 0) - (difference < 0);
}

/* The user may have named a folder that holds other things too, so only names that we could have made are touched. */
static void trim_folder(void *data) {
    trimming *job = data;
    int folder = dirfd(job->folder);
    TW_LIST(entry) entries = {0};
    for (struct dirent *file; (file = readdir(job->folder));) {
        struct stat status;
        if (strspn(file->d_name, "0123456789abcdef") != NAME_LENGTH || fstatat(folder, file->d_name, &status, 0) != 0)
            continue;
        const char *rest = file->d_name + NAME_LENGTH;
        if (!*rest) {
            entry found = {.used = (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec,
                           .size = (double)status.st_size};
            memcpy(found.name, file->d_name, NAME_LENGTH);
            TW_PUSH(&job->arena, entries, found);
        } else if (strstr(rest, TW_UNFINISHED_MARK) == rest && time(NULL) - status.st_mtime > ABANDONED_AFTER_SECONDS) {
            unlinkat(folder, file->d_name, 0);
        }
    }
    if (entries.count)
        qsort(entries.items, (size_t)entries.count, sizeof(entry), newest_first);
    double total = 0;
    for (int i = 0; i < entries.count; i++) {
        total += entries.items[i].size;
        if (total > job->goal)
            unlinkat(folder, entries.items[i].name, 0);
    }
}

double tw_cache_limit(void) {
    const char *setting = tw_setting("TILEWRIGHT_CACHE_MEGABYTES");
    char *end = NULL;
    double megabytes = setting ? strtod(setting, &end) : 0;
    return (setting && !*end && megabytes >= 0 ? megabytes : DEFAULT_LIMIT_MEGABYTES) * 1024 * 1024;
}

void tw_cache_write(const tw_digest *key, const void *data, size_t size) {
    char folder[PATH_MAX], path[PATH_MAX];
    double limit = tw_cache_limit();
    if ((double)size >= limit || !locate(key, folder, path) || !tw_make_folder(folder))
        return;
    char *file = malloc(size + sizeof(tw_digest));
    if (!file)
        return;
    tw_digest sum = checksum(key, data, size);
    memcpy(file, data, size);
    memcpy(file + size, &sum, sizeof sum);
    tw_publish_file(path, file, size + sizeof sum);
    free(file);

    /* Listing the folder at every write would be slow, and processes share no counter. So the key serves as dice: on
     * average the folder is cut to three quarters of the limit once for each 64th of the limit that is written. */
    uint32_t dice;
    memcpy(&dice, key->bytes, sizeof dice);
    if (dice * 0x1p-32 * limit > 64.0 * (double)size)
        return;
    trimming job = {.folder = opendir(folder), .goal = 0.75 * limit};
    if (job.folder) {
        tw_protect(&job.arena, NULL, trim_folder, &job);
        tw_arena_free(&job.arena);
        closedir(job.folder);
    }
}
