"""Run another project's tests, from a checkout of it, under Tilewright or under Triton.

    python -m tests.suites fla PATH --every 5 --one-config 0 --device cuda --seconds 300 --out DIR
    python -m tests.suites fla PATH --every 5 --one-config 0 --device cuda --out DIR --compiler triton --failures

Each result is appended to DIR/COMPILER.jsonl as it comes. A later run with the same DIR runs only the tests that have
not passed or been skipped, starting with those that have no result. The exit status is 0 if every chosen test has a
result and none fails, other than those that fail under Triton too.
"""

import argparse
import glob
import importlib
import os
import sys
import time
from pathlib import Path

from .catalogue import SUITES
from .pool import Pool
from .results import Results, summarise

ROOT = Path(__file__).resolve().parents[2]


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.suites", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("suite", choices=SUITES)
    add("checkout", type=Path)
    add("paths", nargs="*", help="files or folders of the checkout, in place of the suite's usual ones")
    add("--out", type=Path, required=True, help="the folder for results and logs")
    add("--device", choices=("cpu", "cuda", "emulator"), default="cpu")
    add("--compiler", choices=("tilewright", "triton"), default="tilewright")
    add("--failures", action="store_true", help="only the tests that have failed under Tilewright")
    add("--every", type=positive, default=1, help="keep a fixed sample of one test in this many")
    add("--phase", type=int, default=0, help="which of those samples, from 0")
    add("-k", dest="keyword", default="", help="pytest's -k")
    add("--one-config", type=int, metavar="SEED", help="launch with one seeded configuration in place of autotuning")
    add("--largest", type=positive, metavar="ELEMENTS", help="skip a test that makes a larger tensor")
    add("--shrink", type=positive, metavar="SIZE", help="halve the integers in a script's main() down to this")
    add("--keep-kernels", action="store_true", help="write each kernel that is launched to DIR/kernels")
    add("--count-launches", action="store_true", help="say how many of the tests that pass launch a kernel")
    add("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="worker processes")
    add("--timeout", type=positive, default=120, help="seconds for one test")
    add("--seconds", type=positive, default=sys.maxsize, help="seconds for the whole run")
    options = parser.parse_intermixed_args()
    options.checkout, options.out = options.checkout.resolve(), options.out.resolve()
    if not 0 <= options.phase < options.every:
        parser.error("--phase must be at least 0 and less than --every")
    if options.device == "emulator" and options.compiler == "triton":
        parser.error("only Tilewright runs on the emulator")
    patterns, options.paths = options.paths or SUITES[options.suite].paths, []
    for pattern in patterns:
        found = sorted(glob.glob(pattern, root_dir=options.checkout))
        options.paths += found or parser.error(f"{options.checkout} has no {pattern}")
    return options


def emulate_a_gpu():
    """Tensors are the CPU's, and kernels are an H100's, run by the PTX emulator."""
    os.environ.setdefault("TILEWRIGHT_CUDA_DRIVER", str(next(ROOT.glob("build*/tests/emulator/lib*.so"))))
    os.environ["TILEWRIGHT_TEST_HOST_AS_CUDA"] = "1"
    tilewright = importlib.import_module("tilewright")
    tilewright.install("cpu")
    tilewright.runtime.driver.set_active_to_gpu()
    importlib.import_module("torch").cuda.get_device_capability = lambda device=None: (9, 0)
    sys.modules["tilewright.compat._torch.device_module"]._CAPABILITY = (9, 0)


def prepare(suite, options):
    """Set up what the workers inherit. Nothing here may start CUDA, which does not survive a fork."""
    inherited = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    folders = [str(options.checkout / folder) for folder in suite.import_folders]
    sys.path[:1] = folders  # in place of this repository, whose `tests` would hide the checkout's
    os.environ.update(
        PYTHONPATH=os.pathsep.join(folders + inherited),
        OMP_NUM_THREADS="1",
        TORCHINDUCTOR_COMPILE_THREADS="1",
        PYTORCH_NVML_BASED_CUDA_CHECK="1",
        TILEWRIGHT_ENABLE="0",  # or `--compiler triton` might not get Triton
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        **suite.environment,
    )
    for name in [name for name in sys.modules if name.partition(".")[0] == "tests"]:
        del sys.modules[name]
    os.chdir(options.checkout)
    if options.device == "emulator":
        emulate_a_gpu()
    elif options.compiler == "tilewright":
        importlib.import_module("tilewright").install(options.device)
    for name in suite.preload:
        importlib.import_module(name)


def main():
    options = parse_arguments()
    deadline = time.monotonic() + options.seconds
    suite = SUITES[options.suite]
    options.out.mkdir(parents=True, exist_ok=True)
    ours, theirs = Results(options.out / "tilewright.jsonl"), Results(options.out / "triton.jsonl")
    results = ours if options.compiler == "tilewright" else theirs

    def choose(tests):
        return results.unfinished([test for test in tests if not options.failures or ours.has_failed(test)])

    prepare(suite, options)
    tests = Pool(suite, options, results, choose).run(deadline)
    return 0 if summarise(tests, ours, theirs) else 1


if __name__ == "__main__":
    sys.exit(main())
