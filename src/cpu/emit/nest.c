/* nest.c: the loops of a nest.
 *
 *     for (each row) {
 *         what the row shares
 *         for (j = start;;) {
 *             if (j >= the latest begin) for (; j + lanes <= the earliest end; j += lanes) the interior
 *             if (j >= stop) break;
 *             the edge; j += lanes;
 *         }
 *         fold the accumulators
 *     }
 *
 * Past the end of every mask, each vector would compute the same values. So the edge computes them once and repeats
 * only what it does with them: a block padded to a power of two costs a sum one addition for each vector of padding.
 */
#include "cpu/emit/nest.h"

typedef struct body {
    tw_block block;
    size_t effects; /* where in the text the values end, and what is done with them begins */
} body;

static int32_t inner_extent(const tw_step *step) {
    return step->shape.rank ? step->shape.shape[step->shape.rank - 1] : 1;
}

static int lane_count(const tw_writer *writer, const tw_step *step, int widest) {
    if (step->is_serial || !step->shape.rank)
        return 1;
    int64_t enough = tw_max((int64_t)1 << tw_log2(inner_extent(step)), 4);
    return (int)tw_min(tw_vector_bytes(writer->options->isa) / tw_max(widest, 4), enough);
}

/* ---- The body ---- */

/* The op's results, or for a store or a reduction its operands. */
static tw_term *compute(tw_nest *nest, const tw_op *op) {
    tw_term *terms = TW_NEW(nest->writer->arena, tw_term, op->operand_count + op->result_count);
    if (op->opcode == TW_OP_VIEW_LOAD) {
        terms[0] = tw_load(nest, op);
    } else if (op->opcode == TW_OP_VIEW_ATOMIC) {
        terms[0] = tw_update(nest, op);
    } else if (op->opcode == TW_OP_VIEW_STORE) {
        tw_index index = tw_current_index(nest, op->operands[TW_VIEW_VALUE]->type);
        terms[0] = tw_element(nest, op->operands[TW_VIEW_VALUE], &index);
    } else if (!op->regions[0]) {
        tw_index index = tw_current_index(nest, op->results[0]->type);
        terms[0] = tw_formula(nest, op, &index);
    } else {
        tw_index index = tw_current_index(nest, op->operands[0]->type);
        for (int position = 0; position < op->operand_count; position++)
            terms[position] = tw_element(nest, op->operands[position], &index);
        if (op->opcode == TW_OP_MAP)
            tw_map(nest, op, terms);
        else if (op->opcode == TW_OP_SCAN)
            tw_scan(nest, op, terms);
    }
    for (int position = 0; position < op->result_count && op->opcode != TW_OP_REDUCE; position++)
        tw_bind_term(nest, op->results[position], terms[position]);
    return terms;
}

/* Whether this nest computes both halves of a join, and can interleave whole vectors of them. */
static bool is_paired(const tw_nest *nest, const tw_op *concatenation) {
    if (!concatenation || nest->lanes == 1 || nest->may_overrun)
        return false;
    const tw_plan *plan = nest->writer->plan;
    tw_type type = concatenation->results[0]->type;
    int axis = concatenation->attributes.axis;
    return axis == tw_inner_axis(type) && type.shape[axis] == 2 &&
           tw_placed(plan, concatenation->operands[0])->step == tw_placed(plan, concatenation->operands[1])->step;
}

/* Whether `result` is a copy of a tile whose scratch it shares. */
static bool is_there_already(const tw_plan *plan, tw_value *result) {
    tw_value *source = tw_defined_by(result, TW_OP_HINT) ? result->op->operands[0] : NULL;
    return source && tw_placed(plan, source)->storage == TW_DENSE && tw_host(plan, source) == tw_host(plan, result);
}

static void keep(tw_nest *nest, tw_value *result, tw_term term) {
    tw_writer *writer = nest->writer;
    const tw_placement *placement = tw_placed(writer->plan, result);
    if (!result->type.rank) {
        tw_line(writer, "v%d = %s;", result->id, term.text);
    } else if (is_paired(nest, placement->part_of)) {
        tw_value *const *halves = placement->part_of->operands;
        tw_place place = tw_place_of(writer, result);
        tw_index index = tw_current_index(nest, result->type);
        if (result == halves[0])
            tw_write_pairs(nest, &place, &index, term, tw_element(nest, halves[1], &index));
    } else if ((placement->is_stored && !is_there_already(writer->plan, result)) || placement->storage == TW_WINDOW) {
        tw_place place = placement->storage == TW_WINDOW ? tw_scratch_place(writer, result->type, placement->offset)
                                                         : tw_place_of(writer, result);
        tw_index index = tw_current_index(nest, result->type);
        tw_write_place(nest, &place, &index, term);
    }
}

static void enter_block(tw_nest *nest, tw_block *block) {
    *block = (tw_block){.text = {.arena = nest->writer->arena}};
    tw_append(&block->text, "%s", "");
    nest->body = block;
    nest->writer->out = &block->text;
    nest->bindings.count = 0;
}

/* Every read comes before every write, so a tile may be updated in place. The store goes first among the writes
 * because its offsets and mask are reads. */
static void write_body(tw_nest *nest, body *result, bool is_edge) {
    const tw_step *step = nest->step;
    tw_term **terms = TW_NEW(nest->writer->arena, tw_term *, step->ops.count);
    enter_block(nest, &result->block);
    nest->is_edge = is_edge;
    nest->is_unsteady = step->store || nest->is_run;
    tw_write_prefetches(nest);
    for (int member = 0; member < step->ops.count; member++)
        terms[member] = compute(nest, step->ops.items[member]);
    result->effects = result->block.text.length;
    bool is_unsteady = nest->is_unsteady;
    if (step->store)
        tw_store(nest, step->store, terms[step->ops.count - 1][0]);
    for (int member = 0; member < step->ops.count; member++) {
        const tw_op *op = step->ops.items[member];
        if (op->opcode == TW_OP_REDUCE)
            tw_accumulate(nest, op, terms[member]);
        else
            for (int index = 0; index < op->result_count; index++)
                keep(nest, op->results[index], terms[member][index]);
    }
    nest->is_unsteady = is_unsteady;
}

/* ---- The loops ---- */

static const char *extreme(tw_writer *writer, const char *macro, const char *first, tw_texts others) {
    if (!others.count)
        return first;
    const char *name = tw_fresh_name(writer, "limit");
    tw_line(writer, "long %s = %s;", name, first);
    for (int index = 0; index < others.count; index++)
        tw_line(writer, "%s = %s(%s, %s);", name, macro, name, others.items[index]);
    return name;
}

static void write_plain_loop(const tw_nest *nest, const body *only) {
    const char *j = nest->inner;
    tw_line(nest->writer, "for (long %s = %s; %s < %s; %s += %d) {\n%s}", j, nest->start, j, nest->stop, j, nest->lanes,
            only->block.text.data);
}

static void write_split_loop(const tw_nest *nest, const body *interior, const body *edge) {
    tw_writer *writer = nest->writer;
    const char *j = nest->inner, *text = edge->block.text.data;
    int lanes = nest->lanes;
    bool settles = !nest->is_unsteady && nest->steady_from.count && inner_extent(nest->step) >= 8 * lanes;
    const char *first = extreme(writer, "MAX", "0", nest->begins),
               *last = extreme(writer, "MIN", nest->stop, nest->ends);
    const char *steady = settles ? extreme(writer, "MAX", "0", nest->steady_from) : NULL;
    tw_line(writer, "for (long %s = %s;;) {", j, nest->start);
    if (nest->begins.count)
        tw_line(writer, "if (%s >= %s)", j, first);
    tw_line(writer, "for (; %s <= %s - %d; %s += %d) {\n%s}", j, last, lanes, j, lanes, interior->block.text.data);
    tw_line(writer, "if (%s >= %s) break;", j, nest->stop);
    if (settles)
        tw_line(writer, "%.*sdo {\n%s%s += %d;\n} while (%s - %d >= %s && %s <= %s - %d);", (int)edge->effects, text,
                text + edge->effects, j, lanes, j, lanes, steady, j, nest->stop, lanes);
    else
        tw_line(writer, "%s%s += %d;", text, j, lanes);
    tw_line(writer, "}");
}

static void write_row(tw_nest *nest) {
    tw_writer *writer = nest->writer;
    const tw_step *step = nest->step;
    tw_text *out = writer->out;
    body interior = {0}, edge = {0};
    tw_block ending;
    bool has_interior = nest->lanes > 1 && inner_extent(step) >= nest->lanes && !nest->is_brief;
    enter_block(nest, &nest->row);
    if (has_interior)
        write_body(nest, &interior, false);
    bool has_edge = !has_interior || nest->has_partial_vector || nest->begins.count || nest->ends.count;
    if (has_edge)
        write_body(nest, &edge, true);
    enter_block(nest, &ending);
    for (int member = 0; member < step->ops.count; member++)
        if (step->ops.items[member]->opcode == TW_OP_REDUCE)
            tw_finish_reduction(nest, step->ops.items[member]);

    writer->out = out;
    tw_append(out, "%s", nest->row.text.data);
    if (!step->shape.rank)
        tw_append(out, "%s", edge.block.text.data);
    else if (has_interior && has_edge)
        write_split_loop(nest, &interior, &edge);
    else
        write_plain_loop(nest, has_edge ? &edge : &interior);
    tw_append(out, "%s", ending.text.data);
}

static void declare_scalar_results(tw_writer *writer, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++)
        if (!op->results[index]->type.rank)
            tw_line(writer, "%s v%d;", tw_scalar_name(tw_carrier(op->results[index]->type)), op->results[index]->id);
}

/* The loops over rows, and in a nest of one row over its runs. */
static void write_rows(tw_writer *writer, const tw_step *step, bool is_run, bool is_brief) {
    tw_nest nest = {.writer = writer,
                    .step = step,
                    .lanes = lane_count(writer, step, is_run ? step->widest_in_runs : step->widest),
                    .inner = "0",
                    .start = "0",
                    .stop = "1",
                    .is_run = is_run,
                    .is_brief = is_brief};
    tw_place limits = step->bounds ? tw_view_place(writer, step->bounds) : (tw_place){.type = step->shape};
    int rank = 0, inner_axis = tw_inner_axis(limits.type);
    for (int axis = 0; axis <= inner_axis; axis++) {
        if (limits.type.shape[axis] == 1)
            continue;
        nest.inner = nest.counters[rank++] = tw_fresh_name(writer, axis == inner_axis ? "j" : "i");
        nest.start = tw_begin_text(&limits, axis);
        nest.stop = tw_end_text(writer, &limits, axis);
        if (axis < inner_axis)
            tw_line(writer, "for (long %s = %s; %s < %s; %s++) {", nest.inner, nest.start, nest.inner, nest.stop,
                    nest.inner);
    }
    if (is_run) {
        const char *start = tw_fresh_name(writer, "start"), *stop = tw_fresh_name(writer, "stop");
        tw_line(writer, "for (long %s = %s, %s; %s < %s; %s = %s) {\n%s = %s;", start, nest.start, stop, start,
                nest.stop, start, stop, stop, nest.stop);
        nest.start = start;
        nest.stop = stop;
    } else if (rank < 2) {
        tw_line(writer, "{");
    }
    if (nest.lanes > 1) {
        nest.may_overrun = is_run || inner_extent(step) % nest.lanes || limits.begin[inner_axis];
        nest.has_partial_vector = nest.may_overrun || limits.end[inner_axis];
    }
    write_row(&nest);
    for (int depth = 0; depth < tw_max(rank - 1, 1); depth++)
        tw_line(writer, "}");
}

static void write_loops(tw_writer *writer, const tw_step *step) {
    tw_write_guards(writer, step);
    tw_write_stream_heads(writer, step);
    const char *in_runs = tw_runs_test(writer, step);
    if (in_runs && *in_runs)
        tw_line(writer, "if (%s)", in_runs);
    if (in_runs)
        write_rows(writer, step, true, false);
    if (in_runs && *in_runs)
        tw_line(writer, "else");
    if (!in_runs || *in_runs)
        write_rows(writer, step, false, in_runs || !step->is_nest);
    if (step->store && tw_is_staged_store(step->store)) {
        tw_place memory = tw_view_place(writer, step->store);
        tw_place stage = tw_scratch_place(writer, memory.type, step->stage);
        tw_write_copy(writer, &memory, &stage, &memory);
    }
}

void tw_write_nest(tw_writer *writer, const tw_step *step) {
    for (int member = 0; member < step->ops.count; member++)
        declare_scalar_results(writer, step->ops.items[member]);
    if (!writer->outlines || !step->shape.rank || step->inner[0].count) {
        write_loops(writer, step);
        return;
    }
    tw_text *out = writer->out, loops = {.arena = writer->arena};
    writer->out = &loops;
    write_loops(writer, step);
    writer->out = out;
    tw_write_outlined(writer, loops.data);
}
