/* intrinsics.c: the math library's functions on integers, and those that are named for how they round. */
#include <stdio.h>

#include "library.h"
#include "numbers.h"

static uint64_t reverse_bits(uint64_t value) {
    uint64_t result = 0;
    for (int bit = 0; bit < 64; bit++)
        result = result << 1 | (value >> bit & 1);
    return result;
}

static uint64_t pick_bytes(uint64_t bytes, uint64_t selector) {
    uint64_t result = 0;
    for (int i = 0; i < 4; i++)
        result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

static bool compute_integer(const char *name, const uint64_t *arguments, uint64_t *result) {
    uint64_t wide = arguments[0], u = low_bits(wide, 32), v = low_bits(arguments[1], 32);
    int64_t a = sign_extend(u, 32), b = sign_extend(v, 32);
#define FUNCTION(text, value)        \
    if (strcmp(name, text) == 0) {   \
        *result = (uint64_t)(value); \
        return true;                 \
    }
    FUNCTION("clzll", wide ? __builtin_clzll(wide) : 64)
    FUNCTION("popcll", __builtin_popcountll(wide))
    FUNCTION("ffs", __builtin_ffsll(a))
    FUNCTION("ffsll", __builtin_ffsll((int64_t)wide))
    FUNCTION("brevll", reverse_bits(wide))
    FUNCTION("mulhi", a * b >> 32)
    FUNCTION("umulhi", u * v >> 32)
    FUNCTION("mul64hi", (__int128)(int64_t)wide * (int64_t)arguments[1] >> 64)
    FUNCTION("umul64hi", (unsigned __int128)wide * arguments[1] >> 64)
    FUNCTION("mul24", sign_extend(u, 24) * sign_extend(v, 24))
    FUNCTION("umul24", low_bits(u, 24) * low_bits(v, 24))
    FUNCTION("hadd", (a + b) >> 1)
    FUNCTION("uhadd", (u + v) >> 1)
    FUNCTION("rhadd", (a + b + 1) >> 1)
    FUNCTION("urhadd", (u + v + 1) >> 1)
    FUNCTION("sad", (uint64_t)(a > b ? a - b : b - a) + arguments[2])
    FUNCTION("usad", (u > v ? u - v : v - u) + arguments[2])
    FUNCTION("byte_perm", pick_bytes(v << 32 | u, arguments[2]))
#undef FUNCTION
    return false;
}

/* The PTX type that a word in a name such as float2uint_rz stands for. */
static const char *type_named(const char *word) {
    static const char *const types[][2] = {{"float", "f32"}, {"double", "f64"}, {"int", "s32"},
                                           {"uint", "u32"},  {"ll", "s64"},     {"ull", "u64"}};
    for (int i = 0; i < COUNT(types); i++) {
        if (strcmp(word, types[i][0]) == 0)
            return types[i][1];
    }
    return NULL;
}

static bool compute_conversion(const char *stem, const char *mode, uint64_t argument, uint64_t *result) {
    char from[8], to[8], text[32];
    if (sscanf(stem, "%7[a-z]2%7[a-z]", from, to) != 2 || !type_named(from) || !type_named(to))
        return false;
    snprintf(text, sizeof text, "cvt.%s%s.%s.%s", mode, *type_named(to) == 'f' ? "" : "i", type_named(to),
             type_named(from));
    form conversion;
    if (decode_form(text, 0, &conversion))
        return false;
    *result = convert_scalar(&conversion, argument);
    return true;
}

/* The stem is fadd, dadd and so on, or fmaf or fma. */
static bool compute_arithmetic(const char *stem, rounding mode, const uint64_t *arguments, uint64_t *result) {
    type_id precision = stem[0] == 'd' || strcmp(stem, "fma") == 0 ? F64 : F32;
    const char *operation = stem + 1;
    set_host_rounding(mode);
    volatile double a = decode_float(arguments[0], precision), b = decode_float(arguments[1], precision);
    volatile double c = decode_float(arguments[2], precision), value = 0;
    bool is_known = true;
    if (strcmp(operation, "add") == 0)
        value = a + b;
    else if (strcmp(operation, "sub") == 0)
        value = a - b;
    else if (strcmp(operation, "mul") == 0)
        value = a * b;
    else if (strcmp(operation, "div") == 0)
        value = a / b;
    else if (strcmp(operation, "rcp") == 0)
        value = 1 / a;
    else if (strcmp(operation, "sqrt") == 0)
        value = sqrt(a);
    else if (strcmp(operation, "rsqrt") == 0)
        value = 1 / sqrt(a);
    else if (strncmp(stem, "fma", 3) == 0)
        value = fma(a, b, c);
    else
        is_known = false;
    set_host_rounding(NEAREST_EVEN);
    *result = encode_float(value, precision, mode, false);
    return is_known;
}

bool call_intrinsic(const char *name, const uint64_t arguments[MAX_ARGUMENTS], uint64_t *result) {
    static const struct {
        const char *suffix, *in_ptx;
        rounding mode;
    } modes[] = {{"rn", "rn", NEAREST_EVEN}, {"rz", "rz", TOWARD_ZERO}, {"rd", "rm", DOWNWARD}, {"ru", "rp", UPWARD}};
    char stem[16], suffix[4];
    bool has_suffix = sscanf(name, "%15[^_]_%3s", stem, suffix) == 2;
    for (int i = 0; has_suffix && i < COUNT(modes); i++) {
        if (strcmp(suffix, modes[i].suffix) == 0)
            return compute_conversion(stem, modes[i].in_ptx, arguments[0], result) ||
                   compute_arithmetic(stem, modes[i].mode, arguments, result);
    }
    return compute_integer(name, arguments, result);
}
