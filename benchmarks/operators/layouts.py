"""Kernels that move elements about, or take tensors of any strides."""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl

from .cases import Sides, launcher, random
from .elementwise import flat


@triton.jit
def offset_of(i, sizes, strides):
    offset = 0
    for axis in tl.static_range(len(sizes) - 1, 0, -1):
        offset += i % sizes[axis] * strides[axis]
        i //= sizes[axis]
    return offset + i * strides[0]


@triton.jit
def strided_product(out, count, x, y, sizes, out_strides, x_strides, y_strides, BLOCK: tl.constexpr):
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        i = start + tl.arange(0, BLOCK)
        left = tl.load(x + offset_of(i, sizes, x_strides), i < count)
        right = tl.load(y + offset_of(i, sizes, y_strides), i < count)
        tl.store(out + offset_of(i, sizes, out_strides), left * right, i < count)


def product_of(x: torch.Tensor, y: torch.Tensor) -> Sides:
    strides = x.contiguous().stride(), x.stride(), y.expand_as(x).stride()
    return launcher(strided_product, (1024,), x.shape, x.numel(), x, y, tuple(x.shape), *strides, 512), lambda: x * y


def case_scale_small_planes() -> Sides:
    return product_of(random(32, 256, 14, 14), random(32, 256, 1, 1))


def case_multiply_slices() -> Sides:
    return product_of(*random(16, 256, 1024).chunk(2, 2))


def case_multiply_by_transpose() -> Sides:
    return product_of(random(16, 256, 256), random(16, 256, 256).mT)


def case_scale_short_rows() -> Sides:
    return product_of(random(8, 256, 256, 3), random(3))


@triton.jit
def add_blocks(out, x, y, shape, x_strides, y_strides, TALL: tl.constexpr, WIDE: tl.constexpr):
    across = tl.cdiv(shape[1], WIDE)
    corner = tl.program_id(0) // across * TALL, tl.program_id(0) % across * WIDE
    left = tl.load(tl.make_block_ptr(x, shape, x_strides, corner, (TALL, WIDE), (1, 0)), boundary_check=(0, 1))
    right = tl.load(tl.make_block_ptr(y, shape, y_strides, corner, (TALL, WIDE), (1, 0)), boundary_check=(0, 1))
    tl.store(
        tl.make_block_ptr(out, shape, x_strides, corner, (TALL, WIDE), (1, 0)), left + right, boundary_check=(0, 1)
    )


def case_add_column_by_blocks() -> Sides:
    x, y = random(2048, 1000), random(2048, 1)
    return launcher(add_blocks, (4096,), x.shape, x, y, (2048, 1000), (1000, 1), (1, 0), 1, 512), lambda: x + y


@triton.jit
def concatenate(out, count, x, y, x_width, y_width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row, column = i // (x_width + y_width), i % (x_width + y_width)
    left = tl.load(x + row * x_width + column, (i < count) & (column < x_width))
    right = tl.load(y + row * y_width + column - x_width, (i < count) & (column >= x_width))
    tl.store(out + i, tl.where(column < x_width, left, right), i < count)


def case_concatenate() -> Sides:
    x, y = random(2048, 500), random(2048, 300)
    return flat(concatenate, (2048, 800), x, y, 500, 300), lambda: torch.cat((x, y), 1)


@triton.jit
def flip_rows(out, count, x, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i // width * width + (width - 1 - i % width), i < count), i < count)


def case_flip() -> Sides:
    x = random(4096, 400)
    return flat(flip_rows, x.shape, x, 400), lambda: x.flip(1)


@triton.jit
def roll_rows(out, count, x, width, shift, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i // width * width + (i % width + width - shift) % width, i < count), i < count)


def case_roll() -> Sides:
    x = random(4096, 400)
    return flat(roll_rows, x.shape, x, 400, 7), lambda: x.roll(7, 1)


@triton.jit
def reflect(out, count, x, width, margin, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    column = tl.abs(i % (width + 2 * margin) - margin)
    column = tl.where(column >= width, 2 * (width - 1) - column, column)
    tl.store(out + i, tl.load(x + i // (width + 2 * margin) * width + column, i < count), i < count)


def case_reflect() -> Sides:
    x = random(4096, 400)
    return flat(reflect, (4096, 406), x, 400, 3), lambda: F.pad(x, (3, 3), "reflect")


@triton.jit
def pick_rows(out, table, index, rows, width, ROWS: tl.constexpr, WIDE: tl.constexpr):
    i, j = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDE)
    picked = tl.load(index + i, i < rows, other=0)
    tl.store(
        out + i * width + j, tl.load(table + picked * width + j, (i < rows) & (j < width)), (i < rows) & (j < width)
    )


def case_embedding() -> Sides:
    table, index = random(4000, 768), torch.randint(4000, (2048,), device="cuda")
    return launcher(pick_rows, (512,), (2048, 768), table, index, 2048, 768, 4, 1024), lambda: F.embedding(index, table)


@triton.jit
def gather_rows(out, x, index, rows, width, stride, ROWS: tl.constexpr, WIDE: tl.constexpr):
    i, j = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(1) * WIDE + tl.arange(0, WIDE)
    inside = (i < rows) & (j < width)
    picked = tl.load(index + i * width + j, inside, other=0)
    tl.store(out + i * width + j, tl.load(x + picked * stride + j, inside), inside)


def case_gather() -> Sides:
    x, index = random(256, 1000), torch.randint(256, (1024, 1000), device="cuda")
    return launcher(gather_rows, (128, 4), index.shape, x, index, 1024, 1000, 1000, 8, 256), lambda: x.gather(0, index)


@triton.jit
def fill_where(out, count, x, mask, value, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    is_filled = tl.load(mask + i, i < count, other=0)
    tl.store(out + i, tl.load(x + i, (i < count) & ~is_filled), (i < count) & ~is_filled)
    tl.store(out + i, value, (i < count) & is_filled)


def case_masked_fill() -> Sides:
    x, mask = random(1 << 21), random(1 << 21) > 0
    return flat(fill_where, x.shape, x, mask, 1.5), lambda: x.masked_fill(mask, 1.5)


@triton.jit
def compact(out, count, x, mask, ranks, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    is_kept = tl.load(mask + i, i < count, other=0)
    tl.store(out + tl.load(ranks + i, i < count) - 1, tl.load(x + i, i < count), is_kept)


def case_masked_select() -> Sides:
    x, mask = random(1 << 20), random(1 << 20) > 0
    ranks = mask.cumsum(0)
    ours = launcher(compact, (1024,), int(ranks[-1]), 1 << 20, x, mask, ranks, 1024)
    return ours, lambda: x.masked_select(mask)


@triton.jit
def outer(out, x, y, m, n, TALL: tl.constexpr, WIDE: tl.constexpr):
    i, j = tl.program_id(0) * TALL + tl.arange(0, TALL)[:, None], tl.program_id(1) * WIDE + tl.arange(0, WIDE)
    tl.store(out + i * n + j, tl.load(x + i, i < m) * tl.load(y + j, j < n), (i < m) & (j < n))


def case_outer() -> Sides:
    x, y = random(1500), random(1500)
    return launcher(outer, (47, 47), (1500, 1500), x, y, 1500, 1500, 32, 32), lambda: x.outer(y)


@triton.jit
def narrow(out, count, x, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < count) > 0, i < count)


def case_compare_halves() -> Sides:
    x = random(1 << 22, dtype=torch.float16)
    return flat(narrow, x.shape, x, dtype=torch.bool), lambda: x > 0


@triton.jit
def combine_bits(out, count, x, y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < count) & tl.load(y + i, i < count), i < count)


def case_and_of_bytes() -> Sides:
    x, y = torch.randint(256, (2, 1 << 22), dtype=torch.uint8, device="cuda")
    return flat(combine_bits, x.shape, x, y, dtype=torch.uint8), lambda: x & y
