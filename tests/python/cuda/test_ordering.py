"""A program's accesses through one argument keep their order, and an atomic's `sem` covers all of them.

The emulator reports a missing barrier or fence whatever the values. A GPU needs many programs to show one.
"""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")


def programs_for(target):
    return 3 if target.is_emulated else 4096


@tilewright.jit
def two_accesses(x, out, ORDER: tl.constexpr):
    x, out, i = x + tl.program_id(0) * 1024, out + tl.program_id(0) * 1024, tl.arange(0, 512)
    for step in tl.static_range(2):
        at = i + 200 * step
        if ORDER[step] == "load":
            tl.store(out + at, tl.load(x + at))
        elif ORDER[step] == "store":
            tl.store(x + at, -1 - step)
        else:
            tl.atomic_add(x + at, 1000, sem="relaxed")


@pytest.mark.parametrize("warps", [1, 4])
@pytest.mark.parametrize("order", ["store load", "load store", "store store", "add load", "load add", "store add"])
def test_two_accesses_that_overlap(target, order, warps):
    x, out = np.tile(np.arange(1024, dtype=np.int32), (2, programs_for(target), 1))
    memory, loaded = x[0].copy(), out[0].copy()
    target.run(two_accesses, (len(x),), x, out, tuple(order.split()), num_warps=warps)
    for step, kind in enumerate(order.split()):
        at = slice(200 * step, 200 * step + 512)
        if kind == "load":
            loaded[at] = memory[at]
        else:
            memory[at] = -1 - step if kind == "store" else memory[at] + 1000
    assert (x == memory).all() and (out == loaded).all()


def test_a_lock_that_is_taken_with_no_acquire_works_as_in_triton(target):
    @tilewright.jit
    def kernel(x, lock):
        while tl.atomic_cas(lock, 0, 1, sem="relaxed") == 1:
            pass
        tl.store(x + tl.arange(0, 128), tl.load(x + tl.arange(0, 128)) + 1)
        tl.debug_barrier()
        tl.atomic_xchg(lock, 0)

    programs = 1 if target.is_emulated else 2000  # the emulator would report the missing acquire
    x = np.zeros(128, np.int32)
    compiled = target.run(kernel, (programs,), x, np.zeros(1, np.int32))
    assert (x == programs).all() and "atom.acq_rel.gpu.global.exch" in compiled.asm["ptx"]


def test_a_program_sees_its_own_stores(target):
    @tilewright.jit
    def kernel(x, rounds, BLOCK: tl.constexpr):
        i = tl.arange(0, BLOCK)
        for _ in range(rounds):
            tl.store(x + i, tl.load(x + (BLOCK - 1 - i)) + i)

    x, expected = np.zeros(1024, np.int32), np.zeros(1024, np.int32)
    for _ in range(5):
        expected = expected[::-1] + np.arange(1024)
    target.run(kernel, (1,), x, 5, 1024, num_warps=8)
    np.testing.assert_array_equal(x, expected)


@pytest.mark.parametrize(("step", "has_barrier"), [(1024, False), (512, True), (100, True)])
def test_an_update_in_place_needs_barriers_only_if_trips_overlap(target, step, has_barrier):
    @tilewright.jit
    def kernel(x, n, STEP: tl.constexpr, BLOCK: tl.constexpr):
        for start in range(0, n, STEP):
            i = start + tl.arange(0, BLOCK)
            tl.store(x + i, tl.load(x + i, mask=i < n) + 1, mask=i < n)

    x, expected = np.zeros(4000, np.int32), np.zeros(4000, np.int32)
    for start in range(0, 4000, step):
        expected[start : start + 1024] += 1
    target.run(kernel, (1,), x, 4000, step, 1024)
    np.testing.assert_array_equal(x, expected)
    if executed := target.executed():
        assert bool(executed["bar.sync"]) == has_barrier


@pytest.mark.parametrize("step", [32, 33])
def test_a_store_follows_itself_in_earlier_trips(target, step):
    @tilewright.jit
    def kernel(x, trips, step):
        for trip in range(trips):
            tl.store(x + tl.program_id(0) * 512 + trip * step + tl.arange(0, 128), trip)

    x, expected = np.full((programs_for(target), 512), -1, np.int32), np.full(512, -1)
    target.run(kernel, (len(x),), x, 8, step)
    for trip in range(8):
        expected[trip * step :][:128] = trip
    assert (x == expected).all()


@pytest.mark.parametrize("stores", [0, 1])
def test_a_load_follows_a_store_in_either_branch(target, stores):
    @tilewright.jit(do_not_specialize=["stores"])
    def kernel(x, out, stores):
        i = tl.program_id(0) * 1024 + tl.arange(0, 512)
        if stores:
            tl.store(x + i, 1)
        else:
            tl.store(out + i + 512, 2)
        tl.store(out + i + 300, tl.load(x + i + 100) + 3)

    x, out = np.zeros((2, programs_for(target), 1024), np.int32)
    target.run(kernel, (len(x),), x, out, stores)
    assert (out == np.repeat([0, 3 + stores, 3, 2 - 2 * stores], [300, 412, 100, 212])).all()


def test_a_load_sees_rows_just_scattered_by_an_index(target):
    @tilewright.jit
    def kernel(x, rows, out):
        i, start = tl.arange(0, 32), tl.program_id(0) * 1024
        at = start + i[:, None] * 32 + i[None, :]
        tl.store(x + start + tl.load(rows + i)[:, None] * 32 + i[None, :], 1)
        tl.store(out + at, tl.load(x + at))

    x, out = np.zeros((2, programs_for(target), 1024), np.int32)
    target.run(kernel, (len(x),), x, np.arange(32, dtype=np.int32)[::-1].copy(), out)
    assert (out == 1).all()


def test_a_barrier_orders_two_arguments_that_overlap(target):
    @tilewright.jit
    def kernel(x, same, out):
        start, i = tl.program_id(0) * 2048, tl.arange(0, 2048)
        tl.store(x + start + i, i)
        tl.debug_barrier()
        tl.store(out + start + i, tl.load(same + start + 2047 - i))

    x, out = np.zeros((2, programs_for(target), 2048), np.int32)
    target.run(kernel, (len(x),), x, x, out)
    assert (out == np.arange(2048)[::-1]).all()
    if executed := target.executed():
        assert executed["bar.sync"]


@pytest.mark.architectures(80, 90)
@pytest.mark.parametrize("work", ["store", "add", "load"])
def test_the_last_program_to_arrive_follows_all_the_others(target, work):
    @tilewright.jit
    def kernel(data, counter, out, WORK: tl.constexpr):
        i, count = tl.arange(0, 512), tl.num_programs(0)
        own = tl.program_id(0) * 512 + i
        if WORK == "store":
            tl.store(data + own, 2)
        elif WORK == "add":
            tl.atomic_add(data + own, 1, sem="relaxed")
        else:
            tl.store(out + own, 2 * tl.load(data + own))
        if tl.atomic_add(counter, 1, sem="acq_rel") == count - 1:
            for start in range(0, count * 512, 512):
                if WORK == "load":
                    tl.store(data + start + i, 7)
                else:
                    tl.store(out + start + i, tl.load(data + start + i))

    data, out = np.ones((2, programs_for(target), 512), np.int32)
    target.run(kernel, (len(data),), data, np.zeros(1, np.int32), out, work)
    assert (out == 2).all() and (data == (7 if work == "load" else 2)).all()


@pytest.mark.parametrize("work", ["store", "add", "load"])
def test_a_tile_of_flags_releases_too(target, work):
    @tilewright.jit
    def kernel(data, flags, out, WORK: tl.constexpr):
        i = tl.arange(0, 1024)
        if tl.program_id(0) == 0:
            seen = i
            if WORK == "store":
                tl.store(data + i, 2)
            elif WORK == "add":
                tl.atomic_add(data + i, 1, sem="relaxed")
            else:
                seen = tl.load(data + i)
            tl.atomic_add(flags + tl.arange(0, 2), 1, sem="release")
            tl.store(out + i, seen)
        else:
            while tl.atomic_add(flags + 1, 0, sem="acquire") == 0:
                pass
            tl.store(data + i, tl.load(data + i) + 10)

    data, out = np.ones((2, 1024), np.int32)
    target.run(kernel, (2,), data, np.zeros(2, np.int32), out, work)
    np.testing.assert_array_equal(data, 11 if work == "load" else 12)
    np.testing.assert_array_equal(out, 1 if work == "load" else np.arange(1024))


def test_a_tile_of_flags_acquires_for_every_thread(target):
    """Only the first thread's flag tells of the other program."""

    @tilewright.jit
    def kernel(data, flags, seen, out):
        i = tl.arange(0, 128)
        if tl.program_id(0) == 0:
            tl.store(data + i, i + 1)
            tl.atomic_xchg(flags, 1, sem="release")
        else:
            tl.store(seen + i, tl.atomic_add(flags + i, 0, sem="acquire"))
            tl.store(out + i, tl.load(data + i))

    data, flags, seen, out = np.zeros((4, 128), np.int32)
    target.run(kernel, (2,), data, flags, seen, out)
    assert seen[0] or not target.is_emulated
    assert not seen[0] or (out == np.arange(128) + 1).all()


def test_a_lock_protects_a_tile(target):
    @tilewright.jit
    def kernel(lock, total):
        i = tl.arange(0, 512)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(total + i, tl.load(total + i) + i)
        tl.atomic_xchg(lock, 0)

    total, programs = np.zeros(512, np.int32), min(programs_for(target), 256)
    target.run(kernel, (programs,), np.zeros(1, np.int32), total)
    np.testing.assert_array_equal(total, programs * np.arange(512))
