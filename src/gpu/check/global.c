/* global.c: a program's accesses to global memory keep their order, and an atomic's ordering covers them all. */
#include "gpu/check/check.h"

enum { DEEPEST = 8 }; /* of the ops that make an address */

static bool is_access(const tw_op *op) {
    return tw_is_view_op(op) && op->opcode != TW_OP_PREFETCH;
}

bool tw_is_opaque(const tw_op *op) {
    bool is_known =
        tw_is_view_op(op) || tw_is_control(op) || op->opcode == TW_OP_BARRIER || op->opcode == TW_OP_ASSEMBLY;
    return op->opcode == TW_OP_LEAVE_GRID || (!is_known && tw_touches_memory(op, TW_OP_READS | TW_OP_WRITES));
}

static bool touches_global(const tw_op *op) {
    return is_access(op) || tw_is_opaque(op) || (op->opcode == TW_OP_ASSEMBLY && tw_touches_memory(op, TW_OP_READS));
}

bool tw_may_alias(tw_origins one, tw_origins other) {
    return (one & other) || (one && other && ((one | other) & TW_UNKNOWN_ORIGIN));
}

static bool is_same_in_both(const tw_value *one, const tw_value *other, const tw_op *loop_or_null) {
    return one == other && !(loop_or_null && tw_value_is_inside(one, loop_or_null));
}

/* A power of two that divides whatever a value changes by between trips. */
static int64_t step_between_trips(const tw_facts *facts, const tw_value *value, const tw_op *loop, int depth) {
    if (!tw_value_is_inside(value, loop))
        return TW_DIVISOR_LIMIT;
    int64_t own = tw_is_pointer(value->type) ? 0 : facts[value->id].divisor;
    const tw_op *op = value->op;
    if (!op || depth == DEEPEST || (op->opcode != TW_OP_OFFSET && op->opcode != TW_OP_ADD && op->opcode != TW_OP_MUL))
        return own;
    int64_t left = step_between_trips(facts, op->operands[0], loop, depth + 1);
    if (op->opcode != TW_OP_MUL)
        return tw_max(own, tw_min(left, step_between_trips(facts, op->operands[1], loop, depth + 1)));
    if (tw_value_is_inside(op->operands[1], loop))
        return own;
    return tw_max(own, tw_min(left * facts[op->operands[1]->id].divisor, TW_DIVISOR_LIMIT));
}

/* A power of two that divides the distance between two pointers, in elements. It is INT64_MAX if they are equal. */
static int64_t common_step(const tw_facts *facts, const tw_value *one, const tw_value *other,
                           const tw_op *loop_or_null) {
    int64_t outer = INT64_MAX, best = 0;
    for (;; one = one->op->operands[0]) {
        int64_t step = outer;
        for (const tw_value *base = other;; base = base->op->operands[0]) {
            if (is_same_in_both(one, base, loop_or_null))
                return tw_max(step, best);
            if (one == base)
                best = tw_max(best, tw_min(step, step_between_trips(facts, one, loop_or_null, 0)));
            if (!tw_defined_by(base, TW_OP_OFFSET))
                break;
            step = tw_min(step, facts[base->op->operands[1]->id].divisor);
        }
        if (!tw_defined_by(one, TW_OP_OFFSET))
            return best;
        outer = tw_min(outer, facts[one->op->operands[1]->id].divisor);
    }
}

/* Whether both ops give each address to the same thread, and to no other. */
static bool is_private(const tw_checker *self, const tw_op *first, const tw_op *second, const tw_op *loop_or_null) {
    tw_view one = tw_view_of(first), other = tw_view_of(second);
    tw_layout layout = tw_layout_of(one.value), other_layout = tw_layout_of(other.value);
    bool has_reader = first->opcode == TW_OP_VIEW_LOAD || second->opcode == TW_OP_VIEW_LOAD || tw_is_copy(second);
    if (!tw_same_type(one.type, other.type) || !tw_same_layout(&layout, &other_layout) ||
        !is_same_in_both(one.offsets, other.offsets, loop_or_null) ||
        (has_reader && tw_copy_bits(&layout, tw_threads_at(self->gpu, first).bits)))
        return false;
    double reach = one.offsets->type.rank ? TW_DIVISOR_LIMIT : 0; /* from the first element to the last */
    for (int axis = 0; axis < one.type.rank; axis++) {
        if (!is_same_in_both(one.stride[axis], other.stride[axis], loop_or_null))
            return false;
        const tw_facts *stride = &self->facts[one.stride[axis]->id];
        reach += (stride->lowest < 0 ? TW_DIVISOR_LIMIT : (double)stride->highest) * (one.type.shape[axis] - 1);
    }
    int64_t step = common_step(self->facts, one.base, other.base, loop_or_null);
    return step == INT64_MAX || (double)step > reach;
}

static bool is_reduction(const tw_op *op) {
    return op->opcode == TW_OP_VIEW_ATOMIC && !op->result_count && op->attributes.atomic < TW_ATOMIC_EXCHANGE;
}

static bool conflict(const tw_checker *self, const tw_op *first, const tw_op *second, const tw_op *loop_or_null) {
    if (tw_is_opaque(first) || tw_acquires(first) || tw_is_opaque(second) || tw_releases(second))
        return true;
    return is_access(first) && is_access(second) &&
           (tw_op_has(first, TW_OP_WRITES) || tw_op_has(second, TW_OP_WRITES)) &&
           tw_may_alias(tw_origins_of_view(self->origins, first), tw_origins_of_view(self->origins, second)) &&
           !(is_reduction(first) && is_reduction(second) && first->attributes.atomic == second->attributes.atomic) &&
           !is_private(self, first, second, loop_or_null);
}

static bool visit_after_access(tw_checker *self, tw_path *path) {
    if (path->loop && path->loop->attributes.trips == TW_TRIPS_PROGRAMS)
        return false;
    if (touches_global(path->at))
        tw_prove(self, path, !conflict(self, self->start, path->at, path->loop),
                 "no barrier orders two accesses to global memory");
    return !tw_is_role_barrier(path->at);
}

/* Whether `fence` is executed by every thread that takes part in the atomic, at its scope. */
static bool covers(const tw_checker *self, const tw_op *fence, const tw_op *atomic) {
    tw_layout layout = tw_layout_of(atomic->operands[TW_VIEW_VALUE]);
    uint32_t idle = tw_is_in_scalar_region(atomic) ? 0 : tw_copy_bits(&layout, tw_threads_at(self->gpu, atomic).bits);
    return fence && fence->opcode == TW_OP_FENCE && fence->attributes.fence == TW_FENCE_MEMORY &&
           fence->attributes.scope == atomic->attributes.scope && !((uint32_t)fence->attributes.skipped & ~idle);
}

void tw_check_global(tw_checker *self) {
    const tw_region *body = self->gpu->function->body;
    tw_origins written = 0;
    bool has_release = false;
    TW_WALK (op, body) {
        written |= is_access(op) && tw_op_has(op, TW_OP_WRITES) ? tw_origins_of_view(self->origins, op) : 0;
        has_release |= tw_releases(op) || tw_is_opaque(op);
        self->start = op;
        tw_prove(self, &(tw_path){.at = op}, !tw_releases(op) || covers(self, op->previous, op),
                 "a release has no fence");
        tw_prove(self, &(tw_path){.at = op}, !tw_acquires(op) || covers(self, op->next, op), "an acquire has no fence");
    }
    /* A copy is over once its stage has been waited for, which check/stages.c and check/roles.c see to. */
    TW_WALK (op, body)
        if (touches_global(op) && !tw_is_copy(op) && !tw_is_in_scalar_region(op) &&
            (has_release || (is_access(op) && tw_may_alias(tw_origins_of_view(self->origins, op), written))))
            tw_follow_paths(self, op, NULL, false, visit_after_access);
}
