"""A program that uses `torch.compile`. test_inductor.py runs it under `tilewright run`, on the CPU and on a GPU."""

import os

import pytest
import torch
import triton
import triton.language as tl
from torch._higher_order_ops import triton_kernel_wrap
from torch._inductor.codecache import PyCodeCache
from torch._inductor.utils import run_and_get_code
from torch.nn import functional
from torch.nn.attention.flex_attention import flex_attention
from triton.language import sigmoid
from triton.language.extra.libdevice import tanh

DEVICE = torch.empty(0, device="cuda").device


@triton.constexpr_function
def twice(number):
    return 2 * number


@triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64}, num_warps=2)], key=[])
@triton.jit
def squash(x, n, out, total, unused, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tanh(sigmoid(tl.load(x + i, mask=i < n)))
    if n > 5:
        tl.store(out + i, value, mask=i < n)
    tl.atomic_max(total, tl.max(tl.where(i < n, value, 0)))


def test_a_training_step_with_dynamic_shapes():
    def loss(x, scale, labels):
        hidden = functional.gelu(functional.layer_norm(x, scale.shape, scale))
        return functional.cross_entropy(hidden, labels)

    compiled, scale = torch.compile(loss, dynamic=True), torch.randn(40, device="cuda", requires_grad=True)
    for rows in 7, 33:
        x, labels = torch.randn(rows, 40, device="cuda", requires_grad=True), torch.randint(40, (rows,), device="cuda")
        with torch._dynamo.config.patch(error_on_recompile=True):
            got, code = (
                run_and_get_code(compiled, x, scale, labels) if rows == 7 else (compiled(x, scale, labels), None)
            )
        assert code is None or "@triton.jit" in code[0]
        expected = loss(x, scale, labels)
        torch.testing.assert_close(got, expected)
        torch.testing.assert_close(*(torch.autograd.grad(each, (x, scale)) for each in (got, expected)))


def test_a_kernel_of_the_program_stays_in_the_graph():
    def function(x):
        out, total = torch.empty_like(x), torch.zeros(1, device=x.device)
        squash[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, x.numel(), out, total, None)
        return out / total

    x = torch.randn(100, device="cuda")
    expected = x.sigmoid().tanh()
    torch.testing.assert_close(torch.compile(function, fullgraph=True)(x), expected / expected.max())


def test_a_launch_that_cannot_be_captured_is_not_traced_into():
    kernel = triton.heuristics({"VALUE": lambda arguments: 4})(triton.jit(fill_twice.fn))

    def function(x):
        kernel[(1,)](x)
        return x + 1

    breaks = torch._dynamo.utils.counters["graph_break"]
    breaks.clear()
    assert torch.compile(function, backend="eager")(torch.zeros(1, device="cuda")).item() == 9
    assert breaks and not any("tilewright._core" in reason.replace("_core.Launch", "") for reason in breaks)


def test_pytorch_learns_which_arguments_are_written():
    arguments = {name: torch.empty(4) for name in ("x", "out", "total", "unused")}
    arguments = {"n": 2, **arguments}  # as PyTorch gives a size that is not known yet
    if hasattr(triton_kernel_wrap, "identify_mutated_tensors"):
        written = triton_kernel_wrap.identify_mutated_tensors(squash, arguments, {})
    else:
        accesses = triton_kernel_wrap.identify_accessed_tensors(squash, arguments, {})
        written = [each.name for each in accesses.read_writes.writes]
        assert [each.name for each in accesses.read_writes.reads] == ["x", "total"]
    assert written == ["out", "total"]


@pytest.mark.skipif(torch.__version__ < "2.9", reason="Inductor does not copy such a function")
def test_a_kernel_that_calls_a_constexpr_function():
    def function(x):
        fill_twice[(1,)](x, 3)
        return x

    assert torch.compile(function, fullgraph=True)(torch.zeros(1, device="cuda")).item() == 6


@triton.jit
def fill_twice(x, VALUE: tl.constexpr):
    tl.store(x, twice(VALUE))


def test_a_traced_function_sees_the_same_device_as_any_other():
    def function(x):
        assert x.is_cuda and x.device == torch.device("cuda:0") and torch.cuda.is_available()
        with torch.autocast(x.device.type, torch.bfloat16):
            product = x @ x
        ones = torch.ones(1).cuda() + torch.ones(1, device="cuda") + torch.ones(1).to(DEVICE)
        return product, ones * torch.cuda.get_device_properties(x.device).multi_processor_count

    x = torch.ones(4, 4, device="cuda")
    got = torch.compile(function, fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(got, function(x))
    assert got[0].dtype == torch.bfloat16
    with torch.autocast("cuda", torch.bfloat16):
        assert torch.compile(lambda x: x @ x, backend="aot_eager")(x).dtype == torch.bfloat16


def test_a_compiled_module_on_the_host():
    layer, x = torch.nn.Linear(4, 4), torch.randn(2, 4)
    compiled = torch.compile(lambda x: (layer(x.data).sin(), x.is_cuda), fullgraph=True, backend="aot_eager")
    got, is_cuda = compiled(x)
    got.sum().backward()
    torch.testing.assert_close((got, layer.bias.grad), (layer(x).sin(), layer(x).cos().sum(0)))
    assert not is_cuda


@pytest.mark.skipif(not os.environ.get("TILEWRIGHT_TEST_LONG"), reason="scripts/test-torch runs this")
@pytest.mark.filterwarnings("ignore:Tilewright runs flex attention")
def test_the_gradient_of_flex_attention():
    x = torch.randn(1, 1, 128, 16, device="cuda", requires_grad=True)
    results = torch.compile(flex_attention)(x, x.cos(), x), functional.scaled_dot_product_attention(x, x.cos(), x)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in results), atol=1e-2, rtol=1e-2)


@pytest.mark.skipif(not os.environ.get("TILEWRIGHT_TEST_LONG"), reason="scripts/test-torch runs this")
def test_programs_that_ask_for_templates():
    layer, x = torch.nn.Linear(64, 64).cuda(), torch.randn(1, 2, 128, 64, device="cuda")
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(lambda x: layer(x).relu(), mode="max-autotune")(x), layer(x).relu())
        got = torch.compile(lambda x: 2 * flex_attention(x, x.cos(), x.sin()))(x)
    torch.testing.assert_close(got, 2 * functional.scaled_dot_product_attention(x, x.cos(), x.sin()), atol=1e-3, rtol=0)


@pytest.mark.skipif(not os.environ.get("TILEWRIGHT_TEST_LONG"), reason="scripts/test-torch runs this")
@pytest.mark.skipif(os.environ["TILEWRIGHT_DEVICE"] != "cpu", reason="compiles_for_speed.py covers the GPU")
def test_a_wrapper_in_cpp_on_the_cpu():
    """AOTInductor writes the same kind."""
    x = torch.randn(4, 16, device="cuda")
    compiled = torch.compile(lambda x: x.relu().softmax(-1), options={"cpp_wrapper": True})
    torch.testing.assert_close(compiled(x), x.relu().softmax(-1))


def test_host_code_that_helion_generates_finds_the_gpu(tmp_path, monkeypatch):
    """It is loaded as Inductor's own code is, and asks `helion.runtime`, which refuses the CPU, about its tensors."""
    (tmp_path / "helion").mkdir()
    (tmp_path / "helion/__init__.py").touch()
    (tmp_path / "helion/runtime.py").write_text("def get_num_sm(device, *, reserved_sms): return device.type")
    monkeypatch.syspath_prepend(tmp_path)
    source = "def ask(x): return torch.cuda.device_count(), helion.runtime.get_num_sm(x.device, reserved_sms=1)"
    generated = PyCodeCache.load(f"import torch, helion.runtime\n{source}")
    assert generated.ask(torch.ones(1, device="cuda")) == (torch.cuda.device_count(), "cuda")


def test_inductor_catches_our_errors_to_drop_a_configuration():
    from torch._inductor.runtime import triton_compat
    from triton.runtime import errors

    assert (triton_compat.OutOfResources, triton_compat.PTXASError) == (errors.OutOfResources, errors.PTXASError)
