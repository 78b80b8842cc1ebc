"""Fixtures that start ranks as processes, and one that makes the test's own process a world of one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright import dist

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[2] / "examples" / "distributed"


class Ranks:
    """Runs a program of `programs/`, or an example, on several ranks."""

    @staticmethod
    def path(program):
        return str(HERE / "programs" / program if (HERE / "programs" / program).exists() else EXAMPLES / program)

    @staticmethod
    def environment(**variables):
        folders = [str(EXAMPLES), *map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(":")))]
        defaults = {"PYTHONPATH": ":".join(folders), "TILEWRIGHT_WAIT_TIMEOUT": "60", "OMP_NUM_THREADS": "1"}
        return {**os.environ, **defaults, **{name: str(value) for name, value in variables.items()}}

    def spawn(self, command, **variables):
        environment = self.environment(**variables)
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def start(self, count, program, *arguments, device="cpu", **variables):
        launcher = [sys.executable, "-m", "tilewright", "run", "--device", device, "-n", str(count)]
        return self.spawn([*launcher, self.path(program), *arguments], **variables)

    @staticmethod
    def finish(process, seconds=120):
        """Its status and its output."""
        with process:
            try:
                output = process.communicate(timeout=seconds)[0]
            finally:
                process.terminate()
        return process.returncode, output

    def run(self, count, program, *arguments, **options):
        return self.finish(self.start(count, program, *arguments, **options))

    def check(self, count, program, *arguments, **options):
        status, output = self.run(count, program, *arguments, **options)
        assert status == 0 and "OK" in output, output


@pytest.fixture
def ranks():
    return Ranks()


@pytest.fixture
def build_library(tmp_path):
    """Call it with C source and the compiler's flags. It gives the path of a shared library."""

    def build(source, *flags):
        library = tmp_path / "library.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", *flags, "-o", library], input=source, text=True, check=True)
        return library

    return build


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_WAIT_TIMEOUT", "30")
    dist.init(rank=0, world_size=1, heap_size=4 << 20)
    yield
    dist.finalize()
