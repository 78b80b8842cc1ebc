"""Elementwise mathematics. 16-bit floats are computed in float32 and keep their type."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.values import tensor

__all__ = [
    "abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2", "rsqrt", "sin", "sqrt",
    "sqrt_rn", "umulhi",
]  # fmt: skip


def _unary(name: str) -> Callable[[Any], tensor]:
    def function(x: Any) -> tensor:
        return current().builder.elementwise(name, x)

    function.__name__ = function.__qualname__ = name
    return function


abs, ceil, floor, erf, sin, cos = map(_unary, ("abs", "ceil", "floor", "erf", "sin", "cos"))
exp, exp2, log, log2, sqrt, sqrt_rn, rsqrt = map(_unary, ("exp", "exp2", "log", "log2", "sqrt", "sqrt_rn", "rsqrt"))


def div_rn(x: Any, y: Any) -> tensor:
    """`x / y`, correctly rounded."""
    return current().builder.elementwise("div_rn", x, y)


def fdiv(x: Any, y: Any, ieee_rounding: bool = False) -> tensor:
    return current().builder.elementwise("div_rn" if ieee_rounding else "truediv", x, y)


def fma(x: Any, y: Any, z: Any) -> tensor:
    """`x * y + z`, rounded once."""
    return current().builder.elementwise("fma", x, y, z)


def umulhi(x: Any, y: Any) -> tensor:
    """The high half of the product of two 32-bit or 64-bit integers, taken as unsigned."""
    return current().builder.elementwise("mulhi", to_tensor(x), to_tensor(y))


def __getattr__(name: str) -> Any:
    # Triton 2 had all of libdevice here, and programs written for it are still about.
    library = importlib.import_module("tilewright.language.extra.libdevice")
    if name not in library.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(library, name)
