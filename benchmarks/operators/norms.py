"""Normalisations, windows, and reductions along an axis that is not the last."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from .cases import Sides, launcher, random
from .elementwise import flat


@triton.jit
def along_middle(out, x, length, inner, LENGTH: tl.constexpr, INNER: tl.constexpr, FUNCTION: tl.constexpr):
    n, k = tl.arange(0, LENGTH)[:, None], tl.program_id(1) * INNER + tl.arange(0, INNER)
    at, inside = (tl.program_id(0) * length + n) * inner + k, (n < length) & (k < inner)
    tl.store(out + at, FUNCTION(tl.load(x + at, inside, other=-float("inf"))), inside)


def by_middle(function, x, inner_block):
    outer, length, inner = x.shape
    grid = outer, triton.cdiv(inner, inner_block)
    return launcher(
        along_middle, grid, x.shape, x, length, inner, triton.next_power_of_2(length), inner_block, function
    )


def case_softmax_of_middle() -> Sides:
    x = random(16, 200, 500)
    return by_middle(lambda t: tl.softmax(t, 0), x, 32), lambda: x.softmax(1)


def case_cumsum_of_middle() -> Sides:
    x = random(16, 200, 500)
    return by_middle(lambda t: tl.cumsum(t, 0), x, 8), lambda: x.cumsum(1)


@triton.jit
def max_of_middle(out, x, outer, length, inner, ROWS: tl.constexpr, STEP: tl.constexpr):
    """One program for each inner position, so that no access is contiguous."""
    m = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    top, where = tl.full([ROWS], -float("inf"), tl.float32), tl.zeros([ROWS], tl.int64)
    for start in range(0, length, STEP):
        n = start + tl.arange(0, STEP)
        at = (m[:, None] * length + n) * inner + tl.program_id(1)
        tile = tl.load(x + at, (m[:, None] < outer) & (n < length), other=-float("inf"))
        value, index = tl.max(tile, 1, return_indices=True)
        top, where = tl.maximum(top, value), tl.where(value > top, start + index, where)
    tl.store(out + m * inner + tl.program_id(1), where, m < outer)


def argmax_of(x: torch.Tensor) -> Sides:
    outer, _, inner = x.shape
    ours = launcher(
        max_of_middle, (triton.cdiv(outer, 8), inner), (outer, inner), x, *x.shape, 8, 256, dtype=torch.int64
    )
    return ours, lambda: x.argmax(1)


def case_argmax_of_middle() -> Sides:
    return argmax_of(random(64, 512, 48))


@triton.jit
def merge_moments(mean, count, squares, other_mean, other_count, other_squares):
    total = count + other_count
    share = other_count / tl.maximum(total, 1)
    step = other_mean - mean
    return mean + step * share, total, squares + other_squares + step * step * count * share


@triton.jit
def variance(out, x, rows, width, ROWS: tl.constexpr, STEP: tl.constexpr):
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    mean = count = squares = tl.zeros([ROWS, STEP], tl.float32)
    for start in range(0, width, STEP):
        j = start + tl.arange(0, STEP)
        inside = (i < rows) & (j < width)
        tile = tl.load(x + i * width + j, inside, other=0.0)
        mean, count, squares = merge_moments(mean, count, squares, tile, inside.to(tl.float32), 0.0)
    _, _, squares = tl.reduce((mean, count, squares), 1, merge_moments)
    tl.store(out + i, squares[:, None] / (width - 1), i < rows)


def case_variance() -> Sides:
    x = random(1024, 2000)
    return launcher(variance, (256,), 1024, x, 1024, 2000, 4, 1024), lambda: x.var(1)


@triton.jit
def batch_norm(out, x, images, channels, pixels, IMAGES: tl.constexpr, PIXELS: tl.constexpr):
    n = tl.arange(0, IMAGES)[:, None]
    planes = (n * channels + tl.program_id(0)) * pixels
    sums = squares = tl.zeros([IMAGES, PIXELS], tl.float32)
    for start in range(0, pixels, PIXELS):
        j = start + tl.arange(0, PIXELS)
        tile = tl.load(x + planes + j, (n < images) & (j < pixels), other=0.0)
        sums, squares = sums + tile, squares + tile * tile
    mean = tl.sum(sums) / (images * pixels)
    scale = tl.rsqrt(tl.sum(squares) / (images * pixels) - mean * mean + 1e-5)
    for start in range(0, pixels, PIXELS):
        j = start + tl.arange(0, PIXELS)
        inside = (n < images) & (j < pixels)
        tl.store(out + planes + j, (tl.load(x + planes + j, inside) - mean) * scale, inside)


def case_batch_norm() -> Sides:
    x = random(16, 128, 28, 28)
    ours = launcher(batch_norm, (128,), x.shape, x, 16, 128, 784, 16, 512)
    return ours, lambda: F.batch_norm(x, None, None, training=True)


@triton.jit
def short_norms(out, x, rows, width, ROWS: tl.constexpr, WIDE: tl.constexpr):
    i, j = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDE)
    inside = (i < rows) & (j < width)
    tile = tl.load(x + i * width + j, inside, other=0.0)
    centred = tl.where(inside, tile - tl.sum(tile, 1, keep_dims=True) / width, 0.0)
    tl.store(out + i * width + j, centred * tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / width + 1e-5), inside)


def case_norm_of_short_rows() -> Sides:
    x = random(32768, 48)
    return launcher(short_norms, (2048,), x.shape, x, 32768, 48, 16, 64), lambda: F.layer_norm(x, (48,))


@triton.jit
def add_up(out, x, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + i, i < count, other=0.0)))


def case_sum_of_all() -> Sides:
    x = random(1 << 22) + 1
    return launcher(add_up, (2048,), (), x, 1 << 22, 2048, make=torch.zeros), x.sum


@triton.jit
def any_in_rows(out, x, rows, width, ROWS: tl.constexpr, STEP: tl.constexpr):
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    found = tl.zeros([ROWS, STEP], tl.int1)
    for start in range(0, width, STEP):
        j = start + tl.arange(0, STEP)
        found |= tl.load(x + i * width + j, (i < rows) & (j < width), other=0) != 0
    tl.store(out + i, tl.reduce(found, 1, lambda a, b: a | b)[:, None], i < rows)


def case_any() -> Sides:
    x = random(2048, 2048) > 3.5
    return launcher(any_in_rows, (256,), 2048, x, 2048, 2048, 8, 1024, dtype=torch.bool), lambda: x.any(1)


@triton.jit
def window_sums(out, x, w, size, channels, TALL: tl.constexpr, WIDE: tl.constexpr):
    y, z = tl.program_id(1) * TALL + tl.arange(0, TALL)[:, None], tl.arange(0, WIDE)
    plane, total = tl.program_id(0) * size * size, tl.zeros([TALL, WIDE], tl.float32)
    for tap in range(9):
        row, column = y + tap // 3 - 1, z + tap % 3 - 1
        inside = (row >= 0) & (row < size) & (column >= 0) & (column < size)
        weight = tl.load(w + tl.program_id(0) % channels * 9 + tap)
        total += tl.load(x + plane + row * size + column, inside, other=0.0) * weight
    tl.store(out + plane + y * size + z, total, (y < size) & (z < size))


def case_depthwise_convolution() -> Sides:
    x, w = random(4, 96, 56, 56), random(96, 1, 3, 3)
    return launcher(window_sums, (384, 4), x.shape, x, w, 56, 96, 16, 64), lambda: F.conv2d(x, w, padding=1, groups=96)


@triton.jit
def interpolate(out, count, x, size, scaled, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    y, z = i // scaled % scaled * ((size - 1) / (scaled - 1)), i % scaled * ((size - 1) / (scaled - 1))
    row, column, plane = y.to(tl.int32), z.to(tl.int32), x + i // scaled // scaled * size * size
    total = tl.zeros([BLOCK], tl.float32)
    for corner in tl.static_range(4):
        near_row, near_column = row + corner // 2, column + corner % 2
        weight = (1 - tl.abs(y - near_row)) * (1 - tl.abs(z - near_column))
        at = tl.minimum(near_row, size - 1) * size + tl.minimum(near_column, size - 1)
        total += weight * tl.load(plane + at, i < count)
    tl.store(out + i, total, i < count)


def case_bilinear() -> Sides:
    x = random(1, 64, 64, 64)
    ours = flat(interpolate, (1, 64, 128, 128), x, 64, 128)
    return ours, lambda: F.interpolate(x, 128, mode="bilinear", align_corners=True)


@triton.jit
def drop(out, count, x, seed, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.where(tl.rand(seed, i) > 0.1, tl.load(x + i, i < count) / 0.9, 0.0), i < count)


def case_dropout() -> Sides:
    """The two sides drop other elements, so only the sums are compared."""
    x = random(1 << 20) + 4
    ours = flat(drop, x.shape, x, 7)
    return lambda: ours().sum(), lambda: F.dropout(x, 0.1).sum()
