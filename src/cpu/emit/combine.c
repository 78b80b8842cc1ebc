/* combine.c: reductions, scans and maps, the ops whose region runs on elements.
 *
 * Across vectors, the running values live in the result. Along the lanes, an unordered reduction keeps several vector
 * accumulators and folds them after the row, and a scan takes log2(lanes) shifted steps and a carry.
 */
#include "cpu/emit/nest.h"

enum { MOST_ACCUMULATORS = 4 };

static tw_scalar carrier_of(const tw_op *op, int index) {
    return tw_carrier(op->operands[index]->type);
}

static tw_term *new_terms(const tw_nest *nest, int count) {
    return TW_NEW(nest->writer->arena, tw_term, count);
}

/* ---- Running a region ---- */

static void run_statements(tw_nest *nest, const tw_op *op, const tw_term *arguments, tw_term *results) {
    tw_writer *writer = nest->writer;
    const tw_region *region = op->regions[0];
    const char **names = TW_NEW(writer->arena, const char *, op->result_count);
    for (int index = 0; index < op->result_count; index++) {
        names[index] = tw_fresh_name(writer, "t");
        tw_line(writer, "%s %s;", tw_scalar_name(tw_carrier(op->results[index]->type)), names[index]);
    }
    tw_line(writer, "{");
    for (int index = 0; index < region->arguments.count; index++) {
        const tw_value *argument = region->arguments.items[index];
        tw_line(writer, "%s v%d = %s;", tw_scalar_name(tw_carrier(argument->type)), argument->id,
                arguments[index].text);
    }
    tw_write_steps(writer, nest->step->inner[0]);
    for (int index = 0; index < op->result_count; index++) {
        tw_line(writer, "%s = %s;", names[index], tw_scalar_text(writer, region->last->operands[index]));
        results[index] = (tw_term){names[index], true};
    }
    tw_line(writer, "}");
}

static void run_region(tw_nest *nest, const tw_op *op, const tw_term *arguments, tw_term *results) {
    const tw_region *region = op->regions[0];
    if (!tw_is_vector_region(region)) {
        run_statements(nest, op, arguments, results);
        return;
    }
    const tw_index nowhere = {0};
    int bound = nest->bindings.count;
    for (int index = 0; index < region->arguments.count; index++)
        tw_bind_term(nest, region->arguments.items[index], arguments[index]);
    for (const tw_op *nested = region->first; nested != region->last; nested = nested->next)
        tw_bind_term(nest, nested->results[0], tw_evaluate_op(nest, nested, &nowhere));
    for (int index = 0; index < op->result_count; index++)
        results[index] = tw_nest_element(nest, region->last->operands[index], &nowhere);
    nest->bindings.count = bound;
}

void tw_nest_map(tw_nest *nest, const tw_op *op, tw_term *terms) {
    run_region(nest, op, terms, terms);
}

/* Applies the combiner. Every result is made a varying term, even if its inputs were not. */
static tw_term *combine(tw_nest *nest, const tw_op *op, const tw_term *left, const tw_term *right) {
    int count = op->operand_count;
    tw_term *terms = new_terms(nest, 2 * count);
    for (int index = 0; index < count; index++) {
        terms[index] = left[index];
        terms[count + index] = right[index];
    }
    run_region(nest, op, terms, terms);
    for (int index = 0; index < count; index++)
        if (!terms[index].varies)
            terms[index] =
                tw_define(nest, carrier_of(op, index), true, tw_vector_of(nest, terms[index], carrier_of(op, index)));
    return terms;
}

/* The identity element of an unordered combiner. */
static const char *identity(tw_writer *writer, const tw_op *op) {
    tw_type type = op->operands[0]->type;
    tw_scalar carrier = tw_carrier(type);
    uint64_t sign = (uint64_t)1 << (8 * tw_scalar_bytes(carrier) - 1), ones = sign | (sign - 1), bits = 0;
    bool is_float = tw_is_float(type);
    tw_float_format format = is_float ? tw_float_format_of(carrier) : (tw_float_format){0};
    switch (tw_simple_combiner(op)) {
    case TW_OP_ADD: bits = is_float ? sign : 0; break;
    case TW_OP_MUL: bits = is_float ? tw_encode_float(carrier, 1) : 1; break;
    case TW_OP_AND: bits = ones; break;
    case TW_OP_MIN: bits = is_float ? format.nan : tw_is_signed(type) ? sign - 1 : ones; break;
    case TW_OP_MAX: bits = is_float ? format.nan : tw_is_signed(type) ? sign : 0; break;
    case TW_OP_MIN_NAN: bits = format.largest + 1; break;
    case TW_OP_MAX_NAN: bits = sign | (format.largest + 1); break;
    default: break;
    }
    return tw_literal(writer, carrier, bits);
}

/* ---- In order, one element at a time ---- */

static const char *running_name(tw_nest *nest, const tw_op *op, int index) {
    int member = 0;
    while (nest->step->ops.items[member] != op)
        member++;
    return TW_TEXT(nest->writer, "running_%d_%d", tw_op_number(nest->writer, op, member), index);
}

static bool is_along_lanes(const tw_op *op) {
    return op->attributes.axis == tw_inner_axis(op->operands[0]->type);
}

/* The index in a reduction's or a scan's results that holds the running values for the current element. */
static tw_index running_index(tw_nest *nest, const tw_op *op) {
    tw_type type = op->operands[0]->type;
    tw_index index = tw_current_index(nest, type);
    int axis = op->attributes.axis;
    if (op->opcode == TW_OP_SCAN)
        index.at[axis].text = TW_TEXT(nest->writer, "(%s - 1)", index.at[axis].text);
    else
        for (; axis + 1 < type.rank; axis++)
            index.at[axis] = index.at[axis + 1];
    return index;
}

/* The combination of `terms` with all that came before them on the op's axis, in variables of the row. */
static tw_term *advance(tw_nest *nest, const tw_op *op, const tw_term *terms) {
    tw_writer *writer = nest->writer;
    int count = op->operand_count, defined = nest->body->definitions.count;
    tw_term *running = new_terms(nest, count), *earlier = new_terms(nest, count);
    tw_index before = running_index(nest, op);
    tw_type shape = nest->step->shape;
    tw_line(writer, "if (%s) {", tw_current_index(nest, op->operands[0]->type).at[op->attributes.axis].text);
    for (int index = 0; index < count; index++) {
        tw_scalar carrier = carrier_of(op, index);
        /* If each row is one vector, the running values stay in it from row to row. Through memory, each row would
         * wait several times as long for the one before. */
        bool spans_rows = !is_along_lanes(op) && shape.rank == 2 && shape.shape[1] <= nest->lanes;
        running[index] = (tw_term){running_name(nest, op, index), true};
        tw_declare_variable(nest, spans_rows ? &nest->prologue : &nest->row, running[index].text, carrier,
                            tw_literal(writer, carrier, 0));
        if (is_along_lanes(op) || spans_rows) {
            earlier[index] = tw_define(nest, carrier, true, running[index].text);
        } else {
            tw_cpu_place place = tw_place_of(writer, op->results[index]);
            earlier[index] = tw_load_from_place(nest, &place, &before);
        }
    }
    const tw_term *combined = combine(nest, op, earlier, terms);
    for (int index = 0; index < count; index++)
        tw_line(writer, "%s = %s;", running[index].text, combined[index].text);
    nest->body->definitions.count = defined;
    tw_line(writer, "} else {");
    for (int index = 0; index < count; index++)
        tw_line(writer, "%s = %s;", running[index].text, tw_vector_of(nest, terms[index], carrier_of(op, index)));
    tw_line(writer, "}");
    return running;
}

/* ---- Scans ---- */

/* Each lane takes the one `distance` before it; the first lanes take those of `fill`. */
static tw_term shifted(tw_nest *nest, tw_scalar carrier, const char *fill, const char *vector, int distance) {
    int picks[TW_MAX_LANES];
    for (int lane = 0; lane < nest->lanes; lane++)
        picks[lane] = nest->lanes + lane - distance;
    return tw_define(nest, carrier, true, tw_shuffle(nest->writer, carrier, nest->lanes, fill, vector, picks));
}

static void scan_within_vector(tw_nest *nest, const tw_op *op, tw_term *terms) {
    tw_writer *writer = nest->writer;
    int count = op->operand_count, lanes = nest->lanes;
    bool has_identity = tw_is_unordered(op);
    tw_term *earlier = new_terms(nest, count);
    for (int distance = 1; distance < lanes; distance *= 2) {
        for (int index = 0; index < count; index++) {
            tw_scalar carrier = carrier_of(op, index);
            const char *fill =
                has_identity ? tw_splat(writer, carrier, lanes, identity(writer, op)) : terms[index].text;
            earlier[index] = shifted(nest, carrier, fill, terms[index].text, distance);
        }
        const tw_term *combined = combine(nest, op, earlier, terms);
        const char *mask = TW_TEXT(writer, "(%s() >= %d)", tw_helper(writer, "lanes", TW_I32, lanes), distance);
        for (int index = 0; index < count; index++)
            terms[index] = has_identity ? combined[index]
                                        : tw_define(nest, carrier_of(op, index), true,
                                                    tw_select(writer, carrier_of(op, index), lanes, mask,
                                                              combined[index].text, terms[index].text));
    }
}

static void scan_along_lanes(tw_nest *nest, const tw_op *op, tw_term *terms) {
    tw_writer *writer = nest->writer;
    int count = op->operand_count, last[TW_MAX_LANES];
    tw_term *carries = new_terms(nest, count), *totals = new_terms(nest, count);
    for (int lane = 0; lane < nest->lanes; lane++)
        last[lane] = nest->lanes - 1;
    for (int index = 0; index < count; index++)
        terms[index] =
            tw_define(nest, carrier_of(op, index), true, tw_vector_of(nest, terms[index], carrier_of(op, index)));
    scan_within_vector(nest, op, terms);
    for (int index = 0; index < count; index++) {
        tw_scalar carrier = carrier_of(op, index);
        const char *vector = terms[index].text, *carry = running_name(nest, op, index);
        tw_declare_variable(nest, &nest->row, carry, carrier, tw_literal(writer, carrier, 0));
        carries[index] = (tw_term){carry, true};
        totals[index] = tw_define(nest, carrier, true, tw_shuffle(writer, carrier, nest->lanes, vector, vector, last));
    }
    /* The next carry comes from the totals and not the results, so the loop-carried chain is one combination long. */
    const tw_term *results = combine(nest, op, carries, terms), *next = combine(nest, op, carries, totals);
    for (int index = 0; index < count; index++) {
        tw_scalar carrier = carrier_of(op, index);
        const char *chosen = TW_TEXT(writer, "%s ? %s : %s", nest->inner, results[index].text, terms[index].text);
        terms[index] = tw_define(nest, carrier, true, chosen);
        chosen = TW_TEXT(writer, "%s ? %s : %s", nest->inner, next[index].text, totals[index].text);
        totals[index] = tw_define(nest, carrier, true, chosen);
    }
    for (int index = 0; index < count; index++)
        tw_line(writer, "%s = %s;", carries[index].text, totals[index].text);
}

void tw_nest_scan(tw_nest *nest, const tw_op *op, tw_term *terms) {
    nest->varies_in_padding = true;
    if (is_along_lanes(op) && nest->lanes > 1) {
        scan_along_lanes(nest, op, terms);
        return;
    }
    const tw_term *running = advance(nest, op, terms);
    for (int index = 0; index < op->operand_count; index++)
        terms[index] = running[index];
}

/* ---- Reductions ---- */

/* Several accumulators hide the combiner's latency, but only a long row repays the cost of folding them. */
static int accumulator_count(const tw_nest *nest) {
    tw_type shape = nest->step->shape;
    return shape.shape[shape.rank - 1] >= 4 * MOST_ACCUMULATORS * nest->lanes ? MOST_ACCUMULATORS : 1;
}

/* The accumulators rotate on each trip. Register renaming makes those moves free, so the loop needs no unrolling. */
static void accumulate_lanes(tw_nest *nest, const tw_op *op, tw_term term) {
    tw_writer *writer = nest->writer;
    tw_scalar carrier = carrier_of(op, 0);
    const char *neutral = identity(writer, op), *inside = tw_inside_mask(nest);
    int count = accumulator_count(nest);
    for (int index = 0; index < count; index++)
        tw_declare_variable(nest, &nest->row, running_name(nest, op, index), carrier, neutral);
    if (inside)
        term = tw_define(nest, carrier, true,
                         tw_select(writer, carrier, nest->lanes, inside, tw_vector_of(nest, term, carrier),
                                   tw_splat(writer, carrier, nest->lanes, neutral)));
    const char *sum = combine(nest, op, &(tw_term){running_name(nest, op, 0), true}, &term)->text;
    for (int index = 0; index < count; index++)
        tw_line(writer, "%s = %s;", running_name(nest, op, index),
                index + 1 < count ? running_name(nest, op, index + 1) : sum);
}

void tw_accumulate(tw_nest *nest, const tw_op *reduce, const tw_term *terms) {
    if (is_along_lanes(reduce) && nest->lanes > 1) {
        accumulate_lanes(nest, reduce, terms[0]);
        return;
    }
    const tw_term *running = advance(nest, reduce, terms);
    tw_index index = running_index(nest, reduce);
    for (int position = 0; position < reduce->result_count && !is_along_lanes(reduce); position++) {
        tw_cpu_place place = tw_place_of(nest->writer, reduce->results[position]);
        tw_store_to_place(nest, &place, &index, running[position]);
    }
}

static const char *fold_lanes(tw_nest *nest, const tw_op *op) {
    tw_scalar carrier = carrier_of(op, 0);
    tw_term total = {running_name(nest, op, 0), true};
    for (int index = 1; index < accumulator_count(nest); index++)
        total = *combine(nest, op, &total, &(tw_term){running_name(nest, op, index), true});
    for (int distance = nest->lanes / 2; distance; distance /= 2) {
        int picks[TW_MAX_LANES];
        for (int lane = 0; lane < nest->lanes; lane++)
            picks[lane] = lane ^ distance;
        const char *swapped = tw_shuffle(nest->writer, carrier, nest->lanes, total.text, total.text, picks);
        tw_term partner = tw_define(nest, carrier, true, swapped);
        total = *combine(nest, op, &total, &partner);
    }
    return TW_TEXT(nest->writer, "%s[0]", total.text);
}

void tw_finish_reduction(tw_nest *nest, const tw_op *reduce) {
    tw_index index = running_index(nest, reduce);
    for (int position = 0; position < reduce->result_count && is_along_lanes(reduce); position++) {
        tw_value *result = reduce->results[position];
        const char *total = nest->lanes > 1 ? fold_lanes(nest, reduce) : running_name(nest, reduce, position);
        if (result->type.rank) {
            tw_cpu_place place = tw_place_of(nest->writer, result);
            tw_store_to_place(nest, &place, &index, (tw_term){total, false});
        } else {
            tw_line(nest->writer, "%s = %s;", tw_scalar_text(nest->writer, result), total);
        }
    }
}
