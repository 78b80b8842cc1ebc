"""`torch.cuda` for a program whose GPU is really the CPU: one device, with the streams of streams.py."""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import re
import resource
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from tilewright.compat._torch import generators, streams, tensors
from tilewright.compat._torch.pretence import pretend_on_module
from tilewright.compat._torch.streams import Event, Stream
from tilewright.errors import ArgumentError, ToolchainError


def _claimed_capability() -> tuple[int, int]:
    """8.0 is new enough for bf16 and tf32, and old enough that programs do not reach for Hopper's inline assembly."""
    text = os.environ.get("TILEWRIGHT_CPU_CAPABILITY") or "8.0"
    if not (parts := re.fullmatch(r"(\d+)\.(\d)", text)):
        raise ArgumentError(f"TILEWRIGHT_CPU_CAPABILITY must be a compute capability, such as 9.0, not {text!r}")
    return int(parts[1]), int(parts[2])


_CAPABILITY = _claimed_capability()
least_multiprocessors = 1


def _nothing(*arguments: Any, **keywords: Any) -> None:
    pass


def _always(value: Any) -> Any:
    return lambda *arguments, **keywords: value


class _Guard(contextlib.nullcontext[None]):
    """Selects the only device."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__()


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


def _memory_stats(device: Any = None) -> dict[str, int]:
    figures = {"current": _resident_bytes(), "peak": _peak_resident_bytes()}
    kinds = ("allocated", "reserved", "active")
    return {f"{kind}_bytes.all.{when}": figure for kind in kinds for when, figure in figures.items()}


class DeviceProperties(SimpleNamespace):
    """Helion recognises these by their class."""


def _properties(device: Any = None) -> DeviceProperties:
    from tilewright.runtime import driver

    ours = driver.active.utils.get_device_properties(0)
    return DeviceProperties(
        name=f"CPU ({platform.machine()})",
        major=_CAPABILITY[0],
        minor=_CAPABILITY[1],
        total_memory=_memory_bytes("SC_PHYS_PAGES"),
        multi_processor_count=max(ours["multiprocessor_count"], least_multiprocessors),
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


@functools.cache
def members() -> dict[str, Any]:
    """What such a module holds, by name."""
    pretences: dict[str, Any] = {
        "CUDAGraph": CUDAGraph,
        "_CudaDeviceProperties": DeviceProperties,
        "Event": Event,
        "Stream": Stream,
        "StreamContext": streams.StreamContext,
        "stream": streams.StreamContext,
        "current_stream": streams.current,
        "default_stream": _always(streams.default),
        "set_stream": streams.set_stream,
        "synchronize": streams.synchronize,
        "get_device_properties": _properties,
        "get_device_name": lambda device=None: _properties().name,
        "get_device_capability": _always(_CAPABILITY),
        "device_count": _always(1),
        "memory_stats": _memory_stats,
        "current_device": _always(0),
        "is_current_stream_capturing": _always(False),
        "mem_get_info": lambda device=None: (_memory_bytes("SC_AVPHYS_PAGES"), _memory_bytes("SC_PHYS_PAGES")),
        "memory_summary": lambda *arguments, **keywords: f"{_resident_bytes()} bytes of the CPU's memory are in use",
        **generators.members(),
    }
    for value, names in (
        (_always(True), "is_available is_initialized is_bf16_supported"),
        (_Guard, "device device_of _DeviceGuard"),
        (_resident_bytes, "memory_allocated memory_reserved"),
        (_peak_resident_bytes, "max_memory_allocated max_memory_reserved"),
        (_refuse_graphs, "graph make_graphed_callables"),
        (_nothing, "init set_device empty_cache ipc_collect set_per_process_memory_fraction"),
        (_nothing, "reset_peak_memory_stats reset_max_memory_allocated reset_accumulated_memory_stats _sleep"),
    ):
        pretences.update(dict.fromkeys(names.split(), value))
    return pretences


def imitate() -> None:
    """Give programs a working `torch.cuda`."""
    pretences = members()
    for module in torch.cuda, torch.cuda.random, torch.cuda.memory, torch.cuda.streams, torch.cuda.graphs:
        pretend_on_module(module, pretences)
    # Libraries that go by Triton's target, which is "cpu", ask `torch.cpu` what they would ask `torch.cuda`.
    pretend_on_module(torch.cpu, {"Event": Event, "Stream": Stream})
    for name, value in (("device", _Guard), ("set_stream", streams.set_stream), ("get_device_properties", _properties)):
        vars(torch.cpu).setdefault(name, value)
    markers = dict.fromkeys(("range_push", "range_pop", "mark"), _nothing)
    pretend_on_module(torch.cuda.nvtx, {**markers, "range": _Guard})
    pretend_on_module(torch.cuda.profiler, {"start": _nothing, "stop": _nothing, "profile": _Guard})
    if accelerator := getattr(torch, "accelerator", None):
        current = {"current_accelerator": _always(torch.device("cuda")), "current_device_index": _always(0)}
        pretend_on_module(accelerator, {**pretences, **current, "set_device_index": _nothing, "device_index": _Guard})
    _serve_generated_code()


def _serve_generated_code() -> None:
    """Programs that began as the output of `torch.compile` use these private names."""
    guards = torch._C._dynamo.guards

    def empty_strided(*arguments: Any) -> Any:
        tensors.admit_gpu_tensors()
        return guards._empty_strided_cpu(*arguments)

    torch._C._cuda_getCurrentRawStream, guards._empty_strided_cuda = _always(0), empty_strided
