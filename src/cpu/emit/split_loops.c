/* split_loops.c: write a loop that plan/split_loops.c splits into segments, and find where each segment ends. */
#include "cpu/emit/nest.h"

const char *tw_split_test(tw_writer *writer, const tw_step *step) {
    const char *test = "";
    for (int index = 0; index < step->divisors.count; index++) {
        const tw_value *divisor = step->divisors.items[index];
        if (divisor->kind != TW_VALUE_CONSTANT)
            test = TW_TEXT(writer, "%s%s%s >= %d", test, *test ? " && " : "", tw_scalar_text(writer, divisor),
                           TW_SHORTEST_SEGMENT);
    }
    return test;
}

static tw_index first_index(const tw_nest *nest, tw_type type) {
    tw_index index = tw_current_index(nest, type);
    index.at[tw_inner_axis(type)] = (tw_coordinate){nest->start, 0};
    return index;
}

static const char *first_element(tw_nest *nest, tw_value *value) {
    tw_index index = first_index(nest, value->type);
    return tw_nest_element(nest, value, &index).text;
}

/* End the segment at most `more` elements after its first. */
static void shorten(tw_nest *nest, const char *more) {
    int known = nest->row.definitions.count;
    const char *name = tw_define(nest, TW_I64, false, more).text;
    if (nest->row.definitions.count > known)
        tw_append(&nest->row.text, "%s = %s + 1 + MIN(%s, %s - %s - 1);\n", nest->stop, nest->start, name, nest->stop,
                  nest->start);
}

/* An affine i32 tile that is widened, or made an address, stays affine only as far as it does not wrap. */
static void forbid_wrapping(tw_nest *nest, tw_value *value) {
    int64_t slope = tw_affine_of(nest->writer->plan, value).slope;
    if (slope && tw_is_scalar(value->type, TW_I32))
        shorten(nest, TW_TEXT(nest->writer, "(%s %s) / %lld", slope > 0 ? "0x7fffffffl -" : "0x80000000l +",
                              first_element(nest, value), (long long)tw_max(slope, -slope)));
}

static void limit_segment(tw_nest *nest, tw_value *value) {
    tw_writer *writer = nest->writer;
    const tw_op *op = value->op;
    if (!value->type.rank)
        return;
    for (int index = 0; index < op->operand_count; index++)
        limit_segment(nest, op->operands[index]);
    const tw_value *divisor = tw_split_divisor(writer->plan, op);
    if (divisor) {
        const char *first = first_element(nest, op->operands[0]), *by = tw_scalar_text(writer, divisor);
        shorten(nest, TW_TEXT(writer, "%s < 0 ? 0 : MIN(%s - 1 - %s %% %s, %s - %s)", first, by, first, by,
                              tw_is_scalar(value->type, TW_I32) ? "0x7fffffff" : "0x7fffffffffffffff", first));
    } else if (op->opcode == TW_OP_CAST) {
        forbid_wrapping(nest, op->operands[0]);
    }
}

const char *tw_segment_start(tw_nest *nest, tw_value *value, const tw_index *index, int64_t *slope) {
    tw_affine affine = tw_affine_of(nest->writer->plan, value);
    if (!nest->is_segment || !affine.is_affine || !affine.divides ||
        index->at[tw_inner_axis(value->type)].text != nest->inner)
        return NULL;
    limit_segment(nest, value);
    forbid_wrapping(nest, value);
    *slope = affine.slope;
    return first_element(nest, value);
}

bool tw_segment_element(tw_nest *nest, tw_value *value, const tw_index *index, tw_term *term) {
    tw_writer *writer = nest->writer;
    int64_t slope = 0;
    const char *first = tw_segment_start(nest, value, index, &slope);
    if (!first)
        return false;
    tw_scalar carrier = tw_carrier(value->type);
    *term = (tw_term){first, false};
    if (slope)
        *term =
            tw_define(nest, carrier, true,
                      TW_TEXT(writer, "%s + ((%s)(%s - %s) + %s()) * %d", first, tw_scalar_name(carrier), nest->inner,
                              nest->start, tw_helper(writer, "lanes", carrier, nest->lanes), (int)slope));
    return true;
}
