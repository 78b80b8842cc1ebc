/* nests.c: the loops and branches that stand for one op, such as a gather that takes an element at a time. */
#include "ascend/emit/writer.h"

tw_mlir_nest tw_nest_of(tw_mlir_writer *w, int count) {
    return (tw_mlir_nest){count, TW_NEW(w->arena, tw_name, count), .types = TW_NEW(w->arena, const char *, count)};
}

void tw_nest_carry(tw_mlir_writer *w, tw_mlir_nest *nest, int index, tw_name value, tw_type type) {
    nest->carried[index] = value;
    nest->types[index] = tw_mlir_type(w, type);
}

/* Opens a level, and returns the text that names its results. */
static const char *push(tw_mlir_writer *w, tw_mlir_nest *nest, const char *skipped, const char *attributes) {
    TW_CHECK(w->arena, nest->depth < TW_COUNT(nest->levels));
    tw_name results = nest->count ? tw_new_name(w) : NULL;
    nest->levels[nest->depth++] = (struct tw_level){results, skipped, attributes};
    return results ? TW_SPELL(w, "%s:%d = ", results, nest->count) : "";
}

static const char *result_types(tw_mlir_writer *w, const tw_mlir_nest *nest) {
    return nest->count ? TW_SPELL(w, " -> (%s)", tw_joined(w, nest->types, nest->count)) : "";
}

tw_name tw_nest_loop(tw_mlir_writer *w, tw_mlir_nest *nest, tw_name begin, tw_name end, const char *attributes) {
    const char *results = push(w, nest, NULL, attributes), **bindings = TW_NEW(w->arena, const char *, nest->count);
    tw_name index = tw_new_name(w);
    for (int position = 0; position < nest->count; position++) {
        tw_name argument = tw_new_name(w);
        bindings[position] = TW_SPELL(w, "%s = %s", argument, nest->carried[position]);
        nest->carried[position] = argument;
    }
    tw_open_region(w, "%sscf.for %s = %s to %s step %s%s%s", results, index, begin, end, tw_index_constant(w, 1),
                   nest->count ? TW_SPELL(w, " iter_args(%s)", tw_joined(w, bindings, nest->count)) : "",
                   result_types(w, nest));
    return index;
}

void tw_nest_axes(tw_mlir_writer *w, tw_mlir_nest *nest, tw_type type, int skipped, tw_name *at) {
    tw_name zero = tw_index_constant(w, 0);
    for (int axis = 0; axis < type.rank; axis++)
        at[axis] = axis == skipped || type.shape[axis] == 1
                       ? zero
                       : tw_nest_loop(w, nest, zero, tw_index_constant(w, type.shape[axis]), "{ExtractedLoadOrStore}");
}

void tw_nest_branch(tw_mlir_writer *w, tw_mlir_nest *nest, tw_name condition) {
    const char *results = push(w, nest, tw_joined(w, nest->carried, nest->count), "");
    tw_open_region(w, "%sscf.if %s%s", results, condition, result_types(w, nest));
}

void tw_nest_end(tw_mlir_writer *w, tw_mlir_nest *nest) {
    const char *types = tw_joined(w, nest->types, nest->count);
    while (nest->depth) {
        struct tw_level level = nest->levels[--nest->depth];
        if (nest->count)
            tw_write_op(w, "scf.yield %s%s : %s", level.skipped ? "" : "{DiscreteMemAccess} ",
                        tw_joined(w, nest->carried, nest->count), types);
        if (nest->count && level.skipped) {
            tw_write_label(w, "} else {");
            tw_write_op(w, "scf.yield %s : %s", level.skipped, types);
        }
        tw_close_region(w, level.attributes);
        for (int index = 0; index < nest->count; index++)
            nest->carried[index] = TW_SPELL(w, "%s#%d", level.results, index);
    }
}
