"""A language of three levels: a host function dispatches device functions, which call incore kernels.

docs/pl.md describes it. Host and device functions run as Python, on views that stand for tensors, and leave a plan
(_tracing.py, _plan.py). Incore functions are compiled by Triton's front end under stricter rules (_kernels.py). Workers
then carry out the plan, one for each device (_workers.py, _devices.py).
"""

from tilewright._frontend.dtypes import bfloat16 as BF16
from tilewright._frontend.dtypes import float16 as FP16
from tilewright._frontend.dtypes import float32 as FP32
from tilewright._frontend.dtypes import float64 as FP64
from tilewright._frontend.dtypes import int1 as BOOL
from tilewright._frontend.dtypes import int8 as INT8
from tilewright._frontend.dtypes import int16 as INT16
from tilewright._frontend.dtypes import int32 as INT32
from tilewright._frontend.dtypes import int64 as INT64
from tilewright._frontend.dtypes import uint8 as UINT8
from tilewright._frontend.dtypes import uint16 as UINT16
from tilewright._frontend.dtypes import uint32 as UINT32
from tilewright._frontend.dtypes import uint64 as UINT64

from ._config import DistributedConfig, RunConfig
from ._diagnostics import HardwareWarning, MappingWarning
from ._functions import jit
from ._operations import (
    abs,
    add,
    arange,
    argmax,
    argmin,
    block_count,
    block_index,
    cast,
    col_max,
    col_min,
    col_sum,
    cos,
    div,
    erf,
    exp,
    full,
    log,
    matmul,
    maximum,
    minimum,
    mul,
    neg,
    range,
    recip,
    relu,
    reshape,
    row_max,
    row_min,
    row_sum,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    sub,
    tanh,
    transpose,
    where,
)
from ._program import CompiledProgram
from ._tensors import load, store
from ._tracing import create_tensor

MYPY = False
if MYPY:  # which allows shapes and values in the brackets of an annotation only after a name that it cannot find
    from ._types import Unknown as Out  # type: ignore[attr-defined]
    from ._types import Unknown as Scalar  # type: ignore[attr-defined]
    from ._types import Unknown as Tensor  # type: ignore[attr-defined]
else:
    from ._types import Out, Scalar, Tensor

__all__ = [
    "BF16", "BOOL", "FP16", "FP32", "FP64", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64",
    "CompiledProgram", "DistributedConfig", "HardwareWarning", "MappingWarning", "Out", "RunConfig", "Scalar", "Tensor",
    "abs", "add", "arange", "argmax", "argmin", "block_count", "block_index", "cast", "col_max", "col_min", "col_sum",
    "cos", "create_tensor", "div", "erf", "exp", "full", "jit", "load", "log", "matmul", "maximum", "minimum", "mul",
    "neg", "range", "recip", "relu", "reshape", "row_max", "row_min", "row_sum", "rsqrt", "sigmoid", "sin", "sqrt",
    "store", "sub", "tanh", "transpose", "where",
]  # fmt: skip
