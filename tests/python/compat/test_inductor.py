"""`torch.compile` with Tilewright as its Triton. Each file in programs/ is a whole suite in one process."""

import importlib.util
import json
import os
from pathlib import Path

import pytest

from tilewright.compat._session import _torch_lacks_cuda

PROGRAMS = Path(__file__).with_name("programs")
PYTEST = ("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "--import-mode=prepend")
HAS_GPU = os.path.exists("/dev/nvidiactl")
IS_LONG = bool(os.environ.get("TILEWRIGHT_TEST_LONG"))

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")


@pytest.fixture
def run_on(python, tmp_path, request, missing_tool):
    """`tilewright run` on "cpu", on "cuda", or on the "absent" GPU of programs/absent_gpu.py."""

    def run(device, *words, workers=1):
        settings = {
            "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": str(workers),
        }
        if device == "cuda" and not HAS_GPU:
            pytest.skip("there is no GPU")
        if device == "absent":
            if _torch_lacks_cuda():
                pytest.skip("this PyTorch was built without CUDA")
            if "TILEWRIGHT_CUDA_DRIVER" not in os.environ:
                (pytest.skip if HAS_GPU else missing_tool)("needs the emulator")
            # The real assembler must accept each kernel, but the emulator's cubin is the PTX.
            script = tmp_path / "ptxas"
            real = request.getfixturevalue("ptxas")
            script.write_text(f'#!/bin/sh\n"{real}" "$@" || exit\nwhile [ "$1" != -o ]; do shift; done\ncp "$3" "$2"\n')
            script.chmod(0o700)
            settings |= {"TRITON_PTXAS_PATH": str(script), "TILEWRIGHT_TEST_HOST_AS_CUDA": "1"}
        return python("-m", "tilewright", "run", "--device", "cpu" if device == "cpu" else "cuda", *words, **settings)

    return run


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_program_that_compiles(run_on, device):
    result = run_on(device, *PYTEST, PROGRAMS / "compiles.py", "-s")
    assert " passed" in result.stdout and "Traceback" not in result.stderr


def test_cuda_graphs_autotuning_and_aot_packages(run_on):
    assert " passed" in run_on("cuda", *PYTEST, PROGRAMS / "compiles_for_speed.py").stdout


def test_kernels_for_cuda_with_no_gpu(run_on):
    assert " passed" in run_on("absent", *PYTEST, PROGRAMS / "compiles_for_cuda.py").stdout


@pytest.mark.parametrize("device", ["cpu", "absent", "cuda"])
def test_workers_compile_and_a_second_run_is_warm(run_on, device):
    if device == "cpu" and not IS_LONG:
        pytest.skip("scripts/test-torch runs this")

    def outcome(workers):
        return json.loads(run_on(device, PROGRAMS / "compiles_in_workers.py", device, workers=workers).stdout)

    assert outcome(workers=2) == {"built here": 0, "graphs from the cache": 0}
    if IS_LONG or device == "cuda":
        assert outcome(workers=1)["graphs from the cache"] == 1


TRIAL_LENGTHS = """
import torch
from torch._inductor.runtime.benchmarking import benchmarker

if hasattr(torch._inductor.config, "inductor_default_autotune_rep"):
    benchmarker.benchmark_cpu = lambda function, warmup, rep: print(warmup, rep)
    benchmarker.benchmark(lambda: None, device="cpu")
"""


@pytest.mark.parametrize(
    ("settings", "lengths"), [({}, "5 20"), ({"TORCHINDUCTOR_DEFAULT_AUTOTUNE_REP": "100"}, "5 100")]
)
def test_tuning_trials_on_the_cpu_are_short_unless_the_user_sets_them(run, settings, lengths):
    printed = run("trials.py", files={"trials.py": TRIAL_LENGTHS}, **settings).stdout.strip()
    if not printed:
        pytest.skip("this PyTorch has no setting for the length of a trial")
    assert printed == lengths
