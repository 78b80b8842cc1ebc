"""Kernels that are mostly dots."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from .cases import Sides, launcher, random


@triton.jit
def matmul(c, a, b, m, n, depth, b_rows, b_columns, TALL: tl.constexpr, WIDE: tl.constexpr, SPLITS: tl.constexpr = 1):
    i, j = tl.program_id(0) * TALL + tl.arange(0, TALL)[:, None], tl.program_id(1) * WIDE + tl.arange(0, WIDE)[None, :]
    total = tl.zeros([TALL, WIDE], c.dtype.element_ty if c.dtype.element_ty.is_int() else tl.float32)
    share = tl.cdiv(depth, SPLITS)
    for start in range(tl.program_id(2) * share, (tl.program_id(2) + 1) * share, 32):
        k = start + tl.arange(0, 32)
        left = tl.load(a + i * depth + k[None, :], (i < m) & (k[None, :] < depth), other=0)
        right = tl.load(b + k[:, None] * b_rows + j * b_columns, (k[:, None] < depth) & (j < n), other=0)
        total += tl.dot(left, right)
    if SPLITS == 1:
        tl.store(c + i * n + j, total, (i < m) & (j < n))
    else:
        tl.atomic_add(c + i * n + j, total, (i < m) & (j < n))


def product(a, b, tall, wide, splits=1, **options):
    (m, depth), n = a.shape, b.shape[1]
    grid = triton.cdiv(m, tall), triton.cdiv(n, wide), splits
    return launcher(matmul, grid, (m, n), a, b, m, n, depth, *b.stride(), tall, wide, splits, **options)


def case_float32() -> Sides:
    a, b = random(1024, 1024), random(1024, 1024)
    return product(a, b, 128, 128), lambda: a @ b


def case_float32_linear() -> Sides:
    a, b = random(512, 2048), random(1024, 2048).t()
    return product(a, b, 128, 256), lambda: a @ b


def case_bfloat16() -> Sides:
    a, b = random(1024, 1024, dtype=torch.bfloat16), random(1024, 1024, dtype=torch.bfloat16)
    return product(a, b, 128, 128, dtype=torch.bfloat16), lambda: a @ b


def case_int8() -> Sides:
    a, b = (torch.randint(-128, 128, (1024, 1024), dtype=torch.int8, device="cuda") for _ in "ab")
    return product(a, b.t(), 128, 128, dtype=torch.int32), lambda: torch._int_mm(a, b.t())


def case_split_k() -> Sides:
    a, b = random(256, 2048), random(2048, 512)
    return product(a, b, 64, 64, 16, make=torch.zeros), lambda: a @ b


@triton.jit
def convolve(out, x, w, images, size, channels, filters, PIXELS: tl.constexpr, FILTERS: tl.constexpr):
    """An implicit product: a row of the left factor is the 3 x 3 window of one pixel, on the layout NCHW."""
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    image, row, column = pixel // (size * size), pixel // size % size, pixel % size
    f = tl.program_id(1) * FILTERS + tl.arange(0, FILTERS)
    total = tl.zeros([PIXELS, FILTERS], tl.float32)
    for tap in range(9):
        y, z = row + tap // 3 - 1, column + tap % 3 - 1
        inside = (image < images) & (y >= 0) & (y < size) & (z >= 0) & (z < size)
        for start in range(0, channels, 32):
            c = start + tl.arange(0, 32)
            at = (image * channels * size + y) * size + z
            window = tl.load(x + at[:, None] + c * size * size, inside[:, None] & (c < channels), other=0.0)
            taps = tl.load(
                w + (f * channels + c[:, None]) * 9 + tap, (c[:, None] < channels) & (f < filters), other=0.0
            )
            total += tl.dot(window, taps)
    at = (image * filters * size + row) * size + column
    tl.store(out + at[:, None] + f * size * size, total, (image[:, None] < images) & (f < filters))


def case_convolution() -> Sides:
    x, w = random(4, 64, 56, 56), random(64, 64, 3, 3)
    return launcher(convolve, (98, 1), x.shape, x, w, 4, 56, 64, 64, 128, 64), lambda: F.conv2d(x, w, padding=1)


@triton.jit
def attend(out, q, k, v, length, D: tl.constexpr, BLOCK: tl.constexpr):
    i, d = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.program_id(1) * length * D + tl.arange(0, D)
    queries, total = tl.load(q + i * D + d) * D**-0.5, tl.zeros([BLOCK, D], tl.float32)
    top, weight = tl.full([BLOCK], -float("inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * BLOCK, BLOCK):
        j = start + tl.arange(0, BLOCK)
        scores = tl.where(i >= j, tl.dot(queries, tl.load(k + j * D + d[:, None])), -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, shrink = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total = tl.dot(shares, tl.load(v + j[:, None] * D + d), total * shrink[:, None])
        top, weight = higher, weight * shrink + tl.sum(shares, 1)
    tl.store(out + i * D + d, total / weight[:, None])


def case_attention() -> Sides:
    q, k, v = random(3, 1, 8, 1024, 64)
    ours = launcher(attend, (16, 8), q.shape, q, k, v, 1024, 64, 64)
    return ours, lambda: F.scaled_dot_product_attention(q, k, v, is_causal=True)


@triton.jit
def invert_unit_triangles(out, x, N: tl.constexpr):
    """By repeated squaring, as in the chunks of a delta rule: a chain of very small dots."""
    i = tl.arange(0, N)
    at = tl.program_id(0) * N * N + i[:, None] * N + i
    power = -tl.load(x + at)
    inverse = power + (i[:, None] == i)
    for _ in tl.static_range(N.bit_length() - 2):
        power = tl.dot(power, power)
        inverse += tl.dot(inverse, power)
    tl.store(out + at, inverse)


def case_chained_dots() -> Sides:
    x, eye = random(4096, 16, 16).tril(-1) / 4, torch.eye(16, device="cuda")

    def reference() -> torch.Tensor:
        power, inverse = -x, eye - x
        for _ in range(3):
            power = power @ power
            inverse = torch.baddbmm(inverse, inverse, power)
        return inverse

    return launcher(invert_unit_triangles, (4096,), x.shape, x, 16), reference
