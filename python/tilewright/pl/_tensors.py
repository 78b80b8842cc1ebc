"""Tensors inside an incore function, and loads and stores that cannot leave them.

An access at constant offsets is checked as it is compiled. Any other is checked as it runs: if it would leave the
tensor it touches nothing, and the kernel goes on to its end with a record of the fault, which the worker then raises.
So the error is the same on every platform, a GPU stays usable, and no other device is left waiting.
"""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewright import language as tl
from tilewright._frontend.context import active
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import dtype as DType
from tilewright._frontend.values import tensor

from ._diagnostics import Finding, HardwareWarning, Place, caller
from ._types import describe, require_shape, spell

FAULT_BITS = 40  # a fault record is the number of the check, from 1, above this many bits of the offending value


class Layout(NamedTuple):
    """All that a kernel is compiled for about one tensor.

    An extent or a stride that is open is None, and in the kernel itself a scalar that each launch passes.
    """

    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    element: DType
    is_writable: bool
    is_aligned: bool
    copy_stride: int = 0  # of a shared tensor, whose parameter points at rank 0's copy
    holds_signals: bool = False


class Region(NamedTuple):
    """Part of a tensor parameter."""

    name: str
    offset: int
    shape: tuple[int, ...]  # on the tensor's last axes


@dataclasses.dataclass
class Notes:
    """What is learnt of a kernel as it is compiled."""

    world_size: int
    fault: Any  # the hidden parameters
    rank: Any
    branch_depth: int = 0  # of the branches and loops that a run may skip
    findings: list[Finding] = dataclasses.field(default_factory=list)
    checks: list[tuple[Place, str]] = dataclasses.field(default_factory=list)  # `{}` stands for the value
    certain_stores: list[Region] = dataclasses.field(default_factory=list)  # whatever the scalars are
    # For constant accesses along open axes: the parameter, the axis counted from the end, and the least extent.
    least_extents: list[tuple[str, int, int]] = dataclasses.field(default_factory=list)


def current_notes() -> Notes:
    compilation = active.get()
    notes = getattr(compilation and compilation.kernel, "notes", None)
    if notes is None:
        message = "this works on tiles, so it can be used only inside a @pl.jit.incore function"
        raise ValueError(message) if compilation else caller().error(message)
    return notes


def _here() -> Place:
    file, line, _ = active.get().position  # type: ignore[union-attr]
    return Place(os.fsdecode(file), line)


def note_refusal(message: str) -> None:
    current_notes().findings.append(Finding(HardwareWarning, _here(), message))


def check_range(value: Any, lowest: int, highest: Any, complaint: str) -> tuple[Any, Any]:
    """`value` as an offset, and whether it lies in the range. `complaint` has a `{}` for the value."""
    notes, value = current_notes(), to_tensor(value)
    if value.shape or not value.dtype.is_int():
        raise TypeError(f"an offset or an index must be a scalar integer, not {value!r}")
    is_open = isinstance(highest, tensor)
    if not is_open and value._folded is not None and lowest <= value._folded <= highest:
        return int(value._folded), True
    # Under a run-time condition, a constant that is out of range may never be reached.
    if not is_open and (highest < lowest or (value._folded is not None and not notes.branch_depth)):
        raise IndexError(complaint.format(lowest if value._folded is None else value._folded))
    is_narrow = value.dtype == tl.int32 and (is_open or max(highest, -lowest) < 1 << 31)
    wide = value if is_narrow else tl.cast(value, tl.int64)
    is_inside = (wide >= lowest) & (wide <= highest)
    notes.checks.append((_here(), complaint))
    limit = (1 << FAULT_BITS - 1) - 1
    shown = tl.clamp(tl.cast(value, tl.int64), -limit, limit) & (1 << FAULT_BITS) - 1
    tl.store(notes.fault, shown | len(notes.checks) << FAULT_BITS, ~is_inside)
    return wide, is_inside


def _check_start(whole: TensorValue, axis: int, start: Any, lowest: int, room: int, complaint: str) -> tuple[Any, Any]:
    """As `check_range`, up to the extent less `room`. A constant on an open axis is left for the caller to check."""
    notes, extent, known = current_notes(), whole.shape[axis], to_tensor(start)._folded
    if isinstance(extent, tensor) and type(known) is int and known >= lowest and not notes.branch_depth:
        notes.least_extents.append((whole.name, axis - len(whole.shape), known + room))
        return known, True
    return check_range(start, lowest, extent - room, complaint)


def explain_fault(notes: Notes, record: int) -> tuple[Place, str]:
    place, complaint = notes.checks[(record >> FAULT_BITS) - 1]
    half = 1 << FAULT_BITS - 1
    return place, complaint.format((record + half) % (2 * half) - half)


def _both(first: Any, second: Any) -> Any:
    return second if first is True else first if second is True else first & second


def _scaled(index: Any, stride: Any) -> Any:
    if isinstance(index, int) and index == 0:
        return 0
    return index * stride if isinstance(index, int) else tl.cast(index, tl.int64) * stride


@dataclasses.dataclass(frozen=True, eq=False)
class TensorValue:
    """`x[i]` is the tensor at that index of the first axis, and a full set of indices reads one scalar."""

    name: str
    base: tensor
    layout: Layout
    offset: Any = 0
    copy: Any = 0  # of a shared tensor: the rank whose copy this is
    is_valid: Any = True  # false once an index has been out of range
    is_parameter: bool = False

    @classmethod
    def of_parameter(cls, name: str, base: tensor, layout: Layout) -> TensorValue:
        return cls(name, base, layout, copy=current_notes().rank if layout.copy_stride else 0, is_parameter=True)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.layout.shape

    @property
    def known_shape(self) -> tuple[int | None, ...]:
        return tuple(None if isinstance(extent, tensor) else extent for extent in self.shape)

    @property
    def dtype(self) -> DType:
        return self.layout.element

    @property
    def pointer(self) -> tensor:
        return self.base + (_scaled(self.copy, self.layout.copy_stride) + self.offset)

    def part(self, offset: Any, is_inside: Any, **changes: Any) -> TensorValue:
        is_valid = _both(self.is_valid, is_inside)
        return dataclasses.replace(self, offset=self.offset + offset, is_valid=is_valid, is_parameter=False, **changes)

    def at(self, indices: Sequence[Any]) -> TensorValue:
        if len(indices) > len(self.shape) or any(isinstance(index, slice) for index in indices):
            raise IndexError(f"{self} takes at most {len(self.shape)} integer indices; pl.load reads a tile of it")
        result = self
        for axis, index in enumerate(indices):
            limit = self.known_shape[axis] or "that extent"
            complaint = f"the index {{}} is outside axis {axis} of {self}; keep it below {limit}"
            index, is_inside = _check_start(self, axis, index, 0, 1, complaint)
            layout = result.layout._replace(shape=result.shape[1:], strides=result.layout.strides[1:])
            result = result.part(_scaled(index, self.layout.strides[axis]), is_inside, layout=layout)
        return result

    def __getitem__(self, index: Any) -> Any:
        part = self.at(index if isinstance(index, tuple) else (index,))
        if part.shape:
            return part
        value = tl.load(part.pointer, to_tensor(part.is_valid))
        vars(value)["is_typed"] = True
        return value

    def __repr__(self) -> str:
        return f"'{self.name}' ({describe(self.known_shape, self.dtype)})"


def _require_tensor(given: Any, usage: str) -> TensorValue:
    current_notes()
    if not isinstance(given, TensorValue):
        raise TypeError(f"expected a tensor, but got {given!r}; the call is {usage}")
    if given.layout.holds_signals:
        raise TypeError(f"{given} holds signals; use pld.notify and pld.wait")
    return given


def _window(
    whole: TensorValue, offsets: Any, shape: Sequence[int], verb: str, may_overhang: bool
) -> tuple[TensorValue, tensor, tensor]:
    """The part of `whole` that starts at `offsets`, with the pointers and the mask of a tile there."""
    if not isinstance(offsets, tuple | list) or not len(offsets) == len(shape) == len(whole.shape):
        raise ValueError(
            f"{whole} has {len(whole.shape)} axes, so the offsets and the tile's shape need as many, but they are "
            f"{list(offsets) if isinstance(offsets, tuple) else offsets} and {list(shape)}"
        )
    part, mask = whole, True
    steps: Any = 0
    is_open = any(isinstance(stride, tensor) for stride in whole.layout.strides)
    is_small = (
        not is_open
        and sum(abs(stride) * size for stride, size in zip(whole.layout.strides, shape, strict=True)) < 1 << 31
    )
    for axis, (start, size, extent, stride) in enumerate(
        zip(offsets, shape, whole.shape, whole.layout.strides, strict=True)
    ):
        option = "pad=0" if verb == "load" else "clip=True"
        advice = "" if may_overhang else f"; change the offset or the shape, or pass {option} for a partial tile"
        complaint = f"this {verb} is outside the tensor: {size} elements from offset {{}} on axis {axis} of {whole}"
        lowest, room = (1 - size, 1) if may_overhang else (0, size)
        start, is_inside = _check_start(whole, axis, start, lowest, room, complaint + advice)
        part = part.part(_scaled(start, stride), is_inside)
        along = tl.reshape(tl.arange(0, size), [size if each == axis else 1 for each in range(len(shape))])
        steps += (along if is_small else tl.cast(along, tl.int64)) * stride
        if may_overhang:
            mask = _both(mask, (along + start >= 0) & (along + start < extent))
    return part, part.pointer + steps, to_tensor(_both(part.is_valid, mask))


def load(tensor: Any, offsets: Any, shape: Any, *, pad: float | None = None) -> Any:
    """The tile of `shape` at `offsets`. With `pad` it may overhang the tensor, and holds that number where it does."""
    whole = _require_tensor(tensor, "pl.load(tensor, offsets, shape)")
    _, pointers, mask = _window(whole, offsets, require_shape(shape), "load", pad is not None)
    return tl.load(pointers, mask, pad)


def store(tile: Any, offsets: Any, tensor: Any, *, clip: bool = False) -> Any:
    """Write `tile` at `offsets`, and give the tensor. With `clip` the tile may overhang, and that part is dropped."""
    whole, tile = _require_tensor(tensor, "pl.store(tile, offsets, tensor)"), to_tensor(tile)
    if not whole.layout.is_writable:
        raise ValueError(f"{whole} is read-only; declare it as pl.Out[pl.Tensor[...]] here and in each caller")
    if tile.dtype != whole.dtype:
        raise TypeError(
            f"the tile has the wrong dtype: it is {spell(tile.dtype)}, and is stored in {whole}; convert it with "
            f"pl.cast(tile, pl.{spell(whole.dtype)})"
        )
    shape = tile.shape or (1,) * len(whole.shape)
    part, pointers, mask = _window(whole, offsets, shape, "store", clip)
    tl.store(pointers, tile, mask)
    notes = current_notes()
    if isinstance(part.offset, int) and not (clip or notes.branch_depth or whole.layout.copy_stride):
        notes.certain_stores.append(Region(whole.name, part.offset, shape))
    return whole
