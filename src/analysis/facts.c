/* facts.c: one forward walk computes every value's facts from its operands'. Values that loops carry start from their
 * first trip and weaken until the walk changes nothing. */
#include "analysis/facts.h"

#include <string.h>

#include "analysis/ranges.h"
#include "ir/world.h"

static int32_t least(int64_t first, int64_t second) {
    return (int32_t)tw_min(tw_min(first, second), TW_DIVISOR_LIMIT);
}

static int32_t divisor_of_number(uint64_t number) {
    return number ? 1 << tw_min(__builtin_ctzll(number), 30) : TW_DIVISOR_LIMIT;
}

static int32_t whole_axis(tw_type type, int axis) {
    return 1 << tw_log2(type.shape[axis]);
}

static int step_of(tw_type type) {
    return tw_is_pointer(type) ? tw_element_bytes(tw_pointee_type(type)) : 1;
}

static tw_facts unknown(tw_type type) {
    tw_facts facts = {.divisor = 1};
    tw_set_full_range(&facts, type);
    for (int axis = 0; axis < TW_MAX_RANK; axis++)
        facts.contiguity[axis] = facts.constancy[axis] = facts.run_divisor[axis] = 1;
    return facts;
}

/* A divisor of the first element of each piece, when the axis is cut into pieces of length `run`. */
static int32_t divisor_at(const tw_facts *facts, int axis, int32_t run, int step) {
    return run >= facts->contiguity[axis] ? facts->run_divisor[axis]
                                          : least(facts->run_divisor[axis], (int64_t)run * step);
}

static void copy_axis(tw_facts *to, int axis, const tw_facts *from, int source) {
    to->contiguity[axis] = from->contiguity[source];
    to->constancy[axis] = from->constancy[source];
    to->run_divisor[axis] = from->run_divisor[source];
}

/* Keep the runs and divisors that are true of both values. A select's runs also end where its `selector` may change. */
static void meet_runs(tw_facts *facts, tw_type type, tw_facts first, tw_facts second, const tw_facts *selector) {
    facts->divisor = least(first.divisor, second.divisor);
    for (int axis = 0; axis < type.rank; axis++) {
        int32_t limit = selector ? selector->constancy[axis] : TW_DIVISOR_LIMIT;
        int32_t run = least(limit, least(first.contiguity[axis], second.contiguity[axis]));
        facts->contiguity[axis] = run;
        facts->constancy[axis] = least(limit, least(first.constancy[axis], second.constancy[axis]));
        facts->run_divisor[axis] =
            least(divisor_at(&first, axis, run, step_of(type)), divisor_at(&second, axis, run, step_of(type)));
    }
}

static void add_runs(tw_facts *facts, const tw_op *op, const tw_facts *left, const tw_facts *right) {
    tw_type type = op->results[0]->type;
    int step = step_of(type);
    facts->divisor = least(left->divisor, (int64_t)right->divisor * step);
    for (int axis = 0; axis < type.rank; axis++) {
        int32_t run = least(left->contiguity[axis], right->constancy[axis]);
        int32_t cancelled = least(left->contiguity[axis], right->contiguity[axis]);
        if (op->opcode != TW_OP_SUB)
            run = (int32_t)tw_max(run, least(left->constancy[axis], right->contiguity[axis]));
        facts->contiguity[axis] = run;
        facts->run_divisor[axis] =
            least(divisor_at(left, axis, run, step), (int64_t)divisor_at(right, axis, run, 1) * step);
        if (op->opcode == TW_OP_SUB && cancelled > 1) {
            facts->constancy[axis] = cancelled;
            facts->divisor = least(divisor_at(left, axis, cancelled, 1), divisor_at(right, axis, cancelled, 1));
        }
    }
}

/* The length of the runs of `steps` that cannot cross a multiple of `bound`, so that `<` and `//` are constant on them.
 */
static int32_t unbroken_run(const tw_facts *steps, const tw_facts *bound, int axis) {
    return least(least(steps->contiguity[axis], steps->run_divisor[axis]),
                 least(bound->divisor, bound->constancy[axis]));
}

static void widen_constancy(tw_facts *facts, int rank, const tw_facts *steps, const tw_facts *bound) {
    for (int axis = 0; axis < rank; axis++)
        facts->constancy[axis] = (int32_t)tw_max(facts->constancy[axis], unbroken_run(steps, bound, axis));
}

static void remainder_runs(tw_facts *facts, int rank, const tw_facts *left, const tw_facts *modulus) {
    facts->divisor = least(left->divisor, modulus->divisor);
    for (int axis = 0; axis < rank; axis++) {
        facts->contiguity[axis] = unbroken_run(left, modulus, axis);
        facts->run_divisor[axis] = least(divisor_at(left, axis, facts->contiguity[axis], 1), modulus->divisor);
    }
}

static void binary_runs(tw_facts *facts, const tw_op *op, const tw_facts *left, const tw_facts *right) {
    int rank = op->results[0]->type.rank;
    const tw_value *constant = tw_uniform_constant(op->operands[1]);
    tw_facts power = *right; /* the power of two that a shift or a mask stands for */
    switch (op->opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB:
    case TW_OP_OFFSET: add_runs(facts, op, left, right); break;
    case TW_OP_MUL: facts->divisor = least((int64_t)left->divisor * right->divisor, TW_DIVISOR_LIMIT); break;
    case TW_OP_SHL:
        if (constant && constant->bits < 32)
            facts->divisor = least((int64_t)left->divisor << constant->bits, TW_DIVISOR_LIMIT);
        break;
    case TW_OP_SHR:
        power.divisor = constant && constant->bits < 30 ? 1 << constant->bits : 1;
        widen_constancy(facts, rank, left, &power);
        if (power.divisor > 1)
            facts->divisor = (int32_t)tw_max(left->divisor / power.divisor, 1);
        break;
    case TW_OP_DIV:
        if (left->lowest >= 0)
            widen_constancy(facts, rank, left, right);
        if (constant && constant->bits == (uint64_t)right->divisor)
            facts->divisor = (int32_t)tw_max(left->divisor / right->divisor, 1);
        break;
    case TW_OP_REM:
        facts->divisor = least(left->divisor, right->divisor);
        if (left->lowest >= 0)
            remainder_runs(facts, rank, left, right);
        break;
    case TW_OP_AND:
        power.divisor = constant ? divisor_of_number(constant->bits + 1) : 1;
        remainder_runs(facts, rank, left, &power);
        facts->divisor = (int32_t)tw_max(left->divisor, right->divisor);
        break;
    case TW_OP_OR:
    case TW_OP_XOR:
    case TW_OP_MIN:
    case TW_OP_MAX: facts->divisor = least(left->divisor, right->divisor); break;
    case TW_OP_LT: widen_constancy(facts, rank, left, right); break;
    case TW_OP_LE: widen_constancy(facts, rank, right, left); break;
    default: break;
    }
}

/* A bound that the range already rules out is false, and is ignored. */
static void apply_bound(tw_facts *facts, const tw_op *op) {
    int64_t bound = op->attributes.list[0];
    if (bound >= facts->lowest && bound <= facts->highest)
        *(op->attributes.hint == TW_HINT_AT_LEAST ? &facts->lowest : &facts->highest) = bound;
}

static void apply_hint(tw_facts *facts, const tw_op *op) {
    int rank = op->results[0]->type.rank;
    for (int axis = 0; axis < tw_max(rank, 1); axis++) {
        int32_t amount = divisor_of_number((uint64_t)op->attributes.list[axis]);
        int32_t *fact = op->attributes.hint == TW_HINT_CONTIGUOUS ? &facts->contiguity[axis]
                        : op->attributes.hint == TW_HINT_CONSTANT ? &facts->constancy[axis]
                        : rank                                    ? &facts->run_divisor[axis]
                                                                  : &facts->divisor;
        *fact = (int32_t)tw_max(*fact, amount);
    }
}

static void cast_runs(tw_facts *facts, tw_type type, tw_type from, const tw_facts *operand) {
    if (tw_is_float(type) || tw_is_float(from) || tw_is_bool(from))
        return;
    facts->divisor = operand->divisor;
    /* A run survives unless it crosses the point where the narrower type wraps. An aligned run cannot, and neither can
     * one in a range that both types hold and that stops short of that point. */
    tw_facts source = unknown(from), target = unknown(type);
    bool is_inside = operand->lowest >= target.lowest && operand->highest <= target.highest &&
                     (operand->lowest > source.lowest || operand->highest < source.highest);
    int bits = (int)tw_min(tw_element_bits(type), tw_element_bits(from));
    bool keeps_runs = is_inside || tw_element_bits(type) == tw_element_bits(from);
    for (int axis = 0; axis < type.rank && step_of(type) == step_of(from); axis++) {
        int32_t aligned = least(operand->run_divisor[axis], bits < 32 ? 1 << (bits - 1) : TW_DIVISOR_LIMIT);
        int32_t run = least(operand->contiguity[axis], keeps_runs ? TW_DIVISOR_LIMIT : aligned);
        facts->contiguity[axis] = run;
        facts->run_divisor[axis] = divisor_at(operand, axis, run, step_of(from));
    }
}

static void elementwise_runs(tw_facts *facts, const tw_op *op, const tw_facts *all) {
    tw_type type = op->results[0]->type, from = op->operands[0]->type;
    const tw_facts *first = &all[op->operands[0]->id];
    for (int axis = 0; axis < type.rank; axis++) {
        facts->constancy[axis] = TW_DIVISOR_LIMIT;
        for (int index = 0; index < op->operand_count; index++)
            facts->constancy[axis] = least(facts->constancy[axis], all[op->operands[index]->id].constancy[axis]);
    }
    if (op->opcode == TW_OP_SELECT) {
        meet_runs(facts, type, all[op->operands[1]->id], all[op->operands[2]->id], first);
    } else if (op->opcode == TW_OP_HINT) {
        *facts = *first;
        (tw_is_bound(op) ? apply_bound : apply_hint)(facts, op);
    } else if (op->opcode == TW_OP_CAST || op->opcode == TW_OP_BITCAST) {
        cast_runs(facts, type, from, first);
    } else if (op->opcode == TW_OP_NEG || op->opcode == TW_OP_ABS) {
        facts->divisor = tw_is_integer(type) ? first->divisor : 1;
    } else if (op->operand_count == 2 && (tw_is_integer(from) || op->opcode == TW_OP_OFFSET)) {
        binary_runs(facts, op, first, &all[op->operands[1]->id]);
    }
}

/* Axes that a reshape leaves alone, counted from the last, keep their runs; so does the innermost part of the next. */
static void reshape_runs(tw_facts *facts, tw_type type, tw_type from, const tw_facts *operand) {
    for (int axis = type.rank - 1, source = from.rank - 1; axis >= 0 && source >= 0;) {
        if (type.shape[axis] == 1) {
            axis--;
        } else if (from.shape[source] == 1) {
            source--;
        } else if (type.shape[axis] == from.shape[source]) {
            copy_axis(facts, axis--, operand, source--);
        } else {
            int32_t run =
                least(divisor_of_number((uint64_t)type.shape[axis]), divisor_of_number((uint64_t)from.shape[source]));
            facts->contiguity[axis] = least(run, operand->contiguity[source]);
            facts->constancy[axis] = least(run, operand->constancy[source]);
            facts->run_divisor[axis] = divisor_at(operand, source, facts->contiguity[axis], step_of(type));
            return;
        }
    }
}

static void shape_runs(tw_facts *facts, const tw_op *op, const tw_facts *operand) {
    tw_type type = op->results[0]->type, from = op->operands[0]->type;
    facts->divisor = operand->divisor;
    if (op->opcode == TW_OP_RESHAPE)
        reshape_runs(facts, type, from, operand);
    for (int axis = 0; axis < type.rank && op->opcode != TW_OP_RESHAPE; axis++) {
        if (op->opcode == TW_OP_TRANSPOSE)
            copy_axis(facts, axis, operand, op->attributes.list[axis]);
        else if (from.rank && from.shape[axis] > 1)
            copy_axis(facts, axis, operand, axis);
        else
            facts->constancy[axis] = whole_axis(type, axis);
    }
}

/* An axis keeps its runs if the slice takes its first elements in order. */
static void slice_runs(tw_facts *facts, const tw_op *slice, const tw_facts *operand) {
    tw_type type = slice->results[0]->type;
    facts->divisor = operand->divisor;
    for (int axis = 0; axis < type.rank; axis++) {
        if (slice->attributes.list[axis] != 1 || !tw_is_integer_constant(slice->operands[1 + axis], 0))
            continue;
        int32_t run = divisor_of_number((uint64_t)type.shape[axis]);
        facts->contiguity[axis] = least(run, operand->contiguity[axis]);
        facts->constancy[axis] = least(run, operand->constancy[axis]);
        facts->run_divisor[axis] = divisor_at(operand, axis, facts->contiguity[axis], step_of(type));
    }
}

static tw_facts facts_of_op(const tw_op *op, const tw_facts *all) {
    tw_type type = op->results[0]->type;
    tw_facts facts = unknown(type);
    tw_infer_range(&facts, op, all);
    if (op->opcode == TW_OP_IOTA) {
        facts.contiguity[0] = whole_axis(type, 0);
        facts.run_divisor[0] = TW_DIVISOR_LIMIT;
    } else if (op->opcode == TW_OP_BROADCAST || op->opcode == TW_OP_RESHAPE || op->opcode == TW_OP_TRANSPOSE) {
        shape_runs(&facts, op, &all[op->operands[0]->id]);
    } else if (op->opcode == TW_OP_SLICE) {
        slice_runs(&facts, op, &all[op->operands[0]->id]);
    } else if (op->opcode == TW_OP_PEER) {
        facts.divisor = (int32_t)tw_min(all[op->operands[0]->id].divisor, TW_HEAP_ALIGNMENT);
    } else if (op->opcode == TW_OP_RANK || op->opcode == TW_OP_RANK_COUNT) {
        facts.lowest = op->opcode == TW_OP_RANK_COUNT;
        facts.highest = TW_MAX_WORLD_SIZE - (op->opcode == TW_OP_RANK);
    } else if (tw_op_has(op, TW_OP_IS_ELEMENTWISE)) {
        elementwise_runs(&facts, op, all);
    }
    for (int axis = 0; axis < type.rank; axis++)
        facts.run_divisor[axis] = (int32_t)tw_max(facts.run_divisor[axis], facts.divisor);
    /* So a multiple of 512, plus an index below that, does not wrap. Smaller ranges never depend on hints. */
    if (tw_is_signed(type) && facts.highest == INT32_MAX && facts.lowest >= 0)
        facts.highest = tw_max(facts.lowest, facts.highest + 1 - facts.divisor);
    return facts;
}

static tw_facts facts_of_parameter(tw_type type, tw_promise promise) {
    tw_facts facts = unknown(type);
    facts.divisor = (int32_t)tw_max(1 << tw_min(promise.divisor_log2, 30), step_of(type));
    if (promise.is_non_negative && tw_is_signed(type))
        facts.lowest = 0;
    return facts;
}

static tw_facts facts_of_constant(const tw_value *constant) {
    tw_facts facts = unknown(constant->type);
    if (tw_is_float(constant->type))
        return facts;
    facts.divisor = divisor_of_number(constant->bits);
    if (!tw_is_pointer(constant->type))
        facts.lowest = facts.highest = tw_constant_integer(constant);
    return facts;
}

static bool same_facts(const tw_facts *first, const tw_facts *second) {
    return first->lowest == second->lowest && first->highest == second->highest && first->divisor == second->divisor &&
           !memcmp(first->contiguity, second->contiguity, sizeof first->contiguity) &&
           !memcmp(first->constancy, second->constancy, sizeof first->constancy) &&
           !memcmp(first->run_divisor, second->run_divisor, sizeof first->run_divisor);
}

/* Weaken the facts of `to` until they are true of `from` too, and return whether they changed. A range that grows in a
 * loop becomes the type's full range at once, so that the analysis terminates. */
static bool merge(tw_facts *all, const tw_value *to, const tw_value *from, bool in_loop) {
    tw_facts *facts = &all[to->id], before = *facts, other = all[from->id];
    if (!before.divisor) {
        *facts = other;
        return true;
    }
    meet_runs(facts, to->type, before, other, NULL);
    facts->lowest = tw_min(before.lowest, other.lowest);
    facts->highest = tw_max(before.highest, other.highest);
    if (in_loop && (facts->lowest != before.lowest || facts->highest != before.highest))
        tw_set_full_range(facts, to->type);
    return !same_facts(facts, &before);
}

static void enter_regions(tw_facts *all, const tw_op *op) {
    const tw_region *region = op->regions[0];
    for (int index = 0; index < region->arguments.count; index++) {
        const tw_value *argument = region->arguments.items[index];
        if (tw_is_loop(op) && tw_carried_index(argument) >= 0) {
            merge(all, argument, *tw_carried_by(op, tw_carried_index(argument)).initial, true);
            continue;
        }
        all[argument->id] = unknown(argument->type);
        if (op->opcode == TW_OP_FOR) {
            all[argument->id].lowest = 0;
            all[argument->id].highest = tw_max(all[op->operands[0]->id].highest, 1) - 1;
        }
    }
}

static bool leave_region(tw_facts *all, const tw_op *yield) {
    const tw_op *op = yield->parent->owner;
    bool changed = false;
    for (int index = 0; op && index < op->result_count; index++) {
        const tw_value *result = op->results[index];
        if (tw_is_loop(op)) {
            const tw_value *argument = tw_carried_by(op, index).argument;
            changed |= merge(all, argument, yield->operands[index], true);
            all[result->id] = all[argument->id];
        } else if (op->opcode != TW_OP_IF) {
            all[result->id] = unknown(result->type);
        } else if (yield->parent == op->regions[0]) {
            all[result->id] = all[yield->operands[index]->id];
        } else {
            merge(all, result, yield->operands[index], false);
        }
    }
    return changed;
}

tw_facts *tw_analyse_facts(tw_function *function) {
    tw_facts *all = TW_NEW(function->arena, tw_facts, function->value_count);
    for (int index = 0; index < function->constant_capacity; index++)
        if (function->constants[index])
            all[function->constants[index]->id] = facts_of_constant(function->constants[index]);
    for (int index = 0; index < function->parameters.count; index++) {
        const tw_value *parameter = function->body->arguments.items[index];
        all[parameter->id] = facts_of_parameter(parameter->type, function->parameters.items[index].promise);
    }
    for (bool changed = true; changed;) {
        changed = false;
        TW_WALK (op, function->body) {
            if (op->opcode == TW_OP_YIELD)
                changed |= leave_region(all, op);
            else if (op->regions[0])
                enter_regions(all, op);
            else if (tw_op_has(op, TW_OP_IS_PURE))
                all[op->results[0]->id] = facts_of_op(op, all);
            else
                for (int index = 0; index < op->result_count; index++)
                    all[op->results[index]->id] = unknown(op->results[index]->type);
        }
    }
    return all;
}
