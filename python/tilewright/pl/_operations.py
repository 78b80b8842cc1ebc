"""Operations on the tiles and scalars of an incore function.

Nothing converts silently: two tiles must have one dtype, and a scalar takes the dtype of the tile beside it.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable
from typing import Any

from tilewright import language as tl
from tilewright._frontend.context import active, current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import dtype as DType
from tilewright._frontend.expressions import OPERATORS
from tilewright._frontend.iterators import RunTimeRange
from tilewright._frontend.values import tensor

from ._tensors import TensorValue, current_notes, note_refusal
from ._types import describe, require_element, require_shape, spell

_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Mod: "rem",
    ast.Pow: "mul",
}


def _value(given: Any) -> tensor:
    current_notes()
    if isinstance(given, TensorValue):
        raise TypeError(f"{given} is a tensor, and operations work on tiles; read one with pl.load")
    return to_tensor(given)


def _tile(given: Any, rank: int | None = None) -> tensor:
    tile = _value(given)
    if not tile.shape or rank not in (None, len(tile.shape)):
        wanted = f"a tile of {rank} axes" if rank else "a tile"
        raise TypeError(f"expected {wanted}, but got {describe(tile.shape, tile.dtype)}")
    return tile


# ---- What the hardware's toolchain refuses ----


def mark_typed(value: tensor) -> tensor:
    """On hardware an integer is an index unless it is a parameter, was read from a tensor, or has been cast."""
    vars(value)["is_typed"] = True
    return value


def note_scalar_arithmetic(name: str, result: Any) -> Any:
    if isinstance(result, tensor) and not result.shape and result.dtype.is_floating() and result._folded is None:
        operation = f"arith.{name}f" if name in (*_ARITHMETIC.values(), "neg") else f"math.{name}"
        note_refusal(
            f"the hardware toolchain refuses scalar float arithmetic ({operation} explicitly marked illegal); fold the "
            "scalars into tile operations, as in (tile + a) + b"
        )
    return result


def _note_index_cast(value: tensor, target: DType) -> None:
    is_index = not value.shape and value.dtype.is_int() and not value.dtype.is_bool() and value._folded is None
    if is_index and target.is_floating() and not getattr(value, "is_typed", False):
        note_refusal(
            "the hardware toolchain refuses this cast of an index expression (Cast between float and index types is "
            "not supported); cast the INT32 parameter first, then do the arithmetic on tiles"
        )


# ---- Elementwise ----


def cast(value: Any, target_type: DType) -> tensor:
    """A tile or a scalar in another dtype. Floats round to nearest, and become integers by dropping the fraction."""
    source, target = _value(value), require_element(target_type)
    _note_index_cast(source, target)
    if isinstance(value, int | float):
        return tl.full((), value, target)
    return mark_typed(tl.cast(source, target))


def as_scalar(value: Any, element: DType) -> tensor:
    """An argument for a `Scalar[element]`."""
    scalar = value if isinstance(value, TensorValue) else to_tensor(value)
    if scalar.shape or (scalar.dtype.is_floating() and not element.is_floating()):
        raise TypeError(f"is declared as a scalar of {spell(element)}, but is given {scalar!r}")
    return mark_typed(tl.cast(scalar, element))


def _beside(tile: tensor, other: Any) -> Any:
    """`other`, ready to be combined with `tile`."""
    value = _value(other)
    if value.dtype == tile.dtype:
        return other
    if not value.shape and (tile.dtype.is_floating() or not (value.dtype.is_floating() or tile.dtype.is_bool())):
        return other if isinstance(other, int | float) else tl.cast(value, tile.dtype)
    raise TypeError(
        f"the operands have different dtypes, {describe(tile.shape, tile.dtype)} and "
        f"{describe(value.shape, value.dtype)}; convert one with pl.cast"
    )


def _matched(left: Any, right: Any) -> tuple[Any, Any]:
    if _value(left).shape:
        return left, _beside(left, right)
    return (_beside(right, left), right) if _value(right).shape else (left, right)


def _divide_down(left: Any, right: Any) -> tuple[tensor, tensor]:
    """Python's `//` and `%`, so that `(rank - 1) % n` means the same at every level."""
    remainder = left % right
    is_over = (remainder != 0) & ((remainder < 0) != (right < 0))
    quotient = left // right if remainder.dtype.is_int() else tl.floor(tl.div_rn(left - remainder, right) + 0.5)
    return tl.where(is_over, quotient - 1, quotient), tl.where(is_over, remainder + right, remainder)


def operate(operator: type, left: Any, right: Any) -> Any:
    """What `left <operator> right` means in an incore function."""
    if not any(isinstance(each, tensor | TensorValue) for each in (left, right)):
        return OPERATORS[operator](left, right)
    if operator is ast.MatMult:
        return matmul(left, right)
    left, right = _matched(left, right)
    if operator in (ast.FloorDiv, ast.Mod):
        result = _divide_down(left, right)[operator is ast.Mod]
    else:
        result = OPERATORS[operator](left, right)
    tile = next((each for each in (left, right) if getattr(each, "shape", ())), None)
    if tile is not None and tile.dtype.is_floating():
        result = tl.cast(result, tile.dtype)  # Triton divides 16-bit floats as FP32, and leaves them so
    return note_scalar_arithmetic(_ARITHMETIC.get(operator, "div"), result)


def _named(name: str, function: Callable[..., tensor]) -> Callable[..., tensor]:
    function.__name__ = function.__qualname__ = name
    return function


def _binary(name: str, operator: type) -> Callable[..., tensor]:
    def function(left: Any, right: Any) -> tensor:
        current_notes()
        return to_tensor(operate(operator, left, right))

    function.__doc__ = f"`{ast.unparse(ast.BinOp(ast.Name('left'), operator(), ast.Name('right')))}`, for each element."
    return _named(name, function)


add, sub, mul, div = _binary("add", ast.Add), _binary("sub", ast.Sub), _binary("mul", ast.Mult), _binary("div", ast.Div)


def maximum(left: Any, right: Any) -> tensor:
    """The larger of each pair. A NaN wins."""
    return _extreme(tl.maximum, left, right)


def minimum(left: Any, right: Any) -> tensor:
    """The smaller of each pair. A NaN wins."""
    return _extreme(tl.minimum, left, right)


def _extreme(choose: Callable[..., tensor], left: Any, right: Any) -> tensor:
    left, right = _matched(left, right)
    element = builtins.max((to_tensor(left), to_tensor(right)), key=lambda each: len(each.shape))
    result = choose(left, right, tl.PropagateNan.ALL)
    return tl.cast(result, element.dtype) if element.shape else result


def where(condition: Any, left: Any, right: Any) -> tensor:
    """`left` where `condition` holds, and `right` elsewhere."""
    return tl.where(_value(condition), *_matched(left, right))


def _unary(name: str, apply: Callable[[tensor], tensor], needs_floats: bool = True) -> Callable[..., tensor]:
    def function(value: Any) -> tensor:
        value = _value(value)
        if needs_floats and not value.dtype.is_floating():
            raise TypeError(f"pl.{name} takes floats, not {spell(value.dtype)}; convert them with pl.cast")
        return note_scalar_arithmetic(name, tl.cast(apply(value), value.dtype))

    function.__doc__ = f"`{name}` of each element, in the same type.{' It takes floats.' * needs_floats}"
    return _named(name, function)


neg, abs = _unary("neg", lambda x: -x, needs_floats=False), _unary("abs", tl.abs, needs_floats=False)
relu = _unary("relu", lambda x: tl.where(x < 0, 0, x), needs_floats=False)
exp, log, sin, cos = _unary("exp", tl.exp), _unary("log", tl.log), _unary("sin", tl.sin), _unary("cos", tl.cos)
sqrt, rsqrt, erf = _unary("sqrt", tl.sqrt_rn), _unary("rsqrt", tl.rsqrt), _unary("erf", tl.erf)
recip, sigmoid = _unary("recip", lambda x: 1 / x), _unary("sigmoid", tl.sigmoid)
tanh = _unary("tanh", lambda x: current().builder.elementwise("tanh", x))

# ---- Making and reshaping tiles ----


def full(shape: Any, value: Any, dtype: DType) -> tensor:
    """A tile with a number or a scalar in every element."""
    current_notes()
    return tl.full(require_shape(shape), value, require_element(dtype))


def arange(count: int) -> tensor:
    """The INT32 tile 0, 1, ..., count - 1."""
    current_notes()
    return tl.arange(0, count)


def reshape(tile: Any, shape: Any) -> tensor:
    """The same elements, in row-major order, in another shape."""
    return tl.reshape(_value(tile), shape)


def transpose(tile: Any) -> tensor:
    """Swap the last two axes."""
    return tl.trans(_tile(tile))


# ---- Reductions and products ----


def _reduction(name: str, axis: int, reduce: Callable[..., tensor]) -> Callable[..., tensor]:
    def function(tile: Any) -> tensor:
        """The reduced axis stays, with one element, so that the result broadcasts against the tile."""
        tile = _tile(tile, 2 if axis == -2 and len(_value(tile).shape) < 2 else None)
        result = reduce(tile, axis, keep_dims=True)
        if reduce is tl.sum and tile.dtype.is_int():
            return tl.cast(result, tl.int32) if tile.dtype.primitive_bitwidth < 32 else result
        return tl.cast(result, tile.dtype)

    return _named(name, function)


def _keeping_nans(choose: Callable[..., tensor]) -> Callable[..., tensor]:
    def reduce(tile: tensor, axis: int, keep_dims: bool) -> tensor:
        if tile.dtype.primitive_bitwidth < 32:
            tile = tl.cast(tile, tl.float32 if tile.dtype.is_floating() else tl.int32)
        return tl.reduce(tile, axis, lambda left, right: choose(left, right, tl.PropagateNan.ALL), keep_dims)

    return reduce


_REDUCERS = {"sum": tl.sum, "max": _keeping_nans(tl.maximum), "min": _keeping_nans(tl.minimum)}
row_sum, row_max, row_min = (_reduction(f"row_{name}", -1, reduce) for name, reduce in _REDUCERS.items())
col_sum, col_max, col_min = (_reduction(f"col_{name}", -2, reduce) for name, reduce in _REDUCERS.items())


def _position_of(choose: Callable[..., tensor]) -> Callable[..., tensor]:
    def find(tile: Any, axis: int = -1) -> tensor:
        """The INT32 index of the first such element, or of the first NaN. The axis stays, with one element."""
        tile = _tile(tile)
        best = _keeping_nans(choose)(tile, axis, True)
        return tl.argmax(tl.cast((tile == best) | (tile != tile), tl.int32), axis, keep_dims=True)

    return find


argmax, argmin = _named("argmax", _position_of(tl.maximum)), _named("argmin", _position_of(tl.minimum))


def matmul(left: Any, right: Any, acc: Any = None) -> tensor:
    """`left @ right + acc`, at full precision. The result is FP32, or INT32 for INT8, or FP64 for FP64."""
    left, right = _matched(_tile(left), _tile(right))
    if acc is not None and _tile(acc).dtype.primitive_bitwidth < 32:
        raise TypeError(f"`acc` has the wrong dtype: a product is summed in 32 bits or more, not in {spell(acc.dtype)}")
    return tl.dot(left, right, acc, input_precision="ieee")


# ---- Loops and blocks ----


def range(start: Any, stop: Any = None, step: Any = 1) -> Any:
    """Python's `range`, at any level. In an incore function it is a loop of the kernel, and its bounds may vary."""
    if active.get():
        return RunTimeRange(start, stop, step)
    return builtins.range(0, start, step) if stop is None else builtins.range(start, stop, step)


def block_index() -> tensor:
    """Which of the `blocks=` copies of the kernel this is."""
    current_notes()
    return tl.program_id(0)


def block_count() -> tensor:
    """How many `blocks=` copies of the kernel there are."""
    current_notes()
    return tl.num_programs(0)
