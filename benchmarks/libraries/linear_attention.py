"""flash-linear-attention's layers, forward and backward."""

import importlib
import sys
from typing import Any

import torch
import torch.nn.functional as F

from .groups import Work, folder_of


def heads(small: bool, *last: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(
        (1, 80, 2, *[min(n, 64) for n in last]) if small else (4, 4096, 16, *last), device="cuda", dtype=dtype
    )


def qkv(small: bool, width: int = 128) -> list[torch.Tensor]:
    return [F.normalize(heads(small, width), dim=-1), F.normalize(heads(small, width), dim=-1), heads(small, width)]


def gate(small: bool, *last: int) -> torch.Tensor:
    return F.logsigmoid(heads(small, *last, dtype=torch.float32)) / 16


def both_ways(name: str, inputs: list[torch.Tensor], backward: bool = True, **options: Any) -> Work:
    sys.path.insert(0, str(folder_of("fla")))
    sys.modules["transformers"] = None  # only its models need it, and it is slow to import
    module, _, function = name.rpartition(".")
    function = getattr(importlib.import_module(f"fla.{module}"), function)
    # The library refuses this pass on Triton 3.6, where some configurations give wrong results. Its time still counts.
    importlib.import_module("fla.ops.common.chunk_o").TRITON_ABOVE_3_7_1 = True

    def work() -> Any:
        leaves = [tensor.detach().requires_grad_(backward) for tensor in inputs]
        out = function(*leaves, **options)
        out = out[0] if isinstance(out, tuple) else out
        return out, torch.autograd.grad(out, leaves, out.detach().cos()) if backward else ()

    return work


def rows(small: bool, width: int) -> torch.Tensor:
    return torch.randn((2, 40, width // 32) if small else (4, 4096, width), device="cuda", dtype=torch.bfloat16)


def case_gla(small: bool) -> Work:
    return both_ways("ops.chunk_gla", [*qkv(small), gate(small, 128)])


def case_simple_gla(small: bool) -> Work:
    return both_ways("ops.chunk_simple_gla", [*qkv(small), gate(small)])


def case_delta_rule(small: bool) -> Work:
    return both_ways("ops.chunk_delta_rule", [*qkv(small), heads(small).sigmoid()])


def case_gated_delta_rule(small: bool) -> Work:
    return both_ways("ops.chunk_gated_delta_rule", [*qkv(small), gate(small), heads(small).sigmoid()])


def case_gated_delta_rule_ragged(small: bool) -> Work:
    inputs = [t.flatten(0, 1)[None] for t in (*qkv(small), gate(small), heads(small).sigmoid())]
    total = inputs[0].shape[1]
    ends = torch.tensor([0, total // 7, total // 3, total // 2 + 1, total], device="cuda")
    return both_ways("ops.chunk_gated_delta_rule", inputs, cu_seqlens=ends)


def case_kda(small: bool) -> Work:
    return both_ways("ops.chunk_kda", [*qkv(small), gate(small, 128), heads(small).sigmoid()])


def case_rwkv7(small: bool) -> Work:
    r, k, v = qkv(small, 64)
    return both_ways("ops.chunk_rwkv7", [r, gate(small, 64).bfloat16(), k, v, -k, k * heads(small, 64).sigmoid()])


def case_recurrent_gated_delta_rule(small: bool) -> Work:
    inputs = [t.reshape(t.shape[0] * t.shape[1] // 16, 16, *t.shape[2:])[:256] for t in qkv(small)]
    return both_ways("ops.fused_recurrent_gated_delta_rule", inputs, backward=False, output_final_state=True)


def case_recurrent_gla(small: bool) -> Work:
    return both_ways("ops.fused_recurrent_gla", [t[:, :512].contiguous() for t in (*qkv(small), gate(small, 128))])


def case_hgrn(small: bool) -> Work:
    return both_ways("ops.fused_recurrent_hgrn", [rows(small, 2048), F.logsigmoid(rows(small, 2048))])


def case_attention(small: bool) -> Work:
    return both_ways("ops.parallel_attn", qkv(small))


def case_forgetting_attention(small: bool) -> Work:
    return both_ways("ops.parallel_forgetting_attn", [*qkv(small, 64), gate(small)])


def case_retention(small: bool) -> Work:
    return both_ways("ops.parallel_retention", qkv(small))


def case_short_convolution(small: bool) -> Work:
    x = rows(small, 2048)
    weight = torch.randn(x.shape[2], 4, device="cuda", dtype=x.dtype)
    return both_ways("modules.convolution.causal_conv1d", [x, weight], activation="silu")


def case_l2_norm(small: bool) -> Work:
    return both_ways("modules.l2norm.l2norm", [heads(small, 128)])


def case_gated_norm(small: bool) -> Work:
    x = heads(small, 128)
    return both_ways("modules.fused_norm_gate.rms_norm_gated", [x, heads(small, 128), x[0, 0, 0].clone()], bias=None)


def case_token_shift(small: bool) -> Work:
    return both_ways("modules.token_shift.token_shift", [rows(small, 2048)])
