"""The annotations of parameters, and how a call's arguments are checked against them."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilewright._frontend import dtypes
from tilewright._frontend.dtypes import dtype

from ._diagnostics import Place


def spell(element: dtype) -> str:
    return "BOOL" if element.is_bool() else element.name.upper()


def describe(shape: Sequence[int | None], element: dtype) -> str:
    return f"{spell(element)}{list(shape)}"


def require_element(given: Any) -> dtype:
    if type(given) is not dtype or given.is_void():
        raise TypeError(f"expected a dtype such as pl.FP32, but got {given!r}")
    return given


def require_shape(given: Any, may_be_open: bool = False) -> tuple[Any, ...]:
    if not isinstance(given, list | tuple) or not given:
        raise TypeError(f"a shape is a list of one or more integers, such as [8, 16], not {given!r}")
    shape = tuple(None if extent is None and may_be_open else operator.index(extent) for extent in given)
    if any(extent is not None and extent < 1 for extent in shape):
        raise ValueError(f"the extents of a shape must be positive, not {list(shape)}")
    return shape


@dataclasses.dataclass(frozen=True)
class Tensor:
    """`Tensor[[rows, columns], dtype]`: memory that the function reads. An extent of None matches any."""

    shape: tuple[int | None, ...] | None = None
    element: dtype | None = None
    is_out: bool = False

    def __class_getitem__(cls, item: Any) -> Tensor:
        if not isinstance(item, tuple) or len(item) != 2:
            raise TypeError("write a tensor's type as pl.Tensor[[rows, columns], pl.FP32]")
        return cls(require_shape(item[0], may_be_open=True), require_element(item[1]))

    def check(self, shape: tuple[int | None, ...], element: dtype) -> None:
        if self.shape is None or self.element is None:
            return
        fits = len(shape) == len(self.shape) and all(a in (None, b) for a, b in zip(self.shape, shape, strict=True))
        if not fits or element != self.element:
            wrong = "dtype" if fits else "shape"
            advice = "; give each rank its own slice, as in x[r]" if not fits and shape[1:] == self.shape else ""
            raise TypeError(
                f"has the wrong {wrong}: it is declared as {describe(self.shape, self.element)}, but is given "
                f"{describe(shape, element)}{advice}"
            )


class Out:
    """`Out[Tensor[...]]`: a tensor that the function may also write. What it does not write stays as it was."""

    def __class_getitem__(cls, item: Any) -> Tensor:
        item = Tensor() if item is Tensor else item
        if not isinstance(item, Tensor):
            raise TypeError("write an output's type as pl.Out[pl.Tensor[[rows, columns], pl.FP32]]")
        return dataclasses.replace(item, is_out=True)


@dataclasses.dataclass(frozen=True)
class Scalar:
    """`Scalar[dtype]`: one number, which may change from call to call with no recompiling."""

    element: dtype

    def __class_getitem__(cls, item: Any) -> Scalar:
        return cls(require_element(item))

    @classmethod
    def of(cls, number: float) -> Scalar:
        return cls({bool: dtypes.int1, int: dtypes.int32, float: dtypes.float32}[type(number)])

    def convert(self, number: float) -> float:
        element = self.element
        if element.is_floating():
            return float(number)
        if isinstance(number, float) or not element.get_int_min_value() <= number <= element.get_int_max_value():
            raise TypeError(f"has the wrong dtype: it is declared as {spell(element)}, which cannot hold {number!r}")
        return number


def as_number(value: Any) -> float | None:
    """`value` as a Python number, if it is one of Python's or NumPy's."""
    if isinstance(value, bool) or type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return None


def place_of(function: Callable[..., Any]) -> Place:
    return Place(function.__code__.co_filename, function.__code__.co_firstlineno)


def declared_types(function: Callable[..., Any], scope: dict[str, Any]) -> dict[str, Tensor | Scalar | None]:
    """Each parameter's annotation. One that was left as text is read in `scope`, where the function was defined."""
    declared: dict[str, Tensor | Scalar | None] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        meaning = None if parameter.annotation is parameter.empty else parameter.annotation
        if isinstance(meaning, str):
            try:
                meaning = eval(meaning, function.__globals__, scope)
            except Exception as error:
                raise place_of(function).error(f"the annotation of '{name}' cannot be read: {error}") from None
        meaning = Tensor() if meaning is Tensor else meaning
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) or name in (
            "device",
            "blocks",
            "config",
        ):
            raise place_of(function).error(f"a pl function cannot have the parameter '{parameter}'; rename or drop it")
        if not (meaning is None or isinstance(meaning, Tensor | Scalar)):
            raise place_of(function).error(
                f"annotate '{name}' as pl.Tensor[shape, dtype], pl.Out[pl.Tensor[...]] or pl.Scalar[dtype]"
            )
        declared[name] = meaning
    return declared
