"""Helion asks here how small a `dot` may be."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilewright.compat._triton.backends.compiler import BaseBackend as CUDABackend
from tilewright.runtime import GPUTarget

__all__ = ["CUDABackend", "min_dot_size"]


def min_dot_size(target: GPUTarget) -> Callable[[Any, Any], tuple[int, int, int]]:
    """The least M, N and K for two types of factor. Any size runs, but a K below one instruction's is only padded."""
    return lambda left, right: (1, 1, 32 if left.scalar.primitive_bitwidth == 8 else 16)
