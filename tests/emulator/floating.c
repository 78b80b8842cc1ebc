/* floating.c: floating-point arithmetic in every width.
 *
 * Each operation is done in doubles and rounded to its type, which for these widths equals rounding once. The
 * approximate instructions give the correctly rounded result, and so are better than the hardware's.
 */
#include "machine.h"

typedef struct inputs {
    const form *form;
    double a, b, c;
} inputs;

static inline __attribute__((always_inline)) outcome map_lanes(warp *warp, const instruction *in, uint32_t lanes,
                                                               double (*compute)(inputs)) {
    const form *form = in->form;
    type type = form->types[0];
    const uint64_t *a = source(warp, &in->operands[1]), *b = source(warp, &in->operands[2]);
    const uint64_t *c = source(warp, &in->operands[3]);
    uint64_t *result = destination(warp, &in->operands[0]);
    rounding mode = rounding_of(form);
    if (mode != NEAREST_EVEN)
        set_host_rounding(mode);
    EACH_LANE (lane, lanes) {
        uint64_t packed = 0;
        for (int shift = 0; shift < type.bits * type.elements; shift += type.bits) {
            inputs x = {form, decode_float(a[lane] >> shift, type.id), decode_float(b[lane] >> shift, type.id),
                        decode_float(c[lane] >> shift, type.id)};
            if (form->has[FTZ])
                x = (inputs){form, flush_subnormal(x.a, type.id), flush_subnormal(x.b, type.id),
                             flush_subnormal(x.c, type.id)};
            double value = compute(x);
            if (form->has[FTZ])
                value = flush_subnormal(value, type.id);
            if (form->has[SAT] || form->has[RELU])
                value = clamp_result(value, form);
            packed |= encode_float(value, type.id, mode, false) << shift;
        }
        result[lane] = packed;
    }
    if (mode != NEAREST_EVEN)
        set_host_rounding(NEAREST_EVEN);
    return NEXT;
}

/* Defines run_NAME, which applies the function body that follows to each element of each lane. */
#define ELEMENTWISE(name)                                                          \
    static inline double compute_##name(inputs x);                                 \
    static outcome run_##name(warp *warp, const instruction *in, uint32_t lanes) { \
        return map_lanes(warp, in, lanes, compute_##name);                         \
    }                                                                              \
    static inline double compute_##name(inputs x)

ELEMENTWISE(add) {
    return x.a + x.b;
}
ELEMENTWISE(subtract) {
    return x.a - x.b;
}
ELEMENTWISE(multiply) {
    return x.a * x.b;
}

ELEMENTWISE(multiply_add) {
    return x.form->types[0].id == F32 ? fmaf((float)x.a, (float)x.b, (float)x.c) : fma(x.a, x.b, x.c);
}

/* div.approx multiplies by a reciprocal, which underflows for the largest divisors. */
ELEMENTWISE(divide) {
    return x.form->has[APPROX] && fabs(x.b) > 0x1p126 ? x.a * copysign(0, x.b) : x.a / x.b;
}

static inline double extreme(inputs x, double (*choose)(double, double)) {
    const bool *has = x.form->has;
    if (has[KEEP_NAN] && isunordered(x.a, x.b))
        return NAN;
    double chosen = has[ABS] ? choose(fabs(x.a), fabs(x.b)) : choose(x.a, x.b);
    return has[XORSIGN] ? copysign(chosen, !signbit(x.a) == !signbit(x.b) ? 1 : -1) : chosen;
}

ELEMENTWISE(minimum) {
    return extreme(x, minimum_number);
}
ELEMENTWISE(maximum) {
    return extreme(x, maximum_number);
}
ELEMENTWISE(negate) {
    return -x.a;
}
ELEMENTWISE(absolute) {
    return fabs(x.a);
}
ELEMENTWISE(copy_sign) {
    return copysign(x.b, x.a);
}
ELEMENTWISE(reciprocal) {
    return 1 / x.a;
}
ELEMENTWISE(root) {
    return sqrt(x.a);
}
ELEMENTWISE(reciprocal_root) {
    return 1 / sqrt(x.a);
}
ELEMENTWISE(exponential) {
    return exp2(x.a);
}
ELEMENTWISE(logarithm) {
    return log2(x.a);
}
ELEMENTWISE(sine) {
    return sin(x.a);
}
ELEMENTWISE(cosine) {
    return cos(x.a);
}
ELEMENTWISE(hyperbolic_tangent) {
    return tanh(x.a);
}

static outcome run_classify(warp *warp, const instruction *in, uint32_t lanes) {
    const bool *has = in->form->has;
    type_id id = in->form->types[0].id;
    const uint64_t *values = source(warp, &in->operands[1]);
    uint64_t *result = destination(warp, &in->operands[0]);
    EACH_LANE (lane, lanes) {
        double value = decode_float(values[lane], id);
        if (isnan(value))
            result[lane] = has[NOTANUMBER];
        else if (isinf(value))
            result[lane] = has[NUMBER] || has[INFINITE];
        else /* zero counts as normal */
            result[lane] = has[NUMBER] || has[FINITE] || has[is_subnormal(value, id) ? SUBNORMAL : NORMAL];
    }
    return NEXT;
}

const opcode floating_opcodes[] = {
    {"add", run_add, 3, ON_FLOATS},
    {"sub", run_subtract, 3, ON_FLOATS},
    {"mul", run_multiply, 3, ON_FLOATS},
    {"fma", run_multiply_add, 4, ON_FLOATS},
    {"mad", run_multiply_add, 4, ON_FLOATS},
    {"div", run_divide, 3, ON_FLOATS},
    {"min", run_minimum, 3, ON_FLOATS},
    {"max", run_maximum, 3, ON_FLOATS},
    {"neg", run_negate, 2, ON_FLOATS},
    {"abs", run_absolute, 2, ON_FLOATS},
    {"copysign", run_copy_sign, 3, ON_FLOATS},
    {"rcp", run_reciprocal, 2, ON_FLOATS},
    {"sqrt", run_root, 2, ON_FLOATS},
    {"rsqrt", run_reciprocal_root, 2, ON_FLOATS},
    {"ex2", run_exponential, 2, ON_FLOATS},
    {"lg2", run_logarithm, 2, ON_FLOATS},
    {"sin", run_sine, 2, ON_FLOATS},
    {"cos", run_cosine, 2, ON_FLOATS},
    {"tanh", run_hyperbolic_tangent, 2, ON_FLOATS},
    {"testp", run_classify, 2, ON_FLOATS},
    {0},
};
