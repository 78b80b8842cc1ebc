"""SHMEM for kernels. Unlike `symm_at`, these also reach ranks on other nodes.

Sizes are in bytes, and memory of the rank `pe` is named by the matching address in this rank's heap. A call is made
once by the whole program, so the forms with `_block` and `_warp` are the same functions. So are those with `_nbi`.
"""

from __future__ import annotations

import operator
from typing import Any

from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.dtypes import get_int_dtype, pointer_type
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.values import tensor
from tilewright.language._arguments import choose
from tilewright.language._elementwise import cast
from tilewright.language._memory import _writable

from .._primitives import num_ranks, rank, serve, symm_at

NVSHMEM_CMP_EQ, NVSHMEM_CMP_NE = _core.TW_COMPARE_EQ, _core.TW_COMPARE_NE
NVSHMEM_CMP_GT, NVSHMEM_CMP_LE = _core.TW_COMPARE_GT, _core.TW_COMPARE_LE
NVSHMEM_CMP_LT, NVSHMEM_CMP_GE = _core.TW_COMPARE_LT, _core.TW_COMPARE_GE
NVSHMEM_SIGNAL_SET, NVSHMEM_SIGNAL_ADD = 9, 10
NVSHMEM_TEAM_WORLD, NVSHMEMX_TEAM_NODE = 0, 2


def my_pe() -> tensor:
    """This process's rank."""
    return rank()


def n_pes() -> tensor:
    """The number of ranks."""
    return num_ranks()


def remote_ptr(local_ptr: tensor, pe: Any) -> tensor:
    """The place in the heap of rank `pe` that matches `local_ptr`."""
    return symm_at(local_ptr, pe)


def int_p(dest: tensor, value: Any, pe: Any) -> None:
    """Store one number of 32 or 64 bits on `pe`."""
    element = getattr(to_tensor(dest).dtype, "element_ty", None)
    if element is not None and element.is_floating():
        bits = get_int_dtype(element.primitive_bitwidth, True)
        dest, value = cast(dest, pointer_type(bits)), cast(cast(value, element), bits, bitcast=True)
    serve(_core.TW_SERVICE_SET, _writable(dest), value, pe)


def putmem(dest: tensor, source: tensor, bytes: Any, pe: Any) -> None:
    """Copy to `pe`. `source` may be reused at once; a signal, `quiet` or a barrier ensures that the copy has arrived."""
    serve(_core.TW_SERVICE_PUT, _writable(dest), source, bytes, pe)


def getmem(dest: tensor, source: tensor, bytes: Any, pe: Any) -> None:
    """Copy from `pe`."""
    serve(_core.TW_SERVICE_GET, _writable(dest), source, bytes, pe)


def signal_op(sig_addr: tensor, signal: Any, sig_op: Any, pe: Any) -> None:
    """As `notify`, with NVSHMEM_SIGNAL_SET or NVSHMEM_SIGNAL_ADD."""
    if to_tensor(sig_op)._folded is not None:
        services = {NVSHMEM_SIGNAL_SET: _core.TW_SERVICE_SET, NVSHMEM_SIGNAL_ADD: _core.TW_SERVICE_ADD}
        serve(choose("sig_op", operator.index(sig_op), services), _writable(sig_addr), signal, pe)
        return
    builder = current().builder
    builder.begin_if(sig_op == NVSHMEM_SIGNAL_ADD)
    signal_op(sig_addr, signal, NVSHMEM_SIGNAL_ADD, pe)
    builder.enter_branch(False)
    builder.check(sig_op == NVSHMEM_SIGNAL_SET, "sig_op must be NVSHMEM_SIGNAL_SET or NVSHMEM_SIGNAL_ADD")
    signal_op(sig_addr, signal, NVSHMEM_SIGNAL_SET, pe)
    builder.end_if((), ())


def putmem_signal(
    dest: tensor, source: tensor, bytes: Any, sig_addr: tensor, signal: Any, sig_op: Any, pe: Any
) -> None:
    """Copy to `pe`, and then signal there."""
    putmem(dest, source, bytes, pe)
    signal_op(sig_addr, signal, sig_op, pe)


def signal_wait_until(sig_addr: tensor, cmp_: Any, cmp_val: Any) -> tensor:
    """Block until the signal compares so with `cmp_val`, and give its value."""
    return current().builder.remote(_core.TW_SERVICE_WAIT, (sig_addr, cmp_val), operator.index(cmp_))


def quiet() -> None:
    """This program's earlier stores and puts are visible everywhere before its later ones."""
    serve(_core.TW_SERVICE_QUIET)


def barrier_all() -> None:
    """Wait until every program of the grid, on every rank, has called this or finished."""
    serve(_core.TW_SERVICE_WORLD_BARRIER)


def barrier_all_block() -> None:
    """Wait until one program on every rank has called this. A rank's programs must not call it at the same time."""
    serve(_core.TW_SERVICE_RANK_BARRIER)


fence = quiet
barrier_all_vec = sync_all = barrier_all
barrier_all_warp = sync_all_block = sync_all_warp = barrier_all_block
putmem_block = putmem_warp = putmem_nbi = putmem_nbi_block = putmem_nbi_warp = putmem
getmem_block = getmem_warp = getmem_nbi = getmem_nbi_block = getmem_nbi_warp = getmem
putmem_signal_block = putmem_signal_warp = putmem_signal
putmem_signal_nbi = putmem_signal_nbi_block = putmem_signal_nbi_warp = putmem_signal

__all__ = [
    "NVSHMEMX_TEAM_NODE", "NVSHMEM_CMP_EQ", "NVSHMEM_CMP_GE", "NVSHMEM_CMP_GT", "NVSHMEM_CMP_LE", "NVSHMEM_CMP_LT",
    "NVSHMEM_CMP_NE", "NVSHMEM_SIGNAL_ADD", "NVSHMEM_SIGNAL_SET", "NVSHMEM_TEAM_WORLD", "barrier_all",
    "barrier_all_block", "barrier_all_vec", "barrier_all_warp", "fence", "getmem", "getmem_block", "getmem_nbi",
    "getmem_nbi_block", "getmem_nbi_warp", "getmem_warp", "int_p", "my_pe", "n_pes", "putmem", "putmem_block",
    "putmem_nbi", "putmem_nbi_block", "putmem_nbi_warp", "putmem_signal", "putmem_signal_block", "putmem_signal_nbi",
    "putmem_signal_nbi_block", "putmem_signal_nbi_warp", "putmem_signal_warp", "putmem_warp", "quiet", "remote_ptr",
    "signal_op", "signal_wait_until", "sync_all", "sync_all_block", "sync_all_warp",
]  # fmt: skip
