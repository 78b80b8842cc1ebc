"""Matrix products."""

from __future__ import annotations

import operator
import os
from typing import Any

from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.dtypes import bfloat16, dtype, float8e4nv, float8e5, float16, float32, uint8, uint16, uint32
from tilewright._frontend.values import tensor

from ._arguments import choose, require_dtype
from ._elementwise import cast, maximum, where
from ._shapes import broadcast_to, interleave, reshape, trans

# To a tw_precision that is at least as precise.
_PRECISIONS = {
    "ieee": _core.TW_PRECISION_IEEE,
    "tf32": _core.TW_PRECISION_TF32,
    "tf32x3": _core.TW_PRECISION_TF32X3,
    "bf16x3": _core.TW_PRECISION_TF32X3,
    "bf16x6": _core.TW_PRECISION_IEEE,
}
_FORMATS = {"e2m1": None, "e4m3": float8e4nv, "e5m2": float8e5, "bf16": bfloat16, "fp16": float16}


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtype | None = None,
) -> tensor:
    """`input @ other + acc`, over any leading batch axes."""
    compilation = current()
    if input_precision is not None and allow_tf32 is not None:
        raise ValueError("Only one of input_precision and allow_tf32 can be specified")
    if input_precision is None:
        default = compilation.options.default_dot_precision if allow_tf32 is None or allow_tf32 else "ieee"
        input_precision = os.environ.get("TRITON_F32_DEFAULT") or default
    precision = choose("input_precision", input_precision.lower(), _PRECISIONS)
    result = require_dtype(out_dtype or getattr(acc, "dtype", float32))
    # To the IR, 0 means no bound; a single product is never rounded, so 1 says what Triton's 0 does.
    terms = 0 if max_num_imprecise_acc is None else operator.index(max_num_imprecise_acc) or 1
    if result == bfloat16:
        wide = None if acc is None else cast(acc, float32)
        return cast(compilation.builder.dot(input, other, wide, precision, float32._layout, terms), bfloat16)
    return compilation.builder.dot(input, other, acc, precision, result._layout, terms)


def _decode_four_bits(codes: tensor) -> tensor:
    """e2m1 numbers in the low four bits. In the place of a float16's own bits they read 2**14 times too small."""
    bits = cast(codes, uint16)
    return cast(cast((bits & 7) << 9 | (bits & 8) << 12, float16, bitcast=True), float32) * 2.0**14


def _decode_scale(scale: tensor, fast_math: bool) -> tensor:
    if scale.dtype.is_floating():
        return cast(scale, float32)
    # e8m0 is the exponent field of a float32, except that 0 is 2**-127 and 255 is NaN.
    exponent = cast(cast(scale, uint8), uint32)
    power = cast(maximum(exponent << 23, 1 << 22), float32, bitcast=True)
    return power if fast_math else where(exponent == 255, float("nan"), power)


def _decode(values: tensor, scale: tensor | None, name: str, k_pack: bool, fast_math: bool, result: dtype) -> tensor:
    """A microscaled operand whose last axis is K, as plain numbers."""
    element = choose("the format", name, _FORMATS)
    if element is None:
        packed = values if k_pack else trans(values)
        values = interleave(_decode_four_bits(packed), _decode_four_bits(packed >> 4))
        values = values if k_pack else trans(values)
    else:
        values = cast(values, element, bitcast=True)
    if scale is None:
        return cast(values, result)
    if scale.shape[:-1] != values.shape[:-1] or values.shape[-1] % scale.shape[-1]:
        expected = [*values.shape[:-1], values.shape[-1] // 32]
        raise ValueError(f"a scale must have a shape such as {expected}, not {list(scale.shape)}")
    factors = broadcast_to(_decode_scale(scale, fast_math)[..., None], *scale.shape, values.numel // scale.numel)
    return cast(cast(values, float32) * reshape(factors, values.shape), result)


def dot_scaled(
    lhs: tensor,
    lhs_scale: tensor | None,
    lhs_format: str,
    rhs: tensor,
    rhs_scale: tensor | None,
    rhs_format: str,
    acc: tensor | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: dtype = float32,
) -> tensor:
    """The product of operands in microscaling formats. The scales are `[M, K / group]` and `[N, K / group]`."""
    operand_type = float16 if "fp16" in (lhs_format, rhs_format) else bfloat16
    left = _decode(lhs, lhs_scale, lhs_format, lhs_k_pack, fast_math, operand_type)
    right = _decode(trans(rhs), rhs_scale, rhs_format, rhs_k_pack, fast_math, operand_type)
    return cast(dot(left, trans(right), None if acc is None else cast(acc, float32)), out_dtype)
