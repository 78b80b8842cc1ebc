"""Ranks under mpirun: on one node, and on two.

The two nodes are network namespaces joined by a veth pair, inside a namespace of the test's own. Where the system
refuses those, TILEWRIGHT_NODE makes ranks on one host count as apart.
"""

import functools
import os
import shlex
import shutil
import subprocess
import sys

import pytest

WITHOUT_SYMM_AT = ["all_gather", "reduce_scatter", "all_to_all", "all_gather_gemm"]
ISOLATE = ["unshare", "--net", *["--map-root-user"] * (os.geteuid() != 0)]

# mpirun starts the far node's daemon through `enter`, which stands in for ssh.
TWO_NAMESPACES = """
set -e
ip link set lo up
unshare --net --uts sleep 300 >/dev/null 2>&1 & export FAR=$!
trap 'kill $FAR' EXIT
while [ "$(readlink /proc/$FAR/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do sleep 0.01; done
ip link add tw0 type veth peer name tw1 netns $FAR
ip address add 10.99.0.1/24 dev tw0
ip link set tw0 up
nsenter -t $FAR --net --uts sh -ec 'hostname far; ip link set lo up; ip address add 10.99.0.2/24 dev tw1; ip link set tw1 up'
"""
ENTER = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
shift
exec nsenter -t $FAR --net --uts sh -c "$*"
"""


@pytest.fixture(autouse=True)
def needs_mpi(missing_tool):
    if not shutil.which("mpirun"):
        missing_tool("needs Open MPI or MPICH")


@functools.cache
def is_open_mpi():
    return "HYDRA" not in subprocess.run(["mpirun", "--version"], capture_output=True, text=True).stdout


def mpirun():
    return ["mpirun", *["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"] * is_open_mpi()]


def over_tcp():
    return "--mca pml ob1 --mca btl self,tcp,vader --mca osc ^ucx,sm".split() * is_open_mpi()


@functools.cache
def has_namespaces():
    probe = [*ISOLATE, "ip", "link", "add", "tw0", "type", "veth", "peer", "name", "tw1"]
    return all(map(shutil.which, ("unshare", "ip"))) and subprocess.run(probe, capture_output=True).returncode == 0


@pytest.fixture
def on_two_nodes(ranks, tmp_path):
    def run(each, program, *arguments, **variables):
        python = [sys.executable, ranks.path(program), *arguments]
        if not has_namespaces():
            near, far = (["-n", str(each), "env", f"TILEWRIGHT_NODE={node}", *python] for node in ("near", "far"))
            return ranks.finish(ranks.spawn([*mpirun(), *near, ":", *far], **variables))
        enter = tmp_path / "enter"
        enter.write_text(ENTER)
        enter.chmod(0o700)
        hosts = f"10.99.0.1:{each},10.99.0.2:{each}"
        start = ["--mca", "plm_rsh_agent", str(enter), "--host", hosts]
        if not is_open_mpi():
            start = ["-launcher", "ssh", "-launcher-exec", str(enter), "-localhost", "10.99.0.1", "-hosts", hosts]
        command = shlex.join([*mpirun(), *over_tcp(), *start, "-n", str(2 * each), *python])
        return ranks.finish(ranks.spawn([*ISOLATE, "sh", "-c", TWO_NAMESPACES + command], **variables))

    return run


def test_one_node(ranks):
    command = [*ISOLATE, "sh", "-c", 'ip link set lo up; exec "$@"', "sh"] * has_namespaces()
    command += [*mpirun(), "-n", "2", sys.executable, ranks.path("examples.py"), "ring"]
    status, output = ranks.finish(ranks.spawn(command))
    assert status == 0 and "rank 1 of 2 on its node" in output, output


def test_examples(on_two_nodes):
    status, output = on_two_nodes(2, "examples.py", *WITHOUT_SYMM_AT)
    assert status == 0 and "rank 3 of 2 on its node has run 4 examples" in output, output


def test_gets_and_barriers(on_two_nodes):
    status, output = on_two_nodes(2, "cooperation.py")
    assert status == 0 and "OK" in output, output


@pytest.mark.parametrize(
    ("fault", "messages"),
    [
        ("remote", ["is on another node, so its memory has no address here"]),
        ("stall", ["wanted == 9, seen -5\n  rank 1, on the host: waits for rank 0"]),
        ("raise", ["ValueError: no good"]),
    ],
)
def test_faults(on_two_nodes, fault, messages):
    status, output = on_two_nodes(1, "faults.py", fault, TILEWRIGHT_WAIT_TIMEOUT=4 if fault == "stall" else "inf")
    assert status != 0 and all(message in output for message in messages), output


@pytest.mark.targets("cuda")
def test_gpu_memory_is_refused(on_two_nodes, target):
    status, output = on_two_nodes(1, "faults.py", "gpu")
    assert status != 0 and "symmetric memory on GPUs works within one node" in output, output


def test_gpu_memory_with_no_driver(on_two_nodes, tmp_path):
    status, output = on_two_nodes(1, "faults.py", "gpu", TILEWRIGHT_CUDA_DRIVER=tmp_path / "absent.so")
    assert status != 0 and "no CUDA driver" in output, output
