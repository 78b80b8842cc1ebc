/* arithmetic.c: each elementwise op as a C expression, on scalars or on vectors. */
#include <string.h>

#include "cpu/emit/writer.h"
#include "cpu/library.h"

typedef struct expression {
    tw_writer *writer;
    const tw_op *op;
    const char *const *operands;
    int lanes;
    tw_scalar from, to; /* the carriers of the first operand and of the result */
} expression;

static bool is_float(tw_scalar carrier) {
    return tw_is_float(tw_scalar_type(carrier));
}

static bool is_signed(tw_scalar carrier) {
    return tw_is_signed(tw_scalar_type(carrier));
}

static tw_scalar signed_like(tw_scalar carrier) {
    return tw_integer_scalar(8 * tw_scalar_bytes(carrier), true);
}

/* ---- Conversions ---- */

/* The x86 instruction that changes the width of every lane, or NULL. gcc does these in halves, or lane by lane. */
static const char *resizing_instruction(tw_writer *writer, tw_scalar from, tw_scalar to, int lanes) {
    static const char letters[] = "bwdq";
    tw_isa isa = writer->options->isa;
    int source = tw_scalar_bytes(from), target = tw_scalar_bytes(to);
    if (isa < TW_ISA_AVX2 || source == target || tw_min(source, target) * lanes < 16 ||
        tw_max(source, target) * lanes > tw_vector_bytes(isa))
        return NULL;
    if (is_float(from) || is_float(to))
        return is_float(from) && is_float(to) ? (to == TW_F64 ? "vcvtps2pd" : "vcvtpd2ps") : NULL;
    if (source < target)
        return TW_TEXT(writer, "vpmov%cx%c%c", is_signed(from) ? 's' : 'z', letters[tw_log2(source)],
                       letters[tw_log2(target)]);
    return isa >= TW_ISA_AVX512 ? TW_TEXT(writer, "vpmov%c%c", letters[tw_log2(source)], letters[tw_log2(target)])
                                : NULL;
}

static const char *convert(tw_writer *writer, const char *value, tw_scalar from, tw_scalar to, int lanes) {
    if (from == to)
        return value;
    const char *type = tw_c_type(writer, to, lanes), *instruction = resizing_instruction(writer, from, to, lanes);
    if (lanes == 1)
        return TW_TEXT(writer, "(%s)%s", type, value);
    if (instruction)
        return TW_TEXT(writer, "UNARY(%s, \"%s\", %s)", type, instruction, value);
    int source = tw_scalar_bytes(from), target = tw_scalar_bytes(to);
    tw_scalar between = from;
    if (is_float(from) != is_float(to) && tw_min(source, target) < 4)
        between = TW_I32;
    else if (target > 2 * source || source > 2 * target)
        between = tw_integer_scalar(target > source ? 16 * source : 4 * source, is_signed(from));
    if (between != from)
        return convert(writer, convert(writer, value, from, between, lanes), between, to, lanes);
    return TW_TEXT(writer, "__builtin_convertvector(%s, %s)", value, type);
}

/* A helper applied to the operands and then to `rest`. A scalar is splatted to the narrowest vector first. */
static const char *call_helper(const expression *e, const char *name, tw_scalar carrier, const char *rest) {
    int lanes = e->lanes > 1 ? e->lanes : 16 / tw_scalar_bytes(carrier);
    tw_text text = {.arena = e->writer->arena};
    tw_append(&text, "%s(", tw_helper(e->writer, name, carrier, lanes));
    for (int index = 0; index < e->op->operand_count; index++)
        tw_append(&text, "%s%s", index ? ", " : "",
                  e->lanes > 1 ? e->operands[index] : tw_splat(e->writer, e->from, lanes, e->operands[index]));
    tw_append(&text, "%s)%s", rest, e->lanes > 1 ? "" : "[0]");
    return text.data;
}

static const char *cast(const expression *e) {
    tw_type from = e->op->operands[0]->type, to = e->op->results[0]->type;
    if (tw_is_bool(from))
        return convert(e->writer, TW_TEXT(e->writer, "(%s & 1)", e->operands[0]), TW_I32, e->to, e->lanes);
    if (from.scalar == TW_BF16 && e->lanes == 1)
        return TW_TEXT(e->writer, "AS(f32, (u32)%s << 16)", e->operands[0]);
    if (from.scalar != e->from)
        return call_helper(e, TW_TEXT(e->writer, "from_%s", tw_scalar_name(from.scalar)), TW_F32, "");
    if (to.scalar != e->to)
        return call_helper(e, TW_TEXT(e->writer, "to_%s", tw_scalar_name(to.scalar)), TW_F32, "");
    return convert(e->writer, e->operands[0], e->from, e->to, e->lanes);
}

/* ---- Operators ---- */

const char *tw_select(tw_writer *writer, tw_scalar carrier, int lanes, const char *mask, const char *taken,
                      const char *otherwise) {
    if (lanes == 1)
        return TW_TEXT(writer, "%s ? %s : %s", mask, taken, otherwise);
    return TW_TEXT(writer, "%s(%s, %s, %s)", tw_helper(writer, "blend", carrier, lanes),
                   convert(writer, mask, TW_I32, signed_like(carrier), lanes), taken, otherwise);
}

static const char *infix(const expression *e, const char *symbol) {
    return TW_TEXT(e->writer, "%s %s %s", e->operands[0], symbol, e->operands[1]);
}

static const char *compare(const expression *e, const char *symbol) {
    if (e->lanes == 1)
        return TW_TEXT(e->writer, "-(%s)", infix(e, symbol));
    tw_scalar width = signed_like(e->from);
    const char *mask = TW_TEXT(e->writer, "(%s)(%s)", tw_c_type(e->writer, width, e->lanes), infix(e, symbol));
    return convert(e->writer, mask, width, TW_I32, e->lanes);
}

static const char *divide_integers(const expression *e) {
    const char *left = e->operands[0], *right = e->operands[1], *quotient;
    bool wants_quotient = e->op->opcode == TW_OP_DIV;
    const tw_value *divisor = tw_uniform_constant(e->op->operands[1]);
    int bytes = tw_scalar_bytes(e->from);
    if (divisor && tw_constant_integer(divisor) > 0 &&
        (bytes < 8 || e->lanes == 1 || tw_is_power_of_two((int64_t)divisor->bits)))
        return TW_TEXT(e->writer, "%s %c %s", left, wants_quotient ? '/' : '%',
                       tw_literal(e->writer, e->from, divisor->bits));
    if (e->lanes > 1)
        quotient = call_helper(
            e, tw_uniform_scalar(e->op->operands[1]) && (e->from == TW_I32 || bytes == 8) ? "div_by" : "div", e->from,
            "");
    else if (is_signed(e->from))
        quotient = TW_TEXT(e->writer, "(%s == 0 || %s == -1 ? -%s : %s)", right, right, left, infix(e, "/"));
    else
        quotient = TW_TEXT(e->writer, "(%s ? %s : 0)", right, infix(e, "/"));
    return wants_quotient ? quotient : TW_TEXT(e->writer, "%s - %s * %s", left, quotient, right);
}

static const char *extremum(const expression *e) {
    if (e->lanes > 1 || is_float(e->from))
        return call_helper(e, tw_op_table[e->op->opcode].name, e->from, "");
    return tw_select(e->writer, e->from, 1, infix(e, e->op->opcode == TW_OP_MIN ? "<" : ">"), e->operands[0],
                     e->operands[1]);
}

/* ---- Functions ---- */

static const char *library_function(const expression *e, const char *name) {
    tw_text text = {.arena = e->writer->arena};
    tw_append(&text, "((%s (*)(", tw_scalar_name(e->to));
    for (int index = 0; index < e->op->operand_count; index++)
        tw_append(&text, "%s%s", index ? ", " : "", tw_scalar_name(tw_carrier(e->op->operands[index]->type)));
    int index = tw_library_index(name);
    TW_CHECK(e->writer->arena, index >= 0);
    tw_append(&text, "))context->library[%d /* %s */])", index, name);
    return text.data;
}

/* One call for each lane. */
static const char *call_library(const expression *e, const char *name) {
    tw_text call = {.arena = e->writer->arena};
    tw_append(&call, "%s(", library_function(e, name));
    for (int index = 0; index < e->op->operand_count; index++)
        tw_append(&call, "%s%s%s", index ? ", " : "", e->operands[index], e->lanes > 1 ? "[l]" : "");
    tw_append(&call, ")");
    if (e->lanes == 1)
        return call.data;
    return TW_TEXT(e->writer, "EACH_LANE(%s, %d, %s)", tw_c_type(e->writer, e->to, e->lanes), e->lanes, call.data);
}

static const char *transcendental(const expression *e) {
    const char *name = tw_op_table[e->op->opcode].name;
    if (e->from == TW_F64 && e->op->opcode != TW_OP_EXP && e->op->opcode != TW_OP_LOG)
        return call_library(e, name);
    if (e->op->opcode != TW_OP_SIN && e->op->opcode != TW_OP_COS)
        return call_helper(e, name, e->from, "");
    const char *far = library_function(e, TW_TEXT(e->writer, "%sf", name));
    return call_helper(e, "sine", TW_F32, TW_TEXT(e->writer, ", %d, %s", e->op->opcode == TW_OP_COS, far));
}

static const char *call(const expression *e, const char *name) {
    const char *helper = tw_library_helper(name);
    if (!helper)
        return call_library(e, name);
    if (!strcmp(helper, "tan"))
        return call_helper(e, "sine", TW_F32, TW_TEXT(e->writer, ", -1, %s", library_function(e, name)));
    bool has_far_cases = !strcmp(helper, "pow") || !strcmp(helper, "fmod"); /* which it leaves to the library */
    return call_helper(e, helper, e->from, has_far_cases ? TW_TEXT(e->writer, ", %s", library_function(e, name)) : "");
}

const char *tw_expression(tw_writer *writer, const tw_op *op, const char *const *operands, int lanes) {
    tw_type first = op->operands[0]->type;
    const expression *e =
        &(expression){writer, op, operands, lanes, tw_carrier(first), tw_carrier(op->results[0]->type)};
    switch (op->opcode) {
    case TW_OP_ADD: return infix(e, "+");
    case TW_OP_SUB: return infix(e, "-");
    case TW_OP_MUL: return infix(e, "*");
    case TW_OP_AND: return infix(e, "&");
    case TW_OP_OR: return infix(e, "|");
    case TW_OP_XOR: return infix(e, "^");
    case TW_OP_DIV:
    case TW_OP_DIV_RN: return is_float(e->from) ? infix(e, "/") : divide_integers(e);
    case TW_OP_REM: return is_float(e->from) ? call(e, e->from == TW_F32 ? "fmodf" : "fmod") : divide_integers(e);
    case TW_OP_SHL:
    case TW_OP_SHR:
        return TW_TEXT(writer, "%s %s (%s & %d)", operands[0], op->opcode == TW_OP_SHL ? "<<" : ">>", operands[1],
                       tw_element_bits(first) - 1);
    case TW_OP_NEG: return TW_TEXT(writer, "-%s", operands[0]);
    case TW_OP_MIN:
    case TW_OP_MAX: return extremum(e);
    case TW_OP_EQ: return compare(e, "==");
    case TW_OP_NE: return compare(e, "!=");
    case TW_OP_LT: return compare(e, "<");
    case TW_OP_LE: return compare(e, "<=");
    case TW_OP_SELECT: return tw_select(writer, e->to, lanes, operands[0], operands[1], operands[2]);
    case TW_OP_CAST: return cast(e);
    case TW_OP_BITCAST:
        return TW_TEXT(writer, lanes > 1 ? "(%s)%s" : "AS(%s, %s)", tw_c_type(writer, e->to, lanes), operands[0]);
    case TW_OP_OFFSET:
        return TW_TEXT(writer, "%s + (%s)%s * %d", operands[0], tw_c_type(writer, TW_U64, lanes),
                       convert(writer, operands[1], op->operands[1]->type.scalar, TW_I64, lanes),
                       tw_element_bytes(tw_pointee_type(first)));
    case TW_OP_COPY: return operands[0];
    case TW_OP_CALL: return call(e, op->attributes.text);
    case TW_OP_EXP:
    case TW_OP_EXP2:
    case TW_OP_LOG:
    case TW_OP_LOG2:
    case TW_OP_SIN:
    case TW_OP_COS:
    case TW_OP_TANH:
    case TW_OP_ERF: return transcendental(e);
    case TW_OP_SQRT_RN: return call_helper(e, "sqrt", e->from, "");
    default: return call_helper(e, tw_op_table[op->opcode].name, e->from, "");
    }
}
