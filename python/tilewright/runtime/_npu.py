"""Ascend: its chips, the vendor's compiler, and the devices of torch_npu, which no one has yet launched on."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

from tilewright import _core
from tilewright._frontend.dialects import Dialect
from tilewright.errors import ArgumentError, ToolchainError

from ._gpu import packaged

FIRST_DEVICE = _core.TW_DEVICE_NPU  # "npu:0", after any GPU


def chip_of(name: Any) -> tuple[str, int, str]:
    """The name, the architecture's number and the usual part of a chip, or of the chip that a part belongs to."""
    found = _core.ascend_chip(str(name))
    if not found:
        raise ArgumentError(f"an Ascend chip is 'a2', 'a3' or '950', or a part such as 'Ascend910B4', not {name!r}")
    return found


def part_of(name: Any) -> str:
    return str(name) if str(name).startswith("Ascend") and chip_of(name) else chip_of(name)[2]


@functools.cache
def offer_packaged_compiler() -> None:
    for path in packaged("ascendnpuir/bin/bishengir-compile")[:1]:
        _core.offer_ascend_compiler(path)


def compiler() -> str | None:
    """The path of Huawei's compiler, if there is one. TILEWRIGHT_ASCEND_COMPILER=0 says that there is none."""
    if os.environ.get("TILEWRIGHT_ASCEND_COMPILER") == "0":
        return None
    offer_packaged_compiler()
    try:
        return _core.ascend_compiler()
    except ToolchainError:
        if os.environ.get("TILEWRIGHT_ASCEND_COMPILER"):
            raise
        return None


def dialect(chip: str | None = None) -> Dialect:
    from tilewright.language.extra.cann import _rules

    return _rules.dialect(chip)


def is_enabled() -> bool:
    return os.environ.get("TILEWRIGHT_NPU", "") not in ("", "0")


def device_named(index: str) -> int:
    """The device of an array that is on "npu", with this index if it has one."""
    if not is_enabled():
        raise TypeError(
            "the array is on an NPU. Tilewright's launch for one has never been run on the hardware, so it is off; "
            "TILEWRIGHT_NPU=1 turns it on"
        )
    # torch_npu remembers the thread's device, so a launch must not change it.
    current = int(sys.modules["torch"].npu.current_device())
    if index and int(index) != current:
        raise TypeError(f"the array is on npu:{index}, but the current device is npu:{current}; use torch.npu.device")
    return FIRST_DEVICE + current


def current_stream(device: int) -> int:
    """Asking for it also makes torch_npu hand over the operators that it has queued on the host."""
    return int(sys.modules["torch"].npu.current_stream(device - FIRST_DEVICE).npu_stream)
