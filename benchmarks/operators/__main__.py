"""Time operators that were written for GPUs on the CPU, beside PyTorch, and check their results.

    python -m benchmarks.operators [--only TEXT,TEXT] [--threads N] [--compiled]

The cases of real libraries run if $PEERS names the folder that holds them. A time is the least of several calls, taken
in turn with PyTorch's: the processor's time on one thread, and the wall clock's on more. The exit status is 1 if a
result differs.
"""

import argparse
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import tilewright

GROUPS = ("elementwise", "layouts", "reductions", "norms", "products", "libraries")
TOLERANCE = 0.02  # of the error's norm to the result's


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="cases whose name holds one of these texts")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--calls", type=int, default=7)
    parser.add_argument("--compiled", action="store_true", help="time torch.compile's C++ back end too")
    return parser.parse_args()


def error_between(got: Any, expected: Any) -> float:
    if isinstance(got, tuple | list):
        return max(error_between(*pair) for pair in zip(got, expected, strict=True))
    difference = got.detach().double() - expected.detach().double()
    return float((difference.norm() / expected.detach().double().norm()).nan_to_num(1))


def least_seconds(sides: list[Callable[[], Any]], options: argparse.Namespace) -> list[float]:
    clock = time.thread_time if options.threads == 1 else time.perf_counter
    least = [float("inf")] * len(sides)
    for _ in range(options.calls):
        for index, side in enumerate(sides):
            start = clock()
            side()
            least[index] = min(least[index], clock() - start)
    return least


def main() -> int:
    options = parse_arguments()
    os.environ.update(OMP_NUM_THREADS=str(options.threads), TILEWRIGHT_NUM_THREADS=str(options.threads))
    tilewright.install("cpu")
    torch = importlib.import_module("torch")
    if options.compiled:
        importlib.import_module("torch._inductor.config").cpu_backend = "cpp"
    cases = {
        f"{group}/{name.removeprefix('case_')}": case
        for group in GROUPS[: None if os.environ.get("PEERS") else -1]
        for name, case in vars(importlib.import_module(f"{__package__}.{group}")).items()
        if name.startswith("case_")
    }
    rows, has_differed = [], False
    print(f"{'':40}{'ms':>9}{'PyTorch':>9}{'compiled':>10}"[: None if options.compiled else -10])
    for name in (name for name in cases if any(text in name for text in options.only.split(","))):
        torch.manual_seed(0)
        if options.compiled:
            torch.compiler.reset()  # cases share wrappers, which would reach the limit of recompilations
        ours, reference = cases[name]()
        sides = [ours, reference] + ([torch.compile(reference)] if options.compiled else [])
        got, expected, *_ = (side() for side in sides)
        error = error_between(got, expected)
        has_differed |= error > TOLERANCE
        mine, *others = least_seconds(sides, options)
        rows.append([other / mine for other in others])
        ratios = "".join(f"{ratio:8.2f}x" for ratio in rows[-1])
        print(f"{name:40}{1e3 * mine:9.2f}{ratios}" + f"  DIFFERS by {error:.2g}" * (error > TOLERANCE), flush=True)
    for label, summarise in (
        ("geometric mean", statistics.geometric_mean),
        ("median", statistics.median),
        ("worst", min),
    ):
        print(
            f"{f'{label} of {len(rows)}':49}" + "".join(f"{summarise(each):8.2f}x" for each in zip(*rows, strict=True))
        )
    return has_differed


if __name__ == "__main__":
    sys.exit(main())
