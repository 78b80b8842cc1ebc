"""`triton_dist.language.extra.cuda.language_extra`: the functions for single threads, and those named after PTX."""

from __future__ import annotations

from typing import Any

import tilewright.language as tl
from tilewright._frontend.context import current
from tilewright.dist.language._vectors import make_vector
from tilewright.dist.language.extra import language_extra as _threads
from tilewright.dist.language.extra.language_extra import *  # noqa: F403
from tilewright.language.extra import cuda as _cuda

from ..absent import refusal

__fence = _threads.fence


def membar(scope: str = "cta") -> None:
    _threads.fence()


def ld_b32(ptr: Any) -> Any:
    return _threads.ld(ptr)


def st_b32(ptr: Any, val0: Any) -> None:
    _threads.st(ptr, val0)


def red_release(barrier_ptr: Any, value: Any, scope: str = "gpu") -> None:
    _threads.atomic_add(barrier_ptr, value, scope, "release")


def pack_b32_v2(val0: Any, val1: Any) -> Any:
    return _threads.pack((val0, val1), tl.uint64)


def _pairs(ptr: Any) -> Any:
    """Protocols that put a flag beside their data need each 8 bytes to be one access."""
    return ptr.to(tl.pointer_type(tl.uint64))


def _load_16_bytes(ptr: Any, dtype: Any) -> tuple[Any, ...]:
    return tuple(_threads.ld_vector(_pairs(ptr), 2, semantic="relaxed").recast(dtype))


def load_v2_b64(ptr: Any) -> tuple[Any, ...]:
    return _load_16_bytes(ptr, tl.int64)


def load_v4_u32(ptr: Any) -> tuple[Any, ...]:
    return _load_16_bytes(ptr, tl.uint32)


def load_v4_b32(ptr: Any, scope: str = "", semantic: str = "") -> tuple[Any, ...]:
    values = _load_16_bytes(ptr, tl.int32)
    if semantic == "acquire":
        _threads.fence()
    return values


def _store_words(ptr: Any, words: tuple[Any, ...], semantic: str = "") -> None:
    _threads.st_vector(_pairs(ptr), make_vector(words).recast(tl.uint64), "sys", semantic)


def st_v2_u32(ptr: Any, val0: Any, val1: Any) -> None:
    _store_words(ptr, (val0, val1), "relaxed")


def st_v4_b32(ptr: Any, val0: Any, val1: Any, val2: Any, val3: Any, scope: str = "", semantic: str = "") -> None:
    _store_words(ptr, (val0, val1, val2, val3), semantic)


load_v4_s32, st_v4_u32 = load_v4_b32, st_v4_b32


def globaltimer() -> Any:
    return _cuda.globaltimer().to(tl.uint64)


def globaltimer_lo() -> Any:
    return globaltimer().to(tl.uint32)


def smid() -> Any:
    return (_cuda.smid() if current().options.backend == "cuda" else tl.program_id(0)).to(tl.uint32)


def __getattr__(name: str) -> Any:
    if not name.startswith("multimem_"):
        raise AttributeError(f"module 'triton_dist.language.extra.cuda.language_extra' has no attribute '{name}'")
    return refusal(name, "multicast memory")
