"""The compilation that this thread is in the middle of."""

from __future__ import annotations

import contextvars
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tilewright._core import Builder

from .guards import Guards
from .values import tensor

_MAX_EXPANSIONS = 1 << 17


class WalkAgain(BaseException):
    """The kernel reads a variable that the first walk did not keep.

    Most names that are first bound in a loop, or whose types differ where paths meet, are temporaries that nothing
    reads again, so the first walk drops them all. A thorough walk keeps those that it can, and the passes remove the
    ones that are not read.

    A name that only one branch binds is still dropped, so that reading it is an error. If a loop then binds it and it
    is read afterwards, it joins `kept_names` for one more walk: with no trips, the loop must leave the branch's value.
    """


@dataclass
class Compilation:
    builder: Builder[tensor]
    options: Any  # has debug, num_warps, backend, arch and default_dot_precision
    kernel: object  # the function that was launched
    inline: Callable[..., Any]  # compiles a call in place, given the function, its `args` and its `kwargs`
    debug: bool
    hardware: str | None  # the chip whose restrictions the dialect diagnoses
    guards: Guards
    is_thorough: bool  # see WalkAgain
    kept_names: set[tuple[object, str]]  # likewise; each is paired with its function's definition
    walker: Any = None  # of the function that is being walked
    depth: int = 1  # how many functions are being walked, the kernel among them
    position: tuple[bytes, int, int] = (b"", 0, 0)  # the file, line and column of the ops being built
    expansions: int = 0
    has_threads: bool = False  # it has asked for a thread's number
    walks: int = 1  # the product of how often each of the open loops has been walked
    list_changes: int = 0
    warned: dict[Any, Any] = field(default_factory=dict)  # the registry of `warnings`
    used_iterators: dict[int, Any] = field(default_factory=dict)  # by `id`, and kept so that it stays theirs
    lessons: dict[Any, dict[Any, Any]] = field(default_factory=dict)  # what each loop has learnt: see carrying.py
    printed: list[Callable[[], None]] = field(default_factory=list)  # by `static_print`, in the walks that count

    def expand(self, count: int) -> None:
        """Count unrolled trips and inlined calls. Nested, they multiply past any limit on one loop or on depth."""
        self.expansions += count
        if self.expansions > _MAX_EXPANSIONS:
            raise ValueError(
                f"the kernel unrolls and inlines more than {_MAX_EXPANSIONS} times; use `range` for run-time loops"
            )

    def warn(self, message: str) -> None:
        """Once for each of the user's lines, however often it is walked."""
        file, line, _ = self.position
        warnings.warn_explicit(message, RuntimeWarning, os.fsdecode(file), line, registry=self.warned)

    def locate(self, position: tuple[bytes, int, int]) -> None:
        self.position = position
        self.builder.locate(*position)


active: contextvars.ContextVar[Compilation | None] = contextvars.ContextVar("compilation", default=None)


def current() -> Compilation:
    compilation = active.get()
    if compilation is None:
        raise ValueError("this function can be called only inside a kernel. Did you forget to add @triton.jit ?")
    return compilation


def is_for_ascend() -> bool:
    """Whether the kernel is being built for the Ascend back end, and not only under that dialect's rules."""
    return bool(current().options.backend == "npu")


def annotate(value: tensor | None, name: str, setting: Any) -> None:
    """Give Huawei's compiler a hint on a value, or with None a launch option. src/ir/ops.def has the spelling."""
    if isinstance(setting, tuple | list):
        setting = f"[{','.join(map(str, setting))}]"
    spelt = "" if setting is None else str(setting).lower() if isinstance(setting, bool) else str(setting)
    current().builder.annotate(value, name, spelt)
