"""Run Triton-distributed's tutorials and NVIDIA tests, unchanged, on ranks of this node. See docs/suites.md.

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
    "all_to_all_vdev_2d_offset_inter_node": "--world_size 2 --check --iters 1 --warmup_iters 1",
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


def run(program, name, options):
    launcher = [sys.executable, "-m", "tilewright", "run", "--device", options.device, "-n", str(options.ranks)]
    folders = [*map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(":")), str(options.checkout / "python")]
    log = options.out / f"{name}.log"
    # The programs leave profiles in the working folder, and tuning results in the home folder.
    with tempfile.TemporaryDirectory() as home, log.open("w") as output:
        variables = {"PYTHONPATH": ":".join(folders), "HOME": home, "XDG_CACHE_HOME": str(options.out / "cache")}
        command = [*launcher, program, *ARGUMENTS.get(name, "").split()]
        try:
            status = subprocess.run(
                command, stdout=output, stderr=output, cwd=home, env=os.environ | variables, timeout=options.timeout
            ).returncode
        except subprocess.TimeoutExpired:
            return f"no result in {options.timeout} s"
    lines = log.read_text(errors="replace").splitlines()
    complaints = [
        line.partition("]: ")[2] or line
        for line in lines
        if re.search(r"(Error|Exception|Failure|Construct)(:|$)|❌", line)
    ]
    if status or any("❌" in line for line in lines):
        return (complaints or lines or ["no output"])[0][:240]
    skips = any(re.search(r"\bskip+(ing|ed)?\b", line, re.IGNORECASE) for line in lines)
    return "passed" if not skips else "passed, but skipped parts" if "✅" in "".join(lines) else "skipped itself"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=lambda path: Path(path).resolve())
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", type=lambda path: Path(path).resolve(), required=True, help="a folder for the logs")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--timeout", type=int, default=300)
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
