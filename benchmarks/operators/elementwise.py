"""Kernels that make each element by itself, most of them over a flat index."""

import math
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.language.extra import libdevice

from .cases import Sides, launcher, random

BLOCK = 1024


def flat(kernel: Any, shape: Any, *args: Any, **kwargs: Any) -> Any:
    count = math.prod(shape)
    return launcher(kernel, (triton.cdiv(count, BLOCK),), shape, count, *args, BLOCK=BLOCK, **kwargs)


@triton.jit
def strided_add(out, count, x, y, s1, s2, s3, x0, x1, x2, x3, y0, y1, y2, y3, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    i3, rest = i % s3, i // s3
    i2, rest = rest % s2, rest // s2
    i1, i0 = rest % s1, rest // s1
    a = tl.load(x + i0 * x0 + i1 * x1 + i2 * x2 + i3 * x3, i < count)
    tl.store(out + i, a + tl.load(y + i0 * y0 + i1 * y1 + i2 * y2 + i3 * y3, i < count), i < count)


def broadcast_add(x: torch.Tensor, y: torch.Tensor) -> Sides:
    return flat(strided_add, x.shape, x, y, *x.shape[1:], *x.stride(), *y.expand_as(x).stride()), lambda: x + y


def case_add_bias_of_rows() -> Sides:
    return broadcast_add(random(4, 8, 64, 768), random(768))


def case_add_bias_of_channels() -> Sides:
    return broadcast_add(random(8, 64, 56, 56), random(64, 1, 1))


@triton.jit
def pad(out, count, x, height, width, margin, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    wide, tall = width + 2 * margin, height + 2 * margin
    column, row, plane = i % wide - margin, i // wide % tall - margin, i // wide // tall
    inside = (i < count) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    tl.store(out + i, tl.load(x + (plane * height + row) * width + column, inside, other=0.0), i < count)


def case_pad() -> Sides:
    x = random(128, 112, 112)
    return flat(pad, (128, 116, 116), x, 112, 112, 2), lambda: F.pad(x, (2, 2, 2, 2))


@triton.jit
def lower_triangle(out, count, x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.where(i % n <= i // n, tl.load(x + i, i < count), 0.0), i < count)


def case_tril() -> Sides:
    x = random(1500, 1500)
    return flat(lower_triangle, x.shape, x, 1500), x.tril


@triton.jit
def upsample(out, count, x, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i // (2 * width) // 2 * width + i % (2 * width) // 2, i < count), i < count)


def case_upsample() -> Sides:
    x = random(1, 128, 64, 64)
    return flat(upsample, (1, 128, 128, 128), x, 64), lambda: F.interpolate(x, scale_factor=2)


@triton.jit
def max_pool(out, count, x, size, half, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    column, row, plane = i % half, i // half % half, i // half // half
    top = tl.full([BLOCK], -float("inf"), tl.float32)
    for down in tl.static_range(-1, 2):
        for across in tl.static_range(-1, 2):
            y, z = 2 * row + down, 2 * column + across
            inside = (i < count) & (y >= 0) & (y < size) & (z >= 0) & (z < size)
            top = tl.maximum(top, tl.load(x + (plane * size + y) * size + z, inside, other=-float("inf")))
    tl.store(out + i, top, i < count)


def case_max_pool() -> Sides:
    x = random(128, 112, 112)
    return flat(max_pool, (128, 56, 56), x, 112, 56), lambda: F.max_pool2d(x, 3, 2, 1)


@triton.jit
def pick_columns(out, count, x, index, width, BLOCK: tl.constexpr):
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    column = tl.load(index + i % width, i < count, other=0)
    tl.store(out + i, tl.load(x + i // width * width + column, i < count), i < count)


def case_index_select() -> Sides:
    x, index = random(1024, 1024), torch.randint(1024, (1024,), device="cuda")
    return flat(pick_columns, x.shape, x, index, 1024), lambda: x.index_select(1, index)


@triton.jit
def transpose(out, x, n, BLOCK: tl.constexpr):
    i, j = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + j * n + i, tl.load(x + i * n + j, (i < n) & (j < n)), (i < n) & (j < n))


def case_transpose() -> Sides:
    x = random(1500, 1500)
    return launcher(transpose, (47, 47), x.shape, x, 1500, 32), lambda: x.t().contiguous()


@triton.jit
def rotate_pairs(out, x, cos, sin, HEADS: tl.constexpr, D: tl.constexpr, BY_PARTNER: tl.constexpr):
    token = tl.program_id(0)
    rows = (token * HEADS + tl.arange(0, HEADS)[:, None]) * D
    if BY_PARTNER:
        d = tl.arange(0, D)
        c, s = tl.load(cos + token * (D // 2) + d // 2), tl.load(sin + token * (D // 2) + d // 2)
        own, partner = tl.load(x + rows + d), tl.load(x + rows + d + (d + 1) % 2 * 2 - 1)
        tl.store(out + rows + d, own * c + tl.where(d % 2 == 0, -partner, partner) * s)
    else:
        d = tl.arange(0, D // 2)
        c, s = tl.load(cos + token * (D // 2) + d), tl.load(sin + token * (D // 2) + d)
        even, odd = tl.load(x + rows + 2 * d), tl.load(x + rows + 2 * d + 1)
        tl.store(out + rows + 2 * d, even * c - odd * s)
        tl.store(out + rows + 2 * d + 1, even * s + odd * c)


def interleaved_rope(by_partner: bool, dtype: torch.dtype) -> Sides:
    x, cos, sin = random(1024, 16, 128, dtype=dtype), random(1024, 1, 64), random(1024, 1, 64)
    turns = torch.complex(cos, sin)
    return (
        launcher(rotate_pairs, (1024,), x.shape, x, cos, sin, 16, 128, by_partner, dtype=dtype),
        lambda: torch.view_as_real(torch.view_as_complex(x.float().unflatten(2, (64, 2))) * turns).flatten(2).to(dtype),
    )


def case_rope_by_strides() -> Sides:
    return interleaved_rope(False, torch.float32)


def case_rope_by_partners() -> Sides:
    return interleaved_rope(True, torch.bfloat16)


@triton.jit
def apply(out, count, operands, FUNCTION: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, FUNCTION(*[tl.load(x + i, i < count) for x in operands]), i < count)


def library_function(name: str, *operands: torch.Tensor) -> Sides:
    return flat(apply, operands[0].shape, operands, getattr(libdevice, name)), lambda: getattr(torch, name)(*operands)


def case_asin() -> Sides:
    return library_function("asin", random(1 << 20).tanh())


def case_tan() -> Sides:
    return library_function("tan", random(1 << 20).tanh())


def case_sinh() -> Sides:
    return library_function("sinh", random(1 << 20))


def case_erfinv() -> Sides:
    return library_function("erfinv", random(1 << 20).tanh())


def case_atan2() -> Sides:
    return library_function("atan2", random(1 << 20), random(1 << 20))


def case_fmod() -> Sides:
    return library_function("fmod", random(1 << 20), random(1 << 20))
