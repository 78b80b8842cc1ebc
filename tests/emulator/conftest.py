"""The `device` fixture: the emulator, driven through ctypes with no part of Tilewright in between."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
MAX_DYNAMIC_SHARED = 8


class DeviceError(Exception):
    pass


def aligned_bytes(size):
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size]


class Device:
    Error = DeviceError

    def __init__(self, path):
        self.driver = ctypes.CDLL(path)
        self.allocations = []

    def call(self, name, *arguments):
        code = getattr(self.driver, name)(*arguments)
        if code != 0:
            text = ctypes.c_char_p()
            self.driver.cuGetErrorString(code, ctypes.byref(text))
            raise DeviceError(text.value.decode())

    def array(self, values):
        """A copy of `values` in an allocation whose bounds the emulator knows."""
        address = ctypes.c_uint64()
        self.call("cuMemAlloc", ctypes.byref(address), ctypes.c_size_t(values.nbytes))
        self.allocations.append(address)
        copy = np.ndarray(values.shape, values.dtype, (ctypes.c_char * values.nbytes).from_address(address.value))
        copy[...] = values
        return copy

    def tensor_map(self, address, data_type, extents, strides, box, swizzle=0):
        """Axes go innermost first, as in cuTensorMapEncodeTiled."""
        result = aligned_bytes(128)
        wide = (np.array(row, np.uint64).ctypes for row in (extents, strides))
        narrow = (np.array(row, np.uint32).ctypes for row in (box, [1] * len(box)))
        layout = (data_type, len(box), ctypes.c_void_p(address), *wide, *narrow)
        self.call("cuTensorMapEncodeTiled", result.ctypes, *layout, 0, swizzle, 0, 0)
        return result.tobytes()

    def launch(self, ptx, arguments, entry="kernel", grid=(1,), threads=32, shared=0):
        """Arrays are passed by address; NumPy scalars and bytes by value."""
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), ptx.encode())
        try:
            self.call("cuModuleGetFunction", ctypes.byref(function), module, entry.encode())
            self.call("cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED, shared)
            values = [
                bytes(memoryview(np.uint64(a.ctypes.data) if isinstance(a, np.ndarray) else a)) for a in arguments
            ]
            table = (ctypes.c_char_p * len(values))(*values)
            self.call("cuLaunchKernel", function, *(*grid, 1, 1)[:3], threads, 1, 1, shared, None, table, None)
        finally:
            self.call("cuModuleUnload", module)

    def run(self, body, *arguments, declarations="", directives="", **launch):
        """Runs lines of PTX in which %a0, %a1 and so on hold the arguments' addresses, and %t the thread's index."""
        parameters, loads = [], []
        for i, argument in enumerate(arguments):
            if isinstance(argument, bytes):
                parameters.append(f".param .align 64 .b8 p{i}[{len(argument)}]")
                loads.append(f"mov.b64 %a{i}, p{i}; cvta.param.u64 %a{i}, %a{i};")
            else:
                parameters.append(f".param .u64 p{i}")
                loads.append(f"ld.param.u64 %a{i}, [p{i}];")
        ptx = f""".version 8.4
            .target sm_90a
            .address_size 64
            .extern .shared .align 1024 .b8 pool[];
            {declarations}
            .visible .entry kernel({", ".join(parameters)}) {directives} {{
            .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %pool, %r<16>; .reg .b64 %a<8>, %d<8>;
            {" ".join(loads)} mov.u32 %t, %tid.x; mov.u32 %pool, pool;
            {body}
            }}"""
        self.launch(ptx, arguments, **launch)

    def run_both(self, message, program, arrays, **launch):
        """`<wrong|right>` marks a mistake in the program. It must run with the second, and fail with the first."""
        head, wrong, right, tail = re.split(r"<(.*?)\|(.*?)>", program)
        self.run(head + right + tail, *map(self.array, arrays), **launch)
        with pytest.raises(self.Error, match=message + r"[\s\S]*PTX line \d+"):
            self.run(head + wrong + tail, *map(self.array, arrays), **launch)


@pytest.fixture
def device(monkeypatch, missing_tool):
    libraries = sorted(ROOT.glob("build*/tests/emulator/lib*.so"))
    if not libraries:
        missing_tool("the emulator is not built")
    monkeypatch.setenv("TILEWRIGHT_EMULATOR_ARCHITECTURE", "90")
    opened = Device(str(libraries[0]))
    yield opened
    for address in opened.allocations:
        opened.call("cuMemFree", address)
