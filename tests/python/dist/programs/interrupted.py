"""Rank 0 gets Ctrl-C while it waits in a kernel or a barrier, after the signal's handler has been changed."""

import asyncio
import os
import signal
import sys
import threading
import time

import numpy as np
from shared import start, symmetric, zeros

import tilewright
import tilewright.dist.language as dl
from tilewright import dist


@tilewright.jit
def await_one(flag):
    dl.wait(flag, 1)


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)
    if handler == "own":
        time.sleep(0.3)
        flag[0] = 1


place, handler = sys.argv[1:]
me, _ = start()
flag, heard = zeros(1, np.int64), []
await_one[(1,)](symmetric(np.ones(1, np.int64)))  # so that the signal does not find it compiling
dist.barrier()
if me != 0:
    time.sleep(100)

if handler == "own":
    signal.signal(signal.SIGINT, lambda number, _: heard.append(number))
else:
    asyncio.run(asyncio.sleep(0))  # this sets a handler, and then puts Python's back
threading.Timer(0.5, interrupt).start()
if place == "kernel":
    await_one[(1,)](flag)
dist.barrier()
assert heard == [signal.SIGINT]
print("OK")
