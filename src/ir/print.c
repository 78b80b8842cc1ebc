/* print.c: a kernel as IR text, which parse.c reads back exactly.
 *
 * Values are numbered in the order printed, so equal kernels give equal text whatever their history. People dump
 * broken IR to find out what broke it, so nothing here assumes that the kernel would verify.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ir/syntax.h"
#include "ir/view.h"
#include "support/text.h"

typedef struct printer {
    const tw_function *function;
    bool with_locations;
    tw_arena arena;
    tw_text text;
    const char **names; /* by value id */
    int next_number;
    const char *file; /* of the last position printed */
} printer;

static bool is_plain_name(const char *name) {
    if (!*name || tw_is_digit(*name))
        return false;
    while (tw_is_name_character(*name))
        name++;
    return !*name;
}

/* The fewest digits that read back as `value`, an f32 unless `is_double`. */
static void print_decimal(printer *p, double value, bool is_double) {
    char digits[48];
    for (int precision = 1; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        double back = strtod(digits, NULL);
        bool is_exact = is_double ? back == value : tw_encode_float(TW_F32, back) == tw_encode_float(TW_F32, value);
        if (is_exact && (fabs(value) >= 1e9 || !strchr(digits, '+')))
            break;
    }
    /* The host's locale may spell the decimal point in any way. */
    size_t whole = strspn(digits, "-0123456789");
    const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
    tw_append(&p->text, "%.*s%s%s", (int)whole, digits, *rest == 'e' ? "" : ".", *rest ? rest : "0");
}

static void print_float(printer *p, tw_scalar scalar, uint64_t bits) {
    double value = tw_decode_float(scalar, bits);
    if (isnan(value) && bits == tw_float_format_of(scalar).nan)
        tw_append(&p->text, "nan");
    else if (isnan(value) || tw_encode_float(scalar, value) != bits)
        tw_append(&p->text, "0x%" PRIx64, bits);
    else if (isinf(value))
        tw_append(&p->text, value < 0 ? "-inf" : "inf");
    else
        print_decimal(p, value, scalar == TW_F64);
}

static void print_constant(printer *p, const tw_value *constant) {
    tw_type type = constant->type;
    if (tw_is_bool(type)) {
        tw_append(&p->text, constant->bits ? "true" : "false");
        return;
    }
    tw_append(&p->text, "%s ", tw_type_name(&p->arena, type));
    if (tw_is_pointer(type))
        tw_append(&p->text, "0x%" PRIx64, constant->bits);
    else if (tw_is_float(type))
        print_float(p, type.scalar, constant->bits);
    else if (tw_is_signed(type))
        tw_append(&p->text, "%" PRId64, tw_constant_integer(constant));
    else
        tw_append(&p->text, "%" PRIu64, constant->bits);
}

static void print_use(printer *p, const tw_value *value) {
    if (!value)
        tw_append(&p->text, "<null>");
    else if (value->kind == TW_VALUE_CONSTANT)
        print_constant(p, value);
    else if (value->kind == TW_VALUE_LITERAL)
        tw_append(&p->text, "<literal>");
    else if (value->id < p->function->value_count && p->names[value->id])
        tw_append(&p->text, "%%%s", p->names[value->id]);
    else
        tw_append(&p->text, "<undefined %d>", value->id);
}

static void print_definition(printer *p, const tw_value *value, const char *name_or_null) {
    p->names[value->id] = name_or_null ? name_or_null : tw_format(&p->arena, "%d", p->next_number++);
    print_use(p, value);
}

static void print_type(printer *p, const tw_value *value) {
    tw_append(&p->text, "%s", tw_type_name(&p->arena, value->type));
    if (!value->place)
        return;
    bool is_shared = tw_is_shared(value);
    const uint32_t *images = is_shared ? value->place->offsets.image : value->place->layout.thread;
    int count = is_shared ? TW_INDEX_BITS : TW_THREAD_BITS;
    while (count > 0 && !images[count - 1])
        count--;
    tw_append(&p->text, " in %s[", is_shared ? "shared" : "threads");
    for (int i = 0; i < count; i++)
        tw_append(&p->text, "%s%" PRIu32, i ? " " : "", images[i]);
    tw_append(&p->text, "]");
}

static void print_argument(printer *p, const tw_value *value, const char *name_or_null) {
    print_definition(p, value, name_or_null);
    tw_append(&p->text, ": ");
    print_type(p, value);
}

static bool is_constant_of(const tw_value *value, tw_scalar scalar) {
    return value && value->kind == TW_VALUE_CONSTANT && tw_is_scalar(value->type, scalar);
}

static bool is_default(const tw_value *value, tw_scalar scalar, int64_t number) {
    return is_constant_of(value, scalar) && tw_constant_integer(value) == number;
}

/* An axis fixes the types of its operands, so their constants go bare. */
static void print_axis_operand(printer *p, const char *label, const tw_value *value, tw_scalar scalar) {
    tw_append(&p->text, "%s=", label);
    if (is_constant_of(value, scalar))
        tw_append(&p->text, "%" PRId64, tw_constant_integer(value));
    else
        print_use(p, value);
}

static bool has_view_operands(const tw_op *op) {
    return tw_is_view_op(op) && op->operand_count >= TW_VIEW_AXES && op->operands[TW_VIEW_VALUE] &&
           op->operand_count == TW_VIEW_AXES + 3 * op->operands[TW_VIEW_VALUE]->type.rank;
}

static void print_view_operands(printer *p, const tw_op *op) {
    tw_view view = tw_view_of(op);
    tw_append(&p->text, " ");
    print_use(p, view.base);
    for (int axis = 0; axis < view.type.rank; axis++) {
        print_axis_operand(p, "[stride", view.stride[axis], TW_I64);
        if (!is_default(view.begin[axis], TW_I32, 0))
            print_axis_operand(p, " begin", view.begin[axis], TW_I32);
        if (!is_default(view.end[axis], TW_I32, view.type.shape[axis]))
            print_axis_operand(p, " end", view.end[axis], TW_I32);
        tw_append(&p->text, "]");
    }
    tw_append(&p->text, ", ");
    print_use(p, view.value);
    for (int i = 0; i < TW_VIEW_OPTION_COUNT; i++) {
        const tw_view_option *option = &tw_view_options[i];
        if (is_default(op->operands[option->operand], option->scalar, option->value))
            continue;
        tw_append(&p->text, " %s=", tw_view_option_name(op, option));
        print_use(p, op->operands[option->operand]);
    }
}

/* Whether the op would puzzle a reader if this attribute were left to its default. */
static bool is_always_printed(tw_opcode opcode, int attribute) {
    switch (opcode) {
    case TW_OP_PROGRAM_ID:
    case TW_OP_PROGRAM_COUNT:
    case TW_OP_CONCATENATE:
    case TW_OP_GATHER:
    case TW_OP_REDUCE:
    case TW_OP_SCAN: return attribute == TW_ATTRIBUTE_axis;
    case TW_OP_ATOMIC:
    case TW_OP_VIEW_ATOMIC: return attribute == TW_ATTRIBUTE_atomic;
    case TW_OP_REMOTE: return attribute == TW_ATTRIBUTE_service;
    case TW_OP_MMA: return attribute == TW_ATTRIBUTE_unit;
    case TW_OP_MMA_WAIT: return attribute == TW_ATTRIBUTE_pending;
    case TW_OP_FENCE: return attribute == TW_ATTRIBUTE_fence;
    case TW_OP_PING_PONG: return attribute == TW_ATTRIBUTE_turn;
    case TW_OP_HINT: return attribute == TW_ATTRIBUTE_hint;
    default: return false;
    }
}

static void print_list(printer *p, const tw_op *op) {
    int count = TW_MAX_RANK;
    while (count > 0 && op->attributes.list[count - 1] == 0)
        count--;
    if (op->opcode == TW_OP_TRANSPOSE && op->result_count == 1)
        count = (int)tw_max(count, op->results[0]->type.rank);
    if (tw_is_bound(op))
        count = (int)tw_max(count, 1);
    if (count == 0)
        return;
    tw_append(&p->text, " %s=[", tw_list_name(op->opcode));
    for (int i = 0; i < count; i++)
        tw_append(&p->text, "%s%d", i ? ", " : "", op->attributes.list[i]);
    tw_append(&p->text, "]");
}

static void print_attributes(printer *p, const tw_op *op) {
    for (int attribute = 0; attribute < TW_ATTRIBUTE_COUNT; attribute++) {
        int32_t value = tw_get_attribute(&op->attributes, attribute);
        if (value == 0 && !is_always_printed(op->opcode, attribute))
            continue;
        tw_attribute_syntax syntax = tw_attribute_syntax_of(attribute);
        tw_append(&p->text, " %s", syntax.name);
        if (value >= 0 && value < syntax.choice_count)
            tw_append(&p->text, "=%s", syntax.choices[value]);
        else if (!syntax.is_flag || value != 1)
            tw_append(&p->text, "=%d", value);
    }
    print_list(p, op);
    if (op->attributes.constraints) {
        tw_append(&p->text, " constraints=");
        tw_append_quoted(&p->text, op->attributes.constraints);
    }
}

static void print_location(printer *p, tw_location location) {
    if (!location.file) {
        tw_append(&p->text, " at unknown");
        return;
    }
    tw_append(&p->text, " at ");
    if (!p->file || strcmp(p->file, location.file) != 0) {
        tw_append_quoted(&p->text, location.file);
        tw_append(&p->text, ":");
    }
    p->file = location.file;
    tw_append(&p->text, "%d:%d", location.line, location.column);
}

/* The parser supplies a yield of nothing by itself. */
static bool is_implied(const printer *p, const tw_op *op) {
    return op && op->opcode == TW_OP_YIELD && op->operand_count == 0 && !op->next && !p->with_locations;
}

static void print_op(printer *p, const tw_op *op, int depth);

static void print_block(printer *p, const tw_region *region, int depth) {
    tw_append(&p->text, " {\n");
    TW_EACH_OP (op, region)
        if (!is_implied(p, op))
            print_op(p, op, depth + 1);
    tw_append(&p->text, "%*s}", 2 * depth, "");
}

static void print_region(printer *p, const tw_region *region, int depth) {
    for (int i = 0; i < region->arguments.count; i++) {
        tw_append(&p->text, i ? ", " : " (");
        print_argument(p, region->arguments.items[i], NULL);
    }
    if (region->arguments.count)
        tw_append(&p->text, ")");
    print_block(p, region, depth);
}

static void print_op(printer *p, const tw_op *op, int depth) {
    tw_append(&p->text, "%*s", 2 * depth, "");
    for (int i = 0; i < op->result_count; i++) {
        print_definition(p, op->results[i], NULL);
        tw_append(&p->text, i + 1 < op->result_count ? ", " : " = ");
    }
    tw_append(&p->text, "%s", tw_op_table[op->opcode].name);
    if (op->attributes.text) {
        tw_append(&p->text, " ");
        tw_append_quoted(&p->text, op->attributes.text);
    }
    if (has_view_operands(op)) {
        print_view_operands(p, op);
    } else {
        for (int i = 0; i < op->operand_count; i++) {
            tw_append(&p->text, i ? ", " : " ");
            print_use(p, op->operands[i]);
        }
    }
    print_attributes(p, op);
    for (int i = 0; i < op->result_count; i++) {
        tw_append(&p->text, i ? ", " : " : ");
        print_type(p, op->results[i]);
    }
    if (p->with_locations)
        print_location(p, op->location);
    int region_count = tw_op_table[op->opcode].region_count;
    if (region_count > 0)
        print_region(p, op->regions[0], depth);
    if (region_count > 1 && !is_implied(p, op->regions[1]->first)) {
        tw_append(&p->text, " %s", tw_second_region_name(op->opcode));
        print_region(p, op->regions[1], depth);
    }
    tw_append(&p->text, "\n");
}

static void print_parameter(printer *p, int index) {
    const tw_parameter *parameters = p->function->parameters.items;
    const char *name = parameters[index].name;
    bool is_usable = is_plain_name(name);
    for (int i = 0; i < index && is_usable; i++)
        is_usable = strcmp(parameters[i].name, name) != 0;
    print_argument(p, p->function->body->arguments.items[index], is_usable ? name : NULL);
    if (!is_usable) {
        tw_append(&p->text, " name=");
        tw_append_quoted(&p->text, name);
    }
    tw_promise promise = parameters[index].promise;
    if (promise.divisor_log2)
        tw_append(&p->text, " divisor=%" PRIu64, UINT64_C(1) << tw_min(promise.divisor_log2, 63));
    if (promise.is_non_negative)
        tw_append(&p->text, " non_negative");
    if (promise.is_one)
        tw_append(&p->text, " one");
}

static void print_function(void *data) {
    printer *p = data;
    const tw_function *function = p->function;
    p->names = TW_NEW(&p->arena, const char *, function->value_count);
    tw_append(&p->text, "tilewright %d\n\nkernel @", TW_TEXT_VERSION);
    if (is_plain_name(function->name))
        tw_append(&p->text, "%s", function->name);
    else
        tw_append_quoted(&p->text, function->name);
    tw_append(&p->text, "(");
    int count = function->parameters.count;
    bool one_to_a_line = count > 4;
    for (int i = 0; i < count; i++) {
        tw_append(&p->text, "%s%s", i ? "," : "", one_to_a_line ? "\n    " : i ? " " : "");
        print_parameter(p, i);
    }
    tw_append(&p->text, one_to_a_line ? "\n)" : ")");
    if (function->warps)
        tw_append(&p->text, " warps=%d", function->warps);
    print_block(p, function->body, 0);
    tw_append(&p->text, "\n");
}

char *tw_function_print(const tw_function *function, bool with_locations) {
    printer p = {.function = function, .with_locations = with_locations};
    p.text.arena = &p.arena;
    char *text = tw_protect(&p.arena, NULL, print_function, &p) ? strdup(p.text.data) : NULL;
    tw_arena_free(&p.arena);
    return text;
}
