"""Write the .tw files of this folder, which tests/c/remove_each.c reads. It needs no GPU.

PYTHONPATH=python python -m tests.ir.kernels.generate
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import tilewright
import tilewright.language as tl

FOLDER = Path(__file__).resolve().parent
TWC = FOLDER.parents[2] / "build/twc"


@tilewright.jit
def chunked_attention(q, k, v, decays, out, length, D: tl.constexpr, CHUNK: tl.constexpr):
    """Linear attention: a state is carried from chunk to chunk, and each chunk also attends to itself."""
    i, d = tl.arange(0, CHUNK), tl.arange(0, D)
    state = tl.zeros((D, D), tl.float32)
    for start in range(0, length, CHUNK):
        rows = tl.program_id(0) * length + start + i
        at = rows[:, None] * D + d[None, :]
        query, key, value = tl.load(q + at), tl.load(k + at), tl.load(v + at)
        decay = tl.exp(tl.cumsum(tl.load(decays + rows), 0))
        scores = tl.where(i[:, None] >= i[None, :], tl.dot(query, tl.trans(key)), 0.0)
        result = tl.dot(query, state.to(query.dtype)) * decay[:, None] + tl.dot(scores.to(value.dtype), value)
        tl.store(out + at, result)
        state = tl.dot(tl.trans(key), (value / decay[:, None]).to(key.dtype), state) * tl.min(decay)


@tilewright.jit
def locked_layer_norm_backward(x, weight, dy, dx, dw, locks, scale, BLOCK: tl.constexpr):
    """Groups of rows add their shares of the weight's gradient under a lock."""
    j, group = tl.arange(0, BLOCK), tl.program_id(0) % 4
    at = tl.program_id(0) * BLOCK + j
    normal, gradient = tl.load(x + at) * scale, tl.load(dy + at)
    weighted = gradient * tl.load(weight + j)
    tl.store(dx + at, (weighted - (normal * tl.sum(weighted * normal) + tl.sum(weighted)) / BLOCK) * scale)
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    tl.store(dw + group * BLOCK + j, tl.load(dw + group * BLOCK + j) + gradient * normal)
    tl.atomic_xchg(locks + group, 0)


@tilewright.jit
def gated_loop(x, scratch, weights, out, trips, N: tl.constexpr):
    """The second loop reads what the first has stored, so its producer must wait at a gate."""
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    own = scratch + tl.program_id(0) * trips * N * N
    for trip in range(trips):
        tl.store(own + trip * N * N + tile, tl.trans(tl.load(x + trip * N * N + tile)))
    total = tl.zeros((N, N), tl.float32)
    for trip in tl.range(trips, warp_specialize=True):
        total = tl.dot(tl.load(own + trip * N * N + tile), tl.load(weights + trip * N * N + tile), total)
    tl.store(out + tl.program_id(0) * N * N + tile, total)


@tilewright.jit
def short_matmul(a, b, out, N: tl.constexpr, TRIPS: tl.constexpr):
    """Too few trips for a producer, so the warps fill their own rings."""
    tile = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    total = tl.zeros((N, N), tl.float32)
    for trip in range(TRIPS):
        total = tl.dot(tl.load(a + trip * N * N + tile), tl.load(b + trip * N * N + tile), total)
    tl.store(out + tile, total)


def write(name, kernel, *arguments, warps=4, stages=3):
    from tilewright.runtime import _emulation

    with _emulation.host_as_cuda():
        compiled = kernel.warmup(*arguments, grid=(1,), num_warps=warps, num_stages=stages)
        text = compiled.asm["ir"]
    # twc drops the source positions, which hold absolute paths.
    text = subprocess.run([TWC, "-", "--passes", ""], input=text, capture_output=True, text=True, check=True).stdout
    (FOLDER / f"{name}.tw").write_text(f"; {json.dumps({'warps': warps, 'stages': stages})}\n{text}")


def main():
    sys.modules.update({"triton": tilewright, "triton.language": tl})
    from benchmarks.kernels import attention, matmul, memory

    f16, f32, i32, n = np.dtype("f2"), np.dtype("f4"), np.dtype("i4"), 4096
    write("matmul", matmul.matmul, f16, f16, f16, n, n, n, n, 1, n, 1, n, 1, 128, 256, 64, 8, warps=8)
    write("unaligned_matmul", matmul.matmul, f16, f16, f16, 99, 99, 99, 99, 1, 99, 1, 99, 1, 64, 64, 32, 8)
    odd = n + 8
    write("straddling_matmul", matmul.matmul, f16, f16, f16, n, n, odd, odd, 1, n, 1, n, 1, 128, 128, 64, 8, warps=8)
    write("int4_matmul", matmul.int4_matmul, f16, i32, f16, f16, n, n, n, 128, 64, 64, 64)
    write("attention", attention.attention, *[f16] * 4, n, 0.1, 128, True, 128, 64, warps=8)
    backward = [f16] * 4 + [f32] * 2
    write("key_value_gradients", attention.key_value_gradients, *backward, f16, f16, n, 0.1, 64, 64, 128, warps=8)
    write("query_gradients", attention.query_gradients, *backward, f16, n, 0.1, 128, 64, 64, stages=2)
    write("layer_norm_backward", memory.layer_norm_backward, *[f32] * 8, n, n, n)
    write("cumsum", memory.cumsum, f32, f32, n, n, n)
    write("chunked_attention", chunked_attention, f16, f16, f16, f32, f16, n, 64, 64)
    write("locked_layer_norm_backward", locked_layer_norm_backward, *[f32] * 5, i32, 0.1, 1024)
    write("gated_loop", gated_loop, f16, f16, f16, f32, n, 64)
    write("short_matmul", short_matmul, f16, f16, f32, 64, 4, stages=2)
    write("two_trip_matmul", short_matmul, f16, f16, f32, 64, 2)


if __name__ == "__main__":
    main()
