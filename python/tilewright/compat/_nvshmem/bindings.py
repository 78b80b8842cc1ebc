"""`nvshmem.bindings` and `nvshmem.bindings.nvshmem`, which take addresses and the handles of streams."""

from __future__ import annotations

import sys

import tilewright
import tilewright.language as tl
from tilewright.compat._triton_dist._driver import on_stream
from tilewright.dist.language.extra import libshmem_device as shmem

from .core import my_pe, n_pes, team_my_pe, team_n_pes, team_translate_pe

__all__ = [
    "my_pe", "n_pes", "putmem_on_stream", "putmem_signal_on_stream", "team_my_pe", "team_n_pes", "team_translate_pe",
]  # fmt: skip

__path__: list[str] = []
nvshmem = sys.modules[__name__]


@tilewright.jit(do_not_specialize=range(6))
def _put(dest, source, size, cell, signal, pe, OPERATION: tl.constexpr):  # type: ignore[no-untyped-def]
    dest, source = dest.to(tl.int64).to(tl.pointer_type(tl.int8)), source.to(tl.int64).to(tl.pointer_type(tl.int8))
    shmem.putmem(dest, source, size, pe)
    if OPERATION is not None:
        shmem.signal_op(cell.to(tl.int64).to(tl.pointer_type(tl.uint64)), signal, OPERATION, pe)


def putmem_on_stream(dest: int, source: int, size: int, pe: int, stream: int) -> None:
    with on_stream(stream):
        _put[(1,)](dest, source, size, 0, 0, pe, None)


def putmem_signal_on_stream(
    dest: int, source: int, size: int, sig_addr: int, signal: int, sig_op: int, pe: int, stream: int
) -> None:
    with on_stream(stream):
        _put[(1,)](dest, source, size, sig_addr, signal, pe, int(sig_op))
