"""The vendor's fused operators that programs check their own kernels against, in plain PyTorch and in float32."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional


def npu_rms_norm(x: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any]:
    """The result, and the reciprocal of each root mean square, over the axes that `gamma` has."""
    wide, axes = x.float(), tuple(range(-gamma.dim(), 0))
    reciprocal = (wide.square().mean(axes, keepdim=True) + epsilon).rsqrt()
    return (wide * reciprocal * gamma.float()).to(x.dtype), reciprocal


def npu_gemma_rms_norm(x: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any]:
    return npu_rms_norm(x, 1 + gamma.float(), epsilon)


def npu_add_rms_norm(x1: Any, x2: Any, gamma: Any, epsilon: float = 1e-6) -> tuple[Any, Any, Any]:
    """As `npu_rms_norm` of the sum, and then the sum."""
    total = x1 + x2
    return (*npu_rms_norm(total, gamma, epsilon), total)


def npu_swiglu(x: Any, dim: int = -1) -> Any:
    gate, value = x.float().chunk(2, dim)
    return (functional.silu(gate) * value).to(x.dtype)


def npu_geglu(x: Any, dim: int = -1, approximate: int = 1, activate_left: bool = False) -> tuple[Any, Any]:
    """The product, and the activated half."""
    left, right = x.float().chunk(2, dim)
    gate, value = (left, right) if activate_left else (right, left)
    activated = functional.gelu(gate, approximate="tanh" if approximate else "none")
    return (activated * value).to(x.dtype), activated.to(x.dtype)


def npu_gelu(x: Any, approximate: str = "none") -> Any:
    return functional.gelu(x, approximate=approximate)


def npu_fast_gelu(x: Any) -> Any:
    return (x.float() * torch.sigmoid(1.702 * x.float())).to(x.dtype)


def npu_silu(x: Any) -> Any:
    return functional.silu(x)


def npu_rotary_mul(x: Any, r1: Any, r2: Any, rotary_mode: str = "half") -> Any:
    """`r1` holds the cosines and `r2` the sines. A pair is an element of each half, or with "interleave" neighbours."""
    wide = x.float()
    if rotary_mode == "half":
        first, second = wide.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
    elif rotary_mode == "interleave":
        turned = torch.stack((-wide[..., 1::2], wide[..., ::2]), -1).flatten(-2)
    else:
        raise ValueError(f"rotary_mode must be 'half' or 'interleave', not {rotary_mode!r}")
    return (wide * r1 + turned * r2).to(x.dtype)


# For each layout, the order of its axes as batch, head, sequence and depth, once H has been split in two.
_LAYOUTS = {"BNSD": (0, 1, 2, 3), "BSND": (0, 2, 1, 3), "BSH": (0, 2, 1, 3), "SBH": (1, 2, 0, 3)}


def npu_fusion_attention(
    query: Any,
    key: Any,
    value: Any,
    head_num: int,
    input_layout: str,
    pse: Any = None,
    padding_mask: Any = None,
    atten_mask: Any = None,
    scale: float = 1.0,
    keep_prob: float = 1.0,
    pre_tockens: int = 2**31 - 1,
    next_tockens: int = 2**31 - 1,
    inner_precise: int = 0,
    sparse_mode: int = 0,
) -> tuple[Any, ...]:
    """The vendor's attention, which programs check their own against. Only item 0, the output, is computed."""
    if input_layout not in _LAYOUTS or pse is not None or padding_mask is not None or sparse_mode > 3:
        raise NotImplementedError(
            f"npu_fusion_attention takes the layouts {', '.join(_LAYOUTS)} and sparse modes 0 to 3, "
            "with no pse or padding_mask"
        )
    order, is_packed = _LAYOUTS[input_layout], input_layout.endswith("H")
    depth = query.shape[-1] // head_num
    q, k, v = ((x.unflatten(-1, (-1, depth)) if is_packed else x).permute(order).float() for x in (query, key, value))
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    allowed = None if atten_mask is None else ~atten_mask.bool()
    if allowed is not None and sparse_mode != 1:
        rows, columns = q.shape[2], k.shape[2]
        band = torch.ones(rows, columns, dtype=torch.bool, device=q.device)
        if sparse_mode == 0:
            allowed = allowed & band.tril(min(next_tockens, columns)).triu(-min(pre_tockens, rows))
        else:  # causal, from the top left or the bottom right; the mask given is only a pattern
            allowed = band.tril(0 if sparse_mode == 2 else columns - rows)
    output = torch.nn.functional.scaled_dot_product_attention(q, k, v, allowed, 1 - keep_prob, scale=scale)
    output = output.permute([order.index(axis) for axis in range(4)]).to(query.dtype)
    return (output.flatten(-2) if is_packed else output).contiguous(), None, None, None, 0, 0, 0
