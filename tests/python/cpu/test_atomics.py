"""Atomics on whole tiles lose no update, though most use no locked instruction."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

PROGRAMS, WIDTH = 4000, 500


@tw.jit
def add_rows(out, rounds, WIDTH: tl.constexpr, HOW: tl.constexpr):
    j = tl.arange(0, 512)
    while HOW == "may wait" and tl.atomic_add(out, 0.0) < 0:
        pass
    for turn in range(rounds):
        row = out + (tl.program_id(0) + turn) % 4 * WIDTH  # rows straddle pages
        tl.atomic_add(row + (j * 7 % WIDTH if HOW == "scattered" else j), 1.0, j < WIDTH)
        if HOW == "and scalars":
            tl.atomic_add(row + 3, tl.atomic_add(row + 3, 1.0) * 0 - 1)


@pytest.mark.parametrize("how", ["rows", "scattered", "and scalars"])
def test_threads_of_one_launch(how):
    for threads in 1, 4:
        out = np.zeros(4 * WIDTH, np.float32)
        add_rows[(PROGRAMS,)](out, 4, WIDTH, how, num_cpu_threads=threads)
        assert (out == PROGRAMS).all()


@pytest.mark.parametrize("other", ["rows", "may wait"])
def test_launches_from_two_threads(other):
    out = np.zeros(4 * WIDTH, np.float32)

    def launch(how):
        for _ in range(20):
            add_rows[(PROGRAMS // 20,)](out, 40, WIDTH, how, num_cpu_threads=1)

    for how in "rows", other:
        add_rows[(1,)](out, 0, WIDTH, how)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(launch, ["rows", other]))
    assert (out == 20 * PROGRAMS).all()


@tw.jit
def update(out, x, index, ATOMIC: tl.constexpr):
    i = tl.program_id(0) * 64 + tl.arange(0, 64)
    ATOMIC(out + tl.load(index + i), tl.load(x + i), i % 3 != 0)


@pytest.mark.parametrize(
    "name, function, dtype",
    [("max", np.maximum, "i4"), ("min", np.minimum, "u8"), ("max", np.maximum, "f4"), ("xor", np.bitwise_xor, "i8")],
)
def test_other_operations_on_one_thread(name, function, dtype):
    random, live = np.random.default_rng(0), np.arange(256) % 3 != 0
    x, index = random.integers(-99, 99, 256).astype(dtype), random.integers(0, 40, 256)
    out, expected = np.full((2, 40), 5, dtype)
    update[(4,)](out, x, index, getattr(tl, f"atomic_{name}"), num_cpu_threads=1)
    function.at(expected, index[live], x[live])
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("shift", [-20, 0, 1, 20])
def test_an_update_that_overlaps_its_addends_adds_their_old_values(shift):
    @tw.jit(do_not_specialize=["shift"])
    def kernel(x, shift):
        i = 20 + tl.arange(0, 64)
        tl.atomic_add(x + shift + i, tl.load(x + i))

    x = np.arange(104, dtype=np.float32)
    expected = x.copy()
    expected[20 + shift : 84 + shift] += x[20:84]
    kernel[(1,)](x, shift)
    np.testing.assert_array_equal(x, expected)


@tw.jit
def scatter_ones(out, index, stride, width):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.atomic_add(out + tl.load(index + i), 1.0, i % 256 < 250)
    tl.atomic_add(out + i // width % 3 * 1500 + i % width * stride, 2.0, i % 7 != 0)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("span", [5, 12000, 1 << 20], ids=["one line", "a few pages", "many pages"])
@pytest.mark.parametrize("run", [1, 40])
def test_scattered_sums_on_several_threads(index_type, span, run):
    i = np.arange(PROGRAMS * 256)
    index = (np.random.default_rng(0).integers(0, span, len(i))[i // run] + i % run).astype(index_type)
    for stride, width in (1, 100), (3, 100), (1, 5):
        out = np.zeros(max(span + run, 4000), np.float32)
        scatter_ones[(PROGRAMS,)](out, index, stride, width, num_cpu_threads=4)
        expected = np.bincount(index[i % 256 < 250], minlength=len(out))
        expected += 2 * np.bincount((i // width % 3 * 1500 + i % width * stride)[i % 7 != 0], minlength=len(out))
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("shared", range(3))
def test_every_program_runs_once_whichever_axis_shares_its_sums(shared):
    @tw.jit
    def kernel(sums, SHARED: tl.constexpr):
        row = tl.program_id((SHARED + 1) % 3) * 8 + tl.program_id((SHARED + 2) % 3)
        tl.atomic_add(sums + row * 4096 + tl.arange(0, 4096), tl.program_id(SHARED) + 1.0)

    grid, sums = (5, 6, 7), np.zeros((8, 8, 4096), np.float32)
    compiled = kernel[grid](sums, shared, num_cpu_threads=4)
    expected = np.zeros_like(sums)
    expected[: grid[(shared + 1) % 3], : grid[(shared + 2) % 3]] = sum(range(grid[shared] + 1))
    np.testing.assert_array_equal(sums, expected)
    assert compiled.asm["c"].rstrip().endswith(f", {1 << shared}, 4, 1}};")


@tw.jit
def add_at(out, index, x, WIDTH: tl.constexpr):
    i = tl.program_id(0) * WIDTH + (tl.arange(0, WIDTH) if WIDTH > 1 else 0)
    tl.atomic_add(out + tl.load(index + i), tl.load(x + i))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 64])
def test_private_sums_reach_memory_with_those_outside_their_window(dtype, width):
    random, programs = np.random.default_rng(0), 40000
    index = 50000 + random.integers(0, 300, programs * width)
    index[width:-width:3] = random.integers(0, 100000, len(index[width:-width:3]))
    x, out = random.integers(-3, 4, len(index)).astype(dtype), np.ones(100000, dtype)
    add_at[(programs,)](out, index, x, width, num_cpu_threads=4)
    np.testing.assert_array_equal(out, 1 + np.bincount(index, x, len(out)))


def test_private_sums_keep_the_signs_of_zeros():
    index, out = np.tile([0, 1], 64 * 2000), np.float32([-0.0, -0.0, -0.0])
    x = np.full(len(index), -0.0, np.float32)
    x[len(x) // 2] = 0.0
    add_at[(4000,)](out, index, x, 64, num_cpu_threads=4)
    assert np.signbit(out).tolist() == [False, True, True]


def test_private_sums_are_rounded_apart():
    """Added one by one to the large number, each of the ones would be lost."""
    index, out = np.zeros(64 * 4000, np.int32), np.float32([2**25])
    add_at[(4000,)](out, index, np.ones(len(index), np.float32), 64, num_cpu_threads=4)
    assert out[0] > 2**25 + 0.99 * len(index)


@pytest.mark.parametrize("in_loop", [False, True])
def test_a_program_sees_its_own_sums_through_an_alias(in_loop):
    @tw.jit
    def kernel(out, alias, seen, trips, IN_LOOP: tl.constexpr):
        j = tl.arange(0, 64) + tl.program_id(0) * 64
        last = tl.zeros([64], tl.int32)
        for _ in range(trips):
            if IN_LOOP:
                tl.store(seen + j, tl.load(alias + j % 12800))
            tl.atomic_add(out + j % 12800, 1)
        if not IN_LOOP:
            last = tl.load(alias + j % 12800)
            tl.store(seen + j, last)

    out, seen = np.zeros(12800, np.int32), np.zeros(64 * 4000, np.int32)
    kernel[(4000,)](out, out, seen, 2, in_loop, num_cpu_threads=4)
    assert seen.min() > 0 and (out == 40).all()
