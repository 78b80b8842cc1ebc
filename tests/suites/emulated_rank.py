"""Run a program for Triton-distributed as a rank whose GPU is the emulator.

    python -m tests.suites.emulated_rank PROGRAM [ARGUMENT ...]

Kernels, the heap and the proxy are a GPU's. Tensors and streams stay the CPU's, which works because the emulator's
memory is the host's and its launches finish before they return.
"""

import importlib
import runpy
import sys

from .__main__ import emulate_a_gpu


def main():
    emulate_a_gpu()
    importlib.import_module("tilewright.compat._triton_dist._driver").is_on_gpu = lambda: False
    memory = importlib.import_module("tilewright.dist._memory")
    bytes_at = memory._bytes_at
    memory._find_device = lambda device, dtype: 0
    memory._bytes_at = lambda address, size, device, dtype: bytes_at(address, size, memory._arrays.CPU, dtype)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
