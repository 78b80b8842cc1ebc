"""The truth of values, and Python's `and` and `or`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .conversions import as_mask
from .values import tensor


def decide(condition: Any) -> bool | tensor:
    """A condition's truth if that is known now, and otherwise a scalar mask."""
    if not isinstance(condition, tensor):
        return bool(condition)
    if condition.shape:
        if condition.numel != 1:
            raise ValueError(
                f"Boolean value of Tensor with more than one value is ambiguous: this one has shape "
                f"{list(condition.shape)}; use tl.where, or reduce it first"
            )
        condition = condition._builder.reshape(condition, ())
    return as_mask(condition) if condition._folded is None else bool(condition._folded)


def truth(value: Any) -> bool | tensor:
    """As `decide`, but a tile gives its mask."""
    return as_mask(value) if isinstance(value, tensor) and value.shape else decide(value)


def _gives_an_operand(left: tensor, right: Any) -> bool:
    """Whether the result is one of the two numbers, as in Python. Between run-time values it is a mask."""
    is_number = type(right) in (int, float) and not left.dtype.is_ptr()
    return is_number and bool(right) and not (left.dtype.is_bool() and right == 1)


def combine(operands: Iterable[Any], is_or: bool, only_truth: bool, locate: Callable[[], None]) -> Any:
    """`or`, or else `and`. Only a constant cuts the evaluation short."""
    combined = operand = None
    for operand in operands:
        if combined is not None and not only_truth and _gives_an_operand(combined, operand):
            locate()
            sides = (combined, operand) if is_or else (operand, combined)
            combined = combined._builder.elementwise("select", combined, *sides)
            if is_or and not isinstance(operand, tensor):
                break
        elif not isinstance(operand, tensor):
            if bool(operand) == is_or:
                return operand
        elif combined is None:
            combined = operand
        else:
            locate()
            combined = combined.logical_or(operand) if is_or else combined.logical_and(operand)
    return operand if combined is None else combined
