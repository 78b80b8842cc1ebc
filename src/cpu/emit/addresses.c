/* addresses.c: where the lanes of an access lie, and which of them are live.
 *
 * An interval along the innermost loop costs nothing in the interior: it only narrows the range that the interior
 * covers.
 */
#include "cpu/emit/addresses.h"

#include <string.h>

static const char *both(tw_writer *writer, const char *first, const char *second) {
    return first && second ? TW_TEXT(writer, "%s & %s", first, second) : first ? first : second;
}

static void add_text(tw_nest *nest, tw_texts *texts, const char *text) {
    for (int index = 0; index < texts->count; index++)
        if (!strcmp(texts->items[index], text))
            return;
    TW_PUSH(nest->writer->arena, *texts, text);
}

/* ---- Live lanes ---- */

/* As 0 or -1, for a scalar coordinate or for a vector of them. */
static const char *within(tw_nest *nest, const char *position, const char *begin, const char *end, bool is_lanes) {
    tw_writer *writer = nest->writer;
    const char *sign = is_lanes ? "" : "-";
    return both(writer, begin ? TW_TEXT(writer, "%s(%s >= %s)", sign, position, begin) : NULL,
                end ? TW_TEXT(writer, "%s(%s < %s)", sign, position, end) : NULL);
}

static const char *lane_positions(tw_nest *nest, tw_coordinate coordinate) {
    const char *lanes = tw_helper(nest->writer, "lanes", TW_I32, nest->lanes);
    const char *positions = TW_TEXT(nest->writer, "(i32)%s + %d * %s()", coordinate.text, (int)coordinate.step, lanes);
    return tw_define(nest, TW_I32, true, positions).text;
}

const char *tw_inside_mask(tw_nest *nest) {
    if (!nest->is_edge || !nest->has_partial_vector)
        return NULL;
    const char *positions = lane_positions(nest, (tw_coordinate){nest->inner, 1});
    return tw_define(nest, TW_I32, true,
                     within(nest, positions, NULL, TW_TEXT(nest->writer, "(i32)%s", nest->stop), true))
        .text;
}

tw_term tw_interval_mask(tw_nest *nest, tw_interval interval) {
    const char *positions = lane_positions(nest, (tw_coordinate){nest->inner, 1});
    return tw_define(nest, TW_I32, true, within(nest, positions, interval.begin, interval.end, true));
}

/* The live lanes along `axis`, the one that they run along, in a row that is live if `row` is. */
static const char *live_lanes(tw_nest *nest, const tw_cpu_place *place, int axis, tw_coordinate at, const char *row) {
    tw_writer *writer = nest->writer;
    const char *begin = place->begin[axis], *end = place->end[axis];
    if (nest->lanes == 1)
        return both(writer, row, within(nest, at.text, begin, end, false));
    if (row)
        end = tw_define(nest, TW_I32, false, TW_TEXT(writer, "%s & %s", row, tw_end_text(writer, place, axis))).text;
    if (!begin && !end) {
        nest->varies_in_padding = true;
        return place->is_scratch && at.step == 1 ? NULL : tw_inside_mask(nest);
    }
    if (at.text != nest->inner) {
        nest->varies_in_padding = true;
        begin = tw_begin_text(place, axis);
    } else {
        if (begin)
            add_text(nest, &nest->begins, begin);
        if (end)
            add_text(nest, &nest->ends, end);
        if (!nest->is_edge)
            return NULL;
        add_text(nest, &nest->padding_starts, end ? end : nest->stop);
    }
    const char *live =
        within(nest, lane_positions(nest, at), begin, end ? end : tw_end_text(writer, place, axis), true);
    return both(writer, live, nest->is_segment ? tw_inside_mask(nest) : NULL);
}

/* ---- Addresses ---- */

static const char *add_product(tw_writer *writer, const char *sum, const char *factor, const char *stride, int bytes) {
    if (!strcmp(factor, "0") || !strcmp(stride, "0"))
        return sum;
    if (!strcmp(stride, "1"))
        return TW_TEXT(writer, "%s + %s * %dl", sum, factor, bytes);
    return TW_TEXT(writer, "%s + %s * (%s * %dl)", sum, factor, stride, bytes);
}

const char *tw_address(tw_nest *nest, const tw_cpu_place *place, const char *position) {
    tw_index index = tw_current_index(nest, place->type);
    int bytes = tw_carrier_bytes(place->type), inner = tw_inner_axis(place->type);
    const char *row = place->data;
    for (int axis = 0; axis < inner; axis++)
        row = add_product(nest->writer, row, index.at[axis].text, place->stride[axis], bytes);
    return add_product(nest->writer, tw_define(nest, TW_U64, false, row).text, position, place->stride[inner], bytes);
}

static void note_address(tw_nest *nest, const tw_cpu_place *place, const char *address, bool is_linear) {
    if (!nest->step->direct_store || place->is_scratch)
        return;
    add_text(nest, &nest->addresses, address);
    nest->reads_anywhere |= !is_linear;
}

tw_lanes tw_locate(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, const char *condition) {
    tw_writer *writer = nest->writer;
    tw_lanes a = {.carrier = tw_carrier(place->type), .address = place->data, .stride = "0", .live = condition};
    int bytes = tw_scalar_bytes(a.carrier), moving = -1;
    for (int axis = 0; axis < place->type.rank; axis++) {
        const char *position = index->at[axis].text;
        if (index->at[axis].step) {
            moving = axis;
            continue;
        }
        a.address = add_product(writer, a.address, position, place->stride[axis], bytes);
        a.live = both(writer, a.live, within(nest, position, place->begin[axis], place->end[axis], false));
    }
    if (moving < 0) {
        note_address(nest, place, a.address, true);
        return a;
    }
    tw_coordinate at = index->at[moving];
    const char *stride = place->stride[moving], *row = tw_define(nest, TW_U64, false, a.address).text;
    a.varies = true;
    a.address = add_product(writer, row, at.text, stride, bytes);
    a.stride = at.step == 1           ? stride
               : !strcmp(stride, "1") ? TW_TEXT(writer, "%d", (int)at.step)
                                      : TW_TEXT(writer, "(%d * %s)", (int)at.step, stride);
    a.live = live_lanes(nest, place, moving, at, a.live);
    note_address(nest, place, a.address, at.text == nest->inner);
    return a;
}

/* Lanes past `stop` may hold any offset. */
void tw_add_offsets(tw_nest *nest, tw_lanes *a, const char *offsets, tw_scalar carrier, const char *stride, int bytes) {
    a->varies = nest->reads_anywhere = true;
    if (nest->lanes == 1) {
        a->address = add_product(nest->writer, a->address, offsets, stride, bytes);
        return;
    }
    a->offsets = offsets;
    a->offset_stride = stride;
    a->offset_bytes = bytes;
    a->offset_carrier = carrier;
    a->live = both(nest->writer, a->live, tw_inside_mask(nest));
}

/* Move the addends that need no vector into the place's base and its inner stride. */
static void fold_addends(tw_nest *nest, const tw_view *view, const tw_offsets *parts, const tw_index *index,
                         tw_cpu_place *place) {
    tw_writer *writer = nest->writer;
    int bytes = tw_element_bytes(view->type), axis = tw_inner_axis(view->type);
    int64_t slope = 0;
    for (int position = 0; position < parts->count; position++) {
        tw_addend addend = parts->addends[position];
        int sign = addend.is_negated ? -1 : 1;
        const char *first = tw_segment_start(nest, addend.value, index);
        slope += first ? sign * tw_affine_of(writer->plan, addend.value).slope : 0;
        first = first ? first : tw_nest_element(nest, addend.value, index).text;
        place->data = add_product(writer, place->data, first, "1", sign * bytes);
    }
    if (!slope)
        return;
    const tw_value *stride = view->stride[axis];
    place->data = TW_TEXT(writer, "%s - %s * %lldl", place->data, nest->start, (long long)slope * bytes);
    place->stride[axis] = stride->kind == TW_VALUE_CONSTANT
                              ? TW_TEXT(writer, "%lld", (long long)(stride->bits + (uint64_t)slope))
                              : TW_TEXT(writer, "(%s + %lld)", place->stride[axis], (long long)slope);
}

/* A mask, as what the row shares and what its lanes do not. Either may be NULL. */
typedef struct conditions {
    const char *of_row, *of_lanes;
} conditions;

static const char *tighter(tw_nest *nest, const char *macro, const char *bound, const char *other) {
    if (!bound || !other)
        return bound ? bound : other;
    return tw_define(nest, TW_I32, false, TW_TEXT(nest->writer, "%s(%s, %s)", macro, bound, other)).text;
}

/* The parts of a conjunction that are intervals narrow the place's own, and so cost nothing in the interior. */
static void add_mask(tw_nest *nest, tw_value *mask, const tw_index *index, tw_cpu_place *place, conditions *found) {
    const tw_op *op = tw_placed(nest->writer->plan, mask)->storage == TW_INLINE ? mask->op : NULL;
    tw_interval interval = op ? tw_segment_interval(nest, op, index) : (tw_interval){0};
    if (interval.begin || interval.end) {
        int axis = tw_inner_axis(place->type);
        place->begin[axis] = tighter(nest, "MAX", place->begin[axis], interval.begin);
        place->end[axis] = tighter(nest, "MIN", place->end[axis], interval.end);
    } else if (op && op->opcode == TW_OP_AND) {
        add_mask(nest, op->operands[0], index, place, found);
        add_mask(nest, op->operands[1], index, place, found);
    } else {
        tw_term term = tw_nest_element(nest, mask, index);
        const char **part = term.varies ? &found->of_lanes : &found->of_row;
        *part = both(nest->writer, *part, term.text);
    }
}

tw_lanes tw_locate_view(tw_nest *nest, const tw_op *op, const tw_index *index) {
    tw_writer *writer = nest->writer;
    tw_view view = tw_view_of(op);
    tw_cpu_place place = tw_view_place(writer, op);
    tw_offsets parts = {0};
    tw_term offsets = {0};
    conditions mask = {0};
    int offset_bytes = op->attributes.byte_offsets ? 1 : tw_element_bytes(view.type);
    const char *scale = "1";
    if (tw_has_offsets(op)) {
        tw_index at = tw_broadcast_index(index, view.offsets->type);
        parts = tw_split_offsets(writer->plan, op, nest->is_segment);
        fold_addends(nest, &view, &parts, &at, &place);
        offsets = parts.vector ? tw_nest_element(nest, parts.vector, &at) : offsets;
        scale = parts.scale ? tw_scalar_text(writer, parts.scale) : scale;
        if (offsets.text && !offsets.varies)
            place.data = add_product(writer, place.data, offsets.text, scale, offset_bytes);
    }
    if (tw_has_mask(op)) {
        tw_index at = tw_broadcast_index(index, view.mask->type);
        add_mask(nest, view.mask, &at, &place, &mask);
    }
    tw_lanes a = tw_locate(nest, &place, index, mask.of_row);
    if (offsets.varies) {
        tw_add_offsets(nest, &a, offsets.text, parts.vector->type.scalar, scale, offset_bytes);
        a.has_loaded_offsets = op->opcode == TW_OP_VIEW_LOAD && tw_defined_by(parts.vector, TW_OP_VIEW_LOAD);
    }
    a.live = both(writer, a.live, mask.of_lanes);
    a.varies |= mask.of_lanes != NULL;
    nest->varies_in_padding |= offsets.varies || mask.of_lanes;
    return a;
}

const char *tw_lane_element(tw_writer *writer, const tw_lanes *a, const char *lane) {
    const char *address = add_product(writer, a->address, lane, a->stride, tw_scalar_bytes(a->carrier));
    if (a->offsets)
        address = add_product(writer, address, TW_TEXT(writer, "%s[%s]", a->offsets, lane), a->offset_stride,
                              a->offset_bytes);
    return TW_TEXT(writer, "*(%s *)(%s)", tw_scalar_name(a->carrier), address);
}

bool tw_has_stride(const tw_lanes *a, const char *stride) {
    return !a->offsets && !strcmp(a->stride, stride);
}

const char *tw_indexed_call(tw_nest *nest, const tw_lanes *a, const char *name) {
    tw_writer *writer = nest->writer;
    bool steps = !strcmp(a->stride, "1");
    if (!a->offsets || a->offset_bytes != tw_scalar_bytes(a->carrier) || strcmp(a->offset_stride, "1") != 0 ||
        (!steps && strcmp(a->stride, "0") != 0))
        return NULL;
    /* Indices that come from memory are seldom consecutive, and are quickest to read from there one by one. */
    if (a->has_loaded_offsets && !a->live)
        return NULL;
    const char *offsets = a->offsets;
    if (steps)
        offsets = TW_TEXT(writer, "%s + %s()", offsets, tw_helper(writer, "lanes", a->offset_carrier, nest->lanes));
    name = TW_TEXT(writer, "%s_%s", name, tw_scalar_name(a->offset_carrier));
    return TW_TEXT(writer, "%s(%s, %s, %s", tw_helper(writer, name, a->carrier, nest->lanes), a->address, offsets,
                   a->live ? a->live : tw_splat(writer, TW_I32, nest->lanes, "-1"));
}
