"""Functions that move elements between positions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.values import tensor

from ._arguments import extents, normal_axis


def common_shape(values: Sequence[tensor]) -> tuple[int, ...]:
    """The shape that all of `values` broadcast to, if any does."""
    rank = max(len(value.shape) for value in values)
    return tuple(map(max, zip(*((1,) * (rank - len(value.shape)) + value.shape for value in values), strict=True)))


def broadcast_all(values: Sequence[Any]) -> tuple[tensor, ...]:
    tiles = [to_tensor(value) for value in values]
    shape = common_shape(tiles)
    return tuple(broadcast_to(tile, shape) for tile in tiles)


def broadcast(input: Any, other: Any) -> tuple[tensor, ...]:
    """Both values, in their common shape."""
    return broadcast_all((input, other))


def broadcast_to(input: Any, *shape: Any) -> tensor:
    """Repeat `input` along its axes of extent 1, and along new leading axes, to fill `shape`."""
    return current().builder.broadcast(input, extents(shape))._derived_from(input)


def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> tensor:
    """The same elements, in row-major order, in another shape. One extent may be -1."""
    input, sizes = to_tensor(input), extents(shape)
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes = tuple(max(input.numel // -math.prod(sizes), 1) if size == -1 else size for size in sizes)
    return current().builder.reshape(input, sizes)._derived_from(input)


def view(input: Any, *shape: Any) -> tensor:
    """The same as `reshape`."""
    return reshape(input, *shape)


def ravel(x: Any, can_reorder: bool = False) -> tensor:
    """The elements in row-major order, on one axis."""
    return reshape(x, -1)


def item(input: Any) -> tensor:
    """The one element of a tile, as a scalar."""
    return reshape(input, ())


def expand_dims(input: Any, axis: int | Sequence[int]) -> tensor:
    """Insert axes of extent 1. `axis` counts positions in the result."""
    input, axes = to_tensor(input), extents(axis)
    rank = len(input.shape) + len(axes)
    added = [normal_axis(each, rank) for each in axes]
    if len(set(added)) != len(added):
        raise ValueError(f"expand_dims was given duplicate axes, normalized axes = {added}")
    kept = iter(input.shape)
    return reshape(input, [1 if each in added else next(kept) for each in range(rank)])


def unsqueeze(x: Any, dim: int) -> tensor:
    """Insert an axis of extent 1 at `dim`."""
    return expand_dims(x, dim)


def squeeze(x: tensor, dim: int) -> tensor:
    """Remove the axis `dim`, whose extent must be 1."""
    dim = normal_axis(dim, len(x.shape))
    if x.shape[dim] != 1:
        raise ValueError(f"cannot squeeze axis {dim} of shape {list(x.shape)}: its extent is not 1")
    return reshape(x, x.shape[:dim] + x.shape[dim + 1 :])


def permute(input: Any, *dims: Any) -> tensor:
    """Axis `i` of the result is axis `dims[i]` of `input`."""
    input = to_tensor(input)
    order = [normal_axis(axis, len(input.shape)) for axis in extents(dims)]
    return current().builder.transpose(input, order)._derived_from(input)


def trans(input: Any, *dims: Any) -> tensor:
    """As `permute`; without `dims`, swap the last two axes."""
    if extents(dims):
        return permute(input, *dims)
    rank = len(to_tensor(input).shape)
    if rank < 2:
        raise ValueError("tl.trans invoked with a 0- or 1-dimensional tensor")
    return swap_axes(input, rank - 2, rank - 1)


def swap_axes(input: tensor, first: int, second: int) -> tensor:
    order = list(range(len(input.shape)))
    order[first], order[second] = order[second], order[first]
    return permute(input, order)


def slice_along(input: tensor, axis: int, part: slice | int) -> tensor:
    return input[(*[slice(None)] * normal_axis(axis, len(input.shape)), part)]


def cat(input: Any, other: Any, can_reorder: bool = False, dim: int = 0) -> tensor:
    """`input`, then `other`, along axis `dim`."""
    return current().builder.concatenate(input, other, dim)._derived_from(input, other)


def join(a: Any, b: Any) -> tensor:
    """Stack two values along a new last axis."""
    first, second = broadcast(a, b)
    return cat(first[..., None], second[..., None], dim=-1)


def split(a: tensor) -> tuple[tensor, tensor]:
    """The two halves of a last axis of extent 2."""
    if a.shape[-1:] != (2,):
        raise ValueError(f"split needs a last axis of extent 2, but the shape is {list(a.shape)}")
    return a[..., 0], a[..., 1]


def interleave(a: Any, b: Any) -> tensor:
    """Alternate the elements of two values along their last axis."""
    pairs = join(a, b)
    return reshape(pairs, (*pairs.shape[:-2], -1))


def flip(x: tensor, dim: int | None = None) -> tensor:
    """Reverse an axis, by default the last."""
    return slice_along(x, -1 if dim is None else dim, slice(None, None, -1))


def gather(src: Any, index: Any, axis: int) -> tensor:
    """Pick from `src` along `axis`, as `numpy.take_along_axis` does."""
    return current().builder.gather(src, index, axis)._derived_from(src)
