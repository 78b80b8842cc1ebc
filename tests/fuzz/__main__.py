"""A differential fuzzer: random kernels run under Tilewright and under a NumPy model of the language.

This is the long run: python -m tests.fuzz --target cpu --count 20000. See docs/testing.md.
"""

import argparse
import collections
import itertools
import math
import os
import statistics
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .case import Case
from .kernels import KINDS, generate
from .shrink import shrink
from .trial import GPU_PROGRAMS, TARGETS, Settings, Tester


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Compare random kernels with a model.")
    option = parser.add_argument
    option("files", nargs="*", type=Path, help="saved cases to run in place of new ones")
    option(
        "--target", choices=TARGETS, default="cpu", help="sm_80 to sm_90 are emulated; ascend is run by upstream MLIR"
    )
    option("--kind", choices=KINDS, help="write only this kind of kernel")
    option("--seed", type=int, default=0, help="of the first case")
    option("--count", type=int, default=1000)
    option("--jobs", type=int, default=1)
    option("--replicas", type=int, help=f"of the grid in a launch; by default 1, or {GPU_PROGRAMS} programs on a GPU")
    option("--launches", type=int, default=Settings.launches, help="of each replicated grid")
    option("--seconds", type=float, default=math.inf, help="end after this long")
    option("--patience", type=float, default=Settings.patience, metavar="SECONDS", help="until a case has hung")
    option("--shrink", type=float, default=0, metavar="SECONDS", help="to spend on each failure")
    option("--failures", type=int, default=100, help="stop after this many")
    option("--output", type=Path, default=Path("build/fuzz"), help="where failing cases are saved")
    return parser.parse_args()


def summarise(verdicts, settings, seconds):
    programs = [verdict.programs for verdict in verdicts if verdict.kind == "passed"]
    skipped = [verdict.detail for verdict in verdicts if verdict.kind == "skipped"]
    failed = [verdict.kind for verdict in verdicts if verdict.is_failure]
    for heading, reasons in (("skipped", skipped), ("failed", failed)):
        for reason, count in collections.Counter(reasons).most_common():
            print(f"{count:6} {heading}: {reason}")
    if programs:
        spread = f"least {min(programs)}, median {statistics.median_low(programs)}, most {max(programs)}"
        large = sum(count >= 1000 for count in programs)
        print(f"programs in a launch: {spread}; 1000 or more for {large} kernels")
    print(f"{settings.target}, {seconds:.0f} s: {len(programs)} agreed, {len(skipped)} skipped, {len(failed)} failed")


def main():
    arguments, start = parse_arguments(), time.monotonic()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    settings = Settings(arguments.target, arguments.replicas, arguments.launches, arguments.patience)
    pending = iter(arguments.files or range(arguments.seed, arguments.seed + arguments.count))
    deadline, verdicts, failures = start + arguments.seconds, [], []

    def should_go_on(_):
        return time.monotonic() < deadline and len(failures) < arguments.failures

    def work(_):
        with Tester(settings, deadline) as test:
            for item in itertools.takewhile(should_go_on, pending):
                case = Case.parse(item.read_text()) if arguments.files else generate(item, arguments.kind)
                verdict = test(case)
                verdicts.append(verdict)
                if verdict.is_failure:
                    case, verdict = shrink(case, verdict, test, arguments.shrink)
                    stem = "-".join(filter(None, (arguments.target, arguments.kind, str(item))))
                    path = arguments.output / (item.name if arguments.files else f"{stem}.txt")
                    report = f"{verdict.kind}\n{verdict.detail}\n"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(textwrap.indent(report, "# ") + case.text())
                    failures.append(path)
                    print(f"{path}: {report}", flush=True)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        list(pool.map(work, range(arguments.jobs)))
    summarise(verdicts, settings, time.monotonic() - start)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
