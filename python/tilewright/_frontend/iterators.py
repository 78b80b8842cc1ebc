"""What a `for` or `while` statement can be given. Any other iterable is unrolled."""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .context import active, current
from .values import tensor

_MAX_UNROLLED = 1 << 14


class LoopOptions(NamedTuple):
    """A tw_loop_options, as a kernel writes it."""

    unroll: int | None = None
    disable_licm: bool = False
    flatten: bool = False
    warp_specialise: bool = False
    disallow_acc_multi_buffer: bool = False

    def apply(self) -> None:
        """To the loop that has just been opened."""
        current().builder.set_loop_options(_count_asked(self.unroll), *self[1:])


def _count_asked(count: int | None) -> int:
    """To the IR, 0 means that nothing was asked. To Triton, any count below 2 asks for none."""
    return 0 if count is None else max(operator.index(count), 1)


_NO_OPTIONS = LoopOptions()


class RunTimeRange:
    """Python's `range` as a loop in the compiled kernel."""

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        *,
        options: LoopOptions = _NO_OPTIONS,
    ) -> None:
        self.start: Any = 0 if arg2 is None else arg1
        self.end: Any = arg1 if arg2 is None else arg2
        self.step = 1 if step is None else step
        self.num_stages = num_stages
        self._options = options
        self._is_reversed = False
        if isinstance(self.step, int) and self.step == 0:
            raise ValueError("the step of a range must not be zero")

    def begin(self, carried: Sequence[tensor]) -> tuple[tensor, ...]:
        """Open the loop, and return its index and carried values."""
        arguments = current().builder.begin_for(self.start, self.end, self.step, _count_asked(self.num_stages), carried)
        self._options.apply()
        return arguments

    def item(self, index: tensor) -> tensor:
        """What the body sees on the trip that has this index.

        A reversed range still counts forwards, since the bound beyond its first item may not fit the type.
        """
        if not self._is_reversed:
            return index
        builder = current().builder
        start, end, step, trips = (
            builder.full(each, index._layout)
            for each in (self.start, self.end, self.step, builder.trip_count(self.start, self.end, self.step))
        )
        last = end - 1 if step._folded == 1 else start + (trips - 1) * step
        return last - (index - start)

    def end_loop(self, leaves_early: bool) -> None:
        """Called once the loop has been closed, or has been found to have a `break` or a `return`."""

    def __iter__(self) -> Iterator[int]:
        """Anywhere but in a `for` statement, the bounds must be constants."""
        return iter(unrolled(range(self.start, self.end, self.step)[:: -1 if self._is_reversed else 1]))

    def __reversed__(self) -> Any:
        backwards = copy.copy(self)
        backwards._is_reversed = not self._is_reversed
        return backwards


def unrolled(items: Iterable[Any]) -> list[Any]:
    """The items that a loop is unrolled over."""
    taken = list(itertools.islice(items, _MAX_UNROLLED + 1))
    if len(taken) > _MAX_UNROLLED:
        raise ValueError(f"a loop is unrolled at most {_MAX_UNROLLED} times; use `range` for a run-time loop")
    if compilation := active.get():
        compilation.expand(len(taken))
        # Both sides of a branch are walked, and a loop's body may be walked twice. The later walk would find nothing.
        if isinstance(items, Iterator):
            if id(items) in compilation.used_iterators:
                raise ValueError("this iterator has been used up, perhaps on another path; make a list of it first")
            compilation.used_iterators[id(items)] = items
    return taken


class condition:
    """Wraps the condition of a `while` loop, to give the loop an option."""

    def __init__(self, arg1: Any, disable_licm: bool = False) -> None:
        self.condition = arg1
        self._options = LoopOptions(disable_licm=disable_licm)
