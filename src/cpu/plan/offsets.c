/* offsets.c: take a gather's offsets apart, so that only what differs from lane to lane is computed in vectors.
 *
 *     offsets = row * stride + (i64)column        with `row` shared by the lanes, and `column` an i32
 *
 * Here the first addend moves into the address, and the gather takes `column` as it is, with twice the lanes. Only sums
 * in 64 bits are taken apart, since a narrower one may wrap.
 */
#include "cpu/plan/stages.h"

static const tw_op *inline_op(const tw_cpu_plan *plan, const tw_value *value, tw_opcode opcode) {
    return tw_placed(plan, value)->storage == TW_INLINE ? tw_defined_by(value, opcode) : NULL;
}

typedef struct splitter {
    const tw_cpu_plan *plan;
    tw_type accessed;
    bool is_segment;
    tw_offsets parts;
} splitter;

/* False if there are too many addends, or more than one that needs a vector. */
static bool add_addends(splitter *self, tw_value *value, bool is_negated) {
    tw_offsets *parts = &self->parts;
    if (!tw_varies_within(tw_before_broadcast(value), self->accessed) ||
        (self->is_segment && tw_affine_of(self->plan, value).is_affine)) {
        if (parts->count == TW_COUNT(parts->addends))
            return false;
        parts->addends[parts->count++] = (tw_addend){value, is_negated};
        return true;
    }
    const tw_op *sum = inline_op(self->plan, value, TW_OP_ADD), *difference = inline_op(self->plan, value, TW_OP_SUB);
    if ((sum || difference) && tw_is_scalar(value->type, TW_I64))
        return add_addends(self, value->op->operands[0], is_negated) &&
               add_addends(self, value->op->operands[1], is_negated != (difference != NULL));
    if (parts->vector || is_negated)
        return false;
    parts->vector = value;
    return true;
}

static tw_value *before_widening(const tw_cpu_plan *plan, tw_value *value) {
    const tw_op *cast = inline_op(plan, value, TW_OP_CAST);
    return cast && tw_is_scalar(cast->operands[0]->type, TW_I32) ? cast->operands[0] : value;
}

tw_offsets tw_split_offsets(const tw_cpu_plan *plan, const tw_op *access, bool is_segment) {
    tw_view view = tw_view_of(access);
    splitter self = {.plan = plan, .accessed = view.type, .is_segment = is_segment};
    if (access->attributes.byte_offsets || !add_addends(&self, view.offsets, false))
        return (tw_offsets){.vector = view.offsets};
    tw_offsets parts = self.parts;
    if (!parts.vector)
        return parts;
    /* A load of loaded indices takes them one by one, and scales each as it goes. */
    bool may_scale = access->opcode == TW_OP_VIEW_LOAD && tw_is_scalar(parts.vector->type, TW_I64);
    const tw_op *product = may_scale ? inline_op(plan, parts.vector, TW_OP_MUL) : NULL;
    for (int side = 0; product && side < 2 && !parts.scale; side++)
        if (tw_uniform_scalar(product->operands[side]) &&
            tw_defined_by(before_widening(plan, product->operands[1 - side]), TW_OP_VIEW_LOAD)) {
            parts.scale = tw_uniform_scalar(product->operands[side]);
            parts.vector = product->operands[1 - side];
        }
    parts.vector = before_widening(plan, parts.vector);
    return parts;
}
