"""How programs are dealt to blocks."""

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

from .products import integers, product, run_matmul, tile_product

pytestmark = pytest.mark.targets("cuda")


@pytest.mark.parametrize("stages", [1, 2, 5])
def test_persistent_blocks_loop_over_programs(target, stages):
    if executed := run_matmul(target, (136, 200, 96), (128, 32, 32), num_warps=8, num_stages=stages):
        assert executed["blocks"] <= 8 < 2 * 7  # the emulator holds 8 blocks at once


@pytest.mark.parametrize("grows", [True, False])
def test_the_longest_programs_run_first(target, grows):
    @tilewright.jit
    def kernel(a, b, c, GROWS: tl.constexpr):
        i, program = tl.arange(0, 32), tl.program_id(0)
        total = tile_product(a, b, 32 * (program + 1 if GROWS else 4 - program), 32)
        tl.store(c + (program * 32 + i[:, None]) * 32 + i[None, :], total)

    a, b, c = integers(32 * 128), integers(128, 32), target.zeros((4, 32, 32))
    kernel[(4,)](target.array(a), target.array(b), c, grows)
    depths = [32, 64, 96, 128][:: 1 if grows else -1]
    np.testing.assert_array_equal(target.numpy(c), [product(a[: 32 * k].reshape(32, k), b[:k]) for k in depths])
    if executed := target.executed():
        assert [depths[program] for program in executed.rows_in_order_of_storing(c)] == [128, 96, 64, 32]


@pytest.mark.parametrize("programs", [5, 150])
def test_blocks_take_a_few_programs_each_if_some_leave_early(target, programs):
    @tilewright.jit
    def kernel(a, b, c, groups):
        i, group = tl.arange(0, 32), tl.load(groups + tl.program_id(0))
        if group < 0:
            return
        total = tile_product(a + group * 32 * 64, b, 64, 32)
        tl.store(c + (tl.program_id(0) * 32 + i[:, None]) * 32 + i[None, :], total)

    programs *= 1 if target.is_emulated else 200
    a, b, c = integers(4, 32, 64), integers(64, 32), np.zeros((programs, 32, 32), np.float32)
    groups = integers(programs, dtype=np.int32)
    target.run(kernel, (programs,), a, b, c, groups)
    np.testing.assert_array_equal(c, product(a, b)[groups] * (groups >= 0)[:, None, None])
    if executed := target.executed():  # more blocks than the emulator holds at once, so that they can be balanced
        assert executed["blocks"] == 5 if programs == 5 else 8 < executed["blocks"] < programs


@pytest.mark.architectures(90)
def test_persistent_blocks_refuse_more_programs_than_they_can_count(target):
    @tilewright.jit
    def kernel(a, c):
        i = tl.arange(0, 128)
        tl.store(c + i[:, None] * 128 + i[None, :], tile_product(a, a, 128 * tl.num_programs(2), 128))

    with pytest.raises(ValueError, match="at most 2147483647 programs in all"):
        target.run(kernel, (2**20, 2**12, 1), integers(128, 128), np.zeros((128, 128), np.float32), num_warps=8)
