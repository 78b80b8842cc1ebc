/* library.c: write the calls of CUDA's mathematics library in terms of what the vendor's compiler has.
 *
 * It has the ops of our IR, and the few functions of tw_native_function, which stay calls. All of this is in f32.
 */
#include <float.h>
#include <math.h>

#include "ascend/passes.h"
#include "passes/library_calls.h"

const char *tw_native_function(const char *name) {
    static const char *const functions[][2] = {{"math.tan", "tanf fast_tanf "},
                                               {"math.atan", "atanf "},
                                               {"math.atan2", "atan2f "},
                                               {"math.log10", "log10f fast_log10f "},
                                               {"math.powf", "powf fast_powf "}};
    for (int index = 0; index < TW_COUNT(functions); index++)
        if (tw_is_among(name, functions[index][1]))
            return functions[index][0];
    return NULL;
}

/* ---- Shorthand. Each needs the cursor `c`. ---- */

#define ONE(op, x) tw_emit_unary(c, TW_OP_##op, x)
#define TWO(op, x, y) tw_emit_binary(c, TW_OP_##op, x, y)
#define WITH(op, x, number) tw_emit_with_float(c, TW_OP_##op, x, number)
#define BITS(op, x, number) tw_emit_with_integer(c, TW_OP_##op, x, number)
#define WHERE(condition, x, y) tw_emit_ternary(c, TW_OP_SELECT, condition, x, y)
#define NUMBER(number) tw_float_constant(c->function, TW_F32, number)

static tw_value *call(tw_cursor *c, const char *name, tw_value *x, tw_value *y_or_null) {
    tw_value *operands[2] = {x, y_or_null ? tw_emit_broadcast(c, y_or_null, x->type) : NULL};
    return tw_emit(c, TW_OP_CALL, x->type, operands, y_or_null ? 2 : 1,
                   &(tw_attributes){.text = tw_intern(c->function, name)});
}

static tw_value *bits_of(tw_cursor *c, tw_value *x) {
    return tw_emit_bitcast(c, x, tw_scalar_type(TW_I32));
}

static tw_value *from_bits(tw_cursor *c, tw_value *bits) {
    return tw_emit_bitcast(c, bits, tw_scalar_type(TW_F32));
}

static tw_value *subtracted_from(tw_cursor *c, double number, tw_value *x) {
    return TWO(SUB, NUMBER(number), x);
}

/* ---- Signs, rounding and exponents ---- */

static tw_value *copy_sign(tw_cursor *c, tw_value *x, tw_value *y) {
    tw_value *size = BITS(AND, bits_of(c, x), INT32_MAX);
    return from_bits(c, TWO(OR, size, BITS(AND, bits_of(c, y), INT32_MIN)));
}

static tw_value *sign_bit(tw_cursor *c, tw_value *x) {
    return BITS(LT, bits_of(c, x), 0);
}

static tw_value *to_zero(tw_cursor *c, tw_value *x) {
    tw_value *up = ONE(CEIL, x), *down = ONE(FLOOR, x);
    return WHERE(WITH(LT, x, 0), up, down);
}

static tw_value *is_odd(tw_cursor *c, tw_value *whole) {
    return TWO(NE, WITH(MUL, ONE(FLOOR, WITH(MUL, whole, 0.5)), 2), whole);
}

static tw_value *to_nearest(tw_cursor *c, tw_value *x, bool ties_to_even) {
    tw_value *size = ONE(ABS, x), *below = ONE(FLOOR, size), *rest = TWO(SUB, size, below);
    tw_value *goes_up = TWO(LE, NUMBER(0.5), rest);
    if (ties_to_even) {
        tw_value *odd = is_odd(c, below);
        goes_up = TWO(AND, goes_up, TWO(OR, WITH(NE, rest, 0.5), odd));
    }
    return copy_sign(c, WHERE(goes_up, WITH(ADD, below, 1), below), x);
}

static tw_value *to_even(tw_cursor *c, tw_value *x) {
    return to_nearest(c, x, true);
}

static tw_value *half_away(tw_cursor *c, tw_value *x) {
    return to_nearest(c, x, false);
}

/* In three steps, so that each power of two is a normal number. */
static tw_value *scaled(tw_cursor *c, tw_value *x, tw_value *exponent) {
    for (int step = 0; step < 3; step++) {
        tw_value *part = BITS(MIN, BITS(MAX, exponent, -102), 127);
        x = TWO(MUL, x, from_bits(c, BITS(MUL, BITS(ADD, part, 127), 1 << 23)));
        exponent = TWO(SUB, exponent, part);
    }
    return x;
}

static tw_value *finite_exponent(tw_cursor *c, tw_value *size) {
    tw_value *is_tiny = WITH(LT, size, FLT_MIN);
    tw_value *field = BITS(SHR, bits_of(c, WHERE(is_tiny, WITH(MUL, size, 0x1p24), size)), 23);
    tw_value *of_tiny = BITS(SUB, field, 127 + 24);
    return WHERE(is_tiny, of_tiny, BITS(SUB, field, 127));
}

static tw_value *integer_exponent(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(ABS, x), *exponent = finite_exponent(c, size);
    exponent = WHERE(WITH(EQ, size, INFINITY), tw_integer_constant(c->function, TW_I32, INT32_MAX), exponent);
    return WHERE(TWO(LT, NUMBER(0), size), exponent, tw_integer_constant(c->function, TW_I32, INT32_MIN));
}

static tw_value *float_exponent(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(ABS, x), *exponent = tw_emit_convert(c, finite_exponent(c, size), TW_F32);
    exponent = WHERE(WITH(EQ, size, 0), NUMBER(-INFINITY), exponent);
    return WHERE(WITH(LT, size, INFINITY), exponent, size);
}

static tw_value *next_after(tw_cursor *c, tw_value *x, tw_value *y) {
    tw_value *bits = bits_of(c, x), *rises = TWO(LT, x, y), *larger = BITS(ADD, bits, 1), *smaller = BITS(SUB, bits, 1);
    tw_value *next = from_bits(c, WHERE(TWO(XOR, rises, WITH(LT, x, 0)), larger, smaller));
    tw_value *least = from_bits(c, BITS(OR, BITS(AND, bits_of(c, y), INT32_MIN), 1));
    next = WHERE(WITH(EQ, x, 0), least, next);
    next = WHERE(TWO(EQ, x, y), y, next);
    tw_value *both = TWO(MAX_NAN, x, y);
    return WHERE(TWO(NE, both, both), both, next);
}

/* ---- Logarithms and exponentials near 0 ----
 *
 * The vendor's own forms just add or subtract 1, which loses a small argument. Both of these scale the result by how
 * far that step was rounded. */

static tw_value *log_of_one_plus(tw_cursor *c, tw_value *x) {
    tw_value *sum = WITH(ADD, x, 1), *kept = WITH(SUB, sum, 1), *logarithm = ONE(LOG, sum);
    tw_value *near = TWO(MUL, logarithm, TWO(DIV, x, kept));
    near = WHERE(WITH(EQ, kept, 0), x, near);
    return WHERE(WITH(LT, ONE(ABS, x), 1), near, logarithm);
}

static tw_value *exp_minus_one(tw_cursor *c, tw_value *x) {
    tw_value *power = ONE(EXP, x), *far = WITH(SUB, power, 1), *near = TWO(MUL, far, TWO(DIV, x, ONE(LOG, power)));
    near = WHERE(WITH(EQ, far, 0), x, near);
    return WHERE(WITH(LT, ONE(ABS, x), 1), near, far);
}

/* ---- Inverse and hyperbolic functions ---- */

static tw_value *other_side(tw_cursor *c, tw_value *x) {
    tw_value *above = WITH(ADD, x, 1);
    return ONE(SQRT, TWO(MUL, subtracted_from(c, 1, x), above));
}

static tw_value *arc_sine(tw_cursor *c, tw_value *x) {
    return call(c, "atan2f", x, other_side(c, x));
}

static tw_value *arc_cosine(tw_cursor *c, tw_value *x) {
    return call(c, "atan2f", other_side(c, x), x);
}

/* e^size / 2, which is finite a little beyond where e^size is. */
static tw_value *half_exp(tw_cursor *c, tw_value *size) {
    tw_value *root = ONE(EXP, WITH(MUL, size, 0.5));
    return TWO(MUL, WITH(MUL, root, 0.5), root);
}

static tw_value *hyperbolic_cosine(tw_cursor *c, tw_value *x) {
    tw_value *half = half_exp(c, ONE(ABS, x));
    return TWO(ADD, half, TWO(DIV, NUMBER(0.25), half));
}

/* Near 0 the difference of exponentials cancels, so the Taylor series takes over. */
static tw_value *hyperbolic_sine(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(ABS, x), *half = half_exp(c, size), *square = TWO(MUL, x, x), *series = NUMBER(1);
    tw_value *far = TWO(SUB, half, TWO(DIV, NUMBER(0.25), half));
    for (int power = 9; power > 1; power -= 2)
        series = WITH(ADD, TWO(MUL, WITH(MUL, square, 1.0 / (power * (power - 1))), series), 1);
    tw_value *near = TWO(MUL, size, series);
    return copy_sign(c, WHERE(WITH(LT, size, 1), near, far), x);
}

/* log(1 + excess), or log(2 size) where a square would overflow. */
static tw_value *area(tw_cursor *c, tw_value *size, tw_value *excess) {
    tw_value *far = WITH(ADD, ONE(LOG, size), M_LN2), *near = log_of_one_plus(c, excess);
    return WHERE(WITH(LT, size, 0x1p12), near, far);
}

static tw_value *area_sine(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(ABS, x), *square = TWO(MUL, x, x);
    tw_value *excess = TWO(ADD, size, TWO(DIV, square, WITH(ADD, ONE(SQRT, WITH(ADD, square, 1)), 1)));
    return copy_sign(c, area(c, size, excess), x);
}

static tw_value *area_cosine(tw_cursor *c, tw_value *x) {
    tw_value *over = WITH(SUB, x, 1), *root = ONE(SQRT, over);
    return area(c, x, TWO(ADD, over, TWO(MUL, root, ONE(SQRT, WITH(ADD, x, 1)))));
}

static tw_value *area_tangent(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(ABS, x), *twice = WITH(MUL, size, 2);
    return copy_sign(c, WITH(MUL, log_of_one_plus(c, TWO(DIV, twice, subtracted_from(c, 1, size))), 0.5), x);
}

/* ---- Powers and roots ---- */

static tw_value *hypotenuse(tw_cursor *c, tw_value *x, tw_value *y) {
    x = ONE(ABS, x), y = ONE(ABS, y);
    tw_value *longer = TWO(MAX_NAN, x, y), *ratio = TWO(DIV, TWO(MIN_NAN, x, y), longer);
    tw_value *length = TWO(MUL, longer, ONE(SQRT, WITH(ADD, TWO(MUL, ratio, ratio), 1)));
    length = WHERE(WITH(EQ, longer, 0), longer, length);
    return WHERE(WITH(EQ, TWO(MAX, x, y), INFINITY), NUMBER(INFINITY), length);
}

static tw_value *cube_root(tw_cursor *c, tw_value *x) {
    return copy_sign(c, call(c, "powf", ONE(ABS, x), NUMBER(1.0 / 3)), x);
}

static tw_value *power_of_ten(tw_cursor *c, tw_value *x) {
    return call(c, "powf", tw_emit_broadcast(c, NUMBER(10), x->type), x);
}

static tw_value *integer_power(tw_cursor *c, tw_value *x, tw_value *exponent) {
    return call(c, "powf", x, tw_emit_convert(c, exponent, TW_F32));
}

static tw_value *reciprocal(tw_cursor *c, tw_value *x) {
    return TWO(DIV_RN, NUMBER(1), x);
}

static tw_value *saturated(tw_cursor *c, tw_value *x) {
    return WITH(MIN, WITH(MAX, x, 0), 1);
}

static tw_value *positive_difference(tw_cursor *c, tw_value *x, tw_value *y) {
    tw_value *difference = TWO(SUB, x, y);
    return WHERE(TWO(LE, x, y), NUMBER(0), difference);
}

/* ---- Special functions ---- */

/* |sin(pi x)|, from the distance to the nearest integer so that it is 0 there. */
static tw_value *folded_sine(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(ABS, x), *rest = TWO(SUB, size, ONE(FLOOR, size));
    return ONE(SIN, WITH(MUL, TWO(MIN_NAN, rest, subtracted_from(c, 1, rest)), M_PI));
}

/* Stirling's series, after stepping a small argument up by the recurrence; a negative one is reflected. */
static tw_value *log_gamma(tw_cursor *c, tw_value *x) {
    enum { STEPS = 4 };
    tw_value *size = ONE(ABS, x), *is_small = WITH(LT, size, STEPS), *product = size;
    for (int step = 1; step < STEPS; step++)
        product = TWO(MUL, product, WITH(ADD, size, step));
    tw_value *z = WHERE(is_small, WITH(ADD, size, STEPS), size), *inverse = reciprocal(c, z);
    tw_value *square = TWO(MUL, inverse, inverse);
    tw_value *series = WITH(ADD, TWO(MUL, WITH(SUB, WITH(MUL, square, 1.0 / 1260), 1.0 / 360), square), 1.0 / 12);
    tw_value *small_terms = WITH(ADD, TWO(MUL, series, inverse), (log(2 * M_PI) - 1) / 2);
    tw_value *factor = WITH(SUB, z, 0.5), *result = TWO(MUL, factor, WITH(SUB, ONE(LOG, z), 1));
    result = TWO(SUB, result, ONE(LOG, WHERE(is_small, product, NUMBER(1))));
    result = TWO(ADD, result, small_terms);
    tw_value *reflected = TWO(SUB, subtracted_from(c, log(M_PI), ONE(LOG, size)), result);
    reflected = TWO(SUB, reflected, ONE(LOG, folded_sine(c, x)));
    result = WHERE(WITH(LT, x, 0), reflected, result);
    return WHERE(WITH(EQ, size, INFINITY), size, result);
}

static tw_value *gamma_function(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(EXP, log_gamma(c, x)), *below = ONE(FLOOR, x), *negated = ONE(NEG, size);
    tw_value *of_negative = WHERE(is_odd(c, below), negated, size);
    of_negative = WHERE(TWO(EQ, below, x), NUMBER(NAN), of_negative);
    tw_value *otherwise = copy_sign(c, size, x);
    return WHERE(WITH(LT, x, 0), of_negative, otherwise);
}

/* Newton's method, from the first guess that erf(y)^2 is about 1 - exp(-y^2 (4 / pi + a y^2) / (1 + a y^2)). Close
 * to 1, where erf is too flat in f32 to improve on it, the guess stands. */
static tw_value *inverse_erf(tw_cursor *c, tw_value *x) {
    const double a = 0.147;
    tw_value *size = ONE(ABS, x), *logarithm = ONE(LOG, other_side(c, size));
    tw_value *middle = WITH(ADD, logarithm, 2 / (M_PI * a)), *square = TWO(MUL, middle, middle);
    tw_value *root = ONE(SQRT, TWO(SUB, square, WITH(MUL, logarithm, 2 / a)));
    tw_value *guess = ONE(SQRT, WITH(MAX_NAN, TWO(SUB, root, middle), 0)), *y = guess;
    for (int step = 0; step < 2; step++) {
        tw_value *miss = TWO(SUB, ONE(ERF, y), size), *slope = WITH(MUL, ONE(EXP, TWO(MUL, y, y)), 1 / M_2_SQRTPI);
        y = TWO(SUB, y, TWO(MUL, miss, slope));
    }
    return copy_sign(c, WHERE(WITH(LT, size, 0.999998), y, guess), x);
}

/* The power series up to 10, and the asymptotic one beyond. */
static tw_value *bessel_i0(tw_cursor *c, tw_value *x) {
    tw_value *size = ONE(ABS, x), *square = TWO(MUL, x, x), *near = NUMBER(1), *far = near;
    for (int term = 16; term > 0; term--)
        near = WITH(ADD, TWO(MUL, WITH(MUL, square, 0.25 / (term * term)), near), 1);
    tw_value *inverse = reciprocal(c, size);
    for (int term = 6; term > 0; term--)
        far = WITH(ADD, TWO(MUL, WITH(MUL, inverse, (2 * term - 1) * (2 * term - 1) / (8.0 * term)), far), 1);
    tw_value *root = ONE(EXP, WITH(MUL, size, 0.5));
    far = TWO(MUL, TWO(MUL, TWO(MUL, far, ONE(RSQRT, WITH(MUL, size, 2 * M_PI))), root), root);
    far = WHERE(WITH(EQ, size, INFINITY), size, far);
    return WHERE(WITH(LT, size, 10), near, far);
}

/* ---- The pass ---- */

static const struct {
    const char *names;
    tw_value *(*expand)(tw_cursor *, tw_value *);
} of_one[] = {{"truncf float2int_rz float2ll_rz ", to_zero},
              {"rintf nearbyintf llrintf float2int_rn float2ll_rn ", to_even},
              {"roundf llroundf ", half_away},
              {"signbitf ", sign_bit},
              {"ilogbf ", integer_exponent},
              {"logbf ", float_exponent},
              {"log1pf ", log_of_one_plus},
              {"expm1f ", exp_minus_one},
              {"asinf ", arc_sine},
              {"acosf ", arc_cosine},
              {"sinhf ", hyperbolic_sine},
              {"coshf ", hyperbolic_cosine},
              {"asinhf ", area_sine},
              {"acoshf ", area_cosine},
              {"atanhf ", area_tangent},
              {"cbrtf ", cube_root},
              {"exp10f fast_exp10f ", power_of_ten},
              {"frcp_rn ", reciprocal},
              {"saturatef ", saturated},
              {"lgammaf ", log_gamma},
              {"tgammaf ", gamma_function},
              {"erfinvf ", inverse_erf},
              {"cyl_bessel_i0f ", bessel_i0}};

static const struct {
    const char *names;
    tw_scalar second;
    tw_value *(*expand)(tw_cursor *, tw_value *, tw_value *);
    tw_opcode opcode; /* where there is no function */
} of_two[] = {{"copysignf ", TW_F32, .expand = copy_sign},   {"nextafterf ", TW_F32, .expand = next_after},
              {"hypotf ", TW_F32, .expand = hypotenuse},     {"fdimf ", TW_F32, .expand = positive_difference},
              {"ldexpf scalbnf ", TW_I32, .expand = scaled}, {"powif ", TW_I32, .expand = integer_power},
              {"fmodf ", TW_F32, .opcode = TW_OP_REM},       {"fadd_rn ", TW_F32, .opcode = TW_OP_ADD},
              {"fsub_rn ", TW_F32, .opcode = TW_OP_SUB},     {"fmul_rn ", TW_F32, .opcode = TW_OP_MUL}};

static tw_value *expansion_of(tw_cursor *c, const tw_op *op) {
    const char *name = op->attributes.text;
    if (!op->operand_count || !tw_is_scalar(op->operands[0]->type, TW_F32))
        return NULL;
    tw_value *x = op->operands[0], *y = op->operands[op->operand_count - 1];
    for (int index = 0; op->operand_count == 1 && index < TW_COUNT(of_one); index++)
        if (tw_is_among(name, of_one[index].names))
            return of_one[index].expand(c, x);
    for (int index = 0; op->operand_count == 2 && index < TW_COUNT(of_two); index++)
        if (tw_is_among(name, of_two[index].names) && tw_is_scalar(y->type, of_two[index].second))
            return of_two[index].expand ? of_two[index].expand(c, x, y) : tw_emit_binary(c, of_two[index].opcode, x, y);
    return NULL;
}

static bool is_native(const tw_op *op) {
    bool takes_two = tw_is_among(op->attributes.text, "atan2f powf fast_powf ");
    bool suits = tw_native_function(op->attributes.text) && op->operand_count == 1 + takes_two;
    for (int index = 0; index < op->operand_count; index++)
        suits &= tw_is_scalar(op->operands[index]->type, TW_F32);
    return suits && tw_is_scalar(op->results[0]->type, TW_F32);
}

static tw_value *lower(tw_cursor *c, tw_op *op, void *data) {
    (void)data;
    if (op->opcode != TW_OP_CALL)
        return NULL;
    tw_value *result = tw_simplify_library_call(c, op);
    if (result || is_native(op))
        return result;
    result = expansion_of(c, op);
    if (!result)
        tw_fail(c->function->arena, TW_ERROR_UNSUPPORTED, op->location, "Ascend has no library function %s",
                op->attributes.text);
    return tw_emit_broadcast(c, tw_emit_convert(c, result, op->results[0]->type.scalar), op->results[0]->type);
}

void tw_expand_library(tw_function *function, const tw_chip *chip) {
    (void)chip;
    tw_rewrite_ops(function, lower, NULL);
}
