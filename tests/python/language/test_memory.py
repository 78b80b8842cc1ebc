"""Loads, stores, atomics, block pointers and descriptors."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.tools.tensor_descriptor import TensorDescriptor


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "int64", "float16", "bfloat16", "float64"])
def test_masked_accesses(target, sample, dtype):
    @tw.jit
    def kernel(x, out, n):
        i = tl.arange(0, 64)
        tl.store(out + i, tl.load(x + i, i < n))
        tl.store(out + 64 + i, tl.load(x + 2 * i, mask=2 * i < n, other=1), i % 3 != 0)
        tl.store(out + 128, tl.load(x + n, mask=n < 0, other=1))
        tl.store(out + 129, 1, mask=n < 0)

    x, out, expected = sample(37, dtype), np.zeros(130, dtype), np.zeros(130, dtype)
    target.run(kernel, (1,), x, out, 37)
    expected[:37], expected[64:129] = x, 1
    expected[64:83] = x[::2]
    expected[64:128:3] = 0
    assert np.array_equal(out, expected)


def test_cache_options_and_hints_change_no_result(target):
    @tw.jit
    def kernel(x, out, start):
        tl.assume(start > 0)
        tl.multiple_of(start, 16)
        i = tl.max_contiguous(tl.multiple_of(start + tl.arange(0, 16), 16), 16)
        total = tl.load(x + i, volatile=True) + tl.load(x + tl.max_constancy(i // 4, 4), eviction_policy="evict_last")
        for modifier in (".ca", ".cg", ".cs", ".cv"):
            total += tl.load(x + i, cache_modifier=modifier)
        for row, modifier in enumerate((".wb", ".cg", ".cs", ".wt")):
            tl.store(out + row * 16 + tl.arange(0, 16), total, cache_modifier=modifier)

    x, out = np.arange(64, dtype=np.int32), np.zeros((4, 16), np.int32)
    target.run(kernel, (1,), x, out, 32)
    assert (out == 5 * x[32:48] + x[32:48] // 4).all()


def test_pointers_are_values(target):
    @tw.jit
    def kernel(x, y, table, out):
        i = tl.arange(0, 4)
        tl.store(table + i, tl.where(i % 2 == 0, x + i, y + 3 - i).to(tl.int64))
        tl.debug_barrier()
        pointers = tl.load(table + 3 - i).to(tl.pointer_type(x.dtype.element_ty))
        tl.store(out + i, tl.load(pointers))
        tl.store(out + 4, tl.load(y.to(tl.pointer_type(tl.uint8)) + 4))

    out = np.zeros(5, np.int32)
    target.run(kernel, (1,), np.int32([1, 2, 3, 4]), np.int32([10, 20, 30, 40]), np.zeros(4, np.int64), out)
    assert out.tolist() == [10, 3, 30, 1, 20]


@tw.jit
def update(operation: tl.constexpr, cells, values, old):
    i = tl.arange(0, 24)
    at = tl.program_id(0) * 24 + i
    tl.store(old + at, operation(cells + i, tl.load(values + at), mask=i < 20), mask=i < 20)
    operation(cells + 24, tl.load(values + tl.program_id(0)), sem="relaxed", scope="sys")


ATOMICS = {
    "add": (np.add, ["int32", "uint64", "float16", "bfloat16", "float32", "float64"]),
    "min": (np.minimum, ["int32", "uint32", "float32"]),
    "max": (np.maximum, ["int64", "float64", "float16"]),
    "and": (np.bitwise_and, ["int32"]),
    "or": (np.bitwise_or, ["uint64"]),
    "xor": (np.bitwise_xor, ["int64"]),
}


@pytest.mark.parametrize("name, dtype", [(name, dtype) for name, row in ATOMICS.items() for dtype in row[1]])
def test_atomics(target, sample, name, dtype):
    start, values, old = sample(25, dtype, -9, 9), sample((7, 24), dtype, -9, 9), np.zeros((7, 24), dtype)
    cells, combine = start.copy(), ATOMICS[name][0]
    target.run(update, (7,), getattr(tl, f"atomic_{name}"), cells, values, old)
    assert np.array_equal(cells[:20], combine(start, combine.reduce(values, dtype=dtype)[np.arange(25) % 24])[:20])
    assert np.array_equal(cells[20:24], start[20:24])
    assert cells[24] == combine.reduce(np.append(values[0, :7], start[24]), dtype=dtype)
    assert (old == start[:24]).any(0)[:20].all(), "some program saw the first contents"


@pytest.mark.parametrize("dtype", ["int32", "float16", "float64"])
def test_exchanges(target, dtype):
    @tw.jit
    def kernel(x, old):
        i = tl.arange(0, 4)
        tl.store(old + i, tl.atomic_cas(x + i, 2, 7))
        tl.store(old + 4 + i, tl.atomic_xchg(x + 4 + i, i, mask=i < 3), mask=i < 3)

    x, old = np.array([1, 2, 2, 3, 5, 5, 5, 5], dtype), np.zeros(8, dtype)
    target.run(kernel, (1,), x, old)
    assert x.tolist() == [1, 7, 7, 3, 0, 1, 2, 5] and old.tolist() == [1, 2, 2, 3, 5, 5, 5, 0]


def test_colliding_atomics_each_get_a_ticket(target):
    @tw.jit
    def kernel(counters, tickets):
        i = tl.arange(0, 50)
        tl.store(tickets + tl.program_id(0) * 50 + i, tl.atomic_add(counters + i % 2, 1))

    counters, tickets = np.zeros(2, np.int32), np.zeros(200, np.int32)
    target.run(kernel, (4,), counters, tickets)
    assert counters.tolist() == [100, 100] and sorted(tickets[::2]) == sorted(tickets[1::2]) == list(range(100))


def test_spin_lock(target):
    @tw.jit
    def kernel(lock, data):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        cells = data + tl.arange(0, 40)
        tl.store(cells, tl.load(cells) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    data = np.zeros(40, np.float32)
    target.run(kernel, (60,), np.zeros(1, np.int32), data)
    assert (data == 60).all()


def test_grid_queries(target):
    @tw.jit
    def kernel(out):
        at = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        tl.store(out + at, at * tl.num_programs(2))

    out = np.zeros(30, np.int32)
    target.run(kernel, (2, 3, 5), out)
    assert out.tolist() == list(range(0, 150, 5))


def window(array, row, column, shape, fill):
    padded = np.pad(array, 32, constant_values=fill)
    return padded[32 + row : 32 + row + shape[0], 32 + column : 32 + column + shape[1]]


@pytest.mark.parametrize("padding, fill", [("zero", 0), ("nan", np.nan)])
def test_block_pointers_check_both_bounds(target, sample, padding, fill):
    @tw.jit
    def kernel(x, out, rows, columns, trips, PADDING: tl.constexpr):
        source = tl.make_block_ptr(x, (columns, rows), (1, columns), (-3, -2), (8, 16), (0, 1))
        sink = tl.make_block_ptr(out, (trips * 8 - 1, 16), (16, 1), (0, 0), (8, 16), (1, 0))
        for _ in range(trips):
            block = tl.load(source, boundary_check=(0, 1), padding_option=PADDING)
            tl.store(sink, block.to(sink.dtype.element_ty), boundary_check=(0,))
            source, sink = tl.advance(source, (8, 0)), sink.advance((8, 0))

    x, out = sample((11, 13)), np.ones((24, 16), np.float64)
    target.run(kernel, (1,), x, out, 11, 13, 3, padding)
    np.testing.assert_array_equal(out[:23], window(x.T, -3, -2, (23, 16), fill))
    assert (out[23] == 1).all()


def test_a_loop_may_change_any_part_of_a_block_pointer(target):
    @tw.jit
    def kernel(x, out, trips):
        block = tl.make_block_ptr(x, (4,), (1,), (0,), (4,), (0,))
        total = tl.zeros((4,), tl.int32)
        for trip in range(trips):
            total += tl.load(block, boundary_check=(0,))
            block = tl.make_block_ptr(x + trip, (3,), (trip + 2,), (0,), (4,), (0,))
        tl.store(out + tl.arange(0, 4), total)

    out = np.zeros(4, np.int32)
    target.run(kernel, (1,), np.arange(16, dtype=np.int32), out, 3)
    assert out.tolist() == [0 + 0 + 1, 1 + 2 + 4, 2 + 4 + 7, 3]


@tw.jit
def move_block(source, sink, row, column):
    block = source.load([row, column])
    sink.store([0, 0], block)
    sink.atomic_add([8, 0], block)


@tw.jit
def describe_and_move(x, out, rows, columns, row, column, PADDING: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [rows, columns], [24, 1], [8, 16], PADDING)
    move_block(source, tl.make_tensor_descriptor(out, [15, 16], [16, 1], source.block_shape), row, column)


@pytest.mark.parametrize("made_on", ["device", "host"])
@pytest.mark.parametrize("dtype, padding, fill", [("float16", "nan", np.nan), ("int32", "zero", 0)])
def test_descriptors(target, sample, made_on, dtype, padding, fill):
    values = sample((10, 24), dtype, -9, 9)
    for row, column in [(0, 0), (5, 8), (-3, -8)]:
        x, out = target.array(values), target.full((16, 16), 1, dtype)
        if made_on == "host":
            source = TensorDescriptor(x, [10, 21], [24, 1], [8, 16], padding)
            move_block[(1,)](source, TensorDescriptor(out, [15, 16], [16, 1], [8, 16]), row, column)
        else:
            describe_and_move[(1,)](x, out, 10, 21, row, column, padding)
        block = window(values[:, :21], row, column, (8, 16), fill)
        np.testing.assert_array_equal(target.numpy(out), np.vstack([block, block[:7] + 1, np.ones(16)]))


def test_descriptor_gather_and_scatter(target, sample):
    @tw.jit
    def kernel(x, out, picks):
        rows = tl.load(picks + tl.arange(0, 4))
        block = tl.make_tensor_descriptor(x, [6, 12], [12, 1], [1, 8]).gather(rows, 8)
        tl.make_tensor_descriptor(out, [6, 8], [8, 1], [1, 8]).scatter(block + 1, rows - 1, 0)

    x, out, expected = sample((6, 12)), np.zeros((6, 8), np.float32), np.zeros((6, 8), np.float32)
    target.run(kernel, (1,), x, out, np.int32([4, 0, 6, 2]))
    expected[[3, 5, 1]] = 1
    expected[[3, 1], :4] += x[[4, 2], 8:]
    assert np.array_equal(out, expected)


def test_what_goes_through_a_bool_pointer_is_tested_for_non_zero(target):
    @tw.jit
    def kernel(out, integers, floats):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(integers + i))
        tl.store(out + 4 + i, tl.load(floats + i))
        tl.store(out + 8, 256)
        tl.store(out + 9, tl.load(out + 10, mask=tl.program_id(0) > 0, other=0.5))

    out = np.zeros(11, bool)
    target.run(kernel, (1,), out, np.int32([0, 2, 256, -1]), np.float32([0.5, -0.0, np.nan, 512]))
    assert out.view(np.uint8).tolist() == [0, 1, 1, 1, 1, 0, 1, 1, 1, 1, 0]
