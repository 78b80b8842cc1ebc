"""The elementwise functions of `tl`, libdevice and the random numbers."""

import importlib

import numpy as np
import pytest
from scipy import special

import tilewright.language as tl
from tilewright.language.extra import libdevice

FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "floor", "ceil")},
    "sqrt_rn": np.sqrt,
    "rsqrt": lambda x: x**-0.5,
    "erf": special.erf,
    "sigmoid": special.expit,
}
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 3e-6, "float64": 1e-14}


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_functions(check, dtype):
    x = np.linspace(0.05, 6, 70).astype(dtype)
    expected = [apply(x.astype(float)).astype(dtype) for apply in FUNCTIONS.values()]
    if x.itemsize == 2:  # a quotient of 16-bit floats is a float32
        expected[-1] = special.expit(x.astype(np.float32))
    tolerance = TOLERANCES[dtype]
    check(lambda x: [getattr(tl, name)(x) for name in FUNCTIONS], [x], expected, tolerance, tolerance / 4)


def test_correctly_rounded_functions(check, sample):
    x, y = np.abs(sample(200)), sample(200)
    check(lambda x, y: (tl.sqrt_rn(x), tl.div_rn(x, y), tl.fdiv(x, y, True)), (x, y), (np.sqrt(x), x / y, x / y))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_libdevice_rounding_and_classes(check, dtype):
    finite = np.array([-2.5, -1.5, -0.5, -0.25, 0, 0.49999997, 0.5, 1.5, 2.5, 2.75, 2**23 + 1, -(2.0**52) - 1], dtype)
    x = np.append(finite, np.array([np.inf, -np.inf, np.nan], dtype))
    away = np.copysign(np.trunc(x) + np.copysign(np.abs(np.modf(x)[0]) >= 0.5, x), x).astype(dtype)

    def function(x, finite):
        rounded = [libdevice.rint(x), libdevice.round(x), libdevice.trunc(x)]
        classes = libdevice.isnan(x), libdevice.isinf(x), libdevice.finitef(x), libdevice.signbit(finite)
        return *rounded, *classes, libdevice.llrint(finite), libdevice.llround(finite), libdevice.copysign(2.0, finite)

    classes = np.isnan(x), np.isinf(x), np.isfinite(x), np.int32(np.signbit(finite))
    whole = np.int64(np.rint(finite)), np.int64(away[:-3])
    check(function, (x, finite), (np.rint(x), away, np.trunc(x), *classes, *whole, np.copysign(2, finite)))


CALLS = {
    **{name: getattr(np, name) for name in ("tanh", "tan", "sinh", "cosh", "cbrt", "expm1", "log1p", "log10")},
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "asinh", "atanh")},
    **{name: getattr(special, name) for name in ("erfc", "erfcx", "erfinv", "erfcinv", "exp10", "j0", "j1", "y0")},
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "normcdf": special.ndtr,
    "normcdfinv": special.ndtri,
    "cyl_bessel_i0": special.i0,
    "sinpi": lambda x: np.sin(np.pi * x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
}
BINARY_CALLS = {"pow": np.power, "atan2": np.arctan2, "hypot": np.hypot, "fmod": np.fmod, "nextafter": np.nextafter}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_libdevice_calls(check, dtype):
    x, y = np.linspace(0.03, 0.97, 20).astype(dtype), np.linspace(0.4, 3, 20).astype(dtype)

    def function(x, y):
        results = [getattr(libdevice, name)(x) for name in CALLS]
        results += [getattr(libdevice, name)(x, y) for name in BINARY_CALLS]
        return *results, libdevice.pow(x, 3.0), libdevice.pow(x, -3), libdevice.pow(2.0, x), libdevice.ldexp(x, 4)

    expected = [apply(np.float64(x)).astype(dtype) for apply in CALLS.values()]
    expected += [*(apply(x, y) for apply in BINARY_CALLS.values()), x**3, x**-3, 2**x, x * 16]
    check(function, (x, y), expected, TOLERANCES[dtype], TOLERANCES[dtype])


def test_libdevice_integers_and_directed_rounding(check):
    n, x, one = np.int32([1, 6, 0, -1]), np.float32([1.5, -1.5, 2.5, 0.25]), np.ones(4, np.float32)

    def function(n, x, one):
        counts = libdevice.clz(n), libdevice.popc(n), libdevice.ffs(n), libdevice.popc(n.to(tl.int64))
        converted = libdevice.float2int_rn(x), libdevice.float2int_rd(x), libdevice.float_as_int(x)
        return *counts, *converted, libdevice.add_ru(one, 1e-20), libdevice.sub_rz(one, 1e-20)

    counts = np.int32([[31, 29, 32, 0], [1, 2, 0, 32], [1, 2, 0, 1], [1, 2, 0, 64]])
    converted = np.int32(np.rint(x)), np.int32(np.floor(x)), x.view(np.int32)
    check(function, (n, x, one), (*counts, *converted, np.nextafter(one, 2), np.nextafter(one, 0)))


def test_libdevice_on_pairs_of_integers(check):
    a, b = np.int32([7, -(2**31), 2**31 - 1, -3]), np.int32([2, -5, 2**31 - 1, 0x12345678])

    def function(a, b):
        halves = libdevice.hadd(a, b), libdevice.rhadd(a, b), libdevice.mulhi(a, b)
        return *halves, libdevice.sad(a, b, 1), libdevice.byte_perm(a, b, 0x5410), libdevice.int2float_rd(a)

    x, y = np.int64(a), np.int64(b)
    integers = (x + y) >> 1, (x + y + 1) >> 1, x * y >> 32, abs(x - y) + 1, y << 16 | x & 0xFFFF
    check(function, (a, b), (*(each.astype(np.int32) for each in integers), np.float32([7, -(2**31), 2**31 - 128, -3])))


def test_libdevice_has_every_import_path():
    cuda = importlib.import_module("tilewright.language.extra.cuda.libdevice")
    former = importlib.import_module("tilewright.language.libdevice")
    assert cuda.tanh is libdevice.tanh is former.tanh is tl.math.tanh
    assert not hasattr(tl.math, "no_such_function")


def test_inline_assembly(check, sample):
    x, y, bytes_ = sample(128, "uint32"), sample(128, "uint32"), sample(512, "uint8")

    def function(x, y, bytes_):
        pair = tl.inline_asm_elementwise(
            "sub.u32 $0, $2, $3; xor.b32 $1, $2, $3;", "=r,=r,r,r", [x, y], (tl.uint32, tl.uint32), True, 1
        )
        return *pair, tl.inline_asm_elementwise("and.b32 $0, $1, 0x0F0F0F0F;", "=r,r", [bytes_], tl.uint8, True, 4)

    check(function, (x, y, bytes_), (x - y, x ^ y, bytes_ & 15))


@pytest.mark.parametrize("shape", [(4, 8), (16, 12), (64, 64)], ids=str)
def test_a_pack_is_neighbours_along_the_last_axis(check, sample, shape):
    """Unpacking 4-bit weights relies on it, whichever way the tile was loaded."""
    x = sample(shape, "uint8")

    def reverse(x):
        return tl.inline_asm_elementwise("prmt.b32 $0, $1, 0, 0x0123;", "=r,r", [x], tl.uint8, True, 4)

    expected = x.reshape(-1, 4)[:, ::-1].reshape(shape)
    check(lambda x, turned: (reverse(x), reverse(turned.T).T), (x, x.T.copy()), (expected, expected.T))


def test_philox_known_answers(check):
    """The first and the last are from the known-answer tests of Random123."""

    def function(zero):
        wide = zero.to(tl.uint64)
        words = *tl.randint4x(0, zero), *tl.randint4x(42, zero + 1), tl.philox(0, wide, wide, wide, wide)[0]
        return *words, tl.rand(0, zero), tl.rand(42, zero + 1)

    first, second = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8], [0xFCDB2127, 0x53BA6CFD, 0x838F5A6E, 0x744E06FB]
    expected = *np.uint32(first + second), np.uint64(0x16554D9ECA36314C), *np.float32([0.7980929, 0.024562696])
    check(function, [np.int32(0)], expected)


def test_random_distributions(evaluate):
    def function(offsets):
        extremes = tl.uint_to_uniform_float(tl.join(2**31 - 1, -(2**31)))
        return (
            extremes,
            tl.rand(7, offsets + 2**32),
            *tl.rand4x(7, offsets),
            *tl.randn4x(7, offsets),
            tl.randn(7, offsets),
        )

    extremes, far, *draws = evaluate(function, np.arange(1024, dtype=np.int64))
    uniform, normal = np.array([far, *draws[:4]]), np.array(draws[4:8])
    assert (extremes == np.nextafter(np.float32(1), 0)).all()
    assert 0 <= uniform.min() < 0.01 and 0.99 < uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.02
    assert abs(normal.mean()) < 0.06 and abs(normal.std() - 1) < 0.05
    assert np.abs(np.corrcoef(uniform) - np.eye(5)).max() < 0.12
    assert np.array_equal(draws[8], normal[0])
