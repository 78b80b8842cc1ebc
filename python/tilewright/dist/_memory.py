"""Arrays in the symmetric heap, as NumPy's or PyTorch's own."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.errors import ArgumentError
from tilewright.runtime import _arrays, _gpu
from tilewright.runtime.driver import CpuDriver, driver

from . import _world


class _HostMemory:
    """What NumPy makes an array of. The array holds on to this, and so to the world that maps the memory."""

    def __init__(self, address: int, size: int) -> None:
        self.world = _world.current()
        self.__array_interface__ = {"version": 3, "data": (address, False), "typestr": "|u1", "shape": (size,)}


class DeviceArray:
    """Symmetric memory on a GPU, for a NumPy dtype. Kernels take it, as do CuPy's `asarray` and torch's `as_tensor`."""

    def __init__(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._world, self._address = _world.current(), address
        self.shape, self.dtype = shape, dtype

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "data": (self._address, False), "typestr": self.dtype.str, "shape": self.shape}

    def _copy(self, to: int, source: int, size: int) -> None:
        stream = _gpu.Stream(_gpu.device_of(self._address))
        stream.copy(to, source, size)
        stream.wait()

    def get(self) -> np.ndarray[Any, Any]:
        """A copy on the host."""
        values = np.empty(self.shape, self.dtype)
        self._copy(values.ctypes.data, self._address, values.nbytes)
        return values

    def set(self, values: Any) -> None:
        """Fill it from the host."""
        values = np.ascontiguousarray(np.broadcast_to(values, self.shape), self.dtype)
        self._copy(self._address, values.ctypes.data, values.nbytes)


def _is_torch_dtype(dtype: Any) -> bool:
    return "torch" in sys.modules and isinstance(dtype, sys.modules["torch"].dtype)


def _bytes_at(address: int, size: int, device: int, dtype: Any) -> Any:
    """An array of bytes, of the library that `dtype` belongs to."""
    if device != _arrays.CPU:
        return sys.modules["torch"].as_tensor(
            DeviceArray(address, (size,), np.dtype(np.uint8)), device=f"cuda:{device}"
        )
    raw = np.asarray(_HostMemory(address, size))
    return sys.modules["torch"].from_numpy(raw) if _is_torch_dtype(dtype) else raw


def _array_at(address: int, shape: Sequence[int], strides: Sequence[int], dtype: Any, device: int) -> Any:
    """`strides` count bytes."""
    if device != _arrays.CPU and not _is_torch_dtype(dtype):
        return DeviceArray(address, tuple(shape), dtype)
    span = _arrays.Array(address, _arrays.scalar_of(dtype), device, False, shape, strides).span or range(
        address, address + dtype.itemsize
    )
    raw = _bytes_at(span.start, len(span), device, dtype)
    if _is_torch_dtype(dtype):
        return raw.view(dtype).as_strided(shape, [stride // dtype.itemsize for stride in strides])
    return np.ndarray(shape, dtype, raw, address - span.start, strides)


def _find_device(device: Any, dtype: Any) -> int:
    if _is_torch_dtype(dtype):  # PyTorch knows its current GPU, and where `tilewright run` has put "cuda"
        probe = _arrays.describe_array(sys.modules["torch"].empty(0, device=device))
        return probe.device if probe else _arrays.CPU
    is_redirected = str(device).startswith("cuda") and isinstance(driver._chosen, CpuDriver)
    return _arrays.CPU if is_redirected else _arrays._device_named(device)


def _allocate(shape: Any, dtype: Any, device: Any, is_zeroed: bool) -> Any:
    extents = tuple(map(operator.index, (shape,) if hasattr(shape, "__index__") and not np.ndim(shape) else shape))
    dtype = dtype if _is_torch_dtype(dtype) else np.dtype(dtype)
    _arrays.scalar_of(dtype)
    if any(extent < 0 for extent in extents):
        raise ArgumentError(f"an array cannot have the shape {extents}")
    world, place = _world.current(), _find_device(device, dtype)
    size = min(math.prod(extents) * dtype.itemsize, sys.maxsize)
    address = world.allocate(size, place, is_zeroed, f"{str(dtype).removeprefix('torch.')}{list(extents)}")
    array = _array_at(address, extents, _arrays._dense_strides(extents, dtype.itemsize), dtype, place)
    if _is_torch_dtype(dtype):
        return _arrays.StandIn.put_beside(array, sys.modules["torch"].empty(0, device=device))
    return array


def empty(shape: int | Sequence[int], dtype: Any = np.float32, device: Any = "cpu") -> Any:
    """An array at the same place in every rank's heap. Collective. A torch dtype gives a tensor."""
    return _allocate(shape, dtype, device, False)


def zeros(shape: int | Sequence[int], dtype: Any = np.float32, device: Any = "cpu") -> Any:
    """As `empty`, but zero on every rank before any returns."""
    return _allocate(shape, dtype, device, True)


def _describe(array: Any) -> _arrays.Array:
    described = _arrays.describe_array(array)
    if described is None:
        raise TypeError(f"expected a symmetric array, not {type(array).__name__}")
    if not described.address and hasattr(array, "untyped_storage"):  # PyTorch gives an empty tensor no address
        return described._replace(address=array.untyped_storage().data_ptr())
    return described


def free(array: Any) -> None:
    """Give an array's memory back to the heap, once every rank is done with it. Collective."""
    _world.current().deallocate(_describe(array).address)


def peer_view(array: Any, rank: int) -> Any:
    """The elements of `rank` that match `array`, a symmetric array or a view of one. The rank must share this node."""
    own = _describe(array)
    view = _array_at(_world.current().peer(own.address, rank), own.shape, own.strides, array.dtype, own.device)
    return _arrays.StandIn.put_beside(view, array)


def peer_views(array: Any) -> list[Any]:
    """`peer_view` for each of `node_ranks()`."""
    return [peer_view(array, rank) for rank in _world.node_ranks()]
