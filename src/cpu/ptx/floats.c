/* floats.c: PTX's arithmetic on floats. Halves are computed in f32, and what a GPU approximates is computed in full. */
#include <float.h>
#include <string.h>

#include "cpu/ptx/ptx.h"

static const struct {
    const char *name;
    int sources;
    tw_opcode opcode;
    const char *in_library; /* after "f" or "d", and before the rounding */
} instructions[] = {
    {"add", 2, TW_OP_ADD, "add"},     {"sub", 2, TW_OP_SUB, "sub"},    {"mul", 2, TW_OP_MUL, "mul"},
    {"div", 2, TW_OP_DIV_RN, "div"},  {"rcp", 1, TW_OP_DIV_RN, "rcp"}, {"sqrt", 1, TW_OP_SQRT_RN, "sqrt"},
    {"fma", 3, TW_OP_FMA, "fma"},     {"mad", 3, TW_OP_FMA, "fma"},    {"rsqrt", 1, TW_OP_RSQRT, NULL},
    {"min", 2, TW_OP_MIN, NULL},      {"max", 2, TW_OP_MAX, NULL},     {"neg", 1, TW_OP_NEG, NULL},
    {"abs", 1, TW_OP_ABS, NULL},      {"sin", 1, TW_OP_SIN, NULL},     {"cos", 1, TW_OP_COS, NULL},
    {"ex2", 1, TW_OP_EXP2, NULL},     {"lg2", 1, TW_OP_LOG2, NULL},    {"tanh", 1, TW_OP_TANH, NULL},
    {"copysign", 2, TW_OP_COPY, NULL}};

tw_value *tw_ptx_call(tw_ptx_reader *self, const char *name, tw_scalar result, tw_value *const *operands, int count) {
    tw_cursor *cursor = self->cursor;
    tw_value *spread[3];
    tw_type shaped = operands[0]->type;
    for (int index = 1; index < count; index++)
        shaped = tw_common_shape(cursor, shaped, operands[index]->type);
    for (int index = 0; index < count; index++)
        spread[index] = tw_emit_broadcast(cursor, operands[index], shaped);
    return tw_emit(cursor, TW_OP_CALL, tw_with_scalar(shaped, result), spread, count,
                   &(tw_attributes){.text = tw_intern(cursor->function, name)});
}

static tw_value *bits_of(tw_cursor *cursor, tw_value *value) {
    return tw_ptx_resize(cursor, value, tw_element_bits(value->type));
}

/* `magnitude`, which is not negative, with the top bit of `bits` for its sign. */
static tw_value *with_sign(tw_cursor *cursor, tw_value *magnitude, tw_value *bits) {
    tw_value *sign =
        tw_emit_with_integer(cursor, TW_OP_AND, bits, tw_element_bits(bits->type) == 64 ? INT64_MIN : INT32_MIN);
    return tw_ptx_as(cursor, tw_emit_binary(cursor, TW_OP_OR, bits_of(cursor, magnitude), sign),
                     magnitude->type.scalar);
}

static tw_value *flush_below(tw_cursor *cursor, tw_value *value, double smallest) {
    tw_value *is_tiny = tw_emit_with_float(cursor, TW_OP_LT, tw_emit_unary(cursor, TW_OP_ABS, value), smallest);
    tw_value *zero = tw_float_constant(cursor->function, value->type.scalar, 0);
    return tw_ptx_select(cursor, is_tiny, with_sign(cursor, zero, bits_of(cursor, value)), value);
}

tw_value *tw_ptx_flush_subnormal(tw_cursor *cursor, tw_value *value) {
    tw_scalar scalar = value->type.scalar;
    if (scalar == TW_F64)
        return flush_below(cursor, value, DBL_MIN);
    tw_value *wide = flush_below(cursor, tw_emit_convert(cursor, value, TW_F32), scalar == TW_F16 ? 0x1p-14 : FLT_MIN);
    return tw_emit_convert(cursor, wide, scalar);
}

tw_value *tw_ptx_clamp(tw_cursor *cursor, tw_value *value, bool saturates, bool is_relu) {
    tw_value *zero = tw_float_constant(cursor->function, value->type.scalar, 0);
    if (saturates) /* a NaN becomes 0 */
        return tw_ptx_select(cursor, tw_emit_binary(cursor, TW_OP_LT, zero, value),
                             tw_emit_with_float(cursor, TW_OP_MIN, value, 1), zero);
    return is_relu ? tw_ptx_select(cursor, tw_emit_binary(cursor, TW_OP_LE, value, zero), zero, value) : value;
}

static tw_value *extremum(tw_cursor *cursor, tw_opcode opcode, tw_value *const *x, bool keeps_nan, bool mixes_signs) {
    opcode = !keeps_nan ? opcode : opcode == TW_OP_MIN ? TW_OP_MIN_NAN : TW_OP_MAX_NAN;
    if (!mixes_signs)
        return tw_emit_binary(cursor, opcode, x[0], x[1]);
    tw_value *magnitude =
        tw_emit_binary(cursor, opcode, tw_emit_unary(cursor, TW_OP_ABS, x[0]), tw_emit_unary(cursor, TW_OP_ABS, x[1]));
    return with_sign(cursor, magnitude,
                     tw_emit_binary(cursor, TW_OP_XOR, bits_of(cursor, x[0]), bits_of(cursor, x[1])));
}

static tw_value *round_directed(tw_ptx_reader *self, int found, const char *rounding, tw_value *const *x) {
    bool is_double = x[0]->type.scalar == TW_F64;
    const char *name =
        instructions[found].opcode == TW_OP_FMA
            ? tw_format(self->arena, "fma%s_%s", is_double ? "" : "f", rounding)
            : tw_format(self->arena, "%c%s_%s", is_double ? 'd' : 'f', instructions[found].in_library, rounding);
    return tw_ptx_call(self, name, x[0]->type.scalar, x, instructions[found].sources);
}

static tw_value *round_to_nearest(tw_cursor *cursor, int found, bool stays_apart, tw_value *const *x) {
    tw_opcode opcode = instructions[found].opcode;
    tw_scalar scalar = x[0]->type.scalar;
    if (opcode == TW_OP_COPY)
        return with_sign(cursor, tw_emit_unary(cursor, TW_OP_ABS, x[1]), bits_of(cursor, x[0]));
    if (opcode == TW_OP_MUL && stays_apart) /* nothing can fuse this with a later addition */
        return tw_emit_ternary(cursor, TW_OP_FMA, x[0], x[1], tw_float_constant(cursor->function, scalar, -0.0));
    if (opcode == TW_OP_DIV_RN && instructions[found].sources == 1)
        return tw_emit_binary(cursor, opcode, tw_float_constant(cursor->function, scalar, 1), x[0]);
    return instructions[found].sources == 1   ? tw_emit_unary(cursor, opcode, x[0])
           : instructions[found].sources == 2 ? tw_emit_binary(cursor, opcode, x[0], x[1])
                                              : tw_emit_ternary(cursor, opcode, x[0], x[1], x[2]);
}

bool tw_ptx_float_instruction(tw_ptx_reader *self, tw_ptx_type type) {
    tw_cursor *cursor = self->cursor;
    int found = 0;
    while (found < TW_COUNT(instructions) && strcmp(instructions[found].name, self->name) != 0)
        found++;
    if (found == TW_COUNT(instructions))
        return false;
    tw_opcode opcode = instructions[found].opcode;
    bool is_extremum = opcode == TW_OP_MIN || opcode == TW_OP_MAX;
    bool keeps_nan = is_extremum && tw_ptx_take(self, "NaN");
    bool mixes_signs = is_extremum && tw_ptx_take(self, "xorsign") && tw_ptx_take(self, "abs");
    bool flushes = tw_ptx_take(self, "ftz"), saturates = tw_ptx_take(self, "sat"), is_relu = tw_ptx_take(self, "relu");
    bool is_exact = tw_ptx_take_one_of(self, (const char *[]){"rn", "approx", "full", NULL}) == 0;
    int direction = instructions[found].in_library && type.bits >= 32
                        ? tw_ptx_take_one_of(self, (const char *[]){"rz", "rm", "rp", NULL})
                        : -1;
    tw_ptx_expect_operands(self, 1 + instructions[found].sources);
    tw_value *results[2], *x[3] = {0};
    for (int lane = 0; lane < type.lanes; lane++) {
        for (int index = 0; index < instructions[found].sources; index++) {
            tw_value *source = tw_ptx_read(self, 1 + index, type, lane);
            source = flushes ? tw_ptx_flush_subnormal(cursor, source) : source;
            x[index] = type.bits < 32 ? tw_emit_convert(cursor, source, TW_F32) : source;
        }
        TW_CHECK(self->arena, x[0]);
        tw_value *result = is_extremum ? extremum(cursor, opcode, x, keeps_nan, mixes_signs)
                           : direction < 0
                               ? round_to_nearest(cursor, found, is_exact && type.bits >= 32, x)
                               : round_directed(self, found, (const char *[]){"rz", "rd", "ru"}[direction], x);
        result = tw_emit_convert(cursor, tw_ptx_clamp(cursor, result, saturates, is_relu), type.scalar);
        results[lane] = flushes ? tw_ptx_flush_subnormal(cursor, result) : result;
    }
    tw_ptx_write(self, type, results);
    return true;
}
