/* access.c: a nest's reads and writes, of scratch and of the user's memory. */
#include <string.h>

#include "cpu/emit/addresses.h"

/* ---- Reads ---- */

static const char *vector_at(tw_nest *nest, const tw_lanes *a, int elements) {
    const char *type = tw_c_type(nest->writer, a->carrier, nest->lanes);
    if (!elements)
        return TW_TEXT(nest->writer, "*(%s *)(%s)", type, a->address);
    return TW_TEXT(nest->writer, "*(%s *)(%s + %d)", type, a->address, elements * tw_scalar_bytes(a->carrier));
}

/* The lanes of the lower or upper half of two vectors, interleaved. */
static const char *zipped(tw_nest *nest, tw_scalar carrier, const char *even, const char *odd, int half) {
    int picks[TW_MAX_LANES];
    for (int lane = 0; lane < nest->lanes; lane++)
        picks[lane] = (half * nest->lanes + lane) / 2 + lane % 2 * nest->lanes;
    return tw_shuffle(nest->writer, carrier, nest->lanes, even, odd, picks);
}

/* Every lane is live. */
static const char *read_all(tw_nest *nest, const tw_lanes *a) {
    int lanes = nest->lanes, picks[TW_MAX_LANES];
    if (tw_has_stride(a, "1"))
        return vector_at(nest, a, 0);
    if (tw_has_stride(a, "0"))
        return tw_splat(nest->writer, a->carrier, lanes, tw_lane_element(nest->writer, a, "0"));
    bool reverses = tw_has_stride(a, "-1");
    if (reverses || tw_has_stride(a, "2")) {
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
        tw_append(&text, "%s%s", lane ? ", " : "", tw_lane_element(nest->writer, a, TW_TEXT(nest->writer, "%d", lane)));
    tw_append(&text, "}");
    return text.data;
}

/* The live lanes at a stride of -1 or 2, by masked loads of whole vectors. */
static const char *read_shuffled(tw_nest *nest, const tw_lanes *a, const char *live, const char *fill) {
    tw_writer *writer = nest->writer;
    int lanes = nest->lanes, bytes = tw_scalar_bytes(a->carrier), picks[TW_MAX_LANES];
    bool reverses = tw_has_stride(a, "-1");
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = reverses ? lanes - 1 - lane : 2 * lane;
    const char *halves[2];
    for (int half = 0; half <= !reverses; half++) {
        const char *wanted = reverses ? tw_shuffle(writer, TW_I32, lanes, live, live, picks)
                                      : zipped(nest, TW_I32, live, tw_splat(writer, TW_I32, lanes, "0"), half);
        const char *text = TW_TEXT(writer, "%s(%s + %d, %s, %s)", tw_helper(writer, "load", a->carrier, lanes),
                                   a->address, (reverses ? 1 - lanes : half * lanes) * bytes, wanted, fill);
        halves[half] = halves[1] = tw_define(nest, a->carrier, true, text).text;
    }
    return tw_select(writer, a->carrier, lanes, live,
                     tw_shuffle(writer, a->carrier, lanes, halves[0], halves[1], picks), fill);
}

static tw_term read(tw_nest *nest, const tw_lanes *a, tw_term other, bool is_volatile) {
    tw_writer *writer = nest->writer;
    const char *text, *gather = tw_indexed_call(nest, a, "gather");
    if (!tw_is_vector_access(nest, a)) {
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
    } else if (tw_has_stride(a, "0")) {
        const char *live = tw_define(nest, TW_I32, true, a->live).text, *fill = tw_vector_of(nest, other, a->carrier);
        text = TW_TEXT(writer, "%s(%s) ? %s : %s", tw_helper(writer, "any", TW_I32, nest->lanes), live,
                       tw_select(writer, a->carrier, nest->lanes, live, read_all(nest, a), fill), fill);
    } else {
        const char *live = tw_define(nest, TW_I32, true, a->live).text, *fill = tw_vector_of(nest, other, a->carrier);
        text = tw_has_stride(a, "-1") || tw_has_stride(a, "2") ? read_shuffled(nest, a, live, fill)
               : tw_has_stride(a, "1")
                   ? TW_TEXT(writer, "%s(%s, %s, %s)", tw_helper(writer, "load", a->carrier, nest->lanes), a->address,
                             live, fill)
                   : TW_TEXT(writer, "EACH_LANE(%s, %d, %s[l] ? %s : %s%s)", tw_c_type(writer, a->carrier, nest->lanes),
                             nest->lanes, live, tw_lane_element(writer, a, "l"), other.text, other.varies ? "[l]" : "");
    }
    return tw_define(nest, a->carrier, a->varies || other.varies, text);
}

static tw_term other_of(tw_writer *writer, const tw_cpu_place *place) {
    return (tw_term){
        place->other ? tw_scalar_text(writer, place->other) : tw_literal(writer, tw_carrier(place->type), 0), false};
}

tw_term tw_load_from_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index) {
    tw_lanes a = tw_locate(nest, place, index, NULL);
    return read(nest, &a, other_of(nest->writer, place), false);
}

tw_term tw_gather_from_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, int axis,
                             tw_term positions) {
    tw_index start = *index;
    start.at[axis] = (tw_coordinate){positions.varies ? "0" : positions.text, 0};
    tw_lanes a = tw_locate(nest, place, &start, NULL);
    if (positions.varies)
        tw_add_offsets(nest, &a, positions.text, TW_I32, "1",
                       (int)tw_dense_stride(place->type, axis) * tw_scalar_bytes(a.carrier));
    return read(nest, &a, other_of(nest->writer, place), false);
}

tw_term tw_nest_load(tw_nest *nest, const tw_op *load) {
    tw_value *other = load->operands[TW_VIEW_VALUE];
    tw_index index = tw_index_of_result(nest, load);
    tw_lanes a = tw_locate_view(nest, load, &index);
    return read(nest, &a, tw_nest_element(nest, other, &index), load->attributes.is_volatile);
}

/* ---- Writes ---- */

static void write_every_other(tw_nest *nest, const tw_lanes *a, const char *vector) {
    tw_writer *writer = nest->writer;
    for (int half = 0; half < 2; half++)
        tw_line(writer, "%s(%s + %d, (%s() & 1) - 1, %s);", tw_helper(writer, "store", a->carrier, nest->lanes),
                a->address, half * nest->lanes * tw_scalar_bytes(a->carrier),
                tw_helper(writer, "lanes", TW_I32, nest->lanes), zipped(nest, a->carrier, vector, vector, half));
}

void tw_store_interleaved(tw_nest *nest, const tw_cpu_place *first, const tw_index *index, tw_term even, tw_term odd) {
    tw_lanes a = tw_locate(nest, first, index, NULL);
    for (int half = 0; half < 2; half++)
        tw_line(nest->writer, "%s = %s;", vector_at(nest, &a, half * nest->lanes),
                zipped(nest, a.carrier, tw_vector_of(nest, even, a.carrier), tw_vector_of(nest, odd, a.carrier), half));
}

static void write(tw_nest *nest, const tw_lanes *a, tw_term term) {
    tw_writer *writer = nest->writer;
    if (!tw_is_vector_access(nest, a)) {
        const char *guard = a->live ? TW_TEXT(writer, "if (%s) ", a->live) : "";
        tw_line(writer, "%s*(%s *)(%s) = %s;", guard, tw_scalar_name(a->carrier), a->address, term.text);
        return;
    }
    const char *live = a->live ? tw_define(nest, TW_I32, true, a->live).text : NULL;
    const char *scatter = tw_indexed_call(nest, a, "scatter");
    if (scatter)
        tw_line(writer, "%s, %s);", scatter, tw_vector_of(nest, term, a->carrier));
    else if (!live && tw_has_stride(a, "2") && writer->options->isa >= TW_ISA_AVX512)
        write_every_other(nest, a, tw_vector_of(nest, term, a->carrier));
    else if (!tw_has_stride(a, "1"))
        tw_line(writer, "for (long l = 0; l < %d; l++) %s%s = %s%s;", nest->lanes,
                live ? TW_TEXT(writer, "if (%s[l]) ", live) : "", tw_lane_element(writer, a, "l"), term.text,
                term.varies ? "[l]" : "");
    else if (live)
        tw_line(writer, "%s(%s, %s, %s);", tw_helper(writer, "store", a->carrier, nest->lanes), a->address, live,
                tw_vector_of(nest, term, a->carrier));
    else
        tw_line(writer, "%s = %s;", vector_at(nest, a, 0), tw_vector_of(nest, term, a->carrier));
}

void tw_store_to_place(tw_nest *nest, const tw_cpu_place *place, const tw_index *index, tw_term term) {
    tw_lanes a = tw_locate(nest, place, index, NULL);
    if (tw_is_vector_access(nest, &a) && nest->may_overrun)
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
        tw_lanes a = tw_locate_view(nest, store, &index);
        /* A wide interior that follows an edge may not be aligned. */
        bool is_aligned = !nest->is_edge && !(nest->step->interior_lanes && nest->begins.count);
        if (nest->step->may_be_non_temporal && is_aligned && nest->lanes * tw_scalar_bytes(a.carrier) >= 16) {
            tw_cpu_place place = tw_view_place(nest->writer, store);
            tw_line(nest->writer, "if (%s) %s(%s, %s);\nelse", tw_non_temporal_test(nest, &place),
                    tw_helper(nest->writer, "stream", a.carrier, nest->lanes), a.address,
                    tw_vector_of(nest, term, a.carrier));
        }
        write(nest, &a, term);
    }
}
