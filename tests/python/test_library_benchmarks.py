"""benchmarks/libraries: that it runs, and what it makes of two compilers' rows."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright._profiler import sketches

torch = pytest.importorskip("torch")
ROOT = Path(__file__).resolve().parents[2]


def benchmark(folder, *words, status=0):
    command = [sys.executable, "-m", "benchmarks.libraries", *words, "--output", folder]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PEERS": ""}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_our_own_groups_run_on_the_cpu(tmp_path):
    report = benchmark(tmp_path, "patterns", "windows", "--small", "--device", "cpu", "--alone")
    assert "patterns/serial_loop: ran" in report and "15 cases: 0 failed" in report


def test_a_missing_library_is_named(tmp_path):
    assert "--peers or PEERS must name" in benchmark(tmp_path, "training", status=2)
    assert f"no folder {tmp_path}/Liger-Kernel/src" in benchmark(tmp_path, "training", "--peers", tmp_path, status=2)


def test_the_figures_and_the_differences(tmp_path):
    def row(result, seconds, **kernels):
        measured = {"kernels": kernels, "configs": dict.fromkeys(kernels, ""), "first_call_seconds": seconds}
        return measured | {"machine": "a GPU", "sketches": [[sketches.sketch(result, result).tolist()]]}

    x = torch.linspace(-1, 1, 5000)
    ours = {"serving/a": row(x, 1, one=20, two=10, brief=1), "training/b": row(x.flip(0), 1, three=40)}
    theirs = {"serving/a": row(x.half(), 2, one=10, two=80, brief=4), "training/b": row(x, 8, three=80)}
    ours["serving/a"]["whole_call"], theirs["serving/a"]["whole_call"] = 200, 300
    (tmp_path / "tilewright.json").write_text(json.dumps(ours | {"training/c": {"error": "it crashed"}}))
    (tmp_path / "triton.json").write_text(json.dumps(theirs))
    report = benchmark(tmp_path, "--sides", "", status=1)
    assert [line.split()[3:] for line in report.splitlines() if "whole call" in line] == [["200.0", "us", "1.50x"]]
    assert "| serving | 2 | 2.00x | 4.25x | 0.50x (one) | 1 | 2.0x |" in report
    assert "| all | 3 | 2.00x | 2.00x | 0.50x (one) | 1 | 4.0x |" in report
    assert report.index("RESULTS DIFFER") > report.index("training/b") and "3 cases: 1 failed, 1 differ" in report
    assert (tmp_path / "chart.svg").exists() == bool(importlib.util.find_spec("matplotlib"))
