"""The launches as a timeline, in the Trace Event format that Perfetto and chrome://tracing open."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from tilewright.runtime._arrays import CPU

from .records import Process


def _events_of(process: Process, compiler: str, origin: float) -> Iterator[dict[str, Any]]:
    tracks: dict[str, int] = {}

    def span(track: str, name: str, start: float, duration: float, details: dict[str, Any]) -> dict[str, Any]:
        where = {"pid": process.pid, "tid": tracks.setdefault(track, len(tracks) + 1)}
        return {"ph": "X", "name": name, "ts": (start - origin) / 1e3, "dur": duration / 1e3, **where, "args": details}

    for launch in process.launches:
        kernel, thread = launch.kernel, f"thread {launch.thread}"
        details = {"grid": launch.grid, "settings": kernel.settings, **launch.arguments}
        if kernel.device != CPU:
            yield span(thread, f"launch {kernel.name}", launch.host_start, launch.host_end - launch.host_start, {})
        if launch.duration is not None:
            track = thread if kernel.device == CPU else f"cuda:{kernel.device} stream {launch.stream:#x}"
            yield span(track, kernel.name, launch.start, launch.duration, details)
    name = compiler if process.rank is None else f"{compiler}, rank {process.rank}"
    yield {"ph": "M", "name": "process_name", "pid": process.pid, "args": {"name": name}}
    for track, number in tracks.items():
        yield {"ph": "M", "name": "thread_name", "pid": process.pid, "tid": number, "args": {"name": track}}


def write(file: IO[str], runs: Mapping[str, Sequence[Process]]) -> None:
    """Each compiler's run starts at 0, so that they lie side by side."""
    events: list[dict[str, Any]] = []
    for compiler, processes in runs.items():
        launches = [launch for process in processes for launch in process.launches]
        origin = min((min(launch.host_start, launch.start or launch.host_start) for launch in launches), default=0)
        events += (event for process in processes for event in _events_of(process, compiler, origin))
    json.dump({"traceEvents": events, "displayTimeUnit": "ns"}, file)
