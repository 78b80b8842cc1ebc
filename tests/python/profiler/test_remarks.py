"""Remarks, each beside the nearest kernel that must not get it. They need no device."""

import linecache
import subprocess
from pathlib import Path

import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright import _core

ROOT = Path(__file__).resolve().parents[3]
SM_90 = tw.compiler.GPUTarget("cuda", 90, 32)


def compiled_for(target, kernel, signature, aligned=None, options=None, **constants):
    """Every argument is a multiple of 16 unless `aligned` lists those that are."""
    hints = {(kernel.arg_names.index(name),): [["tt.divisibility", 16]] for name in aligned or signature}
    source = tw.compiler.ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants, hints)
    return tw.compile(source, target=target, options=options)


def remarks(*arguments, **keywords):
    """Each as the text of its line, and its own."""
    found = _core.remarks(compiled_for(*arguments, **keywords)._variant)
    return [(linecache.getline(*place).strip() if place else "", text) for place, text in found]


def texts(*arguments, **keywords):
    return [text for _, text in remarks(*arguments, **keywords)]


@pytest.fixture
def cpu():
    return tw.compiler.GPUTarget("cpu", 0, 0)


@tw.jit
def copy(out, x, index, step, HOW: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    at = i * step if HOW == "unknown" else i * 5 if HOW == "constant" else tl.load(index + i) if HOW == "index" else i
    value = tl.load(x + at, tl.load(index + i) > 0 if HOW == "masked" else None)
    tl.store(out + i, value)


COPY = {"out": "*fp32", "x": "*fp32", "index": "*i32", "step": "i32"}


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("unknown", "its stride, 'step', is unknown"),
        ("constant", "its stride is 5"),
        ("index", "its addresses are not known to be consecutive"),
    ],
)
def test_a_load_that_is_not_contiguous(how, cause, cpu):
    [(line, text)] = remarks(SM_90, copy, COPY, HOW=how, N=1024)
    assert line.startswith("value = tl.load(") and text == f"this load is not vectorised: {cause}"
    assert remarks(cpu, copy, COPY, HOW=how, N=1024) == [(line, f"this load gathers its elements: {cause}")]


def test_what_else_narrows_an_access(cpu):
    assert texts(SM_90, copy, COPY, HOW="plain", N=1024) == texts(cpu, copy, COPY, HOW="plain", N=1024) == []
    assert texts(SM_90, copy, COPY, options={"num_warps": 1}, HOW="unknown", N=32) == []  # a thread has one element
    assert texts(SM_90, copy, COPY, HOW="masked", N=1024) == [
        "this load is not vectorised: its mask may differ between neighbouring elements"
    ]
    assert remarks(SM_90, copy, COPY, aligned=["x"], HOW="plain", N=1024) == [
        (
            "tl.store(out + i, value)",
            "this store is not vectorised: its address is not known to be a multiple of 16 bytes",
        )
    ]


def test_rows_of_unknown_alignment():
    @tw.jit
    def clear(out, width):
        tl.store(out + tl.arange(0, 32)[:, None] * width + tl.arange(0, 32), 0.0)

    signature = {"out": "*fp32", "width": "i32"}
    assert texts(SM_90, clear, signature) == []
    assert texts(SM_90, clear, signature, aligned=["out"]) == [
        "this store is not vectorised: 'width' is not known to be a multiple of 4"
    ]


@tw.jit
def product(c, a, b, n, SIDE: tl.constexpr, HOW: tl.constexpr):
    at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
    total = tl.zeros([SIDE, SIDE], tl.float32)
    for k in range(n):
        left = tl.load(a + k * SIDE * SIDE + at, volatile=HOW == "volatile")
        right = tl.load(b + k * SIDE * SIDE + at)
        if HOW == "scaled":
            right *= 2
        total = tl.dot(left, right, total, input_precision="ieee" if HOW == "ieee" else "tf32")
        if HOW == "stores":
            tl.store(a + (k + n) * SIDE * SIDE + at, right)
    tl.store(c + at, total)


def factors(element):
    return {"c": "*fp32", "a": f"*{element}", "b": f"*{element}", "n": "i32"}


def test_a_dot_on_plain_multiply_adds():
    assert texts(SM_90, product, factors("fp32"), SIDE=64, HOW="ieee") == [
        'this dot runs on plain multiply-adds, not tensor cores: its precision is "ieee"'
    ]
    assert texts(SM_90, product, factors("fp16"), SIDE=64, HOW="plain") == []


def test_a_dot_that_warps_repeat():
    @tw.jit
    def beside_a_large_tile(c, a, b, n):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))
        tl.store(a + tl.arange(0, 65536), 0)

    found = texts(SM_90, beside_a_large_tile, factors("fp16"), options={"num_warps": 8})
    assert "this dot is computed 4 times over: it is not split among all 8 warps" in found


@pytest.mark.parametrize(("how", "cause"), [("volatile", "it is volatile"), ("stores", "may change what it reads")])
def test_a_load_that_is_not_pipelined(how, cause):
    found = remarks(SM_90, product, factors("fp16"), SIDE=64, HOW=how)
    [text] = [text for line, text in found if line.startswith("left = ") and "not pipelined" in text]
    assert text.endswith(cause)


def test_a_dot_that_the_cpu_cannot_join(cpu):
    assert texts(cpu, product, factors("fp32"), SIDE=64, HOW="plain") == []
    assert texts(cpu, product, factors("fp32"), SIDE=64, HOW="scaled") == [
        "this dot is not joined across the trips of its loop: a factor is computed or copied, not read in place"
    ]


def test_stages_and_warps_that_were_changed():
    found = remarks(SM_90, product, factors("fp16"), options={"num_stages": 8, "num_warps": 1}, SIDE=128, HOW="plain")
    about_kernel = [text for line, text in found if not line]
    assert [text.partition(" is ")[0] for text in about_kernel] == ["num_warps", "num_stages"]
    assert "not the 1 asked for" in about_kernel[0] and "not the 8 asked for" in about_kernel[1]


def test_a_conversion_counts_only_inside_a_loop():
    @tw.jit
    def transpose(out, x, n, LOOPS: tl.constexpr):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
        for k in range(n if LOOPS else 1):
            tl.store(out + k * 4096 + at, tl.trans(tl.load(x + k * 4096 + at)))

    signature = {"out": "*fp16", "x": "*fp16", "n": "i32"}
    assert texts(SM_90, transpose, signature, LOOPS=False) == []
    [(line, text)] = remarks(SM_90, transpose, signature, LOOPS=True)
    assert "tl.trans" in line and text == "a tile of f16[64x64] changes layout through shared memory, inside a loop"


def test_a_barrier_for_a_possible_overlap():
    @tw.jit
    def shift(x, y, distance, IN_PLACE: tl.constexpr):
        i = tl.arange(0, 1024)
        value = tl.load(x + distance + i)
        tl.store((x if IN_PLACE else y) + i, value)

    signature = {"x": "*fp32", "y": "*fp32", "distance": "i32"}
    assert texts(SM_90, shift, signature, IN_PLACE=False) == []
    [(line, text)] = remarks(SM_90, shift, signature, IN_PLACE=True)
    assert line.startswith("tl.store") and text.startswith(
        "a barrier was added before this store: it may overlap the load"
    )
    assert linecache.getline(__file__, int(text.split()[-1])).strip().startswith("value = tl.load")


def test_atomics(cpu):
    @tw.jit
    def raise_to(out, x, SEM: tl.constexpr):
        i = tl.arange(0, 1024)
        tl.atomic_max(out + i, tl.load(x + i), sem=SEM)

    signature = {"out": "*i32", "x": "*i32"}
    assert texts(SM_90, raise_to, signature, SEM="relaxed") == []
    assert texts(SM_90, raise_to, signature, SEM="acq_rel") == [
        'a barrier was added before this atomic, which releases: if it signals nothing, give it sem="relaxed"'
    ]
    assert texts(cpu, raise_to, signature, SEM="relaxed") == [
        "this atomic is not vectorised: it takes one element at a time"
    ]


@pytest.mark.skipif(not (ROOT / "build/twc").exists(), reason="there is no CMake build in build/")
@pytest.mark.parametrize(("kind", "words"), [("gpu", "is not vectorised"), ("cpu", "gathers its elements")])
def test_twc_prints_them(kind, words):
    text = compiled_for(SM_90, copy, COPY, HOW="constant", N=1024).asm["optimised_ir"]
    command = [ROOT / "build/twc", "-", "--emit", f"{kind}-remarks"]
    printed = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert printed == f"{__file__}:{copy.fn.__code__.co_firstlineno + 4}:13: this load {words}: its stride is 5\n"
