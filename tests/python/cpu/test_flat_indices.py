"""Kernels that take a flat index apart, each on many shapes: split loops, merged axes, and masks as intervals."""

import itertools
import random

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

BLOCK, REACH = 200, 1 << 17
DIGITS = ["rem(i, a)", "rem(div(i, a), b)", "rem(div(div(i, a), b), c)", "div(div(div(i, a), b), c)"]
OTHERS = [
    *("i", "div(i, a)", "div(i, a * b)", "div(rem(i, a * b), a)", "rem(div(i, a), c)", "rem(div(i, a) + m, b)"),
    *("div(rem(i, a), 2)", "2 * rem(i, a)", "(a - rem(i, a))", "rem(rem(i, a) + m, a)", "least(div(i, a), m)"),
    *("rem(i, 30)", "rem(div(i, 30), b)", "div(i, a) * div(i, a * b)"),
]
LOADED = ["row", "rem(i + row, a)", "(row + i - i)", "(fetch(x, 3 * row, row < 5) & 15)", "row * rem(i, a)"]
SOURCE = """
def kernel(x, out, start, count, a, b, c, m, s0, s1, s2, s3):
    j = arange(0, {block})
    i = start + j
    row = fetch(x, 5 * div(i, a), (j >= m) & (j < count - 9)) & 7
    first, second, holds = {}, {}, {}
    store(out + j, fetch(x, first, holds & (j < count)) * 3 + fetch(x, second, j < count), j < count)
    store(out + {block} + j, where({}, {}, -1), j < count)
"""


@tw.jit
def fetch(x, offsets, mask):
    return tl.load(x + REACH + offsets, mask, other=-5)


def sum_of_digits(rng):
    digits = [rng.choice(rng.choices([[digit], OTHERS, LOADED], [4, 1, 1])[0]) for digit in DIGITS]
    scales = [rng.choice(["", f" * s{axis}", f" * s{axis}"]) if not axis else f" * s{axis}" for axis in range(4)]
    return " + ".join(digit + scale for digit, scale in zip(digits[: rng.randint(1, 4)], scales, strict=False))


def comparison(rng):
    sides = [rng.choice([DIGITS[0], rng.choice(DIGITS + OTHERS + LOADED)]) + rng.choice(["", " - m"]) for _ in "lr"]
    sides[rng.randrange(2)] = rng.choice([sides[0], "m", "b", "0", "a - m"]) if rng.random() < 0.8 else "i - start"
    return f"(i * 0 + {sides[0]} {rng.choice(['<', '<=', '>', '>='])} {sides[1]})"


def arguments(rng, index_type):
    a = rng.choice([rng.randint(24, 90), rng.randint(24, 90), rng.randint(1, 8), 300, -30])
    b, c = rng.choice([1, 2, 3, 7, 40, -2]), rng.choice([1, 2, 5, -1])
    strides, following = [], rng.choice([1, 1, 1, 0, 2, -1])
    for extent in a, b, c, 1:
        strides.append(following if rng.random() < 0.75 else rng.randint(-3, 50))
        following = strides[-1] * extent
    start = rng.choice([0, rng.randint(0, 3000), rng.randint(-250, 0)])
    return [index_type(number) for number in (start, rng.choice([BLOCK, 150]), a, b, c, rng.randint(0, 20), *strides)]


def on_numpy(source):
    def fetch(x, offsets, mask):
        if np.abs(offsets).max() >= REACH:
            raise IndexError
        return np.where(mask, x[REACH + offsets], -5)

    names = {"arange": np.arange, "where": np.where, "least": np.minimum, "rem": np.fmod, "fetch": fetch, "stored": []}
    names["div"] = lambda x, y: (x - np.fmod(x, y)) // y
    names["store"] = lambda _, values, mask: names["stored"].append(np.where(mask, values, 0))
    exec(source, names)

    def run(x, *numbers):
        names["stored"].clear()
        names["kernel"](x, 0, *map(int, numbers))
        return np.concatenate(names["stored"])

    return run


@pytest.mark.parametrize("seed", range(8))
def test_a_random_kernel_on_many_shapes(seed, tmp_path):
    rng = random.Random(seed)
    holds = " & ".join(comparison(rng) for _ in range(rng.randint(1, 3)))
    parts = sum_of_digits(rng), sum_of_digits(rng), holds, comparison(rng), sum_of_digits(rng)
    source, path = SOURCE.format(*parts, block=BLOCK), tmp_path / "kernel.py"
    path.write_text(source)
    names = {"arange": tl.arange, "where": tl.where, "least": tl.minimum, "store": tl.store, "fetch": fetch}
    names |= {"div": lambda x, y: x // y, "rem": lambda x, y: x % y}
    exec(compile(source, path, "exec"), names)
    kernel, model = tw.jit(names["kernel"], do_not_specialize=range(2, 12)), on_numpy(source)
    x, compared = np.arange(2 * REACH, dtype=np.int32), 0
    for _ in range(300):
        numbers, out = arguments(rng, (np.int32, np.int64)[seed % 2]), np.zeros(2 * BLOCK, np.int32)
        try:
            expected = model(x, *numbers)
        except IndexError:
            continue
        kernel[(1,)](x, out, *numbers)
        np.testing.assert_array_equal(out, expected, f"{source}{numbers}")
        compared += 1
    assert compared > 100


@pytest.mark.parametrize(("forks", "fixed"), [(False, 0), (True, 0), (False, 25)])
def test_axes_merge_only_where_every_access_is_contiguous(forks, fixed):
    @tw.jit(do_not_specialize=["start", "sizes", "x_strides", "y_strides"])
    def kernel(x, out, start, sizes, x_strides, y_strides, FORKS: tl.constexpr, FIXED: tl.constexpr):
        j, width = tl.arange(0, BLOCK), FIXED or sizes[0]
        rows = (start + j) // width
        digits = (start + j) % width, rows % sizes[1], rows % sizes[2] if FORKS else rows // sizes[1]
        left = tl.load(x + 9000 + digits[0] * x_strides[0] + digits[1] * x_strides[1] + digits[2] * x_strides[2])
        right = tl.load(x + 9000 + digits[0] * y_strides[0] + digits[1] * y_strides[1] + digits[2] * y_strides[2])
        tl.store(out + j, left * 3 + right)

    x, out = np.arange(18000, dtype=np.int32), np.zeros(BLOCK, np.int32)
    for start, a, b in itertools.product([0, 77, -60], [fixed or 3, 25], [2, 9, -9]):
        i = start + np.arange(BLOCK)
        rows = np.trunc(i / a)
        digits = np.fmod(i, a), np.fmod(rows, b), np.fmod(rows, 4) if forks else np.trunc(rows / b)
        layouts = [(0, 0, 0), (0, 0, 5), (0, 5, 0), (1, a, 0), (1, 0, a), (1, a, a * b), (2, a + 1, a - 1), (1, 40, 7)]
        for both in itertools.product(layouts, repeat=2):
            kernel[(1,)](x, out, start, (a, b, 4), *both, forks, fixed)
            left, right = 9000 + np.array(both) @ digits
            np.testing.assert_array_equal(out, left * 3 + right, f"{start, a, b, both}")


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_a_comparison_ends_where_its_side_wraps(index_type):
    @tw.jit(do_not_specialize=["width", "shift"])
    def kernel(out, width, shift):
        i = tl.arange(0, 256)
        tl.store(out + i, 1, i % width + shift > 0)
        tl.store(out + 256 + i, tl.where(-shift - i % width < 0, 1, 0))

    out, shift = np.zeros(512, np.int32), index_type(np.iinfo(index_type).max - 40)
    kernel[(1,)](out, index_type(100), shift)
    assert out[:256].tolist() == [i % 100 <= 40 for i in range(256)]
    assert out[256:].tolist() == [i % 100 <= 41 for i in range(256)]


@pytest.mark.parametrize("stride", [-1, 2])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_masked_loads_backward_and_of_every_other_element(stride, dtype):
    @tw.jit
    def kernel(x, out, STRIDE: tl.constexpr):
        i = tl.arange(0, 40)
        tl.store(out + i, tl.load(x + 40 + i * STRIDE, i % 3 != 1, other=i))

    x, out, i = np.arange(120).astype(dtype), np.zeros(40, dtype), np.arange(40)
    kernel[(1,)](x, out, stride)
    np.testing.assert_array_equal(out, np.where(i % 3 != 1, x[40 + i * stride], i))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64])
def test_a_stride_of_zero_at_run_time(dtype):
    @tw.jit
    def kernel(x, out, stride, width):
        i, j = tl.arange(0, 3)[:, None], tl.arange(0, 128)
        tl.store(out + i * 128 + j, tl.load(x + i + j * stride, j < width, other=9))

    for width in 3, 67, 128:
        x, out = np.array([-1, 2, 3], dtype), np.zeros((3, 128), dtype)
        kernel[(1,)](x, out, 0, width)
        np.testing.assert_array_equal(out, np.where(np.arange(128) < width, x[:, None], 9))


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_loaded_indices_with_a_stride_and_a_row(index_type):
    @tw.jit
    def kernel(x, index, out, stride, width):
        i, j = tl.arange(0, 3)[:, None], tl.arange(0, 48)
        picked = tl.load(index + i * 48 + j)
        tl.store(out + i * 48 + j, tl.load(x + 500 - i * i + picked * stride + j, j < width, other=0))

    x, index = np.arange(1000, dtype=np.float32), np.random.default_rng(0).integers(-50, 50, (3, 48), index_type)
    out, i, j = np.zeros((3, 48), np.float32), np.arange(3)[:, None], np.arange(48)
    for stride in 1, -7:
        kernel[(1,)](x, index, out, stride, 37)
        np.testing.assert_array_equal(out, np.where(j < 37, x[500 - i * i + index * stride + j], 0))
