"""Ctrl-C while a kernel or a barrier waits."""

import signal
import sys
import time
from pathlib import Path

import pytest


def test_ctrl_c_reaches_a_blocked_kernel(ranks):
    process = ranks.spawn([sys.executable, ranks.path("faults.py"), "linger"])
    process.stdout.readline()
    while "futex" not in Path(f"/proc/{process.pid}/wchan").read_text() and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    status, output = ranks.finish(process, seconds=20)
    assert status == -signal.SIGINT and "KeyboardInterrupt" in output, output


@pytest.mark.parametrize("place", ["kernel", "barrier"])
def test_ctrl_c_works_once_pythons_handler_is_put_back(ranks, target, place):
    process = ranks.start(2, "interrupted.py", place, "asyncio", device=target.name)
    status, output = ranks.finish(process, seconds=40)
    assert status != 0 and "KeyboardInterrupt" in output, output


def test_a_programs_own_handler_of_ctrl_c_leaves_waits_alone(ranks):
    ranks.check(1, "interrupted.py", "kernel", "own")


CHAINED = """
#include <signal.h>
static void (*earlier)(int);
static void pass_on(int number) { earlier(number); }
void chain(void) { earlier = signal(SIGINT, pass_on); }
"""
CHAINING = """
import ctypes, signal, sys
from tilewright import dist
dist.init()
ctypes.CDLL(sys.argv[1]).chain()
dist.barrier()
signal.raise_signal(signal.SIGINT)
"""


def test_a_library_may_pass_ctrl_c_on_to_the_handler_that_it_found(ranks, build_library):
    library = build_library(CHAINED)
    status, output = ranks.finish(ranks.spawn([sys.executable, "-c", CHAINING, library]), seconds=20)
    assert status == -signal.SIGINT and "KeyboardInterrupt" in output, output


NO_WORLD = """
import os, signal, threading
import numpy as np
import tilewright as tw
import tilewright.dist.language as dl

@tw.jit
def await_one(flag):
    dl.wait(flag, 1)

flag = np.ones(1, np.int64)
await_one[(1,)](flag)
flag[0] = 0
try:
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    await_one[(1,)](flag)
except KeyboardInterrupt:
    threading.Timer(0.1, flag.fill, (1,)).start()
    await_one[(1,)](flag)
    print("it waits again")
"""


def test_ctrl_c_reaches_a_wait_in_a_process_that_is_no_rank(ranks):
    assert ranks.finish(ranks.spawn([sys.executable, "-c", NO_WORLD]), seconds=20) == (0, "it waits again\n")
