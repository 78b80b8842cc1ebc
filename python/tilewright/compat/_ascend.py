"""Follow Triton-Ascend's rules, and describe the device as its driver does, while a program is asking for "npu"."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

from tilewright import _core, language
from tilewright._frontend import dialects
from tilewright.compat._session import ASCEND_VARIABLE
from tilewright.language.extra.cann import _rules, extension, libdevice
from tilewright.runtime.driver import CpuDriver, CudaDriver, GPUTarget, driver

_PARTS = {"a2": "Ascend910B4", "a3": "Ascend910_9382", "950": "Ascend910_9589"}
_CORES = 20  # as the smallest of them has; programs size their grids by it


def chip() -> str | None:
    return os.environ.get(ASCEND_VARIABLE, "").lower() or None


def part_name() -> str:
    return _PARTS[chip() or "a2"]


def _target() -> GPUTarget:
    return GPUTarget("npu", part_name(), 0)


class _NpuOnCpu(CpuDriver):
    def get_current_target(self) -> GPUTarget:
        return _target()

    def get_device_properties(self, device: Any = 0) -> dict[str, Any]:
        return {**super().get_device_properties(), "num_aicore": _CORES, "num_vectorcore": 2 * _CORES}


class _NpuOnGpu(CudaDriver):
    def get_current_target(self) -> GPUTarget:
        return _target()

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        # A grid of one program a vector core fills the GPU, and can all be resident at once.
        properties = super().get_device_properties(None if device == "npu" else device)
        cores = max(properties["multiprocessor_count"] // 2, 1)
        return {**properties, "num_aicore": cores, "num_vectorcore": 2 * cores}


class _RealNpu(CpuDriver):
    """Launches find the NPU by their arguments, so this only answers a program's questions."""

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("npu", _core.npu_part(), 0)

    def get_current_device(self) -> int:
        return int(_torch().npu.current_device())

    def get_active_torch_device(self) -> Any:
        return _torch().device("npu", self.get_current_device())

    def get_device_properties(self, device: Any = None) -> dict[str, Any]:
        cores = _torch().npu.get_device_properties(device if isinstance(device, int) else self.get_current_device())
        return {"max_shared_mem": 1, "num_aicore": cores.cube_core_num, "num_vectorcore": cores.vector_core_num}


def _torch() -> Any:
    importlib.import_module("torch_npu")
    return importlib.import_module("torch")


@functools.cache
def _add_former_names() -> None:
    """Earlier releases had the extension in `tl` itself."""
    for name in extension.__all__:
        vars(language).setdefault(name, getattr(extension, name))
    vars(language).setdefault("tanh", vars(libdevice)["tanh"])


def choose(device: str) -> None:
    """The program has asked for "npu", which `device` stands in for."""
    if dialects.selected.name != "ascend":
        dialects.select(_rules.dialect(chip()))
        driver.set_active(_NpuOnCpu() if device == "cpu" else _NpuOnGpu())
        _add_former_names()


def choose_hardware() -> None:
    dialects.select(_rules.dialect(chip()))
    driver.set_active(_RealNpu())
    _add_former_names()


def leave(device: str) -> None:
    """The program has asked for "cuda". That changes nothing if a chip was named."""
    if dialects.selected.name == "ascend" and not chip():
        dialects.select(dialects.TRITON)
        driver.set_active(CpuDriver() if device == "cpu" else None)
