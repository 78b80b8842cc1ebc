/* syntax.c: the names of attributes and of their values. */
#include "ir/syntax.h"

#include "ir/view.h"

static const char *const roundings[] = {"default", "nearest_even", "to_zero"};
static const char *const precisions[] = {"ieee", "tf32", "tf32x3"};
static const char *const hints[] = {"multiple_of", "contiguous", "constant", "at_least", "at_most"};
static const char *const atomics[] = {"add", "min", "max", "and", "or", "xor", "exchange", "compare_exchange"};
static const char *const orderings[] = {"acquire_release", "acquire", "release", "relaxed"};
static const char *const scopes[] = {"device", "program", "system"};
static const char *const evictions[] = {"normal", "first", "last"};
static const char *const caches[] = {"default",  "all_levels", "global_level", "streaming",
                                     "volatile", "write_back", "write_through"};
static const char *const services[] = {"reach", "wait",  "set",          "add",           "put",
                                       "get",   "quiet", "rank_barrier", "world_barrier", "grid_barrier"};
static const char *const comparisons[] = {"eq", "ne", "gt", "le", "lt", "ge"};

#define CHOICES(names) \
    { .choices = (names), .choice_count = TW_COUNT(names) }

static const tw_attribute_syntax forms[TW_ATTRIBUTE_COUNT] = {
    [TW_ATTRIBUTE_rounding] = CHOICES(roundings),
    [TW_ATTRIBUTE_precision] = CHOICES(precisions),
    [TW_ATTRIBUTE_packs_rows] = {.is_flag = true},
    [TW_ATTRIBUTE_packs_columns] = {.is_flag = true},
    [TW_ATTRIBUTE_fast_math] = {.is_flag = true},
    [TW_ATTRIBUTE_hint] = CHOICES(hints),
    [TW_ATTRIBUTE_atomic] = CHOICES(atomics),
    [TW_ATTRIBUTE_ordering] = CHOICES(orderings),
    [TW_ATTRIBUTE_scope] = CHOICES(scopes),
    [TW_ATTRIBUTE_cache] = CHOICES(caches),
    [TW_ATTRIBUTE_eviction] = CHOICES(evictions),
    [TW_ATTRIBUTE_is_binding] = {.is_flag = true},
    [TW_ATTRIBUTE_is_volatile] = {.is_flag = true},
    [TW_ATTRIBUTE_byte_offsets] = {.is_flag = true},
    [TW_ATTRIBUTE_reverse] = {.is_flag = true},
    [TW_ATTRIBUTE_hex] = {.is_flag = true},
    [TW_ATTRIBUTE_is_pure] = {.is_flag = true},
    [TW_ATTRIBUTE_disable_licm] = {.is_flag = true},
    [TW_ATTRIBUTE_flatten] = {.is_flag = true},
    [TW_ATTRIBUTE_warp_specialise] = {.is_flag = true},
    [TW_ATTRIBUTE_disallow_acc_multi_buffer] = {.is_flag = true},
    [TW_ATTRIBUTE_service] = CHOICES(services),
    [TW_ATTRIBUTE_comparison] = CHOICES(comparisons),
};

static const struct {
    const char *name;
    size_t offset;
} fields[TW_ATTRIBUTE_COUNT] = {
#define ATTRIBUTE(name) {#name, offsetof(tw_attributes, name)},
#include "ir/attributes.def"
#undef ATTRIBUTE
};

const tw_view_option tw_view_options[TW_VIEW_OPTION_COUNT] = {
    {"offsets", TW_VIEW_OFFSETS, TW_I32, 0},
    {"regular", TW_VIEW_REGULAR, TW_BOOL, 1},
    {"mask", TW_VIEW_MASK, TW_BOOL, 1},
    {"expected", TW_VIEW_EXPECTED, TW_BOOL, 0},
};

tw_attribute_syntax tw_attribute_syntax_of(int attribute) {
    tw_attribute_syntax syntax = forms[attribute];
    syntax.name = fields[attribute].name;
    return syntax;
}

int32_t tw_get_attribute(const tw_attributes *attributes, int attribute) {
    return *(const int32_t *)((const char *)attributes + fields[attribute].offset);
}

void tw_set_attribute(tw_attributes *attributes, int attribute, int32_t value) {
    *(int32_t *)((char *)attributes + fields[attribute].offset) = value;
}

const char *tw_list_name(tw_opcode opcode) {
    switch (opcode) {
    case TW_OP_TRANSPOSE: return "order";
    case TW_OP_SLICE: return "steps";
    case TW_OP_HINT: return "amounts";
    default: return "list";
    }
}
