"""Run a program with each launch done by upstream MLIR, so that its own checks judge the Linalg; then take its kernels
to HIVM.

    python -m tests.ascend.program --chip a2 --chip 950 examples/ascend/split_product.py
"""

import argparse
import runpy
import sys

import tilewright

from .upstream import running_linalg

parser = argparse.ArgumentParser(
    "python -m tests.ascend.program", None, __doc__, None, [], argparse.RawTextHelpFormatter
)
parser.add_argument("--chip", action="append", choices=("a2", "a3", "950"), help="all three by default")
parser.add_argument("command", nargs=argparse.REMAINDER, metavar="SCRIPT ...")
options = parser.parse_args()
if not options.command:
    parser.error("name a script")
tilewright.install("cpu")
sys.argv = options.command
for chip in options.chip or ("a2", "a3", "950"):
    with running_linalg(chip) as kernels:
        runpy.run_path(sys.argv[0], run_name="__main__")
    for kernel in kernels:
        kernel._for_ascend(chip).asm["hivm"]
        print(f"{chip}: {kernel.name} reached HIVM")
