"""The ways to the back end, and what comes back when a kernel does not fit."""

import inspect
import os
import re
import subprocess

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.compiler import ASTSource, GPUTarget, compile
from tilewright.dist import language as ranks
from tilewright.errors import ArgumentError, OutOfResources, ToolchainError, UnsupportedLanguageConstruct
from tilewright.language.extra import libdevice
from tilewright.language.extra.cann import extension
from tilewright.tools import export

from .upstream import ROOT


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    return first + next(index for index, line in enumerate(lines) if text in line)


@tw.jit
def add(x, out, BLOCK: tl.constexpr):
    small = tl.load(x + tl.arange(0, 8))
    large = tl.load(x + tl.arange(0, BLOCK))
    tl.store(out + tl.arange(0, BLOCK), large + tl.max(small, 0))


@tw.jit
def product(x, out, BLOCK: tl.constexpr):
    i, k = tl.arange(0, BLOCK), tl.arange(0, 16)
    left, right = tl.load(x + i[:, None] * 16 + k[None, :]), tl.load(x + k[:, None] * BLOCK + i[None, :])
    whole = tl.dot(left, right)
    tl.store(out + i[:, None] * BLOCK + i[None, :], whole)


def for_npu(kernel, block, chip="a2", **options):
    source = ASTSource(kernel, {"x": "*fp32", "out": "*fp32"}, {"BLOCK": block})
    return compile(source, GPUTarget("npu", chip, 0), options)


def arrays():
    return np.ones(1 << 16, np.float32), np.zeros(1 << 16, np.float32)


def twc(*words, text, status=0, **variables):
    command = [ROOT / "build/twc", "-", *words]
    result = subprocess.run(command, input=text, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode == status, result.stderr
    return result


def test_compile_needs_no_tool(no_vendor, tmp_path):
    compiled = for_npu(add, 64, "Ascend910B3")
    assert compiled.metadata.target == GPUTarget("npu", "Ascend910B3", 0)
    assert compiled.asm["linalg"].startswith("// bishengir-compile --target=Ascend910B3 ")
    assert 'mix_mode = "aiv"' in compiled.asm["linalg"] and 'mix_mode = "mix"' in for_npu(product, 16).asm["linalg"]
    with pytest.raises(ToolchainError, match="no Ascend compiler"):
        compiled.asm["hivm"]
    with pytest.raises(ArgumentError, match="cannot be exported"):
        export(tmp_path / "library", add=compiled)
    with pytest.raises(ArgumentError, match="an Ascend chip is"):
        for_npu(add, 64, "a4")


def test_dumps(vendor, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_DUMP_DIR", str(tmp_path))
    compiled = for_npu(add, 96)
    dumps = {path.name.partition(".")[2]: path.read_text() for path in tmp_path.iterdir()}
    assert set(dumps) == {"ir", "optimised.ir", "ascend.ir", "mlir", "hivm.mlir"}
    assert (dumps["mlir"], dumps["hivm.mlir"]) == (compiled.asm["linalg"], compiled.asm["hivm"])
    assert twc("--emit", "mlir", "--lines", text=dumps["ir"]).stdout == dumps["mlir"]


def test_twc(vendor, no_vendor, tmp_path):
    text = add.warmup(*arrays(), 64, grid=(1,)).asm["ir"]
    twc("-o", tmp_path / "k.mlir", "--chip", "950", text=text)
    assert "--target=Ascend950PR_9589" in (tmp_path / "k.mlir").read_text()
    assert "--chip takes" in twc("--chip", "a4", text=text, status=2).stderr
    assert "vadd" in twc("--emit", "hivm", text=text, TILEWRIGHT_ASCEND_COMPILER=vendor).stdout
    large, place = add.warmup(*arrays(), 1 << 16, grid=(1,)).asm["ir"], f"{__file__}:{line_of(add, 'large =')}:"
    assert re.match(f"{place}\\d+: warning: by Tilewright's estimate", twc("--emit", "mlir", text=large).stderr)
    refused = twc("--emit", "hivm", text=large, status=1, TILEWRIGHT_ASCEND_COMPILER=vendor)
    assert re.match(f"{place}\\d+: error: the kernel needs", refused.stderr)
    assert "only the Ascend back end" in twc("--emit", "c", text=for_npu(add, 64).asm["ir"], status=1).stderr


@tw.jit
def hinted(x, out, BLOCK: tl.constexpr):
    tile = tl.load(x + tl.arange(0, BLOCK))
    extension.multibuffer(tile, 2)
    extension.compile_hint(tile, 'odd"name', [1, -2])
    extension.sync_block_set("vector", "cube", 3)
    tl.store(out + tl.arange(0, BLOCK), tile)


def test_hints_and_options(vendor, follow):
    follow("a2")
    launched = hinted[(1,)](*arrays(), 64, multibuffer=False, unit_flag=True, tile_mix_cube_loop=2, vf_merge_level=1)
    text = launched._for_ascend("a2").asm["linalg"]
    flags = text.partition("\n")[0].split()
    assert {"--enable-auto-multi-buffer=false", "--enable-hivm-unit-flag-sync=true", "--tile-mix-cube-loop=2"} < {
        *flags
    }
    assert "vf-merge" not in text and "--enable-vf-merge-level=1" in launched._for_ascend("950").asm["linalg"]
    assert '{"multi_buffer" = 2 : i32}' in text and '{"odd\\22name" = [1,-2]}' in text
    assert "sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_MTE2>]" in text
    with pytest.raises(ArgumentError, match="takes a bool, an integer or one word"):
        for_npu(hinted, 64, limit_auto_multi_buffer_of_local_buffer="no-limit --other")
    with pytest.raises(UnsupportedLanguageConstruct, match=r"Huawei's compiler refuses.*sometimes"):
        for_npu(hinted, 64, limit_auto_multi_buffer_of_local_buffer="sometimes")


OVERSIZED = [(add, 1 << 16, "large =", "UB", 196608), (product, 256, "tl.dot", "L0C", 131072)]


@pytest.mark.parametrize(("kernel", "block", "culprit", "buffer", "limit"), OVERSIZED, ids=["UB", "L0C"])
def test_an_oversized_tile(vendor, follow, kernel, block, culprit, buffer, limit):
    follow("a2")
    x, out = arrays()
    for _ in range(2):
        with pytest.raises(OutOfResources, match=f"test_routes.py:{line_of(kernel, culprit)}:") as caught:
            kernel[(1,)](x, out, block)
    assert (caught.value.name, caught.value.limit) == (buffer, limit) and 1 << 18 <= caught.value.required < 1 << 19
    assert not out.any()


@pytest.mark.parametrize(("kernel", "block", "culprit", "buffer", "limit"), OVERSIZED, ids=["UB", "L0C"])
def test_the_estimate_warns(no_vendor, follow, recwarn, kernel, block, culprit, buffer, limit):
    follow("a3")
    x, out = arrays()
    kernel[(1,)](x, out, block // 2)
    assert not recwarn.list
    kernel[(1,)](x, out, block)
    [warning] = recwarn.list
    assert warning.lineno == line_of(kernel, culprit) and re.search(
        f"estimate.*{buffer}.* {limit}", str(warning.message)
    )
    assert out.all()


def test_the_autotuner_drops_what_overflows(vendor, follow):
    def tuned():
        configs = [tw.Config({"BLOCK": block}) for block in (1 << 16, 1 << 10)]
        times = iter([1.0, 2.0])
        kernel = tw.autotune(configs, [], do_bench=lambda call, quantiles: next(times))(add)
        kernel[(1,)](*arrays())
        return kernel.best_config.kwargs["BLOCK"]

    assert tuned() == 1 << 16
    follow("a2")
    assert tuned() == 1 << 10


@tw.jit
def beyond(x, out, BLOCK: tl.constexpr):
    value = tl.load(x)
    if BLOCK == 0:
        value = libdevice.j0(value)
    if BLOCK == 1:
        ranks.notify(out.to(tl.pointer_type(tl.int32)), 0, 1, "add")
    tl.store(out, value)


def test_what_the_back_end_lacks(no_vendor, follow):
    for block, culprit, words in ((0, "j0", "no library function j0f"), (1, "notify", 'sig_op="add"')):
        with pytest.raises(UnsupportedLanguageConstruct, match=words) as caught:
            for_npu(beyond, block)
        assert caught.value.line == line_of(beyond, culprit)
    follow("a2")
    x, out = arrays()
    with pytest.warns(RuntimeWarning, match="not checked by Huawei's compiler"):
        beyond[(1,)](x, out, 0)
    assert out[0] == pytest.approx(0.7651977)


def test_other_complaints_come_back_at_their_line(follow, tmp_path, monkeypatch):
    """This compiler objects to the first op that it sees on the line of the large load."""
    line, program = line_of(add, "large ="), tmp_path / "objector"
    program.write_text(
        f"#!/bin/sh\necho 'loc(\"'$1'\":2:1): error: Failed to run it'\n"
        f"echo \"$(grep -m1 -o 'loc(.*:{line}:.*)' $1): error: not today\"\nexit 1\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("TILEWRIGHT_ASCEND_COMPILER", str(program))
    with pytest.raises(UnsupportedLanguageConstruct, match="refuses this for Ascend A2: not today") as caught:
        for_npu(add, 128)
    assert (caught.value.file, caught.value.line) == (__file__, line)


def test_a_crash_of_the_vendors_compiler_stops_no_run(follow, tmp_path, monkeypatch):
    program = tmp_path / "crasher"
    program.write_text("#!/bin/sh\necho 'Stack dump:'\nexit 139\n")
    program.chmod(0o755)
    monkeypatch.setenv("TILEWRIGHT_ASCEND_COMPILER", str(program))
    with pytest.raises(ToolchainError, match="Huawei's compiler crashed"):
        for_npu(add, 160)
    follow("a2")
    x, out = arrays()
    with pytest.warns(RuntimeWarning, match="crashed on it"):
        add[(1,)](x, out, 160)
    assert out[0] == 2
