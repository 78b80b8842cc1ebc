"""`nvshmem`, as far as programs for Triton-distributed use it."""

from . import bindings, core

__all__ = ["bindings", "core"]
