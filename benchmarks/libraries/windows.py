"""Kernels that read a window for each element, with sizes known only at run time. They are mostly addressing."""

import torch
import triton
import triton.language as tl

from .groups import Work
from .patterns import launcher, random

BLOCK = 256


@triton.jit
def convolve(out, x, weights, inputs, outputs, side, size, BLOCK: tl.constexpr):
    i, output, image = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1), tl.program_id(2)
    total = tl.zeros([BLOCK], tl.float32)
    for channel in range(inputs):
        for down in range(size):
            for across in range(size):
                row, column = i // side + down - size // 2, i % side + across - size // 2
                inside = (i < side * side) & (row >= 0) & (row < side) & (column >= 0) & (column < side)
                pixel = tl.load(x + ((image * inputs + channel) * side + row) * side + column, inside, other=0.0)
                total += pixel * tl.load(weights + ((output * inputs + channel) * size + down) * size + across)
    tl.store(out + (image * outputs + output) * side * side + i, total, i < side * side)


def case_convolution(small: bool) -> Work:
    images, inputs, outputs, side = (1, 2, 2, 5) if small else (8, 16, 32, 56)
    out, x = random(images, outputs, side, side), random(images, inputs, side, side)
    grid = triton.cdiv(side * side, BLOCK), outputs, images
    return launcher(convolve, grid, out, x, random(outputs, inputs, 3, 3), inputs, outputs, side, 3, BLOCK)


@triton.jit
def fold_columns(out, columns, side, steps, stride, count, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for down in tl.static_range(SIZE):
        for across in tl.static_range(SIZE):
            row, column = i // side % side + 1 - down, i % side + 1 - across
            is_step = (row >= 0) & (column >= 0) & (row % stride == 0) & (column % stride == 0)
            inside = (i < count) & is_step & (row // stride < steps) & (column // stride < steps)
            plane = (i // (side * side) * SIZE + down) * SIZE + across
            total += tl.load(columns + (plane * steps + row // stride) * steps + column // stride, inside, other=0.0)
    tl.store(out + i, total, i < count)


def case_col2im(small: bool) -> Work:
    planes, side = (2, 6) if small else (1024, 112)
    out, columns = random(planes, side, side), random(planes * 9, side // 2, side // 2)
    grid = (triton.cdiv(out.numel(), BLOCK),)
    return launcher(fold_columns, grid, out, columns, side, side // 2, 2, out.numel(), 3, BLOCK)


@triton.jit
def average_windows(out, x, side, steps, size, stride, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for down in range(size):
        for across in range(size):
            row, column = i // steps % steps * stride + down - 1, i % steps * stride + across - 1
            inside = (i < count) & (row >= 0) & (row < side) & (column >= 0) & (column < side)
            total += tl.load(x + (i // (steps * steps) * side + row) * side + column, inside, other=0.0)
    tl.store(out + i, total / (size * size), i < count)


def case_average_pool(small: bool) -> Work:
    planes, side = (2, 6) if small else (2048, 110)
    out, x = random(planes, side // 2, side // 2), random(planes, side, side)
    grid = (triton.cdiv(out.numel(), BLOCK),)
    return launcher(average_windows, grid, out, x, side, side // 2, 3, 2, out.numel(), BLOCK)


@triton.jit
def greatest_of_cubes(out, x, side, steps, count, SIZE: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    line, plane = i // steps, i // steps // steps
    greatest = tl.full([BLOCK], -float("inf"), tl.float32)
    for back in range(SIZE):
        for down in range(SIZE):
            for across in range(SIZE):
                depth, row, column = (
                    plane % steps * 2 + back - 1,
                    line % steps * 2 + down - 1,
                    i % steps * 2 + across - 1,
                )
                inside = (depth >= 0) & (depth < side) & (row >= 0) & (row < side) & (column >= 0) & (column < side)
                at = ((plane // steps * side + depth) * side + row) * side + column
                greatest = tl.maximum(greatest, tl.load(x + at, inside & (i < count), other=-float("inf")))
    tl.store(out + i, greatest, i < count)


def case_max_pool_3d(small: bool) -> Work:
    cubes, side = (2, 6) if small else (128, 62)
    out, x = random(cubes, *[side // 2] * 3), random(cubes, *[side] * 3)
    grid = (triton.cdiv(out.numel(), BLOCK),)
    return launcher(greatest_of_cubes, grid, out, x, side, side // 2, out.numel(), 3, BLOCK)


@triton.jit
def enlarge(out, x, side, larger, scale, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row, column = i // larger % larger * scale, i % larger * scale
    top, left = row.to(tl.int32), column.to(tl.int32)
    plane, total = x + i // (larger * larger) * side * side, tl.zeros([BLOCK], tl.float32)
    for down in tl.static_range(2):
        for across in tl.static_range(2):
            at = tl.minimum(top + down, side - 1) * side + tl.minimum(left + across, side - 1)
            weight = (1 - tl.abs(row - top - down)) * (1 - tl.abs(column - left - across))
            total += weight * tl.load(plane + at, i < count)
    tl.store(out + i, total, i < count)


def case_bilinear(small: bool) -> Work:
    planes, side = (2, 6) if small else (256, 128)
    out, x = random(planes, 2 * side, 2 * side), random(planes, side, side)
    return launcher(enlarge, (triton.cdiv(out.numel(), BLOCK),), out, x, side, 2 * side, 0.5, out.numel(), BLOCK)


@triton.jit
def sum_bags(out, table, picks, starts, width, BLOCK: tl.constexpr):
    i, bag = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1)
    total = tl.zeros([BLOCK], tl.float32)
    for member in range(tl.load(starts + bag), tl.load(starts + bag + 1)):
        total += tl.load(table + tl.load(picks + member) * width + i, i < width, other=0.0)
    tl.store(out + bag * width + i, total, i < width)


def case_embedding_bag(small: bool) -> Work:
    bags, rows, width = (4, 9, 8) if small else (16384, 50000, 1024)
    starts = torch.randint(1, 6, (bags + 1,), device="cuda").cumsum(0).int()
    picks = torch.randint(rows, (6 * bags + 6,), device="cuda", dtype=torch.int32)
    grid = triton.cdiv(width, BLOCK), bags
    return launcher(sum_bags, grid, random(bags, width), random(rows, width), picks, starts, width, BLOCK)
