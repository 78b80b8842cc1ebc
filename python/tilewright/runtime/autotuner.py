"""`autotune` and `heuristics`, which wrap a kernel and supply some of its arguments.

Once a launch has been through `run`, the extension does the same work for later ones; see its wrappers.c.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tilewright import _core, knobs
from tilewright.errors import ArgumentError, AutotunerError, OutOfResources, PTXASError

from ._arrays import CPU, MockTensor, TensorWrapper
from ._config import Config
from ._tuning import DISQUALIFYING, Search
from .jit import JITFunction, KernelInterface

__all__ = ["Autotuner", "Config", "Heuristics", "OutOfResources", "PTXASError", "autotune", "heuristics"]


class _Wrapper(KernelInterface[Any]):
    def __init__(self, fn: Any, arg_names: Sequence[str], layer: tuple[int, Any, Any]) -> None:
        self.fn = fn
        self.arg_names = arg_names
        function = fn
        while not isinstance(function, JITFunction):
            if not hasattr(function, "fn"):
                raise TypeError(f"{fn!r} is not a kernel: put @jit below @autotune and @heuristics")
            function = function.fn
        self._function = function
        self.base_fn = function.fn
        self._layers = (layer, *fn._layers) if isinstance(fn, KernelInterface) and fn._layers else ()

    @functools.cached_property
    def _binder(self) -> _core.Binder:  # type: ignore[override]
        return self._function._binder

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Inside a kernel, call the function itself: its caller supplies every argument."""
        return self._function(*args, **kwargs)


class Heuristics(_Wrapper):
    def __init__(self, fn: Any, arg_names: Sequence[str], values: dict[str, Callable[[dict[str, Any]], Any]]) -> None:
        super().__init__(fn, arg_names, (_core.TW_LAYER_HEURISTICS, self, _HEURISTICS_RUN))
        self.values = values

    def run(self, *args: Any, **kwargs: Any) -> Any:
        known = self._function._specialiser.defaults | dict(zip(self.arg_names, args, strict=False)) | kwargs
        for name, compute in self.values.items():
            known[name] = kwargs[name] = compute(known)
        return self.fn.run(*args, **kwargs)


def _zero(array: Any) -> None:
    array = array.base if isinstance(array, TensorWrapper) else array
    if hasattr(array, "zero_"):
        array.zero_()
    elif array is not None:
        array[...] = 0


def _device_of(key: tuple[Any, ...]) -> int:
    return CPU if key[-1] == "cpu" else int(key[-1])


class Autotuner(_Wrapper):
    """A kernel that times its configurations at the first launch for each key. `autotune` describes the arguments."""

    best_config: Config
    configs_timings: dict[Config, list[float]]
    bench_time: float

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Iterable[Config],
        key: Iterable[str],
        reset_to_zero: Iterable[str] | None = None,
        restore_value: Iterable[str] | None = None,
        pre_hook: Callable[..., Any] | None = None,
        post_hook: Callable[..., Any] | None = None,
        prune_configs_by: dict[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        super().__init__(fn, arg_names, (_core.TW_LAYER_AUTOTUNER, self, _AUTOTUNER_RUN))
        self.configs = list(configs or ()) or [Config({})]
        self.keys = list(key)
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.cache_results = cache_results
        self.reset_to_zero = list(reset_to_zero or ())
        self.restore_value = list(restore_value or ())
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)  # subclasses ask
        self.pre_hook = pre_hook or self._reset
        self.post_hook = post_hook or (lambda values, exception: None)
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)
        self.num_warmups = warmup
        self.num_reps = rep
        self.use_cuda_graph = use_cuda_graph
        self.nargs: dict[str, Any] | None = None
        self._do_bench = do_bench
        self._lock = threading.RLock()
        self._tuned_slots: tuple[int, ...] = ()

    def _reset(self, values: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            _zero(values[name])

    def _keywords(self, config: Config, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The keywords of a launch with `config`, once its hook has seen them."""
        added, positional = config.all_kwargs(), dict(zip(self.arg_names, args, strict=False))
        if conflicts := sorted(added.keys() & (kwargs.keys() | positional.keys())):
            raise ArgumentError(
                f"Conflicting meta-parameters: {', '.join(conflicts)}. The autotuner of {self.base_fn.__name__}() sets "
                "them, so the launch must not"
            )
        if config.pre_hook:
            config.pre_hook(positional | kwargs | added)
        return kwargs | added

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or ())
            if not configs:
                raise AutotunerError("No valid autotuner configs after pruning: early_config_prune must return one")
        count = self.configs_top_k
        if self.perf_model:
            if isinstance(count, float) and count <= 1:
                count = max(int(len(self.configs) * count), 1)
            if not isinstance(count, int):
                raise TypeError(f"top_k must be an int, or a float of at most 1.0, not {count!r}")
            if len(configs) > count:
                model, values = self.perf_model, (self.nargs or {}) | kwargs
                configs = sorted(configs, key=lambda config: model(**(values | config.all_kwargs())))[:count]
        return configs

    @contextlib.contextmanager
    def _tuning(self, args: tuple[Any, ...]) -> Iterator[None]:
        """One thread at a time, so that the others wait for its choice and do not disturb its timings."""
        with self._lock:
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                yield
            finally:
                self.nargs = None

    def _bench(self, *args: Any, config: Config, **kwargs: Any) -> list[float]:
        """The timings of one configuration, for subclasses that search in their own way."""
        search = Search(self, args, kwargs, _device_of(self._key(args, kwargs)))
        try:
            return search.time_all([config])[config]
        except DISQUALIFYING:
            return [math.inf] * 3

    def _choose(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        if len(self.configs) == 1:
            return self.cache.setdefault(key, self.configs[0])
        configs = self.prune_configs(kwargs)
        search = Search(self, args, kwargs, _device_of(key))
        if kwargs.get("warmup") or search.is_on_npu:
            return search.first_usable(configs)
        # A benchmark of the user's may measure anything, so its verdict is kept only on request.
        persists = self.cache_results or (knobs.autotuning.cache and not self._do_bench)
        timings = search.recall(key, configs) if persists else None
        if timings is None and not search.can_time():
            return search.first_usable(configs)
        self.bench_time = 0.0
        if timings is None and knobs.autotuning.enabled:
            started = time.perf_counter()
            timings = search.time_all(configs)
            self.bench_time = time.perf_counter() - started
            if persists:
                search.store(key, configs, timings)
        self.configs_timings = timings or {}
        chosen = min(configs, key=timings.__getitem__) if timings else search.first_usable(configs)
        if knobs.autotuning.print:
            print(f"Tuning {self.base_fn.__name__} for {key} took {self.bench_time:.2f}s; best config: {chosen}")
        self.pre_hook((self.nargs or {}) | kwargs | chosen.all_kwargs(), reset_only=True)
        self.cache[key] = chosen
        return chosen

    def _key(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The values that `keys` names, the type of each array, and "cpu" or the index of a GPU."""
        names = self._function.arg_names
        # A lone configuration suits every key, and the cache should not grow with them.
        keys = dict.fromkeys(self.keys) if len(self.configs) > 1 else {}
        self._tuned_slots = tuple(names.index(name) for name in keys if name in names)
        given = {name: value for name, value in kwargs.items() if name in names}
        return self._binder.tuning_key(self._tuned_slots, *args, **given)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        key = self._key(args, kwargs)
        config = self.cache.get(key)
        if config is None:
            with self._tuning(args):
                config = self.cache.get(key) or self._choose(key, args, kwargs)
        self.best_config = config
        result = self.fn.run(*args, **self._keywords(config, args, kwargs))
        if not config.pre_hook:
            config._settings = tuple(itertools.chain.from_iterable(config.all_kwargs().items()))
        return result

    def warmup(self, *args: Any, grid: Any = None, **kwargs: Any) -> list[Any]:
        """Compile every configuration that pruning leaves."""
        args = tuple(map(MockTensor.wrap_dtype, args))
        with self._tuning(args):
            configs = self.prune_configs(kwargs | {"grid": grid})
        return [self.fn.warmup(*args, grid=grid, **self._keywords(config, args, kwargs)) for config in configs]


_HEURISTICS_RUN, _AUTOTUNER_RUN = Heuristics.run, Autotuner.run


def _arg_names(fn: Any) -> Sequence[str]:
    if not hasattr(fn, "arg_names"):
        raise TypeError(f"{fn!r} is not a kernel: put @jit below @autotune and @heuristics")
    return list(fn.arg_names)


def autotune(
    configs: Iterable[Config],
    key: Iterable[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Choose the fastest of `configs` for each value of the arguments named in `key`, type of array and device.

    Trials run on the caller's arrays, and whatever they write is put back. `reset_to_zero` names arrays to clear before
    each trial and once after tuning; `restore_value`, arrays to put back even if the kernel does not seem to write
    them. `pre_hook(arguments, reset_only=False)` and `post_hook(arguments, exception)` surround each trial.
    `prune_configs_by` may hold `early_config_prune(configs, named_args, **kwargs)`, and a `perf_model` with its
    `top_k`. `warmup` and `rep` are milliseconds for each configuration; `do_bench(fn, quantiles)` replaces the timer.
    """
    return lambda fn: Autotuner(
        fn,
        _arg_names(fn),
        configs,
        key,
        reset_to_zero,
        restore_value,
        pre_hook,
        post_hook,
        prune_configs_by,
        warmup,
        rep,
        use_cuda_graph,
        do_bench,
        cache_results,
    )


def heuristics(values: dict[str, Callable[[dict[str, Any]], Any]]) -> Callable[[Any], Heuristics]:
    """Compute arguments from the others. Each function gets a dict of all that are known, earlier results included."""
    return lambda fn: Heuristics(fn, _arg_names(fn), values)
