"""Block pointers and tensor descriptors. Both are sugar: an access becomes a tile of pointers and a mask.

The addresses stay affine in the tile's coordinates and each bound is a comparison along one axis, so that the compiler
recovers a strided view from them as it does from addresses written by hand.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import block_type, dtype, float32, int32, int64, pointer_type, uint32
from tilewright._frontend.values import Composite, tensor

from . import _memory
from ._arguments import as_tuple, choose, extents, normal_axis
from ._elementwise import arange, cast, where
from ._hints import aligned_to
from ._shapes import reshape

_PADDINGS = {"": None, None: None, "zero": None, "nan": float("nan")}


def _scalars(what: str, values: Any, rank: int, element: dtype | None = None) -> tuple[tensor, ...]:
    items = [to_tensor(item) for item in as_tuple(values)]
    if len(items) != rank:
        raise ValueError(f"expected {rank} {what}, one for each axis of the block, but got {len(items)}")
    if any(item.numel != 1 or not item.dtype.is_int() for item in items):
        raise TypeError(f"the {what} must be integer scalars, not {items}")
    return tuple(cast(reshape(i, ()), element or (int64 if i.dtype.itemsize == 8 else int32)) for i in items)


class _Matrix(Composite):
    """A strided array in memory, and the shape of the blocks in which it is accessed."""

    def __init__(self, base: tensor, shape: Any, strides: Any, block_shape: tuple[int, ...]) -> None:
        self.base, self.shape, self.strides, self.block_shape = base, shape, strides, block_shape

    def _coordinates(self, offsets: Sequence[tensor]) -> list[tensor]:
        rank = len(self.block_shape)
        return [
            reshape(offset + arange(0, extent), [extent if each == axis else 1 for each in range(rank)])
            for axis, (offset, extent) in enumerate(zip(offsets, self.block_shape, strict=True))
        ]

    def _address(self, coordinates: Sequence[tensor], checked: Iterable[int]) -> tuple[tensor, tensor | None]:
        """The pointers to the elements at `coordinates`, and which of them are in range on the `checked` axes."""
        pointers = self.base
        for coordinate, stride in zip(coordinates, self.strides, strict=True):
            pointers = pointers + cast(coordinate, int64) * stride
        bounds = [(coordinates[axis] >= 0) & (coordinates[axis] < self.shape[axis]) for axis in checked]
        return pointers, functools.reduce(operator.and_, bounds) if bounds else None

    def _padding(self, option: str | None) -> float | None:
        value = choose("the padding option", option, _PADDINGS)
        if value is not None and not self.base.dtype.element_ty.is_floating():
            raise ValueError("Padding option `nan` is not supported for integer blocks")
        return value


def _checked_base(base: Any) -> tensor:
    if not isinstance(base, tensor) or not base.type.is_ptr():
        raise TypeError(f"the base must be one pointer, not {base!r}")
    return base


class block_pointer(_Matrix, _memory.Block):
    """What `make_block_ptr` gives: a position in a strided array."""

    _moving_parts = (4,)

    def __init__(self, base: tensor, shape: Any, strides: Any, block_shape: tuple[int, ...], offsets: Any) -> None:
        super().__init__(base, shape, strides, block_shape)
        self.offsets = offsets

    def _parts(self) -> tuple[Any, ...]:
        return self.base, self.shape, self.strides, self.block_shape, self.offsets

    def _from_parts(self, parts: Sequence[Any]) -> block_pointer:
        return block_pointer(*parts)

    @property
    def type(self) -> pointer_type:
        return pointer_type(block_type(self.base.dtype.element_ty, self.block_shape))

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    def _locate(self, boundary_check: Any, padding_option: str | None) -> tuple[tensor, tensor | None, float | None]:
        checked = () if boundary_check is None else extents(boundary_check)
        axes = [normal_axis(axis, len(self.block_shape)) for axis in checked]
        padding = self._padding(padding_option)
        pointers, mask = self._address(self._coordinates(self.offsets), axes)
        return pointers, mask, None if mask is None else padding

    def advance(self, offsets: Any) -> block_pointer:
        """A new block pointer, moved by `offsets` elements."""
        steps = _scalars("offsets", offsets, len(self.block_shape))
        moved = tuple(offset + cast(step, offset.dtype) for offset, step in zip(self.offsets, steps, strict=True))
        return self._from_parts((*self._parts()[:-1], moved))

    load, store = _memory.load, _memory.store


def make_block_ptr(base: tensor, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any) -> block_pointer:
    """A pointer to the block at `offsets` of a strided array. `order` is only a hint, and the strides say more."""
    block = extents(block_shape)
    rank = len(block)
    if sorted(extents(order)) != list(range(rank)):
        raise ValueError(f"Expected `order` to be a permutation of the block's {rank} axes, but got {order}")
    return block_pointer(
        _checked_base(base),
        _scalars("extents", shape, rank, int64),
        _scalars("strides", strides, rank, int64),
        block,
        _scalars("offsets", offsets, rank),
    )


def advance(base: block_pointer, offsets: Any) -> block_pointer:
    """A new block pointer, moved by `offsets` elements. `base` does not change."""
    if not isinstance(base, block_pointer):
        raise TypeError(f"only a block pointer can be advanced, not {base!r}")
    return base.advance(offsets)


for _function in (advance, block_pointer.advance):
    vars(_function)["_unused_result_note"] = "It has no side effects: assign the new block pointer to a variable."


class tensor_descriptor_type:
    """The type of a descriptor. As a parameter it is a pointer, the extents, and every stride but the last."""

    _is_aligned = True  # whether the base and those strides are multiples of 16 bytes

    def __init__(self, block_type: block_type, padding: str = "zero", round_f32_to_tf32: bool = False) -> None:
        self.block_type, self.padding, self.round_f32_to_tf32 = block_type, padding, round_f32_to_tf32

    def _declare(self, name: str) -> tensor_descriptor:
        parameter, block = current().builder.parameter, self.block_type.shape
        base = parameter(name, pointer_type(self.block_type.scalar)._layout)
        shape = [parameter(f"{name}_shape_{axis}", int32._layout) for axis in range(len(block))]
        strides = [parameter(f"{name}_stride_{axis}", int64._layout) for axis in range(len(block) - 1)]
        descriptor = make_tensor_descriptor(base, shape, [*strides, 1], block, self.padding)
        descriptor._rounds = self.round_f32_to_tf32 and self.block_type.scalar == float32
        descriptor._is_aligned = self._is_aligned
        return descriptor

    def _traits(self) -> tuple[Any, ...]:
        return self.block_type, self.padding, self.round_f32_to_tf32

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tensor_descriptor_type) and self._traits() == other._traits()

    def __hash__(self) -> int:
        return hash(self.block_type)

    def __repr__(self) -> str:
        return f"tensor_descriptor<{self.block_type}>"


def _round_to_tf32(value: tensor) -> tensor:
    bits = cast(value, uint32, bitcast=True)
    nearest = (bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000
    return where(abs(value) < float("inf"), cast(nearest, float32, bitcast=True), value)


def _descriptor_atomic(apply: Any) -> Any:
    def method(self: tensor_descriptor, offsets: Any, value: Any) -> None:
        """Apply this atomic to the part of a block that lies inside the array."""
        pointers, mask = self._block_at(offsets)
        apply(pointers, self._checked_block(value, pointers), mask, sem="relaxed")

    return method


class tensor_descriptor(_Matrix):
    """A strided array whose blocks are checked against its bounds on every axis."""

    _moving_parts = ()
    _is_aligned: bool | tensor = True  # a tensor where a branch has chosen between one that is and one that is not

    def __init__(self, base: tensor, shape: Any, strides: Any, block: Any, padding: str, rounds: bool = False) -> None:
        super().__init__(base, shape, strides, block)
        self.padding, self._rounds = padding, rounds

    def _parts(self) -> tuple[Any, ...]:
        return self.base, self.shape, self.strides, self.block_shape, self.padding, self._rounds, self._is_aligned

    def _from_parts(self, parts: Sequence[Any]) -> tensor_descriptor:
        descriptor = tensor_descriptor(*parts[:-1])
        descriptor._is_aligned = parts[-1]
        return descriptor

    @property
    def dtype(self) -> Any:
        return self.base.dtype.element_ty

    @property
    def block_type(self) -> Any:
        return block_type(self.dtype, self.block_shape)

    @property
    def type(self) -> tensor_descriptor_type:
        return tensor_descriptor_type(self.block_type, self.padding, self._rounds)

    def _aligned_address(self, coordinates: Sequence[tensor]) -> tuple[tensor, tensor | None]:
        if self._is_aligned is not True:
            return self._address(coordinates, range(len(coordinates)))
        # Promised at each access, so that it holds of a descriptor that a loop or a branch has chosen.
        step = max(16 // max(self.dtype.itemsize, 1), 1)
        strides = [aligned_to(stride, step) for stride in self.strides[:-1]]
        aligned = _Matrix(aligned_to(self.base, 16), self.shape, [*strides, 1], self.block_shape)
        return aligned._address(coordinates, range(len(coordinates)))

    def _block_at(self, offsets: Any) -> tuple[tensor, tensor | None]:
        return self._aligned_address(self._coordinates(_scalars("offsets", offsets, len(self.block_shape), int32)))

    def _rows_at(self, rows: tensor, column: Any) -> tuple[tensor, tensor | None]:
        if len(self.block_shape) != 2 or self.block_shape[0] != 1:
            raise ValueError(f"gather and scatter need a block of shape [1, columns], not {list(self.block_shape)}")
        if len(rows.shape) != 1 or not rows.dtype.is_int():
            raise TypeError(f"the row offsets must be a 1-D tile of integers, not {rows!r}")
        columns = _scalars("column offset", column, 1, int32)[0] + arange(0, self.block_shape[1])
        return self._aligned_address([rows[:, None], columns[None, :]])

    def _read(self, pointers: tensor, mask: tensor | None) -> tensor:
        value = _memory.load(pointers, mask, self._padding(self.padding))
        return _round_to_tf32(value) if self._rounds else value

    @staticmethod
    def _checked_block(value: Any, pointers: tensor) -> tensor:
        value = to_tensor(value)
        if value.shape not in ((), pointers.shape):
            raise ValueError(f"the value has shape {list(value.shape)}, but the block has {list(pointers.shape)}")
        return value

    def load(self, offsets: Any) -> tensor:
        """The block that starts at `offsets`, padded where it leaves the array."""
        return self._read(*self._block_at(offsets))

    def store(self, offsets: Any, value: Any) -> None:
        """Write the part of a block that lies inside the array."""
        pointers, mask = self._block_at(offsets)
        _memory.store(pointers, self._checked_block(value, pointers), mask)

    def gather(self, x_offsets: tensor, y_offset: Any) -> tensor:
        """The rows `x_offsets`, each from column `y_offset` on."""
        return self._read(*self._rows_at(x_offsets, y_offset))

    def scatter(self, value: Any, x_offsets: tensor, y_offset: Any) -> None:
        """Write the rows of `value` to the rows `x_offsets`, each from column `y_offset` on."""
        pointers, mask = self._rows_at(x_offsets, y_offset)
        _memory.store(pointers, self._checked_block(value, pointers), mask)

    atomic_add, atomic_min, atomic_max = map(
        _descriptor_atomic, (_memory.atomic_add, _memory.atomic_min, _memory.atomic_max)
    )
    atomic_and, atomic_or, atomic_xor = map(
        _descriptor_atomic, (_memory.atomic_and, _memory.atomic_or, _memory.atomic_xor)
    )


def make_tensor_descriptor(
    base: tensor, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> tensor_descriptor:
    """Describe an array whose last stride is 1, and whose base and other strides are multiples of 16 bytes."""
    block = extents(block_shape)
    rank = len(block)
    if rank == 0:
        raise ValueError("a descriptor needs at least one axis")
    *outer, last = _scalars("strides", strides, rank, int64)
    if last._folded != 1:
        given = "a run-time value" if last._folded is None else last._folded
        raise ValueError(f"the last stride of a descriptor must be the constant 1, not {given}")
    descriptor = tensor_descriptor(
        _checked_base(base), _scalars("extents", shape, rank, int32), (*outer, last), block, padding_option or "zero"
    )
    descriptor._padding(padding_option)
    return descriptor


def load_tensor_descriptor(desc: tensor_descriptor, offsets: Any) -> tensor:
    """The same as `desc.load(offsets)`."""
    return desc.load(offsets)


def store_tensor_descriptor(desc: tensor_descriptor, offsets: Any, value: Any) -> None:
    """The same as `desc.store(offsets, value)`."""
    desc.store(offsets, value)
