"""Work that is saved where memory allows, each beside the case in which it must not be."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-8, 9, shape).astype(dtype)


@pytest.mark.parametrize("kind", ["plain", "written first", "written on each trip", "wrapped"])
def test_programs_share_a_packed_factor_only_if_it_is_the_same(kind):
    @tw.jit
    def kernel(a, b, out, n, KIND: tl.constexpr, TRIPS: tl.constexpr):
        program, i, j = tl.program_id(0), tl.arange(0, 16), tl.arange(0, 48)
        columns = (program + j) % n if KIND == "wrapped" else j
        if KIND == "written first":
            tl.store(b, program)
        for trip in (tl.range if TRIPS > 1 else tl.static_range)(TRIPS):
            turn = program * TRIPS + trip
            product = tl.dot(tl.load(a + i[:, None] * 16 + i), tl.load(b + i[:, None] * 64 + columns))
            tl.store(out + (turn * 16 + i[:, None]) * 48 + j, product)
            if KIND == "written on each trip":
                tl.store(b, turn + 1)

    trips = 6 if kind == "written on each trip" else 1
    a, b, out = integers(16, 16), integers(16, 64), np.empty((12, 16, 48), np.float32)
    for launch in range(2):
        b += launch
        b[0, 0] = 0
        model = b.copy()
        kernel[(12 // trips,)](a, b, out, 48, kind, trips, num_cpu_threads=1)
        for turn in range(12):
            model[0, 0] = turn if kind.startswith("written") else 0
            right = np.roll(model[:, :48], -turn * (kind == "wrapped"), 1)
            np.testing.assert_array_equal(out[turn], a @ right, f"turn {turn}")


@pytest.mark.parametrize("step", [1, -1, 2, 0])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.float64])
def test_a_split_loop_stores_directly_only_where_it_does_not_read(step, dtype):
    @tw.jit(do_not_specialize=["to", "start", "count", "width", "gap"])
    def kernel(x, to, start, count, width, gap, STEP: tl.constexpr):
        j = tl.arange(0, 512)
        i = start + j
        tl.store(x + to + j, tl.load(x + 2000 + i // width * gap + i % width * STEP, j < count), j < count)

    first = np.random.default_rng(0).integers(-99, 99, 5000).astype(dtype)
    for count, gap in [(512, 300), (411, -300), (512, 0)]:
        i = 70 + np.arange(count)
        read = 2000 + i // 200 * gap + i % 200 * step
        edges = [read.min() - count, read.max() + 1, read[0] - count, read[-1]]
        for to in [*range(500, 3500, 97), *(edge + near for edge in edges for near in (-1, 0, 1, 2))]:
            x, expected = first.copy(), first.copy()
            expected[to : to + count] = first[read]
            compiled = kernel[(1,)](x, to, 70, count, 200, gap, step)
            np.testing.assert_array_equal(x, expected, f"{to=} {count=} {gap=}")
    assert "direct_" in compiled.asm["c"]


def test_a_split_loop_that_also_gathers_or_reads_in_place_sees_the_old_values():
    @tw.jit(do_not_specialize=["other", "width"])
    def kernel(x, other, width, GATHERS: tl.constexpr):
        j = tl.arange(0, 512)
        far = tl.load(x + 2000 + j // width * 7 - j % width) + tl.load(x + 3000 + j // width * 9 - j % width)
        tl.store(x + 500 + j, far + tl.load(x + other + (j * 37 & 511 if GATHERS else j)))

    j = np.arange(512)
    for gathers in (False, True):
        for other in (0, 490, 500, 1100):
            x = integers(4000)
            expected = x.copy()
            far = x[2000 + j // 200 * 7 - j % 200] + x[3000 + j // 200 * 9 - j % 200]
            expected[500:1012] = far + x[other + (j * 37 & 511 if gathers else j)]
            kernel[(1,)](x, other, 200, gathers)
            np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize("distance", [1, -1, 2, 3])
@pytest.mark.parametrize("pitch", [48, 16, 7])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_stores_of_even_and_odd_elements_keep_their_order(distance, pitch, dtype):
    @tw.jit
    def kernel(x, out, pitch, begin, end, DISTANCE: tl.constexpr):
        row, j = tl.arange(0, 4)[:, None], tl.arange(0, 20)
        at, inside = out + 10 + row * pitch + 2 * j, (j >= begin) & (j < end) & (row < 3)
        first, second = tl.load(x + row * pitch + 2 * j), tl.load(x + 500 + row * pitch + 2 * j)
        tl.store(at, first, inside)
        tl.store(at + DISTANCE, second, inside)

    x = np.arange(1000).astype(dtype)  # so that rows which overlap agree
    for begin, end in [(0, 20), (3, 17)]:
        out, expected = np.zeros((2, 300), dtype)
        at = np.arange(3)[:, None] * pitch + 2 * np.arange(begin, end)
        expected[10 + at] = x[at]
        expected[10 + at + distance] = x[500 + at]
        kernel[(1,)](x, out, pitch, begin, end, distance)
        np.testing.assert_array_equal(out, expected)


def test_a_load_between_stores_of_even_and_odd_elements_sees_the_first():
    @tw.jit
    def kernel(x):
        j = tl.arange(0, 32)
        tl.store(x + 2 * j, j)
        tl.store(x + 2 * j + 1, -tl.load(x + 62 - 2 * j))

    x = np.zeros(64, np.int32)
    kernel[(1,)](x)
    assert x[::2].tolist() == list(range(32)) and x[1::2].tolist() == list(range(-31, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_gathers_of_neighbours(dtype):
    @tw.jit
    def kernel(x, index, out):
        j = tl.arange(0, 4096)
        at = tl.load(index + j)
        tl.store(out + j, tl.load(x + at, at % 5 != 0, other=-1))

    rng, x, out = np.random.default_rng(0), np.arange(6000).astype(dtype), np.empty(4096, dtype)
    for spread in (2, 7, 15, 18, 31, 34):
        index = (np.arange(4096) // 16 * 19 + 5 + rng.integers(0, spread, 4096)).astype(np.int32)
        index[::8] = np.arange(512) // 2 * 19 + 6
        kernel[(1,)](x, index, out)
        np.testing.assert_array_equal(out, np.where(index % 5, x[index], -1))
