"""Runs a case under Tilewright and compares memory with the model's, in a process that may crash or hang."""

import contextlib
import dataclasses
import faulthandler
import math
import multiprocessing
import os
import re
import runpy
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

from .arrays import Array
from .model import evaluate
from .placement import GpuMemory, HostMemory
from .tensor import Unspecified

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ("cpu", "sm_80", "sm_89", "sm_90", "gpu", "gpu_sm_80", "ascend")
GPU_PROGRAMS = 4096
WORKER_CASES = 1000  # loaded kernels are never unloaded, so a worker grows by about a megabyte with each


@dataclasses.dataclass
class Settings:
    target: str
    replicas: int | None = None  # by default none, but on a GPU enough for GPU_PROGRAMS
    launches: int = 4  # of a replicated grid
    patience: float = 120  # the seconds after which a case has hung

    @property
    def is_gpu(self):
        return self.target.startswith("gpu")

    def replicas_of(self, case):
        return self.replicas or (-(-GPU_PROGRAMS // math.prod(case.grid)) if self.is_gpu else 1)


@dataclasses.dataclass
class Verdict:
    kind: str  # "passed", "skipped", or a name that stays the same while a failure is shrunk
    detail: str = ""
    programs: int = dataclasses.field(default=0, compare=False)  # in each launch

    @property
    def is_failure(self):
        return self.kind not in ("passed", "skipped")


@contextlib.contextmanager
def launcher(case, arrays, placed, target, memory, folder):
    """Gives a function that launches the case on the `placed` arrays."""
    starts = {name: placed[home][at - arrays[home].first :] for name, (home, at) in case.pointers.items()}
    arguments = {name: memory.argument(start) for name, start in starts.items()} | case.integers | case.options

    def launch(replicas=1, **changes):
        grid = (*case.grid[:2], case.grid[2] * replicas)
        os.environ["TILEWRIGHT_TEST_UNOPTIMISED"] = "0" if case.has_passes else "1"
        try:
            return kernel[grid](**arguments | changes, BARRIERS=case.uses_barriers(target))
        finally:
            del os.environ["TILEWRIGHT_TEST_UNOPTIMISED"]

    with tempfile.NamedTemporaryFile("w", suffix=".py", dir=folder) as file, memory.on_device():
        print(case.text(), file=file, flush=True)
        kernel = runpy.run_path(file.name)["kernel"]
        yield launch


def run(case, buffers, settings, memory, folder):
    from .replicas import Replicas, replicated

    arrays, target = {name: Array(case, name, buffer) for name, buffer in buffers.items()}, settings.target
    memory.reset()
    if settings.replicas_of(case) > 1:
        replicas = Replicas(arrays, settings.replicas_of(case), memory)
        placed = {name: copies.copies for name, copies in replicas.arrays.items()}
        with launcher(replicated(case, arrays), arrays, placed, target, memory, folder) as launch:
            compiled = replicas.run(launch, settings.launches)
        mismatches, count = [copies.mismatch() for copies in replicas.arrays.values()], replicas.count
    else:
        placed = {name: memory.place(array.initial, array.at_end) for name, array in arrays.items()}
        with launcher(case, arrays, placed, target, memory, folder) as launch:
            compiled = launch()
        mismatches, count = [array.mismatch(placed[name]) for name, array in arrays.items()], 1
    if target == "ascend" and not any(mismatches):
        mismatches = run_linalg(case, arrays, compiled, memory)
    if case.pointers and (compiled.metadata.target.backend == "cpu") != (target in ("cpu", "ascend")):
        return Verdict("ran on the wrong back end")
    if any(mismatches):
        return Verdict("wrong result", next(filter(None, mismatches)))
    verdict = assemble(compiled, target, folder) if target.startswith("sm_") else Verdict("passed")
    return dataclasses.replace(verdict, programs=count * math.prod(case.grid))


def run_linalg(case, arrays, compiled, memory):
    """Run the Linalg of the IR that the CPU has just run, through upstream MLIR, on fresh arrays."""
    from ..ascend import upstream

    command = [min(ROOT.glob("build*/twc")), "-", "--emit", "mlir", "--chip", "950"]
    made = subprocess.run(command, input=compiled.asm["ir"], capture_output=True, text=True)
    if "does not support fp64" in made.stderr:
        raise Unspecified("no Ascend chip has float64")
    if made.returncode:
        raise RuntimeError(made.stderr.partition("error: ")[2] or made.stderr)
    placed = {name: memory.place(array.initial, array.at_end) for name, array in arrays.items()}
    values = {name: placed[home][at - arrays[home].first :] for name, (home, at) in case.pointers.items()}
    values |= case.integers
    upstream.Program(made.stdout).launch(case.grid, upstream.arguments_of(compiled, values))
    return [array.mismatch(placed[name]) for name, array in arrays.items()]


def assemble(compiled, target, folder):
    """The emulator is lenient about operand types; ptxas, where FUZZ_PTXAS names it, is not."""
    if ptxas := os.environ.get("FUZZ_PTXAS"):
        source = Path(folder, "kernel.ptx")
        source.write_text(compiled.asm["ptx"])
        effort = "-O3" if ".maxnreg" in compiled.asm["ptx"] else "-O0"  # only then can registers run short
        command = [ptxas, effort, f"-arch={target.replace('90', '90a')}", source, "-o", os.devnull]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            return Verdict("refused by ptxas", result.stderr[:1000])
    return Verdict("passed")


def judge(case, settings, memory, folder):
    import tilewright

    try:
        buffers = evaluate(case)
    except Unspecified as reason:
        return Verdict("skipped", str(reason))
    except Exception as error:
        return Verdict("refused by the model", repr(error))
    try:
        return run(case, buffers, settings, memory, folder)
    except Unspecified as reason:
        return Verdict("skipped", str(reason))
    except tilewright.errors.OutOfResources:
        return Verdict("skipped", "the GPU has too few resources")
    except Exception as error:
        summary = getattr(error, "error_message", None) or str(error).partition("\n")[0]
        return Verdict(f"{type(error).__name__}: {re.sub(r'[^ ]*[0-9][^ ]*', '#', summary)[:120]}", str(error)[:2000])


def find_emulator():
    return min(ROOT.glob("build*/tests/emulator/lib*.so"), default=None)


def serve(connection, settings, folder):
    target = settings.target
    faulthandler.enable()  # so that a crash shows which call it was in
    os.environ.update(TILEWRIGHT_CACHE_DIR=folder, CUDA_CACHE_DISABLE="1")
    warnings.filterwarnings("ignore", ".* runs with num_stages")
    with contextlib.ExitStack() as stack:
        if target.startswith("sm_"):
            os.environ["TILEWRIGHT_CUDA_DRIVER"] = str(find_emulator())
            os.environ["TILEWRIGHT_EMULATOR_ARCHITECTURE"] = target.removeprefix("sm_")
            from tilewright.runtime import _emulation

            stack.enter_context(_emulation.host_as_cuda())
        elif target == "gpu_sm_80":
            os.environ["TILEWRIGHT_CUDA_ARCH"] = "80"
        memory = GpuMemory() if settings.is_gpu else HostMemory()
        while case := connection.recv():
            connection.send(judge(case, settings, memory, folder))


class Tester:
    """Keeps a worker for one target. A GPU's errors are sticky, so after one the worker is replaced."""

    def __init__(self, settings, deadline=math.inf):
        self.settings, self.deadline = settings, deadline
        self.worker, self.folder = None, tempfile.TemporaryDirectory(prefix="tilewright-fuzz-")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        self.folder.cleanup()

    def stop(self):
        if self.worker:
            self.worker.kill()
            self.worker.join()
            self.connection.close()
        self.worker = None

    def __call__(self, case):
        if not self.worker:
            context = multiprocessing.get_context("spawn")
            self.connection, theirs = context.Pipe()
            self.worker = context.Process(target=serve, args=(theirs, self.settings, self.folder.name), daemon=True)
            self.worker.start()
            theirs.close()
            self.cases = 0
        self.cases += 1
        left = max(self.deadline - time.monotonic(), 0)
        try:
            self.connection.send(case)
            if not self.connection.poll(min(self.settings.patience, left)):
                self.stop()
                return Verdict("hang") if self.settings.patience < left else Verdict("skipped", "time ran out")
            verdict = self.connection.recv()
        except (EOFError, ConnectionError):
            self.worker.join()
            verdict = Verdict("crash", f"exit code {self.worker.exitcode}")
        if verdict.kind == "crash" or self.cases == WORKER_CASES or (self.settings.is_gpu and "Error" in verdict.kind):
            self.stop()
        return verdict
