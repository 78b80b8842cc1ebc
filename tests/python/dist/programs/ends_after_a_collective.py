"""Ends while a thread of Gloo's has yet to let go of a tensor, as happens by chance on a busy machine."""

import contextlib
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
group = torch.distributed.group.WORLD  # so that destroying it does not end its threads
for task in Path("/proc/self/task").iterdir():  # a thread that is woken does not displace this one
    with contextlib.suppress(OSError):  # some sandboxes have only one policy
        os.sched_setscheduler(int(task.name), os.SCHED_BATCH, os.sched_param(0))
print("OK", flush=True)
sys.setswitchinterval(100)  # nor does it get the interpreter's lock by asking
torch.distributed.all_reduce(torch.zeros(1, device="cuda"), async_op=True)
until = time.monotonic() + 0.2
while time.monotonic() < until:
    pass
