"""Make run-time values of Python's numbers, in the kernel that is being compiled."""

from __future__ import annotations

from typing import Any

from .context import current
from .values import like, tensor, unwrap


def to_tensor(x: Any) -> tensor:
    """`x` as a run-time value. A number takes the first type that fits it."""
    return x if type(x) is tensor else current().builder.typed(unwrap(x))


def as_mask(value: Any) -> tensor:
    """Whether each element is not zero."""
    return to_tensor(value)._as_mask()


def to_run_time(value: Any) -> Any:
    """`value` as a plain assignment leaves it: numbers become run-time scalars."""
    if isinstance(value, int | float):
        named = to_tensor(value)
        named._literal = value
        return named
    if isinstance(value, tuple):
        # A field annotated as constexpr stays one.
        notes = getattr(value, "__annotations__", {})
        fixed = [
            index for index, name in enumerate(getattr(value, "_fields", ())) if "constexpr" in str(notes.get(name))
        ]
        return like(value, [item if index in fixed else to_run_time(item) for index, item in enumerate(value)])
    return value
