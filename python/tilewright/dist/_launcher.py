"""Start the ranks of one node, and see that they end together."""

from __future__ import annotations

import contextlib
import ctypes
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence

from tilewright import _core
from tilewright.errors import ArgumentError

_PR_SET_PDEATHSIG = 1
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_GRACE = 1.5  # seconds before each harsher signal: time for the other ranks to notice, and say what they were doing


def _unused_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _shared_variables(count: int) -> tuple[dict[str, str], dict[str, str]]:
    """Those that the user's own settings override, and those that they do not. Most are torchrun's."""
    threads = str(max(_core.describe_cpu()[1] // count, 1))
    defaults = {"TILEWRIGHT_NUM_THREADS": threads, "OMP_NUM_THREADS": threads, "GLOO_SOCKET_IFNAME": "lo"}
    defaults |= {"MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_RUN_ID": "none"}
    with contextlib.suppress(OSError):  # only torch.distributed needs a network
        defaults["MASTER_PORT"] = str(_unused_port())
    return defaults, {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count), "TILEWRIGHT_JOB": secrets.token_hex(16)}


def _start(command: Sequence[str], environment: Mapping[str, str], rank: int) -> subprocess.Popen[bytes]:
    launcher, prctl = os.getpid(), ctypes.CDLL(None).prctl

    def follow_launcher() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != launcher:
            os._exit(1)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    # In a session of its own, a rank can be stopped along with all that it has started.
    return subprocess.Popen(
        command,
        env={**environment, "RANK": str(rank), "LOCAL_RANK": str(rank)},
        stdin=subprocess.DEVNULL if rank else None,
        start_new_session=True,
        preexec_fn=follow_launcher,
    )


def _signal_all(ranks: Sequence[subprocess.Popen[bytes]], number: int) -> None:
    for rank in ranks:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(rank.pid, number)


def _ending(rank: subprocess.Popen[bytes]) -> int | None:
    """Its status, as a shell gives it. The process is not reaped, so that its group's number cannot be reused."""
    result = os.waitid(os.P_PID, rank.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    return None if result is None else result.si_status + (0 if result.si_code == os.CLD_EXITED else 128)


def _mark_ended(job: str, number: int) -> socket.socket:
    """While this is open, ranks that are still joining know not to wait for that one. See src/dist/rendezvous.c."""
    mark = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    mark.bind(f"\0tilewright-{job}-ended-{number}")
    return mark


def _supervise(ranks: Sequence[subprocess.Popen[bytes]], job: str, marks: dict[int, socket.socket]) -> int:
    status, deadline, harsher = 0, float("inf"), iter([signal.SIGTERM])
    while True:
        endings = [_ending(rank) for rank in ranks]
        failed = [(number, ending) for number, ending in enumerate(endings) if ending]
        if failed and not status:
            number, status = failed[0]
            deadline = time.monotonic() + _GRACE
            cause = f" ({signal.strsignal(status - 128)})" if 128 < status < 128 + signal.NSIG else ""
            if len(ranks) > 1:
                print(f"tilewright: rank {number} ended with status {status}{cause}", file=sys.stderr, flush=True)
        if None not in endings:
            return status
        # After a failure all are stopped anyway, and the marks of those that follow would hide its cause.
        for number, ending in enumerate(endings):
            if ending == 0 and number not in marks:
                marks[number] = _mark_ended(job, number)
        received = signal.sigtimedwait(
            [signal.SIGCHLD, *_STOPPING_SIGNALS], min(max(deadline - time.monotonic(), 0), 60)
        )
        if received and received.si_signo != signal.SIGCHLD:
            _signal_all(ranks, received.si_signo)
            status, deadline = status or 128 + received.si_signo, min(deadline, time.monotonic() + _GRACE)
        elif time.monotonic() >= deadline:
            _signal_all(ranks, next(harsher, signal.SIGKILL))
            deadline = time.monotonic() + _GRACE


def run_ranks(command: Sequence[str], environment: Mapping[str, str], count: int) -> int:
    """Run `command` as `count` ranks, and give the status of the first that fails, or 0."""
    if not 1 <= count <= _core.TW_MAX_WORLD_SIZE:
        raise ArgumentError(f"there can be from 1 to {_core.TW_MAX_WORLD_SIZE} ranks, not {count}")
    defaults, fixed = _shared_variables(count)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, *_STOPPING_SIGNALS])
    ranks: list[subprocess.Popen[bytes]] = []
    marks: dict[int, socket.socket] = {}
    try:
        ranks.extend(_start(command, {**defaults, **environment, **fixed}, rank) for rank in range(count))
        return _supervise(ranks, fixed["TILEWRIGHT_JOB"], marks)
    finally:
        _signal_all(ranks, signal.SIGKILL)
        for rank in ranks:
            rank.wait()
        for mark in marks.values():
            mark.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
