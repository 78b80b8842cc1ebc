#include "ir/evaluate.h"

#include <math.h>

bool tw_evaluate_integer(tw_opcode opcode, tw_type type, uint64_t left, uint64_t right, uint64_t *result) {
    bool is_signed = tw_is_signed(type);
    bool less = is_signed ? (int64_t)left < (int64_t)right : left < right;
    bool divides = right != 0 && !(is_signed && (int64_t)right == -1);
    bool shifts = right < (uint64_t)tw_element_bits(type);
    switch (opcode) {
    case TW_OP_ADD: *result = left + right; return true;
    case TW_OP_SUB: *result = left - right; return true;
    case TW_OP_MUL: *result = left * right; return true;
    case TW_OP_AND: *result = left & right; return true;
    case TW_OP_OR: *result = left | right; return true;
    case TW_OP_XOR: *result = left ^ right; return true;
    case TW_OP_MIN: *result = less ? left : right; return true;
    case TW_OP_MAX: *result = less ? right : left; return true;
    case TW_OP_NEG: *result = -left; return true;
    case TW_OP_ABS: *result = is_signed && (int64_t)left < 0 ? -left : left; return true;
    case TW_OP_EQ: *result = left == right; return true;
    case TW_OP_NE: *result = left != right; return true;
    case TW_OP_LT: *result = less; return true;
    case TW_OP_LE: *result = less || left == right; return true;
    case TW_OP_DIV:
        if (divides)
            *result = is_signed ? (uint64_t)((int64_t)left / (int64_t)right) : left / right;
        return divides;
    case TW_OP_REM:
        if (divides)
            *result = is_signed ? (uint64_t)((int64_t)left % (int64_t)right) : left % right;
        return divides;
    case TW_OP_SHL:
        if (shifts)
            *result = left << right;
        return shifts;
    case TW_OP_SHR:
        if (shifts)
            *result = is_signed ? (uint64_t)((int64_t)left >> right) : left >> right;
        return shifts;
    default: return false;
    }
}

/* A double has over twice the precision of any narrower float, so rounding its result again is exact for + - * /. */
static bool evaluate_float(tw_opcode opcode, double left, double right, double *result) {
    switch (opcode) {
    case TW_OP_ADD: *result = left + right; break;
    case TW_OP_SUB: *result = left - right; break;
    case TW_OP_MUL: *result = left * right; break;
    case TW_OP_DIV:
    case TW_OP_DIV_RN: *result = left / right; break;
    case TW_OP_NEG: *result = -left; break;
    case TW_OP_ABS: *result = fabs(left); break;
    case TW_OP_FLOOR: *result = floor(left); break;
    case TW_OP_CEIL: *result = ceil(left); break;
    case TW_OP_SQRT:
    case TW_OP_SQRT_RN: *result = sqrt(left); break;
    case TW_OP_EQ: *result = left == right; break;
    case TW_OP_NE: *result = left != right; break;
    case TW_OP_LT: *result = left < right; break;
    case TW_OP_LE: *result = left <= right; break;
    default: return false;
    }
    return !isnan(*result);
}

static tw_value *evaluate_cast(tw_function *function, tw_type type, const tw_value *source) {
    if (tw_is_float(source->type)) {
        double value = tw_constant_float(source);
        if (tw_is_float(type) && !source->bits) /* so that a masked load of 8-bit floats is seen to fill with zeros */
            return tw_constant(function, type, 0);
        if (tw_is_float(type))
            return tw_is_float8(source->type) || tw_is_float8(type) ? NULL
                                                                    : tw_float_constant(function, type.scalar, value);
        double limit = ldexp(1, tw_element_bits(type) - 1);
        bool fits = value < limit && value >= (tw_is_signed(type) ? -limit : 0);
        return fits ? tw_constant(function, type, (uint64_t)(int64_t)value) : NULL;
    }
    int64_t value = tw_constant_integer(source);
    if (!tw_is_float(type))
        return tw_constant(function, type, (uint64_t)value);
    /* Going through a double would round a wide integer twice. */
    if (type.scalar == TW_F32)
        return tw_float_constant(function, TW_F32, tw_is_signed(source->type) ? (float)value : (float)source->bits);
    return tw_float_constant(function, TW_F64, tw_is_signed(source->type) ? (double)value : (double)source->bits);
}

tw_value *tw_evaluate(tw_function *function, tw_opcode opcode, tw_type type, tw_value *const *constants) {
    int count = tw_op_table[opcode].operand_count;
    if (count != 1 && count != 2)
        return NULL;
    const tw_value *left = constants[0], *right = constants[count - 1];
    if (opcode == TW_OP_BITCAST)
        return tw_constant(function, type, left->bits);
    if (opcode == TW_OP_CAST)
        return evaluate_cast(function, type, left);
    if (tw_is_float(left->type)) {
        double number;
        if (!evaluate_float(opcode, tw_constant_float(left), tw_constant_float(right), &number))
            return NULL;
        return tw_is_bool(type) ? tw_constant(function, type, number != 0)
                                : tw_float_constant(function, type.scalar, number);
    }
    uint64_t bits;
    if (!tw_evaluate_integer(opcode, left->type, (uint64_t)tw_constant_integer(left),
                             (uint64_t)tw_constant_integer(right), &bits))
        return NULL;
    return tw_constant(function, type, bits);
}
