"""`triton_dist.utils`: starting and stopping, and symmetric tensors."""

from __future__ import annotations

import hashlib
import os
import random
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed

from tilewright import dist
from tilewright.compat._nvshmem import core as nvshmem
from tilewright.dist import _world
from tilewright.errors import ArgumentError, ToolchainError

from ._driver import cuda, cudart, is_on_gpu

__all__ = [
    "CUDA_CHECK", "NVSHMEM_SIGNAL_DTYPE", "cuda", "cudart", "dist_print", "finalize_distributed", "generate_data",
    "initialize_distributed", "nvshmem_barrier_all_on_stream", "nvshmem_create_tensor", "nvshmem_create_tensors",
    "nvshmem_free_tensor_sync", "requires_p2p_native_atomic", "sleep_async", "supports_p2p_native_atomic",
]  # fmt: skip

_F = TypeVar("_F", bound=Callable[..., Any])

NVSHMEM_SIGNAL_DTYPE = torch.int64


def _loopback_store() -> Any:
    """A store for the ranks of one host. PyTorch's own would listen on every address."""
    listener = socket.create_server(("127.0.0.1", 0)) if dist.rank() == 0 else None
    own_port = listener.getsockname()[1] if listener else 0
    port = int.from_bytes(_world.current().gather(own_port.to_bytes(2, "big"))[:2], "big")
    descriptor = listener.detach() if listener else None
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    return torch.distributed.TCPStore("127.0.0.1", port, dist.world_size(), bool(listener), master_listen_fd=descriptor)


def _has_own_gpu_on_every_rank() -> bool:
    """Ranks on simulated nodes may share a card too."""
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    identity = hashlib.sha256(str(card.uuid).encode()).digest()[:16]
    gathered = _world.current().gather(identity)
    return len({gathered[start : start + 16] for start in range(0, len(gathered), 16)}) == dist.world_size()


def initialize_distributed(seed: int | None = None, initialize_shmem: bool = True) -> Any:
    """Join the ranks, start PyTorch's process group, and seed the generators. Gives the group."""
    if not dist.is_initialized():
        dist.init()
    rank, size, neighbours = dist.rank(), dist.world_size(), dist.node_ranks()
    place = {
        "RANK": rank,
        "WORLD_SIZE": size,
        "LOCAL_RANK": neighbours.index(rank),
        "LOCAL_WORLD_SIZE": len(neighbours),
    }
    os.environ.update({name: str(value) for name, value in place.items()})
    backend = "gloo"
    if is_on_gpu():
        torch.cuda.set_device(dist.choose_gpu())
        if _has_own_gpu_on_every_rank():  # NCCL refuses ranks that share a card
            backend = "cpu:gloo,cuda:nccl"
    if not torch.distributed.is_initialized():
        is_one_host = len(neighbours) == size or os.environ.get("MASTER_ADDR") == "127.0.0.1"
        store = _loopback_store() if is_one_host else None
        torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
    for reseed in (torch.manual_seed, np.random.seed, random.seed):
        reseed(3 + (rank if seed is None else seed))
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    return torch.distributed.group.WORLD


def finalize_distributed() -> None:
    nvshmem.finalize()
    torch.distributed.destroy_process_group()


def nvshmem_create_tensor(shape: Sequence[int], dtype: torch.dtype) -> Any:
    return nvshmem.tensor(shape, dtype)


def nvshmem_create_tensors(shape: Sequence[int], dtype: torch.dtype, rank: int, local_world_size: int) -> list[Any]:
    """One symmetric tensor, as each rank of this node has it."""
    if local_world_size > len(dist.node_ranks()):
        raise ArgumentError(f"local_world_size is {local_world_size}, but this node has {len(dist.node_ranks())} ranks")
    own, first = nvshmem_create_tensor(shape, dtype), rank - rank % local_world_size
    return [nvshmem.get_peer_tensor(own, peer) for peer in range(first, first + local_world_size)]


def nvshmem_free_tensor_sync(tensor: Any) -> None:
    nvshmem.free_tensor(tensor)


def nvshmem_barrier_all_on_stream(stream: Any = None) -> None:
    nvshmem.barrier_all(stream)


def sleep_async(duration_ms: float) -> None:
    """Programs use it to let launches queue up before they are timed."""
    if is_on_gpu():
        torch.cuda._sleep(int(duration_ms * 1e6))


def dist_print(
    *args: Any,
    allowed_ranks: Sequence[int] | str = (0,),
    need_sync: bool = False,
    prefix: bool = False,
    **keywords: Any,
) -> None:
    """Print on the listed ranks, or "all", in turn. With `need_sync`, every rank must call this."""
    for turn in range(dist.world_size()) if allowed_ranks == "all" else allowed_ranks:
        if need_sync:
            dist.barrier()
        if turn == dist.rank():
            print(*[f"[rank:{turn}]"] * prefix, *args, **{"flush": True, **keywords})


def supports_p2p_native_atomic() -> bool:
    return True


def requires_p2p_native_atomic(function: _F) -> _F:
    return function


def generate_data(configs: Iterable[tuple[Sequence[int], torch.dtype, tuple[float, float]]]) -> Iterator[list[Any]]:
    """For ever, a tensor for each (shape, dtype, (scale, bias)), uniform in bias +- scale."""
    listed, device = list(configs), "cuda" if is_on_gpu() else "cpu"
    while True:
        yield [
            ((2 * torch.rand(shape, device=device) - 1) * scale + bias).to(dtype)
            for shape, dtype, (scale, bias) in listed
        ]


def CUDA_CHECK(result: int) -> None:
    if result:
        raise ToolchainError(f"CUDA error {int(result)}")
