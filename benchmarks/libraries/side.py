"""Run the cases under one compiler, each in a process of its own with empty caches, and save a row for each."""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from .groups import Work
from .measure import cases_of, measure


def _run_case(case: Callable[[bool], Work], options: argparse.Namespace, path: Path) -> None:
    for variable in ("TRITON_CACHE_DIR", "TILEWRIGHT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        os.environ[variable] = str(path.with_suffix(".cache") / variable)
    log = os.open(path.with_suffix(".log"), os.O_WRONLY | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(log, stream)
    try:
        row = measure(case, options)
    except Exception as error:
        row = {"error": f"{type(error).__name__}: {str(error).strip()[-300:]}", "trace": traceback.format_exc()}
    path.write_text(json.dumps(row))


def run_side(options: argparse.Namespace) -> None:
    """The processes are forked, so that PyTorch is imported once. Rows of cases that are not run again are kept."""
    cases = {name: case for group in options.groups for name, case in cases_of(group).items()}
    waiting = [name for name in cases if any(text in name for text in options.only)]
    saved = options.output / f"{options.side}.json"
    rows, running = json.loads(saved.read_text()) if saved.exists() else {}, {}
    with tempfile.TemporaryDirectory() as folder:
        while waiting or running:
            while waiting and len(running) < options.jobs:
                name = waiting.pop(0)
                path = Path(folder, name.replace("/", "-") + ".json")
                process = multiprocessing.get_context("fork").Process(
                    target=_run_case, args=(cases[name], options, path)
                )
                process.start()
                running[name] = process, path, time.monotonic() + options.patience
            time.sleep(0.1)
            for name, (process, path, deadline) in list(running.items()):
                is_late = time.monotonic() > deadline
                if process.is_alive() and not is_late:
                    continue
                process.kill()
                process.join()
                cause = f"no answer in {options.patience} s" if is_late else f"exit status {process.exitcode}"
                rows[name] = json.loads(path.read_text()) if path.exists() else {"error": cause}
                saved.write_text(json.dumps(rows))
                del running[name]
