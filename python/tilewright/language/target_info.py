"""What a kernel is being compiled for. The answers are compile-time constants."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

from tilewright._frontend.context import active


class _Target(NamedTuple):
    backend: str
    arch: int
    warp_size: int


def current_target() -> Any:
    """Inside a kernel, its own target; outside, the default one. It has `backend`, `arch` and `warp_size`."""
    compilation = active.get()
    if compilation is None:
        return importlib.import_module("tilewright.runtime").driver.active.get_current_target()
    options = compilation.options
    return _Target(options.backend, options.arch, 32 if options.backend == "cuda" else 0)


def is_cuda() -> bool:
    """Whether the target is an NVIDIA GPU."""
    return bool(current_target().backend == "cuda")


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Whether the target is an NVIDIA GPU of at least this compute capability."""
    return is_cuda() and current_target().arch >= major * 10 + minor


def is_hip() -> bool:
    """False, since Tilewright has no back end for AMD GPUs."""
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip
