"""Reductions, scans, sorting and matrix products."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from scipy import special

import tilewright as tw
import tilewright.language as tl

# The type of the elements, of their sum, and of their maximum.
TYPES = [
    ("bool", "uint32", "int32"),
    ("int8", "int32", "int32"),
    ("uint16", "uint32", "int32"),
    ("int32", "int32", "int32"),
    ("uint64", "uint64", "uint64"),
    ("float16", "float16", "float32"),
    ("bfloat16", "bfloat16", "float32"),
    ("float32", "float32", "float32"),
    ("float64", "float64", "float64"),
]


@pytest.mark.parametrize("dtype, total, extreme", TYPES)
def test_reductions_of_each_type(check, sample, dtype, total, extreme):
    x = sample((6, 40), dtype, 0 if dtype[0] == "u" else -3, 4)
    exact = x.astype(np.int64)
    check(
        lambda x: (x.sum(1), x.max(0), x.min(1), x.argmax(1), x.argmin(0), x.cumsum(1), x.sum(dtype=tl.float64)),
        [x],
        (
            exact.sum(1).astype(total),
            exact.max(0).astype(extreme),
            exact.min(1).astype(extreme),
            np.int32(exact.argmax(1)),
            np.int32(exact.argmin(0)),
            exact.cumsum(1).astype("float32" if dtype == "bfloat16" else total),
            np.float64(exact.sum()),
        ),
    )


@pytest.mark.parametrize("shape", [(1,), (1000,), (64, 32), (3, 130), (2, 7, 16)], ids=str)
def test_reductions_and_scans_on_each_axis(check, sample, shape):
    x, axes = sample(shape, "int32", -50, 50), range(-1, len(shape) - 1)

    def function(x):
        results = [x.sum(), x.max(keep_dims=True), x.argmin(None)]
        for axis in axes:
            results += [x.sum(axis, keep_dims=True), x.xor_sum(axis), x.reduce_or(axis)]
            results += [*x.max(axis, return_indices=True), x.cumsum(axis), x.cumsum(axis, reverse=True)]
        return results

    expected = [x.sum(), x.max(keepdims=True), x.argmin()]
    for axis in axes:
        expected += [x.sum(axis, keepdims=True), np.bitwise_xor.reduce(x, axis), np.bitwise_or.reduce(x, axis)]
        expected += [x.max(axis), x.argmax(axis), x.cumsum(axis), np.flip(np.flip(x, axis).cumsum(axis), axis)]
    check(function, [x], [np.int32(each) for each in expected])


def test_extremes_pass_over_nan(check):
    x = np.float32([[np.nan, 2, 7, 7], [-np.inf, np.nan, -np.inf, -np.inf], [np.nan] * 4])
    expected = np.float32([7, -np.inf, np.nan]), np.int32([2, 0, 3]), np.int32([1, 0, 3])
    check(lambda x: (x.max(1), x.argmax(1), x.argmin(1)), [x], expected)


def test_softmax_and_cumprod(check, sample):
    x = sample((5, 24))
    expected = special.softmax(x, 0), special.softmax(x, 1), x.cumprod(1)
    check(lambda x: (tl.softmax(x), tl.softmax(x, 1), tl.cumprod(x, 1)), [x], expected, rtol=1e-5)


@tw.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@tw.jit
def last_positive(left, right):
    if right > 0:
        return right
    return left


@pytest.mark.parametrize("shape, axis", [((3, 70), 1), ((37, 4), 0), ((256,), 0)], ids=str)
def test_combiners_keep_left_before_right(check, sample, shape, axis):
    scale, shift = sample(shape, "int32") | 1, sample(shape, "int32")

    def recurrence(step):
        scales, states = (np.moveaxis(each, axis, 0)[::step].copy() for each in (scale, shift))
        for at in range(1, len(states)):
            states[at : at + 1] += states[at - 1 : at] * scales[at : at + 1]
        return np.moveaxis(states[::step], 0, axis)

    def function(*pair):
        scans = [tl.associative_scan(pair, axis, compose, reverse)[1] for reverse in (False, True)]
        return *scans, tl.associative_scan(pair[1], axis, last_positive)

    places = np.where(shift > 0, np.indices(shape)[axis], 0)
    latest = np.take_along_axis(shift, np.maximum.accumulate(places, axis), axis)
    check(function, (scale, shift), (recurrence(1), recurrence(-1), latest))


@tw.jit
def merge_moments(count, mean, other_count, other_mean):
    total = count + other_count
    return total, mean + (other_mean - mean) * (other_count / total)


def test_reduce_of_several_tiles(check, sample):
    x = sample((4, 50))
    check(
        lambda x: tl.reduce((tl.full(x.shape, 1, tl.int32), x), 1, merge_moments),
        [x],
        (np.full(4, 50, np.int32), x.mean(1)),
        atol=1e-6,
    )


@tw.jit
def collatz_steps(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def test_map_elementwise(check):
    n = np.arange(1, 25, dtype=np.int32).reshape(4, 6)
    steps = np.int32(np.vectorize(collatz_steps.fn)(n))
    check(
        lambda n: (tl.map_elementwise(collatz_steps, n), tl.map_elementwise(lambda a, b: (b, a), n, pack=2)),
        [n],
        (steps, n.reshape(-1, 2)[:, ::-1].reshape(4, 6)),
    )


def test_histogram(check, sample):
    x = sample(300, "int32", -3, 14)
    counts = [np.int32([np.sum(part == value) for value in range(10)]) for part in (x, x[:100])]
    check(lambda x: (tl.histogram(x, 10), tl.histogram(x, 10, tl.arange(0, 300) < 100)), [x], counts)


@pytest.mark.parametrize(
    "shape, axis, dtype",
    [
        ((4, 16), -1, "float32"),
        ((11, 2), 0, "int64"),
        ((2, 8), 1, "bfloat16"),
        ((13,), 0, "uint8"),
        ((3, 1), 1, "uint32"),
    ],
    ids=str,
)
def test_sort_and_topk(check, sample, shape, axis, dtype):
    x, k = sample(shape, dtype), min(3, shape[axis])
    rising = np.sort(x.astype("f") if dtype == "bfloat16" else x, axis).astype(dtype)
    falling = np.flip(rising, axis)
    check(
        lambda x: (tl.sort(x, axis), tl.topk(x, k, axis), tl.topk(x, 1, axis, descending=False)),
        [x],
        (rising, falling.take(range(k), axis), rising.take([0], axis)),
    )


def test_sort_keeps_special_values_and_merges(check):
    x, peak = np.float32([np.nan, 1, -np.inf, 0, np.inf, -1]), np.int32([1, 4, 9, 12, 10, 5, 2, 0])
    expected = np.sort(x), np.sort(x)[::-1], np.sort(peak)
    check(lambda x, peak: (tl.sort(x), tl.sort(x, descending=True), tl.bitonic_merge(peak)), (x, peak), expected)


@pytest.mark.parametrize(
    "dtype, result, left, right",
    [
        ("float16", "float32", (64, 32), (32, 64)),
        ("float16", "float16", (16, 16), (16, 16)),
        ("bfloat16", "float32", (33, 20), (20, 9)),
        ("float32", "float32", (32, 16), (16, 32)),
        ("float32", "float32", (1, 3), (3, 1)),
        ("float64", "float64", (8, 12), (12, 5)),
        ("int8", "int32", (16, 64), (64, 24)),
        ("float8_e4m3fn", "float32", (32, 32), (32, 16)),
        ("float8_e5m2", "float32", (5, 40), (40, 8)),
        ("float16", "float32", (2, 16, 16), (2, 16, 8)),
        ("float32", "float32", (2, 3, 4, 5), (2, 3, 5, 6)),
    ],
    ids=str,
)
def test_dot(check, sample, dtype, result, left, right):
    a, b = sample(left, dtype, -4, 5), sample(right, dtype, -4, 5)
    product = a.astype(float) @ b.astype(float)
    start = sample(product.shape, result, -9, 9)
    check(
        lambda a, b, c: (tl.dot(a, b, c), tl.dot(b.trans(), a.trans(), out_dtype=c.dtype)),
        (a, b, start),
        ((product + start).astype(result), product.mT.astype(result)),
    )


@pytest.mark.parametrize("precision, tolerance", [("ieee", 1e-5), ("tf32x3", 3e-5), ("bf16x6", 1e-5), ("tf32", 3e-2)])
def test_dot_precision(check, sample, precision, tolerance):
    a, b = sample((16, 32)), sample((32, 16))
    product = np.float32(a.astype(float) @ b.astype(float))
    check(lambda a, b: tl.dot(a, b, input_precision=precision), (a, b), product, atol=tolerance)


def test_dot_scaled(check, sample):
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes, scales = sample((16, 64), "uint8", 0, 16), sample((16, 2), "uint8", 125, 130)
    left = np.append(magnitudes, -magnitudes)[codes] * np.repeat(2.0 ** (scales - 127.0), 32, 1)
    right = sample((64, 16), "float32", -4, 5)

    def function(along_k, along_m, scales, bf16, e4m3, e5m2):
        return (
            tl.dot_scaled(along_k, scales, "e2m1", bf16, None, "bf16"),
            tl.dot_scaled(along_m, scales, "e2m1", e4m3, None, "e4m3", lhs_k_pack=False),
            tl.dot_scaled(e5m2.T, None, "e5m2", along_k.T, scales, "e2m1"),
        )

    packed = codes[:, ::2] | codes[:, 1::2] << 4, codes[::2] | codes[1::2] << 4
    others = right.astype(bfloat16), right.astype(float8_e4m3fn).view(np.uint8), right.astype(float8_e5m2)
    product = np.float32(left @ right)
    check(function, (*packed, scales, *others), (product, product, product.T))


def test_dot_scaled_with_batches_float_scales_and_an_accumulator(check, sample):
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes, scales = sample((2, 2, 32, 16), "uint8", 0, 16), sample((2, 2, 16, 2), "float32", 1, 4)
    left, start = sample((2, 2, 16, 32), "float16", -4, 5), sample((2, 2, 16, 16), "float32", -9, 9)
    right = np.append(magnitudes, -magnitudes)[codes] * np.repeat(scales, 16, -1).swapaxes(-1, -2)

    def function(left, along_n, scales, start):
        return tl.dot_scaled(left, None, "fp16", along_n, scales, "e2m1", start, rhs_k_pack=False)

    packed = (codes[..., ::2] | codes[..., 1::2] << 4).view(np.int8)
    check(function, (left, packed, scales.astype(float8_e4m3fn), start), np.float32(left @ right + start))


def test_the_extreme_scales_of_dot_scaled(check):
    def function(values, scales):
        return tl.dot_scaled(values, scales, "bf16", tl.full((32, 16), 1, tl.bfloat16), None, "bf16")

    values, scales = np.full((16, 32), 2.0**100, bfloat16), np.uint8([0, 255] * 8)[:, None]
    check(function, (values, scales), np.float32([[2.0**-22] * 16, [np.nan] * 16] * 8))


@pytest.mark.parametrize(
    "left, scales, message",
    [
        (lambda: tl.zeros((16, 32), tl.uint8), (16, 3), r"a shape such as u8\[16x1\], not u8\[16x3\]"),
        (lambda: tl.zeros((16, 64), tl.uint8), (16, 2), "not compatible for a matrix product"),
        (lambda: tl.zeros((16, 32), tl.float32), (16, 1), "needs elements of 8 bits"),
        (lambda: tl.zeros((32,), tl.uint8), (1,), "needs two axes or more"),
    ],
)
def test_dot_scaled_refuses(evaluate, left, scales, message):
    def function():
        return tl.dot_scaled(left(), tl.zeros(scales, tl.uint8), "e4m3", tl.zeros((32, 16), tl.float16), None, "fp16")

    with pytest.raises(tw.CompilationError, match=message):
        evaluate(function)


def test_a_combiner_may_make_a_tile_to_learn_its_type(target):
    @tw.jit
    def combine(left, right):
        return left + right if (left + tl.zeros((1,), tl.int1)).dtype.is_floating() else left * right

    @tw.jit
    def kernel(x):
        tl.store(x, tl.reduce(tl.load(x + tl.arange(0, 4)), 0, combine))

    x = np.float32([1, 2, 3, 5])
    target.run(kernel, (1,), x)
    assert x[0] == 11
