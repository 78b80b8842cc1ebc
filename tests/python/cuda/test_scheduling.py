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
