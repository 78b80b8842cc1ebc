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

static tw_index first_index(const tw_nest *nest, tw_type type) {
    tw_index index = tw_current_index(nest, type);
    index.at[tw_inner_axis(type)] = (tw_coordinate){nest->start, 0};
    return index;
}

static const char *first_element(tw_nest *nest, tw_value *value) {
    tw_index index = first_index(nest, value->type);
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
    if (tw_placed(writer->plan, value)->storage != TW_INLINE)
        return NULL;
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

/* The period of a division is the number at whose multiples in the dividend a segment must end. */
static const char *write_period(tw_nest *nest, division by) {
    tw_writer *writer = nest->writer;
    const char *divisor = tw_scalar_text(writer, by.divisor), *period = tw_fresh_name(writer, "period");
    tw_text steps = {.arena = writer->arena};
    for (bool goes_on = true; goes_on;) {
        divisions next = {0};
        const char *jump = any_jump(nest, by, &next);
        if (!jump || next.count > 1)
            break;
        goes_on = next.count;
        by = goes_on ? next.items[0] : by;
        if (goes_on)
            tw_append(&steps, " && !(%s) && MERGE(%s, %s)", jump, period, tw_scalar_text(writer, by.divisor));
        else
            tw_append(&steps, " && !(%s) && (%s = 1l << 62)", jump, period);
    }
    if (!steps.length)
        return divisor;
    tw_append(&nest->prologue.text, "long %s = %s;\n(void)(%s > 0%s);\n", period, divisor, period, steps.data);
    return period;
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
    if (!tw_affine_of(nest->writer->plan, value).may_wrap)
        return;
    const char *first = first_element(nest, value);
    const char *most = tw_is_scalar(value->type, TW_I32) ? "0x7ffffffful" : "0x7ffffffffffffffful";
    const char *room =
        slope > 0 ? TW_TEXT(nest->writer, "%s - %s", most, first) : TW_TEXT(nest->writer, "%s + 1 + %s", most, first);
    shorten(nest, TW_TEXT(nest->writer, "MIN((%s) / %lld, 0x7fffffff)", room, (long long)tw_max(slope, -slope)));
}

/* A load's elements change where its interval begins and ends. */
static void end_at_bounds(tw_nest *nest, const tw_op *load) {
    tw_cpu_place place = tw_view_intervals(nest->writer, load);
    for (int side = 0; side < 2; side++) {
        const char *bound = (side ? place.end : place.begin)[tw_inner_axis(place.type)];
        if (bound)
            shorten(nest, TW_TEXT(nest->writer, "(u32)(%s - %s - 1)", bound, nest->start));
    }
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
    else if (op->opcode == TW_OP_VIEW_LOAD)
        end_at_bounds(nest, op);
}

/* How many elements follow the first before the dividend reaches a multiple of the period. */
static const char *room_before_period(tw_nest *nest, division by, const char *period) {
    tw_writer *writer = nest->writer;
    const char *first = first_element(nest, by.dividend), *divisor = tw_scalar_text(writer, by.divisor);
    const char *rest = TW_TEXT(writer, "%s %% %s", first, divisor); /* which has mostly been computed already */
    if (strcmp(period, divisor) != 0)
        rest = TW_TEXT(writer, "(%s == %s ? %s : %s %% %s)", period, divisor, rest, first, period);
    /* Quotients round towards zero, so those of negative numbers change elsewhere. Such elements go one at a time, as
     * do those so large that the tile may wrap. */
    int64_t most = tw_is_scalar(by.dividend->type, TW_I32) ? INT32_MAX : INT64_MAX;
    return TW_TEXT(writer, "(u64)%s > %lld ? 0 : %s - 1 - %s", first,
                   (long long)(most - tw_element_count(by.dividend->type)), period, rest);
}

static bool is_multiple(division larger, division smaller) {
    return larger.dividend == smaller.dividend && larger.divisor != smaller.divisor &&
           larger.divisor->kind == TW_VALUE_CONSTANT && smaller.divisor->kind == TW_VALUE_CONSTANT &&
           larger.divisor->bits % smaller.divisor->bits == 0;
}

void tw_end_segment(tw_nest *nest) {
    tw_writer *writer = nest->writer;
    divisions found = {0};
    for (int index = 0; index < nest->affine_tiles.count; index++)
        find_divisions(nest, nest->affine_tiles.items[index], &found);
    const char *test = NULL, **periods = TW_NEW(writer->arena, const char *, found.count);
    for (int index = 0; index < found.count; index++)
        periods[index] = write_period(nest, found.items[index]);
    for (int index = 0; index < found.count; index++) {
        division by = found.items[index];
        const char *room = room_before_period(nest, by, periods[index]);
        for (int other = 0; other < found.count; other++)
            if (is_multiple(by, found.items[other])) /* then the other ends the segment no later, unless it merges */
                room = TW_TEXT(writer, "%s == %s ? 1l << 62 : %s", periods[other],
                               tw_scalar_text(writer, found.items[other].divisor), room);
        shorten(nest, room);
        if (by.divisor->kind != TW_VALUE_CONSTANT)
            test = TW_TEXT(writer, "%s%s%s >= %d", test ? test : "", test ? " && " : "", periods[index],
                           TW_SHORTEST_SEGMENT);
    }
    tw_write_direct_test(nest, periods, found.count);
    if (test)
        tw_append(&nest->prologue.text, "if (%s)\n", test);
    nest->needs_fallback = test != NULL;
}

/* ---- Elements ---- */

static bool runs_along_segment(const tw_nest *nest, const tw_value *value, const tw_index *index) {
    return nest->is_segment && value->type.rank && tw_affine_of(nest->writer->plan, value).is_affine &&
           index->at[tw_inner_axis(value->type)].text == nest->inner;
}

static void add_affine_tile(tw_nest *nest, tw_value *value) {
    int known = 0;
    while (known < nest->affine_tiles.count && nest->affine_tiles.items[known] != value)
        known++;
    if (known == nest->affine_tiles.count)
        TW_PUSH(nest->writer->arena, nest->affine_tiles, value);
}

tw_index tw_index_of_result(tw_nest *nest, const tw_op *op) {
    tw_value *result = op->results[0];
    if (!nest->is_segment || !tw_affine_of(nest->writer->plan, result).divides)
        return tw_current_index(nest, result->type);
    add_affine_tile(nest, result);
    return first_index(nest, result->type);
}

const char *tw_segment_start(tw_nest *nest, tw_value *value, const tw_index *index) {
    if (!runs_along_segment(nest, value, index))
        return NULL;
    add_affine_tile(nest, value);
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
