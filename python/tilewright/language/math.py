"""Elementwise mathematics. 16-bit floats are computed in float32 and keep their type."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.values import tensor

if TYPE_CHECKING:  # `__getattr__` finds it, since libdevice imports this module
    from .extra.libdevice import tanh

__all__ = [
    "abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2", "rsqrt", "sin", "sqrt",
    "sqrt_rn", "tanh", "umulhi",
]  # fmt: skip


def _unary(name: str, meaning: str) -> Callable[[Any], tensor]:
    def function(x: Any) -> tensor:
        return current().builder.elementwise(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return function


abs = _unary("abs", "The absolute value.")
ceil = _unary("ceil", "The least whole number that is not below `x`.")
floor = _unary("floor", "The greatest whole number that is not above `x`.")
erf = _unary("erf", "The error function.")
sin = _unary("sin", "The sine of an angle in radians.")
cos = _unary("cos", "The cosine of an angle in radians.")
exp = _unary("exp", "e to the power of `x`. On CUDA it is approximate in float32.")
exp2 = _unary("exp2", "2 to the power of `x`.")
log = _unary("log", "The natural logarithm.")
log2 = _unary("log2", "The logarithm to base 2.")
sqrt = _unary("sqrt", "The square root. On CUDA it is approximate in float32.")
sqrt_rn = _unary("sqrt_rn", "The square root, correctly rounded.")
rsqrt = _unary("rsqrt", "`1 / sqrt(x)`.")


def div_rn(x: Any, y: Any) -> tensor:
    """`x / y`, correctly rounded."""
    return current().builder.elementwise("div_rn", x, y)


def fdiv(x: Any, y: Any, ieee_rounding: bool = False) -> tensor:
    """`x / y`. With `ieee_rounding` it is correctly rounded."""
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


def __dir__() -> list[str]:
    return sorted({*globals(), *importlib.import_module("tilewright.language.extra.libdevice").__all__})
