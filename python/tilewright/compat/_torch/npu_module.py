"""`torch.npu`, which is `torch.cuda` as the program sees it, under Ascend's names. Using it asks for "npu"."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any

import torch

from tilewright.compat._torch import npu
from tilewright.compat._torch import npu_amp as amp  # noqa: F401
from tilewright.compat._torch.pretence import is_told_the_truth

utils = sys.modules[__name__]
matmul = SimpleNamespace(allow_hf32=False)
conv = SimpleNamespace(allow_hf32=True)
config = SimpleNamespace(allow_internal_format=False)


def _member(name: str) -> Any:
    from tilewright.compat._torch import device_module

    members = device_module.members() if npu.backing == "cpu" else vars(torch.cuda)
    if name.startswith("_") or name not in members:
        raise AttributeError(f"module 'torch.npu' has no attribute {name!r}: Tilewright is standing in for it")
    return members[name]


def _index(device: Any) -> Any:
    if isinstance(device, str):
        device = int(device.partition(":")[2]) if ":" in device else None
    return npu.real_index(device) if isinstance(device, int) else device


def is_available() -> bool:
    return npu.is_enabled and not is_told_the_truth(sys._getframe(1))


def device_count() -> int:
    return int(_member("device_count")())


def set_compile_mode(jit_compile: bool = False) -> None:
    """Chooses between the vendor's two sets of operators. There is one here."""


def get_device_name(device: Any = None) -> str:
    return str(npu._rules().part_name())


def get_device_properties(device: Any = None) -> SimpleNamespace:
    from tilewright.runtime import driver

    npu.ask()
    cores = driver.active.get_device_properties(_index(device) or 0)["num_aicore"]
    total_memory = _member("get_device_properties")(_index(device)).total_memory
    return SimpleNamespace(
        name=get_device_name(),
        total_memory=total_memory,
        cube_core_num=cores,
        vector_core_num=2 * cores,
        multi_processor_count=cores,
    )


def _on_device(name: str) -> Any:
    def function(device: Any = None) -> Any:
        npu.ask()
        result = _member(name)(_index(device))
        if hasattr(result, "cuda_stream"):
            result.npu_stream = result.cuda_stream
        return result

    function.__name__ = name
    return function


set_device, synchronize, device = map(_on_device, ("set_device", "synchronize", "device"))
current_stream, default_stream = map(_on_device, ("current_stream", "default_stream"))


def current_device() -> int:
    npu.ask()
    return int(_member("current_device")())


def __getattr__(name: str) -> Any:
    return _member(name)
