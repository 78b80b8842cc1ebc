"""Bytes and FLOPs, counted from a launch's arguments, against figures that are worked out here."""

import linecache

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright import _core
from tilewright._profiler.records import Work

EXACT, AT_MOST, UNKNOWN = 0, _core.TW_COUNT_AT_MOST, _core.TW_COUNT_UNKNOWN


@pytest.fixture
def count(target):
    def count(kernel, grid, *arguments, steps=10**7):
        seen = []
        _core.set_launch_observer(lambda compiled, values, *launch: seen.append((compiled, launch[:3])))
        try:
            kernel[grid](*(target.array(a) if isinstance(a, np.ndarray) else a for a in arguments))
        finally:
            _core.set_launch_observer(None)
        [(compiled, launch)] = seen
        return Work(*_core.count_work(compiled._variant, (launch,), steps)[0])

    return count


def floats(*shape):
    return np.zeros(shape, np.float32)


@tw.jit
def scale(out, x, weights, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * tl.load(weights + tl.arange(0, BLOCK)), i < n)


def test_masked_elements_do_not_count_and_shared_ones_count_once(count):
    work = count(scale, (9,), floats(5000), floats(5000), floats(5000), 1000, 128)
    assert (work.bytes, work.byte_certainty, work.is_sampled) == (4 * (1000 + 1000 + 128), EXACT, False)
    assert not any(work.flops.values())


def test_a_large_grid_is_sampled(count):
    def sample(weights):
        return count(scale, (200,), floats(200, 1024), floats(200, 1024), weights, 102400, 1024, steps=1000)

    work = sample(floats(1024))
    assert work.is_sampled and work.byte_certainty == EXACT and work.bytes == pytest.approx(4 * 2 * 102400, rel=0.1)
    # A sample cannot show that no other program reads the rest of the weights.
    assert sample(floats(4096)).byte_certainty == AT_MOST


def test_the_trips_of_each_program(count):
    @tw.jit
    def triangle(c, a, b, n):
        row, at = tl.program_id(0), tl.arange(0, 16)[:, None] * n + tl.arange(0, 16)
        total = tl.zeros([16, 16], tl.float32)
        for k in range(0, 16 * row + 1, 16):
            total += tl.dot(tl.load(a + 16 * row * n + k + at), tl.load(b + k * n + at))
        if row % 2 == 0:
            tl.store(c + 16 * row * n + at, total)

    halves = np.zeros((64, 64), np.float16)
    work = count(triangle, (4,), floats(64, 64), halves, halves.copy(), 64)
    assert (work.flops["16 bits"], work.flop_certainty) == ((1 + 2 + 3 + 4) * 2 * 16**3, EXACT)
    assert work.bytes == 256 * (10 * 2 + 10 * 2 + 2 * 4)


def test_a_while_loop_and_an_atomic(count):
    @tw.jit
    def halve(x, n):
        while n > 1:
            tl.atomic_add(x + n * 8 + tl.arange(0, 8), 1.0)
            n //= 2

    work = count(halve, (1,), floats(1000), 100)
    assert (work.bytes, work.byte_certainty) == (6 * 2 * 32, EXACT)


@tw.jit
def ragged(out, x, lengths, HOW: tl.constexpr):
    i, length = tl.arange(0, 64), tl.load(lengths)
    if HOW == "mask":
        tl.store(out + i, tl.load(x + i, i < length))
    elif HOW == "branch":
        if length > 100:
            tl.store(out + i, tl.load(x + i))
    elif HOW == "address":
        tl.store(out + i, tl.load(x + length + i))
    else:
        for k in range(length):
            tl.store(out + k, 1.0)


@pytest.mark.parametrize("how", ["mask", "branch", "address"])
def test_what_comes_from_memory_gives_a_bound(count, how):
    work = count(ragged, (1,), floats(128), floats(128), np.array([3], np.int32), how)
    assert (work.bytes, work.byte_certainty) == (4 + 2 * 256, AT_MOST)


def test_a_trip_count_from_memory_gives_no_count(count):
    work = count(ragged, (1,), floats(128), floats(128), np.array([3], np.int32), "loop")
    assert work.byte_certainty == UNKNOWN and "for k in range(length)" in linecache.getline(*work.obstacle)


def test_a_loop_too_long_to_follow_gives_no_count(count):
    @tw.jit
    def fill(out, n):
        for k in range(n):
            tl.store(out + k, 1.0)

    assert count(fill, (1,), floats(500), 500, steps=100).byte_certainty == UNKNOWN
