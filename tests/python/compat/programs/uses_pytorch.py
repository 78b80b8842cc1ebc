"""PyTorch beside kernels. test_torch.py runs this under `tilewright run`, on the CPU and on a GPU."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def double_kernel(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)


def double(x):
    x = x.contiguous()
    out = torch.empty_like(x)
    double_kernel[(triton.cdiv(x.numel(), 64),)](x, out, x.numel(), BLOCK=64)
    return out


class Double(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cuda")
    def forward(context, x):
        return double(x)

    @staticmethod
    @torch.amp.custom_bwd(device_type="cuda")
    def backward(context, gradient):
        return double(gradient)


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}], ids=str)
def test_training_through_a_kernel(options):
    layer = torch.nn.Linear(1, 1, bias=False).cuda()
    torch.nn.init.zeros_(layer.weight)
    optimiser = torch.optim.Adam(layer.parameters(), lr=0.1, **options)
    for _ in range(200):
        optimiser.zero_grad()
        (Double.apply(layer(torch.ones(1, device="cuda"))) - 3).square().sum().backward()
        optimiser.step()
    assert layer.weight.item() == pytest.approx(1.5, abs=1e-2)


def test_autocast():
    x = torch.ones(4, 4, device="cuda")
    with torch.autocast("cuda", dtype=torch.bfloat16):
        y = Double.apply(x @ x)
    assert y.dtype == torch.bfloat16 and (y == 8).all()


def test_dynamo_around_a_launch():
    compiled = torch.compile(lambda x: double(x.sin()) + 1, backend="aot_eager")
    x = torch.randn(100, device="cuda")
    torch.testing.assert_close(compiled(x), 2 * x.sin() + 1)


def test_a_custom_operator():
    operator = torch.library.custom_op(
        "tilewright_tests::double", double, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    operator.register_fake(torch.empty_like)
    compiled = torch.compile(lambda x: operator(x) + 1, backend="aot_eager", fullgraph=True)
    assert compiled(torch.ones(2, device="cuda")).tolist() == [3, 3]


def test_a_triton_operator():
    @torch.library.triton_op("tilewright_tests::wrapped", mutates_args=())
    def wrapped(x: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(x)
        torch.library.wrap_triton(double_kernel)[(1,)](x, out, x.numel(), BLOCK=64)
        return out

    assert wrapped(torch.ones(2, device="cuda")).tolist() == [2, 2]


def test_transformers():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=11, bos_token_id=0, eos_token_id=None)
    model = transformers.GPT2LMHeadModel(config).to("cuda").eval()
    prompt = torch.tensor([[1, 2]], device=model.device)
    tokens = model.generate(prompt, max_new_tokens=1, do_sample=False)
    assert tokens[0, -1] == model(prompt).logits[0, -1].argmax()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float8_e4m3fn], ids=str)
def test_the_library_product_that_triton_offers(dtype):
    from triton._C.libtriton import amd, nvidia  # noqa: F401

    if dtype.itemsize == 1 and triton.runtime.driver.active.get_current_target().arch in range(1, 89):
        pytest.skip("this GPU has no float8 products")
    library = nvidia.cublas.CublasLt(torch.empty(1024, dtype=torch.uint8, device="cuda"))
    a, b = (torch.randint(-1, 2, (rows, 16), device="cuda").float() for rows in (32, 48))
    c = torch.empty(32, 48, dtype=dtype, device="cuda")
    library.matmul(a.to(dtype), b.to(dtype), c)
    assert torch.equal(c.float(), a @ b.T)
    with pytest.raises(ValueError, match=r"not \[32, 16\], \[16, 48\], \[32, 48\]"):
        library.matmul(a.to(dtype), b.T.to(dtype), c)


def test_timing_by_hand_through_the_driver():
    driver = triton.runtime.driver.active
    interface, cache = driver.get_device_interface(), driver.get_empty_cache_for_benchmark()
    start, end = interface.Event(enable_timing=True), interface.Event(enable_timing=True)
    start.record()
    driver.clear_cache(cache.fill_(1))
    end.record()
    interface.synchronize()
    assert start.elapsed_time(end) >= 0 and cache.is_cuda and not cache.any()
