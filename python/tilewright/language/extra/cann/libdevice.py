"""The vendor's mathematics library: CUDA's, with a few more functions and a few that give another type."""

from __future__ import annotations

from typing import Any

from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import float32, int1
from tilewright._frontend.values import tensor

from ... import math as _math
from ..._elementwise import cast as _cast
from ..._elementwise import where as _where
from .. import libdevice as _cuda
from ._tiles import flip

_SHARED = {name: getattr(_cuda, name) for name in _cuda.__all__}
_SHARED |= {name: getattr(_math, name) for name in ("fdiv", "umulhi")}
globals().update(_SHARED)
atan2, finitef, isfinited = _SHARED["atan2"], _SHARED["finitef"], _SHARED["isfinited"]

__all__ = ["flip", "gamma", "reciprocal", "relu"]
__all__ += _SHARED


def _like(result: tensor, x: Any) -> tensor:
    given = to_tensor(x).dtype
    return _cast(result, given if given.is_floating() else float32)


def reciprocal(x: Any) -> tensor:
    """`1 / x`, correctly rounded."""
    return _SHARED["rcp_rn"](x)


def relu(x: Any) -> tensor:
    """`x`, or zero where it is negative."""
    return _where(x < 0, 0, x)


def gamma(x: Any) -> tensor:
    """C's `tgamma`, but infinite at the negative integers."""
    x = _like(to_tensor(x), x)
    return _where((x < 0) & (x == _math.floor(x)), float("inf"), _SHARED["tgamma"](x))


def signbit(x: Any) -> tensor:
    """Whether the sign bit is set, as a mask."""
    return _cast(_SHARED["signbit"](x), int1)


def ilogb(x: Any) -> tensor:
    """The exponent, as a float."""
    return _SHARED["logb"](x)


def nextafter(x: Any, y: Any) -> tensor:
    """The next number from `x` towards `y`, in their own format."""
    x = to_tensor(x)
    if not x.dtype.is_floating() or x.dtype.primitive_bitwidth != 16:
        return _SHARED["nextafter"](x, y)
    y, bits = _cast(y, x.dtype), _cuda._bits(x)
    stepped = _where((y > x) == (x > 0), bits + 1, bits - 1)
    smallest = _cuda._bits(y) & bits.dtype.get_int_min_value() | 1
    result = _cast(_where(x == 0, smallest, stepped), x.dtype, bitcast=True)
    return _where((x != x) | (y != y), float("nan"), _where(x == y, y, result))
