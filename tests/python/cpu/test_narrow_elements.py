"""Elements of one or two bytes, whose loops have more lanes in the interior than at the edges."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import tilewright as tw
import tilewright.language as tl

FLOAT8 = [(tl.float8e4nv, float8_e4m3fn), (tl.float8e5, float8_e5m2)]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_every_interval_of_a_row(dtype):
    @tw.jit(do_not_specialize=["begin", "end"])
    def kernel(x, y, out, begin, end):
        i = tl.arange(0, 256)
        inside = (i >= begin) & (i < end)
        a, b = tl.load(x + i, mask=inside, other=3), tl.load(y + i, mask=i < end)
        tl.store(out + i, (a + b) ^ (tl.maximum(a, b) >> 1), mask=i < end)

    x, y = np.random.default_rng(0).integers(-128, 128, (2, 256)).astype(dtype)
    for begin in (0, 1, 16, 63, 64, 70):
        a = np.where(np.arange(256) >= begin, x, dtype(3))
        whole = (a + y) ^ (np.maximum(a, y) >> 1)
        for end in range(257):
            out = np.full(256, 7, dtype)
            kernel[(1,)](x, y, out, begin, end)
            assert (out[:end] == whole[:end]).all() and (out[end:] == 7).all(), (begin, end)


@pytest.mark.parametrize("begin", [0, 1, 16, 48])
def test_a_large_copy_whose_rows_begin_anywhere(begin):
    @tw.jit(do_not_specialize=["begin"])
    def kernel(x, out, begin):
        i = tl.arange(0, 4096)
        start = tl.program_id(0).to(tl.int64) * 4096
        tl.store(out + start + i, tl.load(x + i, mask=i >= begin))

    rows = 1 << 16  # so many that the stores bypass any cache
    x, memory = np.arange(4096).astype(np.uint8), np.empty(rows * 4096 + 64, np.uint8)
    out = memory[-memory.ctypes.data % 64 :][: rows * 4096].reshape(rows, 4096)
    kernel[(rows,)](x, out, begin)
    assert (out[:: rows // 16] == np.where(np.arange(4096) >= begin, x, 0)).all()


@pytest.mark.parametrize(("dtype", "model"), FLOAT8, ids=str)
def test_every_float8_widens(dtype, model):
    @tw.jit
    def kernel(codes, tiles, scalars, DTYPE: tl.constexpr):
        i = tl.arange(0, 256)
        tl.store(tiles + i, tl.load(codes + i).to(DTYPE, bitcast=True).to(tl.float32))
        for code in range(256):
            tl.store(scalars + code, tl.load(codes + code).to(DTYPE, bitcast=True).to(tl.float32))

    codes, out = np.arange(256, dtype=np.uint8), np.empty((2, 256), np.float32)
    kernel[(1,)](codes, out[0], out[1], dtype)
    expected = codes.view(model).astype(np.float32)
    np.testing.assert_array_equal(out, [expected] * 2)
    assert (np.signbit(out) == np.signbit(expected))[:, ~np.isnan(expected)].all()


@pytest.mark.parametrize(("dtype", "model"), FLOAT8, ids=str)
def test_products_of_float8_are_exact_down_to_the_subnormal_ones(dtype, model):
    @tw.jit
    def kernel(a, b, out, DTYPE: tl.constexpr):
        i, k = tl.arange(0, 256), tl.arange(0, 32)
        left = tl.load(a + i[:, None] * 32 + k).to(DTYPE, bitcast=True)
        right = tl.load(b + k[:, None] * 256 + i).to(DTYPE, bitcast=True)
        tl.store(out + i[:, None] * 256 + i, tl.dot(left, right))

    values = np.arange(256, dtype=np.uint8).view(model)
    values[~np.isfinite(values.astype(np.float32))] = 0
    a, b, out = np.zeros((256, 32), model), np.zeros((32, 256), model), np.empty((256, 256), np.float32)
    a[:, 5] = b[5] = values
    kernel[(1,)](a.view(np.uint8), b.view(np.uint8), out, dtype)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))


def test_every_bfloat16_scalar_widens():
    @tw.jit
    def kernel(codes, out):
        for code in range(1 << 16):
            tl.store(out + code, tl.load(codes + code).to(tl.bfloat16, bitcast=True).to(tl.float32))

    codes, out = np.arange(1 << 16, dtype=np.uint16), np.empty(1 << 16, np.float32)
    kernel[(1,)](codes, out)
    np.testing.assert_array_equal(out, codes.view(bfloat16).astype(np.float32))
