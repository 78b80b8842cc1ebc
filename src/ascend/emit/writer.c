/* writer.c: lines, names, types and constants in MLIR's syntax. */
#include "ascend/emit/writer.h"

#include <inttypes.h>

/* ---- Lines ---- */

tw_name tw_new_name(tw_mlir_writer *w) {
    return TW_SPELL(w, "%%%d", w->temporaries++);
}

static void start_line(tw_mlir_writer *w) {
    tw_append(&w->body, "%*s", 2 * w->depth, "");
}

/* The vendor's compiler quotes these positions in its errors. */
static void end_op(tw_mlir_writer *w) {
    if (w->with_lines && w->location.file)
        tw_append(&w->body, " loc(%s:%d:%d)", tw_mlir_string(w, w->location.file), w->location.line,
                  w->location.column);
    tw_append(&w->body, "\n");
}

#define APPEND_FORMAT(w, format)                       \
    do {                                               \
        va_list arguments;                             \
        va_start(arguments, format);                   \
        tw_append_list(&(w)->body, format, arguments); \
        va_end(arguments);                             \
    } while (0)

void tw_write_op(tw_mlir_writer *w, const char *format, ...) {
    start_line(w);
    APPEND_FORMAT(w, format);
    end_op(w);
}

tw_name tw_write_value(tw_mlir_writer *w, const char *format, ...) {
    tw_name name = tw_new_name(w);
    start_line(w);
    tw_append(&w->body, "%s = ", name);
    APPEND_FORMAT(w, format);
    end_op(w);
    return name;
}

void tw_open_region(tw_mlir_writer *w, const char *format, ...) {
    start_line(w);
    APPEND_FORMAT(w, format);
    tw_append(&w->body, " {\n");
    w->depth++;
}

void tw_close_region(tw_mlir_writer *w, const char *ending) {
    w->depth--;
    tw_write_op(w, "}%s%s", *ending ? " " : "", ending);
}

void tw_write_label(tw_mlir_writer *w, const char *text) {
    tw_append(&w->body, "%*s%s\n", 2 * (w->depth - 1), "", text);
}

const char *tw_joined(tw_mlir_writer *w, const char *const *items, int count) {
    tw_text text = {.arena = w->arena};
    for (int index = 0; index < count; index++)
        tw_append(&text, "%s%s", index ? ", " : "", items[index]);
    return count ? text.data : "";
}

const char *tw_mlir_string(tw_mlir_writer *w, const char *string) {
    tw_text text = {.arena = w->arena};
    tw_append(&text, "\"");
    for (const unsigned char *letter = (const unsigned char *)string; *letter; letter++)
        if (*letter < ' ' || *letter > '~' || *letter == '"' || *letter == '\\')
            tw_append(&text, "\\%02X", *letter);
        else
            tw_append_bytes(&text, (const char *)letter, 1);
    tw_append(&text, "\"");
    return text.data;
}

tw_name tw_declare_function(tw_mlir_writer *w, const char *stem, const char *signature) {
    tw_name symbol = TW_SPELL(w, "@%s_%d", stem, w->temporaries++);
    tw_append(&w->declarations, "  func.func private %s%s\n", symbol, signature);
    return symbol;
}

/* ---- Types ---- */

const char *tw_mlir_element(tw_type type) {
    if (tw_is_float(type) && !tw_is_float8(type))
        return tw_scalar_name(type.scalar);
    int bits = tw_element_bits(type);
    return bits == 1 ? "i1" : bits == 8 ? "i8" : bits == 16 ? "i16" : bits == 32 ? "i32" : "i64";
}

const char *tw_mlir_shape(tw_mlir_writer *w, tw_type type) {
    tw_text text = {.arena = w->arena};
    for (int axis = 0; axis < type.rank; axis++)
        tw_append(&text, "%dx", type.shape[axis]);
    tw_append(&text, "%s", tw_mlir_element(type));
    return text.data;
}

const char *tw_mlir_type(tw_mlir_writer *w, tw_type type) {
    if (!tw_is_pointer(type))
        return type.rank ? TW_SPELL(w, "tensor<%s>", tw_mlir_shape(w, type)) : tw_mlir_element(type);
    type = tw_pointee_type(type);
    return TW_SPELL(w, "memref<?x%s>", tw_is_bool(type) ? "i8" : tw_mlir_element(type));
}

const char *tw_mlir_types(tw_mlir_writer *w, tw_value *const *values, int count) {
    const char **types = TW_NEW(w->arena, const char *, count);
    for (int index = 0; index < count; index++)
        types[index] = tw_mlir_type(w, values[index]->type);
    return tw_joined(w, types, count);
}

/* ---- Values ---- */

/* A float is written as its bits, which is exact and covers infinities and NaNs. */
static const char *spell_constant(tw_mlir_writer *w, const tw_value *constant) {
    const char *type = tw_mlir_element(constant->type);
    int bits = tw_element_bits(constant->type);
    if (bits == 1)
        return constant->bits ? "true" : "false";
    if (type[0] != 'i')
        return TW_SPELL(w, "0x%0*" PRIX64 " : %s // %g", bits / 4, constant->bits, type, tw_constant_float(constant));
    return TW_SPELL(w, "%" PRId64 " : %s", (int64_t)(constant->bits << (64 - bits)) >> (64 - bits), type);
}

tw_name tw_name_of(tw_mlir_writer *w, const tw_value *value) {
    if (value->kind != TW_VALUE_CONSTANT) {
        TW_CHECK(w->arena, w->names[value->id]);
        return w->names[value->id];
    }
    for (int index = 0; index < w->named_constants.count; index++)
        if (w->named_constants.items[index] == value)
            return TW_SPELL(w, "%%c%d", index);
    tw_append(&w->constants, "    %%c%d = arith.constant %s\n", w->named_constants.count, spell_constant(w, value));
    TW_PUSH(w->arena, w->named_constants, value);
    return tw_name_of(w, value);
}

const char *tw_names_of(tw_mlir_writer *w, tw_value *const *values, int count) {
    tw_name *names = TW_NEW(w->arena, tw_name, count);
    for (int index = 0; index < count; index++)
        names[index] = tw_name_of(w, values[index]);
    return tw_joined(w, names, count);
}

tw_name tw_index_constant(tw_mlir_writer *w, int64_t number) {
    tw_name name = TW_SPELL(w, "%%i%" PRId64, number);
    for (int index = 0; index < w->indices.count; index++)
        if (w->indices.items[index] == number)
            return name;
    TW_PUSH(w->arena, w->indices, number);
    tw_append(&w->constants, "    %s = arith.constant %" PRId64 " : index\n", name, number);
    return name;
}

tw_name tw_as_index(tw_mlir_writer *w, const tw_value *value) {
    if (value->kind == TW_VALUE_CONSTANT)
        return tw_index_constant(w, tw_constant_integer(value));
    return tw_write_value(w, "arith.index_cast %s : %s to index", tw_name_of(w, value), tw_mlir_element(value->type));
}

const char *tw_index_or_number(tw_mlir_writer *w, const tw_value *value) {
    return value->kind == TW_VALUE_CONSTANT ? TW_SPELL(w, "%" PRId64, tw_constant_integer(value))
                                            : tw_as_index(w, value);
}

/* ---- Tensors ---- */

tw_name tw_write_empty(tw_mlir_writer *w, tw_type type) {
    return tw_write_value(w, "tensor.empty() : tensor<%s>", tw_mlir_shape(w, type));
}

tw_name tw_write_filled(tw_mlir_writer *w, tw_type type, tw_name scalar) {
    const char *shape = tw_mlir_shape(w, type);
    return tw_write_value(w, "linalg.fill ins(%s : %s) outs(%s : tensor<%s>) -> tensor<%s>", scalar,
                          tw_mlir_element(type), tw_write_empty(w, type), shape, shape);
}

static const char *subscripts(tw_mlir_writer *w, tw_type type, const tw_name *at) {
    tw_name used[TW_MAX_RANK];
    for (int axis = 0; axis < type.rank; axis++)
        used[axis] = type.shape[axis] == 1 ? tw_index_constant(w, 0) : at[axis];
    return tw_joined(w, used, type.rank);
}

tw_name tw_write_extract(tw_mlir_writer *w, tw_name tile, tw_type type, const tw_name *at) {
    if (!type.rank)
        return tile;
    return tw_write_value(w, "tensor.extract %s[%s] {DiscreteMemAccess} : %s", tile, subscripts(w, type, at),
                          tw_mlir_type(w, type));
}

tw_readable tw_make_readable(tw_mlir_writer *w, tw_name tile, tw_type type) {
    if (!type.rank || !tw_is_bool(type))
        return (tw_readable){tile, type, false};
    tw_type bytes = tw_with_scalar(type, TW_I8);
    return (tw_readable){
        tw_write_value(w, "arith.extui %s : %s to %s", tile, tw_mlir_type(w, type), tw_mlir_type(w, bytes)), bytes,
        true};
}

tw_name tw_write_element(tw_mlir_writer *w, tw_readable tile, const tw_name *at) {
    tw_name element = tw_write_extract(w, tile.name, tile.type, at);
    if (!tile.is_bool)
        return element;
    return tw_write_value(w, "arith.cmpi ne, %s, %s : i8", element,
                          tw_name_of(w, tw_integer_constant(w->function, TW_I8, 0)));
}

tw_name tw_write_insert(tw_mlir_writer *w, tw_name scalar, tw_name tile, tw_type type, const tw_name *at) {
    if (!type.rank)
        return scalar;
    return tw_write_value(w, "tensor.insert %s into %s[%s] : %s", scalar, tile, subscripts(w, type, at),
                          tw_mlir_type(w, type));
}
