"""Start recording launches in a process that `tilewright profile` has started, before its program runs."""

from __future__ import annotations

import os
import sys

from tilewright._profiler import recorder, watch_tilewright, watch_triton
from tilewright.compat._imports import after_import
from tilewright.compat._session import DEVICE_VARIABLE


def _seed_generators() -> None:
    """So that a program which sets no seed gives both compilers the same inputs."""
    after_import("random", lambda: sys.modules["random"].seed(0))
    after_import("numpy.random", lambda: sys.modules["numpy.random"].seed(0))
    after_import("torch", lambda: sys.modules["torch"].manual_seed(0))


def _put_cuda_on_cpu() -> None:
    from tilewright.compat import _torch

    _torch.adapt("cpu")


def start(compiler: str) -> None:
    recording = recorder.start()
    if recording.compares:
        _seed_generators()
    if compiler == "tilewright":
        watch_tilewright.start(recording)
        return
    if os.environ[DEVICE_VARIABLE] == "cpu":
        after_import("torch", _put_cuda_on_cpu)
    after_import("triton", lambda: watch_triton.start(recording))
