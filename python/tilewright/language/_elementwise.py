"""Functions that make tiles, convert them, and work on each element alone. The builder owns their type rules."""

from __future__ import annotations

import enum
import operator
from collections.abc import Sequence
from typing import Any

from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import block_type
from tilewright._frontend.dtypes import dtype as DType
from tilewright._frontend.python_builtins import extremum
from tilewright._frontend.values import is_run_time, tensor, unwrap

from ._arguments import choose, extents, require_dtype

_ROUNDINGS = {None: _core.TW_ROUND_DEFAULT, "rtne": _core.TW_ROUND_NEAREST_EVEN, "rtz": _core.TW_ROUND_TO_ZERO}


class PropagateNan(enum.Enum):
    """Whether `minimum`, `maximum` and `clamp` let a NaN operand win."""

    NONE = 0
    ALL = 0xFFFF


def program_id(axis: int) -> tensor:
    """This program's position along an axis of the grid."""
    return current().builder.program_id(axis)


def num_programs(axis: int) -> tensor:
    """The grid's extent along an axis."""
    return current().builder.program_count(axis)


def arange(start: int, end: int) -> tensor:
    """The int32 tile `start, start + 1, ..., end - 1`. The bounds are compile-time constants."""
    return current().builder.range(operator.index(start), operator.index(end))


def full(shape: Sequence[int], value: Any, dtype: DType) -> tensor:
    """A tile with `value` in every element."""
    return current().builder.full(unwrap(value), block_type(require_dtype(dtype), extents(shape))._layout)


def zeros(shape: Sequence[int], dtype: DType) -> tensor:
    """A tile of zeros."""
    return full(shape, 0, dtype)


def zeros_like(input: Any) -> tensor:
    """Zeros of the shape and type of `input`."""
    input = to_tensor(input)
    return full(input.shape, 0, input.dtype)


def cast(
    input: Any, dtype: DType, fp_downcast_rounding: str | None = None, bitcast: bool = False, _semantic: Any = None
) -> tensor:
    """Convert to `dtype`, or with `bitcast` read the same bits as it. Floats narrow by 'rtne' (default) or 'rtz'."""
    builder, target = current().builder, require_dtype(dtype)
    if bitcast:
        result = builder.bitcast(unwrap(input), target._layout)
    else:
        rounding = choose("fp_downcast_rounding", fp_downcast_rounding, _ROUNDINGS)
        result = builder.cast(unwrap(input), target._layout, rounding)
    result._is_const = target.is_const()
    return result


def where(condition: Any, x: Any, y: Any) -> tensor:
    """`x` where `condition` holds, and `y` elsewhere. Both are evaluated."""
    return current().builder.elementwise("select", condition, x, y)._derived_from(x, y)


def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x + y`, as a run-time value. Integers wrap, whatever `sanitize_overflow` is."""
    return _left_operand(x, y) + y


def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x - y`, as a run-time value. Integers wrap, whatever `sanitize_overflow` is."""
    return _left_operand(x, y) - y


def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x * y`, as a run-time value. Integers wrap, whatever `sanitize_overflow` is."""
    return _left_operand(x, y) * y


def _left_operand(x: Any, y: Any) -> Any:
    return x if is_run_time((x, y)) else to_tensor(x)


def _with_nan_rule(name: str, propagate_nan: PropagateNan) -> str:
    return name + choose("propagate_nan", propagate_nan, {PropagateNan.NONE: "", PropagateNan.ALL: "_nan"})


def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The smaller of each pair. A NaN is passed over, unless `propagate_nan` is `PropagateNan.ALL`."""
    return extremum(_with_nan_rule("min", propagate_nan), x, y)


def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The larger of each pair. A NaN is passed over, unless `propagate_nan` is `PropagateNan.ALL`."""
    return extremum(_with_nan_rule("max", propagate_nan), x, y)


def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """`x`, raised to `min` and then lowered to `max`."""
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


def cdiv(x: Any, div: Any) -> Any:
    """`x / div` rounded up, for a positive `div` and an `x` that is not negative."""
    return (x + (div - 1)) // div


def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[tensor, tensor]:
    """Renumber the cells of a row-major matrix so that each band of `size_g` rows is walked column by column."""
    position, band_cells = i * size_j + j, size_g * size_j
    first_row = position // band_cells * size_g
    height = minimum(size_i - first_row, size_g)
    within = position % band_cells
    return first_row + within % height, within // height


def sigmoid(x: Any) -> tensor:
    """`1 / (1 + exp(-x))`."""
    return 1 / (1 + current().builder.elementwise("exp", -x))
