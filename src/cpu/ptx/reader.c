/* reader.c: PTX's statements, registers and operands, and the instructions that only move or compare. */
#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/ptx/ptx.h"
#include "support/text.h"

enum { MOST_REGISTERS = 4096 };

static const tw_ptx_type types[] = {
    {"pred", TW_BOOL, 1, 1},  {"b8", TW_U8, 8, 1},        {"b16", TW_U16, 16, 1},    {"b32", TW_U32, 32, 1},
    {"b64", TW_U64, 64, 1},   {"u8", TW_U8, 8, 1},        {"u16", TW_U16, 16, 1},    {"u32", TW_U32, 32, 1},
    {"u64", TW_U64, 64, 1},   {"s8", TW_I8, 8, 1},        {"s16", TW_I16, 16, 1},    {"s32", TW_I32, 32, 1},
    {"s64", TW_I64, 64, 1},   {"f16", TW_F16, 16, 1},     {"f16x2", TW_F16, 16, 2},  {"bf16", TW_BF16, 16, 1},
    {"f32", TW_F32, 32, 1},   {"bf16x2", TW_BF16, 16, 2}, {"f32x2", TW_F32, 32, 2},  {"f64", TW_F64, 64, 1},
    {"tf32", TW_F32, 32, 1},  {"e4m3x2", TW_F8E4, 8, 2},  {"e5m2x2", TW_F8E5, 8, 2}, {"e2m1x2", TW_U8, 4, 2},
    {"u16x2", TW_U16, 16, 2}, {"s16x2", TW_I16, 16, 2}};

void tw_ptx_refuse(const tw_ptx_reader *self, const char *format, ...) {
    tw_text reason = {.arena = self->arena};
    va_list arguments;
    va_start(arguments, format);
    tw_append_list(&reason, format, arguments);
    va_end(arguments);
    tw_fail(self->arena, TW_ERROR_UNSUPPORTED, self->cursor->location,
            "the inline PTX `%.*s` cannot run on the CPU: %s. Run this kernel on a GPU, or give it another path "
            "unless `tl.target_info.is_cuda()`",
            (int)tw_min((int64_t)strcspn(self->statement, ";\n"), 200), self->statement, reason.data);
}

/* ---- Bits ---- */

tw_value *tw_ptx_resize(tw_cursor *cursor, tw_value *value, int bits) {
    if (!tw_is_bool(value->type))
        value = tw_ptx_as(cursor, value, tw_integer_scalar(tw_element_bits(value->type), false));
    return tw_emit_convert(cursor, value, bits == 1 ? TW_BOOL : tw_integer_scalar((int)tw_max(bits, 8), false));
}

tw_value *tw_ptx_pack(tw_cursor *cursor, tw_value *const *parts, int count, int bits) {
    tw_value *whole = tw_ptx_resize(cursor, parts[0], count * bits);
    for (int index = 1; index < count; index++) {
        tw_value *part = tw_ptx_resize(cursor, parts[index], count * bits);
        whole = tw_emit_binary(cursor, TW_OP_OR, whole,
                               tw_emit_with_integer(cursor, TW_OP_SHL, part, (int64_t)index * bits));
    }
    return whole;
}

tw_value *tw_ptx_unpack(tw_cursor *cursor, tw_value *whole, int index, int bits, tw_scalar scalar) {
    if (index)
        whole = tw_emit_with_integer(cursor, TW_OP_SHR, tw_ptx_resize(cursor, whole, bits == 32 ? 64 : 32),
                                     (int64_t)index * bits);
    tw_value *part = tw_ptx_resize(cursor, whole, bits);
    return tw_ptx_as(cursor, bits == 4 ? tw_emit_with_integer(cursor, TW_OP_AND, part, 15) : part, scalar);
}

/* ---- Registers and operands ---- */

void tw_ptx_declare(tw_ptx_reader *self, const char *name, int bits, tw_value *value_or_null) {
    tw_value *value = value_or_null ? value_or_null : tw_integer_constant(self->cursor->function, TW_U8, 0);
    TW_PUSH(self->arena, self->registers,
            (tw_ptx_register){name, bits, self->scope, tw_ptx_resize(self->cursor, value, bits)});
}

static tw_ptx_register *find_register(const tw_ptx_reader *self, const char *name) {
    for (int index = self->registers.count - 1; index >= 0; index--)
        if (!strcmp(self->registers.items[index].name, name))
            return &self->registers.items[index];
    tw_ptx_refuse(self, "`%s` is neither an operand nor a declared register", name);
}

static double read_decimal(const char *text, char **end) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double number = plain ? strtod_l(text, end, plain) : strtod(text, end);
    if (plain)
        freelocale(plain);
    return number;
}

static tw_value *read_number(const tw_ptx_reader *self, const char *text, tw_scalar wanted) {
    tw_function *function = self->cursor->function;
    bool is_negative = *text == '-', wants_float = tw_is_float(tw_scalar_type(wanted));
    const char *digits = text + is_negative;
    int prefix = digits[0] == '0' ? tolower((unsigned char)digits[1]) : 0;
    char *end = NULL;
    tw_value *number = NULL;
    if (prefix == 'f' || prefix == 'd') {
        tw_scalar scalar = prefix == 'f' ? TW_F32 : TW_F64;
        double value = tw_decode_float(scalar, strtoull(digits + 2, &end, 16));
        number = tw_float_constant(function, wants_float ? wanted : scalar, is_negative ? -value : value);
    } else if (prefix != 'x' && strpbrk(digits, ".eE")) {
        number = tw_float_constant(function, wants_float ? wanted : TW_F32, read_decimal(text, &end));
    } else {
        uint64_t bits = prefix == 'b' ? strtoull(digits + 2, &end, 2) : strtoull(digits, &end, 0);
        end += *end == 'U';
        number = tw_constant(function, tw_scalar_type(TW_U64), is_negative ? -bits : bits);
        if (wants_float && bits)
            tw_ptx_refuse(self, "`%s` is an integer, where a float is needed", text);
    }
    if (*end)
        tw_ptx_refuse(self, "`%s` is not a number", text);
    return number;
}

tw_value *tw_ptx_read_part(tw_ptx_reader *self, const char *text, tw_scalar wanted) {
    if (isdigit((unsigned char)text[*text == '-']))
        return read_number(self, text, wanted);
    if (*text != '!')
        return find_register(self, text)->value;
    return tw_emit_with_integer(self->cursor, TW_OP_EQ, find_register(self, text + 1)->value, 0);
}

/* The bits of each part of an operand that has several. */
static int part_bits(const tw_ptx_reader *self, const tw_ptx_operand *operand, tw_ptx_type type) {
    int bits = type.bits * type.lanes / operand->count;
    if (bits < 8 || !tw_is_power_of_two(operand->count))
        tw_ptx_refuse(self, "a .%s does not have %d parts", type.name, operand->count);
    return bits;
}

tw_value *tw_ptx_read(tw_ptx_reader *self, int operand, tw_ptx_type type, int lane) {
    const tw_ptx_operand *given = &self->operands[operand];
    tw_value *parts[TW_PTX_MOST_PARTS] = {0};
    TW_CHECK(self->arena, operand < self->operand_count && given->count);
    for (int index = 0; index < given->count; index++)
        parts[index] =
            tw_ptx_read_part(self, given->parts[index], given->count * type.lanes == 1 ? type.scalar : TW_U64);
    tw_value *whole =
        given->count == 1 ? parts[0] : tw_ptx_pack(self->cursor, parts, given->count, part_bits(self, given, type));
    return tw_ptx_unpack(self->cursor, whole, lane, type.bits, type.scalar);
}

void tw_ptx_assign(tw_ptx_reader *self, const char *name, tw_value *value) {
    if (!strcmp(name, "_"))
        return;
    tw_ptx_register *target = find_register(self, name);
    if (tw_is_signed(value->type) && target->bits > tw_element_bits(value->type))
        value = tw_emit_convert(self->cursor, value, tw_integer_scalar(target->bits, true));
    value = tw_ptx_resize(self->cursor, value, target->bits);
    target->value = self->guard ? tw_ptx_select(self->cursor, self->guard, value, target->value) : value;
}

void tw_ptx_write(tw_ptx_reader *self, tw_ptx_type type, tw_value *const *lanes) {
    const tw_ptx_operand *target = &self->operands[0];
    tw_value *whole = type.lanes == 1 ? lanes[0] : tw_ptx_pack(self->cursor, lanes, type.lanes, type.bits);
    if (target->count == 1) {
        tw_ptx_assign(self, target->parts[0], whole);
        return;
    }
    int bits = part_bits(self, target, type);
    for (int index = 0; index < target->count; index++)
        tw_ptx_assign(self, target->parts[index],
                      tw_ptx_unpack(self->cursor, whole, index, bits, tw_integer_scalar(bits, false)));
}

void tw_ptx_expect_operands(const tw_ptx_reader *self, int count) {
    if (self->operand_count != count)
        tw_ptx_refuse(self, "it takes %d operands", count);
}

/* ---- Modifiers ---- */

bool tw_ptx_take(tw_ptx_reader *self, const char *modifier) {
    for (int index = 0; index < self->modifier_count; index++)
        if (self->modifiers[index] && !strcmp(self->modifiers[index], modifier)) {
            self->modifiers[index] = NULL;
            return true;
        }
    return false;
}

int tw_ptx_take_one_of(tw_ptx_reader *self, const char *const *names) {
    for (int index = 0; names[index]; index++)
        if (tw_ptx_take(self, names[index]))
            return index;
    return -1;
}

void tw_ptx_expect_modifiers_taken(const tw_ptx_reader *self) {
    for (int index = 0; index < self->modifier_count; index++)
        if (self->modifiers[index])
            tw_ptx_refuse(self, "there is no translation of .%s here", self->modifiers[index]);
}

tw_ptx_type tw_ptx_take_type(tw_ptx_reader *self) {
    for (int index = 0; index < self->modifier_count; index++)
        for (int type = 0; self->modifiers[index] && type < TW_COUNT(types); type++)
            if (!strcmp(self->modifiers[index], types[type].name)) {
                self->modifiers[index] = NULL;
                return types[type];
            }
    tw_ptx_refuse(self, "only arithmetic, conversions and bit operations on numbers are translated");
}

/* ---- Moves and comparisons ---- */

/* `test` counts the names in set_predicates: six orders, four for unsigned integers, and six that a NaN passes. */
static tw_value *compare(tw_cursor *cursor, int test, tw_value *a, tw_value *b) {
    enum { EQ, NE, LT, LE, GT, GE, NUM = 16, IS_NAN, UNORDERED = 10, UNSIGNED = 6 };
    tw_value *has_nan = tw_emit_binary(cursor, TW_OP_OR, tw_emit_binary(cursor, TW_OP_NE, a, a),
                                       tw_emit_binary(cursor, TW_OP_NE, b, b));
    if (test >= NUM)
        return tw_emit_with_integer(cursor, TW_OP_EQ, has_nan, test == IS_NAN);
    int order = test >= UNORDERED ? test - UNORDERED : test >= UNSIGNED ? test - UNSIGNED + LT : test;
    static const tw_opcode opcodes[] = {TW_OP_EQ, TW_OP_NE, TW_OP_LT, TW_OP_LE, TW_OP_LT, TW_OP_LE};
    tw_value *holds = tw_emit_binary(cursor, opcodes[order], order >= GT ? b : a, order >= GT ? a : b);
    if (!tw_is_float(a->type))
        return holds;
    return tw_ptx_select(cursor, has_nan, tw_integer_constant(cursor->function, TW_BOOL, test >= UNORDERED), holds);
}

static void set_predicates(tw_ptx_reader *self, tw_ptx_type type) {
    static const char *const tests[] = {"eq",  "ne",  "lt",  "le",  "gt",  "ge",  "lo",  "ls",  "hi", "hs",
                                        "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan", NULL};
    static const tw_opcode combiners[] = {TW_OP_AND, TW_OP_OR, TW_OP_XOR};
    tw_cursor *cursor = self->cursor;
    int test = tw_ptx_take_one_of(self, tests);
    int combiner = tw_ptx_take_one_of(self, (const char *[]){"and", "or", "xor", NULL});
    tw_ptx_expect_operands(self, 3 + (combiner >= 0));
    if (test < 0 || self->operands[0].count > 2)
        tw_ptx_refuse(self, "it needs a comparison, and sets one predicate or two");
    tw_value *results[2] = {0};
    for (int index = 0; index < self->operands[0].count; index++) {
        int lane = index % type.lanes;
        results[index] = compare(cursor, test, tw_ptx_read(self, 1, type, lane), tw_ptx_read(self, 2, type, lane));
        if (index != lane)
            results[index] = tw_emit_with_integer(cursor, TW_OP_EQ, results[index], 0);
        if (combiner >= 0)
            results[index] = tw_emit_binary(cursor, combiners[combiner], results[index],
                                            tw_ptx_read(self, 3, tw_ptx_plain(TW_BOOL), 0));
    }
    for (int index = 0; index < self->operands[0].count; index++)
        tw_ptx_assign(self, self->operands[0].parts[index], results[index]);
}

static void run_instruction(tw_ptx_reader *self) {
    if (!strcmp(self->name, "ld") || !strcmp(self->name, "st")) {
        tw_ptx_access_memory(self);
        return;
    }
    for (int index = 0; index < self->operand_count; index++)
        if (self->operands[index].is_address)
            tw_ptx_refuse(self, "it accesses memory, and only ld and st are translated");
    if (!strcmp(self->name, "bar") && tw_ptx_take(self, "warp") && tw_ptx_take(self, "sync")) {
        tw_ptx_expect_operands(self, 1); /* the lanes run in lockstep, so it only keeps accesses in order */
        tw_emit_op(self->cursor, TW_OP_BARRIER, NULL, 0, NULL);
        return;
    }
    if (!strcmp(self->name, "cvt")) {
        tw_ptx_convert(self);
        return;
    }
    tw_ptx_type type = tw_ptx_take_type(self);
    bool moves = !strcmp(self->name, "mov");
    if (type.lanes > 1 && type.bits < 16)
        tw_ptx_refuse(self, "only cvt takes a .%s", type.name);
    if (moves || !strcmp(self->name, "selp")) {
        tw_ptx_expect_operands(self, moves ? 2 : 4);
        type = type.lanes == 1 ? type : tw_ptx_plain(tw_integer_scalar(type.bits * type.lanes, false));
        tw_value *value = tw_ptx_read(self, 1, type, 0);
        if (!moves)
            value = tw_ptx_select(self->cursor, tw_ptx_read(self, 3, tw_ptx_plain(TW_BOOL), 0), value,
                                  tw_ptx_read(self, 2, type, 0));
        tw_ptx_write(self, type, &value);
    } else if (!strcmp(self->name, "setp") && type.bits > 1) {
        set_predicates(self, type);
    } else if (!(tw_is_float(tw_scalar_type(type.scalar)) ? tw_ptx_float_instruction
                                                          : tw_ptx_integer_instruction)(self, type)) {
        tw_ptx_refuse(self, "there is no translation of %s on .%s", self->name, type.name);
    }
}

/* ---- Text ---- */

static void skip_space(tw_ptx_reader *self) {
    for (;;) {
        self->at += strspn(self->at, " \t\r\n");
        const char *end = strncmp(self->at, "/*", 2) ? NULL : strstr(self->at + 2, "*/");
        if (end)
            self->at = end + 2;
        else if (!strncmp(self->at, "//", 2))
            self->at += strcspn(self->at, "\n");
        else
            return;
    }
}

static bool accept(tw_ptx_reader *self, char mark) {
    skip_space(self);
    bool is_there = *self->at == mark;
    self->at += is_there;
    return is_there;
}

static void expect(tw_ptx_reader *self, char mark) {
    if (!accept(self, mark))
        tw_ptx_refuse(self, "expected `%c`", mark);
}

/* A name or a number, with any sign or `!`. */
static const char *read_word(tw_ptx_reader *self) {
    skip_space(self);
    const char *start = self->at, *end = start + (*start == '-' || *start == '!');
    bool is_decimal = isdigit((unsigned char)*end) && !strchr("xXfFdD", end[1] ? end[1] : 'x');
    if (!strncmp(end, "${", 2) && strchr(end, '}')) {
        self->at = strchr(end, '}') + 1;
        return tw_format(self->arena, "%.*s$%ld", (int)(end - start), start, strtol(end + 2, NULL, 10));
    }
    while (isalnum((unsigned char)*end) || (*end && strchr("_$%.:", *end)) ||
           (is_decimal && (*end == '-' || *end == '+') && tolower((unsigned char)end[-1]) == 'e'))
        end++;
    if (end == start)
        tw_ptx_refuse(self, "expected a register or a number");
    self->at = end;
    return tw_copy_string(self->arena, start, (size_t)(end - start));
}

/* Split a word such as `add.rn.f32` at its dots. Returns the part before the first. */
static const char *read_modifiers(tw_ptx_reader *self) {
    const char *word = read_word(self);
    for (const char *dot = strchr(word, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (self->modifier_count == TW_PTX_MOST_WORDS)
            tw_ptx_refuse(self, "it has too many modifiers");
        self->modifiers[self->modifier_count++] = tw_copy_string(self->arena, dot + 1, strcspn(dot + 1, "."));
    }
    return tw_copy_string(self->arena, word, strcspn(word, "."));
}

static void read_declaration(tw_ptx_reader *self) {
    for (skip_space(self); *self->at == '.'; skip_space(self))
        read_modifiers(self);
    tw_ptx_type type = tw_ptx_take_type(self);
    do {
        const char *name = read_word(self);
        bool is_family = accept(self, '<');
        long count = is_family ? strtol(read_word(self), NULL, 10) : 1;
        if (count > MOST_REGISTERS - self->registers.count)
            tw_ptx_refuse(self, "there are more than %d registers", MOST_REGISTERS);
        for (int index = 0; index < count; index++)
            tw_ptx_declare(self, is_family ? tw_format(self->arena, "%s%d", name, index) : name, type.bits * type.lanes,
                           NULL);
        if (is_family)
            expect(self, '>');
    } while (accept(self, ','));
}

static void read_address(tw_ptx_reader *self, tw_ptx_operand *operand) {
    operand->parts[operand->count++] = read_word(self);
    if (accept(self, '+'))
        operand->parts[operand->count++] = read_word(self);
    expect(self, ']');
}

static void read_operands(tw_ptx_reader *self) {
    skip_space(self);
    for (bool has_more = *self->at != ';'; has_more; has_more = accept(self, ',')) {
        if (self->operand_count == TW_PTX_MOST_OPERANDS)
            tw_ptx_refuse(self, "it has too many operands");
        tw_ptx_operand *operand = &self->operands[self->operand_count++];
        *operand = (tw_ptx_operand){.is_address = accept(self, '[')};
        if (operand->is_address) {
            read_address(self, operand);
            continue;
        }
        bool is_braced = accept(self, '{');
        do
            operand->parts[operand->count++] = read_word(self);
        while (operand->count < TW_PTX_MOST_PARTS && accept(self, is_braced ? ',' : '|'));
        if (is_braced)
            expect(self, '}');
    }
}

static void read_statement(tw_ptx_reader *self) {
    self->modifier_count = self->operand_count = 0;
    self->guard =
        accept(self, '@') ? tw_ptx_resize(self->cursor, tw_ptx_read_part(self, read_word(self), TW_BOOL), 1) : NULL;
    self->name = read_modifiers(self);
    if (!*self->name && tw_ptx_take(self, "reg")) {
        read_declaration(self);
    } else {
        if (strchr(self->name, ':') || !strcmp(self->name, "bra"))
            tw_ptx_refuse(self, "branches are not translated");
        read_operands(self);
        run_instruction(self);
    }
    tw_ptx_expect_modifiers_taken(self);
    expect(self, ';');
}

void tw_ptx_run(tw_ptx_reader *self) {
    for (skip_space(self); *self->at; skip_space(self)) {
        self->statement = self->at;
        if (accept(self, '{')) {
            self->scope++;
        } else if (self->scope && accept(self, '}')) {
            while (self->registers.count && self->registers.items[self->registers.count - 1].scope == self->scope)
                self->registers.count--;
            self->scope--;
        } else if (!accept(self, ';')) {
            read_statement(self);
        }
    }
}
