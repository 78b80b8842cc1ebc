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
