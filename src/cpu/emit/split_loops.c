/* split_loops.c: write a loop that plan/split_loops.c splits into segments, and find where each segment ends.
 *
 * A segment ends where a quotient changes, unless that makes no difference to the tile in question. In
 *
 *     offset = i // width * stride + i % width
 *
 * the offset jumps by `stride - width` at each multiple of `width`. That is 0 if the rows are contiguous, which only a
 * test at run time can tell. The segment then goes on until a division of the quotient itself changes, and that one
 * gets the same test. So the axes that a flat index was taken apart into are merged again wherever memory allows.
 */
#include <string.h>

#include "cpu/emit/nest.h"

/* What `//` and `%` with the same operands share. */
typedef struct division {
    tw_value *dividend;
    const tw_value *divisor;
} division;

typedef TW_LIST(division) divisions;

static void add_division(tw_nest *nest, divisions *list, const tw_op *op) {
    division added = {op->operands[0], tw_uniform_scalar(op->operands[1])};
    for (int index = 0; index < list->count; index++)
        if (list->items[index].dividend == added.dividend && list->items[index].divisor == added.divisor)
            return;
    TW_PUSH(nest->writer->arena, *list, added);
}

static bool is_part_of(const tw_op *op, division whole) {
    return op && tw_is_division(op) && op->operands[0] == whole.dividend &&
           tw_uniform_scalar(op->operands[1]) == whole.divisor;
}

static const char *first_element(tw_nest *nest, tw_value *value) {
    tw_index index = tw_current_index(nest, value->type);
    index.at[tw_inner_axis(value->type)] = (tw_coordinate){nest->start, 0};
    return tw_nest_element(nest, value, &index).text;
}

/* ---- Jumps ---- */

static bool is_zero(const char *text) {
    return text && !strcmp(text, "0");
}

/* A cast that widens keeps a jump only if its operand cannot wrap. */
static bool keeps_jump(const tw_op *op) {
    const tw_value *operand = op->operands[0];
    return op->opcode == TW_OP_RESHAPE ||
           (op->opcode == TW_OP_CAST && tw_is_index_type(op->results[0]->type) && tw_is_index_type(operand->type) &&
            (tw_is_scalar(operand->type, TW_I64) || tw_is_division(operand->op)));
}

/* How far `value` leaves its line when the quotient of `by` rises by 1, as a long; NULL if that is not the same each
 * time. The divisions of that quotient are taken not to change, and are added to `next`. */
static const char *jump_of(tw_nest *nest, const tw_value *value, division by, divisions *next) {
    tw_writer *writer = nest->writer;
    if (!tw_affine_of(writer->plan, value).divides)
        return "0";
    const tw_op *op = value->op, *quotient = tw_defined_by(op->operands[0], TW_OP_DIV);
    if (is_part_of(op, by))
        return op->opcode == TW_OP_DIV ? "1" : TW_TEXT(writer, "-(long)%s", tw_scalar_text(writer, by.divisor));
    if (tw_is_division(op) && tw_uniform_scalar(op->operands[1]) && is_part_of(quotient, by)) {
        add_division(nest, next, op);
        return op->opcode == TW_OP_DIV ? "0" : "1";
    }
    const char *jumps[2] = {"0", "0"};
    bool moves = false;
    for (int index = 0; index < op->operand_count; index++) {
        const char *jump = jumps[index % 2] = jump_of(nest, op->operands[index], by, next);
        if (!jump)
            return NULL;
        moves |= !is_zero(jump);
    }
    if (!moves || keeps_jump(op))
        return jumps[0];
    if (op->opcode == TW_OP_ADD || op->opcode == TW_OP_SUB)
        return is_zero(jumps[1])
                   ? jumps[0]
                   : TW_TEXT(writer, "(%s %c %s)", jumps[0], op->opcode == TW_OP_ADD ? '+' : '-', jumps[1]);
    int moving = is_zero(jumps[0]);
    const tw_value *factor = op->opcode == TW_OP_MUL ? tw_uniform_scalar(op->operands[1 - moving]) : NULL;
    return factor ? TW_TEXT(writer, "%s * (long)%s", jumps[moving], tw_scalar_text(writer, factor)) : NULL;
}

/* The bitwise or of the jumps of all the nest's affine tiles; NULL if one is not known. */
static const char *any_jump(tw_nest *nest, division by, divisions *next) {
    const char *any = "0";
    for (int index = 0; index < nest->affine_tiles.count; index++) {
        const char *jump = jump_of(nest, nest->affine_tiles.items[index], by, next);
        if (!jump)
            return NULL;
        any = is_zero(jump) ? any : is_zero(any) ? jump : TW_TEXT(nest->writer, "%s | %s", any, jump);
    }
    return any;
}

/* Declares the period: the number at whose multiples in the dividend a segment must end. */
static const char *write_period(tw_nest *nest, division by) {
    tw_writer *writer = nest->writer;
    const char *period = tw_fresh_name(writer, "period");
    tw_append(&nest->prologue, "long %s = %s;\nif (%s > 0", period, tw_scalar_text(writer, by.divisor), period);
    for (;;) {
        divisions next = {0};
        const char *jump = any_jump(nest, by, &next);
        if (!jump || next.count > 1) {
            tw_append(&nest->prologue, ");\n");
            return period;
        }
        tw_append(&nest->prologue, " && !(%s)", jump);
        if (!next.count) {
            tw_append(&nest->prologue, ") %s = 1l << 62;\n", period);
            return period;
        }
        by = next.items[0];
        tw_append(&nest->prologue, " && MERGE(%s, %s)", period, tw_scalar_text(writer, by.divisor));
    }
}

/* ---- The end of a segment ---- */

/* End the segment at most `more` elements after its first. */
static void shorten(tw_nest *nest, const char *more) {
    int known = nest->row.definitions.count;
    const char *name = tw_define(nest, TW_I64, false, more).text;
    if (nest->row.definitions.count > known)
        tw_append(&nest->row.text, "if (%s < %s - %s - 1) %s = %s + 1 + %s;\n", name, nest->stop, nest->start,
                  nest->stop, nest->start, name);
}

/* An affine tile is on its line only as far as it does not wrap. */
static void forbid_wrapping(tw_nest *nest, tw_value *value) {
    int64_t slope = tw_affine_of(nest->writer->plan, value).slope;
    if (!slope || tw_is_division(value->op) || value->op->opcode == TW_OP_IOTA)
        return;
    const char *first = first_element(nest, value);
    const char *most = tw_is_scalar(value->type, TW_I32) ? "0x7ffffffful" : "0x7ffffffffffffffful";
    const char *room =
        slope > 0 ? TW_TEXT(nest->writer, "%s - %s", most, first) : TW_TEXT(nest->writer, "%s + 1 + %s", most, first);
    shorten(nest, TW_TEXT(nest->writer, "MIN((%s) / %lld, 0x7fffffff)", room, (long long)tw_max(slope, -slope)));
}

static void find_divisions(tw_nest *nest, tw_value *value, divisions *found) {
    const tw_op *op = value->op;
    if (!value->type.rank)
        return;
    for (int index = 0; index < op->operand_count; index++)
        find_divisions(nest, op->operands[index], found);
    if (tw_split_divisor(nest->writer->plan, op))
        add_division(nest, found, op);
    else if (op->opcode == TW_OP_CAST && tw_is_scalar(op->operands[0]->type, TW_I32))
        forbid_wrapping(nest, op->operands[0]);
}

void tw_end_segment(tw_nest *nest) {
    tw_writer *writer = nest->writer;
    divisions found = {0};
    for (int index = 0; index < nest->affine_tiles.count; index++)
        find_divisions(nest, nest->affine_tiles.items[index], &found);
    const char *test = NULL;
    for (int index = 0; index < found.count; index++) {
        division by = found.items[index];
        const char *first = first_element(nest, by.dividend), *divisor = tw_scalar_text(writer, by.divisor);
        const char *period = write_period(nest, by);
        /* Quotients round towards zero, so those of negative numbers change elsewhere. The remainder by the divisor
         * itself has been computed already. */
        shorten(nest, TW_TEXT(writer, "%s < 0 ? 0 : %s - 1 - (%s == %s ? %s %% %s : %s %% %s)", first, period, period,
                              divisor, first, divisor, first, period));
        forbid_wrapping(nest, by.dividend);
        if (by.divisor->kind != TW_VALUE_CONSTANT)
            test = TW_TEXT(writer, "%s%s%s >= %d", test ? test : "", test ? " && " : "", period, TW_SHORTEST_SEGMENT);
    }
    if (test)
        tw_append(&nest->prologue, "if (%s)\n", test);
    nest->needs_fallback = test != NULL;
}

/* ---- Elements ---- */

static bool runs_along_segment(const tw_nest *nest, const tw_value *value, const tw_index *index) {
    return nest->is_segment && value->type.rank && tw_affine_of(nest->writer->plan, value).is_affine &&
           index->at[tw_inner_axis(value->type)].text == nest->inner;
}

const char *tw_segment_start(tw_nest *nest, tw_value *value, const tw_index *index) {
    if (!runs_along_segment(nest, value, index))
        return NULL;
    int known = 0;
    while (known < nest->affine_tiles.count && nest->affine_tiles.items[known] != value)
        known++;
    if (known == nest->affine_tiles.count)
        TW_PUSH(nest->writer->arena, nest->affine_tiles, value);
    if (tw_is_scalar(value->type, TW_I32))
        forbid_wrapping(nest, value);
    return first_element(nest, value);
}

bool tw_segment_element(tw_nest *nest, tw_value *value, const tw_index *index, tw_term *term) {
    tw_writer *writer = nest->writer;
    tw_affine affine = tw_affine_of(writer->plan, value);
    const char *first = affine.divides ? tw_segment_start(nest, value, index) : NULL;
    if (!first)
        return false;
    tw_scalar carrier = tw_carrier(value->type);
    *term = (tw_term){first, false};
    if (affine.slope)
        *term =
            tw_define(nest, carrier, true,
                      TW_TEXT(writer, "%s + ((%s)(%s - %s) + %s()) * %d", first, tw_scalar_name(carrier), nest->inner,
                              nest->start, tw_helper(writer, "lanes", carrier, nest->lanes), (int)affine.slope));
    return true;
}

tw_interval tw_segment_interval(tw_nest *nest, const tw_op *op, const tw_index *index) {
    tw_writer *writer = nest->writer;
    int64_t step = tw_comparison_step(writer->plan, op), size = tw_max(step, -step);
    if (!step || !runs_along_segment(nest, op->operands[0], index))
        return (tw_interval){0};
    const char *firsts[2];
    for (int side = 0; side < 2; side++) {
        firsts[side] = tw_segment_start(nest, op->operands[side], index);
        forbid_wrapping(nest, op->operands[side]);
    }
    /* Count the elements before the one at which the lower side has overtaken the higher. */
    const char *low = firsts[step < 0], *high = firsts[step > 0];
    int64_t most = size * tw_element_count(op->results[0]->type);
    int bias = (step > 0) == (op->opcode == TW_OP_LE);
    const char *text = TW_TEXT(writer, "%s + (%s < %s ? 0 : (MIN((u64)%s - %s, %lld) + %lld) / %lld)", nest->start,
                               high, low, high, low, (long long)most, (long long)(bias + size - 1), (long long)size);
    const char *bound = tw_define(nest, TW_I32, false, text).text;
    return step > 0 ? (tw_interval){NULL, bound} : (tw_interval){bound, NULL};
}
