"""Loads that are made early give the same values, and touch no memory that the program would not have."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

from ...fuzz.placement import HostMemory

pytestmark = pytest.mark.targets("cuda")

WIDTH = 32
TRIPS = [0, 1, 7, 16, 37]


def launch(target, kernel, *arguments, at_end=True, **keywords):
    """Run one program, and give its PTX. On the emulator, each array lies against a page that cannot be touched."""
    if not target.is_emulated:
        return target.run(kernel, (1,), *arguments, **keywords).asm["ptx"]
    placed = [HostMemory().place(a.ravel(), at_end) if isinstance(a, np.ndarray) else a for a in arguments]
    ptx = kernel[(1,)](*placed, **keywords).asm["ptx"]
    for argument, copy in zip(arguments, placed, strict=True):
        if isinstance(argument, np.ndarray):
            argument[...] = copy.reshape(argument.shape)
    return ptx


def numbers(*shape):
    return np.random.default_rng(0).integers(-99, 100, shape, dtype=np.int32)


def longest_run_of_loads(ptx):
    """The most loads that a loop makes before its first store."""
    return max(part.split("st.global")[0].count("ld.global") for part in ptx.split("nounroll")[1:] or [""])


@tilewright.jit(do_not_specialize=["trips"])
def recurrence(x, gates, out, trips, STEP: tl.constexpr, WIDTH: tl.constexpr):
    j = tl.arange(0, WIDTH)
    state = tl.zeros([WIDTH], tl.int32)
    for trip in range(trips):
        row = trip if STEP > 0 else trips - 1 - trip
        state = state * tl.load(gates + 4 * row + 3) + tl.load(x + row * WIDTH + j)
        tl.store(out + row * WIDTH + j, state)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("trips", [-3, *TRIPS])
def test_a_recurrence_loads_a_batch_ahead(target, trips, step):
    x, gates = numbers(max(trips, 0), WIDTH), numbers(max(trips, 0), 4)
    out, expected, state = np.zeros_like(x), np.zeros_like(x), np.zeros(WIDTH, np.int32)
    for row in range(trips)[::step]:
        expected[row] = state = state * gates[row, 3] + x[row]
    ptx = launch(target, recurrence, x, gates, out, trips, step, WIDTH, at_end=step > 0)
    np.testing.assert_array_equal(out, expected)
    assert longest_run_of_loads(ptx) >= 8
    assert "bar.sync" not in ptx


@pytest.mark.parametrize("columns", [0, 4, 32, 128, 1156])
def test_a_masked_reduction_ends_inside_a_tile(target, columns):
    @tilewright.jit
    def kernel(x, out, columns):
        rows = tl.arange(0, 4)[:, None]
        total = tl.zeros([4, 8], tl.int32)
        for start in range(0, columns, 8):
            j = start + tl.arange(0, 8)[None, :]
            total = total * 3 + tl.load(x + rows * columns + j, j < columns, other=5)
        tl.store(out + rows * 8 + tl.arange(0, 8)[None, :], total)

    x, out, expected = numbers(4, columns), numbers(4, 8), np.zeros((4, 8), np.int32)
    padded = np.pad(x, ((0, 0), (0, -columns % 8)), constant_values=5)
    for start in range(0, columns, 8):
        expected = expected * 3 + padded[:, start : start + 8]
    assert longest_run_of_loads(launch(target, kernel, x, out, columns)) >= 8
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("trips", TRIPS)
def test_rows_picked_by_an_index_under_a_branch(target, trips):
    @tilewright.jit(do_not_specialize=["trips"])
    def kernel(x, picks, out, trips, WIDTH: tl.constexpr):
        j = tl.arange(0, WIDTH)
        total = tl.zeros([WIDTH], tl.int32)
        for trip in range(trips):
            pick = tl.load(picks + 4 * trip + 3)
            if pick < 4:
                total = total * 3 + tl.load(x + pick * WIDTH + j)
            else:
                total -= tl.load(x + (pick - 4) * WIDTH + j)
        tl.store(out + j, total)

    x, picks, out, expected = numbers(4, WIDTH), numbers(trips, 4) % 8, numbers(WIDTH), np.zeros(WIDTH, np.int32)
    for pick in picks[:, 3]:
        expected = expected * 3 + x[pick] if pick < 4 else expected - x[pick - 4]
    assert longest_run_of_loads(launch(target, kernel, x, picks, out, trips, WIDTH)) >= 8
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("trips", TRIPS)
def test_a_pointer_that_moves_by_loaded_steps(target, trips):
    @tilewright.jit(do_not_specialize=["trips"])
    def kernel(x, steps, out, trips, WIDTH: tl.constexpr):
        j = tl.arange(0, WIDTH)
        for trip in range(trips):
            tl.store(out + trip * WIDTH + j, tl.load(x + j))
            x += WIDTH * tl.load(steps + trip)

    steps = numbers(trips) % 3 + 1
    rows = np.cumsum(steps) - steps
    x, out = numbers(rows.max(initial=-1) + 1, WIDTH), np.zeros((trips, WIDTH), np.int32)
    assert longest_run_of_loads(launch(target, kernel, x, steps, out, trips, WIDTH)) >= 8
    np.testing.assert_array_equal(out, x[rows])


@pytest.mark.parametrize(("step", "is_ahead"), [(128, True), (127, False), (0, False)])
def test_an_update_in_place_sees_earlier_trips(target, step, is_ahead):
    @tilewright.jit
    def kernel(x, trips, STEP: tl.constexpr):
        for trip in range(trips):
            at = x + trip * STEP + tl.arange(0, 128)
            tl.store(at, 3 * tl.load(at) + trip)

    x = numbers(36 * step + 128)
    expected = x.copy()
    for trip in range(37):
        expected[trip * step :][:128] = 3 * expected[trip * step :][:128] + trip
    assert (longest_run_of_loads(launch(target, kernel, x, 37, step)) > 1) == is_ahead
    np.testing.assert_array_equal(x, expected)


def test_an_index_that_wraps_inside_a_batch(target):
    @tilewright.jit
    def kernel(x, out, first, trips):
        for trip in range(trips):
            tl.store(out + trip, tl.load(x + ((first + trip).to(tl.int64) >> 31) + 1))

    out = np.zeros(20, np.int32)
    launch(target, kernel, np.array([7, 9], np.int32), out, 2**31 - 3, 20)
    assert out.tolist() == [9] * 3 + [7] * 17


@pytest.mark.parametrize(("stages", "loads"), [(None, 0), (1, 0), (2, 4), (4, 12)])
def test_num_stages_loads_larger_tiles_ahead(target, stages, loads):
    @tilewright.jit
    def kernel(x, out, trips, STAGES: tl.constexpr):
        j = tl.arange(0, 2048)
        total = tl.zeros([2048], tl.int32)
        for trip in tl.range(trips, num_stages=STAGES):
            total = total * 3 + tl.load(x + trip * 2048 + j)
        tl.store(out + j, total)

    x, out = numbers(8, 2048), numbers(2048)
    assert longest_run_of_loads(launch(target, kernel, x, out, 8, stages)) == loads
    np.testing.assert_array_equal(out, 3 ** np.arange(7, -1, -1) @ x)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("trips", TRIPS)
def test_narrow_elements_are_carried_in_their_words(target, trips, dtype):
    @tilewright.jit(do_not_specialize=["trips"])
    def kernel(x, out, trips):
        j = tl.arange(0, 1024)
        total = tl.zeros([1024], tl.int32)
        for trip in range(trips):
            total = total * 3 + tl.load(x + trip * 1024 + j)
        tl.store(out + j, total)

    x, out, expected = numbers(max(trips, 1), 1024).astype(dtype), numbers(1024), np.zeros(1024, np.int32)
    for row in x[:trips]:
        expected = expected * 3 + row
    trip = launch(target, kernel, x, out, trips).split("nounroll")[1]
    np.testing.assert_array_equal(out, expected)
    assert trip.index("mov.b32 {") < trip.index("ld.global")


def test_a_nest_with_an_unread_atomic_is_unrolled(target):
    @tilewright.jit
    def kernel(x, out, rows):
        i = tl.arange(0, 128)
        for row in range(rows):
            for part in range(2):
                tl.atomic_add(out + i, tl.load(x + (row * 2 + part) * 128 + i), sem="relaxed")

    x, out = np.arange(10 * 128, dtype=np.int32).reshape(10, 128), np.zeros(128, np.int32)
    target.run(kernel, (1,), x, out, 5)
    np.testing.assert_array_equal(out, x.sum(0))


@pytest.mark.parametrize("trips", [3, 37])
@pytest.mark.parametrize("source", ["stored", "sum"])
def test_a_load_waits_for_an_index_that_a_branch_gives_late(target, source, trips):
    @tilewright.jit(do_not_specialize=["trips"])
    def kernel(x, counter, ones, out, trips, SOURCE: tl.constexpr):
        for trip in range(trips):
            index = 0
            if trip > 0:
                if SOURCE == "stored":
                    index = tl.load(counter) + 1
                    tl.store(counter, index)
                else:
                    index = tl.sum(tl.load(ones + tl.arange(0, 64), mask=tl.arange(0, 64) < trip))
            tl.store(out + trip, tl.load(x + index))

    x, out = numbers(trips), np.zeros(trips, np.int32)
    launch(target, kernel, x, np.zeros(1, np.int32), np.ones(64, np.int32), out, trips, source)
    np.testing.assert_array_equal(out, x)
