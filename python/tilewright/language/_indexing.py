"""Read and assign parts of a tile, as NumPy does. An index may be a run-time scalar, a tile of integers or a mask."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import int32
from tilewright._frontend.lists import from_the_end, is_run_time_index, position_in
from tilewright._frontend.python_builtins import device_assert
from tilewright._frontend.values import List, tensor

from ._elementwise import arange, cast, full, maximum, minimum, where
from ._reductions import reduce
from ._shapes import broadcast_to, common_shape, gather, permute, reshape

_MAX_COMPARED = 1 << 12  # the positions times the indices that an assignment through a tile compares at once
_BARE_LIST = (
    "x[[a, b]] means x[a, b], since Triton takes a list for a tuple; "
    "write that, or x[[a, b], ...] for what it means in NumPy"
)


class _Axis(NamedTuple):
    """What an index takes from one axis: `length` elements from `start` on, and then perhaps those in `picks`."""

    start: Any
    length: int
    step: int = 1
    is_kept: bool = True  # in the result; not so after an integer or a tile
    picks: tensor | None = None
    is_new: bool = False  # made by None


class _Index:
    def __init__(self, tile: tensor, index: Any, takes_masks: bool) -> None:
        self.extents = tile.shape
        self.axes: list[_Axis] = []
        self.masks: list[tensor] = []
        if type(index) is List and _is_list_of_scalars(index):
            current().warn(_BARE_LIST)
        items = [_with_masks_as_tensors(item, takes_masks) for item in (index if isinstance(index, tuple) else [index])]
        spare = len(self.extents) - sum(map(_axes_taken, items))
        at = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
        items[at : at + 1] = [slice(None)] * spare
        axis = 0
        for item in items:
            if item is None:
                self.axes.append(_Axis(0, 1, is_new=True))
            elif axis + _axes_taken(item) > len(self.extents):
                # Triton lets a bare colon name an axis that is not there.
                if not isinstance(item, slice) or item != slice(None):
                    raise IndexError(
                        f"unsupported tensor index: too many indices for a tensor of shape {list(self.extents)}"
                    )
            elif _is_mask(item):
                self._add_mask(item, axis, takes_masks)
                axis += len(item.shape)
            else:
                self.axes.append(_take(item, self.extents[axis]))
                axis += 1
        self.own_axes = [each for each in self.axes if not each.is_new]
        self.picks = [each.picks for each in self.axes if each.picks is not None]
        if self.masks and self.picks:
            raise IndexError("an index cannot hold both a mask and a tile of integers")

    def _add_mask(self, mask: tensor, axis: int, takes_masks: bool) -> None:
        if not takes_masks:
            raise IndexError("the elements under a mask are not a tile, since their number varies; use tl.where")
        end = axis + len(mask.shape)
        if mask.shape != self.extents[axis:end]:
            raise IndexError(f"the mask has shape {list(mask.shape)}, but its axes have {list(self.extents[axis:end])}")
        self.masks.append(reshape(mask, mask.shape + (1,) * (len(self.extents) - end)))
        self.axes += [_Axis(0, extent) for extent in mask.shape]

    def cut(self, tile: tensor) -> tensor:
        """The box that holds the part, with all the tile's axes."""
        if all(map(_is_whole, self.own_axes, self.extents)):
            return tile
        starts, lengths, steps, *_ = zip(*self.own_axes, strict=True)
        return current().builder.slice(tile, starts, lengths, steps)

    @property
    def kept_shape(self) -> list[int]:
        return [each.length for each in self.axes if each.is_kept]


def _is_list_of_scalars(item: Any) -> bool:
    if not isinstance(item, List | list) or not item:
        return False
    return all(isinstance(each, int | tensor) and not to_tensor(each).shape for each in item)


def _line_of(scalars: Sequence[Any]) -> tensor:
    places, line = arange(0, len(scalars)), to_tensor(scalars[0])
    for at, scalar in enumerate(scalars):
        line = where(places == at, to_tensor(scalar), line)
    return line


def _with_masks_as_tensors(item: Any, takes_masks: bool) -> Any:
    """A truth value is a mask, as in NumPy, except that a constant one reads position 0 or 1."""
    if _is_list_of_scalars(item) and all(_is_mask(to_tensor(each)) for each in item):
        return _line_of(item)
    if type(item) is bool or (_is_mask(item) and not item.shape and not is_run_time_index(item)):
        return to_tensor(item) if takes_masks else int(item)
    return item


def _is_mask(item: Any) -> bool:
    return isinstance(item, tensor) and item.dtype.is_bool()


def _axes_taken(item: Any) -> int:
    return len(item.shape) if _is_mask(item) else int(item is not None and item is not Ellipsis)


def _is_whole(axis: _Axis, extent: int) -> bool:
    return type(axis.start) is int and range(axis.start, axis.start + axis.length * axis.step, axis.step) == range(
        extent
    )


def _narrowed(position: tensor, extent: int) -> tensor:
    """As an int32, in which a position out of range stays out of range."""
    if position.dtype == int32:
        return position
    return where((position >= 0) & (position < extent), cast(position, int32), -1)


def _take(item: Any, extent: int) -> _Axis:
    if isinstance(item, slice):
        return _take_slice(item, extent)
    if _is_list_of_scalars(item):
        positions = _line_of([_take(each, extent).start for each in item])
        return _Axis(0, extent, is_kept=False, picks=positions)
    if is_run_time_index(item):
        position = _narrowed(position_in(item, extent), extent)
        if position.shape:
            return _Axis(0, extent, is_kept=False, picks=position)
        return _Axis(position, 1, is_kept=False)
    if not isinstance(item, int | tensor):
        raise TypeError(f"unsupported tensor index: {item!r}; an index is an integer, a slice, a tile, None or `...`")
    known = operator.index(item)
    if not -extent <= known < extent:
        raise IndexError(f"index {known} is out of range for an axis of {extent} elements")
    return _Axis(known % extent, 1, is_kept=False)


def _take_slice(item: slice, extent: int) -> _Axis:
    if not is_run_time_index(item.start) and not is_run_time_index(item.stop):
        taken = range(extent)[item]
        start: Any = taken.start
    else:
        has_ends = item.start is not None and item.stop is not None
        distance = current().builder.difference(item.stop, item.start) if has_ends else None
        step = 1 if item.step is None else operator.index(item.step)
        if distance is None or step < 1:
            raise IndexError(
                "a slice with run-time ends needs a constant length and a positive step, as in x[start : start + 4]"
            )
        taken = range(0, distance, step)
        room = extent - (taken[-1] if taken else 0)
        if room < 1:
            raise IndexError(f"this slice is longer than its axis, of {extent} elements")
        start = from_the_end(to_tensor(item.start), extent)
        is_inside = (start >= 0) & (start < room) & ((item.start >= 0) | (item.stop < 0))
        device_assert(is_inside, f"a slice is out of range for {extent} elements")
        start = _narrowed(start, extent)
    if not taken:
        raise IndexError("this slice is empty, and a tile cannot be")
    return _Axis(start, len(taken), taken.step)


class _Picking:
    """The box of an index that has tiles, arranged so that one axis stands for all those that they pick from."""

    def __init__(self, index: _Index) -> None:
        picked = [at for at, each in enumerate(index.axes) if not each.is_kept]
        kept = [at for at, each in enumerate(index.axes) if each.is_kept]
        # NumPy leaves the picked axes in their place if they are neighbours, and otherwise puts them first.
        self.axis = picked[0] if picked[-1] - picked[0] == len(picked) - 1 else 0
        self._order = kept[: self.axis] + picked + kept[self.axis :]
        self._lengths = [each.length for each in index.axes]
        self._before, self._after = index.kept_shape[: self.axis], index.kept_shape[self.axis :]
        self.shape = common_shape(index.picks)
        self.extent, self.count = math.prod(self._lengths[at] for at in picked), math.prod(self.shape)
        position: Any = 0
        for each in index.axes:
            if each.picks is not None and len(index.picks) == 1:
                position = each.picks
            elif each.picks is not None:
                is_inside = (position >= 0) & (each.picks >= 0) & (each.picks < each.length)
                position = where(is_inside, position * each.length + each.picks, -1)
        self.positions = reshape(position, -1)

    def around(self, *extents: int) -> list[int]:
        return [*self._before, *extents, *self._after]

    def arrange(self, box: tensor) -> tensor:
        return reshape(permute(reshape(box, self._lengths), self._order), self.around(self.extent))

    def restore(self, arranged: tensor, box: tensor) -> tensor:
        ordered = reshape(arranged, [self._lengths[at] for at in self._order])
        return reshape(permute(ordered, [self._order.index(at) for at in range(len(self._order))]), box.shape)

    def along_axis(self, line: tensor) -> tensor:
        return reshape(line, [-1] + [1] * len(self._after))

    def pick(self, arranged: tensor, positions: tensor) -> tensor:
        return gather(arranged, broadcast_to(self.along_axis(positions), self.around(positions.numel)), self.axis)


def _read(tile: tensor, index: _Index) -> tensor:
    box = index.cut(tile)
    if not index.picks:
        return current().builder.reshape(box, index.kept_shape)._derived_from(tile)
    picking = _Picking(index)
    picked = picking.pick(picking.arrange(box), picking.positions)
    return reshape(picked, picking.around(*picking.shape))._derived_from(tile)


def get_item(self: tensor, index: Any) -> tensor:
    """Index as NumPy does, with None, `...`, slices, integers and tiles of integers."""
    return _read(self, _Index(self, index, takes_masks=False))


def item_to_update(self: tensor, index: Any) -> tensor:
    """The left side of `tile[index] += ...`. Under a mask it is computed everywhere, and then assigned only there."""
    return _read(self, _Index(self, index, takes_masks=True))


def _fitted(value: tensor, shape: Sequence[int]) -> tensor:
    """`value` with as many axes as `shape`, to which it must broadcast."""
    padded = (1,) * (len(shape) - len(value.shape)) + value.shape
    extra, own = padded[: len(padded) - len(shape)], padded[len(padded) - len(shape) :]
    if math.prod(extra) != 1 or any(extent not in (1, wanted) for extent, wanted in zip(own, shape, strict=True)):
        raise ValueError(f"cannot assign a value of shape {list(value.shape)} to a part of shape {list(shape)}")
    return reshape(value, own)


def _last_writers(positions: tensor, extent: int) -> tensor:
    """For each of `extent` places, the last of `positions` that names it, or -1."""
    builder, count = current().builder, positions.numel
    chunk = min(max(_MAX_COMPARED // extent, 1), count)

    def among(start: Any) -> tensor:
        names_it = arange(0, extent)[:, None] == builder.slice(positions, [start], [chunk], [1])[None, :]
        return reduce(where(names_it, start + arange(0, chunk)[None, :], -1), 1, maximum)

    if chunk == count:
        return among(0)
    start, last = builder.begin_for(0, count, chunk, 0, [full((extent,), -1, int32)])
    return builder.end([maximum(last, among(minimum(start, count - chunk)))])[0]


def _scatter(box: tensor, index: _Index, value: tensor) -> tensor:
    picking = _Picking(index)
    shape = picking.around(*picking.shape)
    value, writers = _fitted(value, shape), _last_writers(picking.positions, picking.extent)
    varying = slice(picking.axis, picking.axis + len(picking.shape))
    if math.prod(value.shape[varying]) == 1:
        value = reshape(value, (*value.shape[: varying.start], 1, *value.shape[varying.stop :]))
    else:
        value = picking.pick(reshape(broadcast_to(value, shape), picking.around(picking.count)), writers)
    return picking.restore(where(picking.along_axis(writers) >= 0, value, picking.arrange(box)), box)


def insert(tile: tensor, part: tensor, spans: Sequence[tuple[Any, int, int]], inside: Any = True) -> tensor:
    """`tile` with `part` in the box that has a start, a length and a step on each axis, wherever `inside` holds."""
    for axis, (extent, span) in enumerate(zip(tile.shape, spans, strict=True)):
        if _is_whole(_Axis(*span), extent):
            continue
        start, length, step = span
        places = reshape(arange(0, extent), [extent if each == axis else 1 for each in range(len(tile.shape))])
        distance, stride = (places - cast(start, int32) if step > 0 else start - places), abs(step)
        inside = (distance >= 0) & (distance <= (length - 1) * stride) & (distance % stride == 0) & inside
        if part.shape[axis] > 1:  # or else broadcasting spreads it
            shape = (*part.shape[:axis], extent, *part.shape[axis + 1 :])
            part = gather(part, broadcast_to(distance // stride, shape), axis)
    return where(inside, part, tile)


def with_item(self: tensor, index: Any, value: Any) -> tensor:
    """The tile after `tile[index] = value`. The value is cast to its type, as in a store."""
    parsed, element = _Index(self, index, takes_masks=True), self.dtype
    if type(value) is int and element.is_int() and not element.is_bool():
        value = full((), 0, element) + value  # which refuses one that does not fit
    if element.is_ptr() != to_tensor(value).dtype.is_ptr():
        raise TypeError(f"cannot assign {to_tensor(value).dtype} to an element of {element}")
    given, value = value, cast(value, element)
    if parsed.picks:
        part = _scatter(parsed.cut(self), parsed, value)
    else:
        extents = iter(_fitted(value, parsed.kept_shape).shape)
        shape = [(next(extents) if each.is_kept else 1, each.is_new) for each in parsed.axes]
        part = reshape(value, [extent for extent, is_new in shape if not is_new])
    inside: Any = True
    for mask in parsed.masks:
        inside = mask & inside
    return insert(self, part, [each[:3] for each in parsed.own_axes], inside)._derived_from(given)


def refuse_assignment(self: tensor, index: Any, value: Any) -> None:
    """In a `@jit` function, give the variable a tile that has `value` at `index`."""
    raise TypeError("only a @jit function can assign to a part of a tile; in plain Python, use tl.where")
