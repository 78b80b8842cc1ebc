"""`triton._C.libtriton`: the little of Triton's extension that programs use."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from tilewright.errors import ArgumentError


class CublasLt:
    """The library product that programs check and time their kernels against. PyTorch calls cuBLAS for it."""

    def __init__(self, workspace: Any) -> None:
        """PyTorch has a workspace of its own."""

    def matmul(self, a: Any, b: Any, c: Any) -> None:
        """`c = a @ b.T`. As in Triton, each matrix is taken to be contiguous, whatever its strides."""
        import torch

        if (a.ndim, b.ndim) != (2, 2) or a.shape[1] != b.shape[1] or c.shape != (a.shape[0], b.shape[0]):
            shapes = ", ".join(str(list(each.shape)) for each in (a, b, c))
            raise ArgumentError(f"CublasLt.matmul takes shapes [M, K], [N, K] and [M, N], not {shapes}")
        if not a.dtype == b.dtype == c.dtype:
            raise ArgumentError(f"CublasLt.matmul takes one type, not {a.dtype}, {b.dtype} and {c.dtype}")
        a, b, c = (each.as_strided(each.shape, (each.shape[1], 1)) for each in (a, b, c))
        if a.dtype == torch.float8_e4m3fn:
            one = a.new_ones((), dtype=torch.float32)
            torch._scaled_mm(a, b.T, one, one, out_dtype=c.dtype, out=c)
        else:
            torch.mm(a, b.T, out=c)


ir = SimpleNamespace(context=object, load_dialects=lambda context: None)  # PyTorch passes one to `ASTSource.make_ir`
nvidia = SimpleNamespace(cublas=SimpleNamespace(CublasLt=CublasLt))
amd = SimpleNamespace()  # imported beside `nvidia` by programs that serve both
