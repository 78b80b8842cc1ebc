"""Indices are exact where they form an address, and wrap everywhere else.

Most tests pass an index beyond int32 and bring the pointer back by an int64, so that they need no large array.
"""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

BIG = 2**30 + 64
TOP = 2**31


@pytest.fixture(params=["optimised", "unoptimised", "checked"])
def launch(request, target, monkeypatch):
    """Run a plain function as a kernel, in each pipeline."""
    if request.param == "unoptimised":
        monkeypatch.setenv("TILEWRIGHT_TEST_UNOPTIMISED", "1")
    options = {"check": True} if request.param == "checked" else {}
    return lambda function, grid, *arguments: target.run(tw.jit(function), grid, *arguments, **options)


def wrapped(values):
    return np.asarray(values, np.int64).astype(np.int32)


def test_an_index_is_exact_through_everything_that_the_rule_names(launch):
    def kernel(x, out, ids, row, stride, back):
        i = tl.arange(0, 16)
        x -= back
        tl.store(out + i, tl.load(x + row * stride))
        tl.store(out + 16 + i, tl.load(x + (row * stride + i)))
        tl.store(out + 32 + i, tl.load(x + (tl.load(ids + i) * stride + i)))
        tl.store(out + 48 + i, tl.load(x + ((stride << 2) + i)))
        tl.store(out + 64 + i, tl.load(x - (-row * stride - i)))
        tl.store(out + 80 + i, tl.load(x + tl.where(i < 5, row * stride + i, row * stride)))
        tl.store(out + 96 + i, tl.load(x + (row * stride + i).to(tl.int64)))
        tl.store(out + 112 + i, tl.load(x + tl.max_contiguous(tl.multiple_of(row * stride + i, 16), 16)))
        tl.store(out + 128 + i, tl.load(x + (row * stride + i).reshape(4, 4).T.reshape(16)))
        tl.store(out + 144 + i, tl.load(x + ((row - 3) * 65536 * 65536 + 256 + i)))
        tl.store(out + 160 + i, tl.load(x + (tl.full([16], BIG, tl.int32) * 4 + i)))

    i, out = np.arange(16, dtype=np.int32), np.zeros((11, 16), np.int32)
    launch(kernel, (1,), i + 100, out, np.full(16, 4, np.int32), 4, BIG, 4 * BIG)
    expected = [0 * i, i, i, i, i, np.where(i < 5, i, 0), i, i, i.reshape(4, 4).T.ravel(), i, i]
    np.testing.assert_array_equal(out - 100, expected)


def test_loops_and_branches_carry_exact_indices(launch):
    def kernel(x, out, trips, step, far):
        i = tl.arange(0, 16)
        scalar, tile, pointers, doubled = 0, i, x + i, step
        for trip in range(trips):
            tl.store(out + trip * 16 + i, tl.load(x - trip.to(tl.int64) * step + (scalar + i)))
            scalar += step
            tile += step
            pointers += step * 2
        count = 0
        while count < 2:
            doubled *= 2
            count += 1
        if trips > 1:
            tl.store(out + 128, scalar)
            chosen = trips * step
        else:
            chosen = 0
        tl.store(out + 64 + i, tl.load(x - far + tile))
        tl.store(out + 80 + i, tl.load(pointers - 2 * far))
        tl.store(out + 96 + i, tl.load(x - far + doubled + i))
        tl.store(out + 112 + i, tl.load(x - far + chosen + i))

    x, out = np.arange(100, 116, dtype=np.int32), np.zeros(129, np.int32)
    launch(kernel, (1,), x, out, 4, BIG, 4 * BIG)
    assert out.tolist() == [*x] * 8 + [wrapped(4 * BIG)]


def test_block_pointers_and_descriptors(launch):
    def kernel(x, out, row, step, far):
        i = tl.arange(0, 16)
        block = tl.make_block_ptr(x - far, [far + 10], [1], [row * step], [16], [0])
        block = tl.advance(block, [row * step])
        tl.store(out + i, tl.load(block, boundary_check=[0]))
        rows = tl.make_tensor_descriptor(x - far, [5, 16], [step, 1], [1, 16])
        tl.store(out + 16 + i[None, :], rows.load([2 * row, 0]))
        tl.store(out + 32 + i[None, :], rows.load([4, 4 * step]))

    x, out = np.arange(100, 116, dtype=np.int32), np.ones(48, np.int32)
    launch(kernel, (1,), x, out, 2, BIG, 4 * BIG)
    assert out.tolist() == [*x[:10], *[0] * 6, *x, *[0] * 16]


def test_parts_of_an_index_may_overflow_where_the_whole_does_not(launch):
    def kernel(x, out, ids, start, width, pad):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(x + (tl.load(ids + i) - start) * width))
        j = tl.arange(0, 64) - pad
        tl.store(out + 4 + j, tl.load(x + j * (width * 4096), mask=(j >= 0) & (j < 1)), mask=j == 0)

    x, out = np.arange(1, 4 * 16384, dtype=np.int32), np.zeros(5, np.int32)
    launch(kernel, (1,), x, out, 131070 + np.arange(4, dtype=np.int32), 131070, 16384, 60)
    assert out.tolist() == [*x[::16384], x[0]]


@pytest.mark.parametrize("start", [TOP - 5, TOP - 16, -TOP, -16])
def test_a_mask_that_is_no_index_wraps_as_a_value_does(launch, start):
    def kernel(out, start, limits):
        i, limit = tl.arange(0, 16), tl.load(limits + tl.program_id(0))
        out += tl.program_id(0) * 96
        tl.store(out + i, 1, mask=start + i < limit)
        tl.store(out + 16 + i, 1, mask=start - i <= limit)
        tl.store(out + 32 + i, 1, mask=start * 16 + i <= limit)
        tl.store(out + 48 + i, 1, mask=start * 16 + i > limit)
        tl.store(out + 64 + i, 1, mask=(start + i).to(tl.int64) < limit)
        tl.store(out + 80 + i, 1, mask=start * 32 + 2 * i >= limit)

    limits, i = wrapped([-TOP, 3 - TOP, -250, -75, 0, 7, TOP - 3, TOP - 1]), np.arange(16)
    out, limit = np.zeros((8, 6, 16), np.int32), limits[:, None]
    launch(kernel, (8,), out, start, limits)
    up, aligned = wrapped(start + i), wrapped(start * 16 + i)
    expected = [up < limit, wrapped(start - i) <= limit, aligned <= limit, aligned > limit, up < limit]
    np.testing.assert_array_equal(out, np.stack([*expected, wrapped(start * 32 + 2 * i) >= limit], 1))


def test_an_index_is_exact_in_its_mask_and_wraps_as_a_value(launch):
    def kernel(out, flags, start, n):
        i = start + tl.arange(0, 16)
        tl.store(out - start + i, i, mask=i < n)
        tl.store(flags - start + i, i < n)

    out, flags, i = np.zeros(16, np.int32), np.zeros(16, np.int32), TOP - 5 + np.arange(16)
    launch(kernel, (1,), out, flags, TOP - 5, TOP - 2)
    np.testing.assert_array_equal(out, np.where(i < TOP - 2, i, 0))
    np.testing.assert_array_equal(flags, wrapped(i) < TOP - 2)


@pytest.mark.parametrize("start", [TOP - 7, -256])
def test_other_operations_see_the_wrapped_value(launch, start):
    def kernel(x, out, start, size, packed, far):
        i = tl.arange(0, 16)
        index = start + i
        tl.store(out + i, tl.load(x + 1000 + index % size))
        tl.store(out + 16 + i, tl.load(x + 1000 + (start * 65536 + i) % size))
        tl.store(out + 32 + i, tl.load(x + 1000 + index // 2**22))
        tl.store(out + 48 + i, tl.load(x + (index >> 28) + 8))
        tl.store(out + 64 + i, tl.load(x + (packed + i).to(tl.int32)))
        tl.store(out + 80 + i, tl.load(x + far + (far - 4 + i).to(tl.int32), mask=i >= 4, other=-1))

    out, i = np.zeros((6, 16), np.int32), np.arange(16)
    launch(kernel, (1,), np.arange(2000, dtype=np.int32), out, start, 1000, 2**40 + 3, TOP)
    index, hashed = wrapped(start + i), wrapped(start * 65536 + i)
    quotient = (index - np.fmod(index, 2**22)) // 2**22
    expected = [1000 + np.fmod(index, 1000), 1000 + np.fmod(hashed, 1000), 1000 + quotient, (index >> 28) + 8, i + 3]
    np.testing.assert_array_equal(out, [*expected, np.maximum(i - 4, -1)])


def test_a_remainder_of_a_wrapped_product_is_not_taken_for_a_run(launch):
    def kernel(x, out):
        i = tl.arange(0, 1024)
        tl.store(out + tl.program_id(0) * 1024 + i, tl.load(x + 64 + (tl.program_id(0) * 2**30 + i) % 64))

    out = np.zeros((4, 1024), np.int32)
    launch(kernel, (4,), np.arange(128, dtype=np.int32), out)
    np.testing.assert_array_equal(out, 64 + np.fmod(wrapped(np.arange(4)[:, None] * 2**30 + np.arange(1024)), 64))


def test_a_grid_so_large_that_the_block_index_wraps(target):
    if target.is_emulated:
        pytest.skip("too many programs to emulate")

    @tw.jit
    def kernel(out, last, far):
        start = tl.program_id(0) * 65536
        if tl.program_id(0) == last:
            tl.store(out - far + start, start < 0)

    for last in (32767, 32768, 3):
        out = np.full(1, 7, np.int32)
        target.run(kernel, (last + 1,), out, last, last * 65536)
        assert out[0] == (last == 32768)


def test_a_flat_index_split_by_a_remainder_keeps_its_wide_accesses(target):
    @tw.jit
    def kernel(x, out):
        i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + i, tl.load(x + i // 96 * 128 + i % 96))

    x, out = np.arange(32 * 128, dtype=np.float32), np.zeros(3072, np.float32)
    compiled = target.run(kernel, (3,), x, out)
    np.testing.assert_array_equal(out, x.reshape(32, 128)[:, :96].ravel())
    assert not target.is_cuda or "ld.global.v4" in compiled.asm["ptx"]
