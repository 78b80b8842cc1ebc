"""On sm_90 the matrix unit sums 8-bit floats in less than float32, and a kernel can bound how many."""

import re

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.compiler import ASTSource, GPUTarget


@tw.jit
def product(c, a, b, depth, HOW: tl.constexpr):
    i, total = tl.arange(0, 64), tl.zeros([64, 64], tl.float32)
    for start in range(0, depth, 128):
        k = start + tl.arange(0, 128)
        left, right = tl.load(a + i[:, None] * depth + k), tl.load(b + i * depth + k[:, None])
        if HOW == "added":
            total += tl.dot(left, right)
        else:
            total = tl.dot(left, right, total, max_num_imprecise_acc=HOW)
    tl.store(c + i[:, None] * 64 + i, total)


def ptx_of(how, architecture):
    types = {"c": "*fp32", "a": "*fp8e4nv", "b": "*fp8e4nv", "depth": "i32"}
    aligned = {index: [["tt.divisibility", 16]] for index in range(4)}
    return tw.compile(ASTSource(product, types, {"HOW": how}, aligned), GPUTarget("cuda", architecture, 32)).asm["ptx"]


@pytest.mark.parametrize("how, additions", [(None, 0), ("added", 1), (128, 1), (64, 2), (32, 4)])
def test_each_run_of_products_is_added_in_float32(how, additions):
    ptx, sums_in_a_thread = ptx_of(how, 90), 64 * 64 // 128
    assert ".f32.e4m3.e4m3" in ptx
    assert len(re.findall(r"\badd\.f32", ptx)) == additions * sums_in_a_thread
    assert "add.f32" not in ptx_of(how, 80)


@pytest.mark.parametrize("how", [0, 16])
def test_a_bound_below_one_instruction_multiplies_in_float16(how):
    assert ".f32.f16.f16" in ptx_of(how, 90)


@pytest.mark.parametrize("how", ["added", 0, 32, 128])
def test_the_error_of_a_long_product_is_bounded(target, how):
    depth = 512 if target.is_emulated else 16384
    a, b = np.random.default_rng(0).random((2, 64, depth)).astype(ml_dtypes.float8_e4m3fn)
    c = np.zeros((64, 64), np.float32)
    target.run(product, (1,), c, a, b, depth, how)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float).T, rtol=2e-3)


def test_a_negative_bound_is_refused():
    with pytest.raises(tw.CompilationError, match="cannot be negative"):
        ptx_of(-1, 90)
