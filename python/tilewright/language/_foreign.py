"""Elementwise operations that lie outside the language: inline PTX, and calls into CUDA's mathematics library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.values import tensor

from ._arguments import as_tuple, require_dtype


def inline_asm_elementwise(
    asm: str, constraints: str, args: Sequence[Any], dtype: Any, is_pure: bool, pack: int, _semantic: Any = None
) -> Any:
    """Apply PTX to `pack` elements of each argument at a time. `dtype` is the result's type, or a tuple of several.

    If `pack` is a power of two that divides the last extent, the elements of a pack are neighbours along that axis.
    """
    compilation = current()
    if compilation.options.backend == "npu":
        raise NotImplementedError(
            "inline PTX runs only on CUDA and the CPU; for other targets, give the kernel another path under "
            "`if tl.target_info.is_cuda():`"
        )
    layouts = tuple(require_dtype(each)._layout for each in as_tuple(dtype))
    results = compilation.builder.assembly(asm, constraints, is_pure, pack, as_tuple(args), layouts)
    return results if isinstance(dtype, tuple | list) else results[0]


def extern_elementwise(
    lib_name: str,
    lib_path: str,
    args: Sequence[Any],
    arg_type_symbol_dict: Mapping[tuple[Any, ...], tuple[str, Any]],
    is_pure: bool,
    _semantic: Any = None,
) -> tensor:
    """Call the function of libdevice that the table gives, with its result type, for the arguments' types."""
    operands = [to_tensor(argument) for argument in args]
    types = tuple(operand.dtype for operand in operands)
    if types not in arg_type_symbol_dict:
        raise TypeError(f"no overload takes ({', '.join(map(str, types))})")
    symbol, result = arg_type_symbol_dict[types]
    if not symbol.startswith("__nv_") or not is_pure:
        raise NotImplementedError(f"only the pure functions of libdevice can be called, and '{symbol}' is not one")
    return current().builder.library_call(symbol.removeprefix("__nv_"), operands, require_dtype(result)._layout)
