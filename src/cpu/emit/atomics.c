/* atomics.c: a nest's atomic updates. All but sums of floats run one element at a time. */
#include "cpu/emit/addresses.h"

/* The update with no locked instruction, for when its page is held; NULL if it must have one all the same. */
static const char *plain_update(tw_nest *nest, const tw_op *atomic, const char *address, const char *value) {
    tw_writer *writer = nest->writer;
    if (!tw_is_bulk_atomic(writer->plan, atomic) && !writer->plan->sum_bytes)
        return NULL;
    const char *type = tw_scalar_name(tw_view_of(atomic).type.scalar);
    const char *shift = tw_define(nest, TW_U64, false, "context->held_shift").text;
    const char *target = TW_TEXT(writer, "*(%s *)((%s) + %s)", type, address, shift);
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

static void add_vector(tw_nest *nest, const tw_lanes *a, const char *addend) {
    tw_writer *writer = nest->writer;
    const char *live = a->live ? a->live : tw_splat(writer, TW_I32, nest->lanes, "-1");
    const char *scattered = tw_indexed_call(nest, a, "add_scattered");
    nest->varies_in_padding = true;
    if (scattered)
        tw_line(writer, "%s, %s, context);", scattered, addend);
    else if (tw_has_stride(a, "1"))
        tw_line(writer, "%s(%s, %s, %s, context);", tw_helper(writer, "add_atomically", TW_F32, nest->lanes),
                a->address, live, addend);
    else
        tw_line(writer, "for (long l = 0; l < %d; l++) if ((%s)[l]) %s((u64)&%s, %s[l], context);", nest->lanes, live,
                tw_helper(writer, "add_one", TW_F32, nest->lanes), tw_lane_element(writer, a, "l"), addend);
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
    tw_lanes a = tw_locate_view(nest, atomic, &index);
    if (nest->lanes > 1) {
        tw_term addend = tw_nest_element(nest, view.value, &index);
        add_vector(nest, &a, tw_vector_of(nest, addend, TW_F32));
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
    const char *old = tw_fresh_name(writer, "old"), *plain = plain_update(nest, atomic, a.address, value);
    if (writer->plan->atomics > TW_CPU_LOCKED_ATOMICS) {
        const char *hold = TW_TEXT(writer, "HOLD(%s, %d)", a.address, tw_scalar_bytes(a.carrier));
        text =
            plain ? TW_TEXT(writer, "(%s ? (%s, 0) : %s)", hold, plain, text) : TW_TEXT(writer, "(%s, %s)", hold, text);
        text = TW_TEXT(writer, "(%s)%s", bits, text);
    }
    tw_line(writer, "%s %s = %s ? AS(%s, %s) : 0;", type, old, a.live ? a.live : "1", type, text);
    return (tw_term){old, true};
}
