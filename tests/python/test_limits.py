"""What lies beyond a stated limit is refused clearly, what lies just within it runs, and large tensors work."""

import mmap
import runpy
import sys

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import CompilationError

HEADER = """\
import tilewright as tw, tilewright.language as tl
@tw.jit
def descend(x, depth: tl.constexpr):
    return x + 1 if depth == 0 else descend(x, depth - 1)
@tw.jit
def nest(out, n, depth: tl.constexpr):
    if n > 0:
        for _ in range(n):
            if n > 0:
                if n > 0:
                    if depth:
                        nest(out, n, depth - 1)
                    else:
                        tl.store(out, 1)
@tw.jit
def fork(depth: tl.constexpr):
    for _ in tl.static_range(1000 if depth else 0):
        fork(depth - 1)
@tw.jit(do_not_specialize=["n"])
def kernel(out, n):
"""


def launch(folder, target, body):
    path = folder / "kernel.py"
    path.write_text(HEADER + "".join(f"    {line}\n" for line in body.splitlines()))
    out = target.zeros(1, np.int32)
    runpy.run_path(str(path))["kernel"][(1,)](out, 1)
    return target.numpy(out)[0]


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(out, tl.sum(tl.full((1,) * 16, n, tl.int32)))",
        "tl.store(out, descend(0, 60))",
        "nest(out, n, 24)",
        "x = n\nfor i in tl.static_range(3000): x = x * n + (i & 0)\ntl.store(out, x)",
        "tl.store(out, " + " * ".join(["n"] * 300) + ")",
        "x = n\n" + "if n > 9: x = 0\n" + "elif n > 9: x = 0\n" * 60 + "tl.store(out, x)",
    ],
    ids=["rank", "recursion", "nesting", "unrolling", "a long expression", "a long chain of branches"],
)
def test_within_the_limits(tmp_path, target, body):
    assert launch(tmp_path, target, body) == 1


@pytest.mark.targets("cpu")
def test_the_largest_tile(tmp_path, target):
    assert launch(tmp_path, target, "tl.store(out, tl.sum(tl.arange(0, 2**20) * n & 1))") == 2**19


@pytest.mark.targets("cpu")
@pytest.mark.timeout(120)
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("tl.arange(0, 2**20 + 1)", "exceeds the maximum"),
        ("tl.zeros((2**40, 2**40), tl.int8)", "too large for an axis"),
        ("tl.arange(0, 2048)[:, None] + tl.arange(0, 1024)[None, :]", "exceeds the maximum"),
        ("tl.zeros((1,) * 17, tl.int8)", "16"),
        ("tl.zeros((1,) * 16, tl.int8)[None]", "16"),
        ("descend(0, 70)", "recursion must stop"),
        ("nest(out, n, 50)", "nested too deeply"),
        ("for i in tl.static_range(10**9): pass", "unrolled at most"),
        (
            "for i in tl.static_range(10**4):\n  for j in tl.static_range(10**4): pass",
            "unrolls and inlines more than 131072",
        ),
        ("fork(40)", "unrolls and inlines more than 131072"),
    ],
)
def test_beyond_the_limits(tmp_path, target, body, complaint):
    with pytest.raises(CompilationError, match=f"kernel.py:\\d+:\\d+: .*({complaint})"):
        launch(tmp_path, target, body)


def nested(depth, before, after):
    """Loops `depth` deep, with a line before each and another at its end."""
    heads = [f"{'  ' * d}{before.format(d=d)}\n{'  ' * d}for i{d} in range(n):\n" for d in range(depth)]
    tails = [f"{'  ' * (d + 1)}{after.format(d=d)}\n" for d in reversed(range(depth))]
    return "".join([*heads, f"{'  ' * depth}WALKS\n", *tails])


@pytest.mark.targets("cpu")
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("pass", "if i{d} == 3: break"),
        ("pass", "if i{d} == 3: return"),
        ("a{d} = 0", "a{d} += tl.arange(0, 2)"),
        ("a{d} = [n]", "a{d}.append(a{d}.pop() + 1)"),
    ],
)
def test_nested_loops_do_not_multiply_their_walks(tmp_path, target, monkeypatch, before, after):
    walks = []
    monkeypatch.setattr(tl, "count_walk", lambda: walks.append(1), raising=False)
    body = nested(12, before, after).replace("WALKS", "tl.count_walk(); tl.store(out, 1)")
    assert launch(tmp_path, target, body) == 1
    assert len(walks) <= 4 * 12


@pytest.mark.targets("cpu")
def test_types_that_never_settle_in_time(tmp_path, target, monkeypatch):
    monkeypatch.setattr("tilewright._frontend.loops._MAX_WALKS", 16)
    names = [f"a{number}" for number in range(20)]  # each walk takes the tile one name further
    body = f"{' = '.join(names)} = 0\nfor _ in range(n): {', '.join(names)} = {', '.join(names[1:])}, tl.arange(0, 2)"
    with pytest.raises(CompilationError, match="too many steps to settle"):
        launch(tmp_path, target, body)


def test_nesting_when_python_allows_more(tmp_path, target):
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        assert launch(tmp_path, target, "nest(out, n, 48)") == 1
        with pytest.raises(CompilationError, match="nested more than 198 deep"):
            launch(tmp_path, target, "nest(out, n, 49)")
    finally:
        sys.setrecursionlimit(usual)


# ---- Beyond 2^31 elements ----

ROWS, COLUMNS = 2**16 + 64, 2**16  # more than 2^32 elements


@pytest.fixture
def huge(target):
    """Bytes that are zero where the tests look. On the host, only the pages that are touched exist."""
    if target.is_cuda and not target.is_emulated:
        import torch

        return torch.zeros((ROWS, COLUMNS), dtype=torch.int8, device="cuda")
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
    return np.frombuffer(mmap.mmap(-1, ROWS * COLUMNS, flags), np.int8).reshape(ROWS, COLUMNS)


@pytest.mark.parametrize("check", [False, True])
@pytest.mark.parametrize("edge", [2**31, 2**32])
def test_offsets_beyond_32_bits(target, huge, edge, check):
    @tw.jit
    def mark(x, start, n):
        i = start + tl.program_id(0).to(tl.int64) * 64 + tl.arange(0, 64)
        tl.store(x + i, tl.load(x + i, mask=i < n) + (i - start).to(tl.int8), mask=i < n)

    mark[(2,)](huge, edge - 50, edge + 50, check=check)
    assert target.numpy(huge.reshape(-1)[edge - 50 : edge + 52]).tolist() == [*range(100), 0, 0]


@pytest.mark.parametrize("way", ["pointers", "a block pointer", "a descriptor", "a loop"])
def test_rows_beyond_32_bits(target, huge, way):
    @tw.jit
    def mark(x, rows, columns, WAY: tl.constexpr):
        first = rows - 96
        tile = (tl.arange(0, 128)[:, None] + tl.zeros((128, 32), tl.int32)).to(tl.int8)
        if WAY == "pointers":
            row = first + tl.arange(0, 128)[:, None]
            tl.store(x + row.to(tl.int64) * columns + tl.arange(0, 32)[None, :], tile, mask=row < rows)
        elif WAY == "a block pointer":
            block = tl.make_block_ptr(x, (rows, columns), (columns, 1), (first, 0), (128, 32), (1, 0))
            tl.store(block, tile, boundary_check=(0,))
        elif WAY == "a descriptor":
            tl.make_tensor_descriptor(x, (rows, columns), (columns, 1), (128, 32)).store((first, 0), tile)
        else:
            at = x + tl.arange(0, 32)
            for row in range(rows):
                if row >= first:
                    tl.store(at, (row - first).to(tl.int8))
                at += columns

    mark[(1,)](huge, ROWS, COLUMNS, way, num_warps=1)
    assert (target.numpy(huge[-96:, :32]) == np.arange(96)[:, None]).all()
    assert not target.numpy(huge[:128, :32]).any()
