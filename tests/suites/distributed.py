"""Run Triton-distributed's tutorials and NVIDIA tests on ranks of this host. See docs/suites.md.

    python -m tests.suites.distributed CHECKOUT --out DIR [NAME ...]

Where a program takes its sizes as arguments, it is given small ones. A name is a tutorial's number, or a test's file
without `test_` and `.py`.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
QUICK = "--warmup 1 --iters 1"
ATTENTION = (
    "--batch_size 1 --q_head 4 --kv_head 2 --max_seqlen_q 512 --max_seqlen_k 512 --seqlens_q 512 --seqlens_k 512"
)
ARGUMENTS = {
    "ag_gemm": "--case check --no-autotune",
    "ag_moe": "--M 64 --iters 1 --warmup_iters 1",
    "all_to_all": "-N 256 -G 16 --topk 2",
    "all_to_all_single_2d": f"-M 64 -N 256 {QUICK}",
    "all_to_all_single_gemm": f"--M 256 --N 256 --K 256 --dtype int8 --check --check_rounds 1 {QUICK}",
    "all_to_all_vdev_2d_offset": "--world_size 2 --check --iters 1 --warmup_iters 1",
    "all_to_all_vdev_2d_offset_inter_node": "--check --iters 1 --warmup_iters 1",
    "allreduce": "--method one_shot --max_nbytes 65536 --stress --iters 1 --verify_shapes 2 --verify_hang 2",
    "decode_attn": "--case perf_8k",
    "distributed_wait": "--case correctness",
    "ep_a2a": "-M 64 -N 256 -G 16 --topk 2 --iters 1 --verify-iters 1 --sm_margin 4 --check",
    "ep_ll_a2a": "-M 8 -N 1024 -G 16 --topk 2 --iters 1 --verify-iters 1 --check",
    "ep_moe_fused": f"--ntokens 1024 --hidden_dim 256 --ffn_dim 128 --topk 2 --num_experts 8 {QUICK}",
    "ep_moe_inference": "-K 256 -N 256 -G 16 --topk 2",
    "fast_allgather": "--mode push_2d_ll -b 4096 -e 8192 --iters 2 --warmup_iters 1",
    "gemm_ar": f"256 256 256 --check --verify-iters 1 --num_comm_sms 2 {QUICK}",
    "gemm_rs": f"-M 512 -N 256 -K 256 --check --verify-iters 1 {QUICK}",
    "llm_ulysess_all2all_gemm_intra_node": f"1 4 256 128 256 --sp_size 2 --num_comm_sm 2 {QUICK}",
    "llm_ulysess_gemm_all2all_intra_node": f"1 256 256 64 768 --gqa 1 --sp_size 2 --num_comm_sm 2 {QUICK}",
    "llm_ulysess_post_attn_all2all_intra_node": f"1 256 4 128 --a2a_only --sp_size 2 --num_comm_sm 2 {QUICK}",
    "llm_ulysess_pre_attn_all2all_intra_node": f"1 256 12 64 --gqa 1 --sp_size 2 --num_comm_sm 2 {QUICK}",
    "moe_reduce_ar": f"512 2048 2048 4 2 {QUICK}",
    "moe_reduce_rs": f"512 2048 2048 4 2 {QUICK}",
    "pp": "--num_pp_groups 1 --max_tokens 64 --hidden_size 256 --iters 1 --warmup_iters 1",
    "reduce_scatter": f"--M 64 --N 512 {QUICK}",
    "sp_ag_attention_inter_node": f"{ATTENTION} --check {QUICK}",
    "sp_ag_attention_intra_node": f"{ATTENTION} --check {QUICK}",
    "sp_decode_attn": "--case correctness",
    "ulysses_sp_dispatch": f"1 256 8 64 --gqa 2 --check --verify-iters 1 {QUICK}",
    "ulysses_sp_infer_qkv_proj_a2a": f"256 256 4 128 2 128 --check --verify_iters 1 {QUICK}",
    "utils": "--case max_occupancy",
}
# Nodes, and ranks on each, for the programs that need more than two ranks.
LAYOUTS = {"07": (2, 2), "all_to_all_vdev_2d_offset_inter_node": (1, 8), "ep_moe_fused": (1, 4), "team_split": (1, 4)}
# What `--edit` does to a copy of a tutorial, as patterns and their replacements. docs/ranks.md explains the faults.
EDITS = {
    "faults": {
        "04": {"NVSHMEM_CMP_EQ": "NVSHMEM_CMP_GE"},
        "06": {r"signal_bufs\[rank\]": "signal_bufs[rank % local_world_size]"},
        "07": {
            r"(create_ag_gemm_context)\(A,[^)]*\)": r"\1(M, N, K, dtype, rank, WORLD_SIZE, LOCAL_WORLD_SIZE)",
            r"(?s)((?:set_signal|wait_eq)\(\S*)\.data_ptr\(\)(.*?), True\)": r"\1\2)",
            "ready_value=signal_target,": "ready_value=signal_target, local_world_size=local_world_size,",
        },
    },
    "loops": {"08": {r"iters=100,\s*warmup_iters=20": "iters=1, warmup_iters=1"}},
    "sizes": {
        "06": {"M, N = 8192, 16384": "M, N = 1024, 256"},
        "07": {"M = 8192": "M = 512", "N = 49152": "N = 1024", "K = 12288": "K = 256"},
        # With its own inputs, so short a sum would lie within the tolerance of zero.
        "08": {"M, N, K = 16384, 12288, 49152": "M, N, K = 1024, 256, 512", r"0\.01 \* scale": "0.1 * scale"},
    },
}
# Open MPI would otherwise use shared memory between the simulated nodes, and listen on every address.
OVER_LOOPBACK = {
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_osc": "^ucx,sm",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "MASTER_ADDR": "127.0.0.1",
}


def edited(program, name, kinds, folder):
    """The program, or a copy of it in `folder`; and the kinds of edit that the copy has had."""
    text, applied = program.read_text(), [kind for kind in kinds if name in EDITS[kind]]
    for pattern, replacement in (edit for kind in applied for edit in EDITS[kind][name].items()):
        text, count = re.subn(pattern, replacement, text)
        if not count:
            sys.exit(f"{program} has no {pattern}; the edits are for revision 1512a81")
    if applied:
        program = folder / program.name
        program.write_text(text)
    return program, applied


def command_for(words, nodes, each, device):
    run = [sys.executable, "-m", "tilewright", "run", "--device", "cpu" if device == "emulator" else device]
    if device == "emulator":
        words = ["-m", "tests.suites.emulated_rank", *words]
    if nodes == 1:
        return [*run, "-n", str(each), *words]
    command, threads = ["mpirun"], max(len(os.sched_getaffinity(0)) // (nodes * each), 1)
    for rank in range(nodes * each):
        place = f"TILEWRIGHT_NODE={rank // each} RANK={rank} WORLD_SIZE={nodes * each} LOCAL_RANK={rank % each}"
        place += f" LOCAL_WORLD_SIZE={each} OMP_NUM_THREADS={os.environ.get('OMP_NUM_THREADS', threads)}"
        command += [*[":"] * (rank > 0), "-n", "1", "env", *place.split(), *run, *words]
    return command


def judge(status, lines):
    complaints = [
        line.partition("]: ")[2] or line
        for line in lines
        if re.search(r"(Error|Exception|Failure|Construct)(:|$)|❌", line)
    ]
    if status or any("❌" in line for line in lines):
        return (complaints or lines[-1:] or ["no output"])[0][:240]
    skips = any(re.search(r"\bskip+(ing|ed)?\b", line, re.IGNORECASE) for line in lines)
    return "passed" if not skips else "passed, but skipped parts" if "✅" in "".join(lines) else "skipped itself"


def run(program, name, options):
    nodes, each = LAYOUTS.get(name, (options.nodes, options.ranks))
    inherited = map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(":"))
    log = options.out / f"{name}.log"
    # The programs leave profiles in the working folder, and tuning results in the home folder.
    with tempfile.TemporaryDirectory() as home, log.open("w") as output:
        variables = {
            "PYTHONPATH": ":".join([*inherited, str(ROOT), str(options.checkout / "python")]),
            "HOME": home,
            "XDG_CACHE_HOME": str(options.out / "cache"),
            "TILEWRIGHT_CPU_CAPABILITY": options.capability,
            "TILEWRIGHT_HEAP_SIZE": os.environ.get("TILEWRIGHT_HEAP_SIZE", "4G"),  # tutorial 08 outgrows 1G
            **(OVER_LOOPBACK if nodes > 1 else {}),
        }
        if options.device == "emulator":  # it is read as soon as the launcher's own Tilewright is imported
            variables["TILEWRIGHT_TEST_HOST_AS_CUDA"] = "1"
        program, edits = edited(program, name, options.edit, Path(home))
        command = command_for([program, *ARGUMENTS.get(name, "").split()], nodes, each, options.device)
        with subprocess.Popen(command, stdout=output, stderr=output, cwd=home, env=os.environ | variables) as launcher:
            try:
                verdict = judge(launcher.wait(options.timeout), log.read_text(errors="replace").splitlines())
            except subprocess.TimeoutExpired:
                launcher.terminate()  # killing mpirun would leave its ranks running
                verdict = f"no result in {options.timeout} s"
    return f"{verdict} [{nodes} x {each} ranks{''.join(f', {kind} edited' for kind in edits)}]"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("checkout", type=lambda path: Path(path).resolve())
    add("names", nargs="*")
    add("--out", type=lambda path: Path(path).resolve(), required=True, help="a folder for the logs")
    add("--device", choices=("cpu", "cuda", "emulator"), default="cpu")
    add("--nodes", type=int, default=1, help="more than one are simulated on this host, which needs mpirun")
    add("--ranks", type=int, default=2, help="on each node")
    add("--capability", default="9.0", help="the compute capability that the CPU claims")
    add("--edit", choices=EDITS, action="append", default=[], help="run copies of the tutorials with these changed")
    add("--timeout", type=int, default=300)
    options = parser.parse_intermixed_args()
    options.out.mkdir(parents=True, exist_ok=True)
    programs = {path.name[:2]: path for path in sorted(options.checkout.glob("tutorials/0[1-8]-*.py"))}
    programs |= {path.stem[5:]: path for path in sorted(options.checkout.glob("python/*/test/nvidia/test_*.py"))}
    for name in options.names or programs:
        start = time.monotonic()
        verdict = run(programs[name], name, options)
        print(f"{name} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)


if __name__ == "__main__":
    main()
