"""`torch.compile` where the program's "cuda" is the CPU.

Inductor is made to write Triton kernels and not C++. And Dynamo, which reads attributes on the program's behalf, is
made to give it the same answers as it gets when it runs uncompiled.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import warnings
from typing import Any

import torch

from tilewright.compat._imports import after_import
from tilewright.compat._torch import device_module, operators, placement, pretence, tensors

_ON_GPU = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}
# Inductor spends 125 ms on each of a reduction's six candidates, which can be a third of a first step. On the CPU the
# poor ones are far behind, and a shorter trial finds that out as well.
_TRIAL_MILLISECONDS = {"inductor_default_autotune_warmup": 5, "inductor_default_autotune_rep": 20}


def _choose_triton() -> None:
    config: Any = sys.modules["torch._inductor.config"]
    config.cpu_backend = "triton"
    config.triton.autotune_pointwise = False  # its candidates differ in ways that matter to a GPU, and hardly here
    # Inductor cannot put its C++ templates among Triton kernels, and its Triton templates are written for GPUs.
    config.max_autotune_gemm_backends = config.max_autotune_conv_backends = "ATEN"
    config.benchmark_epilogue_fusion = False  # the code that it writes for that, on the CPU, does not parse
    for name, milliseconds in _TRIAL_MILLISECONDS.items():
        if hasattr(config, name) and f"TORCH{name.upper()}" not in os.environ:
            setattr(config, name, milliseconds)


def _leave_flex_attention_to_cpp() -> None:
    """For the CPU, Inductor has it only as such a template, which has no backward pass."""
    backend = torch._TorchCompileInductorWrapper
    compile_graph = backend.__call__

    @functools.wraps(compile_graph)
    def compile_with_either(self: Any, graph_module: Any, *arguments: Any, **keywords: Any) -> Any:
        nodes = [node for node in graph_module.graph.nodes if str(node.target) == "flex_attention"]
        if not nodes:
            return compile_graph(self, graph_module, *arguments, **keywords)
        if any(node.meta["example_value"][0].requires_grad for node in nodes):
            warnings.warn("Tilewright runs flex attention with gradients unfused on the CPU", stacklevel=1)
            return torch._dynamo.lookup_backend("aot_eager")(graph_module, *arguments[:1])
        with importlib.import_module("torch._inductor.config").patch(cpu_backend="cpp", epilogue_fusion=False):
            return compile_graph(self, graph_module, *arguments, **keywords)

    backend.__call__ = compile_with_either


def _leave_cpp_wrappers_to_cpp() -> None:
    """The C++ that AOTInductor and `cpp_wrapper` write for the CPU cannot call a Triton kernel."""
    compile_fx: Any = sys.modules["torch._inductor.compile_fx"]
    settings = compile_fx.get_cpp_wrapper_config
    compile_fx.get_cpp_wrapper_config = lambda: {**settings(), "cpu_backend": "cpp"}


def _accept_flex_attention(*tensors: Any) -> None:
    """In place of its check, which refuses gradients on the CPU."""


def _allow_flex_gradients() -> None:
    vars(sys.modules["torch.nn.attention.flex_attention"])["_validate_device"] = _accept_flex_attention


def _describe_cuda_as_cpu() -> None:
    """Helion's autotuner asks Inductor about "cuda"."""
    properties = sys.modules["torch._inductor.runtime.hints"].DeviceProperties
    describe = properties.create
    properties.create = staticmethod(lambda device: describe(tensors.CPU if placement.is_gpu(device) else device))


def _count_cores_for_helion() -> None:
    """Its persistent kernels ask about their tensors' device, which it is told is the CPU."""
    runtime: Any = sys.modules["helion.runtime"]
    count = runtime.get_num_sm
    runtime.get_num_sm = lambda device, **keywords: count(_ON_GPU["device"], **keywords)


def _name_the_device_for_helion() -> None:
    """Its autotuner files results under the device's name, and knows none for the CPU."""
    cache: Any = sys.modules["helion.autotuner.local_cache"]
    cache.extract_device = lambda arguments: _ON_GPU["device"]


def _pretended_attribute(tracer: Any, owner: Any, name: str) -> Any:
    """Dynamo's variable for what the program is shown; None if that is the truth."""
    from torch._dynamo import source, variables

    gets_truth = pretence.is_told_the_truth(tracer)
    if name in _ON_GPU and isinstance(owner, variables.TensorVariable):
        if issubclass(owner.python_type(), tensors.HostTensor):
            return variables.ConstantVariable.create(getattr(tensors.HostTensor, name))
        if tensors.has_gpu_tensors and owner.device == tensors.CPU and not gets_truth:
            return variables.ConstantVariable.create(_ON_GPU[name])
    if isinstance(owner, variables.PythonModuleVariable) and not gets_truth:
        key = pretence.shown_name(owner.value, name)
        if hasattr(pretence.shown, key):
            home = source.AttrSource(tracer.import_source(pretence.__name__), "shown")
            return variables.VariableTracker.build(tracer, getattr(pretence.shown, key), source.AttrSource(home, key))
    return None


def _pretend_on_attributes() -> None:
    from torch._dynamo import symbolic_convert

    load_attribute = symbolic_convert.InstructionTranslatorBase._load_attr

    @functools.wraps(load_attribute)
    def load_as_pretended(tracer: Any, wanted: Any) -> None:
        name = getattr(wanted, "argval", wanted)  # older versions pass the instruction
        variable = _pretended_attribute(tracer, tracer.stack[-1].realize(), name)
        if variable is None:
            load_attribute(tracer, wanted)
        else:
            tracer.pop()
            tracer.push(variable)

    symbolic_convert.InstructionTranslatorBase._load_attr = load_as_pretended


def _pretend_to_dynamo() -> None:
    from torch._subclasses.functional_tensor import FunctionalTensor

    _pretend_on_attributes()
    for wrappers in placement, operators, tensors:  # it knows these functions by the names of those that they replace
        sys.modules["torch._dynamo"].trace_rules.add(wrappers.__name__)
    FunctionalTensor.cuda = torch.Tensor.cuda  # its own asks the driver for the current device
    for name in ("get_device_properties", "get_device_name"):
        sys.modules["torch._dynamo"].assume_constant_result(device_module.members()[name])


def adapt() -> None:
    _leave_flex_attention_to_cpp()
    after_import("torch._inductor.config", _choose_triton)
    after_import("torch._inductor.runtime.hints", _describe_cuda_as_cpu)
    after_import("torch._inductor.compile_fx", _leave_cpp_wrappers_to_cpp)
    after_import("helion.runtime", _count_cores_for_helion)
    after_import("helion.autotuner.local_cache", _name_the_device_for_helion)
    after_import("torch.nn.attention.flex_attention", _allow_flex_gradients)
    after_import("torch._dynamo", _pretend_to_dynamo)
