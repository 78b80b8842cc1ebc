"""The launch on an NPU, with Huawei's own compiler up to HIVM, and mocks of its last stage and of the runtime.

With TILEWRIGHT_TEST_TRITON_ASCEND naming a checkout of Triton-Ascend, the arguments are compared with its launcher's.
"""

import ctypes
import os
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import ArgumentError, ToolchainError

from . import their_launcher

STREAM, FFTS = 0x5150, 0x1122334455667788
LAST_STAGE = r"""#!/bin/sh
while [ $# -gt 1 ] && [ "$1" != -o ]; do shift; done
[ "$1" != -o ] || printf '\177ELF of the mock' > "$2.o"
"""


class Seen(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("device", "magic", "blocks", "size", "waits", "failure")),
        ("stream", ctypes.c_void_p),
        ("allocated", ctypes.c_uint64),
        ("symbol", ctypes.c_char * 64),
        ("binary", ctypes.c_char * 64),
        ("arguments", ctypes.c_ubyte * 512),
    )

    @property
    def block(self):
        return bytes(self.arguments[: self.size])


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    library = tmp_path_factory.mktemp("toolkit") / "libruntime.so"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_name("mock_runtime.c"), "-o", library], check=True)
    for name in ("hivmc", "hivmc-a5"):
        library.with_name(name).write_text(LAST_STAGE)
        library.with_name(name).chmod(0o755)
    return library


@pytest.fixture
def seen(runtime, vendor, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_NPU", "1")
    monkeypatch.setenv("TILEWRIGHT_NPU_RUNTIME", str(runtime))
    monkeypatch.setenv("PATH", f"{runtime.parent}:{os.environ['PATH']}")
    npu = SimpleNamespace(current_device=lambda: 3, current_stream=lambda device: SimpleNamespace(npu_stream=STREAM))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(npu=npu, Tensor=(), dtype=()))
    return Seen.in_dll(ctypes.CDLL(runtime), "seen")


def on_npu(address, dtype="float32", device="npu:3"):
    return SimpleNamespace(data_ptr=lambda: address, dtype=dtype, device=device)


def every_kind(x, flag, small: tl.int8, out, wide: tl.int64, short: tl.int16, half: tl.float16, scale, count):
    i = tl.arange(0, 16)
    tile = tl.load(x + i[:, None] * 16 + i[None, :])
    product = tl.dot(tile * scale, tile) + half + (small + wide + short + count).to(tl.float32)
    # An xor needs the lock; beside a product, the 950's compiler crashes on it.
    atomic: tl.constexpr = tl.atomic_add if tl.target_info.current_target().arch == 950 else tl.atomic_xor
    if flag:
        atomic(out + i, tl.sum(product, 0).to(tl.int32))


SIGNATURE = ("*fp32", "i1", "i8", "*i32", "i64", "i16", "fp16", "fp32", "i32")
VALUES = (0x1020304050607080, True, 0x7B, 0x0102030405060708, -0x123456789ABCDEF, -0x1234, 1.25, -0.3, 0x11223344)


def launch_every_kind(grid=(2, 3, 5)):
    values = [on_npu(VALUES[0]), *VALUES[1:3], on_npu(VALUES[3], "int32"), *VALUES[4:]]
    kernel = tw.jit(every_kind)
    kernel[grid](*values, multibuffer=False)
    return kernel, values


def test_the_block_of_arguments(seen):
    kernel, values = launch_every_kind()
    ffts, lock, workspace = struct.unpack_from("QQQ", seen.block)
    assert seen.block[24:] == struct.pack("<Qib3xQqh2xffi3i4x", *VALUES, 2, 3, 5) and ffts == FFTS
    assert (seen.device, seen.stream, seen.blocks, seen.magic) == (3, STREAM, 30, 0x43554245)
    assert (seen.symbol, seen.binary) == (b"every_kind", b"\x7fELF of the mock")
    assert ctypes.string_at(lock, 8) == bytes(8) and 0 < workspace - lock < seen.allocated
    for_each_program, waits = (seen.allocated - (workspace - lock)) / 30, seen.waits
    compiled = kernel[(60,)](*values, multibuffer=False)
    assert seen.allocated == workspace - lock + 60 * for_each_program and seen.waits == waits + 1
    assert compiled.metadata.target.arch == "Ascend910B3" and compiled.asm["npubin"] == seen.binary


@pytest.mark.parametrize("part", ["Ascend910B3", "Ascend950PR_9589"])
def test_against_the_vendors_launcher(seen, runtime, tmp_path, monkeypatch, part):
    checkout = os.environ.get("TILEWRIGHT_TEST_TRITON_ASCEND") or pytest.skip("no checkout of Triton-Ascend is named")
    monkeypatch.setenv("MOCK_NPU_PART", part)
    kernel, values = launch_every_kind()
    ours, has_ffts = seen.block, part == "Ascend910B3"
    stub = kernel.warmup(*values, multibuffer=False).function
    lock, workspace = struct.unpack_from("QQ", ours, 8 * has_ffts)
    source = their_launcher.generate(Path(checkout), SIGNATURE, has_ffts, lock, workspace)
    seen.size = seen.blocks = seen.stream = 0
    their_launcher.build(source, tmp_path, runtime)(
        2, 3, 5, STREAM, stub, {"kernel_name": "k"}, None, None, None, *VALUES
    )
    layout = "<" + "Q" * has_ffts + "QQQib3xQqh2xffi3i4x"  # which leaves out the padding, where theirs is undefined
    assert struct.unpack(layout, seen.block) == struct.unpack(layout, ours)
    assert (seen.blocks, seen.stream) == (30, STREAM)


def fill(out, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), tl.arange(0, BLOCK).to(tl.float32))


def test_a_vector_kernel_and_the_autotuner(seen):
    kernel = tw.autotune([tw.Config({"BLOCK": 1 << 17}), tw.Config({"BLOCK": 64})], [])(tw.jit(fill))
    kernel[(7,)](on_npu(4096), stream=99)
    assert kernel.best_config.kwargs == {"BLOCK": 64} and (seen.magic, seen.stream) == (0x41415246, 99)
    assert seen.block == struct.pack("<4Q3i4x", FFTS, 0, 0, 4096, 7, 1, 1)


def test_refusals(seen, monkeypatch):
    kernel = tw.jit(fill)
    with pytest.raises(ArgumentError, match="more than the 65535 programs"):
        kernel[(256, 256)](on_npu(4096), 64)
    with pytest.raises(TypeError, match="the current device is npu:3"):
        kernel[(1,)](on_npu(4096, device="npu:1"), 64)
    with pytest.raises(ArgumentError, match="some are on an NPU"):
        tw.jit(every_kind)[(1,)](np.zeros(256, np.float32), *VALUES[1:3], on_npu(4096, "int32"), *VALUES[4:])
    monkeypatch.setattr(seen, "failure", 507015)
    with pytest.raises(ToolchainError, match=r"cannot launch the kernel: .* 507015"):
        kernel[(1,)](on_npu(4096), 64)
    monkeypatch.delenv("TILEWRIGHT_NPU")
    with pytest.raises(TypeError, match=r"never been run on the hardware.*TILEWRIGHT_NPU=1"):
        kernel[(1,)](on_npu(4096), 64)


def test_without_the_last_stage(seen, runtime, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"].removeprefix(f"{runtime.parent}:"))
    with pytest.raises(ToolchainError, match="reached HIVM, but no binary was made; that takes hivmc"):
        tw.jit(fill)[(1,)](on_npu(4096), 32)
