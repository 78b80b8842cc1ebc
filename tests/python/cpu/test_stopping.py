"""A launch or a compile never dies mutely, and always stops. Each program runs in a process of its own."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import weakref
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.runtime import _specialiser

HEAD = """
import os, signal, sys, threading, time, numpy as np, pytest, tilewright as tw, tilewright.language as tl
def interrupt_when(is_time):
    def wait():
        while not is_time():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=wait, daemon=True).start()
    return pytest.raises(KeyboardInterrupt)
@tw.jit
def fill(x):
    tl.store(x, 1)
"""


@pytest.fixture
def run(tmp_path):
    def run(source, status=0, **settings):
        (tmp_path / "case.py").write_text(HEAD + textwrap.dedent(source))
        package = str(Path(tw.__file__).parents[1])
        environment = {**os.environ, "PYTHONPATH": package, "TILEWRIGHT_TEST_HOST_AS_CUDA": "0", **settings}
        command = [sys.executable, "case.py"]
        ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
        assert ran.returncode == status, ran.stderr
        return ran

    return run


@pytest.fixture
def stuck_compiler(tmp_path):
    """Its first run never ends, in a child of its own as gcc's would."""
    script = tmp_path / "stuck-cc"
    script.write_text('#!/bin/sh\n[ -e child ] && exec cc "$@"\nsleep 100 &\necho $! > new\nmv new child\nwait\n')
    script.chmod(0o700)
    return {"TILEWRIGHT_CC": str(script), "TILEWRIGHT_CACHE_DIR": str(tmp_path / "cache")}


def test_ctrl_c_stops_a_launch(run):
    program = """
        @tw.jit
        def endless(x, n, HOW: tl.constexpr):
            tl.store(x + 1, 1.0)
            a = tl.load(x + 2)
            if HOW == "while":
                while a != n * tl.program_id(0):  # only other threads than the caller's are stuck
                    a = tl.sin(a)
            elif HOW == "for":
                for _ in range(n):
                    for _ in range(n):
                        for _ in range(n):
                            a = tl.cos(a)
            elif HOW == "lock":
                while tl.atomic_cas(x, 1.0, 2.0) != n:
                    pass
            tl.store(x + 2, tl.sum(tl.cos(a + tl.arange(0, 4096))) * 0)
        for how, programs in ("while", 2), ("for", 1), ("lock", 3), ("grid", 2**31 - 1):
            x = np.zeros(3, "f4")
            with interrupt_when(lambda: x[1]):
                endless[(programs,)](x, 50000, how)
            fill[(1,)](x)
            assert x[0] == 1
    """
    run(program, TILEWRIGHT_NUM_THREADS="2")


def test_ctrl_c_stops_a_compile(run, stuck_compiler):
    program = """
        x = np.zeros(1)
        with interrupt_when(lambda: os.path.exists("child")):
            fill[(1,)](x)
        fill[(1,)](x)
        status = f"/proc/{open('child').read().strip()}/status"
        assert x[0] == 1 and (not os.path.exists(status) or "zombie" in open(status).read())
    """
    run(program, **stuck_compiler)


def test_the_child_of_a_fork_launches_what_another_thread_was_compiling(run, stuck_compiler):
    program = """
        x = np.zeros(1)
        threading.Thread(target=lambda: fill[(1,)](x), daemon=True).start()
        while not os.path.exists("child"):
            time.sleep(0.01)
        if not (child := os.fork()):
            signal.alarm(30)
            fill[(1,)](x)
            os._exit(int(x[0] != 1))
        status = os.waitpid(child, 0)[1]
        os.kill(int(open("child").read()), signal.SIGKILL)
        os._exit(status != 0)
    """
    run(program, **stuck_compiler)


def test_a_wild_access_fails_its_launch_and_other_crashes_stay_crashes(run):
    program = """
        import ctypes, faulthandler
        faulthandler.enable()
        @tw.jit
        def gather(x, index, out, WAITS: tl.constexpr):
            while WAITS and tl.atomic_add(out, 0.0) < 0:
                pass
            row = tl.load(x + tl.load(index + tl.program_id(0)) + tl.arange(0, 4096))
            tl.store(out, tl.sum(tl.cos(row)))
        x, index, out = np.zeros(4096), np.zeros(64, int), np.zeros(1)
        for waits in False, True:
            for wild in 0, 63:
                index[wild] = 1 << 40
                with pytest.raises(tw.errors.ExecutionError, match=f"{wild}, 0, 0. of 'gather' .*--check"):
                    gather[(64,)](x, index, out, waits)
                index[wild] = 0
                gather[(64,)](x, index, out, waits)
                assert out[0] == 4096
        print("survived", flush=True)
        ctypes.string_at(8)
    """
    ran = run(program, status=-signal.SIGSEGV, TILEWRIGHT_NUM_THREADS="2")
    assert ran.stdout == "survived\n" and ran.stderr.count("Fatal Python error: Segmentation fault") == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
def test_openmp_binding_the_main_thread_leaves_kernels_all_theirs(run):
    program = """
        import ctypes
        allowed = os.sched_getaffinity(0)
        ctypes.CDLL("libgomp.so.1")
        assert len(os.sched_getaffinity(0)) < len(allowed) and tw._core.describe_cpu()[1] >= 2
        fill[(10**6,)](np.zeros(1))
        tasks = map(int, os.listdir("/proc/self/task"))
        ours = [task for task in tasks if "tilewright" in open(f"/proc/self/task/{task}/comm").read()]
        assert ours and all(os.sched_getaffinity(task) == allowed for task in ours)
    """
    run(program, OMP_PROC_BIND="true", TILEWRIGHT_NUM_THREADS="", TILEWRIGHT_OPENMP="0")


def test_specialisations_in_memory_are_bounded(monkeypatch):
    @tw.jit
    def put(x, VALUE: tl.constexpr):
        tl.store(x, VALUE)

    monkeypatch.setattr(_specialiser, "MOST_SPECIALISATIONS", 2)
    x = np.zeros(1)
    gc.disable()
    try:
        made = [weakref.ref(put[(1,)](x, value)._specialisation) for value in range(4)]
        assert [each() is not None for each in made] == [False, False, True, True]
    finally:
        gc.enable()
    put[(1,)](x, 1)
    assert x[0] == 1


@pytest.mark.parametrize("is_gather", [False, True])
def test_the_c_of_an_unrolled_loop_repeats_no_nest(is_gather):
    """The C compiler's time grows faster than the length of a function, and a loop's body is most of the text."""

    @tw.jit
    def total(x, n, COUNT: tl.constexpr, IS_GATHER: tl.constexpr):
        i, sums = tl.arange(0, 32), 0
        for j in tl.static_range(COUNT):
            sums += tl.load(x + ((i * i + j) % n if IS_GATHER else j * n + i), i < n, other=0)
        tl.store(x + i, sums)

    i, x = np.arange(32), np.arange(3000, dtype=np.int32)
    expected = sum(np.where(i < 5, (i * i + j) % 5 if is_gather else j * 5 + i, 0) for j in range(500))
    source = total[(1,)](x, 5, 500, is_gather).asm["c"]
    np.testing.assert_array_equal(x[:32], expected)
    assert source.count("load_i32x") + source.count("gather_i") < 300
