"""The tests of loops and of error bounds again, for each other vector width and C compiler that this machine has."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright import _core

HERE = Path(__file__).parent
X86 = ["portable", "avx2", "avx512", "avx512_vnni", "avx512_bf16", "amx"]
BEST = _core.describe_cpu()[0]
AVAILABLE = X86[: X86.index(BEST) + 1] if BEST in X86 else ["portable", BEST]
# The sets from AVX-512 on differ in their dots, which the C tests cover, and in the conversion to bf16.
CHOICES = [("portable", "gcc"), ("avx2", "gcc"), ("avx512", "gcc"), ("avx2", "clang"), (BEST, "clang")]


@pytest.mark.parametrize(("isa", "compiler"), list(dict.fromkeys(CHOICES)))
def test_again(isa, compiler, missing_tool):
    if not shutil.which(compiler):
        missing_tool(f"{compiler} is not installed")
    if isa not in AVAILABLE:
        pytest.skip(f"this processor lacks {isa}")
    files = [
        HERE / f"test_{name}.py" for name in ("error_bounds", "loops", "flat_indices", "narrow_elements", "sharing")
    ]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files],
        env=os.environ | {"TILEWRIGHT_CPU_ISA": isa, "TILEWRIGHT_CC": compiler},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-4000:]
