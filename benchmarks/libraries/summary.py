"""The two compilers' rows as text, and the ratios for a chart. Every ratio is Triton's time over ours."""

import dataclasses
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilewright._profiler import sketches
from tilewright._profiler.comparison import TOLERANCE

Rows = dict[str, dict[str, Any]]  # by case

SHORTEST = 5.0  # microseconds; a shorter kernel is mostly launch latency, and is left out of the figures
NOTABLE, BEHIND = 10.0, 0.95  # a kernel of more microseconds than the first, and a lower ratio than the second


@dataclasses.dataclass
class Summary:
    lines: list[str] = dataclasses.field(default_factory=list)
    times: dict[tuple[str, str], tuple[float, float]] = dataclasses.field(default_factory=dict)  # by case and kernel
    first_calls: dict[str, float] = dataclasses.field(default_factory=dict)  # a ratio for each case
    failed: list[str] = dataclasses.field(default_factory=list)  # under Tilewright
    different: list[str] = dataclasses.field(default_factory=list)

    def ratios(self, group: str = "") -> dict[tuple[str, str], float]:
        return {key: theirs / ours for key, (ours, theirs) in self.times.items() if key[0].startswith(group)}

    def groups(self) -> list[str]:
        return list(dict.fromkeys(case.partition("/")[0] for case, _ in self.times))


def _distance(ours: list[Any], theirs: list[Any]) -> float:
    if [np.shape(sketch) for sketch in ours] != [np.shape(sketch) for sketch in theirs]:
        return np.inf
    return max(map(sketches.distance_overall, map(np.array, ours), map(np.array, theirs)), default=0.0)


def _add_case(summary: Summary, name: str, ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    both = {
        kernel: (time, theirs["kernels"][kernel])
        for kernel, time in ours["kernels"].items()
        if kernel in theirs["kernels"]
    }
    own, peer = (sum(times[side] for times in both.values()) for side in (0, 1))
    summary.lines.append(f"{name:52} {own:9.1f} us {peer / own:5.2f}x" if both else f"{name}: no kernel was timed")
    if "whole_call" in ours and "whole_call" in theirs:
        ratio = theirs["whole_call"] / ours["whole_call"]
        summary.lines.append(f"    {'the whole call':48} {ours['whole_call']:9.1f} us {ratio:5.2f}x")
    summary.first_calls[name] = theirs["first_call_seconds"] / ours["first_call_seconds"]
    for kernel, times in sorted(both.items(), key=lambda item: -item[1][0]):
        if max(times) >= SHORTEST:
            summary.times[name, kernel] = times
            line = f"    {kernel[:48]:48} {times[0]:9.1f} us {times[1] / times[0]:5.2f}x  {ours['configs'][kernel]}"
            summary.lines.append(line.rstrip())
    distances = list(map(_distance, ours["sketches"], theirs["sketches"]))
    for number, distance in enumerate(distances):
        if distance > TOLERANCE:
            summary.lines.append(f"    RESULTS DIFFER by {distance:.2g} in round {number}")
    if max(distances) > TOLERANCE:
        summary.different.append(name)


def _table(summary: Summary) -> Iterator[str]:
    slow = f"Over {NOTABLE:g} us and below {BEHIND}x"
    yield f"| Group | Kernels | Geometric mean | Median | Worst | {slow} | First call |"
    yield "|---|--:|--:|--:|---|--:|--:|"
    for group in [*summary.groups(), ""]:
        ratios = summary.ratios(group)
        worst = min(ratios, key=ratios.__getitem__)
        behind = sum(ratio < BEHIND and max(summary.times[key]) > NOTABLE for key, ratio in ratios.items())
        first_calls = [ratio for case, ratio in summary.first_calls.items() if case.startswith(group)]
        yield (
            f"| {group or 'all'} | {len(ratios)} | {statistics.geometric_mean(ratios.values()):.2f}x "
            f"| {statistics.median(ratios.values()):.2f}x | {ratios[worst]:.2f}x ({worst[1]}) | {behind} "
            f"| {statistics.geometric_mean(first_calls):.1f}x |"
        )


def summarise(ours: Rows, triton: Rows) -> Summary:
    summary = Summary()
    for name, row in sorted(ours.items()):
        peer = triton.get(name)
        if "error" in row:
            summary.failed.append(name)
            summary.lines.append(f"{name}: FAILED: {row['error']}")
        elif not peer:
            summary.lines.append(f"{name}: ran")
        elif "error" in peer:
            summary.lines.append(f"{name}: ran, but failed under Triton: {peer['error']}")
        elif row.get("machine") != peer.get("machine"):
            summary.lines.append(f"{name}: ran, but Triton's figures are from another machine")
        else:
            _add_case(summary, name, row, peer)
    if summary.times:
        summary.lines += ["", *_table(summary)]
    summary.lines += ["", f"{len(ours)} cases: {len(summary.failed)} failed, {len(summary.different)} differ"]
    return summary
