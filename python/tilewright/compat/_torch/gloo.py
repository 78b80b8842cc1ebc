"""Let a program whose process group is Gloo's end cleanly straight after a collective.

A thread of Gloo's lets go of a collective's tensors after it has reported the result, and takes the interpreter's lock
to do so. If Python has begun to shut down by then, it ends that thread inside a destructor, and the process aborts.
Destroying the group does not prevent that, since its threads last for as long as the program refers to it.
"""

from __future__ import annotations

import contextlib
import time
from pathlib import Path


def _has_running_thread() -> bool:
    for task in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):  # the thread has ended
            if b"(pt_gloo_runloop) R" in (task / "stat").read_bytes():
                return True
    return False


def let_threads_finish() -> None:
    """Reading a file releases the lock, so a thread that was waiting for it shows as running."""
    while _has_running_thread() or _has_running_thread():  # twice, since one may wake another that has been looked at
        time.sleep(0.001)
