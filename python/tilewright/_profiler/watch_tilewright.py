"""Record Tilewright's launches. What takes a compiler to know, such as remarks and work, is found at exit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilewright import _core
from tilewright.runtime import _tuning
from tilewright.runtime._arrays import CPU
from tilewright.runtime._compiled import CompiledKernel

from .recorder import TRIALS, Recorder
from .records import Kernel, Launch, Resources, Work

# Of counting: for the whole process, and at least and at most for one launch. A step takes some nanoseconds.
_ALL_STEPS, _FEWEST_STEPS, _MOST_STEPS = 300_000_000, 200_000, 30_000_000

_Shape = tuple[bytes, bytes, tuple[int, int, int]]  # all that a launch's work depends on: words, sizes and grid


def _settings_of(compiled: CompiledKernel) -> str:
    names, options = compiled._specialisation.owner.function.arg_names, compiled._options
    settings = {names[index]: value for index, value in compiled._constants.items() if value is not None}
    if options.device != CPU:
        settings |= {"num_warps": options.num_warps, "num_stages": options.num_stages}
    return ", ".join(f"{name}={getattr(value, '__name__', value)}" for name, value in settings.items())


def _resources_of(compiled: CompiledKernel) -> Resources:
    facts = compiled._variant.describe()
    threads, shared_bytes = facts["threads"], facts["shared_bytes"]
    blocks, most_threads = _core.occupancy(compiled._options.device, facts["function"], threads, shared_bytes)
    return Resources(threads, facts["registers"], facts["local_bytes"], shared_bytes, blocks * threads / most_threads)


def _describe(compiled: CompiledKernel, kernel: Kernel) -> None:
    function = compiled._specialisation.owner.function
    kernel.identity = compiled.hash
    kernel.place = (function.file, function.line)
    kernel.settings = _settings_of(compiled)
    kernel.read = frozenset(name for name, bits in compiled._access().items() if bits & _core.TW_READS)
    kernel.resources = None if kernel.device == CPU else _resources_of(compiled)
    kernel.remarks = _core.remarks(compiled._variant)


class _Watcher:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._seen: dict[CompiledKernel, tuple[Kernel, dict[_Shape, list[Launch]]]] = {}

    def observe(
        self,
        compiled: CompiledKernel,
        values: dict[str, Any],
        words: bytes,
        sizes: bytes,
        grid: tuple[int, int, int],
        stream: int,
    ) -> Callable[[int, int, bool], None] | None:
        if _tuning.is_trying.get():
            self._recorder.leave_out(TRIALS)
            return None
        if compiled._options.check:
            self._recorder.leave_out("in the checking mode")
            return None
        kernel, shapes = self._seen.setdefault(compiled, (Kernel(compiled.name, compiled._options.device), {}))
        recording = self._recorder.begin(kernel, values, grid, stream)
        if not recording:
            return None
        shapes.setdefault((words, sizes, grid), []).append(recording.launch)
        recording.start_clock()
        return recording.finish

    def study(self) -> None:
        count = sum(len(shapes) for _, shapes in self._seen.values())
        steps = min(max(_ALL_STEPS // max(count, 1), _FEWEST_STEPS), _MOST_STEPS)
        launched = {launch.kernel for launch in self._recorder.process.launches}  # since any fork
        for compiled, (kernel, shapes) in self._seen.items():
            if kernel not in launched:
                continue
            _describe(compiled, kernel)
            counts = _core.count_work(compiled._variant, tuple(shapes), steps)
            for launches, work in zip(shapes.values(), map(Work._make, counts), strict=True):
                for launch in launches:
                    launch.work = work


def start(recorder: Recorder) -> None:
    watcher = _Watcher(recorder)
    recorder.before_saving.append(watcher.study)
    _core.set_launch_observer(watcher.observe)
