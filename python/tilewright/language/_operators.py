"""The operators `**` and `@`, which are built from several ops."""

from __future__ import annotations

from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import dtype, float32, float64
from tilewright._frontend.values import tensor

from . import math
from ._elementwise import cast, full, where
from ._matmul import dot
from ._shapes import broadcast_all, broadcast_to, common_shape
from .extra import libdevice


def _common_type(left: Any, right: Any) -> dtype:
    """That of a product."""
    zeros = [full((), 0, each.dtype) if isinstance(each, tensor) else each for each in (left, right)]
    return (zeros[0] * zeros[1]).dtype


def _by_squaring(base: tensor, exponent: int) -> tensor:
    if exponent < 2:
        return base if exponent else full(base.shape, 1, base.dtype)
    root = _by_squaring(base, exponent // 2)
    return root * root * base if exponent % 2 else root * root


def _integer_power(base: tensor, exponent: tensor) -> tensor:
    """It wraps as a product does. With a negative exponent it is truncated, as a quotient is."""
    builder, bits = current().builder, exponent.dtype.primitive_bitwidth
    base, exponent = broadcast_all((base, exponent))
    if base.dtype.is_bool():
        return base | ~exponent
    _, result, square, rest = builder.begin_for(0, bits, 1, 0, [full(base.shape, 1, base.dtype), base, exponent])
    result, _, _ = builder.end([where((rest & 1) != 0, result * square, result), square * square, rest >> 1])
    return where((exponent < 0) & (math.abs(base) != 1), 0, result) if exponent.dtype.is_int_signed() else result


def _float_power(base: tensor, exponent: Any) -> tensor:
    if to_tensor(exponent).dtype.is_floating():
        return libdevice.pow(base, exponent)
    # As a float, a large exponent would lose its last bit, on which the sign depends.
    size = libdevice.pow(math.abs(base), cast(exponent, float64 if base.dtype == float64 else float32))
    return where((exponent & 1) != 0, libdevice.copysign(size, cast(base, size.dtype)), size)


def power(base: Any, exponent: Any) -> tensor:
    if any(to_tensor(each).dtype.is_ptr() for each in (base, exponent)):
        raise TypeError("`**` takes numbers, not pointers")
    if type(exponent) is int:
        if exponent >= 0:
            return _by_squaring(base, exponent)
        element = base.dtype if base.dtype.is_floating() else float32
        wide = cast(base, float32) if element.primitive_bitwidth < 32 else cast(base, element)
        return cast(1 / _by_squaring(wide, -exponent), element)
    element, known = _common_type(base, exponent), to_tensor(exponent)._folded
    if type(known) is int and known >= 0:
        return _by_squaring(cast(base, element), known)
    if element.is_floating():
        return cast(_float_power(cast(base, element), exponent), element)
    exponent = to_tensor(exponent)
    return _integer_power(cast(base, element), exponent if not exponent.dtype.is_bool() else cast(exponent, element))


def reflected_power(exponent: tensor, base: Any) -> tensor:
    return power(base, exponent)


def matmul(left: tensor, right: Any) -> tensor:
    """As in NumPy, a vector counts as one row on the left and as one column on the right, and batch axes broadcast."""
    if not isinstance(right, tensor) or not left.shape or not right.shape:
        raise TypeError(f"`@` takes two tiles, not {left!r} and {right!r}")
    rows, columns = left if left.shape[1:] else left[None, :], right if right.shape[1:] else right[:, None]
    batch = common_shape([rows[..., 0, 0], columns[..., 0, 0]]) if rows.shape[2:] or columns.shape[2:] else ()
    rows, columns = (broadcast_to(each, batch + each.shape[-2:]) for each in (rows, columns))
    types = left.dtype, right.dtype
    if types[0] != types[1] and not all(each.is_int() for each in types) and not all(each.is_fp8() for each in types):
        rows, columns = (cast(each, _common_type(left, right)) for each in (rows, columns))
    kept = (slice(None) if left.shape[1:] else 0, slice(None) if right.shape[1:] else 0)
    return dot(rows, columns)[(..., *kept)]
