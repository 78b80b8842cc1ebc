"""The error of the f32 functions that expand inline, over every magnitude."""

import math

import numpy as np
import pytest

import tilewright
import tilewright.language as tl
from tilewright.language.extra import libdevice

pytestmark = pytest.mark.targets("cuda")

FUNCTIONS = {
    "exp": (libdevice.exp, np.exp),
    "log": (tl.log, np.log),
    "log2": (tl.log2, np.log2),
    "sin": (tl.sin, np.sin),
    "cos": (tl.cos, np.cos),
    "tanh": (libdevice.tanh, np.tanh),
    "erf": (tl.erf, np.vectorize(math.erf)),
}


@tilewright.jit
def apply(x, out, FUNCTION: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, FUNCTION(tl.load(x + i)))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_units_in_the_last_place(target, name):
    generator, count = np.random.default_rng(0), 1 << (13 if target.is_emulated else 19)
    any_bits = generator.integers(0, 1 << 32, count, dtype=np.uint32).view(np.float32)
    x = np.concatenate([any_bits, generator.uniform(-4, 4, count).astype(np.float32)])
    x[:8] = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 1.0, np.finfo(np.float32).max]
    x[8:1032] = np.arange(1024) * (np.pi / 2)
    x[1032:3080] = np.linspace(-105, 89, 2048)
    out = np.zeros_like(x)
    target.run(apply, (x.size // 1024,), x, out, FUNCTIONS[name][0])
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[name][1](x.astype(np.float64))
        exact[exact > np.finfo(np.float32).max] = np.inf
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(out[~finite], exact[~finite])
    np.testing.assert_array_equal(np.signbit(out[finite]), np.signbit(exact[finite]))
    errors = np.abs(out[finite] - exact[finite]) / np.spacing(np.abs(exact[finite]).astype(np.float32))
    # NVIDIA's logarithms are within one unit of the correctly rounded result.
    assert errors.max() <= (1.25 if name.startswith("log") else 2)


def test_ordinary_angles_need_no_f64_and_are_reduced_once_for_a_sine_and_a_cosine(target):
    @tilewright.jit
    def kernel(x, out):
        i = tl.arange(0, 1024)
        angle = tl.load(x + i)
        tl.store(out + i, tl.sin(angle))
        tl.store(out + 1024 + i, tl.cos(angle))

    x, out = np.linspace(-1e5, 1e5, 1024, dtype=np.float32), np.zeros((2, 1024), np.float32)
    x[5] = 1e30
    target.run(kernel, (1,), x, out)
    np.testing.assert_allclose(out, [np.sin(x.astype(np.float64)), np.cos(x.astype(np.float64))], atol=2e-7)
    if executed := target.executed():
        assert executed["cvt.f64.f32"] == 1


def test_exp_keeps_subnormal_results(target):
    x, out = np.linspace(-97, -87, 1024, dtype=np.float32), np.zeros(1024, np.float32)
    target.run(apply, (1,), x, out, tl.exp)
    np.testing.assert_allclose(out, np.exp(x.astype(np.float64)), rtol=0.01)


def test_the_precise_exp_needs_no_library(target):
    x = np.zeros(1024, np.float32)
    assert "call" not in target.run(apply, (1,), x, x, libdevice.exp).asm["ptx"]


def test_the_short_sigmoid_keeps_every_bit(target):
    @tilewright.jit
    def kernel(x, short, long, one):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(short + i, tl.sigmoid(tl.load(x + i)))
        tl.store(long + i, one / (one + tl.exp(-one * tl.load(x + i))))

    x = np.linspace(-110, 110, 1 << (12 if target.is_emulated else 20), dtype=np.float32)
    x[:5] = [0.0, -0.0, np.inf, -np.inf, np.nan]
    short, long = np.zeros((2, x.size), np.float32)
    assert "rcp.approx.ftz" in target.run(kernel, (x.size // 1024,), x, short, long, 1.0).asm["ptx"]
    subnormal = (long > 0) & (long < 2.0**-126)
    assert subnormal.any()
    # The emulator's division rounds those once, and the hardware's twice.
    np.testing.assert_allclose(short, long, rtol=0, atol=2.0**-149 if target.is_emulated else 0)
