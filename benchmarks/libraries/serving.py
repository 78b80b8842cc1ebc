"""The Triton kernels of vLLM, SGLang and Mamba, at the sizes that servers and trainers use."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch
import triton
import triton.language as tl

from .groups import Work
from .stand_ins import peer

BF16, F32, FP8 = torch.bfloat16, torch.float32, torch.float8_e4m3fn


def randn(*shape: int, dtype: torch.dtype = BF16, scale: float = 1.0) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=BF16 if dtype == FP8 else dtype).mul_(scale).to(dtype)


def uniform(low: float, high: float, *shape: int, dtype: torch.dtype = F32) -> torch.Tensor:
    return torch.empty(shape, device="cuda", dtype=dtype).uniform_(low, high)


def zeros(*shape: int, dtype: torch.dtype = BF16) -> torch.Tensor:
    return torch.zeros(shape, device="cuda", dtype=dtype)


def ints(values: Iterable[int]) -> torch.Tensor:
    return torch.tensor(list(values), device="cuda", dtype=torch.int32)


def starts(lengths: list[int]) -> torch.Tensor:
    return ints(itertools.accumulate(lengths, initial=0))


def ragged(count: int, longest: int) -> list[int]:
    """Lengths from `longest` down to about half of it."""
    return [longest - i * longest // (2 * count) - i % 7 for i in range(count)]


def page_table(lengths: list[int], page: int = 16) -> tuple[torch.Tensor, int]:
    """Returns a row of scattered pages for each sequence, and the number of pages in the cache."""
    width = triton.cdiv(max(lengths), 128) * 128 // page
    pages = len(lengths) * width
    return torch.randperm(pages, device="cuda").int().view(-1, width), pages


def returning(results: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Work:
    """A case for a function that writes into its arguments."""

    def run() -> Any:
        function(*args, **kwargs)
        return results

    return run


# Attention. Llama 3 8B has 32 query heads and 8 key heads, of 128.

HEADS, KV_HEADS, DIM = 32, 8, 128


def unified_attention(new: list[int], total: list[int]) -> Work:
    module = peer("vllm.v1.attention.ops.triton_unified_attention")
    table, pages = page_table(total)
    q, out = randn(sum(new), HEADS, DIM), zeros(sum(new), HEADS, DIM)
    k, v = randn(pages, 2, 16, KV_HEADS, DIM).unbind(1)
    one = torch.ones((), device="cuda").expand(len(new), KV_HEADS)
    few, segments = 128 // KV_HEADS, 16  # up to `few` decoding sequences are split along their keys
    return returning(
        out, module.unified_attention, q, k, v, out, starts(new), max(new), ints(total), max(total), DIM**-0.5,
        causal=True, window_size=(-1, -1), block_table=table, softcap=0, q_descale=None, k_descale=one, v_descale=one,
        seq_threshold_3D=few, num_par_softmax_segments=segments,
        softmax_segm_output=zeros(few, HEADS, segments, DIM, dtype=F32),
        softmax_segm_max=zeros(few, HEADS, segments, dtype=F32),
        softmax_segm_expsum=zeros(few, HEADS, segments, dtype=F32),
    )  # fmt: skip


def case_vllm_unified_prefill(small: bool) -> Work:
    lengths = ragged(2, 48) if small else ragged(4, 2560)
    return unified_attention(lengths, lengths)


def case_vllm_unified_decode(small: bool) -> Work:
    lengths = ragged(17, 80) if small else ragged(64, 4096)
    return unified_attention([1] * len(lengths), lengths)


def case_vllm_unified_decode_long(small: bool) -> Work:
    lengths = ragged(2, 400) if small else ragged(8, 32768)
    return unified_attention([1] * len(lengths), lengths)


def case_vllm_mla_decode(small: bool) -> Work:
    """DeepSeek-V3 on 8 GPUs: 16 heads share one latent key of 512 + 64, whose first 512 are the value."""
    module = peer("vllm.v1.attention.ops.triton_decode_attention")
    lengths, splits = (ragged(2, 200), 2) if small else (ragged(64, 4096), 8)
    batch, (table, pages) = len(lengths), page_table(lengths)
    q, cache = randn(batch, 16, 576), randn(pages, 16, 1, 576)
    out, lse, partial = zeros(batch, 16, 512), zeros(batch, 16), zeros(batch, 16, splits, 513, dtype=F32)
    one = torch.ones((), device="cuda")
    return returning(
        (out, lse), module.decode_attention_fwd, q, cache, cache[..., :512], out, lse, table, ints(lengths), partial,
        splits, 192**-0.5, page_size=16, k_scale=one, v_scale=one, is_mla=True,
    )  # fmt: skip


def case_vllm_prefix_prefill(small: bool) -> Work:
    module = peer("vllm.v1.attention.ops.prefix_prefill")
    new, cached = (ragged(2, 40), ragged(2, 150)) if small else (ragged(4, 1024), ragged(4, 2048))
    total = [a + b for a, b in zip(new, cached, strict=False)]
    table, pages = page_table(total)
    q, k, v = (randn(sum(new), heads, DIM) for heads in (HEADS, KV_HEADS, KV_HEADS))
    k_cache, v_cache = randn(pages, KV_HEADS, DIM // 8, 16, 8), randn(pages, KV_HEADS, DIM, 16)
    out, one = torch.zeros_like(q), torch.ones((), device="cuda")
    return returning(
        out, module.context_attention_fwd, q, k, v, out, "auto", k_cache, v_cache, table, starts(new), ints(total),
        max(total), max(new), one, one,
    )  # fmt: skip


def case_vllm_merge_attn_states(small: bool) -> Work:
    module = peer("vllm.v1.attention.ops.triton_merge_attn_states")
    tokens = 16 if small else 8192
    out, lse = zeros(tokens, HEADS, DIM), zeros(HEADS, tokens, dtype=F32)
    prefix, suffix = ((randn(tokens, HEADS, DIM), randn(HEADS, tokens, dtype=F32)) for _ in range(2))
    return returning((out, lse), module.merge_attn_states, out, *prefix, *suffix, lse)


def case_vllm_reshape_and_cache(small: bool) -> Work:
    module = peer("vllm.v1.attention.ops.triton_reshape_and_cache_flash")
    tokens = 32 if small else 8192
    table, pages = page_table([2 * tokens])
    slots = (table.long().view(-1, 1) * 16 + torch.arange(16, device="cuda")).flatten()[:tokens]
    _, k, v = randn(tokens, HEADS + 2 * KV_HEADS, DIM).split([HEADS, KV_HEADS, KV_HEADS], 1)
    cache, one = zeros(pages, 2, 16, KV_HEADS, DIM), torch.ones((), device="cuda")
    return returning(cache, module.triton_reshape_and_cache_flash, k, v, *cache.unbind(1), slots, "auto", one, one)


def token_pool(lengths: list[int]) -> tuple[torch.Tensor, ...]:
    """SGLang's cache, with a page per token: keys, values, where each sequence starts, and its tokens' slots."""
    tokens = sum(lengths)
    slots = torch.randperm(tokens, device="cuda")
    return randn(tokens, KV_HEADS, DIM), randn(tokens, KV_HEADS, DIM), starts(lengths), slots


def case_sglang_decode(small: bool) -> Work:
    module = peer("sglang.srt.layers.attention.triton_ops.decode_attention")
    lengths, splits = ragged(2, 300) if small else ragged(64, 4096), 8
    batch, (k, v, first, slots) = len(lengths), token_pool(lengths)
    q, out = randn(batch, HEADS, DIM), zeros(batch, HEADS, DIM)
    partial, lse = zeros(batch, HEADS, splits, DIM, dtype=F32), zeros(batch, HEADS, splits, dtype=F32)
    return returning(
        out, module.decode_attention_fwd, q, k, v, out, first, slots, partial, lse, ints([splits] * batch), splits,
        DIM**-0.5, k_scale=1.0, v_scale=1.0, use_pdl=True,
    )  # fmt: skip


def case_sglang_extend(small: bool) -> Work:
    module = peer("sglang.srt.layers.attention.triton_ops.extend_attention")
    new, cached = (ragged(2, 40), ragged(2, 150)) if small else (ragged(4, 2048), ragged(4, 2048))
    k_pool, v_pool, first, slots = token_pool(cached)
    q, k, v = (randn(sum(new), heads, DIM) for heads in (HEADS, KV_HEADS, KV_HEADS))
    out = torch.zeros_like(q)
    return returning(
        out, module.extend_attention_fwd, q, k, v, out, k_pool, v_pool, starts(new), first, slots,
        custom_mask=None, is_causal=True, mask_indptr=None, max_len_extend=max(new), k_scale=1.0, v_scale=1.0,
    )  # fmt: skip


# Mixtures of experts, and quantised products.


def group_by_expert(choices: torch.Tensor, experts: int, block: int) -> tuple[torch.Tensor, ...]:
    """Sorts the (token, choice) pairs into blocks of one expert each, as vLLM's compiled extension does."""
    flat = choices.flatten().cpu()
    count, rows, owners = len(flat), [], []
    for expert in range(experts):
        mine = (flat == expert).nonzero().flatten().tolist()
        rows += mine + [count] * (-len(mine) % block)
        owners += [expert] * triton.cdiv(len(mine), block)
    room = count + experts * (block - 1)
    spare_blocks = triton.cdiv(room, block) - len(owners)
    return ints(rows + [count] * (room - len(rows))), ints(owners + [-1] * spare_blocks), ints([len(rows)])


def expert_products(
    small: bool, tokens: int, experts: int, top_k: int, hidden: int, inner: int, fp8: bool = False
) -> Work:
    """A layer's two products, with vLLM's tuned tiles. The activation between them is not Triton's, so is left out."""
    module = peer("vllm.model_executor.layers.fused_moe.fused_moe")
    block, dtype = ([128, 128], FP8) if fp8 else (None, BF16)
    config = module.try_get_optimal_moe_config(
        (experts, 2 * inner, hidden), (experts, hidden, inner), top_k, "fp8_w8a8" if fp8 else None, tokens, block
    )
    if small:
        tokens, experts, hidden, inner = 24, top_k + 2, 512, 128
    gates, choices = randn(tokens, experts, dtype=F32).softmax(-1).topk(top_k)
    groups = group_by_expert(choices, experts, config["BLOCK_SIZE_M"])

    def product(rows: int, n: int, k: int, down: bool) -> Work:
        a, out = randn(rows, k, dtype=dtype), zeros(tokens, top_k, n)
        w = randn(experts, n, k, dtype=dtype, scale=1.0 if fp8 else k**-0.5)
        a_scale = uniform(0.5, 1.5, rows, k // 128) if fp8 else None
        w_scale = uniform(0.5, 1.5, experts, n // 128, k // 128) * k**-0.5 if fp8 else None
        return returning(
            out, module.invoke_fused_moe_triton_kernel, a, w, out, a_scale, w_scale, gates, *groups,
            mul_routed_weight=down, top_k=1 if down else top_k, config=config, compute_type=tl.bfloat16,
            use_fp8_w8a8=fp8, use_int8_w8a8=False, use_int8_w8a16=False, use_int4_w4a16=False,
            per_channel_quant=False, block_shape=block,
        )  # fmt: skip

    up, down = product(tokens, 2 * inner, hidden, False), product(tokens * top_k, hidden, inner, True)
    return lambda: (up(), down())


def case_vllm_moe_prefill(small: bool) -> Work:
    """Mixtral 8x7B on 2 GPUs."""
    return expert_products(small, tokens=4096, experts=8, top_k=2, hidden=4096, inner=7168)


def case_vllm_moe_decode(small: bool) -> Work:
    return expert_products(small, tokens=64, experts=8, top_k=2, hidden=4096, inner=7168)


def case_vllm_moe_block_fp8(small: bool) -> Work:
    """DeepSeek-V3 on 16 GPUs."""
    return expert_products(small, tokens=2048, experts=256, top_k=8, hidden=7168, inner=128, fp8=True)


def case_vllm_block_fp8_matmul(small: bool) -> Work:
    """The gate and up projection of a dense layer of DeepSeek-V3 on 8 GPUs."""
    module = peer("vllm.model_executor.layers.quantization.utils.fp8_utils")
    m, n, k = (48, 256, 512) if small else (4096, 4608, 7168)
    a, w = randn(m, k, dtype=FP8), randn(n, k, dtype=FP8)
    a_scale, w_scale = uniform(0.5, 1.5, m, k // 128), uniform(0.5, 1.5, n // 128, k // 128) * k**-0.5
    return lambda: module.w8a8_triton_block_scaled_mm(a, w, a_scale, w_scale, [128, 128], BF16)


def case_vllm_group_quant_fp8(small: bool) -> Work:
    module = peer("vllm.model_executor.layers.quantization.utils.fp8_utils")
    x = randn(16, 512) if small else randn(4096, 7168)
    return lambda: module.per_token_group_quant_fp8(x, 128, use_ue8m0=False)


def case_vllm_awq_gemm(small: bool) -> Work:
    """The down projection of Llama 3 8B in 4 bits, for a batch that is decoding."""
    module = peer("vllm.model_executor.layers.quantization.awq_triton")
    m, n, k = (32, 128, 512) if small else (32, 4096, 14336)
    w, offsets = (torch.randint(-(2**31), 2**31, (rows, n // 8), device="cuda").int() for rows in (k, k // 128))
    x, scales = randn(m, k, dtype=torch.float16), uniform(0.001, 0.002, k // 128, n, dtype=torch.float16)
    return lambda: module.awq_gemm_triton(x, w, scales, offsets, split_k_iters=8)


# LoRA: 8 adapters of rank 16 on the query, key and value projections of Llama 3 8B.

ADAPTERS, RANK = 8, 16


def lora_routing(tokens: int) -> tuple[Any, ...]:
    tables = peer("vllm.lora.ops.triton_ops.utils")
    tables._LORA_A_PTR_DICT.clear()  # both are keyed by address, which a freed tensor passes on
    tables._LORA_B_PTR_DICT.clear()
    routing = peer("vllm.lora.ops.triton_ops.lora_kernel_metadata").LoRAKernelMeta.make(ADAPTERS, tokens, "cuda")
    routing.prepare_tensors(ints(i * ADAPTERS // tokens for i in range(tokens)))
    return routing.meta_args(tokens, specialize_active_lora=False)


def case_vllm_lora_shrink(small: bool) -> Work:
    module = peer("vllm.lora.ops.triton_ops.lora_shrink_op")
    tokens, hidden = (128, 512) if small else (4096, 4096)
    routing, out = lora_routing(tokens), zeros(3, tokens, RANK, dtype=F32)
    weights = [randn(ADAPTERS, 1, RANK, hidden, scale=hidden**-0.5) for _ in range(3)]
    return returning(out, module._lora_shrink, randn(tokens, hidden), weights, out, *routing, 1.0)


def case_vllm_lora_expand(small: bool) -> Work:
    """Overwrites its output, where a server adds to it, so that every call gives the same result."""
    module = peer("vllm.lora.ops.triton_ops.lora_expand_op")
    tokens, widths = (128, (256, 64, 64)) if small else (4096, (4096, 1024, 1024))
    routing, out = lora_routing(tokens), zeros(tokens, sum(widths))
    weights = [randn(ADAPTERS, 1, width, RANK, scale=RANK**-0.5) for width in widths]
    return returning(out, module._lora_expand, randn(3, tokens, RANK, dtype=F32), weights, out, *routing)


# Mamba-2 2.7B has 80 heads of 64, and a state of 128.


def scan_inputs(small: bool) -> tuple[tuple[torch.Tensor, ...], dict[str, Any]]:
    batch, length, heads = (1, 512, 2) if small else (4, 4096, 80)
    x, dt, a = randn(batch, length, heads, 64), randn(batch, length, heads), uniform(-16, -1, heads)
    b, c = (randn(batch, length, 1, 128, scale=0.3) for _ in range(2))
    options = {"chunk_size": 256, "D": randn(heads, dtype=F32), "dt_bias": uniform(-6, -3, heads), "dt_softplus": True}
    return (x, dt, a, b, c), options


def case_mamba_scan_forward(small: bool) -> Work:
    module = peer("mamba_ssm.ops.triton.ssd_combined")
    tensors, options = scan_inputs(small)
    return functools.partial(module.mamba_chunk_scan_combined, *tensors, **options)


def case_mamba_scan_backward(small: bool) -> Work:
    module = peer("mamba_ssm.ops.triton.ssd_combined")
    tensors, options = scan_inputs(small)
    out = module.mamba_chunk_scan_combined(*tensors, **options)
    backward = functools.partial(module._mamba_chunk_scan_combined_bwd, randn(*out.shape), *tensors, out, **options)
    return lambda: tuple(gradient for gradient in backward() if gradient is not None)


def case_mamba_state_update(small: bool) -> Work:
    """The state is updated in place. It starts at the update's fixed point, so every call gives the same result."""
    module = peer("mamba_ssm.ops.triton.selective_state_update")
    batch, heads = (2, 4) if small else (64, 80)
    x, b, c = randn(batch, heads, 64), randn(batch, 1, 128, scale=0.3), randn(batch, 1, 128, scale=0.3)
    dt, bias, a = randn(batch, heads, 1), uniform(-2, 0, heads, 1), uniform(-16, -1, heads, 1, 1)
    step = torch.nn.functional.softplus(dt + bias)[..., None]
    state = step * x[..., None] * b[:, :, None] / -torch.expm1(step * a)
    return functools.partial(
        module.selective_state_update, state, x, dt.expand_as(x), a.expand(-1, 64, 128), b, c,
        D=randn(heads, 1, dtype=F32).expand(-1, 64), dt_bias=bias.expand(-1, 64), dt_softplus=True,
    )  # fmt: skip


def case_mamba_gated_norm(small: bool) -> Work:
    """Forward and backward."""
    module = peer("mamba_ssm.ops.triton.layernorm_gated")
    rows, width = 16 if small else 16384, 5120
    x, z, dy, weight = randn(rows, width), randn(rows, width), randn(rows, width), uniform(0.5, 1.5, width, dtype=BF16)
    options = {"bias": None, "eps": 1e-5, "z": z, "norm_before_gate": False, "is_rms_norm": True}

    def run() -> Any:
        y, mean, rstd = module._layer_norm_fwd(x, weight, **options)
        dx, dweight, _, dz = module._layer_norm_bwd(dy, x, weight, mean=mean, rstd=rstd, **options)
        return y, dx, dz, dweight

    return run
