"""Operators, promotion and casts, on every type."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz

import tilewright as tw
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


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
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


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_constant_minus_zero_keeps_its_sign(target, dtype):
    @tw.jit
    def kernel(x, out):
        i = tl.arange(0, 16)
        one, named = tl.load(x + i), -0.0
        tl.store(out + i, tl.full([16], -0.0, one.dtype))
        tl.store(out + 16 + i, tl.load(x + i, mask=one > 5, other=-0.0))
        tl.store(out + 32 + i, tl.load(x + i, mask=i < tl.program_id(0), other=-0.0))
        tl.store(out + 48 + i, tl.where(one > 5, one, -0.0))
        tl.store(out + 64 + i, one / -0.0)
        tl.store(out + 80 + i, one * named)
        tl.store(out + 96 + i, 0.0 if tl.program_id(0) > 0 else -0.0)

    out = np.ones((7, 16), dtype)
    target.run(kernel, (1,), np.ones(16, dtype), out)
    assert [set(map(str, row)) for row in out] == [{"-0.0"}] * 4 + [{"-inf"}] + [{"-0.0"}] * 2


def test_a_python_float_meets_float64_unrounded(target):
    @tw.jit
    def kernel(x, out):
        zero, tenth = tl.load(x), 0.1
        tl.store(out, zero + tenth)
        tl.store(out + 1, 0.1)
        tl.store(out + 2, tl.load(x, mask=zero > 0, other=0.1))
        tl.store(out + 3, tl.maximum(zero, 0.1))
        tl.store(out + 4, tl.load(x + 1), mask=tl.load(x + 1) == 0.1)
        tl.store(out + 5, tl.fma(zero, zero, 0.1))
        tl.store(out + 6, tl.cast(0.1, tl.float64))
        tl.store(out + 7, tl.where(zero > 0, zero, tenth))
        tl.atomic_add(out + 8, 0.1)
        tl.store(out + 9, zero + tenth.to(tl.float32))
        tl.static_assert((zero.to(tl.float16) * tenth).dtype == tl.float32)

    out = np.zeros(10)
    target.run(kernel, (1,), np.array([0, 0.1]), out)
    assert out.tolist() == [0.1] * 9 + [float(np.float32(0.1))]


@pytest.mark.parametrize("narrow", [tl.float16, tl.bfloat16, *FLOAT8])
def test_float64_narrows_with_one_rounding(check, narrow):
    step, nudge = 2.0**-narrow.fp_mantissa_width, 2.0**-40
    tiniest = 2.0 ** (1 - narrow.exponent_bias) * step
    given = [
        1 + step / 2 + nudge,
        1 + 1.5 * step - nudge,
        1 + step / 2,
        1 + 1.5 * step,
        tiniest / 2 * (1 + nudge),
        1e-300,
    ]
    wanted = [1 + step, 1 + step, 1, 1 + 2 * step, tiniest, 0]
    x, expected = (np.array([*each, *(-value for value in each), np.nan]) for each in (given, wanted))
    check(
        lambda x: (x.to(narrow).to(tl.float64), tl.full((), given[0], narrow).to(tl.float64)),
        [x],
        [expected, expected[0]],
    )


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_a_wide_integer_becomes_bfloat16_with_one_rounding(check, dtype):
    given, wanted = [0, 255, np.iinfo(dtype).min], [0, 255, np.iinfo(dtype).min]
    for power in range(9, np.iinfo(dtype).max.bit_length()):
        base, step = 1 << power, 1 << (power - 7)
        for sign in (1, -1)[: 1 + dtype.startswith("int")]:
            given += [sign * (base + extra) for extra in (step // 2 + 1, 3 * step // 2 - 1, step // 2, 3 * step // 2)]
            wanted += [sign * (base + extra) for extra in (step, step, 0, 2 * step)]
    check(lambda x: x.to(tl.bfloat16).to(tl.float64), [np.array(given, dtype)], np.array(wanted, float))


def test_a_small_integer_becomes_bfloat16_with_no_extra_work(target):
    @tw.jit
    def kernel(x, out):
        i = tl.arange(0, 8)
        tl.store(out + i, ((tl.load(x) >> 4 * i & 15) - 8).to(tl.bfloat16))

    out = np.zeros(8, bfloat16)
    compiled = target.run(kernel, (1,), np.int32([0x76543210]), out)
    assert out.tolist() == list(range(-8, 0))
    assert "select" in compiled.asm["ttir"] and "select" not in compiled.asm["ttgir"]
