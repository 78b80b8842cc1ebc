"""A transformer's training step under torch.compile on the CPU: Inductor's C++ beside its Triton under Tilewright.

    python benchmarks/inductor_cpu.py [--kernels]

Each back end gets a new process, empty caches and one thread. Times are the processor's, so other work on the machine
matters little. "Kernels" is the time in the code that Inductor wrote, which is all but the matrix products.
"""

import argparse
import collections
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

STEPS = 15


def make_step(torch):
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True, norm_first=True)
    model = torch.nn.Sequential(
        torch.nn.Embedding(4096, 256),
        torch.nn.TransformerEncoder(layer, 2, torch.nn.LayerNorm(256), enable_nested_tensor=False),
        torch.nn.Linear(256, 4096),
    )
    tokens = torch.randint(4096, (8, 128))

    def loss():
        return torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())

    return loss, lambda function: torch.autograd.grad(function(), list(model.parameters()))


def time_kernels(modules):
    """Wrap each generated kernel. Its seconds are added to the result, under its name."""
    spent = collections.Counter()

    def timed(name, function):
        def call(*arguments, **keywords):
            start = time.thread_time()
            function(*arguments, **keywords)
            spent[name] += time.thread_time() - start

        return call

    for module in (each for each in modules if hasattr(each, "call")):
        for name, kernel in list(vars(module).items()):
            if name.startswith("cpp_fused"):
                setattr(module, name, timed(name, kernel))
            elif name.startswith("triton_") and hasattr(kernel, "run"):
                kernel.run = timed(name, kernel.run)
    return spent


def processor_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(backend):
    import torch
    from torch._inductor import codecache, config

    config.cpu_backend = backend
    torch.manual_seed(0)
    loss, step = make_step(torch)
    expected, compiled = step(loss), torch.compile(loss)
    start = processor_seconds()
    got = step(compiled)
    first = processor_seconds() - start
    torch.testing.assert_close(got, expected, atol=1e-5, rtol=1e-3)
    spent, steps = time_kernels(codecache.PyCodeCache.modules), []
    for _ in range(STEPS):
        spent.clear()
        start = time.thread_time()
        step(compiled)
        steps.append({"step": time.thread_time() - start, "kernels": sum(spent.values()), **spent})
    print(json.dumps({"first": first, **{name: statistics.median(each[name] for each in steps) for name in steps[0]}}))


def measure_apart(backend):
    with tempfile.TemporaryDirectory() as folder:
        settings = dict.fromkeys(("OMP_NUM_THREADS", "TILEWRIGHT_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS"), "1")
        settings |= dict.fromkeys(("TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TILEWRIGHT_CACHE_DIR"), folder)
        settings["THP_MEM_ALLOC_ENABLE"] = "1"  # for both, since `tilewright run` sets it
        runner = ["-m", "tilewright", "run", "--device", "cpu"] if backend == "triton" else []
        command = [sys.executable, *runner, __file__, "--only", backend]
        return json.loads(subprocess.check_output(command, env=os.environ | settings))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kernels", action="store_true", help="list each kernel's time too")
    parser.add_argument("--only", choices=("cpp", "triton"), help="measure in this process, and print JSON")
    options = parser.parse_args()
    if options.only:
        return measure(options.only)
    print(f"{'':12}{'first step, s':>15}{'step, ms':>10}{'kernels, ms':>13}")
    for backend, label in ("cpp", "C++"), ("triton", "Tilewright"):
        times = measure_apart(backend)
        print(f"{label:12}{times.pop('first'):15.1f}{1e3 * times.pop('step'):10.1f}{1e3 * times.pop('kernels'):13.1f}")
        for name in sorted(times, key=times.get, reverse=True) if options.kernels else ():
            print(f"    {1e3 * times[name]:6.2f} {name[:110]}")


if __name__ == "__main__":
    main()
