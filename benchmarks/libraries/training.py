"""Liger-Kernel's layers, forward and backward, at Llama sizes."""

import sys
from typing import Any

import torch

from .groups import Work, folder_of


def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def both_ways(name: str, inputs: list[torch.Tensor], *rest: Any, **options: Any) -> Work:
    """Differentiate Liger's function by `inputs`. It gets copies, since many of its kernels work in place."""
    sys.path.insert(0, str(folder_of("liger_kernel")))
    from liger_kernel.transformers import functional

    def work() -> Any:
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        outputs = getattr(functional, f"liger_{name}")(*[leaf.clone() for leaf in leaves], *rest, **options)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        kept = [output.detach().clone() for output in outputs]
        torch.manual_seed(1)
        return kept, torch.autograd.grad(
            outputs, leaves, [random(*output.shape, dtype=output.dtype) for output in kept]
        )

    return work


def tokens(small: bool, width: int = 4096) -> torch.Tensor:
    return random(8, width // 32) if small else random(8192, width)


def logits(small: bool) -> torch.Tensor:
    return random(4, 1003) if small else random(2048, 128256)


def case_rms_norm(small: bool) -> Work:
    x = tokens(small)
    return both_ways("rms_norm", [x, random(x.shape[1])], 1e-6)


def case_rms_norm_of_heads(small: bool) -> Work:
    return both_ways("rms_norm", [random(64 if small else 262144, 128), random(128)], 1e-6)


def case_add_rms_norm(small: bool) -> Work:
    x = tokens(small, 5120)
    return both_ways("fused_add_rms_norm", [x, torch.randn_like(x), random(x.shape[1])], 1e-6)


def case_layer_norm(small: bool) -> Work:
    x = tokens(small, 3072)
    return both_ways("layer_norm", [x, random(x.shape[1]), random(x.shape[1])], 1e-5)


def case_group_norm(small: bool) -> Work:
    x = random(2, 64, 16) if small else random(32, 320, 4096)
    return both_ways("group_norm", [x, random(x.shape[1]), random(x.shape[1])], x.shape[1], 32, 1e-5)


def case_poly_norm(small: bool) -> Work:
    return both_ways("poly_norm", [tokens(small), random(3), random()])


def case_dyt(small: bool) -> Work:
    x = tokens(small)
    return both_ways("dyt", [x, random(1), random(x.shape[1]), random(x.shape[1])])


def case_rope(small: bool) -> Work:
    length = 8 if small else 4096
    q, k = (random(2, length, heads, 128).transpose(1, 2) for heads in (32, 8))
    return both_ways("rope", [q, k], random(1, length, 128), random(1, length, 128))


def case_swiglu(small: bool) -> Work:
    return both_ways("swiglu", [tokens(small, 14336), tokens(small, 14336)])


def case_geglu(small: bool) -> Work:
    return both_ways("geglu", [tokens(small, 14336), tokens(small, 14336)])


def case_softmax(small: bool) -> Work:
    return both_ways("softmax", [tokens(small)])


def case_sparsemax(small: bool) -> Work:
    return both_ways("sparsemax", [tokens(small).float()])


def case_cross_entropy(small: bool) -> Work:
    x = logits(small)
    return both_ways("cross_entropy", [x], torch.randint(x.shape[1], x.shape[:1], device="cuda"), label_smoothing=0.1)


def case_kl_divergence(small: bool) -> Work:
    return both_ways("kl_div", [logits(small).log_softmax(1)], logits(small).softmax(1), reduction="batchmean")


def case_jensen_shannon(small: bool) -> Work:
    return both_ways("jsd", [logits(small).log_softmax(1)], logits(small).log_softmax(1))


def case_total_variation(small: bool) -> Work:
    return both_ways("tvd", [logits(small).softmax(1)], logits(small).softmax(1))


def case_neighbourhood_attention(small: bool) -> Work:
    shape = (1, 2, 32, 32) if small else (4, 8, 1024, 64)
    return both_ways("fused_neighborhood_attention", [random(*shape) for _ in "qkv"])
