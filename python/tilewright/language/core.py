"""The language's types and primitive functions, under the import path that Triton gives them."""

from __future__ import annotations

from builtins import slice, tuple
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from tilewright._frontend import foreign_builtins
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import (
    bfloat16,
    block_type,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    get_int_dtype,
    int1,
    int8,
    int16,
    int32,
    int64,
    pointer_type,
    str_to_ty,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from tilewright._frontend.iterators import condition
from tilewright._frontend.printing import device_print
from tilewright._frontend.python_builtins import device_assert
from tilewright._frontend.source import ConstexprFunction
from tilewright._frontend.values import constexpr_type, tensor, tuple_type, unwrap

from ._aggregate import aggregate, aggregate_replace
from ._blocks import (
    advance,
    load_tensor_descriptor,
    make_block_ptr,
    make_tensor_descriptor,
    store_tensor_descriptor,
    tensor_descriptor,
    tensor_descriptor_type,
)
from ._elementwise import (
    PropagateNan,
    add,
    arange,
    cast,
    clamp,
    full,
    maximum,
    minimum,
    mul,
    num_programs,
    program_id,
    sub,
    where,
)
from ._foreign import extern_elementwise, inline_asm_elementwise
from ._hints import (
    assume,
    expect_zero,
    max_constancy,
    max_contiguous,
    multiple_of,
    range,
    static_assert,
    static_print,
    static_range,
)
from ._matmul import dot, dot_scaled
from ._memory import (
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xchg,
    atomic_xor,
    debug_barrier,
    load,
    store,
)
from ._reductions import associative_scan, histogram, map_elementwise, reduce
from ._shapes import broadcast, broadcast_to, cat, expand_dims, gather, join, permute, reshape, split, trans, view

if TYPE_CHECKING:
    # In a kernel, `BLOCK: tl.constexpr` is the int, type or function itself, and yet `tl.constexpr(4)` is a call. The
    # one thing that both mypy and pyright accept as either is a name that they cannot find.
    from tilewright._frontend.values import any_constant as constexpr  # type: ignore[attr-defined]
else:
    from tilewright._frontend.values import constexpr

__all__ = [
    "TRITON_MAX_TENSOR_NUMEL", "PropagateNan", "add", "advance", "aggregate", "aggregate_replace", "arange",
    "associative_scan", "assume", "atomic_add", "atomic_and", "atomic_cas", "atomic_max", "atomic_min", "atomic_or",
    "atomic_xchg", "atomic_xor", "bfloat16", "block_type", "broadcast", "broadcast_to", "cast", "cat", "clamp",
    "condition", "const", "const_pointer_type", "constexpr", "constexpr_function", "constexpr_type", "debug_barrier",
    "device_assert", "device_print", "dot", "dot_scaled", "dtype", "expand_dims", "expect_zero", "extern_elementwise",
    "float8e4b8", "float8e4b15", "float8e4nv", "float8e5", "float8e5b16", "float16", "float32", "float64", "full",
    "gather", "get_int_dtype", "histogram", "inline_asm_elementwise", "int1", "int8", "int16", "int32", "int64", "join",
    "load", "load_tensor_descriptor", "make_block_ptr", "make_tensor_descriptor", "map_elementwise", "max_constancy",
    "max_contiguous", "maximum", "minimum", "mul", "multiple_of", "num_programs", "permute", "pi32_t", "pointer_type",
    "program_id", "range", "reduce", "reshape", "slice", "split", "static_assert", "static_print", "static_range",
    "store", "store_tensor_descriptor", "str_to_ty", "sub", "tensor", "tensor_descriptor", "tensor_descriptor_type",
    "to_tensor", "trans", "tuple", "tuple_type", "uint8", "uint16", "uint32", "uint64", "view", "void", "where",
]  # fmt: skip

_F = TypeVar("_F", bound=Callable[..., Any])

TRITON_MAX_TENSOR_NUMEL = 1 << 20
CONSTEXPR_0 = constexpr(0)
pi32_t = pointer_type(int32)


class const(tensor if TYPE_CHECKING else object):  # type: ignore[misc]
    """As the annotation of a pointer parameter: nothing may be stored through it."""


def must_use_result(function: Any, note: str = "") -> Any:
    """A decorator, bare or given a note, that makes it an error to call a function and drop what it returns."""
    if isinstance(function, str):
        return lambda decorated: must_use_result(decorated, function)
    function._unused_result_note = note
    return function


def builtin(function: _F) -> _F:
    """Libraries mark their own primitives with this. Any Python function can be one, but these get a `_semantic`."""
    setattr(function, foreign_builtins.MARK, True)
    return function


def const_pointer_type(element_ty: dtype, address_space: int = 1) -> pointer_type:
    """`pointer_type(element_ty, const=True)`, as Triton 3.0 spelt it."""
    return pointer_type(element_ty, address_space, const=True)


def _to_tensor(x: Any, _builder: Any = None) -> tensor:
    return to_tensor(x)


# Other names under which libraries import these, or under which some release of Triton since 3.0 has had them.
extern = builtin
constexpr_function = ConstexprFunction
tensor_descriptor_base = _experimental_tensor_descriptor = tensor_descriptor
_experimental_make_tensor_descriptor = make_tensor_descriptor
_aggregate = aggregate
_unwrap_if_constexpr = _constexpr_to_value = _unwrap_shape = unwrap
