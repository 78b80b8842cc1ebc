/* files.h: settings from the environment, and whole files as blocks of memory. */
#ifndef TW_RUNTIME_FILES_H
#define TW_RUNTIME_FILES_H

#include <limits.h>

#include "support/arena.h"

/* From malloc, with a terminating zero that `size` does not count. All zeros stands for "none". */
typedef struct tw_bytes {
    char *data;
    size_t size;
} tw_bytes;

bool tw_copy_bytes(tw_bytes *copy, const void *data, size_t size, tw_error *error);
bool tw_out_of_memory(tw_error *error);

/* The value of an environment variable; NULL if it is unset or empty. */
const char *tw_setting(const char *name);
/* The same for a path, in which a leading `~` is expanded as a shell would. The result may lie in `room`. */
const char *tw_path_setting(const char *name, char room[PATH_MAX]);
#define TW_PATH_SETTING(name) tw_path_setting(name, (char[PATH_MAX]){0}) /* lasts to the end of the block */
/* Whether it is set to something other than 0. */
bool tw_is_switched_on(const char *name);

/* These set errno when they fail. */

/* False if the path would be too long. */
bool tw_format_path(char path[PATH_MAX], const char *format, ...) TW_PRINTF(2, 3);
/* Everything up to the end of a file or a pipe. */
bool tw_read_all(int descriptor, tw_bytes *contents);
bool tw_write_all(int descriptor, const void *data, size_t size);
bool tw_read_file(const char *path, tw_bytes *contents);
/* Readers see the old file or the whole new one, which only its owner may use. */
bool tw_publish_file(const char *path, const void *data, size_t size);
/* With any missing parents, private to the user. */
bool tw_make_folder(const char *path);
/* A new private folder among the temporary files. */
bool tw_make_scratch_folder(char path[PATH_MAX]);
/* With the files in it. */
void tw_remove_scratch_folder(const char *path);

/* Ends the name of a file that tw_publish_file has not finished, before six more characters. */
#define TW_UNFINISHED_MARK ".part-"

#endif
