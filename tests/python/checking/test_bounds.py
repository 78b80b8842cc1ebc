"""Accesses out of bounds, each beside the nearest program that is right."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.tools.tensor_descriptor import TensorDescriptor


def outside(program, kernel, access, name, first, count):
    extent = f"has {count} elements, at indices {first} to {first + count - 1}"
    return f"out of bounds: program {program} of '{kernel}' {access}, but the storage of '{name}' {extent}"


@tw.jit
def copy(x, out, loaded, stored, shift, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i + shift, mask=i < loaded)
    tl.store(out + i, value, mask=i < stored)


def test_masked_lanes_raise_no_alarm(target, exact):
    x, out = exact(np.arange(100)), exact(np.zeros(100))
    copy[(2,)](x, out, 100, 100, 0, 64, check=True)
    assert target.numpy(out).tolist() == list(range(100))


def test_a_load_one_past_the_end(exact, fault):
    message, line = fault(copy, (2,), exact(np.arange(100)), exact(np.zeros(100)), 101, 100, 0, 64)
    assert message == outside((1, 0, 0), "copy", "loads x[100]", "x", 0, 100)
    assert line == "value = tl.load(x + i + shift, mask=i < loaded)"


def test_a_load_before_the_start(exact, fault):
    message, _ = fault(copy, (2,), exact(np.arange(100)), exact(np.zeros(100)), 100, 100, -1, 64)
    assert message == outside((0, 0, 0), "copy", "loads x[-1]", "x", 0, 100)


def test_a_bad_store_is_not_made_and_the_device_lives_on(target, exact, fault):
    x, out = exact(np.arange(128)), exact(np.zeros(100))
    message, line = fault(copy, (2,), x, out, 128, 128, 0, 64)
    assert message == outside((1, 0, 0), "copy", "stores to out[127]", "out", 0, 100)
    assert line == "tl.store(out + i, value, mask=i < stored)"
    assert not target.numpy(out)[64:].any()
    copy[(2,)](x, out, 128, 96, 0, 64, check=True)
    assert target.numpy(out)[:96].tolist() == list(range(96))


def test_a_view_may_reach_all_of_its_storage(target, exact, fault):
    x, out = exact(np.arange(100)), exact(np.zeros(100))
    copy[(2,)](x[10:20], out, 100, 100, -10, 64, check=True)
    assert target.numpy(out).tolist() == list(range(100))
    message, _ = fault(copy, (2,), x[10:20], out, 100, 100, -9, 64)
    assert message == outside((1, 0, 0), "copy", "loads x[90]", "x", -10, 100)


def test_an_empty_array(exact, fault):
    message, _ = fault(copy, (1,), exact([]), exact(np.zeros(64)), 1, 64, 0, 64)
    assert message == "out of bounds: program (0, 0, 0) of 'copy' loads x[0], but the storage of 'x' is empty"


@pytest.mark.targets("cpu")
@pytest.mark.parametrize("owner", ["torch", "torch behind numpy", "bytearray", "strided"])
def test_storage_of_other_owners(target, fault, owner):
    if "torch" in owner:
        whole = pytest.importorskip("torch").zeros(100)
        x = whole[10:20].numpy() if "numpy" in owner else whole[10:20]
    elif owner == "bytearray":
        x = np.frombuffer(bytearray(400), np.float32, count=10, offset=40)
    else:
        x = np.lib.stride_tricks.as_strided(np.zeros(100, np.float32)[10:], (2, 2), (8, 4))
    message, _ = fault(copy, (2,), x, np.zeros(100, np.float32), 100, 100, -9, 64)
    assert message == outside((1, 0, 0), "copy", "loads x[90]", "x", -10, 100)


@tw.jit
def pick_rows(table, rows, out, width, live, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    r, c = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    picked = tl.load(rows + r)
    value = tl.load(table + picked[:, None] * width + c[None, :], mask=(picked[:, None] < live) & (c[None, :] < width))
    tl.store(out + r[:, None] * COLUMNS + c[None, :], value)


def test_gathered_rows(target, exact, fault):
    table, rows, out = exact(np.ones((5, 12))), exact([4, 0, 900, 5], np.int32), exact(np.zeros((4, 16)))
    pick_rows[(1,)](table, rows, out, 12, 5, 4, 16, check=True)
    assert target.numpy(out).sum(1).tolist() == [12, 12, 0, 0]
    message, _ = fault(pick_rows, (1,), table, rows, out, 12, 6, 4, 16)
    assert message == outside((0, 0, 0), "pick_rows", "loads table[71]", "table", 0, 60)


def test_a_mask_that_is_no_box(target, exact, fault):
    @tw.jit
    def triangle(x, out, slack):
        r, c = tl.arange(0, 6)[:, None], tl.arange(0, 6)[None, :]
        tl.store(out, tl.sum(tl.load(x + r + c, mask=r + c < slack, other=0)))

    x, out = exact(np.ones(6)), exact([0])
    triangle[(1,)](x, out, 6, check=True)
    assert target.numpy(out)[0] == 21
    assert fault(triangle, (1,), x, out, 7)[0] == outside((0, 0, 0), "triangle", "loads x[6]", "x", 0, 6)


@tw.jit
def matmul(a, b, c, M, N, K, reach, BLOCK: tl.constexpr):
    rows, columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    k = tl.arange(0, 32)
    left = a + (rows % reach)[:, None] * K + k[None, :]
    right = b + k[:, None] * N + (columns % N)[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, 32):
        x = tl.load(left, mask=k[None, :] < K - start, other=0)
        total += tl.dot(x, tl.load(right, mask=k[:, None] < K - start, other=0))
        left += 32
        right += 32 * N
    tl.store(c + rows[:, None] * N + columns[None, :], total, mask=(rows[:, None] < M) & (columns[None, :] < N))


def test_a_pipelined_product_whose_rows_wrap(target, exact, fault):
    a, b = (np.random.default_rng(0).integers(-3, 4, shape) for shape in ((80, 112), (112, 48)))
    arrays = exact(a, np.float16), exact(b, np.float16), exact(np.zeros((80, 48)))
    matmul[(2, 1)](*arrays, 80, 48, 112, 80, 64, check=True)
    assert (target.numpy(arrays[2]) == a @ b).all()
    message, line = fault(matmul, (2, 1), *arrays, 80, 48, 112, 81, 64)
    assert message == outside((1, 0, 0), "matmul", "loads a[8991]", "a", 0, 8960)
    assert line.startswith("x = tl.load(left")


def test_scalars_and_atomics(exact, fault):
    @tw.jit
    def count(bins, keys):
        tl.atomic_add(bins + tl.load(keys + tl.program_id(2)), 1)

    bins = exact(np.zeros(4), np.int32)
    message, _ = fault(count, (1, 1, 3), bins, exact([0, 3, 4], np.int32))
    assert message == outside((0, 0, 2), "count", "updates bins[4]", "bins", 0, 4)
    message, _ = fault(count, (1, 1, 3), bins, exact([0, 3], np.int32))
    assert message == outside((0, 0, 2), "count", "loads keys[2]", "keys", 0, 2)


@pytest.mark.parametrize("by_lane", [False, True])
def test_a_pointer_from_either_of_two_arguments(target, exact, fault, by_lane):
    @tw.jit
    def either(first, second, out, split, step, BY_LANE: tl.constexpr):
        i = tl.arange(0, 8)
        chosen = tl.where((i if BY_LANE else 7) < split, first + i, second + i + step)
        tl.store(out + i, tl.load(chosen))

    # Large, so that no other array lies nearer.
    first, second, out = exact(np.ones(8)), exact(np.full(100_000, 2)), exact(np.zeros(8))
    either[(1,)](first, second, out, 3, 99_992, by_lane, check=True)
    assert target.numpy(out).sum() == (13 if by_lane else 16)
    message, _ = fault(either, (1,), first, second, out, 3, 99_993, by_lane)
    assert message == outside((0, 0, 0), "either", "loads second[100000]", "second", 0, 100_000)


def test_a_pointer_from_memory_has_no_known_extent(target, exact):
    @tw.jit
    def follow(addresses, out):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(tl.load(addresses).to(tl.pointer_type(tl.float32)) + i))

    x, out = exact(np.arange(8)), exact(np.zeros(8))
    address = x.data_ptr() if hasattr(x, "data_ptr") else x.ctypes.data
    follow[(1,)](exact([address], np.int64), out, check=True)
    assert target.numpy(out).tolist() == list(range(8))


def test_a_wider_access_that_ends_outside(exact, fault):
    @tw.jit
    def words(x, out):
        tl.store(out, tl.load(x.to(tl.pointer_type(tl.int32)) + 1))

    message, _ = fault(words, (1,), exact(np.zeros(7), np.uint8), exact([0], np.int32))
    assert message == outside((0, 0, 0), "words", "loads x[7]", "x", 0, 7)


def test_tuples_and_descriptors(exact, fault):
    @tw.jit
    def nested(pair, tiles, row):
        tl.store(pair[2] + tl.arange(0, 4), tl.sum(tiles.load([row, 0]), 0) + tl.load(pair[0]) + pair[1])

    one, tiles = exact([1]), TensorDescriptor(exact(np.ones((8, 4))), [9, 4], [4, 1], [2, 4])
    nested[(1,)]((one, 2.0, exact(np.zeros(4))), tiles, 6, check=True)
    message, _ = fault(nested, (1,), (one, 2.0, exact(np.zeros(3))), tiles, 6)
    assert message == outside((0, 0, 0), "nested", "stores to pair_2[3]", "pair_2", 0, 3)
    message, _ = fault(nested, (1,), (one, 2.0, exact(np.zeros(4))), tiles, 8)
    assert message == outside((0, 0, 0), "nested", "loads tiles[35]", "tiles", 0, 32)


def test_a_search_that_runs_off_the_end_stops(exact, fault):
    @tw.jit
    def search(x, out):
        at = 0
        while tl.load(x + at) != 5:
            at += 1
        tl.store(out, at)

    message, line = fault(search, (1,), exact(np.ones(20)), exact([0], np.int32))
    assert message == outside((0, 0, 0), "search", "loads x[20]", "x", 0, 20)
    assert line == "while tl.load(x + at) != 5:"


def test_a_wait_for_a_signal_that_went_astray_stops(exact, fault):
    @tw.jit
    def signal(flag):
        if tl.program_id(0) == 0:
            tl.atomic_xchg(flag + 2, 1)
        else:
            while tl.atomic_add(flag, 0) == 0:
                pass

    assert fault(signal, (2,), exact([0, 0], np.int32))[0] == outside(
        (0, 0, 0), "signal", "updates flag[2]", "flag", 0, 2
    )


# ---- Offsets past int32 ----


def test_an_offset_does_not_wrap_back_into_bounds(exact, fault):
    @tw.jit
    def row(x, out, index, stride):
        i = tl.arange(0, 8)
        tl.store(out + i, tl.load(x + index * stride + i))

    x, out = exact(np.ones(8)), exact(np.zeros(8))
    row[(1,)](x, out, 0, 65536, check=True)
    assert fault(row, (1,), x, out, 65536, 65536)[0] == outside((0, 0, 0), "row", f"loads x[{2**32 + 7}]", "x", 0, 8)


@pytest.mark.parametrize("widened_late", [False, True])
def test_a_large_offset_inside_a_tile_counts_only_in_live_lanes(target, exact, fault, widened_late):
    @tw.jit
    def column(out, stride, live, LATE: tl.constexpr):
        i = tl.arange(0, 4)
        offsets = i * stride
        tl.store(out + (offsets.to(tl.int64) if LATE else offsets), 1, mask=i <= live)

    out = exact([0, 0])
    column[(1,)](out, 2**30, 0, widened_late, check=True)
    assert target.numpy(out)[0] == 1
    message, _ = fault(column, (1,), out, 2**30, 2, widened_late)
    assert message == outside((0, 0, 0), "column", f"stores to out[{2**31}]", "out", 0, 2)


def test_wrapping_on_purpose_raises_no_alarm(target, exact):
    @tw.jit
    def hashed(table, out, big):
        i = tl.arange(0, 8)
        cancelled = i * big * big + i - i * big * big
        tl.store(out + cancelled, tl.load(table + ((i * big * big) & 15)))

    out = exact(np.zeros(8))
    hashed[(1,)](exact(np.arange(16)), out, 1_000_003, check=True)
    assert target.numpy(out).tolist() == [i * 1_000_003**2 % 16 for i in range(8)]
