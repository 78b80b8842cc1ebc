"""`torch.npu.amp`: `torch.amp` for the device that "npu" stands for."""

from __future__ import annotations

import functools
from typing import Any

import torch

from tilewright.compat._torch import npu


def autocast(enabled: bool = True, dtype: Any = torch.float16, cache_enabled: bool = True) -> Any:
    npu.ask()
    return torch.autocast(npu.backing, dtype, enabled, cache_enabled)


def custom_fwd(fwd: Any = None, *, cast_inputs: Any = None) -> Any:
    return torch.amp.custom_fwd(fwd, device_type=npu.backing, cast_inputs=cast_inputs)


def custom_bwd(bwd: Any = None) -> Any:
    return torch.amp.custom_bwd(bwd, device_type=npu.backing)


def GradScaler(*arguments: Any, dynamic: bool = True, **keywords: Any) -> Any:
    scaler = functools.partial(torch.amp.GradScaler, npu.backing, *arguments, **keywords)
    return scaler() if dynamic else scaler(growth_interval=2**31 - 1)
