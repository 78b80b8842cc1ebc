"""When two constants are the same to a kernel. Python's `==` holds 1, 1.0 and True equal, and 0.0 and -0.0."""

from __future__ import annotations

import dataclasses
import numbers
from typing import Any

from .dtypes import dtype
from .values import constexpr


def key_of_constant(value: Any) -> Any:
    """A hashable object that is equal for two constants only if a kernel cannot tell them apart."""
    kind: Any = type(value)
    if isinstance(value, dtype):
        return dtype, value.name
    if isinstance(value, constexpr):
        return key_of_constant(value.value)
    if isinstance(value, tuple | list | frozenset | set):
        return kind, *map(key_of_constant, value)
    if isinstance(value, dict):
        return dict, *map(key_of_constant, value.items())
    if isinstance(value, numbers.Number):
        return kind, repr(value)
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        return kind, *(key_of_constant(getattr(value, field.name, None)) for field in dataclasses.fields(kind))
    if kind.__hash__ is None and hasattr(value, "__dict__"):
        return kind, key_of_constant(vars(value))
    if not isinstance(value, type) and hasattr(value, "__dlpack__"):
        raise TypeError("an array cannot be a tl.constexpr")
    return kind, value


def is_same_constant(first: Any, second: Any) -> bool:
    """False too where it cannot be told, as for two arrays."""
    try:
        return first is second or bool(key_of_constant(first) == key_of_constant(second))
    except (TypeError, ValueError, RecursionError):
        return False
