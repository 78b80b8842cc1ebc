"""Each way for a run to go wrong, by name."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
from shared import start, zeros

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright import dist


@tilewright.jit
def await_nine(flags):
    dl.wait(flags + 1, 1, "sys", "acquire", waitValue=9)  # the stalled line


@tilewright.jit
def reach(flags, rank):
    dl.symm_at(flags, rank)


@tilewright.jit
def greet(flags, rank):
    dl.notify(flags + 1, rank, dl.rank() - 5)


@tilewright.jit
def flood(flags, rank):
    while tl.load(flags, volatile=True) == 0:
        dl.notify(flags + 1, rank, 1, "add")


fault = sys.argv[1]
if fault == "absent" and os.environ["RANK"] == sys.argv[2]:
    sys.exit(0)
me, ranks = start()
is_last = me == ranks - 1
flags = zeros(2, np.int64)
greet[(1,)](flags, me)
dist.barrier()
if fault == "mismatch":
    zeros(3 + is_last, np.int32)
elif fault in ("range", "remote"):
    reach[(1,)](flags, ranks if fault == "range" else ranks - 1 - me)
elif fault == "gpu":
    dist.zeros(1, np.int32, "cuda")
elif fault == "flood":
    if not is_last:
        flood[(2,)](flags, ranks - 1)
    while flags.get()[1] < 20:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)
elif fault == "linger":
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"] if sys.argv[2:] else ["true"])
    os.write(1, f"{os.getpid()} {child.pid}\n".encode())
    await_nine[(2,)](flags)
elif not is_last:
    if fault != "leave":
        await_nine[(3,)](flags)
elif fault == "raise":
    raise ValueError("no good")
elif fault == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
elif fault in ("exit", "leave"):
    sys.exit(3 if fault == "exit" else 0)
elif fault == "busy":
    time.sleep(100)
dist.barrier()
