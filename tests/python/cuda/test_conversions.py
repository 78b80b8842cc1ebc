"""Tiles that change layout through shared memory. The emulator reports any barrier that is missing."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

from .products import integers, product, tile_product

pytestmark = pytest.mark.targets("cuda")


@pytest.mark.architectures(80, 90)
def test_a_dots_result_is_coalesced_within_each_warp(target):
    """Sums in float32 are stored as they lie, so they show how many barriers the rest of the kernel needs."""

    @tilewright.jit
    def kernel(a, b, c, K):
        i = tl.arange(0, 64)
        tl.store(c + i[:, None] * 64 + i[None, :], tile_product(a, b, K, 64))

    def run(dtype):
        a, b, c = integers(64, 128), integers(128, 64), np.zeros((64, 64), dtype)
        target.run(kernel, (1,), a, b, c, 128)
        np.testing.assert_array_equal(c, product(a, b))
        return target.executed()

    direct, converted = run(np.float32), run(np.float16)
    if converted:
        assert converted.bytes_by_width("st.global") == {16: 2 * 64 * 64}
        assert converted["stmatrix"] if target.architecture >= 90 else converted["shfl"] > direct["shfl"]
        # One barrier lets the buffer take over the rings' memory. The exchange itself needs none.
        assert converted["bar.sync"] <= direct["bar.sync"] + 128 * (target.architecture >= 90)


@pytest.mark.parametrize(("side", "warps"), [(16, 1), (16, 4), (64, 4), (256, 8)])
def test_transposes_follow_each_other_through_one_buffer(target, side, warps):
    @tilewright.jit
    def kernel(x, out, trips, N: tl.constexpr):
        at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        tile = tl.load(x + at)
        tile += 2 * tile.T
        tile += 3 * tile.T
        for trip in range(trips):
            tile -= 2 * tile.T
            if trip == 1:
                tile += 4 * tile.T
        tl.store(out + at, tile + 5 * tile.T)

    x, trips = integers(side, side, dtype=np.int32), 3 if side < 256 else 0
    out = np.zeros_like(x)
    target.run(kernel, (1,), x, out, trips, side, num_warps=warps)
    for factor in (2, 3, *((-2, -2, 4, -2) if trips else ()), 5):
        x = x + factor * x.T
    np.testing.assert_array_equal(out, x)


@pytest.mark.parametrize("taken", [0, 1])
def test_a_buffer_is_busy_on_every_path_that_may_have_used_it(target, taken):
    """Each `debug_barrier` frees the buffer on one path only, and the path that runs is the other."""

    @tilewright.jit(do_not_specialize=["taken"])
    def kernel(x, out, trips, taken):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        tile = tl.load(x + at)
        for _ in range(trips):
            tile += 2 * tile.T
        if taken:
            tl.debug_barrier()
        else:
            tile += 3 * tile.T
        if taken:
            tile += 4 * tile.T
        else:
            tl.debug_barrier()
        tl.store(out + at, tile + 5 * tile.T)

    x = integers(64, 64, dtype=np.int32)
    out = np.zeros_like(x)
    target.run(kernel, (1,), x, out, 2, taken)
    for factor in (2, 2, 4 if taken else 3, 5):
        x = x + factor * x.T
    np.testing.assert_array_equal(out, x)


def test_reductions_scans_gathers_and_histograms_share_a_buffer(target):
    @tilewright.jit
    def kernel(x, out, trips):
        i = tl.arange(0, 512)
        values = tl.load(x + i)
        for _ in range(trips):
            values = (tl.cumsum(values, 0) + tl.sum(values, 0) + tl.max(values, 0)) & 511
            values = tl.gather(tl.histogram(values, 512), values, 0) + i
        tl.store(out + i, values)

    x, out = integers(512, dtype=np.int32), np.zeros(512, np.int32)
    target.run(kernel, (1,), x, out, 2)
    for _ in range(2):
        x = (x.cumsum() + x.sum() + x.max()) & 511
        x = np.bincount(x, minlength=512)[x] + np.arange(512)
    np.testing.assert_array_equal(out, x)


@pytest.mark.architectures(80, 90)
@pytest.mark.parametrize(("warps", "programs"), [(4, 1), (8, 9)])
def test_conversions_on_both_sides_of_a_pipelined_loop(target, warps, programs):
    """Their buffer may be the stages' memory, or in a persistent block still hold the last program's tile."""

    @tilewright.jit
    def kernel(a, b, c, K):
        i = tl.arange(0, 64)
        bias = tl.max(tl.load(b + tl.arange(0, 512)), 0)
        total = tile_product(a + tl.program_id(0) * 64 * K, b, K, 64)
        tl.store(c + (tl.program_id(0) * 64 + i[:, None]) * 64 + i[None, :], total + total.T + bias)

    a, b, c = integers(programs, 64, 128), integers(128, 64), np.zeros((programs, 64, 64), np.float32)
    target.run(kernel, (programs,), a, b, c, 128, num_warps=warps)
    np.testing.assert_array_equal(c, product(a, b) + product(a, b).transpose(0, 2, 1) + b[:8].max())
