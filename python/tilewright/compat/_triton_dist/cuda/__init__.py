"""`triton_dist.language.extra.cuda`. Its functions run on the CPU too."""

from tilewright.dist.language.extra import libshmem_device as libnvshmem_device

from . import language_extra

__all__ = ["language_extra", "libnvshmem_device"]
