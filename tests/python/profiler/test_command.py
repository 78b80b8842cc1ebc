"""`tilewright profile`, as a user runs it."""

import importlib.util
import itertools
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import tilewright

KERNELS = """\
import sys
import numpy as np
import triton
import triton.language as tl

@triton.jit
def gather(out, x, step, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(out + i) + tl.load(x + i * step))

@triton.jit
def square(out, x):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + at)))

configs = [triton.Config({"BLOCK": 512}), triton.Config({"BLOCK": 1024})]
tuned = triton.autotune(configs, [], reset_to_zero=["out"])(gather)
"""
ARRAYS = "out, x = np.zeros(2048, np.float32), np.ones(8192, np.float32)\n"
EMULATED = "from tilewright.runtime import _emulation\nemulation = _emulation.host_as_cuda()\nemulation.__enter__()\n"
TENSORS = 'import torch\nout, x = torch.zeros(2048, device="cuda"), torch.rand(8192, device="cuda")\n'

needs_triton = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ("triton", "torch"))), reason="this needs upstream Triton and torch"
)


@pytest.fixture
def profile(tmp_path):
    def profile(setup, program, *words, device="cpu", status=0):
        (tmp_path / "program.py").write_text(KERNELS + setup + textwrap.dedent(program))
        command = [sys.executable, "-m", "tilewright", "profile", "--device", device, *(words or ["program.py"])]
        environment = os.environ | {"PYTHONPATH": str(Path(tilewright.__file__).parents[1])}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return profile


def row(report, kernel):
    """Its cells by column. Every column but the first ends where its heading does."""
    heading, line = (re.search(f"^{start}  .*", report, re.MULTILINE)[0] for start in ("Kernel", kernel))
    ends = {match[0]: match.end() for match in re.finditer(r"vs Triton|\S+", heading)} | {"Kernel": len(kernel)}
    return {name: line[a:b].strip() for name, a, b in zip(ends, [0, *ends.values()], ends.values(), strict=False)}


def spans(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


def test_the_table_the_remarks_and_the_trace(profile, target, tmp_path):
    setup = ARRAYS if not target.is_cuda else ARRAYS + EMULATED if target.is_emulated else TENSORS
    program = """
        x[:] = 1
        for _ in range(3):
            gather[(2,)](out, x, 3, 1024)
        gather[(0,)](out, x, 3, 1024)
        print("ran", float(out[0]), "times", sys.argv[1:], "torch" in sys.modules)
        square[(1,)](out, x)
    """
    report = profile(setup, program, "--trace", "trace.json", "program.py", "--trace", device=target.name)
    assert f"ran 3.0 times ['--trace'] {setup == TENSORS}" in report and "4 launches took" in report
    gather, square = row(report, "gather"), row(report, "square")
    assert (gather["Launches"], square["Launches"], gather["Dots"]) == ("3", "1", "")
    assert re.fullmatch(r"[\d.]+ \w?FLOP/s +\d+%", square["Dots"])
    assert re.search(r"program.py:9: tl.store\(out \+ i, .*\n(    - .*\n)*    - this load .*'step', is unknown", report)
    if target.is_cuda:
        assert gather["Threads"] == "128" and int(gather["Registers"]) and gather["Occupancy"].endswith("%")
        assert "its grid fills at most 2 of the GPU's" in report and "an empty kernel takes" in report

    timed = [event for event in spans(tmp_path / "trace.json") if event["name"] == "gather"]
    assert [event["args"]["grid"] for event in timed] == [[2, 1, 1]] * 3
    assert all(0 <= a["ts"] < a["ts"] + a["dur"] <= b["ts"] + 1 for a, b in itertools.pairwise(timed))
    number, prefix = re.match(r"([\d.]+) (\w?)B/s", gather["Memory"]).groups()
    moved = float(number) * 1000 ** " kMGT".index(prefix or " ") * sum(event["dur"] for event in timed) / 1e6
    assert moved == pytest.approx(3 * 3 * 2048 * 4, rel=0.01)


def test_a_module_with_variants_an_autotuner_and_checks(profile):
    program = """
        tuned[lambda meta: (2048 // meta["BLOCK"],)](out, x, 2)
        gather[(1,)](out, x, 1, 64)
        gather[(1,)](out, x, 1, 64, check=True)
        sys.exit(3)
    """
    report = profile(ARRAYS, program, "-m", "program", status=3)
    assert row(report, "gather #1")["Launches"] == row(report, "gather #2")["Launches"] == "1"
    assert re.search(r"gather #\d at program.py:\d+ with BLOCK=64", report)
    assert re.search(r"Left out: \d+ launches by autotuners", report) and "1 launch in the checking mode" in report


def test_ranks_and_forked_workers_are_added_up(profile):
    program = """
        import multiprocessing
        square[(1,)](out, x)
        worker = multiprocessing.get_context("fork").Process(target=square[(1,)], args=(out, x))
        worker.start()
        worker.join()
    """
    report = profile(ARRAYS, program, "-n", "2", "program.py")
    assert row(report, "square")["Launches"] == "4" and "in 4 processes" in report


def test_programs_that_leave_nothing_to_report(profile):
    assert "No kernel was profiled" in profile("", "")
    assert "signal 9 ended the program" in profile("", "import os; os.kill(os.getpid(), 9)", status=137)
    assert "absent/trace.json" in profile("", "print(1 / 0)", "--trace", "absent/trace.json", "program.py", status=1)
    assert "cannot be given with -n" in profile("", "", "-n", "2", "--against", "triton", "program.py", status=2)


@pytest.fixture
def against(profile, target):
    if target.is_emulated:
        pytest.skip("Triton cannot launch on the emulator")
    setup = TENSORS + 'IS_OURS = triton.jit.__module__.startswith("tilewright")\n'
    return lambda program, **options: profile(
        setup, program, "--against", "triton", "program.py", device=target.name, **options
    )


@needs_triton
def test_results_agree_despite_garbage_tuning_and_repeats(against, target):
    report = against("""
        garbage = torch.full((4096,), 1e6 if IS_OURS else float("nan"), device="cuda")
        for _ in range(2 if IS_OURS else 3):
            square[(1,)](garbage[100:], x)
        tuned[lambda meta: (2048 // meta["BLOCK"],)](out, x, 2)
    """)
    assert "Results agree in the 3 launches compared, of 3" in report
    assert re.fullmatch(r"[\d.]+x", row(report, "square")["vs Triton"]) if target.is_cuda else "not compared" in report


@needs_triton
def test_the_first_launch_that_differs(against):
    report = against(
        """
        @triton.jit
        def spoil(out, at, amount):
            tl.store(out + at, amount)

        gather[(2,)](out, x, 3, 1024)
        spoil[(1,)](out, 7, 0.5)
        spoil[(1,)](out, 2000, 2.0 if IS_OURS else 3.0)
        square[(1,)](x, out[1024:])
        """,
        status=1,
    )
    assert re.search(r"Results first differ after launch 2 of spoil \(program.py:\d+\): part of 'out' differs", report)
    assert "inputs differed" not in report


@needs_triton
def test_inputs_that_differ_and_a_failure_under_triton(against):
    report = against("square[(1,)](out, x + IS_OURS)\nassert IS_OURS, 'only for us'", status=1)
    assert "Its inputs differed already: 'x'." in report
    assert "only for us\ntilewright: under Triton the program ended with status 1" in report
