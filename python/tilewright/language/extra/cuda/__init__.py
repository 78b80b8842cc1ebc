"""What a kernel can ask of an NVIDIA GPU."""

from __future__ import annotations

from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.dtypes import dtype, int32, int64
from tilewright._frontend.values import tensor

from ..._elementwise import cast
from ..._foreign import inline_asm_elementwise
from . import libdevice

__all__ = [
    "convert_custom_float8_sm70", "convert_custom_float8_sm80", "gdc_launch_dependents", "gdc_wait", "globaltimer",
    "libdevice", "num_threads", "num_warps", "smid",
]  # fmt: skip


def globaltimer() -> tensor:
    """The GPU's clock, in nanoseconds."""
    return inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), int64, is_pure=False, pack=1)


def smid() -> tensor:
    """The number of the multiprocessor that runs this program."""
    return inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), int32, is_pure=True, pack=1)


def num_warps() -> int:
    """The `num_warps` of the launch, as a compile-time constant."""
    return int(current().options.num_warps)


def num_threads() -> int:
    """32 times `num_warps()`."""
    return num_warps() * 32


def gdc_wait() -> None:
    """Wait for the kernel launched before this one. Launches never overlap, so it has finished already."""


def gdc_launch_dependents() -> None:
    """Allow the next kernel to start early. It is free not to, and does not."""


def convert_custom_float8_sm80(arg: Any, dst_ty: dtype, fp_downcast_rounding: str | None = None) -> tensor:
    """Convert to or from float8e4b15, as `cast` does."""
    return cast(arg, dst_ty, fp_downcast_rounding)


convert_custom_float8_sm70 = convert_custom_float8_sm80
