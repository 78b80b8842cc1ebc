"""Ranks under mpirun and srun: on one node, and on two.

The two nodes are network namespaces joined by a veth pair, inside a namespace of the test's own. Where the system
refuses those, TILEWRIGHT_NODE makes ranks on one host count as apart.
"""

import functools
import importlib.util
import os
import re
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
nsenter -t $FAR --net --uts sh -ec 'hostname far; ip link set lo up
    ip address add 10.99.0.2/24 dev tw1; ip link set tw1 up'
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
    return ["--mca", "pml", "ob1", "--mca", "btl", "self,tcp,vader", "--mca", "osc", "^ucx,sm"] * is_open_mpi()


def on_loopback():
    return ["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"] * is_open_mpi()


@functools.cache
def has_namespaces():
    probe = [*ISOLATE, "ip", "link", "add", "tw0", "type", "veth", "peer", "name", "tw1"]
    return all(map(shutil.which, ("unshare", "ip"))) and subprocess.run(probe, capture_output=True).returncode == 0


@pytest.fixture
def on_two_nodes(ranks, tmp_path, monkeypatch):
    # As if the host were always in one of the driver's calls that hold up the process's copies.
    monkeypatch.setenv("TILEWRIGHT_EMULATOR_COPIES_WAIT", "1")

    def run(each, program, *arguments, **variables):
        python = [sys.executable, ranks.path(program), *arguments]
        if not has_namespaces():
            near, far = (["-n", str(each), "env", f"TILEWRIGHT_NODE={node}", *python] for node in ("near", "far"))
            return ranks.finish(ranks.spawn([*mpirun(), *over_tcp(), *on_loopback(), *near, ":", *far], **variables))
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


def alone():
    return [*ISOLATE, "sh", "-c", 'ip link set lo up; exec "$@"', "sh"] * has_namespaces()


def test_one_node(ranks):
    command = [*alone(), *mpirun(), "-n", "2", sys.executable, ranks.path("examples.py"), "ring"]
    status, output = ranks.finish(ranks.spawn(command))
    assert status == 0 and "rank 1 of 2 on its node" in output, output


def test_examples(on_two_nodes, target):
    status, output = on_two_nodes(2, "examples.py", *WITHOUT_SYMM_AT, TILEWRIGHT_DEVICE=target.name)
    assert status == 0 and "rank 3 of 2 on its node has run 4 examples" in output, output


def test_gets_and_barriers(on_two_nodes, target):
    status, output = on_two_nodes(2, "cooperation.py", TILEWRIGHT_DEVICE=target.name)
    assert status == 0 and "OK" in output, output


@pytest.mark.targets("cuda")
def test_heavy_traffic(on_two_nodes, target):
    status, output = on_two_nodes(1, "traffic.py", TILEWRIGHT_DEVICE=target.name)
    assert status == 0 and output.count("OK") == 4, output


@pytest.mark.parametrize(
    ("fault", "messages"),
    [
        ("remote", ["is on another node, so its memory has no address here"]),
        ("stall", ["wanted == 9, seen -5\n  rank 1, on the host: waits for rank 0"]),
        ("raise", ["ValueError: no good"]),
    ],
)
def test_faults(on_two_nodes, target, fault, messages):
    timeout = 4 if fault == "stall" else "inf"
    status, output = on_two_nodes(1, "faults.py", fault, TILEWRIGHT_WAIT_TIMEOUT=timeout, TILEWRIGHT_DEVICE=target.name)
    assert status != 0 and all(message in output for message in messages), output


@pytest.mark.targets("cuda")
def test_a_dead_rank_ends_a_transfer(on_two_nodes, target):
    status, output = on_two_nodes(1, "faults.py", "flood", TILEWRIGHT_WAIT_TIMEOUT="inf", TILEWRIGHT_DEVICE="cuda")
    assert status != 0 and re.search(r"signal 9|\(9\)|EXIT CODE: 9", output), output


SHIM = r"""
#include <dlfcn.h>
#include <stdio.h>
int MPIX_Query_cuda_support(void) { return 1; }
int MPI_Irecv(void *data, int count, long type, int rank, int tag, long communicator, void *request) {
    int (*real)(void *, int, long, int, int, long, void *) = dlsym(RTLD_NEXT, "MPI_Irecv");
    if (count > 1 << 20)
        dprintf(1, "receives at %p\n", data);
    return real(data, count, type, rank, tag, communicator, request);
}
"""


@pytest.mark.targets("cuda")
def test_an_mpi_that_takes_device_memory(on_two_nodes, target, build_library):
    if not target.is_emulated or not is_open_mpi():
        pytest.skip("only the emulator's memory suits any MPI, and the stand-in wraps Open MPI")
    library = build_library(SHIM, "-Wl,--no-as-needed", "-l:libmpi.so.40")
    status, output = on_two_nodes(1, "traffic.py", "address", TILEWRIGHT_DEVICE="cuda", TILEWRIGHT_MPI_LIBRARY=library)
    addresses = re.findall(r"the inbox is at (\w+)", output)
    assert status == 0 and len(addresses) == 2 and all(f"receives at {each}" in output for each in addresses), output


@pytest.mark.skipif(not os.environ.get("TILEWRIGHT_TEST_LONG"), reason="matters mostly under MPICH")
@pytest.mark.parametrize("order", ["first", "last"])
def test_beside_mpi4py(on_two_nodes, missing_tool, order):
    if not importlib.util.find_spec("mpi4py"):
        missing_tool("needs mpi4py")
    status, output = on_two_nodes(1, "with_mpi4py.py", order)
    if "Open MPI 4 cannot" in output and order == "first":  # its only window over TCP refuses threads
        assert status == 1 and "Segmentation" not in output, output
    else:
        assert status == 0 and output.count("OK") == 1, output


def test_mpi4py_may_finalise_first(ranks, missing_tool):
    """Two nodes in name only, so that Open MPI 4 has a window that takes threads."""
    if not importlib.util.find_spec("mpi4py"):
        missing_tool("needs mpi4py")
    python = [sys.executable, ranks.path("with_mpi4py.py"), "first"]
    near, far = (["-n", "1", "env", f"TILEWRIGHT_NODE={node}", *python] for node in ("near", "far"))
    status, output = ranks.finish(ranks.spawn([*alone(), *mpirun(), *near, ":", *far]))
    assert status == 0 and "OK" in output, output


def test_a_launcher_and_a_library_that_disagree(ranks):
    variables = (
        {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 1} if is_open_mpi() else {"PMI_SIZE": 2, "PMI_RANK": 1}
    )
    command = [*alone(), sys.executable, ranks.path("examples.py")]
    status, output = ranks.finish(ranks.spawn(command, **variables))
    assert status != 0 and "rank 1 of 2, but MPI's library says rank 0 of 1" in output, output


def test_gpu_memory_with_no_driver(on_two_nodes, tmp_path):
    status, output = on_two_nodes(1, "faults.py", "gpu", TILEWRIGHT_CUDA_DRIVER=tmp_path / "absent.so")
    assert status != 0 and "no CUDA driver" in output, output


SLURM_SETTINGS = """
ClusterName=test
SlurmctldHost={host}(10.99.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
NodeName=near NodeAddr=10.99.0.1 CPUs=2
NodeName=far NodeAddr=10.99.0.2 CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""
SLURM_DAEMONS = """
slurmctld -D >"$SLURM_CONF.log" 2>&1 & DAEMONS=$!
slurmd -D -N near >>"$SLURM_CONF.log" 2>&1 & DAEMONS="$DAEMONS $!"
nsenter -t $FAR --net --uts slurmd -D -N far >>"$SLURM_CONF.log" 2>&1 & DAEMONS="$DAEMONS $!"
trap 'kill $FAR $DAEMONS' EXIT
trap exit TERM
until [ "$(sinfo -h -t idle -o %D 2>/dev/null)" = 2 ]; do sleep 0.1; kill -0 $DAEMONS; done
set +e
"""


def test_under_slurm(ranks, tmp_path_factory, missing_tool, monkeypatch):
    """A cluster of the test's own, which has no authentication, and so lives only inside the namespaces."""
    monkeypatch.setenv("PATH", os.environ["PATH"] + ":/usr/sbin")
    if not all(map(shutil.which, ("slurmctld", "slurmd", "srun"))):
        missing_tool("needs Slurm")
    if not has_namespaces() or os.geteuid() != 0 or not is_open_mpi():
        pytest.skip("needs root, network namespaces and Open MPI")
    folder = tmp_path_factory.mktemp("slurm")
    (folder / "slurm.conf").write_text(SLURM_SETTINGS.format(host=os.uname().nodename.split(".")[0], folder=folder))
    python = shlex.join([sys.executable, ranks.path("examples.py")])
    steps = [
        f"srun --mpi=none -N 1 -n 2 {python} ring",
        f"srun --mpi=pmix -N 2 -n 4 {python} all_gather",
        f"srun --mpi=none -N 2 -n 2 {python}",
        f"WORLD_SIZE=3 srun --mpi=none -N 1 -n 2 {python}",
        f"salloc -N 1 -n 2 {python}",
    ]
    script = TWO_NAMESPACES + SLURM_DAEMONS + "".join(f"{step}; echo step ends with $?\n" for step in steps)
    transports = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp,vader", "OMPI_MCA_osc": "^ucx,sm"}
    process = ranks.spawn([*ISOLATE, "sh", "-c", script], SLURM_CONF=folder / "slurm.conf", **transports)
    output = ranks.finish(process)[1] + (folder / "slurm.conf.log").read_text()
    expected = [
        ("rank 1 of 2 on its node has run 1", "0"),
        ("rank 3 of 2 on its node has run 1", "0"),
        ("give it --mpi=pmix", "1"),
        ("but RANK and WORLD_SIZE say", "1"),
        ("rank 0 of 1 on its node", "0"),
    ]
    found = re.findall(r"(.*?)step ends with (\d+)", output, re.DOTALL)
    assert len(found) == len(expected), output
    for (text, status), (message, wanted) in zip(found, expected, strict=True):
        assert message in text and status == wanted, output
