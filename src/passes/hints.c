/* hints.c: believe a user's hints no further than Triton does.
 *
 * Real kernels carry hints that are false, and work because Triton happens not to act on them. We make more use of
 * alignment and runs than it does, so two passes weaken each hint to the part that Triton relies on. A binding hint,
 * which states a descriptor's requirement, is left alone, and so is a bound (see assumptions.c).
 *
 * place_hints: Triton keeps a hint on the op that computes the value. So it has none on a parameter or on the result of
 * a loop or branch, and one on a variable that a loop carries speaks of its initial value only.
 *
 * limit_hints: Triton uses hints only to widen an access, along one axis, and only as far as the runs of the addresses,
 * their alignment and the runs of the mask all allow. For float16,
 *
 *     load (multiple_of(p + iota, 16)), iota < 1002
 *
 * moves two elements at a time, since 1002 is no multiple of four. So the hint becomes multiple_of(..., 4).
 */
#include "analysis/facts.h"
#include "ir/view.h"
#include "passes/forms.h"
#include "passes/passes.h"

enum { WIDEST_ACCESS_BYTES = 16 };

static bool is_weakened(const tw_op *op) {
    return op->opcode == TW_OP_HINT && !op->attributes.is_binding && !tw_is_bound(op);
}

/* ---- Placing ---- */

static tw_value *before_hints(tw_value *value) {
    while (tw_defined_by(value, TW_OP_HINT))
        value = value->op->operands[0];
    return value;
}

static bool is_computed(const tw_value *value) {
    return value->op && !tw_is_loop(value->op) && value->op->opcode != TW_OP_IF;
}

static void hint_initial_value(tw_function *function, const tw_op *hint, const tw_value *value) {
    while (value->region && value->region->owner && tw_is_loop(value->region->owner)) {
        tw_op *loop = value->region->owner;
        if (tw_carried_index(value) < 0)
            return;
        tw_value **initial = tw_carried_by(loop, tw_carried_index(value)).initial;
        value = before_hints(*initial);
        if (is_computed(value)) {
            tw_cursor cursor = tw_cursor_before(function, loop);
            *initial = tw_emit(&cursor, TW_OP_HINT, value->type, initial, 1, &hint->attributes);
        }
    }
}

void tw_place_hints(tw_function *function) {
    TW_WALK (op, function->body) {
        if (!is_weakened(op) || is_computed(before_hints(op->operands[0])))
            continue;
        hint_initial_value(function, op, before_hints(op->operands[0]));
        tw_replace(op->results[0], op->operands[0]);
    }
    tw_apply_replacements(function);
}

/* ---- Limiting ---- */

/* The most that any access needs to know of a value. Zeros stand for ones. */
typedef struct need {
    int32_t divisor;          /* in bytes for a pointer */
    int32_t run[TW_MAX_RANK]; /* contiguous or constant */
} need;

typedef struct limiter {
    const tw_facts *facts;
    need *needs; /* by value id */
    bool has_grown;
} limiter;

static void require(limiter *self, const tw_value *value, need more) {
    need *known = &self->needs[value->id];
    self->has_grown |= more.divisor > known->divisor;
    known->divisor = (int32_t)tw_max(known->divisor, more.divisor);
    for (int axis = 0; axis < value->type.rank; axis++) {
        self->has_grown |= more.run[axis] > known->run[axis];
        known->run[axis] = (int32_t)tw_max(known->run[axis], more.run[axis]);
    }
}

static need need_of_all(int32_t amount) {
    need all = {.divisor = amount};
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        all.run[axis] = amount;
    return all;
}

static void require_for_access(limiter *self, const tw_op *op) {
    const tw_value *pointers = op->operands[0], *mask = op->operands[1];
    const tw_facts *facts = &self->facts[pointers->id];
    int bytes = tw_element_bytes(op->operands[2]->type), axis = 0;
    if (!pointers->type.rank)
        return;
    for (int other = 1; other < pointers->type.rank; other++)
        if (facts->contiguity[other] >= facts->contiguity[axis])
            axis = other;
    need width = {0};
    width.run[axis] = (int32_t)tw_min(tw_min(facts->contiguity[axis], tw_constancy_along(self->facts, mask, axis)),
                                      tw_min(facts->run_divisor[axis], WIDEST_ACCESS_BYTES) / bytes);
    require(self, mask, width);
    width.divisor = width.run[axis] * bytes;
    require(self, pointers, width);
}

/* What divides a factor for certain. A computed one might owe its divisor to a hint that is about to be weakened. */
static int32_t sure_divisor(const limiter *self, tw_value *factor) {
    factor = tw_before_broadcast(factor);
    factor = tw_defined_by(factor, TW_OP_CAST) ? factor->op->operands[0] : factor;
    return factor->op ? 1 : self->facts[factor->id].divisor;
}

static need need_of_operand(const limiter *self, const tw_op *op, int index) {
    need result = self->needs[op->results[0]->id], operand = result;
    int32_t longest = 1;
    int source[TW_MAX_RANK];
    for (int axis = 0; axis < op->results[0]->type.rank; axis++)
        longest = (int32_t)tw_max(longest, result.run[axis]);
    if (tw_trace_axes(op, source)) {
        operand = (need){.divisor = result.divisor};
        for (int axis = 0; axis < op->results[0]->type.rank; axis++)
            if (source[axis] >= 0)
                operand.run[source[axis]] = result.run[axis];
        return operand;
    }
    switch (op->opcode) {
    case TW_OP_RESHAPE:
        operand = need_of_all(longest);
        operand.divisor = result.divisor;
        break;
    case TW_OP_OFFSET: operand.divisor /= index ? tw_element_bytes(tw_pointee_type(op->results[0]->type)) : 1; break;
    case TW_OP_MUL: operand.divisor /= sure_divisor(self, op->operands[1 - index]); break;
    /* The runs of these results depend on the divisors of their operands. */
    case TW_OP_DIV:
    case TW_OP_SHR: operand.divisor = result.divisor > 1 ? TW_DIVISOR_LIMIT : longest; break;
    case TW_OP_REM:
    case TW_OP_AND:
    case TW_OP_LT:
    case TW_OP_LE: operand.divisor = (int32_t)tw_max(result.divisor, longest); break;
    default: break;
    }
    return operand;
}

static void spread_needs(limiter *self, const tw_region *region) {
    TW_EACH_OP_BACKWARD (op, region) {
        for (int index = 0; index < op->result_count && op->opcode == TW_OP_IF; index++)
            for (int side = 0; side < 2; side++)
                require(self, op->regions[side]->last->operands[index], self->needs[op->results[index]->id]);
        for (int index = 0; index < op->result_count && tw_is_loop(op); index++) {
            tw_carried carried = tw_carried_by(op, index);
            require(self, carried.argument, self->needs[carried.result->id]);
            require(self, *carried.yielded, self->needs[carried.argument->id]);
            require(self, *carried.initial, self->needs[carried.argument->id]);
        }
        for (int side = 0; side < tw_op_table[op->opcode].region_count; side++)
            spread_needs(self, op->regions[side]);
        if (tw_is_pointer_access(op))
            require_for_access(self, op);
        for (int index = 0; index < op->operand_count; index++) {
            if (tw_is_view_op(op) && index != TW_VIEW_VALUE)
                require(self, op->operands[index], need_of_all(TW_DIVISOR_LIMIT));
            else if (tw_op_has(op, TW_OP_IS_PURE))
                require(self, op->operands[index], need_of_operand(self, op, index));
        }
    }
}

void tw_limit_hints(tw_function *function) {
    bool has_any = false;
    TW_WALK (op, function->body)
        has_any |= is_weakened(op);
    if (!has_any)
        return;
    limiter self = {tw_analyse_facts(function), TW_NEW(function->arena, need, function->value_count), true};
    while (self.has_grown) {
        self.has_grown = false;
        spread_needs(&self, function->body);
    }
    TW_WALK (op, function->body) {
        if (!is_weakened(op))
            continue;
        const need *needed = &self.needs[op->results[0]->id];
        for (int axis = 0; axis < tw_max(op->results[0]->type.rank, 1); axis++) {
            int32_t *amount = &op->attributes.list[axis];
            int32_t most = op->attributes.hint == TW_HINT_MULTIPLE_OF ? needed->divisor : needed->run[axis];
            *amount = (int32_t)tw_max(tw_min(*amount & -*amount, most), 1);
        }
    }
}
