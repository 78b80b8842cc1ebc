"""Strided accesses to the fields of records, which together are dense, are made as one."""

import re

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")


def accesses(compiled, verb):
    return re.findall(rf"{verb}\.global\.(\S+)", compiled.asm["ptx"])


@tilewright.jit
def rotate(out, x, cosines, sines, stride, rows, ROWS: tl.constexpr, PAIRS: tl.constexpr):
    row, i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, PAIRS)[None, :]
    odd = tl.load(x + row * stride + (2 * i + 1), row < rows, other=0)
    cosine, sine = tl.load(cosines + row * PAIRS + i, row < rows), tl.load(sines + row * PAIRS + i, row < rows)
    even = tl.load(x + row * stride + 2 * i, row < rows, other=0)
    tl.store(out + row * stride + 2 * i, even * cosine - odd * sine, row < rows)
    tl.store(out + row * stride + 2 * i + 1, even * sine + odd * cosine, row < rows)


@pytest.mark.parametrize(("stride", "block"), [(80, 16), (80, 1), (66, 16), (67, 16)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_interleaved_pairs_in_place(target, stride, block, dtype):
    random = np.random.default_rng(0)
    x = random.integers(-9, 9, (21, stride)).astype(dtype)
    cosines, sines = random.integers(-9, 9, (2, 21, 32)).astype(dtype)
    expected, even, odd = x.copy(), x[:, 0:64:2], x[:, 1:64:2]
    expected[:, 0:64:2], expected[:, 1:64:2] = even * cosines - odd * sines, even * sines + odd * cosines
    compiled = target.run(rotate, (tilewright.cdiv(21, block),), x, x, cosines, sines, stride, 21, block, 32)
    np.testing.assert_array_equal(x, expected)
    if (stride, block) == (80, 16):
        assert set(accesses(compiled, "st")) == {"v4.b32"}
        assert "st.shared" not in compiled.asm["ptx"]


@pytest.mark.parametrize("fields", [2, 3, 4, 11, 16])
@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_fields_in_reverse(target, fields, dtype):
    @tilewright.jit
    def kernel(out, x, first, count, FIELDS: tl.constexpr):
        i = tl.program_id(0) * 128 + tl.arange(0, 128)
        live, values = (i >= first) & (i < count), ()
        for field in tl.static_range(FIELDS):
            values += (tl.load(x + FIELDS * i + field, i < count - 1, other=7),)
        for field in tl.static_range(FIELDS):
            tl.store(out + i * FIELDS + (FIELDS - 1 - field), values[field], live)

    x = np.random.default_rng(0).integers(0, 100, (384, fields)).astype(dtype)
    out, expected = np.full((2, 384, fields), -1, dtype)
    expected[3:300], expected[300] = x[3:300, ::-1], 7
    compiled = target.run(kernel, (3,), out, x, 3, 301, fields, num_warps=1)
    np.testing.assert_array_equal(out, expected)
    assert any(kind.startswith("v") for kind in accesses(compiled, "st"))


@pytest.mark.parametrize("fields", [2, 3])
def test_records_along_an_outer_axis(target, fields):
    @tilewright.jit
    def kernel(out, FIELDS: tl.constexpr):
        i, j = tl.arange(0, 32)[:, None], tl.arange(0, 4)[None, :]
        for field in tl.static_range(FIELDS):
            tl.store(out + j * (32 * FIELDS) + i * FIELDS + field, (j * 32 + i) * FIELDS + field, j != 2)

    out = np.zeros((4, 32 * fields), np.int32)
    target.run(kernel, (1,), out, fields)
    np.testing.assert_array_equal(out, np.arange(out.size).reshape(4, -1) * [[1], [1], [0], [1]])


def test_an_access_between_the_fields_sees_the_first_only(target):
    @tilewright.jit
    def kernel(out, seen):
        i = tl.arange(0, 128)
        tl.store(out + 2 * i, i)
        between = tl.load(out + i)
        tl.store(out + 2 * i + 1, i)
        tl.store(seen + i, between)

    out, seen = np.full(256, -1, np.int32), np.zeros(128, np.int32)
    target.run(kernel, (1,), out, seen)
    np.testing.assert_array_equal(out, np.arange(256) // 2)
    np.testing.assert_array_equal(seen, np.where(np.arange(128) % 2, -1, np.arange(128) // 2))
