"""Tilewright: a tile-kernel compiler and runtime that runs Triton programs on CPUs and NVIDIA GPUs."""

from __future__ import annotations

from typing import Any

from tilewright import compiler, errors, knobs, language, runtime, testing, tools
from tilewright._frontend import ConstexprFunction
from tilewright.compiler import compile
from tilewright.errors import CompilationError, InterpreterError, OutOfResources, TilewrightError, TritonError
from tilewright.language.core import aggregate, must_use_result
from tilewright.runtime import (
    AsyncCompileMode,
    Config,
    FutureKernel,
    JITFunction,
    KernelInterface,
    MockTensor,
    TensorWrapper,
    autotune,
    heuristics,
    reinterpret,
    set_allocator,
)
from tilewright.runtime.jit import jit

__version__ = "0.1.0"

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "Config",
    "FutureKernel",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TilewrightError",
    "TritonError",
    "aggregate",
    "autotune",
    "cdiv",
    "compile",
    "compiler",
    "constexpr_function",
    "errors",
    "heuristics",
    "install",
    "jit",
    "knobs",
    "language",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]

constexpr_function = ConstexprFunction


def cdiv(x: Any, y: Any) -> Any:
    """`x / y`, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: Any) -> int:
    """The smallest power of two that is at least `n`; 0 for 0."""
    return 1 << (n.__index__() - 1).bit_length() if n > 0 else 0


def install(device: str | None = None) -> None:
    """Make `import triton` give Tilewright, in this process and in the Python processes that it starts.

    `device` is where the program's "cuda" goes: "cpu", "cuda", or None for the GPU if there is one.
    """
    from tilewright import compat

    compat.install(device)
