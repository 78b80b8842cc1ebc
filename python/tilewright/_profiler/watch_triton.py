"""Record the launches of upstream Triton, for `--against`: on a GPU by its launch hooks, or else in its interpreter."""

from __future__ import annotations

import functools
import importlib
import os
import threading
import time
from collections.abc import Iterable
from typing import Any

from tilewright.errors import ToolchainError
from tilewright.runtime._arrays import CPU

from .recorder import TRIALS, Recorder, Recording
from .records import Kernel

_kernel_named = functools.cache(Kernel)


class _Thread(threading.local):
    is_trying = False
    recording: Recording | None = None
    host_start = 0


_thread = _Thread()


def _begin(
    recorder: Recorder, kernel: Kernel, values: dict[str, Any], grid: Iterable[Any], stream: int
) -> Recording | None:
    if _thread.is_trying:
        recorder.leave_out(TRIALS)
        return None
    return recorder.begin(kernel, values, tuple(map(int, grid)), stream)


def _watch_autotuner(tuner: Any, is_interpreted: bool) -> None:
    bench = tuner._bench

    def bench_unrecorded(*args: Any, **kwargs: Any) -> Any:
        if is_interpreted:  # which has no times to choose by
            return [0.0] * 3
        _thread.is_trying = True
        try:
            return bench(*args, **kwargs)
        finally:
            _thread.is_trying = False

    tuner._bench = bench_unrecorded


def _watch_compiled_kernels(recorder: Recorder, triton: Any) -> None:
    """Every launch asks its kernel for metadata, with the arguments. The hooks then run just around the launch."""
    compiled = triton.compiler.CompiledKernel
    make_metadata = compiled.launch_metadata

    def launch_metadata(self: Any, grid: Any, stream: int, *args: Any) -> Any:
        metadata = make_metadata(self, grid, stream, *args)  # which loads the kernel
        names = getattr(getattr(self.src, "fn", None), "arg_names", ())
        kernel = _kernel_named(self.name, triton.runtime.driver.active.get_current_device())
        _thread.recording = _begin(recorder, kernel, dict(zip(names, args, strict=False)), grid, stream or 0)
        return metadata

    def enter(metadata: Any) -> None:
        if _thread.recording:
            _thread.recording.start_clock()
            _thread.host_start = time.monotonic_ns()

    def leave(metadata: Any) -> None:
        recording, _thread.recording = _thread.recording, None
        if recording:
            recording.finish(_thread.host_start, time.monotonic_ns(), True)

    compiled.launch_metadata = launch_metadata
    triton.knobs.runtime.launch_enter_hook.add(enter)
    triton.knobs.runtime.launch_exit_hook.add(leave)


def _watch_interpreter(recorder: Recorder) -> None:
    interpreted = importlib.import_module("triton.runtime.interpreter").InterpretedFunction
    run = interpreted.run

    def run_recorded(self: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        values = dict(zip(self.arg_names, args, strict=False)) | kwargs
        values = {name: values[name] for name in self.arg_names if name in values}
        kernel, start = _kernel_named(self.fn.__name__, CPU), time.monotonic_ns()
        recording = None if warmup else _begin(recorder, kernel, values, () if callable(grid) else grid, 0)
        result = run(self, *args, grid=grid, warmup=warmup, **kwargs)
        if recording:
            recording.finish(start, time.monotonic_ns(), True)
        return result

    interpreted.run = run_recorded


def start(recorder: Recorder) -> None:
    """Once the program has imported Triton."""
    triton = importlib.import_module("triton")
    if not hasattr(getattr(getattr(getattr(triton, "knobs", None), "runtime", None), "launch_enter_hook", None), "add"):
        raise ToolchainError(f"--against needs the launch hooks of Triton 3.6, which {triton.__version__} lacks")
    is_interpreted = os.environ.get("TRITON_INTERPRET") == "1"
    _watch_autotuner(triton.runtime.Autotuner, is_interpreted)
    if is_interpreted:
        _watch_interpreter(recorder)
    else:
        _watch_compiled_kernels(recorder, triton)
