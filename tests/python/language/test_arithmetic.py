"""Operators, promotion and casts, on every type."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz

import tilewright.language as tl

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
FLOAT8 = {
    tl.float8e4nv: float8_e4m3fn,
    tl.float8e5: float8_e5m2,
    tl.float8e4b8: float8_e4m3fnuz,
    tl.float8e5b16: float8_e5m2fnuz,
}


def comparisons(x, y):
    return x == y, x != y, x < y, x <= y, x > y, x >= y


def wrapping(x, y):
    return x + y, x - y, x * y, x & y, x | y, x ^ y, -x, ~x, abs(x), x + 3, 3 - x, *comparisons(x, y)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operators(check, sample, dtype):
    x, y = sample(75, dtype), sample(75, dtype)
    y[:5], y[5:25] = x[:5], y[5:25] % 7 + 1
    y[y == 0] = 1
    count = sample(75, dtype, 0, 8 * x.itemsize)
    remainder = np.fmod(x, y)
    expected = [*wrapping(x, y), (x - remainder) // y, remainder, x << count, x >> count]
    expected += [np.minimum(x, y), np.maximum(x, y), np.where(x < y, y, count), x.astype("f") / y.astype("f")]

    def function(x, y, n):
        chosen = tl.minimum(x, y), tl.maximum(x, y), tl.where(x < y, y, n)
        return *wrapping(x, y), x // y, x % y, x << n, x >> n, *chosen, x / y

    check(function, (x, y, count), expected, rtol=1e-6)


def test_masks_are_one_bit_integers(check):
    x, y = np.array([0, 0, 1, 1], bool), np.array([0, 1, 0, 1], bool)
    check(
        lambda x, y: (x + y, x * y, x & y, x | y, x ^ y, ~x, x + 1, x.logical_or(y), *comparisons(x, y)),
        (x, y),
        (x ^ y, x & y, x & y, x | y, x ^ y, ~x, x + np.int32(1), x | y, *comparisons(x, y)),
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operators(check, sample, dtype):
    x, y = sample(75, dtype), sample(75, dtype)
    x[:5], y[2:7] = [np.nan, np.inf, np.nan, 0.5, -0.0], [np.nan, 0.5, 1, np.nan, -np.inf]
    wide = np.float64 if dtype == "float64" else np.float32
    extreme = np.float32 if dtype == "bfloat16" else dtype

    def exact(x, y):
        return x + y, x - y, x * y, -x, abs(x), *comparisons(x, y)

    def function(x, y):
        keep = tl.PropagateNan.ALL
        extremes = tl.minimum(x, y), tl.maximum(x, y), tl.minimum(x, y, keep), tl.maximum(x, y, keep)
        return *exact(x, y), x / y, x % y, *extremes

    with np.errstate(all="ignore"):
        a, b = x.astype(wide), y.astype(wide)
        extremes = [apply(a, b).astype(extreme) for apply in (np.fmin, np.fmax, np.minimum, np.maximum)]
        check(function, (x, y), (*exact(x, y), a / b, np.fmod(a, b), *extremes), rtol=3 * np.finfo(wide).eps)


PROMOTIONS = [
    ("int8", "int16", "int16"),
    ("int32", "uint32", "uint32"),
    ("int64", "uint32", "int64"),
    ("bool", "int8", "int8"),
    ("int64", "float16", "float16"),
    ("int8", "bfloat16", "float32"),
    ("float16", "bfloat16", "float16"),
    ("float16", "float32", "float32"),
    ("float32", "float64", "float64"),
    ("float8_e4m3fn", "float8_e5m2", "float16"),
]


def test_promotion_of_two_values(check):
    arrays = [np.ones(2, name) for row in PROMOTIONS for name in row[:2]]
    expected = [np.full(2, 2, row[2]) for row in PROMOTIONS]
    check(lambda *tiles: [x + y for x, y in zip(tiles[::2], tiles[1::2], strict=True)], arrays, expected)


def test_constants_adapt_to_a_value_of_their_kind(check):
    half, byte = np.float16([1, 2]), np.int8([127, -7])
    check(
        lambda h, b: (h * 0.5, h + 1, b + 1, b * 0.5, b // 2, b % 2, tl.maximum(h, 0.0), tl.where(b > 0, h, 0)),
        (half, byte),
        (
            half / 2,
            half + 1,
            np.int8([-128, -6]),
            np.float32([63.5, -3.5]),
            np.int8([63, -3]),
            np.int8([1, -1]),
            np.float32(half),
            np.float16([1, 0]),
        ),
    )


def test_constants_take_the_first_type_that_fits(check):
    numbers = (True, -5, 2**31, 2**32, 2**63, 1.5, 1e50)
    types = ("bool", "int32", "uint32", "int64", "uint64", "float32", "float64")
    check(lambda: numbers, (), [np.array(number, name) for number, name in zip(numbers, types, strict=True)])


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS])
def test_casts(check, sample, source):
    """Integers from their whole range; floats only where the result is defined."""
    x = sample(40, source)
    if source in FLOATS:
        x = np.minimum(np.abs(x) * 40, 127).astype(source)
    x[0] = 0
    with np.errstate(over="ignore"):
        through = {name: "float32" if name in FLOATS[:2] else name for name in INTEGERS + FLOATS}
        expected = [x.astype(step).astype(name) for name, step in through.items()]
    check(lambda x: [*(x.to(getattr(tl, name)) for name in through), x.to(tl.int1)], [x], [*expected, x != 0])


def test_negative_floats_truncate_and_nan_is_true(check):
    x = np.float32([-2.7, -0.5, 2.7, -100.0])
    check(lambda x: (x.to(tl.int8), x.to(tl.int64), tl.sqrt(x).to(tl.int1)), [x], (np.int8(x), np.int64(x), x != 0))


@pytest.mark.parametrize("dtype", FLOAT8, ids=str)
def test_eight_bit_floats(check, dtype):
    model = FLOAT8[dtype]
    codes = np.arange(256, dtype=np.uint8)
    values = codes.view(model).astype(np.float32)
    finite = np.unique(values[np.isfinite(values)])
    ties = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [np.nan, 1e9, -1e9]])
    x, largest = x.astype(np.float32), float(finfo(model).max)

    def function(codes, x):
        small = codes.to(dtype, bitcast=True)
        return small.to(tl.float32), small.to(tl.float16), tl.abs(small).to(tl.float32), x.to(dtype)

    magnitudes = np.where(codes == 128, 0, np.abs(values))
    check(function, (codes, x), (values, np.float16(values), magnitudes, x.clip(-largest, largest).astype(model)))


def test_float8e4b15_is_a_scaled_e4m3(check):
    codes = np.arange(127, dtype=np.uint8)
    values = codes.view(float8_e4m3fn).astype(np.float32) / 256
    check(
        lambda c, v: (
            c.to(tl.float8e4b15, bitcast=True).to(tl.float32),
            v.to(tl.float8e4b15).to(tl.uint8, bitcast=True),
        ),
        (codes, values),
        (values, codes),
    )


def test_narrowing_toward_zero(check, sample):
    x = sample(64) + np.float32(5)
    bits = x.view(np.uint32)
    cut = [(bits >> lost << lost).view(np.float32) for lost in (13, 16, 21)]
    check(
        lambda x: [x.to(each, fp_downcast_rounding="rtz") for each in (tl.float16, tl.bfloat16, tl.float8e5)],
        [x],
        (cut[0].astype(np.float16), cut[1].astype(bfloat16), cut[2].astype(float8_e5m2)),
    )


def test_bitcasts_and_high_products(check, sample):
    x, a, b = sample(33), sample(33, "uint32"), sample(33, "uint64")
    high = [np.array([int(v) ** 2 >> 8 * w.itemsize for v in w], w.dtype) for w in (a, b)]
    check(
        lambda x, a, b: (x.to(tl.int32, bitcast=True), tl.umulhi(a, a), tl.umulhi(b, b), a.to(tl.int32) >> 31),
        (x, a, b),
        (x.view(np.int32), *high, a.view(np.int32) >> 31),
    )


def test_named_arithmetic(check):
    x, n = np.float32([-3, 0.5, 2, 9]), np.int32([0, 1, 8, 9])
    check(
        lambda x, n: (tl.add(x, 1), tl.sub(1, x), tl.mul(x, x), x**3, tl.fma(x, x, 1.0), tl.clamp(x, -1, 2), n.cdiv(8)),
        (x, n),
        (x + 1, 1 - x, x * x, x**3, x * x + 1, x.clip(-1, 2), np.int32([0, 1, 1, 2])),
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("fuses", [True, False])
def test_a_product_of_halves_fuses_into_a_sum_though_it_has_other_uses(check, sample, dtype, fuses):
    def function(a, b):
        product = a * b
        return product, a - product, product - a, product + b

    a, b = (sample(256, dtype, -128, 128) / dtype(32) + dtype(0.015625) for _ in "ab")
    x, y = a.astype(float), b.astype(float)
    product = x * y if fuses else (x * y).astype(dtype).astype(float)
    expected = [each.astype(dtype) for each in (product, x - product, product - x, product + y)]
    check(function, (a, b), expected, enable_fp_fusion=fuses)
