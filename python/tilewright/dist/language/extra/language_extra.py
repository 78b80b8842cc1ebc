"""The thread-level functions that mean something for a whole program."""

from __future__ import annotations

from typing import Any

import tilewright.language as tl

from tilewright import _core
from .._primitives import serve

__all__ = ["__syncthreads", "atomic_add", "atomic_cas", "ld", "st"]

__syncthreads = tl.debug_barrier


def ld(ptr: Any, scope: str = "gpu", semantic: str = "relaxed") -> Any:
    """Read what others may be changing."""
    value = tl.load(ptr, volatile=True)
    if semantic != "relaxed":
        serve(_core.TW_SERVICE_QUIET)
    return value


def st(ptr: Any, val: Any, scope: str = "gpu", semantic: str = "relaxed") -> None:
    """Write what others may be reading."""
    tl.atomic_xchg(ptr, val, sem=semantic, scope=scope)


def atomic_add(ptr: Any, value: Any, scope: str = "gpu", semantic: str = "relaxed") -> Any:
    """Add atomically, and give what was there."""
    return tl.atomic_add(ptr, value, sem=semantic, scope=scope)


def atomic_cas(ptr: Any, cmp_value: Any, target_value: Any, scope: str = "gpu", semantic: str = "relaxed") -> Any:
    """Atomically write `target_value` if `cmp_value` is there, and give what was there."""
    return tl.atomic_cas(ptr, cmp_value, target_value, sem=semantic, scope=scope)
