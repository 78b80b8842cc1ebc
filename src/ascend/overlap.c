/* overlap.c: compute the addresses of a loop's first trips, and look for one that two trips share.
 *
 * Whatever only a launch knows (a pointer, a stride, a loaded index) is given a pseudo-random 64-bit value. Two
 * polynomials that differ then almost never agree, so `p + (4 * trip + i) * stride` for i < 8 is seen to meet itself
 * in the next trip with no algebra at all. An op that is not a polynomial hashes its operands.
 *
 * A bound against an unknown, as in `i < n`, is taken to hold. Any other unknown condition is taken to fail, and so is
 * a bound that moves by an unknown amount from trip to trip, since it may be just what keeps the trips apart.
 */
#include "ascend/overlap.h"
#include "ir/view.h"

#include <stdlib.h>

enum { MOST_TRIPS = 8, MOST_TOUCHES = 1 << 20, MOST_DEPTH = 2000 };
enum { UNKNOWN = 1, MOVES = 2, MOVES_UNKNOWN = 4 };

typedef struct sample {
    uint64_t bits;
    unsigned traits;
} sample;

typedef struct memo {
    sample value;
    int64_t element;
    int trip; /* from 1 */
} memo;

typedef struct touch {
    uint64_t address;
    const tw_op *op;
    int trip;
} touch;

typedef struct search {
    const tw_op *loop;
    memo *memos; /* by value id */
    int trip, depth;
} search;

static sample unknown(uint64_t seed, unsigned traits) {
    seed = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 + 0x9E3779B97F4A7C15;
    seed = (seed ^ seed >> 27) * 0x94D049BB133111EB;
    return (sample){seed ^ seed >> 31, traits | UNKNOWN | (traits & MOVES ? MOVES_UNKNOWN : 0)};
}

static sample evaluate(search *self, const tw_value *value, int64_t element);

/* The element of the operand that a broadcast or a transpose puts at `element`. */
static int64_t source_element(const tw_op *op, int64_t element) {
    tw_type from = op->operands[0]->type, to = op->results[0]->type;
    int64_t position[TW_MAX_RANK] = {0}, source = 0;
    for (int axis = to.rank - 1; axis >= 0; element /= to.shape[axis--])
        position[op->opcode == TW_OP_TRANSPOSE ? op->attributes.list[axis] : axis] = element % to.shape[axis];
    for (int axis = 0; axis < from.rank; axis++)
        source = source * from.shape[axis] + position[axis] % from.shape[axis];
    return source;
}

static sample combine(const tw_op *op, sample left, sample right) {
    unsigned traits = left.traits | right.traits;
    int64_t first = (int64_t)left.bits, second = (int64_t)right.bits;
    bool is_known = !(traits & UNKNOWN), is_mask = tw_is_bool(op->operands[0]->type);
    bool scales = (left.traits & MOVES && right.traits & UNKNOWN) || (left.traits & UNKNOWN && right.traits & MOVES);
    switch (op->opcode) {
    case TW_OP_ADD: return (sample){left.bits + right.bits, traits};
    case TW_OP_SUB: return (sample){left.bits - right.bits, traits};
    case TW_OP_MUL: return (sample){left.bits * right.bits, traits | (scales ? MOVES_UNKNOWN : 0)};
    case TW_OP_OFFSET:
        return (sample){left.bits + right.bits * (uint64_t)tw_element_bytes(tw_pointee_type(op->results[0]->type)),
                        traits};
    case TW_OP_LT:
    case TW_OP_LE:
        if (!is_known)
            return (sample){!(traits & MOVES_UNKNOWN), traits};
        return (sample){first < second || (op->opcode == TW_OP_LE && first == second), traits};
    case TW_OP_EQ:
    case TW_OP_NE: return (sample){is_known && (first == second) == (op->opcode == TW_OP_EQ), traits};
    case TW_OP_AND:
    case TW_OP_OR:
        if (is_known || is_mask)
            return (sample){op->opcode == TW_OP_AND ? left.bits & right.bits : left.bits | right.bits, traits};
        break;
    case TW_OP_XOR:
        if (is_known || is_mask)
            return (sample){is_known ? left.bits ^ right.bits : 0, traits};
        break;
    case TW_OP_MIN:
    case TW_OP_MAX:
        if (is_known)
            return (sample){(first < second) == (op->opcode == TW_OP_MIN) ? left.bits : right.bits, traits};
        break;
    case TW_OP_DIV:
    case TW_OP_REM:
        if (is_known && second > 0)
            return (sample){(uint64_t)(op->opcode == TW_OP_DIV ? first / second : first % second), traits};
        break;
    case TW_OP_SHL:
    case TW_OP_SHR:
        if (is_known && right.bits < 64)
            return (sample){op->opcode == TW_OP_SHL ? left.bits << second : (uint64_t)(first >> second), traits};
        break;
    default: break;
    }
    return unknown(unknown(left.bits + op->opcode, 0).bits + right.bits, traits);
}

/* A pseudo-random stand-in for an unknown value. It differs between trips if the loop computes the value. */
static sample opaque(const search *self, const tw_value *value, int64_t element) {
    bool moves = tw_value_is_inside(value, self->loop);
    uint64_t place = (uint64_t)element * MOST_TRIPS + (uint64_t)(moves ? self->trip : 0);
    return unknown(((uint64_t)value->id << 32) + place, moves ? MOVES : 0);
}

static sample evaluate_result(search *self, const tw_value *value, int64_t element) {
    const tw_op *op = value->op;
    switch (op->opcode) {
    case TW_OP_PROGRAM_ID:
    case TW_OP_PROGRAM_COUNT:
    case TW_OP_RANK:
    case TW_OP_RANK_COUNT: return unknown((uint64_t)op->opcode * TW_MAX_RANK + (uint64_t)op->attributes.axis, 0);
    case TW_OP_IOTA: return (sample){(uint64_t)element, 0};
    case TW_OP_BROADCAST:
    case TW_OP_TRANSPOSE: return evaluate(self, op->operands[0], source_element(op, element));
    case TW_OP_CAST:
    case TW_OP_BITCAST:
    case TW_OP_RESHAPE:
    case TW_OP_HINT: return evaluate(self, op->operands[0], element);
    case TW_OP_LOAD: {
        sample address = evaluate(self, op->operands[0], element);
        return unknown(address.bits, address.traits);
    }
    case TW_OP_SELECT: {
        sample condition = evaluate(self, op->operands[0], element);
        if (condition.traits & UNKNOWN)
            break;
        sample chosen = evaluate(self, op->operands[condition.bits ? 1 : 2], element);
        return condition.traits & MOVES && chosen.traits & UNKNOWN
                   ? (sample){chosen.bits, chosen.traits | MOVES | MOVES_UNKNOWN}
                   : (sample){chosen.bits, chosen.traits | condition.traits};
    }
    default:
        if (tw_op_has(op, TW_OP_IS_ELEMENTWISE) && op->operand_count == 2 && op->opcode != TW_OP_CALL)
            return combine(op, evaluate(self, op->operands[0], element), evaluate(self, op->operands[1], element));
    }
    return opaque(self, value, element);
}

static sample evaluate_afresh(search *self, const tw_value *value, int64_t element) {
    if (tw_is_float(value->type) || self->depth > MOST_DEPTH)
        return opaque(self, value, element);
    if (value->kind == TW_VALUE_CONSTANT)
        return (sample){tw_is_pointer(value->type) ? value->bits : (uint64_t)tw_constant_integer(value), 0};
    if (value->op)
        return evaluate_result(self, value, element);
    const tw_op *owner = value->region->owner;
    if (owner == self->loop && value->index == 0)
        return (sample){(uint64_t)self->trip, MOVES};
    if (owner && owner->opcode == TW_OP_FOR &&
        tw_op_is_inside(owner, self->loop)) /* an inner loop, at its first trip */
        return tw_carried_index(value) < 0
                   ? (sample){0}
                   : evaluate(self, *tw_carried_by(owner, tw_carried_index(value)).initial, element);
    return opaque(self, value, element);
}

static sample evaluate(search *self, const tw_value *value, int64_t element) {
    memo *last = &self->memos[value->id];
    if (last->trip != self->trip + 1 || last->element != element) {
        self->depth++;
        *last = (memo){evaluate_afresh(self, value, element), element, self->trip + 1};
        self->depth--;
    }
    return last->value;
}

static bool holds(search *self, const tw_value *mask, int64_t element) {
    return evaluate(self, mask, element).bits == 1;
}

static bool is_reached(search *self, const tw_op *op) {
    for (; op->parent->owner != self->loop; op = op->parent->owner) {
        const tw_op *outer = op->parent->owner;
        if (outer->opcode != TW_OP_IF && outer->opcode != TW_OP_FOR)
            continue;
        sample test = evaluate(self, outer->operands[0], 0);
        bool is_known = !(test.traits & UNKNOWN), is_first = op->parent == outer->regions[0];
        bool is_entered = outer->opcode == TW_OP_IF ? (is_first ? test.bits == 1 : is_known && !test.bits)
                          : is_known                ? (int64_t)test.bits > 0
                                                    : !(test.traits & MOVES);
        if (!is_entered)
            return false;
    }
    return true;
}

static int compare_touches(const void *first, const void *second) {
    const touch *left = first, *right = second;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    return left->op != right->op ? left->op->id - right->op->id : left->trip - right->trip;
}

static tw_overlap find_among(touch *touches, int count) {
    qsort(touches, (size_t)count, sizeof(touch), compare_touches);
    int distinct = 0;
    for (int index = 0; index < count; index++)
        if (!distinct || compare_touches(&touches[distinct - 1], &touches[index]))
            touches[distinct++] = touches[index];
    for (int index = 0; index < distinct; index++)
        for (int later = index + 1; later < distinct && touches[later].address == touches[index].address; later++) {
            touch write = touches[index], other = touches[later];
            if (write.op->opcode == TW_OP_LOAD) {
                write = touches[later];
                other = touches[index];
            }
            bool are_atomic = write.op->opcode == TW_OP_ATOMIC && other.op->opcode == TW_OP_ATOMIC;
            if (write.trip != other.trip && write.op->opcode != TW_OP_LOAD && !are_atomic)
                return (tw_overlap){write.op, other.op, write.trip, other.trip};
        }
    return (tw_overlap){0};
}

tw_overlap tw_find_overlap(tw_function *function, const tw_op *loop) {
    search self = {.loop = loop, .memos = TW_NEW(function->arena, memo, function->value_count)};
    const tw_value *count = loop->operands[0];
    int64_t trips = count->kind == TW_VALUE_CONSTANT ? tw_min(tw_constant_integer(count), MOST_TRIPS) : 2;
    TW_LIST(touch) touches = {0};
    for (; self.trip < trips && (self.trip < 2 || touches.count < MOST_TOUCHES); self.trip++)
        TW_WALK (op, loop->regions[0]) {
            bool is_access = tw_is_pointer_access(op);
            int64_t elements = is_access && is_reached(&self, op) ? tw_element_count(op->operands[0]->type) : 0;
            for (int64_t element = 0; element < elements; element++)
                if (holds(&self, op->operands[1], element))
                    TW_PUSH(function->arena, touches,
                            (touch){evaluate(&self, op->operands[0], element).bits, op, self.trip});
        }
    return touches.count ? find_among(touches.items, touches.count) : (tw_overlap){0};
}
