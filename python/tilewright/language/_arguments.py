"""Checks on the compile-time arguments of the language's functions."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any, TypeVar

from tilewright._frontend.dtypes import dtype
from tilewright._frontend.suggestions import did_you_mean
from tilewright._frontend.values import unwrap

_T = TypeVar("_T")


def choose(what: str, given: Any, meanings: Mapping[Any, _T]) -> _T:
    if given not in meanings:
        choices = ", ".join(repr(choice) for choice in meanings if choice)
        raise ValueError(f"{what} must be one of {choices}, not {given!r}{did_you_mean(str(given), meanings)}")
    return meanings[given]


def require_dtype(given: Any) -> dtype:
    """The element type that `given` names."""
    given = unwrap(given)
    if not isinstance(given, dtype):
        raise TypeError(f"expected a type such as tl.float32, but got {given!r}")
    return given.scalar


def as_tuple(given: Any) -> tuple[Any, ...]:
    given = unwrap(given)
    return given if isinstance(given, tuple) else (given,)


def extents(given: Any) -> tuple[int, ...]:
    """Constant integers, given as one, as a sequence, or as the `*args` that hold either."""
    items = as_tuple(given)
    if len(items) == 1 and isinstance(items[0], tuple):
        items = items[0]
    return tuple(map(operator.index, items))


def normal_axis(axis: Any, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise ValueError(f"invalid axis {axis}: expected {-rank} <= axis < {rank}")
    return axis % rank


def normal_axes(axes: Any, rank: int) -> list[int]:
    """In rising order, from one axis, a sequence of them, or None for all."""
    normal = sorted(range(rank) if axes is None else (normal_axis(axis, rank) for axis in extents(axes)))
    if len(set(normal)) != len(normal):
        raise ValueError(f"the axes {axes} name one axis twice")
    return normal
