"""The allocator of launch scratch memory. It is kept for libraries to look at, and never called: descriptors need no
such memory here."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any

Allocator = Callable[[int, int, int | None], Any]


class NullAllocator:
    """What there is until a program sets one."""

    def __call__(self, size: int, alignment: int, stream: int | None) -> Any:
        raise RuntimeError("no allocator has been set: call set_allocator first")


_allocator: contextvars.ContextVar[Allocator | None] = contextvars.ContextVar("allocator", default=NullAllocator())  # noqa: B039


def set_allocator(allocator: Allocator | None) -> None:
    """Set the function that gives scratch memory, as Triton asks for descriptors. Tilewright never needs to call it."""
    if allocator is not None and not callable(allocator):
        raise TypeError(f"an allocator must be callable, not {type(allocator).__name__}")
    _allocator.set(allocator)
