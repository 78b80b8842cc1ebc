/* outline.c: in a long kernel, each nest becomes a function, and equal nests share one.
 *
 * An unrolled loop repeats a few nests hundreds of times with other scalars and other places in scratch, and a C
 * compiler's time grows faster than a function's length. So a nest's text is lifted as it stands: the variables and
 * scratch addresses that it mentions become parameters, and its own names are numbered afresh.
 */
#include <stdlib.h>
#include <string.h>

#include "cpu/emit/writer.h"

typedef struct word {
    const char *text;
    bool is_assigned;
} word;

typedef TW_LIST(word) words;

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

/* Of the identifier or number at `at`; "scratch + 64" counts as one. */
static size_t word_length(const char *at) {
    static const char scratch[] = "scratch + ";
    size_t length = strncmp(at, scratch, strlen(scratch)) ? 0 : strlen(scratch);
    return length + strspn(at + length, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

/* "v12", "v12_stride0" or an address in scratch. */
static bool is_outer(const char *name) {
    return (name[0] == 'v' && is_digit(name[1])) || !strncmp(name, "scratch", strlen("scratch"));
}

/* "t_7", "running_3_0" and the like. */
static bool is_own(const char *name) {
    const char *underscore = strchr(name, '_');
    return underscore && is_digit(underscore[1]);
}

static int number_of(tw_arena *arena, words *seen, const char *name) {
    for (int index = seen->count - 1; index >= 0; index--)
        if (!strcmp(seen->items[index].text, name))
            return index;
    TW_PUSH(arena, *seen, (word){name, false});
    return seen->count - 1;
}

/* Read twice: the first time finds which variables are assigned, and so must be passed by address. */
static const char *renamed(tw_writer *writer, const char *text, words *outer) {
    tw_text result = {.arena = writer->arena};
    words own = {0};
    while (*text) {
        size_t length = word_length(text);
        const char *name = length ? tw_copy_string(writer->arena, text, length) : "";
        if (is_outer(name)) {
            int number = number_of(writer->arena, outer, name);
            outer->items[number].is_assigned |= !strncmp(text + length, " = ", 3);
            tw_append(&result, outer->items[number].is_assigned ? "(*p%d)" : "p%d", number);
        } else if (is_own(name)) {
            tw_append(&result, "%.*s_%d", (int)strcspn(name, "_"), name, number_of(writer->arena, &own, name));
        } else {
            tw_append_bytes(&result, text, length ? length : 1);
        }
        text += length ? length : 1;
    }
    return result.data;
}

static const char *type_of(const tw_writer *writer, const char *name) {
    if (name[0] != 'v')
        return "u64";
    char *rest = NULL;
    const tw_placement *placement = &writer->plan->values[strtol(name + 1, &rest, 10)];
    return *rest ? "long" : placement->storage == TW_WINDOW ? "u64" : tw_scalar_name(placement->carrier);
}

void tw_write_outlined(tw_writer *writer, const char *statements) {
    words outer = {0};
    renamed(writer, statements, &outer);
    const char *body = renamed(writer, statements, &outer);
    tw_text definition = {.arena = writer->arena}, arguments = {.arena = writer->arena};
    tw_append(&definition, "(tw_cpu_context *context");
    tw_append(&arguments, "context");
    for (int index = 0; index < outer.count; index++) {
        word each = outer.items[index];
        tw_append(&definition, ", %s %sp%d", type_of(writer, each.text), each.is_assigned ? "*" : "", index);
        tw_append(&arguments, ", %s%s", each.is_assigned ? "&" : "", each.text);
    }
    tw_append(&definition, ") {\n%s}\n", body);
    int number = 0;
    while (number < writer->outlined.count && strcmp(writer->outlined.items[number], definition.data) != 0)
        number++;
    if (number == writer->outlined.count)
        TW_PUSH(writer->arena, writer->outlined, definition.data);
    tw_line(writer, "nest%d(%s);", number, arguments.data);
}
