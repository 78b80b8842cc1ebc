"""What NumPy may do with a tensor.

NumPy would take a tile for one opaque element, so `np.cumsum(x)` and `np.transpose(x)` would give `x` back. That view
is right only for a scalar, and for an elementwise function, which calls the tensor's own operator or method.
"""

from __future__ import annotations

from typing import Any

from tilewright._frontend.values import tensor

_REFUSAL = "NumPy cannot compute on a tile"


def _as_one_element(value: tensor) -> Any:
    import numpy as np  # here, so that a program which has no use for NumPy does not wait for it

    element = np.empty((), object)
    element[()] = value
    return element


def to_array(value: tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    if value.shape:
        raise TypeError(_REFUSAL)
    return _as_one_element(value)


def apply_function(value: tensor, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Refusing in `to_array` alone would not do, since some functions catch its error."""
    if value.shape and function.__name__ != "shape":
        raise TypeError(_REFUSAL)
    return function.__wrapped__(*args, **kwargs)


def apply_ufunc(value: tensor, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
    if method != "__call__" or ufunc.signature:
        raise TypeError(_REFUSAL)
    return ufunc(*(_as_one_element(each) if isinstance(each, tensor) else each for each in operands), **options)
