"""Time real libraries' kernels under Triton and under Tilewright on one GPU, and compare their results.

    python -m benchmarks.libraries --peers FOLDER
    python -m benchmarks.libraries linear_attention --only gla,kda --sides tilewright
    python -m benchmarks.libraries patterns --small --device cpu       # only that they run

Autotuners get the same few configurations, and each compiler keeps its best for each kernel. A time is the least of
five calls, read from the CUDA profiler with the L2 cache flushed before each call. Processes compile side by side and
take turns to measure. That disturbs the host's clock too much for whole calls, so only --alone times those, as the
median of 100. A side that is not run is read from the output folder. The exit status is 1 if a case fails under
Tilewright, or if its results differ from Triton's.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import charts

from .groups import GROUPS, folder_of
from .summary import Rows, summarise

SIDES = ("tilewright", "triton")


def words(text: str) -> list[str]:
    return [word for word in text.split(",") if word]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "groups", nargs="*", default=list(GROUPS)[:-1], help=f"some of {', '.join(GROUPS)}; all but the last by default"
    )
    parser.add_argument("--peers", type=Path, help="the folder that holds the libraries; $PEERS by default")
    parser.add_argument("--only", type=words, default=[""], help="cases whose name holds one of these texts")
    parser.add_argument("--sides", type=words, help="the compilers to run; both on a GPU, and '' only reports")
    parser.add_argument("--configs", type=int, default=3, help="of each autotuner's list")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--small", action="store_true", help="use tiny inputs")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "results/libraries")
    parser.add_argument("--jobs", type=int, default=max(len(os.sched_getaffinity(0)) // 2 - 1, 1), help="for each side")
    parser.add_argument("--alone", action="store_true", help="run one process at a time, and time whole calls too")
    parser.add_argument("--patience", type=int, default=240, help="the seconds after which a case counts as hung")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    available = SIDES if options.device == "cuda" else SIDES[:1]
    options.sides = available if options.sides is None else options.sides
    options.jobs = 1 if options.alone else options.jobs
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(sorted(unknown))}")
    if unknown := set(options.sides) - set(available):
        parser.error(f"there is no side {', '.join(sorted(unknown))} on {options.device}")
    if min(options.configs, options.jobs) < 1:
        parser.error("--configs and --jobs must be at least 1")
    if (
        "triton" in options.sides
        and not options.side
        and importlib.util.find_spec("triton")
        and "tilewright.compat" in sys.modules
    ):
        parser.error("run this with plain Python: under `tilewright run` there is no upstream Triton to compare with")
    if options.peers:
        os.environ["PEERS"] = str(options.peers.resolve())
    try:
        for package in (package for group in options.groups for package in GROUPS[group] if options.sides):
            folder_of(package)
    except FileNotFoundError as error:
        parser.error(str(error))
    return options


def run_sides(options: argparse.Namespace) -> bool:
    runners = {"triton": [], "tilewright": ["-m", "tilewright", "run", "--device", options.device]}
    processes = []
    for side in options.sides:
        command = [sys.executable, *runners[side], "-m", __package__, *sys.argv[1:], "--side", side]
        processes.append(subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))
        if options.alone:
            processes[-1].wait()
    statuses = [process.wait() for process in processes]
    return not any(statuses)


def read_rows(side: str, options: argparse.Namespace) -> Rows:
    path = options.output / f"{side}.json"
    return {
        name: row
        for name, row in (json.loads(path.read_text()) if path.exists() else {}).items()
        if name.partition("/")[0] in options.groups and any(text in name for text in options.only)
    }


def main() -> int:
    options = parse_arguments()
    if options.side:
        from .side import run_side

        run_side(options)
        return 0
    options.output.mkdir(parents=True, exist_ok=True)
    if not run_sides(options):
        return 1
    ours, triton = (read_rows(side, options) for side in SIDES)
    summary = summarise(ours, triton)
    text = "\n".join(summary.lines)
    (options.output / "report.txt").write_text(text + "\n")
    print(text)
    if summary.times and importlib.util.find_spec("matplotlib"):
        machine = ours[next(iter(summary.times))[0]]["machine"]
        groups = {group: list(summary.ratios(group).values()) for group in summary.groups()}
        title = f"Tilewright beside Triton on {machine}: each kernel, and the geometric mean"
        charts.strips(groups, title, options.output / "chart.svg")
    elif summary.times:
        print("There is no chart, since matplotlib is not installed.")
    return 1 if summary.failed or summary.different or not ours else 0


if __name__ == "__main__":
    sys.exit(main())
