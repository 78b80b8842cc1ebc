"""Each way in which loops are fused, bounded or made to read memory in place, beside the case that must defeat it."""

import ctypes
import mmap
import re

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-8, 9, shape).astype(dtype)


def scratch_bytes(compiled):
    return int(re.search(r"tilewright_kernel = \{run, (\d+)", compiled.asm["c"])[1])


@pytest.mark.parametrize("shift", [-100, -16, -1, 0, 1, 16, 100])
def test_a_load_fused_into_an_overlapping_store_sees_the_old_values(shift):
    @tw.jit(do_not_specialize=["shift"])
    def kernel(x, shift):
        i = 100 + tl.arange(0, 100)
        tl.store(x + shift + i, tl.load(x + i) * 2)

    x = np.arange(300, dtype=np.float32)
    expected = x.copy()
    expected[100 + shift : 200 + shift] = x[100:200] * 2
    kernel[(1,)](x, shift)
    np.testing.assert_array_equal(x, expected)


def test_an_update_in_place_of_overlapping_rows_adds_once():
    @tw.jit
    def kernel(x, stride):
        at = x + tl.arange(0, 4)[:, None] * stride + tl.arange(0, 32)
        tl.store(at, tl.load(at) + 1)

    x = np.zeros(56, np.int32)
    kernel[(1,)](x, 8)
    assert x.tolist() == [1] * 56


def test_a_load_outlives_stores_in_a_later_loop():
    @tw.jit
    def kernel(x, out, trips):
        i = tl.arange(0, 40)
        before = tl.load(x + i)
        for _ in range(trips):
            tl.store(x + i, before + 1)
        tl.store(out + i, before)

    x, out = np.arange(40), np.zeros(40, np.int64)
    kernel[(1,)](x, out, 3)
    assert (x.tolist(), out.tolist()) == (list(range(1, 41)), list(range(40)))


def test_padding_counts_wherever_it_can_be_seen():
    @tw.jit(do_not_specialize=["first", "last", "limit"])
    def kernel(x, out, first, last, limit):
        j = tl.arange(0, 1000)
        row = tl.load(x + j, mask=(j >= first) & (j < last), other=3.0)
        tl.store(out, tl.sum(tl.where(j + 5 < limit, row, 1.0)))
        tl.store(out + 1, tl.sum(row * j))

    x, j, out = integers(1000), np.arange(1000), np.zeros(2, np.float32)
    for first, last, limit in [(0, 0, 0), (0, 37, 42), (0, 37, 700), (200, 501, 90), (3, 1000, 2000), (9, 2, 512)]:
        kernel[(1,)](x, out, first, last, limit)
        row = np.where((j >= first) & (j < last), x, 3)
        assert out.tolist() == [np.where(j + 5 < limit, row, 1).sum(), (row * j).sum()]


def test_a_tile_that_two_stores_mask_differently_is_computed_for_both():
    @tw.jit
    def kernel(x, short, long, m, n):
        j = tl.arange(0, 128)
        root = tl.sqrt_rn(tl.load(x + j))
        tl.store(short + j, root, mask=j < m)
        tl.store(long + j, root, mask=j < n)

    short, long = np.zeros((2, 128), np.float32)
    kernel[(1,)](np.arange(128, dtype=np.float32) ** 2, short, long, 21, 99)
    assert (short.tolist(), long.tolist()) == ([*range(21)] + [0] * 107, [*range(99)] + [0] * 29)


@tw.jit
def compose(scale, offset, next_scale, next_offset):
    return scale * next_scale, offset * next_scale + next_offset


@pytest.mark.parametrize(("rows", "columns"), [(1, 7), (1, 1024), (3, 96), (20, 37)])
def test_a_combiner_that_does_not_commute_keeps_its_order(rows, columns):
    @tw.jit
    def kernel(scales, offsets, totals, prefixes, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
        at = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)
        pairs = tl.load(scales + at), tl.load(offsets + at)
        tl.store(totals + tl.arange(0, ROWS), tl.reduce(pairs, 1, compose)[1])
        tl.store(prefixes + at, tl.associative_scan(pairs, 1, compose)[1])

    scales, offsets = integers(2, rows, columns, dtype=np.int32) | 1
    totals, prefixes, expected = np.zeros(rows, np.int32), np.zeros_like(offsets), offsets.copy()
    kernel[(1,)](scales, offsets, totals, prefixes, rows, columns)
    for column in range(1, columns):
        expected[:, column] += expected[:, column - 1] * scales[:, column]
    np.testing.assert_array_equal(prefixes, expected)
    np.testing.assert_array_equal(totals, expected[:, -1])


@pytest.mark.parametrize("index_type", [tl.int32, tl.int64])
def test_gathers_and_scatters_of_consecutive_equal_and_scattered_offsets(index_type):
    @tw.jit(do_not_specialize=["width"])
    def kernel(x, rows, columns, turned, n, width, INDEX: tl.constexpr):
        i = (tl.program_id(0) * 256 + tl.arange(0, 256)).to(INDEX)
        row, column = i // width, i % width
        value = tl.load(x + i, mask=i < n) + tl.load(rows + row, mask=i < n) * tl.load(columns + column, mask=i < n)
        tl.store(turned + (n // width - 1 - row) * width + column, value, mask=i < n)

    for width in (1, 3, 16, 50, 700):
        x, rows, columns = integers(9, width), integers(9), integers(width)
        turned = np.zeros_like(x)
        kernel[(tw.cdiv(x.size, 256),)](x, rows, columns, turned, x.size, width, index_type)
        np.testing.assert_array_equal(turned[::-1], x + rows[:, None] * columns)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_by_a_shared_divisor_is_exact_at_the_extremes(dtype):
    @tw.jit
    def kernel(x, divisors, out):
        i = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(out + i, tl.load(x + i) // tl.load(divisors + tl.program_id(0)))

    divisors = [1, 3, 7, 49, -49, 641, 65537, 2**31 - 1, -(2**31)]
    for top in (2**31 - 1, int(np.iinfo(dtype).max)):
        near = [[max(top // abs(d) * abs(d) - step, 0) for step in range(32)] for d in divisors]
        x = [row + [-each for each in row] for row in near]
        out = np.zeros((len(divisors), 64), dtype)
        kernel[(len(divisors),)](np.array(x, dtype), np.array(divisors, dtype), out)
        truncated = [
            [abs(a) // abs(d) * (1 if a * d > 0 else -1) for a in row] for row, d in zip(x, divisors, strict=True)
        ]
        assert out.tolist() == truncated


@pytest.mark.parametrize("pairs", [5, 32, 50])
def test_pairs_by_stride_and_by_split_and_join(pairs):
    @tw.jit
    def kernel(x, strided, joined, PAIRS: tl.constexpr):
        i, both = 2 * tl.arange(0, PAIRS), tl.arange(0, 2 * PAIRS)
        tl.store(strided + i, tl.load(x + i + 1))
        even, odd = tl.split(tl.reshape(tl.load(x + both), PAIRS, 2))
        tl.store(joined + both, tl.interleave(odd, -even))

    x = np.arange(1, 2 * pairs + 1, dtype=np.float32)
    strided, joined = np.zeros((2, 2 * pairs), np.float32)
    kernel[(1,)](x, strided, joined, pairs)
    np.testing.assert_array_equal(strided.reshape(-1, 2), np.stack([x[1::2], 0 * x[::2]], 1))
    np.testing.assert_array_equal(joined.reshape(-1, 2), np.stack([x[1::2], -x[::2]], 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_products_that_are_put_off_joined_or_wrapped(dtype):
    @tw.jit(do_not_specialize=["step"])
    def kernel(a, b, c, M, N, K, step):
        i, j, k = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 64), tl.arange(0, 32)
        total = tl.zeros((32, 64), c.dtype.element_ty)
        for start in range(0, K, step):
            left = tl.load(a + (i % M)[:, None] * K + start + k, mask=k[None, :] < K - start, other=0)
            right = tl.load(b + (start + k)[:, None] * N + j % N, mask=k[:, None] < K - start, other=0)
            total += tl.dot(left, right)
        tl.store(c + i[:, None] * N + j, total, mask=(i[:, None] < M) & (j < N))

    for columns, step in [(64, 32), (64, 48), (64, 16), (41, 32)]:
        a, b = integers(45, 150, dtype=dtype), integers(150, columns, dtype=dtype)
        c = np.zeros((45, columns), np.int32 if dtype == np.int8 else np.float32)
        kernel[(2,)](a, b, c, 45, columns, 150, step)
        slices = [slice(start, start + 32) for start in range(0, 150, step)]
        np.testing.assert_array_equal(c, sum(a[:, k].astype(np.int64) @ b[k].astype(np.int64) for k in slices))


@pytest.mark.parametrize("offset", [0, 1, 3])
def test_tiles_of_atomic_additions_lose_nothing(offset):
    @tw.jit(do_not_specialize=["offset"])
    def kernel(totals, offset):
        j = tl.arange(0, 64)
        tl.atomic_add(totals + offset + j, j.to(tl.float32), mask=j < 61)
        tl.atomic_add(totals + offset + 9, 1.0)

    totals = np.zeros(70, np.float32)
    kernel[(4000,)](totals, offset)
    assert totals.tolist() == [0] * offset + [4000 * (j + (j == 9)) for j in range(61)] + [0] * (9 - offset)


def test_code_and_scratch_do_not_grow_with_the_tile_or_the_data():
    @tw.jit
    def softmax(x, out, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr):
        j = tl.arange(0, BLOCK)
        at = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None] * columns + j
        rows = tl.load(x + at, mask=j < columns, other=float("-inf"))
        powers = tl.exp(rows - tl.max(rows, 1)[:, None])
        tl.store(out + at, powers / tl.sum(powers, 1)[:, None], mask=j < columns)

    lines = []
    for block in (512, 65536):
        x = integers(8, block - 3)
        out = np.zeros_like(x)
        compiled = softmax[(2,)](x, out, block - 3, 4, block)
        np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
        assert scratch_bytes(compiled) <= 4 * block * 4 + 256  # the powers, and nothing else of their size
        lines.append(compiled.asm["c"].count("\n"))
    assert lines[1] <= lines[0]


def test_nested_loops_share_scratch_only_where_the_outer_value_is_dead():
    @tw.jit
    def kernel(out, trips):
        j = tl.arange(0, 256)
        shared, kept, other = j, j, j
        for _ in range(trips):
            inner = kept
            for _ in range(trips):
                shared += 1
                inner += 2
            kept = inner - kept
            late = other
            for _ in range(trips):
                late += 1
            other = tl.cumsum(j * 0 + 1)  # computed while `late`, which took its place, is still needed
            shared += tl.sum(late - j) // 256
        tl.store(out + j, shared * 10000 + kept * 1000 + other)

    out, j = np.zeros(256, np.int32), np.arange(256)
    kernel[(1,)](out, 3)
    np.testing.assert_array_equal(out, (j + 9 + 3 + 4 + 4) * 10000 + 6000 + j + 1)


def test_an_unrolled_kernel_writes_each_kind_of_nest_once():
    @tw.jit
    def kernel(x, columns):
        j = tl.arange(0, 64)
        for row in tl.static_range(40):
            values = tl.load(x + row * columns + j, mask=j < columns, other=0.0)
            tl.store(x + row * columns + j + 1, values - tl.max(values), mask=j < columns - 1)

    x = integers(40, 50)
    expected = np.hstack([x[:, :1], (x - np.maximum(x.max(1, keepdims=True), 0))[:, :-1]])
    compiled = kernel[(1,)](x, 50)
    np.testing.assert_array_equal(x, expected)
    assert compiled.asm["c"].count("void nest") < 10


def test_columns_picked_by_a_table_are_read_and_written_along_memory():
    @tw.jit
    def kernel(x, table, out, count):
        j, d = tl.arange(0, 32), tl.arange(0, 24)
        at = tl.load(table + j, mask=j < count)[None, :] * 24 + d[:, None]
        live = (j[None, :] < count) & (d[:, None] != j[None, :])
        tl.store(out + at, tl.load(x + at, mask=live, other=-9.0) + d[:, None], mask=j[None, :] < count)

    x, table = integers(40, 24), np.random.default_rng(0).permutation(40)[:29]
    out, expected = np.zeros((2, 40, 24), np.float32)
    kernel[(1,)](x, table, out, 29)
    expected[table] = np.where(np.eye(29, 24), -9, x[table]) + np.arange(24)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("index_type", [tl.int32, tl.int64])
@pytest.mark.parametrize("fixed", [False, True])
def test_runs_end_wherever_a_quotient_changes_or_an_index_wraps(index_type, fixed):
    @tw.jit(do_not_specialize=["start", "width", "height"])
    def kernel(table, out, start, width, height, INDEX: tl.constexpr, FIXED: tl.constexpr):
        j = tl.arange(0, 300)
        i = (start + j).to(INDEX)
        if FIXED:
            width, height = 200, 37
        outer, row, column = i // width, i % width // height, i % width % height
        picked = tl.load(table + 500 + 2 * column - row, mask=column < 30, other=-1)
        tl.store(out + j, tl.load(out + j) + outer + 3 * picked + tl.load(table + 500 + row), mask=j < 290)

    def quotient(a, b):
        return np.abs(a) // abs(b) * np.sign(a) * np.sign(b)

    table = np.arange(1000) ** 2
    for start, width, height in [
        (0, 200, 37),
        (171, 64, 24),
        (-130, 100, 25),
        (2**31 - 77, 90, 40),
        (5, 50, 3),
        (5, -50, 30),
    ]:
        out = np.arange(300)
        kernel[(1,)](table, out, start, width, height, index_type, fixed)
        width, height = (200, 37) if fixed else (width, height)
        i = (start + np.arange(300)).astype(np.int32).astype(np.int64)
        row, column = quotient(np.fmod(i, width), height), np.fmod(np.fmod(i, width), height)
        picked = np.where(column < 30, table[500 + 2 * column - row], -1)
        added = quotient(i, width) + 3 * picked + table[500 + row]
        np.testing.assert_array_equal(out, np.arange(300) + added * (np.arange(300) < 290))


@pytest.mark.parametrize(("element", "total"), [(tl.bfloat16, np.float32), (tl.int8, np.int32)])
def test_dots_on_the_matrix_instructions_of_this_processor(element, total):
    @tw.jit
    def kernel(a, b, c, ELEMENT: tl.constexpr):
        i, j, k = tl.arange(0, 70)[:, None], tl.arange(0, 83), tl.arange(0, 131)
        left, right = tl.load(a + i * 131 + k).to(ELEMENT), tl.load(b + k[:, None] * 83 + j).to(ELEMENT)
        tl.store(c + i * 83 + j, tl.dot(left, right))

    a, b, c = integers(70, 131, dtype=total), integers(131, 83, dtype=total), np.zeros((70, 83), total)
    kernel[(1,)](a, b, c, element)
    np.testing.assert_array_equal(c, a @ b)


@tw.jit
def down_columns(x, sums, running, height, width):
    j, step = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None], tl.arange(0, 8)[None, :]
    total = tl.zeros((32, 8), tl.int32)
    for start in range(0, height, 8):
        at, inside = (start + step) * width + j, (start + step < height) & (j < width)
        tile = tl.load(x + at, inside, other=0)
        total += tile * step
        tl.store(running + at, tl.cumsum(tile, 1), inside)
    tl.store(sums + j, tl.sum(total, 1)[:, None], j < width)


def test_a_kernel_that_runs_down_columns_is_transposed_whole():
    x = np.random.default_rng(0).integers(-99, 99, (21, 50), np.int32)
    sums, running = np.zeros(50, np.int32), np.zeros_like(x)
    compiled = down_columns[(2,)](x, sums, running, *x.shape)
    np.testing.assert_array_equal(sums, np.arange(21) % 8 @ x)
    np.testing.assert_array_equal(running, np.concatenate([x[row : row + 8].cumsum(0) for row in (0, 8, 16)]))
    assert compiled.asm["c"].count("context->copy(") <= compiled.asm["c"].count("if (__builtin_expect((long)"), "guards"


@tw.jit
def exchange_pairs(x, out, n, DISTANCE: tl.constexpr):
    i = tl.arange(0, 128)
    pairs = tl.load(x + i).reshape(64 // DISTANCE, 2, DISTANCE)
    side, group = tl.arange(0, 2)[None, :, None], tl.arange(0, 64 // DISTANCE)[:, None, None]
    mixed = tl.sum(pairs * (1 + side), 1, keep_dims=True) + group * tl.arange(0, DISTANCE) - pairs
    tl.store(out + i, mixed.reshape(128), i >= n)


@pytest.mark.parametrize("distance, first", [(1, 0), (4, 3), (32, 0)])
def test_a_step_of_a_sorting_network(distance, first):
    x, out = (
        np.random.default_rng(0).integers(-99, 99, (64 // distance, 2, distance), np.int32),
        np.zeros(128, np.int32),
    )
    if first:
        exchange_pairs[(1,)](x, out, first, distance)
    else:
        assert "running" not in exchange_pairs[(1,)](x, out, 0, distance).asm["c"], "no reduction is left"
    mixed = x[:, :1] + 2 * x[:, 1:] + np.arange(64 // distance)[:, None, None] * np.arange(distance) - x
    np.testing.assert_array_equal(out, np.where(np.arange(128) >= first, mixed.ravel(), 0))


@tw.jit
def gather_nearby(x, index, out, stride):
    i = tl.arange(0, 64)
    at = tl.load(index + i)
    tl.store(out + i, tl.load(x + at, at >= 0, other=7))
    tl.store(out + 64 + i, tl.load(x + i * stride, i < 50, other=7))


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_nearby_offsets_read_nothing_beyond_their_page(dtype):
    room = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), dtype).reshape(3, -1)
    x, i, out = room[1], np.arange(64), np.zeros(128, dtype)
    x[:] = np.arange(len(x)) + 100
    for fence in room[0], room[2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), mmap.PAGESIZE, 0) == 0
    for start, stride in (0, 0), (200, 2), (len(x) - 128, 0):
        for pattern in i ^ 1, i // 2, 2 * i + 1, 127 - i // 3, np.where(i % 5, i // 2, -start - 1), i * 33 % 128:
            index = np.int32(start + pattern)
            gather_nearby[(1,)](x, index, out, stride)
            np.testing.assert_array_equal(out[:64], np.where(index >= 0, x[index], 7))
            np.testing.assert_array_equal(out[64:], np.where(i < 50, x[i * stride], 7))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_an_extremum_that_is_written_as_a_choice(dtype):
    @tw.jit
    def larger(a, b):
        return tl.where((a > b) | (a != a) if a.dtype.is_floating() else a > b, a, b)

    @tw.jit
    def smaller(a, b):
        return tl.where((a != a) | (a < b) if a.dtype.is_floating() else a < b, a, b)

    @tw.jit
    def kernel(x, out):
        rows = tl.arange(0, 2)
        tile = tl.load(x + rows[:, None] * 256 + tl.arange(0, 256))
        tl.store(out + rows, tl.reduce(tile, 1, larger))
        tl.store(out + 2 + rows, tl.reduce(tile, 1, smaller))

    x, out = np.random.default_rng(0).integers(-999, 999, (2, 256)).astype(dtype), np.zeros((2, 2), dtype)
    x[1, 100] = np.nan if dtype == np.float32 else 0
    source = kernel[(1,)](x, out).asm["c"]
    np.testing.assert_array_equal(out, [x.max(1), x.min(1)])
    assert "context->copy(" not in source, "an ordered reduction would transpose the tile"


def test_indices_are_compared_with_wide_labels_in_32_bits():
    @tw.jit
    def kernel(labels, out):
        rows, j = tl.arange(0, 4)[:, None], tl.arange(0, 32)[None, :] - 8
        label = tl.load(labels + rows)
        tl.store(out + rows * 32 + tl.arange(0, 32), tl.where(j == label, 1, 0) + tl.where(tl.load(labels) != j, 2, 0))

    out, j = np.zeros((4, 32), np.int32), np.arange(32) - 8
    for labels in np.int64([[3, -2, 2**32 + 3, 99], [2**32 - 2, 0, 23, -(2**40)]]):
        source = kernel[(1,)](labels, out).asm["c"]
        np.testing.assert_array_equal(out, (j == labels[:, None]) + 2 * (j != labels[0]))
    assert "i64x" not in source.rpartition("for (long j_")[2]


def test_an_assertion_sees_every_element_of_a_tile():
    @tw.jit(debug=True, do_not_specialize=["wrong"])
    def kernel(_, wrong):
        tl.device_assert(tl.arange(0, 70) != wrong, "found")

    kernel[(1,)](np.zeros(1), 70)
    for wrong in range(70):
        with pytest.raises(tw.errors.ExecutionError, match="found"):
            kernel[(1,)](np.zeros(1), wrong)


@pytest.mark.parametrize("columns", [2, 4, 8, 16, 32])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_down_short_rows_starts_afresh_on_each_trip(columns, reverse):
    @tw.jit
    def kernel(x, out, n, COLUMNS: tl.constexpr, REVERSE: tl.constexpr):
        j = tl.arange(0, COLUMNS)
        for trip in range(3):
            at = (trip * 20 + tl.arange(0, 20))[:, None] * COLUMNS + j
            tl.store(out + at, tl.cumsum(tl.load(x + at, mask=j < n, other=1), 0, reverse=REVERSE))

    x, out = integers(3, 20, columns), np.empty((3, 20, columns), np.float32)
    order = slice(None, None, -1 if reverse else 1)
    for n in (columns, columns - 1):
        kernel[(1,)](x, out, n, columns, reverse)
        np.testing.assert_array_equal(out, np.where(np.arange(columns) < n, x, 1)[:, order].cumsum(1)[:, order])


def test_bytes_through_a_tile_of_unrelated_pointers():
    @tw.jit
    def kernel(x, y):
        i = tl.arange(0, 64)
        tl.store(tl.where(i < 3, x + i, y + i), tl.load(tl.where(i % 5 == 0, y + i, x + i)) + 1)

    i, x, y = np.arange(64), np.full(64, 10, np.uint8), np.full(64, 20, np.uint8)
    kernel[(1,)](x, y)
    new = np.where(i % 5 == 0, 21, 11)
    assert (x == np.where(i < 3, new, 10)).all() and (y == np.where(i < 3, 20, new)).all()
