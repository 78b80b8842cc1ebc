"""How Triton spells the types of arguments, and the paths to the items of nested tuples."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterator
from typing import Any

from tilewright import _core
from tilewright._frontend import dtypes
from tilewright._frontend.values import like
from tilewright.compat._triton.backends.compiler import BaseBackend
from tilewright.language import tensor_descriptor_type
from tilewright.runtime._arguments import entry_for

Path = tuple[int, ...]


def _spelling(entry: Any) -> Any:
    if isinstance(entry, tuple):
        return like(entry, list(map(_spelling, entry)))
    if isinstance(entry, tensor_descriptor_type):
        return f"tensordesc<{dtypes.ty_to_str(entry.block_type.scalar)}{list(entry.block_type.shape)}>"
    return dtypes.ty_to_str(entry) if isinstance(entry, dtypes.dtype) else "constexpr"


def specialize_impl(
    argument: Any,
    specialize_extra: Any = None,
    is_const: bool = False,
    specialize_value: bool = True,
    align: bool = True,
) -> tuple[Any, Any]:
    """An argument's type, and what is known of its value."""
    if isinstance(argument, tuple):
        pairs = [specialize_impl(item, None, is_const, specialize_value, align) for item in argument]
        return like(argument, [kind for kind, _ in pairs]), like(argument, [known for _, known in pairs])
    kind = _spelling(
        entry_for(argument, _core.TW_KIND_INFERRED if specialize_value else _core.TW_KIND_UNSPECIALISED, is_const)
    )
    if kind == "constexpr":
        return kind, None if isinstance(argument, str) else argument
    is_integer = isinstance(argument, numbers.Integral) and not isinstance(argument, bool)
    if not specialize_value or not (is_integer or hasattr(argument, "data_ptr")):
        return kind, None
    return kind, BaseBackend.get_arg_specialization(argument, "int" if is_integer else "tensor", align)


def mangle_type(argument: Any, specialize: bool = False) -> Any:
    return specialize_impl(argument, specialize_value=specialize)[0]


def get_iterable_path(nested: Any, path: Path) -> Any:
    return functools.reduce(lambda inner, index: inner[index], path, nested)


def find_paths_if(nested: Any, test: Callable[[Path, Any], bool]) -> list[Path]:
    def search(item: Any, path: Path) -> Iterator[Path]:
        if isinstance(item, list | tuple):
            for index, inner in enumerate(item):
                yield from search(inner, (*path, index))
        elif test(path, item):
            yield path

    return list(search(nested, ()))
