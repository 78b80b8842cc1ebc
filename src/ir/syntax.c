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
static const char *const groups[] = {"role", "warp", "block"};
static const char *const fences[] = {"memory", "async_shared", "async"};
static const char *const units[] = {"thread", "warp", "warpgroup"};
static const char *const trips[] = {"ordinary", "programs", "threads"};
static const char *const turns[] = {"start", "take", "pass", "finish"};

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
    [TW_ATTRIBUTE_is_format] = {.is_flag = true},
    [TW_ATTRIBUTE_is_pure] = {.is_flag = true},
    [TW_ATTRIBUTE_disable_licm] = {.is_flag = true},
    [TW_ATTRIBUTE_flatten] = {.is_flag = true},
    [TW_ATTRIBUTE_warp_specialise] = {.is_flag = true},
    [TW_ATTRIBUTE_disallow_acc_multi_buffer] = {.is_flag = true},
    [TW_ATTRIBUTE_service] = CHOICES(services),
    [TW_ATTRIBUTE_comparison] = CHOICES(comparisons),
    [TW_ATTRIBUTE_among] = CHOICES(groups),
    [TW_ATTRIBUTE_fence] = CHOICES(fences),
    [TW_ATTRIBUTE_unit] = CHOICES(units),
    [TW_ATTRIBUTE_trips] = CHOICES(trips),
    [TW_ATTRIBUTE_turn] = CHOICES(turns),
    [TW_ATTRIBUTE_on_floats] = {.is_flag = true},
    [TW_ATTRIBUTE_parallel] = {.is_flag = true},
    [TW_ATTRIBUTE_sub_blocks] = {.is_flag = true},
    [TW_ATTRIBUTE_realigns] = {.is_flag = true},
    [TW_ATTRIBUTE_is_natural] = {.is_flag = true},
    [TW_ATTRIBUTE_is_normal] = {.is_flag = true},
    [TW_ATTRIBUTE_is_widening] = {.is_flag = true},
    [TW_ATTRIBUTE_is_early] = {.is_flag = true},
    [TW_ATTRIBUTE_by_user] = {.is_flag = true},
    [TW_ATTRIBUTE_multicast] = {.is_flag = true},
    [TW_ATTRIBUTE_by_producer] = {.is_flag = true},
    [TW_ATTRIBUTE_by_tma] = {.is_flag = true},
    [TW_ATTRIBUTE_hoists] = {.is_flag = true},
    [TW_ATTRIBUTE_is_uneven] = {.is_flag = true},
    [TW_ATTRIBUTE_fills] = {.is_flag = true},
    [TW_ATTRIBUTE_has_stores] = {.is_flag = true},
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
    case TW_OP_INSERT:
    case TW_OP_SLICE: return "steps";
    case TW_OP_HINT: return "amounts";
    case TW_OP_SHARED_STORE:
    case TW_OP_SHARED_LOAD:
    case TW_OP_SHARED_GATHER:
    case TW_OP_SHARED_COUNT: return "part";
    case TW_OP_MMA:
    case TW_OP_MMA_ASYNC: return "depth_lanes";
    case TW_OP_WARP_SPECIALISE: return "registers";
    default: return "list";
    }
}

const char *tw_view_option_name(const tw_op *op, const tw_view_option *option) {
    if (option->operand != TW_VIEW_INTO)
        return option->name;
    return tw_is_copy(op) ? "into" : op->opcode == TW_OP_TMA_STORE ? "from" : option->name;
}
