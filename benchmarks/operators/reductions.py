"""Reductions, scans, sorts and atomics."""

import torch
import triton
import triton.language as tl

from .cases import Sides, launcher, random


@triton.jit
def column_sums(out, x, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr, ARE_LEADING: tl.constexpr):
    """With ARE_LEADING the columns are the tile's first axis, as Inductor and many libraries have it."""
    column, step = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS), tl.arange(0, ROWS)
    j, step = (column[:, None], step[None, :]) if ARE_LEADING else (column[None, :], step[:, None])
    sums = tl.zeros((j + step).shape, tl.float32)
    for start in range(0, height, ROWS):
        sums += tl.load(x + (start + step) * width + j, (start + step < height) & (j < width), other=0.0)
    tl.store(out + column, tl.sum(sums, 1 if ARE_LEADING else 0), column < width)


def case_column_sums() -> Sides:
    x = random(2048, 1024)
    return launcher(column_sums, (32,), 1024, x, 2048, 1024, 32, 32, False), lambda: x.sum(0)


def case_column_sums_transposed() -> Sides:
    x = random(2048, 1024)
    return launcher(column_sums, (16,), 1024, x, 2048, 1024, 64, 64, True), lambda: x.sum(0)


@triton.jit
def matrix_vector(out, a, v, m, n, row_stride, column_stride, ROWS: tl.constexpr, STEP: tl.constexpr):
    i = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    sums = tl.zeros([ROWS, STEP], tl.float32)
    for start in range(0, n, STEP):
        j = start + tl.arange(0, STEP)[None, :]
        tile = tl.load(a + i * row_stride + j * column_stride, (i < m) & (j < n), other=0.0)
        sums += tile * tl.load(v + j, j < n, other=0.0)
    tl.store(out + i, tl.sum(sums, 1)[:, None], i < m)


def case_matrix_vector() -> Sides:
    a, v = random(2048, 2048), random(2048)
    return launcher(matrix_vector, (64,), 2048, a, v, 2048, 2048, *a.stride(), 32, 64), lambda: a @ v


def case_matrix_vector_transposed() -> Sides:
    a, v = random(2048, 2048).t(), random(2048)
    return launcher(matrix_vector, (32,), 2048, a, v, 2048, 2048, *a.stride(), 64, 32), lambda: a @ v


@triton.jit
def along_rows(out, x, WIDTH: tl.constexpr, ROWS: tl.constexpr, KEPT: tl.constexpr, FUNCTION: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    tl.store(out + rows * KEPT + tl.arange(0, KEPT), FUNCTION(tl.load(x + rows * WIDTH + tl.arange(0, WIDTH))))


def by_rows(function, x, rows, kept, dtype=torch.float32):
    height, width = x.shape
    return launcher(along_rows, (height // rows,), (height, kept), x, width, rows, kept, function, dtype=dtype)


def case_argmax() -> Sides:
    x = random(1024, 2048)
    return by_rows(lambda t: tl.argmax(t, 1)[:, None], x, 1, 1, torch.int64), lambda: x.argmax(1, keepdim=True)


def case_cumsum() -> Sides:
    x = random(1024, 2048)
    return by_rows(lambda t: tl.cumsum(t, 1), x, 1, 2048), lambda: x.cumsum(1)


def case_sort() -> Sides:
    x = random(256, 1024)
    return by_rows(lambda t: tl.sort(t, 1), x, 1, 1024), lambda: x.sort(1).values


def case_top_k() -> Sides:
    x = random(4096, 256)
    return by_rows(lambda t: tl.topk(t, 8), x, 8, 8), lambda: x.topk(8).values


@triton.jit
def order_of(keys):
    """A bitonic network that carries indices, as libraries write one: each partner is a masked sum over a pair."""
    shape: tl.constexpr = keys.shape
    order = tl.broadcast_to(tl.arange(0, shape[1]), shape)
    for level in tl.static_range(1, shape[1].bit_length()):
        falls = tl.broadcast_to(tl.arange(0, shape[1]) >> level & 1, shape)
        for step in tl.static_range(level - 1, -1, -1):
            pairs: tl.constexpr = (keys.numel >> step + 1, 2, 1 << step)
            side = tl.arange(0, 2)[None, :, None]
            left = tl.broadcast_to(tl.sum(keys.reshape(pairs) * (1 - side), 1)[:, None, :], pairs).reshape(shape)
            right = tl.broadcast_to(tl.sum(keys.reshape(pairs) * side, 1)[:, None, :], pairs).reshape(shape)
            both = tl.broadcast_to(tl.sum(order.reshape(pairs), 1)[:, None, :], pairs).reshape(shape)
            swaps = (left > right) != (falls == 1)
            others = left.to(tl.int32, bitcast=True) ^ right.to(tl.int32, bitcast=True)
            keys = (keys.to(tl.int32, bitcast=True) ^ tl.where(swaps, others, 0)).to(tl.float32, bitcast=True)
            order = tl.where(swaps, both - order, order)
    return order


def case_argsort() -> Sides:
    x = random(1024, 256)
    return by_rows(order_of, x, 1, 256, torch.int64), lambda: x.argsort(1)


@triton.jit
def add_rows(out, x, index, WIDTH: tl.constexpr):
    row, j = tl.program_id(0), tl.arange(0, WIDTH)
    tl.atomic_add(out + tl.load(index + row) * WIDTH + j, tl.load(x + row * WIDTH + j))


def case_index_add() -> Sides:
    x, index = random(4096, 512), torch.randint(1000, (4096,), device="cuda")
    ours = launcher(add_rows, (4096,), (1000, 512), x, index, 512, make=torch.zeros)
    return ours, lambda: x.new_zeros(1000, 512).index_add_(0, index, x)


@triton.jit
def add_flat_rows(out, x, index, count, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(index + i // width, i < count)
    tl.atomic_add(out + row * width + i % width, tl.load(x + i, i < count), i < count)


def case_index_add_flat() -> Sides:
    x, index = random(4096, 500), torch.randint(1000, (4096,), device="cuda")
    ours = launcher(add_flat_rows, (2000,), (1000, 500), x, index, x.numel(), 500, 1024, make=torch.zeros)
    return ours, lambda: x.new_zeros(1000, 500).index_add_(0, index, x)


@triton.jit
def add_anywhere(out, x, index, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + tl.load(index + i), tl.load(x + i))


def case_put_accumulate() -> Sides:
    x, index = random(1 << 19), torch.randint(1 << 20, (1 << 19,), device="cuda")
    ours = launcher(add_anywhere, (512,), 1 << 20, x, index, 1024, make=torch.zeros)
    return ours, lambda: x.new_zeros(1 << 20).index_add_(0, index, x)


@triton.jit
def add_elements(out, x, index, WIDTH: tl.constexpr):
    row, j = tl.program_id(0), tl.arange(0, WIDTH)
    tl.atomic_add(out + row * WIDTH + tl.load(index + row * WIDTH + j), tl.load(x + row * WIDTH + j), sem="relaxed")


def case_scatter_add() -> Sides:
    x, index = random(1024, 1024), torch.randint(1024, (1024, 1024), device="cuda")
    ours = launcher(add_elements, (1024,), x.shape, x, index, 1024, make=torch.zeros)
    return ours, lambda: torch.zeros_like(x).scatter_add_(1, index, x)


@triton.jit
def count_values(out, x, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out + tl.load(x + i, i < count), 1, i < count)


def case_bincount() -> Sides:
    x = torch.randint(4096, (1 << 20,), device="cuda")
    return launcher(count_values, (1024,), 4096, x, 1 << 20, 1024, make=torch.zeros, dtype=torch.int64), x.bincount
