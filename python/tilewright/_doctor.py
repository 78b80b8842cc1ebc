"""`tilewright doctor`: try each thing that Tilewright can use, and say what to do about any that is missing."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tilewright
import tilewright.language as tl
from tilewright import _cache_folder, _core, _switch
from tilewright.errors import InternalError, TilewrightError
from tilewright.language.extra import libdevice
from tilewright.runtime import _gpu, _npu

OK, ABSENT, BROKEN = "ok", "absent", "broken"


class Finding(NamedTuple):
    state: str
    text: str
    advice: str = ""


def _first_line(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    return (result.stdout or result.stderr).partition("\n")[0]


def _trial(out: Any, WITH_LIBRARY: tl.constexpr) -> None:
    total = tl.sum(tl.arange(0, 16)).to(tl.float32)
    if WITH_LIBRARY:
        total *= libdevice.tgamma(total / 60)
    tl.store(out, (total + 0.5).to(tl.int32))


def _run_trial(device: int | None, with_library: bool = False) -> None:
    """Compile and run a kernel on a GPU, or with None on the CPU."""
    kernel, out = tilewright.jit(_trial), np.zeros(1, np.int32)
    if device is None:
        kernel[(1,)](out, with_library)
    else:
        _core.set_gpu(device)
        stream = _gpu.Stream(device)
        with stream.allocate(out.nbytes) as address:
            on_device = SimpleNamespace(data_ptr=lambda: address, dtype=out.dtype, device=f"cuda:{device}")
            kernel[(1,)](on_device, with_library)
            stream.copy(out.ctypes.data, address, out.nbytes)
    if out[0] != 120:
        raise InternalError(f"a trial kernel gave {out[0]} for 120")


def _compiler() -> Iterator[Finding]:
    try:
        command = [os.fsdecode(word) for word in _core.c_compiler()]
        yield Finding(OK, f"{shlex.join(command)}: {_first_line(*command, '--version')}")
    except TilewrightError as error:
        yield Finding(BROKEN, str(error), "On Debian or Ubuntu: apt install gcc")


def _cpu() -> Iterator[Finding]:
    instruction_set, threads = _core.describe_cpu()
    _run_trial(None)
    yield Finding(OK, f"{instruction_set}, {threads} thread{'s' * (threads != 1)}; a trial kernel ran")


def _gpus() -> Iterator[Finding]:
    try:
        count = _core.gpu_count()
    except TilewrightError as error:
        has_hardware = os.path.exists("/proc/driver/nvidia") or _gpu.is_substitute()
        advice = "Install NVIDIA's driver (no toolkit is needed), and check CUDA_VISIBLE_DEVICES"
        yield Finding(BROKEN if has_hardware else ABSENT, str(error), f"Only for GPUs. {advice}")
        return
    major, minor = divmod(_core.driver_version() // 10, 100)
    yield Finding(OK if count else ABSENT, f"a driver for CUDA {major}.{minor}, with {count} GPU{'s' * (count != 1)}")
    usable = None
    for device in range(count):
        properties = _core.describe_gpu(device)
        name = f"{device}: {properties['name']}, sm_{properties['arch']}"
        try:
            _run_trial(device)
            usable = device
            yield Finding(OK, f"{name}; a trial kernel ran")
        except TilewrightError as error:
            yield Finding(BROKEN, f"{name}: {error}", "Hide this GPU with CUDA_VISIBLE_DEVICES, or update the driver")
    if usable is not None:
        try:
            _run_trial(usable, with_library=True)
            yield Finding(OK, "NVRTC, for the rarer functions of libdevice")
        except TilewrightError as error:
            advice = f"Only for the rarer functions of libdevice. pip install nvidia-cuda-nvrtc-cu{major}"
            yield Finding(ABSENT, str(error), advice.removesuffix(f"-cu{major}") if major > 12 else advice)


def _mpi() -> Iterator[Finding]:
    if not (launcher := shutil.which("mpirun")):
        yield Finding(ABSENT, "no mpirun on the PATH", "Only for ranks on several nodes. Install Open MPI or MPICH")
        return
    version = _first_line(launcher, "--version")
    try:
        _core.try_mpi("Open MPI" in version)
        yield Finding(OK, f"{launcher}: {version}; its library loads")
    except TilewrightError as error:
        yield Finding(ABSENT, str(error), "Only for ranks on several nodes. Name it in TILEWRIGHT_MPI_LIBRARY")


def _ascend() -> Iterator[Finding]:
    if compiler := _npu.compiler():
        from tilewright.compiler import ASTSource, GPUTarget, compile

        compile(ASTSource(tilewright.jit(_trial), {"out": "*i32"}, {"WITH_LIBRARY": False}), GPUTarget("npu", "a2", 0))
        yield Finding(OK, f"{compiler}; a trial kernel reached HIVM")
    else:
        advice = 'Only to check kernels for an NPU. pip install "tilewright[ascend]"'
        yield Finding(ABSENT, "no bishengir-compile, so buffers are only estimated", advice)
    warning = "Tilewright's launch for an NPU has never run on one"
    if not _npu.is_enabled():
        yield Finding(
            ABSENT, f"{warning}, and is off", "With the CANN toolkit and torch_npu, TILEWRIGHT_NPU=1 tries it"
        )
    elif not (shutil.which("hivmc") or shutil.which("hivmc-a5")):
        yield Finding(BROKEN, f"no hivmc on the PATH. {warning}", "Set up the CANN toolkit, or unset TILEWRIGHT_NPU")
    else:
        yield Finding(OK, f"the runtime loads, for an {_core.npu_part()}. {warning}: check its results")


def _torch() -> Iterator[Finding]:
    try:
        yield Finding(OK, importlib.metadata.version("torch"))
    except importlib.metadata.PackageNotFoundError:
        yield Finding(ABSENT, "not installed", "Only for programs that import it; NumPy's arrays work without it")


def _triton() -> Iterator[Finding]:
    files, found = _switch.switch_files(), _switch.triton_in_new_process()
    if found.startswith("tilewright."):
        yield Finding(OK, f"`import triton` gives Tilewright, by {files[0] if files else '`tilewright run`'}")
        return
    text = f"`import triton` gives {os.path.dirname(found) or 'nothing'}"
    if not files:
        yield Finding(ABSENT, text, "For Tilewright, use `tilewright run`, or `tilewright enable` for every process")
    elif "TILEWRIGHT_ENABLE" in os.environ:
        yield Finding(ABSENT, text, "Tilewright is enabled, but TILEWRIGHT_ENABLE turns that off")
    else:
        yield Finding(BROKEN, f"{text}, in spite of {files[0]}", "Tilewright has moved: run `tilewright enable` again")


def _cache() -> Iterator[Finding]:
    name, contents = "doctor", os.urandom(8)
    _core.cache_write(name, contents)
    if _core.cache_read(name) == contents:
        yield Finding(OK, _cache_folder.describe())
    else:
        advice = "Kernels will compile in every process. Check TILEWRIGHT_CACHE_DIR and TILEWRIGHT_CACHE_MEGABYTES"
        yield Finding(
            ABSENT, f"nothing can be kept in {_core.cache_folder() or 'a folder, since HOME is not set'}", advice
        )


_EXAMINATIONS = {
    "compiler": _compiler,
    "CPU": _cpu,
    "CUDA": _gpus,
    "Ascend": _ascend,
    "MPI": _mpi,
    "PyTorch": _torch,
    "Triton": _triton,
    "cache": _cache,
}


def _findings(examine: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from examine()
    except (TilewrightError, OSError, subprocess.TimeoutExpired) as error:
        yield Finding(BROKEN, str(error))


def report() -> bool:
    """Print what was found. False if something is broken; what is merely absent is optional."""
    print(f"tilewright {tilewright.__version__}, Python {platform.python_version()}, {platform.machine()}")
    is_healthy = True
    for subject, examine in _EXAMINATIONS.items():
        for state, text, advice in _findings(examine):
            lines = [*text.splitlines(), advice] if advice else text.splitlines()
            print(f"{subject:9} {state:7} " + ("\n" + " " * 18).join(lines), flush=True)
            is_healthy &= state != BROKEN
    settings = [f"{name}={shlex.quote(value)}" for name, value in os.environ.items() if name.startswith("TILEWRIGHT_")]
    if settings:
        print(f"{'settings':17} " + ("\n" + " " * 18).join(sorted(settings)))
    return is_healthy
