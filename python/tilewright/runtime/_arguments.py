"""What the extension asks Python about arguments, and the types that a kernel is compiled for.

The extension reads numbers, tuples, and arrays of NumPy and torch by itself; see its arguments.c.
"""

from __future__ import annotations

import ctypes
import enum
import numbers
import sys
from collections.abc import Iterator
from typing import Any

from tilewright import _core
from tilewright._frontend import KnownInteger, dialects, dtypes
from tilewright._frontend.constants import key_of_constant as key_of_constant
from tilewright._frontend.suggestions import did_you_mean
from tilewright._frontend.values import constexpr, like
from tilewright.language import tensor_descriptor_type
from tilewright.tools.tensor_descriptor import TensorDescriptor

from . import _gpu, _hooks, _npu
from ._arrays import Array, describe_array
from ._arrays import scalar_of as scalar_of
from ._storage import extents_of as extents_of
from .driver import driver

_TENSOR_BODY_BYTES = 200  # the keys are near its end, and the search stops at them


def reader_of(kind: type) -> Any:
    """How the extension may read objects of a class: True as NumPy's arrays, a capsule through that DLPack exchange
    table, a tuple through those members of torch's tensors, and None not at all."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
    if numpy and issubclass(kind, numpy.ndarray):
        return True
    if not (torch and issubclass(kind, torch.Tensor)):
        return None if hasattr(kind, "__cuda_array_interface__") else exchange  # the interface names a stream too
    _gpu.follow_torch()
    _hooks.follow_profiler()
    base = torch.Tensor.__base__
    if kind not in (torch.Tensor, torch.nn.Parameter) or "dlpack_exchange_api" not in repr(exchange):
        exchange = None
    has_own_address = getattr(kind, "data_ptr", None) is not base.data_ptr and not exchange
    return (
        None if has_own_address else (base.data_ptr, base.get_device, base.is_neg, base.dtype, base.is_cuda, exchange)
    )


def _offset_of(word: int, address: int, size: int) -> int | None:
    words = (ctypes.c_uint64.from_address(address + offset).value for offset in range(0, size, 8))
    return next((8 * index for index, found in enumerate(words) if found == word), None)


def locate_negative_bit(tensor: Any) -> tuple[int, int, int] | None:
    """Where a tensor of torch points to its C++ body, where that has its dispatch keys, and the negated views' key.

    They are found by looking for this tensor's own values, so None means a torch that keeps them otherwise.
    """
    torch = sys.modules["torch"]
    try:
        body, keys = tensor._cdata, torch._C._dispatch_keys(tensor).raw_repr()
        mask = torch._C.DispatchKeySet(torch._C.DispatchKey.Negative).raw_repr()
    except AttributeError:
        return None
    to_body = _offset_of(body, id(tensor), torch.Tensor.__base__.__basicsize__)
    to_keys = _offset_of(keys, body, _TENSOR_BODY_BYTES)
    return None if to_body is None or to_keys is None else (to_body, to_keys, mask)


def convert(value: Any) -> tuple[int, Any]:
    """The form and content of an argument that the extension cannot read by itself."""
    if isinstance(value, TensorDescriptor):
        value._check()
        constants = (tuple(value.block_shape), value.padding, value.round_f32_to_tf32)
        return _core.TW_FORM_DESCRIPTOR, (constants, value.base, value.shape, value.strides[:-1])
    if isinstance(value, constexpr):
        return _core.TW_FORM_CONSTANT, value.value
    if isinstance(value, numbers.Real):
        return _core.TW_FORM_NUMBER, int(value) if isinstance(value, numbers.Integral) else float(value)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic) and type(number := value.item()) in (bool, int, float):
        return _core.TW_FORM_NUMBER, number
    if (array := describe_array(value)) is not None:
        return _core.TW_FORM_ARRAY, array
    if isinstance(value, str | dtypes.dtype | enum.Enum) or callable(value):
        return _core.TW_FORM_CONSTANT, value
    raise TypeError(
        f"a kernel cannot take {type(value).__name__}: pass an array, a number, None or a tuple of these, or annotate "
        "the parameter as tl.constexpr"
    )


def is_dialect_option(name: str) -> bool:
    """Whether a launch may give this keyword, which is neither a parameter nor an option of ours."""
    return name in (_npu.dialect() if _npu.is_enabled() else dialects.selected).ignored_options


def suggest_keyword(question: tuple[Any, tuple[str, ...]]) -> str:
    """For a keyword that is not among these."""
    return did_you_mean(str(question[0]), question[1])


def default_device() -> int:
    """Where a launch with no arrays runs."""
    return driver.active._device()


def stream_handle(stream: Any) -> int:
    """A CUstream, from itself or from a stream of torch or CuPy."""
    return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))


def kind_of_type(dtype: dtypes.dtype) -> int:
    scalar, indirection, _ = dtype._layout
    return scalar | _core.TW_CODE_POINTER * indirection if indirection < 2 else _core.TW_KIND_UNSPECIALISED


def entry_for(value: Any, kind: int, is_const: bool = False) -> Any:
    """What the front end declares a parameter as, for a launch that passes `value`."""
    if kind == _core.TW_KIND_CONSTANT or value is None:
        return constexpr(value)
    if isinstance(value, tuple | list):
        return like(value, [entry_for(item, kind, is_const) for item in value])
    if isinstance(value, TensorDescriptor):
        block = dtypes.block_type(entry_for(value.base, _core.TW_KIND_UNSPECIALISED).element_ty, value.block_shape)
        entry = tensor_descriptor_type(block, value.padding, value.round_f32_to_tf32)
        array = next(arrays_in(value))
        entry._is_aligned = not any(number % 16 for number in (array.address, *array.strides[:-1]))
        return entry
    if codes := _core.codes_of(value, kind):
        indirection, scalar = divmod(codes[0], _core.TW_CODE_POINTER)
        return dtypes.type_of_layout((scalar, indirection, ()), is_const)
    return KnownInteger(1, dtypes.int32) if isinstance(value, numbers.Integral) else constexpr(value)


def operand_count(entry: Any) -> int:
    """How many parameters an entry becomes in the IR."""
    if isinstance(entry, tuple):
        return sum(map(operand_count, entry))
    if isinstance(entry, tensor_descriptor_type):
        return 2 * len(entry.block_type.shape)
    return int(isinstance(entry, dtypes.dtype))


def arrays_in(value: Any) -> Iterator[Array]:
    """The arrays that an argument holds."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from arrays_in(item)
    elif isinstance(value, TensorDescriptor):
        for base in arrays_in(value.base):
            yield base._replace(shape=value.shape, strides=[stride * base.itemsize for stride in value.strides])
    elif not isinstance(value, numbers.Number) and (array := describe_array(value)) is not None:
        yield array
