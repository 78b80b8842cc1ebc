"""The `target` fixture, which runs a test once on the CPU and once on CUDA.

    def test_double(target):
        x = target.array(np.arange(8, dtype=np.float32))
        double[(1,)](x, 8)
        assert target.numpy(x).tolist() == [0, 2, 4, 6, 8, 10, 12, 14]

CUDA means a real GPU, through torch, if there is one; else the PTX emulator, if it is built; else those tests are
skipped. Without a GPU, `ptxas` also assembles the PTX of each CUDA test for sm_80 and sm_90a. Mark a test
`@pytest.mark.targets("cpu")`, or pass `--target cpu`, to run on one back end only.

On the emulator a test can also see which instructions ran. On a GPU it checks the values alone:

    if executed := target.executed():
        assert executed["cp.async.bulk.tensor"] and not executed["ld.global"]

`@pytest.mark.architectures(80, 89, 90)` runs a CUDA test once with the code for each of those GPUs.
"""

import collections
import ctypes
import functools
import gc
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BACKENDS = ("cpu", "cuda")


@functools.cache
def find_ptxas():
    """From the CUDA toolkit, or else the copy that comes with Triton."""
    bundled = [os.path.join(folder, "triton/backends/nvidia/bin") for folder in sys.path]
    return shutil.which("ptxas") or shutil.which("ptxas", path=os.pathsep.join(["/usr/local/cuda/bin", *bundled]))


@functools.cache
def has_gpu():
    if "TILEWRIGHT_CUDA_DRIVER" in os.environ or not os.path.exists("/dev/nvidiactl"):
        return False
    try:
        import torch
    except ImportError:
        return False
    return torch.cuda.is_available()


def pytest_addoption(parser):
    parser.addoption("--target", choices=BACKENDS, help="run only this back end's half of each test")
    parser.addoption("--no-ptxas", action="store_true", help="do not assemble the PTX of emulated tests")


def pytest_configure(config):
    if "TILEWRIGHT_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="tilewright-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["TILEWRIGHT_CACHE_DIR"] = cache.name
    emulators = sorted(ROOT.glob("build*/tests/emulator/lib*.so"))
    if emulators and not has_gpu():
        os.environ.setdefault("TILEWRIGHT_CUDA_DRIVER", str(emulators[0]))


def pytest_generate_tests(metafunc):
    if "target" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("targets")
        chosen = metafunc.config.getoption("--target", None)
        names = [name for name in (marker.args if marker else BACKENDS) if chosen in (None, name)]
        if (architectures := metafunc.definition.get_closest_marker("architectures")) and "cuda" in names:
            names.remove("cuda")
            names += [f"sm_{number}" for number in architectures.args]
        metafunc.parametrize("target", names, indirect=True)


class Executed:
    """What the emulator has run, counted in threads: an instruction that one warp runs once counts 32."""

    def __init__(self, emulator):
        self.counts, self.stores = {}, []
        take_count = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint64)
        emulator.emulator_each_count(take_count(lambda name, count: self.counts.update({name.decode(): count})))
        emulator.emulator_each_store(ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self.stores.append))

    def matching(self, pattern):
        """The counts whose names start as `pattern` does and have its other words, in order."""
        gap = r"(?:[. ](?!warp\b)[^. ]+)*[. ]"  # bar.warp.sync is no kind of bar.sync
        expression = gap.join(map(re.escape, re.split("[. ]", pattern))) + "(?![^. ])"
        return {name: count for name, count in self.counts.items() if re.match(expression, name)}

    def __getitem__(self, pattern):
        return sum(self.matching(pattern).values())

    def bytes_by_width(self, pattern):
        """How many bytes these loads, stores or atomics moved, for each number of bytes that a thread moves at once."""
        moved = collections.Counter()
        for name, count in self.matching(pattern).items():
            vector, bits, packed = re.search(r"(?:\.v(\d))?\.[a-z]+(\d+)(?:x(2))?$", name).groups("1")
            width = int(vector) * int(bits) * int(packed) // 8
            moved[width] += width * count
        return moved

    def rows_in_order_of_storing(self, array):
        start = array.ctypes.data
        rows = [(address - start) // array.strides[0] for address in self.stores if 0 <= address - start < array.nbytes]
        return list(dict.fromkeys(rows))

    def __repr__(self):
        return f"Executed({dict(sorted(self.counts.items()))})"


class Target:
    """Where a test's kernels run. Here, arrays stay in host memory: so it is for the CPU and for the emulator."""

    def __init__(self, name, is_emulated=False):
        self.name = name
        self.is_cuda = name == "cuda"
        self.is_emulated = is_emulated

    @property
    def architecture(self):
        """The compute capability for which CUDA kernels are compiled."""
        from tilewright.runtime import driver

        return driver.active.get_current_target().arch

    def executed(self):
        """What has run since the test began or last asked; None except on the emulator."""
        if not self.is_emulated:
            return None
        emulator = ctypes.CDLL(os.environ["TILEWRIGHT_CUDA_DRIVER"])
        executed = Executed(emulator)
        emulator.emulator_reset_counts()
        return executed

    def array(self, values, dtype=None):
        """A contiguous copy of `values` that kernels on this target can use."""
        values = np.asarray(values, dtype)
        # Aligned as a GPU's allocations are, so that the same variants are chosen.
        room = np.empty(values.nbytes + 256, np.uint8)
        copy = np.ndarray(values.shape, values.dtype, room, -room.ctypes.data % 256)
        copy[...] = values
        return copy

    def zeros(self, shape, dtype=np.float32):
        return self.array(np.zeros(shape, dtype))

    def full(self, shape, value, dtype=np.float32):
        return self.array(np.full(shape, value, dtype))

    def numpy(self, array):
        """A NumPy copy of an array of this target, or of a slice of one."""
        return np.array(array)

    def run(self, kernel, grid, *arguments, **keywords):
        """Launch on copies of the NumPy arrays among `arguments`, and copy the results back into them."""
        copies = {id(a): self.array(a) for a in arguments if isinstance(a, np.ndarray)}
        compiled = kernel[grid](*(copies.get(id(a), a) for a in arguments), **keywords)
        for argument in arguments:
            if isinstance(argument, np.ndarray) and argument.flags.writeable:
                argument[...] = self.numpy(copies[id(argument)])
        return compiled


class GpuTarget(Target):
    """A real GPU. Arrays travel as bytes, since torch converts no NumPy array of bfloat16 or float8."""

    def array(self, values, dtype=None):
        import torch

        values = np.array(values, dtype, order="C")
        raw = torch.empty(values.nbytes, dtype=torch.uint8, device="cuda")
        raw.copy_(torch.from_numpy(values.reshape(-1).view(np.uint8)))
        return raw.view(getattr(torch, values.dtype.name)).reshape(values.shape)

    def numpy(self, array):
        import torch

        name = str(array.dtype).removeprefix("torch.")
        dtype = getattr(np, name, None) or getattr(pytest.importorskip("ml_dtypes"), name)
        flat = torch.empty(array.numel(), dtype=array.dtype).copy_(array.reshape(-1))
        return flat.view(torch.uint8).numpy().view(dtype).reshape(tuple(array.shape))


def assemble(kernels, folder):
    """Fail unless ptxas accepts each compiled kernel, on both generations of GPU."""
    for kernel in kernels:
        for architecture, name in ((80, "sm_80"), (90, "sm_90a")):
            ptx = kernel._ptx_for(architecture)
            if ptx is None:
                continue
            source = folder / f"{kernel.name}-{name}.ptx"
            source.write_text(ptx)
            # A unit that awaits linking cannot move registers between warps, which some kernels need.
            unit = ["--compile-only"] if ".extern .func" in ptx else []
            command = [find_ptxas(), "-O0", *unit, f"-arch={name}", source, "-o", os.devnull]
            result = subprocess.run(command, capture_output=True, text=True)
            assert result.returncode == 0, f"ptxas refused {source}:\n{result.stderr}"


@pytest.fixture
def ptxas(missing_tool):
    return find_ptxas() or missing_tool("there is no ptxas, so the PTX of emulated tests is not assembled")


def forget_kernels():
    """A kernel keeps its code for each device, whatever architecture is asked for later."""
    from tilewright.runtime import JITFunction

    for function in gc.get_objects():
        if issubclass(type(function), JITFunction):
            for specialiser in function._specialisers:
                specialiser.table.clear()
                specialiser.put_aside.clear()


def force_architecture(request, architecture):
    if has_gpu():
        import torch

        if torch.cuda.get_device_capability() < divmod(architecture, 10):
            pytest.skip(f"this GPU cannot run code for sm_{architecture}")
    request.getfixturevalue("monkeypatch").setenv("TILEWRIGHT_CUDA_ARCH", str(architecture))
    forget_kernels()
    request.addfinalizer(forget_kernels)


@pytest.fixture
def target(request, tmp_path, missing_tool):
    if request.param.startswith("sm_"):
        force_architecture(request, int(request.param.removeprefix("sm_")))
    if request.param == "cpu":
        from tilewright.runtime import driver

        driver.set_active_to_cpu()
        yield Target("cpu")
        driver.reset_active()
    elif has_gpu():
        yield GpuTarget("cuda")
    elif "TILEWRIGHT_CUDA_DRIVER" not in os.environ:
        missing_tool("there is no GPU, and the emulator is not built")
    else:
        from tilewright.runtime import _emulation

        with _emulation.host_as_cuda() as compiled:
            emulated = Target("cuda", is_emulated=True)
            emulated.executed()
            yield emulated
        if find_ptxas() and not request.config.getoption("--no-ptxas", False):
            assemble(compiled, tmp_path)
