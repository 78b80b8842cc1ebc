"""Integer `//` and `%`, which the GPU has no instruction for: each way of expanding them is exact at the edges."""

import itertools
import re

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")

TYPES = [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def edges(dtype):
    limits = np.iinfo(dtype)
    sizes = [0, 3, 7, 10, 641, 1000003, limits.max // 3, limits.max // 7 * 7]
    sizes += [1 << bits for bits in (1, 4, 7, 16, 30, 31, 32, 33, 63, 64)]
    near = {sign * size + step for size in sizes for sign in (1, -1) for step in (-1, 0, 1)}
    return sorted(value for value in near if limits.min <= value <= limits.max)


def numerators(dtype, count):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, count, dtype, endpoint=True)
    values[: len(edges(dtype))] = edges(dtype)
    return values


def check(quotients, remainders, above, below):
    """Against Python's unbounded integers. A divisor of zero may give anything."""
    above, below = np.broadcast_arrays(np.asarray(above).astype(object), np.asarray(below).astype(object))
    defined = below != 0
    above, below = above[defined], below[defined]
    quotient = abs(above) // abs(below) * np.where((above < 0) == (below < 0), 1, -1)
    np.testing.assert_array_equal(remainders[defined].astype(object), above - quotient * below)
    wrapped = (quotient % 2**64).astype(np.uint64).astype(quotients.dtype)
    np.testing.assert_array_equal(quotients[defined], wrapped)


def divisions(compiled):
    return re.findall(r"\b(?:div|rem)\.([su]\d+)", compiled.asm["ptx"])


@pytest.mark.parametrize("dtype", TYPES)
def test_a_tile_by_a_scalar(target, dtype):
    @tilewright.jit
    def kernel(q, r, x, y, BLOCK: tl.constexpr):
        i, row = tl.arange(0, BLOCK), tl.program_id(0)
        above, below = tl.load(x + i), tl.load(y + row)
        tl.store(q + row * BLOCK + i, above // below)
        tl.store(r + row * BLOCK + i, above % below)

    x, y = numerators(dtype, 512), np.array(edges(dtype), dtype)
    q, r = np.zeros((2, len(y), 512), dtype)
    compiled = target.run(kernel, (len(y),), q, r, x, y, 512)
    check(q, r, x, y[:, None])
    assert len(divisions(compiled)) == 1


@pytest.mark.parametrize("dtype", TYPES)
def test_a_tile_by_a_tile(target, dtype):
    @tilewright.jit
    def kernel(q, r, x, y, n):
        i = tl.program_id(0) * 256 + tl.arange(0, 256)
        above, below = tl.load(x + i, i < n), tl.load(y + i, i < n)
        tl.store(q + i, above // below, i < n)
        tl.store(r + i, above % below, i < n)

    x, y = np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T
    q, r = np.zeros((2, len(x)), dtype)
    compiled = target.run(kernel, (tilewright.cdiv(len(x), 256),), q, r, x, y, len(x))
    check(q, r, x, y)
    assert any(kind.endswith("32") for kind in divisions(compiled))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_scalars_in_a_loop(target, dtype):
    @tilewright.jit
    def kernel(q, r, x, y, n):
        row = tl.program_id(0)
        below = tl.load(y + row)
        for i in range(n):
            above = tl.load(x + i)
            tl.store(q + row * n + i, above // below)
            tl.store(r + row * n + i, above % below)

    x = np.array(edges(dtype), dtype)
    y = np.append(x[::5], x[-1])
    q, r = np.zeros((2, len(y), len(x)), dtype)
    target.run(kernel, (len(y),), q, r, x, y, len(x), num_warps=1)
    check(q, r, x, y[:, None])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("is_natural", [False, True])
def test_by_constants(target, dtype, is_natural):
    @tilewright.jit
    def kernel(q, r, x, DIVISORS: tl.constexpr, IS_NATURAL: tl.constexpr):
        i = tl.arange(0, 128)
        above = tl.load(x + i)
        if IS_NATURAL:
            above = above & tl.full([], (1 << above.dtype.primitive_bitwidth - 1) - 1, above.dtype)
        for row in tl.static_range(len(DIVISORS)):
            below = tl.full([], DIVISORS[row], above.dtype)
            tl.store(q + row * 128 + i, above // below)
            tl.store(r + row * 128 + i, above % below)

    x, limits = numerators(dtype, 128), np.iinfo(dtype)
    y = (limits.min, -(2**32), -7, -4, -1, 2, 3, 7, 10, 64, 641, 2**31, 2**32 + 1, limits.max // 2 + 2, limits.max)
    y = tuple(value for value in y if value and limits.min <= value <= limits.max)
    q, r = np.zeros((2, len(y), 128), dtype)
    compiled = target.run(kernel, (1,), q, r, x, y, is_natural)
    check(q, r, x & dtype(2 ** (8 * x.itemsize - 1) - 1) if is_natural else x, np.array(y, dtype)[:, None])
    assert not divisions(compiled)


@pytest.mark.parametrize("block", [32, 512])
def test_wide_types_that_hold_narrow_values(target, block):
    @tilewright.jit
    def kernel(q, r, x, y, BLOCK: tl.constexpr):
        i, row = tl.arange(0, BLOCK), tl.program_id(0)
        above, below = tl.load(x + i).to(tl.int64), tl.load(y + row).to(tl.int64)
        tl.store(q + row * BLOCK + i, above // below)
        tl.store(r + row * BLOCK + i, above % below)

    x, y = numerators(np.int32, 512)[:block], np.array(edges(np.int32), np.int32)
    q, r = np.zeros((2, len(y), block), np.int64)
    target.run(kernel, (len(y),), q, r, x, y, block)
    check(q, r, x, y[:, None])


@pytest.mark.parametrize(("block", "largest"), [(32, 2**63 - 1), (32, 2**31 - 1), (512, 2**63 - 1), (32, None)])
def test_a_run_of_indices(target, block, largest):
    @tilewright.jit
    def kernel(q, r, starts, y, BLOCK: tl.constexpr, LARGEST: tl.constexpr):
        i, row = tl.arange(0, BLOCK), tl.program_id(0)
        above = (tl.load(starts + row) & (2**62 - 1)) + i
        below = tl.load(y + row) & LARGEST if LARGEST else 7
        tl.store(q + row * BLOCK + i, above // below)
        tl.store(r + row * BLOCK + i, above % below)

    sizes = [1, 3, 31, 32, 1000, 2**31 - 1, 2**31, 2**31 + 1, 2**32 + 5, 2**60 + 1, 2**63 - 1]
    sizes = [size for size in sizes if size <= largest] if largest else [7]
    pairs = [(start % 2**62, size) for size in sizes for start in (0, size - 9, 3 * size - 1, 2**32 - 3, 2**62 - 1)]
    starts, y = np.array(pairs, np.int64).T
    q, r = np.zeros((2, len(y), block), np.int64)
    compiled = target.run(kernel, (len(y),), q, r, starts, y, block, largest)
    check(q, r, starts[:, None] + np.arange(block), y[:, None])
    assert divisions(compiled).count("u64") == bool(largest)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_run_of_indices_by_a_divisor_of_either_sign(target, dtype):
    @tilewright.jit
    def kernel(q, r, starts, y):
        i, row = tl.arange(0, 512), tl.program_id(0)
        above = (tl.load(starts + row) & (2**62 - 1)) + i
        tl.store(q + row * 512 + i, above // tl.load(y + row))
        tl.store(r + row * 512 + i, above % tl.load(y + row))

    pairs = [(start % 2**62, size) for size in edges(dtype) if size for start in (0, abs(size) - 9, 2**62 - 1)]
    starts, y = np.array(pairs, np.int64).T
    q, r = np.zeros((2, len(y), 512), np.int64)
    compiled = target.run(kernel, (len(y),), q, r, starts.copy(), y.astype(dtype))
    check(q, r, starts[:, None] + np.arange(512), y[:, None])
    assert "mul.hi.u64" not in compiled.asm["ptx"]


@pytest.mark.parametrize("width", [1, 7, 48, 256, 300, 1008])
@pytest.mark.parametrize("index_type", [tl.int32, tl.int64])
def test_a_flat_index_taken_apart(target, width, index_type):
    """Some tiles lie within one row, and so are regular, while others do not."""

    @tilewright.jit
    def kernel(out, x, scales, width, stride, count, INDEX: tl.constexpr):
        i = tl.program_id(0).to(INDEX) * 256 + tl.arange(0, 256)
        row, column = i // width, i % width
        value = tl.load(x + row * stride + column, i < count) * tl.load(scales + row, i < count)
        tl.store(out + row * stride + column, value + column, i < count)

    x = np.arange(5 * (width + 16), dtype=np.float32).reshape(5, -1)
    out, scales = np.full_like(x, -1), np.arange(2, 7, dtype=np.float32)
    grid = (tilewright.cdiv(5 * width, 256),)
    compiled = target.run(kernel, grid, out, x, scales, width, width + 16, 5 * width, index_type, num_warps=2)
    np.testing.assert_array_equal(out[:, :width], x[:, :width] * scales[:, None] + np.arange(width))
    assert (out[:, width:] == -1).all()
    if width % 16 == 0:
        assert set(re.findall(r"st\.global\.(\S+)", compiled.asm["ptx"])) == {"v4.b32"}


def test_a_wide_flat_index_is_divided_in_32_bits_only_while_it_fits(target):
    @tilewright.jit
    def kernel(out, width, height):
        if tl.program_id(0) == tl.num_programs(0) - 1:
            i = tl.program_id(0).to(tl.int64) * 65536 + tl.arange(0, 32)
            tl.store(out + tl.arange(0, 32), i // width % height * width + i % width)

    for programs in (3, 2**15, 2**16 + 2):
        out, i = np.zeros(32, np.int64), (programs - 1) * 65536 + np.arange(32)
        compiled = target.run(kernel, (programs,), out, 7, 1001)
        np.testing.assert_array_equal(out, i % 7007)
        assert programs > 2**15 or set(divisions(compiled)) == {"u32"}
