"""The memory behind an array, which is what the checking mode lets a kernel reach through it.

A view may be given for the sake of its address alone, so the limit is the storage that it is a view of.
"""

from __future__ import annotations

import array
import sys
from collections.abc import Iterator
from typing import Any

from tilewright import _core
from tilewright.tools.tensor_descriptor import TensorDescriptor

from ._arrays import TensorWrapper, describe_array


def _span_of_buffer(owner: Any) -> range | None:
    import numpy as np

    exporter: Any = owner.obj if isinstance(owner, memoryview) else owner
    try:
        whole = np.frombuffer(exporter, np.uint8)
    except (TypeError, ValueError, BufferError):
        return None
    return range(whole.ctypes.data, whole.ctypes.data + whole.size)


def _storage_of(value: Any) -> range | None:
    """None if `value` is no array, or one that tells only its address."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        storage = value.untyped_storage()
        start = storage.data_ptr()
        return range(start, start + storage.nbytes())
    # NumPy and CuPy name the owner of a view's memory as its base.
    base = getattr(value, "base", None)
    if base is not None and (whole := _storage_of(base) or _span_of_buffer(base)):
        return whole
    if isinstance(value, TensorWrapper):
        return None
    try:
        described = describe_array(value)
    except TypeError:  # an owner whose elements kernels cannot use
        return None
    is_bare = not hasattr(value, "__dlpack__") and not hasattr(value, "__cuda_array_interface__")
    return None if described is None or is_bare else described.span or range(described.address, described.address)


def _extents_in(value: Any) -> Iterator[int]:
    torch = sys.modules.get("torch")
    if isinstance(value, tuple | list):
        for item in value:
            yield from _extents_in(item)
    elif isinstance(value, TensorDescriptor):
        yield from _extents_in(value.base)
    elif (torch and type(value) is torch.Tensor) or _is_array(value):
        storage = _storage_of(value)
        yield from (0, _core.TW_UNKNOWN_EXTENT) if storage is None else (storage.start, storage.stop - storage.start)


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return not (numpy and isinstance(value, numpy.generic)) and describe_array(value) is not None


def extents_of(value: Any) -> bytes:
    """A tw_extent for each array that an argument holds, in order."""
    return array.array("Q", _extents_in(value)).tobytes()
