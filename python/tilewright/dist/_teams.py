"""SHMEM's teams. Each is an evenly spaced run of ranks, and its handle holds that run, so kernels need no table."""

from __future__ import annotations

import operator
from typing import Any

from tilewright import _core
from tilewright.errors import ArgumentError

from . import _world

INVALID, WORLD, SHARED, NODE = -1, 0, 1, 2
_BASE = _core.TW_MAX_WORLD_SIZE


def handle_of(members: list[int]) -> int:
    first, step = members[0], members[1] - members[0] if len(members) > 1 else 1
    if members != list(range(first, members[-1] + 1, step)):
        raise ArgumentError(f"the ranks of a team must be evenly spaced, and {members} are not")
    return (len(members) * _BASE + step) * _BASE + first


def run_of(handle: Any) -> tuple[Any, Any, Any]:
    """The first rank, the step and the count, from a number or from a kernel's scalar."""
    return handle % _BASE, handle // _BASE % _BASE, handle // _BASE**2


def members_of(team: Any) -> list[int]:
    """In the order of their numbers in the team. The invalid team has none."""
    team = operator.index(team)
    if team in (SHARED, NODE):
        return _world.node_ranks()
    if team in (INVALID, WORLD):
        return list(range(_world.world_size())) if team == WORLD else []
    first, step, count = run_of(team)
    if count < 1 or step < 1 or first + step * (count - 1) >= _world.world_size():
        raise ArgumentError(f"{team} is not a team")
    return list(range(first, first + step * count, step))


def place_in(team: Any, rank: int) -> int:
    """-1 if the rank is not in the team."""
    members = members_of(team)
    return members.index(rank) if rank in members else -1


def split(parent: Any, start: int, stride: int, size: int) -> int:
    """The team of these members of `parent`; or the invalid one, if this rank is not among them."""
    members = members_of(parent)
    if start < 0 or stride < 1 or size < 1 or start + stride * (size - 1) >= len(members):
        raise ArgumentError(f"a team of {len(members)} has no {size} members from {start} in steps of {stride}")
    chosen = members[start::stride][:size]
    handle = handle_of(chosen)
    return handle if _world.rank() in chosen else INVALID
