"""What Triton-Ascend adds to the kernel language. docs/triton-ascend.md describes it."""

from . import extension, libdevice

__all__ = ["extension", "libdevice"]
