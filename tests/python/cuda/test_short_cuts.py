"""Work that a pass skips, defers or regroups, where that leaves the results as they were."""

import re

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

from .products import integers, product

pytestmark = pytest.mark.targets("cuda")


@pytest.mark.parametrize("width", [1, 1024, 5000])
def test_each_thread_keeps_its_part_of_a_running_sum(target, width):
    @tilewright.jit
    def kernel(x, out, width):
        top, total, squares = -float("inf"), 0.0, 0.0
        for start in range(0, width, 1024):
            i = start + tl.arange(0, 1024)
            row = tl.load(x + i, i < width, other=-float("inf"))
            new_top = tl.maximum(top, tl.max(row))
            total = total * tl.exp(top - new_top) + tl.sum(tl.exp(row - new_top))
            top, row = new_top, tl.where(i < width, row, 0.0)
            squares += tl.sum(row * row)
        tl.store(out, top + tl.log(total))
        tl.store(out + 1, squares)

    x, out = np.sort(integers(width, dtype=np.float32)), np.zeros(2, np.float32)
    compiled = target.run(kernel, (1,), x, out, width)
    np.testing.assert_allclose(out, [np.logaddexp.reduce(x.astype(np.float64)), x @ x], rtol=1e-6)
    assert "f32[128]" in compiled.asm["ttgir"] or width == 1


def test_terms_that_cancel_within_a_trip_do_so_before_the_next(target):
    @tilewright.jit
    def kernel(x, out, rows):
        total = 0.0
        for row in range(rows):
            total += tl.sum(tl.load(x + row * 1024 + tl.arange(0, 1024)))
        tl.store(out, total)

    x, out = np.ones((3, 1024), np.float32), np.zeros(1, np.float32)
    x[0] = np.repeat([2.0**100, -(2.0**100)] * 128, 4)
    target.run(kernel, (1,), x, out, 3)
    assert out == 2048


@pytest.mark.parametrize("first_row", [0, 31, 64, 200, 2**31 - 10])
def test_a_mask_is_skipped_only_where_it_is_true_throughout(target, first_row):
    @tilewright.jit
    def kernel(q, k, out, first_row, length):
        i = tl.arange(0, 64)
        query, total = tl.load(q + i[:, None] * 64 + i[None, :]), tl.zeros((64, 64), tl.float32)
        for start in range(0, length, 64):
            scores = tl.dot(query, tl.load(k + (start + i[None, :]) * 64 + i[:, None]))
            total += tl.where((first_row + i)[:, None] >= (start + i)[None, :], scores, 1.0)
        tl.store(out + i[:, None] * 64 + i[None, :], total)

    q, k, out = integers(64, 64), integers(192, 64), np.zeros((64, 64), np.float32)
    target.run(kernel, (1,), q, k, out, first_row, 192)
    live = (first_row + np.arange(64)).astype(np.int32)[:, None] >= np.arange(192)
    np.testing.assert_array_equal(out, np.where(live, product(q, k.T), 1).reshape(64, 3, 64).sum(1))
    if executed := target.executed():
        assert (executed["selp"] < 128 * 32) == (first_row == 200)


@pytest.mark.parametrize("grid", [(3,), (1001,), (37, 5, 7)])
def test_small_programs_share_a_block_in_a_large_grid(target, grid):
    @tilewright.jit
    def kernel(x, out):
        row = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        i = tl.arange(0, 64)
        values = tl.load(x + row * 64 + i)
        tl.store(out + row * 64 + i, tl.gather(values, 63 - i, 0) + tl.sum(values))

    rows = int(np.prod(grid))
    x, out = integers(rows, 64, dtype=np.float32), np.full((rows + 8, 64), 7, np.float32)
    target.run(kernel, grid, x, out)
    np.testing.assert_array_equal(out[:rows], x[:, ::-1] + x.sum(1, keepdims=True))
    assert (out[rows:] == 7).all()
    if executed := target.executed():
        assert (executed["blocks"] < rows) == (rows > 1000)


EDGES = [0, 1, -1, 64, 2**28, 2**30 + 5, -(2**31), 2**32, 2**62, 2**63 - 64, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize("rounded", [False, True])
def test_masks_of_wide_indices_hold_at_every_distance(target, rounded):
    @tilewright.jit
    def kernel(edges, out, ROUNDED: tl.constexpr):
        i = tl.arange(0, 64)
        first, second = tl.load(edges + tl.program_id(0)), tl.load(edges + tl.program_id(1))
        rows = (first // 64 * 64 if ROUNDED else first) + i.to(tl.int64)
        columns = second // 64 * 64 + (63 - i).to(tl.int64)
        flags = (rows < second) + 2 * (second <= rows) + 4 * (rows == columns) + 8 * (rows < columns)
        tl.store(out + (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * 64 + i, flags)

    edges, i = np.array(EDGES), np.arange(64)
    whole = np.array([abs(edge) // 64 * (64 if edge > 0 else -64) for edge in EDGES])
    out = np.zeros((len(edges), len(edges), 64), np.int32)
    target.run(kernel, out.shape[:2], edges, out, rounded)
    rows, second, columns = (whole if rounded else edges)[:, None, None] + i, edges[:, None], whole[:, None] + (63 - i)
    np.testing.assert_array_equal(
        out, (rows < second) + 2 * (second <= rows) + 4 * (rows == columns) + 8 * (rows < columns)
    )


def test_a_divisor_that_a_row_shares_may_have_any_size(target):
    @tilewright.jit
    def kernel(x, y, out, SHARED: tl.constexpr):
        i = tl.arange(0, 16)[:, None]
        at = i * 512 + tl.arange(0, 512)[None, :]
        tl.store(out + at, tl.load(x + at) / tl.load(y + (i if SHARED else at)))

    sizes = [0, 1e-44, 1e-39, 2e-38, 3, 8e37, 3e38, np.inf]
    y = np.array(sizes + [-size for size in sizes[1:]] + [np.nan], np.float32)[:, None]
    x, out = np.random.default_rng(0).uniform(-1, 1, (16, 512)).astype(np.float32), np.zeros((16, 512), np.float32)
    x[:, 256:] *= np.nan_to_num(y, nan=1, posinf=1, neginf=1)
    compiled = target.run(kernel, (1,), x, y, out, True)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out, x / y, rtol=3e-7, atol=3e-45)
    assert "div.full" not in compiled.asm["ptx"]
    if not target.is_emulated:  # the emulator rounds `div.full` correctly, which the hardware does not
        each = np.zeros_like(out)
        target.run(kernel, (1,), x, np.repeat(y, 512, 1), each, False)
        np.testing.assert_array_equal(out, each)


@pytest.mark.parametrize("start", [0, 24, -1000])
def test_a_load_with_a_period_is_made_for_one_period(target, start):
    @tilewright.jit
    def kernel(table, out, start):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        channel = tl.load(table + i % 64)
        group = tl.load(table + i // 4 % 8 * 3 + i % 2, i % 16 < 9, other=-1)
        shifted = tl.load(table + 32 + (start + i) % 32) + 64 * tl.load(table + ((start + i) & 31))
        tl.store(out + i, channel + (group << 8) + (shifted << 16))

    out, i = np.zeros(2048, np.int32), np.arange(2048)
    compiled = target.run(kernel, (2,), np.arange(64, dtype=np.int32), out, start)
    group = np.where(i % 16 < 9, i // 4 % 8 * 3 + i % 2, -1)
    shifted = 32 + np.fmod(start + i, 32) + 64 * ((start + i) & 31)
    np.testing.assert_array_equal(out, i % 64 + (group << 8) + (shifted << 16))
    assert re.search(r"view_load .*vector=4.* i32\[64\]", compiled.asm["ttgir"])


def test_both_halves_of_a_product_come_from_one_instruction(target):
    @tilewright.jit
    def kernel(x, out, factor):
        i = tl.arange(0, 128)
        words = tl.load(x + i)
        tl.store(out + i, tl.umulhi(words, factor.to(tl.uint32)))
        tl.store(out + 128 + i, words * factor.to(tl.uint32))

    x, out = np.random.default_rng(0).integers(2**32, size=128, dtype=np.uint32), np.zeros((2, 128), np.uint32)
    compiled = target.run(kernel, (1,), x, out, -5)
    whole = x.astype(np.uint64) * np.uint64(2**32 - 5)
    np.testing.assert_array_equal(out, [whole >> np.uint64(32), whole.astype(np.uint32)])
    assert "mul.wide.u32" in compiled.asm["ptx"] and "mul.hi" not in compiled.asm["ptx"]
