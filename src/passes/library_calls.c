/* library_calls.c: the calls of CUDA's mathematics library that are only other ops under another name. */
#include "passes/library_calls.h"

#include <math.h>
#include <string.h>

/* Each name is followed by a space. */
static const struct {
    tw_opcode opcode;
    const char *names;
} equivalents[] = {
    {TW_OP_ABS, "abs llabs fabs fabsf "},
    {TW_OP_CEIL, "ceil ceilf "},
    {TW_OP_FLOOR, "floor floorf "},
    {TW_OP_COS, "cos cosf fast_cosf "},
    {TW_OP_SIN, "sin sinf fast_sinf "},
    {TW_OP_ERF, "erf erff "},
    {TW_OP_TANH, "tanh tanhf fast_tanhf "},
    {TW_OP_EXP, "exp expf fast_expf "},
    {TW_OP_EXP2, "exp2 exp2f "},
    {TW_OP_LOG, "log logf fast_logf "},
    {TW_OP_LOG2, "log2 log2f fast_log2f "},
    {TW_OP_SQRT_RN, "sqrt sqrtf fsqrt_rn dsqrt_rn "},
    {TW_OP_RSQRT, "rsqrt rsqrtf "},
    {TW_OP_DIV_RN, "fast_fdividef fdiv_rn ddiv_rn "},
    {TW_OP_FMA, "fma fmaf fma_rn fmaf_rn "},
    {TW_OP_MIN, "fmin fminf min umin llmin ullmin "},
    {TW_OP_MAX, "fmax fmaxf max umax llmax ullmax "},
    {TW_OP_MULHI, "umulhi umul64hi "},
    {TW_OP_BITCAST, "float_as_int float_as_uint int_as_float uint_as_float double_as_longlong longlong_as_double "},
};

bool tw_is_among(const char *name, const char *names) {
    size_t length = strlen(name);
    for (; *names; names = strchr(names, ' ') + 1)
        if (!strncmp(names, name, length) && names[length] == ' ')
            return true;
    return false;
}

static bool suits(tw_opcode opcode, const tw_op *call) {
    tw_type type = call->results[0]->type;
    bool matches = call->operand_count == tw_op_table[opcode].operand_count && tw_element_bits(type) >= 32;
    for (int index = 0; index < call->operand_count; index++)
        matches &= opcode == TW_OP_BITCAST ? tw_element_bits(call->operands[index]->type) == tw_element_bits(type)
                                           : tw_same_element(call->operands[index]->type, type);
    bool takes_either = opcode == TW_OP_ABS || opcode == TW_OP_MIN || opcode == TW_OP_MAX || opcode == TW_OP_BITCAST;
    return matches && (takes_either || tw_is_integer(type) == (opcode == TW_OP_MULHI));
}

static tw_value *classify(tw_cursor *cursor, const char *name, tw_value *x) {
    if (tw_is_among(name, "isnand isnanf "))
        return tw_emit_binary(cursor, TW_OP_NE, x, x);
    bool wants_infinite = tw_is_among(name, "isinfd isinff ");
    if (!wants_infinite && !tw_is_among(name, "isfinited finitef "))
        return NULL;
    return tw_emit_with_float(cursor, wants_infinite ? TW_OP_EQ : TW_OP_LT, tw_emit_unary(cursor, TW_OP_ABS, x),
                              INFINITY);
}

/* Squares and cubes, as in GELU, are most of the powers that kernels take. */
static tw_value *small_power(tw_cursor *cursor, tw_value *x, tw_value *exponent) {
    const tw_value *constant = tw_uniform_constant(exponent);
    double power = !constant                     ? 0
                   : tw_is_float(constant->type) ? tw_constant_float(constant)
                                                 : (double)tw_constant_integer(constant);
    if (power != 2 && power != 3)
        return NULL;
    tw_value *square = tw_emit_binary(cursor, TW_OP_MUL, x, x);
    return power == 2 ? square : tw_emit_binary(cursor, TW_OP_MUL, square, x);
}

tw_value *tw_simplify_library_call(tw_cursor *cursor, tw_op *call) {
    const char *name = call->attributes.text;
    tw_type type = call->results[0]->type;
    for (int index = 0; index < TW_COUNT(equivalents); index++)
        if (tw_is_among(name, equivalents[index].names) && suits(equivalents[index].opcode, call))
            return tw_emit(cursor, equivalents[index].opcode, type, call->operands, call->operand_count, NULL);
    bool is_real =
        call->operand_count && tw_is_float(call->operands[0]->type) && !tw_is_narrow_float(call->operands[0]->type);
    if (call->operand_count == 1 && is_real) {
        tw_value *holds = classify(cursor, name, call->operands[0]);
        if (holds)
            return tw_emit_convert(cursor, holds, type.scalar);
    }
    bool is_power = call->operand_count == 2 && is_real && tw_same_type(call->operands[0]->type, type) &&
                    tw_is_among(name, "pow powf powi powif fast_powf ");
    return is_power ? small_power(cursor, call->operands[0], call->operands[1]) : NULL;
}
