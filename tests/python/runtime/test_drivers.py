"""What a launch asks of the CUDA driver: contexts, the order of streams, and code that an old driver can load."""

import glob
import os
import subprocess
import sys
import textwrap

import pytest

ARRAYS = """
from tilewright.runtime import driver
driver.set_active_to_gpu()

@tw.jit
def copy(x, y):
    tl.store(y, tl.load(x))

@tw.jit
def accumulate(x, y):
    tl.atomic_add(y + tl.arange(0, 512), tl.load(x + tl.arange(0, 512)), sem="relaxed")

def on(stream, **more):
    interface = {"data": (1 << 20, False), "typestr": "<f4", "shape": (512,), "stream": stream, "version": 3, **more}
    return type("Queued", (), {"__cuda_array_interface__": interface})()
"""


@pytest.fixture(scope="module")
def talking_driver(build_driver, missing_tool):
    if "TILEWRIGHT_CUDA_DRIVER" not in os.environ:
        (pytest.skip if os.path.exists("/dev/nvidiactl") else missing_tool)("needs the emulator")
    return build_driver("talking_driver")


@pytest.fixture
def ask(talking_driver, run_python, cache):
    """What the driver and the program print, from the first load on unless `whole`."""

    def run(program, whole=False, **variables):
        settings = {"TILEWRIGHT_CUDA_DRIVER": talking_driver, "TILEWRIGHT_CUDA_ARCH": None, "PYTHONUNBUFFERED": 1}
        lines = run_python(ARRAYS + textwrap.dedent(program), **settings | variables).splitlines()
        return lines if whole else [line for line in lines if not line.startswith("make a context")]

    return run


def test_a_launch_is_ordered_with_every_stream_that_an_array_names(ask):
    program = """
        copy[(1,)](on(7), on(7))
        copy[(1,)](on(7), on(9))
        copy[(1,)](on(9), on(9), stream=3)
        copy[(1,)](on(1), on(None), stream=0)
        tw._core.set_stream_getter(lambda device: 20)
        copy[(1,)](on(None), on(7))
    """
    assert ask(program) == [
        *("load PTX", "launch on 7"),
        *("7 waits for 9", "launch on 7", "9 waits for 7"),
        *("3 waits for 9", "launch on 3", "9 waits for 3"),
        "launch on 0",
        *("7 waits for 20", "launch on 7", "20 waits for 7"),
    ]


def test_a_masked_array_is_refused(ask):
    program = """
        try:
            copy[(1,)](on(7, mask=on(7)), on(7))
        except TypeError as error:
            print(error)
    """
    assert ask(program)[0].startswith("argument 'x' of copy(): the array has a mask")


def test_questions_make_no_context(ask):
    program = """
        print(driver.active.get_current_target().arch, driver.active.get_current_device())
        driver.active.utils.get_device_properties(0)
        fill[(1,)](on(7), 1)
    """
    assert ask(program, whole=True)[:2] == ["90 0", "make a context on 0"]


def test_a_kernel_is_loaded_again_after_a_reset(ask):
    program = """
        import ctypes, os
        copy[(1,)](on(7), on(7))
        copy[(1,)](on(7), on(7))
        ctypes.CDLL(os.environ["TILEWRIGHT_CUDA_DRIVER"]).cuDevicePrimaryCtxReset_v2(0)
        copy[(1,)](on(7), on(7))
    """
    assert ask(program) == ["load PTX", "launch on 7", "launch on 7", "load PTX", "launch on 7"]


def test_code_for_hopper_alone_cannot_be_forced_on_a_later_gpu(ask):
    program = """
        try:
            copy[(1,)](on(7), on(7))
        except tw.errors.ArgumentError as error:
            print(error)
    """
    (message,) = ask(program, TILEWRIGHT_CUDA_ARCH=90, TILEWRIGHT_EMULATOR_ARCHITECTURE=120)
    assert message == "TILEWRIGHT_CUDA_ARCH is 90, whose code runs on no other GPU, and this one is sm_120"


@pytest.mark.parametrize("architecture", [89, 90])
def test_the_first_driver_of_cuda_12_loads_an_ordinary_kernel(ask, architecture):
    settings = {"DRIVER_VERSION": 12000, "TILEWRIGHT_EMULATOR_ARCHITECTURE": architecture}
    assert ask("copy[(1,)](on(7), on(7))", **settings) == ["load PTX", "launch on 7"]


def write_ptxas(path, release):
    """One that makes what talking_driver.c takes for a cubin of CUDA 12 or 13."""
    path.parent.mkdir(parents=True)
    path.write_text(f'#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\n(printf cubin{release % 10}; cat "$3") >"$2"\n')
    path.chmod(0o700)


@pytest.mark.parametrize("packaged", [12, 13])
def test_ptx_that_the_driver_cannot_read_goes_through_a_ptxas_whose_cubin_it_takes(ask, tmp_path, packaged):
    write_ptxas(tmp_path / "bin/ptxas", 13)
    write_ptxas(tmp_path / "torch/bin/ptxas", packaged)  # the program's own folder is first in sys.path
    program = """
        try:
            accumulate[(1,)](on(7), on(7))
        except tw.errors.ToolchainError as error:
            print(error)
    """
    settings = {"DRIVER_VERSION": 12000, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    lines = ask(program, **settings)
    if packaged == 12:
        assert lines[-2:] == ["load a cubin", "launch on 7"]
    else:
        assert "'accumulate' needs CUDA 12.1 and the driver has 12.0. Update the driver" in lines[0]


def test_the_nvrtc_of_pip_needs_neither_a_toolkit_nor_torch(talking_driver, tmp_path):
    loader = "/lib64/ld-linux-x86-64.so.2"
    if not os.path.exists(loader) or not any(glob.glob(f"{folder}/nvidia/*/lib/libnvrtc.so.*") for folder in sys.path):
        pytest.skip("needs nvidia-cuda-nvrtc, on x86-64")
    (tmp_path / "main.py").write_text(
        "import numpy as np, tilewright as tw, tilewright.language as tl\n"
        "@tw.jit\n"
        "def gamma(x):\n"
        "    tl.store(x, tl.extra.libdevice.tgamma(tl.load(x)))\n"
        "gamma[(1,)](x := np.float32([5]))\n"
        "print(x[0])\n"
    )
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "LD_LIBRARY_PATH": "", "TILEWRIGHT_TEST_HOST_AS_CUDA": "1"}
    settings |= {"CUDA_HOME": str(tmp_path), "TILEWRIGHT_CACHE_DIR": str(tmp_path / "cache")}
    command = [loader, "--inhibit-cache", os.path.realpath(sys.executable), tmp_path / "main.py"]  # hides any toolkit
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert result.stdout == "24.0\n", result.stderr
