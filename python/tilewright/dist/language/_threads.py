"""Single threads of a program. src/passes/spread_threads.c gives them their meaning."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.values import tensor

WARP = 32


def thread_count() -> int:
    return WARP * int(current().options.num_warps)


def thread_id() -> tensor:
    current().has_threads = True
    return current().builder.thread_id(thread_count())


def each_thread() -> tensor | None:
    """A mask that makes an access once for each thread, if the kernel has asked for a thread's number."""
    return thread_id() >= 0 if current().has_threads else None


@contextlib.contextmanager
def only_if(condition: Any) -> Iterator[None]:
    """What is built inside runs only where the scalar `condition` holds."""
    builder = current().builder
    builder.begin_if(condition)
    yield
    builder.enter_branch(False)
    builder.end_if((), ())


def once_for(group: str, call: Callable[..., None]) -> Callable[..., None]:
    """`call`, made by the first thread of each "warp" or of the "block"."""

    @functools.wraps(call)
    def led(*arguments: Any, **keywords: Any) -> None:
        if not current().has_threads:
            return call(*arguments, **keywords)
        with only_if(thread_id() % (WARP if group == "warp" else thread_count()) == 0):
            return call(*arguments, **keywords)

    return led


def simt_exec_region() -> contextlib.AbstractContextManager[tuple[tensor, int]]:
    """`with simt_exec_region() as (thread, threads)` gives this thread's number, and how many there are."""
    return contextlib.nullcontext((thread_id(), thread_count()))
