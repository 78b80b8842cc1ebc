"""`tilewright doctor`, `tilewright cache` and `tilewright run --dump`."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

SCRIPT = """\
import numpy as np
import tilewright as tw
import tilewright.language as tl

@tw.jit
def double(x):
    i = tl.arange(0, 64)
    tl.store(x + i, 2 * tl.load(x + i))

x = np.ones(64, np.float32)
double[(1,)](x)
source = tw.compiler.ASTSource(double, {"x": "*fp32"})
print(tw.compile(source, target=tw.compiler.GPUTarget("cuda", 86, 32)).asm["ptx"])
"""


def tilewright(*words, status=0, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(
        [sys.executable, "-m", "tilewright", *words], capture_output=True, text=True, env=environment
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout


@pytest.mark.targets("cuda")
def test_the_doctor_runs_a_kernel_on_each_target(target):
    report = tilewright("doctor")
    for line in (
        "compiler +ok",
        "CPU +ok .* a trial kernel ran",
        r"CUDA +ok +0: .* a trial kernel ran",
        "cache +ok",
        "MPI",
    ):
        assert re.search(f"^{line}", report, re.MULTILINE), report


def test_the_doctor_says_what_to_do(tmp_path):
    (tmp_path / "file").touch()
    missing = {"TILEWRIGHT_CUDA_DRIVER": tmp_path / "absent.so", "TILEWRIGHT_CACHE_DIR": tmp_path / "file" / "cache"}
    report = tilewright("doctor", status=1, PATH=tmp_path, CC="", TILEWRIGHT_CC="", **missing)
    for lines in (
        "compiler +broken +no C compiler.*\n +On Debian or Ubuntu: apt install gcc",
        "CPU +broken",
        "CUDA +broken .*\n +Only for GPUs. Install NVIDIA's driver",
        "MPI +absent .*\n +Only for ranks on several nodes",
        "cache +absent +nothing can be kept in .*\n +Kernels will compile in every process",
    ):
        assert re.search(f"^{lines}", report, re.MULTILINE), report


def test_the_cache_is_shown_and_cleared(tmp_path):
    settings = {"TILEWRIGHT_CACHE_DIR": tmp_path, "TILEWRIGHT_CACHE_MEGABYTES": 50}
    for name in ("a" * 64, "b" * 64 + ".part-abcdef", "notes.txt"):
        (tmp_path / name).write_bytes(bytes(2**20))
    assert tilewright("cache", **settings) == f"{tmp_path}: 2 entries, 2.0 MB of 50 MB\n"
    assert tilewright("cache", "--clear", **settings) == "removed 2 entries, 2.0 MB\n"
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert "0 entries" in tilewright("cache", TILEWRIGHT_CACHE_DIR=tmp_path / "absent")


def test_dumps_carry_the_lines_of_the_kernel(tmp_path):
    script, dumps = tmp_path / "a script.py", tmp_path / "the dumps"
    script.write_text(SCRIPT)
    ptx = tilewright("run", "--device", "cpu", "--dump", dumps, script)
    assert f'.file 1 "{script}"' in ptx and ".loc 1 8 " in ptx
    stages = {path.name.partition(".")[2]: path for path in dumps.iterdir()}
    assert set(stages) == {"ir", "optimised.ir", "plan", "c", "so"}
    assert re.search(r"view_store .* nest=1 at 8:", stages["plan"].read_text())
    assert f'#line 8 "{script}"' in stages["c"].read_text()
    if shutil.which("objdump"):  # which reads the table that gdb and perf do
        table = subprocess.run(["objdump", "--dwarf=decodedline", stages["so"]], capture_output=True, text=True)
        assert {"8"} <= set(re.findall(r"a script\.py +(\d+) +0x", table.stdout)) <= {"6", "7", "8"}


@pytest.mark.parametrize("words", ["doctor", "cache", "profile --device cpu -c pass"])
def test_a_reader_that_leaves_early_is_no_error(words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        result = subprocess.run(
            [sys.executable, "-m", "tilewright", *words.split()], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr) == (128 + signal.SIGPIPE, b"")
