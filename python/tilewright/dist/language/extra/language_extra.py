"""Functions for single threads: their numbers, their own accesses, and exchanges within a warp.

Until a kernel asks for a thread's number it has no threads, and each of these acts once for the program.
"""

from __future__ import annotations

from typing import Any

import tilewright.language as tl
from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright.language._arguments import choose
from tilewright.language.extra.cuda import num_threads, num_warps

from .._primitives import serve
from .._threads import WARP, each_thread, thread_id
from .._vectors import pack, unpack, vector

__all__ = [
    "__ballot_sync", "__shfl_down_sync_i32", "__shfl_sync_i32", "__shfl_up_sync_i32", "__shfl_xor_sync_i32",
    "__syncthreads", "atomic_add", "atomic_add_per_warp", "atomic_cas", "fence", "laneid", "ld", "ld_acquire",
    "ld_vector", "ntid", "num_threads", "num_warps", "pack", "st", "st_vector", "threads_per_warp", "tid", "unpack",
]  # fmt: skip

__syncthreads = tl.debug_barrier


def _is_first(axis: int) -> bool:
    return bool(choose("axis", axis, {0: True, 1: False, 2: False}))


def tid(axis: int) -> Any:
    """This thread's number. A program's threads lie along axis 0."""
    return thread_id() if _is_first(axis) else to_tensor(0)


def ntid(axis: int) -> Any:
    """The number of threads along an axis."""
    return to_tensor(num_threads() if _is_first(axis) else 1)


def laneid() -> Any:
    """This thread's place in its warp."""
    return thread_id() & (WARP - 1)


def threads_per_warp() -> int:
    """32."""
    return WARP


# ---- Memory ----


def fence(semantic: str = "sc", scope: str = "gpu") -> None:
    """Always for the whole system."""
    serve(_core.TW_SERVICE_QUIET)


def ld(ptr: Any, scope: str = "gpu", semantic: str = "relaxed") -> Any:
    """Read what others may be changing."""
    value = tl.load(ptr, volatile=True)
    if semantic not in ("", "relaxed"):
        fence()
    return value


def ld_acquire(ptr: Any, scope: str = "gpu") -> Any:
    """As `ld`; later accesses see what preceded the write that it reads."""
    return ld(ptr, scope, "acquire")


def st(ptr: Any, val: Any, scope: str = "gpu", semantic: str = "relaxed") -> None:
    """Write what others may be reading."""
    if isinstance(val, vector):
        st_vector(ptr, val, scope, semantic)
        return
    element = ptr.dtype.element_ty
    if isinstance(val, tl.tensor) and val.dtype.primitive_bitwidth == element.primitive_bitwidth:
        val = val.to(element, bitcast=True)
    if semantic and element.primitive_bitwidth >= 32:
        tl.atomic_xchg(ptr, val, sem=semantic, scope=scope or "gpu")
        return
    if semantic == "release":
        fence()
    tl.store(ptr, val)


def ld_vector(ptr: Any, vec_size: int = 1, scope: str = "", semantic: str = "") -> vector:
    """Read `vec_size` consecutive elements."""
    return vector(ld(ptr + index, scope, semantic) if semantic else tl.load(ptr + index) for index in range(vec_size))


def st_vector(ptr: Any, vec: vector, scope: str = "", semantic: str = "") -> None:
    """Write consecutive elements."""
    for index, value in enumerate(vec):
        st(ptr + index, value, scope, semantic)


def atomic_add(ptr: Any, value: Any, scope: str = "gpu", semantic: str = "relaxed") -> Any:
    """Add atomically, and give what was there."""
    return tl.atomic_add(ptr, value, None if ptr.shape else each_thread(), sem=semantic, scope=scope)


def atomic_cas(ptr: Any, cmp_value: Any, target_value: Any, scope: str = "gpu", semantic: str = "relaxed") -> Any:
    """Atomically write `target_value` if `cmp_value` is there, and give what was there."""
    if not ptr.shape and current().has_threads:  # it takes no mask, so the pointer is made each thread's own
        ptr += thread_id() // num_threads()
    element = ptr.dtype.element_ty
    return tl.atomic_cas(ptr, tl.cast(cmp_value, element), tl.cast(target_value, element), sem=semantic, scope=scope)


# ---- Within a warp. The threads run in lockstep, so a mask only says whose votes count. ----


def _from_lane(value: Any, lane: Any) -> Any:
    """A lane outside the warp gives the thread its own value."""
    source = tl.where((lane >= 0) & (lane < WARP), lane, laneid())
    return current().builder.shuffle((value, thread_id() - laneid() + source))


def __shfl_sync_i32(mask: Any, value: Any, laneid: Any) -> Any:
    """`value`, as that lane has it."""
    return _from_lane(value, tl.cast(laneid, tl.int32) & (WARP - 1))


def __shfl_up_sync_i32(mask: Any, value: Any, delta: Any) -> Any:
    """`value`, as the lane `delta` below has it."""
    return _from_lane(value, laneid() - tl.cast(delta, tl.int32))


def __shfl_down_sync_i32(mask: Any, value: Any, delta: Any) -> Any:
    """`value`, as the lane `delta` above has it."""
    return _from_lane(value, laneid() + tl.cast(delta, tl.int32))


def __shfl_xor_sync_i32(mask: Any, value: Any, delta: Any) -> Any:
    """`value`, as the lane whose number differs in these bits has it."""
    return _from_lane(value, laneid() ^ tl.cast(delta, tl.int32))


def __ballot_sync(mask: Any, predicate: Any) -> Any:
    """A bit for each lane of `mask` whose predicate holds."""
    votes = (to_tensor(predicate) != 0).to(tl.int32) << laneid()
    for distance in (1, 2, 4, 8, 16):
        votes |= _from_lane(votes, laneid() ^ distance)
    return votes & tl.cast(mask, tl.int32)


def atomic_add_per_warp(barrier_ptr: Any, value: Any, scope: str = "gpu", semantic: str = "relaxed") -> Any:
    """Each warp's first thread adds, and all are given what it saw."""
    return _from_lane(tl.atomic_add(barrier_ptr, value, laneid() == 0, sem=semantic, scope=scope), to_tensor(0))
