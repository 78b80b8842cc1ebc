"""Models under `torch.compile`, with random weights. The kernels are the ones that Inductor writes."""

from collections.abc import Callable
from typing import Any

import torch

from .groups import Work


def training_step(model: Any, loss: Callable[[Any], torch.Tensor]) -> Work:
    compiled = torch.compile(model.cuda().train())

    def work() -> Any:
        with torch.autocast("cuda", torch.bfloat16):
            value = loss(compiled)
        return value.detach(), torch.autograd.grad(value, list(model.parameters()))[-4:]

    return work


def language_model(model: Any, small: bool) -> Work:
    tokens = torch.randint(model.config.vocab_size, (1, 16) if small else (8, 1024), device="cuda")
    return training_step(model, lambda compiled: compiled(tokens, labels=tokens, use_cache=False).loss)


def case_gpt2(small: bool) -> Work:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=2, n_embd=48 if small else 768, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    return language_model(GPT2LMHeadModel(config), small)


def case_llama(small: bool) -> Work:
    from transformers import LlamaConfig, LlamaForCausalLM

    width = 128 if small else 2048
    heads = {"num_attention_heads": 16, "num_key_value_heads": 4}
    config = LlamaConfig(num_hidden_layers=2, hidden_size=width, intermediate_size=4 * width, **heads)
    return language_model(LlamaForCausalLM(config), small)


def case_resnet(small: bool) -> Work:
    from transformers import ResNetConfig, ResNetModel

    model = ResNetModel(ResNetConfig(depths=[1, 1], hidden_sizes=[256, 512]))
    images = torch.randn((2, 3, 32, 32) if small else (64, 3, 224, 224), device="cuda")
    return training_step(model, lambda compiled: compiled(images).pooler_output.float().square().mean())


def case_flex_attention(small: bool) -> Work:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    batch, length = (1, 256) if small else (4, 4096)
    inputs = [
        torch.randn(batch, 16, length, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in "qkv"
    ]
    window = create_block_mask(lambda b, h, q, k: (q >= k) & (q - k < length // 4), None, None, length, length)
    compiled = torch.compile(flex_attention)

    def work() -> Any:
        out = compiled(*inputs, block_mask=window, score_mod=lambda score, b, h, q, k: 30 * torch.tanh(score / 30))
        return out, torch.autograd.grad(out, inputs, out.detach().cos())

    return work
