"""`triton_dist.profiler_utils`."""

from __future__ import annotations

import contextlib
import gzip
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from ._driver import is_on_gpu


def perf_func(func: Callable[[], Any], iters: int, warmup_iters: int) -> tuple[Any, float]:
    """The last result, and the mean time of a call in milliseconds."""
    result, seconds = None, 0.0
    for count in (warmup_iters, iters):
        start = time.perf_counter()
        for _ in range(count):
            result = func()
        if is_on_gpu():
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
    return result, 1e3 * seconds / iters


def _events_of_all(trace: Path, group: Any) -> list[dict[str, Any]]:
    """Each process is named after its rank, since ranks on different nodes may have the same process number."""
    events = json.loads(trace.read_bytes())["traceEvents"]
    own = [event | {"pid": f"rank {group.rank()}: {event.get('pid')}"} for event in events]
    gathered: list[Any] = [None] * group.size()
    torch.distributed.all_gather_object(gathered, own, group=group)
    return [event for events in gathered for event in events]


@contextlib.contextmanager
def group_profile(
    name: str,
    do_prof: bool = True,
    merge_group: bool = True,
    keep_merged_only: bool = True,
    compress: bool = True,
    group: Any = None,
) -> Iterator[None]:
    """Profile the block on each rank, into prof/NAME/rankN.json, and merge those into prof/NAME_merged.json.gz."""
    if not do_prof:
        yield
        return
    group = group or torch.distributed.group.WORLD
    with torch.profiler.profile(record_shapes=True) as profile:
        yield
    trace = Path("prof", name, f"rank{group.rank()}.json")
    trace.parent.mkdir(parents=True, exist_ok=True)
    profile.export_chrome_trace(str(trace))
    if not merge_group:
        return
    events = _events_of_all(trace, group)
    if group.rank() == 0:
        merged = json.dumps({"traceEvents": events}).encode()
        path = Path("prof", f"{name}_merged.json{'.gz' if compress else ''}")
        path.write_bytes(gzip.compress(merged) if compress else merged)
    if keep_merged_only:
        trace.unlink()
