"""The device of a tensor, as a program that has asked for "npu" sees it: both that and the "cuda" that it stands for.

`torch.device` cannot be subclassed, but PyTorch takes a string such as "cuda:0" wherever it takes that device.
"""

from __future__ import annotations

import sys
from typing import Any

import torch


def _name() -> str:
    """The one that the program used last."""
    return "npu" if sys.modules["tilewright._frontend.dialects"].selected.name == "ascend" else "cuda"


class _DeviceType(str):
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str.__str__(other) in ("cuda", "npu")

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return str, ("cuda",)


class NpuDevice(str):
    type = _DeviceType("cuda")
    _real: Any

    @classmethod
    def standing_for(cls, real: Any) -> Any:
        device = cls(real)
        vars(device).update(index=real.index, _real=real)
        return device

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.device

    def __eq__(self, other: object) -> bool:
        return isinstance(other, torch.device) and self.type == other.type and other.index in (None, self._real.index)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._real)

    def __str__(self) -> str:
        return f"{_name()}:{self._real.index}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    def __repr__(self) -> str:
        return f"device(type={_name()!r}, index={self._real.index})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return torch.device, ("cuda", self._real.index)

    def __enter__(self) -> Any:
        return self._real.__enter__()

    def __exit__(self, *exception: Any) -> Any:
        return self._real.__exit__(*exception)
