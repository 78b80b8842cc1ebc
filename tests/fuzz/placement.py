"""Where a case's arrays lie while its kernel runs."""

import contextlib
import ctypes
import mmap
import os

import numpy as np

from .tensor import Unspecified

ARENA_BYTES, ALIGNMENT, GRAIN = 1 << 30, 256, 16


class Memory:
    def place(self, values, at_end=True):
        copy = self.allocate(values.nbytes, at_end).view(values.dtype)
        copy[...] = values
        return copy


class HostMemory(Memory):
    """Puts each array against a page that cannot be touched, so that a masked-off access shows if it is made."""

    def __init__(self):
        self.protect = ctypes.CDLL(None).mprotect

    def reset(self):
        """Each mapping goes with its array."""

    def allocate(self, size, at_end):
        room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
        for guard in (0, room + mmap.PAGESIZE):
            self.protect(ctypes.c_void_p(pages.ctypes.data + guard), mmap.PAGESIZE, 0)
        return pages[mmap.PAGESIZE + (room - size) // GRAIN * GRAIN * at_end :][:size]

    reserve = allocate

    def argument(self, array):
        return array

    def on_device(self):
        return contextlib.nullcontext()


class DevicePointer:
    device = "cuda:0"

    def __init__(self, address, dtype):
        self.address, self.dtype = address, dtype

    def data_ptr(self):
        return self.address


class GpuMemory(Memory):
    """All arrays travel in one copy each way, since workers take turns on the GPU for every copy that they make.

    What is only reserved lies at the arena's far end and does not travel, so its pages of the mirror stay untouched.
    """

    def __init__(self):
        self.driver = ctypes.CDLL(os.environ.get("TILEWRIGHT_CUDA_DRIVER", "libcuda.so.1"))
        context, self.address = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuMemAlloc_v2", ctypes.byref(self.address), ctypes.c_size_t(ARENA_BYTES))
        self.mirror = np.zeros(ARENA_BYTES, np.uint8)
        self.reset()

    def call(self, name, *arguments):
        if status := getattr(self.driver, name)(*arguments):
            raise OSError(f"{name} failed with status {status}")

    def reset(self):
        self.used, self.reserved = 0, ARENA_BYTES

    def room_for(self, size):
        if size > self.reserved - self.used:
            raise Unspecified("the arrays are too large")
        return -(-size // ALIGNMENT) * ALIGNMENT

    def allocate(self, size, at_end):
        start = self.used
        self.used += self.room_for(size)
        return self.mirror[start:][:size]

    def reserve(self, size, at_end):
        self.reserved -= self.room_for(size)
        return self.mirror[self.reserved :][:size]

    def argument(self, array):
        return DevicePointer(self.address.value + array.ctypes.data - self.mirror.ctypes.data, array.dtype)

    @contextlib.contextmanager
    def on_device(self):
        self.call("cuMemcpyHtoD_v2", self.address, self.mirror.ctypes, ctypes.c_size_t(self.used))
        yield
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", self.mirror.ctypes, self.address, ctypes.c_size_t(self.used))
