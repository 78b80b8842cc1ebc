"""What a kernel tells the compiler: promises about values, compile-time checks, and the forms of loops."""

from __future__ import annotations

import builtins
import functools
import operator
from typing import Any

from tilewright import _core
from tilewright._frontend.context import active, current
from tilewright._frontend.expressions import StaticAssertionFailed
from tilewright._frontend.iterators import LoopOptions, RunTimeRange
from tilewright._frontend.values import tensor

from ._arguments import extents


def _promise(hint: int, input: Any, values: Any) -> Any:
    if not isinstance(input, tensor) or input._folded is not None:
        return input
    compilation = current()
    promised = compilation.builder.hint(input, hint, extents(values))._derived_from(input)
    is_checked = getattr(compilation.options, "check", 0) and compilation.options.backend == "cpu"
    return input if input._ignores_hints and hint != _core.TW_HINT_ALIGNED and not is_checked else promised


def aligned_to(input: Any, amount: int) -> Any:
    """As `multiple_of`, for what the language requires. The compiler relies on it in full."""
    return _promise(_core.TW_HINT_ALIGNED, input, amount)


def multiple_of(input: Any, values: Any) -> Any:
    """Promise that, on each axis, every run of consecutive values starts at a multiple (in bytes for pointers)."""
    return _promise(_core.TW_HINT_MULTIPLE_OF, input, values)


def max_contiguous(input: Any, values: Any) -> Any:
    """Promise that, on each axis, the elements form runs of so many consecutive values."""
    return _promise(_core.TW_HINT_CONTIGUOUS, input, values)


def max_constancy(input: Any, values: Any) -> Any:
    """Promise that, on each axis, the elements form runs of so many equal values."""
    return _promise(_core.TW_HINT_CONSTANT, input, values)


for _function in (multiple_of, max_contiguous, max_constancy):
    vars(_function)["_refines_argument"] = True


def assume(cond: Any) -> None:
    """Promise that `cond` holds. Later code may rely on it, and the checking mode tests it."""
    current().builder.assume(cond if isinstance(cond, tensor) else bool(cond))


def expect_zero(x: Any, mask: Any) -> Any:
    """`x`, with the promise that it is zero wherever `mask` is true."""
    return x


def static_assert(cond: Any, msg: str = "", _semantic: Any = None) -> None:
    """Refuse to compile unless the compile-time condition holds."""
    if not cond:
        raise StaticAssertionFailed(f"static assertion failed: {msg}" if msg else "static assertion failed")


def static_print(*values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False) -> None:
    """Print while compiling. A run-time value shows as its type."""
    show = functools.partial(print, *map(str, values), sep=sep, end=end, file=file, flush=flush)
    if compilation := active.get():
        compilation.printed.append(show)
    else:
        show()


def static_range(arg1: int, arg2: int | None = None, step: int | None = None) -> builtins.range:
    """As `range`, but the loop is unrolled and its index is a compile-time constant."""
    start, end = (0, arg1) if arg2 is None else (arg1, arg2)
    return builtins.range(start, end, 1 if step is None else operator.index(step))


class range(RunTimeRange):
    """Python's `range`, with options for how the loop is compiled. None of them changes a result."""

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        options = LoopOptions(loop_unroll_factor, disable_licm, flatten, warp_specialize, disallow_acc_multi_buffer)
        super().__init__(arg1, arg2, step, num_stages, options=options)
