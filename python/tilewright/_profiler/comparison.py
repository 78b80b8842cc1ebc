"""Match the launches of two runs of one program, and compare their times and results."""

from __future__ import annotations

import collections
import dataclasses
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import sketches
from .records import Launch

# Tilings and orders of summing differ, and in 16 bits the differences of rounding add up through a model.
TOLERANCE = 0.03


class Difference(NamedTuple):
    launch: Launch
    number: int  # among the launches of its kernel, from 1
    argument: str
    distance: float
    different_inputs: list[str]


@dataclasses.dataclass
class Comparison:
    # For a launch of ours: the medians of our durations and of Triton's, over the launches with the same arguments.
    medians: dict[Launch, tuple[float, float]] = dataclasses.field(default_factory=dict)
    compared: int = 0  # launches, up to the first difference
    largest_distance: float = 0
    first_difference: Difference | None = None
    only_ours: list[str] = dataclasses.field(default_factory=list)  # names of kernels
    only_theirs: list[str] = dataclasses.field(default_factory=list)

    def ratio(self, launches: Sequence[Launch]) -> float | None:
        """Triton's time over ours."""
        pairs = [self.medians[launch] for launch in launches if launch in self.medians]
        ours, theirs = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
        return theirs / ours if ours and theirs else None


def _values_seen(launches: Sequence[Launch]) -> dict[tuple[str, str], set[str]]:
    seen = collections.defaultdict(set)
    for launch in launches:
        for name, value in launch.arguments.items():
            seen[launch.kernel.name, name].add(value)
    return seen


def _group(ours: Sequence[Launch], theirs: Sequence[Launch]) -> list[tuple[list[Launch], list[Launch]]]:
    """Launches of one kernel with the same arguments. The two autotuners may have chosen differently, so a number does
    not count unless both runs gave it the same values. A program that times itself may launch each more often."""
    seen, seen_by_peer = _values_seen(ours), _values_seen(theirs)
    shared = {key for key, values in seen.items() if values == seen_by_peer.get(key)}
    groups: dict[Any, tuple[list[Launch], list[Launch]]] = collections.defaultdict(lambda: ([], []))
    for side, launches in enumerate((ours, theirs)):
        for launch in launches:
            name = launch.kernel.name
            kept = (item for item in launch.arguments.items() if (name, item[0]) in shared or _is_tensor(item[1]))
            groups[name, frozenset(kept)][side].append(launch)
    return list(groups.values())


def _is_tensor(description: str) -> bool:
    return description.startswith("torch.")


def _different_inputs(launch: Launch, peer: Launch) -> list[str]:
    return [
        name
        for name, sketch in launch.sketches.items()
        if name.partition("[")[0] in launch.kernel.read
        and sketches.distance_before(sketch, peer.sketches[name]) > TOLERANCE
    ]


def _compare_results(found: Comparison, ours: Sequence[Launch], peers: dict[Launch, Launch]) -> None:
    numbers: collections.Counter[str] = collections.Counter()
    for launch in ours:
        numbers[launch.kernel.name] += 1
        peer = peers.get(launch)
        if not (peer and peer.sketches and launch.sketches):
            continue
        found.compared += 1
        distance, name = max(
            (sketches.distance_after(s, peer.sketches[name]), name) for name, s in launch.sketches.items()
        )
        if distance > TOLERANCE:
            number = numbers[launch.kernel.name]
            found.first_difference = Difference(launch, number, name, distance, _different_inputs(launch, peer))
            return
        found.largest_distance = max(found.largest_distance, distance)


def compare(ours: Sequence[Launch], theirs: Sequence[Launch]) -> Comparison:
    names, peer_names = ({launch.kernel.name for launch in launches} for launches in (ours, theirs))
    found = Comparison(only_ours=sorted(names - peer_names), only_theirs=sorted(peer_names - names))
    peers: dict[Launch, Launch] = {}
    for group in _group(ours, theirs):
        peers.update(zip(*group, strict=False))
        mine, other = ([launch.duration for launch in side if launch.duration is not None] for side in group)
        if mine and other:
            found.medians.update(dict.fromkeys(group[0], (statistics.median(mine), statistics.median(other))))
    _compare_results(found, ours, peers)
    return found
