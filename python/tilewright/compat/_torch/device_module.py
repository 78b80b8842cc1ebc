"""`torch.cuda` for a program whose GPU is really the CPU: one device, on which all work is done as it is issued."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import resource
import time
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from tilewright.compat._torch.pretence import pretend_on_module
from tilewright.errors import ToolchainError

# New enough for bf16 and tf32, and old enough that programs do not reach for Hopper's inline assembly.
_CAPABILITY = (8, 0)


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def _always(value: Any) -> Any:
    return lambda *arguments, **keywords: value


class _Guard(contextlib.nullcontext[None]):
    """Selects the only device, or the only stream."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()


class Event:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._seconds: float | None = None

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end: Event) -> float:
        if self._seconds is None or end._seconds is None:
            raise RuntimeError("both events must be recorded before their elapsed time is asked for")
        return 1e3 * (end._seconds - self._seconds)

    query = _always(True)
    synchronize = wait = _nothing


class Stream(_Guard):
    cuda_stream = npu_stream = stream_id = device_index = priority = 0
    device = torch.device("cpu")

    def __enter__(self) -> Any:
        return self

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    query = _always(True)
    synchronize = wait_event = wait_stream = _nothing


def _refuse_graphs(*arguments: Any, **keywords: Any) -> NoReturn:
    raise ToolchainError("CUDA graphs need a GPU, and this program is running on the CPU")


class CUDAGraph:
    """Libraries derive from it as they are imported."""

    __new__ = _refuse_graphs


def _memory_bytes(pages: str) -> int:
    return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")


def _resident_bytes(device: Any = None) -> int:
    with open("/proc/self/statm") as usage:
        return int(usage.read().split()[1]) * resource.getpagesize()


def _peak_resident_bytes(device: Any = None) -> int:
    return max(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, _resident_bytes())


def _properties(device: Any = None) -> SimpleNamespace:
    from tilewright.runtime import driver

    ours = driver.active.utils.get_device_properties(0)
    return SimpleNamespace(
        name=f"CPU ({platform.machine()})",
        major=_CAPABILITY[0],
        minor=_CAPABILITY[1],
        total_memory=_memory_bytes("SC_PHYS_PAGES"),
        multi_processor_count=ours["multiprocessor_count"],
        shared_memory_per_block=ours["max_shared_mem"],
        shared_memory_per_block_optin=ours["max_shared_mem"],
        shared_memory_per_multiprocessor=ours["max_shared_mem"],
        regs_per_multiprocessor=ours["max_num_regs"],
        max_threads_per_multi_processor=2048,
        warp_size=32,
        L2_cache_size=1 << 20,
        is_integrated=1,
        is_multi_gpu_board=0,
    )


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(int(seed))


@functools.cache
def members() -> dict[str, Any]:
    """What such a module holds, by name."""
    stream = Stream()
    pretences: dict[str, Any] = {
        "CUDAGraph": CUDAGraph,
        "Event": Event,
        "Stream": Stream,
        "get_device_properties": _properties,
        "get_device_name": lambda device=None: _properties().name,
        "get_device_capability": _always(_CAPABILITY),
        "device_count": _always(1),
        "current_device": _always(0),
        "is_current_stream_capturing": _always(False),
        "mem_get_info": lambda device=None: (_memory_bytes("SC_AVPHYS_PAGES"), _memory_bytes("SC_PHYS_PAGES")),
        "memory_summary": lambda *arguments, **keywords: f"{_resident_bytes()} bytes of the CPU's memory are in use",
        "initial_seed": torch.initial_seed,
        "default_generators": (torch.default_generator,),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "set_rng_state": lambda new_state, device=None: torch.set_rng_state(new_state),
        "set_rng_state_all": lambda new_states: torch.set_rng_state(new_states[0]),
    }
    for value, names in (
        (_always(True), "is_available is_initialized is_bf16_supported"),
        (_always(stream), "current_stream default_stream"),
        (_Guard, "device device_of stream _DeviceGuard"),
        (_seed, "manual_seed manual_seed_all"),
        (_resident_bytes, "memory_allocated memory_reserved"),
        (_peak_resident_bytes, "max_memory_allocated max_memory_reserved"),
        (_refuse_graphs, "graph make_graphed_callables"),
        (_nothing, "init synchronize set_device set_stream empty_cache ipc_collect set_per_process_memory_fraction"),
        (_nothing, "reset_peak_memory_stats reset_max_memory_allocated reset_accumulated_memory_stats _sleep"),
    ):
        pretences.update(dict.fromkeys(names.split(), value))
    for kind in ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double"):
        pretences[f"{kind}Tensor"] = getattr(torch, f"{kind}Tensor")
    return pretences


def imitate(device_type: str) -> None:
    """Give programs a working `torch.cuda`, or whichever such module `device_type` names."""
    module, pretences = getattr(torch, device_type), members()
    pretend_on_module(module, pretences)
    # The two-faced `x.device.type` is "cpu" when used as a name, as in `getattr(torch, x.device.type).Event`.
    pretend_on_module(torch.cpu, {"Event": Event, "Stream": Stream})
    for name, value in (("device", _Guard), ("set_stream", _nothing), ("get_device_properties", _properties)):
        vars(torch.cpu).setdefault(name, value)
    if device_type == "cuda":
        markers = dict.fromkeys(("range_push", "range_pop", "mark"), _nothing)
        pretend_on_module(module.nvtx, {**markers, "range": _Guard})
        pretend_on_module(module.profiler, {"start": _nothing, "stop": _nothing, "profile": _Guard})
        _serve_generated_code()
    if accelerator := getattr(torch, "accelerator", None):
        current = {"current_accelerator": _always(torch.device(device_type)), "current_device_index": _always(0)}
        pretend_on_module(accelerator, {**pretences, **current, "set_device_index": _nothing, "device_index": _Guard})
    _fork_one_generator()


def _serve_generated_code() -> None:
    """Programs that began as the output of `torch.compile` use these private names."""
    torch._C._cuda_getCurrentRawStream = _always(0)
    guards = torch._C._dynamo.guards
    guards._empty_strided_cuda = guards._empty_strided_cpu


def _fork_one_generator() -> None:
    fork = torch.random.fork_rng

    @functools.wraps(fork)
    def fork_rng(devices: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return fork([], *arguments, **keywords)

    torch.random.fork_rng = fork_rng
