"""Record the launches of this process, under either compiler, and save them when it exits."""

from __future__ import annotations

import atexit
import collections
import multiprocessing.util
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tilewright import _core
from tilewright.errors import TilewrightError
from tilewright.runtime._arrays import CPU

from . import sketches
from .records import Kernel, Launch, Process
from .stopwatch import Lap, Stopwatch

COMPILER_VARIABLE = "TILEWRIGHT_PROFILED_COMPILER"  # compat/_startup reads it
FOLDER_VARIABLE = "TILEWRIGHT_PROFILE_FOLDER"
COMPARES_VARIABLE = "TILEWRIGHT_PROFILE_COMPARES"
MOST_SKETCHED = 32  # launches of one kernel with the same shapes and numbers

TRIALS = "by autotuners"
CAPTURED = "captured in CUDA graphs, whose replays are not seen"


def _describe(value: Any) -> str:
    """The same under both compilers."""
    if sketches.is_tensor(value):
        return f"{value.dtype}{list(value.shape)}"
    return repr(value) if isinstance(value, int | float | str | None) else ""


class Recording:
    """One launch that is under way."""

    def __init__(self, recorder: Recorder, launch: Launch, tensors: dict[str, Any]) -> None:
        self.launch = launch
        self._recorder = recorder
        self._tensors = tensors
        self._copies = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        self._lap: Lap | None = None
        self._is_timed = False

    def start_clock(self) -> None:
        self._is_timed = True
        if self.launch.kernel.device != CPU:
            self._lap = self._recorder.stopwatch(self.launch.kernel.device).start(self.launch.stream)

    def finish(self, host_start: int, host_end: int, succeeded: bool) -> None:
        launch = self.launch
        launch.host_start, launch.host_end = host_start, host_end
        if self._lap:
            self._recorder.stopwatch(launch.kernel.device).stop(self._lap, launch if succeeded else None)
        elif self._is_timed:
            launch.start, launch.duration = host_start, host_end - host_start
        if succeeded:
            launch.sketches = {name: sketches.sketch(self._copies[name], now) for name, now in self._tensors.items()}
            self._recorder.process.launches.append(launch)


class Recorder:
    def __init__(self, folder: Path, compares: bool) -> None:
        self.compares = compares
        self.before_saving: list[Callable[[], None]] = []
        self._folder = folder
        self.reset()

    def reset(self) -> None:
        self.process = Process(os.getpid(), None)
        self._stopwatches: dict[int, Stopwatch] = {}
        self._repeats: collections.Counter[Any] = collections.Counter()

    def stopwatch(self, device: int) -> Stopwatch:
        return self._stopwatches.get(device) or self._stopwatches.setdefault(device, Stopwatch(device))

    def leave_out(self, reason: str) -> None:
        self.process.left_out[reason] = self.process.left_out.get(reason, 0) + 1

    def begin(self, kernel: Kernel, values: Mapping[str, Any], grid: tuple[int, ...], stream: int) -> Recording | None:
        """None for a launch that runs nothing now."""
        if 0 in grid:
            return None
        if kernel.device != CPU and self.stopwatch(kernel.device).is_capturing(stream):
            self.leave_out(CAPTURED)
            return None
        launch, tensors = Launch(kernel, grid, stream, threading.get_native_id()), {}
        if self.compares:
            named = dict(sketches.flatten(values))
            launch.arguments = {name: _describe(value) for name, value in named.items()}
            key = (kernel.name, *launch.arguments.values())
            self._repeats[key] += 1
            if self._repeats[key] <= MOST_SKETCHED:
                tensors = {name: v for name, v in named.items() if sketches.is_tensor(v) and sketches.can_sketch(v)}
        return Recording(self, launch, tensors)

    def _complete(self) -> None:
        for device, stopwatch in self._stopwatches.items():
            self.process.gpus[device] = _core.describe_gpu(device)
            self.process.empty_kernel = stopwatch.finish()
        for launch in self.process.launches:
            launch.sketches = {name: sketch.cpu().numpy() for name, sketch in launch.sketches.items()}
        for step in self.before_saving:
            step()

    def save(self) -> None:
        if not (self.process.launches or self.process.left_out) or not self._folder.exists():
            return
        self.process.rank = os.environ.get("RANK")
        try:
            self._complete()
        except TilewrightError as error:  # as after a kernel has faulted
            print(f"tilewright: process {os.getpid()} has no profile: {error}", file=sys.stderr)
        else:
            partial = self._folder / f"{os.getpid()}-{time.monotonic_ns()}.part"
            partial.write_bytes(pickle.dumps(self.process))
            partial.rename(partial.with_suffix(".pickle"))
        self.reset()


def _save_at_end_of_worker(recorder: Recorder) -> None:
    """A forked worker of `multiprocessing` runs these finalisers, and not those of `atexit`."""
    multiprocessing.util.Finalize(None, recorder.save, exitpriority=0)


def start() -> Recorder:
    recorder = Recorder(Path(os.environ[FOLDER_VARIABLE]), bool(os.environ.get(COMPARES_VARIABLE)))
    atexit.register(recorder.save)
    os.register_at_fork(after_in_child=recorder.reset)
    multiprocessing.util.register_after_fork(recorder, _save_at_end_of_worker)
    return recorder


def load(folder: Path) -> list[Process]:
    """What the processes of one run have saved, in the order of their first launches."""
    processes = [pickle.loads(path.read_bytes()) for path in folder.glob("*.pickle")]
    return sorted(processes, key=lambda process: [launch.host_start for launch in process.launches[:1]])
