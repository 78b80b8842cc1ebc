/* tool.h: external programs that turn one file into another, such as the C compiler. No shell is involved. */
#ifndef TW_RUNTIME_TOOL_H
#define TW_RUNTIME_TOOL_H

#include "runtime/digest.h"
#include "runtime/files.h"
#include "support/arena.h"

enum { TW_MAX_TOOL_WORDS = 16, TW_MAX_TOOL_FLAGS = 48 };

typedef struct tw_tool {
    char path[PATH_MAX];
    char words[PATH_MAX]; /* those after the program's name, each with a terminator */
    int word_count;
    tw_interrupt interrupt; /* asked while it runs; NULL until the caller sets it */
} tw_tool;

/* `command` is a program's name or path, which may hold spaces; or else one followed by words, as in "ccache gcc". */
bool tw_find_tool(const char *command, tw_tool *tool);
/* What tells this program from another, or from another version of itself, without the cost of running it. */
void tw_hash_tool(tw_hasher *hasher, const tw_tool *tool);
/* Run `tool flags -o output input`. `role` names the tool in errors, and `input_name` tells it the language. */
bool tw_run_tool(const tw_tool *tool, const char *role, const char *const *flags, int flag_count,
                 const char *input_name, const tw_bytes *input, tw_bytes *output, tw_error *error);
/* Run `tool words`, for one that writes several files and looks for its helpers on the path. `log` is all that it
 * prints. False only if it cannot be run. */
bool tw_run_tool_for_log(const tw_tool *tool, const char *role, const char *const *words, int count, tw_bytes *log,
                         tw_error *error);

#endif
