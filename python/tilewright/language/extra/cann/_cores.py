"""What a kernel says about an Ascend core: its two vector lanes, its units, and the events between them.

On the CPU and on a GPU a program runs in source order, so there most of this is only checked.
src/ascend/cores.h has the rest.
"""

from __future__ import annotations

import contextlib
import enum
from typing import Any, NoReturn

from tilewright import _core
from tilewright._frontend.context import active, annotate, current, is_for_ascend
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import int64
from tilewright._frontend.iterators import LoopOptions, RunTimeRange
from tilewright._frontend.values import is_run_time, tensor
from tilewright.dist.language._primitives import serve
from tilewright.errors import UnsupportedLanguageConstruct

from ..._arguments import choose
from ..._elementwise import cast

PIPE = enum.Enum("PIPE", "PIPE_S PIPE_V PIPE_M PIPE_MTE1 PIPE_MTE2 PIPE_MTE3 PIPE_ALL PIPE_FIX")
SYNC_IN_VF = enum.Enum(
    "SYNC_IN_VF", "VV_ALL VST_VLD VLD_VST VST_VST VS_ALL VST_LD VLD_ST VST_ST SV_ALL ST_VLD LD_VST ST_VST"
)
_UNITS = dict.fromkeys(("cube", "vector"))
_EVENT_COUNT = 16


class parallel(RunTimeRange):
    """Python's `range`, whose iterations a core may run side by side. Here they run in order.

    With `bind_sub_block`, each iteration is for one of the core's two vector lanes.
    """

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        bind_sub_block: bool = False,
    ) -> None:
        super().__init__(arg1, arg2, step, num_stages, options=LoopOptions(loop_unroll_factor))
        if loop_unroll_factor is not None and not isinstance(loop_unroll_factor, int):
            raise TypeError(f"loop_unroll_factor must be a compile-time integer, not {loop_unroll_factor!r}")
        self.loop_unroll_factor = loop_unroll_factor
        self.bind_sub_block = bool(bind_sub_block)

    @property
    def type(self) -> type:
        return type(self)

    def end_loop(self, leaves_early: bool) -> None:
        compilation = current()
        if not compilation.hardware:
            return
        if leaves_early:
            raise ValueError(
                "a dependency between the iterations of a parallel loop: its `break` or `return` decides whether later "
                "ones run; use range"
            )
        compilation.builder.check_parallel(self.bind_sub_block)


def sub_vec_id() -> tensor:
    """The vector lane, 0 or 1. Whatever depends on it runs once for each."""
    return cast(current().builder.lane(), int64)


def sub_vec_num() -> int:
    """How many vector lanes a core has: 2."""
    return 2


def compile_hint(ptr: Any, hint_name: str, hint_val: Any = None) -> None:
    """A note on a tile for the vendor's compiler."""
    if not isinstance(hint_name, str):
        raise TypeError(f"a hint's name must be a string, not {hint_name!r}")
    is_list = isinstance(hint_val, tuple) and all(isinstance(item, int) for item in hint_val)
    if not (hint_val is None or isinstance(hint_val, int | str) or is_list):
        raise ValueError(f"a hint's value must be None, a bool, an integer, a string or integers, not {hint_val!r}")
    if hint_name == "overflow_mode" and hint_val == "saturate":
        raise NotImplementedError('a hint cannot change a value; use extension.cast(..., overflow_mode="saturate")')
    if is_for_ascend():
        annotate(to_tensor(ptr), hint_name, hint_val)


def multibuffer(src: tensor, size: int) -> None:
    """Ask that a tile be double-buffered."""
    if is_run_time(size) or size != 2:
        raise ValueError(f"multibuffer only supports a size of 2, not {size!r}")
    if is_for_ascend():
        annotate(to_tensor(src), "multi_buffer", size)


class scope(contextlib.nullcontext[None]):
    """`with scope(core_mode="cube"):` places a block on one unit. Names bound in it stay visible afterwards."""

    def __init__(self, core_mode: str | None = None, **attributes: Any) -> None:
        super().__init__()
        choose("core_mode", core_mode, {None: None, **_UNITS})


def _check_event(event_id: Any) -> None:
    event = to_tensor(event_id)
    if event.shape or not event.dtype.is_int() or not 0 <= (event._folded or 0) < _EVENT_COUNT:
        raise ValueError(f"event_id must be an integer from 0 to {_EVENT_COUNT - 1}, not {event_id!r}")


def _event(action: str, sender: str, receiver: str, event_id: Any, sender_pipe: Any, receiver_pipe: Any) -> None:
    choose("sender", sender, _UNITS)
    choose("receiver", receiver, _UNITS)
    if sender == receiver:
        raise ValueError(f"an event passes between 'cube' and 'vector', but both sides are {sender!r}")
    _check_event(event_id)
    for pipe in (sender_pipe, receiver_pipe):
        if pipe is not None and not isinstance(pipe, PIPE):
            raise TypeError(f"a pipe must be a member of extension.PIPE, not {pipe!r}")
    if is_for_ascend():  # by default, from the pipe on which the sender stores to that on which the receiver loads
        sender_pipe = sender_pipe or PIPE["PIPE_FIX" if sender == "cube" else "PIPE_MTE3"]
        receiver_pipe = receiver_pipe or PIPE["PIPE_MTE2"]
        current().builder.event(action, f"{sender} {sender_pipe.name} {receiver_pipe.name}", event_id)
    elif action == "wait":
        current().builder.barrier()


def sync_block_set(
    sender: str, receiver: str, event_id: Any, sender_pipe: Any = None, receiver_pipe: Any = None
) -> None:
    """Raise an event from one unit of a core to the other."""
    _event("set", sender, receiver, event_id, sender_pipe, receiver_pipe)


def sync_block_wait(
    sender: str, receiver: str, event_id: Any, sender_pipe: Any = None, receiver_pipe: Any = None
) -> None:
    """Wait for that event: what the program has stored can then be loaded."""
    _event("wait", sender, receiver, event_id, sender_pipe, receiver_pipe)


def sync_block_all(mode: str, event_id: Any) -> None:
    """A barrier among all the programs of the grid, or with "all_sub_vector" between the lanes of this one."""
    spans_grid = choose("mode", mode, {"all": True, "all_cube": True, "all_vector": True, "all_sub_vector": False})
    _check_event(event_id)
    if is_for_ascend():
        current().builder.event("all", mode, event_id)
    elif spans_grid:
        serve(_core.TW_SERVICE_GRID_BARRIER)
    else:
        current().builder.barrier()


def debug_barrier(sync_mode: SYNC_IN_VF) -> None:
    """This program's earlier accesses complete before its later ones begin, whatever the `sync_mode`."""
    if not isinstance(sync_mode, SYNC_IN_VF):
        raise TypeError(f"sync_mode must be a member of extension.SYNC_IN_VF, not {sync_mode!r}")
    current().builder.barrier()


class HardwareOnly:
    """A name that can be imported, and that says why it cannot be used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, member: str) -> HardwareOnly:
        if member.startswith("_"):
            raise AttributeError(member)
        return HardwareOnly(f"{self._name}.{member}")

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        message = f"{self._name} works only on Ascend hardware, through buffers or ops that Tilewright does not have"
        raise NotImplementedError(message) if active.get() else UnsupportedLanguageConstruct(error_message=message)

    def __repr__(self) -> str:
        return self._name
