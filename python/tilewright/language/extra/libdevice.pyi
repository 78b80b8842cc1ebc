# Written by scripts/stubs.
from typing import Any

from tilewright._frontend.values import tensor

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add_rd",
    "add_rn",
    "add_ru",
    "add_rz",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "brev",
    "byte_perm",
    "cbrt",
    "ceil",
    "clz",
    "copysign",
    "cos",
    "cosh",
    "cospi",
    "cyl_bessel_i0",
    "cyl_bessel_i1",
    "div_rd",
    "div_rn",
    "div_ru",
    "div_rz",
    "double2float_rd",
    "double2float_rn",
    "double2float_ru",
    "double2float_rz",
    "double2hiint",
    "double2int_rd",
    "double2int_rn",
    "double2int_ru",
    "double2int_rz",
    "double2ll_rd",
    "double2ll_rn",
    "double2ll_ru",
    "double2ll_rz",
    "double2loint",
    "double2uint_rd",
    "double2uint_rn",
    "double2uint_ru",
    "double2uint_rz",
    "double2ull_rd",
    "double2ull_rn",
    "double2ull_ru",
    "double2ull_rz",
    "double_as_longlong",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "exp",
    "exp10",
    "exp2",
    "expm1",
    "fast_cosf",
    "fast_dividef",
    "fast_exp10f",
    "fast_expf",
    "fast_log10f",
    "fast_log2f",
    "fast_logf",
    "fast_powf",
    "fast_sinf",
    "fast_tanf",
    "fast_tanhf",
    "fdim",
    "ffs",
    "finitef",
    "float2int_rd",
    "float2int_rn",
    "float2int_ru",
    "float2int_rz",
    "float2ll_rd",
    "float2ll_rn",
    "float2ll_ru",
    "float2ll_rz",
    "float2uint_rd",
    "float2uint_rn",
    "float2uint_ru",
    "float2uint_rz",
    "float2ull_rd",
    "float2ull_rn",
    "float2ull_ru",
    "float2ull_rz",
    "float_as_int",
    "float_as_uint",
    "floor",
    "fma",
    "fma_rd",
    "fma_rn",
    "fma_ru",
    "fma_rz",
    "fmod",
    "hadd",
    "hiloint2double",
    "hypot",
    "ilogb",
    "int2double_rn",
    "int2float_rd",
    "int2float_rn",
    "int2float_ru",
    "int2float_rz",
    "int_as_float",
    "isfinited",
    "isinf",
    "isnan",
    "j0",
    "j1",
    "jn",
    "ldexp",
    "lgamma",
    "ll2double_rd",
    "ll2double_rn",
    "ll2double_ru",
    "ll2double_rz",
    "ll2float_rd",
    "ll2float_rn",
    "ll2float_ru",
    "ll2float_rz",
    "llrint",
    "llround",
    "log",
    "log10",
    "log1p",
    "log2",
    "logb",
    "longlong_as_double",
    "max",
    "min",
    "mul24",
    "mul_rd",
    "mul_rn",
    "mul_ru",
    "mul_rz",
    "mulhi",
    "nearbyint",
    "nextafter",
    "norm3d",
    "norm4d",
    "normcdf",
    "normcdfinv",
    "popc",
    "pow",
    "rcbrt",
    "rcp64h",
    "rcp_rd",
    "rcp_rn",
    "rcp_ru",
    "rcp_rz",
    "remainder",
    "rhadd",
    "rhypot",
    "rint",
    "rnorm3d",
    "rnorm4d",
    "round",
    "rsqrt",
    "rsqrt_rn",
    "sad",
    "saturatef",
    "scalbn",
    "signbit",
    "sin",
    "sinh",
    "sinpi",
    "sqrt",
    "sqrt_rd",
    "sqrt_rn",
    "sqrt_ru",
    "sqrt_rz",
    "sub_rd",
    "sub_rn",
    "sub_ru",
    "sub_rz",
    "tan",
    "tanh",
    "tgamma",
    "trunc",
    "uint2double_rn",
    "uint2float_rd",
    "uint2float_rn",
    "uint2float_ru",
    "uint2float_rz",
    "uint_as_float",
    "ull2double_rd",
    "ull2double_rn",
    "ull2double_ru",
    "ull2double_rz",
    "ull2float_rd",
    "ull2float_rn",
    "ull2float_ru",
    "ull2float_rz",
    "y0",
    "y1",
    "yn",
]

def abs(x: Any, /) -> tensor:
    """The absolute value."""
def acos(x: Any, /) -> tensor:
    """The arc cosine, in radians."""
def acosh(x: Any, /) -> tensor:
    """The inverse hyperbolic cosine."""
def add_rd(x: Any, y: Any, /) -> tensor:
    """`x + y`. It rounds down."""
def add_rn(x: Any, y: Any, /) -> tensor:
    """`x + y`. It rounds to the nearest."""
def add_ru(x: Any, y: Any, /) -> tensor:
    """`x + y`. It rounds up."""
def add_rz(x: Any, y: Any, /) -> tensor:
    """`x + y`. It rounds toward zero."""
def asin(x: Any, /) -> tensor:
    """The arc sine, in radians."""
def asinh(x: Any, /) -> tensor:
    """The inverse hyperbolic sine."""
def atan(x: Any, /) -> tensor:
    """The arc tangent, in radians."""
def atan2(y: Any, x: Any, /) -> tensor:
    """The angle of the point `(x, y)`, from -pi to pi."""
def atanh(x: Any, /) -> tensor:
    """The inverse hyperbolic tangent."""
def brev(x: Any, /) -> tensor:
    """The bits of an integer in reverse order."""
def byte_perm(x: Any, y: Any, selector: Any, /) -> tensor:
    """Four of the eight bytes of `x` and `y`, each chosen by four bits of `selector`."""
def cbrt(x: Any, /) -> tensor:
    """The cube root."""
def ceil(x: Any, /) -> tensor:
    """The least whole number that is not below `x`."""
def clz(x: Any, /) -> tensor:
    """How many zero bits lead an integer."""
def copysign(x: Any, y: Any, /) -> tensor:
    """The size of `x` with the sign of `y`."""
def cos(x: Any, /) -> tensor:
    """The cosine of an angle in radians."""
def cosh(x: Any, /) -> tensor:
    """The hyperbolic cosine."""
def cospi(x: Any, /) -> tensor:
    """The cosine of `pi * x`."""
def cyl_bessel_i0(x: Any, /) -> tensor:
    """The modified Bessel function of the first kind, of order 0."""
def cyl_bessel_i1(x: Any, /) -> tensor:
    """The modified Bessel function of the first kind, of order 1."""
def div_rd(x: Any, y: Any, /) -> tensor:
    """`x / y`. It rounds down."""
def div_rn(x: Any, y: Any, /) -> tensor:
    """`x / y`. It rounds to the nearest."""
def div_ru(x: Any, y: Any, /) -> tensor:
    """`x / y`. It rounds up."""
def div_rz(x: Any, y: Any, /) -> tensor:
    """`x / y`. It rounds toward zero."""
def double2float_rd(x: Any, /) -> tensor:
    """Convert float64 to float32. It rounds down."""
def double2float_rn(x: Any, /) -> tensor:
    """Convert float64 to float32. It rounds to the nearest."""
def double2float_ru(x: Any, /) -> tensor:
    """Convert float64 to float32. It rounds up."""
def double2float_rz(x: Any, /) -> tensor:
    """Convert float64 to float32. It rounds toward zero."""
def double2hiint(x: Any, /) -> tensor:
    """The high 32 bits of a float64."""
def double2int_rd(x: Any, /) -> tensor:
    """Convert float64 to int32. It rounds down."""
def double2int_rn(x: Any, /) -> tensor:
    """Convert float64 to int32. It rounds to the nearest."""
def double2int_ru(x: Any, /) -> tensor:
    """Convert float64 to int32. It rounds up."""
def double2int_rz(x: Any, /) -> tensor:
    """Convert float64 to int32. It rounds toward zero."""
def double2ll_rd(x: Any, /) -> tensor:
    """Convert float64 to int64. It rounds down."""
def double2ll_rn(x: Any, /) -> tensor:
    """Convert float64 to int64. It rounds to the nearest."""
def double2ll_ru(x: Any, /) -> tensor:
    """Convert float64 to int64. It rounds up."""
def double2ll_rz(x: Any, /) -> tensor:
    """Convert float64 to int64. It rounds toward zero."""
def double2loint(x: Any, /) -> tensor:
    """The low 32 bits of a float64."""
def double2uint_rd(x: Any, /) -> tensor:
    """Convert float64 to uint32. It rounds down."""
def double2uint_rn(x: Any, /) -> tensor:
    """Convert float64 to uint32. It rounds to the nearest."""
def double2uint_ru(x: Any, /) -> tensor:
    """Convert float64 to uint32. It rounds up."""
def double2uint_rz(x: Any, /) -> tensor:
    """Convert float64 to uint32. It rounds toward zero."""
def double2ull_rd(x: Any, /) -> tensor:
    """Convert float64 to uint64. It rounds down."""
def double2ull_rn(x: Any, /) -> tensor:
    """Convert float64 to uint64. It rounds to the nearest."""
def double2ull_ru(x: Any, /) -> tensor:
    """Convert float64 to uint64. It rounds up."""
def double2ull_rz(x: Any, /) -> tensor:
    """Convert float64 to uint64. It rounds toward zero."""
def double_as_longlong(x: Any, /) -> tensor:
    """The bits of a float64, as an int64."""
def erf(x: Any, /) -> tensor:
    """The error function."""
def erfc(x: Any, /) -> tensor:
    """`1 - erf(x)`, accurate for large `x` too."""
def erfcinv(x: Any, /) -> tensor:
    """The inverse of `erfc`."""
def erfcx(x: Any, /) -> tensor:
    """`exp(x * x) * erfc(x)`."""
def erfinv(x: Any, /) -> tensor:
    """The inverse of `erf`."""
def exp(x: Any, /) -> tensor:
    """e to the power of `x`."""
def exp10(x: Any, /) -> tensor:
    """10 to the power of `x`."""
def exp2(x: Any, /) -> tensor:
    """2 to the power of `x`."""
def expm1(x: Any, /) -> tensor:
    """`exp(x) - 1`, accurate near zero too."""
def fast_cosf(x: Any, /) -> tensor:
    """The cosine of an angle in radians. It may give up accuracy for speed."""
def fast_dividef(x: Any, y: Any, /) -> tensor:
    """`x / y`. It may give up accuracy for speed."""
def fast_exp10f(x: Any, /) -> tensor:
    """10 to the power of `x`. It may give up accuracy for speed."""
def fast_expf(x: Any, /) -> tensor:
    """e to the power of `x`. It may give up accuracy for speed."""
def fast_log10f(x: Any, /) -> tensor:
    """The logarithm to base 10. It may give up accuracy for speed."""
def fast_log2f(x: Any, /) -> tensor:
    """The logarithm to base 2. It may give up accuracy for speed."""
def fast_logf(x: Any, /) -> tensor:
    """The natural logarithm. It may give up accuracy for speed."""
def fast_powf(x: Any, y: Any, /) -> tensor:
    """`x` to the power of `y`, as a float. It may give up accuracy for speed."""
def fast_sinf(x: Any, /) -> tensor:
    """The sine of an angle in radians. It may give up accuracy for speed."""
def fast_tanf(x: Any, /) -> tensor:
    """The tangent of an angle in radians. It may give up accuracy for speed."""
def fast_tanhf(x: Any, /) -> tensor:
    """The hyperbolic tangent. It may give up accuracy for speed."""
def fdim(x: Any, y: Any, /) -> tensor:
    """`x - y` if that is positive, else zero."""
def ffs(x: Any, /) -> tensor:
    """The position of the lowest set bit, from 1; or 0 if there is none."""
def finitef(x: Any, /) -> tensor:
    """Whether `x` is neither infinite nor a NaN."""
def float2int_rd(x: Any, /) -> tensor:
    """Convert float32 to int32. It rounds down."""
def float2int_rn(x: Any, /) -> tensor:
    """Convert float32 to int32. It rounds to the nearest."""
def float2int_ru(x: Any, /) -> tensor:
    """Convert float32 to int32. It rounds up."""
def float2int_rz(x: Any, /) -> tensor:
    """Convert float32 to int32. It rounds toward zero."""
def float2ll_rd(x: Any, /) -> tensor:
    """Convert float32 to int64. It rounds down."""
def float2ll_rn(x: Any, /) -> tensor:
    """Convert float32 to int64. It rounds to the nearest."""
def float2ll_ru(x: Any, /) -> tensor:
    """Convert float32 to int64. It rounds up."""
def float2ll_rz(x: Any, /) -> tensor:
    """Convert float32 to int64. It rounds toward zero."""
def float2uint_rd(x: Any, /) -> tensor:
    """Convert float32 to uint32. It rounds down."""
def float2uint_rn(x: Any, /) -> tensor:
    """Convert float32 to uint32. It rounds to the nearest."""
def float2uint_ru(x: Any, /) -> tensor:
    """Convert float32 to uint32. It rounds up."""
def float2uint_rz(x: Any, /) -> tensor:
    """Convert float32 to uint32. It rounds toward zero."""
def float2ull_rd(x: Any, /) -> tensor:
    """Convert float32 to uint64. It rounds down."""
def float2ull_rn(x: Any, /) -> tensor:
    """Convert float32 to uint64. It rounds to the nearest."""
def float2ull_ru(x: Any, /) -> tensor:
    """Convert float32 to uint64. It rounds up."""
def float2ull_rz(x: Any, /) -> tensor:
    """Convert float32 to uint64. It rounds toward zero."""
def float_as_int(x: Any, /) -> tensor:
    """The bits of a float32, as an int32."""
def float_as_uint(x: Any, /) -> tensor:
    """The bits of a float32, as a uint32."""
def floor(x: Any, /) -> tensor:
    """The greatest whole number that is not above `x`."""
def fma(x: Any, y: Any, z: Any, /) -> tensor:
    """`x * y + z`, with one rounding."""
def fma_rd(x: Any, y: Any, z: Any, /) -> tensor:
    """`x * y + z`, with one rounding. It rounds down."""
def fma_rn(x: Any, y: Any, z: Any, /) -> tensor:
    """`x * y + z`, with one rounding. It rounds to the nearest."""
def fma_ru(x: Any, y: Any, z: Any, /) -> tensor:
    """`x * y + z`, with one rounding. It rounds up."""
def fma_rz(x: Any, y: Any, z: Any, /) -> tensor:
    """`x * y + z`, with one rounding. It rounds toward zero."""
def fmod(x: Any, y: Any, /) -> tensor:
    """The remainder of `x / y`, with the sign of `x`."""
def hadd(x: Any, y: Any, /) -> tensor:
    """The mean of two integers, rounded down, with no overflow."""
def hiloint2double(high: Any, low: Any, /) -> tensor:
    """The float64 that has these two halves of its bits."""
def hypot(x: Any, y: Any, /) -> tensor:
    """`sqrt(x * x + y * y)`, with no needless overflow."""
def ilogb(x: Any, /) -> tensor:
    """The binary exponent, as an integer."""
def int2double_rn(x: Any, /) -> tensor:
    """Convert int32 to float64. It rounds to the nearest."""
def int2float_rd(x: Any, /) -> tensor:
    """Convert int32 to float32. It rounds down."""
def int2float_rn(x: Any, /) -> tensor:
    """Convert int32 to float32. It rounds to the nearest."""
def int2float_ru(x: Any, /) -> tensor:
    """Convert int32 to float32. It rounds up."""
def int2float_rz(x: Any, /) -> tensor:
    """Convert int32 to float32. It rounds toward zero."""
def int_as_float(x: Any, /) -> tensor:
    """The float32 that has the bits of an int32."""
def isfinited(x: Any, /) -> tensor:
    """Whether `x` is neither infinite nor a NaN."""
def isinf(x: Any, /) -> tensor:
    """Whether `x` is infinite."""
def isnan(x: Any, /) -> tensor:
    """Whether `x` is a NaN."""
def j0(x: Any, /) -> tensor:
    """The Bessel function of the first kind, of order 0."""
def j1(x: Any, /) -> tensor:
    """The Bessel function of the first kind, of order 1."""
def jn(n: Any, x: Any, /) -> tensor:
    """The Bessel function of the first kind, of order `n`."""
def ldexp(x: Any, n: Any, /) -> tensor:
    """`x` times 2 to the power of the integer `n`."""
def lgamma(x: Any, /) -> tensor:
    """The natural logarithm of the size of the gamma function."""
def ll2double_rd(x: Any, /) -> tensor:
    """Convert int64 to float64. It rounds down."""
def ll2double_rn(x: Any, /) -> tensor:
    """Convert int64 to float64. It rounds to the nearest."""
def ll2double_ru(x: Any, /) -> tensor:
    """Convert int64 to float64. It rounds up."""
def ll2double_rz(x: Any, /) -> tensor:
    """Convert int64 to float64. It rounds toward zero."""
def ll2float_rd(x: Any, /) -> tensor:
    """Convert int64 to float32. It rounds down."""
def ll2float_rn(x: Any, /) -> tensor:
    """Convert int64 to float32. It rounds to the nearest."""
def ll2float_ru(x: Any, /) -> tensor:
    """Convert int64 to float32. It rounds up."""
def ll2float_rz(x: Any, /) -> tensor:
    """Convert int64 to float32. It rounds toward zero."""
def llrint(x: Any, /) -> tensor:
    """The nearest int64, with ties to even."""
def llround(x: Any, /) -> tensor:
    """The nearest int64, with ties away from zero."""
def log(x: Any, /) -> tensor:
    """The natural logarithm."""
def log10(x: Any, /) -> tensor:
    """The logarithm to base 10."""
def log1p(x: Any, /) -> tensor:
    """`log(1 + x)`, accurate near zero too."""
def log2(x: Any, /) -> tensor:
    """The logarithm to base 2."""
def logb(x: Any, /) -> tensor:
    """The binary exponent, as a float."""
def longlong_as_double(x: Any, /) -> tensor:
    """The float64 that has the bits of an int64."""
def max(x: Any, y: Any, /) -> tensor:
    """The larger of each pair. A NaN is passed over."""
def min(x: Any, y: Any, /) -> tensor:
    """The smaller of each pair. A NaN is passed over."""
def mul24(x: Any, y: Any, /) -> tensor:
    """The low 32 bits of the product of the low 24 bits of two integers."""
def mul_rd(x: Any, y: Any, /) -> tensor:
    """`x * y`. It rounds down."""
def mul_rn(x: Any, y: Any, /) -> tensor:
    """`x * y`. It rounds to the nearest."""
def mul_ru(x: Any, y: Any, /) -> tensor:
    """`x * y`. It rounds up."""
def mul_rz(x: Any, y: Any, /) -> tensor:
    """`x * y`. It rounds toward zero."""
def mulhi(x: Any, y: Any, /) -> tensor:
    """The high half of the product of two integers."""
def nearbyint(x: Any, /) -> tensor:
    """The nearest whole number, with ties to even."""
def nextafter(x: Any, y: Any, /) -> tensor:
    """The next float after `x` in the direction of `y`."""
def norm3d(x: Any, y: Any, z: Any, /) -> tensor:
    """The length of a vector of three elements."""
def norm4d(x: Any, y: Any, z: Any, w: Any, /) -> tensor:
    """The length of a vector of four elements."""
def normcdf(x: Any, /) -> tensor:
    """The standard normal distribution function."""
def normcdfinv(x: Any, /) -> tensor:
    """The inverse of `normcdf`."""
def popc(x: Any, /) -> tensor:
    """How many bits of an integer are set."""
def pow(x: Any, y: Any, /) -> tensor:
    """`x` to the power of `y`, as a float."""
def rcbrt(x: Any, /) -> tensor:
    """`1 / cbrt(x)`."""
def rcp64h(x: Any, /) -> tensor:
    """An approximation of `1 / x`, from the high 32 bits of a float64."""
def rcp_rd(x: Any, /) -> tensor:
    """`1 / x`. It rounds down."""
def rcp_rn(x: Any, /) -> tensor:
    """`1 / x`. It rounds to the nearest."""
def rcp_ru(x: Any, /) -> tensor:
    """`1 / x`. It rounds up."""
def rcp_rz(x: Any, /) -> tensor:
    """`1 / x`. It rounds toward zero."""
def remainder(x: Any, y: Any, /) -> tensor:
    """`x - n * y`, for the integer `n` nearest to `x / y`."""
def rhadd(x: Any, y: Any, /) -> tensor:
    """The mean of two integers, rounded up, with no overflow."""
def rhypot(x: Any, y: Any, /) -> tensor:
    """`1 / hypot(x, y)`."""
def rint(x: Any, /) -> tensor:
    """The nearest whole number, with ties to even."""
def rnorm3d(x: Any, y: Any, z: Any, /) -> tensor:
    """`1 / norm3d(x, y, z)`."""
def rnorm4d(x: Any, y: Any, z: Any, w: Any, /) -> tensor:
    """`1 / norm4d(x, y, z, w)`."""
def round(x: Any, /) -> tensor:
    """The nearest whole number, with ties away from zero."""
def rsqrt(x: Any, /) -> tensor:
    """`1 / sqrt(x)`."""
def rsqrt_rn(x: Any, /) -> tensor:
    """`1 / sqrt(x)`. It rounds to the nearest."""
def sad(x: Any, y: Any, z: Any, /) -> tensor:
    """`abs(x - y) + z`, for integers."""
def saturatef(x: Any, /) -> tensor:
    """`x`, clamped to the range from 0 to 1."""
def scalbn(x: Any, n: Any, /) -> tensor:
    """`x` times 2 to the power of the integer `n`."""
def signbit(x: Any, /) -> tensor:
    """1 where the sign bit is set, else 0."""
def sin(x: Any, /) -> tensor:
    """The sine of an angle in radians."""
def sinh(x: Any, /) -> tensor:
    """The hyperbolic sine."""
def sinpi(x: Any, /) -> tensor:
    """The sine of `pi * x`."""
def sqrt(x: Any, /) -> tensor:
    """The square root."""
def sqrt_rd(x: Any, /) -> tensor:
    """The square root. It rounds down."""
def sqrt_rn(x: Any, /) -> tensor:
    """The square root. It rounds to the nearest."""
def sqrt_ru(x: Any, /) -> tensor:
    """The square root. It rounds up."""
def sqrt_rz(x: Any, /) -> tensor:
    """The square root. It rounds toward zero."""
def sub_rd(x: Any, y: Any, /) -> tensor:
    """`x - y`. It rounds down."""
def sub_rn(x: Any, y: Any, /) -> tensor:
    """`x - y`. It rounds to the nearest."""
def sub_ru(x: Any, y: Any, /) -> tensor:
    """`x - y`. It rounds up."""
def sub_rz(x: Any, y: Any, /) -> tensor:
    """`x - y`. It rounds toward zero."""
def tan(x: Any, /) -> tensor:
    """The tangent of an angle in radians."""
def tanh(x: Any, /) -> tensor:
    """The hyperbolic tangent."""
def tgamma(x: Any, /) -> tensor:
    """The gamma function."""
def trunc(x: Any, /) -> tensor:
    """The whole part, toward zero."""
def uint2double_rn(x: Any, /) -> tensor:
    """Convert uint32 to float64. It rounds to the nearest."""
def uint2float_rd(x: Any, /) -> tensor:
    """Convert uint32 to float32. It rounds down."""
def uint2float_rn(x: Any, /) -> tensor:
    """Convert uint32 to float32. It rounds to the nearest."""
def uint2float_ru(x: Any, /) -> tensor:
    """Convert uint32 to float32. It rounds up."""
def uint2float_rz(x: Any, /) -> tensor:
    """Convert uint32 to float32. It rounds toward zero."""
def uint_as_float(x: Any, /) -> tensor:
    """The float32 that has the bits of a uint32."""
def ull2double_rd(x: Any, /) -> tensor:
    """Convert uint64 to float64. It rounds down."""
def ull2double_rn(x: Any, /) -> tensor:
    """Convert uint64 to float64. It rounds to the nearest."""
def ull2double_ru(x: Any, /) -> tensor:
    """Convert uint64 to float64. It rounds up."""
def ull2double_rz(x: Any, /) -> tensor:
    """Convert uint64 to float64. It rounds toward zero."""
def ull2float_rd(x: Any, /) -> tensor:
    """Convert uint64 to float32. It rounds down."""
def ull2float_rn(x: Any, /) -> tensor:
    """Convert uint64 to float32. It rounds to the nearest."""
def ull2float_ru(x: Any, /) -> tensor:
    """Convert uint64 to float32. It rounds up."""
def ull2float_rz(x: Any, /) -> tensor:
    """Convert uint64 to float32. It rounds toward zero."""
def y0(x: Any, /) -> tensor:
    """The Bessel function of the second kind, of order 0."""
def y1(x: Any, /) -> tensor:
    """The Bessel function of the second kind, of order 1."""
def yn(n: Any, x: Any, /) -> tensor:
    """The Bessel function of the second kind, of order `n`."""
def _bits(x: tensor) -> tensor: ...
