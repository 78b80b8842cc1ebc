/* arithmetic.c: promotion, and the elementwise operations of the language.
 *
 * The IR's arithmetic is narrower than the language's. What it lacks (sums of masks, 8-bit floats, functions of 16-bit
 * floats) is computed here in a wider type and converted back, so that no back end meets it.
 */
#include <string.h>

#include "builder/state.h"
#include "builder/walker.h"

typedef enum family {
    ARITHMETIC, /* literals take the other operand's type */
    DIVISION,   /* likewise, but 16-bit floats become f32 and signedness must agree */
    BITWISE,
    COMPARISON, /* literals keep their own type */
    EXTREMUM,   /* likewise, and bf16 becomes f32 */
    FUNCTION,   /* of floats */
    OTHER
} family;

typedef struct operation {
    const char *name;
    tw_opcode opcode;
    int operand_count;
    family family;
} operation;

static const operation operations[] = {
    {"add", TW_OP_ADD, 2, ARITHMETIC},
    {"sub", TW_OP_SUB, 2, ARITHMETIC},
    {"mul", TW_OP_MUL, 2, ARITHMETIC},
    {"truediv", TW_OP_DIV, 2, DIVISION},
    {"intdiv", TW_OP_DIV, 2, DIVISION},
    {"rem", TW_OP_REM, 2, DIVISION},
    {"div_rn", TW_OP_DIV_RN, 2, DIVISION},
    {"and", TW_OP_AND, 2, BITWISE},
    {"or", TW_OP_OR, 2, BITWISE},
    {"xor", TW_OP_XOR, 2, BITWISE},
    {"shl", TW_OP_SHL, 2, BITWISE},
    {"shr", TW_OP_SHR, 2, BITWISE},
    {"mulhi", TW_OP_MULHI, 2, BITWISE},
    {"eq", TW_OP_EQ, 2, COMPARISON},
    {"ne", TW_OP_NE, 2, COMPARISON},
    {"lt", TW_OP_LT, 2, COMPARISON},
    {"le", TW_OP_LE, 2, COMPARISON},
    {"gt", TW_OP_LT, 2, COMPARISON},
    {"ge", TW_OP_LE, 2, COMPARISON},
    {"min", TW_OP_MIN, 2, EXTREMUM},
    {"max", TW_OP_MAX, 2, EXTREMUM},
    {"min_nan", TW_OP_MIN_NAN, 2, EXTREMUM},
    {"max_nan", TW_OP_MAX_NAN, 2, EXTREMUM},
    {"exp", TW_OP_EXP, 1, FUNCTION},
    {"exp2", TW_OP_EXP2, 1, FUNCTION},
    {"log", TW_OP_LOG, 1, FUNCTION},
    {"log2", TW_OP_LOG2, 1, FUNCTION},
    {"sin", TW_OP_SIN, 1, FUNCTION},
    {"cos", TW_OP_COS, 1, FUNCTION},
    {"tanh", TW_OP_TANH, 1, FUNCTION},
    {"erf", TW_OP_ERF, 1, FUNCTION},
    {"sqrt", TW_OP_SQRT, 1, FUNCTION},
    {"sqrt_rn", TW_OP_SQRT_RN, 1, FUNCTION},
    {"rsqrt", TW_OP_RSQRT, 1, FUNCTION},
    {"floor", TW_OP_FLOOR, 1, FUNCTION},
    {"ceil", TW_OP_CEIL, 1, FUNCTION},
    {"neg", TW_OP_NEG, 1, OTHER},
    {"abs", TW_OP_ABS, 1, OTHER},
    {"not", TW_OP_XOR, 1, OTHER},
    {"fma", TW_OP_FMA, 3, OTHER},
    {"select", TW_OP_SELECT, 3, OTHER},
};

static bool is_named(const operation *operation, const char *name) {
    return !strcmp(operation->name, name);
}

static _Noreturn void refuse_types(tw_builder *builder, const operation *operation, tw_type left, tw_type right) {
    if (operation->operand_count == 1)
        TW_REFUSE(builder, "%s cannot be applied to %s", operation->name, tw_describe(builder, left));
    TW_REFUSE(builder, "invalid operands of type %s and %s for %s", tw_describe(builder, left),
              tw_describe(builder, right), operation->name);
}

tw_scalar tw_promote_integers(tw_type first, tw_type second) {
    if (tw_element_bits(first) != tw_element_bits(second))
        return tw_element_bits(first) > tw_element_bits(second) ? first.scalar : second.scalar;
    return tw_is_signed(first) ? second.scalar : first.scalar;
}

tw_scalar tw_promote(tw_scalar first, tw_scalar second) {
    static const tw_scalar dominant[] = {TW_F64, TW_F32, TW_F16};
    for (int index = 0; index < TW_COUNT(dominant); index++)
        if (first == dominant[index] || second == dominant[index])
            return dominant[index];
    if (first == second)
        return first;
    if (first == TW_BF16 || second == TW_BF16)
        return TW_F32;
    tw_type left = tw_scalar_type(first), right = tw_scalar_type(second);
    if (tw_is_float8(left) || tw_is_float8(right))
        return tw_is_float8(left) && tw_is_float8(right) ? TW_F16 : (tw_scalar)TW_SCALAR_COUNT;
    return tw_promote_integers(left, right);
}

static tw_scalar promote(tw_builder *builder, const operation *operation, tw_type left, tw_type right) {
    tw_scalar scalar = tw_promote(left.scalar, right.scalar);
    if (tw_is_pointer(left) || tw_is_pointer(right) || (int)scalar == TW_SCALAR_COUNT)
        refuse_types(builder, operation, left, right);
    if (operation->family == DIVISION && !tw_is_float(tw_scalar_type(scalar)) &&
        tw_is_signed(left) != tw_is_signed(right))
        TW_REFUSE(builder,
                  "Cannot use /, //, or %% with %s and %s because they have different signedness; cast them to the "
                  "same signedness",
                  tw_describe(builder, left), tw_describe(builder, right));
    return scalar;
}

static int kind_order(tw_type type) {
    return tw_is_float(type) ? 2 : !tw_is_bool(type);
}

static void check_literal_fits(tw_builder *builder, const tw_value *literal, tw_type type) {
    if (!tw_is_integer(type))
        return;
    int64_t value = (int64_t)literal->bits;
    bool is_negative = tw_is_signed(literal->type) && value < 0;
    if (is_negative && !tw_is_signed(type))
        TW_REFUSE(builder, "Cannot perform a binary operation between an unsigned tensor and a negative scalar. "
                           "Perform an explicit cast on one of them.");
    uint64_t largest = UINT64_MAX >> (64 - tw_element_bits(type) + tw_is_signed(type));
    if ((is_negative ? ~literal->bits : literal->bits) > largest)
        TW_REFUSE(builder, "Scalar %s%llu is out of range for type %s", is_negative ? "-" : "",
                  (unsigned long long)(is_negative ? -literal->bits : literal->bits), tw_scalar_name(type.scalar));
}

/* Bring two operands to one element type. */
static void unify(tw_builder *builder, const operation *operation, tw_value **pair) {
    bool literals_adapt = operation->family != COMPARISON && operation->family != EXTREMUM;
    int adapting = -1;
    for (int side = 0; side < 2; side++) {
        const tw_value *other = pair[1 - side];
        if (literals_adapt && tw_adapts(pair[side]) && !tw_adapts(other) && !tw_is_pointer(other->type) &&
            kind_order(pair[side]->type) <= kind_order(other->type))
            adapting = side;
    }
    tw_scalar scalar =
        adapting >= 0 ? pair[1 - adapting]->type.scalar : promote(builder, operation, pair[0]->type, pair[1]->type);
    if (operation->family == DIVISION && (scalar == TW_F16 || scalar == TW_BF16))
        scalar = TW_F32;
    if (operation->family == EXTREMUM && (pair[0]->type.scalar == TW_BF16 || pair[1]->type.scalar == TW_BF16))
        scalar = scalar == TW_F64 ? TW_F64 : TW_F32;
    if (adapting >= 0)
        check_literal_fits(builder, pair[adapting], tw_scalar_type(scalar));
    for (int side = 0; side < 2; side++)
        pair[side] = tw_coerce(builder, pair[side], tw_scalar_type(scalar));
}

/* Apply `opcode` in the type `wide`, and return to the operands' own type. */
static tw_value *apply_as(tw_builder *builder, tw_opcode opcode, tw_scalar wide, tw_value **operands, int count) {
    tw_cursor *cursor = &builder->cursor;
    tw_scalar scalar = operands[0]->type.scalar;
    for (int index = 0; index < count; index++)
        operands[index] = tw_emit_convert(cursor, operands[index], wide);
    tw_broadcast_together(builder, operands, count);
    tw_value *result = count == 1   ? tw_emit_unary(cursor, opcode, operands[0])
                       : count == 2 ? tw_emit_binary(cursor, opcode, operands[0], operands[1])
                                    : tw_emit_ternary(cursor, opcode, operands[0], operands[1], operands[2]);
    if (tw_is_bool(result->type))
        return result;
    if (scalar == TW_BOOL) /* a one-bit integer, which wraps */
        result = tw_emit_with_integer(cursor, TW_OP_AND, result, 1);
    return tw_emit_convert(cursor, result, scalar);
}

static tw_value *apply(tw_builder *builder, tw_opcode opcode, tw_value **operands, int count) {
    tw_type type = operands[0]->type;
    bool takes_bools =
        opcode == TW_OP_AND || opcode == TW_OP_OR || opcode == TW_OP_XOR || opcode == TW_OP_EQ || opcode == TW_OP_NE;
    tw_scalar wide = tw_is_float8(type) ? TW_F32 : tw_is_bool(type) && !takes_bools ? TW_U8 : type.scalar;
    return apply_as(builder, opcode, wide, operands, count);
}

static tw_value *move_pointer(tw_builder *builder, const operation *operation, tw_value *pointer, tw_value *amount) {
    amount = tw_settle(builder, amount);
    if (tw_is_float(amount->type) || tw_is_pointer(amount->type))
        refuse_types(builder, operation, pointer->type, amount->type);
    bool is_narrow = tw_element_bits(amount->type) < 32 || amount->type.scalar == TW_I32;
    amount = tw_emit_convert(&builder->cursor, amount, is_narrow ? TW_I32 : TW_I64);
    if (operation->opcode == TW_OP_SUB)
        amount = tw_emit_unary(&builder->cursor, TW_OP_NEG, amount);
    tw_value *pair[2] = {pointer, amount};
    tw_broadcast_together(builder, pair, 2);
    return tw_emit_binary(&builder->cursor, TW_OP_OFFSET, pair[0], pair[1]);
}

/* Operations on masks that the IR spells as logic, where analyses can read them. */
static tw_opcode as_logic(tw_opcode opcode) {
    switch (opcode) {
    case TW_OP_ADD:
    case TW_OP_SUB: return TW_OP_XOR;
    case TW_OP_MUL:
    case TW_OP_MIN: return TW_OP_AND;
    case TW_OP_MAX: return TW_OP_OR;
    default: return opcode;
    }
}

static tw_value *build_binary(tw_builder *builder, const operation *operation, tw_value *left, tw_value *right) {
    tw_opcode opcode = operation->opcode;
    if (tw_is_pointer(left->type) && (opcode == TW_OP_ADD || opcode == TW_OP_SUB))
        return move_pointer(builder, operation, left, right);
    if (tw_is_pointer(right->type) && opcode == TW_OP_ADD)
        return move_pointer(builder, operation, right, left);
    bool is_swapped = is_named(operation, "gt") || is_named(operation, "ge");
    tw_value *pair[2] = {is_swapped ? right : left, is_swapped ? left : right};
    if (operation->family == COMPARISON && tw_is_pointer(left->type) && tw_is_pointer(right->type))
        for (int side = 0; side < 2; side++)
            pair[side] = tw_cast_value(builder, pair[side], tw_scalar_type(TW_U64));
    unify(builder, operation, pair);
    tw_type type = pair[0]->type;
    if (tw_is_float(type) && (operation->family == BITWISE || is_named(operation, "intdiv")))
        refuse_types(builder, operation, left->type, right->type);
    if (opcode == TW_OP_MULHI && tw_element_bits(type) < 32)
        refuse_types(builder, operation, left->type, right->type);
    if (!tw_is_float(type) && (is_named(operation, "truediv") || opcode == TW_OP_DIV_RN))
        for (int side = 0; side < 2; side++)
            pair[side] = tw_emit_convert(&builder->cursor, pair[side], TW_F32);
    if (!tw_is_float(type) && (opcode == TW_OP_MIN_NAN || opcode == TW_OP_MAX_NAN))
        opcode = opcode == TW_OP_MIN_NAN ? TW_OP_MIN : TW_OP_MAX;
    if (opcode == TW_OP_SHR && tw_is_integer(type)) {
        bool keeps_sign = tw_is_signed((left->kind == TW_VALUE_LITERAL ? right : left)->type);
        return apply_as(builder, opcode, tw_integer_scalar(tw_element_bits(type), keeps_sign), pair, 2);
    }
    return apply(builder, tw_is_bool(type) ? as_logic(opcode) : opcode, pair, 2);
}

static tw_value *build_unary(tw_builder *builder, const operation *operation, tw_value *operand) {
    tw_cursor *cursor = &builder->cursor;
    tw_type type = operand->type;
    bool is_inversion = operation->opcode == TW_OP_XOR;
    if (tw_is_pointer(type) || (is_inversion && tw_is_float(type)))
        refuse_types(builder, operation, type, type);
    if (is_inversion)
        return tw_emit_with_integer(cursor, TW_OP_XOR, operand, -1);
    if (operation->family == FUNCTION) {
        if (!tw_is_float(type))
            TW_REFUSE(builder, "%s needs a floating-point operand, not %s", operation->name,
                      tw_describe(builder, type));
        return apply_as(builder, operation->opcode, type.scalar == TW_F64 ? TW_F64 : TW_F32, &operand, 1);
    }
    if (operation->opcode == TW_OP_ABS && tw_is_float8(type)) {
        tw_value *bits = tw_emit_bitcast(cursor, operand, tw_scalar_type(TW_U8));
        return tw_emit_bitcast(cursor, tw_emit_with_integer(cursor, TW_OP_AND, bits, 0x7f), type);
    }
    if (operation->opcode == TW_OP_ABS && !tw_is_float(type) && !tw_is_signed(type))
        return operand;
    return apply(builder, operation->opcode, &operand, 1);
}

static tw_value *build_select(tw_builder *builder, const operation *operation, tw_value *const *operands) {
    tw_value *values[3] = {tw_coerce(builder, operands[0], tw_scalar_type(TW_BOOL)), operands[1], operands[2]};
    if (!tw_is_pointer(values[1]->type) || !tw_same_element(values[1]->type, values[2]->type))
        unify(builder, operation, values + 1);
    tw_broadcast_together(builder, values, 3);
    return tw_emit_ternary(&builder->cursor, TW_OP_SELECT, values[0], values[1], values[2]);
}

static tw_value *build_fused(tw_builder *builder, const operation *operation, tw_value *const *operands) {
    tw_value **values = tw_settle_all(builder, operands, 3);
    tw_type type = tw_scalar_type(promote(builder, operation, values[0]->type, values[1]->type));
    type = tw_scalar_type(promote(builder, operation, type, values[2]->type));
    if (!tw_is_float(type))
        refuse_types(builder, operation, values[0]->type, values[1]->type);
    for (int index = 0; index < 3; index++)
        values[index] = tw_coerce(builder, operands[index], type);
    return apply(builder, TW_OP_FMA, values, 3);
}

static tw_value *build_elementwise(tw_builder *builder, const char *name, tw_value *const *operands, int count) {
    const operation *operation = operations;
    while (!name || !is_named(operation, name))
        if (++operation == operations + TW_COUNT(operations))
            TW_REFUSE(builder, "unknown elementwise operation '%s'", name ? name : "");
    if (count != operation->operand_count)
        TW_REFUSE(builder, "%s takes %d operands, not %d", name, operation->operand_count, count);
    for (int index = 0; index < count; index++)
        if (!operands[index])
            TW_REFUSE(builder, "an operand of %s is missing", name);
    if (count == 1)
        return build_unary(builder, operation, tw_settle(builder, operands[0]));
    if (count == 2)
        return build_binary(builder, operation, operands[0], operands[1]);
    return (operation->opcode == TW_OP_SELECT ? build_select : build_fused)(builder, operation, operands);
}

tw_value *tw_build_elementwise(tw_builder *builder, const char *name, tw_value *const *operands, int count) {
    TW_ENTER(builder, NULL);
    return build_elementwise(builder, name, operands, count);
}
