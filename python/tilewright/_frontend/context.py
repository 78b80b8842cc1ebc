"""The compilation that this thread is in the middle of."""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .builder import Builder
    from .dialects import Dialect
    from .guards import Guards
    from .source import KernelSource
    from .values import tensor

_MAX_EXPANSIONS = 1 << 17


@dataclass
class Compilation:
    builder: Builder[tensor]
    options: Any  # has debug, num_warps, backend, arch and default_dot_precision
    kernel: KernelSource
    inline: Callable[[KernelSource, tuple[Any, ...], dict[str, Any]], Any]
    debug: bool
    dialect: Dialect
    guards: Guards
    calls: list[KernelSource] = field(default_factory=list)  # the functions being walked, outermost first
    position: tuple[bytes, int, int] = (b"", 0, 0)  # the file, line and column of the ops being built
    expansions: int = 0

    def expand(self, count: int) -> None:
        """Count unrolled trips and inlined calls. Nested, they multiply past any limit on one loop or on depth."""
        self.expansions += count
        if self.expansions > _MAX_EXPANSIONS:
            raise ValueError(
                f"the kernel unrolls and inlines more than {_MAX_EXPANSIONS} times; use `range` for run-time loops"
            )

    def locate(self, position: tuple[bytes, int, int]) -> None:
        self.position = position
        self.builder.locate(*position)


active: contextvars.ContextVar[Compilation | None] = contextvars.ContextVar("compilation", default=None)


def current() -> Compilation:
    compilation = active.get()
    if compilation is None:
        raise ValueError("this function can be called only inside a kernel. Did you forget to add @triton.jit ?")
    return compilation
