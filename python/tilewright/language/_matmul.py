"""Matrix products."""

from __future__ import annotations

import operator
import os
from typing import Any

from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import bfloat16, dtype, float32
from tilewright._frontend.values import tensor

from ._arguments import choose, require_dtype
from ._elementwise import cast

# To a tw_precision that is at least as precise.
_PRECISIONS = {
    "ieee": _core.TW_PRECISION_IEEE,
    "tf32": _core.TW_PRECISION_TF32,
    "tf32x3": _core.TW_PRECISION_TF32X3,
    "bf16x3": _core.TW_PRECISION_TF32X3,
    "bf16x6": _core.TW_PRECISION_IEEE,
}
_FORMATS = {
    "e2m1": _core.TW_MX_E2M1,
    "e4m3": _core.TW_MX_E4M3,
    "e5m2": _core.TW_MX_E5M2,
    "bf16": _core.TW_MX_BF16,
    "fp16": _core.TW_MX_F16,
}


def dot(
    input: Any,
    other: Any,
    acc: Any = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtype | None = None,
) -> tensor:
    """`input @ other + acc`, over any leading batch axes.

    The operands are floats of one type, or integers of any. `input_precision` is the least that float32 operands need:
    "tf32", "tf32x3" or "ieee". `out_dtype` chooses the result's type for 16-bit and 8-bit floats, and for integers.
    """
    compilation = current()
    if input_precision is not None and allow_tf32 is not None:
        raise ValueError("Only one of input_precision and allow_tf32 can be specified")
    if input_precision is None:
        default = compilation.options.default_dot_precision if allow_tf32 is None or allow_tf32 else "ieee"
        input_precision = os.environ.get("TRITON_F32_DEFAULT") or default
    precision = choose("input_precision", input_precision.lower(), _PRECISIONS)
    # A scalar, as from `acc = 0`, takes the type of the product, unless it is a wider integer.
    sets_type = isinstance(acc, tensor) and (acc.shape or (acc.dtype.is_int() and to_tensor(input).dtype.is_int()))
    result = require_dtype(out_dtype or (acc.dtype if sets_type and acc._literal is None else float32))
    # To the IR, 0 means no bound; a single product is never rounded, so 1 says what Triton's 0 does.
    terms = 0 if max_num_imprecise_acc is None else operator.index(max_num_imprecise_acc) or 1
    if result == bfloat16:
        wide = None if acc is None else cast(acc, float32)
        return cast(compilation.builder.dot(input, other, wide, precision, float32._layout, terms), bfloat16)
    return compilation.builder.dot(input, other, acc, precision, result._layout, terms)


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
    left = (lhs, lhs_scale, choose("the format", lhs_format, _FORMATS), not lhs_k_pack)
    right = (rhs, rhs_scale, choose("the format", rhs_format, _FORMATS), not rhs_k_pack)
    wide = None if acc is None else cast(acc, float32)
    return cast(current().builder.dot_scaled(left, right, wide, fast_math), out_dtype)
