"""Threads, forks, programs that wait for one another, and what a kernel says while it runs."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

PRELUDE = """
import os
import numpy as np
import tilewright as tw
import tilewright.language as tl
from tilewright import _core

@tw.jit
def count_up(out):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, i)

def check():
    out = np.zeros(1 << 20, np.int32)
    count_up[(1024,)](out)
    assert (out == np.arange(1 << 20)).all()

def own_threads():
    return sum(open(f"/proc/self/task/{task}/comm").read() == "tilewright\\n" for task in os.listdir("/proc/self/task"))
"""


def run_script(tmp_path, body, **settings):
    script = tmp_path / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(body))
    inherited = {name: value for name, value in os.environ.items() if name != "TILEWRIGHT_NUM_THREADS"}
    return subprocess.run(
        [sys.executable, script], env=inherited | settings, capture_output=True, text=True, timeout=120
    )


def output_of(tmp_path, body, **settings):
    result = run_script(tmp_path, body, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_threads_start_only_for_a_grid_that_needs_them(tmp_path):
    body = """
        count_up[(2,)](np.zeros(2048, np.int32))
        print(own_threads())
        check()
        print(own_threads())
    """
    assert output_of(tmp_path, body, TILEWRIGHT_NUM_THREADS="5", TILEWRIGHT_OPENMP="0") == ["0", "4"]


def test_affinity_limits_the_threads(tmp_path):
    body = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        check()
        print(_core.describe_cpu()[1], own_threads())
    """
    assert output_of(tmp_path, body) == ["1", "0"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TILEWRIGHT_NUM_THREADS", "many", "must be from 1 to 1024, not 'many'"),
        ("TILEWRIGHT_CPU_ISA", "mmx", "unknown instruction set 'mmx'"),
        ("TILEWRIGHT_CPU_ISA", "neon" if os.uname().machine == "x86_64" else "avx2", "this processor cannot run"),
    ],
)
def test_bad_settings_are_explained(tmp_path, name, value, message):
    result = run_script(tmp_path, "check()", **{name: value})
    assert result.returncode == 1
    assert message in result.stderr


FORK = """
check()
print(own_threads(), flush=True)
if os.fork() == 0:
    check()
    print(own_threads(), flush=True)
    os._exit(0)
assert os.wait()[1] == 0
check()
"""


def test_the_child_of_a_fork_starts_its_own_threads(tmp_path):
    assert output_of(tmp_path, FORK, TILEWRIGHT_NUM_THREADS="3", TILEWRIGHT_OPENMP="0") == ["2", "2"]


def test_kernels_run_on_the_threads_of_torch_except_after_a_fork(tmp_path):
    pytest.importorskip("torch")
    body = "import torch\ntorch.set_num_threads(3)\ntorch.ones(1 << 20).exp()\n" + FORK
    assert output_of(tmp_path, body, TILEWRIGHT_NUM_THREADS="3") == ["0", "2"]


@tw.jit
def fill(out, value):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + i, i + value)


def test_launches_from_several_python_threads():
    def launch_often(first):
        out = np.zeros(1 << 18, np.int32)
        for value in range(first, first + 60, 2):
            fill[(256,)](out, value)
            np.testing.assert_array_equal(out, np.arange(1 << 18) + value)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch_often, [3, 103, 203, 303]))


@pytest.mark.targets("cpu")
@pytest.mark.parametrize("misalignment", [0, 1])
def test_an_output_larger_than_the_cache(target, misalignment):
    count = 1 << 25
    out = target.zeros(count + 1, np.int32)[misalignment:][:count]
    fill[(count // 1024,)](out, 7)
    assert np.array_equal(out, np.arange(7, count + 7, dtype=np.int32))


def test_a_spin_lock_excludes():
    @tw.jit
    def kernel(lock, totals):
        j = tl.arange(0, 64)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(totals + j, tl.load(totals + j) + j)
        tl.atomic_xchg(lock, 0)

    totals = np.zeros(64, np.int32)
    kernel[(20000,)](np.zeros(1, np.int32), totals)
    assert totals.tolist() == [20000 * j for j in range(64)]


def test_a_barrier_across_far_more_programs_than_threads():
    @tw.jit
    def kernel(arrivals, slots, out):
        program, count, j = tl.program_id(0), tl.num_programs(0), tl.arange(0, 32)
        own = tl.cumsum(j * 0 + program)  # kept in scratch across the wait
        tl.store(slots + program, program)
        tl.atomic_add(arrivals, 1)
        while tl.load(arrivals, volatile=True) < count:
            pass
        tl.store(out + program * 32 + j, own + tl.load(slots + count - 1 - program))

    out, programs = np.zeros((3000, 32), np.int32), np.arange(3000)[:, None]
    kernel[(3000,)](np.zeros(1, np.int32), np.zeros(3000, np.int32), out)
    np.testing.assert_array_equal(out, programs * np.arange(1, 33) + 2999 - programs)


@pytest.mark.parametrize("direction", [-1, 1])
def test_a_chain_of_waits_in_either_direction(direction):
    @tw.jit
    def kernel(links, direction):
        own = links + 1 + tl.program_id(0)
        seen = 0
        while seen == 0:
            seen = tl.atomic_add(own + direction, 0)
        tl.atomic_xchg(own, seen + 1)

    links = np.int32([1] + [0] * 200 + [1])
    kernel[(200,)](links, direction)
    assert links[1:-1][::-direction].tolist() == list(range(2, 202))


def test_a_failed_assertion_releases_the_programs_that_wait():
    @tw.jit(debug=True)
    def kernel(flag):
        tl.device_assert(tl.arange(0, 8) + tl.program_id(0) < 56, "too far")
        while tl.atomic_add(flag, 0) == 0:
            pass

    with pytest.raises(tw.TritonError, match=r"program \(49, 0, 0\): too far"):
        kernel[(50,)](np.zeros(1, np.int32))


def test_printing(capfd):
    @tw.jit
    def kernel(x):
        values = tl.load(x + tl.arange(0, 2))
        tl.device_print('100% "plain"')
        tl.device_print("x", values[None, :], values[None, :] > 0)
        tl.device_print("bits: ", tl.load(x), hex=True)

    kernel[(1,)](np.float16([1.5, -2]))
    assert capfd.readouterr().out.splitlines() == [
        'pid (0, 0, 0) 100% "plain"',
        "pid (0, 0, 0) idx (0, 0) x: (operand 0) 1.500000",
        "pid (0, 0, 0) idx (0, 1) x: (operand 0) -2.000000",
        "pid (0, 0, 0) idx (0, 0) x: (operand 1) 1",
        "pid (0, 0, 0) idx (0, 1) x: (operand 1) 0",
        "pid (0, 0, 0) idx () bits: 0x3e00",
    ]


def test_atomics_hold_between_processes_that_share_a_mapping():
    program = """
import mmap, os
import numpy as np
import tilewright, tilewright.language as tl

@tilewright.jit
def count(cells, trips):
    for _ in range(trips):
        tl.atomic_add(cells + tl.arange(0, 64), 1)

cells = np.frombuffer(mmap.mmap(-1, 4096), np.int32)[16:80]
count[(1,)](np.zeros(64, np.int32), 16)
child = os.fork()
for _ in range(20):
    count[(1,)](cells, 10_000)
if not child:
    os._exit(0)
os.wait()
print(set(cells.tolist()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60) == "{400000}\n"
