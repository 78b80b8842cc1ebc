"""Turn a kernel and the types of its arguments into IR."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilewright._core import Builder

from . import dialects
from .context import Compilation, active, annotate, current
from .dtypes import dtype
from .guards import Guards
from .source import KernelSource
from .values import constexpr, like, tensor, unwrap

_MAX_CALL_DEPTH = 64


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
    builder = Builder(kernel.__name__, tensor)
    dialect = kernel._dialect or dialect or dialects.selected
    inline = functools.partial(_inline, dialect)
    compilation = Compilation(builder, options, kernel, inline, bool(options.debug), dialect.hardware, guards)
    token = active.set(compilation)
    try:
        walker = dialect.walker(compilation, kernel)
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
    finally:
        active.reset(token)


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
    try:
        walker = dialect.walker(compilation, function)
        result = walker.walk({name: unwrap(value) for name, value in bound.arguments.items()})
        compilation.locate(position)
        for value in result if isinstance(result, tuple) else (result,):
            if isinstance(value, tensor):
                value._ignores_hints = True
        return result
    finally:
        for value in passed:
            value._ignores_hints = False
        compilation.depth -= 1
        compilation.debug = was_debug
