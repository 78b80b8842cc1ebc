"""Loops of dots, whose loads a producer makes ahead of time."""

import re

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

from .products import integers, matmul, product, run_matmul, tile_product

pytestmark = pytest.mark.targets("cuda")

TMA, CP_ASYNC = "cp.async.bulk.tensor", "cp.async.shared.global"


@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "float8_e4m3fn"])
def test_operands_of_every_type_lie_either_way(target, dtype, transposed):
    dtype = getattr(np, dtype, None) or getattr(pytest.importorskip("ml_dtypes"), dtype)
    if executed := run_matmul(target, (80, 48, 160), (64, 32, 32), dtype, transposed):
        assert executed[TMA] and executed["wgmma.mma_async"] and not executed[CP_ASYNC] and not executed["mma"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "float8_e4m3fn"])
def test_tma_fills_the_masked_edges_with_zeros(target, dtype):
    dtype = getattr(np, dtype, None) or getattr(pytest.importorskip("ml_dtypes"), dtype)
    if executed := run_matmul(target, (80, 48, 48), (64, 32, 32), dtype):
        assert executed[TMA] and not executed["ld.global"]


@pytest.mark.architectures(80, 89)
@pytest.mark.parametrize(("dtype", "transposed"), [("float16", ""), ("float32", "a"), ("int8", "b")])
def test_earlier_gpus_load_ahead_by_cp_async(target, dtype, transposed):
    if executed := run_matmul(target, (80, 48, 160), (64, 32, 32), getattr(np, dtype), transposed):
        assert executed[CP_ASYNC] and executed["mma.sync"] and not executed["ld.global"]


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("depth", [16, 32, 80, 416])
def test_a_loop_of_one_small_dot_copies_for_itself(target, depth, wrap):
    if executed := run_matmul(target, (80, 48, depth), (64, 32, 32), wrap=wrap, producer=False):
        assert executed[CP_ASYNC] and not executed[TMA] and not executed["ld.global"]


def test_mbarriers_are_fenced_before_tma_uses_them(target):
    """CUDA's programming guide asks for this fence. The emulator does not, since Triton leaves it out."""
    if executed := run_matmul(target, (64, 64, 64), (64, 64, 32)):
        assert executed[TMA] and executed["fence.proxy.async"]


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize(
    ("sizes", "instruction"),
    [((72, 72, 136), TMA), ((70, 76, 132), CP_ASYNC), ((70, 70, 130), CP_ASYNC), ((67, 69, 131), "ld.global.v4")],
)
def test_rows_get_the_alignment_that_they_have(target, sizes, instruction, wrap):
    if executed := run_matmul(target, sizes, (64, 64, 32), wrap=wrap):
        assert executed[instruction]


def test_a_stride_of_zero_is_not_left_to_the_copy_engine(target):
    a, b, c = integers(1, 64), integers(64, 32), np.zeros((64, 32), np.float32)
    target.run(matmul, (1, 1), a, b, c, 64, 32, 64, 0, 1, 32, 1, (64, 32, 32), False, True)
    np.testing.assert_array_equal(c, product(a.repeat(64, 0), b))


def test_too_many_stages_become_fewer(target):
    with pytest.warns(RuntimeWarning, match="since 12 would not fit in shared memory"):
        run_matmul(target, (64, 64, 256), (64, 64, 128), num_stages=12)


@pytest.mark.parametrize("warps", [1, 4])
def test_work_drawn_from_a_counter_is_still_pipelined(target, warps):
    @tilewright.jit
    def kernel(counter, a, b, c, count, K, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        ticket = tl.atomic_add(counter, 1)
        while ticket < count:
            total = tile_product(a + ticket * BLOCK * K, b, K, BLOCK)
            tl.store(c + (ticket * BLOCK + i[:, None]) * BLOCK + i[None, :], total)
            ticket = tl.atomic_add(counter, 1)

    a, b, c = integers(320, 192), integers(192, 64), np.zeros((320, 64), np.float32)
    target.run(kernel, (2,), np.zeros(1, np.int32), a, b, c, 5, 192, 64, num_warps=warps)
    np.testing.assert_array_equal(c, product(a, b))
    if executed := target.executed():
        assert executed[TMA] and not executed["ld.global"]


def test_two_scalars_in_a_row_are_handed_to_the_producer(target):
    @tilewright.jit
    def kernel(counters, a, b, c, K):
        i = tl.arange(0, 64)
        left, right = tl.atomic_add(counters, 1), tl.atomic_add(counters + 1, 1)
        tl.store(c + i[:, None] * 64 + i[None, :], tile_product(a + left * 64 * K, b + right * 64 * K, K, 64))

    a, b, c = integers(3, 64, 128), integers(3, 128, 64), np.zeros((64, 64), np.float32)
    target.run(kernel, (1,), np.array([1, 2], np.int32), a, b, c, 128)
    np.testing.assert_array_equal(c, product(a[1], b[2]))
    if executed := target.executed():
        assert executed[TMA]


@pytest.mark.architectures(80, 90)
def test_the_producer_does_not_pass_a_store_to_what_it_reads(target):
    @tilewright.jit
    def kernel(a, b, rounds, K, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        for _ in range(rounds):
            total = tile_product(a, b, K, BLOCK)
            tl.store(a + i[:, None] * K + i[None, :], total.to(tl.int32) & 3)

    a, b = integers(64, 128), integers(128, 64)
    expected = a.copy()
    for _ in range(3):
        expected[:, :64] = product(expected, b).astype(np.int32) & 3
    target.run(kernel, (1,), a, b, 3, 128, 64)
    np.testing.assert_array_equal(a, expected)
    if executed := target.executed():
        assert executed[TMA] + executed[CP_ASYNC] and not executed["ld.global"]


def test_rows_picked_by_an_index_and_dead_elements_that_are_not_zero(target):
    @tilewright.jit
    def kernel(a, rows, b, c, count, K, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        row = tl.load(rows + i)
        total = tl.zeros((BLOCK, BLOCK), tl.float32)
        for start in range(0, K, BLOCK):
            left = tl.load(a + row[:, None] * K + start + i[None, :], mask=row[:, None] >= 0, other=0.0)
            right = tl.load(b + (start + i[:, None]) * BLOCK + i[None, :], mask=start + i[:, None] < count, other=2.0)
            total = tl.dot(left, right, total)
        tl.store(c + i[:, None] * BLOCK + i[None, :], total)

    a, b, c = integers(20, 192), integers(192, 64), np.zeros((64, 64), np.float32)
    rows = np.random.default_rng(0).integers(-3, 20, 64).astype(np.int32)
    target.run(kernel, (1,), a, rows, b, c, 150, 192, 64)
    b[150:] = 2
    np.testing.assert_array_equal(c, product(np.where(rows[:, None] >= 0, a[rows], 0), b))
    if executed := target.executed():
        assert executed["cp.async.cg"]


@pytest.mark.parametrize("rows", [16, 64])
def test_packed_weights_are_loaded_once_and_unpacked(target, rows):
    @tilewright.jit
    def kernel(a, packed, c, K, ROWS: tl.constexpr, BLOCK: tl.constexpr):
        i, k = tl.arange(0, ROWS), tl.arange(0, BLOCK)
        total = tl.zeros((ROWS, BLOCK), tl.float32)
        for start in range(0, K, BLOCK):
            words = tl.load(packed + ((start + k) // 8)[:, None] * BLOCK + k[None, :])
            weights = (words >> (k % 8 * 4)[:, None]) & 15
            total = tl.dot(tl.load(a + i[:, None] * K + start + k[None, :]), weights.to(tl.float16), total)
        tl.store(c + i[:, None] * BLOCK + k[None, :], total)

    a, c = integers(rows, 192), np.zeros((rows, 64), np.float32)
    packed = np.random.default_rng(0).integers(-(2**31), 2**31, (24, 64)).astype(np.int32)
    target.run(kernel, (1,), a, packed, c, 192, rows, 64)
    np.testing.assert_array_equal(
        c, product(a, (packed[:, None] >> np.arange(0, 32, 4)[:, None] & 15).reshape(192, 64))
    )
    if executed := target.executed():  # the weights are fetched once, not eight times
        assert executed[CP_ASYNC] + executed["ld.global"] <= a.nbytes // 16 + packed.size


@tilewright.jit
def attend(query, k, v, total, first, last, i, D: tl.constexpr, STEP: tl.constexpr, MASKED: tl.constexpr):
    for start in range(first, last, STEP):
        j = start + tl.arange(0, STEP)
        at = j[:, None] * D + tl.arange(0, D)[None, :]
        score = tl.dot(query, tl.load(k + at).T)
        if MASKED:
            score = tl.where(i[:, None] >= j[None, :], score, 0.0)
        total = tl.dot(score.to(tl.float16), tl.load(v + at), total + tl.max(score, axis=1)[:, None])
    return total


@tilewright.jit
def causal_attention(q, k, v, out, D: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr):
    first = tl.program_id(0) * ROWS
    i = first + tl.arange(0, ROWS)
    at = i[:, None] * D + tl.arange(0, D)[None, :]
    query = tl.load(q + at)
    total = attend(query, k, v, tl.zeros((ROWS, D), tl.float32), 0, first, i, D, STEP, False)
    tl.store(out + at, attend(query, k, v, total, first, first + ROWS, i, D, STEP, True))


def run_causal_attention(target, head, rows, step=64, **options):
    q, k, v = (integers(256, head, seed=seed) for seed in range(3))
    out = np.zeros((256, head), np.float32)
    compiled = target.run(causal_attention, (256 // rows,), q, k, v, out, head, rows, step, **options)
    scores = np.tril(product(q, k.T))
    maxima = scores.reshape(256, -1, step).max(2).sum(1)
    np.testing.assert_array_equal(out, scores @ v + maxima[:, None])
    return compiled


@pytest.mark.architectures(89)
def test_two_loops_share_a_ring_where_each_would_have_one_buffer(target):
    compiled = run_causal_attention(target, 128, 128, num_warps=8, num_stages=2)
    assert re.findall(r"ring_alloc stages=(\d)", compiled.asm["ttgir"]) == ["2"]


@pytest.mark.architectures(80)
def test_a_factor_that_is_held_across_loops_has_no_part_in_their_ring(target):
    @tilewright.jit
    def kernel(held, x, out, trips):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        first, total = tl.load(held + at), tl.zeros((64, 64), tl.float32)
        for _ in tl.static_range(3):
            for trip in range(trips):
                total = tl.dot(first, tl.load(x + trip * 64 * 64 + at), total)
        tl.store(out + at, total)

    held, x, out = integers(64, 64), integers(3, 64, 64, seed=1), np.zeros((64, 64), np.float32)
    target.run(kernel, (1,), held, x, out, 3, num_warps=4, num_stages=2)
    np.testing.assert_array_equal(out, 3 * product(held, x.sum(0)))


@pytest.mark.architectures(80)
def test_warps_that_have_a_multiprocessor_to_themselves_do_not_meet_between_dots(target):
    compiled = run_causal_attention(target, 128, 128, step=128, num_warps=8, num_stages=2)
    first_dot, between, *_ = compiled.asm["ttgir"].split(" = mma ")
    assert "shared_store" not in between
    assert first_dot.count("async_copy") == between.count("async_copy") == 2  # the prologue, and then the refill


@pytest.mark.parametrize(("warps", "stages"), [(8, 2), (8, 3), (4, 2)])
def test_chained_dots_in_two_loops_of_differing_lengths(target, warps, stages):
    run_causal_attention(target, 64, 128, num_warps=warps, num_stages=stages)
    if executed := target.executed():
        assert executed["wgmma.mma_async registers"]
        # In ping-pong each of two warpgroups hands the tensor cores to the other, at least once in each of 6 trips.
        assert executed["bar.arrive"] >= 6 * 256 if warps == 8 else not executed["bar.arrive"]


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("sizes", [(264, 136, 136), (392, 72, 200), (72, 392, 136)])
def test_persistent_blocks_copy_tiles_whose_rows_straddle_lines(target, sizes, wrap):
    if executed := run_matmul(target, sizes, (128, 128, 64), wrap=wrap, num_warps=8):
        assert executed[TMA]
        assert executed["mbarrier.arrive.shared::cluster"] or sizes != (264, 136, 136)


def test_pointers_from_a_table_with_promises_inside_the_loop(target):
    @tilewright.jit
    def kernel(table, K, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        a = tl.load(table).to(tl.pointer_type(tl.float16)) + i[:, None] * tl.load(table + 3) + i[None, :]
        b = tl.load(table + 1).to(tl.pointer_type(tl.float16)) + i[:, None] * BLOCK + i[None, :]
        total = tl.zeros((BLOCK, BLOCK), tl.float32)
        for _ in tl.range(0, K, BLOCK, warp_specialize=True):
            a, b = tl.multiple_of(a, [16, 16]), tl.multiple_of(b, [16, 16])
            total += tl.dot(tl.load(a), tl.load(b))
            a += BLOCK
            b += BLOCK * BLOCK
        tl.store(tl.load(table + 2).to(tl.pointer_type(tl.float32)) + i[:, None] * BLOCK + i[None, :], total)

    a, b = integers(64, 192), integers(192, 64)
    arrays = [target.array(a), target.array(b), target.zeros((64, 64))]
    addresses = [x.ctypes.data if target.is_emulated else x.data_ptr() for x in arrays]
    target.run(kernel, (1,), np.array([*addresses, 192], np.int64), 192, 64)
    np.testing.assert_array_equal(target.numpy(arrays[2]), product(a, b))
    if executed := target.executed():
        assert executed["cp.async.cg"] and executed[TMA]


def test_a_slot_is_read_before_the_copy_engine_refills_it(target):
    """Narrow dots from two blocks keep shared memory busy, so that the small loads beside them lag."""

    @tilewright.jit
    def kernel(a, b, scales, out, steps):
        i, j, k = tl.arange(0, 128), tl.arange(0, 32), tl.arange(0, 64)
        left = tl.load(a + i[:, None] * 64 + k[None, :])
        total = tl.zeros((128, 32), tl.float32)
        for step in tl.range(steps, warp_specialize=True):
            scale = tl.load(scales + step * 32 + j)
            total += tl.dot(left, tl.load(b + (step * 32 + j)[None, :] * 64 + k[:, None])) * scale[None, :]
        tl.store(out + (tl.program_id(0) * 128 + i[:, None]) * 32 + j[None, :], total)

    programs, steps = (1, 12) if target.is_emulated else (2048, 256)
    a, b, scales = integers(128, 64), integers(steps, 32, 64), integers(steps, 32, dtype=np.float32)
    out = np.zeros((programs, 128, 32), np.float32)
    target.run(kernel, (programs,), a, b, scales, out, steps)
    assert (out == product(a, (b * scales[:, :, None]).sum(0).T)).all()
    if executed := target.executed():
        assert executed[TMA] and executed["ld.shared"]


def test_tma_and_its_fallback_take_turns_in_one_ring(target):
    """Two of the tiles do not start on 16 bytes, and the producer's idle warps must not run laps ahead."""

    @tilewright.jit
    def kernel(a, b, c, starts, steps):
        i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        for step in tl.range(steps, warp_specialize=True):
            left = tl.load(a + tl.load(starts + step) + i[:, None] * 64 + i[None, :])
            total = tl.dot(left, tl.load(b + i[:, None] * 64 + i[None, :] + step * 64), total)
        tl.store(c + i[:, None] * 64 + i[None, :], total)

    starts = np.array([0, 8, 16, 24, 32, 40, 48, 56, 64, 72, 3, 80, 5, 88, 96, 104, 112, 120, 128], np.int32)
    a, b, c = integers(4096 + 128), integers(64 + len(starts), 64), np.zeros((64, 64), np.float32)
    target.run(kernel, (1,), a, b, c, starts, len(starts))
    tiles = [product(a[start:][:4096].reshape(64, 64), b[step:][:64]) for step, start in enumerate(starts)]
    np.testing.assert_array_equal(c, sum(tiles))
    if executed := target.executed():
        assert executed[TMA] > len(starts)


@pytest.mark.architectures(80)
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_factors_go_from_ldmatrix_to_the_tensor_cores_as_they_are(target, transposed):
    a, b, c = integers(128, 128), integers(128, 128, seed=1), np.zeros((128, 128), np.float32)
    strides = [step for name in "ab" for step in ((1, 128) if name in transposed else (128, 1))]
    compiled = target.run(matmul, (1, 1), a, b, c, 128, 128, 128, *strides, (128, 128, 32), False, False)
    np.testing.assert_array_equal(c, product(a.T if "a" in transposed else a, b.T if "b" in transposed else b))

    def registers_in(pattern):
        return set(re.findall(r"%r\d+", " ".join(re.findall(pattern, compiled.asm["ptx"]))))

    assert registers_in(r"mma.sync\S+ {.*?}, ({.*?}, {.*?})") == registers_in(r"ldmatrix\S+ ({.*?})") != set()


@pytest.mark.architectures(89)
@pytest.mark.parametrize("needs_scratch", [False, True])
def test_two_blocks_get_a_second_buffer_where_that_just_fits(target, needs_scratch):
    @tilewright.jit
    def kernel(a, b, scales, c, steps, REDUCE: tl.constexpr):
        i, j, total = tl.arange(0, 128), tl.arange(0, 64), tl.zeros((128, 64), tl.float32)
        for step in range(steps):
            left = tl.load(a + step * 8192 + i[:, None] * 64 + j[None, :])
            right = tl.load(b + step * 4096 + j[:, None] * 64 + j[None, :])
            part = tl.dot(left, right) * tl.load(scales + step * 128 + i)[:, None]
            total += tl.max(part, 0)[None, :] - tl.max(part, 1)[:, None] if REDUCE else part
        tl.store(c + i[:, None] * 64 + j[None, :], total)

    a, b, scales = integers(5, 128, 64), integers(5, 64, 64, seed=1), integers(5, 128, dtype=np.float32)
    c = np.zeros((128, 64), np.float32)
    compiled = target.run(kernel, (1,), a, b, scales, c, 5, needs_scratch)
    parts = np.stack([product(*pair) for pair in zip(a, b, strict=True)]) * scales[:, :, None]
    if needs_scratch:
        parts = parts.max(1, keepdims=True) - parts.max(2, keepdims=True)
    np.testing.assert_array_equal(c, parts.sum(0))
    assert compiled.metadata.shared <= 49 * 1024
    assert re.findall(r"ring_alloc stages=(\d)", compiled.asm["ttgir"]) == ["1" if needs_scratch else "2"]


@pytest.mark.parametrize(("stages", "warps"), [(2, 4), (6, 8)])
def test_one_warpgroup_is_crowded_only_while_that_leaves_room_for_two_blocks(target, stages, warps):
    @tilewright.jit
    def kernel(a, b, c, steps):
        i, k = tl.arange(0, 128), tl.arange(0, 64)
        tile = c + i[:, None] * 128 + i
        scales, total = tl.load(tile), tl.zeros((128, 128), tl.float32)
        for step in range(steps):
            left, right = tl.load(a + step * 8192 + i[:, None] * 64 + k), tl.load(b + k[:, None] * 128 + i + step * 128)
            total += tl.dot(left, right)
        tl.store(tile, total * scales)

    a, b, c = integers(3, 128, 64), integers(66, 128, seed=1), integers(128, 128, dtype=np.float32, seed=2)
    expected = c * sum(product(a[step], b[step:][:64]) for step in range(3))
    compiled = target.run(kernel, (1,), a, b, c, 3, num_stages=stages)
    np.testing.assert_array_equal(c, expected)
    assert f"warps={warps} {{" in compiled.asm["ttgir"].partition("\n  %")[0]


@pytest.mark.architectures(90)
@pytest.mark.parametrize("draws", [False, True])
def test_a_loop_that_is_mostly_arithmetic_gets_no_producer(target, draws):
    @tilewright.jit
    def kernel(a, b, c, steps, DRAWS: tl.constexpr):
        i = tl.arange(0, 64)
        tile, total = i[:, None] * 64 + i, tl.zeros((64, 64), tl.float32)
        for step in range(steps):
            left, right = tl.load(a + step * 4096 + tile), tl.load(b + step * 4096 + tile)
            part = tl.dot(left, right) + tl.dot(right, left)
            total += tl.where(tl.rand(step, tile * steps) < 2, part, 0) if DRAWS else part
        tl.store(c + tile, total)

    a, b, c = integers(3, 64, 64), integers(3, 64, 64, seed=1), np.zeros((64, 64), np.float32)
    compiled = target.run(kernel, (1,), a, b, c, 3, draws)
    np.testing.assert_array_equal(c, sum(product(x, y) + product(y, x) for x, y in zip(a, b, strict=True)))
    assert ("by_producer" in compiled.asm["ttgir"]) != draws


@pytest.mark.architectures(80, 90)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_strided_window_is_fetched_along_its_pixels(target, dtype):
    @tilewright.jit
    def kernel(x, w, out, width, channel_stride, tap_stride, taps):
        pixel, i = tl.arange(0, 128), tl.arange(0, 32)
        total = tl.zeros((128, 32), tl.float32)
        for tap in range(taps):
            at = (pixel // width * 2 * width + pixel % width) * 2 + tap - 1
            window = tl.load(x + at[:, None] + i * channel_stride, at[:, None] >= 0, other=0.0)
            total += tl.dot(window, tl.load(w + (i[:, None] + i * 32) * tap_stride + tap))
        tl.store(out + pixel[:, None] * 32 + i, total)

    x, w = integers(32, 544, dtype=getattr(np, dtype)), integers(32, 32, 3, dtype=getattr(np, dtype), seed=1)
    out, pixel = np.zeros((128, 32), np.float32), np.arange(128)
    compiled = target.run(kernel, (1,), x, w, out, 10, 544, 3, 3)
    padded, at = np.pad(x, ((0, 0), (1, 0))), (pixel // 10 * 20 + pixel % 10) * 2
    np.testing.assert_array_equal(out, sum(product(padded[:, at + tap].T, w[:, :, tap].T) for tap in range(3)))
    assert not re.search(r"(view_load|async_copy).* axis=1", compiled.asm["ttgir"])
    if dtype == "float16":
        assert len(re.findall(r"mad.wide.s32 %d\d+, %r\d+, \d\d+,", compiled.asm["ptx"])) >= 16


@pytest.mark.parametrize("rounds", [1, 4])
def test_an_index_is_not_overwritten_before_the_producer_reads_it(target, rounds):
    """On a trip that skips its dot, the consumers wait for no stage, and so could leave the loop first."""

    @tilewright.jit
    def kernel(a, b, c, wanted, rounds, steps):
        i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
        tile = i[:, None] * 64 + i[None, :]
        for _ in range(rounds):
            for step in tl.range(steps, warp_specialize=True):
                if tl.load(wanted + step) > 0:
                    total = tl.dot(tl.load(a + step * 4096 + tile), tl.load(b + tile), total)
            tl.store(wanted + i, 1)
        tl.store(c + tile, total)

    a, b, c, wanted = integers(3, 64, 64), integers(64, 64), np.zeros((64, 64), np.float32), np.zeros(64, np.int32)
    wanted[0] = 1
    target.run(kernel, (1,), a, b, c, wanted, rounds, 3)
    np.testing.assert_array_equal(c, product(a[0], b) + (rounds - 1) * sum(product(part, b) for part in a))
