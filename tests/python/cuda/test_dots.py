"""Which matrix instructions a dot gets, where they read their operands, and how long they run on."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

from .products import integers, product, run_matmul

pytestmark = pytest.mark.targets("cuda")


@pytest.mark.architectures(80, 89, 90)
@pytest.mark.parametrize("rows", [16, 64])
def test_tensor_cores_do_each_multiplication_once(target, rows):
    if executed := run_matmul(target, (rows, 64, 128), (rows, 64, 32)):
        if target.architecture == 90 and rows == 64:
            assert executed["wgmma.mma_async.m64n64k16"] == 128 * (128 // 16) and not executed["mma"]
        else:
            assert executed["mma.sync.m16n8k16"] == 32 * (rows // 16) * (64 // 8) * (128 // 16)
            assert executed["ldmatrix"] and not executed["wgmma"]


@pytest.mark.architectures(80, 90)
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_float64_uses_the_tensor_cores_and_keeps_every_digit(target, transposed):
    a, b = (integers(48, 48, dtype=np.float64, seed=seed) + 2**20 for seed in range(2))
    c = np.zeros((48, 48))
    strides = [step for name in "ab" for step in ((1, 48) if name in transposed else (48, 1))]

    @tilewright.jit
    def kernel(a, b, c, am, ak, bk, bn):
        i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float64)
        for start in range(0, 48, 16):
            k = start + tl.arange(0, 16)
            left = tl.load(a + i[:, None] * am + k * ak, i[:, None] < 48, other=0.0)
            total += tl.dot(left, tl.load(b + k[:, None] * bk + i * bn, i < 48, other=0.0))
        tl.store(c + i[:, None] * 48 + i, total, (i[:, None] < 48) & (i < 48))

    target.run(kernel, (1,), a, b, c, *strides)
    np.testing.assert_array_equal(c, (a.T if "a" in transposed else a) @ (b.T if "b" in transposed else b))
    if executed := target.executed():
        assert executed["mma.sync.m16n8k8" if target.architecture >= 90 else "mma.sync.m8n8k4"]
        assert not executed["fma"]


@pytest.mark.parametrize("maxnreg", [32, 56, 64])
def test_float64_is_multiplied_with_few_registers(target, maxnreg):
    @tilewright.jit
    def kernel(a, c):
        tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
        tl.store(c + tile, tl.dot(tl.load(a + tile), tl.load(a + tile)))

    a, c = integers(32, 32, dtype=np.float64), np.zeros((32, 32))
    compiled = target.run(kernel, (1,), a, c, maxnreg=maxnreg)
    np.testing.assert_array_equal(c, a @ a)
    assert ("m16n8k8" in compiled.asm["ptx"]) == (maxnreg == 64 and target.architecture >= 90)


def test_a_wgmma_runs_on_into_the_next_trip(target):
    trips = 6
    if executed := run_matmul(target, (64, 64, 32 * trips), (64, 64, 32)):
        assert executed["trips with a wgmma in flight"] == 128 * (trips - 1)
        assert executed["wgmma.wait_group 0"] == 128


def test_the_producer_gives_its_registers_to_the_consumers(target):
    if executed := run_matmul(target, (128, 128, 64), (128, 128, 32), num_warps=8):
        assert executed["setmaxnreg.inc"] == 256 and executed["setmaxnreg.dec"] == 128


@pytest.mark.architectures(80, 90)
def test_an_operand_that_no_trip_changes_goes_to_shared_memory_once(target):
    @tilewright.jit
    def kernel(a, b, c, rounds, trips):
        i = tl.arange(0, 64)
        at, total = i[:, None] * 64 + i[None, :], tl.zeros((64, 64), tl.float32)
        for outer in range(rounds):
            right = tl.load(b + at) + outer.to(tl.float16)
            for trip in range(trips):
                total = tl.dot(tl.load(a + trip * 4096 + at), right, total)
        tl.store(c + at, total)

    a, b, c, writes = integers(5, 64, 64), integers(64, 64), np.zeros((64, 64), np.float32), []
    for trips in (2, 5):
        target.run(kernel, (1,), a, b, c, 2, trips, num_warps=8)
        np.testing.assert_array_equal(c, product(a[:trips].sum(0), 2 * b + 1))
        if executed := target.executed():
            writes.append(executed["st.shared"] + executed["stmatrix"])
    assert not writes or writes[0] == writes[1] > 0


@pytest.mark.architectures(80, 90)
@pytest.mark.parametrize("warps", [4, 8])
def test_dots_of_computed_operands_reuse_shared_memory(target, warps):
    @tilewright.jit
    def kernel(a, b, c, trips):
        i = tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64)[None, :]
        j = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        left, right = tl.load(a + i), tl.load(b + j)
        total = tl.dot(left, right) + tl.dot(left + 1, right.T)
        for trip in range(trips):
            total = tl.dot(left + trip.to(tl.float16), right - trip.to(tl.float16), total)
        tl.store(c + i, total)

    a, b, c = integers(128, 64), integers(64, 64), np.zeros((128, 64), np.float32)
    target.run(kernel, (1,), a, b, c, 3, num_warps=warps)
    trips = sum(product(a + trip, b - trip) for trip in range(3))
    np.testing.assert_array_equal(c, product(a, b) + product(a + 1, b.T) + trips)


@tilewright.jit
def decayed_read_out(out, q, decay, state, scores, values, K: tl.constexpr, STEP: tl.constexpr):
    """The read-out of gated linear attention: a loop of dots on a computed operand, and then one more dot."""
    chunk, local, v = tl.program_id(0), tl.arange(0, 64), tl.arange(0, 64)
    rows = chunk * 64 + local
    total = tl.zeros([64, 64], tl.float32)
    for step in range(K // STEP):
        k = step * STEP + tl.arange(0, STEP)
        left = tl.load(q + rows[:, None] * K + k) * tl.load(decay + rows[:, None] * K + k)
        total += tl.dot(left.to(tl.float16), tl.load(state + (chunk * K + k[:, None]) * 64 + v))
    earlier = tl.where(local[:, None] >= local, tl.load(scores + rows[:, None] * 64 + local), 0.0)
    total += tl.dot(earlier.to(tl.float16), tl.load(values + rows[:, None] * 64 + v))
    tl.store(out + rows[:, None] * 64 + v, total.to(tl.float16))


@pytest.mark.parametrize("stages", [2, 3])
@pytest.mark.parametrize("warps", [2, 4, 8])
@pytest.mark.parametrize("step", [32, 64])
def test_a_dot_after_a_pipelined_loop_in_many_programs(target, step, warps, stages):
    """A GPU shows a race only when its multiprocessors are crowded, and not at every launch."""
    copies, launches = (1, 1) if target.is_emulated else (2048, 4)
    q, state, values = integers(2, 64, 128), integers(2, 128, 64), integers(2, 64, 64)
    decay, scores = (integers(2, 64, width, dtype=np.float32, seed=1) for width in (128, 64))
    expected = product(q * decay, state) + product(np.tril(scores), values)
    inputs = [target.array(np.tile(x, (copies, 1, 1))) for x in (q, decay, state, scores, values)]
    for _ in range(launches):
        out = target.zeros((copies, 2, 64, 64), np.float16)
        decayed_read_out[(2 * copies,)](out, *inputs, 128, step, num_warps=warps, num_stages=stages)
        assert (target.numpy(out) == expected.astype(np.float16)).all()


def test_a_first_factor_that_a_loop_reuses_is_not_left_in_registers(target):
    """ptxas has been seen to overwrite such registers after the first trip's dot."""

    @tilewright.jit
    def kernel(a, b, out, n):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        left = tl.dot(tl.load(a + at), tl.load(b + at)).to(tl.float16)
        total = tl.zeros((64, 64), tl.float32)
        for trip in range(n):
            total += tl.abs(tl.dot(left, tl.load(b + trip * 4096 + at)))
        tl.store(out + at, total)

    a, b, out = integers(64, 64), integers(3, 64, 64), np.zeros((64, 64), np.float32)
    target.run(kernel, (1,), a, b, out, 3)
    np.testing.assert_array_equal(out, np.abs(product(product(a, b[0]), b)).sum(0))
    if executed := target.executed():
        assert executed["wgmma.mma_async shared"] and not executed["wgmma.mma_async registers"]


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_a_first_factor_whose_rows_are_all_alike(target, dtype):
    """ptxas has been seen to merge the instructions of its two halves, and to lose the second's sums."""

    @tilewright.jit
    def kernel(b, out):
        columns = tl.arange(0, 64)
        right = tl.load(b + tl.arange(0, 32)[:, None] + columns * 32)
        tl.store(out + tl.arange(0, 128)[:, None] * 64 + columns, tl.dot(tl.full((128, 32), 4, right.dtype), right))

    b, out = integers(64, 32).astype(dtype), np.zeros((128, 64), np.float32)
    target.run(kernel, (1,), b, out)
    np.testing.assert_array_equal(out, np.tile(4 * b.astype(np.float32).sum(1), (128, 1)))
