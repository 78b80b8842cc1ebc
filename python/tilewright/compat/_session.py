"""Choose the device, and stand in for Triton in this process and in those that it starts."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import os
import runpy
import subprocess
import sys
from pathlib import Path

from tilewright.compat import _distributed, _imports, _real_npu
from tilewright.errors import ArgumentError, ToolchainError

DEVICES = ("cpu", "cuda")
DEVICE_VARIABLE = "TILEWRIGHT_DEVICE"
ASCEND_VARIABLE = "TILEWRIGHT_ASCEND"
_STARTUP_FOLDER = str(Path(__file__).resolve().parent / "_startup")

_TRITON_ALIASES = {
    "triton._C": "tilewright.compat._triton._native",
    "triton._utils": "tilewright.compat._triton._signatures",
    "triton.backends": "tilewright.compat._triton.backends",
    "triton.backends.compiler": "tilewright.compat._triton.backends.compiler",
    "triton.compiler.compiler": "tilewright.compiler",
    "triton.compiler.errors": "tilewright.errors",
    "triton.runtime.cache": "tilewright.compat._triton._cache",
    "triton.runtime.errors": "tilewright.errors",
    "triton.runtime.interpreter": "tilewright.compat._triton._interpreter",
}

_TORCH_NPU_ALIASES = {
    "torch_npu": "tilewright.compat._torch_npu",
    "torch_npu.npu": "tilewright.compat._torch.npu_module",
    "torch_npu.npu.amp": "tilewright.compat._torch.npu_amp",
    "torch_npu.npu.utils": "tilewright.compat._torch.npu_module",
    "torch_npu.profiler": "tilewright.compat._torch_npu.profiler",
    "torch_npu.contrib": "tilewright.compat._torch_npu.contrib",
    "torch_npu.contrib.transfer_to_npu": "tilewright.compat._torch_npu.contrib.transfer_to_npu",
}

# Starting the driver here would fix CUDA_VISIBLE_DEVICES before the program can set it, and would break CUDA in its
# forked children. So another process asks.
_GPU_PROBE = """
import ctypes
cuda, name = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(128)
if cuda.cuInit(0) == 0 and cuda.cuDeviceGetName(name, 128, 0) == 0:
    print(name.value.decode())
"""

_installed_device: str | None = None
_is_standing_in = False


def _has_driver() -> bool:
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))  # the second is WSL's


def _gpu_name() -> str:
    if not _has_driver():
        return ""
    probe = subprocess.run([sys.executable, "-I", "-S", "-c", _GPU_PROBE], capture_output=True, text=True)
    return probe.stdout.strip()


def _torch_lacks_cuda() -> bool:
    """Whether PyTorch is installed, but built for the CPU alone. Importing it to ask would take seconds."""
    spec = importlib.util.find_spec("torch")
    version = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    return version is not None and version.exists() and not runpy.run_path(str(version)).get("cuda")


def choose_device(asked: str | None) -> str:
    """The device asked for, here or in the environment; else the best there is, which is announced."""
    device = asked or os.environ.get(DEVICE_VARIABLE)
    if device:
        if device not in DEVICES:
            source = "the device" if asked else DEVICE_VARIABLE
            raise ArgumentError(f"{source} must be 'cpu' or 'cuda', not {device!r}")
        if device == "cuda" and not _has_driver() and not os.environ.get("TILEWRIGHT_CUDA_DRIVER"):
            raise ToolchainError("the device 'cuda' needs an NVIDIA driver, and there is none; 'cpu' needs no GPU")
        return device
    if not (gpu := _gpu_name()):
        device, notice = "cpu", "no GPU found, so running on the CPU"
    elif _torch_lacks_cuda():
        device, notice = "cpu", f"this PyTorch was built without CUDA, so running on the CPU and not the {gpu}"
    else:
        device, notice = "cuda", f"running on the GPU ({gpu})"
    print(f"tilewright: {notice}", file=sys.stderr, flush=True)
    return device


def child_environment(device: str) -> dict[str, str]:
    """The variables that make a new Python process call `install(device)` when it first needs to."""
    folders = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    return {
        DEVICE_VARIABLE: device,
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([_STARTUP_FOLDER, *folders])),
    }


def stand_in_for_triton() -> None:
    """All that `tilewright enable` does to a process: `import triton` gives Tilewright."""
    global _is_standing_in
    if not _is_standing_in:
        _is_standing_in = True
        _imports.stand_in("triton", _TRITON_ALIASES)


def stand_in_as_installed() -> None:
    """The same, under the version of the Triton that is installed, which is the one that PyTorch expects."""
    if _is_standing_in:
        return
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        _imports.versions["triton"] = importlib.metadata.version("triton")
    stand_in_for_triton()


def install(device: str | None = None) -> None:
    """Make `import triton` give Tilewright, in this process and in the Python processes that it starts.

    `device` is where the program's "cuda" goes: "cpu", "cuda", or None for the GPU if there is one. Call this before
    anything imports Triton. It cannot be undone.
    """
    global _installed_device
    if _installed_device:
        if device not in (None, _installed_device):
            raise ArgumentError(f"Tilewright is already installed for {_installed_device!r}, not {device!r}")
        return
    chosen = _installed_device = choose_device(device)
    os.environ.update(child_environment(chosen))
    if chosen == "cpu":
        # A program for a GPU takes a large temporary to be free, but here each takes new pages. Ask for huge ones.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        os.environ.setdefault("USE_HUB_KERNELS", "0")  # or transformers would download extensions compiled for CUDA
    stand_in_for_triton()
    uses_npu = _real_npu.is_used(chosen)
    if not uses_npu:
        _imports.stand_in_if_asked("torch_npu", _TORCH_NPU_ALIASES)
    _distributed.stand_in()
    _imports.stand_in_if_asked("shmem", {"shmem": "tilewright.compat._shmem"})
    if os.environ.get(ASCEND_VARIABLE):
        from tilewright.compat import _ascend

        _ascend.choose(chosen)
    if uses_npu:
        _real_npu.adopt()
    elif chosen == "cpu" and not os.environ.get(ASCEND_VARIABLE):
        from tilewright.runtime import driver

        driver.set_active_to_cpu()

    def adapt_torch() -> None:
        from tilewright.compat import _torch

        _torch.adapt(chosen, offers_npu=not uses_npu)

    _imports.after_import("torch", adapt_torch)
    # Inductor gives its workers `sys.path` as their PYTHONPATH.
    _imports.after_import("torch._inductor", lambda: sys.path.insert(0, _STARTUP_FOLDER))
