"""`driver.active`: the device that a program means when it names none.

Arrays choose where a kernel runs. The active driver decides only for a launch that has no arrays, for `warmup` on
dtypes, and for `do_bench`.
"""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilewright import _core
from tilewright.errors import ArgumentError, ToolchainError

from . import _gpu
from ._allocation import set_allocator
from ._arrays import CPU

__all__ = ["CpuDriver", "CudaDriver", "GPUTarget", "driver", "set_allocator"]


@dataclass(frozen=True)
class GPUTarget:
    """What kernels are compiled for: ("cuda", 90, 32), ("npu", "a2", 0) or ("cpu", 0, 0)."""

    backend: str
    arch: Any
    warp_size: int


class _Driver:
    def _device(self) -> int:
        raise NotImplementedError

    @property
    def utils(self) -> Any:
        return self

    def get_benchmarker(self) -> Callable[..., Any]:
        from tilewright.testing import do_bench

        return do_bench

    def get_active_torch_device(self) -> Any:
        raise NotImplementedError

    def get_device_interface(self) -> Any:
        return getattr(importlib.import_module("torch"), self.get_active_torch_device().type)

    def get_empty_cache_for_benchmark(self) -> Any:
        """A tensor that `clear_cache` fills to flush a GPU's L2. As in `do_bench`, the CPU's caches are left warm."""
        torch, device = importlib.import_module("torch"), self._device()
        size = 0 if device == CPU else 5 * _core.describe_gpu(device)["l2_cache_size"]
        return torch.empty(size // 4, dtype=torch.int32, device=self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        cache.zero_()


class CpuDriver(_Driver):
    @staticmethod
    def is_active() -> bool:
        """Libraries expect one active driver, so this is so only where no GPU's is."""
        return not CudaDriver.is_active()

    def _device(self) -> int:
        return CPU

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cpu", 0, 0)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        if device != 0:
            raise ArgumentError(f"the CPU is device 0, and there is no device {device}")

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return 0, 0

    _torch_device = "cpu"  # unless the CPU is standing in for a GPU

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device(self._torch_device)

    def get_device_properties(self, device: int = 0) -> dict[str, Any]:
        """Threads count as multiprocessors. The limits that a CPU does not have are given as an A100's, since programs
        divide by them and choose their blocks by them."""
        instruction_set, threads = _core.describe_cpu()
        return {
            "name": f"CPU ({instruction_set})",
            "multiprocessor_count": threads,
            "max_shared_mem": 163 * 1024,
            "max_num_regs": 65536,
            "warpSize": 32,
            "sm_clock_rate": 0,
            "mem_clock_rate": 0,
            "mem_bus_width": 0,
        }

    def set_num_threads(self, count: int) -> None:
        """Run later launches on at most `count` threads; 0 restores the default."""
        if count < 0:
            raise ArgumentError(f"the number of threads cannot be {count}")
        _core.set_cpu_threads(count)


class CudaDriver(_Driver):
    @staticmethod
    def is_active() -> bool:
        return _gpu.torch_has_gpu() or isinstance(driver.default, CudaDriver) or isinstance(driver._chosen, CudaDriver)

    def _device(self) -> int:
        _gpu.follow_torch()
        return _gpu.current_device()

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.get_device_properties(self._device())["arch"], 32)

    def get_current_device(self) -> int:
        return self._device()

    def set_current_device(self, device: int) -> None:
        if torch := _gpu.torch_on_gpu():
            torch.cuda.set_device(device)
        _core.set_gpu(device)

    def get_current_stream(self, device: int | None = None) -> int:
        return _gpu.current_stream(self._index(device))

    def get_device_capability(self, device: int | None = None) -> tuple[int, int]:
        return divmod(self.get_device_properties(device)["arch"], 10)

    def get_active_torch_device(self) -> Any:
        return importlib.import_module("torch").device("cuda", self._device())

    def get_device_properties(self, device: int | None = None) -> dict[str, Any]:
        return _core.describe_gpu(self._index(device))

    def _index(self, device: Any) -> int:
        index = getattr(device, "index", device)  # of a torch.device
        return self._device() if index is None else index


class _DriverChoice:
    def __init__(self) -> None:
        self._chosen: CpuDriver | CudaDriver | None = None

    @functools.cached_property
    def default(self) -> CpuDriver | CudaDriver:
        """A real GPU's driver if there is one, and otherwise the CPU's."""
        is_emulating = os.environ.get("TILEWRIGHT_TEST_HOST_AS_CUDA") == "1"
        return CudaDriver() if is_emulating or _gpu.torch_has_gpu() or self.get_active_gpus() else CpuDriver()

    @property
    def active(self) -> CpuDriver | CudaDriver:
        return self._chosen or self.default

    def set_active(self, chosen: CpuDriver | CudaDriver | None) -> None:
        self._chosen = chosen

    def reset_active(self) -> None:
        self.set_active(None)

    def set_active_to_cpu(self) -> None:
        self.set_active(CpuDriver())

    def set_active_to_gpu(self) -> None:
        _core.gpu_count()  # raises if there is no driver
        self.set_active(CudaDriver())

    def get_active_gpus(self) -> list[str]:
        """The kinds of real GPU that can be used here: ["nvidia"], or none."""
        try:
            return ["nvidia"] if not _gpu.is_substitute() and _core.gpu_count() else []
        except ToolchainError:
            return []


driver = _DriverChoice()
_core.set_host_as_cuda(os.environ.get("TILEWRIGHT_TEST_HOST_AS_CUDA") == "1")
