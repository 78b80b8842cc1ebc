"""Run a program with its launches recorded, perhaps again under Triton, and report."""

from __future__ import annotations

import contextlib
import importlib.util
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewright.dist._launcher import run_ranks
from tilewright.errors import ToolchainError

from . import comparison, recorder, report, trace
from .records import Launch, Process

_LINES_OF_FAILURE = 20


def _call(command: Sequence[str], environment: Mapping[str, str], **streams: Any) -> int:
    """The terminal sends an interrupt to the program too, which then ends and leaves its profile."""
    with subprocess.Popen(command, env=environment, **streams) as program:
        handlers = {
            signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: program.terminate()),
        }
        try:
            status = program.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return 128 - status if status < 0 else status


def _recording(environment: Mapping[str, str], compiler: str, folder: Path, compares: bool) -> dict[str, str]:
    folder.mkdir()
    return {
        **environment,
        recorder.COMPILER_VARIABLE: compiler,
        recorder.FOLDER_VARIABLE: str(folder),
        recorder.COMPARES_VARIABLE: "1" if compares else "",
    }


def _run_under_triton(command: Sequence[str], environment: Mapping[str, str], folder: Path) -> int:
    """The program's output has been shown once, so this time it is shown only if the program fails."""
    environment = _recording(environment, "triton", folder, compares=True)
    if environment["TILEWRIGHT_DEVICE"] == "cpu":
        environment["TRITON_INTERPRET"] = "1"
    print("tilewright: running the program again, under Triton", file=sys.stderr, flush=True)
    with (folder / "output").open("w+", errors="replace") as output:
        status = _call(command, environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        if status:
            output.seek(0)
            last_lines = "".join(output.readlines()[-_LINES_OF_FAILURE:])
            print(f"{last_lines}tilewright: under Triton the program ended with status {status}", file=sys.stderr)
    return status


def _launches_of(processes: Sequence[Process]) -> list[Launch]:
    return [launch for process in sorted(processes, key=lambda each: each.rank or "") for launch in process.launches]


def profile(
    command: Sequence[str], environment: Mapping[str, str], ranks: int | None, trace_path: str | None, compares: bool
) -> int:
    """Gives the program's exit status; or if that is 0, then 1 if it fails under Triton or its results differ."""
    for package in ("triton", "torch") if compares else ():
        if not importlib.util.find_spec(package):
            raise ToolchainError(f"--against triton needs the package '{package}', which is not installed")
    with contextlib.ExitStack() as stack:
        trace_file = stack.enter_context(open(Path(trace_path).expanduser(), "w")) if trace_path else None
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tilewright-profile-")))
        ours = _recording(environment, "tilewright", folder / "ours", compares)
        status = _call(command, ours) if ranks is None else run_ranks(command, ours, ranks)
        runs, found = {"Tilewright": recorder.load(folder / "ours")}, None
        if status > 128 and not runs["Tilewright"]:
            print(f"tilewright: signal {status - 128} ended the program before it saved a profile", file=sys.stderr)
            return status
        if compares and status != 128 + signal.SIGINT:
            has_failed = _run_under_triton(command, environment, folder / "theirs") != 0
            runs["Triton"] = recorder.load(folder / "theirs")
            found = comparison.compare(_launches_of(runs["Tilewright"]), _launches_of(runs["Triton"]))
            status = status or int(has_failed or found.first_difference is not None)
        if trace_file:
            trace.write(trace_file, runs)
    print(f"\n{report.render(runs['Tilewright'], found)}")
    return status
