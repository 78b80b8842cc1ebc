"""Kernels that a program registers for "CUDA" run on the absent GPU's tensors.

Those tensors have the CPU's dispatch keys, so such a kernel is registered for the CPU too, behind a router that leaves
host tensors to the kernel that was there.
"""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch

from tilewright.compat._torch import tensors

Kernel = Callable[..., Any]
# For each library, by the operator's name and the CPU's key: the kernel for CUDA, which takes a key set first.
_for_cuda: weakref.WeakKeyDictionary[Any, dict[tuple[str, str], Kernel]] = weakref.WeakKeyDictionary()


def existing_kernel(name: str, key: str) -> Kernel | None:
    """It takes a key set first. None if there is none, or this PyTorch, before 2.9, cannot give it."""
    try:
        kernel = torch.library.get_kernel(name, key)
    except (AttributeError, RuntimeError):
        return None
    packet, _, overload = name.partition(".")
    schema = torch._C._get_schema(packet, overload)
    takes_tensor = [argument.type == torch.TensorType.get() for argument in schema.arguments]

    def call(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """A kernel in Python is given the 2 of `x + 2` as a number, where one in C++ must have a tensor."""
        given = list(arguments)
        for index, (value, is_tensor) in enumerate(zip(arguments, takes_tensor, strict=False)):
            if is_tensor and isinstance(value, int | float | complex):
                model = next((each for each in arguments if isinstance(each, torch.Tensor)), value)
                given[index] = torch.tensor(value, dtype=torch.result_type(model, value))
        return kernel.call_boxed(keys, *given, **keywords)

    return call


def override(library: Any, name: str, key: str, kernel: Kernel) -> None:
    """Until the library is destroyed, and unknown to PyTorch's check for a second kernel from Python."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        library.m.impl(name, key, kernel, True)


def _route(library: Any, name: str, key: str, for_cuda: Kernel) -> None:
    for_host = existing_kernel(name, key)

    def router(keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if tensors.thread.is_on_host or not tensors.has_gpu_tensors:
            if for_host:
                return for_host(keys, *arguments, **keywords)
        elif keywords.get("device") == tensors.CPU:
            keywords["device"] = tensors.shown_device
        return for_cuda(keys, *arguments, **keywords)

    override(library, name, key, router)


def _full_name(library: Any, operator: Any) -> str:
    name = operator if isinstance(operator, str) else operator.name()
    return name if "::" in name else f"{library.ns}::{name}"


def run_cuda_kernels() -> None:
    register = torch.library.Library.impl

    @functools.wraps(register)
    def impl(self: Any, op_name: Any, fn: Kernel, dispatch_key: str = "", **options: Any) -> None:
        key, name = dispatch_key or self.dispatch_key, _full_name(self, op_name)
        routed = [(each, known[name, key]) for each, known in _for_cuda.items() if each.m and (name, key) in known]
        with warnings.catch_warnings():
            if routed:
                warnings.simplefilter("ignore")  # that it overrides the router
            register(self, op_name, fn, dispatch_key, **options)
        for library, kernel in routed:
            _route(library, name, key, kernel)
        if key.endswith("CUDA") and fn is not torch.library.fallthrough_kernel:
            cpu_key = key.replace("CUDA", "CPU")
            kernel = fn if options.get("with_keyset") else lambda keys, /, *given, **named: fn(*given, **named)
            _for_cuda.setdefault(self, {})[name, cpu_key] = kernel
            _route(self, name, cpu_key, kernel)

    torch.library.Library.impl = impl
