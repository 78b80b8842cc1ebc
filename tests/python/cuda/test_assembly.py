"""The `target` fixture has ptxas assemble every emulated kernel. Without ptxas, this test is the one that says so."""

import subprocess

import numpy as np
import pytest

import tilewright
import tilewright.language as tl

pytestmark = pytest.mark.targets("cuda")


@tilewright.jit
def count(out):
    tl.store(out + tl.arange(0, 64), tl.arange(0, 64))


def test_ptxas_makes_a_cubin_of_a_kernel(target, ptxas, tmp_path):
    (tmp_path / "count.ptx").write_text(target.run(count, (1,), np.zeros(64, np.int32))._ptx_for(90))
    subprocess.run([ptxas, "-arch=sm_90a", "count.ptx", "-o", "count.cubin"], cwd=tmp_path, check=True)
    assert (tmp_path / "count.cubin").read_bytes().startswith(b"\x7fELF")


def test_predicates_that_ptxas_would_fuse_wrongly(target):
    """ptxas 12.8 to 13.0 gets `(a | b) ^ a` wrong if it sees an `or.pred` there."""

    @tilewright.jit
    def kernel(x, out):
        i = tl.arange(0, 128)
        is_odd, is_large = tl.load(x + i) % 2 == 1, tl.load(x + 127 - i) > 40
        tl.store(out + i, tl.where((is_odd | is_large) ^ is_odd, i, -1))

    x, out = np.arange(128, dtype=np.int32), np.zeros(128, np.int32)
    compiled = target.run(kernel, (1,), x, out)
    np.testing.assert_array_equal(out, np.where((x[::-1] > 40) & (x % 2 == 0), x, -1))
    assert "\tor.pred" not in compiled.asm["ptx"]
