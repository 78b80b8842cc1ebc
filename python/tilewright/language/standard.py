"""The functions that are built from the primitive ones, under the import path that Triton gives them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tilewright._frontend.values import unwrap

from ._elementwise import cdiv, maximum, minimum, sigmoid, swizzle2d, where, zeros, zeros_like
from ._reductions import argmax, argmin, cumprod, cumsum, max, min, reduce_or, softmax, sum, xor_sum
from ._shapes import flip, interleave, ravel, squeeze, unsqueeze
from ._sorting import bitonic_merge, sort, topk

__all__ = [
    "argmax", "argmin", "bitonic_merge", "cdiv", "cumprod", "cumsum", "flip", "interleave", "max", "min", "ravel",
    "reduce_or", "sigmoid", "softmax", "sort", "squeeze", "sum", "swizzle2d", "topk", "unsqueeze", "xor_sum", "zeros",
    "zeros_like",
]  # fmt: skip

# Private in Triton, but libraries import them.
_sum_combine, _prod_combine, _xor_combine, _or_combine = operator.add, operator.mul, operator.xor, operator.or_
_elementwise_max, _elementwise_min = maximum, minimum
_unwrap_if_constexpr = unwrap


def _leftmost(is_better: Callable[[Any, Any], Any]) -> Callable[..., tuple[Any, Any]]:
    def combine(value1: Any, index1: Any, value2: Any, index2: Any) -> tuple[Any, Any]:
        is_first = is_better(value1, value2) | ((value1 == value2) & (index1 < index2))
        return where(is_first, value1, value2), where(is_first, index1, index2)

    return combine


_argmax_combine_tie_break_left = _argmax_combine_tie_break_fast = _leftmost(operator.gt)
_argmin_combine_tie_break_left = _argmin_combine_tie_break_fast = _leftmost(operator.lt)


def _log2(i: int) -> int:
    return operator.index(i).bit_length() - 1 if i > 0 else 0


def _is_power_of_two(i: int) -> bool:
    return operator.index(i).bit_count() == 1
