"""Loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.values import tensor

from ._arguments import choose


def _with_default(default: int, choices: dict[str | None, int]) -> dict[str | None, int]:
    return {"": default, None: default, **choices}


_CACHES: dict[str | None, int] = {".cg": _core.TW_CACHE_GLOBAL_LEVEL, ".cs": _core.TW_CACHE_STREAMING}
_LOAD_CACHES = _with_default(
    _core.TW_CACHE_DEFAULT, {".ca": _core.TW_CACHE_ALL_LEVELS, **_CACHES, ".cv": _core.TW_CACHE_VOLATILE}
)
_STORE_CACHES = _with_default(
    _core.TW_CACHE_DEFAULT, {**_CACHES, ".wb": _core.TW_CACHE_WRITE_BACK, ".wt": _core.TW_CACHE_WRITE_THROUGH}
)
_EVICTIONS = _with_default(
    _core.TW_EVICT_NORMAL,
    {"evict_normal": _core.TW_EVICT_NORMAL, "evict_first": _core.TW_EVICT_FIRST, "evict_last": _core.TW_EVICT_LAST},
)
_ORDERINGS = _with_default(
    _core.TW_ACQUIRE_RELEASE,
    {
        "acq_rel": _core.TW_ACQUIRE_RELEASE,
        "acquire": _core.TW_ACQUIRE,
        "release": _core.TW_RELEASE,
        "relaxed": _core.TW_RELAXED,
    },
)
_SCOPES = _with_default(
    _core.TW_SCOPE_DEVICE, {"gpu": _core.TW_SCOPE_DEVICE, "cta": _core.TW_SCOPE_PROGRAM, "sys": _core.TW_SCOPE_SYSTEM}
)
_ATOMICS = {
    "add": _core.TW_ATOMIC_ADD,
    "min": _core.TW_ATOMIC_MIN,
    "max": _core.TW_ATOMIC_MAX,
    "and": _core.TW_ATOMIC_AND,
    "or": _core.TW_ATOMIC_OR,
    "xor": _core.TW_ATOMIC_XOR,
    "xchg": _core.TW_ATOMIC_EXCHANGE,
    "cas": _core.TW_ATOMIC_COMPARE_EXCHANGE,
}


class Block:
    """Something other than pointers that `load` and `store` accept."""

    def _locate(self, boundary_check: Any, padding_option: str | None) -> tuple[tensor, tensor | None, float | None]:
        """Its pointers, their mask, and what masked-off elements read as."""
        raise NotImplementedError


def _resolve(pointer: Any, mask: Any, other: Any, boundary_check: Any, padding_option: str) -> tuple[Any, Any, Any]:
    if isinstance(pointer, Block):
        if mask is not None or other is not None:
            raise ValueError("`mask` and `other` cannot be given with a block pointer; use `boundary_check`")
        return pointer._locate(boundary_check, padding_option)
    if boundary_check or padding_option:
        raise ValueError("`boundary_check` and `padding_option` are only for block pointers; use `mask` and `other`")
    return pointer, mask, other


def _writable(pointer: Any) -> Any:
    if isinstance(pointer, tensor) and pointer._is_const:
        raise ValueError("Cannot store to a constant pointer")
    return pointer


def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
) -> tensor:
    """The values at `pointer`. Where `mask` is false, memory is not touched and the value is `other`, or zero."""
    cache = choose("cache_modifier", cache_modifier, _LOAD_CACHES)
    access = (cache, choose("eviction_policy", eviction_policy, _EVICTIONS), volatile, _ORDERINGS[None], _SCOPES[None])
    return current().builder.load(*_resolve(pointer, mask, other, boundary_check, padding_option), access)


def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    """Write `value`, cast to the element type, wherever `mask` is true."""
    cache = choose("cache_modifier", cache_modifier, _STORE_CACHES)
    access = (cache, choose("eviction_policy", eviction_policy, _EVICTIONS), False, _ORDERINGS[None], _SCOPES[None])
    pointer, mask, _ = _resolve(pointer, mask, None, boundary_check, "")
    current().builder.store(_writable(pointer), value, mask, access)


def build_atomic(
    name: str, pointer: Any, value: Any, expected: Any, mask: Any, sem: str | None, scope: str | None
) -> tensor:
    """On elements of any width."""
    access = (
        _core.TW_CACHE_DEFAULT,
        _core.TW_EVICT_NORMAL,
        False,
        choose("sem", sem, _ORDERINGS),
        choose("scope", scope, _SCOPES),
    )
    return current().builder.atomic(_ATOMICS[name], _writable(pointer), value, expected, mask, access)


def _atomic(name: str, pointer: Any, *rest: Any) -> tensor:
    element = getattr(getattr(pointer, "dtype", None), "element_ty", None)
    if element is not None and element.primitive_bitwidth < (16 if name == "cas" or element.is_floating() else 32):
        raise TypeError(f"atomic_{name} does not support {element}")
    return build_atomic(name, pointer, *rest)


def _read_modify_write(name: str, effect: str) -> Callable[..., tensor]:
    def function(pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> tensor:
        return _atomic(name, pointer, val, None, mask, sem, scope)

    function.__name__ = function.__qualname__ = f"atomic_{name}"
    function.__doc__ = f"Atomically {effect}, wherever `mask` is true, and give what it held before."
    return function


atomic_add = _read_modify_write("add", "add `val` to each element")
atomic_min = _read_modify_write("min", "lower each element to at most `val`")
atomic_max = _read_modify_write("max", "raise each element to at least `val`")
atomic_and = _read_modify_write("and", "clear the bits of each element that `val` lacks")
atomic_or = _read_modify_write("or", "set the bits of `val` in each element")
atomic_xor = _read_modify_write("xor", "flip the bits of `val` in each element")
atomic_xchg = _read_modify_write("xchg", "write `val` to each element")


def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None) -> tensor:
    """Write `val` to each element whose bits equal `cmp`, atomically, and give what it held before."""
    return _atomic("cas", pointer, val, cmp, None, sem, scope)


def debug_barrier() -> None:
    """This program's earlier accesses complete before its later ones begin."""
    current().builder.barrier()
