/* conversion.c: the instructions that take any type: moves, selections, comparisons and conversions. */
#include "machine.h"

static outcome run_move(warp *warp, const instruction *in, uint32_t lanes) {
    const operand *to = &in->operands[0], *from = &in->operands[1];
    int bits = in->form->types[0].bits * in->form->types[0].elements;
    int parts = from->kind == LIST ? from->count : 1, pieces = to->kind == LIST ? to->count : 1;
    if (parts < 1 || pieces < 1 || bits % parts != 0 || bits % pieces != 0)
        fault(warp, ILLEGAL_INSTRUCTION, "the vector does not fit the instruction");
    uint64_t whole[LANES] = {0};
    for (int i = 0, width = bits / parts; i < parts; i++) {
        const uint64_t *part = source(warp, item(warp, from, i));
        for (int lane = 0; lane < LANES; lane++)
            whole[lane] |= low_bits(part[lane] ^ from->negated, width) << i * width;
    }
    for (int i = 0, width = bits / pieces; i < pieces; i++) {
        uint64_t *piece = destination(warp, item(warp, to, i));
        EACH_LANE (lane, lanes)
            piece[lane] = whole[lane] >> i * width;
    }
    return NEXT;
}

static outcome run_select(warp *warp, const instruction *in, uint32_t lanes) {
    const uint64_t *a = source(warp, &in->operands[1]), *b = source(warp, &in->operands[2]);
    uint32_t chosen = true_lanes(warp, &in->operands[3]);
    uint64_t *result = destination(warp, &in->operands[0]);
    EACH_LANE (lane, lanes)
        result[lane] = chosen >> lane & 1 ? a[lane] : b[lane];
    return NEXT;
}

enum { LESS = 1, EQUAL = 2, GREATER = 4, NEITHER = 8 };

static unsigned accepted_relations(warp *warp, const form *form) {
    static const struct {
        modifier word;
        unsigned relations;
    } tests[] = {{EQ, EQUAL},
                 {NE, LESS | GREATER},
                 {LT, LESS},
                 {LE, LESS | EQUAL},
                 {GT, GREATER},
                 {GE, GREATER | EQUAL},
                 {LO, LESS},
                 {LS, LESS | EQUAL},
                 {HI, GREATER},
                 {HS, GREATER | EQUAL},
                 {EQU, NEITHER | EQUAL},
                 {NEU, NEITHER | LESS | GREATER},
                 {LTU, NEITHER | LESS},
                 {LEU, NEITHER | LESS | EQUAL},
                 {GTU, NEITHER | GREATER},
                 {GEU, NEITHER | GREATER | EQUAL},
                 {NUM, LESS | EQUAL | GREATER},
                 {UNORDERED, NEITHER}};
    for (int i = 0; i < COUNT(tests); i++) {
        if (form->has[tests[i].word])
            return tests[i].relations;
    }
    fault(warp, ILLEGAL_INSTRUCTION, "the comparison is not named");
}

static inline unsigned relation(uint64_t a, uint64_t b, type type, bool flushes) {
    if (type.id >= E4M3) {
        double x = decode_float(a, type.id), y = decode_float(b, type.id);
        if (flushes) {
            x = flush_subnormal(x, type.id);
            y = flush_subnormal(y, type.id);
        }
        return x < y ? LESS : x == y ? EQUAL : x > y ? GREATER : NEITHER;
    }
    uint64_t bias = type.id == SIGNED ? (uint64_t)1 << 63 : 0;
    a = extend(a, type) ^ bias;
    b = extend(b, type) ^ bias;
    return a < b ? LESS : a == b ? EQUAL : GREATER;
}

/* A second destination gets the opposite answer, or for packed types the upper elements' answer. */
static outcome run_compare(warp *warp, const instruction *in, uint32_t lanes) {
    const bool *has = in->form->has;
    type type = in->form->types[0];
    unsigned accepted = accepted_relations(warp, in->form);
    const uint64_t *a = source(warp, &in->operands[1]), *b = source(warp, &in->operands[2]);
    uint32_t others = in->operand_count > 3 ? true_lanes(warp, &in->operands[3]) : 0;
    for (int i = 0; i < (in->operands[0].kind == LIST ? 2 : 1); i++) {
        uint64_t *result = destination(warp, item(warp, &in->operands[0], i));
        int shift = type.elements == 2 ? i * type.bits : 0;
        unsigned wanted = i == 1 && type.elements == 1 ? ~accepted : accepted;
        EACH_LANE (lane, lanes) {
            bool holds = relation(a[lane] >> shift, b[lane] >> shift, type, has[FTZ]) & wanted;
            bool other = others >> lane & 1;
            result[lane] = has[AND] ? holds && other : has[OR] ? holds || other : holds != other;
        }
    }
    return NEXT;
}

static double round_to_whole(double value, rounding mode) {
    return mode == TOWARD_ZERO ? trunc(value)
           : mode == DOWNWARD  ? floor(value)
           : mode == UPWARD    ? ceil(value)
                               : rint(value);
}

static uint64_t clamp_integer(__int128 value, type to) {
    __int128 span = (__int128)1 << to.bits, least = to.id == SIGNED ? -span / 2 : 0;
    return (uint64_t)(value < least ? least : value >= least + span ? least + span - 1 : value);
}

static uint64_t convert_integer(const form *form, uint64_t bits) {
    type to = form->types[0], from = form->types[1];
    bits = extend(bits, from);
    bool negative = from.id == SIGNED && (int64_t)bits < 0;
    if (to.id < E4M3)
        return form->has[SAT] ? clamp_integer(negative ? (__int128)(int64_t)bits : bits, to) : extend(bits, to);
    rounding mode = rounding_of(form);
    if (to.id == F64) {
        set_host_rounding(mode);
        volatile double value = negative ? (double)(int64_t)bits : (double)bits;
        set_host_rounding(NEAREST_EVEN);
        return encode_float(value, F64, mode, false);
    }
    uint64_t magnitude = negative ? -bits : bits;
    if (magnitude >> 53) /* keep a sticky bit, so that the second rounding sees what the first dropped */
        magnitude = (magnitude & ~(uint64_t)0x7ff) | (magnitude & 0x7ff ? 0x800 : 0);
    return encode_float(negative ? -(double)magnitude : (double)magnitude, to.id, mode, false);
}

static uint64_t convert_float(const form *form, uint64_t bits) {
    const bool *has = form->has;
    type to = form->types[0], from = form->types[1];
    rounding mode = rounding_of(form);
    double value = decode_float(bits, from.id);
    if (has[FTZ] && from.id == F32)
        value = flush_subnormal(value, F32);
    if (has[RNI] || has[RZI] || has[RMI] || has[RPI])
        value = round_to_whole(value, mode);
    if (to.id < E4M3 && isnan(value))
        return from.id == F64 || to.bits == 64 ? (uint64_t)1 << (to.bits - 1) : 0;
    if (to.id < E4M3)
        return clamp_integer((__int128)fmax(fmin(value, 0x1p65), -0x1p65), to);
    if (has[FTZ] && to.id == F32)
        value = flush_subnormal(value, F32);
    return encode_float(clamp_result(value, form), to.id, mode, has[SATFINITE]);
}

uint64_t convert_scalar(const form *form, uint64_t bits) {
    return form->types[1].id < E4M3 ? convert_integer(form, bits) : convert_float(form, bits);
}

static outcome run_convert(warp *warp, const instruction *in, uint32_t lanes) {
    const form *form = in->form;
    type to = form->types[0], from = form->types[1];
    if (form->type_count != 2 || (to.elements == 2 && from.elements == 1 && in->operand_count < 3))
        fault(warp, ILLEGAL_INSTRUCTION, "malformed conversion");
    const uint64_t *a = source(warp, &in->operands[1]), *b = source(warp, &in->operands[2]);
    uint64_t *result = destination(warp, &in->operands[0]);
    EACH_LANE (lane, lanes) {
        if (from.id < E4M3 || to.elements == 1)
            result[lane] = convert_scalar(form, a[lane]);
        else if (from.elements == 2)
            result[lane] = convert_float(form, a[lane] >> from.bits) << to.bits | convert_float(form, a[lane]);
        else /* the first operand goes to the upper half */
            result[lane] = convert_float(form, a[lane]) << to.bits | convert_float(form, b[lane]);
    }
    return NEXT;
}

const opcode conversion_opcodes[] = {
    {"mov", run_move, 2, 0}, {"selp", run_select, 4, 0}, {"setp", run_compare, 3, 0}, {"cvt", run_convert, 2, 0}, {0},
};
