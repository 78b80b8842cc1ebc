"""Carry values, and structures of them such as tuples and block pointers, through branches and loops.

Where two paths meet, a `Join` makes a template of a variable: its structure and its common parts, with a `Slot` for
each part that only the running program knows. `parts_for` lists what one path puts in the slots, and `fill` builds
the variable again from the results of the `if` or the arguments of the loop.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from typing import Any

from .constants import is_same_constant, key_of_constant
from .context import current
from .conversions import to_tensor
from .dtypes import block_type, dtype, int64, type_of_layout
from .values import Identity, List, like, parts_of, tensor, type_of

# Stands for a value that is never read on this path. It fits any template.
ANYTHING: Any = object()


class Mismatch(Exception):
    """Two values cannot be one variable."""

    def __init__(self, first: Any, second: Any, why: str = "") -> None:
        self.first, self.second = _describe(first), _describe(second)
        self.why = why and f"; {why}"
        self.is_resized = _is_resized(first, second)
        super().__init__(f"{self.first} and {self.second}{self.why}")


class Undefined:
    """What a name holds when its value depends on the path taken. Reading it is an error, for `reason`."""

    def __init__(self, reason: str, sample: Any = ANYTHING) -> None:
        self.reason = reason
        self.sample = sample  # its value on the path that assigns it, if only one does


class Slot:
    def __init__(self, type: Any) -> None:
        self.type = type


class _Node:
    def __init__(self, model: Any, parts: list[Any]) -> None:
        self.model = model
        self.parts = parts


def _describe(value: Any) -> str:
    if isinstance(value, tuple):
        return f"a {'list' if type(value) is List else 'tuple'} of length {len(value)}"
    return repr(value) if value is None or isinstance(value, int | float | str) else str(type_of(value))


def _is_resized(before: Any, after: Any) -> bool:
    """Whether one sequence has been made from the other by adding or removing items."""
    if not isinstance(before, tuple) or not isinstance(after, tuple) or len(before) == len(after):
        return False
    is_same_list = type(before) is List and type(after) is List and before.identity is after.identity
    return is_same_list or all(one is other for one, other in zip(before, after, strict=False))


def slots_for(value: Any) -> Any:
    """The template with a slot for each tensor in `value`."""
    if type(value) is tensor:
        return Slot(value.type)
    parts = parts_of(value)
    return value if parts is None else _Node(value, [slots_for(part) for part in parts])


def guess_for(value: Any) -> Any:
    """The template of a variable that a loop assigns, before the loop has been seen."""
    parts = parts_of(value)
    if parts is None:
        return slots_for(value)
    moving = getattr(value, "_moving_parts", None)
    return _Node(value, [guess_for(p) if moving is None or at in moving else p for at, p in enumerate(parts)])


def refit(template: Any, value: Any) -> Any:
    """The template with the same slots for another value that has the same `outline`."""
    if value is ANYTHING or type(template) in (Slot, Undefined):
        return template
    if type(template) is _Node:
        return _Node(value, [refit(*pair) for pair in zip(template.parts, parts_of(value) or (), strict=True)])
    return value


def outline(value: Any) -> Hashable:
    """All that compiling can learn of a value: its structure, its types and its constants."""
    if type(value) is tensor:
        return value.type, repr(value._folded), repr(value._literal)
    if (parts := parts_of(value)) is not None:
        return type(value), *map(outline, parts)
    if type(value) is Undefined:
        return Undefined
    try:
        hash(key := key_of_constant(value))
    except (TypeError, RecursionError):
        return object()
    return key


def slot_types(template: Any) -> list[Any]:
    return [slot.type for _, slot in parts_for(template, ANYTHING)]


class Join:
    """One place where paths meet. Unless it `converts`, a tensor has the same type on both."""

    def __init__(self, converts: bool) -> None:
        self.converts = converts
        self.chooses_lists = False  # whether a list has been found to differ between the paths

    def unify(self, first: Any, second: Any) -> Any:
        """The template that fits both. A tensor that they share needs no slot."""
        if first is ANYTHING or second is ANYTHING:
            return slots_for(second if first is ANYTHING else first)
        if first is second:
            return first
        if parts_of(first) is not None:
            pairs = _paired_parts(first, second)
            return _Node(self._model(first, second), [self.unify(*pair) for pair in pairs])
        try:
            return _exact_template(first, second)
        except Mismatch:
            if not self.converts:
                raise
        return Slot(_joined_type(first, second))

    def widen(self, template: Any, initial: Any, before: Any, after: Any) -> Any:
        """`template`, of a variable that enters a loop as `initial`, fitted to a trip from `before` to `after`."""
        if before is after or after is ANYTHING:
            return template
        if type(template) is _Node:
            pairs = _paired_parts(before, after)
            initials = parts_of(initial) or [ANYTHING] * len(pairs)
            rows = zip(template.parts, initials, pairs, strict=True)
            is_chosen = type(before) is List and before.identity.join is self
            model = template.model if is_chosen else self._model(before, after)
            return _Node(model, [self.widen(part, start, *pair) for part, start, pair in rows])
        # What starts as a scalar takes whatever shape the loop gives it, which may need several walks to show.
        if self.converts and _shape(before) and not _shape(initial) and _spreads_to(_shape(before), _shape(after)):
            return Slot(block_type(_joined_element(before, after), after.shape))
        return self.unify(before, after)

    def _model(self, first: Any, second: Any) -> Any:
        if type(first) is not List or type(second) is not List or first.identity is second.identity:
            return first
        self.chooses_lists = True
        return List(first, Identity(self, first.identity, second.identity))


def _paired_parts(first: Any, second: Any) -> list[tuple[Any, Any]]:
    parts, others = parts_of(first) or (), parts_of(second)
    if others is None or len(parts) != len(others) or not (type(first) is type(second) or isinstance(first, tuple)):
        raise Mismatch(first, second)
    return list(zip(parts, others, strict=True))


def _exact_template(first: Any, second: Any) -> Any:
    if type(first) is tensor and type(second) is tensor:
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
        return Slot(_type_of_numbers(first, second))
    raise Mismatch(first, second)


def _type_of_numbers(first: float, second: float) -> Any:
    for element in (to_tensor(first).dtype, to_tensor(second).dtype, int64):
        if _fits(first, element) and _fits(second, element):
            return element
    raise Mismatch(first, second)


def _fits(number: Any, element: Any) -> bool:
    if isinstance(number, int) and element.is_int():
        return element.get_int_min_value() <= number <= element.get_int_max_value()
    return isinstance(number, int | float) and element.is_floating()


def _shape(value: Any) -> tuple[int, ...]:
    return value.shape if type(value) is tensor else ()


def _spreads_to(shape: tuple[int, ...], larger: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], larger[::-1], strict=False)
    return len(shape) <= len(larger) and all(extent in (1, other) for extent, other in pairs)


def _joined_type(first: Any, second: Any) -> Any:
    """A scalar spreads over a tile. Two tiles do not broadcast, since a later sum over one would change."""
    if not all(isinstance(value, tensor | int | float) for value in (first, second)):
        raise Mismatch(first, second)
    shapes = {_shape(first), _shape(second)} - {()}
    if len(shapes) > 1:
        raise Mismatch(first, second, "tiles must have one shape")
    element = _joined_element(first, second)
    return block_type(element, *shapes) if shapes else element


def _joined_element(first: Any, second: Any) -> Any:
    numbers = [value._literal if type(value) is tensor else value for value in (first, second)]
    if None not in numbers:
        return _type_of_numbers(*numbers)
    one, other = to_tensor(first).dtype, to_tensor(second).dtype
    if one.is_ptr() and other.is_ptr() and one._layout == other._layout:
        return one if one.is_const() else other
    promoted = current().builder.promote(one._layout, other._layout)
    for number, own, element in ((numbers[0], one, other), (numbers[1], other, one)):
        if number is None or element.is_ptr():
            continue
        if _fits(number, element) and not _overflows(number, element):
            return element
        if own.kind().value <= element.kind().value:
            raise Mismatch(first, second, f"{number} does not fit {element}")
    if promoted is None:
        raise Mismatch(first, second)
    return type_of_layout(promoted)


def _overflows(number: float, element: dtype) -> bool:
    """To an infinity, or for an 8-bit float to its largest value."""
    if not element.is_floating() or not 1 < abs(number) < math.inf:
        return False
    return not 0.875 <= (current().builder.full(number, element._layout)._folded or 0) / number < math.inf


def parts_for(template: Any, value: Any) -> Iterator[tuple[Any, Slot]]:
    """Each slot of the template, after the part of `value` that goes in it."""
    if type(template) is Slot:
        yield value, template
    elif type(template) is _Node:
        parts = parts_of(value) or [ANYTHING] * len(template.parts)
        for inner, part in zip(template.parts, parts, strict=True):
            yield from parts_for(inner, part)


def realise(part: Any, slot: Slot) -> tensor:
    """`part` as a tensor of the slot's type, built at the current position."""
    builder, layout = current().builder, slot.type._layout
    if type(part) is tensor:
        if part._layout == layout:
            return part
        if part._literal is None:
            return builder.broadcast(builder.cast(part, layout), slot.type.shape)
        part._has_adapted, part = True, part._literal
    if slot.type.scalar.is_ptr():
        return builder.broadcast(builder.cast(builder.full(0, int64._layout), layout), slot.type.shape)
    return builder.full(0 if part is ANYTHING else part, layout)


def fill(template: Any, values: Iterator[tensor]) -> Any:
    if type(template) is Slot:
        value = next(values)
        if template.type.scalar.is_const():
            value._is_const = True
        return value
    if type(template) is _Node:
        return like(template.model, [fill(part, values) for part in template.parts])
    return template


def _rows(template: Any, first: Any, second: Any) -> Iterator[tuple[Any, Any, Slot]]:
    for (one, slot), (other, _) in zip(parts_for(template, first), parts_for(template, second), strict=True):
        yield one, other, slot


def select(condition: tensor, first: Any, second: Any) -> Any:
    """`first` if the scalar `condition` holds, else `second`. Both have been built already, so there is no branch."""
    template, build = Join(converts=True).unify(first, second), current().builder.elementwise
    rows = _rows(template, first, second)
    return fill(template, (build("select", condition, realise(a, slot), realise(b, slot)) for a, b, slot in rows))


def end_if(templates: list[Any], taken: list[Any], otherwise: list[Any]) -> list[Any]:
    """Close the open `if`. Each template gives a value, from `taken` or `otherwise` as the condition falls."""
    builder = current().builder
    # Variables that agree on both paths share a result, so that flags which must be equal are seen to be.
    positions: dict[tuple[int, int, Any], int] = {}
    rows: list[tuple[Any, Any, Slot]] = []
    order = []
    for template, first, second in zip(templates, taken, otherwise, strict=True):
        for one, other, slot in _rows(template, first, second):
            order.append(positions.setdefault((id(one), id(other), slot.type), len(rows)))
            if order[-1] == len(rows):
                rows.append((one, other, slot))
    builder.enter_branch(True)
    from_taken = [realise(one, slot) for one, _, slot in rows]
    builder.enter_branch(False)
    results = builder.end_if(from_taken, [realise(other, slot) for _, other, slot in rows])
    values = (results[position] for position in order)
    return [fill(template, values) for template in templates]
