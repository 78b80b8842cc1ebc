/* spelling.c: how types, literals and helper functions are written in the generated C.
 *
 * Helpers are templates (helpers.def, mathematics.def), and only those that a kernel uses are printed, because the C
 * compiler's time grows with the text that it is given.
 */
#include <math.h>
#include <string.h>

#include "cpu/emit/writer.h"

void tw_line(tw_writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tw_append_list(writer->out, format, arguments);
    va_end(arguments);
    tw_append_bytes(writer->out, "\n", 1);
}

const char *tw_fresh_name(tw_writer *writer, const char *stem) {
    return TW_TEXT(writer, "%s_%d", stem, writer->names++);
}

const char *tw_quoted(tw_writer *writer, const char *string) {
    tw_text text = {.arena = writer->arena};
    tw_append_quoted(&text, string ? string : "");
    return text.data;
}

/* True the first time only. */
static bool declare(tw_writer *writer, const char *name) {
    for (int index = 0; index < writer->declared.count; index++)
        if (!strcmp(writer->declared.items[index], name))
            return false;
    TW_PUSH(writer->arena, writer->declared, name);
    return true;
}

const char *tw_c_type(tw_writer *writer, tw_scalar carrier, int lanes) {
    const char *element = tw_scalar_name(carrier);
    if (lanes == 1)
        return element;
    const char *name = TW_TEXT(writer, "%sx%d", element, lanes);
    if (declare(writer, name))
        tw_append(&writer->declarations, "typedef %s %s __attribute__((vector_size(%d), aligned(1)));\n", element, name,
                  lanes * tw_scalar_bytes(carrier));
    return name;
}

const char *tw_literal(tw_writer *writer, tw_scalar carrier, uint64_t bits) {
    const char *name = tw_scalar_name(carrier);
    tw_type type = tw_scalar_type(carrier);
    if (tw_is_float(type)) {
        double value = tw_decode_float(carrier, bits);
        if (!isfinite(value))
            return TW_TEXT(writer, "AS(%s, 0x%llx%s)", name, (unsigned long long)bits, carrier == TW_F32 ? "u" : "ul");
        /* Not %a, whose point follows the host's locale. */
        int exponent, precision = tw_float_format_of(carrier).mantissa_bits + 1;
        unsigned long long digits = (unsigned long long)ldexp(frexp(fabs(value), &exponent), precision);
        int zeros = digits ? __builtin_ctzll(digits) : precision;
        return TW_TEXT(writer, "(%s0x%llxp%d%s)", signbit(value) ? "-" : "", digits >> zeros,
                       exponent - precision + zeros, carrier == TW_F32 ? "f" : "");
    }
    if (bits <= INT32_MAX && (carrier == TW_I32 || carrier == TW_I64))
        return TW_TEXT(writer, "%d%s", (int)bits, carrier == TW_I64 ? "l" : "");
    return TW_TEXT(writer, "((%s)0x%llxul)", name, (unsigned long long)bits);
}

const char *tw_scalar_text(tw_writer *writer, const tw_value *scalar) {
    if (scalar->kind != TW_VALUE_CONSTANT)
        return tw_capture(writer, scalar, tw_scalar_name(tw_carrier(scalar->type)), TW_TEXT(writer, "v%d", scalar->id));
    if (tw_is_bool(scalar->type))
        return scalar->bits ? "(-1)" : "0";
    tw_scalar carrier = tw_carrier(scalar->type);
    const char *literal = tw_literal(writer, carrier, scalar->bits);
    /* Masks, shifts and powers of two are worth more as literals than any sharing. */
    uint64_t magnitude = tw_is_integer(scalar->type) ? (uint64_t)tw_constant_integer(scalar) : 0;
    bool is_special = !(magnitude & (magnitude - 1)) || !(magnitude & (magnitude + 1));
    return writer->plan->is_long && !is_special ? tw_capture(writer, NULL, tw_scalar_name(carrier), literal) : literal;
}

const char *tw_splat(tw_writer *writer, tw_scalar carrier, int lanes, const char *scalar) {
    return lanes == 1 ? scalar : TW_TEXT(writer, "SPLAT(%s, %s)", tw_c_type(writer, carrier, lanes), scalar);
}

static tw_scalar integer_like(tw_scalar carrier, bool is_signed) {
    return tw_integer_scalar(8 * tw_scalar_bytes(carrier), is_signed);
}

const char *tw_shuffle(tw_writer *writer, tw_scalar carrier, int lanes, const char *first, const char *second,
                       const int *picks) {
    tw_text text = {.arena = writer->arena};
    tw_append(&text, "SHUFFLE(%s, %s, %s", tw_c_type(writer, integer_like(carrier, true), lanes), first, second);
    for (int lane = 0; lane < lanes; lane++)
        tw_append(&text, ", %d", picks[lane]);
    tw_append(&text, ")");
    return text.data;
}

/* ---- Helpers ---- */

typedef struct instance {
    const char *name;
    tw_scalar carrier;
    int lanes;
} instance;

static const char *template_of(tw_isa isa, const char *wanted, tw_scalar carrier, int lanes) {
    /* The tables' conditions use these. Inline assembly needs a vector that is exactly one register. */
    int size = tw_scalar_bytes(carrier), bytes = size * lanes;
    bool fits = bytes >= 16 && bytes <= tw_vector_bytes(isa);
    bool avx2 = isa >= TW_ISA_AVX2 && fits, avx512 = isa >= TW_ISA_AVX512 && fits,
         neon = (isa == TW_ISA_NEON || isa == TW_ISA_NEON_MMLA) && fits;
    bool is_float = tw_is_float(tw_scalar_type(carrier)), is_signed = tw_is_signed(tw_scalar_type(carrier));
#define HELPER(name, condition, ...)           \
    if (!strcmp(wanted, #name) && (condition)) \
        return #__VA_ARGS__;
#include "cpu/emit/helpers.def"
#include "cpu/emit/mathematics.def"
#undef HELPER
    return NULL;
}

static const char *placeholder(tw_writer *writer, char letter, instance of, int lane) {
    int size = tw_scalar_bytes(of.carrier);
    switch (letter) {
    case 'N': return of.name;
    case 'E': return tw_scalar_name(of.carrier);
    case 'T': return tw_c_type(writer, of.carrier, of.lanes);
    case 'I': return tw_c_type(writer, integer_like(of.carrier, true), of.lanes);
    case 'U': return tw_c_type(writer, integer_like(of.carrier, false), of.lanes);
    case 'M': return tw_c_type(writer, TW_I32, of.lanes);
    case 'H': return tw_c_type(writer, TW_U16, of.lanes);
    case 'Q': return tw_c_type(writer, TW_U64, of.lanes);
    case 'R': return tw_c_type(writer, TW_I64, of.lanes);
    case 'D': return tw_c_type(writer, TW_F64, of.lanes);
    case 'W': return TW_TEXT(writer, "%d", of.lanes);
    case 'B': return TW_TEXT(writer, "%d", 8 * size);
    case 'L': return TW_TEXT(writer, "%d", lane);
    case 'P': return size == 4 ? "ps" : "pd";
    case 'A': return size == 4 ? "4s" : "2d";
    case 'F': return size == 4 ? "f" : "";
    case 'Z': return (const char *[]){"b", "w", "d", "q"}[tw_log2(size)];
    case 'S': return tw_is_signed(tw_scalar_type(of.carrier)) ? "s" : "u";
    default: return TW_TEXT(writer, "$%c", letter);
    }
}

static const char *nested_helper(tw_writer *writer, const char *start, const char *end, instance of) {
    const char *colon = memchr(start, ':', (size_t)(end - start));
    const char *name = tw_copy_string(writer->arena, start, (size_t)((colon ? colon : end) - start));
    return tw_helper(writer, name, !colon ? of.carrier : colon[2] == '3' ? TW_I32 : TW_I64, of.lanes);
}

static void expand(tw_writer *writer, tw_text *text, const char *at, const char *end, instance of, int lane) {
    while (at < end) {
        if (*at != '$') {
            tw_append_bytes(text, at++, 1);
        } else if (at[1] == '(') {
            const char *close = strchr(at, ')');
            tw_append(text, "%s", nested_helper(writer, at + 2, close, of));
            at = close + 1;
        } else if (at[1] == '[') {
            const char *close = strstr(at, "$]");
            for (int each = 0; each < of.lanes; each++) {
                tw_append(text, "%s", each ? ", " : "");
                expand(writer, text, at + 2, close, of, each);
            }
            at = close + 2;
        } else {
            tw_append(text, "%s", placeholder(writer, at[1], of, lane));
            at += 2;
        }
    }
}

const char *tw_helper(tw_writer *writer, const char *name, tw_scalar carrier, int lanes) {
    instance of = {TW_TEXT(writer, "%s_%s", name, tw_c_type(writer, carrier, lanes)), carrier, lanes};
    if (declare(writer, of.name)) {
        const char *pattern = template_of(writer->options->isa, name, carrier, lanes);
        TW_CHECK(writer->arena, pattern);
        tw_text text = {.arena = writer->arena};
        expand(writer, &text, pattern, pattern + strlen(pattern), of, 0);
        tw_append(&writer->declarations, "%s\n", text.data);
    }
    return of.name;
}
