"""The current GPU and stream, and the little memory and timing that the autotuner needs. None of it needs torch."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tilewright import _core
from tilewright.errors import ToolchainError

_T = TypeVar("_T")
_stream_getter: Callable[[int], int] | None = None


def is_substitute() -> bool:
    """Whether the driver is a stand-in, such as the emulator, of which torch knows nothing."""
    return bool(os.environ.get("TILEWRIGHT_CUDA_DRIVER"))


def torch_on_gpu() -> Any:
    """torch, if the program has imported a build of it that shares our driver; else None."""
    torch = sys.modules.get("torch")
    return torch if hasattr(getattr(torch, "_C", None), "_cuda_getCurrentRawStream") and not is_substitute() else None


def torch_has_gpu() -> bool:
    """Torch knows this even in a forked worker, where the driver cannot be started."""
    torch = torch_on_gpu()
    return bool(torch and not torch.version.hip and torch.cuda.is_available())


def follow_torch() -> None:
    """From now on, launch on torch's current stream, if the program uses torch."""
    global _stream_getter
    if not _stream_getter and (torch := torch_on_gpu()):
        _stream_getter = torch._C._cuda_getCurrentRawStream
        _core.set_stream_getter(_stream_getter)


def current_device() -> int:
    torch = torch_on_gpu()
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else _core.current_gpu()


def current_stream(device: int) -> int:
    follow_torch()
    return _stream_getter(device) if _stream_getter else 0


def device_of(address: int) -> int:
    try:
        return _core.ask_gpu(current_device(), _core.TW_REQUEST_DEVICE_OF, address)
    except ToolchainError:
        _core.gpu_count()  # if there is no driver, let that be the error
        raise TypeError(f"the address {address:#x} is not on a GPU") from None


class Stream:
    """A queue of work on one GPU: the current one, unless `handle` is given."""

    def __init__(self, device: int, handle: int = 0) -> None:
        self.device = device
        self.handle = handle or current_stream(device)

    def _ask(self, request: int, *given: int) -> int:
        return _core.ask_gpu(self.device, request, *given)

    @contextlib.contextmanager
    def allocate(self, size: int) -> Iterator[int]:
        """The address of `size` bytes. Raises MemoryError."""
        address = self._ask(_core.TW_REQUEST_ALLOCATE, max(size, 1))
        try:
            yield address
        finally:
            self.wait()
            self._ask(_core.TW_REQUEST_FREE, address)

    @contextlib.contextmanager
    def events(self, count: int) -> Iterator[list[int]]:
        events: list[int] = []
        try:
            events.extend(self._ask(_core.TW_REQUEST_CREATE_EVENT) for _ in range(count))
            yield events
        finally:
            for event in events:
                self._ask(_core.TW_REQUEST_DESTROY_EVENT, event)

    def copy(self, destination: int, source: int, size: int) -> None:
        self._ask(_core.TW_REQUEST_COPY, destination, source, size, self.handle)

    def clear(self, address: int, size: int) -> None:
        self._ask(_core.TW_REQUEST_CLEAR, address, size, self.handle)

    def record(self, event: int) -> None:
        self._ask(_core.TW_REQUEST_RECORD_EVENT, event, self.handle)

    def milliseconds_between(self, start: int, end: int) -> float:
        return self._ask(_core.TW_REQUEST_TIME_EVENTS, start, end) / 1e6

    def wait(self) -> None:
        self._ask(_core.TW_REQUEST_WAIT, self.handle)

    def reach(self, other: int) -> None:
        """Let this GPU's kernels use the memory of another, which the process must be using already."""
        self._ask(_core.TW_REQUEST_REACH, other)

    def is_capturing(self) -> bool:
        return self._ask(_core.TW_REQUEST_IS_CAPTURING, self.handle) != 0


def packaged(*patterns: str) -> list[bytes]:
    """Files of a vendor's that pip has installed, where the library would not look."""
    import glob

    searches = (os.path.join(glob.escape(folder), pattern) for folder in sys.path for pattern in patterns)
    return [os.fsencode(path) for search in searches for path in sorted(glob.glob(search))]


def offer_packaged_nvrtc() -> bool:
    return any(map(_core.offer_nvrtc, packaged("nvidia/*/lib/libnvrtc.so.*")))


@functools.cache
def packaged_ptxas(arch: int = 0) -> str:
    """One that came with PyTorch, and so suits any driver that PyTorch runs on; or "" if there is none."""
    of_triton = "triton/backends/nvidia/bin/ptxas"
    patterns = ["torch/bin/ptxas", *[f"{of_triton}-blackwell"] * (arch >= 100), of_triton, "nvidia/*/bin/ptxas"]
    return next((os.fsdecode(path) for path in packaged(*patterns) if os.access(path, os.X_OK)), "")


def offer_packaged_ptxas() -> bool:
    """For kernels that compile at once, and for a driver that is too old for one."""
    if path := packaged_ptxas():
        _core.offer_ptxas(os.fsencode(path))
    return bool(path)


def with_packaged_tools(step: Callable[[], _T]) -> _T:
    """The result of `step`, which is tried again if it lacks a tool that pip has installed."""
    offers = {"no NVRTC": offer_packaged_nvrtc, "no ptxas": offer_packaged_ptxas}
    while True:
        try:
            return step()
        except ToolchainError as error:
            offer = offers.pop(str(error).partition(":")[0], None)
            if not (offer and offer()):
                raise
