"""Extents are padded to powers of two, and the padding must never reach a function that the user wrote."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")


@tilewright.jit
def gcd(a, b):
    """This never ends if one of the two is 0."""
    while a != b:
        if a > b:
            a -= b
        else:
            b -= a
    return a


@pytest.mark.parametrize("use", ["map", "reduce", "scan"])
def test_a_users_function_does_not_run_on_padding(target, monkeypatch, use):
    @tilewright.jit
    def kernel(x, USE: tl.constexpr):
        i = tl.arange(0, 6)
        if USE == "map":
            result = tl.map_elementwise(gcd, tl.load(x + i), 6)
        elif USE == "reduce":
            result = tl.reduce(tl.load(x + i), 0, gcd)
        else:
            result = tl.associative_scan(tl.load(x + i), 0, gcd)
        tl.store(x + i, result)

    monkeypatch.setenv("TILEWRIGHT_EMULATOR_SECONDS", "10")
    x = np.array([6, 18, 24, 30, 36, 60], np.int32)
    target.run(kernel, (1,), x, use)
    np.testing.assert_array_equal(x, 6)
