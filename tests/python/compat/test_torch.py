"""PyTorch under `tilewright run`. Importing it is slow, so each file in programs/ is a whole suite in one process."""

import importlib.util
import os
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
PYTEST = ("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider")

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")


def test_a_program_written_for_cuda_on_the_cpu(run):
    assert " passed" in run(*PYTEST, PROGRAMS / "written_for_cuda.py", PROGRAMS / "uses_pytorch.py").stdout


@pytest.mark.skipif(not os.path.exists("/dev/nvidiactl"), reason="there is no GPU")
def test_pytorch_on_the_gpu(python):
    command = ("-m", "tilewright", "run", "--device", "cuda")
    assert " passed" in python(*command, *PYTEST, PROGRAMS / "uses_pytorch.py").stdout


def test_installing_after_importing_torch(python):
    program = """
        import torch, tilewright
        tilewright.install("cpu")
        x = torch.ones(2, device="cuda", requires_grad=True)
        x.sum().backward()
        torch.optim.SGD([x], lr=0.5).step()
        print(x.is_cuda, x.tolist())
    """
    assert python("main.py", files={"main.py": program}).stdout == "True [0.5, 0.5]\n"


def test_installing_again_before_importing_torch(run):
    program = "import tilewright; tilewright.install(); import torch; print(torch.ones(1).cuda().device)"
    assert run("-c", program).stdout == "cuda:0\n"


def test_the_cpu_may_claim_another_capability(run):
    program = "from torch import cuda; print(cuda.get_device_capability(), cuda.get_device_properties(0).major)"
    assert run("-c", program, TILEWRIGHT_CPU_CAPABILITY="9.0").stdout == "(9, 0) 9\n"
    assert "such as 9.0, not 'hopper'" in run("-c", program, TILEWRIGHT_CPU_CAPABILITY="hopper", status=1).stderr
