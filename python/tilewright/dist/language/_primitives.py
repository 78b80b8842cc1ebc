"""Ranks, their memory, and signals."""

from __future__ import annotations

import operator
from typing import Any

from tilewright import _core
from tilewright._frontend.context import current
from tilewright._frontend.dtypes import int32
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.values import tensor
from tilewright.language._arguments import choose
from tilewright.language._elementwise import cast, minimum
from tilewright.language._memory import _writable
from tilewright.language._shapes import reshape


def serve(service: int, *operands: Any) -> Any:
    return current().builder.remote(service, operands)


def rank(axis: int = -1) -> tensor:
    """This rank's number among all, or its coordinate along an axis of the mesh."""
    return current().builder.world(operator.index(axis), False)


def num_ranks(axis: int = -1) -> tensor:
    """The number of ranks, or the extent of an axis of the mesh."""
    return current().builder.world(operator.index(axis), True)


def symm_at(ptr: tensor, rank: Any) -> tensor:
    """Where `rank`, which must share this node, has what `ptr` points to in this rank's symmetric heap."""
    return serve(_core.TW_SERVICE_REACH, ptr, rank)._derived_from(ptr)


def wait_for_cells(pointers: Any, count: Any, value: Any, spacing: int) -> tensor:
    """Wait for `count` cells: `spacing` elements apart from one pointer, or the first of a tile of pointers."""
    builder, pointers, count = current().builder, to_tensor(pointers), to_tensor(count)
    if not pointers.dtype.is_ptr():
        raise TypeError(f"`wait` needs a pointer, or a tile of pointers, not {pointers.type}")
    if count.shape or not count.dtype.is_int():
        raise TypeError(f"the number of signals must be one integer, not {count.type}")
    if pointers.shape and count._folded is not None and count._folded > pointers.numel:
        raise ValueError(f"cannot wait for {count._folded} signals with a tile of {pointers.numel} pointers")
    if count._folded == 1 and not pointers.shape:
        serve(_core.TW_SERVICE_WAIT, pointers, value)
        return to_tensor(0)
    count = cast(count, int32)
    (index,) = builder.begin_for(0, minimum(count, pointers.numel) if pointers.shape else count, 1, 0, ())
    if pointers.shape:
        cell = reshape(builder.slice(reshape(pointers, [pointers.numel]), [index], [1], [1]), ())
    else:
        cell = pointers + index * spacing
    serve(_core.TW_SERVICE_WAIT, cell, value)
    builder.end(())
    return to_tensor(0)


def check_wait_options(scope: str, semantic: str) -> None:
    choose("scope", scope, dict.fromkeys(("", "cta", "gpu", "sys")))
    choose("semantic", semantic, dict.fromkeys(("", "acquire", "relaxed")))


def wait(
    barrierPtrs: Any,
    numBarriers: Any = None,
    scope: str = "sys",
    semantic: str = "acquire",
    waitValue: Any = 1,
    *,
    num_barriers: Any = None,
) -> tensor:
    """Block until each signal has been seen to equal `waitValue`, and give a token.

    The signals are `numBarriers` consecutive elements, or the first `numBarriers` of a tile of pointers. Every wait
    acquires for the whole system, which is at least as strong as any `scope` and `semantic`.
    """
    check_wait_options(scope, semantic)
    if numBarriers is not None and num_barriers is not None:
        raise TypeError("give `numBarriers` or `num_barriers`, not both")
    count = num_barriers if numBarriers is None else numBarriers
    return wait_for_cells(barrierPtrs, to_tensor(barrierPtrs).numel if count is None else count, waitValue, 1)


def consume_token(value: Any, token: Any) -> Any:
    """`value`. No access ever moves above a wait, so the token has nothing to add."""
    if not to_tensor(token).dtype.is_int():
        raise TypeError(f"a token must be an integer, not {to_tensor(token).type}")
    return value


def notify(ptr: tensor, rank: Any, signal: Any = 1, sig_op: str = "set", comm_scope: str = "inter_node") -> None:
    """Set, or add to, the signal of `rank` that matches `ptr`, after all of this program's earlier accesses.

    With a `comm_scope` of "gpu", the signal is `ptr` itself, which need not be symmetric, and `rank` is ignored.
    """
    service = choose("sig_op", sig_op, {"set": _core.TW_SERVICE_SET, "add": _core.TW_SERVICE_ADD})
    target = choose("comm_scope", comm_scope, {"gpu": (), "intra_node": (rank,), "inter_node": (rank,)})
    serve(service, _writable(ptr), signal, *target)
