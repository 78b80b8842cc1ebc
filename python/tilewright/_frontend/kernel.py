"""Turn a kernel and the types of its arguments into IR."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright._core import Builder
from tilewright.errors import CompilationError

from . import dialects
from .context import Compilation, WalkAgain, active, annotate, current
from .dtypes import dtype
from .guards import Guards
from .lists import lists_in
from .source import KernelSource
from .values import constexpr, like, tensor, unwrap

_MAX_CALL_DEPTH = 64
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@dataclass(frozen=True)
class KnownInteger:
    """An argument whose value is compiled in. The kernel still sees a run-time integer of `type`."""

    value: int
    type: dtype

    def _declare(self, name: str) -> tensor:
        return current().builder.full(self.value, self.type._layout)


def build_kernel(
    kernel: KernelSource,
    arguments: Sequence[Any],
    options: Any,
    guards: Guards,
    dialect: dialects.Dialect | None = None,
) -> Any:
    """A capsule that holds the kernel's verified IR.

    `arguments` has an entry for each parameter: a dtype, a `constexpr`, a `KnownInteger`, a `tensor_descriptor_type`
    or a tuple of entries.

    `options` has `debug`, `num_warps`, `backend`, `arch` and `default_dot_precision`. `guards` learns of each outer
    variable that the kernel or a helper reads. The kernel's own dialect comes before `dialect`, and that before the one
    selected.
    """
    dialect = kernel._dialect or dialect or dialects.selected
    build = functools.partial(_build, kernel, arguments, options, guards, dialect, kept_names=set())
    try:
        built = build(is_thorough=False)
        while built is None:
            built = build(is_thorough=True)
        return built
    except CompilationError as error:
        hide_our_frames(error)
        raise error


def hide_our_frames(error: BaseException) -> None:
    """The message has the place of a mistake in a kernel, and the compiler's own calls would only bury it."""
    if os.environ.get("TRITON_FRONT_END_DEBUGGING", "0") != "0":
        return
    link: BaseException | None = error
    while link is not None:
        entries, entry = [], link.__traceback__
        while entry is not None:
            if not entry.tb_frame.f_code.co_filename.startswith(_PACKAGE):
                entries.append(entry)
            entry = entry.tb_next
        link.__traceback__ = None
        for entry in reversed(entries):
            link.__traceback__ = types.TracebackType(
                link.__traceback__, entry.tb_frame, entry.tb_lasti, entry.tb_lineno
            )
        link = link.__cause__


def _build(
    kernel: KernelSource,
    arguments: Sequence[Any],
    options: Any,
    guards: Guards,
    dialect: dialects.Dialect,
    is_thorough: bool,
    kept_names: set[tuple[object, str]],
) -> Any:
    """None if the kernel must be walked again."""
    builder, inline = Builder(kernel.__name__, tensor), functools.partial(_inline, dialect)
    debug = bool(options.debug)
    compilation = Compilation(
        builder, options, kernel, inline, debug, dialect.hardware, guards, is_thorough, kept_names
    )
    token = active.set(compilation)
    try:
        walker = compilation.walker = dialect.walker(compilation, kernel)
        walker.locate(kernel.definition)
        try:
            if options.backend == "npu":
                builder.target_ascend()
                for name, value in options.vendor_options:
                    annotate(None, name, value)
            entries = zip(kernel.signature.parameters, arguments, strict=True)
            names = {name: _declare(name, entry) for name, entry in entries}
            walker.walk(names)
        except Exception as error:
            walker.blame(kernel.definition, error)
        return builder.finish()
    except WalkAgain:
        compilation.printed.clear()
        return None
    finally:
        active.reset(token)
        compilation.walker = None  # or the builder's memory would wait for the collector of cycles
        for show in compilation.printed:
            show()


def _declare(name: str, entry: Any) -> Any:
    """The value of a parameter inside the kernel."""
    if isinstance(entry, dtype):
        value = current().builder.parameter(name, entry._layout)
        value._is_const = entry.is_const()
        return value
    if isinstance(entry, tuple | list):
        return like(entry, [_declare(f"{name}_{index}", item) for index, item in enumerate(entry)])
    if not isinstance(entry, constexpr) and hasattr(entry, "_declare"):
        return entry._declare(name)
    return unwrap(entry)


def _inline(dialect: dialects.Dialect, function: KernelSource, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    compilation = current()
    if compilation.depth == _MAX_CALL_DEPTH:
        raise ValueError(f"'{function.__name__}' calls itself without end; recursion must stop at compile time")
    compilation.expand(1)
    try:
        bound = function.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"{function.__name__}(): {error}") from None
    bound.apply_defaults()
    was_debug, position = compilation.debug, compilation.position
    compilation.debug = was_debug or bool(function.debug)
    compilation.depth += 1
    passed = [value for value in bound.arguments.values() if isinstance(value, tensor) and not value._ignores_hints]
    for value in passed:
        value._ignores_hints = True
    names = {name: unwrap(value) for name, value in bound.arguments.items()}
    # Hidden variables follow the lists that it is given, whatever becomes of its parameters.
    given = {f"given list {at}": each for at, each in enumerate(lists_in(names.values()))}
    caller, list_changes = compilation.walker, compilation.list_changes
    try:
        walker = compilation.walker = dialect.walker(compilation, function)
        result = walker.walk(names | given)
        compilation.locate(position)
        for name in given if compilation.list_changes > list_changes else ():
            if name in walker.list_holders:
                caller.take_back(function, walker.names[name] if walker.returns == 1 else None)
        for value in result if isinstance(result, tuple) else (result,):
            if isinstance(value, tensor):
                value._ignores_hints = True
        return result
    finally:
        for value in passed:
            value._ignores_hints = False
        compilation.depth -= 1
        compilation.walker = caller
        compilation.debug = was_debug
