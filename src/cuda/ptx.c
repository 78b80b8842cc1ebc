#include "cuda/ptx.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tw_register tw_new_register(tw_ptx *ptx, int width) {
    TW_PUSH(ptx->arena, ptx->notes, (tw_register_note){0});
    return tw_format(ptx->arena, "%%%c%d",
                     width == 1    ? 'p'
                     : width <= 16 ? 'h'
                     : width == 32 ? 'r'
                                   : 'd',
                     ptx->notes.count - 1);
}

int tw_register_number(tw_register name) {
    return (int)strtol(name + 2, NULL, 10);
}

const char *tw_bits_type(int width) {
    return width == 1 ? "pred" : width <= 16 ? "b16" : width == 32 ? "b32" : "b64";
}

const char *tw_number_type(tw_type type) {
    static const char *const signed_types[] = {"s8", "s16", "s32", "s64"};
    if (tw_is_pointer(type))
        return "u64";
    return tw_is_signed(type) ? signed_types[tw_log2(tw_element_bytes(type))] : tw_scalar_name(type.scalar);
}

static void put_list(tw_ptx *ptx, tw_register predicate, const char *format, va_list arguments) TW_PRINTF(3, 0);
static void put_list(tw_ptx *ptx, tw_register predicate, const char *format, va_list arguments) {
    tw_append_bytes(&ptx->body, "\t", 1);
    if (predicate)
        tw_append(&ptx->body, "@%s ", predicate);
    tw_append_list(&ptx->body, format, arguments);
    tw_append_bytes(&ptx->body, ";\n", 2);
}

void tw_put(tw_ptx *ptx, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_list(ptx, NULL, format, arguments);
    va_end(arguments);
}

void tw_put_if(tw_ptx *ptx, tw_register predicate, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_list(ptx, predicate, format, arguments);
    va_end(arguments);
}

/* A plain `mov` starts a variable, and is no arithmetic. */
static bool is_invariant(const tw_ptx *ptx, const char *line, const char *operands) {
    static const char *const arithmetic[] = {"add.s", "sub.s", "mul.lo.", "mul.wide.", "mad.",     "and.b",
                                             "or.b",  "xor.b", "not.b",   "shl.",      "shr.",     "min.s",
                                             "max.s", "min.u", "max.u",   "cvt.u",     "cvt.s64.", "cvta.",
                                             "mov.u", "bfe.",  "div.u",   "div.s",     "rem."};
    bool is_arithmetic = false;
    for (int index = 0; index < TW_COUNT(arithmetic) && !is_arithmetic; index++)
        is_arithmetic = strncmp(line, arithmetic[index], strlen(arithmetic[index])) == 0;
    for (const char *name = strchr(operands, '%'); name && is_arithmetic; name = strchr(name + 1, '%'))
        is_arithmetic = isdigit((unsigned char)name[2]) && tw_note_on(ptx, name)->is_invariant;
    return is_arithmetic;
}

void tw_open_loop(tw_ptx *ptx) {
    ptx->preheader = ptx->body;
    ptx->body = (tw_text){.arena = ptx->arena};
    ptx->is_loop_open = true;
}

void tw_close_loop(tw_ptx *ptx) {
    tw_append_bytes(&ptx->preheader, ptx->body.data, ptx->body.length);
    ptx->body = ptx->preheader;
    ptx->is_loop_open = false;
}

tw_register tw_compute(tw_ptx *ptx, int width, const char *format, ...) {
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *operands = strchr(line, ' ');
    TW_CHECK(ptx->arena, operands && length < (int)sizeof line);
    tw_register result = tw_new_register(ptx, width);
    bool is_fixed = (!ptx->is_loop_open || ptx->may_hoist) && is_invariant(ptx, line, operands);
    tw_note_on(ptx, result)->is_invariant = is_fixed;
    tw_append(is_fixed && ptx->is_loop_open ? &ptx->preheader : &ptx->body, "\t%.*s %s,%s;\n", (int)(operands - line),
              line, result, operands);
    return result;
}

void tw_move(tw_ptx *ptx, int width, tw_register to, tw_register from) {
    if (to != from)
        tw_put(ptx, "mov.%s %s, %s", tw_bits_type(width), to, from);
}

tw_register tw_choose(tw_ptx *ptx, int width, tw_register condition, tw_register taken, tw_register otherwise) {
    if (!condition || taken == otherwise)
        return taken;
    if (width > 1)
        return tw_compute(ptx, width, "selp.%s %s, %s, %s", tw_bits_type(width), taken, otherwise, condition);
    tw_register differs = tw_both(ptx, condition, tw_compute(ptx, 1, "xor.pred %s, %s", taken, otherwise));
    return tw_compute(ptx, 1, "xor.pred %s, %s", otherwise, differs);
}

tw_register tw_both(tw_ptx *ptx, tw_register first, tw_register second) {
    if (!first || !second)
        return first ? first : second;
    return tw_compute(ptx, 1, "and.pred %s, %s", first, second);
}

tw_register tw_is_multiple(tw_ptx *ptx, int width, tw_register value, int multiple) {
    return tw_compute(ptx, 1, "setp.eq.u%d %s, 0", width,
                      tw_compute(ptx, width, "and.b%d %s, %d", width, value, multiple - 1));
}

const char *tw_braces(tw_ptx *ptx, const tw_register *registers, int count) {
    tw_text text = {.arena = ptx->arena};
    for (int index = 0; index < count; index++)
        tw_append(&text, "%s%s", index ? ", " : "{", registers[index]);
    tw_append(&text, "}");
    return text.data;
}

int tw_new_label(tw_ptx *ptx) {
    return ++ptx->label_count;
}

void tw_place_label(tw_ptx *ptx, int label) {
    tw_append(&ptx->body, "$L%d:\n", label);
}

int tw_skip_unless(tw_ptx *ptx, tw_register condition) {
    int label = tw_new_label(ptx);
    if (condition)
        tw_put(ptx, "@!%s bra $L%d", condition, label);
    return label;
}

static tw_register join(tw_ptx *ptx, tw_register low, tw_register high, int width) {
    tw_register_note split = *tw_note_on(ptx, high);
    if (split.low == low && split.width == width)
        return split.whole;
    tw_register whole = tw_compute(ptx, width == 32 ? 64 : 32, "mov.b%d {%s, %s}", width == 32 ? 64 : 32, low, high);
    if (width > 8)
        return whole;
    return tw_compute(ptx, 16, "cvt.u16.u32 %s", tw_compute(ptx, 32, "prmt.b32 %s, 0, 0x20", whole));
}

tw_register tw_pack(tw_ptx *ptx, const tw_register *parts, int count, int width) {
    if (count == 1)
        return parts[0];
    tw_register low = tw_pack(ptx, parts, count / 2, width);
    return join(ptx, low, tw_pack(ptx, parts + count / 2, count / 2, width), count / 2 * width);
}

void tw_unpack(tw_ptx *ptx, tw_register whole, tw_register *parts, int count, int width) {
    if (count == 1) {
        parts[0] = whole;
        return;
    }
    int half = count / 2 * width;
    tw_register low = half == 8 ? whole : tw_new_register(ptx, half), high = tw_new_register(ptx, half);
    if (half == 8)
        tw_put(ptx, "shr.u16 %s, %s, 8", high, whole);
    else
        tw_put(ptx, "mov.b%d {%s, %s}, %s", 2 * half, low, high, whole);
    *tw_note_on(ptx, high) = (tw_register_note){.low = low, .whole = whole, .width = half};
    tw_unpack(ptx, low, parts, count / 2, width);
    tw_unpack(ptx, high, parts + count / 2, count / 2, width);
}

static tw_vector make_vector(tw_ptx *ptx, const tw_register *parts, int count, int width) {
    tw_vector vector = {.width = (int)tw_max(width, tw_min((int64_t)count * width, 32))};
    int each = vector.width / width;
    vector.count = count / each;
    for (int index = 0; index < vector.count; index++)
        vector.words[index] =
            parts ? tw_pack(ptx, &parts[(size_t)index * each], each, width) : tw_new_register(ptx, vector.width);
    vector.type = vector.count > 1    ? tw_format(ptx->arena, "v%d.b%d", vector.count, vector.width)
                  : vector.width == 8 ? "b8"
                                      : tw_bits_type(vector.width);
    vector.text = vector.count > 1 ? tw_braces(ptx, vector.words, vector.count) : vector.words[0];
    return vector;
}

tw_vector tw_new_vector(tw_ptx *ptx, int count, int width) {
    return make_vector(ptx, NULL, count, width);
}

tw_vector tw_pack_vector(tw_ptx *ptx, const tw_register *parts, int count, int width) {
    return make_vector(ptx, parts, count, width);
}

void tw_unpack_vector(tw_ptx *ptx, const tw_vector *vector, tw_register *parts, int count, int width) {
    int each = count / vector->count;
    for (int index = 0; index < vector->count; index++)
        tw_unpack(ptx, vector->words[index], &parts[(size_t)index * each], each, width);
}

void tw_move_vector(tw_ptx *ptx, const tw_vector *to, const tw_vector *from) {
    for (int index = 0; index < to->count; index++)
        tw_move(ptx, to->width, to->words[index], from->words[index]);
}
