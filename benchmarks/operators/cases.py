"""What the groups share. A case returns two functions of no arguments: the kernel's, and PyTorch's."""

from collections.abc import Callable
from typing import Any

import torch

Sides = tuple[Callable[[], Any], Callable[[], Any]]


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(dtype)


def launcher(kernel: Any, grid: tuple[int, ...], shape: Any, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """Each call makes a new output, as PyTorch's does, which is the kernel's first argument."""
    make, dtype = kwargs.pop("make", torch.empty), kwargs.pop("dtype", torch.float32)

    def work() -> Any:
        out = make(shape, dtype=dtype, device="cuda")
        kernel[grid](out, *args, **kwargs)
        return out

    return work
