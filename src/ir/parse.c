/* parse.c: IR text to a verified kernel, by recursive descent. docs/ir.md has the grammar.
 *
 * The parser checks syntax and scope and leaves types to the verifier. It folds nothing: the kernel is what was
 * written. An op with no `at` takes its place in the text as its position, so later errors point there too.
 */
#include <limits.h>
#include <string.h>

#include "ir/scanner.h"
#include "ir/syntax.h"
#include "ir/view.h"

#define FAIL(p, location, ...) tw_fail((p)->function->arena, TW_ERROR_PROGRAM, location, __VA_ARGS__)

enum { BUCKET_COUNT = 4096 };

typedef struct binding {
    const char *name;
    tw_location location;
    tw_value *value;
    struct binding *next; /* in its bucket */
} binding;

typedef struct parser {
    tw_function *function;
    tw_scanner *in;
    binding **buckets;
    TW_LIST(binding *) visible; /* in order of definition, so each is at the head of its bucket when it is dropped */
    const char *source_file;    /* the last that an `at` named */
    int depth;
} parser;

/* ---- Names ---- */

static binding **bucket_of(parser *p, const char *name) {
    uint32_t hash = 0;
    for (; *name; name++)
        hash = hash * 31 + (unsigned char)*name;
    return &p->buckets[hash % BUCKET_COUNT];
}

static binding *look_up(parser *p, const char *name) {
    binding *found = *bucket_of(p, name);
    while (found && strcmp(found->name, name) != 0)
        found = found->next;
    return found;
}

static binding *parse_name(parser *p) {
    binding *name = TW_NEW(p->function->arena, binding, 1);
    name->location = tw_scanner_location(p->in);
    if (!tw_accept(p->in, '%'))
        tw_fail_expected(p->in, "a value, such as %x");
    name->name = tw_scan_word(p->in, "a name");
    return name;
}

static void define(parser *p, binding *name, tw_value *value) {
    const binding *earlier = look_up(p, name->name);
    if (earlier)
        FAIL(p, name->location, "%%%s is already defined, on line %d", name->name, earlier->location.line);
    binding **bucket = bucket_of(p, name->name);
    name->value = value;
    name->next = *bucket;
    *bucket = name;
    TW_PUSH(p->function->arena, p->visible, name);
}

static void leave_scope(parser *p, int outer_count) {
    while (p->visible.count > outer_count) {
        const binding *name = p->visible.items[--p->visible.count];
        *bucket_of(p, name->name) = name->next;
    }
}

/* ---- Operands ---- */

static bool at_operand(parser *p) {
    tw_scanner ahead = *p->in;
    return tw_peek(&ahead) == '%' || tw_at_type(&ahead) || tw_accept_word(&ahead, "true") ||
           tw_accept_word(&ahead, "false");
}

static tw_value *parse_operand(parser *p) {
    tw_location start = tw_scanner_location(p->in);
    if (tw_accept_word(p->in, "true"))
        return tw_integer_constant(p->function, TW_BOOL, 1);
    if (tw_accept_word(p->in, "false"))
        return tw_integer_constant(p->function, TW_BOOL, 0);
    if (tw_at_type(p->in)) {
        tw_type type = tw_scan_type(p->in);
        if (type.rank)
            FAIL(p, start, "a constant is a scalar: broadcast it to make a tile");
        return tw_constant(p->function, type, tw_scan_bits(p->in, type));
    }
    if (tw_peek(p->in) != '%')
        tw_fail_expected(p->in, "an operand, such as %x or i32 1");
    const char *name = parse_name(p)->name;
    const binding *found = look_up(p, name);
    if (!found)
        FAIL(p, start, "%%%s is not defined here", name);
    return found->value;
}

/* `label=operand`, in which a constant needs no type; `otherwise` if the label is not next. */
static tw_value *parse_axis_operand(parser *p, const char *label, tw_scalar scalar, int64_t otherwise) {
    if (!tw_accept_word(p->in, label))
        return tw_integer_constant(p->function, scalar, otherwise);
    tw_expect(p->in, '=');
    if (at_operand(p))
        return parse_operand(p);
    return tw_constant(p->function, tw_scalar_type(scalar), tw_scan_bits(p->in, tw_scalar_type(scalar)));
}

static void parse_view_operands(parser *p, tw_op *op) {
    tw_value *operands[TW_VIEW_AXES + 3 * TW_MAX_RANK] = {0};
    for (int i = 0; i < TW_VIEW_OPTION_COUNT; i++) {
        const tw_view_option *option = &tw_view_options[i];
        operands[option->operand] = tw_integer_constant(p->function, option->scalar, option->value);
    }
    operands[TW_VIEW_BASE] = parse_operand(p);
    int rank = 0;
    for (; rank < TW_MAX_RANK && tw_accept(p->in, '['); rank++) {
        tw_value **axis = &operands[TW_VIEW_AXES + 3 * rank];
        axis[0] = parse_axis_operand(p, "stride", TW_I64, 0);
        axis[1] = parse_axis_operand(p, "begin", TW_I32, 0);
        if (tw_peek(p->in) != ']')
            axis[2] = parse_axis_operand(p, "end", TW_I32, 0);
        tw_expect(p->in, ']');
    }
    tw_expect(p->in, ',');
    operands[TW_VIEW_VALUE] = parse_operand(p);
    tw_type type = operands[TW_VIEW_VALUE]->type;
    if (type.rank != rank)
        FAIL(p, op->location, "the view has %d axes, but its value has %d", rank, type.rank);
    for (int axis = 0; axis < rank; axis++)
        if (!operands[TW_VIEW_AXES + 3 * axis + 2])
            operands[TW_VIEW_AXES + 3 * axis + 2] = tw_integer_constant(p->function, TW_I32, type.shape[axis]);
    for (int i = 0; i < TW_VIEW_AXES + 3 * rank; i++)
        tw_add_operand(p->function, op, operands[i]);
}

/* ---- Attributes ---- */

static bool accept_label(parser *p, const char *label) {
    if (!tw_accept_word(p->in, label))
        return false;
    tw_expect(p->in, '=');
    return true;
}

static int32_t parse_attribute_value(parser *p, tw_attribute_syntax syntax) {
    if (syntax.is_flag)
        return 1;
    tw_expect(p->in, '=');
    if (!syntax.choices)
        return (int32_t)tw_scan_integer(p->in, INT32_MIN, INT32_MAX);
    const char *wanted = "one of";
    for (int i = 0; i < syntax.choice_count; i++) {
        if (tw_accept_word(p->in, syntax.choices[i]))
            return i;
        wanted = tw_format(p->function->arena, "%s %s", wanted, syntax.choices[i]);
    }
    tw_fail_expected(p->in, wanted);
}

static void parse_list(parser *p, int32_t *list) {
    tw_expect(p->in, '[');
    int count = 0;
    do
        list[count++] = (int32_t)tw_scan_integer(p->in, INT32_MIN, INT32_MAX);
    while (count < TW_MAX_RANK && tw_accept(p->in, ','));
    tw_expect(p->in, ']');
}

static bool accept_attribute(parser *p, tw_op *op) {
    if (!tw_is_name_character(tw_peek(p->in)))
        return false;
    for (int attribute = 0; attribute < TW_ATTRIBUTE_COUNT; attribute++) {
        tw_attribute_syntax syntax = tw_attribute_syntax_of(attribute);
        if (tw_accept_word(p->in, syntax.name)) {
            tw_set_attribute(&op->attributes, attribute, parse_attribute_value(p, syntax));
            return true;
        }
    }
    for (int i = 0; i < TW_VIEW_OPTION_COUNT && tw_is_view_op(op); i++) {
        if (accept_label(p, tw_view_option_name(op, &tw_view_options[i]))) {
            op->operands[tw_view_options[i].operand] = parse_operand(p);
            return true;
        }
    }
    if (accept_label(p, tw_list_name(op->opcode)))
        parse_list(p, op->attributes.list);
    else if (accept_label(p, "constraints"))
        op->attributes.constraints = tw_intern(p->function, tw_scan_string(p->in));
    else
        return false;
    return true;
}

static tw_location parse_position(parser *p) {
    if (tw_accept_word(p->in, "unknown"))
        return TW_NOWHERE;
    if (tw_peek(p->in) == '"' || !p->source_file) {
        p->source_file = tw_intern(p->function, tw_scan_string(p->in));
        tw_expect(p->in, ':');
    }
    tw_location location = {.file = p->source_file};
    location.line = (int)tw_scan_integer(p->in, INT_MIN, INT_MAX);
    tw_expect(p->in, ':');
    location.column = (int)tw_scan_integer(p->in, INT_MIN, INT_MAX);
    return location;
}

/* ---- Ops ---- */

/* The type of the only result, where the operands settle it and so a writer may leave it out. */
static bool infer_type(const tw_op *op, tw_type *type) {
    if (op->opcode == TW_OP_PROGRAM_ID || op->opcode == TW_OP_PROGRAM_COUNT) {
        *type = tw_scalar_type(TW_I32);
        return true;
    }
    if (op->operand_count == 0)
        return false;
    *type = op->operands[op->operand_count - 1]->type;
    switch (op->opcode) {
    case TW_OP_CAST:
    case TW_OP_BITCAST:
    case TW_OP_CALL: return false;
    case TW_OP_EQ:
    case TW_OP_NE:
    case TW_OP_LT:
    case TW_OP_LE: *type = tw_with_scalar(*type, TW_BOOL); return true;
    case TW_OP_OFFSET: *type = op->operands[0]->type; return true;
    case TW_OP_VIEW_LOAD:
    case TW_OP_VIEW_ATOMIC: *type = op->operands[TW_VIEW_VALUE]->type; return true;
    case TW_OP_DOT:
    case TW_OP_DOT_SCALED:
    case TW_OP_LOAD:
    case TW_OP_ATOMIC: return true;
    default: return tw_op_has(op, TW_OP_IS_ELEMENTWISE);
    }
}

/* What may follow a type: `in threads[...]` or `in shared[...]`. */
static tw_value *parse_place(parser *p, tw_value *value) {
    if (!tw_accept_word(p->in, "in"))
        return value;
    tw_place *place = TW_NEW(p->function->arena, tw_place, 1);
    value->place = place;
    bool is_shared = tw_accept_word(p->in, "shared");
    if (!is_shared && !tw_accept_word(p->in, "threads"))
        tw_fail_expected(p->in, "'threads' or 'shared'");
    place->space = is_shared ? TW_SPACE_SHARED : TW_SPACE_REGISTERS;
    place->layout.bits = is_shared ? 0 : tw_log2(tw_element_count(value->type));
    uint32_t *images = is_shared ? place->offsets.image : place->layout.thread;
    tw_expect(p->in, '[');
    for (int i = 0; i < (is_shared ? TW_INDEX_BITS : TW_THREAD_BITS) && tw_peek(p->in) != ']'; i++)
        images[i] = (uint32_t)tw_scan_integer(p->in, 0, 1 << TW_INDEX_BITS);
    tw_expect(p->in, ']');
    return value;
}

static void parse_result_types(parser *p, tw_op *op, int count) {
    if (count == 0)
        return;
    tw_type inferred;
    if (count == 1 && tw_peek(p->in) != ':' && infer_type(op, &inferred)) {
        tw_add_result(p->function, op, inferred);
        return;
    }
    for (int i = 0; i < count; i++) {
        if (!tw_accept(p->in, i ? ',' : ':'))
            tw_fail_expected(p->in, i ? "',' and the next result's type" : "':' and the result's type");
        parse_place(p, tw_add_result(p->function, op, tw_scan_type(p->in)));
    }
}

static tw_opcode parse_opcode(parser *p) {
    for (int opcode = 0; opcode < TW_OPCODE_COUNT; opcode++)
        if (tw_accept_word(p->in, tw_op_table[opcode].name))
            return (tw_opcode)opcode;
    tw_fail_expected(p->in, "an op");
}

static void end_region(parser *p, tw_region *region, tw_location location) {
    if (region->last && region->last->opcode == TW_OP_YIELD)
        return;
    tw_op *yield = tw_op_create(p->function, TW_OP_YIELD, NULL, 0);
    yield->location = location;
    tw_insert(region, NULL, yield);
}

static void parse_op(parser *p, tw_region *region);

static void parse_block(parser *p, tw_region *region) {
    tw_expect(p->in, '{');
    for (tw_skip_lines(p->in); tw_peek(p->in) != '}'; tw_skip_lines(p->in)) {
        parse_op(p, region);
        if (tw_peek(p->in) != '\n' && tw_peek(p->in) != '}')
            tw_fail_expected(p->in, "the end of the line");
    }
    end_region(p, region, tw_scanner_location(p->in));
    tw_expect(p->in, '}');
}

static void parse_parameter(parser *p, binding *name, tw_type type) {
    const char *spelling = accept_label(p, "name") ? tw_scan_string(p->in) : name->name;
    define(p, name, tw_add_parameter(p->function, spelling, type));
    tw_promise *promise = &p->function->parameters.items[p->function->parameters.count - 1].promise;
    for (;;) {
        tw_location start = tw_scanner_location(p->in);
        if (accept_label(p, "divisor")) {
            uint64_t divisor = tw_scan_unsigned(p->in);
            if (__builtin_popcountll(divisor) != 1)
                FAIL(p, start, "a divisor must be a power of two");
            promise->divisor_log2 = (uint8_t)__builtin_ctzll(divisor);
        } else if (tw_accept_word(p->in, "non_negative")) {
            promise->is_non_negative = true;
        } else if (tw_accept_word(p->in, "one")) {
            promise->is_one = true;
        } else {
            return;
        }
    }
}

/* What follows the opening parenthesis. Lines may break here. */
static void parse_arguments(parser *p, tw_region *region) {
    for (tw_skip_lines(p->in); !tw_accept(p->in, ')'); tw_skip_lines(p->in)) {
        binding *name = parse_name(p);
        tw_expect(p->in, ':');
        tw_type type = tw_scan_type(p->in);
        if (region->owner)
            define(p, name, parse_place(p, tw_add_argument(p->function, region, type)));
        else
            parse_parameter(p, name, type);
        tw_skip_lines(p->in);
        if (tw_peek(p->in) != ')' && !tw_accept(p->in, ','))
            tw_fail_expected(p->in, "',' or ')'");
    }
}

static void parse_region(parser *p, tw_region *region) {
    if (++p->depth > TW_MAX_NESTING)
        FAIL(p, tw_scanner_location(p->in), "regions nest more than %d deep", TW_MAX_NESTING);
    int outer_count = p->visible.count;
    if (tw_accept(p->in, '('))
        parse_arguments(p, region);
    parse_block(p, region);
    leave_scope(p, outer_count);
    p->depth--;
}

static void parse_op(parser *p, tw_region *region) {
    tw_location start = tw_scanner_location(p->in);
    TW_LIST(binding *) names = {0};
    if (tw_peek(p->in) == '%') {
        do
            TW_PUSH(p->function->arena, names, parse_name(p));
        while (tw_accept(p->in, ','));
        tw_expect(p->in, '=');
    }
    tw_op *op = tw_op_create(p->function, parse_opcode(p), NULL, 0);
    op->location = start;
    tw_insert(region, NULL, op);
    if (tw_peek(p->in) == '"')
        op->attributes.text = tw_intern(p->function, tw_scan_string(p->in));
    if (tw_is_view_op(op)) {
        parse_view_operands(p, op);
    } else if (at_operand(p) || tw_op_table[op->opcode].operand_count > 0) {
        do
            tw_add_operand(p->function, op, parse_operand(p));
        while (tw_accept(p->in, ','));
    }
    while (accept_attribute(p, op))
        continue;
    parse_result_types(p, op, names.count);
    if (tw_accept_word(p->in, "at"))
        op->location = parse_position(p);

    int region_count = tw_op_table[op->opcode].region_count;
    if (region_count > 0)
        parse_region(p, op->regions[0]);
    if (region_count > 1 && tw_accept_word(p->in, tw_second_region_name(op->opcode)))
        parse_region(p, op->regions[1]);
    else if (region_count > 1)
        end_region(p, op->regions[1], op->location);
    for (int i = 0; i < names.count; i++)
        define(p, names.items[i], op->results[i]);
}

static void parse_version(parser *p) {
    tw_skip_lines(p->in);
    tw_location start = tw_scanner_location(p->in);
    if (!tw_accept_word(p->in, "tilewright"))
        tw_fail_expected(p->in, tw_format(p->function->arena, "the line 'tilewright %d'", TW_TEXT_VERSION));
    int version = (int)tw_scan_integer(p->in, 0, INT_MAX);
    if (version != TW_TEXT_VERSION)
        FAIL(p, start, "this is version %d of the IR text, but only version %d can be read", version, TW_TEXT_VERSION);
    tw_skip_lines(p->in);
}

static void parse_kernel(void *data) {
    parser *p = data;
    tw_function *function = p->function;
    p->in->file = tw_intern(function, p->in->file);
    p->buckets = TW_NEW(function->arena, binding *, BUCKET_COUNT);
    parse_version(p);
    if (!tw_accept_word(p->in, "kernel"))
        tw_fail_expected(p->in, "'kernel'");
    tw_expect(p->in, '@');
    function->name = tw_intern(function, tw_peek(p->in) == '"' ? tw_scan_string(p->in) : tw_scan_word(p->in, "a name"));
    tw_expect(p->in, '(');
    parse_arguments(p, function->body);
    if (accept_label(p, "warps"))
        function->warps = (int)tw_scan_integer(p->in, 1, 32);
    parse_block(p, function->body);
    tw_skip_lines(p->in);
    if (tw_peek(p->in) != TW_END_OF_TEXT)
        tw_fail_expected(p->in, "the end of the text");
    tw_verify(function, TW_ERROR_PROGRAM);
}

tw_function *tw_parse(const char *text, size_t length, const char *file, tw_error *error) {
    if (!text || length >= INT_MAX) {
        tw_set_error(error, TW_ERROR_ARGUMENT, text ? "the IR text is too long" : "there is no IR text");
        return NULL;
    }
    tw_function *function = tw_function_create("");
    if (!function) {
        tw_set_error(error, TW_ERROR_MEMORY, "out of memory while reading IR text");
        return NULL;
    }
    size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; /* an editor's byte-order mark */
    tw_scanner scanner = {function->arena, file ? file : "<text>", text + mark, text + length, text + mark, 1};
    parser p = {.function = function, .in = &scanner};
    if (tw_protect(function->arena, error, parse_kernel, &p))
        return function;
    tw_function_destroy(function);
    return NULL;
}
