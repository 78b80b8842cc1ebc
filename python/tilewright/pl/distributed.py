"""What devices know of one another, imported as `pld`: their number, shared tensors, and signals.

inbox, ready = pld.shared([8, 8], pl.FP32), pld.signals()       # in the host function

pl.store(tile, [0, 0], pld.peer(inbox, right))                   # in a kernel
pld.notify(ready, right)
pld.wait(ready, 1)                                               # now `inbox` holds what the left neighbour stored
"""

from __future__ import annotations

from typing import Any

from tilewright import _core
from tilewright import language as tl
from tilewright._frontend.context import active, current
from tilewright._frontend.dtypes import dtype as DType

from ._diagnostics import caller
from ._tensors import TensorValue, check_range, current_notes
from ._tracing import current_trace, make_buffer

__all__ = ["notify", "peer", "rank", "shared", "signals", "wait", "world_size"]


def world_size() -> int:
    """The number of devices. It is a compile-time constant at every level."""
    return current_notes().world_size if active.get() else current_trace("pld.world_size()").plan.world_size


def rank() -> Any:
    """This device's position in `device_ids`, in a device function or a kernel."""
    if active.get():
        return current_notes().rank
    dispatch = current_trace("pld.rank()").dispatch
    if dispatch is None:
        raise caller().error("a host function has no rank; loop over pl.range(pld.world_size())")
    return dispatch.rank


def shared(shape: Any, dtype: DType) -> Any:
    """A tensor of zeros of which each device has a copy, for one run. A kernel reaches the others' through `peer`."""
    return make_buffer("pld.shared", shape, dtype, is_shared=True)


def signals(count: int = 1) -> Any:
    """`count` counters on each device, which start each run at zero."""
    return make_buffer("pld.signals", [count], tl.int32, is_shared=True, holds_signals=True)


def peer(tensor: Any, rank: Any) -> Any:
    """The copy of a shared tensor that belongs to the device `rank`."""
    size = current_notes().world_size
    if not isinstance(tensor, TensorValue) or not tensor.layout.copy_stride:
        raise TypeError(f"{tensor!r} is not shared between devices; make it with pld.shared in the host function")
    rank, is_inside = check_range(rank, 0, size - 1, f"unknown device {{}}: the ranks are 0 to {size - 1}")
    return tensor.part(0, is_inside, copy=rank)


def _counter(signals: Any, index: Any) -> TensorValue:
    current_notes()
    if not isinstance(signals, TensorValue) or not signals.layout.holds_signals:
        raise TypeError(f"{signals!r} holds no signals; make them with pld.signals in the host function")
    return signals.at([index])


def _if_valid(counter: TensorValue, service: int, value: Any, comparison: int = _core.TW_COMPARE_EQ) -> None:
    builder = current().builder
    builder.begin_if(counter.is_valid)
    builder.remote(service, [counter.pointer, tl.cast(value, tl.int32)], comparison)
    builder.end_if([], [])


def notify(signals: Any, rank: Any, index: Any = 0, amount: Any = 1) -> None:
    """Add to a counter of the device `rank`. Whoever sees that also sees all that this block has stored."""
    _if_valid(peer(_counter(signals, index), rank), _core.TW_SERVICE_ADD, amount)


def wait(signals: Any, count: Any = 1, index: Any = 0) -> None:
    """Block until this device's counter has reached `count`."""
    _if_valid(_counter(signals, index), _core.TW_SERVICE_WAIT, count, _core.TW_COMPARE_GE)
