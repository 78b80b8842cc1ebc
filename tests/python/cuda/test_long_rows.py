"""Rows that are too long for a block's registers, which are worked through in chunks."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")
BLOCK = 131072


@pytest.mark.parametrize("width", [1, 70001, BLOCK])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_row_is_read_again_for_each_reduction(target, width, in_place):
    @tilewright.jit
    def kernel(x, out, width, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        row = tl.load(x + i, i < width, other=-float("inf"))
        row = tl.where(i < width, row - tl.max(row), 0.0)
        tl.store(out + i, row * 2 + tl.sum(row) + i % 3, i < width)

    x = np.random.default_rng(0).integers(-8, 8, BLOCK).astype(np.float32)
    row, expected = x[:width] - x[:width].max(), x.copy()
    expected[:width] = row * 2 + row.sum() + np.arange(width) % 3
    out = x if in_place else x.copy()
    compiled = target.run(kernel, (1,), x, out, width, BLOCK)
    np.testing.assert_array_equal(out, expected)
    assert f"[{BLOCK}]" not in compiled.asm["ttgir"]


def test_a_row_is_not_read_again_after_a_store_that_may_change_it(target):
    @tilewright.jit
    def kernel(x, new_x, out, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        row = tl.load(x + i) + 1
        tl.store(new_x + i, row)
        tl.store(out + i, row - tl.max(row))

    x, out = np.zeros(BLOCK, np.float32), np.ones(BLOCK, np.float32)
    target.run(kernel, (1,), x, x, out, BLOCK)
    assert (x == 1).all() and not out.any()


@pytest.mark.parametrize("length", [0, 100, 3000])
def test_running_extrema_are_reduced_once(target, length):
    @tilewright.jit
    def extrema(x, out, n, stride):
        rows, i = tl.arange(0, 2), tl.arange(0, 512)
        top, bottoms = -5.0, tl.full([2], 7.0, tl.float32)
        for start in range(0, n, 512):
            top = tl.max(tl.maximum(tl.load(x + start + i, start + i < n, other=-99), top))
            both = tl.load(x + rows[:, None] * stride + start + i, start + i < n, other=99)
            bottoms = tl.minimum(bottoms, tl.min(both, 1))
        tl.store(out, top)
        tl.store(out + 1 + rows, bottoms)

    x, out = np.random.default_rng(0).standard_normal((2, 3000), np.float32), np.zeros(3, np.float32)
    x[:, 50] = np.nan
    target.run(extrema, (1,), x, out, length, 3000)
    assert out.tolist() == [np.nanmax(x[0, :length], initial=-5), *np.nanmin(x[:, :length], 1, initial=7)]
    if executed := target.executed():
        assert executed["bar.sync"] <= 4 * 128
