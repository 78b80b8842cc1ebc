"""Several ranks, as processes: the examples, the launchers, and what happens when things go wrong."""

import gzip
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

EXAMPLES = [
    "ring",
    "all_gather",
    "reduce_scatter",
    "all_reduce",
    "all_to_all",
    "all_gather_gemm",
    "gemm_reduce_scatter",
]


def stalled_line(ranks):
    lines = Path(ranks.path("faults.py")).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "the stalled line" in line)


def test_examples_on_two_ranks(ranks, target):
    ranks.check(2, "examples.py", *EXAMPLES, device=target.name)


@pytest.mark.parametrize("count", [1, 4])
def test_examples_on_the_cpu(ranks, count):
    ranks.check(count, "examples.py", *EXAMPLES)


def test_the_ranks_lines_arrive_whole(ranks):
    status, output = ranks.run(2, "chorus.py")
    assert status == 0 and sorted(output.splitlines()) == ["rank 0 speaks", "rank 1 speaks"], output


def test_more_ranks_than_cores(ranks):
    ranks.check(8, "ring.py")


def test_a_rank_that_signals_gets_to_look_before_the_one_that_it_wakes(ranks):
    ranks.check(2, "one_core.py")


def test_meshes_gets_and_barriers(ranks, target):
    ranks.check(4, "cooperation.py", device=target.name)


def test_the_checking_mode_names_mistakes(ranks, target):
    ranks.check(2, "checked.py", device=target.name, TILEWRIGHT_NUM_THREADS=1)


def test_the_checking_mode_passes_the_examples(ranks):
    ranks.check(2, "examples.py", *EXAMPLES, TILEWRIGHT_CHECK=1)


def test_triton_distributed_names(ranks, target):
    pytest.importorskip("torch")
    if target.is_emulated:
        pytest.skip("PyTorch cannot use the emulator")
    ranks.check(2, "with_torch.py", device=target.name)


def test_the_ranks_profiles_are_merged(ranks, tmp_path):
    pytest.importorskip("torch")
    status, output = ranks.run(2, "profiled.py", str(tmp_path))
    assert status == 0, output
    written = {str(path.relative_to(tmp_path / "prof")) for path in tmp_path.rglob("*.json*")}
    assert written == {"apart/rank0.json", "apart/rank1.json", "all/ranks_merged.json.gz"}
    events = json.loads(gzip.decompress((tmp_path / "prof/all/ranks_merged.json.gz").read_bytes()))["traceEvents"]
    assert sorted(event["pid"][:6] for event in events if event.get("name") == "aten::mm") == ["rank 0", "rank 1"]


def test_a_program_may_end_straight_after_a_collective(ranks):
    pytest.importorskip("torch")
    ranks.check(1, "ends_after_a_collective.py")


LIBRARY = {
    "__init__.py": "raise ImportError('this would load its own compiler')",
    "language/__init__.py": "raise ImportError('and so would this')",
    "nv_utils.py": "raise ImportError('and this would ask for a GPU')",
    "utils.py": """
import shutil
assert shutil.which("nvidia-smi") and not shutil.which("rocm-smi")
from cuda.core import Device
from cuda.bindings import driver as cuda
from .nv_utils import has_fullmesh_nvlink
def init_seed(seed): print("its own seed", seed)
def initialize_distributed(): raise RuntimeError("this would start NCCL")
""",
    "kernels/__init__.py": "",
    "kernels/numbers.py": """
import triton_dist
from triton_dist.language.extra.cuda.language_extra import multimem_st_b64, st, tid
@triton_dist.jit
def number(out):
    st(out + tid(0), tid(0))
""",
    "../program.py": """
import shutil, torch, triton_dist
from triton_dist.kernels.numbers import number
triton_dist.utils.initialize_distributed(5)
out = torch.zeros(32, dtype=torch.int32, device="cuda")
number[(1,)](out, num_warps=1)
assert out.tolist() == list(range(32)) and shutil.which("sh")
torch.distributed.destroy_process_group()
""",
}


def test_the_library_loads_from_the_users_copy(ranks, tmp_path):
    pytest.importorskip("torch")
    for name, text in LIBRARY.items():
        (tmp_path / "triton_dist" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "triton_dist" / name).write_text(text)
    status, output = ranks.run(1, str(tmp_path / "program.py"))
    assert status == 0 and "its own seed 5" in output, output


def test_streams_and_symmetric_memory_on_the_cpu(ranks):
    pytest.importorskip("torch")
    ranks.check(2, "with_streams.py")


def test_under_torchrun(ranks):
    pytest.importorskip("torch")
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", *meeting, "--nproc-per-node=2"]
    status, output = ranks.finish(ranks.spawn([*command, ranks.path("examples.py"), "ring"]))
    assert status == 0 and "rank 1 of 2" in output, output


def test_a_timeout_reports_every_rank(ranks, target):
    status, output = ranks.run(3, "faults.py", "stall", device=target.name, TILEWRIGHT_WAIT_TIMEOUT=4)
    assert status == 1 and "lasted more than 4 s" in output, output
    for rank in (0, 1):
        place = rf"rank {rank}, program \(\d, 0, 0\) and 2 more, .*faults.py:{stalled_line(ranks)}"
        signal = rf"signal flags \(rank {rank}'s heap \+ 8\): wanted == 9, seen {rank - 5}\n"
        assert re.search(f"{place}: waits for the {signal}", output), output
    assert "rank 2, on the host: waits for rank 0 to pass a barrier" in output


def test_a_timeout_ends_a_rank_that_is_not_waiting(ranks):
    status, output = ranks.finish(ranks.start(2, "faults.py", "busy", TILEWRIGHT_WAIT_TIMEOUT=3), seconds=50)
    assert status == 1 and "rank 1 is not waiting" in output, output


def test_a_rank_out_of_range(ranks, target):
    status, output = ranks.run(2, "faults.py", "range", device=target.name)
    assert status == 1 and re.search(r"faults.py:\d+.*symm_at: rank 2 is out of range: there are 2 ranks", output), (
        output
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "rank 1 has raised ValueError: no good"),
        ("kill", "rank 1 has died"),
        ("exit", "rank 1 has exited with status 3"),
        ("leave", "rank 1 has finished without reaching a barrier"),
        ("mismatch", "12 bytes on the CPU for int32[3], but rank 1 wants to allocate 16 bytes on the CPU for int32[4]"),
    ],
)
def test_a_failure_stops_the_others_with_no_launcher(ranks, fault, message):
    command = [sys.executable, ranks.path("faults.py"), fault]
    shared = {"WORLD_SIZE": 2, "TILEWRIGHT_JOB": f"{os.getpid()} {fault}", "TILEWRIGHT_WAIT_TIMEOUT": "inf"}
    first, second = (ranks.spawn(command, RANK=rank, **shared) for rank in (0, 1))
    (status, output), _ = ranks.finish(first, seconds=50), ranks.finish(second)
    assert status == 1 and message in output, output


@pytest.mark.parametrize("absent", ["0", "2"])
def test_a_rank_that_never_joins(ranks, absent):
    status, output = ranks.finish(ranks.start(3, "faults.py", "absent", absent), seconds=40)
    assert status == 1 and f"rank {absent} has ended without joining" in output, output


THREADS = """
import os, sys
os.sched_setaffinity(0, map(int, sys.argv[1:]))
from tilewright import _core, dist
dist.init()
print(_core.describe_cpu()[1])
"""
MANY_PROCESSORS = """
#include <dlfcn.h>
#include <unistd.h>
long sysconf(int name) {
    return name == _SC_NPROCESSORS_ONLN ? 64 : ((long (*)(int))dlsym(RTLD_NEXT, "sysconf"))(name);
}
"""


def test_ranks_divide_the_processors_that_they_may_use(ranks, build_library, monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_NUM_THREADS", raising=False)
    host = build_library(MANY_PROCESSORS, "-D_GNU_SOURCE")
    command = [sys.executable, "-c", THREADS, *map(str, sorted(os.sched_getaffinity(0))[:2])]
    shared = {"WORLD_SIZE": 2, "TILEWRIGHT_JOB": f"{os.getpid()} threads", "LD_PRELOAD": host}
    processes = [ranks.spawn(command, RANK=rank, **shared) for rank in (0, 1)]
    assert [ranks.finish(each) for each in processes] == [(0, "1\n")] * 2


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("how", ["interrupt", "kill a rank", "kill the launcher"])
def test_nothing_is_left_behind(ranks, how):
    segments = set(os.listdir("/dev/shm"))
    launcher = ranks.start(2, "faults.py", "linger", *["with a child"] * (how != "kill the launcher"))
    processes = [int(word) for _ in range(2) for word in launcher.stdout.readline().split()]
    assert not [name for name in set(os.listdir("/dev/shm")) - segments if "tilewright" in name]
    os.kill(
        processes[0] if how == "kill a rank" else launcher.pid, signal.SIGINT if how == "interrupt" else signal.SIGKILL
    )
    status, output = ranks.finish(launcher, seconds=30)
    assert status == {"interrupt": 130, "kill a rank": 137, "kill the launcher": -9}[how], output
    deadline = time.monotonic() + 10
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, processes))
