"""Kernels that address single threads, beside what each thread would do by itself."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright.dist.language.extra import language_extra as simt
from tilewright.dist.language.extra import libshmem_device as shmem


@tw.jit
def wander(x, out, n):
    thread = simt.tid(0)
    if thread % 7 == 6:
        return
    value, steps = tl.load(x + thread), 0
    while value > 1:
        if value % 2 == 0:
            value //= 2
        else:
            value = 3 * value + 1
            tl.store(x + thread, value)
        steps += 1
        if steps == 20:
            break
    for index in range(thread, n, 24):
        for _ in range(2):
            steps += index if thread < 40 else n
    tl.store(out + thread, steps)


def wander_alone(thread, value, n):
    """Gives what it leaves in `x` and in `out`."""
    stored, steps = value, 0
    if thread % 7 == 6:
        return stored, 0
    while value > 1 and steps < 20:
        value, stored = (value // 2, stored) if value % 2 == 0 else (3 * value + 1,) * 2
        steps += 1
    return stored, steps + sum(2 * (index if thread < 40 else n) for index in range(thread, n, 24))


@pytest.mark.parametrize("check", [False, True])
def test_threads_go_their_own_ways(target, check):
    values = np.random.default_rng(0).integers(0, 50, 64).astype(np.int32)
    x, out = target.array(values), target.zeros(64, np.int32)
    wander[(1,)](x, out, 50, num_warps=2, check=check)
    expected = [wander_alone(thread, int(value), 50) for thread, value in enumerate(values)]
    assert list(zip(x.tolist(), out.tolist(), strict=True)) == expected


@tw.jit
def exchange(x, out, counters):
    with dl.simt_exec_region() as (thread, threads):
        value = simt.ld(x + thread)
        simt.st(out + thread, simt.__shfl_sync_i32(-1, value, 37))
        simt.st(out + threads + thread, simt.__shfl_up_sync_i32(-1, value, 3))
        simt.st(out + 2 * threads + thread, simt.__shfl_down_sync_i32(-1, value, 2))
        simt.st(out + 3 * threads + thread, simt.__shfl_xor_sync_i32(-1, value, 5))
        simt.st(out + 4 * threads + thread, simt.__ballot_sync(0x7FFFFFFE, value % 3 == 0))
        simt.st(out + 5 * threads + thread, simt.atomic_add(counters, 1))
        simt.st(out + 6 * threads + thread, simt.atomic_add_per_warp(counters + 1, 10))
        simt.st(out + 7 * threads + thread, simt.atomic_cas(counters + 2, 0, 1))
        if thread < 5:
            tl.atomic_add(counters + 3, 1)


def test_shuffles_votes_and_atomics(target):
    values = np.random.default_rng(1).integers(0, 1000, (2, 32)).astype(np.int32)
    out, counters, lanes = target.zeros((8, 2, 32), np.int32), target.zeros(4, np.int32), np.arange(32)
    exchange[(1,)](target.array(values), out, counters, num_warps=2)
    found = np.array(out.tolist())
    sources = [lanes * 0 + 5, np.where(lanes < 3, lanes, lanes - 3), np.where(lanes > 29, lanes, lanes + 2), lanes ^ 5]
    for row, source in zip(found, sources, strict=False):
        np.testing.assert_array_equal(row, values[:, source])
    assert (found[4] == ((values % 3 == 0) << lanes).sum(1, keepdims=True) & 0x7FFFFFFE).all()
    assert sorted(found[5].flat) == list(range(64)) and sorted(map(set, found[6].tolist()), key=min) == [{0}, {10}]
    assert found[7].sum() == 63 and counters.tolist() == [64, 20, 1, 5]


@tw.jit
def in_vectors(x, out, words, rows):
    thread = simt.tid(0)
    total = dl.zeros_vector(4, tl.float32)
    for row in range(rows):
        total += dl.ld_vector(x + (row * 32 + thread) * 4, 4).to(tl.float32) * 2
    dl.st_vector(out + 4 * thread, total)
    simt.st(words + thread, dl.ld_vector(x + 4 * thread, 4).recast(tl.int64)[0])


def test_vectors(target):
    values = np.random.default_rng(2).integers(-9, 9, (3, 128)).astype(np.float16)
    out, words = target.zeros(128), target.zeros(32, np.int64)
    in_vectors[(1,)](target.array(values), out, words, 3, num_warps=1)
    assert out.tolist() == (2 * values.sum(0)).tolist() and words.tolist() == values[0].view(np.int64).tolist()


@tw.jit
def communicate(source, inbox, signals):
    thread, warp = simt.tid(0), simt.tid(0) // 32
    if thread % 16 == 1:
        shmem.putmem(inbox + thread, source + thread, 4, 0)
        shmem.signal_op(signals, 1, shmem.NVSHMEM_SIGNAL_ADD, 0)
        tl.store(
            dl.symm_at(inbox + thread + 1, 0), shmem.signal_wait_until(signals + 3 + warp, shmem.NVSHMEM_CMP_GE, 0)
        )
    shmem.putmem_signal_warp(inbox + 64 + warp, source + warp, 4, signals + 1, 1, shmem.NVSHMEM_SIGNAL_ADD, 0)
    shmem.putmem_signal_block(inbox + 66, source + 9, 4, signals + 2, 1, shmem.NVSHMEM_SIGNAL_ADD, 0)


def test_calls_by_thread_by_warp_and_by_block(target, world):
    from tilewright import dist

    source, inbox, signals = (dist.zeros(67, np.int32, target.name) for _ in range(3))
    for array, values in ((source, np.arange(100, 167)), (signals, np.r_[0, 0, 0, 7, 8, np.zeros(62)])):
        array.set(values) if target.is_cuda else np.copyto(array, values, "unsafe")
    communicate[(1,)](source, inbox, signals, num_warps=2)
    inbox, signals = (each.get() if target.is_cuda else each for each in (inbox, signals))
    expected = {1: 101, 2: 7, 17: 117, 18: 7, 33: 133, 34: 8, 49: 149, 50: 8, 64: 100, 65: 101, 66: 109}
    assert {index: inbox[index] for index in np.flatnonzero(inbox)} == expected and list(signals[:3]) == [4, 2, 1]


@tw.jit
def spin(flags, out):
    """Each thread of the first program waits for its own flag, which the second program sets."""
    thread = simt.tid(0)
    if tl.program_id(0) == 1:
        tl.store(out + thread, thread)
        simt.st(flags + thread, 1, "gpu", "release")
    elif thread < 20:
        while simt.ld_acquire(flags + thread) != 1:
            pass
        tl.store(out + 32 + thread, tl.load(out + thread) + 1)


def test_threads_that_spin(target):
    out = target.zeros(64, np.int32)
    spin[(2,)](target.zeros(32, np.int32), out, num_warps=1)
    assert out.tolist()[32:] == [*range(1, 21), *[0] * 12]


@tw.jit
def mixed(out, HOW: tl.constexpr):
    tile = tl.arange(0, 8)
    if HOW == 0:
        tile += simt.tid(0)
    elif simt.tid(0) == 0:
        tile *= 2
    tl.store(out + tl.arange(0, 8), tile)


@pytest.mark.parametrize(("how", "line"), [(0, 4), (1, 5)])
def test_a_tile_cannot_depend_on_a_thread(target, how, line):
    with pytest.raises(tw.CompilationError, match="a tile belongs to all the threads") as caught:
        mixed[(1,)](target.zeros(8, np.int32), how)
    assert caught.value.line == mixed.fn.__code__.co_firstlineno + line
