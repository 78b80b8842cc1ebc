"""Loads and stores that take one coordinate from a tile of indices. Each is one masked access."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import int64
from tilewright._frontend.values import tensor

from ..._arguments import as_tuple, extents, normal_axis
from ..._elementwise import cast
from ..._memory import load, store
from ..._shapes import broadcast_to, reshape
from ._tiles import per_axis, positions


def _check(pointer: Any, index: Any, needs_floats: bool = True) -> None:
    if not isinstance(pointer, tensor) or not pointer.type.is_ptr():
        raise TypeError(f"the base must be one pointer, not {pointer!r}")
    if needs_floats and not pointer.dtype.element_ty.is_floating():
        raise TypeError(f"this operation moves floating-point data, not {pointer.dtype.element_ty}")
    if not isinstance(index, tensor) or not index.shape or not index.dtype.is_int():
        raise TypeError(f"`index` must be a tile of integers, not {index!r}")


def _address(base: tensor, coordinates: Sequence[Any], strides: Any, shape: Sequence[int]) -> tensor:
    for coordinate, stride in zip(coordinates, per_axis("the strides", strides, len(shape)), strict=True):
        base = base + cast(coordinate, int64) * stride
    return broadcast_to(base, shape)


def _locate(
    base: tensor, shape: Sequence[int], dim: int, picked: Any, strides: Any, end: Any, start: Any, mask: tensor
) -> tuple[tensor, tensor]:
    """The pointers and the mask of the region from `start` to `end`, with `picked` as the coordinate on `dim`."""
    end, coordinates = per_axis("end_offset", end, len(shape)), []
    for axis, first in enumerate(per_axis("start_offset", start, len(shape))):
        coordinates.append(picked if axis == dim else first + positions(shape, axis))
        if axis != dim:
            mask = mask & (coordinates[-1] < end[axis])
    return _address(base, coordinates, strides, shape), mask


def _locate_elements(
    base: tensor, index: tensor, boundary: Any, dim: int, strides: Any, end: Any, start: Any
) -> tuple[tensor, tensor]:
    _check(base, index)
    dim = normal_axis(dim, len(index.shape))
    picked = per_axis("start_offset", start, len(index.shape))[dim] + cast(index, int64)
    return _locate(base, index.shape, dim, picked, strides, end, start, _is_within(index, boundary))


def _is_within(index: tensor, boundary: Any) -> tensor:
    return (index >= 0) & (cast(index, int64) < boundary)


def _along(index: tensor, dim: int, rank: int) -> tensor:
    if dim == rank - 1:
        raise ValueError(f"`dim` may not be the last axis, which is {dim}")
    return reshape(index, [index.numel if axis == dim else 1 for axis in range(rank)])


def gather_out_to_ub(
    src: tensor,
    index: tensor,
    index_boundary: Any,
    dim: int,
    src_stride: Any,
    end_offset: Any,
    start_offset: Any,
    other: Any = None,
) -> tensor:
    """As `torch.gather` on the region at `start_offset`. An index outside the boundary gives `other`, or zero."""
    return load(*_locate_elements(src, index, index_boundary, dim, src_stride, end_offset, start_offset), other)


def scatter_ub_to_out(
    ptr: tensor,
    value: Any,
    index: tensor,
    index_boundary: Any,
    dim: int,
    dst_stride: Any,
    end_offset: Any,
    start_offset: Any,
) -> None:
    """As `torch.scatter` on the region at `start_offset`. An index outside the boundary stores nothing."""
    pointers, mask = _locate_elements(ptr, index, index_boundary, dim, dst_stride, end_offset, start_offset)
    store(pointers, value, mask)


def index_put(
    ptr: tensor,
    index: tensor,
    value: tensor,
    dim: int,
    index_boundary: Any,
    end_offset: Any,
    start_offset: Any,
    dst_stride: Any,
) -> None:
    """Store slice `i` of `value` along `dim` at position `index[i]`, unless that is outside the boundary."""
    _check(ptr, index)
    shape = to_tensor(value).shape
    dim = normal_axis(dim, len(shape))
    if index.numel != shape[dim]:
        raise ValueError(f"`index` has {index.numel} entries, but axis {dim} of `value` has {shape[dim]}")
    picked = _along(index, dim, len(shape))
    mask = _is_within(picked, index_boundary)
    pointers, mask = _locate(ptr, shape, dim, picked, dst_stride, end_offset, start_offset, mask)
    store(pointers, value, mask)


def index_select_simd(src: tensor, dim: int, index: tensor, src_shape: Any, src_offset: Any, read_shape: Any) -> tensor:
    """As `torch.index_select` on the `read_shape` elements at `src_offset`. Other axes read zeros past their end."""
    _check(src, index, needs_floats=False)
    if len(index.shape) != 1:
        raise ValueError(f"`index` must have one axis, but has shape {list(index.shape)}")
    bounds = as_tuple(src_shape)
    rank = len(bounds)
    dim = normal_axis(dim, rank)
    sizes = per_axis("read_shape", read_shape, rank)
    shape = extents([index.numel if axis == dim else size for axis, size in enumerate(sizes)])
    strides: list[Any] = [1]
    for bound in bounds[:0:-1]:
        strides.insert(0, cast(bound, int64) * strides[0])
    picked = _along(index, dim, rank)
    # The hardware does not hold the indices to `src_shape`, and programs give it a wrong extent on that axis.
    return load(*_locate(src, shape, dim, picked, strides, bounds, src_offset, picked >= 0))
