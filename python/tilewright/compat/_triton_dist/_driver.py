"""The calls of cuda-python that programs reach through `triton_dist.utils`, for the CPU's streams and the GPU's."""

from __future__ import annotations

import ctypes
import enum
import functools
import importlib
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright.runtime import driver


class Result(enum.IntEnum):
    CUDA_SUCCESS = 0
    cudaSuccess = 0


_SUCCESS = (Result.CUDA_SUCCESS,)
_WAIT_FOR_AT_LEAST, _WAIT_FOR_EQUAL = 0, 1


def is_on_gpu() -> bool:
    return bool(driver.active.get_current_target().backend == "cuda")


def _call(name: str, *words: Any) -> tuple[int]:
    return (getattr(ctypes.CDLL("libcuda.so.1"), name)(*(ctypes.c_uint64(int(word) % 2**64) for word in words)),)


def _cpu_streams() -> Any:
    return importlib.import_module("tilewright.compat._torch.streams")


def handle_of(stream: Any) -> int:
    """Of a stream of PyTorch's or one with `__cuda_stream__`, or of the current one for None."""
    if stream is None:
        stream = sys.modules["torch"].cuda.current_stream() if is_on_gpu() else _cpu_streams().current()
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return int(getattr(stream, "cuda_stream", stream))


def on_stream(stream: Any) -> Any:
    """A context that makes a stream, or the one with this handle, current."""
    handle = handle_of(stream)
    if not is_on_gpu():
        return _cpu_streams().of_handle(handle)
    streams = sys.modules["torch"].cuda
    return streams.stream(streams.ExternalStream(handle) if handle else streams.default_stream())


@tilewright.jit(do_not_specialize=["address", "value"])
def _wait(address, value, CELL: tl.constexpr, COMPARISON: tl.constexpr):  # type: ignore[no-untyped-def]
    cell = address.to(tl.int64).to(tl.pointer_type(CELL))
    dl.extra.libshmem_device.signal_wait_until(cell, COMPARISON, value)


def _wait_for_value(cell: Any, name: str) -> Callable[..., tuple[int]]:
    def wait(stream: int, address: int, value: int, flags: int) -> tuple[int]:
        if is_on_gpu():
            return _call(name, stream, address, value, flags)
        shmem = dl.extra.libshmem_device
        comparison = {_WAIT_FOR_AT_LEAST: shmem.NVSHMEM_CMP_GE, _WAIT_FOR_EQUAL: shmem.NVSHMEM_CMP_EQ}[flags]
        with on_stream(stream):
            _wait[(1,)](address, value, cell, comparison)
        return _SUCCESS

    return wait


def _write_value(cell: Any, name: str) -> Callable[..., tuple[int]]:
    def write(stream: int, address: int, value: int, flags: int) -> tuple[int]:
        if is_on_gpu():
            return _call(name, stream, address, value, flags)
        _cpu_streams().of_handle(stream).submit(functools.partial(setattr, cell.from_address(address), "value", value))
        return _SUCCESS

    return write


def _copy(destination: int, source: int, size: int, kind: int, stream: int) -> tuple[int]:
    if is_on_gpu():
        return _call("cuMemcpyAsync", destination, source, size, stream)
    # Not queued: addresses keep no tensor alive, and programs drop one as soon as its copy has been issued.
    _cpu_streams().of_handle(stream).synchronize()
    ctypes.memmove(destination, source, size)
    return _SUCCESS


def _properties(device: int) -> tuple[int, SimpleNamespace]:
    limit = driver.active.utils.get_device_properties(device)["max_shared_mem"]
    return Result.cudaSuccess, SimpleNamespace(sharedMemPerBlockOptin=limit)


cuda = SimpleNamespace(
    CUresult=Result,
    CUstreamWaitValue_flags=SimpleNamespace(
        CU_STREAM_WAIT_VALUE_GEQ=_WAIT_FOR_AT_LEAST, CU_STREAM_WAIT_VALUE_EQ=_WAIT_FOR_EQUAL
    ),
    CUstreamWriteValue_flags=SimpleNamespace(CU_STREAM_WRITE_VALUE_DEFAULT=0),
    cuStreamWaitValue32=_wait_for_value(tl.int32, "cuStreamWaitValue32_v2"),
    cuStreamWaitValue64=_wait_for_value(tl.int64, "cuStreamWaitValue64_v2"),
    cuStreamWriteValue32=_write_value(ctypes.c_uint32, "cuStreamWriteValue32_v2"),
    cuStreamWriteValue64=_write_value(ctypes.c_uint64, "cuStreamWriteValue64_v2"),
)
cudart = SimpleNamespace(
    cudaError_t=Result,
    cudaMemcpyKind=SimpleNamespace(
        cudaMemcpyHostToDevice=1, cudaMemcpyDeviceToHost=2, cudaMemcpyDeviceToDevice=3, cudaMemcpyDefault=4
    ),
    cudaMemcpyAsync=_copy,
    cudaGetDeviceProperties=_properties,
)
