"""The world that this process has joined."""

from __future__ import annotations

import atexit
import operator
import sys
from collections.abc import Sequence

from tilewright import _core
from tilewright.errors import ArgumentError
from tilewright.runtime.driver import CudaDriver

_world: _core.World | None = None


def current() -> _core.World:
    if _world is None:
        raise ArgumentError("this process is not a rank: call tilewright.dist.init() first")
    return _world


def init(
    mesh: Sequence[int] | None = None,
    *,
    heap_size: int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    job: str | None = None,
) -> None:
    """Join the ranks that the launcher started, or be the only one. Collective.

    `mesh` gives extents whose product is the number of ranks. Processes started some other way, on one node, pass
    `rank`, `world_size`, and a `job` name that no other run of this user has.
    """
    global _world
    if _world is not None:
        raise ArgumentError("tilewright.dist.init() has already been called; call finalize() before calling it again")
    extents = [] if mesh is None else [operator.index(extent) for extent in mesh]
    if mesh is not None and not (1 <= len(extents) <= _core.TW_MAX_MESH_AXES and min(extents) >= 1):
        raise ArgumentError(f"a mesh has from 1 to {_core.TW_MAX_MESH_AXES} positive extents, not {mesh}")
    if (rank is None) != (world_size is None):
        raise ArgumentError("give both `rank` and `world_size`, or neither")
    for name, value in (("world_size", world_size), ("heap_size", heap_size)):
        if value is not None and value < 1:
            raise ArgumentError(f"`{name}` must be positive, not {value}")
    padded = (*extents, *[0] * (_core.TW_MAX_MESH_AXES - len(extents)))
    _world = _core.World(rank or 0, world_size or 0, job, padded, heap_size or 0)


def is_initialized() -> bool:
    """Whether this process has joined its world, by `init`."""
    return _world is not None


def finalize() -> None:
    """Wait for all ranks, and leave. Collective, but optional: exiting does as well. Arrays stay readable."""
    global _world
    world = current()
    world.barrier()
    world.leave()
    _world = None


@atexit.register
def _report_exception() -> None:
    """Tell the others why this rank is ending, if it is of an exception that nothing caught."""
    exception = getattr(sys, "last_value", None)
    if _world is not None and exception is not None and not hasattr(sys, "ps1") and "pytest" not in sys.modules:
        summary = str(exception).partition("\n")[0].replace("\0", "").encode(errors="replace").decode()
        _world.abandon(f"has raised {type(exception).__name__}{': ' if summary else ''}{summary}")


def may_meet_elsewhere() -> bool:
    """Whether the program has barriers that the checking mode cannot see."""
    group = sys.modules.get("torch.distributed")
    return "mpi4py.MPI" in sys.modules or bool(group and group.is_available() and group.is_initialized())


def _place(axis: int) -> tuple[int, int]:
    if not -1 <= axis < _core.TW_MAX_MESH_AXES:
        raise ArgumentError(
            f"the axis must be -1, for all ranks, or from 0 to {_core.TW_MAX_MESH_AXES - 1}, not {axis}"
        )
    return current().place(axis)


def rank(axis: int = -1) -> int:
    """This process's number among all ranks, or its coordinate along an axis of the mesh."""
    return _place(axis)[0]


def world_size(axis: int = -1) -> int:
    """The number of ranks, or the extent of an axis of the mesh."""
    return _place(axis)[1]


def node_ranks() -> list[int]:
    """The ranks whose memory this one can address, itself included."""
    return list(filter(current().shares_node, range(world_size())))


def choose_gpu() -> int:
    """Make a GPU current, and give its index: the ranks of a node take its GPUs in turn."""
    device = node_ranks().index(rank()) % _core.gpu_count()
    CudaDriver().set_current_device(device)
    return device


def barrier() -> None:
    """Wait for this rank's GPU, and then for all ranks. Whatever any did before is visible to all after."""
    current().barrier()
