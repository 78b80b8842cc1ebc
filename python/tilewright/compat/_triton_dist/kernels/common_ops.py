"""Signals in the order of a stream, and a barrier among the ranks of a node."""

from __future__ import annotations

from typing import Any

import torch

import tilewright
import tilewright.dist.language as dl

from .._driver import cuda, handle_of, on_stream
from ..utils import CUDA_CHECK


@tilewright.jit
def barrier_all_intra_node_atomic_cas_block(
    local_rank: Any, rank: Any, local_world_size: Any, symm_flag_ptr: Any
) -> None:
    """For one program on each rank. The flags, one for each rank of the node, start and end as zero."""
    for peer in range(rank - local_rank, rank - local_rank + local_world_size):
        dl.wait(dl.symm_at(symm_flag_ptr + local_rank, peer), 1, waitValue=0)
        dl.notify(symm_flag_ptr + local_rank, peer, 1)
    for place in range(local_world_size):
        dl.wait(symm_flag_ptr + place, 1, waitValue=1)
        dl.notify(symm_flag_ptr + place, rank, 0)


@tilewright.jit
def _wait(signal: Any, value: Any) -> None:
    dl.wait(signal, 1, waitValue=value)


def set_signal(signal_tensor: Any, signal: int, stream: Any = None) -> None:
    """With no kernel, so that it works while one that waits fills the GPU."""
    write = {torch.int32: cuda.cuStreamWriteValue32, torch.int64: cuda.cuStreamWriteValue64}.get(signal_tensor.dtype)
    if not write:
        raise TypeError(f"a signal must be int32 or int64, not {signal_tensor.dtype}")
    CUDA_CHECK(*write(handle_of(stream), signal_tensor.data_ptr(), signal, 0))


def wait_eq(signal_tensor: Any, signal: int, stream: Any = None) -> None:
    with on_stream(stream):
        _wait[(1,)](signal_tensor, signal)
