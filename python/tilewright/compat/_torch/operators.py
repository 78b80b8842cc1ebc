"""Operators that PyTorch has only for CUDA, or computes less exactly on the CPU than a program for CUDA expects."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from tilewright.compat._torch.pretence import replace_function

_library = torch.library.Library("aten", "IMPL")  # its operators last as long as it does


def _widened(product: Callable[..., Any]) -> Callable[..., Any]:
    def widened(*arguments: Any, **keywords: Any) -> Any:
        *tensors, out_dtype = arguments
        return product(*(tensor.to(out_dtype) for tensor in tensors), **keywords)

    return widened


def _add_widening_products() -> None:
    """As in `torch.mm(a, b, out_dtype=torch.float32)` on half-precision factors."""
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        for overload in {"dtype", "dtype_out"}.intersection(getattr(torch.ops.aten, name).overloads()):
            if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}.{overload}", "CPU"):
                _library.impl(f"{name}.{overload}", _widened(getattr(torch, name)), "CPU")


def _widen_layer_norm() -> None:
    """The CPU's sums half-precision gradients in half precision. Programs check their kernels against this operator."""
    normalise = torch.layer_norm

    def wide(value: Any) -> Any:
        return value.float() if isinstance(value, torch.Tensor) else value

    @functools.wraps(normalise)
    def layer_norm(input: Any, *arguments: Any, **keywords: Any) -> Any:
        if input.dtype not in (torch.float16, torch.bfloat16) or not torch.is_grad_enabled():
            return normalise(input, *arguments, **keywords)
        keywords = {name: wide(value) for name, value in keywords.items()}
        return normalise(wide(input), *map(wide, arguments), **keywords).to(input.dtype)

    replace_function(torch, "layer_norm", layer_norm)


def _count_integers() -> None:
    """The CPU's `histc` takes only floats."""
    count = torch.histc

    @functools.wraps(count)
    def histc(input: Any, *arguments: Any, **keywords: Any) -> Any:
        if input.is_floating_point() or "out" in keywords:
            return count(input, *arguments, **keywords)
        return count(input.double(), *arguments, **keywords).to(input.dtype)

    replace_function(torch, "histc", histc)


def _through_float32(product: Callable[..., Any], slow_types: set[Any]) -> Callable[..., Any]:
    @functools.wraps(product)
    def widened(*factors: Any, **keywords: Any) -> Any:
        if len(factors) == 2 and not keywords and type(factors[0]) is type(factors[1]) is torch.Tensor:
            left, right = factors
            is_slow = left.dtype in slow_types and right.dtype == left.dtype and not torch.is_autocast_enabled("cpu")
            if is_slow and min(left.numel(), right.numel()) >= 1 << 14:
                return product(left.float(), right.float()).to(left.dtype)
        return product(*factors, **keywords)

    return widened


def _hasten_half_products() -> None:
    """On a CPU with no instructions for them, PyTorch multiplies halves in a plain loop, which can take hours."""
    probes = {torch.float16: "_is_mkldnn_fp16_supported", torch.bfloat16: "_is_mkldnn_bf16_supported"}
    slow_types = {dtype for dtype, probe in probes.items() if not getattr(torch.ops.mkldnn, probe, bool)()}
    if slow_types:
        for name in ("matmul", "mm", "bmm"):
            replace_function(torch, name, _through_float32(getattr(torch, name), slow_types))
        for name in ("matmul", "__matmul__"):
            setattr(torch.Tensor, name, _through_float32(getattr(torch.Tensor, name), slow_types))


def match_cuda() -> None:
    _add_widening_products()
    _widen_layer_norm()
    _count_integers()
    _hasten_half_products()
