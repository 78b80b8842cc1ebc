/* control.c: the kernel's own loops and branches, as `scf`. */
#include "ascend/emit/writer.h"

/* Names the op's results, and returns the text that binds them. */
static const char *name_results(tw_mlir_writer *w, const tw_op *op) {
    if (!op->result_count)
        return "";
    tw_name results = tw_new_name(w);
    for (int index = 0; index < op->result_count; index++)
        w->names[op->results[index]->id] = TW_SPELL(w, "%s#%d", results, index);
    return TW_SPELL(w, "%s:%d = ", results, op->result_count);
}

static const char *bind_carried(tw_mlir_writer *w, const tw_op *loop) {
    const char **bindings = TW_NEW(w->arena, const char *, loop->result_count);
    for (int index = 0; index < loop->result_count; index++) {
        tw_carried carried = tw_carried_by(loop, index);
        tw_name argument = w->names[carried.argument->id] = tw_new_name(w);
        bindings[index] = TW_SPELL(w, "%s = %s", argument, tw_name_of(w, *carried.initial));
    }
    return tw_joined(w, bindings, loop->result_count);
}

/* " values : types" after the region's ops, or nothing. */
static const char *write_body(tw_mlir_writer *w, const tw_op *op, int side) {
    tw_value *const *yielded = op->regions[side]->last->operands;
    tw_write_region(w, op->regions[side]);
    w->location = op->location;
    if (!op->result_count)
        return "";
    return TW_SPELL(w, " %s : %s", tw_names_of(w, yielded, op->result_count),
                    tw_mlir_types(w, yielded, op->result_count));
}

static tw_name ask_core(tw_mlir_writer *w, const char *question) {
    return tw_write_value(w, "arith.index_cast %s : i64 to index", tw_write_value(w, "hivm.hir.%s -> i64", question));
}

/* The vendor's mapping gives each trip to the lane with its number, so it needs two trips and two lanes. But a kernel
 * with no product runs on single lanes. There, and for any other count, the lanes that there are take turns. */
static void write_shared_loop(tw_mlir_writer *w, const tw_op *op) {
    const tw_value *trip = op->regions[0]->arguments.items[0];
    bool is_mapped = w->uses_cube && tw_is_integer_constant(op->operands[0], 2);
    tw_name first = tw_index_constant(w, 0), step = tw_index_constant(w, 1), index = tw_new_name(w);
    if (!is_mapped) {
        step = ask_core(w, "get_sub_block_num");
        first = tw_write_value(w, "arith.remsi %s, %s : index", ask_core(w, "get_sub_block_idx"), step);
    }
    tw_open_region(w, "scf.for %s = %s to %s step %s", index, first, tw_as_index(w, op->operands[0]), step);
    w->names[trip->id] = tw_write_value(w, "arith.index_cast %s : index to %s", index, tw_mlir_element(trip->type));
    write_body(w, op, 0);
    tw_close_region(w, is_mapped ? "{map_for_to_forall, mapping = [#hivm.sub_block<x>]}" : "");
}

static void write_for(tw_mlir_writer *w, const tw_op *op) {
    const tw_value *trip = op->regions[0]->arguments.items[0];
    tw_name zero = tw_name_of(w, tw_integer_constant(w->function, trip->type.scalar, 0));
    tw_name one = tw_name_of(w, tw_integer_constant(w->function, trip->type.scalar, 1));
    const char *results = name_results(w, op), *carried = "";
    if (op->result_count)
        carried =
            TW_SPELL(w, " iter_args(%s) -> (%s)", bind_carried(w, op), tw_mlir_types(w, op->results, op->result_count));
    w->names[trip->id] = tw_new_name(w);
    tw_open_region(w, "%sscf.for %s = %s to %s step %s%s : %s", results, w->names[trip->id], zero,
                   tw_name_of(w, op->operands[0]), one, carried, tw_mlir_element(trip->type));
    tw_write_op(w, "scf.yield%s", write_body(w, op, 0));
    tw_close_region(w, op->attributes.parallel ? "{hivm.parallel_loop}" : "");
}

/* The loop also carries whether to run again, and only tests that before its body: the vendor's compiler cannot
 * follow values that are computed before the test. */
static void write_repeat(tw_mlir_writer *w, const tw_op *op) {
    int count = op->result_count;
    const char *results = name_results(w, op), *types = tw_mlir_types(w, op->results, count),
               *comma = count ? ", " : "";
    tw_name again = tw_new_name(w), yes = tw_name_of(w, tw_integer_constant(w->function, TW_BOOL, 1));
    tw_open_region(w, "%sscf.while (%s%s%s = %s) : (%s%si1) -> (%s)", results, bind_carried(w, op), comma, again, yes,
                   types, comma, types);
    const tw_region *body = op->regions[0];
    const char *passed = tw_names_of(w, body->arguments.items, count),
               **arguments = TW_NEW(w->arena, const char *, count);
    tw_write_op(w, "scf.condition(%s)%s", again, count ? TW_SPELL(w, " %s : %s", passed, types) : "");
    tw_write_label(w, "} do {");
    for (int index = 0; index < count; index++) {
        const tw_value *argument = body->arguments.items[index];
        w->names[argument->id] = tw_new_name(w);
        arguments[index] = TW_SPELL(w, "%s: %s", w->names[argument->id], tw_mlir_type(w, argument->type));
    }
    if (count)
        tw_write_label(w, TW_SPELL(w, "^bb0(%s):", tw_joined(w, arguments, count)));
    write_body(w, op, 0);
    tw_write_op(w, "scf.yield %s : %s%si1", tw_names_of(w, body->last->operands, count + 1), types, comma);
    tw_close_region(w, "");
}

static void write_if(tw_mlir_writer *w, const tw_op *op) {
    tw_open_region(w, "%sscf.if %s -> (%s)", name_results(w, op), tw_name_of(w, op->operands[0]),
                   tw_mlir_types(w, op->results, op->result_count));
    tw_write_op(w, "scf.yield%s", write_body(w, op, 0));
    if (op->result_count || op->regions[1]->first->next) {
        tw_write_label(w, "} else {");
        tw_write_op(w, "scf.yield%s", write_body(w, op, 1));
    }
    tw_close_region(w, "");
}

void tw_write_control(tw_mlir_writer *w, const tw_op *op) {
    if (op->opcode == TW_OP_IF)
        write_if(w, op);
    else if (op->opcode == TW_OP_REPEAT)
        write_repeat(w, op);
    else if (op->attributes.sub_blocks)
        write_shared_loop(w, op);
    else
        write_for(w, op);
}
