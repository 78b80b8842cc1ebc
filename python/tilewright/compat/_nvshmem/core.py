"""`nvshmem.core`, on Tilewright's ranks. The only teams are the world and the node."""

from __future__ import annotations

import enum
import os
import secrets
import sys
from collections.abc import Sequence
from typing import Any

import tilewright
from tilewright import dist
from tilewright.compat._triton_dist._driver import is_on_gpu, on_stream
from tilewright.dist import rank as my_pe
from tilewright.dist import world_size as n_pes
from tilewright.dist.language.extra import libshmem_device as shmem
from tilewright.errors import ArgumentError

__all__ = [
    "SignalOp", "Teams", "barrier", "barrier_all", "finalize", "free_tensor", "get_peer_tensor", "get_unique_id",
    "init", "my_pe", "n_pes", "team_my_pe", "team_n_pes", "tensor",
]  # fmt: skip


class Teams(enum.IntEnum):
    TEAM_WORLD = shmem.NVSHMEM_TEAM_WORLD
    TEAM_NODE = shmem.NVSHMEMX_TEAM_NODE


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
    return shmem._members_of(team).index(my_pe())


def team_n_pes(team: int) -> int:
    return len(shmem._members_of(team))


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
