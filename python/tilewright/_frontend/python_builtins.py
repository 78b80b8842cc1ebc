"""Python's builtins, as they behave inside a kernel."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
import types
from collections.abc import Callable, Iterable
from typing import Any

from .context import current
from .conversions import as_mask, to_tensor
from .dtypes import float32, int32
from .iterators import RunTimeRange
from .logic import combine, truth
from .printing import format_string, format_value, join, python_print
from .structure import select
from .values import constexpr, is_run_time, tensor, type_of, unwrap

_MISSING = object()
# What a constant number may do beyond Python's own methods: anything that a scalar tensor can.
_NUMBERS = (int, float)


def extremum(name: str, *operands: Any) -> tensor:
    """The builder's `min` or `max` of two values, or a variant that lets a NaN win."""
    return current().builder.elementwise(name, *map(to_tensor, operands))


def _extreme(name: str) -> Callable[..., Any]:
    beats = operator.lt if name == "min" else operator.gt

    def better(best: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Any, Any]:
        """Of two values with their keys, the first wins a tie."""
        return select(to_tensor(beats(other[1], best[1])), other, best)

    def extreme(*args: Any, key: Any = None, default: Any = _MISSING, propagate_nan: Any = None) -> Any:
        if len(args) == 1 and isinstance(args[0], tensor):
            raise TypeError(f"{name}() compares two or more values; use tl.{name} to reduce a tile")
        values = tuple(args[0]) if len(args) == 1 else args
        if not values and default is not _MISSING:
            return default
        keys = values if key is None else tuple(map(key, values))
        if not is_run_time(keys):
            return getattr(builtins, name)(zip(values, keys, strict=True), key=operator.itemgetter(1))[0]
        if key is not None:
            return functools.reduce(better, zip(values, keys, strict=True))[0]
        operation = f"{name}_nan" if getattr(propagate_nan, "name", "") == "ALL" else name
        return functools.reduce(functools.partial(extremum, operation), values)

    extreme.__qualname__ = name  # for Python's own messages about arguments
    return extreme


def _truth_of_items(items: Iterable[Any], is_any: bool) -> Any:
    return truth(combine(itertools.chain([not is_any], items), is_or=is_any, only_truth=True, locate=lambda: None))


def _divide(dividend: Any, divisor: Any) -> Any:
    return (dividend // divisor, dividend % divisor) if is_run_time((dividend, divisor)) else divmod(dividend, divisor)


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """In debug mode, stop the kernel if `cond` is false anywhere that `mask` is true."""
    compilation = current()
    if compilation.debug:
        holds = as_mask(cond if isinstance(cond, tensor) else bool(cond))
        compilation.builder.check(holds if mask is None else holds | ~as_mask(mask), str(msg))


def get_attribute(value: Any, name: str, default: Any = _MISSING) -> Any:
    if type(value) is str and name in ("format", "join"):
        return functools.partial(format_string if name == "format" else join, value)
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
    any: functools.partial(_truth_of_items, is_any=True),
    all: functools.partial(_truth_of_items, is_any=False),
    divmod: _divide,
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
