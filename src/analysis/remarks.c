#include "analysis/remarks.h"

#include <inttypes.h>
#include <string.h>

#include "ir/view.h"
#include "support/text.h"

static int compare_lines(tw_location first, tw_location second) {
    int files = strcmp(first.file ? first.file : "", second.file ? second.file : "");
    return files ? files : first.line - second.line;
}

void tw_add_remark(tw_remarks *remarks, tw_location location, const char *format, ...) {
    tw_text text = {.arena = remarks->function->arena};
    va_list arguments;
    va_start(arguments, format);
    tw_append_list(&text, format, arguments);
    va_end(arguments);
    int place = 0;
    for (; place < remarks->list.count; place++) {
        int order = compare_lines(remarks->list.items[place].location, location);
        if (order > 0)
            break;
        if (order == 0 && strcmp(remarks->list.items[place].text, text.data) == 0)
            return;
    }
    TW_PUSH(text.arena, remarks->list, (tw_remark){0});
    tw_remark *items = remarks->list.items;
    memmove(items + place + 1, items + place, (size_t)(remarks->list.count - 1 - place) * sizeof *items);
    items[place] = (tw_remark){location, text.data};
}

const char *tw_print_remarks(const tw_remarks *remarks) {
    tw_text text = {.arena = remarks->function->arena};
    tw_append_bytes(&text, "", 0);
    for (int index = 0; index < remarks->list.count; index++) {
        tw_remark remark = remarks->list.items[index];
        if (remark.location.file)
            tw_append(&text, "%s:%d:%d: %s\n", remark.location.file, remark.location.line, remark.location.column,
                      remark.text);
        else
            tw_append(&text, "%s: %s\n", remarks->function->name, remark.text);
    }
    return text.data;
}

const char *tw_access_noun(const tw_op *view) {
    return view->opcode == TW_OP_VIEW_ATOMIC ? "atomic" : view->opcode == TW_OP_VIEW_STORE ? "store" : "load";
}

const char *tw_parameter_behind(const tw_function *function, const tw_value *value) {
    while (tw_defined_by(value, TW_OP_CAST) || tw_defined_by(value, TW_OP_HINT))
        value = value->op->operands[0];
    return value->region == function->body ? function->parameters.items[value->index].name : NULL;
}

const char *tw_explain_stride(tw_function *function, const tw_op *view, int axis) {
    tw_view parts = tw_view_of(view);
    const tw_value *stride = parts.stride[axis];
    if (parts.offsets->type.rank && parts.offsets->type.shape[axis] > 1)
        return "its addresses are not known to be consecutive";
    if (stride->kind == TW_VALUE_CONSTANT)
        return tw_format(function->arena, "its stride is %" PRId64, tw_constant_integer(stride));
    const char *name = tw_parameter_behind(function, stride);
    return name ? tw_format(function->arena, "its stride, '%s', is unknown", name) : "its stride is unknown";
}
