"""What the runtime's tests share: a cache of their own, and a way to run a program in a fresh process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """
import numpy as np
import tilewright as tw
import tilewright.language as tl

@tw.jit
def fill(out, VALUE: tl.constexpr):
    tl.store(out + tl.arange(0, 4), VALUE)

def filled(value):
    out = np.zeros(4, np.int32)
    fill[(1,)](out, value)
    return out.tolist()
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder, which does not exist yet."""
    folder = tmp_path / "a cache" / "of kernels"
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def start_python(tmp_path):
    """Starts PRELUDE and then `program` in a new process. A variable given as None is unset there."""

    def start(program, **variables):
        script = tmp_path / "program.py"
        text = PRELUDE + textwrap.dedent(program)
        if not script.exists() or script.read_text() != text:
            script.write_text(text)
        environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, script], env=environment, text=True, **pipes)

    return start


@pytest.fixture
def run_python(start_python):
    """As `start_python`, but waits for success and gives what was printed."""

    def run(program, **variables):
        process = start_python(program, **variables)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output.strip()

    return run


@pytest.fixture
def compiler_runs(tmp_path, monkeypatch):
    """Puts a script in front of the C compiler. Gives a function that counts its runs."""
    log, script = tmp_path / "runs", tmp_path / "counting cc"
    log.touch()
    script.write_text(f'#!/bin/sh\necho >> "{log}"\nexec cc "$@"\n')
    script.chmod(0o700)
    monkeypatch.setenv("TILEWRIGHT_CC", str(script))
    return lambda: len(log.read_text())


@pytest.fixture(scope="session")
def build_driver(tmp_path_factory):
    """Builds a C file of this folder into a driver. The emulator supplies the functions that it lacks."""

    def build(name):
        emulator = Path(os.environ["TILEWRIGHT_CUDA_DRIVER"]).resolve()
        source, library = Path(__file__).with_name(f"{name}.c"), tmp_path_factory.mktemp("driver") / f"{name}.so"
        linking = ["-Wl,--no-as-needed", emulator, f"-Wl,-rpath,{emulator.parent}"]
        subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, *linking, "-o", library], check=True)
        return library

    return build
