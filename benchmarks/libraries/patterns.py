"""Small kernels, each standing for a kind that is common in libraries and hard to compile well."""

from typing import Any

import torch
import triton
import triton.language as tl

from .groups import Work


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def launcher(kernel: Any, grid: tuple[int, ...], out: torch.Tensor, *args: Any, **kwargs: Any) -> Work:
    def work() -> Any:
        kernel[grid](out.zero_(), *args, **kwargs)
        return out

    return work


@triton.jit
def merge_parts(out, parts, weights, counts, most, D: tl.constexpr):
    row, d = tl.program_id(0), tl.arange(0, D)
    top, total, merged = -float("inf"), 0.0, tl.zeros([D], tl.float32)
    for part in range(tl.load(counts + row)):
        weight = tl.load(weights + row * most + part)
        value = tl.load(parts + (row * most + part) * D + d)
        higher = tl.maximum(top, weight)
        shrink, share = tl.exp(top - higher), tl.exp(weight - higher)
        top, total, merged = higher, total * shrink + share, merged * shrink + value * share
    tl.store(out + row * D + d, merged / total)


def case_serial_loop(small: bool) -> Work:
    """A long loop of small loads, in few programs: memory latency is the whole cost."""
    rows, most = (4, 8) if small else (32, 2048)
    counts = torch.full((rows,), most, device="cuda", dtype=torch.int32)
    return launcher(
        merge_parts, (rows,), random(rows, 64), random(rows, most, 64), random(rows, most), counts, most, 64
    )


@triton.jit
def row_sums(out, x, width, ROWS: tl.constexpr, STEP: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    sums = tl.zeros([ROWS, STEP], tl.float32)
    for start in range(0, width, STEP):
        columns = start + tl.arange(0, STEP)[None, :]
        sums += tl.load(x + rows[:, None] * width + columns, columns < width, other=0.0)
    tl.store(out + rows, tl.sum(sums, 1))


def case_tiny_tile_loop(small: bool) -> Work:
    rows, width = (16, 64) if small else (1024, 16384)
    return launcher(row_sums, (rows // 8,), random(rows), random(rows, width), width, 8, 8)


@triton.jit
def place_columns(out, x, width, out_width, first, count, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i // width * out_width + first + i % width, tl.load(x + i, i < count), i < count)


def case_flat_index(small: bool) -> Work:
    """A flat 64-bit index, taken apart by a run-time divisor."""
    n = 64 if small else 4096
    return launcher(place_columns, (n * n // 1024,), random(n, 2 * n), random(n, n), n, 2 * n, n, n * n, 1024)


@triton.jit
def pick_columns(out, x, index, width, count, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    column = tl.load(index + i % width, i < count, other=0)
    tl.store(out + i, tl.load(x + i // width * width + column, i < count), i < count)


def case_gather(small: bool) -> Work:
    n = 64 if small else 4096
    index = torch.randint(n, (n,), device="cuda")
    return launcher(pick_columns, (n * n // 512,), random(n, n), random(n, n), index, n, n * n, 512)


@triton.jit
def powers(out, points, count, TERMS: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, y, z = (
        tl.load(points + 3 * i, i < count),
        tl.load(points + 3 * i + 1, i < count),
        tl.load(points + 3 * i + 2, i < count),
    )
    for term in tl.static_range(TERMS):
        x = x * 0.5 + y * z
        tl.store(out + TERMS * i + term, x, i < count)


def case_records(small: bool) -> Work:
    """Records of 3 fields in and 11 out: every access is strided, and together they are dense."""
    n = 512 if small else 4 << 20
    return launcher(
        powers, (n // 64,), random(n, 11, dtype=torch.float16), random(n, 3, dtype=torch.float16), n, 11, 64
    )


@triton.jit
def unit_vector_gradient(dx, x, dy, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * width + column, column < width
    a, b = tl.load(x + at, inside, other=0.0), tl.load(dy + at, inside, other=0.0)
    square = tl.sum(a * a) + 1e-5
    tl.store(dx + at, (b - a * tl.sum(a * b) / square) * tl.rsqrt(square), inside)


def case_long_row_on_few_warps(small: bool) -> Work:
    rows, width = (2, 256) if small else (8, 16384)
    return launcher(
        unit_vector_gradient, (rows,), random(rows, width), random(rows, width), random(rows, width), width, width
    )


@triton.jit
def split_matvec(out, x, w, depth, N: tl.constexpr, STEP: tl.constexpr, SPLITS: tl.constexpr):
    n, row = tl.arange(0, N), tl.program_id(1)
    total = tl.zeros([N], tl.float32)
    for start in range(tl.program_id(0) * STEP, depth, STEP * SPLITS):
        k = start + tl.arange(0, STEP)
        total += tl.sum(
            tl.load(x + row * depth + k, k < depth, other=0.0)
            * tl.load(w + n[:, None] * depth + k, k < depth, other=0.0),
            1,
        )
    tl.atomic_add(out + row * N + n, total)


def case_split_k_atomics(small: bool) -> Work:
    """Many short programs that each hold a large tile and end in a float16 atomic."""
    rows, depth = (2, 512) if small else (256, 4096)
    x, w = random(rows, depth, dtype=torch.float16) / 8, random(256, depth, dtype=torch.float16) / 8
    return launcher(split_matvec, (64, rows), random(rows, 256, dtype=torch.float16), x, w, depth, 256, 256, 64)


@triton.jit
def exact_product(c, a, b, n, BLOCK: tl.constexpr):
    i, j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, n, 32):
        k = start + tl.arange(0, 32)
        total = tl.dot(tl.load(a + i[:, None] * n + k), tl.load(b + k[:, None] * n + j), total, input_precision="ieee")
    tl.store(c + i[:, None] * n + j, total)


def case_ieee_dot(small: bool) -> Work:
    n = 64 if small else 2048
    return launcher(exact_product, (n // 64, n // 64), random(n, n), random(n, n), random(n, n), n, 64)


@triton.jit
def wrapped_product(c, a, b, m, n, depth, BLOCK: tl.constexpr):
    i, j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, depth, 64):
        k = start + tl.arange(0, 64)
        total = tl.dot(tl.load(a + (i % m)[:, None] * depth + k), tl.load(b + k[:, None] * n + j % n), total)
    tl.store(c + i[:, None] * n + j, total.to(tl.float16), (i[:, None] < m) & (j < n))


def case_small_wrapped_product(small: bool) -> Work:
    """About 1024 cubed, with edge tiles that wrap by `%`."""
    m, n, depth = (80, 80, 64) if small else (1040, 1040, 1024)
    a, b, c = (random(*shape, dtype=torch.float16) for shape in ((m, depth), (depth, n), (m, n)))
    return launcher(wrapped_product, (triton.cdiv(m, 128), triton.cdiv(n, 128)), c, a, b, m, n, depth, 128, num_warps=8)
