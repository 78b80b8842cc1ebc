"""Two ranks on one core each signal and then wait. The one that signals last must get to look before the other, which
it has just woken, replaces the value."""

import os
import time

import numpy as np

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright import dist
from tilewright.dist.language.extra import libshmem_device as shmem

ROUNDS = 200


@tilewright.jit(do_not_specialize=["turn"])
def exchange(cell, missed, turn):
    dl.notify(cell, 1 - dl.rank(), turn)
    if dl.rank() == 0:
        dl.wait(cell, 1, waitValue=turn)
        dl.notify(cell, 1, turn + 1)
    else:  # for equality it would wait for ever
        tl.store(missed, tl.load(missed) + shmem.signal_wait_until(cell, shmem.NVSHMEM_CMP_GE, turn) - turn)


os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
dist.init()
cell, missed = dist.zeros(1, np.int32), np.zeros(1, np.int32)
for turn in range(1, 2 * ROUNDS, 2):
    while dist.rank() == 1 and cell[0] != turn:
        time.sleep(0.001)
    until = time.monotonic() + 0.002 * dist.rank()  # so that rank 0 is asleep, and the scheduler favours it
    while time.monotonic() < until:
        pass
    exchange[(1,)](cell, missed, turn)
    dist.barrier()
# The scheduler may still take the core away at just that point, but not as a rule.
assert missed[0] < ROUNDS // 10, f"{missed[0]} values were replaced before they were seen"
print("OK")
