"""Each GPU from sm_80 to sm_121 gets PTX that names it, claims no later a version than it needs, and assembles."""

import re
import subprocess

import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.compiler import ASTSource, GPUTarget
from tilewright.runtime import _gpu

TARGETS = {
    80: "sm_80", 86: "sm_80", 89: "sm_89", 90: "sm_90a", 100: "sm_100a", 103: "sm_103a", 120: "sm_120a", 121: "sm_121a",
}  # fmt: skip


@tw.jit
def product(a, b, c, K):
    i, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for k in range(0, K, 64):
        total = tl.dot(tl.load(a + i[:, None] * K + k + i), tl.load(b + i * K + k + i[:, None]), total)
    tl.store(c + i[:, None] * 64 + i, total)


@tw.jit
def normalise(a, b, c, K):
    i = tl.arange(0, 512)
    weights = tl.exp(tl.load(a + i, mask=i < K, other=0).to(tl.float32))
    tl.store(b + i, weights / tl.sum(weights))


@tw.jit
def accumulate(a, b, c, K):
    i = tl.arange(0, 512)
    tl.atomic_add(c + i, tl.load(a + i).to(tl.float32), sem="relaxed")


@tw.jit
def to_fp4(a, b, c, K):
    value = tl.load(c + tl.arange(0, 128))
    text: tl.constexpr = "{ .reg .b8 t; cvt.rn.satfinite.e2m1x2.f32 t, $1, $2; cvt.u32.u8 $0, t; }"
    if tl.target_info.cuda_capability_geq(10, 0):
        value = tl.inline_asm_elementwise(text, "=r,f,f", [value, value], tl.int32, True, 1).to(tl.float32)
    tl.store(c + tl.arange(0, 128), value)


def ptx_of(kernel, element, architecture):
    types = {"a": f"*{element}", "b": f"*{element}", "c": "*fp32", "K": "i32"}
    source = ASTSource(kernel, types, attrs={index: [["tt.divisibility", 16]] for index in range(4)})
    return tw.compile(source, GPUTarget("cuda", architecture, 32)).asm["ptx"]


@pytest.fixture
def assemble(ptxas, tmp_path, missing_tool):
    def run(ptx, architecture):
        """The cubin, or None if ptxas refuses the text."""
        name = f"sm_{architecture}" + "a" * (architecture >= 90)
        knowing = (each for each in (ptxas, _gpu.packaged_ptxas(architecture)) if each)
        knowing = (each for each in knowing if name in subprocess.check_output([each, "--help"], text=True))
        program = next(knowing, None) or missing_tool(f"no ptxas here knows {name}")
        (tmp_path / "kernel.ptx").write_text(ptx)
        result = subprocess.run([program, "-O1", f"-arch={name}", "kernel.ptx", "-o", "kernel.cubin"], cwd=tmp_path)
        return None if result.returncode else (tmp_path / "kernel.cubin").read_bytes()

    return run


@pytest.mark.parametrize("architecture", TARGETS)
def test_kernels_assemble_and_call_nothing_in_the_driver(assemble, architecture):
    cases = (product, "bf16"), (product, "fp8e4nv"), (normalise, "fp8e4nv"), (accumulate, "fp16"), (to_fp4, "fp16")
    for kernel, element in cases:
        ptx = ptx_of(kernel, element, architecture)
        assert f".target {TARGETS[architecture]}\n" in ptx
        cubin = assemble(ptx, architecture)
        assert cubin and b"__cuda_syscall" not in cubin, (kernel, element)


@pytest.mark.parametrize(
    "kernel, element, architecture, version",
    [
        (product, "bf16", 89, 0),
        (product, "fp8e4nv", 90, 0),
        (normalise, "fp8e4nv", 90, 0),
        (normalise, "fp8e4nv", 89, 1),
        (accumulate, "fp16", 90, 1),
        (product, "fp8e4nv", 89, 4),
    ],
)
def test_the_version_is_the_least_that_will_do(assemble, kernel, element, architecture, version):
    ptx = ptx_of(kernel, element, architecture)
    assert re.search(r"\.version (\S+)", ptx)[1] == f"8.{version}"
    if version:
        assert not assemble(ptx.replace(f".version 8.{version}", f".version 8.{version - 1}"), architecture)


def test_an_unknown_later_gpu_gets_code_that_is_not_specific():
    assert ".target sm_90\n" in ptx_of(product, "bf16", 130)
