"""SHMEM for kernels. Unlike `symm_at`, these also reach ranks on other nodes.

Sizes are in bytes, and memory of the rank `pe` is named by the matching address in this rank's heap. A call is made
once by the whole program, unless the kernel addresses single threads: then by each thread, each `_warp` or the
`_block`. The forms with `_nbi` and `_rma` are the same functions.
"""

from __future__ import annotations

import operator
from typing import Any, NoReturn

from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import get_int_dtype, int32, pointer_type
from tilewright._frontend.values import tensor
from tilewright.language._arguments import choose
from tilewright.language._elementwise import cast, where
from tilewright.language._memory import _writable

from ... import _teams, _world
from .._primitives import num_ranks, rank, serve, symm_at
from .._threads import once_for, only_if

NVSHMEM_CMP_EQ, NVSHMEM_CMP_NE = _core.TW_COMPARE_EQ, _core.TW_COMPARE_NE
NVSHMEM_CMP_GT, NVSHMEM_CMP_LE = _core.TW_COMPARE_GT, _core.TW_COMPARE_LE
NVSHMEM_CMP_LT, NVSHMEM_CMP_GE = _core.TW_COMPARE_LT, _core.TW_COMPARE_GE
NVSHMEM_SIGNAL_SET, NVSHMEM_SIGNAL_ADD = 9, 10
NVSHMEM_TEAM_WORLD, NVSHMEM_TEAM_SHARED, NVSHMEMX_TEAM_NODE = _teams.WORLD, _teams.SHARED, _teams.NODE
NVSHMEM_TEAM_INVALID = _teams.INVALID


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
    """Copy to `pe`. `source` may be reused at once; a signal, `quiet` or a barrier ensures that it has arrived."""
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


# ---- Teams ----


def _run_of(team: Any) -> tuple[tensor, tensor, tensor]:
    """The first rank of a team, the step and the count. The invalid team has a count of 0."""
    team = cast(to_tensor(team), int32)
    if team._folded is not None:
        members = _teams.members_of(team._folded)
        first, step, count = _teams.run_of(_teams.handle_of(members)) if members else (0, 1, 0)
        return to_tensor(first), to_tensor(step), to_tensor(count)
    world, node = (_teams.handle_of(_teams.members_of(each)) for each in (_teams.WORLD, _teams.NODE))
    first, step, count = _teams.run_of(where(team > _teams.NODE, team, where(team > _teams.WORLD, node, world)))
    is_team = (team >= _teams.INVALID) & (count > 0) & (step > 0) & (first + step * (count - 1) < num_ranks())
    current().builder.check(is_team, "this is not a team")
    return first, step, where(team == _teams.INVALID, 0, count)


def _place_in(team: Any, member: tensor) -> tensor:
    first, step, count = _run_of(team)
    place = (member - first) // step
    return where((member >= first) & (first + place * step == member) & (place < count), place, -1)


def _is_constant(team: Any) -> bool:
    """Such a team need not be evenly spaced, which a node's ranks may not be."""
    return to_tensor(team)._folded is not None


def team_my_pe(team: Any) -> tensor:
    """This rank's number in the team, or -1."""
    return to_tensor(_teams.place_in(team, _world.rank())) if _is_constant(team) else _place_in(team, rank())


def team_n_pes(team: Any) -> tensor:
    """The number of ranks in the team, or -1 for the invalid one."""
    count = to_tensor(len(_teams.members_of(team))) if _is_constant(team) else _run_of(team)[2]
    return where(count > 0, count, -1)


def team_translate_pe(src_team: Any, pe_in_src_team: Any, dest_team: Any) -> tensor:
    """The number in `dest_team` of a member of `src_team`; -1 unless it is in both."""
    (first, step, count), place = _run_of(src_team), cast(to_tensor(pe_in_src_team), int32)
    return where((place >= 0) & (place < count), _place_in(dest_team, first + place * step), -1)


def barrier(team: Any) -> None:
    """As `barrier_all_block`. The team must have all the ranks."""
    complaint = "a barrier must have all the ranks, and this team has only some"
    if not _is_constant(team):
        current().builder.check(team_n_pes(team) == num_ranks(), complaint)
    elif len(_teams.members_of(team)) != _world.world_size():
        raise ValueError(complaint)
    barrier_all_block()


def _bytes_of(pointer: tensor, count: Any) -> Any:
    return count * max(pointer.dtype.element_ty.primitive_bitwidth // 8, 1)


def broadcast(team: int, dest: tensor, source: tensor, nelems: Any, pe_root: Any) -> None:
    """One program on each rank calls it, and gets the elements of `pe_root`."""
    barrier(team)
    with only_if(rank() == pe_root):
        for member in range(_world.world_size()):
            putmem_block(dest, source, _bytes_of(dest, nelems), member)
    barrier(team)


def fcollect(team: int, dest: tensor, source: tensor, nelems: Any) -> None:
    """One program on each rank calls it, and gets every rank's elements in order."""
    barrier(team)
    for member in range(_world.world_size()):
        putmem_block(dest + rank() * nelems, source, _bytes_of(dest, nelems), member)
    barrier(team)


def remote_mc_ptr(team: int, ptr: tensor) -> NoReturn:
    """Refused, since there is no multicast memory."""
    raise NotImplementedError("`remote_mc_ptr` needs multicast memory, which Tilewright does not have")


fence = quiet
barrier_all_vec = sync_all = barrier_all
barrier_all_warp = sync_all_block = sync_all_warp = barrier_all_block
barrier_block = barrier_warp = team_sync_block = team_sync_warp = barrier
broadcast_block = broadcast_warp = broadcast
fcollect_block = fcollect_warp = fcollect
getmem_nbi = getmem
getmem_block = getmem_nbi_block = once_for("block", getmem)
getmem_warp = getmem_nbi_warp = once_for("warp", getmem)
putmem_nbi = putmem_rma = putmem_rma_nbi = putmem
putmem_block = putmem_nbi_block = putmem_rma_block = putmem_rma_nbi_block = once_for("block", putmem)
putmem_warp = putmem_nbi_warp = putmem_rma_warp = putmem_rma_nbi_warp = once_for("warp", putmem)
putmem_signal_nbi = putmem_signal_rma = putmem_signal_rma_nbi = putmem_signal
putmem_signal_block = putmem_signal_nbi_block = once_for("block", putmem_signal)
putmem_signal_rma_block = putmem_signal_rma_nbi_block = putmem_signal_block
putmem_signal_warp = putmem_signal_nbi_warp = once_for("warp", putmem_signal)
putmem_signal_rma_warp = putmem_signal_rma_nbi_warp = putmem_signal_warp

__all__ = [
    "NVSHMEMX_TEAM_NODE", "NVSHMEM_CMP_EQ", "NVSHMEM_CMP_GE", "NVSHMEM_CMP_GT", "NVSHMEM_CMP_LE", "NVSHMEM_CMP_LT",
    "NVSHMEM_CMP_NE", "NVSHMEM_SIGNAL_ADD", "NVSHMEM_SIGNAL_SET", "NVSHMEM_TEAM_INVALID", "NVSHMEM_TEAM_SHARED",
    "NVSHMEM_TEAM_WORLD", "barrier", "barrier_all", "barrier_all_block", "barrier_all_vec", "barrier_all_warp",
    "barrier_block", "barrier_warp", "broadcast", "broadcast_block", "broadcast_warp", "fcollect", "fcollect_block",
    "fcollect_warp", "fence", "getmem", "getmem_block", "getmem_nbi", "getmem_nbi_block", "getmem_nbi_warp",
    "getmem_warp", "int_p", "my_pe", "n_pes", "putmem", "putmem_block", "putmem_nbi", "putmem_nbi_block",
    "putmem_nbi_warp", "putmem_rma", "putmem_rma_block", "putmem_rma_nbi", "putmem_rma_nbi_block",
    "putmem_rma_nbi_warp", "putmem_rma_warp", "putmem_signal", "putmem_signal_block", "putmem_signal_nbi",
    "putmem_signal_nbi_block", "putmem_signal_nbi_warp", "putmem_signal_rma", "putmem_signal_rma_block",
    "putmem_signal_rma_nbi", "putmem_signal_rma_nbi_block", "putmem_signal_rma_nbi_warp", "putmem_signal_rma_warp",
    "putmem_signal_warp", "putmem_warp", "quiet", "remote_mc_ptr", "remote_ptr", "signal_op", "signal_wait_until",
    "sync_all", "sync_all_block", "sync_all_warp", "team_my_pe", "team_n_pes", "team_sync_block", "team_sync_warp",
    "team_translate_pe",
]  # fmt: skip
