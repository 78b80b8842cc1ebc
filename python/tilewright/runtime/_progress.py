"""What a long first call is doing: one line that changes on a terminal, and a plain line now and then in a log."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time

# For a terminal and for a log: the seconds before the first line, and between lines.
_QUIET_SECONDS = {True: 1.0, False: 10.0}
_SECONDS_BETWEEN = {True: 0.2, False: 10.0}
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """A context that reports its `activity` once it has lasted long enough. Only the main thread's outermost does."""

    _is_any_open = False

    def __init__(self, activity: str) -> None:
        self.activity = activity
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Progress:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and not Progress._is_any_open and sys.stderr and os.environ.get("TILEWRIGHT_PROGRESS") != "0":
            self._is_over = threading.Event()
            thread = threading.Thread(target=self._report, args=(time.monotonic(),), daemon=True)
            with contextlib.suppress(RuntimeError):  # the system has no thread to spare, or Python is exiting
                thread.start()
                self._thread, Progress._is_any_open = thread, True
        return self

    def __exit__(self, *exception: object) -> None:
        if self._thread:
            Progress._is_any_open = False
            self._is_over.set()
            self._thread.join()

    def _report(self, started: float) -> None:
        with contextlib.suppress(AttributeError, OSError, ValueError):  # whatever stands for stderr is not usable
            is_terminal = sys.stderr.isatty()
            if self._is_over.wait(_QUIET_SECONDS[is_terminal]):
                return
            while True:
                line = f"tilewright: {self.activity} ({time.monotonic() - started:.0f} s)"
                print(_CLEAR_LINE + line if is_terminal else line + "\n", end="", file=sys.stderr, flush=True)
                if self._is_over.wait(_SECONDS_BETWEEN[is_terminal]):
                    break
            print(_CLEAR_LINE * is_terminal, end="", file=sys.stderr, flush=True)
