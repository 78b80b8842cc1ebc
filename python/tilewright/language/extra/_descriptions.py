"""The parameters and the docstring of each function of libdevice."""

from __future__ import annotations

import re

_TABLE = """\
abs(x) The absolute value.
acos(x) The arc cosine, in radians.
acosh(x) The inverse hyperbolic cosine.
add(x, y) `x + y`.
asin(x) The arc sine, in radians.
asinh(x) The inverse hyperbolic sine.
atan(x) The arc tangent, in radians.
atan2(y, x) The angle of the point `(x, y)`, from -pi to pi.
atanh(x) The inverse hyperbolic tangent.
brev(x) The bits of an integer in reverse order.
byte_perm(x, y, selector) Four of the eight bytes of `x` and `y`, each chosen by four bits of `selector`.
cbrt(x) The cube root.
ceil(x) The least whole number that is not below `x`.
clz(x) How many zero bits lead an integer.
copysign(x, y) The size of `x` with the sign of `y`.
cos(x) The cosine of an angle in radians.
cosh(x) The hyperbolic cosine.
cospi(x) The cosine of `pi * x`.
cyl_bessel_i0(x) The modified Bessel function of the first kind, of order 0.
cyl_bessel_i1(x) The modified Bessel function of the first kind, of order 1.
div(x, y) `x / y`.
divide(x, y) `x / y`.
double2hiint(x) The high 32 bits of a float64.
double2loint(x) The low 32 bits of a float64.
double_as_longlong(x) The bits of a float64, as an int64.
erf(x) The error function.
erfc(x) `1 - erf(x)`, accurate for large `x` too.
erfcinv(x) The inverse of `erfc`.
erfcx(x) `exp(x * x) * erfc(x)`.
erfinv(x) The inverse of `erf`.
exp(x) e to the power of `x`.
exp10(x) 10 to the power of `x`.
exp2(x) 2 to the power of `x`.
expm1(x) `exp(x) - 1`, accurate near zero too.
fdim(x, y) `x - y` if that is positive, else zero.
ffs(x) The position of the lowest set bit, from 1; or 0 if there is none.
finitef(x) Whether `x` is neither infinite nor a NaN.
float_as_int(x) The bits of a float32, as an int32.
float_as_uint(x) The bits of a float32, as a uint32.
floor(x) The greatest whole number that is not above `x`.
fma(x, y, z) `x * y + z`, with one rounding.
fmod(x, y) The remainder of `x / y`, with the sign of `x`.
hadd(x, y) The mean of two integers, rounded down, with no overflow.
hiloint2double(high, low) The float64 that has these two halves of its bits.
hypot(x, y) `sqrt(x * x + y * y)`, with no needless overflow.
ilogb(x) The binary exponent, as an integer.
int_as_float(x) The float32 that has the bits of an int32.
isfinited(x) Whether `x` is neither infinite nor a NaN.
isinf(x) Whether `x` is infinite.
isnan(x) Whether `x` is a NaN.
j0(x) The Bessel function of the first kind, of order 0.
j1(x) The Bessel function of the first kind, of order 1.
jn(n, x) The Bessel function of the first kind, of order `n`.
ldexp(x, n) `x` times 2 to the power of the integer `n`.
lgamma(x) The natural logarithm of the size of the gamma function.
llrint(x) The nearest int64, with ties to even.
llround(x) The nearest int64, with ties away from zero.
log(x) The natural logarithm.
log10(x) The logarithm to base 10.
log1p(x) `log(1 + x)`, accurate near zero too.
log2(x) The logarithm to base 2.
logb(x) The binary exponent, as a float.
longlong_as_double(x) The float64 that has the bits of an int64.
max(x, y) The larger of each pair. A NaN is passed over.
min(x, y) The smaller of each pair. A NaN is passed over.
mul(x, y) `x * y`.
mul24(x, y) The low 32 bits of the product of the low 24 bits of two integers.
mulhi(x, y) The high half of the product of two integers.
nearbyint(x) The nearest whole number, with ties to even.
nextafter(x, y) The next float after `x` in the direction of `y`.
norm3d(x, y, z) The length of a vector of three elements.
norm4d(x, y, z, w) The length of a vector of four elements.
normcdf(x) The standard normal distribution function.
normcdfinv(x) The inverse of `normcdf`.
popc(x) How many bits of an integer are set.
pow(x, y) `x` to the power of `y`, as a float.
rcbrt(x) `1 / cbrt(x)`.
rcp(x) `1 / x`.
rcp64h(x) An approximation of `1 / x`, from the high 32 bits of a float64.
remainder(x, y) `x - n * y`, for the integer `n` nearest to `x / y`.
rhadd(x, y) The mean of two integers, rounded up, with no overflow.
rhypot(x, y) `1 / hypot(x, y)`.
rint(x) The nearest whole number, with ties to even.
rnorm3d(x, y, z) `1 / norm3d(x, y, z)`.
rnorm4d(x, y, z, w) `1 / norm4d(x, y, z, w)`.
round(x) The nearest whole number, with ties away from zero.
rsqrt(x) `1 / sqrt(x)`.
sad(x, y, z) `abs(x - y) + z`, for integers.
saturatef(x) `x`, clamped to the range from 0 to 1.
scalbn(x, n) `x` times 2 to the power of the integer `n`.
signbit(x) 1 where the sign bit is set, else 0.
sin(x) The sine of an angle in radians.
sinh(x) The hyperbolic sine.
sinpi(x) The sine of `pi * x`.
sqrt(x) The square root.
sub(x, y) `x - y`.
tan(x) The tangent of an angle in radians.
tanh(x) The hyperbolic tangent.
tgamma(x) The gamma function.
trunc(x) The whole part, toward zero.
uint_as_float(x) The float32 that has the bits of a uint32.
y0(x) The Bessel function of the second kind, of order 0.
y1(x) The Bessel function of the second kind, of order 1.
yn(n, x) The Bessel function of the second kind, of order `n`.
"""
_PLAIN = {name: (parameters, text) for name, parameters, text in re.findall(r"^(\w+)\((.*?)\) (.*)", _TABLE, re.M)}
_ROUNDINGS = {"rn": "to the nearest", "rz": "toward zero", "rd": "down", "ru": "up"}
_TYPES = {"float": "float32", "double": "float64", "int": "int32", "uint": "uint32", "ll": "int64", "ull": "uint64"}


def describe(name: str) -> tuple[str, str]:
    if name in _PLAIN:
        return _PLAIN[name]
    if name.startswith("fast_"):
        parameters, text = _PLAIN[name.removeprefix("fast_").removesuffix("f")]
        return parameters, f"{text} It may give up accuracy for speed."
    stem, _, mode = name.rpartition("_")
    source, _, target = stem.partition("2")
    parameters, text = _PLAIN.get(stem) or ("x", f"Convert {_TYPES[source]} to {_TYPES[target]}.")
    return parameters, f"{text} It rounds {_ROUNDINGS[mode]}."
