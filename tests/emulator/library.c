/* library.c: the CUDA math library. Single-precision functions are computed in doubles and rounded. */
#include "library.h"

#include "numbers.h"

static double normal_distribution(double x) {
    return erfc(-x * M_SQRT1_2) / 2;
}

/* By bisection, which is slow and plainly right. */
static double invert(double (*function)(double), double y, bool rises) {
    double low = -30, high = 30;
    for (int step = 0; step < 1200; step++) {
        double middle = (low + high) / 2, value = function(middle);
        if (middle == low || middle == high || value == y)
            return middle;
        *((value < y) == rises ? &low : &high) = middle;
    }
    return low;
}

static double inverse_erfc(double y) {
    return y > 0 && y < 2 ? invert(erfc, y, false) : y == 0 ? INFINITY : y == 2 ? -INFINITY : NAN;
}

static double inverse_erf(double y) {
    return fabs(y) < 0.5 ? invert(erf, y, true) : copysign(inverse_erfc(1 - fabs(y)), y);
}

static double inverse_normal_distribution(double y) {
    return -M_SQRT2 * inverse_erfc(2 * y);
}

static double scaled_erfc(double x) {
    if (x < 100)
        return (double)(expl((long double)x * x) * erfcl(x));
    double t = 1 / (2 * x * x);
    return (1 - t * (1 - 3 * t * (1 - 5 * t))) * M_2_SQRTPI / 2 / x;
}

static double modified_bessel(double x, int order) {
    double term = order ? x / 2 : 1, sum = term;
    for (int k = 1; k < 1000 && isfinite(sum); k++) {
        term *= x * x / (4.0 * k * (k + order));
        sum += term;
    }
    return sum;
}

static double sine_of_half_turns(double x) {
    double rest = remainder(x, 2);
    return sin(M_PI * (fabs(rest) > 0.5 ? copysign(1, rest) - rest : rest));
}

static double cosine_of_half_turns(double x) {
    return sin(M_PI * (0.5 - fabs(remainder(x, 2))));
}

typedef struct function {
    const char *name;
    double (*compute)(double);
} function;

static const function unary[] = {
    {"acos", acos},
    {"acosh", acosh},
    {"asin", asin},
    {"asinh", asinh},
    {"atan", atan},
    {"atanh", atanh},
    {"cbrt", cbrt},
    {"ceil", ceil},
    {"cos", cos},
    {"cosh", cosh},
    {"erf", erf},
    {"erfc", erfc},
    {"exp", exp},
    {"exp10", exp10},
    {"exp2", exp2},
    {"expm1", expm1},
    {"fabs", fabs},
    {"floor", floor},
    {"j0", j0},
    {"j1", j1},
    {"lgamma", lgamma},
    {"log", log},
    {"log10", log10},
    {"log1p", log1p},
    {"log2", log2},
    {"logb", logb},
    {"nearbyint", nearbyint},
    {"rint", rint},
    {"round", round},
    {"sin", sin},
    {"sinh", sinh},
    {"sqrt", sqrt},
    {"tan", tan},
    {"tanh", tanh},
    {"tgamma", tgamma},
    {"trunc", trunc},
    {"y0", y0},
    {"y1", y1},
    {"erfinv", inverse_erf},
    {"erfcinv", inverse_erfc},
    {"erfcx", scaled_erfc},
    {"normcdf", normal_distribution},
    {"normcdfinv", inverse_normal_distribution},
    {"sinpi", sine_of_half_turns},
    {"cospi", cosine_of_half_turns},
};

typedef struct call {
    const char *name;
    type_id precision;
} call;

static bool is(call c, const char *stem) {
    size_t length = strlen(stem);
    return strncmp(c.name, stem, length) == 0 && strcmp(c.name + length, c.precision == F32 ? "f" : "") == 0;
}

static bool compute_float(call c, const uint64_t *arguments, double *result) {
    double a = decode_float(arguments[0], c.precision), b = decode_float(arguments[1], c.precision);
    double third = decode_float(arguments[2], c.precision), fourth = decode_float(arguments[3], c.precision);
    for (int i = 0; i < COUNT(unary); i++) {
        if (is(c, unary[i].name)) {
            *result = unary[i].compute(a);
            return true;
        }
    }
#define FUNCTION(stem, value) \
    if (is(c, stem)) {        \
        *result = (value);    \
        return true;          \
    }
    FUNCTION("pow", pow(a, b))
    FUNCTION("powi", pow(a, (int32_t)arguments[1]))
    FUNCTION("fmod", fmod(a, b))
    FUNCTION("atan2", atan2(a, b))
    FUNCTION("copysign", copysign(a, b))
    FUNCTION("fdim", fdim(a, b))
    FUNCTION("fmin", minimum_number(a, b))
    FUNCTION("fmax", maximum_number(a, b))
    FUNCTION("remainder", remainder(a, b))
    FUNCTION("nextafter", c.precision == F32 ? nextafterf((float)a, (float)b) : nextafter(a, b))
    FUNCTION("fma", c.precision == F32 ? fmaf((float)a, (float)b, (float)third) : fma(a, b, third))
    FUNCTION("rsqrt", 1 / sqrt(a))
    FUNCTION("rcbrt", 1 / cbrt(a))
    FUNCTION("hypot", hypot(a, b))
    FUNCTION("rhypot", 1 / hypot(a, b))
    FUNCTION("norm3d", hypot(hypot(a, b), third))
    FUNCTION("rnorm3d", 1 / hypot(hypot(a, b), third))
    FUNCTION("norm4d", hypot(hypot(a, b), hypot(third, fourth)))
    FUNCTION("rnorm4d", 1 / hypot(hypot(a, b), hypot(third, fourth)))
    FUNCTION("ldexp", ldexp(a, (int32_t)arguments[1]))
    FUNCTION("scalbn", scalbn(a, (int32_t)arguments[1]))
    FUNCTION("jn", jn((int32_t)arguments[0], b))
    FUNCTION("yn", yn((int32_t)arguments[0], b))
    FUNCTION("cyl_bessel_i0", modified_bessel(a, 0))
    FUNCTION("cyl_bessel_i1", modified_bessel(a, 1))
#undef FUNCTION
    return false;
}

static bool compute(call c, const uint64_t *arguments, uint64_t *result) {
    double value = decode_float(arguments[0], c.precision);
    if (is(c, "ilogb"))
        *result = (uint64_t)ilogb(value);
    else if (is(c, "llrint") || is(c, "lrint"))
        *result = (uint64_t)llrint(value);
    else if (is(c, "llround") || is(c, "lround"))
        *result = (uint64_t)llround(value);
    else if (compute_float(c, arguments, &value))
        *result = encode_float(value, c.precision, NEAREST_EVEN, false);
    else
        return false;
    return true;
}

bool call_library(const char *name, const uint64_t arguments[MAX_ARGUMENTS], uint64_t *result) {
    if (strncmp(name, "fast_", 5) == 0) /* like the approximate instructions, these are better than the hardware's */
        name += 5;
    return compute((call){name, F32}, arguments, result) || compute((call){name, F64}, arguments, result) ||
           call_intrinsic(name, arguments, result);
}
