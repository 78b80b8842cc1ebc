"""A few scalars that one thread loads, computes with and stores together."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

import tilewright.language as tl
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import dtype, get_int_dtype


def _bits(value: Any) -> Any:
    return value.to(get_int_dtype(value.dtype.primitive_bitwidth, False), bitcast=True)


class vector(tuple[Any, ...]):
    """A tuple of scalars, whose arithmetic is element by element."""

    # By these two, loops and branches carry it as they do a named tuple.
    _fields = ()

    @classmethod
    def _make(cls, items: Iterable[Any]) -> vector:
        return cls(items)

    def _combine(self, other: Any, operation: Callable[[Any, Any], Any]) -> vector:
        others = other if isinstance(other, vector) else [other] * len(self)
        return vector(operation(*pair) for pair in zip(self, others, strict=True))

    def __add__(self, other: Any) -> vector:
        return self._combine(other, operator.add)

    def __sub__(self, other: Any) -> vector:
        return self._combine(other, operator.sub)

    def __mul__(self, other: Any) -> vector:
        return self._combine(other, operator.mul)

    def to(self, dtype: dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False) -> vector:
        return vector(each.to(dtype, fp_downcast_rounding, bitcast) for each in self)

    def recast(self, new_elem_dtype: dtype) -> vector:
        """The same bytes, as elements of another type."""
        old, new = self[0].dtype.primitive_bitwidth, new_elem_dtype.primitive_bitwidth
        if old >= new:
            return vector(part for each in self for part in unpack(each, new_elem_dtype))
        step = new // old
        return vector(pack(self[start : start + step], new_elem_dtype) for start in range(0, len(self), step))


def make_vector(args: Iterable[Any]) -> vector:
    """A vector of these scalars."""
    return vector(map(to_tensor, args))


def zeros_vector(vec_size: int, dtype: dtype) -> vector:
    """A vector of zeros."""
    return vector([tl.cast(0, dtype)] * vec_size)


def pack(src: Iterable[Any], dst_type: dtype) -> Any:
    """One number whose bytes are those of the parts, the first lowest."""
    parts, width = make_vector(src), dst_type.primitive_bitwidth
    if sum(part.dtype.primitive_bitwidth for part in parts) != width:
        raise ValueError(f"{len(parts)} of {parts[0].dtype} do not make one {dst_type}")
    whole = tl.cast(0, get_int_dtype(width, False))
    for index, part in enumerate(parts):
        whole |= _bits(part).to(whole.dtype) << index * width // len(parts)
    return whole.to(dst_type, bitcast=True)


def unpack(src: Any, dst_type: dtype) -> vector:
    """The parts of one number, the lowest first."""
    whole, width = _bits(to_tensor(src)), dst_type.primitive_bitwidth
    if width > whole.dtype.primitive_bitwidth:
        raise ValueError(f"one {to_tensor(src).dtype} has no parts of {dst_type}")
    parts = (whole >> shift for shift in range(0, whole.dtype.primitive_bitwidth, width))
    return vector(part.to(get_int_dtype(width, False)).to(dst_type, bitcast=True) for part in parts)
