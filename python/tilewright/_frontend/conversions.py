"""Make run-time values of Python's numbers, in the kernel that is being compiled."""

from __future__ import annotations

from typing import Any

from .context import current
from .values import tensor, unwrap


def to_tensor(x: Any) -> tensor:
    """`x` as a run-time value. A number takes the first type that fits it."""
    return x if type(x) is tensor else current().builder.typed(unwrap(x))


def as_mask(value: Any) -> tensor:
    """Whether each element is not zero."""
    return to_tensor(value)._as_mask()
