"""What kernels say to other ranks. Under `tilewright run` this is also `triton_dist.language`."""

from . import extra
from ._extern import extern_call
from ._primitives import consume_token, notify, num_ranks, rank, symm_at, wait
from ._threads import simt_exec_region
from ._vectors import make_vector, vector, zeros_vector
from .extra.language_extra import ld_vector, st_vector

__all__ = [
    "consume_token", "extern_call", "extra", "ld_vector", "make_vector", "notify", "num_ranks", "rank",
    "simt_exec_region", "st_vector", "symm_at", "vector", "wait", "zeros_vector",
]  # fmt: skip
