"""Run the `sh` blocks of the manual, each in a scratch folder and a Python environment of its own.

A command runs unless a pattern below says why it cannot, so a new one is tested until someone excuses it.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

EXCUSES = {
    "it needs a GPU": r"\bncu\b|--against triton|--(device|target) (cuda|gpu)\b",
    "it needs a cluster": r"\bsrun\b|--host\b",
    "it needs another project's checkout": r"\b(CHECKOUT|FOLDER|DIR|PATH)\b(?!=)|Triton-distributed/",
    "it installs something": r"\bpip install\b|\bsudo\b",
    "it builds or tests the project, as CI itself does": (
        r"^(\w+=\S+ )*(scripts/|\.ci/|cmake|ninja|ctest|pytest|build/tests/|python -m tests\.|\. \.venv)"
        r"|^export PYTHONPATH"
    ),
    "it is a benchmark": r"\bbenchmarks\b",
}
# These import PyTorch or read a whole interpreter's symbols, which takes several seconds each.
LONG = r"\b(torchrun|gdb|perf)\b|examples/ascend/"
TOOLS = ("gdb", "mpirun", "perf")
# What a reader is promised to see.
SHOWN = {"perf report": r"% +script\.py:11\b", "gdb": r"Breakpoint 1.*script\.py:12"}

SCRIPT = """\
import numpy as np
import tilewright as tw
import tilewright.language as tl


@tw.jit
def settle(x, trips):
    i = tl.arange(0, 256)
    value = tl.load(x + i)
    for _ in range(trips):
        value = tl.sqrt(value + 2)
    tl.store(x + i, value)


def test_settles(trips=50):
    x = np.zeros(256, np.float32)
    settle[(1,)](x, trips)
    assert np.allclose(x, 2)


if __name__ == "__main__":
    test_settles(500_000)
"""
KERNEL = """\
tilewright 1
kernel @copy(%x: *f32, %out: *f32) {
  %value = load %x, true, f32 0
  store %out, true, %value
}
"""


def commands_of(block):
    """Without comments, and without the parts of a synopsis that are optional."""
    for line in block.replace("\\\n", " ").splitlines():
        command = re.sub(r"(^|\s)#.*| \[[^]]*\]", "", line).strip()
        command = re.sub(r" \.\.\.$", " script.py", command)
        is_excused = any(re.search(pattern, command) for pattern in EXCUSES.values())
        if command and not is_excused and (os.environ.get("TILEWRIGHT_TEST_LONG") or not re.search(LONG, command)):
            yield command


def runnable_blocks():
    for page in PAGES:
        for number, block in enumerate(re.findall(r"^```sh\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)):
            if commands := list(commands_of(block)):
                yield pytest.param(commands, id=f"{page.name}-{number}")


@pytest.fixture
def environment(tmp_path):
    """`tilewright enable` changes its Python, so that is a new one, which borrows the packages of this one."""
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    for command, module in {"tilewright": "tilewright", "torchrun": "torch.distributed.run"}.items():
        (home / "bin" / command).write_text(f'#!/bin/sh\nexec python -m {module} "$@"\n')
        (home / "bin" / command).chmod(0o755)
    (home / "bin/twc").symlink_to(ROOT / "build/twc")
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (packages / "borrowed.pth").write_text("\n".join([str(ROOT / "python"), *sys.path]))
    allowances = ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe")
    own = {"PATH": f"{home}/bin{os.pathsep}{os.environ['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return os.environ | own | dict.fromkeys(allowances, "1")


@pytest.fixture
def folder(tmp_path):
    """With the files that the manual speaks of."""
    folder = tmp_path / "work"
    for name in ("tests", "build"):
        (folder / name).mkdir(parents=True)
    for name, text in {"script.py": SCRIPT, "tests/test_script.py": SCRIPT, "kernel.tw": KERNEL}.items():
        (folder / name).write_text(text)
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "build/twc").symlink_to(ROOT / "build/twc")
    return folder


@pytest.mark.parametrize("commands", list(runnable_blocks()))
def test_commands(commands, environment, folder, missing_tool):
    for command in commands:
        if (tool := command.split()[0]) in TOOLS and not shutil.which(tool):
            missing_tool(f"{tool} is not installed")
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(
            ["bash", "-c", command], cwd=folder, env=environment, errors="replace", timeout=300, **streams
        )
        assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}"
        for words, shown in SHOWN.items():
            assert words not in command or re.search(shown, done.stdout), f"{command}\n{done.stdout[:3000]}"
