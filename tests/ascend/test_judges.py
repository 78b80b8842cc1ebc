"""Each part of the language must reach HIVM, and give through upstream MLIR what it gives on the CPU."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
import scipy.special

import tilewright as tw
import tilewright.language as tl
from tilewright import pl
from tilewright.compiler import ASTSource, GPUTarget, compile
from tilewright.dist import language as ranks
from tilewright.language.extra import libdevice
from tilewright.language.extra.cann import extension

from .upstream import ROOT, running_linalg

pytestmark = pytest.mark.usefixtures("mlir", "vendor")
N = tl.constexpr(32)


@tw.jit
def square():
    return tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]


@tw.jit
def masked_views(x, picks, out, n):
    i, j = tl.arange(0, N)[:, None], tl.arange(0, N)[None, :]
    plain = tl.load(x + square(), (i >= 3) & (j < n), 1.5)
    turned = tl.load(x + j * N + i, i < n, plain)
    tl.store(out + square(), turned + tl.load(x + j + 0 * i, i < n) + tl.load(x + N * N - 1 - square()), j >= 2)


@tw.jit
def gathers_and_scatters(x, picks, out, n):
    i = tl.arange(0, N)
    chosen = tl.load(picks + i)
    rows = tl.load(x + chosen[:, None] * N + i[None, :], (chosen % 3 > 0)[:, None] & (i < n)[None, :], -1.0)
    tl.store(out + N + chosen, tl.sum(rows, 1) + tl.load(x + chosen * chosen, chosen < n), chosen % 2 == 0)
    tl.store(out + i, tl.gather(tl.load(x + i), chosen, 0) + tl.histogram(chosen // 2, N) + tl.gather(i, chosen, 0))


@tw.jit
def compose(a, b, c, d):
    return a * c, b * c + d


@tw.jit
def reductions_and_scans(x, picks, out, n):
    i, tile = tl.arange(0, N), tl.load(x + square())
    _, affine = tl.associative_scan((tile / 4, tile), 1, compose, reverse=True)
    tl.store(out + square(), affine + tl.cumsum(tile, 0) + tl.max(tile, 1)[:, None] + tl.argmin(tile, 0)[None, :])
    tl.store(picks + i, tl.xor_sum(tl.load(picks + i), 0) + tl.reduce((tile / 4, tile), 0, compose)[1].to(tl.int32))


@tw.jit
def atomics(x, picks, out, n):
    i = tl.arange(0, N)
    old = tl.atomic_add(out + i, tl.load(x + i), i < n)
    tl.atomic_max(out + N + i, old + tl.load(x + N + i))
    seen = tl.atomic_xchg(picks + i, tl.atomic_or(picks + i, 64) + i)
    tl.store(out + 2 * N + i, tl.atomic_cas(picks + i, seen - 64 + i, seen))
    tl.atomic_add(out + 3 * N + seen % 4, tl.atomic_add(picks, 1).to(tl.float32))


@tw.jit
def control_flow(x, picks, out, n):
    i, count = tl.arange(0, N), tl.load(picks + 1) + 2
    total = tl.zeros((N,), tl.float32)
    for row in range(n - 1, 0, -3):
        total += tl.load(x + row * N + i) if row % 2 else tl.exp(tl.load(x + row)) * i
    while count != 1:
        count, total = count // 2, total * 0.5
    tl.store((x if n < 3 else out) + i, total)
    tl.store(out.to(tl.pointer_type(tl.int32)) + N + i, (tl.rand(n, i) * 2e9).to(tl.int32) // 1000)
    tl.store(out.to(tl.pointer_type(tl.int32)), n << 25)


@tw.jit
def slices(x, picks, out, n):
    tile = tl.load(x + square())
    part = extension.extract_slice(tile, (n % 8, 1), (8, 16), (1, 2))
    tile = extension.insert_slice(tile, extension.sort(part, descending=True), (16, 0), (8, 16), (1, 1))
    joined = tl.cat(tl.load(x + tl.arange(0, 16)), tl.flip(tl.load(x + tl.arange(16, 32)), 0))
    tl.store(out + square(), tl.where(tl.trans(tile > 0), tile, joined[None, :] + extension.get_element(tile, (n, 2))))


@tw.jit
def halves(x, picks, out, n):
    tile = tl.load(x + square())
    for lane in extension.parallel(0, 2, bind_sub_block=True):
        half = extension.extract_slice(tile, (lane * 16, 0), (16, N), (1, 1))
        tl.store(out + (lane * 16 + tl.arange(0, 16))[:, None] * N + tl.arange(0, N)[None, :], half * 2)


@tw.jit
def product_and_lanes(x, picks, out, n):
    tile = tl.load(x + square()).to(tl.float16)
    extension.compile_hint(tile, "dot_pad_only_k")
    product, first = tl.dot(tile, tl.trans(tile)), extension.sub_vec_id().to(tl.int32) * 16
    half = extension.extract_slice(product, (first, 0), (16, N), (1, 1))
    tl.store(out + (first + tl.arange(0, 16))[:, None] * N + tl.arange(0, N)[None, :], half + 1)


@tw.jit
def product_in_halves(x, picks, out, n):
    product = tl.dot(tl.load(x + square()), tl.load(x + square()))
    for lane in extension.parallel(0, 2, bind_sub_block=True):
        half = extension.extract_slice(product, (lane * 16, 0), (16, N), (1, 1))
        tl.store(out + (lane * 16 + tl.arange(0, 16))[:, None] * N + tl.arange(0, N)[None, :], half * 2)


@tw.jit
def attention(x, picks, out, n):
    query = tl.load(x + square())
    total, top, weight = tl.zeros((N, N), tl.float32), tl.full((N,), -1e30, tl.float32), tl.zeros((N,), tl.float32)
    for start in range(0, n, 16):
        keys = tl.load(x + (start + tl.arange(0, 16))[:, None] * N + tl.arange(0, N)[None, :])
        scores = tl.dot(query, tl.trans(keys))
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, shrink = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total, top = tl.dot(shares, keys, total * shrink[:, None]), higher
        weight = weight * shrink + tl.sum(shares, 1)
    tl.store(out + square(), total / weight[:, None])


def launched(kernel):
    random = np.random.default_rng(1)
    arrays = (
        random.standard_normal(1024, np.float32),
        random.permutation(32).astype(np.int32),
        np.ones(1024, np.float32),
    )
    return kernel[(1,)](*arrays, 21), arrays


KERNELS = (masked_views, gathers_and_scatters, reductions_and_scans, atomics, control_flow, slices, product_and_lanes)
CASES = [(kernel, "a2") for kernel in (*KERNELS, halves, product_in_halves, attention)] + [
    (halves, "a3"),
    (halves, "950"),
]


@pytest.mark.parametrize(
    ("kernel", "chip"), [*CASES, (product_in_halves, "950")], ids=lambda each: getattr(each, "__name__", each)
)
def test_both_judges(follow, kernel, chip):
    follow()
    compiled, wanted = launched(kernel)
    with running_linalg(chip) as ran:
        _, found = launched(kernel)
    assert ran == [compiled]
    for array, expected in zip(found, wanted, strict=True):
        np.testing.assert_allclose(array, expected, rtol=2e-4, atol=2e-5)
    hivm = compiled._for_ascend(chip).asm["hivm"]
    assert "linalg." not in hivm and "hivm.address_space<ub>" in hivm
    if kernel in (halves, product_and_lanes) or (kernel, chip) == (product_in_halves, "a2"):
        assert "get_sub_block_idx" in hivm and "limit_sub_block_id0" not in hivm  # which would drop lane 1's stores


def test_the_values_are_those_of_the_linalg(follow, monkeypatch):
    from . import upstream

    follow()
    monkeypatch.setattr(
        upstream, "with_stand_ins", lambda text, real=upstream.with_stand_ins: real(text).replace("mulf", "addf")
    )
    with running_linalg("a2"):
        _, (x, _, out) = launched(halves)
    np.testing.assert_array_equal(out, x + 2)


EDGES = [0.0, -0.0, 1e-6, -3e-5, 0.3, -0.5, 0.9, 0.9999, 1, -1, 1.5, 2.5, -2.5, 3.7, -7.25, 12.5, 30, 88, 1e10, np.inf]
FUNCTIONS = {
    **{name: getattr(np, name) for name in ("trunc", "rint", "sinh", "cosh", "log1p", "expm1", "cbrt")},
    **{name: getattr(np, "arc" + name[1:]) for name in ("asin", "acos", "asinh", "acosh", "atanh")},
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "lgamma": scipy.special.gammaln,
    "erfinv": scipy.special.erfinv,
    "cyl_bessel_i0": lambda x: np.where(np.isinf(x), np.inf, scipy.special.i0(x)),
    "logb": lambda x: np.floor(np.log2(abs(x))),
}
OF_TWO = {"copysign": np.copysign, "hypot": np.hypot, "nextafter": np.nextafter}


@tw.jit
def mathematics(x, out, ONE: tl.constexpr, TWO: tl.constexpr, COUNT: tl.constexpr):
    i = tl.arange(0, COUNT)
    value, other = tl.load(x + i), tl.load(x + COUNT - 1 - i)
    for index in tl.static_range(len(ONE)):
        tl.store(out + index * COUNT + i, getattr(libdevice, ONE[index])(value))
    for index in tl.static_range(len(TWO)):
        tl.store(out + (len(ONE) + index) * COUNT + i, getattr(libdevice, TWO[index])(value, other))


def test_the_library():
    x = np.array([*EDGES, np.nan], np.float32)
    out = np.zeros((len(FUNCTIONS) + len(OF_TWO), len(x)), np.float32)
    with running_linalg("a2"), np.errstate(all="ignore"):
        compiled = mathematics[(1,)](x, out, tuple(FUNCTIONS), tuple(OF_TWO), len(x))
        wanted = [each(x.astype(float)).astype(np.float32) for each in FUNCTIONS.values()]
        wanted += [each(x, x[::-1]) for each in OF_TWO.values()]
    for name, found, expected in zip([*FUNCTIONS, *OF_TWO], out, wanted, strict=True):
        relative = {"erfinv": 1e-4, "nextafter": 0}.get(name, 2e-6)
        np.testing.assert_allclose(found, expected, relative, 2e-6 * (name == "lgamma"), err_msg=name)
    assert "linalg." not in compiled._for_ascend("a2").asm["hivm"]


@tw.jit
def exchange(x, signals):
    other = (ranks.rank() + 1) % ranks.num_ranks()
    tl.store(ranks.symm_at(x, other) + tl.arange(0, N), 1.0)
    ranks.notify(signals, other)
    token = ranks.wait(signals, 1, "", "acquire")
    tl.store(x + N, tl.load(ranks.consume_token(x, token)))
    extension.sync_block_all("all_vector", 1)
    tl.device_print("first", tl.load(x))


def test_the_ranks_call_acl_shmem():
    source = ASTSource(exchange, {"x": "*fp32", "signals": "*i32"})
    hivm = compile(source, GPUTarget("npu", "a3", 0)).asm["hivm"]
    for symbol in ("my_pe", "n_pes", "ptr_float", "int32_p", "wait_int32"):
        assert any("call @" in line and f"aclshmem_{symbol}" in line for line in hivm.splitlines()), symbol


def test_pl(monkeypatch):
    path = str(ROOT / "examples/distributed/01_hello_rank.py")
    monkeypatch.setattr(sys, "argv", [path])
    example = runpy.run_path(path)
    with running_linalg("a2") as ran:
        example["main"]()
    x = np.zeros((2, 8, 8), np.float32)
    program = example["hello_rank"].compile(x, x.copy(), config=pl.RunConfig("cpu", pl.DistributedConfig([0, 1])))
    [kernel] = program.kernels_for_ascend("a3")
    assert len(ran) == 1 and "vadd" in kernel.asm["hivm"]


def test_the_example():
    command = [sys.executable, "-m", "tests.ascend.program", "--chip", "a2", "examples/ascend/split_product.py"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.stdout.splitlines() == ["OK", "a2: positive_product reached HIVM"], result.stderr
