"""The kernels of Liger, flash-linear-attention, vLLM and Mamba, unchanged. Layers run forward and backward."""

import functools
import importlib
import sys
from typing import Any

import torch
import torch.nn.functional as F
from benchmarks.libraries.groups import folder_of
from benchmarks.libraries.stand_ins import peer

from .cases import Sides, random


def imported(name: str) -> Any:
    sys.path.insert(0, str(folder_of(name.partition(".")[0])))
    sys.modules["transformers"] = None  # only their models need it, and it is slow to import
    return importlib.import_module(name)


def both_ways(ours: Any, reference: Any, *inputs: torch.Tensor) -> Sides:
    """Each side gets copies, since many kernels work in place."""
    gradient = torch.randn_like(reference(*inputs))

    def work(function: Any) -> Any:
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        return torch.autograd.grad(function(*(leaf.clone() for leaf in leaves)), leaves, gradient.clone())

    return functools.partial(work, ours), functools.partial(work, reference)


def liger(name: str, *rest: Any, **options: Any) -> Any:
    function = getattr(imported("liger_kernel.transformers.functional"), f"liger_{name}")
    return lambda *inputs: function(*inputs, *rest, **options)


def case_rms_norm() -> Sides:
    inputs = random(1024, 2048), random(2048)
    return both_ways(liger("rms_norm", 1e-6), lambda x, w: F.rms_norm(x, (2048,), w, 1e-6), *inputs)


def case_layer_norm() -> Sides:
    inputs = random(2048, 768), random(768), random(768)
    return both_ways(liger("layer_norm", 1e-5), lambda x, w, b: F.layer_norm(x, (768,), w, b), *inputs)


def case_group_norm() -> Sides:
    inputs = random(4, 128, 4096), random(128), random(128)
    return both_ways(liger("group_norm", 128, 32, 1e-5), lambda x, w, b: F.group_norm(x, 32, w, b), *inputs)


def case_swiglu() -> Sides:
    return both_ways(liger("swiglu"), lambda a, b: F.silu(a) * b, *random(2, 1024, 1536))


def case_geglu() -> Sides:
    return both_ways(liger("geglu"), lambda a, b: F.gelu(a, approximate="tanh") * b, *random(2, 1024, 1536))


def case_softmax() -> Sides:
    return both_ways(liger("softmax"), lambda x: x.softmax(1), random(1024, 2048))


def case_cross_entropy() -> Sides:
    labels = torch.randint(32000, (64,), device="cuda")
    return both_ways(liger("cross_entropy", labels), lambda x: F.cross_entropy(x, labels), random(64, 32000))


def case_kl_divergence() -> Sides:
    x, target = random(64, 32000).log_softmax(1), random(64, 32000).softmax(1)
    return both_ways(liger("kl_div", target, reduction="sum"), lambda x: F.kl_div(x, target, reduction="sum"), x)


def case_gated_linear_attention() -> Sides:
    q, k, v = random(3, 1, 1024, 4, 64)
    gate = F.logsigmoid(random(1, 1024, 4)) / 16
    naive = imported("fla.ops.simple_gla.naive").naive_chunk_simple_gla
    chunked = imported("fla.ops.simple_gla").chunk_simple_gla
    return lambda: chunked(q, k, v, gate)[0], lambda: naive(q, k, v, gate)[0]


def case_group_quantisation() -> Sides:
    module, x = peer("vllm.model_executor.layers.quantization.utils.fp8_utils"), random(256, 7168, dtype=torch.bfloat16)

    def reference() -> Any:
        groups = x.float().unflatten(1, (-1, 128))
        scales = groups.abs().amax(2, keepdim=True) / 448
        return (groups / scales).to(torch.float8_e4m3fn).flatten(1), scales[..., 0]

    return lambda: module.per_token_group_quant_fp8(x, 128, use_ue8m0=False), reference


def case_state_update() -> Sides:
    module = peer("mamba_ssm.ops.triton.selective_state_update")
    state, x, (b, c) = random(4, 80, 64, 128), random(4, 80, 64), random(2, 4, 1, 128)
    step, bias = random(4, 80, 1).expand_as(x), random(80, 1).expand(-1, 64)
    a = -random(80, 1, 1).exp().expand(-1, 64, 128)

    def work(function: Any) -> Any:
        return function(state.clone(), x, step, a, b, c, bias, dt_bias=bias, dt_softplus=True)

    return lambda: work(module.selective_state_update), lambda: work(module.selective_state_update_ref)
