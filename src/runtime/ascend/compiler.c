/* compiler.c: Huawei's compiler as an external tool. */
#include "runtime/ascend/compiler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool tw_find_ascend_compiler(const char *spare_or_null, tw_tool *compiler, tw_error *error) {
    const char *chosen = TW_PATH_SETTING("TILEWRIGHT_ASCEND_COMPILER");
    if (chosen)
        return tw_find_tool(chosen, compiler) ||
               tw_set_error(error, TW_ERROR_ENVIRONMENT,
                            "no Ascend compiler: TILEWRIGHT_ASCEND_COMPILER is '%s', which is not a program", chosen);
    return tw_find_tool("bishengir-compile", compiler) || (spare_or_null && tw_find_tool(spare_or_null, compiler)) ||
           tw_set_error(
               error, TW_ERROR_ENVIRONMENT,
               "no Ascend compiler: pip install \"tilewright[ascend]\" brings bishengir-compile; or name one in "
               "TILEWRIGHT_ASCEND_COMPILER");
}

/* ---- Running it ---- */

static void read_product(const char *folder, const char *name, tw_bytes *contents) {
    char path[PATH_MAX];
    if (!contents->data && tw_format_path(path, "%s/%s", folder, name))
        tw_read_file(path, contents);
}

/* It exits with 1 where hivmc is missing, so only its files tell how far it came. */
static bool run_in(const char *folder, const tw_tool *compiler, const char *source, tw_vendor_output *output,
                   tw_error *error) {
    char input[PATH_MAX], product[PATH_MAX], temporaries[PATH_MAX], flags[PATH_MAX], *rest = NULL;
    const char *line = source + strlen(TW_ASCEND_FLAGS_LINE);
    if (!tw_format_path(flags, "%.*s", (int)strcspn(line, "\n"), line) ||
        !tw_format_path(input, "%s/kernel.mlir", folder) || !tw_format_path(product, "%s/kernel", folder) ||
        !tw_format_path(temporaries, "--save-temps=%s", folder) || !tw_publish_file(input, source, strlen(source)))
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot write in %s (%m); set TMPDIR", folder);
    const char *words[TW_MAX_TOOL_FLAGS] = {input, temporaries, "-o", product};
    int count = 4;
    for (char *flag = strtok_r(flags, " ", &rest); flag && count < TW_COUNT(words); flag = strtok_r(NULL, " ", &rest))
        words[count++] = flag;
    if (!tw_run_tool_for_log(compiler, "the Ascend compiler", words, count, &output->log, error))
        return false;
    read_product(folder, "module.hivm.opt.mlir", &output->hivm);
    read_product(folder, "kernel.o", &output->binary);
    read_product(folder, "kernel_reloc.o", &output->binary); /* its name in older toolkits */
    return true;
}

bool tw_run_ascend_compiler(const tw_tool *compiler, const char *source, tw_vendor_output *output, tw_error *error) {
    char folder[PATH_MAX];
    *output = (tw_vendor_output){0};
    if (!tw_make_scratch_folder(folder))
        return tw_set_error(error, TW_ERROR_ENVIRONMENT, "cannot make a temporary folder (%m); set TMPDIR");
    bool has_run = run_in(folder, compiler, source, output, error);
    tw_remove_scratch_folder(folder);
    return has_run;
}

/* ---- Its complaints ---- */

/* It names no op for an overflow, so our own estimate finds the line. It tries again with fewer buffers, and the
 * last report is of its best attempt. */
static void fail_if_overflow(tw_function *lowered, const tw_chip *chip, const char *log) {
    static const char mark[] = " overflow, requires ";
    const char *last = NULL;
    for (const char *at = log; (at = strstr(at, mark)); at++)
        last = at;
    long long needed = 0, available = 0;
    if (!last || last < log + 3 || sscanf(last + strlen(mark), "%lld bits while %lld", &needed, &available) != 2)
        return;
    tw_buffer buffer = !strncmp(last - 2, "cc", 2)    ? TW_BUFFER_L0C
                       : !strncmp(last - 3, "buf", 3) ? TW_BUFFER_L1
                                                      : TW_BUFFER_UB;
    tw_demand demand = tw_estimate_demand(lowered, buffer);
    demand.bytes = needed / 8;
    tw_fail(lowered->arena, TW_ERROR_RESOURCES, demand.location.file ? demand.location : lowered->body->first->location,
            "%s", tw_describe_overflow(lowered->arena, chip, buffer, demand, available / 8));
}

/* The position that a line of the log starts with, as loc("file":line:column), if it is that of one of our ops. Only
 * the numbers are compared, since the name may have been escaped; the text's own positions end in kernel.mlir. */
static tw_location position_in(const tw_function *lowered, const char *line, const char *end) {
    const char *quote = memmem(line, (size_t)(end - line), "\":", 2);
    if (!quote || memmem(line, (size_t)(quote + 1 - line), "kernel.mlir\"", strlen("kernel.mlir\"")))
        return TW_NOWHERE;
    char *rest = NULL;
    long number = strtol(quote + 2, &rest, 10), column = strtol(rest + (*rest == ':'), NULL, 10);
    tw_location found = TW_NOWHERE;
    TW_WALK (op, lowered->body) {
        const char *file = op->location.file;
        if (file && op->location.line == number && op->location.column == column &&
            (!found.file || memmem(line, (size_t)(end - line), file, strlen(file))))
            found = op->location;
    }
    return found;
}

_Noreturn void tw_fail_as_vendor(tw_function *lowered, const tw_chip *chip, const char *log) {
    enum { LONGEST_QUOTE = 400 };
    fail_if_overflow(lowered, chip, log);
    const char *complaint = NULL;
    tw_location location = TW_NOWHERE;
    for (const char *line = log, *end; *line && !location.file; line = end + (*end == '\n')) {
        end = line + strcspn(line, "\n");
        const char *error = memmem(line, (size_t)(end - line), "error: ", strlen("error: "));
        const char *fatal = memmem(line, (size_t)(end - line), "LLVM ERROR: ", strlen("LLVM ERROR: "));
        const char *text = error ? error + strlen("error: ") : fatal ? fatal + strlen("LLVM ERROR: ") : NULL;
        if (!text || !strncmp(text, "Failed to run", strlen("Failed to run")))
            continue;
        location = position_in(lowered, line, end);
        complaint = location.file || !complaint ? text : complaint;
    }
    if (!complaint && (strstr(log, "Stack dump") || strstr(log, "crash backtrace")))
        tw_fail(lowered->arena, TW_ERROR_ENVIRONMENT, lowered->body->first->location,
                "Huawei's compiler crashed on this kernel, for Ascend %s", chip->title);
    if (!complaint) /* such as a bad flag, after the notices about hivmc */
        for (complaint = log; *complaint == '[' && complaint[strcspn(complaint, "\n")] && strchr(complaint, '\n')[1];)
            complaint = strchr(complaint, '\n') + 1;
    tw_fail(lowered->arena, TW_ERROR_UNSUPPORTED, location.file ? location : lowered->body->first->location,
            "Huawei's compiler refuses this %sfor Ascend %s: %.*s", location.file ? "" : "kernel ", chip->title,
            (int)tw_min((int64_t)strcspn(complaint, "\n"), LONGEST_QUOTE),
            *complaint ? complaint : "it gave no reason");
}
