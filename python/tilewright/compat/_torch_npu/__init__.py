"""What `import torch_npu` gives. Importing it makes "npu" a device; see _torch/npu.py."""

from __future__ import annotations

from typing import Any

import torch

from tilewright.compat._torch import npu as _device
from tilewright.compat._torch import npu_module as npu

from . import profiler
from ._operators import (
    npu_add_rms_norm,
    npu_fast_gelu,
    npu_fusion_attention,
    npu_geglu,
    npu_gelu,
    npu_gemma_rms_norm,
    npu_rms_norm,
    npu_rotary_mul,
    npu_silu,
    npu_swiglu,
)

__all__ = [
    "npu",
    "npu_add_rms_norm",
    "npu_fast_gelu",
    "npu_fusion_attention",
    "npu_geglu",
    "npu_gelu",
    "npu_gemma_rms_norm",
    "npu_rms_norm",
    "npu_rotary_mul",
    "npu_silu",
    "npu_swiglu",
    "profiler",
]
__version__ = torch.__version__.partition("+")[0]

_device.ask()


def __getattr__(name: str) -> Any:
    raise AttributeError(f"module 'torch_npu' has no attribute {name!r}: Tilewright is standing in for it")
