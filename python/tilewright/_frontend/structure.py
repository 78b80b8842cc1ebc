"""Carry structured values, such as tuples and block pointers, through branches and loops.

Where two paths meet, `unify` makes a template of a variable: its structure and its common parts, with a `Slot` for
each part that only the running program knows. `parts_for` lists what one path puts in the slots, and `fill` builds
the variable again from the results of the `if` or the arguments of the loop.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .constants import is_same_constant
from .context import current
from .conversions import to_tensor
from .dtypes import int64
from .values import Composite, like, tensor, type_of


class Mismatch(Exception):
    """Two values cannot be one variable."""

    def __init__(self, first: Any, second: Any) -> None:
        self.first, self.second = _describe(first), _describe(second)
        super().__init__(f"{self.first} and {self.second}")


class Undefined:
    """What a name holds when its value depends on the path taken. Reading it is an error, for `reason`."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Slot:
    def __init__(self, type: Any) -> None:
        self.type = type


class _Node:
    def __init__(self, model: Any, parts: list[Any]) -> None:
        self.model = model
        self.parts = parts


# Stands for a value that is never read on this path. It fits any template.
ANYTHING: Any = object()


def _parts(value: Any) -> tuple[Any, ...] | None:
    if isinstance(value, tuple):
        return value
    return value._parts() if isinstance(value, Composite) else None


def slots_for(value: Any) -> Any:
    """The template with a slot for each tensor in `value`."""
    if type(value) is tensor:
        return Slot(value.type)
    parts = _parts(value)
    return value if parts is None else _Node(value, [slots_for(part) for part in parts])


def guess_for(value: Any) -> Any:
    """The template of a variable that a loop assigns, before the loop has been seen."""
    parts = _parts(value)
    if parts is None:
        return slots_for(value)
    moving = getattr(value, "_moving_parts", None)
    return _Node(value, [guess_for(p) if moving is None or at in moving else p for at, p in enumerate(parts)])


def widen(template: Any, before: Any, after: Any) -> Any:
    """`template` with a slot for each further part that differs between `before` and `after`."""
    common = unify(before, after)
    if type(template) is _Node and type(common) is _Node:
        triples = zip(template.parts, _parts(before) or (), _parts(after) or (), strict=True)
        return _Node(template.model, [widen(*triple) for triple in triples])
    return template if type(template) in (Slot, _Node) else common


def unify(first: Any, second: Any) -> Any:
    """The template that fits both. A tensor that they share needs no slot."""
    if first is ANYTHING or second is ANYTHING:
        return slots_for(second if first is ANYTHING else first)
    if first is second:
        return first
    parts, others = _parts(first), _parts(second)
    if parts is not None and others is not None:
        if len(parts) == len(others) and (type(first) is type(second) or isinstance(first, tuple)):
            return _Node(first, [unify(*pair) for pair in zip(parts, others, strict=True)])
    elif type(first) is tensor and type(second) is tensor:
        if first.type == second.type:
            is_same_number = first._folded is not None and repr(first._folded) == repr(second._folded)
            return first if is_same_number else Slot(first.type)
    elif type(first) is tensor or type(second) is tensor:
        value, number = (first, second) if type(first) is tensor else (second, first)
        if _fits(number, value.dtype):
            return Slot(value.type)
    elif type(first) is type(second) and is_same_constant(first, second):
        return first
    elif isinstance(first, int | float) and isinstance(second, int | float):
        return Slot(_common_type(first, second))
    raise Mismatch(first, second)


def _common_type(first: float, second: float) -> Any:
    for element in (to_tensor(first).dtype, to_tensor(second).dtype, int64):
        if _fits(first, element) and _fits(second, element):
            return element
    raise Mismatch(first, second)


def _fits(number: Any, element: Any) -> bool:
    if isinstance(number, int) and element.is_int():
        return element.get_int_min_value() <= number <= element.get_int_max_value()
    return isinstance(number, int | float) and element.is_floating()


def _describe(value: Any) -> str:
    return repr(value) if value is None or isinstance(value, int | float | str) else str(type_of(value))


def parts_for(template: Any, value: Any) -> Iterator[tuple[Any, Slot]]:
    """Each slot of the template, after the part of `value` that goes in it."""
    if type(template) is Slot:
        yield value, template
    elif type(template) is _Node:
        parts = _parts(value) or [ANYTHING] * len(template.parts)
        for inner, part in zip(template.parts, parts, strict=True):
            yield from parts_for(inner, part)


def realise(part: Any, slot: Slot) -> tensor:
    """`part` as a tensor of the slot's type, built at the current position."""
    if type(part) is tensor:
        return part
    builder = current().builder
    if slot.type.scalar.is_ptr():
        return builder.broadcast(builder.cast(builder.full(0, int64._layout), slot.type._layout), slot.type.shape)
    return builder.full(0 if part is ANYTHING else part, slot.type._layout)


def fill(template: Any, values: Iterator[tensor]) -> Any:
    if type(template) is Slot:
        value = next(values)
        if template.type.scalar.is_const():
            value._is_const = True
        return value
    if type(template) is _Node:
        return like(template.model, [fill(part, values) for part in template.parts])
    return template


def end_if(templates: list[Any], taken: list[Any], otherwise: list[Any]) -> list[Any]:
    """Close the open `if`. Each template gives a value, from `taken` or `otherwise` as the condition falls."""
    builder = current().builder
    # Variables that agree on both paths share a result, so that flags which must be equal are seen to be.
    positions: dict[tuple[int, int, Any], int] = {}
    rows: list[tuple[Any, Any, Slot]] = []
    order = []
    for template, first, second in zip(templates, taken, otherwise, strict=True):
        for (one, slot), (other, _) in zip(parts_for(template, first), parts_for(template, second), strict=True):
            order.append(positions.setdefault((id(one), id(other), slot.type), len(rows)))
            if order[-1] == len(rows):
                rows.append((one, other, slot))
    builder.enter_branch(True)
    from_taken = [realise(one, slot) for one, _, slot in rows]
    builder.enter_branch(False)
    results = builder.end_if(from_taken, [realise(other, slot) for _, other, slot in rows])
    values = (results[position] for position in order)
    return [fill(template, values) for template in templates]
