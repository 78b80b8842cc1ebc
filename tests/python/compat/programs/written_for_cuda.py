"""What scripts do with "cuda". test_torch.py runs this under `tilewright run --device cpu`."""

import copy
import io
import pickle
import re
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl

DEVICES = ["cuda", "cuda:0", 0, torch.device("cuda"), torch.device("cuda", 0)]


@pytest.mark.parametrize("device", DEVICES, ids=repr)
def test_factories(device):
    like = torch.ones(2)
    for x in (
        torch.ones(2, device=device),
        torch.tensor([1.0, 1.0], device=device),
        torch.as_tensor([1.0, 1.0], device=device),
        torch.full((2,), 1.0, device=device),
        torch.randint(1, 2, (2,), device=device),
        torch.linspace(1, 1, 2, device=device),
        torch.ones_like(like, device=device),
        like.new_ones(2, device=device),
        like.to(device),
        torch.ops.aten.ones([2], device=device),
        like.to(device=device, dtype=torch.float16),
        like.to(device, torch.float64, non_blocking=True),
        like.cuda(),
        like.type("torch.cuda.FloatTensor"),
        torch.cuda.FloatTensor([1, 1]),
        torch.ones(2, pin_memory=True).pin_memory().cuda(),
    ):
        assert x.is_cuda and x.cpu().numpy().tolist() == [1, 1]


def test_the_device_passes_the_checks_that_scripts_make():
    x = torch.ones(2, device="cuda")
    y = x + 1
    assert y.is_cuda and y.device.type == "cuda" and y.device == x.device
    assert x.device == torch.device("cuda:0") and f"{x.device}" == "cuda:0" and x.get_device() == 0 and not x.is_cpu
    assert x.device == triton.runtime.driver.active.get_active_torch_device()
    assert isinstance(x.device, torch.device) and {x.device: 1}[y.device] == 1
    assert torch.empty(1, device=x.device).is_cuda and y.to(x.device) is y
    assert pickle.loads(pickle.dumps(x.device)) == copy.deepcopy(x.device) == x.device
    assert torch.ones(1, device="meta").device.type == "meta"


def test_a_move_copies_and_staying_does_not():
    host = torch.zeros(2)
    placed = host.cuda()
    assert placed.cuda() is placed and placed.to("cuda") is placed and host.cpu() is host
    before = [placed.cpu(), placed.to("cpu")]
    placed += 1
    assert host.tolist() == before[0].tolist() == before[1].tolist() == [0, 0]


def places(*tensors):
    return [each.device.type for each in tensors]


def test_operators_pass_the_device_on():
    host, placed = torch.ones(3), torch.ones(3, device="cuda")
    for x, other in (host, "cuda"), (placed, "cpu"):
        results = [x * 2, x[1:], x.sum(), *x.sort(), torch.cat([x, x]), x.half(), torch.zeros_like(x), x.new_ones(1)]
        results += [x.data, copy.deepcopy(x), torch.as_tensor(x), torch.nn.functional.pad(x, (1, 1)), x * host[0]]
        for result in results:
            assert result.device == x.device and result.is_cuda == x.is_cuda and result.to(x.device) is result
            moved = result.to(other)
            assert places(moved) == [other] and moved.data_ptr() != result.data_ptr()
    assert places(host.to(placed), placed.to(host), host.type_as(placed), host.view_as(placed)) == [
        *("cuda", "cpu", "cuda", "cpu")
    ]
    assert places(host.new_ones(1, device="cuda"), torch.ones_like(placed, device="cpu")) == ["cuda", "cpu"]
    assert places(torch.from_numpy(host.numpy()), torch.Tensor([1]), torch.FloatTensor([1])) == ["cpu"] * 3
    assert (
        repr(host) == "tensor([1., 1., 1.])" and f"{host[0]:.1f}" == "1.0" and b"tilewright" not in pickle.dumps(host)
    )


def test_a_leaf_keeps_its_gradient():
    placed, host = (torch.ones(2, device="cuda") * 2).requires_grad_().cuda(), torch.ones(2, requires_grad=True)
    (placed * host.cuda()).sum().backward()
    assert placed.grad.tolist() == [1, 1] and host.grad.tolist() == [2, 2]
    assert places(placed.grad, host.grad) == ["cuda", "cpu"]


def test_a_module_moves_with_its_state():
    norm = torch.nn.BatchNorm1d(2)
    weight = norm.weight
    assert isinstance(weight, torch.nn.Parameter) and places(weight, *copy.deepcopy(norm).parameters()) == ["cpu"] * 3
    assert set(places(*norm.cuda().state_dict().values())) == {"cuda"} and norm.weight is weight
    optimiser = torch.optim.Adam(norm.parameters())
    norm(torch.randn(4, 2).cuda()).sum().backward()
    optimiser.step()
    assert places(weight.grad, optimiser.state[weight]["exp_avg"]) == ["cuda", "cuda"]
    assert set(places(*norm.cpu().state_dict().values(), weight.grad)) == {"cpu"}


def test_a_subclass_of_the_program_meets_a_host_tensor():
    class Tagged(torch.Tensor):
        pass

    total = torch.ones(1) + torch.ones(1).as_subclass(Tagged)
    assert type(total) is Tagged and total.item() == 2


def test_an_override_of_an_operator_runs_on_the_gpu_alone():
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        library.impl("sinh", lambda x: x + 7, "CUDA")
        library.impl("sub.Tensor", lambda x, y: x + 7, "CUDA")
        library.impl("eye", lambda n, device=None, **options: torch.full((n, n), 7.0, device=device), "CUDA")
    x, eye = torch.zeros(1, device="cuda"), torch.eye(1, device="cuda")
    assert x.sinh().item() == eye.item() == 7 and eye.is_cuda
    assert not hasattr(torch.library, "get_kernel") or (x.cpu().sinh().item(), torch.eye(1).item()) == (0, 1)
    assert (x - 2).item() == 7 and (not hasattr(torch.library, "get_kernel") or (x.cpu() - 2).item() == -2)
    library._destroy()
    assert x.sinh().item() == 0


@triton.jit
def put_one(x):
    tl.store(x, 1)


def test_a_kernel_takes_whatever_says_that_it_is_on_the_gpu():
    x = torch.zeros(1, device="cuda") * 2
    put_one[(1,)](types.SimpleNamespace(data_ptr=x.cuda().data_ptr, dtype=x.dtype, device=x.device))
    assert x.item() == 1


@pytest.mark.skipif(not hasattr(torch.library, "get_kernel"), reason="CUDA's kernel serves both before PyTorch 2.9")
@pytest.mark.parametrize("order", [("cuda", "cpu"), ("cpu", "cuda")], ids="_".join)
def test_a_custom_operator_with_a_kernel_for_each_device(order):
    kernels = {"cuda": lambda x: x + 1, "cpu": lambda x: x + 2}
    options = {"mutates_args": (), "schema": "(Tensor x) -> Tensor", "device_types": order[0]}
    operator = torch.library.custom_op(f"tilewright_tests::{order[0]}_first", kernels[order[0]], **options)
    operator.register_kernel(order[1], kernels[order[1]])
    assert [operator(torch.zeros(1, device=device)).item() for device in ("cuda", "cpu")] == [1, 2]


def test_autocast_follows_the_rules_of_cuda():
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda"):
        assert torch.is_autocast_enabled() and torch.get_autocast_dtype("cuda") == torch.float16
        half = x @ x
        narrow = half, x.mv(x[0]), half.addcmul(half, half), half.sum(dtype=torch.float16)
        wide = half.softmax(0), half.exp(), half**2, half.sum(), half[0].dot(x[0]), x.cpu() @ x.cpu()
        assert {each.dtype for each in narrow} == {torch.float16} and {each.dtype for each in wide} == {torch.float32}
        with torch.autocast("cuda", enabled=False):
            assert (x @ x).dtype == torch.float32 and not torch.is_autocast_enabled("cuda")
    assert not torch.is_autocast_enabled("cuda") and not torch.is_autocast_enabled("cpu")
    with torch.autocast("cpu"):
        assert (x.cpu() @ x.cpu()).softmax(0).dtype == torch.bfloat16 and not torch.is_autocast_enabled("cuda")


def test_autocast_has_a_rule_for_each_operator_that_cuda_casts():
    from tilewright.compat._torch import autocast

    def listed(key):
        return {name.removeprefix("aten::") for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)}

    autocast._register_rules()
    only_for_gpus_or_names = re.compile(r"cudnn|_thnn_fused|_flash_attention|[Dd]imname|names_")
    assert not [
        name for name in listed("AutocastCUDA") - listed("AutocastCPU") if not only_for_gpus_or_names.search(name)
    ]


def test_the_state_of_a_generator_is_a_seed_and_an_offset():
    own = torch.Generator("cuda")
    for generator, given in (own, own), (torch.cuda.default_generators[0], None):
        (own.manual_seed if given else torch.manual_seed)(5)
        assert generator.get_state().view(torch.int64).tolist() == [5, 0] and generator.device.type == "cuda"
        torch.rand(3, device="cuda", generator=given)
        state = generator.get_state()
        drawn = torch.rand(3, device="cuda", generator=given)
        assert generator.get_offset() > state.view(torch.int64)[1] > 0
        generator.set_state(state)
        assert torch.equal(torch.rand(3, device="cuda", generator=given), drawn)
        state.view(torch.int64)[1] += 8  # as a library does after it has seeded its kernel
        generator.set_state(state)
        assert torch.equal(generator.get_state(), state)


def test_data_parallel_training_over_nccl(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group(
        "nccl", f"file://{tmp_path}/store", rank=0, world_size=1, device_id=DEVICES[-1]
    )
    try:
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1).cuda(), device_ids=[0])
        model(torch.ones(3, 2)).sum().backward()
        assert model.module.weight.grad.is_cuda and model.module.weight.grad.tolist() == [[3, 3]]
    finally:
        torch.distributed.destroy_process_group()


def test_the_trainer_of_transformers_in_bfloat16(tmp_path):
    pytest.importorskip("accelerate")
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=11, bos_token_id=0, eos_token_id=None)
    model, seen = transformers.GPT2LMHeadModel(config), set()
    model.lm_head.register_forward_hook(lambda layer, inputs, out: seen.add((out.dtype, out.is_cuda)))
    options = transformers.TrainingArguments(str(tmp_path), bf16=True, max_steps=2, gradient_checkpointing=True)
    data = [dict.fromkeys(("input_ids", "labels"), torch.arange(8))] * 4
    assert transformers.Trainer(model, options, train_dataset=data).train().training_loss < 3
    assert seen == {(torch.bfloat16, True)}


def test_default_device_and_threads():
    with torch.device("cuda"):
        assert torch.ones(1).item() == 1
    torch.set_default_device("cuda")
    try:
        assert torch.nn.Linear(1, 1)(torch.ones(1)).is_cuda
    finally:
        torch.set_default_device(None)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(lambda: torch.ones(1, device="cuda").item()).result() == 1


def test_generators():
    def draw():
        generator = torch.Generator(device="cuda").manual_seed(3)
        assert isinstance(generator, torch.Generator)
        torch.cuda.manual_seed_all(4)
        return torch.randn(2, device="cuda", generator=generator).tolist(), torch.rand(2, device="cuda").tolist()

    assert draw() == draw()


def test_streams_events_and_guards():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.device(torch.ones(1).cuda().device), torch.cuda.stream(stream), torch.cuda.nvtx.range("work"):
        start.record()
        time.sleep(0.01)
        end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) >= 10


def test_properties():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1 and torch.cuda.current_device() == 0
    properties = torch.cuda.get_device_properties("cuda")
    assert properties.multi_processor_count >= 1 and properties.name == torch.cuda.get_device_name(0)
    assert torch.cuda.get_device_capability() == (properties.major, properties.minor)
    assert isinstance(properties, torch.cuda._CudaDeviceProperties)
    assert 0 < torch.cuda.memory_allocated() <= torch.cuda.max_memory_allocated() <= properties.total_memory


def test_products_into_a_wider_type():
    x = torch.ones(1, 257, device="cuda", dtype=torch.bfloat16)  # which cannot hold 257
    total = torch.mm(x, x.t(), out_dtype=torch.float32)
    torch.addmm(total, x, x.t(), out_dtype=torch.float32, alpha=2, out=total)
    assert total.item() == 3 * 257


def test_layer_norm_sums_its_gradients_in_single_precision():
    norm = torch.nn.LayerNorm(2).to("cuda", torch.bfloat16)
    norm(torch.randn(1 << 16, 2, device="cuda", dtype=torch.bfloat16)).sum().backward()
    assert norm.bias.grad.tolist() == [1 << 16] * 2


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_scripting_sees_through_the_wrappers():
    def function(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.layer_norm(x, [2]) + torch.ones_like(x)

    assert torch.jit.script(function)(torch.zeros(2, device="cuda")).tolist() == [1, 1]


def test_the_accelerator():
    assert torch.accelerator.is_available()
    assert torch.ones(1, device=torch.accelerator.current_accelerator()).item() == 1
    torch.accelerator.synchronize()


def test_forking_the_generator():
    before = torch.cuda.get_rng_state()
    with torch.random.fork_rng(devices=[0]):
        torch.rand(1, device="cuda")
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_what_inductor_writes():
    from torch._C import _cuda_getCurrentRawStream

    with torch.cuda._DeviceGuard(0):
        x = torch._C._dynamo.guards._empty_strided_cuda((2, 3), (1, 2), torch.float32)
    assert x.is_cuda and x.stride() == (1, 2) and _cuda_getCurrentRawStream(0) == 0


def test_graphs_are_refused():
    with pytest.raises(RuntimeError, match="CUDA graphs need a GPU"):
        torch.cuda.CUDAGraph()


def test_saving_and_loading():
    file = io.BytesIO()
    torch.save(torch.arange(3, device="cuda"), file)
    for device in "cuda", "cpu":
        file.seek(0)
        loaded = torch.load(file, map_location=device)
        assert loaded.tolist() == [0, 1, 2] and places(loaded) == [device]
