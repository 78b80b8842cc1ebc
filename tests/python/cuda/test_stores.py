"""Products that TMA stores while the next are under way."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

from .products import integers, product, run_matmul, tile_product

pytestmark = pytest.mark.targets("cuda")

TMA_STORE = "cp.async.bulk.tensor.global.shared::cta"


@pytest.mark.parametrize("sizes", [(384, 256, 64), (328, 144, 80)])
def test_persistent_blocks_store_whole_and_cut_tiles(target, sizes):
    if executed := run_matmul(target, sizes, (128, 128, 32), num_warps=8):
        assert executed[TMA_STORE] and not executed["st.global"]


@tilewright.jit
def products(a, b, out, starts, widths, count, K, IS_TRANSPOSED: tl.constexpr, READS_BACK: tl.constexpr):
    i = tl.arange(0, 128)
    for tile in range(count):
        total = tile_product(a + tile * 128 * K, b, K, 128).to(tl.float16)
        at = out + tl.load(starts + tile) + (i[:, None] + 256 * i if IS_TRANSPOSED else 256 * i[:, None] + i)
        tl.store(at, total + tl.load(at) if READS_BACK else total, i < tl.load(widths + tile))


@pytest.mark.parametrize("reads_back", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_stores_that_overlap_keep_their_order(target, is_transposed, reads_back):
    """TMA cannot start at an odd place or end inside 16 bytes, so the threads store those tiles."""
    starts, widths = np.array([0, 3, 8, 16, 24, 0], np.int32), np.array([128, 128, 120, 61, 64, 0], np.int32)
    a, b = integers(6, 128, 128), integers(128, 128, seed=1)
    out, expected = np.ones((2, 128, 256), np.float16)
    target.run(products, (1,), a, b, out, starts, widths, 6, 128, is_transposed, reads_back, num_warps=8, num_stages=2)
    for tile, start, width in zip(a, starts, widths, strict=True):
        window = expected[:, start : start + 128]
        window = (window.T if is_transposed else window)[:, :width]
        window[...] = product(tile, b)[:, :width] + reads_back * window
    np.testing.assert_array_equal(out, expected)
    if executed := target.executed():
        assert bool(executed[TMA_STORE]) != reads_back and executed["st.global"]
