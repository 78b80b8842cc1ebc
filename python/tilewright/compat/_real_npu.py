"""A machine that has the vendor's own torch_npu: either it is used, or the user is told that it is not."""

from __future__ import annotations

import importlib.machinery
import os
import sys

from tilewright.errors import ToolchainError
from tilewright.runtime import _npu

_TOLD_VARIABLE = "TILEWRIGHT_TOLD_OF_NPU"  # so that child processes do not say it again


def is_installed() -> bool:
    return importlib.machinery.PathFinder.find_spec("torch_npu") is not None


def is_used(device: str) -> bool:
    """Whether "npu" is to be the hardware. If not, though it could be, this says so."""
    if _npu.is_enabled():
        if not is_installed():
            raise ToolchainError(
                "TILEWRIGHT_NPU is set, but torch_npu is not installed; unset it to stand in for an NPU"
            )
        return True
    if is_installed():
        # Or PyTorch would import our stand-in as its plug-in, in the middle of its own import.
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
        if not os.environ.get(_TOLD_VARIABLE):
            os.environ[_TOLD_VARIABLE] = "1"
            notice = f'torch_npu is installed but not used: "npu" is the {"CPU" if device == "cpu" else "GPU"} here'
            print(
                f"tilewright: {notice}. TILEWRIGHT_NPU=1 uses the NPU, which is untested", file=sys.stderr, flush=True
            )
    return False


def adopt() -> None:
    from tilewright.compat import _ascend

    _ascend.choose_hardware()
