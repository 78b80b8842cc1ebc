"""A program in the manner of Triton-distributed's own."""

import nvshmem.core
import torch
import triton.language as tl
import triton_dist
import triton_dist.language as dl
from triton_dist.kernels.nvidia.common_ops import barrier_all_intra_node_atomic_cas_block, set_signal
from triton_dist.kernels.nvidia.reduce_scatter import create_reduce_scater_2d_ctx, reduce_scatter_2d_op
from triton_dist.language.extra.language_extra import __syncthreads
from triton_dist.utils import dist_print, nvshmem_barrier_all_on_stream, nvshmem_create_tensors


@triton_dist.jit
def pull(buffer, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(dl.symm_at(buffer, 1 - dl.rank()) + lanes))
    __syncthreads()


group = triton_dist.utils.initialize_distributed()
me, ranks = group.rank(), group.size()
buffers, flags = (
    nvshmem_create_tensors((64,), torch.bfloat16, me, ranks),
    nvshmem_create_tensors([2], torch.int32, me, ranks),
)
flags[me].zero_()
nvshmem_barrier_all_on_stream()
for turn in range(3):
    buffers[1 - me].copy_(torch.arange(64, device="cuda") + me + turn)
    barrier_all_intra_node_atomic_cas_block[(1,)](me, me, ranks, flags[me])
    out = torch.empty(64, device="cuda")
    pull[(1,)](buffers[me], out, 64)
    barrier_all_intra_node_atomic_cas_block[(1,)](me, me, ranks, flags[me])
    assert out.tolist() == [index + me + turn for index in range(64)]

context = create_reduce_scater_2d_ctx(8, 16, me, ranks, ranks, torch.float32)
terms = torch.randn(8, 16, device="cuda")
for peer in range(ranks):
    set_signal(context.scatter_signal_buf[peer:], 1)
share = reduce_scatter_2d_op(terms, context)
torch.distributed.all_reduce(terms, group=group)
torch.testing.assert_close(share, terms.chunk(ranks)[me])
context.finalize()

dist_print("OK", need_sync=True)
nvshmem.core.finalize()
assert buffers[me][0] == 3 - me, "a tensor outlives its world"
assert all(buffer.cuda() is buffer for buffer in buffers)
torch.distributed.destroy_process_group()
