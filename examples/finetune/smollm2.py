"""Fine-tune SmolLM2-135M with Liger's kernels, beside the same steps in plain PyTorch.

    pip install transformers && pip install --no-deps liger-kernel
    tilewright run examples/finetune/smollm2.py [--steps 4] [--tokens 2048] [TEXT_FILE]

It is written for "cuda", and needs no GPU. The exit status is 1 if the two losses part.
"""

import argparse
import copy
import statistics
import sys
import time
from pathlib import Path

import torch
from liger_kernel.transformers import apply_liger_kernel_to_llama
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M"
LENGTH = 128


def train(name, model, batches, clock):
    """The loss and the seconds of each step."""
    model = model.cuda().train()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    losses, seconds = [], []
    for batch in batches:
        start, tokens = clock(), batch.cuda()
        loss = model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
        seconds.append(clock() - start)
        print(f"{name:8} step {len(losses)}: loss {losses[-1]:.4f} in {seconds[-1]:.2f} s", flush=True)
    return losses, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("text", nargs="?", type=Path, default=Path(__file__).parents[2] / "docs/language.md")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--tokens", type=int, default=2048, help=f"in a step; a multiple of {LENGTH}")
    parser.add_argument("--cpu-time", action="store_true", help="count the processor's time, on a busy machine")
    options = parser.parse_args()
    ids = AutoTokenizer.from_pretrained(MODEL)(options.text.read_text(), return_tensors="pt", verbose=False).input_ids[
        0
    ]
    batches = ids[torch.arange(options.steps * options.tokens) % len(ids)].view(options.steps, -1, LENGTH)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    clock = time.process_time if options.cpu_time else time.perf_counter

    plain_losses, plain_seconds = train("PyTorch", copy.deepcopy(model), batches, clock)
    apply_liger_kernel_to_llama(model=model)
    losses, seconds = train("Liger", model, batches, clock)

    difference = max(abs(ours - plain) for ours, plain in zip(losses, plain_losses, strict=True))
    speed = statistics.median(plain_seconds) / statistics.median(seconds)
    print(f"The losses differ by at most {difference:.1g}, and a step is {speed:.2f}x as fast as PyTorch's.")
    return difference > 1e-2


sys.exit(main())
