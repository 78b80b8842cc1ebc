"""Transfers of several chunks in both directions at once, and more programs than a GPU's queue has slots."""

import sys

import numpy as np
from shared import check, data_of, start, symmetric, zeros

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright import dist
from tilewright.dist.language.extra import libshmem_device as shmem

BYTES, PROGRAMS = (9 << 20) + 3, 40


@tilewright.jit
def swap(source, inbox, fetched, last, signal, count):
    """The last byte is read as soon as the signal is seen, so it must have arrived before."""
    peer = (dl.rank() + 1) % dl.num_ranks()
    shmem.putmem_signal_block(inbox, source, count, signal, 1, shmem.NVSHMEM_SIGNAL_SET, peer)
    dl.wait(signal, 1)
    tl.store(last, tl.load(inbox + count - 1))
    shmem.putmem_block(inbox, source, 0, peer)
    shmem.getmem_block(fetched, source, count, peer)


@tilewright.jit
def crowd(cells, counter):
    program, peer = tl.program_id(0), (dl.rank() + 1) % dl.num_ranks()
    tl.store(cells + program, 100 * dl.rank() + program)
    shmem.putmem_block(cells + tl.num_programs(0) + program, cells + program, 4, peer)
    dl.notify(counter, peer, -1, "add")
    dl.notify(counter, dl.rank(), 3, "add")


def contents(rank):
    return data_of(rank, (BYTES,), np.int8) | 64


me, ranks = start()
source, inbox, fetched, last = symmetric(contents(me)), zeros(BYTES, np.int8), zeros(BYTES, np.int8), zeros(1, np.int8)
if sys.argv[1:]:
    print("the inbox is at", hex(inbox.__cuda_array_interface__["data"][0]), flush=True)
swap[(1,)](source, inbox, fetched, last, zeros(1, np.uint64), BYTES)
check(last, contents(1 - me)[-1:])
check(fetched, contents(1 - me))
assert np.array_equal(inbox.get() if hasattr(inbox, "get") else inbox, contents(1 - me))

cells, counter = zeros((2, PROGRAMS), np.int32), zeros(1, np.int32)
crowd[(PROGRAMS,)](cells, counter, num_warps=1)
dist.barrier()
check(cells, 100 * np.array([[me], [1 - me]]) + np.arange(PROGRAMS))
check(counter, [2 * PROGRAMS])
