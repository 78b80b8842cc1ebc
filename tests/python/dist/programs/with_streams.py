"""Streams that run beside the host, and PyTorch's symmetric memory, when the GPU is really the CPU. Needs two ranks."""

import os

import pytest
import torch
import torch.distributed._symmetric_memory as symmetric
import triton
import triton.language as tl
import triton_dist.language as dl
from triton_dist.kernels.common_ops import set_signal, wait_eq
from triton_dist.utils import initialize_distributed


@triton.jit
def double_when_ready(ready, x, out):
    dl.wait(ready, 1)
    tl.store(out + tl.arange(0, 4), 2 * tl.load(x + tl.arange(0, 4)))


@triton.jit
def add_one(x):
    tl.store(x + tl.arange(0, 4), 1 + tl.load(x + tl.arange(0, 4)))


ready, x, out, copy = torch.zeros(2, dtype=torch.int32, device="cuda"), *torch.zeros(3, 4, device="cuda")
first, second = torch.cuda.Stream(), torch.cuda.Stream()
with torch.cuda.stream(first):
    double_when_ready[(1,)](ready, x, out)
    add_one[(1,)](out)
    out[1:].mul_(10)
second.wait_stream(first)
wait_eq(ready[1:], 5, second)
with torch.cuda.stream(second):
    copy.copy_(out)
    done = torch.cuda.Event()
    done.record()
assert not first.query() and not done.query() and not out.any()
x.fill_(3)
set_signal(ready, 1)
first.synchronize()
assert out.tolist() == [7, 70, 70, 70] and not copy.any()
set_signal(ready[1:], 5)
with torch.cuda.stream(second):
    assert (copy + 1).tolist() == [8, 71, 71, 71]
assert done.query() and not torch.overrides._get_current_function_mode()


@triton.jit(debug=True)
def fail_when_ready(ready):
    dl.wait(ready, 1, waitValue=2)
    tl.device_assert(tl.load(ready) == 0, "too late")


with first:
    fail_when_ready[(1,)](ready)
    out.zero_()
set_signal(ready, 2)
with pytest.raises(Exception, match="too late"):
    torch.cuda.synchronize()
assert out.all()


@triton.jit
def sum_peers(buffers, pads, out, rank, RANKS: tl.constexpr):
    """As PyTorch's own kernels do it: through tables of addresses, and with a flag for each peer."""
    buffers, pads = buffers.to(tl.pointer_type(tl.uint64)), pads.to(tl.pointer_type(tl.uint64))
    total = tl.zeros((4,), tl.float32)
    for peer in range(RANKS):
        tl.atomic_xchg(tl.load(pads + peer).to(tl.pointer_type(tl.uint32)) + 8 + rank, 1)
    for peer in range(RANKS):
        dl.wait(tl.load(pads + rank).to(tl.pointer_type(tl.uint32)) + 8 + peer, 1)
        total += tl.load(tl.load(buffers + peer).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4))
    tl.store(out + tl.arange(0, 4), total)


me = int(os.environ["RANK"])
group = initialize_distributed()
own = symmetric.empty(4, device="cuda").fill_(me + 1)
handle = symmetric.rendezvous(own, group.group_name)
sum_peers[(1,)](handle.buffer_ptrs_dev, handle.signal_pad_ptrs_dev, out, handle.rank, handle.world_size)
assert out.tolist() == [3] * 4 and own.is_cuda and handle.get_signal_pad(me)[8:10].tolist() == [1, 1]
handle.barrier()
add_one[(1,)](handle.get_buffer(1 - me, (4,), torch.float32))
handle.barrier()
assert own.tolist() == [me + 2] * 4
print("OK")
torch.distributed.destroy_process_group()
