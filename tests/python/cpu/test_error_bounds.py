"""The inline functions stay within the bounds that docs/cpu.md states, and the half conversions are exact."""

import math

import numpy as np
import pytest
from scipy import special

import tilewright as tw
import tilewright.language as tl
from tilewright.language.extra import libdevice

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 88.7, 88.8, -103.9, -104.1, 127.99, 128, -149]


def every_kind(dtype, count=1 << 17):
    """Random bit patterns, which cover every exponent, and dense samples of the ranges where the functions bend."""
    generator = np.random.default_rng(0)
    patterns = np.frombuffer(generator.bytes(count * np.dtype(dtype).itemsize), dtype)
    dense = [generator.uniform(-limit, limit, count) for limit in (1.5, 6, 160, 800, 140000)]
    return np.concatenate([patterns * 1, *dense, SPECIAL]).astype(dtype)


def ulps(got, exact):
    """The largest error in units of the last place. Infinities, NaNs and the signs of zeros must match."""
    rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    return float(np.max(np.abs(got[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))))


@tw.jit
def apply(x, y, out, n, FUNCTION: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    first = tl.load(x + i, mask=i < n)
    tl.store(out + i, FUNCTION(first) if y is None else FUNCTION(first, tl.load(y + i, mask=i < n)), mask=i < n)


def run(function, x, y=None, dtype=None):
    out = np.empty(len(x), dtype or x.dtype)
    apply[(tw.cdiv(len(x), 1024),)](x, y, out, len(x), function)
    return out


BOUNDS = {
    "exp": (tl.exp, np.exp, 1.5),
    "exp2": (tl.exp2, np.exp2, 1.5),
    "expm1": (libdevice.expm1, np.expm1, 2),
    "log": (tl.log, np.log, 1),
    "log2": (tl.log2, np.log2, 1.5),
    "log1p": (libdevice.log1p, np.log1p, 1.5),
    "sin": (tl.sin, np.sin, 2),
    "cos": (tl.cos, np.cos, 2),
    "atan": (libdevice.atan, np.arctan, 2.5),
    "tan": (libdevice.tan, np.tan, 4),
    "asin": (libdevice.asin, np.arcsin, 2),
    "acos": (libdevice.acos, np.arccos, 2),
    "sinh": (libdevice.sinh, np.sinh, 2),
    "cosh": (libdevice.cosh, np.cosh, 2),
    "asinh": (libdevice.asinh, np.arcsinh, 3),
    "acosh": (libdevice.acosh, np.arccosh, 3),
    "atanh": (libdevice.atanh, np.arctanh, 3),
    "log10": (libdevice.log10, np.log10, 2),
    "erfinv": (libdevice.erfinv, lambda x: np.copysign(special.erfinv(x), x), 2),
    "erfc": (libdevice.erfc, special.erfc, 4),
    "tanh": (libdevice.tanh, np.tanh, 1.5),
    "erf": (tl.erf, np.vectorize(math.erf), 1.5),
    "rsqrt": (tl.rsqrt, lambda x: 1 / np.sqrt(x), 1.5),
    "sqrt": (tl.sqrt, np.sqrt, 0.5),
    "floor": (tl.floor, np.floor, 0),
    "ceil": (tl.ceil, np.ceil, 0),
}


@pytest.mark.parametrize("name", BOUNDS)
def test_f32(name):
    function, reference, bound = BOUNDS[name]
    x = every_kind(np.float32)
    assert ulps(run(function, x), reference(x.astype(np.float64))) <= bound


@pytest.mark.parametrize("name", ["exp", "log"])
def test_f64(name):
    function, reference, _ = BOUNDS[name]
    x = every_kind(np.float64)
    assert ulps(run(function, x), reference(x.astype(np.longdouble))) <= 1


@pytest.mark.parametrize(
    "name, reference, bound",
    [("pow", np.power, 1.5), ("atan2", np.arctan2, 3), ("hypot", np.hypot, 1.5), ("fmod", np.fmod, 0)],
)
def test_two_operands(name, reference, bound):
    x = every_kind(np.float32)
    y = np.random.default_rng(1).permutation(x)
    y[::3] = np.rint(y[::3])
    pairs = np.array(np.meshgrid(SPECIAL, SPECIAL), np.float32).reshape(2, -1)
    x, y = np.concatenate([x, np.abs(x), pairs[0]]), np.concatenate([y, y / 16, pairs[1]])
    assert ulps(run(getattr(libdevice, name), x, y), reference(x.astype(np.float64), y.astype(np.float64))) <= bound


@tw.jit
def same(x):
    return x


def test_f16_conversions():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = halves.astype(np.float32)
    assert ulps(run(same, halves, dtype=np.float32), wide) == 0
    ties = (wide[:-1] + wide[1:]) / 2
    x = np.concatenate([every_kind(np.float32), ties, np.nextafter(ties, 0), np.float32([65519.99, 65520])])
    got, expected = run(same, x, dtype=np.float16), x.astype(np.float16)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(np.signbit(got[~np.isnan(x)]), np.signbit(x[~np.isnan(x)]))


@tw.jit
def through_bf16(x):
    return x.to(tl.bfloat16).to(tl.float32)


def test_bf16_rounds_to_even_and_keeps_subnormal_numbers():
    tops = np.arange(1 << 16, dtype=np.uint32) << 16
    bits = np.concatenate([tops + low for low in (0, 1, 0x7FFF, 0x8000, 0x8001)])
    x = bits.view(np.float32)
    expected = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    np.testing.assert_array_equal(run(through_bf16, x), np.where(np.isnan(x), np.nan, expected))
