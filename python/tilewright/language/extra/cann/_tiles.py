"""Parts of tiles, and the dialect's own sort, flip and cast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilewright._frontend.context import current, is_for_ascend
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import dtype as DType
from tilewright._frontend.dtypes import float32
from tilewright._frontend.values import tensor

from ... import _elementwise, _indexing, _shapes, _sorting
from ..._arguments import as_tuple, choose, extents, normal_axis, require_dtype


def per_axis(what: str, given: Any, rank: int) -> tuple[Any, ...]:
    items = as_tuple(given)
    if len(items) != rank:
        raise ValueError(f"`{what}` needs one entry for each of the {rank} axes, but has {len(items)}")
    return items


def positions(shape: Sequence[int], axis: int) -> tensor:
    """Each element's coordinate on `axis`, in a tile that broadcasts to `shape`."""
    shaped = [extent if each == axis else 1 for each, extent in enumerate(shape)]
    return _shapes.reshape(_elementwise.arange(0, shape[axis]), shaped)


def _region(whole: Any, offsets: Any, sizes: Any, strides: Any) -> tuple[Any, tuple[int, ...], tuple[int, ...]]:
    if not isinstance(whole, tensor) or not whole.shape:
        raise TypeError(f"a slice is part of a tile, not of {whole!r}")
    rank = len(whole.shape)
    offsets = per_axis("offsets", offsets, rank)
    sizes, strides = extents(per_axis("sizes", sizes, rank)), extents(per_axis("strides", strides, rank))
    for axis, (offset, size, stride, extent) in enumerate(zip(offsets, sizes, strides, whole.shape, strict=True)):
        offset = to_tensor(offset)
        if offset.shape or not offset.dtype.is_int():
            raise TypeError(f"an offset must be a scalar integer, not {offset.type}")
        if size < 1 or (stride < 1 and size > 1):
            raise ValueError(f"sizes and strides must be at least 1, but axis {axis} has {size} and {stride}")
        first = int(offset._folded or 0)
        if first < 0 or first + (size - 1) * stride >= extent:
            raise ValueError(
                f"{size} elements from {first} in steps of {stride} do not fit axis {axis} of a tile of shape "
                f"{list(whole.shape)}"
            )
    return offsets, sizes, tuple(max(stride, 1) for stride in strides)


def extract_slice(ful: tensor, offsets: Any, sizes: Any, strides: Any) -> tensor:
    """The tile of shape `sizes` whose element `i` is `ful[offsets + i * strides]`. Offsets may be run-time scalars."""
    return current().builder.slice(ful, *_region(ful, offsets, sizes, strides))._derived_from(ful)


def insert_slice(ful: tensor, sub: Any, offsets: Any, sizes: Any, strides: Any) -> tensor:
    """`ful`, with `sub` in the positions that `extract_slice` would read."""
    offsets, sizes, strides = _region(ful, offsets, sizes, strides)
    spread = to_tensor(sub)
    if spread.shape != sizes or spread.dtype != ful.dtype:
        raise ValueError(f"`sub` must be a tile of {ful.dtype}{list(sizes)}, not {spread!r}")
    if is_for_ascend():
        return current().builder.insert(ful, spread, offsets, strides)
    rows = zip(offsets, sizes, strides, ful.shape, strict=True)
    spans = [(0, size, 1) if size == extent else (offset, size, stride) for offset, size, stride, extent in rows]
    return _indexing.insert(ful, spread, spans)


def get_element(src: tensor, indice: Any) -> tensor:
    """The scalar at a tuple of indices, which may be run-time values."""
    ones = (1,) * len(to_tensor(src).shape)
    return _shapes.item(extract_slice(src, per_axis("indice", indice, len(ones)), ones, ones))


def sort(ptr: tensor, dim: int = -1, descending: bool = False) -> tensor:
    """The values of a tile, sorted along its last axis."""
    rank = len(to_tensor(ptr).shape)
    if normal_axis(dim, rank) != rank - 1:
        raise ValueError(f"extension.sort only supports sorting along the last dimension, not {dim}; see tl.sort")
    return _sorting.sort(ptr, -1, descending)


def flip(ptr: tensor, dim: int = -1) -> tensor:
    """Reverse an axis, by default the last."""
    return _shapes.flip(ptr, dim)


def saturates(overflow_mode: str | None) -> bool:
    return choose("overflow_mode", overflow_mode, {None: False, "trunc": False, "saturate": True})


def cast(
    input: Any,
    dtype: DType,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
    overflow_mode: str | None = None,
) -> tensor:
    """As `tl.cast`. With `overflow_mode="saturate"`, a value beyond an integer type's range becomes its nearest end."""
    input, target = to_tensor(input), require_dtype(dtype)
    if not saturates(overflow_mode) or bitcast or not target.is_int() or target.is_bool() or input.dtype.is_ptr():
        return _elementwise.cast(input, target, fp_downcast_rounding, bitcast)
    lowest, highest = target.get_int_min_value(), target.get_int_max_value()
    if input.dtype.is_int():
        lowest, highest = max(lowest, input.dtype.get_int_min_value()), min(highest, input.dtype.get_int_max_value())
        low, high = (_elementwise.full((), bound, input.dtype) for bound in (lowest, highest))
        return _elementwise.cast(input if input.dtype.is_bool() else _elementwise.clamp(input, low, high), target)
    # The highest integer may not be a float, but the next one is.
    wide = _elementwise.cast(input, float32) if input.dtype.primitive_bitwidth < 32 else input
    is_above, is_below = wide >= float(highest + 1), wide <= float(lowest)
    fitting = _elementwise.cast(_elementwise.where(is_above | is_below | (wide != wide), 0.0, wide), target)
    return _elementwise.where(is_above, highest, _elementwise.where(is_below, lowest, fitting))
