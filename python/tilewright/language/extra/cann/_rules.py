"""Where Triton-Ascend's rules for the core language differ from Triton's, and what each chip cannot do.

The walker here hands a kernel the dialect's version of a function wherever it names Triton's.
"""

from __future__ import annotations

import ast
import functools
import types
from collections.abc import Callable
from typing import Any

from tilewright import language as tl
from tilewright._frontend import dtypes
from tilewright._frontend.context import current
from tilewright._frontend.conversions import as_mask, to_tensor
from tilewright._frontend.dialects import Dialect
from tilewright._frontend.expressions import OPERATORS
from tilewright._frontend.statements import Walker
from tilewright._frontend.values import is_run_time, tensor
from tilewright.dist.language import _primitives as ranks
from tilewright.errors import ArgumentError

from ... import _memory
from ._tiles import saturates

_BEFORE_950 = (dtypes.uint16, dtypes.uint32, dtypes.uint64, dtypes.float64)
_MISSING_TYPES = {"a2": _BEFORE_950, "a3": _BEFORE_950, "950": (dtypes.float64,)}

_SIGNAL_SPACING = 64  # bytes between the cells of one `wait`

_LAUNCH_OPTIONS = """
    add_auto_scheduling auto_blockify_size auto_tile_and_bind_subblock bisheng_options compile_mode
    disable_auto_inject_block_sync enable_auto_bind_sub_block enable_auto_blockify enable_auto_vectorize_v2
    enable_drop_unit_dims enable_flatten enable_hivm_auto_cv_balance enable_linearize enable_mask_fallback_conversion
    enable_mixed_cv enable_nd2nz_on_vector enable_select_analysis enable_sync_block_lock enable_ubuf_saving
    enable_vf_fusion force_simt_only force_simt_template inject_barrier_all inject_block_all
    limit_auto_multi_buffer_of_local_buffer limit_auto_multi_buffer_only_for_local_buffer mix_mode multibuffer
    optimize_dynamic_offset parallel_mode set_workspace_multibuffer shared_mem_dynamic_size sync_solver
    tile_mix_cube_loop tile_mix_vector_loop unit_flag vf_merge_level
"""

# Triton's function to the dialect's.
_VERSIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def _replaces(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return lambda version: _VERSIONS.setdefault(function, version)


def _check_type(element: Any, what: str) -> None:
    chip = current().hardware
    if chip and element in _MISSING_TYPES[chip]:
        name = "fp64" if element.is_floating() else element.name
        instead = "float32" if element.is_floating() else "int64" if element.primitive_bitwidth > 16 else "int32"
        raise TypeError(f"Ascend {chip.upper()} does not support {name}, which {what}; use {instead}")


def _pointee(pointer: Any) -> Any:
    return getattr(getattr(pointer, "dtype", None), "element_ty", None)


def _mask(mask: Any) -> Any:
    """Flags that were loaded are int8, and so is whatever has been combined with them."""
    return as_mask(mask) if isinstance(mask, tensor) and mask.dtype == dtypes.int8 else mask


# ---- Memory ----


@_replaces(tl.load)
def _load(
    pointer: Any, mask: Any = None, other: Any = None, *rest: Any, care_padding: bool = True, **named: Any
) -> Any:
    value = tl.load(
        pointer, _mask(mask), None if mask is None and isinstance(pointer, tensor) else other, *rest, **named
    )
    if value.dtype.is_bool():
        value = tl.cast(value, dtypes.int8)
        vars(value)["is_flag"] = True
    return value


@_replaces(tl.store)
def _store(pointer: Any, value: Any, mask: Any = None, *rest: Any, **named: Any) -> None:
    _check_type(_pointee(pointer), "this stores")
    if isinstance(value, tensor) and _pointee(pointer) == dtypes.int1:
        value = as_mask(value)  # as the sum of two flags needs
    tl.store(pointer, value, _mask(mask), *rest, **named)


def _any_width(name: str) -> Callable[..., tensor]:
    def atomic(pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> tensor:
        return _memory.build_atomic(name, pointer, val, None, _mask(mask), sem, scope)

    return atomic


for _name in ("add", "min", "max", "and", "or", "xor", "xchg"):
    _VERSIONS[getattr(tl, f"atomic_{_name}")] = _any_width(_name)


@_replaces(tl.atomic_cas)
def _atomic_cas(pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None) -> tensor:
    return _memory.build_atomic("cas", pointer, val, cmp, None, sem, scope)


# ---- Arithmetic ----


@_replaces(tl.dot)
def _dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    *rest: Any,
    **named: Any,
) -> tensor:
    if allow_tf32:
        raise ValueError('allow_tf32 is not supported on Ascend; use input_precision="hf32"')
    precision = (input_precision or "ieee").lower()
    return tl.dot(input, other, acc, "tf32" if precision == "hf32" else precision, None, *rest, **named)


def _as_narrow_as(input: Any, result: tensor) -> tensor:
    element = to_tensor(input).dtype
    return tl.cast(result, element) if element.is_int() and not element.is_bool() else result


@_replaces(tl.sum)
def _sum(input: Any, axis: int | None = None, keep_dims: bool = False, dtype: Any = None) -> tensor:
    total = tl.sum(input, axis, keep_dims)
    return tl.cast(total, dtypes.int32) if to_tensor(input).dtype.is_bool() else _as_narrow_as(input, total)


def _unwidened(extreme: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(
        input: Any,
        axis: int | None = None,
        return_indices: bool = False,
        return_indices_tie_break_left: bool = True,
        keep_dims: bool = False,
        propagate_nan: Any = False,
    ) -> Any:
        result = extreme(input, axis, return_indices, return_indices_tie_break_left, keep_dims)
        if not (propagate_nan in (True, tl.PropagateNan.ALL) and to_tensor(input).dtype.is_floating()):
            return result if return_indices else _as_narrow_as(input, result)
        has_nan, first_nan = tl.max(tl.cast(input != input, dtypes.int32), axis, True, keep_dims=keep_dims)
        value = tl.where(has_nan != 0, float("nan"), result[0] if return_indices else result)
        return (value, tl.where(has_nan != 0, first_nan, result[1])) if return_indices else value

    return reduce


_VERSIONS[tl.max], _VERSIONS[tl.min] = _unwidened(tl.max), _unwidened(tl.min)


@_replaces(tl.cast)
def _cast(
    input: Any,
    dtype: Any,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
    overflow_mode: str | None = None,
) -> tensor:
    saturates(overflow_mode)  # which only `extension.cast` acts on
    return tl.cast(input, dtype, fp_downcast_rounding, bitcast)


@_replaces(tl.cdiv)
def _cdiv(x: Any, div: Any) -> Any:
    if not any(isinstance(each, float) or (is_run_time(each) and each.dtype.is_floating()) for each in (x, div)):
        return tl.cdiv(x, div)
    return tl.ceil(tl.div_rn(x, div)) if is_run_time((x, div)) else -(-x // div)


def _keeping_integers(round_to_whole: Callable[[Any], tensor]) -> Callable[[Any], tensor]:
    return lambda x: to_tensor(x) if to_tensor(x).dtype.is_int() else round_to_whole(x)


_VERSIONS[tl.ceil], _VERSIONS[tl.floor] = _keeping_integers(tl.ceil), _keeping_integers(tl.floor)


def _unbiased(scale: tensor | None) -> tensor | None:
    """An int8 scale is the exponent itself, where Triton's has 127 added."""
    return tl.cast(scale + 127, dtypes.uint8) if scale is not None and scale.dtype == dtypes.int8 else scale


@_replaces(tl.dot_scaled)
def _dot_scaled(
    lhs: tensor, lhs_scale: Any, lhs_format: str, rhs: tensor, rhs_scale: Any, *rest: Any, **named: Any
) -> Any:
    return tl.dot_scaled(lhs, _unbiased(lhs_scale), lhs_format, rhs, _unbiased(rhs_scale), *rest, **named)


# ---- Signals ----


@_replaces(ranks.wait)
def _wait(
    barrierPtrs: Any,
    numBarriers: Any = None,
    scope: str = "sys",
    semantic: str = "acquire",
    waitValue: Any = 1,
    *,
    num_barriers: Any = None,
) -> tensor:
    pointer, count = to_tensor(barrierPtrs), num_barriers if numBarriers is None else numBarriers
    if not pointer.type.is_ptr() or count is None:
        return ranks.wait(pointer, numBarriers, scope, semantic, waitValue, num_barriers=num_barriers)
    ranks.check_wait_options(scope, semantic)
    return ranks.wait_for_cells(pointer, count, waitValue, _SIGNAL_SPACING // max(_pointee(pointer).itemsize, 1))


@_replaces(ranks.notify)
def _notify(ptr: tensor, rank: Any, signal: Any = 1, sig_op: str = "set", comm_scope: str = "inter_node") -> None:
    cell = _pointee(ptr)
    if current().hardware and cell is not None:
        if cell not in (dtypes.int32, dtypes.int64, dtypes.uint64):
            raise TypeError(f"on Ascend, notify needs a signal of int32, int64 or uint64, not {cell}")
        if sig_op == "add" and cell != dtypes.int32:
            raise ValueError(f'on Ascend, notify can only "set" a signal of {cell}; sig_op="add" needs one of int32')
        if comm_scope == "gpu":
            raise ValueError('on Ascend, the comm_scope of notify is "intra_node" or "inter_node", not "gpu"')
    ranks.notify(ptr, rank, signal, sig_op, comm_scope)


# ---- The walker ----


def _negate(operand: Any, operator: ast.unaryop) -> Any:
    """`~` and `not` are one operation, which is logical on a flag and bitwise on any other tile of integers."""
    if getattr(operand, "is_flag", False):
        return ~as_mask(operand)
    is_integers = isinstance(operand, tensor) and operand.shape and operand.dtype.is_int()
    return OPERATORS[ast.Invert if is_integers else type(operator)](operand)


class _AscendWalker(Walker):
    def walk(self, arguments: dict[str, Any]) -> Any:
        if self.compilation.depth == 1:
            for name, value in arguments.items():
                _check_type(getattr(value, "dtype", None), f"is the type of '{name}'")
        return super().walk(arguments)

    def evaluate(self, node: ast.expr) -> Any:
        try:
            if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert | ast.Not):
                operand = self.evaluate(node.operand)
                self.locate(node)
                return _negate(operand, node.op)
            value = super().evaluate(node)
            if isinstance(node, ast.Call) and isinstance(value, tensor) and not self._is_in_library:
                _check_type(value.dtype, "this gives")
        except Exception as error:
            self.blame(node, error)
        if isinstance(value, types.MethodType) and value.__func__ in _VERSIONS:
            return types.MethodType(_VERSIONS[value.__func__], value.__self__)
        return _VERSIONS.get(value, value) if isinstance(value, types.FunctionType) else value

    def bind(self, target: ast.expr, value: Any, *rest: Any, **named: Any) -> None:
        """The values that an assignment has no names for are dropped, which one of the vendor's tutorials relies on."""
        if isinstance(target, ast.Tuple) and isinstance(value, tuple) and ast.Starred not in map(type, target.elts):
            value = value[: len(target.elts)]
        super().bind(target, value, *rest, **named)

    @property
    def _is_in_library(self) -> bool:
        return self.function.__module__.startswith("tilewright.")


@functools.cache
def dialect(chip: str | None = None) -> Dialect:
    """Triton-Ascend's rules; with `chip`, also that chip's restrictions."""
    if chip is not None and chip not in _MISSING_TYPES:
        raise ArgumentError(f"an Ascend chip is 'a2', 'a3' or '950', not {chip!r}")
    return Dialect("ascend", _AscendWalker, frozenset(_LAUNCH_OPTIONS.split()), chip)
