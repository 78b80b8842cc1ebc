"""What an array of any library is to a kernel: an address, a type of element, and a device."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilewright import _core
from tilewright._frontend import dtypes

from . import _gpu, _npu

# Every other device is the index of a GPU, or counts from `_npu.FIRST_DEVICE`.
CPU, ANY_DEVICE, NO_DEVICE = _core.TW_DEVICE_CPU, _core.TW_DEVICE_ANY, _core.TW_DEVICE_NONE

# By the names that NumPy, ml_dtypes and torch share. Most are the language's too.
_ELEMENT_TYPES = {
    "bool": dtypes.int1,
    "float8_e4m3fn": dtypes.float8e4nv,
    "float8_e5m2": dtypes.float8e5,
    "float8_e4m3fnuz": dtypes.float8e4b8,
    "float8_e5m2fnuz": dtypes.float8e5b16,
    **{each.codegen_name(): each for each in (dtypes.float8e4b15, *map(dtypes.dtype, dtypes.dtype.STANDARD_FP_TYPES))},
    **{f"{sign}int{bits}": dtypes.get_int_dtype(bits, not sign) for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_DLPACK_CUDA = (2, 13)
_LEGACY_STREAM = 1  # how DLPack spells the default stream


class Array(NamedTuple):
    address: int
    scalar: int  # a tw_scalar
    device: int
    is_read_only: bool = False
    shape: Sequence[int] = ()
    strides: Sequence[int] = ()  # in bytes
    stream: int = 0  # on which its contents will be ready, if it names one
    owner: Any = None  # what keeps the memory alive, if the argument itself may not

    @property
    def itemsize(self) -> int:
        return _itemsize(self.scalar)

    @property
    def span(self) -> range:
        """The addresses from its lowest byte to its highest."""
        if 0 in self.shape or not self.address:
            return range(0)
        reaches = [(extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return range(self.address + below, self.address + above + self.itemsize)


def _itemsize(scalar: int) -> int:
    return int(dtypes.type_of_layout((scalar, 0, ())).itemsize or 1)


@functools.lru_cache(maxsize=256)
def scalar_of(dtype: Any) -> int:
    """The tw_scalar for a dtype of the language, NumPy or torch."""
    if isinstance(dtype, dtypes.dtype) and not dtype.is_void() and dtype._layout[1:] == (0, ()):
        return dtype._layout[0]
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in _ELEMENT_TYPES:
        raise TypeError(f"kernels have no type for elements of {dtype}")
    return _ELEMENT_TYPES[name]._layout[0]


def _dense_strides(shape: Sequence[int], itemsize: int) -> list[int]:
    return [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class StandIn:
    """Where the CPU is standing in for a GPU, `tilewright run` replaces these."""

    is_in_force = False
    put_beside: Callable[[Any, Any], Any] = staticmethod(lambda tensor, model: tensor)  # on the device that it shows


def _device_named(device: Any) -> int:
    kind, _, index = str(device).partition(":")
    if kind == "npu" and not StandIn.is_in_force:
        return _npu.device_named(index)
    if kind not in ("cpu", "cuda", "npu"):
        raise TypeError(f"kernels run on the CPU and on CUDA, but the array is on {str(device)!r}")
    return CPU if kind == "cpu" or StandIn.is_in_force else int(index) if index else _gpu.current_device()


def _stream_on(device: int) -> int:
    return _npu.current_stream(device) if device >= _npu.FIRST_DEVICE else 0


def _describe_torch(tensor: Any, torch: Any) -> Array:
    _gpu.follow_torch()
    # From the base class, since `tilewright run` may have tensors claim another device.
    device = _device_named(torch.Tensor.__base__.device.__get__(tensor))
    if tensor.layout != torch.strided:
        raise TypeError(f"a tensor of layout {tensor.layout} has no one address")
    if tensor.is_neg():
        raise TypeError("the tensor is a negated view, whose memory holds other values; pass tensor.resolve_neg()")
    address, size = tensor.data_ptr(), tensor.element_size()
    if not address and tensor.numel():
        raise TypeError(f"this {type(tensor).__name__} has no memory of its own")
    strides = [stride * size for stride in tensor.stride()]
    return Array(address, scalar_of(tensor.dtype), device, False, tensor.shape, strides, _stream_on(device))


def _describe_numpy(array: Any) -> Array:
    if not array.flags.aligned:
        raise TypeError("the elements of the array are not aligned in memory; pass a copy")
    address, is_read_only = array.ctypes.data, not array.flags.writeable
    return Array(address, scalar_of(array.dtype), CPU, is_read_only, array.shape, array.strides)


def _describe_cuda_interface(value: Any, interface: dict[str, Any]) -> Array:
    import numpy as np

    _gpu.follow_torch()
    if interface.get("mask") is not None:
        raise TypeError("the array has a mask, which a kernel would not see; pass its data and its mask apart")
    address, is_read_only = interface["data"]
    # The interface cannot spell bfloat16 or the 8-bit floats, but the array's own dtype may.
    dtype = np.dtype(interface["typestr"])
    scalar = scalar_of(getattr(value, "dtype", dtype) if dtype.kind == "V" else dtype)
    shape = interface["shape"]
    strides = interface.get("strides") or _dense_strides(shape, dtype.itemsize)
    device = _gpu.device_of(address) if address else _gpu.current_device()
    return Array(address, scalar, device, is_read_only, shape, strides, interface.get("stream") or 0)


def _describe_dlpack(value: Any) -> Array:
    kind, index = value.__dlpack_device__()
    keywords = {"stream": _gpu.current_stream(index) or _LEGACY_STREAM} if kind in _DLPACK_CUDA else {}
    try:
        capsule = value.__dlpack__(max_version=(1, 0), copy=False, **keywords)
    except TypeError:
        capsule = value.__dlpack__(**keywords)
    address, scalar, device, is_read_only, shape, steps = _core.open_dlpack(capsule)
    size, shape = _itemsize(scalar), shape or ()
    strides = _dense_strides(shape, size) if steps is None else [step * size for step in steps]
    return Array(address, scalar, device, is_read_only, shape, strides, keywords.get("stream", 0), capsule)


def describe_array(value: Any) -> Array | None:
    """None if `value` is no array. Raises TypeError for an array that kernels cannot use."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and isinstance(value, torch.Tensor):
        return _describe_torch(value, torch)
    if numpy and isinstance(value, numpy.ndarray):
        return _describe_numpy(value)
    if isinstance(value, type):
        return None
    if isinstance(value, MockTensor):
        return Array(value.data_ptr(), scalar_of(value.dtype), NO_DEVICE)
    if isinstance(value, TensorWrapper):
        return value._describe()
    if interface := getattr(value, "__cuda_array_interface__", None):
        return _describe_cuda_interface(value, interface)
    if hasattr(value, "__dlpack__"):
        return _describe_dlpack(value)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        device = _device_named(value.device) if hasattr(value, "device") else ANY_DEVICE
        return Array(value.data_ptr(), scalar_of(value.dtype), device, stream=_stream_on(device))
    return None


class MockTensor:
    """Stands for an aligned array of `dtype` in `warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(argument: Any) -> Any:
        """A MockTensor if `argument` is a dtype of torch or NumPy, and otherwise `argument`."""
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        is_dtype = (torch and isinstance(argument, torch.dtype)) or (numpy and isinstance(argument, numpy.dtype))
        return MockTensor(argument) if is_dtype else argument

    def stride(self) -> tuple[int, ...]:
        return tuple(_dense_strides(self.shape, 1))

    @staticmethod
    def data_ptr() -> int:
        return 0


class TensorWrapper:
    """The memory of `base`, seen as elements of another `dtype`."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype
        self.data = getattr(base, "data", None)
        self.device = getattr(base, "device", None)
        self.shape = base.shape

    def _describe(self) -> Array:
        array = describe_array(self.base)
        if array is None:
            raise TypeError(f"cannot reinterpret {type(self.base).__name__}, which is not an array")
        scalar = scalar_of(self.dtype)
        size = _itemsize(scalar)
        if size != array.itemsize:  # its extents count the old elements, so it is given as one row
            array = array._replace(shape=[max(array.span.stop - array.address, 0) // size], strides=[size])
        return array._replace(scalar=scalar)

    def data_ptr(self) -> int:
        return self._describe().address

    def stride(self, *args: Any) -> Any:
        return self.base.stride(*args)

    def element_size(self) -> int:
        return int(self.base.itemsize)

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: Any) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)

    def __str__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """`tensor` as an array of `dtype` for kernels, with no copy."""
    base = tensor.base if isinstance(tensor, TensorWrapper) else tensor
    if describe_array(base) is None:
        raise TypeError(f"cannot reinterpret {type(base).__name__}, which is not an array")
    return base if base is not tensor and dtype is base.dtype else TensorWrapper(base, dtype)
