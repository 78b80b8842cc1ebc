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
