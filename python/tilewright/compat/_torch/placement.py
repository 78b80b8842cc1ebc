"""The calls that name a device: whatever a program places on the absent GPU goes in the CPU's memory.

Only these calls are wrapped. A torch function mode would be shorter, but it would slow every operator and every launch,
and it would not reach other threads.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

from tilewright.compat._torch import tensors
from tilewright.compat._torch.pretence import pretend_on_module, replace_function

_TYPED_CLASSES = ("Bool", "Byte", "Char", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double")


def is_gpu(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] == "cuda"
    if isinstance(device, torch.device):
        return device.type == "cuda" or (not torch.compiler.is_dynamo_compiling() and device is tensors.BACKING)
    return type(device) is int  # an index alone means the accelerator


def storage_of(tensor: Any) -> Any:
    """None for sparse tensors, fake ones and the like."""
    if type(tensor) in tensors._KNOWN_CLASSES and torch._C._has_storage(tensor):
        return tensor.untyped_storage()
    return None


def _run(make: Callable[..., Any], arguments: Any, keywords: Any, is_for_gpu: bool) -> Any:
    if torch.compiler.is_dynamo_compiling() or not (is_for_gpu or tensors.has_gpu_tensors):
        return make(*arguments, **keywords)
    if not is_for_gpu:
        return tensors.run_on_host(make, arguments, keywords)
    tensors.admit_gpu_tensors()
    return tensors.put_on_gpu(make(*arguments, **keywords))


def _default_is_gpu() -> bool:
    return not torch.compiler.is_dynamo_compiling() and torch.utils._device.CURRENT_DEVICE is tensors.BACKING


def _wrap_factory(make: Callable[..., Any], follows_input: bool) -> Callable[..., Any]:
    @functools.wraps(make)
    def factory(*arguments: Any, **keywords: Any) -> Any:
        keywords.pop("pin_memory", None)
        device = keywords.get("device")
        if device is None:
            has_model = follows_input and any(
                isinstance(each, torch.Tensor) for each in (*arguments, *keywords.values())
            )
            if has_model or keywords.get("out") is not None:
                return make(*arguments, **keywords)
            return _run(make, arguments, keywords, _default_is_gpu())
        is_for_gpu = is_gpu(device)
        if is_for_gpu:
            keywords["device"] = tensors.CPU
        return _run(make, arguments, keywords, is_for_gpu)

    return factory


def _wrap_conversion(convert: Callable[..., Any]) -> Callable[..., Any]:
    """For `as_tensor` and `asarray`, whose result shares the data unless it has to move."""

    @functools.wraps(convert)
    def conversion(*arguments: Any, **keywords: Any) -> Any:
        device = keywords.pop("device", None)
        if device is None and _default_is_gpu():
            device = "cuda"
        if not any(isinstance(each, torch.Tensor) for each in (*arguments[:1], *keywords.values())):
            if not is_gpu(device):
                return _run(convert, arguments, {**keywords, "device": device}, False)
            return _run(convert, arguments, {**keywords, "device": tensors.CPU}, False).to(device)
        result = convert(*arguments, **keywords)
        return result if device is None else result.to(device)

    return conversion


def _wrap_host_factory(make: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(make)(lambda *arguments, **keywords: _run(make, arguments, keywords, False))


def _wrap_factories() -> None:
    # PyTorch caches this set, and must do so now: its modes are given the unwrapped functions.
    constructors = torch.utils._device._device_constructors() | {torch.from_file}
    for module in (torch, torch.fft):
        for name, function in list(vars(module).items()):
            if not inspect.isbuiltin(function):
                continue
            follows_input = name.endswith("_like") or name in ("normal", "tensor") or name.startswith("sparse_")
            if name in ("as_tensor", "asarray"):
                replace_function(module, name, _wrap_conversion(function))
            elif name in ("from_numpy", "frombuffer"):
                replace_function(module, name, _wrap_host_factory(function))
            elif function in constructors or name.endswith("_like") or name == "normal":
                replace_function(module, name, _wrap_factory(function, follows_input))
    for name in ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros"):
        setattr(torch.Tensor, name, _wrap_factory(getattr(torch.Tensor, name), True))
    overload, packet = torch._ops.OpOverload, torch._ops.OpOverloadPacket
    for owner, name in (overload, "__call__"), (overload, "redispatch"), (packet, "__call__"):
        setattr(owner, name, _wrap_operator_call(getattr(owner, name)))


def _wrap_operator_call(call: Callable[..., Any]) -> Callable[..., Any]:
    """For `torch.ops.aten.name(..., device="cuda")`."""

    @functools.wraps(call)
    def call_on_cpu(*arguments: Any, **keywords: Any) -> Any:
        if "device" in keywords and is_gpu(keywords["device"]):
            return _run(call, arguments, keywords | {"device": tensors.CPU}, True)
        return call(*arguments, **keywords)

    return call_on_cpu


class _TypedClass(type):
    """Stands for a class such as `torch.cuda.FloatTensor`."""

    real: Any
    is_for_gpu: bool

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return _run(cls.real, arguments, keywords, cls.is_for_gpu)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, cls.real) and tensors.is_on_gpu(instance) == cls.is_for_gpu


def _typed_classes(module: Any) -> dict[str, Any]:
    def typed(name: str) -> Any:
        real, is_cuda = vars(torch)[name], module is torch.cuda
        members = {"real": real, "is_for_gpu": is_cuda, "is_cuda": is_cuda, "dtype": real.dtype}
        return _TypedClass(name, (), {**members, "__module__": module.__name__})

    return {f"{kind}Tensor": typed(f"{kind}Tensor") for kind in _TYPED_CLASSES}


def _read_type(tensor_type: Any) -> tuple[Any, bool]:
    """The CPU's type for one such as `torch.cuda.FloatTensor` or its name, and whether it is the GPU's."""
    if isinstance(tensor_type, _TypedClass):
        return tensor_type.real, tensor_type.is_for_gpu
    if isinstance(tensor_type, str):
        return tensor_type.replace(".cuda", ""), ".cuda" in tensor_type
    return tensor_type, False


def _moved(tensor: Any, to_gpu: bool, move: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """A move between devices copies, and a move to where a tensor is does not: a program may rely on either."""
    if torch.compiler.is_dynamo_compiling():
        return move(tensor, *arguments, **keywords)
    if to_gpu:
        tensors.admit_gpu_tensors()
    result = move(tensor, *arguments, **keywords)
    if result is tensor:
        if type(tensor) not in tensors._KNOWN_CLASSES or tensors.is_on_gpu(tensor) == to_gpu or tensor.is_meta:
            return result
        result = result.clone()
    return tensors.put_on_gpu(result) if to_gpu else tensors.put_on_host(result)


def _wrap_moves() -> None:
    move, move_to_cpu, retype, retype_as = torch.Tensor.to, torch.Tensor.cpu, torch.Tensor.type, torch.Tensor.type_as

    @functools.wraps(move)
    def to(self: Any, *arguments: Any, **keywords: Any) -> Any:
        device = arguments[0] if arguments else keywords.get("device")
        if device is None or isinstance(device, torch.dtype):
            return move(self, *arguments, **keywords)
        if isinstance(device, torch.Tensor):
            to_gpu = not torch.compiler.is_dynamo_compiling() and tensors.is_on_gpu(device)
        elif (to_gpu := is_gpu(device)) and arguments:
            arguments = (tensors.CPU, *arguments[1:])
        elif to_gpu:
            keywords["device"] = tensors.CPU
        return _moved(self, to_gpu, move, arguments, keywords)

    @functools.wraps(move_to_cpu)
    def cpu(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return _moved(self, False, move_to_cpu, arguments, keywords)

    def cuda(self: Any, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
        return self.to("cuda", **keywords)

    @functools.wraps(retype)
    def type_(self: Any, dtype: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if dtype is None or isinstance(dtype, torch.dtype):
            return retype(self, dtype, *arguments, **keywords)
        dtype, to_gpu = _read_type(dtype)
        return _moved(self, to_gpu, retype, (dtype, *arguments), keywords)

    @functools.wraps(retype_as)
    def type_as(self: Any, other: Any) -> Any:
        to_gpu = not torch.compiler.is_dynamo_compiling() and tensors.is_on_gpu(other)
        return _moved(self, to_gpu, retype_as, (other,), {})

    for name, method in ("to", to), ("cpu", cpu), ("cuda", cuda), ("type", type_), ("type_as", type_as):
        setattr(torch.Tensor, name, method)
    torch.Tensor.pin_memory = lambda self, device=None: self.clone()
    torch.Tensor.record_stream = lambda self, stream: None


def on_cpu(call: Callable[..., Any], position: int, keyword: str) -> Callable[..., Any]:
    """`call`, with "cpu" for the GPU in the argument that has this position or name."""

    @functools.wraps(call)
    def redirected(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > position and is_gpu(arguments[position]):
            arguments = (*arguments[:position], "cpu", *arguments[position + 1 :])
        elif is_gpu(keywords.get(keyword)):
            keywords[keyword] = "cpu"
        return call(*arguments, **keywords)

    return redirected


def _wrap_defaults() -> None:
    context = torch.utils._device.DeviceContext  # behind `with torch.device(...)` and `set_default_device`
    start, set_type = context.__init__, torch.set_default_tensor_type

    @functools.wraps(start)
    def start_context(self: Any, device: Any) -> None:
        start(self, device if not is_gpu(device) else "cpu")
        if is_gpu(device):
            self.device = tensors.BACKING

    @functools.wraps(set_type)
    def set_default_tensor_type(t: Any) -> None:
        real, is_for_gpu = _read_type(t)
        set_type(real)
        torch.set_default_device("cuda" if is_for_gpu else None)

    context.__init__, torch.set_default_tensor_type = start_context, set_default_tensor_type
    default_device = torch.get_default_device
    pretend_on_module(
        torch, {"get_default_device": lambda: tensors.shown_device if _default_is_gpu() else default_device()}
    )


def _wrap_loading() -> None:
    """What is saved here is saved as the host's, so that it opens anywhere. `map_location` can put it back."""
    rebuild = torch._utils._rebuild_tensor

    def restore(storage: Any, location: str) -> Any:
        if not is_gpu(location):
            return None
        tensors.admit_gpu_tensors()
        storage._is_on_gpu = True
        return storage

    @functools.wraps(rebuild)
    def rebuild_tensor(storage: Any, *arguments: Any) -> Any:
        tensor = rebuild(storage, *arguments)
        return tensors.put_on_gpu(tensor) if hasattr(storage._untyped_storage, "_is_on_gpu") else tensor

    torch.serialization.register_package(0, lambda storage: None, restore)
    torch._utils._rebuild_tensor = rebuild_tensor


def put_gpu_on_cpu() -> None:
    """From now on `device="cuda"`, `.to("cuda")`, `.cuda()` and their kin mean the CPU's memory."""
    _wrap_factories()
    _wrap_moves()
    _wrap_defaults()
    _wrap_loading()
    pretend_on_module(torch.cuda, _typed_classes(torch.cuda))
    tensors.on_first_gpu_tensor.append(lambda: pretend_on_module(torch, _typed_classes(torch)))
