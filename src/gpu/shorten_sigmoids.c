/* shorten_sigmoids.c: leave out the scaling that `1 + exp(x)` and its reciprocal cannot need.
 *
 *     div 1, (add (exp %x), 1)    becomes    mul (div is_normal 1, (fma (exp2 (mul %x, log2(e))), 1/4, 1/4)), 1/4
 *
 * The hardware's exponential and reciprocal flush subnormal numbers, so `exp` and `div` each test and scale their
 * operands. But a subnormal number adds nothing to 1, and a quarter of that sum always has a normal reciprocal. The
 * results keep every bit, in 5 instructions for 11. Gated activations on 16-bit tensors are limited by those.
 */
#include <math.h>

#include "gpu/queries.h"
#include "passes/passes.h"

static bool is_one(tw_value *value) {
    const tw_value *constant = tw_uniform_constant(value);
    return constant && tw_is_scalar(constant->type, TW_F32) && tw_constant_float(constant) == 1;
}

/* The term that `op` adds to 1, or NULL. */
static tw_value **added_to_one(tw_op *op) {
    if (!op || op->opcode != TW_OP_ADD || is_one(op->operands[0]) == is_one(op->operands[1]))
        return NULL;
    return &op->operands[is_one(op->operands[0])];
}

static void flush_exponential(tw_function *function, tw_op *sum, tw_value **term) {
    tw_cursor cursor = tw_cursor_before(function, sum);
    tw_value *power =
        tw_emit_binary(&cursor, TW_OP_MUL, (*term)->op->operands[0], tw_float_constant(function, TW_F32, M_LOG2E));
    *term = tw_emit_unary(&cursor, TW_OP_EXP2, power);
}

static void scale_reciprocal(tw_function *function, tw_op *division, tw_value *exponential) {
    tw_cursor cursor = tw_cursor_before(function, division);
    tw_value *quarter = tw_float_constant(function, TW_F32, 0.25);
    tw_value *operands[] = {division->operands[0], tw_emit_ternary(&cursor, TW_OP_FMA, exponential, quarter, quarter)};
    tw_value *reciprocal =
        tw_build(&cursor, TW_OP_DIV, exponential->type, NULL, operands, 2, &(tw_attributes){.is_normal = true});
    tw_replace(division->results[0], tw_emit_binary(&cursor, TW_OP_MUL, reciprocal, quarter));
}

void tw_shorten_sigmoids(tw_gpu *gpu) {
    tw_function *function = gpu->function;
    const int *uses = tw_count_uses(function);
    int known_values = function->value_count;
    TW_WALK (op, function->body) {
        tw_value **term = added_to_one(op);
        if (term && tw_defined_by(*term, TW_OP_EXP) && uses[(*term)->id] == 1)
            flush_exponential(function, op, term);
        term = op->opcode == TW_OP_DIV && is_one(op->operands[0]) ? added_to_one(op->operands[1]->op) : NULL;
        if (term && (tw_defined_by(*term, TW_OP_EXP2) || tw_defined_by(*term, TW_OP_EXP)))
            scale_reciprocal(function, op, *term);
    }
    if (function->value_count == known_values)
        return;
    tw_apply_replacements(function);
    tw_remove_dead_code(function);
}
