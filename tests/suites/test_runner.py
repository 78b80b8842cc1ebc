"""The runner itself, on small made-up suites."""

import ast
import contextlib
import json
import subprocess
import sys
import textwrap
import time
import types
import zlib
from pathlib import Path

import pytest

from .shrinking import shrink_main
from .triton_tests import remove_inspections

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def run(tmp_path):
    """Run the suite whose one file is `source`. Gives the finished process and the rows that this run added."""

    def run_suite(source, *options, compiler="tilewright"):
        (tmp_path / "suite").mkdir(exist_ok=True)
        (tmp_path / "suite/test_it.py").write_text("import os, sys, time, pytest\n" + textwrap.dedent(source))
        saved = tmp_path / f"out/{compiler}.jsonl"
        earlier = len(saved.read_text()) if saved.exists() else 0
        command = [sys.executable, "-m", "tests.suites", "pytest", tmp_path / "suite", "--out", tmp_path / "out"]
        done = subprocess.run(
            [*command, "--jobs", "1", "--compiler", compiler, *options], cwd=ROOT, capture_output=True, text=True
        )
        assert saved.exists(), done.stdout + done.stderr
        rows = map(json.loads, saved.read_text()[earlier:].splitlines())
        return done, {row["test"].rpartition("test_")[2]: row for row in rows}

    return run_suite


def outcomes(rows):
    return {name: row["outcome"] for name, row in rows.items()}


def test_crashes_and_hangs_cost_one_test_each(run):
    source = """
        def test_passes(): pass
        def test_fails(): assert 1 == 2
        def test_skips(): pytest.skip("no reason")
        def test_crashes(): os.abort()
        def test_hangs(): time.sleep(600)
    """
    done, rows = run(source, "--timeout", "2", "--jobs", "2")
    assert outcomes(rows) == {
        "passes": "passed",
        "fails": "failed",
        "skips": "skipped",
        "crashes": "crashed",
        "hangs": "timed out",
    }
    assert "assert 1 == 2" in done.stdout
    assert done.returncode == 1


def test_a_test_does_not_choose_the_default_device_of_the_next(run):
    pytest.importorskip("torch")
    source = """
        import torch

        @pytest.mark.parametrize("turn", [1, 2])
        def test_sets(turn):
            assert torch.empty(1).is_cpu
            torch.set_default_device("meta")
    """
    assert outcomes(run(source)[1]) == {"sets[1]": "passed", "sets[2]": "passed"}


def test_a_script_does_not_choose_the_driver_of_the_next(tmp_path):
    script = """
        import sys, triton
        driver = triton.runtime.driver
        assert driver.active is vars(sys).setdefault("first_driver", driver.active)
        driver.set_active_to_cpu()
    """
    (tmp_path / "python/tutorials").mkdir(parents=True)
    for name in "01-one.py", "02-other.py":
        (tmp_path / "python/tutorials" / name).write_text(textwrap.dedent(script))
    command = [sys.executable, "-m", "tests.suites", "triton-tutorials", tmp_path, "--out", tmp_path / "out"]
    done = subprocess.run([*command, "--jobs", "1"], cwd=ROOT, capture_output=True, text=True)
    assert "2 passed, of 2" in done.stdout, done.stdout + done.stderr


def test_a_later_run_resumes_and_triton_is_asked_about_failures(run):
    source = """
        def test_passes(): pass
        def test_both(): assert False
        def test_ours(): assert "tilewright" not in sys.modules
    """
    run(source)
    assert outcomes(run(source)[1]) == {"both": "failed", "ours": "failed"}
    done, rows = run(source, "--failures", compiler="triton")
    assert outcomes(rows) == {"both": "failed", "ours": "passed"}
    assert "Fail under Triton too: 1\n  test_it.py::test_both" in done.stdout
    assert "Fail, and pass under Triton: 1\n  test_it.py::test_ours" in done.stdout
    assert done.returncode == 1
    assert run(source, "-k", "not ours")[0].returncode == 0


def test_a_gpu_fault_costs_one_test_and_a_full_gpu_none(run):
    source = """
        from unittest.mock import Mock
        cuda = sys.modules.setdefault("torch", Mock()).cuda
        cuda.memory_reserved.return_value = 0

        @pytest.mark.parametrize("n", range(3))
        def test_faults(n):
            cuda.synchronize()
            cuda.synchronize.side_effect = RuntimeError(f"illegal address {n}")

        def test_is_large():
            if not os.path.exists("tried"):
                open("tried", "w").close()
                raise RuntimeError("CUDA out of memory")
    """
    _, rows = run(source, "--device", "cuda", "--jobs", "2", compiler="triton")
    assert [rows[f"faults[{n}]"]["reason"] for n in range(3)] == [f"illegal address {n}" for n in range(3)]
    assert rows["is_large"]["outcome"] == "passed"


def test_the_sample_is_fixed_and_tests_do_not_leak_settings(run):
    source = """
        @pytest.mark.parametrize("n", range(40))
        def test_n(n):
            assert "TRITON_LEAK" not in os.environ
            os.environ["TRITON_LEAK"] = "1"
    """
    done, rows = run(source, "--every", "5", "--phase", "2")
    kept = [n for n in range(40) if zlib.crc32(f"test_it.py::test_n[{n}]".encode()) % 5 == 2]
    assert len(kept) > 1
    assert outcomes(rows) == {f"n[{n}]": "passed" for n in kept}
    assert done.returncode == 0


def test_a_file_that_cannot_be_imported_fails(run):
    done, rows = run("import a_missing_module")
    assert "a_missing_module" in rows["it.py"]["reason"]
    assert done.returncode == 1


def test_one_usable_configuration_replaces_autotuning(run):
    source = """
        import numpy, triton, triton.language as tl

        @triton.autotune([triton.Config({"N": n}) for n in range(30)], key=[])
        @triton.jit
        def kernel(out, N: tl.constexpr):
            tl.static_assert(N == 7)
            tl.store(out, N)

        def test_launch():
            out = numpy.zeros(1, numpy.int32)
            kernel[(1,)](out)
            assert out[0] == 7 and not kernel.cache
    """
    _, rows = run(source, "--one-config", "0")
    assert rows["launch"]["outcome"] == "passed"
    assert rows["launch"]["configs"]["kernel"].startswith("N=7,")


def test_only_the_sizes_in_main_are_shrunk():
    source = """
        def check(*sizes): return *sizes, 4096
        def main(): return check(8192, 11008, 1001, 200, 2 ** 16, 1e6, True)
    """
    module, tree = types.ModuleType("script"), ast.parse(textwrap.dedent(source))
    shrink_main(tree, module, 256)
    exec(compile(tree, "script", "exec"), vars(module))
    assert module.main() == (256, 172, 1001, 200, 256, 1e6, True, 4096)


def test_workers_end_with_a_run_that_is_killed(run, tmp_path):
    run("def test_first(): pass")
    source = """
        def test_kills_the_run():
            open("pid", "w").write(str(os.getpid()))
            os.kill(os.getppid(), 9)
            time.sleep(30)
            open("outlived", "w")
    """
    assert run(source)[0].returncode == -9
    status = Path("/proc", (tmp_path / "suite/pid").read_text(), "status")
    with contextlib.suppress(OSError):
        while "zombie" not in status.read_text():
            assert not (tmp_path / "suite/outlived").exists()
            time.sleep(0.05)


def test_inspections_of_ir_are_removed_and_numerical_checks_stay(run):
    source = """
        def test_right():
            ptx = kernel.asm["ptx"]
            if "mma" in ptx:
                assert False
            assert 1 + 1 == 2

        def test_wrong():
            assert "mma" in kernel.asm["ptx"]
            assert 1 + 1 == 3

        def test_only_ir():
            assert "mma" in kernel.asm["ptx"]
    """
    _, rows = run(ast.unparse(remove_inspections(ast.parse(textwrap.dedent(source)))), compiler="triton")
    assert outcomes(rows) == {"right": "passed", "wrong": "failed", "only_ir": "skipped"}
    assert rows["wrong"]["reason"] == "assert (1 + 1) == 3"
