"""Sorting within a tile, by a bitonic network.

Elements are sorted as integer keys, in rows padded to a power of two. One step of the network pairs each element with
the one `distance` away. Seen as `[groups, 2, distance]`, a pair is the middle axis, so a reduction by xor over that
axis hands each element its partner, and the network needs no op of its own.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tilewright._frontend.context import current, is_for_ascend
from tilewright._frontend.dtypes import float16, float32, get_int_dtype, int32
from tilewright._frontend.values import tensor

from ._arguments import normal_axis
from ._elementwise import arange, cast, full, maximum, minimum, where
from ._reductions import reduce, xor_sum
from ._shapes import cat, reshape, swap_axes


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _reorder_negatives(bits: tensor) -> tensor:
    """Turn a float's bits into an integer that orders as the float does, or back."""
    return bits ^ ((bits >> bits.dtype.primitive_bitwidth - 1) & bits.dtype.get_int_max_value())


def _merge(keys: tensor, run: int, alternate: bool) -> tensor:
    """Sort each bitonic run of `run` keys: upwards, or upwards and downwards in turn."""
    shape, distance = keys.shape, run // 2
    while distance:
        groups = keys.numel // (2 * distance)
        pairs = reshape(keys, groups, 2, distance)
        partners = pairs ^ xor_sum(pairs, 1, keep_dims=True)
        side = arange(0, 2)[None, :, None]
        if alternate:
            side = side ^ (arange(0, groups)[:, None, None] >> (run // (2 * distance)).bit_length() - 1 & 1)
        keys = where(side == 0, minimum(pairs, partners), maximum(pairs, partners))
        distance //= 2
    return reshape(keys, shape)


def _smallest(keys: tensor, count: int) -> tensor:
    """The `count` smallest keys of each row, in order."""
    rows, length = keys.shape
    width, kept = _power_of_two_from(length), _power_of_two_from(count)
    if width > length:
        keys = cat(keys, full((rows, width - length), keys.dtype.get_int_max_value(), keys.dtype), dim=1)
    for level in range(1, kept.bit_length()):
        keys = _merge(keys, 1 << level, alternate=1 << level < width)
    while width > kept:
        # Of a rising run and a falling one, the elementwise minimum is the smaller half, and is bitonic.
        width //= 2
        keys = _merge(reduce(reshape(keys, -1, 2, kept), 1, minimum), kept, alternate=width > kept)
    return reshape(keys, rows, kept)[:, :count]


def _arrange(x: tensor, dim: int | None, descending: bool, network: Callable[[tensor], tensor]) -> tensor:
    """Apply `network`, which sorts the rows of a matrix of integers upwards, along an axis of `x`."""
    axis, element = normal_axis(-1 if dim is None else dim, len(x.shape)), x.dtype
    keys = turned = swap_axes(x, axis, -1)
    if element.is_floating():
        keys = _reorder_negatives(cast(keys, get_int_dtype(element.primitive_bitwidth, signed=True), bitcast=True))
    key_type = keys.dtype
    if key_type.primitive_bitwidth < 32:
        keys = cast(keys, int32)
    keys = reshape(keys, -1, turned.shape[-1])
    keys = cast(~network(~keys) if descending else network(keys), key_type)
    if element.is_floating():
        keys = cast(_reorder_negatives(keys), element, bitcast=True)
    return swap_axes(reshape(keys, (*turned.shape[:-1], -1)), axis, -1)


def sort(x: tensor, dim: int | None = None, descending: Any = False) -> tensor:
    """Sort along `dim`, by default the last axis."""
    if is_for_ascend() and (x.dtype.primitive_bitwidth < 32 or x.dtype == float32):  # its vector unit sorts floats
        axis = normal_axis(-1 if dim is None else dim, len(x.shape))
        keys = cast(swap_axes(x, axis, -1), x.dtype if x.dtype == float16 else float32)
        return swap_axes(cast(current().builder.sort(keys, descending), x.dtype), axis, -1)
    return _arrange(x, dim, descending, lambda keys: _smallest(keys, keys.shape[1]))


def topk(x: tensor, k: int, dim: int | None = None, descending: Any = True) -> tensor:
    """The first `k` elements that `sort` would give."""

    def network(keys: tensor) -> tensor:
        if not 1 <= operator.index(k) <= keys.shape[1]:
            raise ValueError(f"k must be from 1 to {keys.shape[1]}, the extent of the axis, but is {k}")
        return _smallest(keys, operator.index(k))

    return _arrange(x, dim, descending, network)


def bitonic_merge(x: tensor, dim: int | None = None, descending: Any = False) -> tensor:
    """Sort along an axis on which the elements first rise and then fall, or the reverse."""

    def network(keys: tensor) -> tensor:
        length = keys.shape[1]
        return _merge(keys, length, False) if length == _power_of_two_from(length) else _smallest(keys, length)

    return _arrange(x, dim, descending, network)
