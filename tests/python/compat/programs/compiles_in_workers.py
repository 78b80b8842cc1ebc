"""Compile in Inductor's worker processes, for the device that is named, and print what was done."""

import json
import sys

if sys.argv[1] == "absent":
    import absent_gpu

import torch
from torch._dynamo.utils import counters
from torch._inductor.async_compile import AsyncCompile

import tilewright


def function(x, y):
    return (x @ y).relu().softmax(-1), x.float().log1p().sum(0)


def main():
    built_here = []
    build = tilewright.runtime._specialiser.build_kernel
    tilewright.runtime._specialiser.build_kernel = lambda kernel, *rest: (
        built_here.append(kernel) or build(kernel, *rest)
    )
    if torch._inductor.config.compile_threads > 1:
        AsyncCompile.warm_pool()
        AsyncCompile.process_pool().submit(int).result()
        while not AsyncCompile().use_process_pool():
            pass
    if sys.argv[1] == "absent":
        settings = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON", "test_configs.max_mm_configs": 1}
        compiled, device = absent_gpu.compile(function, **settings), "cpu"
    else:
        compiled, device = torch.compile(function), sys.argv[1]
    x, y = (torch.rand(64, 64, device=device, dtype=torch.float16) / 4 for _ in "xy")
    torch.testing.assert_close(compiled(x, y), function(x, y), atol=1e-2, rtol=1e-2)
    print(
        json.dumps({"built here": len(built_here), "graphs from the cache": counters["inductor"]["fxgraph_cache_hit"]})
    )


if __name__ == "__main__":
    main()
