/* fold.c: simplify a pure op as it is built.
 *
 * Every rule keeps the type and moves one way, so folding ends: constants move right and merge, and broadcasts move
 * outward, so that work is done on the smallest tile that holds it. No rule changes a floating-point result.
 */
#include "ir/emit.h"
#include "ir/evaluate.h"

enum { MAX_NARROWED_OPERANDS = 4 };

static tw_value *filled(tw_cursor *cursor, tw_type type, int64_t number) {
    return tw_emit_broadcast(cursor, tw_constant(cursor->function, type, (uint64_t)number), type);
}

/* op(broadcast a, broadcast b) = broadcast op(a, b) */
static tw_value *narrow(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *const *operands, int count,
                        const tw_attributes *attributes) {
    if (count > MAX_NARROWED_OPERANDS)
        return NULL;
    tw_type small = tw_element_type(type);
    for (int index = 0; index < count; index++)
        small = tw_common_shape(cursor, small, tw_before_broadcast(operands[index])->type);
    if (tw_same_shape(small, type))
        return NULL;
    tw_value *narrowed[MAX_NARROWED_OPERANDS];
    for (int index = 0; index < count; index++)
        narrowed[index] = tw_emit_broadcast(cursor, tw_before_broadcast(operands[index]), small);
    return tw_emit_broadcast(cursor, tw_emit(cursor, opcode, small, narrowed, count, attributes), type);
}

static bool is_all_ones(tw_value *value) {
    const tw_value *constant = tw_uniform_constant(value);
    return constant && constant->bits == UINT64_MAX >> (64 - tw_element_bits(constant->type));
}

/* An i32 sum or product may turn out to form an address, and is then exact. So constants that would wrap stay apart. */
static bool would_wrap(tw_opcode opcode, const tw_value *left, const tw_value *right) {
    if (!tw_is_scalar(left->type, TW_I32))
        return false;
    int64_t first = tw_constant_integer(left), second = tw_constant_integer(right), exact = 0;
    switch (opcode) {
    case TW_OP_ADD: exact = first + second; break;
    case TW_OP_SUB: exact = first - second; break;
    case TW_OP_MUL: exact = first * second; break;
    case TW_OP_NEG: exact = -first; break;
    case TW_OP_SHL: exact = first * ((int64_t)1 << (second & 31)); break;
    default: break;
    }
    return exact != (int32_t)exact;
}

static tw_value *fold_same_integers(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *both) {
    switch (opcode) {
    case TW_OP_AND:
    case TW_OP_OR:
    case TW_OP_MIN:
    case TW_OP_MAX: return both;
    case TW_OP_SUB:
    case TW_OP_XOR:
    case TW_OP_NE:
    case TW_OP_LT: return filled(cursor, type, 0);
    case TW_OP_EQ:
    case TW_OP_LE: return filled(cursor, type, 1);
    default: return NULL;
    }
}

/* The bool that `value` widens to an integer, or NULL. */
static tw_value *widened_bool(const tw_value *value) {
    bool widens = tw_defined_by(value, TW_OP_CAST) && tw_is_bool(value->op->operands[0]->type);
    return widens ? value->op->operands[0] : NULL;
}

static tw_value *fold_integer_constant(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *left,
                                       tw_value *right) {
    tw_value *constant = tw_uniform_constant(right);
    bool is_zero = tw_is_zero(constant), is_one = constant->bits == 1;
    bool associates = opcode == TW_OP_ADD || opcode == TW_OP_MUL || opcode == TW_OP_AND || opcode == TW_OP_XOR;
    if (associates && tw_defined_by(left, opcode) && tw_uniform_constant(left->op->operands[1]) &&
        !would_wrap(opcode, tw_uniform_constant(left->op->operands[1]), constant)) {
        tw_value *merged = tw_emit_binary(cursor, opcode, tw_uniform_constant(left->op->operands[1]), constant);
        return tw_emit_binary(cursor, opcode, left->op->operands[0], merged);
    }
    switch (opcode) {
    case TW_OP_SUB: return tw_emit_binary(cursor, TW_OP_ADD, left, tw_emit_unary(cursor, TW_OP_NEG, constant));
    case TW_OP_ADD:
    case TW_OP_XOR:
    case TW_OP_SHL:
    case TW_OP_SHR:
    case TW_OP_OFFSET: return is_zero ? left : NULL;
    case TW_OP_MUL: return is_zero ? right : is_one ? left : NULL;
    case TW_OP_DIV: return is_one ? left : NULL;
    case TW_OP_REM: return is_one ? filled(cursor, type, 0) : NULL;
    case TW_OP_AND: return is_zero ? right : is_all_ones(right) ? left : NULL;
    case TW_OP_OR: return is_zero ? left : is_all_ones(right) ? right : NULL;
    case TW_OP_NE: return is_zero ? widened_bool(left) : NULL;
    default: return NULL;
    }
}

static tw_value *fold_binary(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *left, tw_value *right) {
    tw_value *constant = tw_uniform_constant(right);
    if (!constant && tw_uniform_constant(left) && (tw_op_table[opcode].properties & TW_OP_COMMUTES))
        return tw_emit_binary(cursor, opcode, right, left);
    if (tw_is_float(left->type)) {
        bool scales = opcode == TW_OP_MUL || opcode == TW_OP_DIV;
        return scales && constant && tw_constant_float(constant) == 1 ? left : NULL;
    }
    if (constant)
        return fold_integer_constant(cursor, opcode, type, left, right);
    if (left == right)
        return fold_same_integers(cursor, opcode, type, left);
    if ((opcode == TW_OP_LT || opcode == TW_OP_LE) && widened_bool(left) && widened_bool(right))
        return tw_emit_binary(cursor, opcode == TW_OP_LT ? TW_OP_AND : TW_OP_OR,
                              tw_emit_with_integer(cursor, TW_OP_XOR, widened_bool(left), 1), widened_bool(right));
    if (opcode == TW_OP_SUB && tw_defined_by(left, TW_OP_ADD))
        for (int side = 0; side < 2; side++)
            if (left->op->operands[side] == right)
                return left->op->operands[1 - side];
    return NULL;
}

static tw_value *fold_cast(tw_cursor *cursor, tw_type type, tw_value *operand) {
    if (tw_same_element(type, operand->type))
        return operand;
    if (!tw_defined_by(operand, TW_OP_CAST))
        return NULL;
    tw_value *source = operand->op->operands[0];
    bool first_widens = tw_element_bits(operand->type) > tw_element_bits(source->type);
    /* An 8-bit float does not survive the round trip: narrowing saturates its infinity. */
    if (tw_is_float(source->type) && tw_is_float(operand->type) && !tw_is_float8(type))
        return first_widens && tw_same_element(type, source->type) ? source : NULL;
    bool keeps_value = first_widens && (tw_is_signed(operand->type) || !tw_is_signed(source->type));
    if (keeps_value && tw_is_integer(source->type) && tw_is_integer(operand->type) && tw_is_integer(type))
        return tw_emit_convert(cursor, source, type.scalar);
    return NULL;
}

static tw_value *fold_elementwise(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *const *operands,
                                  int count, const tw_attributes *attributes) {
    if (opcode == TW_OP_COPY) /* only a back end that has placed its tiles has a use for one */
        return operands[0];
    if (opcode == TW_OP_HINT)
        return tw_uniform_constant(operands[0]) ? operands[0] : NULL;
    bool all_constant = !attributes || attributes->rounding != TW_ROUND_TO_ZERO;
    for (int index = 0; index < count; index++)
        all_constant &= operands[index]->kind == TW_VALUE_CONSTANT;
    if (all_constant && would_wrap(opcode, operands[0], operands[count - 1]))
        return NULL;
    tw_value *simpler = all_constant ? tw_evaluate(cursor->function, opcode, type, operands) : NULL;
    if (!simpler)
        simpler = narrow(cursor, opcode, type, operands, count, attributes);
    if (simpler)
        return simpler;
    switch (opcode) {
    case TW_OP_CAST: return fold_cast(cursor, type, operands[0]);
    case TW_OP_BITCAST:
        if (tw_defined_by(operands[0], TW_OP_BITCAST))
            return tw_emit_bitcast(cursor, operands[0]->op->operands[0], type);
        return tw_same_element(type, operands[0]->type) ? operands[0] : NULL;
    case TW_OP_SELECT:
        if (operands[1] == operands[2] || tw_is_integer_constant(operands[0], 1))
            return operands[1];
        return tw_is_zero(operands[0]) ? operands[2] : NULL;
    case TW_OP_CALL: return NULL;
    default: return count == 2 ? fold_binary(cursor, opcode, type, operands[0], operands[1]) : NULL;
    }
}

static tw_value *fold_transpose(tw_cursor *cursor, tw_type type, tw_value *operand, const int32_t *order) {
    int previous = -1;
    bool moves_data = false;
    for (int axis = 0; axis < type.rank; axis++) {
        if (type.shape[axis] == 1)
            continue;
        moves_data |= order[axis] < previous;
        previous = order[axis];
    }
    if (!moves_data)
        return tw_emit_reshape(cursor, operand, type);
    if (tw_defined_by(operand, TW_OP_BROADCAST))
        return tw_emit_broadcast(cursor, tw_emit_transpose(cursor, operand->op->operands[0], order), type);
    if (!tw_defined_by(operand, TW_OP_TRANSPOSE))
        return NULL;
    int32_t composed[TW_MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++)
        composed[axis] = operand->op->attributes.list[order[axis]];
    return tw_emit_transpose(cursor, operand->op->operands[0], composed);
}

static bool keeps_order(tw_type type, const tw_attributes *slice) {
    for (int axis = 0; axis < type.rank; axis++)
        if (slice->list[axis] != 1 && type.shape[axis] > 1)
            return false;
    return true;
}

tw_value *tw_fold(tw_cursor *cursor, tw_opcode opcode, tw_type type, tw_value *const *operands, int count,
                  const tw_attributes *attributes) {
    if (tw_op_table[opcode].properties & TW_OP_IS_ELEMENTWISE)
        return fold_elementwise(cursor, opcode, type, operands, count, attributes);
    if (opcode == TW_OP_IOTA)
        return type.shape[0] == 1 ? filled(cursor, type, 0) : NULL;
    bool only_moves =
        opcode == TW_OP_RESHAPE || opcode == TW_OP_TRANSPOSE || opcode == TW_OP_SLICE || opcode == TW_OP_GATHER;
    if (only_moves && tw_uniform_scalar(operands[0]))
        return tw_emit_broadcast(cursor, tw_uniform_scalar(operands[0]), type);
    switch (opcode) {
    case TW_OP_BROADCAST:
    case TW_OP_RESHAPE:
        if (tw_same_shape(type, operands[0]->type))
            return operands[0];
        return tw_defined_by(operands[0], opcode) ? tw_emit(cursor, opcode, type, operands[0]->op->operands, 1, NULL)
                                                  : NULL;
    case TW_OP_TRANSPOSE: return fold_transpose(cursor, type, operands[0], attributes->list);
    case TW_OP_SLICE:
        return tw_same_shape(type, operands[0]->type) && keeps_order(type, attributes) ? operands[0] : NULL;
    default: return NULL;
    }
}
