"""How wide loads, stores and atomics are, and how many of them are made."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")


@tilewright.jit
def double_rows(x, out, stride, columns, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    at = tl.program_id(0) * stride + j
    tl.store(out + at, 2 * tl.load(x + at, mask=j < columns), mask=j < columns)


@pytest.mark.parametrize(
    ("stride", "columns", "width"),
    [(1024, 1008, 16), (1024, 1003, 16), (1020, 1003, 8), (1022, 5, 4)],
)
def test_accesses_are_as_wide_as_the_rows_are_aligned(target, stride, columns, width):
    x = (np.arange(3 * stride) % 100).astype(np.float16).reshape(3, stride)
    out = np.full_like(x, -1)
    target.run(double_rows, (3,), x, out, stride, columns, 1024)
    np.testing.assert_array_equal(out, np.where(np.arange(stride) < columns, 2 * x, -1))
    if executed := target.executed():
        whole = 3 * (2 * columns // width * width)
        assert executed.bytes_by_width("ld.global")[width] == executed.bytes_by_width("st.global")[width] == whole


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("columns", [1, 15, 2001, 2047])
def test_rows_that_start_anywhere_are_loaded_wide(target, dtype, columns):
    @tilewright.jit(do_not_specialize=["columns"])
    def kernel(x, out, columns, BLOCK: tl.constexpr):
        j = tl.arange(0, BLOCK)
        row = tl.load(x + tl.program_id(0) * columns + j, mask=j < columns, other=7)
        tl.store(out + tl.program_id(0) * BLOCK + j, row)

    x = np.random.default_rng(0).integers(-100, 100, (17, columns)).astype(dtype)
    out = np.zeros((17, 2048), dtype)
    target.run(kernel, (17,), x, out, columns, 2048)
    np.testing.assert_array_equal(out, np.pad(x, ((0, 0), (0, 2048 - columns)), constant_values=7))
    if executed := target.executed():
        assert list(executed.bytes_by_width("ld.global")) == [16]


def test_a_transposed_store_is_coalesced(target):
    @tilewright.jit
    def kernel(x, out, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
        tl.store(out + at, tl.load(x + at).T)

    x = np.arange(64 * 64, dtype=np.int16).reshape(64, 64)
    out = np.zeros_like(x)
    target.run(kernel, (1,), x, out, 64)
    np.testing.assert_array_equal(out, x.T)
    if executed := target.executed():
        assert executed.bytes_by_width("ld.global") == executed.bytes_by_width("st.global") == {16: x.nbytes}


def test_runs_of_equal_addresses_are_loaded_once(target):
    @tilewright.jit
    def kernel(scales, out):
        i, j = tl.arange(0, 64)[:, None], tl.arange(0, 128)[None, :]
        tl.store(out + i * 128 + j, tl.load(scales + i // 8 * 128 + j))

    scales, out = np.arange(1024, dtype=np.int32).reshape(8, 128), np.zeros((64, 128), np.int32)
    target.run(kernel, (1,), scales, out)
    np.testing.assert_array_equal(out, scales.repeat(8, 0))
    if executed := target.executed():  # each of the four warps may fetch its own copy
        assert executed.bytes_by_width("ld.global").total() <= 4 * scales.nbytes < out.nbytes


def test_a_loop_prefetches_the_next_trip_into_l2(target):
    @tilewright.jit
    def kernel(x, out, n):
        for start in range(0, n, 4096):
            i = start + tl.arange(0, 4096)
            tl.store(out + i, tl.load(x + i) + 1)

    x, out = np.arange(16384, dtype=np.int32), np.zeros(16384, np.int32)
    target.run(kernel, (1,), x, out, len(x))
    np.testing.assert_array_equal(out, x + 1)
    if executed := target.executed():
        assert executed["prefetch.L2"] == x[4096:].nbytes // 128


@pytest.mark.architectures(80, 90)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("is_used", [False, True])
def test_atomics_are_wide_and_return_only_what_is_used(target, dtype, is_used):
    @tilewright.jit
    def kernel(total, x, before, IS_USED: tl.constexpr):
        i = tl.arange(0, 1024)
        old = tl.atomic_add(total + i, tl.load(x + i), sem="relaxed")
        if IS_USED:
            tl.store(before + i, old)

    total, x, before = np.ones(1024, dtype), np.arange(1024).astype(dtype), np.zeros(1024, dtype)
    target.run(kernel, (1,), total, x, before, is_used)
    np.testing.assert_array_equal(total, x + 1)
    np.testing.assert_array_equal(before, is_used)
    if executed := target.executed():
        width = 16 if target.architecture >= 90 else 4
        assert executed.bytes_by_width("atom" if is_used else "red") == {width: x.nbytes}
        assert not executed["fence"] and not executed["bar"]
