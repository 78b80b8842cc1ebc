"""What a profiled process saves for the command to read. Times are in nanoseconds, on the host's monotonic clock."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

Place = tuple[str, int]  # a file and a line


class Work(NamedTuple):
    """A tw_work: see src/analysis/work.h."""

    bytes: float
    byte_certainty: int
    flops: dict[str, float]  # by kind of dot
    flop_certainty: int
    is_sampled: bool
    obstacle: Place | None


class Resources(NamedTuple):
    """What one block of a kernel takes of a GPU."""

    threads: int
    registers: int
    local_bytes: int
    shared_bytes: int
    occupancy: float


@dataclasses.dataclass(eq=False)
class Kernel:
    """One compiled variant. Of Triton's, only the name and the device are known."""

    name: str
    device: int
    identity: str = ""  # equal in processes that compiled the same variant
    place: Place = ("", 0)
    settings: str = ""
    read: frozenset[str] = frozenset()  # the parameters that it may read through
    resources: Resources | None = None
    remarks: list[tuple[Place | None, str]] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(eq=False, slots=True)
class Launch:
    kernel: Kernel
    grid: tuple[int, ...]
    stream: int
    thread: int
    host_start: int = 0
    host_end: int = 0
    start: float = 0
    duration: float | None = None  # on the device; None if it could not be timed
    work: Work | None = None
    # Only when compilers are compared, both by the name of the argument:
    arguments: dict[str, str] = dataclasses.field(default_factory=dict)
    sketches: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Process:
    pid: int
    rank: str | None
    launches: list[Launch] = dataclasses.field(default_factory=list)
    left_out: dict[str, int] = dataclasses.field(default_factory=dict)  # counts of launches, by the reason
    gpus: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)  # their properties, by device
    empty_kernel: float | None = None  # the duration that a kernel which does nothing is given
