"""`nvshmem.core`, on Tilewright's ranks."""

from __future__ import annotations

import enum
import os
import secrets
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import tilewright
from tilewright import dist
from tilewright.compat._triton_dist._driver import is_on_gpu, on_stream
from tilewright.dist import _teams
from tilewright.dist import rank as my_pe
from tilewright.dist import world_size as n_pes
from tilewright.dist.language.extra import libshmem_device as shmem
from tilewright.errors import ArgumentError

__all__ = [
    "SignalOp", "TeamConfig", "Teams", "barrier", "barrier_all", "finalize", "free_tensor", "get_peer_tensor",
    "get_unique_id", "init", "my_pe", "n_pes", "team_destroy", "team_my_pe", "team_n_pes", "team_split_2d",
    "team_split_strided", "team_translate_pe", "tensor",
]  # fmt: skip


class Teams(enum.IntEnum):
    TEAM_WORLD = shmem.NVSHMEM_TEAM_WORLD
    TEAM_SHARED = shmem.NVSHMEM_TEAM_SHARED
    TEAM_NODE = shmem.NVSHMEMX_TEAM_NODE


@dataclass
class TeamConfig:
    """A team holds no resources here, so this makes no difference."""

    version: int = 0
    num_contexts: int = 0
    uniqueid: Any = None


class SignalOp(enum.IntEnum):
    SIGNAL_SET = shmem.NVSHMEM_SIGNAL_SET
    SIGNAL_ADD = shmem.NVSHMEM_SIGNAL_ADD


def get_unique_id(empty: bool = False) -> str:
    return "" if empty else secrets.token_hex(16)


def init(
    device: Any = None, uid: str | None = None, rank: int | None = None, nranks: int | None = None, **method: Any
) -> None:
    """Ranks that are all on this node meet by `uid`, and need no launcher."""
    if dist.is_initialized():
        return
    if uid and nranks is not None and int(os.environ.get("LOCAL_WORLD_SIZE", nranks)) >= nranks:
        dist.init(rank=rank, world_size=nranks, job=uid)
    else:
        dist.init()
    if rank is not None and (rank, nranks) != (my_pe(), n_pes()):
        raise ArgumentError(f"this process is rank {my_pe()} of {n_pes()}, and cannot be PE {rank} of {nranks}")


def _finish_streams() -> None:
    if streams := sys.modules.get("tilewright.compat._torch.streams"):
        streams.synchronize()


def finalize() -> None:
    _finish_streams()
    dist.finalize()


def team_my_pe(team: int) -> int:
    return _teams.place_in(team, my_pe())


def team_n_pes(team: int) -> int:
    return len(_teams.members_of(team)) or -1


def team_translate_pe(src_team: int, src_pe: int, dest_team: int) -> int:
    members = _teams.members_of(src_team)
    return _teams.place_in(dest_team, members[src_pe]) if 0 <= src_pe < len(members) else -1


def team_split_strided(
    parent_team: int, start: int, stride: int, size: int, config: Any = None, config_mask: int = 0
) -> int:
    return _teams.split(parent_team, start, stride, size)


def team_split_2d(
    parent_team: int,
    xrange: int,
    xaxis_config: Any = None,
    xaxis_mask: int = 0,
    yaxis_config: Any = None,
    yaxis_mask: int = 0,
) -> tuple[int, int]:
    """This rank's row and its column, when the parent is laid out in rows of `xrange`. The last may be short."""
    if xrange < 1:
        raise ArgumentError(f"a row of a team cannot have {xrange} members")
    place, count = team_my_pe(parent_team), team_n_pes(parent_team)
    if place < 0:
        return _teams.INVALID, _teams.INVALID
    column = place % xrange
    row = _teams.split(parent_team, place - column, 1, min(xrange, count - place + column))
    return row, _teams.split(parent_team, column, xrange, len(range(column, count, xrange)))


def team_destroy(team: int) -> None:
    """There is nothing to give back, so this only refuses what is not a team."""
    _teams.members_of(team)


def _on_device(tensor: Any) -> Any:
    """Where the CPU stands in for the GPU, a tensor over the heap's memory starts out as the host's."""
    if is_on_gpu():
        return tensor
    from tilewright.compat._torch import tensors

    return tensors.put_on_gpu(tensor)


def tensor(shape: int | Sequence[int], dtype: Any) -> Any:
    return _on_device(dist.empty(shape, dtype, "cuda"))


def free_tensor(tensor: Any) -> None:
    """Destructors call this too, when there is no longer a world to give the memory back to."""
    if dist.is_initialized() and not sys.is_finalizing():
        _finish_streams()
        dist.free(tensor)


def get_peer_tensor(tensor: Any, peer_pe: int) -> Any:
    return _on_device(dist.peer_view(tensor, peer_pe))


@tilewright.jit
def _barrier() -> None:
    shmem.barrier_all_block()


def barrier(team: int, stream: Any = None) -> None:
    if team_n_pes(team) != n_pes():
        raise ArgumentError("a barrier must have all the ranks")
    with on_stream(stream):
        _barrier[(1,)]()


def barrier_all(stream: Any = None) -> None:
    barrier(Teams.TEAM_WORLD, stream)
