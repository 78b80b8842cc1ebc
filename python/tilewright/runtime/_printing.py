"""Pass what a kernel prints to `sys.stdout`, where a notebook or a test runner has replaced that.

The CPU's threads and the CUDA driver both write to descriptor 1. For as long as such a launch runs, it leads to a file.
"""

from __future__ import annotations

import codecs
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import _gpu

_OUTPUT = 1


class _Diversion:
    """Launches in several threads share one, since they share the descriptor."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = self._saved = self._file = self._taken = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    def begin(self) -> None:
        with self._lock:
            if not self._users:
                ctypes.CDLL(None).fflush(None)
                self._saved, self._file, self._taken = os.dup(_OUTPUT), os.memfd_create("tilewright-prints"), 0
                os.dup2(self._file, _OUTPUT)
            self._users += 1

    def end(self) -> str:
        """What has been printed and not yet taken."""
        with self._lock:
            ctypes.CDLL(None).fflush(None)
            printed = os.pread(self._file, os.fstat(self._file).st_size - self._taken, self._taken)
            self._taken += len(printed)
            self._users -= 1
            if not self._users:
                os.dup2(self._saved, _OUTPUT)
                os.close(self._saved)
                os.close(self._file)
            return self._decoder.decode(printed)


_diversion = _Diversion()


def _leads_to_descriptor(stream: Any) -> bool:
    try:
        return bool(stream.fileno() == _OUTPUT)
    except (AttributeError, OSError, ValueError):
        return False


def relay(gpu: int | None) -> Callable[[int], None]:
    """Before the launch of a kernel that prints. Returns what to call after it, with its stream."""
    output = sys.stdout
    if output is None or _leads_to_descriptor(output):
        if output is not None:
            output.flush()  # so that the program's lines and the kernel's come in order
        return lambda stream: None

    def finish(stream: int) -> None:
        try:
            if gpu is not None and not (queue := _gpu.Stream(gpu, stream)).is_capturing():
                queue.wait()
        finally:
            output.write(_diversion.end())

    _diversion.begin()
    return finish
