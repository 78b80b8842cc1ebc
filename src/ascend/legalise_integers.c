/* legalise_integers.c: rewrite the integer ops on tiles that the vendor's compiler refuses, or gets wrong.
 *
 * Its vector instructions are signed above 8 bits: it refuses an unsigned comparison, and compiles an unsigned maximum
 * or extension as the signed one. It divides i32 tiles in f32, which is exact only for small numbers. What signed
 * arithmetic cannot replace becomes a `map`, which the scalar unit runs one element at a time.
 */
#include "analysis/facts.h"
#include "ascend/passes.h"

enum { EXACT_IN_FLOAT = 1 << 23 };

typedef struct lowering {
    bool *is_small; /* by op id: a division whose dividend f32 holds with a bit to spare */
} lowering;

static bool is_wide_unsigned(tw_type type) {
    return tw_is_integer(type) && !tw_is_signed(type) && tw_element_bits(type) > 8;
}

static tw_value *as_signed(tw_cursor *cursor, tw_value *value) {
    return tw_emit_bitcast(cursor, value, tw_scalar_type(tw_integer_scalar(tw_element_bits(value->type), true)));
}

/* Flipping the top bit takes the unsigned order to the signed one, and back. */
static tw_value *flipped(tw_cursor *cursor, tw_value *value) {
    int64_t top = INT64_MIN >> (64 - tw_element_bits(value->type));
    return tw_emit_with_integer(cursor, TW_OP_XOR, as_signed(cursor, value), top);
}

static tw_value *by_element(tw_cursor *cursor, const tw_op *op) {
    tw_function *function = cursor->function;
    tw_op *map = tw_emit_op(cursor, TW_OP_MAP, op->operands, op->operand_count, NULL);
    tw_cursor inside = {function, map->regions[0], NULL, op->location};
    for (int index = 0; index < op->operand_count; index++)
        tw_add_argument(function, inside.region, tw_element_type(op->operands[index]->type));
    tw_value *result = tw_emit_like(&inside, op, inside.region->arguments.items, tw_element_type(op->results[0]->type));
    tw_emit_op(&inside, TW_OP_YIELD, &result, 1, NULL);
    return tw_add_result(function, map, op->results[0]->type);
}

static tw_value *lower_cast(tw_cursor *cursor, tw_op *op) {
    tw_value *value = op->operands[0];
    tw_type from = value->type, to = op->results[0]->type;
    int bits = tw_element_bits(tw_is_float(from) ? to : from);
    bool extends = is_wide_unsigned(from) && (tw_is_float(to) || tw_element_bits(to) > bits);
    if (!extends && !(tw_is_float(from) && is_wide_unsigned(to)))
        return NULL;
    if (bits == 64)
        return by_element(cursor, op);
    tw_scalar wider = tw_integer_scalar(2 * bits, true);
    if (!extends)
        return tw_emit_like(cursor, op, (tw_value *[]){tw_emit_convert(cursor, value, wider)}, to);
    value = tw_emit_convert(cursor, as_signed(cursor, value), wider);
    return tw_emit_convert(cursor, tw_emit_with_integer(cursor, TW_OP_AND, value, ((int64_t)1 << bits) - 1), to.scalar);
}

static tw_value *lower(tw_cursor *cursor, tw_op *op, void *data) {
    const lowering *self = data;
    if (!op->result_count || !op->operand_count || !op->operands[0]->type.rank)
        return NULL;
    tw_type type = op->operands[0]->type;
    tw_opcode opcode = op->opcode == TW_OP_REDUCE ? tw_native_combiner(op) : op->opcode;
    switch (opcode) {
    case TW_OP_CAST: return lower_cast(cursor, op);
    case TW_OP_DIV:
    case TW_OP_REM: {
        bool is_inexact = opcode == TW_OP_DIV && tw_is_scalar(type, TW_I32) && !self->is_small[op->id];
        return is_wide_unsigned(type) || is_inexact ? by_element(cursor, op) : NULL;
    }
    case TW_OP_MULHI: return tw_element_bits(type) == 64 ? by_element(cursor, op) : NULL;
    case TW_OP_LT:
    case TW_OP_LE:
    case TW_OP_MIN:
    case TW_OP_MAX: {
        if (!is_wide_unsigned(type))
            return NULL;
        tw_value *left = flipped(cursor, op->operands[0]);
        tw_value *result = op->opcode == TW_OP_REDUCE
                               ? tw_emit_combination(cursor, op, left, opcode)
                               : tw_emit_binary(cursor, opcode, left, flipped(cursor, op->operands[1]));
        return tw_is_bool(result->type) ? result : tw_emit_bitcast(cursor, flipped(cursor, result), type);
    }
    default: return NULL;
    }
}

void tw_legalise_integers(tw_function *function, const tw_chip *chip) {
    (void)chip;
    const tw_facts *facts = tw_analyse_facts(function);
    lowering self = {TW_NEW(function->arena, bool, function->op_count)};
    TW_WALK (op, function->body)
        if (op->opcode == TW_OP_DIV) {
            const tw_facts *dividend = &facts[op->operands[0]->id];
            self.is_small[op->id] = dividend->lowest >= -EXACT_IN_FLOAT && dividend->highest <= EXACT_IN_FLOAT;
        }
    tw_rewrite_ops(function, lower, &self);
}
