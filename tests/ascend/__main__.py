"""Take the kernels that a suite has kept to HIVM, through Tilewright and through Triton-Ascend, and compare the two.

    python -m tests.ascend DIR --theirs FOLDER

DIR is the --out of `python -m tests.suites ... --keep-kernels`. FOLDER holds triton-ascend 3.2.0 and pybind11, as
`pip install --no-deps --target FOLDER` leaves them. Both sides' Linalg goes to one bishengir-compile, with the same
flags. Results are appended to DIR as they come, and a later run does only what is missing or has failed on our side.
"""

import argparse
import collections
import contextlib
import json
import os
import re
import resource
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import unittest.mock
import warnings
from pathlib import Path

import tilewright
from tilewright.compat import _ascend
from tilewright.runtime import _npu

FLAGS = ("--enable-hfusion-compile=true", "--enable-triton-kernel-compile=true", "--enable-auto-multi-buffer=true")
FLAGS += ("--enable-auto-bind-sub-block=true", "--target=Ascend910B4")


def clock():
    """Processor seconds, with those of finished children, which other work on the machine hardly changes."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def to_hivm(linalg, flags):
    with tempfile.TemporaryDirectory() as folder:
        command = [_npu.compiler(), linalg, *flags, f"--save-temps={folder}", "-o", f"{folder}/kernel"]
        start = clock()
        try:
            log = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120).stderr
        except subprocess.TimeoutExpired:
            log = "error: no result in 120 s"
        if Path(folder, "module.hivm.opt.mlir").exists():
            return {"vendor_seconds": clock() - start}
    complaints = [text for text in re.findall(r"(?:error|LLVM ERROR): (.*)", log) if "Failed to run" not in text]
    return {"error": (complaints or ["the vendor's compiler crashed"])[-1][:300]}


class Theirs:
    def __init__(self, folder):
        self.folder, self.worker = folder, None

    def __call__(self, kernel, linalg):
        if not self.worker:
            self.worker = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("their_worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env=os.environ | {"PYTHONPATH": str(self.folder)},
            )
        print(json.dumps([str(kernel), str(linalg)]), file=self.worker.stdin, flush=True)
        for line in self.worker.stdout:
            if line.startswith("answer "):
                result = json.loads(line.removeprefix("answer "))
                return result if "error" in result else result | to_hivm(linalg, FLAGS)
        self.worker = None
        return {"error": "Triton-Ascend crashed"}


def ours(kernel, linalg):
    from tilewright.compiler import ASTSource, GPUTarget, compile

    try:
        kept = runpy.run_path(str(kernel))
        source = ASTSource(kept["KERNEL"], kept["SIGNATURE"], kept["CONSTANTS"])
        start = clock()
        with without_vendor() as estimates:
            text = compile(source, GPUTarget("npu", "a2", 0)).asm["linalg"]
    except Exception as error:
        return {"error": (getattr(error, "error_message", None) or repr(error))[:300]}
    result = {"seconds": clock() - start, "is_warned": bool(estimates)}
    linalg.write_text(text)
    return result | to_hivm(linalg, text.partition("\n")[0].split()[2:])


@contextlib.contextmanager
def without_vendor():
    """So that its time is measured apart. Gives the warnings of our own estimate."""
    with (
        unittest.mock.patch.dict(os.environ, TILEWRIGHT_ASCEND_COMPILER="0"),
        warnings.catch_warnings(record=True) as found,
    ):
        warnings.simplefilter("always")
        yield found


def measure(side, kernels, path, redoes_failures):
    results = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}
    path.with_suffix("").mkdir(exist_ok=True)
    with path.open("a") as file:
        for kernel in kernels:
            if kernel.stem not in results or (redoes_failures and "error" in results[kernel.stem]):
                results[kernel.stem] = side(kernel, path.with_suffix("") / f"{kernel.stem}.mlir")
                print(json.dumps([kernel.stem, results[kernel.stem]]), file=file, flush=True)
    return {kernel.stem: results[kernel.stem] for kernel in kernels}


def summarise(mine, theirs):
    reached = [{name for name, result in side.items() if "error" not in result} for side in (mine, theirs)]
    both, missed = reached[0] & reached[1], sorted(reached[1] - reached[0])
    causes = collections.defaultdict(list)
    for name in missed:
        causes[re.sub(r"\d+", "#", mine[name]["error"])[:110]].append(name)
    for cause, names in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"{len(names):4} {cause}: {', '.join(names[:4])}")
    print(f"Of {len(mine)} kernels, Triton-Ascend takes {len(reached[1])} to HIVM and Tilewright {len(reached[0])}.")
    print(f"Tilewright takes {len(both)} of Triton-Ascend's {len(reached[1])} ({len(both) / len(reached[1]):.1%}).")
    for title, side in (("Tilewright", mine), ("Triton-Ascend", theirs)):
        front, back = ([side[name][part] * 1e3 for name in both] for part in ("seconds", "vendor_seconds"))
        print(
            f"{title}: median {statistics.median(front):.1f} ms to Linalg (mean {statistics.mean(front):.1f}), "
            f"and {statistics.median(back):.0f} ms more to HIVM (mean {statistics.mean(back):.0f})"
        )
    overflows = [result["is_warned"] for result in mine.values() if "overflow," in result.get("error", "")]
    alarms = sum(mine[name]["is_warned"] for name in reached[0])
    print(f"The estimate warns of {sum(overflows)} of {len(overflows)} overflows, and of {alarms} kernels that fit.")
    return len(both) >= 0.95 * len(reached[1])


def main():
    parser = argparse.ArgumentParser("python -m tests.ascend", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--theirs", type=Path, required=True)
    parser.add_argument("--every", type=int, default=1, help="keep one kernel in this many")
    options = parser.parse_args()
    kernels = sorted((options.folder / "kernels").glob("*.py"))[:: options.every]
    if not kernels or not _npu.compiler():
        parser.error("bishengir-compile is missing" if kernels else f"{options.folder} has no kernels")
    tilewright.install("cpu")
    _ascend.choose("cpu")  # as the tests do, by asking for an NPU
    mine = measure(ours, kernels, options.folder / "our-linalg.jsonl", redoes_failures=True)
    theirs = measure(Theirs(options.theirs.resolve()), kernels, options.folder / "their-linalg.jsonl", False)
    return 0 if summarise(mine, theirs) else 1


sys.exit(main())
