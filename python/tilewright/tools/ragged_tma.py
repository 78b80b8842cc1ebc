"""Descriptors of an array whose rows are split into batches of unequal size, with each access kept inside its batch.

Hardware descriptors need tricks of address arithmetic for this. Ours are only a base, extents and strides, so a kernel
narrows one to the batch. As programs expect, a ragged descriptor has two more axes in front, both of extent 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilewright.errors import ArgumentError

from .tensor_descriptor import TensorDescriptor

__all__ = ["atomic_add_ragged", "create_ragged_descriptor", "load_ragged", "store_ragged"]

_EXTRA_AXES = 2


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    """A descriptor of the array `T`, of 2 or 3 axes, whose batches lie along `ragged_dim`."""
    whole = TensorDescriptor.from_tensor(T, block_shape)
    rank = len(whole.shape)
    if rank > 3 or not -rank <= ragged_dim < rank or ragged_dim % rank == rank - 1:
        raise ArgumentError(
            f"a ragged descriptor has 2 or 3 axes, of which the last is not ragged: got axis {ragged_dim} of {rank}"
        )
    ones = [1] * _EXTRA_AXES
    return TensorDescriptor(T, [*ones, *whole.shape], [0] * _EXTRA_AXES + [*whole.strides], [*ones, *block_shape])


def _batch_of(descriptor: Any, offset: Any, size: Any, coords: Sequence[Any], axis: int) -> Any:
    from tilewright import language as tl

    base, shape, strides, block, *rest = descriptor._parts()
    if len(shape) != len(coords) + _EXTRA_AXES:
        raise ValueError(f"{len(coords)} coordinates need what create_ragged_descriptor makes of as many axes")
    shape, strides = list(shape[_EXTRA_AXES:]), strides[_EXTRA_AXES:]
    shape[axis] = tl.cast(size, tl.int32)
    base += tl.cast(offset, tl.int64) * strides[axis]
    return descriptor._from_parts([base, tuple(shape), strides, block[_EXTRA_AXES:], *rest])


def load_ragged(TMA: Any, batch_offset: Any, batch_size: Any, coords: Sequence[Any], ragged_dim: int = 0) -> Any:
    """The block at `coords` of the batch, with zeros beyond it."""
    return _batch_of(TMA, batch_offset, batch_size, coords, ragged_dim).load(coords)


def store_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Sequence[Any], data: Any, ragged_dim: int = 0
) -> None:
    """Write the part of the block at `coords` that lies inside the batch."""
    _batch_of(TMA, batch_offset, batch_size, coords, ragged_dim).store(coords, data)


def atomic_add_ragged(
    TMA: Any, batch_offset: Any, batch_size: Any, coords: Sequence[Any], data: Any, ragged_dim: int = 0
) -> None:
    """Add atomically to the part of the block at `coords` that lies inside the batch."""
    _batch_of(TMA, batch_offset, batch_size, coords, ragged_dim).atomic_add(coords, data)
