"""Mistakes that the checking mode must name, each beside its correction. Needs two ranks."""

import linecache
import re
import time

import numpy as np
from shared import DEVICE, start, zeros

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright import dist
from tilewright.dist.language.extra import libshmem_device as shmem
from tilewright.errors import ExecutionError

me, _ = start()


def complaint(kernel, *arguments, grid=(1,)):
    try:
        kernel[grid](*arguments, check=True)
    except ExecutionError as error:
        return str(error)
    return ""


@tilewright.jit
def overrun(a, source, flags, n, HOW: tl.constexpr):
    peer, i = 1 - dl.rank(), tl.arange(0, 64)
    if HOW == 0:
        tl.store(dl.symm_at(a, peer) + i, 7.0, i < n)
    elif HOW == 1:
        tl.atomic_add(tl.where(i % 2 == 0, dl.symm_at(a, peer), a) + i, 0.0, i < n)
    elif HOW == 2:
        shmem.putmem_block(a, source, 4 * n, peer)
    elif HOW == 3:
        shmem.getmem_block(source, a, 4 * n, peer)
    elif HOW == 4:
        dl.notify(flags + n - 1, peer)
    else:
        tl.store(source, shmem.signal_wait_until(flags + n - 1, shmem.NVSHMEM_CMP_GE, 0))


a, neighbour, source, flags = zeros(16), zeros(256), zeros(64), zeros(16, np.int32)
VERBS = ["writes, through symm_at, a", "updates, through symm_at, a", "puts, with putmem, to a"]
for how, verb in enumerate([*VERBS, "gets, with getmem, from a", "signals flags", "waits for flags"]):
    assert not complaint(overrun, a, source, flags, 16, how)
    found = complaint(overrun, a, source, flags, 17, how)
    assert f"out of bounds: program (0, 0, 0) of 'overrun' {verb}[16], but" in found, found
    dist.barrier()
assert not (neighbour.get() if DEVICE == "cuda" else neighbour).any()


@tilewright.jit
def send(inbox, flags, HOW: tl.constexpr):
    block, i = tl.program_id(0), tl.arange(0, 3)
    if HOW == "put":
        shmem.putmem_block(inbox + 3 * block, inbox + 6, 3, 1)  # sends
    else:
        tl.store(dl.symm_at(inbox, 1) + 3 * block + i, 5)  # sends
    if HOW == "atomic":
        tl.atomic_xchg(dl.symm_at(flags, 1) + block, 1)
    elif HOW == "store":
        tl.store(dl.symm_at(flags, 1) + block, 1)
    elif HOW != "silent":
        dl.notify(flags + block, 1)


@tilewright.jit
def receive(inbox, flags, out, awaited):
    if awaited >= 0:
        dl.wait(flags + awaited, 1)
    tl.store(out + tl.arange(0, 3), tl.load(inbox + 3 + tl.arange(0, 3)))  # receives


def exchange(how, awaited, first=0, meets=False):
    """Gives what the rank that comes second says. The hosts take turns by means that order nothing for the checker."""
    inbox, flags, turn = zeros(9, np.int8), zeros(2, np.int32), zeros(1, np.int32)
    while me != first and not turn[0]:
        time.sleep(0.001)
    if meets and me != first:
        dist.barrier()
    found = (
        complaint(receive, inbox, flags, np.zeros(3), awaited) if me else complaint(send, inbox, flags, how, grid=(2,))
    )
    assert not (found and me == first), found
    dist.peer_view(turn, 1 - me)[0] = 1
    if meets and me == first:
        dist.barrier()
    return found


def marks_in(message):
    return [
        linecache.getline(__file__, int(line)).split("# ")[1].strip() for line in re.findall(r"\.py:(\d+)", message)
    ]


if DEVICE == "cpu":
    for how in ("signal", "put", "atomic", "store"):
        assert not exchange(how, 1), how
    assert not exchange("silent", -1, meets=True) and not exchange("silent", -1, first=1, meets=True)
    for how, awaited in (("signal", -1), ("signal", 0), ("put", 0)):  # no wait, or a wait for the wrong block
        found = exchange(how, awaited)
        assert not me or (
            "rank 1's inbox[3]: rank 1 reads it here" in found and marks_in(found) == ["receives", "sends"]
        ), found
    found = exchange("signal", -1, first=1)
    assert me or ("rank 0 writes it here, and rank 1 reads" in found and marks_in(found) == ["sends", "receives"]), (
        found
    )
dist.barrier()
print("OK")
