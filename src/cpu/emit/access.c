/* access.c: a nest's reads and writes, of scratch and of the user's memory.
 *
 * An access is first reduced to where its lanes lie and which of them are live. An interval along the innermost loop
 * costs nothing in the interior: it only narrows the range that the interior covers.
 */
#include <string.h>

#include "cpu/emit/nest.h"

typedef struct access {
    tw_scalar carrier;
    bool varies;
    const char *address; /* of lane 0, less `offsets` */
    const char *stride;  /* between lanes, in elements */
    const char *offsets; /* a vector, or NULL */
    int offset_bytes;
    tw_scalar offset_carrier;
    const char *live; /* a scalar unless the access is a vector's; NULL if all lanes are */
} access;

static bool is_vector(const tw_nest *nest, const access *a) {
    return a->varies && nest->lanes > 1;
}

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

/* `condition` is a scalar that the row shares, or NULL. */
static access locate(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, const char *condition) {
    tw_writer *writer = nest->writer;
    access a = {.carrier = tw_carrier(place->type), .address = place->data, .stride = "0", .live = condition};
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
    if (moving < 0)
        return a;
    tw_coordinate at = index->at[moving];
    const char *stride = place->stride[moving], *row = tw_define(nest, TW_U64, false, a.address).text;
    a.varies = true;
    a.address = add_product(writer, row, at.text, stride, bytes);
    a.stride = at.step == 1           ? stride
               : !strcmp(stride, "1") ? TW_TEXT(writer, "%d", (int)at.step)
                                      : TW_TEXT(writer, "(%d * %s)", (int)at.step, stride);
    a.live = live_lanes(nest, place, moving, at, a.live);
    return a;
}

/* Offsets that the row shares must already be in the address. Lanes past `stop` may hold any offset. */
static void add_offsets(tw_nest *nest, access *a, const char *offsets, tw_scalar carrier, int bytes) {
    a->varies = true;
    if (nest->lanes == 1) {
        a->address = add_product(nest->writer, a->address, offsets, "1", bytes);
        return;
    }
    a->offsets = offsets;
    a->offset_bytes = bytes;
    a->offset_carrier = carrier;
    a->live = both(nest->writer, a->live, tw_inside_mask(nest));
}

/* Offsets that are affine in the current segment are folded into the base and the stride. */
static bool fold_affine_offsets(tw_nest *nest, const tw_view *view, const tw_index *index, tw_cpu_place *place) {
    tw_writer *writer = nest->writer;
    int64_t slope = 0;
    const char *first = tw_segment_start(nest, view->offsets, index, &slope);
    if (!first)
        return false;
    int axis = tw_inner_axis(view->type);
    const tw_value *stride = view->stride[axis];
    place->data = TW_TEXT(writer, "%s + (%s - %s * %d) * %dl", place->data, first, nest->start, (int)slope,
                          tw_element_bytes(view->type));
    place->stride[axis] = stride->kind == TW_VALUE_CONSTANT
                              ? TW_TEXT(writer, "%lld", (long long)(stride->bits + (uint64_t)slope))
                              : TW_TEXT(writer, "(%s + %d)", place->stride[axis], (int)slope);
    return true;
}

static access locate_view(tw_nest *nest, const tw_op *op, const tw_index *index) {
    tw_writer *writer = nest->writer;
    tw_view view = tw_view_of(op);
    tw_cpu_place place = tw_view_place(writer, op);
    tw_term offsets = {0}, mask = {0};
    int offset_bytes = op->attributes.byte_offsets ? 1 : tw_element_bytes(view.type);
    if (tw_has_offsets(op)) {
        tw_index at = tw_broadcast_index(index, view.offsets->type);
        if (op->attributes.byte_offsets || !fold_affine_offsets(nest, &view, &at, &place))
            offsets = tw_nest_element(nest, view.offsets, &at);
        if (offsets.text && !offsets.varies)
            place.data = add_product(writer, place.data, offsets.text, "1", offset_bytes);
    }
    if (tw_has_mask(op)) {
        tw_index at = tw_broadcast_index(index, view.mask->type);
        mask = tw_nest_element(nest, view.mask, &at);
    }
    access a = locate(nest, &place, index, mask.varies ? NULL : mask.text);
    if (offsets.varies)
        add_offsets(nest, &a, offsets.text, view.offsets->type.scalar, offset_bytes);
    if (mask.varies)
        a.live = both(writer, a.live, mask.text);
    a.varies |= mask.varies;
    nest->varies_in_padding |= offsets.varies || mask.varies;
    return a;
}

static const char *lane_element(tw_writer *writer, const access *a, const char *lane) {
    const char *address = add_product(writer, a->address, lane, a->stride, tw_scalar_bytes(a->carrier));
    if (a->offsets)
        address = TW_TEXT(writer, "%s + %s[%s] * %dl", address, a->offsets, lane, a->offset_bytes);
    return TW_TEXT(writer, "*(%s *)(%s)", tw_scalar_name(a->carrier), address);
}

static bool has_stride(const access *a, const char *stride) {
    return !a->offsets && !strcmp(a->stride, stride);
}

/* The start of a call of `gather` or `scatter`, up to its last argument; NULL if they do not serve this access. */
static const char *indexed_call(tw_nest *nest, const access *a, const char *name) {
    tw_writer *writer = nest->writer;
    bool steps = !strcmp(a->stride, "1");
    if (!a->offsets || a->offset_bytes != tw_scalar_bytes(a->carrier) || (!steps && strcmp(a->stride, "0") != 0))
        return NULL;
    const char *offsets = a->offsets;
    if (steps)
        offsets = TW_TEXT(writer, "%s + %s()", offsets, tw_helper(writer, "lanes", a->offset_carrier, nest->lanes));
    name = TW_TEXT(writer, "%s_%s", name, tw_scalar_name(a->offset_carrier));
    return TW_TEXT(writer, "%s(%s, %s, %s", tw_helper(writer, name, a->carrier, nest->lanes), a->address, offsets,
                   a->live ? a->live : tw_splat(writer, TW_I32, nest->lanes, "-1"));
}

/* ---- Reads ---- */

static const char *vector_at(tw_nest *nest, const access *a, int elements) {
    const char *type = tw_c_type(nest->writer, a->carrier, nest->lanes);
    if (!elements)
        return TW_TEXT(nest->writer, "*(%s *)(%s)", type, a->address);
    return TW_TEXT(nest->writer, "*(%s *)(%s + %d)", type, a->address, elements * tw_scalar_bytes(a->carrier));
}

/* Every lane is live. */
static const char *read_all(tw_nest *nest, const access *a) {
    int lanes = nest->lanes, picks[TW_MAX_LANES];
    if (has_stride(a, "1"))
        return vector_at(nest, a, 0);
    if (has_stride(a, "0"))
        return tw_splat(nest->writer, a->carrier, lanes, lane_element(nest->writer, a, "0"));
    bool reverses = has_stride(a, "-1");
    if (reverses || has_stride(a, "2")) {
        /* The second vector ends at the last element wanted, since the one after may not exist. */
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = reverses ? lanes - 1 - lane : 2 * lane + (2 * lane >= lanes);
        const char *first = vector_at(nest, a, reverses ? 1 - lanes : 0);
        return tw_shuffle(nest->writer, a->carrier, lanes, first, reverses ? first : vector_at(nest, a, lanes - 1),
                          picks);
    }
    tw_text text = {.arena = nest->writer->arena};
    tw_append(&text, "(%s){", tw_c_type(nest->writer, a->carrier, lanes));
    for (int lane = 0; lane < lanes; lane++)
        tw_append(&text, "%s%s", lane ? ", " : "", lane_element(nest->writer, a, TW_TEXT(nest->writer, "%d", lane)));
    tw_append(&text, "}");
    return text.data;
}

static tw_term read(tw_nest *nest, const access *a, tw_term other, bool is_volatile) {
    tw_writer *writer = nest->writer;
    const char *text, *gather = indexed_call(nest, a, "gather");
    if (!is_vector(nest, a)) {
        text = TW_TEXT(writer, "*(%s%s *)(%s)", is_volatile ? "volatile " : "", tw_scalar_name(a->carrier), a->address);
        if (a->live)
            text = TW_TEXT(writer, "%s ? %s : %s", a->live, text, other.text);
    } else if (gather) {
        text = TW_TEXT(writer, "%s, %s)", gather, tw_vector_of(nest, other, a->carrier));
    } else if (!a->offsets && a->stride[strspn(a->stride, "-0123456789")]) {
        const char *name = tw_helper(writer, a->live ? "load_strided" : "load_all_strided", a->carrier, nest->lanes);
        const char *rest = a->live ? TW_TEXT(writer, ", %s, %s", a->live, tw_vector_of(nest, other, a->carrier)) : "";
        text = TW_TEXT(writer, "%s(%s, %s%s)", name, a->address, a->stride, rest);
    } else if (!a->live) {
        text = read_all(nest, a);
    } else if (has_stride(a, "0")) {
        const char *live = tw_define(nest, TW_I32, true, a->live).text, *fill = tw_vector_of(nest, other, a->carrier);
        text = TW_TEXT(writer, "%s(%s) ? %s : %s", tw_helper(writer, "any", TW_I32, nest->lanes), live,
                       tw_select(writer, a->carrier, nest->lanes, live, read_all(nest, a), fill), fill);
    } else {
        const char *live = tw_define(nest, TW_I32, true, a->live).text, *fill = tw_vector_of(nest, other, a->carrier);
        text = has_stride(a, "1")
                   ? TW_TEXT(writer, "%s(%s, %s, %s)", tw_helper(writer, "load", a->carrier, nest->lanes), a->address,
                             live, fill)
                   : TW_TEXT(writer, "EACH_LANE(%s, %d, %s[l] ? %s : %s%s)", tw_c_type(writer, a->carrier, nest->lanes),
                             nest->lanes, live, lane_element(writer, a, "l"), other.text, other.varies ? "[l]" : "");
    }
    return tw_define(nest, a->carrier, a->varies || other.varies, text);
}

static tw_term other_of(tw_writer *writer, const tw_cpu_place *place) {
    return (tw_term){
        place->other ? tw_scalar_text(writer, place->other) : tw_literal(writer, tw_carrier(place->type), 0), false};
}

tw_term tw_load_from_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index) {
    access a = locate(nest, place, index, NULL);
    return read(nest, &a, other_of(nest->writer, place), false);
}

tw_term tw_gather_from_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, int axis,
                             tw_term positions) {
    tw_index start = *index;
    start.at[axis] = (tw_coordinate){positions.varies ? "0" : positions.text, 0};
    access a = locate(nest, place, &start, NULL);
    if (positions.varies)
        add_offsets(nest, &a, positions.text, TW_I32,
                    (int)tw_dense_stride(place->type, axis) * tw_scalar_bytes(a.carrier));
    return read(nest, &a, other_of(nest->writer, place), false);
}

tw_term tw_nest_load(tw_nest *nest, const tw_op *load) {
    tw_value *other = load->operands[TW_VIEW_VALUE];
    tw_index index = tw_current_index(nest, other->type);
    access a = locate_view(nest, load, &index);
    return read(nest, &a, tw_nest_element(nest, other, &index), load->attributes.is_volatile);
}

/* ---- Writes ---- */

/* The lanes of the lower or upper half of two vectors, interleaved. */
static const char *zipped(tw_nest *nest, tw_scalar carrier, const char *even, const char *odd, int half) {
    int picks[TW_MAX_LANES];
    for (int lane = 0; lane < nest->lanes; lane++)
        picks[lane] = (half * nest->lanes + lane) / 2 + lane % 2 * nest->lanes;
    return tw_shuffle(nest->writer, carrier, nest->lanes, even, odd, picks);
}

static void write_every_other(tw_nest *nest, const access *a, const char *vector) {
    tw_writer *writer = nest->writer;
    for (int half = 0; half < 2; half++)
        tw_line(writer, "%s(%s + %d, (%s() & 1) - 1, %s);", tw_helper(writer, "store", a->carrier, nest->lanes),
                a->address, half * nest->lanes * tw_scalar_bytes(a->carrier),
                tw_helper(writer, "lanes", TW_I32, nest->lanes), zipped(nest, a->carrier, vector, vector, half));
}

void tw_store_interleaved(tw_nest *nest, const tw_cpu_place *first, const tw_index *index, tw_term even, tw_term odd) {
    access a = locate(nest, first, index, NULL);
    for (int half = 0; half < 2; half++)
        tw_line(nest->writer, "%s = %s;", vector_at(nest, &a, half * nest->lanes),
                zipped(nest, a.carrier, tw_vector_of(nest, even, a.carrier), tw_vector_of(nest, odd, a.carrier), half));
}

static void write(tw_nest *nest, const access *a, tw_term term) {
    tw_writer *writer = nest->writer;
    if (!is_vector(nest, a)) {
        const char *guard = a->live ? TW_TEXT(writer, "if (%s) ", a->live) : "";
        tw_line(writer, "%s*(%s *)(%s) = %s;", guard, tw_scalar_name(a->carrier), a->address, term.text);
        return;
    }
    const char *live = a->live ? tw_define(nest, TW_I32, true, a->live).text : NULL;
    const char *scatter = indexed_call(nest, a, "scatter");
    if (scatter)
        tw_line(writer, "%s, %s);", scatter, tw_vector_of(nest, term, a->carrier));
    else if (!live && has_stride(a, "2") && writer->options->isa >= TW_ISA_AVX512)
        write_every_other(nest, a, tw_vector_of(nest, term, a->carrier));
    else if (!has_stride(a, "1"))
        tw_line(writer, "for (long l = 0; l < %d; l++) %s%s = %s%s;", nest->lanes,
                live ? TW_TEXT(writer, "if (%s[l]) ", live) : "", lane_element(writer, a, "l"), term.text,
                term.varies ? "[l]" : "");
    else if (live)
        tw_line(writer, "%s(%s, %s, %s);", tw_helper(writer, "store", a->carrier, nest->lanes), a->address, live,
                tw_vector_of(nest, term, a->carrier));
    else
        tw_line(writer, "%s = %s;", vector_at(nest, a, 0), tw_vector_of(nest, term, a->carrier));
}

void tw_store_to_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, tw_term term) {
    access a = locate(nest, place, index, NULL);
    if (is_vector(nest, &a) && nest->may_overrun)
        a.live = tw_inside_mask(nest);
    write(nest, &a, term);
}

void tw_nest_store(tw_nest *nest, const tw_op *store, tw_term term) {
    tw_type type = store->operands[TW_VIEW_VALUE]->type;
    tw_index index = tw_current_index(nest, type);
    if (tw_is_staged_store(store)) {
        tw_cpu_place stage = tw_scratch_place(nest->writer, type, nest->step->staging_offset);
        tw_store_to_place(nest, &stage, &index, term);
    } else {
        access a = locate_view(nest, store, &index);
        if (nest->step->may_be_non_temporal && !nest->is_edge && nest->lanes * tw_scalar_bytes(a.carrier) >= 16) {
            tw_cpu_place place = tw_view_place(nest->writer, store);
            tw_line(nest->writer, "if (%s) %s(%s, %s);\nelse", tw_non_temporal_test(nest, &place),
                    tw_helper(nest->writer, "stream", a.carrier, nest->lanes), a.address,
                    tw_vector_of(nest, term, a.carrier));
        }
        write(nest, &a, term);
    }
}

/* ---- Atomics. All but sums of contiguous floats run one element at a time ---- */

/* The update with no locked instruction, for when its page is held; NULL if it must have one all the same. */
static const char *plain_update(tw_writer *writer, const tw_op *atomic, const char *address, const char *value) {
    if (!tw_is_bulk_atomic(writer->plan, atomic))
        return NULL;
    const char *type = tw_scalar_name(tw_view_of(atomic).type.scalar);
    const char *target = TW_TEXT(writer, "*(%s *)(%s)", type, address);
    switch ((tw_atomic)atomic->attributes.atomic) {
    case TW_ATOMIC_ADD: return TW_TEXT(writer, "%s += %s", target, value);
    case TW_ATOMIC_AND: return TW_TEXT(writer, "%s &= %s", target, value);
    case TW_ATOMIC_OR: return TW_TEXT(writer, "%s |= %s", target, value);
    case TW_ATOMIC_XOR: return TW_TEXT(writer, "%s ^= %s", target, value);
    case TW_ATOMIC_MIN: return TW_TEXT(writer, "%s = MIN(%s, %s)", target, target, value);
    case TW_ATOMIC_MAX: return TW_TEXT(writer, "%s = MAX(%s, %s)", target, target, value);
    default: return NULL;
    }
}

tw_term tw_nest_atomic(tw_nest *nest, const tw_op *atomic) {
    static const char *const orderings[] = {"__ATOMIC_ACQ_REL", "__ATOMIC_ACQUIRE", "__ATOMIC_RELEASE",
                                            "__ATOMIC_RELAXED"};
    static const char *const builtins[] = {[TW_ATOMIC_ADD] = "fetch_add",
                                           [TW_ATOMIC_AND] = "fetch_and",
                                           [TW_ATOMIC_OR] = "fetch_or",
                                           [TW_ATOMIC_XOR] = "fetch_xor",
                                           [TW_ATOMIC_EXCHANGE] = "exchange_n"};
    tw_writer *writer = nest->writer;
    tw_view view = tw_view_of(atomic);
    tw_index index = tw_current_index(nest, view.type);
    access a = locate_view(nest, atomic, &index);
    if (nest->lanes > 1) {
        tw_term addend = tw_nest_element(nest, view.value, &index);
        tw_line(writer, "%s(context, %s, %s, %s);", tw_helper(writer, "add_atomically", TW_F32, nest->lanes), a.address,
                a.live ? a.live : tw_splat(writer, TW_I32, nest->lanes, "-1"), tw_vector_of(nest, addend, TW_F32));
        nest->varies_in_padding = true;
        return addend;
    }
    tw_atomic kind = (tw_atomic)atomic->attributes.atomic;
    const char *ordering = orderings[atomic->attributes.ordering], *type = tw_scalar_name(a.carrier);
    const char *bits = tw_scalar_name(tw_integer_scalar(tw_element_bits(view.type), false));
    const char *value = tw_nest_element(nest, view.value, &index).text, *text;
    const char *pointer = TW_TEXT(writer, "(%s *)(%s)", bits, a.address);
    if (kind == TW_ATOMIC_COMPARE_EXCHANGE) {
        text = TW_TEXT(writer, "COMPARE_EXCHANGE(%s, AS(%s, %s), AS(%s, %s))", pointer, bits,
                       tw_nest_element(nest, view.expected, &index).text, bits, value);
    } else if (kind == TW_ATOMIC_MIN || kind == TW_ATOMIC_MAX) {
        text = TW_TEXT(writer, "UPDATE(%s, %s, old %c %s ? old : %s)", type, pointer, kind == TW_ATOMIC_MIN ? '<' : '>',
                       value, value);
    } else if (kind != TW_ATOMIC_ADD || !tw_is_float(view.type)) {
        text = TW_TEXT(writer, "__atomic_%s(%s, AS(%s, %s), %s)", builtins[kind], pointer, bits, value, ordering);
    } else if (a.carrier != TW_U16) {
        text = TW_TEXT(writer, "UPDATE(%s, %s, old + %s)", type, pointer, value);
    } else {
        const char *name = tw_scalar_name(view.type.scalar);
        const char *widen = tw_helper(writer, TW_TEXT(writer, "from_%s", name), TW_F32, 4);
        text = TW_TEXT(writer, "UPDATE(u16, %s, %s(%s(%s) + %s(%s))[0])", pointer,
                       tw_helper(writer, TW_TEXT(writer, "to_%s", name), TW_F32, 4), widen,
                       tw_splat(writer, TW_U16, 4, "old"), widen, tw_splat(writer, TW_U16, 4, value));
    }
    const char *old = tw_fresh_name(writer, "old"), *plain = plain_update(writer, atomic, a.address, value);
    if (writer->plan->atomics > TW_CPU_LOCKED_ATOMICS) {
        const char *hold = TW_TEXT(writer, "HOLD(%s, %d)", a.address, tw_scalar_bytes(a.carrier));
        text =
            plain ? TW_TEXT(writer, "(%s ? (%s, 0) : %s)", hold, plain, text) : TW_TEXT(writer, "(%s, %s)", hold, text);
        text = TW_TEXT(writer, "(%s)%s", bits, text);
    }
    tw_line(writer, "%s %s = %s ? AS(%s, %s) : 0;", type, old, a.live ? a.live : "1", type, text);
    return (tw_term){old, true};
}
