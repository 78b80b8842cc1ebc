"""One search of an autotuner: compile the candidates together, time each, and leave the arrays as they were."""

from __future__ import annotations

import contextlib
import contextvars
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tilewright import _core
from tilewright._frontend import dialects
from tilewright.errors import AutotunerError, CompileTimeAssertionFailure, OutOfResources, PTXASError

from . import _background, _npu, _timing
from ._arguments import arrays_in, stream_handle
from ._arrays import CPU
from ._compiled import CompiledKernel
from ._config import Config
from ._gpu import Stream
from ._options import checking_level
from ._progress import Progress

if TYPE_CHECKING:
    from .autotuner import Autotuner

DISQUALIFYING = (OutOfResources, CompileTimeAssertionFailure, PTXASError)
_QUANTILES = (0.5, 0.2, 0.8)
_WARMUP_MILLISECONDS, _TIMED_MILLISECONDS = 5, 25
_HOPELESS_RATIO = 2  # to the best so far

# Whether the launches that this thread makes are trials, which a profile leaves out.
is_trying = contextvars.ContextVar("is_trying", default=False)


class Search:
    def __init__(self, tuner: Autotuner, args: tuple[Any, ...], kwargs: dict[str, Any], device: int) -> None:
        self._tuner = tuner
        self._args = args
        self._kwargs = kwargs
        self._device = device
        self._values = dict(zip(tuner.arg_names, args, strict=False)) | kwargs
        self._progress = Progress(f"tuning {tuner.base_fn.__name__}")
        self._failures: list[Exception] = []
        self._stream = None
        if device != CPU and not self.is_on_npu:
            arrays = [array for value in self._values.values() for array in arrays_in(value)]
            named = next((array.stream for array in arrays if array.stream), 0)
            self._stream = Stream(device, stream_handle(kwargs.get("stream") or named))

    @property
    def is_on_npu(self) -> bool:
        """Nothing is timed there: the first configuration that fits is taken."""
        return self._device >= _npu.FIRST_DEVICE

    def can_time(self) -> bool:
        """Not while a CUDA graph is being captured, since nothing runs then."""
        return not (self._stream and self._stream.is_capturing())

    @contextlib.contextmanager
    def _disqualifying(self) -> Iterator[None]:
        try:
            yield
        except DISQUALIFYING as failure:
            self._failures.append(failure)

    def _show(self, step: str, done: int, total: int) -> None:
        self._progress.activity = f"tuning {self._tuner.base_fn.__name__}: {step} {done}/{total}"

    def _give_up(self) -> Exception:
        return self._failures[0] if self._failures else AutotunerError("there is no configuration to choose from")

    # ---- Compiling ----

    def _build(self, config: Config) -> Any:
        keywords = self._tuner._keywords(config, self._args, self._kwargs)
        with _background.deferred():
            return self._tuner.fn.run(*self._args, **(keywords | {"warmup": True}))

    def first_usable(self, configs: Sequence[Config]) -> Config:
        for config in configs:
            with self._disqualifying():
                _load(self._build(config))
                return config
        raise self._give_up()

    def _compile(self, configs: Sequence[Config]) -> list[tuple[Config, Any]]:
        """The configurations that can run, with their kernels."""
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)), "tilewright-compile")
        try:
            jobs, usable = [], []
            loads: dict[Any, Any] = {}
            for config in configs:
                with self._disqualifying():
                    kernel = self._build(config)
                    identity = self._identity(config, kernel)
                    if identity not in loads:
                        loads[identity] = pool.submit(_load, kernel)
                    jobs.append((config, kernel, loads[identity]))
                self._show("compiling", sum(job.done() for job in loads.values()), len(configs))
            for done, (config, kernel, job) in enumerate(jobs):
                self._show("compiling", done, len(jobs))
                with self._disqualifying():
                    job.result()
                    usable.append((config, kernel))
            return usable
        finally:
            pool.shutdown(cancel_futures=True)

    def _identity(self, config: Config, kernel: Any) -> Any:
        """Equal for configurations that do the same thing: on the CPU, warps and stages mean nothing."""
        if self._device == CPU and isinstance(kernel, CompiledKernel) and not self._tuner._do_bench:
            return kernel.asm["ir"], repr(config.kwargs), config.num_cpu_threads, config.pre_hook
        return id(config)

    # ---- Timing ----

    def _preserve(self, kernels: Sequence[Any]) -> contextlib.AbstractContextManager[Callable[[], None]]:
        from ._backup import preserved

        access = dict.fromkeys(self._tuner.restore_value, _core.TW_READS | _core.TW_WRITES)
        for kernel in kernels:
            known = (
                kernel._access()
                if isinstance(kernel, CompiledKernel)
                else dict.fromkeys(self._values, _core.TW_READS | _core.TW_WRITES)
            )
            for name, bits in known.items():
                access[name] = access.get(name, 0) | bits
        arrays = [(array, bits) for name, bits in access.items() if bits for array in arrays_in(self._values.get(name))]
        written = [array.span for array, bits in arrays if bits & _core.TW_WRITES and not array.is_read_only]
        return preserved(written, [array.span for array, bits in arrays if bits & _core.TW_READS], self._stream)

    def _time(self, config: Config, run: _timing.Timer, restore: Callable[[], None], best: float) -> list[float]:
        tuner = self._tuner
        keywords = self._kwargs | config.all_kwargs()
        values = self._values | keywords

        def prepare() -> None:
            restore()
            if config.pre_hook:
                config.pre_hook(values)
            tuner.pre_hook(values)

        def launch() -> None:
            try:
                tuner.fn.run(*self._args, **keywords)
            except Exception as error:
                tuner.post_hook(values, exception=error)
                raise
            tuner.post_hook(values, exception=None)

        def trial() -> None:
            prepare()
            launch()

        if tuner._do_bench:
            measured = tuner._do_bench(trial, quantiles=_QUANTILES)
            return list(measured) if isinstance(measured, Sequence) else [measured] * len(_QUANTILES)
        warmup = _WARMUP_MILLISECONDS if tuner.num_warmups is None else tuner.num_warmups
        rep = _TIMED_MILLISECONDS if tuner.num_reps is None else tuner.num_reps
        return _timing.quantiles_of(
            _timing.sample(run, launch, prepare, warmup, rep, _HOPELESS_RATIO * best), _QUANTILES
        )

    def time_all(self, configs: Sequence[Config]) -> dict[Config, list[float]]:
        """Each configuration's median, 20th and 80th percentile in milliseconds; infinite if it cannot run."""
        timings = {config: [math.inf] * len(_QUANTILES) for config in configs}
        measured: dict[Any, list[float]] = {}
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._progress)
            usable = self._compile(configs)
            restore = stack.enter_context(self._preserve([kernel for _, kernel in usable]))
            run = stack.enter_context(_timing.timer(self._device, self._stream.handle if self._stream else 0))
            stack.enter_context(_background.deferred())  # which also holds back notices about mere candidates
            stack.callback(is_trying.reset, is_trying.set(True))
            for done, (config, kernel) in enumerate(usable):
                self._show("timing", done, len(usable))
                identity = self._identity(config, kernel)
                with self._disqualifying():
                    if identity not in measured:
                        best = min((times[0] for times in measured.values()), default=math.inf)
                        measured[identity] = self._time(config, run, restore, best)
                    timings[config] = measured[identity]
        if not measured:
            raise self._give_up()
        return timings

    # ---- Timings on disk ----

    def _entry_name(self, key: tuple[Any, ...], configs: Sequence[Config]) -> str:
        function = self._tuner._function
        machine = _core.describe_cpu() if self._device == CPU else _core.describe_gpu(self._device)
        constants = [self._values.get(parameter.name) for parameter in function.params if parameter.is_constexpr]
        checking = checking_level(self._kwargs.get("check") if "check" not in function.arg_names else None)
        chip = dialects.selected.hardware and (dialects.selected.hardware, _npu.compiler())  # which rule some out
        return ascii(("choice", function.cache_key, machine, chip, checking, key, constants, configs))

    def recall(self, key: tuple[Any, ...], configs: Sequence[Config]) -> dict[Config, list[float]] | None:
        stored = _core.cache_read(self._entry_name(key, configs))
        if stored is None:
            return None
        rows = ([float(word) for word in line.split()] for line in stored.splitlines())
        return dict(zip(configs, rows, strict=True))

    def store(self, key: tuple[Any, ...], configs: Sequence[Config], timings: dict[Config, list[float]]) -> None:
        lines = (" ".join(str(float(time)) for time in timings[config]) for config in configs)
        _core.cache_write(self._entry_name(key, configs), "\n".join(lines).encode())


def _load(kernel: Any) -> None:
    if isinstance(kernel, CompiledKernel):  # a wrapper of the user's may return anything
        kernel._init_handles()
