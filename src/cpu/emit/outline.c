/* outline.c: write a nest as a function of its own, and share one function among equal nests.
 *
 * An unrolled loop repeats a few nests hundreds of times, with other scalars and other buffers. While such a nest is
 * written, each scalar, view and buffer of the plan that it asks for becomes the next parameter, and its temporaries
 * are numbered from 0. So two nests that differ only in those things get the same text.
 */
#include <string.h>

#include "cpu/emit/writer.h"

typedef struct parameter {
    const char *type, *argument;
    bool is_assigned; /* by the nest, so it is passed by address */
} parameter;

struct tw_outline {
    const tw_step *step;
    TW_LIST(parameter) parameters;
};

/* A nest assigns its own scalar results, and the variables of the in-place views that its guards may copy. */
static bool assigns(const tw_cpu_plan *plan, const tw_step *step, const tw_value *value) {
    for (int index = 0; index < step->guarded.count; index++)
        if (step->guarded.items[index] == value)
            return true;
    return !value->type.rank && tw_placed(plan, value)->step == step;
}

const char *tw_capture(tw_writer *writer, const tw_value *value_or_null, const char *type, const char *text) {
    tw_outline *outline = writer->outline;
    if (!outline)
        return text;
    int number = 0;
    while (number < outline->parameters.count && strcmp(outline->parameters.items[number].argument, text) != 0)
        number++;
    if (number == outline->parameters.count)
        TW_PUSH(writer->arena, outline->parameters,
                (parameter){type, text, value_or_null && assigns(writer->plan, outline->step, value_or_null)});
    return TW_TEXT(writer, outline->parameters.items[number].is_assigned ? "(*p%d)" : "p%d", number);
}

static int function_number(tw_writer *writer, const char *definition) {
    for (int number = 0; number < writer->functions.count; number++)
        if (!strcmp(writer->functions.items[number], definition))
            return number;
    TW_PUSH(writer->arena, writer->functions, definition);
    return writer->functions.count - 1;
}

void tw_write_outlined(tw_writer *writer, const tw_step *step) {
    tw_outline outline = {.step = step};
    tw_text *caller = writer->out, body = {.arena = writer->arena};
    int names = writer->names;
    writer->outline = &outline;
    writer->out = &body;
    writer->names = 0;
    tw_write_loops(writer, step);
    writer->outline = NULL;
    writer->out = caller;
    writer->names += names;

    tw_text definition = {.arena = writer->arena}, arguments = {.arena = writer->arena};
    tw_append(&definition, "(tw_cpu_context *context");
    tw_append(&arguments, "context");
    for (int index = 0; index < outline.parameters.count; index++) {
        parameter each = outline.parameters.items[index];
        tw_append(&definition, ", %s %sp%d", each.type, each.is_assigned ? "*" : "", index);
        tw_append(&arguments, ", %s%s", each.is_assigned ? "&" : "", each.argument);
    }
    tw_append(&definition, ") {\n%s}\n", body.data);
    tw_line(writer, "nest%d(%s);", function_number(writer, definition.data), arguments.data);
}
