"""Lists that change, and items of a list or a tuple that are chosen at run time.

Branches and loops carry only what a variable holds, so a `List` is never changed in place. A change makes a new version
with the same identity, and puts that in every variable that held the old one.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .conversions import to_tensor
from .dtypes import int32
from .python_builtins import device_assert
from .structure import Mismatch, Undefined, select
from .values import List, like, parts_of, tensor

CHANGING_METHODS = frozenset(("append", "clear", "extend", "insert", "pop", "reverse"))


class _MayAlias(Exception):
    pass


def lists_in(values: Iterable[Any]) -> Iterator[List]:
    for value in values:
        if type(value) is List:
            yield value
        yield from lists_in(parts_of(value) or ())


def _updated(value: Any, version: List) -> Any:
    """`value` with `version` in the place of any other version of that list."""
    if type(value) is List:
        if value.identity is version.identity:
            return version
        if value.identity.may_be(version.identity):
            raise _MayAlias
    parts = parts_of(value) or ()
    updated = [part if type(part) is tensor else _updated(part, version) for part in parts]
    return value if all(new is old for new, old in zip(updated, parts, strict=True)) else like(value, updated)


def publish(version: List, variables: dict[str, Any]) -> list[str]:
    """Put a new version of a list in the variables that hold it, and give their names."""
    changed = []
    for name, value in variables.items():
        try:
            updated = value if type(value) is tensor else _updated(value, version)
        except _MayAlias:
            updated = Undefined(
                f"'{name}' holds a list that may have been changed through another name, depending on the path taken; "
                "copy one of the two with list(...)"
            )
        if updated is not value:
            variables[name] = updated
            changed.append(name)
    return changed


def from_the_end(index: tensor, extent: int) -> tensor:
    """A run-time index, counted from the end if it is negative."""
    if not index.dtype.is_int():
        raise TypeError(f"an index must be an integer, not {index.dtype}")
    builder = index._builder
    if index.dtype.primitive_bitwidth < 32:
        index = builder.cast(index, int32._layout)
    if index.dtype.is_int_signed():
        index = builder.elementwise("select", index < 0, index + extent, index)
    return index


def position_in(index: tensor, extent: int) -> tensor:
    """As `from_the_end`, and debug mode checks that it is in range."""
    index = from_the_end(index, extent)
    device_assert((index >= 0) & (index < extent), f"an index is out of range for {extent} elements")
    return index


def is_run_time_index(index: Any) -> bool:
    return type(index) is tensor and index._folded is None


def _selector(items: tuple[Any, ...], index: tensor) -> Callable[[int, Any, Any], Any]:
    if index.shape:
        raise TypeError(f"a list is indexed by a scalar, not by {index!r}")
    if not items:
        raise IndexError("the list is empty")
    position = position_in(index, len(items))

    def choose(at: int, chosen: Any, otherwise: Any) -> Any:
        try:
            return select(position == to_tensor(at), chosen, otherwise)
        except Mismatch as mismatch:
            raise TypeError(
                f"a list that is indexed at run time must hold values of one kind, not {mismatch}; "
                "use tl.static_range for a compile-time index"
            ) from None

    return choose


def item_at(items: tuple[Any, ...], index: tensor) -> Any:
    choose = _selector(items, index)
    return functools.reduce(lambda earlier, at: choose(at, items[at], earlier), range(1, len(items)), items[0])


def choices(value: Any, indices: Sequence[Any], condition: Any = True) -> Iterator[tuple[Any, Any]]:
    """Each item that `value[a][b]...` may be, after the condition under which it is that one."""
    if not indices:
        yield condition, value
    elif is_run_time_index(indices[0]):
        position = position_in(indices[0], len(value))
        for at, item in enumerate(value):
            yield from choices(item, indices[1:], (position == to_tensor(at)) & condition)
    else:
        yield from choices(value[indices[0]], indices[1:], condition)


def changed_if(condition: Any, changed: List, items: List) -> List:
    """The version of a list that is `changed` if the condition holds, and else still `items`."""
    if condition is True:
        return changed
    try:
        return select(condition, changed, items)
    except Mismatch as mismatch:
        raise TypeError(
            f"a list that is chosen at run time must keep its length and its kinds of value, but this makes {mismatch}"
        ) from None


def with_item(items: tuple[Any, ...], index: Any, value: Any) -> Any:
    """`items` after `items[index] = value`."""
    if is_run_time_index(index):
        choose = _selector(items, index)
        return like(items, [choose(at, value, item) for at, item in enumerate(items)])
    changed = list(items)
    changed[index] = value
    return like(items, changed)
