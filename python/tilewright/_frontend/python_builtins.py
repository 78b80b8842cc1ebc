"""Python's builtins, as they behave inside a kernel."""

from __future__ import annotations

import builtins
import functools
import types
from collections.abc import Callable
from typing import Any

from .context import current
from .conversions import as_mask, to_tensor
from .dtypes import float32, int32
from .iterators import RunTimeRange
from .printing import format_string, format_value, python_print
from .values import constexpr, is_run_time, tensor, type_of, unwrap

_MISSING = object()
# What a constant number may do beyond Python's own methods: anything that a scalar tensor can.
_NUMBERS = (int, float)


def extremum(name: str, *operands: Any) -> tensor:
    """The builder's `min` or `max` of two values, or a variant that lets a NaN win."""
    return current().builder.elementwise(name, *map(to_tensor, operands))


def _extreme(name: str) -> Callable[..., Any]:
    def extreme(*args: Any, propagate_nan: Any = None, **kwargs: Any) -> Any:
        values = args[0] if len(args) == 1 and isinstance(args[0], tuple) else args
        if not is_run_time(values):
            return getattr(builtins, name)(*args, **kwargs)
        if len(values) < 2 and values is args:
            raise TypeError(f"{name}() compares two or more values; use tl.{name} to reduce a tile")
        operation = f"{name}_nan" if getattr(propagate_nan, "name", "") == "ALL" else name
        return functools.reduce(functools.partial(extremum, operation), values)

    return extreme


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """In debug mode, stop the kernel if `cond` is false anywhere that `mask` is true."""
    compilation = current()
    if compilation.debug:
        holds = as_mask(cond if isinstance(cond, tensor) else bool(cond))
        compilation.builder.check(holds if mask is None else holds | ~as_mask(mask), str(msg))


def get_attribute(value: Any, name: str, default: Any = _MISSING) -> Any:
    if type(value) is str and name == "format":
        return functools.partial(format_string, value)
    try:
        return unwrap(getattr(value, name))
    except AttributeError:
        if not isinstance(value, tensor | types.ModuleType):
            # Triton wraps constants and tuples in objects that have these attributes.
            if name == "value" or (name == "values" and isinstance(value, tuple)):
                return value
            if name == "type":
                return type_of(value)
            if isinstance(value, _NUMBERS) and hasattr(tensor, name) and default is _MISSING:
                return getattr(to_tensor(value), name)
        if default is _MISSING:
            raise
        return default


def _has_attribute(value: Any, name: str) -> bool:
    return get_attribute(value, name, _has_attribute) is not _has_attribute


def _is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(value, kind) for kind in kinds)
    if kinds is constexpr:
        return not isinstance(value, tuple) and not is_run_time(value)
    return isinstance(value, tuple if kinds is list else kinds)


def length(value: Any) -> int:
    if not isinstance(value, tensor):
        return len(value)
    if not value.shape:
        raise TypeError("a scalar has no length")
    return value.shape[0]


def _convert(kind: type, apply: Callable[[tensor], Any]) -> Callable[..., Any]:
    return lambda *args: apply(args[0]) if args and isinstance(args[0], tensor) else kind(*args)


# By the builtin itself rather than by its name, so that `isinstance(x, int)` sees the class.
REPLACEMENTS: dict[Any, Any] = {
    range: RunTimeRange,
    len: length,
    min: _extreme("min"),
    max: _extreme("max"),
    print: python_print,
    getattr: get_attribute,
    hasattr: _has_attribute,
    isinstance: _is_instance,
    str: _convert(str, format_value),
    bool: _convert(bool, as_mask),
    int: _convert(int, lambda x: x if x.dtype.is_int() and not x.dtype.is_bool() else x.to(int32)),
    float: _convert(float, lambda x: x if x.dtype.is_floating() else x.to(float32)),
}
