"""What a single process can show of the language and the heap."""

import os
import shutil
import subprocess
import threading
import time

import numpy as np
import pytest

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright import dist
from tilewright.compat._nvshmem import core as nvshmem
from tilewright.dist.language.extra import libshmem_device as shmem
from tilewright.errors import ArgumentError, CompilationError, ExecutionError, OutOfResources, ToolchainError
from tilewright.runtime import _emulation


def heap_array(target, values):
    array = dist.empty(values.shape, values.dtype, target.name)
    array.set(values) if target.is_cuda else np.copyto(array, values)
    return array


def contents(array):
    return array if isinstance(array, np.ndarray) else array.get()


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
@pytest.mark.parametrize("as_tile", [False, True])
def test_wait_covers_every_signal(target, dtype, as_tile):
    @tilewright.jit
    def kernel(signals, data, out, count, AS_TILE: tl.constexpr):
        program, lanes = tl.program_id(0), tl.arange(0, 8)
        if program == 0:
            token = dl.wait(signals + lanes if AS_TILE else signals, num_barriers=count, scope="", waitValue=7)
            tl.store(out + lanes, tl.load(dl.consume_token(data + lanes, token)))
        else:
            tl.store(data + program - 1, program)
            dl.notify(signals + program - 1, 0, 3, comm_scope="gpu")
            dl.notify(signals + program - 1, 0, 4, "add", "gpu")

    out = np.zeros(8, np.int32)
    target.run(kernel, (6,), np.zeros(8, dtype), np.zeros(8, np.int32), out, 5, as_tile)
    assert out.tolist() == [1, 2, 3, 4, 5, 0, 0, 0]


def test_comparisons_have_the_sign_of_the_signal(target):
    @tilewright.jit
    def kernel(signed, unsigned, out):
        tl.store(out, shmem.signal_wait_until(signed, shmem.NVSHMEM_CMP_LT, 0))
        tl.store(out + 1, shmem.signal_wait_until(signed, shmem.NVSHMEM_CMP_LE, -2))
        tl.store(out + 2, shmem.signal_wait_until(signed, shmem.NVSHMEM_CMP_NE, 2))
        tl.store(out + 3, shmem.signal_wait_until(unsigned, shmem.NVSHMEM_CMP_GT, 5) >> 60)
        tl.store(out + 4, shmem.signal_wait_until(unsigned, shmem.NVSHMEM_CMP_GE, 1 << 63) >> 60)

    out = np.zeros(5, np.int64)
    target.run(kernel, (1,), np.array([-2], np.int32), np.array([1 << 63], np.uint64), out)
    assert out.tolist() == [-2, -2, -2, 8, 8]


def test_accesses_stay_on_their_side_of_a_wait(target):
    """The first product's factors are read before the helper may change them, and the second's after it has."""

    @tilewright.jit
    def kernel(a, b, out, signals, K: tl.constexpr):
        square = tl.arange(0, 64)[:, None] * K + tl.arange(0, 64)[None, :]
        if tl.program_id(0) == 0:
            early = tl.load(a + square)
            dl.notify(signals, 0, comm_scope="gpu")
            descriptor = tl.make_tensor_descriptor(a, [64, K], [K, 1], [64, 64])
            descriptor = dl.consume_token(descriptor, dl.wait(signals + 1, 1, "gpu", "acquire"))
            sums = early.to(tl.float32)
            for k in range(0, K, 64):
                sums = tl.dot(descriptor.load([0, k]), tl.load(b + square + k), sums)
            tl.store(out + square, sums)
        else:
            dl.wait(signals, 1, "gpu", "acquire")
            for k in range(0, K, 64):
                tl.store(tl.cast(a.to(tl.int64), a.dtype) + square + k, 2.0)
            dl.notify(signals + 1, 0, comm_scope="gpu")

    out = np.zeros((64, 256), np.float32)
    ones = np.ones((64, 256), np.float16)
    target.run(kernel, (2,), ones, ones.copy(), out, np.zeros(2, np.int32), 256)
    assert (out[:, :64] == 1 + 2 * 256).all()


@pytest.mark.parametrize(("skipped", "size"), [(0, 0), (0, 40_000 + 7), (4, 1003), (1, 333)])
def test_puts_of_any_size_and_alignment(target, world, skipped, size):
    @tilewright.jit
    def kernel(to, source, signal, size, operation, SKIPPED: tl.constexpr):
        shmem.putmem_signal_nbi_block(to + SKIPPED, source, size, signal, 5, operation, 0)

    source, expected = np.random.default_rng(0).integers(1, 255, 41_000, np.uint8), np.zeros(41_000, np.uint8)
    to, signal = heap_array(target, expected), heap_array(target, np.array([2], np.uint64))
    kernel[(1,)](to, heap_array(target, source), signal, size, shmem.NVSHMEM_SIGNAL_ADD, skipped)
    expected[skipped : skipped + size] = source[:size]
    assert np.array_equal(contents(to), expected) and contents(signal)[0] == 7


def test_finished_programs_do_not_hold_up_a_barrier(target, world):
    @tilewright.jit
    def kernel(cells, out):
        tl.store(cells + tl.program_id(0), tl.load(cells + tl.program_id(0)) + 1)
        if tl.program_id(0) % 2 == 0:
            shmem.barrier_all()
            tl.store(out + tl.program_id(0) // 2, tl.sum(tl.load(cells + tl.arange(0, 8))))

    cells, out = np.zeros(8, np.int32), np.zeros(4, np.int32)
    for launch in (1, 2):
        target.run(kernel, (8,), cells, out)
        assert out.tolist() == [8 * launch] * 4


@tilewright.jit
def chain(signals):
    """Each program waits for the one after it."""
    program = tl.program_id(0)
    if program + 1 < tl.num_programs(0):
        dl.wait(signals + program + 1, 1)
    dl.notify(signals + program, 0, comm_scope="gpu")


def test_a_grid_makes_progress_or_is_refused(target):
    signals = np.zeros(100_000, np.int32)
    if target.is_cuda:
        with pytest.raises(OutOfResources, match="may wait for one another"):
            target.run(chain, (100_000,), signals)
    else:
        target.run(chain, (500,), signals)
        assert signals.sum() == 500


def test_a_large_grid_that_waits_is_not_begun_all_at_once():
    @tilewright.jit
    def kernel(signal, begun):
        tl.store(begun + tl.program_id(0), 1)
        dl.wait(signal, 1)

    signal, begun = np.zeros(1, np.int32), np.zeros(1_000_000, np.int8)
    launch = threading.Thread(target=kernel[begun.shape], args=(signal, begun))
    launch.start()
    while begun.sum() < 256:
        time.sleep(0.01)
    time.sleep(0.5)
    waiting, signal[0] = begun.sum(), 1
    launch.join()
    assert waiting < 1024 * os.cpu_count() and begun.all()


def test_threads_signal_each_other():
    signals = np.zeros(3, np.int32)

    @tilewright.jit
    def pass_on(signals):
        dl.wait(signals, 1)
        dl.notify(signals + 1, 0, comm_scope="gpu")

    waiter = threading.Thread(target=pass_on[(1,)], args=(signals[1:],))
    waiter.start()
    signals[0] = 1
    pass_on[(1,)](signals)
    waiter.join()
    assert signals.tolist() == [1, 1, 1]


@pytest.mark.targets("cpu")
def test_a_single_rank_outlives_a_timeout(target, monkeypatch):
    @tilewright.jit
    def kernel(flag, value):
        dl.wait(flag, 1, waitValue=value)

    monkeypatch.setenv("TILEWRIGHT_WAIT_TIMEOUT", "0.1")
    dist.init(rank=0, world_size=1)
    try:
        if "TILEWRIGHT_CUDA_DRIVER" in os.environ:  # having used a GPU must make no difference
            with _emulation.host_as_cuda():
                kernel[(1,)](np.zeros(1, np.int32), 0)
        for value in (3, 4):
            with pytest.raises(ExecutionError, match=rf"signal flag at 0x\w+: wanted == {value}, seen 0\n"):
                kernel[(1,)](np.zeros(1, np.int32), value)
    finally:
        dist.finalize()


@tilewright.jit
def greet(signal, rank):
    dl.notify(signal, rank)


def test_mistakes_at_run_time(world):
    with pytest.raises(ExecutionError, match=r"test_primitives.py:\d+.*notify: the pointer 0x\w+ is outside"):
        greet[(1,)](np.zeros(1, np.int32), 0)
    with pytest.raises(ExecutionError, match="rank -1 is out of range: there is 1 rank"):
        greet[(1,)](dist.zeros(1, np.int32), -1)
    with pytest.raises(ArgumentError, match="outside this rank's symmetric heap"):
        dist.peer_view(np.zeros(3), 0)
    with pytest.raises(ArgumentError, match="not the start of a symmetric allocation"):
        dist.free(dist.zeros(4)[1:])


def test_ranks_need_a_world():
    with pytest.raises(ArgumentError, match=r"call tilewright.dist.init\(\) first"):
        greet[(1,)](np.zeros(1, np.int32), 0)
    with pytest.raises(ArgumentError, match="the mesh has 6 places, but there are 1 ranks"):
        dist.init((2, 3), rank=0, world_size=1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p, f: dl.notify(p, 0, sig_op="xor"), "sig_op must be one of"),
        (lambda p, f: dl.notify(p, 0, comm_scope="galaxy"), "comm_scope must be one of"),
        (lambda p, f: dl.notify(f, 0), "a signal must be an integer of 32 or 64 bits"),
        (lambda p, f: dl.symm_at(p + tl.arange(0, 2), 0), "must be one pointer"),
        (lambda p, f: dl.wait(p + tl.arange(0, 2), 3), "cannot wait for 3 signals"),
        (lambda p, f: dl.consume_token(p, 1.5), "a token must be an integer"),
        (lambda p, f: dl.rank(7), "the axis must be -1"),
        (lambda p, f: dl.extern_call("m", "x", [f], {(tl.int32,): ("abs", tl.int32)}, True), "no function of m takes"),
    ],
)
def test_mistakes_at_compile_time(mistake, message):
    @tilewright.jit
    def kernel(integers, floats, MISTAKE: tl.constexpr):
        MISTAKE(integers, floats)

    with pytest.raises(CompilationError, match=message):
        kernel[(1,)](np.zeros(2, np.int32), np.zeros(2, np.float32), mistake)


def test_what_is_not_a_team_is_refused(world):
    @tilewright.jit
    def meet(team):
        shmem.barrier(team)

    meet[(1,)](nvshmem.team_split_strided(nvshmem.Teams.TEAM_WORLD, 0, 1, 1))
    for team, message in ((7, "this is not a team"), (-1, "a barrier must have all the ranks")):
        with pytest.raises(ExecutionError, match=message):
            meet[(1,)](team)
    with pytest.raises(ArgumentError, match="7 is not a team"):
        nvshmem.team_n_pes(7)
    with pytest.raises(ArgumentError, match="a team of 1 has no 2 members"):
        nvshmem.team_split_strided(nvshmem.Teams.TEAM_WORLD, 0, 1, 2)


def test_the_heap_is_reused_and_can_fill(world):
    first, second = dist.empty(1 << 20, np.uint8), dist.empty(3 << 20, np.uint8)
    first[...] = second[...] = 9
    with pytest.raises(MemoryError, match="the symmetric heap on the CPU is full"):
        dist.empty(1, np.uint8)
    dist.free(first)
    again = dist.zeros((0, 3)), dist.zeros((2, 100), np.int64)
    assert again[1].ctypes.data == first.ctypes.data + 256 and not again[1].any() and (second == 9).all()


def test_a_torch_dtype_gives_a_tensor(world):
    torch = pytest.importorskip("torch")
    tensor = dist.zeros((4, 6), torch.bfloat16)
    dist.peer_view(tensor[1:, ::2], 0).fill_(3)
    assert tensor.dtype == torch.bfloat16 and tensor.sum() == 27 and tensor[1, 2] == 3
    dist.free(tensor)
    dist.free(dist.empty((0,), torch.int32))


LIBRARY = """
typedef struct { float half; long long twice; } pair;
QUALIFIER int count_call(int *calls, signed char step) { return *calls += step; }
QUALIFIER double scale_double(double x) { return 3 * x; }
QUALIFIER float scale_float(float x) { return 5 * x; }
QUALIFIER pair split(int x) { pair both = {x / 2.0f, 2LL * x}; return both; }
"""


@tilewright.jit
def use_library(calls, out, PATH: tl.constexpr):
    counts: tl.constexpr = {(tl.pointer_type(tl.int32), tl.int8): ("count_call", tl.int32)}
    scales: tl.constexpr = {(tl.float32,): ("scale_float", tl.float32), (tl.float64,): ("scale_double", tl.float64)}
    tl.store(calls, 10)
    dl.extern_call("mine", PATH, [calls, tl.cast(100, tl.int8)], counts, is_pure=True)  # unused, so dropped
    dl.extern_call("mine", PATH, [calls, tl.cast(-3, tl.int8)], counts, is_pure=False)
    tl.store(out, tl.load(calls))
    tl.store(out + 1 + tl.arange(0, 64), dl.extern_call("mine", PATH, [calls, tl.cast(1, tl.int8)], counts, False))
    tl.store(out + 2, dl.extern_call("mine", PATH, [1.5], scales, True))
    tl.store(out + 3, dl.extern_call("mine", PATH, [tl.cast(1.5, tl.float64)], scales, True))
    half, twice = dl.extern_call("mine", PATH, [7], {(tl.int32,): ("split", (tl.float32, tl.int64))}, True)
    tl.store(out + 4, half + twice)


@pytest.mark.parametrize("form", ["ptx", "cubin"])
def test_extern_call(target, tmp_path, form):
    source, library = tmp_path / ("mine.cu" if target.is_cuda else "mine.c"), tmp_path / f"my library.{form}"
    source.write_text(LIBRARY.replace("QUALIFIER", 'extern "C" __device__' * target.is_cuda))
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if target.is_emulated or (target.is_cuda and not nvcc):
        pytest.skip("needs a GPU and nvcc")
    build = [nvcc, "-arch=native", "-rdc=true", f"-{form}"] if target.is_cuda else ["cc", "-shared", "-fPIC"]
    subprocess.run([*build, source, "-o", library], check=True)
    out = np.zeros(65, np.float64)
    target.run(use_library, (1,), np.zeros(1, np.int32), out, str(library))
    assert out[:5].tolist() == [7, 8, 7.5, 4.5, 17.5] and out[64] == 8


def test_a_missing_library_is_named(target):
    with pytest.raises(ToolchainError, match=r"test_primitives.py:\d+.*cannot call count_call: /no/such"):
        target.run(use_library, (1,), np.zeros(1, np.int32), np.zeros(65), "/no/such")


def test_a_blocked_wait_sees_a_signal_that_is_overwritten_at_once(world):
    @tilewright.jit
    def flicker(cells):
        if tl.program_id(0) == 0:
            dl.notify(cells + 1, 0)
            dl.wait(cells, 1, waitValue=-6)
        else:
            dl.wait(cells + 1, 1)
            dl.notify(cells, 0, -6)
            dl.notify(cells, 0, 7)

    cells = dist.zeros(2, np.int32)
    flicker[(2,)](cells, num_cpu_threads=1)
    assert cells[0] == 7
