"""`triton.backends.ascend.testing`."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any


def do_bench_npu(
    funcs: Callable[[], Any] | list[Callable[[], Any]],
    warmup: int = 5,
    active: int = 30,
    clear_l2_cache: bool = False,
    prof_dir: str | None = None,
    keep_res: bool = False,
) -> float | list[float]:
    """The mean milliseconds of `active` calls of each function, by the host's clock. One function gives one number."""
    import torch

    def mean_of(function: Callable[[], Any], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            function()
        torch.npu.synchronize()
        return (time.perf_counter() - start) * 1e3 / max(count, 1)

    times = []
    for function in funcs if isinstance(funcs, list) else [funcs]:
        mean_of(function, 1 + warmup)
        times.append(mean_of(function, active))
    return times[0] if len(times) == 1 else times
