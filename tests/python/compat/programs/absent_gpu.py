"""Inductor's CUDA path on a machine with no GPU. Import this before anything imports Dynamo.

A program is traced on the CPU. Each graph's tensors are then relabelled as an H100's, so Inductor writes and compiles
what it would there. Its code runs on the tensors in host memory, with the kernels on the PTX emulator.
"""

import collections
import contextlib
import ctypes
import functools
import os
from pathlib import Path
from types import SimpleNamespace

import torch

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
H100 = SimpleNamespace(
    name="H100", major=9, minor=0, multi_processor_count=132, regs_per_multiprocessor=65536, warp_size=32,
    max_threads_per_multi_processor=2048, max_threads_per_block=1024, total_memory=80 << 30, L2_cache_size=50 << 20,
    shared_memory_per_block=48 << 10, shared_memory_per_block_optin=227 << 10,
    shared_memory_per_multiprocessor=228 << 10, gcnArchName="H100",
)  # fmt: skip
static_launches = collections.Counter()  # by the kernel's name


def always(value):
    return lambda *arguments, **keywords: value


class StaticLauncher:
    """Does what torch's launcher in C++ does: it knows the cubin, the warps, the shared memory and the arguments."""

    TYPES = {"O": ctypes.c_uint64, "i": ctypes.c_int32, "l": ctypes.c_int64, "f": ctypes.c_float, "d": ctypes.c_double}  # noqa: RUF012
    GIVES_MODULE = hasattr(torch._C._StaticCudaLauncher, "_unload_kernel")
    driver = ctypes.CDLL(os.environ["TILEWRIGHT_CUDA_DRIVER"])

    @classmethod
    def _load_kernel(cls, path, name, shared, device):
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        assert cls.driver.cuModuleLoadData(ctypes.byref(module), Path(path).read_bytes()) == 0
        assert cls.driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode()) == 0
        assert cls.driver.cuFuncSetAttribute(function, 8, shared) == 0
        return *[module] * cls.GIVES_MODULE, (function, name), 32, 0

    @classmethod
    def _unload_kernel(cls, module):
        assert cls.driver.cuModuleUnload(module) == 0

    @classmethod
    def _launch_kernel(cls, loaded, x, y, z, warps, shared, types, arguments, stream):
        function, name = loaded
        numbers = [value.data_ptr() if isinstance(value, torch.Tensor) else value for value in arguments]
        values = [cls.TYPES[kind](number) for kind, number in zip(types, numbers, strict=True)]
        addresses = (ctypes.c_void_p * (len(values) + 8))(*map(ctypes.addressof, values))
        assert cls.driver.cuLaunchKernel(function, x, y, z, 32 * warps, 1, 1, shared, None, addresses, None) == 0
        static_launches[name] += 1


def describe_an_h100():
    for name, value in {
        "get_device_properties": H100, "get_device_capability": (9, 0), "get_device_name": H100.name,
        "current_device": 0, "device_count": 1, "is_bf16_supported": True, "synchronize": None, "set_device": None,
        "_exchange_device": 0, "_maybe_exchange_device": 0, "is_current_stream_capturing": False,
    }.items():  # fmt: skip
        setattr(torch.cuda, name, always(value))
    torch._C._cuda_getCurrentRawStream = always(0)
    torch._C._StaticCudaLauncher = StaticLauncher
    vars(torch._C).pop("_FastCudaLauncher", None)
    torch._C._dynamo.guards._empty_strided_cuda = torch._C._dynamo.guards._empty_strided_cpu


describe_an_h100()

from torch._dynamo.device_interface import CudaInterface  # noqa: E402
from torch._inductor import compile_fx  # noqa: E402
from torch._inductor.runtime.triton_heuristics import CachingAutotuner  # noqa: E402
from torch._subclasses.fake_tensor import FakeTensor  # noqa: E402
from torch.nn.attention import flex_attention  # noqa: E402
from torch.utils import _pytree  # noqa: E402


def try_once(self, launcher, *arguments, **keywords):
    """In place of timing: every configuration runs, on copies of what it writes."""
    cloned, _ = self.clone_args(*arguments)
    launcher(*cloned, stream=0)
    return 1.0


CachingAutotuner.bench = try_once
CudaInterface.is_available = staticmethod(always(True))
CudaInterface.Worker.get_device_properties = staticmethod(always(H100))

# On the CPU, flex attention has no backward pass, and so does not keep the sums that one needs.
choose_options = flex_attention._apply_kernel_options
flex_attention._apply_kernel_options = lambda *given: {**choose_options(*given), "OUTPUT_LOGSUMEXP": True}
flex_attention._validate_device = always(None)


def on_gpu(value):
    if isinstance(value, FakeTensor):
        value.fake_device = GPU
    return GPU if isinstance(value, torch.device) else value


def compile_for_gpu(graph_module, inputs, **options):
    relabelled = []
    for module in graph_module.modules():
        for node in module.graph.nodes:
            node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), on_gpu)
            relabelled += _pytree.tree_leaves(node.meta.get("val"))
        module.recompile()
    relabelled = [value for value in (*relabelled, *inputs) if isinstance(value, FakeTensor)]
    with contextlib.ExitStack() as stack:
        for value in relabelled:
            stack.callback(setattr, on_gpu(value), "fake_device", CPU)
        return compile_fx.compile_fx_inner(graph_module, inputs, **options)


def compile(function, dynamic=False, **settings):
    settings = {"triton.autotune_pointwise": False, **settings}
    backend = functools.partial(compile_fx.compile_fx, inner_compile=compile_for_gpu, config_patches=settings)
    return torch.compile(function, backend=backend, dynamic=dynamic, fullgraph=True)


torch._functorch.config.enable_autograd_cache = False  # it would go by the tensors' true device
