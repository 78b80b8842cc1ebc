"""Time launches on one GPU by a pair of events each, behind a hold (see src/runtime/cuda/hold.h)."""

from __future__ import annotations

import collections
import itertools
import statistics
import threading
import time
from typing import NamedTuple

from tilewright import _core
from tilewright.runtime import _gpu

from .records import Launch

_MOST_PENDING = 2048  # more launches than a GPU queues, so reading the oldest does not make the program wait
_EMPTY_RUNS = 9


class Lap(NamedTuple):
    stream: int
    ticket: int
    held: int  # an event before the hold
    start: int
    end: int


class Stopwatch:
    def __init__(self, device: int) -> None:
        self._device = device
        # A stand-in for the driver runs each kernel as it is launched, so nothing could release a hold.
        self._tickets = itertools.repeat(0) if _gpu.is_substitute() else itertools.count(1)
        self._lock = threading.Lock()
        self._spare_events: list[int] = []
        self._pending: collections.deque[tuple[Lap, Launch]] = collections.deque()
        # By stream: the launches that have been read, and the event at which the last of them started.
        self._read: dict[int, list[Launch]] = collections.defaultdict(list)
        self._latest: dict[int, int] = {}

    def _ask(self, request: int, *given: int) -> int:
        return _core.ask_gpu(self._device, request, *given)

    def _new_event(self) -> int:
        with self._lock:
            return self._spare_events.pop() if self._spare_events else self._ask(_core.TW_REQUEST_CREATE_EVENT)

    def _between(self, start: int, end: int) -> int:
        return self._ask(_core.TW_REQUEST_TIME_EVENTS, start, end)

    def is_capturing(self, stream: int) -> bool:
        return self._ask(_core.TW_REQUEST_IS_CAPTURING, stream) != 0

    def start(self, stream: int) -> Lap:
        lap = Lap(stream, next(self._tickets), self._new_event(), self._new_event(), self._new_event())
        self._ask(_core.TW_REQUEST_RECORD_EVENT, lap.held, stream)
        _core.hold_stream(self._device, stream, lap.ticket)
        self._ask(_core.TW_REQUEST_RECORD_EVENT, lap.start, stream)
        return lap

    def stop(self, lap: Lap, launch: Launch | None) -> None:
        """`launch` gets its times later, by `finish` at the latest."""
        try:
            self._ask(_core.TW_REQUEST_RECORD_EVENT, lap.end, lap.stream)
        finally:
            _core.release_stream(self._device, lap.ticket)
        if launch:
            with self._lock:
                self._pending.append((lap, launch))
                if len(self._pending) > _MOST_PENDING:
                    self._read_oldest()

    def _read_oldest(self) -> None:
        """The driver gives intervals as 32-bit floats, so each start is measured from the one before it."""
        lap, launch = self._pending.popleft()
        duration = self._between(lap.start, lap.end)
        if self._between(lap.held, lap.start) < _core.TW_HOLD_NANOSECONDS:  # else the host's time is in it
            launch.duration = duration
        if earlier := self._read[lap.stream]:
            launch.start = earlier[-1].start + self._between(self._latest[lap.stream], lap.start)
            self._spare_events.append(self._latest[lap.stream])
        earlier.append(launch)
        self._latest[lap.stream] = lap.start
        self._spare_events += (lap.held, lap.end)

    def finish(self) -> float:
        """Wait for every launch, and put their starts on the host's clock. Gives the duration of an empty kernel."""
        with self._lock:
            while self._pending:
                self._read_oldest()
        durations = []
        for _ in range(_EMPTY_RUNS):
            lap = self.start(0)
            _core.hold_stream(self._device, 0, 0)
            self.stop(lap, None)
            durations.append(self._between(lap.start, lap.end))
        now = time.monotonic_ns()
        for stream, launches in self._read.items():
            shift = now - self._between(self._latest[stream], lap.end) - launches[-1].start
            for launch in launches:
                launch.start += shift
        return statistics.median(durations)
