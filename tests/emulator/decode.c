/* decode.c: from a dotted name such as ld.global.nc.v4.b32 to its handler, types and modifiers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "program.h"

static const char *const modifier_words[] = {
#define MODIFIER(id, text) text,
#include "modifiers.def"
#undef MODIFIER
};

/* Caching means nothing here; the rest only restate the opcode or a default. */
static const char ignored_words[] =
    " sync aligned nc ca cs lu wb wt weak sc gpu gl noftz full row col tile L1 L2"
    " L1::evict_normal L1::evict_first L1::evict_last L1::evict_unchanged L1::no_allocate L2::evict_normal"
    " L2::evict_first L2::evict_last L2::evict_unchanged L2::64B L2::128B L2::256B fractional tensormap bulk_group"
    " mbarrier::complete_tx::bytes mbarrier_init ";

static const struct {
    const char *word;
    space space;
} space_words[] = {{"global", GLOBAL},          {"const", GLOBAL}, {"shared", SHARED},   {"shared::cta", SHARED},
                   {"shared::cluster", SHARED}, {"local", LOCAL},  {"param", PARAMETER}, {"param::entry", PARAMETER}};

bool find_type(const char *word, type *result) {
    static const struct {
        const char *word;
        type type;
    } types[] = {
        {"s16x2", {SIGNED, 16, 2}}, {"u16x2", {UNSIGNED, 16, 2}}, {"pred", {PRED, 1, 1}},     {"b8", {BITS, 8, 1}},
        {"b16", {BITS, 16, 1}},     {"b32", {BITS, 32, 1}},       {"b64", {BITS, 64, 1}},     {"u8", {UNSIGNED, 8, 1}},
        {"u16", {UNSIGNED, 16, 1}}, {"u32", {UNSIGNED, 32, 1}},   {"u64", {UNSIGNED, 64, 1}}, {"s8", {SIGNED, 8, 1}},
        {"s16", {SIGNED, 16, 1}},   {"s32", {SIGNED, 32, 1}},     {"s64", {SIGNED, 64, 1}},   {"e4m3", {E4M3, 8, 1}},
        {"e4m3x2", {E4M3, 8, 2}},   {"e5m2", {E5M2, 8, 1}},       {"e5m2x2", {E5M2, 8, 2}},   {"f16", {F16, 16, 1}},
        {"f16x2", {F16, 16, 2}},    {"bf16", {BF16, 16, 1}},      {"bf16x2", {BF16, 16, 2}},  {"tf32", {TF32, 32, 1}},
        {"f32", {F32, 32, 1}},      {"f64", {F64, 64, 1}},
    };
    for (int i = 0; i < COUNT(types); i++) {
        if (strcmp(word, types[i].word) == 0) {
            *result = types[i].type;
            return true;
        }
    }
    return false;
}

static bool decode_shape(const char *word, form *result) {
    int *extents[] = {&result->m, &result->n, &result->k};
    for (int i = 0; i < 3 && *word == "mnk"[i]; i++) {
        char *end;
        *extents[i] = (int)strtol(word + 1, &end, 10);
        word = end;
    }
    return *word == '\0';
}

static bool decode_word(const char *word, form *result) {
    if (result->type_count < COUNT(result->types) && find_type(word, &result->types[result->type_count])) {
        result->type_count++;
        return true;
    }
    for (int i = 0; i < MODIFIER_COUNT; i++) {
        if (strcmp(word, modifier_words[i]) == 0) {
            result->has[i] = true;
            return true;
        }
    }
    for (int i = 0; i < COUNT(space_words); i++) {
        if (strcmp(word, space_words[i].word) == 0 && result->space_count < COUNT(result->spaces)) {
            result->spaces[result->space_count++] = space_words[i].space;
            return true;
        }
    }
    if (strlen(word) == 2 && strchr("vx", word[0]) && strchr("1248", word[1])) {
        result->vector = word[1] - '0';
        return true;
    }
    if (strlen(word) == 2 && strchr("12345", word[0]) && word[1] == 'd') {
        result->rank = word[0] - '0';
        return true;
    }
    char spaced[64];
    snprintf(spaced, sizeof spaced, " %.60s ", word);
    return strstr(ignored_words, spaced) || (word[0] == 'm' && decode_shape(word, result));
}

/* The opcode with the longest name that starts `text`, among those that have none of the flags `unwanted`. */
static const opcode *find_opcode(const char *text, unsigned unwanted) {
    static const opcode *const tables[] = {integer_opcodes, floating_opcodes, conversion_opcodes, memory_opcodes,
                                           control_opcodes, exchange_opcodes, barrier_opcodes,    copy_opcodes,
                                           bulk_opcodes,    matrix_opcodes,   warpgroup_opcodes,  cluster_opcodes};
    const opcode *best = NULL;
    for (int i = 0; i < COUNT(tables); i++) {
        for (const opcode *entry = tables[i]; entry->name; entry++) {
            size_t length = strlen(entry->name);
            if (strncmp(text, entry->name, length) == 0 && (text[length] == '.' || text[length] == '\0') &&
                !(entry->flags & unwanted) && (!best || length > strlen(best->name)))
                best = entry;
        }
    }
    return best;
}

const char *decode_form(const char *text, int architecture, form *result) {
    *result = (form){.text = text, .vector = 1, .opcode = find_opcode(text, 0)};
    if (!result->opcode)
        return "unknown instruction";
    for (const char *rest = text + strlen(result->opcode->name); *rest;) {
        char word[64];
        size_t length = strcspn(++rest, ".");
        snprintf(word, sizeof word, "%.*s", (int)length, rest);
        if (!decode_word(word, result))
            return "unknown modifier";
        rest += length;
    }
    result->opcode = find_opcode(text, result->types[0].id >= E4M3 ? ON_INTEGERS : ON_FLOATS);
    if (!result->opcode || (result->type_count == 0 && !(result->opcode->flags & UNTYPED_OK)))
        return "the instruction does not take this type";
    if ((result->opcode->flags & HOPPER) && architecture < 90)
        return "the instruction needs sm_90";
    return NULL;
}
