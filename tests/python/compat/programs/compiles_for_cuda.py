"""Inductor's CUDA kernels, assembled by ptxas and run on the emulator. test_inductor.py runs this."""

import absent_gpu
import pytest
import torch
import triton
import triton.language as tl
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@pytest.fixture(autouse=True)
def static_launches():
    absent_gpu.static_launches.clear()
    return absent_gpu.static_launches


@pytest.fixture
def launched_ptx(monkeypatch):
    """The PTX that `run` launches, for each kernel that has been compiled."""
    kernels, original = [], triton.compile

    def compile_and_keep(*arguments, **keywords):
        kernels.append(original(*arguments, **keywords))
        return kernels[-1]

    monkeypatch.setattr(triton, "compile", compile_and_keep)
    return lambda: [kernel._stages["ptx"] for kernel in kernels]


def check(function, *inputs, reference=None, tolerance=1e-4, **settings):
    got, expected = absent_gpu.compile(function, **settings)(*inputs), (reference or function)(*inputs)
    torch.testing.assert_close(got, expected, atol=tolerance, rtol=tolerance)
    if expected.requires_grad:
        gradients = (torch.autograd.grad(each, inputs, expected.detach().cos()) for each in (got, expected))
        torch.testing.assert_close(*gradients, atol=tolerance, rtol=tolerance)


@pytest.mark.skipif(torch.__version__ < "2.9", reason="its static launcher takes an empty chain for a hook")
def test_forward_and_backward_go_through_the_static_launcher(static_launches):
    def function(x, scale):
        return functional.layer_norm(x, scale.shape, scale).exp().log1p().softmax(-1)  # log1p is NVRTC's

    inputs = torch.randn(12, 40, requires_grad=True), torch.randn(40, requires_grad=True)
    check(function, *inputs, dynamic=True, strict_static_cuda_launcher=True)
    assert len(static_launches) >= 3


def test_small_programs_share_blocks(static_launches, launched_ptx):
    check(lambda x: x.half(), torch.randn(1000))
    assert not static_launches and [".maxntid 256" in ptx for ptx in launched_ptx()] == [True]


def test_a_cubin_that_is_to_be_stored_is_the_one_that_is_timed(launched_ptx):
    check(lambda x: x.bfloat16(), torch.randn(1000), **{"triton.store_cubin": True})
    assert [".reqntid 32" in ptx for ptx in launched_ptx()] == [True]


def test_a_cooperative_reduction(static_launches):
    settings = {"triton.cooperative_reductions": True, "triton.force_cooperative_reductions": True}
    check(lambda x: x.sum(-1), torch.randn(16, 512), tolerance=1e-3, **settings)
    assert not static_launches


@pytest.mark.skipif(torch.__version__ < "2.9", reason="it calls the driver for a fake tensor")
def test_flex_attention(static_launches):
    def causal(*inputs):
        return flex_attention(*inputs, score_mod=lambda score, b, h, i, j: torch.where(i >= j, score, -torch.inf))

    def reference(*inputs):
        return functional.scaled_dot_product_attention(*inputs, is_causal=True)

    inputs = [torch.randn(1, 1, 128, 32, dtype=torch.float16, requires_grad=True) for _ in "qkv"]
    check(causal, *inputs, reference=reference, tolerance=2e-2)
    assert static_launches and not any("_tem_" in name for name in static_launches)


@triton.jit
def product(a, b, c, K):
    i, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 64):
        j = k + tl.arange(0, 64)
        total = tl.dot(tl.load(a + i[:, None] * K + j), tl.load(b + i * K + j[:, None]), total)
    tl.store(c + i[:, None] * 128 + i, total)


def test_what_aot_inductor_is_given_needs_nothing_hidden(tmp_path):
    types = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "K": "i32"}
    source = ASTSource(product, types, attrs={(index,): [["tt.divisibility", 16]] for index in range(4)})
    compiled = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": 8})
    assert "$map0" in compiled._variant.stage(triton.runtime._compiled._TRITON_STAGES["llir"]).decode()
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    (tmp_path / "shown").write_text(compiled.asm["ptx"])
    metadata, launcher = compiled.metadata, absent_gpu.StaticLauncher
    loaded = launcher._load_kernel(tmp_path / "shown", metadata.name, metadata.shared, 0)[-3]
    a, b = torch.randint(-3, 4, (2, 128, 128)).half()
    theirs, ours = torch.zeros(2, 128, 128)
    launcher._launch_kernel(loaded, 1, 1, 1, metadata.num_warps, metadata.shared, "OOOi", (a, b, theirs, 128), 0)
    compiled[(1,)](a, b, ours, 128)
    assert torch.equal(theirs, a.float() @ b.float().T) and torch.equal(ours, theirs)


@triton.jit
def clear(descriptor):
    descriptor.store([0, 0], tl.zeros((8, 16), tl.float32))


def test_aot_inductor_is_refused_a_kernel_whose_arguments_it_would_pass_wrongly():
    compiled = triton.compile(ASTSource(clear, {"descriptor": "tensordesc<fp32[8, 16]>"}), GPUTarget("cuda", 90, 32))
    with pytest.raises(triton.CompilationError, match=r"compiles_for_cuda.py:\d+: AOTInductor and cpp_wrapper cannot"):
        compiled.asm["cubin"]
