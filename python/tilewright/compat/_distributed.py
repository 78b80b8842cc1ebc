"""Stand in for Triton-distributed's language and runtime, and load the rest of it from the user's own copy.

Its kernels, layers and utilities are ordinary Python over that layer. With no copy on the path, a few of them are
supplied here, which is enough for its first tutorials.
"""

from __future__ import annotations

import builtins
import functools
import importlib
import importlib.abc
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType, SimpleNamespace
from typing import Any

from tilewright.compat import _imports

_OURS, _LANGUAGE = "tilewright.compat._triton_dist", "tilewright.dist.language"
_LAYER = {
    "triton_dist": _OURS,
    "triton_dist.language": _LANGUAGE,
    "triton_dist.language.core": _LANGUAGE,
    "triton_dist.language.simt_ops": _LANGUAGE,
    "triton_dist.language.extra": f"{_LANGUAGE}.extra",
    "triton_dist.language.extra.libshmem_device": f"{_LANGUAGE}.extra.libshmem_device",
    "triton_dist.language.extra.language_extra": f"{_LANGUAGE}.extra.language_extra",
    "triton_dist.language.extra.ascend": f"{_OURS}.ascend",
    "triton_dist.language.extra.ascend.algorithm": f"{_OURS}.ascend.algorithm",
    "triton_dist.language.extra.cuda": f"{_OURS}.cuda",
    "triton_dist.language.extra.cuda.language_extra": f"{_OURS}.cuda.language_extra",
    "triton_dist.language.extra.cuda.libnvshmem_device": f"{_LANGUAGE}.extra.libshmem_device",
    "triton_dist.language.extra.cuda.tma_language": f"{_OURS}.absent",
    "triton_dist.language.smem_ops": f"{_OURS}.absent",
    "triton_dist.language.tma": f"{_OURS}.absent",
    "triton_dist.tools.compile_aot": f"{_OURS}.compile_aot",
}
_WITHOUT_A_COPY = {
    **{f"triton_dist.{name}": f"{_OURS}.{name}" for name in ("utils", "profiler_utils", "kernels", "kernels.nvidia")},
    "triton_dist.kernels.common_ops": f"{_OURS}.kernels.common_ops",
    "triton_dist.kernels.nvidia.common_ops": f"{_OURS}.kernels.common_ops",
    "triton_dist.kernels.nvidia.reduce_scatter": f"{_OURS}.kernels.nvidia.reduce_scatter",
}
_NVSHMEM = {
    "nvshmem": "tilewright.compat._nvshmem",
    "nvshmem.core": "tilewright.compat._nvshmem.core",
    "nvshmem.bindings": "tilewright.compat._nvshmem.bindings",
    "nvshmem.bindings.nvshmem": "tilewright.compat._nvshmem.bindings",
}
# Its kernels set aside dozens of multiprocessors to communicate, and compute on the rest. They choose how many from
# the memory's bandwidth. These are an A100's numbers.
_MULTIPROCESSORS, _MEMORY_GBPS = 108, 2039


def _is_on_gpu() -> bool:
    return bool(importlib.import_module(f"{_OURS}._driver").is_on_gpu())


def _import_for_utils(name: str, *arguments: Any, **keywords: Any) -> Any:
    """Its `utils` takes the machine for NVIDIA's if there is an nvidia-smi, and then imports NVIDIA's packages."""
    if name == "shutil":
        return SimpleNamespace(**{**vars(shutil), "which": lambda tool: tool if tool == "nvidia-smi" else None})
    if name == "cuda.core":
        return SimpleNamespace(Device=int)
    if name == "cuda.bindings" and not _is_on_gpu():
        ours = importlib.import_module(f"{_OURS}._driver")
        return SimpleNamespace(driver=ours.cuda, runtime=ours.cudart)
    return builtins.__import__(name, *arguments, **keywords)


def _adapt_utils(theirs: Any) -> None:
    """Replace what starts NCCL, or looks inside an installation of NVSHMEM."""
    ours = importlib.import_module(f"{_OURS}.utils")

    @functools.wraps(theirs.initialize_distributed)
    def initialize_distributed(seed: int | None = None, initialize_shmem: bool = True) -> Any:
        group = ours.initialize_distributed(seed)
        theirs.init_seed(group.rank() if seed is None else seed)
        theirs._TRITON_DIST_LOCAL_WORLD_SIZE = int(os.environ["LOCAL_WORLD_SIZE"])
        theirs._TRITON_DIST_WORLD = group if initialize_shmem else None
        return group

    version = f"tilewright {sys.modules['tilewright'].__version__}"
    theirs.initialize_distributed = initialize_distributed
    theirs.get_nvshmem_version = theirs.get_nvshmem_hash = theirs.triton_dist_key = lambda: version
    theirs.is_nvshmem_multimem_supported = theirs.has_nvshmemi_bc_built = lambda: False
    if not _is_on_gpu():
        from tilewright.compat._torch import device_module, pretence

        clock = {"clock_rate": lambda device=None: theirs.get_max_gpu_clock_rate_in_khz() // 1000}
        pretence.pretend_on_module(sys.modules["torch"].cuda, clock)
        device_module.least_multiprocessors = _MULTIPROCESSORS
        theirs.cuda_occupancy_max_activate_blocks_per_multiprocessor = lambda *arguments, **keywords: 1


def _adapt_common_ops(theirs: Any) -> None:
    """This one finds the driver's barrier through a special register."""
    from tilewright import _core
    from tilewright.dist.language._primitives import serve

    theirs.cooperative_barrier_on_this_grid = lambda: serve(_core.TW_SERVICE_GRID_BARRIER)


def _adapt_perf_model(theirs: Any) -> None:
    if not _is_on_gpu():
        theirs.get_dram_gbps = lambda device=None: _MEMORY_GBPS


_ADAPTATIONS: dict[str, Callable[[Any], None]] = {
    "triton_dist.utils": _adapt_utils,
    "triton_dist.kernels.nvidia.common_ops": _adapt_common_ops,
    "triton_dist.kernels.nvidia.gemm_perf_model": _adapt_perf_model,
}


class _AdaptingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        if self.name == "triton_dist.utils":
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import_for_utils}
        super().exec_module(module)
        _ADAPTATIONS[self.name](module)


class _Finder(importlib.abc.MetaPathFinder):
    """For the modules outside the layer."""

    def __init__(self) -> None:
        self._aliases = _imports.Unlisted(
            "triton_dist", {**_WITHOUT_A_COPY, "triton_dist.nv_utils": f"{_OURS}.nv_utils"}
        )

    @functools.cached_property
    def _folders(self) -> list[str]:
        copy = PathFinder.find_spec("triton_dist")
        return list(copy.submodule_search_locations or ()) if copy and copy.origin else []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith("triton_dist."):
            return None
        if not self._folders or (name == "triton_dist.nv_utils" and not _is_on_gpu()):
            spec = self._aliases.find_spec(name, path, target)
            if spec or name.startswith("triton_dist.language."):
                return spec
            message = f"No module named {name!r}: Tilewright loads that from a copy of Triton-distributed on the path"
            raise ModuleNotFoundError(message, name=name)
        spec = PathFinder.find_spec(name, self._folders if name.count(".") == 1 else path)
        if spec and spec.origin and name in _ADAPTATIONS:
            spec.loader = _AdaptingLoader(name, spec.origin)
        return spec


def stand_in() -> None:
    sys.meta_path.insert(0, _Finder())
    _imports.stand_in_if_asked("triton_dist", _LAYER)
    _imports.stand_in_if_asked("nvshmem", _NVSHMEM)
