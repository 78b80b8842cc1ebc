/* differences.c: find the length of a slice whose ends are known only at run time, as in `x[4 * i : 4 * (i + 1)]`.
 *
 * The difference of the ends is kept as a constant plus multiples of values. The value that was made last is replaced
 * by its definition, until every multiple has cancelled or one is left that is not a sum.
 */
#include "builder/state.h"
#include "builder/walker.h"

enum { MAX_TERMS = 32 };

typedef struct sum {
    const tw_value *values[MAX_TERMS];
    uint64_t factors[MAX_TERMS], constant;
    int count;
} sum;

static void remove_term(sum *total, int index) {
    total->count--;
    total->values[index] = total->values[total->count];
    total->factors[index] = total->factors[total->count];
}

static bool add_term(sum *total, const tw_value *value, uint64_t factor) {
    if (value->kind == TW_VALUE_CONSTANT) {
        total->constant += factor * (uint64_t)tw_constant_integer(value);
        return true;
    }
    int index = 0;
    while (index < total->count && total->values[index] != value)
        index++;
    if (index == MAX_TERMS)
        return false;
    if (index == total->count) {
        total->values[total->count] = value;
        total->factors[total->count++] = 0;
    }
    total->factors[index] += factor;
    if (!total->factors[index])
        remove_term(total, index);
    return true;
}

static bool add_definition(sum *total, const tw_op *op, uint64_t factor) {
    tw_value *const *operands = op->operands;
    switch (op->opcode) {
    case TW_OP_ADD: return add_term(total, operands[0], factor) && add_term(total, operands[1], factor);
    case TW_OP_SUB: return add_term(total, operands[0], factor) && add_term(total, operands[1], -factor);
    case TW_OP_NEG: return add_term(total, operands[0], -factor);
    case TW_OP_MUL:
        for (int side = 0; side < 2; side++)
            if (operands[side]->kind == TW_VALUE_CONSTANT)
                return add_term(total, operands[1 - side], factor * (uint64_t)tw_constant_integer(operands[side]));
        return false;
    case TW_OP_CAST:
        return tw_is_integer(operands[0]->type) &&
               tw_element_bits(operands[0]->type) < tw_element_bits(op->results[0]->type) &&
               add_term(total, operands[0], factor);
    default: return false;
    }
}

static bool cancel_terms(sum *total) {
    while (total->count) {
        int latest = 0;
        for (int index = 1; index < total->count; index++)
            if (total->values[index]->id > total->values[latest]->id)
                latest = index;
        const tw_op *op = total->values[latest]->op;
        uint64_t factor = total->factors[latest];
        remove_term(total, latest);
        if (!op || !add_definition(total, op, factor))
            return false;
    }
    return true;
}

bool tw_constant_difference(tw_builder *builder, tw_value *first, tw_value *second, int64_t *difference) {
    TW_ENTER(builder, false);
    tw_value **ends = tw_settle_all(builder, (tw_value *[]){first, second}, 2);
    sum total = {0};
    for (int side = 0; side < 2; side++)
        if (ends[side]->type.rank || !tw_is_integer(ends[side]->type) ||
            !add_term(&total, ends[side], side ? UINT64_MAX : 1))
            return false;
    bool cancels = cancel_terms(&total);
    *difference = (int64_t)total.constant;
    return cancels;
}
