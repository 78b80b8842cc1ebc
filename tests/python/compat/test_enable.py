"""`tilewright enable` and `disable`, in a virtual environment that has another Triton installed."""

import os
import re
import subprocess
import venv
from pathlib import Path

import numpy
import pytest

import tilewright

WHOSE = "import triton; print(getattr(triton, 'WHOSE', 'ours'))"


@pytest.fixture
def python(tmp_path):
    """Runs that environment's Python, with no variable but those given, and returns what it prints."""
    venv.create(tmp_path / "environment", symlinks=True)
    (packages,) = tmp_path.glob("environment/lib/python*/site-packages")
    (packages / "triton").mkdir()
    (packages / "triton/__init__.py").write_text("WHOSE = 'theirs'")
    (packages / "triton-3.4.0.dist-info").mkdir()
    (packages / "triton-3.4.0.dist-info/METADATA").write_text("Name: triton\nVersion: 3.4.0\n")
    (packages / "torch.py").write_text("")
    (packages / "ours.pth").write_text("".join(f"{Path(each.__file__).parents[1]}\n" for each in (tilewright, numpy)))
    needed = {
        name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH", "TILEWRIGHT_CACHE_DIR") if name in os.environ
    }

    def run(*words, status=0, **variables):
        command = [tmp_path / "environment/bin/python", *words]
        result = subprocess.run(command, env=needed | variables, cwd=tmp_path, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (status, ""), result.stdout
        return result.stdout.strip()

    run.packages = packages
    return run


def test_one_switch_for_every_process(python):
    assert python("-c", WHOSE) == "theirs"
    assert "now gives Tilewright" in python("-m", "tilewright", "enable")
    assert [python(*flags, "-c", WHOSE) for flags in ((), ("-I",), ("-E",))] == ["ours"] * 3
    assert python("-c", WHOSE, TILEWRIGHT_ENABLE="0") == "theirs"
    assert python("-m", "tilewright", "run", "--device", "cpu", "-c", WHOSE, TILEWRIGHT_ENABLE="0") == "ours"
    assert python("-m", "tilewright", "disable").startswith("removed")
    assert python("-c", WHOSE) == "theirs"
    assert "was not enabled" in python("-m", "tilewright", "disable")


def test_nothing_else_changes(python, tmp_path):
    python("-m", "tilewright", "enable")
    (tmp_path / "main.py").write_text(
        """
import os, sys
before = dict(os.environ), list(sys.path)
import torch
assert "tilewright" not in sys.modules and "numpy" not in sys.modules

import importlib.metadata, importlib.util, numpy, triton, triton.language as tl

@triton.jit
def fill(out):
    tl.store(out, 7)

fill[(1,)](out := numpy.zeros(1))
assert (dict(os.environ), sys.path) == before and not hasattr(torch, "npu") and not hasattr(torch, "cuda")
assert importlib.util.find_spec("triton_dist") is None
print(out[0], triton.__version__, importlib.metadata.version("triton"))
"""
    )
    assert python("main.py") == "7.0 3.4.0 3.4.0"


def test_the_doctor_says_which_is_in_force(python):
    def verdict(**options):
        return re.search(r"^Triton +(.*(\n  .*)?)", python("-m", "tilewright", "doctor", **options), re.MULTILINE)[1]

    assert re.match(r"absent .* gives .*site-packages/triton\n.*`tilewright enable`", verdict())
    python("-m", "tilewright", "enable")
    assert re.match(r"ok .* gives Tilewright, by .*tilewright-enabled.pth", verdict())
    assert "TILEWRIGHT_ENABLE turns that off" in verdict(TILEWRIGHT_ENABLE="0")


def test_the_switch_is_harmless_once_tilewright_has_gone(python):
    python("-m", "tilewright", "enable")
    switch = python.packages / "tilewright-enabled.pth"
    switch.write_text(switch.read_text().replace("sitecustomize.py", "gone.py"))
    assert python("-c", WHOSE) == "theirs"
    assert "run `tilewright enable` again" in python("-m", "tilewright", "doctor", status=1)
