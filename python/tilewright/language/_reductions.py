"""Reductions, scans, and the other functions that apply a function of scalars across tiles."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import bfloat16, float32, int32, uint32
from tilewright._frontend.dtypes import dtype as DType
from tilewright._frontend.values import tensor

from . import math
from ._arguments import as_tuple, normal_axes
from ._elementwise import arange, cast, maximum, minimum, where
from ._shapes import broadcast_all, cat, expand_dims, ravel, reshape

Axes = int | Sequence[int] | None


def _combine(arguments: Sequence[tensor], function: Callable[..., Any]) -> tuple[tensor, ...]:
    """Fill the region that has just been opened with a call of `function`, and close it."""
    return current().builder.end(as_tuple(function(*arguments)))


def reduce(input: Any, axis: Axes, combine_fn: Callable[..., Any], keep_dims: bool = False) -> Any:
    """Combine the elements along `axis`: one axis, several, or None for all.

    `input` is a tile or a tuple of tiles. `combine_fn` takes a scalar from each tile, then another from each, and must
    be associative and commutative.
    """
    tiles = [to_tensor(tile) for tile in as_tuple(input)]
    axes = normal_axes(axis, len(tiles[0].shape))
    results = tuple(map(ravel, tiles) if axis is None else tiles)
    for each in [0] if axis is None else reversed(axes):
        results = _combine(current().builder.begin_reduce(results, each), combine_fn)
    if keep_dims:
        results = tuple(expand_dims(result, tuple(axes)) for result in results)
    return results if isinstance(input, tuple) else results[0]


def associative_scan(input: Any, axis: int, combine_fn: Callable[..., Any], reverse: bool = False) -> Any:
    """As `reduce`, but keep every partial result. Each includes the element at its own position."""
    results = _combine(current().builder.begin_scan(as_tuple(input), axis, reverse), combine_fn)
    return results if isinstance(input, tuple) else results[0]


def map_elementwise(scalar_fn: Callable[..., Any], *args: Any, pack: int = 1) -> Any:
    """Apply a function of scalars, which may branch and loop, to `pack` elements of each argument at a time."""
    tiles = broadcast_all(args)
    if pack < 1 or tiles[0].numel % pack:
        raise ValueError(f"pack must divide the number of elements, {tiles[0].numel}, but is {pack}")
    lanes = tiles if pack == 1 else [reshape(t, -1, pack)[:, lane : lane + 1] for t in tiles for lane in range(pack)]
    results = _combine(current().builder.begin_map(lanes), scalar_fn)
    if len(results) % pack:
        raise ValueError(f"the function must return a multiple of {pack} scalars, not {len(results)}")
    packed = [
        functools.reduce(functools.partial(cat, dim=1), results[at : at + pack]) for at in range(0, len(results), pack)
    ]
    outputs = tuple(reshape(output, tiles[0].shape) for output in packed)
    return outputs[0] if len(outputs) == 1 else outputs


def _is_narrow(element: DType) -> bool:
    return element.primitive_bitwidth < 32


def _accumulate(input: tensor, apply: Callable[[tensor], tensor]) -> tensor:
    """Narrow floats accumulate in float32 and are rounded once, which is both faster and closer."""
    if input.dtype.is_floating() and _is_narrow(input.dtype):
        return cast(apply(cast(input, float32)), input.dtype)
    return apply(input)


def _as_addends(input: Any, dtype: DType | None) -> tensor:
    input = to_tensor(input)
    if dtype is None and input.dtype.is_int() and _is_narrow(input.dtype):
        dtype = int32 if input.dtype.is_int_signed() else uint32
    return input if dtype is None else cast(input, dtype)


def _without_bfloat16(input: Any) -> tensor:
    input = to_tensor(input)
    return cast(input, float32) if input.dtype == bfloat16 else input


def sum(input: Any, axis: Axes = None, keep_dims: bool = False, dtype: DType | None = None) -> tensor:
    """The sum along `axis`: one axis, several, or None for all.

    Without a `dtype`, narrow integers and masks widen to 32 bits, and floats keep their type.
    """
    return _accumulate(_as_addends(input, dtype), lambda tile: reduce(tile, axis, operator.add, keep_dims))


def cumsum(input: Any, axis: int = 0, reverse: bool = False, dtype: DType | None = None) -> tensor:
    """The running sums along `axis`, each with its own element. The type is chosen as for `sum`."""
    addends = _as_addends(_without_bfloat16(input), dtype)
    return _accumulate(addends, lambda tile: associative_scan(tile, axis, operator.add, reverse))


def cumprod(input: Any, axis: int = 0, reverse: bool = False) -> tensor:
    """The running products along `axis`, each with its own element."""
    return _accumulate(_without_bfloat16(input), lambda tile: associative_scan(tile, axis, operator.mul, reverse))


def xor_sum(input: Any, axis: Axes = None, keep_dims: bool = False) -> tensor:
    """The exclusive or of the integers along `axis`."""
    return reduce(input, axis, operator.xor, keep_dims)


def reduce_or(input: Any, axis: Axes, keep_dims: bool = False) -> tensor:
    """The bitwise or of the integers along `axis`."""
    return reduce(input, axis, operator.or_, keep_dims)


def _extreme(choose: Callable[..., tensor], input: Any, axis: Axes, with_index: bool, keep_dims: bool) -> Any:
    wide = input = _without_bfloat16(input)
    if _is_narrow(input.dtype):
        wide = cast(input, float32 if input.dtype.is_floating() else int32)
    if not with_index:
        return reduce(wide, axis, choose, keep_dims)
    # Two reductions of one op each vectorise, where one reduction of pairs does not.
    best = reduce(wide, axis, choose, keep_dims=True)
    axes = normal_axes(axis, len(input.shape))
    shape = [extent if each in axes else 1 for each, extent in enumerate(input.shape)][axes[0] if axes else 0 :]
    count = functools.reduce(operator.mul, shape, 1)
    index = reduce(where(wide == best, reshape(arange(0, count), shape), count - 1), axis, minimum, keep_dims)
    return cast(reshape(best, index.shape), input.dtype), index


def max(
    input: Any,
    axis: Axes = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """The largest element that is not a NaN, widened to 32 bits; or that element and the lowest index that has it."""
    return _extreme(maximum, input, axis, return_indices, keep_dims)


def min(
    input: Any,
    axis: Axes = None,
    return_indices: bool = False,
    return_indices_tie_break_left: bool = True,
    keep_dims: bool = False,
) -> Any:
    """As `max`, for the smallest element."""
    return _extreme(minimum, input, axis, return_indices, keep_dims)


def argmax(input: Any, axis: Axes, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """The lowest index of the largest element. Over several axes it counts in row-major order."""
    return _extreme(maximum, input, axis, True, keep_dims)[1]


def argmin(input: Any, axis: Axes, tie_break_left: bool = True, keep_dims: bool = False) -> tensor:
    """The lowest index of the smallest element. Over several axes it counts in row-major order."""
    return _extreme(minimum, input, axis, True, keep_dims)[1]


def softmax(x: Any, dim: Axes = None, keep_dims: bool = False, ieee_rounding: bool = False) -> tensor:
    """The softmax along `dim`, by default axis 0. The result has the shape of `x`, whatever `keep_dims` is."""
    axis = 0 if dim is None else dim
    powers = math.exp(x - max(x, axis, keep_dims=True))
    return math.fdiv(powers, sum(powers, axis, keep_dims=True), ieee_rounding)


def histogram(input: Any, num_bins: int, mask: Any = None) -> tensor:
    """How often each of `0, 1, ..., num_bins - 1` occurs in a 1-D tile of integers."""
    return current().builder.histogram(input, mask, num_bins)
