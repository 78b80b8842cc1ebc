"""The kernel that holds a stream, and the hooks into Triton, as far as the emulator can show them."""

import importlib.util
import os
import subprocess
import sys
import time

import pytest

from tilewright import _core
from tilewright.runtime._gpu import Stream

pytestmark = pytest.mark.targets("cuda")


def test_a_hold_that_is_never_released_ends_by_itself(target):
    if target.is_emulated:
        pytest.skip("the emulator takes a long poll for a deadlock")
    start = time.monotonic_ns()
    _core.hold_stream(0, 0, 1000)
    Stream(0).wait()
    assert time.monotonic_ns() - start >= _core.TW_HOLD_NANOSECONDS


def test_a_hold_that_is_released_polls_once(target):
    _core.hold_stream(0, 0, 0)
    _core.release_stream(0, 1001)
    _core.hold_stream(0, 0, 1001)
    if executed := target.executed():
        assert executed["ld.volatile.global"] == 1


HOOKS = """
import pathlib, types
import torch, triton, triton.language as tl
from tilewright._profiler import recorder, watch_triton

@triton.jit
def fill(out, n, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), n)

source = triton.compiler.ASTSource(fill, {"out": "*fp32", "n": "i32", "BLOCK": "constexpr"}, {"BLOCK": 8})
kernel = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))

def launch(x, y, z, stream, function, packed, metadata, enter, leave, out, n, block):
    enter(metadata)
    out.fill_(n)
    leave(metadata)

kernel.module, kernel._run = 1, launch
triton.runtime.driver.set_active(types.SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0))
recording = recorder.Recorder(pathlib.Path(), compares=True)
watch_triton.start(recording)
kernel[(2, 1, 1)](torch.zeros(8), 5, 8)
recording.save()
[[seen]] = (process.launches for process in recorder.load(pathlib.Path()))
assert seen.kernel.name == "fill" and seen.grid == (2, 1, 1) and seen.duration > 0
assert seen.arguments == {"out": "torch.float32[8]", "n": "5", "BLOCK": "8"}
assert seen.sketches["out"][:, 1].sum(1).tolist() == [0, 40, 40]
"""


def test_the_hooks_see_a_launch_of_tritons(target, tmp_path):
    if not target.is_emulated or not all(map(importlib.util.find_spec, ("triton", "torch"))):
        pytest.skip("this is for the emulator, with upstream Triton and torch")
    (tmp_path / "hooks.py").write_text(HOOKS)
    folders = os.pathsep.join(map(os.path.abspath, sys.path))
    environment = os.environ | {"PYTHONPATH": folders, "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "hooks.py"], cwd=tmp_path, env=environment, check=True)
