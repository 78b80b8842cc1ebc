/* integers.c: PTX's instructions on integers, bits and predicates. */
#include <string.h>

#include "cpu/ptx/ptx.h"

static tw_value *with(tw_cursor *cursor, tw_opcode opcode, tw_value *left, int64_t number) {
    return tw_emit_with_integer(cursor, opcode, left, number);
}

static tw_value *word(tw_ptx_reader *self, int operand) {
    return tw_ptx_read(self, operand, tw_ptx_plain(TW_U32), 0);
}

static tw_value *inverted(tw_cursor *cursor, tw_value *value) {
    return with(cursor, TW_OP_XOR, value, tw_is_bool(value->type) ? 1 : -1);
}

/* `count` is a u32. Past the width, every bit has been shifted out. */
static tw_value *shifted(tw_cursor *cursor, tw_opcode opcode, tw_value *value, tw_value *count) {
    int last = tw_element_bits(value->type) - 1;
    tw_value *amount = tw_emit_convert(cursor, with(cursor, TW_OP_MIN, count, last), value->type.scalar);
    tw_value *result = tw_emit_binary(cursor, opcode, value, amount);
    if (opcode == TW_OP_SHR && tw_is_signed(value->type))
        return result;
    return tw_ptx_select(cursor, with(cursor, TW_OP_LE, count, last), result,
                         tw_integer_constant(cursor->function, value->type.scalar, 0));
}

static tw_value *low_mask(tw_cursor *cursor, tw_scalar scalar, tw_value *count) {
    return inverted(cursor, shifted(cursor, TW_OP_SHL, tw_integer_constant(cursor->function, scalar, -1), count));
}

/* The bits of `ones` where `mask` is set, and of `zeros` elsewhere. */
static tw_value *blend(tw_cursor *cursor, tw_value *mask, tw_value *ones, tw_value *zeros) {
    return tw_emit_binary(cursor, TW_OP_OR, tw_emit_binary(cursor, TW_OP_AND, mask, ones),
                          tw_emit_binary(cursor, TW_OP_AND, inverted(cursor, mask), zeros));
}

static tw_value *multiply(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    enum { LOW, HIGH, WIDE };
    tw_cursor *cursor = self->cursor;
    int half = tw_ptx_take_one_of(self, (const char *[]){"lo", "hi", "wide", NULL}), bits = type->bits;
    bool is_signed = tw_is_signed(x[0]->type);
    if (half < 0 || (half == WIDE && bits == 64))
        tw_ptx_refuse(self, "it needs .lo, .hi, or below 64 bits .wide");
    if (half == LOW)
        return tw_emit_binary(cursor, TW_OP_MUL, x[0], x[1]);
    if (bits == 64)
        return is_signed ? tw_ptx_call(self, "mul64hi", TW_I64, x, 2) : tw_emit_binary(cursor, TW_OP_MULHI, x[0], x[1]);
    tw_scalar wide = tw_integer_scalar(2 * bits, is_signed);
    tw_value *product =
        tw_emit_binary(cursor, TW_OP_MUL, tw_emit_convert(cursor, x[0], wide), tw_emit_convert(cursor, x[1], wide));
    if (half == HIGH)
        return tw_emit_convert(cursor, with(cursor, TW_OP_SHR, product, bits), type->scalar);
    *type = tw_ptx_plain(wide);
    return product;
}

static tw_value *mul(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    tw_value *product = multiply(self, type, x);
    return self->operand_count == 3 ? product
                                    : tw_emit_binary(self->cursor, TW_OP_ADD, product, tw_ptx_read(self, 3, *type, 0));
}

static tw_value *invert(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    if (!strcmp(self->name, "not"))
        return inverted(self->cursor, x[0]);
    return tw_emit_convert(self->cursor, with(self->cursor, TW_OP_EQ, x[0], 0), type->scalar);
}

static tw_value *shift(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    (void)type;
    return shifted(self->cursor, strcmp(self->name, "shl") ? TW_OP_SHR : TW_OP_SHL, x[0], word(self, 2));
}

static tw_value *funnel_shift(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    tw_cursor *cursor = self->cursor;
    int side = tw_ptx_take_one_of(self, (const char *[]){"r", "l", NULL});
    int wraps = tw_ptx_take_one_of(self, (const char *[]){"clamp", "wrap", NULL});
    if (side < 0 || wraps < 0)
        tw_ptx_refuse(self, "it needs .l or .r, and .clamp or .wrap");
    *type = tw_ptx_plain(TW_U32);
    tw_value *count = with(cursor, wraps ? TW_OP_AND : TW_OP_MIN, word(self, 3), wraps ? 31 : 32);
    tw_value *moved = shifted(cursor, side ? TW_OP_SHL : TW_OP_SHR, tw_ptx_pack(cursor, x, 2, 32), count);
    return tw_ptx_unpack(cursor, moved, side, 32, TW_U32);
}

/* The function of `x[0]` to `x[count - 1]` whose truth table this is, by Shannon's expansion on the first. */
static tw_value *from_table(tw_cursor *cursor, tw_value *const *x, int count, unsigned table) {
    if (!count)
        return tw_integer_constant(cursor->function, x[-1]->type.scalar, -(int64_t)table);
    int rows = 1 << (count - 1);
    unsigned if_set = table >> rows, if_clear = table & ((1U << rows) - 1);
    tw_value *zeros = from_table(cursor, x + 1, count - 1, if_clear);
    return if_set == if_clear ? zeros : blend(cursor, x[0], from_table(cursor, x + 1, count - 1, if_set), zeros);
}

static tw_value *logic(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    (void)type;
    const tw_value *table = tw_uniform_constant(x[3]);
    if (!table)
        tw_ptx_refuse(self, "its table must be a number");
    return from_table(self->cursor, x, 3, (unsigned)table->bits & 0xff);
}

static tw_value *permute(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    tw_cursor *cursor = self->cursor;
    tw_value *result = tw_integer_constant(cursor->function, TW_U32, 0);
    (void)x;
    *type = tw_ptx_plain(TW_U32);
    for (int64_t index = 0; index < 4; index++) {
        tw_value *selector = with(cursor, TW_OP_SHR, word(self, 3), 4 * index);
        tw_value *source = tw_ptx_select(cursor, with(cursor, TW_OP_EQ, with(cursor, TW_OP_AND, selector, 4), 0),
                                         word(self, 1), word(self, 2));
        tw_value *byte =
            tw_emit_binary(cursor, TW_OP_SHR, source, with(cursor, TW_OP_SHL, with(cursor, TW_OP_AND, selector, 3), 3));
        tw_value *signs =
            tw_emit_unary(cursor, TW_OP_NEG, with(cursor, TW_OP_AND, with(cursor, TW_OP_SHR, byte, 7), 1));
        byte = tw_ptx_select(cursor, with(cursor, TW_OP_EQ, with(cursor, TW_OP_AND, selector, 8), 0), byte, signs);
        result = tw_emit_binary(cursor, TW_OP_OR, result,
                                with(cursor, TW_OP_SHL, with(cursor, TW_OP_AND, byte, 0xff), 8 * index));
    }
    return result;
}

static tw_value *extract_field(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    tw_cursor *cursor = self->cursor;
    tw_value *start = with(cursor, TW_OP_AND, word(self, 2), 0xff),
             *length = with(cursor, TW_OP_AND, word(self, 3), 0xff);
    tw_value *field = shifted(cursor, TW_OP_SHR, x[0], start), *mask = low_mask(cursor, type->scalar, length);
    if (!tw_is_signed(x[0]->type))
        return tw_emit_binary(cursor, TW_OP_AND, field, mask);
    tw_value *sign = with(cursor, TW_OP_AND, shifted(cursor, TW_OP_SHR, field, with(cursor, TW_OP_SUB, length, 1)), 1);
    return tw_ptx_select(cursor, with(cursor, TW_OP_EQ, length, 0), mask,
                         blend(cursor, mask, field, tw_emit_unary(cursor, TW_OP_NEG, sign)));
}

static tw_value *insert_field(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    tw_cursor *cursor = self->cursor;
    tw_value *start = with(cursor, TW_OP_AND, word(self, 3), 0xff),
             *length = with(cursor, TW_OP_AND, word(self, 4), 0xff);
    return blend(cursor, shifted(cursor, TW_OP_SHL, low_mask(cursor, type->scalar, length), start),
                 shifted(cursor, TW_OP_SHL, x[0], start), x[1]);
}

/* popc, clz and brev have their names in the library too. */
static tw_value *count_bits(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    const char *name = tw_format(self->arena, "%s%s", self->name, type->bits == 64 ? "ll" : "");
    if (strcmp(self->name, "brev") != 0)
        *type = tw_ptx_plain(TW_U32);
    return tw_ptx_call(self, name, type->scalar, x, 1);
}

static tw_value *dot_bytes(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x) {
    tw_cursor *cursor = self->cursor;
    tw_scalar scalars[] = {type->scalar, tw_ptx_take_type(self).scalar};
    tw_value *sum = x[2];
    for (int index = 0; index < 4; index++) {
        tw_value *bytes[2];
        for (int side = 0; side < 2; side++) {
            tw_value *byte = tw_ptx_unpack(cursor, x[side], index, 8, scalars[side] == TW_I32 ? TW_I8 : TW_U8);
            bytes[side] = tw_emit_convert(cursor, byte, type->scalar);
        }
        sum = tw_emit_binary(cursor, TW_OP_ADD, sum, tw_emit_binary(cursor, TW_OP_MUL, bytes[0], bytes[1]));
    }
    return sum;
}

/* An instruction is one op, or else has a function, which may change the type to that of the result. */
static const struct {
    const char *name;
    int sources, fewest_bits;
    tw_opcode opcode;
    tw_value *(*translate)(tw_ptx_reader *self, tw_ptx_type *type, tw_value *const *x);
} instructions[] = {{"add", 2, 16, TW_OP_ADD, NULL}, {"sub", 2, 16, TW_OP_SUB, NULL}, {"div", 2, 16, TW_OP_DIV, NULL},
                    {"rem", 2, 16, TW_OP_REM, NULL}, {"min", 2, 16, TW_OP_MIN, NULL}, {"max", 2, 16, TW_OP_MAX, NULL},
                    {"neg", 1, 16, TW_OP_NEG, NULL}, {"abs", 1, 16, TW_OP_ABS, NULL}, {"and", 2, 1, TW_OP_AND, NULL},
                    {"or", 2, 1, TW_OP_OR, NULL},    {"xor", 2, 1, TW_OP_XOR, NULL},  {"not", 1, 1, 0, invert},
                    {"cnot", 1, 16, 0, invert},      {"mul", 2, 16, 0, mul},          {"mad", 3, 16, 0, mul},
                    {"shl", 2, 16, 0, shift},        {"shr", 2, 16, 0, shift},        {"shf", 3, 32, 0, funnel_shift},
                    {"lop3", 4, 32, 0, logic},       {"prmt", 3, 32, 0, permute},     {"bfe", 3, 32, 0, extract_field},
                    {"bfi", 4, 32, 0, insert_field}, {"popc", 1, 32, 0, count_bits},  {"clz", 1, 32, 0, count_bits},
                    {"brev", 1, 32, 0, count_bits},  {"dp4a", 3, 32, 0, dot_bytes}};

bool tw_ptx_integer_instruction(tw_ptx_reader *self, tw_ptx_type type) {
    int found = 0;
    while (found < TW_COUNT(instructions) && strcmp(instructions[found].name, self->name) != 0)
        found++;
    if (found == TW_COUNT(instructions) || type.bits < instructions[found].fewest_bits ||
        (type.lanes > 1 && instructions[found].translate))
        return false;
    int sources = instructions[found].sources;
    tw_opcode opcode = instructions[found].opcode;
    tw_ptx_expect_operands(self, 1 + sources);
    tw_value *results[2], *x[TW_PTX_MOST_OPERANDS] = {0};
    for (int lane = 0; lane < type.lanes; lane++) {
        for (int index = 0; index < sources; index++)
            x[index] = tw_ptx_read(self, 1 + index, type, lane);
        results[lane] = instructions[found].translate ? instructions[found].translate(self, &type, x)
                        : sources == 1                ? tw_emit_unary(self->cursor, opcode, x[0])
                                                      : tw_emit_binary(self->cursor, opcode, x[0], x[1]);
    }
    tw_ptx_write(self, type, results);
    return true;
}
