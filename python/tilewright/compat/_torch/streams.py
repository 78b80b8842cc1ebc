"""CUDA's streams and events on the CPU.

Work is done as it is issued, which is a valid order and costs nothing, until a stream other than the default is given
something that may wait: a kernel that waits or spins, or an event that is pending. That runs on a thread of the
stream's own, beside the host, and whatever follows it on the stream queues behind it.
"""

from __future__ import annotations

import atexit
import collections
import itertools
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import torch

from tilewright import _core
from tilewright.compat._torch import tensors

_streams: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
_unsettled: set[Stream] = set()  # those with work, or with an error that nobody has been told of
_numbers = itertools.count()
_lock = threading.RLock()


class Event:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self._seconds: float | None = None
        self._reached = threading.Event()
        self._reached.set()

    def record(self, stream: Stream | None = None) -> None:
        reached = self._reached = threading.Event()

        def reach() -> None:
            self._seconds = time.perf_counter()
            reached.set()

        (stream or current()).submit(reach, outlives_errors=True)

    def wait(self, stream: Stream | None = None) -> None:
        (stream or current()).submit(self._reached.wait, may_wait=not self.query())

    def query(self) -> bool:
        return self._reached.is_set()

    def synchronize(self) -> None:
        self._reached.wait()
        _raise_errors()

    def elapsed_time(self, end: Event) -> float:
        for event in (self, end):
            event.synchronize()
        if self._seconds is None or end._seconds is None:
            raise RuntimeError("both events must be recorded before their elapsed time is asked for")
        return 1e3 * (end._seconds - self._seconds)


class Stream:
    device_index = priority = 0
    device = tensors.shown_device

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        self.cuda_stream = self.npu_stream = self.stream_id = next(_numbers)
        self._tasks: collections.deque[tuple[Callable[[], Any], bool]] = collections.deque()
        self._error: BaseException | None = None
        _streams[self.cuda_stream] = self

    def submit(self, task: Callable[[], Any], may_wait: bool = False, outlives_errors: bool = False) -> None:
        """Call `task` in the order of the stream."""
        with _lock:
            is_queued = bool(self._tasks) or (may_wait and self is not default)
            if is_queued:
                self._tasks.append((task, outlives_errors))
                _unsettled.add(self)
                if len(self._tasks) == 1:
                    threading.Thread(target=self._work, name="tilewright stream", daemon=True).start()
        if not is_queued:
            task()
            if may_wait:
                _raise_errors()
        elif self is current():
            _thread.order_operators(True)

    def _work(self) -> None:
        while True:
            task, outlives_errors = self._tasks[0]
            try:
                if outlives_errors or not self._error:
                    task()
            except BaseException as error:
                self._error = error
            with _lock:
                self._tasks.popleft()
                if not self._tasks:
                    if not self._error:
                        _unsettled.discard(self)
                    return

    def query(self) -> bool:
        return not self._tasks

    def synchronize(self) -> None:
        self.record_event().synchronize()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        self.wait_event(stream.record_event())

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1

    def __enter__(self) -> Stream:
        _thread.earlier.append(current())
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        set_stream(_thread.earlier.pop())


default = Stream()


def _raise_errors() -> None:
    """As on a GPU, a failure of queued work comes out wherever the host next waits."""
    for stream in list(_unsettled):
        if error := stream._error:
            while stream._tasks:  # the rest of its work is being dropped
                time.sleep(0.001)
            stream._error = None
            _unsettled.discard(stream)
            raise error


# ---- PyTorch's operators, on a stream that has work queued ----

_QUEUED = frozenset({"copy_", "fill_", "zero_", "add_", "sub_", "mul_", "__iadd__", "__isub__", "__imul__"})
_WITHOUT_DATA = frozenset({
    "__get__", "__len__", "chunk", "data_ptr", "dim", "element_size", "empty", "empty_like", "is_contiguous", "narrow",
    "numel", "permute", "select", "size", "split", "squeeze", "storage_offset", "stride", "t", "transpose", "unsqueeze",
    "untyped_storage", "view",
})  # fmt: skip


def _is_view(name: str, arguments: Any) -> bool:
    if name == "__getitem__":
        index = arguments[1] if isinstance(arguments[1], tuple) else arguments[1:]
        return all(each is None or each is Ellipsis or isinstance(each, int | slice) for each in index)
    return name in _WITHOUT_DATA or (name in ("reshape", "flatten", "contiguous") and arguments[0].is_contiguous())


class _InStreamOrder(torch.overrides.TorchFunctionMode):
    """Simple updates in place join the queue. Any other operator that touches data waits until the queue is empty."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        stream, name, keywords = current(), getattr(function, "__name__", ""), keywords or {}
        if not stream.query() and not _is_view(name, arguments):
            operands = [each for each in (*arguments, *keywords.values()) if isinstance(each, torch.Tensor)]
            if name in _QUEUED and all(type(each) is torch.Tensor and not each.requires_grad for each in operands):
                stream.submit(torch.inference_mode()(lambda: function(*arguments, **keywords)))
                return arguments[0]
            stream.synchronize()
        return function(*arguments, **keywords)


# ---- The current stream ----


class _Thread(threading.local):
    def __init__(self) -> None:
        self.stream = default
        self.earlier: list[Stream] = []
        self.mode: _InStreamOrder | None = None

    def order_operators(self, is_needed: bool) -> None:
        """A mode slows every operator, so there is one only while the current stream has had work queued."""
        if is_needed and not self.mode:
            self.mode = _InStreamOrder().__enter__()
        elif self.mode and not is_needed and torch.overrides._get_current_function_mode() is self.mode:
            self.mode.__exit__(None, None, None)
            self.mode = None


_thread = _Thread()
_threads_off_default: set[int] = set()


def current(device: Any = None) -> Stream:
    return _thread.stream


def of_handle(handle: int) -> Stream:
    """A stream that is gone has finished its work."""
    return _streams.get(int(handle), default)


def _take_launch(launch: Callable[[], None] | None, may_wait: bool) -> bool:
    stream = current()
    if stream is default or (stream.query() and not may_wait):
        return False
    if launch is None:
        stream.synchronize()
        return False
    stream.submit(launch, may_wait=True)
    return True


def set_stream(stream: Stream) -> None:
    _thread.stream = stream
    _thread.order_operators(not stream.query())
    with _lock:
        (_threads_off_default.discard if stream is default else _threads_off_default.add)(threading.get_ident())
        _core.set_launch_queue(_take_launch if _threads_off_default else None)


class StreamContext:
    """What `torch.cuda.stream` gives."""

    def __init__(self, stream: Stream | None) -> None:
        self._stream = stream

    def __enter__(self) -> None:
        (self._stream or current()).__enter__()

    def __exit__(self, *exception: object) -> None:
        current().__exit__()


def synchronize(device: Any = None) -> None:
    for stream in list(_unsettled):
        stream.synchronize()


@atexit.register
def _finish() -> None:
    if not hasattr(sys, "last_value"):
        synchronize()
