"""`triton._C`, the package that holds Triton's extension."""

from tilewright.compat._triton._native import libtriton

__all__ = ["libtriton"]
