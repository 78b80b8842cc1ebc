"""Many launches and many compiles leave the heap, the descriptors and the mappings as they were.

With TILEWRIGHT_TEST_LONG=1 each compile also runs the C compiler, which takes a minute or two.
"""

import ctypes
import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import CompilationError, ExecutionError

LIBC = ctypes.CDLL(None)
pytestmark = pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="needs glibc 2.33")


class Heap(ctypes.Structure):
    _fields_ = (("unused", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("_", ctypes.c_size_t * 2),
                ("allocated", ctypes.c_size_t), ("__", ctypes.c_size_t * 2))  # fmt: skip


def fill_thread_cache():
    """glibc counts the free chunks in a thread's cache as allocated, so they must be as many at every count."""
    LIBC.malloc.restype, LIBC.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    for size in range(24, 1040, 16):
        for chunk in [LIBC.malloc(size) for _ in range(16)]:
            LIBC.free(chunk)


def holdings():
    gc.collect()
    fill_thread_cache()
    LIBC.mallinfo2.restype = Heap
    heap, mappings = LIBC.mallinfo2(), Path("/proc/self/maps").read_text().count(".so")
    return np.array(
        [heap.mapped + heap.allocated, sys.getallocatedblocks(), len(os.listdir("/proc/self/fd")), mappings]
    )


def assert_no_growth(action, count):
    """The smallest leak is 32 bytes, or one of Python's blocks, each time."""
    for _ in range(count // 5):
        action()
    before = holdings()
    for _ in range(count):
        action()
    assert (holdings() - before <= [min(24 * count, 200_000), min(count // 2, 2000), 0, 0]).all()


def increment(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, mask=i < n) + 1, mask=i < n)


def test_a_million_launches():
    kernel, x = tw.jit(increment), np.zeros(8, np.int32)
    assert_no_growth(lambda: kernel[(2,)](x, 8, BLOCK=4), 1_000_000)
    assert (x == 1_200_000).all()


def test_checked_launches_that_fail():
    kernel, x = tw.jit(increment), np.zeros(7, np.int32)

    def launch():
        with pytest.raises(ExecutionError):
            kernel[(2,)](x, 8, BLOCK=4, check=True)

    assert_no_growth(launch, 2000)


def test_a_thousand_compiles(cache, monkeypatch):
    if os.environ.get("TILEWRIGHT_TEST_LONG"):
        monkeypatch.setenv("TILEWRIGHT_CACHE_MEGABYTES", "0")
    x = np.zeros(8, np.int32)

    def compile_everything():
        kernel = tw.jit(increment)
        compiled = kernel[(2,)](x, 8, 4)
        assert compiled.asm["c"] and compiled._ptx_for(90)
        with pytest.raises(CompilationError):
            kernel[(2,)](x, 8, -1)

    assert_no_growth(compile_everything, 1000)
    assert (x == 1200).all()
