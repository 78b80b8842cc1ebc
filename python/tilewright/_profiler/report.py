"""The text that `tilewright profile` prints: a table with a row for each compiled kernel, and then the remarks."""

from __future__ import annotations

import collections
import linecache
import math
import os
import statistics
from collections.abc import Iterator, Sequence

from tilewright import _core
from tilewright.runtime._arrays import CPU

from . import limits
from .comparison import Comparison
from .records import Launch, Place, Process, Work

_RESOURCES = ("Threads", "Registers", "Spills", "Shared", "Occupancy")
_COLUMNS = ("Kernel", "Launches", "Time", "Median", "vs Triton", "Memory", "Dots", *_RESOURCES)
_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))


def _three_digits(number: float) -> str:
    return f"{number:.{0 if number >= 99.95 else 1 if number >= 9.995 else 2}f}"


def _quantity(number: float, unit: str) -> str:
    size, prefix = next((pair for pair in _PREFIXES if number >= pair[0]), _PREFIXES[-1])
    return f"{_three_digits(number / size)} {prefix}{unit}"


def _time(nanoseconds: float) -> str:
    size, unit = (1e9, "s") if nanoseconds >= 1e9 else (1e6, "ms") if nanoseconds >= 1e6 else (1e3, "us")
    return f"{_three_digits(nanoseconds / size)} {unit}"


def _place(place: Place) -> str:
    relative = os.path.relpath(place[0])
    return f"{place[0] if relative.startswith('..') else relative}:{place[1]}"


def _launches(count: int) -> str:
    return f"{count} launch{'es' * (count != 1)}"


def _rate(amount: float, at_limit: float | None, seconds: float, certainty: int, is_sampled: bool, unit: str) -> str:
    """`at_limit` is the seconds that the amount would take at the device's limit."""
    is_bound, share = certainty == _core.TW_COUNT_AT_MOST, at_limit / seconds if at_limit else None
    if certainty == _core.TW_COUNT_UNKNOWN or not amount or (is_bound and share and share > 1):
        return ""
    return f"{'<=' * is_bound}{'~' * is_sampled}{_quantity(amount / seconds, unit)}" + (
        f" {share:4.0%}" if share else ""
    )


class _Row:
    """The launches of one variant on one kind of device."""

    def __init__(self, launches: list[Launch], device: limits.Limits, multiprocessors: int) -> None:
        self.launches = launches
        self.kernel = launches[0].kernel
        self.label = self.kernel.name
        self.device = device
        self.multiprocessors = multiprocessors
        self.durations = [launch.duration for launch in launches if launch.duration is not None]
        self.works: list[Work] = [launch.work for launch in launches if launch.duration is not None and launch.work]

    def rates(self) -> dict[str, str]:
        seconds, works, peaks = sum(self.durations) / 1e9, self.works, self.device.flops_per_second
        if not seconds or not works:
            return {}
        is_sampled, moved = any(work.is_sampled for work in works), sum(work.bytes for work in works)
        flops = {kind: total for kind in works[0].flops if (total := sum(work.flops[kind] for work in works))}
        computing = sum(flops[kind] / peaks[kind] for kind in flops) if flops.keys() <= peaks.keys() else None
        moving = moved / self.device.bytes_per_second if self.device.bytes_per_second else None
        byte_certainty, flop_certainty = max(w.byte_certainty for w in works), max(w.flop_certainty for w in works)
        return {
            "Memory": _rate(moved, moving, seconds, byte_certainty, is_sampled, "B/s"),
            "Dots": _rate(sum(flops.values()), computing, seconds, flop_certainty, is_sampled, "FLOP/s"),
        }

    def cells(self, total: float, comparison: Comparison | None) -> dict[str, str]:
        cells = {"Kernel": self.label, "Launches": str(len(self.launches))}
        if self.durations and total:
            own = sum(self.durations)
            cells |= {"Time": f"{_time(own)} {own / total:4.0%}", "Median": _time(statistics.median(self.durations))}
        if comparison and (ratio := comparison.ratio(self.launches)):
            cells["vs Triton"] = f"{ratio:.2f}x"
        if resources := self.kernel.resources:
            cells |= {
                "Threads": str(resources.threads),
                "Registers": str(resources.registers),
                "Spills": f"{resources.local_bytes} B",
                "Shared": f"{resources.shared_bytes / 1024:.3g} KB",
                "Occupancy": f"{resources.occupancy:.0%}",
            }
        return cells | self.rates()

    def remarks(self) -> Iterator[tuple[Place | None, str]]:
        resources, programs = self.kernel.resources, max(math.prod(launch.grid) for launch in self.launches)
        if resources and resources.local_bytes:
            yield None, f"each thread spills {resources.local_bytes} bytes to local memory: try smaller tiles"
        if programs < self.multiprocessors:
            yield None, f"its grid fills at most {programs} of the GPU's {self.multiprocessors} multiprocessors"
        if untimed := len(self.launches) - len(self.durations):
            yield None, f"{_launches(untimed)} could not be timed, since the driver waited for the GPU while launching"
        if obstacle := next((work.obstacle for work in self.works if work.obstacle), None):
            yield obstacle, "the work done here cannot be counted from the arguments, so a rate is left out"
        yield from self.kernel.remarks


def _rows(processes: Sequence[Process]) -> list[_Row]:
    groups: dict[tuple[str, str], list[Launch]] = collections.defaultdict(list)
    gpus = {}
    for process in processes:
        gpus.update({gpu["name"]: gpu for gpu in process.gpus.values()})
        for launch in process.launches:
            kernel = launch.kernel
            groups["" if kernel.device == CPU else process.gpus[kernel.device]["name"], kernel.identity].append(launch)
    devices = {name: limits.of_gpu(gpus[name]) if name else limits.of_cpu() for name in {name for name, _ in groups}}
    rows = [
        _Row(launches, devices[name], gpus[name]["multiprocessor_count"] if name else 0)
        for (name, _), launches in groups.items()
    ]
    rows.sort(key=lambda row: -sum(row.durations))
    totals, numbers = collections.Counter(row.label for row in rows), collections.Counter[str]()
    for row in rows:
        if totals[row.kernel.name] > 1:
            numbers[row.kernel.name] += 1
            row.label += f" #{numbers[row.kernel.name]}"
    return rows


def _table(rows: list[dict[str, str]]) -> Iterator[str]:
    widths = {
        column: max(len(column), *(len(row.get(column, "")) for row in rows))
        for column in _COLUMNS
        if any(row.get(column) for row in rows)
    }
    for row in ({column: column for column in widths}, *rows):
        cells = ((str.ljust if name == "Kernel" else str.rjust)(row.get(name, ""), widths[name]) for name in widths)
        yield "  ".join(cells).rstrip()


def _remarks(row: _Row) -> Iterator[str]:
    by_place = collections.defaultdict(list)
    for place, text in row.remarks():
        by_place[place].append(text)
    yield ""
    yield f"{row.label} at {_place(row.kernel.place)}" + (f" with {row.kernel.settings}" if row.kernel.settings else "")
    yield from (f"  - {text}" for text in by_place.pop(None, ()))
    for place in sorted(filter(None, by_place)):
        yield f"  {_place(place)}: {linecache.getline(*place).strip()}"
        yield from (f"    - {text}" for text in by_place[place])


def _notes(processes: Sequence[Process], rows: Sequence[_Row], cells: Sequence[dict[str, str]]) -> Iterator[str]:
    for device in {row.device.name: row.device for row in rows}.values():
        peaks = [f"{_quantity(rate, 'FLOP/s')} in {kind}" for kind, rate in device.flops_per_second.items()]
        memory = _quantity(device.bytes_per_second, "B/s")
        yield f"Limits of the {device.name}, {device.source}: {', '.join([memory, *peaks])}."
    rates = " ".join(row.get(column, "") for row in cells for column in ("Memory", "Dots"))
    if "<=" in rates:
        yield "<= marks an upper bound: some masks, branches or addresses do not follow from the arguments."
    if "~" in rates:
        yield "~ marks a count that is scaled up from a sample of the programs."
    if floors := [process.empty_kernel for process in processes if process.empty_kernel]:
        yield f"Times on the GPU are between two events, where an empty kernel takes {_time(min(floors))}."


def _verdict(comparison: Comparison, launches: Sequence[Launch]) -> Iterator[str]:
    if ratio := comparison.ratio(launches):
        yield f"Triton's time over ours is {ratio:.2f}x, in the {_launches(len(comparison.medians))} that both made."
    elif all(launch.kernel.device == CPU for launch in launches):
        yield "On the CPU, Triton only interprets kernels, so times are not compared."
    for compiler, names in (("Tilewright", comparison.only_ours), ("Triton", comparison.only_theirs)):
        if names:
            yield f"Only {compiler} launched {', '.join(names)}."
    if difference := comparison.first_difference:
        kernel, distance = difference.launch.kernel, difference.distance
        amount = "in which elements are NaN or infinite" if math.isinf(distance) else f"by {distance:.2g} of its norm"
        yield (
            f"Results first differ after launch {difference.number} of {kernel.name} ({_place(kernel.place)}): "
            f"part of '{difference.argument}' differs {amount}."
        )
        if difference.different_inputs:
            yield f"Its inputs differed already: {', '.join(map(repr, difference.different_inputs))}."
    elif comparison.compared:
        yield (
            f"Results agree in the {_launches(comparison.compared)} compared, of {len(launches)}: "
            f"the largest relative difference is {comparison.largest_distance:.2g}."
        )
    else:
        yield "No results were compared: the two runs share no launch on PyTorch tensors."


def render(processes: Sequence[Process], comparison: Comparison | None) -> str:
    rows, launches = _rows(processes), [launch for process in processes for launch in process.launches]
    total = sum(sum(row.durations) for row in rows)
    cells = [row.cells(total, comparison) for row in rows]
    lines = ["No kernel was profiled."]
    if rows:
        among = f", in {len(processes)} processes" if len(processes) > 1 else ""
        lines = [f"{_launches(len(launches))} took {_time(total)}{among}.", "", *_table(cells), ""]
        lines += _notes(processes, rows, cells)
    left_out = sum((collections.Counter(process.left_out) for process in processes), collections.Counter[str]())
    lines += (f"Left out: {_launches(count)} {reason}." for reason, count in left_out.items())
    for row in rows:
        if any(row.remarks()) or row.label != row.kernel.name:
            lines += _remarks(row)
    if comparison:
        lines += ["", *_verdict(comparison, launches)]
    return "\n".join(lines)
