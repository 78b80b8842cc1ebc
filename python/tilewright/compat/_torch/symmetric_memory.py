"""`torch.distributed._symmetric_memory` on the absent GPU: its buffers and signal pads lie in the ranks' heap."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import torch

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright import dist
from tilewright.compat._nvshmem import core as nvshmem
from tilewright.errors import ArgumentError

_NAME = "torch.distributed._symmetric_memory"
_allocations: dict[int, tuple[Any, Any]] = {}  # by address: the bytes, and their signal pad
_handles: dict[tuple[int, Any], Handle] = {}


@tilewright.jit(do_not_specialize=["before", "after"])
def _flip(cell: Any, before: Any, after: Any) -> None:
    """Each cell has one sender and one receiver, who take turns."""
    dl.wait(cell, 1, waitValue=before)
    tl.atomic_xchg(cell, after)


def _part(raw: Any, sizes: Sequence[int], dtype: torch.dtype, offset: int) -> Any:
    first, end = offset * dtype.itemsize, (offset + math.prod(sizes)) * dtype.itemsize
    if end > len(raw):
        raise ArgumentError(f"{tuple(sizes)} elements of {dtype} from {offset} do not fit in {len(raw)} bytes")
    return raw[first:end].view(dtype).view(*sizes)


class Handle:
    multicast_ptr = offset = 0

    def __init__(self, buffer: Any, pad: Any, group: Any) -> None:
        members = torch.distributed.get_process_group_ranks(group)
        self.rank, self.world_size = group.rank(), group.size()
        self.buffer_size, self.signal_pad_size = len(buffer), len(pad)
        self._buffers, self._pads = (
            [nvshmem.get_peer_tensor(own, member) for member in members] for own in (buffer, pad)
        )
        self.buffer_ptrs = [each.data_ptr() for each in self._buffers]
        self.signal_pad_ptrs = [each.data_ptr() for each in self._pads]
        self._tables = torch.tensor([self.buffer_ptrs, self.signal_pad_ptrs], device="cuda")
        self.buffer_ptrs_dev, self.signal_pad_ptrs_dev = (row.data_ptr() for row in self._tables)

    def get_buffer(self, rank: int, sizes: Sequence[int], dtype: torch.dtype, storage_offset: int = 0) -> Any:
        return _part(self._buffers[rank], sizes, dtype, storage_offset)

    def get_remote_tensor(self, peer: int, sizes: Sequence[int], dtype: torch.dtype) -> Any:
        return self.get_buffer(peer, sizes, dtype)

    def get_signal_pad(
        self, rank: int, sizes: Sequence[int] = (), dtype: torch.dtype | None = None, storage_offset: int = 0
    ) -> Any:
        dtype = dtype or torch.uint32
        sizes = sizes or (self.signal_pad_size // dtype.itemsize - storage_offset,)
        return _part(self._pads[rank], sizes, dtype, storage_offset)

    def _cell(self, owner: int, sender: int, channel: int) -> Any:
        return self.get_signal_pad(owner, (1,), torch.int32, self.world_size * channel + sender)

    def put_signal(self, dst_rank: int, channel: int = 0, timeout_ms: int = 0) -> None:
        _flip[(1,)](self._cell(dst_rank, self.rank, channel), 0, 1)

    def wait_signal(self, src_rank: int, channel: int = 0, timeout_ms: int = 0) -> None:
        _flip[(1,)](self._cell(self.rank, src_rank, channel), 1, 0)

    def barrier(self, channel: int = 0, timeout_ms: int = 0) -> None:
        for step in (self.put_signal, self.wait_signal):
            for rank in set(range(self.world_size)) - {self.rank}:
                step(rank, channel)


def _join() -> None:
    if not torch.distributed.is_initialized():
        raise ArgumentError("symmetric memory on the CPU needs torch.distributed.init_process_group to come first")
    name = [nvshmem.get_unique_id()]
    torch.distributed.broadcast_object_list(name)
    nvshmem.init(uid=name[0], rank=torch.distributed.get_rank(), nranks=torch.distributed.get_world_size())


def empty(*size: Any, dtype: torch.dtype | None = None, device: Any = None) -> Any:
    if not dist.is_initialized():
        _join()
    shape, dtype = (
        size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size,
        dtype or torch.get_default_dtype(),
    )
    raw = nvshmem.tensor(math.prod(shape) * dtype.itemsize, torch.uint8)
    pad_size = getattr(sys.modules[_NAME], "get_signal_pad_size", lambda: 2048)()
    _allocations[raw.untyped_storage().data_ptr()] = raw, dist.zeros(pad_size, torch.uint8, "cuda")
    return raw.view(dtype).view(tuple(shape))


def rendezvous(tensor: Any, group: Any) -> Handle | None:
    """None, as in PyTorch, for a tensor that `empty` did not make."""
    address = tensor.untyped_storage().data_ptr()
    if isinstance(group, str):
        group = torch.distributed.distributed_c10d._resolve_process_group(group)
    if address in _allocations and (address, group) not in _handles:
        _handles[address, group] = Handle(*_allocations[address], group)
    return _handles.get((address, group))


def imitate() -> None:
    vars(sys.modules[_NAME]).update(empty=empty, rendezvous=rendezvous)
