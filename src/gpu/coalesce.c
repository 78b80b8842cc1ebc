/* coalesce.c: find the axis along which each view is contiguous, and how many elements may move together.
 *
 *     view_load %x[stride=1024][stride=1 end=%n], ... : f16[64x64]    gains    axis=1 vector=8 uncut=1
 *
 * The elements of a vector are adjacent, aligned, and alike under the view's mask. Here the interval may end inside
 * one, since nothing is known of %n. A view with no contiguous axis gets the one whose neighbours are likely to be
 * nearest, or else the last.
 */
#include "analysis/facts.h"
#include "gpu/queries.h"

enum {
    WORD_BYTES = 4,
    WIDE_DIVISOR = 16 /* a stride that is a multiple of this is seldom small */
};

typedef struct choice {
    int axis, vector;
    int distance; /* in bytes between neighbours, as a guess, and at most a line */
    bool is_contiguous, realigns;
} choice;

static bool varies_along(const tw_value *value, int axis) {
    return value->type.rank && value->type.shape[axis] > 1;
}

/* How many elements along `axis` are adjacent in memory; `alignment` is what the offsets leave them, in bytes. */
static int64_t adjacent_run(const tw_facts *all, const tw_op *op, int axis, int64_t *alignment) {
    tw_view view = tw_view_of(op);
    const tw_value *offsets = view.offsets;
    int unit = op->attributes.byte_offsets ? 1 : tw_element_bytes(view.type);
    if (op->attributes.byte_offsets) {
        if (!tw_defined_by(offsets, TW_OP_BITCAST) || !tw_same_element(offsets->op->operands[0]->type, view.base->type))
            return 1;
        offsets = offsets->op->operands[0];
    }
    const tw_facts *facts = &all[offsets->id];
    bool has_unit_stride = tw_is_integer_constant(view.stride[axis], 1);
    *alignment = (int64_t)unit * (!offsets->type.rank || (has_unit_stride && facts->contiguity[axis] > 1)
                                      ? facts->divisor
                                      : facts->run_divisor[axis]);
    if (has_unit_stride)
        return tw_constancy_along(all, offsets, axis);
    return tw_is_integer_constant(view.stride[axis], 0) && varies_along(offsets, axis) ? facts->contiguity[axis] : 1;
}

static int likely_distance(const tw_facts *all, const tw_view *view, int axis) {
    tw_value *stride = view->stride[axis];
    bool is_gathered = tw_is_integer_constant(stride, 0);
    if (!is_gathered && stride->kind == TW_VALUE_CONSTANT) {
        int64_t elements = tw_min(tw_max(tw_constant_integer(stride), -TW_LINE_BYTES), TW_LINE_BYTES);
        return (int)tw_min(tw_max(elements, -elements) * tw_element_bytes(view->type), TW_LINE_BYTES);
    }
    /* Along the last axis, a gather's neighbours are often neighbours in memory too. */
    if (is_gathered && tw_axis_mask(view->type, axis) & 1)
        return 0;
    return is_gathered || all[stride->id].divisor >= WIDE_DIVISOR ? TW_LINE_BYTES : TW_LINE_BYTES - 1;
}

static choice choice_along(const tw_facts *all, const tw_op *op, int axis) {
    tw_view view = tw_view_of(op);
    int bytes = tw_element_bytes(view.type);
    int64_t alignment = 0, run = adjacent_run(all, op, axis, &alignment);
    choice found = {.axis = axis,
                    .distance = likely_distance(all, &view, axis),
                    .is_contiguous = run > 1 || tw_is_integer_constant(view.stride[axis], 1)};
    alignment = tw_min(tw_min(alignment, all[view.base->id].divisor), TW_VECTOR_BYTES);
    for (int other = 0; other < view.type.rank; other++)
        if (other != axis && view.type.shape[other] > 1)
            alignment = tw_min(alignment, (int64_t)all[view.stride[other]->id].divisor * bytes);
    run = tw_min(tw_min(run, view.type.shape[axis]), tw_constancy_along(all, view.mask, axis));
    found.vector = (int)tw_max(tw_min(run, alignment / bytes), 1);
    /* When only alignment keeps the vectors under a word, a load can take aligned chunks and shift them. */
    found.realigns = op->opcode == TW_OP_VIEW_LOAD && found.vector * bytes < WORD_BYTES &&
                     bytes * run >= TW_VECTOR_BYTES && tw_is_integer_constant(view.begin[axis], 0) &&
                     !tw_is_volatile(op);
    return found;
}

static void coalesce_view(const tw_facts *all, tw_op *op) {
    tw_view view = tw_view_of(op);
    choice best = {.axis = view.type.rank - 1, .vector = 1};
    bool has_guess = false;
    for (int axis = view.type.rank - 1; axis >= 0; axis--) {
        if (view.type.shape[axis] == 1 ||
            (tw_is_integer_constant(view.stride[axis], 0) && !varies_along(view.offsets, axis)))
            continue;
        choice found = choice_along(all, op, axis);
        if (!has_guess || found.vector > best.vector || found.is_contiguous > best.is_contiguous ||
            (!best.is_contiguous && found.distance < best.distance))
            best = found;
        has_guess = true;
    }
    op->attributes.axis = best.axis;
    op->attributes.vector = best.vector;
    op->attributes.realigns = best.realigns;
    op->attributes.uncut =
        (int)tw_min(best.vector, tw_min(all[view.begin[best.axis]->id].divisor, all[view.end[best.axis]->id].divisor));
}

/* Only sums of floats have atomics on several elements, and those cannot be cut. */
static void narrow_atomic(const tw_gpu_target *target, tw_op *op) {
    tw_type type = op->operands[TW_VIEW_VALUE]->type;
    int widest = op->attributes.atomic != TW_ATOMIC_ADD || !tw_is_float(type) || type.scalar == TW_F64 ? 1
                 : target->has_vector_atomics ? TW_VECTOR_BYTES / tw_element_bytes(type)
                 : type.scalar == TW_F16      ? 2
                                              : 1;
    op->attributes.vector = op->attributes.uncut = (int)tw_min(op->attributes.uncut, widest);
}

/* Shifting a row into vectors gains nothing if it must then be stored an element at a time. */
static bool stores_narrow_row(const tw_function *function, const tw_op *load) {
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_VIEW_STORE && op->attributes.vector == 1 &&
            tw_same_shape(op->operands[TW_VIEW_VALUE]->type, load->results[0]->type))
            return true;
    return false;
}

void tw_coalesce(tw_gpu *gpu) {
    const tw_facts *all = tw_analyse_facts(gpu->function);
    TW_WALK (op, gpu->function->body) {
        if (!tw_is_view_op(op) || !op->operands[TW_VIEW_VALUE]->type.rank)
            continue;
        coalesce_view(all, op);
        if (op->opcode == TW_OP_VIEW_ATOMIC)
            narrow_atomic(gpu->target, op);
    }
    TW_WALK (op, gpu->function->body)
        if (op->attributes.realigns && op->results[0]->type.rank == 1 && stores_narrow_row(gpu->function, op))
            op->attributes.realigns = false;
}
