/* ir_runner.c: runs one file of tests/ir. It holds kernels, each opening with the version line, and these comments:
 *
 *     ; passes: A B       from here on, run these; `pipeline` stands for all that tw_optimise runs
 *                         `cpu_plan=ISA` comes last, and the directives then look at the CPU's plan and not at the IR
 *                         `gpu=PASS` runs the GPU's pipeline up to PASS, after any `warps=N stages=N architecture=N`
 *                         the bare name of a GPU pass runs just that one
 *                         `ascend=PASS` runs the Ascend pipeline for the A2 up to PASS
 *     ; expect: PATTERN   afterwards, some op that came from this line prints with PATTERN in it
 *     ; never: PATTERN    none does
 *     ; count: N PATTERN  just N do
 *     ; order: A < B      the first that has the pattern A comes before the last that has B
 *     ; gone              no op came from this line
 *     ; depth: N          the ops that came from this line, of which there are some, lie inside N regions
 *     ; error: PATTERN    the passes fail at this line, with PATTERN in the message
 *
 * A line may carry several. On the line of `kernel`, a directive looks at the whole kernel.
 * In a pattern, `...` matches any text. Every kernel must also verify after each pass, and
 * print as text that reads back to the same text.
 */
#include <stdlib.h>

#include "ascend/ascend.h"
#include "check.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"
#include "passes/passes.h"
#include "runtime/cuda/driver.h"

enum { MAX_LINES = 4096, MAX_TEXT = 1 << 20 };

typedef struct test {
    const char *path;
    char *lines[MAX_LINES];
    int line_count;
    const char *passes;
    tw_function *function;
    const char *cpu_plan; /* as text, if one was asked for */
    int expectation_count;
} test;

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool contains_pattern(const char *text, const char *pattern) {
    for (;;) {
        const char *gap = strstr(pattern, "...");
        size_t length = gap ? (size_t)(gap - pattern) : strlen(pattern);
        text = memmem(text, strlen(text), pattern, length);
        if (!text || !gap)
            return text != NULL;
        text += length;
        pattern = gap + 3;
    }
}

/* The source line in a printed op's `at "file":line:column` or `at line:column`; else 0. */
static int origin_of(const char *printed) {
    const char *at = strstr(printed, " at ");
    if (!at)
        return 0;
    at += strlen(" at ");
    return (int)strtol(*at == '"' ? strchr(at + 1, '"') + 2 : at, NULL, 10);
}

typedef struct tally {
    int ops, matching, at_depth;
    int first, last; /* the positions of those that match */
} tally;

enum { EVERY_LINE = -1 };

static tally count_ops(const char *printed, int line, const char *pattern) {
    tally found = {0};
    char *copy = strdup(printed), *rest = NULL;
    for (char *op = strtok_r(copy, "\n", &rest); op; op = strtok_r(NULL, "\n", &rest)) {
        if (line != EVERY_LINE && origin_of(op) != line)
            continue;
        /* The position is no part of the op, but its place marks the op's end: so a pattern may end in `$`. */
        if (origin_of(op))
            memcpy(strstr(op, " at "), "$", 2);
        found.ops++;
        if (contains_pattern(op, pattern)) {
            found.first = found.matching++ ? found.first : found.ops;
            found.last = found.ops;
        }
        found.at_depth += (long)strspn(op, " ") == 2 * (strtol(pattern, NULL, 10) + 1);
    }
    free(copy);
    return found;
}

static void check_directive(test *t, const char *printed, int line, const char *directive) {
    const char *argument;
    bool holds;
    int origin = after(t->lines[line - 1], "kernel ") ? EVERY_LINE : line;
    if ((argument = after(directive, "expect: "))) {
        holds = count_ops(printed, origin, argument).matching > 0;
    } else if ((argument = after(directive, "never: "))) {
        holds = count_ops(printed, origin, argument).matching == 0;
    } else if ((argument = after(directive, "count: "))) {
        char *pattern;
        long count = strtol(argument, &pattern, 10);
        holds = *pattern == ' ' && count_ops(printed, origin, pattern + 1).matching == count;
    } else if ((argument = after(directive, "order: ")) && strstr(argument, " < ")) {
        char *first = strndup(argument, (size_t)(strstr(argument, " < ") - argument));
        tally earlier = count_ops(printed, origin, first),
              later = count_ops(printed, origin, argument + strlen(first) + 3);
        holds = earlier.matching && earlier.first < later.last;
        free(first);
    } else if ((argument = after(directive, "depth: "))) {
        tally found = count_ops(printed, origin, argument);
        holds = found.ops > 0 && found.at_depth == found.ops;
    } else {
        holds = strcmp(directive, "gone") == 0 && count_ops(printed, origin, "").ops == 0;
    }
    t->expectation_count++;
    check_at(t->path, line, holds, "not so: %s", directive);
}

/* A comment on a line of its own is prose; one after an op holds directives. */
static void check_line(test *t, const char *printed, int line) {
    char *copy = strdup(t->lines[line - 1]), *rest = NULL;
    if (copy[strspn(copy, " ")] != ';' && strtok_r(copy, ";", &rest)) {
        for (char *directive; (directive = strtok_r(NULL, ";", &rest));) {
            for (char *end = directive + strlen(directive); end > directive && end[-1] == ' ';)
                *--end = '\0';
            check_directive(t, printed, line, directive + strspn(directive, " "));
        }
    }
    free(copy);
}

static void check_round_trip(const test *t, int line, bool with_locations) {
    tw_error error;
    char *text = tw_function_print(t->function, with_locations);
    tw_function *back = tw_parse(text, strlen(text), "<printed>", &error);
    char *again = back ? tw_function_print(back, with_locations) : NULL;
    check_at(t->path, line, again && strcmp(text, again) == 0, "this does not read back:\n%s%s", text,
             again ? again : error.message);
    free(again);
    free(text);
    tw_function_destroy(back);
}

static const char *print_cpu_plan(tw_function *function, const char *isa) {
    tw_cpu_options options = {.isa = tw_isa_named(isa)};
    if (options.isa == TW_ISA_COUNT)
        tw_fail(function->arena, TW_ERROR_ARGUMENT, TW_NOWHERE, "there is no instruction set '%s'", isa);
    return tw_cpu_print_plan(tw_cpu_make_plan(function, &options));
}

static bool is_before_last(void *last, const tw_gpu_pass *pass) {
    return strcmp(pass->name, last) != 0;
}

static bool read_setting(const char *word, const char *prefix, int *setting) {
    const char *number = after(word, prefix);
    if (number)
        *setting = (int)strtol(number, NULL, 10);
    return number != NULL;
}

/* False if the word has nothing to do with the GPU. */
static bool run_gpu_step(tw_function *function, const char *word, tw_gpu_options *options) {
    if (read_setting(word, "warps=", &options->warps) || read_setting(word, "stages=", &options->stages) ||
        read_setting(word, "architecture=", &options->architecture))
        return true;
    const char *last = after(word, "gpu=");
    if (!tw_gpu_pass_named(last ? last : word))
        return false;
    options->shared_limit = tw_shared_limit_of(options->architecture);
    tw_gpu gpu = tw_cuda_start(function, options);
    if (last)
        tw_gpu_lower(&gpu, is_before_last, (void *)last);
    else
        tw_gpu_run(&gpu, tw_gpu_pass_named(word));
    return true;
}

static void run_ascend_passes(tw_function *function, const char *last) {
    for (const tw_ascend_pass *pass = tw_ascend_pipeline; pass->name; pass++) {
        pass->run(function, tw_chip_named("a2"));
        if (strcmp(pass->name, last) == 0)
            return;
    }
    tw_fail(function->arena, TW_ERROR_ARGUMENT, TW_NOWHERE, "there is no pass '%s'", last);
}

static void run_passes(void *data) {
    test *t = data;
    t->cpu_plan = NULL;
    tw_arena *arena = t->function->arena;
    tw_gpu_options options = {.architecture = 90, .warps = 4, .stages = 3};
    char *names = tw_format(arena, "%s", t->passes), *rest = NULL;
    for (char *name = strtok_r(names, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        const tw_pass *pass = tw_pass_named(name);
        if (pass)
            pass->run(t->function);
        else if (after(name, "cpu_plan="))
            t->cpu_plan = print_cpu_plan(t->function, after(name, "cpu_plan="));
        else if (after(name, "ascend="))
            run_ascend_passes(t->function, after(name, "ascend="));
        else if (strcmp(name, "pipeline") == 0)
            tw_optimise(t->function);
        else if (!run_gpu_step(t->function, name, &options))
            tw_fail(arena, TW_ERROR_ARGUMENT, TW_NOWHERE, "there is no pass '%s'", name);
        tw_verify(t->function, TW_ERROR_INTERNAL);
    }
}

/* The lines around the kernel are left blank, so that positions count from the top of the file. */
static tw_function *parse_lines(const test *t, int first, int last, tw_error *error) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    for (int line = 1; line <= last; line++)
        fprintf(stream, "%s\n", line >= first ? t->lines[line - 1] : "");
    fclose(stream);
    tw_function *function = tw_parse(text, length, t->path, error);
    free(text);
    return function;
}

/* The pattern of the line's `error:` directive, which is the last on it; or NULL. */
static const char *expected_error(const test *t, int line) {
    const char *found = strstr(t->lines[line - 1], "; error: ");
    return found ? found + strlen("; error: ") : NULL;
}

static void run_kernel(test *t, int first, int last) {
    tw_error error = {0};
    t->function = parse_lines(t, first, last, &error);
    if (t->function)
        check_round_trip(t, first, true);
    if (t->function && tw_protect(t->function->arena, &error, run_passes, t)) {
        check_round_trip(t, first, false);
        int earlier_failures = failures;
        char *printed = t->cpu_plan ? strdup(t->cpu_plan) : tw_function_print(t->function, true);
        for (int line = first; line <= last; line++)
            check_line(t, printed, line);
        if (failures > earlier_failures)
            fprintf(stderr, "%s\n", printed);
        free(printed);
    } else if (t->function && error.line >= first && error.line <= last && expected_error(t, error.line)) {
        t->expectation_count++;
        check_at(t->path, error.line, contains_pattern(error.message, expected_error(t, error.line)),
                 "the error is another: %s", error.message);
    } else {
        check_at(t->path, error.line ? error.line : first, false, "%s", error.message);
    }
    tw_function_destroy(t->function);
}

int main(int count, char **words) {
    static char text[MAX_TEXT];
    static test t = {.passes = ""};
    FILE *file = count == 2 ? fopen(words[1], "r") : NULL;
    if (!file) {
        fputs("usage: ir_runner file.tw\n", stderr);
        return 2;
    }
    CHECK(fread(text, 1, sizeof text - 1, file) < sizeof text - 1);
    fclose(file);
    t.path = words[1];
    for (char *rest = text; rest && CHECK(t.line_count < MAX_LINES);)
        t.lines[t.line_count++] = strsep(&rest, "\n");

    int first = 0;
    for (int line = 1; line <= t.line_count; line++) {
        const char *passes = after(t.lines[line - 1], "; passes:");
        bool opens_kernel = after(t.lines[line - 1], "tilewright ") != NULL;
        if (first && (passes || opens_kernel)) {
            run_kernel(&t, first, line - 1);
            first = 0;
        }
        t.passes = passes ? passes : t.passes;
        first = opens_kernel ? line : first;
    }
    if (first)
        run_kernel(&t, first, t.line_count);
    CHECK_THAT(t.expectation_count > 0, "%s expects nothing", t.path);
    return failures != 0;
}
