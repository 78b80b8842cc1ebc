"""The device "npu", as another name for the program's "cuda", which is the GPU or is itself stood in for.

A program that never asks for it pays nothing and is told of no NPU: `offer` leaves only the method `npu`.
Its first use, or an import of `torch_npu`, brings `torch.npu` and wraps every call that names a device.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

from tilewright import knobs
from tilewright.compat._session import ASCEND_VARIABLE
from tilewright.compat._torch import placement, tensors
from tilewright.compat._torch.npu_device import NpuDevice
from tilewright.compat._torch.pretence import is_told_the_truth, pretend_on_class, pretend_on_module, replace_function

_NAME = re.compile(r"npu(?::(\d+))?")
_SLACK, _MOST_PADDED = 8 << 10, 4 << 20  # bytes
backing = "cpu"  # where "npu" really is
is_enabled = False
_cuda_means_npu = False


def _rules() -> Any:
    return importlib.import_module("tilewright.compat._ascend")


def ask() -> None:
    """From now on, until the program names "cuda", kernels follow Triton-Ascend's rules."""
    enable()
    _rules().choose(backing)


def take_over_cuda() -> None:
    global _cuda_means_npu
    _cuda_means_npu = True
    ask()


def real_index(index: int) -> int:
    """A script for eight cards runs on as many devices as there are."""
    return index % torch.cuda.device_count() if backing == "cuda" else 0


def _rename(device: Any) -> Any:
    if type(device) is not str:
        return device
    if named := _NAME.fullmatch(device):
        ask()
        return "cuda" if named[1] is None else f"cuda:{real_index(int(named[1]))}"
    # Our own wrappers and PyTorch pass on the "cuda" that "npu" became.
    if device.startswith("cuda") and not _cuda_means_npu and not is_told_the_truth(sys._getframe(2)):
        _rules().leave(backing)
    return device


def _renaming(call: Callable[..., Any], position: int | None = None, keyword: str = "device") -> Callable[..., Any]:
    """`call`, which takes a device by this keyword or at this position."""

    @functools.wraps(call)
    def renamed(*arguments: Any, **keywords: Any) -> Any:
        if keyword in keywords:
            keywords[keyword] = _rename(keywords[keyword])
        elif position is not None and len(arguments) > position:
            arguments = (*arguments[:position], _rename(arguments[position]), *arguments[position + 1 :])
        return call(*arguments, **keywords)

    return renamed


def _with_slack(make: Callable[..., Any]) -> Callable[..., Any]:
    """An NPU's tensors lie in large blocks, where a kernel can overrun one unnoticed. In malloc's heap the same kernel
    would end the process, later and elsewhere. So small tensors get room behind them, except in checking mode."""

    @functools.wraps(make)
    def padded(*arguments: Any, **keywords: Any) -> Any:
        tensor = make(*arguments, **keywords)
        is_new = all(tensor is not each for each in (*arguments[:1], *keywords.values()))
        storage = placement.storage_of(tensor) if is_new and not torch.compiler.is_compiling() else None
        is_plain = storage is not None and tensor.is_cpu and storage.resizable()
        if storage is not None and is_plain and 0 < storage.nbytes() == tensor.nbytes <= _MOST_PADDED:
            storage.resize_(tensor.nbytes + _SLACK)
            ctypes.memset(storage.data_ptr() + tensor.nbytes, 0, _SLACK)
        return tensor

    return padded if backing == "cpu" and knobs.runtime.check == "0" else make


def _renaming_class(real: Any, make: Callable[..., Any]) -> Any:
    """A class that stands for `real`, which need not allow subclasses, and makes its instances with `make`."""

    class Imitation(type):
        __call__ = staticmethod(make)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

    return Imitation(real.__name__, (), {"__module__": "torch"})


def _wrap_calls() -> None:
    constructors = {function.__name__ for function in torch.utils._device._device_constructors()}
    for name, function in list(vars(torch).items()):
        if inspect.isroutine(function) and (name in constructors or name.endswith("_like") or name == "normal"):
            shares_data = name in ("as_tensor", "asarray")
            replace_function(torch, name, _renaming(function if shares_data else _with_slack(function)))
    for name in ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros"):
        setattr(torch.Tensor, name, _renaming(_with_slack(getattr(torch.Tensor, name))))
    torch.Tensor.to = _with_slack(torch.Tensor.to)
    for owner, name, position, keyword in (
        (torch.Tensor, "to", 1, "device"),
        (torch.nn.Module, "to", 1, "device"),
        (torch, "set_default_device", 0, "device"),
        (torch, "load", 1, "map_location"),
        (torch.autocast, "__init__", 1, "device_type"),
    ):
        setattr(owner, name, _renaming(getattr(owner, name), position, keyword))
    move_to_cuda, real_device = torch.Tensor.cuda, torch.device

    def cuda(self: Any, *arguments: Any, **keywords: Any) -> Any:
        _rename("cuda")
        return move_to_cuda(self, *arguments, **keywords)

    def device(type: Any = None, index: int | None = None, *, device: Any = None) -> Any:
        name = device or type if index is None else f"{type}:{index}"
        return real_device(_rename(name))

    torch.Tensor.cuda = cuda
    generator = _renaming_class(torch.Generator, _renaming(torch.Generator, 0))
    pretend_on_module(torch, {"device": _renaming_class(real_device, device), "Generator": generator})


def _wrap_process_groups() -> None:
    """Gloo takes both kinds of tensor, and lets ranks share a GPU."""
    start = getattr(torch.distributed, "init_process_group", None)
    if start is None:
        return

    @functools.wraps(start)
    def init_process_group(backend: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(backend, str) and "hccl" in backend.lower():
            backend = "gloo"
            keywords.pop("device_id", None)
        return start(backend, *arguments, **keywords)

    torch.distributed.init_process_group = init_process_group


def _show_as_npu() -> None:
    if backing == "cuda":
        shown = functools.cache(NpuDevice.standing_for)
        pretend_on_class(torch.Tensor, "device", lambda device: shown(device) if device.type == "cuda" else device)
    else:
        tensors.shown_device = NpuDevice.standing_for(tensors.shown_device)
    torch.Tensor.is_npu = property(lambda self: tensors.is_on_gpu(self) if backing == "cpu" else self.is_cuda)


def enable() -> None:
    global is_enabled
    if not is_enabled:
        is_enabled = True
        torch.npu = sys.modules["torch.npu"]
        _wrap_calls()
        _wrap_process_groups()
        _show_as_npu()


def _move(self: Any, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
    ask()
    return self.to(f"npu:{device}" if isinstance(device, int) else device or "npu", **keywords)


def _script_names_npu() -> bool:
    """On a machine with an NPU, PyTorch loads `torch_npu` by itself, so a script may say "npu" and nothing more."""
    try:
        with open(vars(sys.modules["__main__"]).get("__file__") or "", "rb") as script:
            text = script.read()
    except OSError:
        text = os.fsencode(" ".join(sys.orig_argv))
    return re.search(rb"""["']npu[:"']|\btorch\.npu\b""", text) is not None


def offer(device: str) -> None:
    global backing
    backing = device
    torch.Tensor.npu = torch.nn.Module.npu = _move
    module = sys.modules["torch.npu"] = importlib.import_module("tilewright.compat._torch.npu_module")
    sys.modules["torch.npu.amp"] = module.amp
    if os.environ.get(ASCEND_VARIABLE) or _script_names_npu():
        enable()
