"""On a GPU: a GEMM that consumes rows of A as a second stream delivers them, beside copying A and then multiplying.

python benchmarks/overlap.py

The share of the transfer that is hidden is (copy + GEMM - overlapped) / copy, with the first two each timed alone.
"""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Callable
from typing import Any

import torch

import tilewright
import tilewright.dist.language as dl
import tilewright.language as tl
from tilewright.compat._triton_dist.kernels.common_ops import set_signal

M, N, K, CHUNK_ROWS, ROUNDS = 8192, 16384, 4096, 512, 15
BLOCK_M, BLOCK_N, BLOCK_K = 128, 256, 64


@tilewright.jit(do_not_specialize=["delivery"])
def gemm(
    a, b, c, ready, delivery, M, N, K,
    CHUNK_ROWS: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """Persistent, as Triton-distributed's are. A chunk's signal holds the number of its last delivery."""
    down, across, depths = CHUNK_ROWS // BLOCK_M, N // BLOCK_N, tl.arange(0, BLOCK_K)
    for tile in range(tl.program_id(0), M // BLOCK_M * across, tl.num_programs(0)):
        chunk = tile // (down * across)
        rows = chunk * CHUNK_ROWS + tile % down * BLOCK_M + tl.arange(0, BLOCK_M)
        columns = tile // down % across * BLOCK_N + tl.arange(0, BLOCK_N)
        arrived = a if ready is None else dl.consume_token(a, dl.wait(ready + chunk, 1, "gpu", "acquire", delivery))
        sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
        for k in range(0, K, BLOCK_K):
            left = tl.load(arrived + rows[:, None] * K + k + depths[None, :])
            sums = tl.dot(left, tl.load(b + (k + depths[:, None]) * N + columns[None, :]), sums)
        tl.store(c + rows[:, None] * N + columns[None, :], sums)


def main() -> None:
    source = torch.randn(M, K).half().pin_memory()
    a, b = torch.empty(M, K, dtype=torch.half, device="cuda"), torch.randn(K, N, device="cuda").half()
    c, expected = torch.empty(M, N, dtype=torch.half, device="cuda"), source.cuda() @ b
    ready, courier = torch.zeros(M // CHUNK_ROWS, dtype=torch.int32, device="cuda"), torch.cuda.Stream()
    chunks = list(zip(a.split(CHUNK_ROWS), source.split(CHUNK_ROWS), ready.split(1), strict=True))
    grid, deliveries = (torch.cuda.get_device_properties().multi_processor_count,), itertools.count(1)

    def multiply(signals: Any, delivery: int = 0) -> None:
        sizes = M, N, K, CHUNK_ROWS, BLOCK_M, BLOCK_N, BLOCK_K
        gemm[grid](a, b, c, signals, delivery, *sizes, num_warps=8, num_stages=4)

    def deliver(some: list[Any], delivery: int) -> None:
        with torch.cuda.stream(courier):
            for to, rows, signal in some:
                to.copy_(rows, non_blocking=True)
                set_signal(signal, delivery, courier)

    def overlap() -> None:
        delivery = next(deliveries)
        deliver(chunks[:1], delivery)
        multiply(ready, delivery)  # now, or it would start only when the host had queued every copy
        deliver(chunks[1:], delivery)

    contenders: dict[str, Callable[[], Any]] = {
        "overlapped": overlap,
        "copy, then GEMM": lambda: (a.copy_(source, non_blocking=True), multiply(None)),
        "copy, then cuBLAS": lambda: torch.matmul(a.copy_(source, non_blocking=True), b, out=c),
        "copy alone": lambda: a.copy_(source, non_blocking=True),
        "GEMM alone": lambda: multiply(None),
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            a.zero_(), c.zero_()  # so that a load which ran early would show
            if name == "GEMM alone":
                a.copy_(source)
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            torch.cuda.synchronize()
            start.record()
            call()
            end.record()
            torch.cuda.synchronize()
            if name != "copy alone":
                torch.testing.assert_close(c, expected, atol=0.5, rtol=1e-2)
            times[name].append(start.elapsed_time(end))
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.2f} ms ({median / medians['overlapped']:.2f}x)")
    hidden = (medians["copy alone"] + medians["GEMM alone"] - medians["overlapped"]) / medians["copy alone"]
    print(f"{hidden:.0%} of the transfer is hidden")


if __name__ == "__main__":
    main()
