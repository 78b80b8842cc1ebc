"""Calls from a kernel into a library. SHMEM's names are our own functions."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright.language._arguments import as_tuple, require_dtype
from tilewright.language._elementwise import cast

from .extra import libshmem_device


def _find_built_in(symbol: str) -> Callable[..., Any] | None:
    match = re.fullmatch(r"(?:acl|nv)shmemx?_(\w+)", symbol)
    if not match:
        return None
    name = {"ptr": "remote_ptr"}.get(match[1], match[1])
    if re.fullmatch(r"(u?int(32|64)?|u?long|u?longlong|float|double)_p", name):
        name = "int_p"
    return getattr(libshmem_device, name) if name in libshmem_device.__all__ else None


def extern_call(
    lib_name: str,
    lib_path: str,
    args: Sequence[Any],
    arg_type_symbol_dict: Mapping[tuple[Any, ...], tuple[str, Any]],
    is_pure: bool,
    _semantic: Any = None,
) -> Any:
    """Call, once for the program, the function that the table gives for the types of the scalars `args`.

    The table maps a tuple of types to a symbol and its result: a type, a tuple of types, or () for none. `lib_path` is
    a shared object for the CPU, and PTX or a cubin for the GPU. A pure call writes nothing, and may be dropped.
    """
    operands = [to_tensor(argument) for argument in as_tuple(args)]
    if any(operand.shape for operand in operands):
        raise ValueError(f"a function of {lib_name} takes scalars, not tiles")
    types = tuple(operand.dtype for operand in operands)
    if types not in arg_type_symbol_dict:
        given, *known = (f"({', '.join(map(str, each))})" for each in (types, *arg_type_symbol_dict))
        raise ValueError(f"no function of {lib_name} takes {given}; there are {', '.join(known)}")
    symbol, result = arg_type_symbol_dict[types]
    wanted = [require_dtype(each) for each in as_tuple(result)]
    if built_in := _find_built_in(symbol):
        given_back = built_in(*operands)
        results = () if given_back is None else tuple(cast(given_back, each) for each in wanted)
    else:
        path = os.fsencode(os.path.abspath(lib_path) if os.path.exists(lib_path) else lib_path)
        results = current().builder.extern_call(path, symbol, is_pure, operands, tuple(each._layout for each in wanted))
    return results if len(results) > 1 else results[0] if results else None
