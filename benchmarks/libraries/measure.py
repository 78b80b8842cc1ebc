"""Run one case under whichever compiler `import triton` gives. As a program it only runs the work, for a profiler:

tilewright profile --against triton -m benchmarks.libraries.measure linear_attention/gla --round 1 --configs 3
"""

import argparse
import collections
import fcntl
import gc
import importlib
import math
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import triton

from tilewright._profiler import sketches

from .groups import Work

CALLS = 5
WHOLE_CALLS = 100  # a step that waits for the host varies by a fifth from one call to the next
_FLUSHED_BYTES = 128 << 20  # more than an L2 cache holds


def cases_of(group: str) -> dict[str, Callable[[bool], Work]]:
    functions = vars(importlib.import_module(f"{__package__}.{group}"))
    return {f"{group}/{name[5:]}": case for name, case in functions.items() if name.startswith("case_")}


class Rotation:
    """Replaces autotuning. Each round gives every autotuner one configuration, evenly spaced through its list."""

    def __init__(self, rounds: int) -> None:
        self.round, self.rounds = 0, rounds
        self.has_choices = False
        self.chosen: dict[str, str] = {}  # by kernel
        triton.runtime.autotuner.Autotuner.run = lambda tuner, *args, **kwargs: self._launch(tuner, args, kwargs)

    def _launch(self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A configuration that the device cannot hold gives way to the next."""
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)
        self.has_choices |= len(configs) > 1
        first = (2 * self.round + 1) * len(configs) // (2 * self.rounds)
        for config in configs[first:] + configs[:first]:
            tuner.best_config = config
            if config.pre_hook:
                config.pre_hook(tuner.nargs | kwargs | config.all_kwargs())
            try:
                launched = tuner.fn.run(*args, **kwargs, **config.all_kwargs())
            except triton.OutOfResources as error:
                refusal = error
                continue
            settings = config.kwargs | {"num_warps": config.num_warps, "num_stages": config.num_stages}
            self.chosen[tuner.base_fn.__name__] = ", ".join(f"{name}={value}" for name, value in settings.items())
            return launched
        raise refusal


def _sketches_of(result: Any) -> Iterator[Any]:
    if isinstance(result, tuple | list):
        for item in result:
            yield from _sketches_of(item)
    elif isinstance(result, torch.Tensor) and result.numel():
        flat = result.detach().reshape(-1)[: sketches.MOST_ELEMENTS]
        yield sketches.sketch(flat, flat).tolist()


def _kernel_times(work: Work, lock: Path) -> dict[str, float]:
    """Microseconds that one call of `work` spends in each jitted kernel, by the CUDA profiler."""
    names = {item.__name__ for item in gc.get_objects() if issubclass(type(item), triton.runtime.JITFunction)}
    flush = torch.zeros(_FLUSHED_BYTES, dtype=torch.int8, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile, lock.open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for _ in range(CALLS):
            flush.zero_()
            work()
        torch.cuda.synchronize()
    runs = collections.defaultdict(list)
    for event in sorted(profile.events(), key=lambda event: event.time_range.start):
        is_jitted = event.name in names or event.name.startswith("triton_")  # as Inductor names its kernels
        if event.device_type == torch.autograd.DeviceType.CUDA and is_jitted:
            runs[event.name].append(event.time_range.elapsed_us())
    each = {name: max(len(times) // CALLS, 1) for name, times in runs.items()}  # launches in one call
    return {name: sum(min(times[i :: each[name]]) for i in range(each[name])) for name, times in runs.items()}


def _whole_time(work: Work) -> float:
    """Microseconds from a call of `work` until the GPU is idle, with its launches and other libraries' kernels."""
    seconds = []
    for _ in range(WHOLE_CALLS):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return 1e6 * statistics.median(seconds)


def measure(case: Callable[[bool], Work], options: argparse.Namespace) -> dict[str, Any]:
    """Each kernel's best time and configuration, the sketches of each round's results, and whole calls' times."""
    rotation = Rotation(options.configs)
    torch.manual_seed(0)
    work = case(options.small)
    row: dict[str, Any] = {"kernels": {}, "configs": {}, "first_call_seconds": 0.0, "sketches": []}
    for number in range(options.configs):
        rotation.round, start = number, time.perf_counter()
        result = work()
        torch.cuda.synchronize()
        row["first_call_seconds"] += time.perf_counter() - start
        row["sketches"].append(list(_sketches_of(result)))
        del result
        if options.device == "cpu":
            break
        row["machine"] = torch.cuda.get_device_name()
        for name, microseconds in _kernel_times(work, options.output / "turn").items():
            if microseconds < row["kernels"].get(name, math.inf):
                row["kernels"][name], row["configs"][name] = microseconds, rotation.chosen.get(name, "")
        if options.alone:
            row["whole_call"] = min(row.get("whole_call", math.inf), _whole_time(work))
        if not rotation.has_choices:
            break
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", help="as group/name")
    parser.add_argument("--configs", type=int, default=3, help="the number of rounds")
    parser.add_argument("--round", type=int, default=0, help="the one whose configurations to use, from 0")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    cases = cases_of(options.case.partition("/")[0])
    if options.case not in cases:
        parser.error(f"there is no case {options.case}; its group has {', '.join(cases)}")
    Rotation(options.configs).round = options.round
    torch.manual_seed(0)
    work = cases[options.case](options.small)
    for _ in range(CALLS):
        work()


if __name__ == "__main__":
    main()
