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
 * The padding is the part of a row past the end of every mask. Each vector there would compute the same values, so the
 * edge computes them once and repeats only their stores and accumulations. A sum over a block that is padded to a power
 * of two thus costs one addition for each vector of padding.
 */
#include "cpu/emit/nest.h"

typedef struct body {
    tw_block block;
    int lanes;
    size_t effects; /* the offset in the text at which the stores and accumulations begin */
} body;

static int32_t inner_extent(const tw_step *step) {
    return step->shape.rank ? step->shape.shape[step->shape.rank - 1] : 1;
}

/* ---- The body ---- */

/* The op's results, or for a store or a reduction its operands. */
static tw_term *compute(tw_nest *nest, const tw_op *op) {
    tw_term *terms = TW_NEW(nest->writer->arena, tw_term, op->operand_count + op->result_count);
    if (op->opcode == TW_OP_VIEW_LOAD) {
        terms[0] = tw_nest_load(nest, op);
    } else if (op->opcode == TW_OP_VIEW_ATOMIC) {
        terms[0] = tw_nest_atomic(nest, op);
    } else if (op->opcode == TW_OP_VIEW_STORE) {
        tw_index index = tw_current_index(nest, op->operands[TW_VIEW_VALUE]->type);
        terms[0] = tw_nest_element(nest, op->operands[TW_VIEW_VALUE], &index);
    } else if (!op->regions[0]) {
        tw_index index = tw_index_of_result(nest, op);
        terms[0] = tw_evaluate_op(nest, op, &index);
    } else {
        tw_index index = tw_current_index(nest, op->operands[0]->type);
        for (int position = 0; position < op->operand_count; position++)
            terms[position] = tw_nest_element(nest, op->operands[position], &index);
        if (op->opcode == TW_OP_MAP)
            tw_nest_map(nest, op, terms);
        else if (op->opcode == TW_OP_SCAN)
            tw_nest_scan(nest, op, terms);
    }
    for (int position = 0; position < op->result_count && op->opcode != TW_OP_REDUCE; position++)
        tw_bind_term(nest, op->results[position], terms[position]);
    return terms;
}

/* Whether this nest computes both halves of a join, and can interleave whole vectors of them. */
static bool is_paired(const tw_nest *nest, const tw_op *concatenation) {
    if (!concatenation || nest->lanes == 1 || nest->may_overrun)
        return false;
    const tw_cpu_plan *plan = nest->writer->plan;
    tw_type type = concatenation->results[0]->type;
    int axis = concatenation->attributes.axis;
    return axis == tw_inner_axis(type) && type.shape[axis] == 2 &&
           tw_placed(plan, concatenation->operands[0])->step == tw_placed(plan, concatenation->operands[1])->step;
}

static void store_result(tw_nest *nest, tw_value *result, tw_term term) {
    tw_writer *writer = nest->writer;
    const tw_placement *placement = tw_placed(writer->plan, result);
    if (!result->type.rank) {
        tw_line(writer, "%s = %s;", tw_scalar_text(writer, result), term.text);
    } else if (is_paired(nest, placement->part_of)) {
        tw_value *const *halves = placement->part_of->operands;
        tw_cpu_place place = tw_place_of(writer, result);
        tw_index index = tw_current_index(nest, result->type);
        if (result == halves[0])
            tw_store_interleaved(nest, &place, &index, term, tw_nest_element(nest, halves[1], &index));
    } else if ((placement->is_stored && !tw_is_elided_copy(writer->plan, result)) ||
               placement->storage == TW_IN_PLACE_VIEW) {
        tw_cpu_place place = placement->storage == TW_IN_PLACE_VIEW
                                 ? tw_scratch_place(writer, result->type, placement->offset)
                                 : tw_place_of(writer, result);
        const tw_op *store = nest->step->direct_store;
        if (store && nest->is_segment && result == store->operands[TW_VIEW_VALUE]) {
            const char *direct = tw_direct_address(writer, nest->step);
            place.data = TW_TEXT(writer, "(%s ? %s : %s)", direct, direct, place.data);
        }
        tw_index index = tw_current_index(nest, result->type);
        tw_store_to_place(nest, &place, &index, term);
    }
}

static void enter_block(tw_nest *nest, tw_block *block) {
    *block = (tw_block){.text = {.arena = nest->writer->arena}};
    tw_append(&block->text, "%s", "");
    nest->body = block;
    nest->writer->out = &block->text;
    nest->bindings.count = 0;
}

/* Every read comes before every write, so a result may overwrite an operand's buffer. The store goes first among the
 * writes, because its offsets and mask are reads. */
static void write_body(tw_nest *nest, body *result, bool is_edge) {
    const tw_step *step = nest->step;
    tw_term **terms = TW_NEW(nest->writer->arena, tw_term *, step->ops.count);
    int lanes = nest->lanes;
    result->lanes = nest->lanes = !is_edge && step->interior_lanes ? step->interior_lanes : lanes;
    enter_block(nest, &result->block);
    nest->is_edge = is_edge;
    nest->varies_in_padding = step->store || nest->is_segment;
    tw_write_prefetches(nest);
    for (int member = 0; member < step->ops.count; member++)
        terms[member] = compute(nest, step->ops.items[member]);
    result->effects = result->block.text.length;
    bool varies_in_padding = nest->varies_in_padding;
    if (step->store)
        tw_nest_store(nest, step->store, terms[step->ops.count - 1][0]);
    for (int member = 0; member < step->ops.count; member++) {
        const tw_op *op = step->ops.items[member];
        if (op->opcode == TW_OP_REDUCE)
            tw_accumulate(nest, op, terms[member]);
        else
            for (int index = 0; index < op->result_count; index++)
                store_result(nest, op->results[index], terms[member][index]);
    }
    nest->varies_in_padding = varies_in_padding;
    nest->lanes = lanes;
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
    tw_line(nest->writer, "for (long %s = %s; %s < %s; %s += %d) {\n%s}", j, nest->start, j, nest->stop, j, only->lanes,
            only->block.text.data);
}

static void write_unrolled(const tw_nest *nest, const body *only) {
    const char *j = nest->inner;
    tw_line(nest->writer, "#pragma GCC unroll %d\nfor (long %s = 0; %s < %d; %s += %d) {\n%s}",
            inner_extent(nest->step) / only->lanes, j, j, inner_extent(nest->step), j, only->lanes,
            only->block.text.data);
}

static void write_interior_and_edge(const tw_nest *nest, const body *interior, const body *edge) {
    tw_writer *writer = nest->writer;
    const char *j = nest->inner, *text = edge->block.text.data;
    int lanes = nest->lanes;
    bool hoists_padding =
        !nest->varies_in_padding && nest->padding_starts.count && inner_extent(nest->step) >= 8 * lanes;
    const char *first = extreme(writer, "MAX", "0", nest->begins),
               *last = extreme(writer, "MIN", nest->stop, nest->ends);
    const char *padding = hoists_padding ? extreme(writer, "MAX", "0", nest->padding_starts) : NULL;
    tw_line(writer, "for (long %s = %s;;) {", j, nest->start);
    if (nest->begins.count)
        tw_line(writer, "if (%s >= %s)", j, first);
    tw_line(writer, "for (; %s <= %s - %d; %s += %d) {\n%s}", j, last, interior->lanes, j, interior->lanes,
            interior->block.text.data);
    tw_line(writer, "if (%s >= %s) break;", j, nest->stop);
    if (hoists_padding)
        tw_line(writer, "%.*sdo {\n%s%s += %d;\n} while (%s - %d >= %s && %s <= %s - %d);", (int)edge->effects, text,
                text + edge->effects, j, lanes, j, lanes, padding, j, nest->stop, lanes);
    else
        tw_line(writer, "%s%s += %d;", text, j, lanes);
    tw_line(writer, "}");
}

static void write_short_row(const tw_nest *nest, const body *interior, const body *edge) {
    tw_writer *writer = nest->writer;
    const char *first = extreme(writer, "MAX", nest->start, nest->begins),
               *last = extreme(writer, "MIN", nest->stop, nest->ends);
    tw_line(writer, "if (%s <= 0 && %s >= %d) {", first, last, inner_extent(nest->step));
    write_unrolled(nest, interior);
    tw_line(writer, "} else {");
    write_interior_and_edge(nest, interior, edge);
    tw_line(writer, "}");
}

static void write_row(tw_nest *nest) {
    tw_writer *writer = nest->writer;
    const tw_step *step = nest->step;
    tw_text *out = writer->out;
    body interior = {0}, edge = {0};
    tw_block ending;
    bool has_interior = nest->lanes > 1 && inner_extent(step) >= nest->lanes && !nest->is_cold;
    enter_block(nest, &nest->row);
    if (has_interior)
        write_body(nest, &interior, false);
    bool has_edge = !has_interior || nest->has_partial_vector || nest->begins.count || nest->ends.count;
    if (has_edge)
        write_body(nest, &edge, true);
    if (nest->is_segment)
        tw_end_segment(nest);
    enter_block(nest, &ending);
    for (int member = 0; member < step->ops.count; member++)
        if (step->ops.items[member]->opcode == TW_OP_REDUCE)
            tw_finish_reduction(nest, step->ops.items[member]);

    writer->out = out;
    tw_append(out, "%s", nest->row.text.data);
    if (!step->shape.rank)
        tw_append(out, "%s", edge.block.text.data);
    else if (step->is_unrolled && has_interior && has_edge)
        write_short_row(nest, &interior, &edge);
    else if (step->is_unrolled && has_interior)
        write_unrolled(nest, &interior);
    else if (has_interior && has_edge)
        write_interior_and_edge(nest, &interior, &edge);
    else
        write_plain_loop(nest, has_edge ? &edge : &interior);
    tw_append(out, "%s", ending.text.data);
}

static void declare_scalar_results(tw_writer *writer, const tw_op *op) {
    for (int index = 0; index < op->result_count; index++)
        if (!op->results[index]->type.rank)
            tw_line(writer, "%s v%d;", tw_scalar_name(tw_carrier(op->results[index]->type)), op->results[index]->id);
}

/* The loops over rows, or over the segments of a split loop. True if those need an `else` for short segments. */
static bool write_rows(tw_writer *writer, const tw_step *step, bool is_segment, bool is_cold) {
    tw_nest nest = {.writer = writer,
                    .step = step,
                    .lanes = is_segment ? step->lanes_if_split : step->lanes,
                    .inner = "0",
                    .start = "0",
                    .stop = "1",
                    .prologue = {.text = {.arena = writer->arena}},
                    .is_segment = is_segment,
                    .is_cold = is_cold};
    tw_cpu_place limits = step->bounds ? tw_view_intervals(writer, step->bounds) : (tw_cpu_place){.type = step->shape};
    int rank = 0, inner_axis = tw_inner_axis(limits.type);
    tw_text *out = writer->out, loops = {.arena = writer->arena};
    writer->out = &loops;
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
    if (is_segment) {
        const char *start = tw_fresh_name(writer, "start"), *stop = tw_fresh_name(writer, "stop");
        nest.segment_loop = TW_TEXT(writer, "for (long %s = %s, %s; %s < %s; %s = %s) {\n%s = %s;\n", start, nest.start,
                                    stop, start, nest.stop, start, stop, stop, nest.stop);
        tw_append(&loops, "%s", nest.segment_loop);
        nest.start = start;
        nest.stop = stop;
    } else if (rank < 2) {
        tw_line(writer, "{");
    }
    if (nest.lanes > 1) {
        nest.may_overrun = is_segment || inner_extent(step) % nest.lanes || limits.begin[inner_axis];
        nest.has_partial_vector = nest.may_overrun || limits.end[inner_axis];
    }
    write_row(&nest);
    for (int depth = 0; depth < tw_max(rank - 1, 1); depth++)
        tw_line(writer, "}");
    writer->out = out;
    tw_append(out, "%s%s", nest.prologue.text.length ? nest.prologue.text.data : "", loops.data);
    return nest.needs_fallback;
}

void tw_write_loops(tw_writer *writer, const tw_step *step) {
    bool holds_pages = step->ops.items[0]->opcode == TW_OP_VIEW_ATOMIC && writer->plan->atomics > TW_CPU_LOCKED_ATOMICS;
    if (holds_pages) /* its plain stores may be a signal to a volatile load */
        tw_line(writer, "__atomic_thread_fence(__ATOMIC_RELEASE);");
    tw_write_guards(writer, step);
    tw_write_stream_setup(writer, step);
    if (step->direct_store && step->store)
        tw_line(writer, "if (!%s)", tw_direct_address(writer, step));
    if (write_rows(writer, step, step->is_split, !step->is_split && !step->is_nest)) {
        tw_line(writer, "else");
        write_rows(writer, step, false, true);
    }
    if (holds_pages)
        tw_line(writer, "if (context->hold) context->release(context, %lld);",
                (long long)tw_element_count(step->shape));
    if (step->store && tw_is_staged_store(step->store)) {
        tw_cpu_place memory = tw_view_place(writer, step->store);
        tw_cpu_place stage = tw_scratch_place(writer, memory.type, step->staging_offset);
        tw_write_copy(writer, &memory, &stage, &memory);
    }
}

void tw_write_nest(tw_writer *writer, const tw_step *step) {
    for (int member = 0; member < step->ops.count; member++)
        declare_scalar_results(writer, step->ops.items[member]);
    if (step->is_outlined)
        tw_write_outlined(writer, step);
    else
        tw_write_loops(writer, step);
}
