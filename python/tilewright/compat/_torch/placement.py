"""Put on the CPU whatever a program places on a device that is not there.

Only the calls that name a device are wrapped. A torch function mode would be shorter, but it would slow every operator
and every launch, and it would not reach other threads.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device

from tilewright.compat._torch.pretence import pretend_on_class, replace_function

_CPU = torch.device("cpu")
_absent_types: set[str] = set()
_other_names: set[str] = set()  # of the program's "cuda"

# A move between devices copies, and a move to where a tensor already is does not: a program may rely on either. So a
# storage remembers that it was placed on the absent device. An operator's result has no such mark, and is copied.
_MARK = "_tilewright_is_placed"


class _DeviceType(str):
    """The `type` of a CPU tensor's device, as a program sees it: "cpu", which also equals "cuda"."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str(other) in {str(self), *_absent_types, *_other_names}

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class _Device(str):
    """A CPU tensor's device, as a program sees it: the CPU, which also equals `torch.device("cuda:0")`.

    `torch.device` cannot be subclassed, but PyTorch takes the string "cpu" wherever it takes that device.
    """

    type = _DeviceType("cpu")
    index = None  # type: ignore[assignment]
    _real = _CPU

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.device

    def __eq__(self, other: object) -> bool:
        return isinstance(other, torch.device) and self.type == other.type and self.index in (None, other.index)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._real)

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return torch.device, (str(self),)

    def __enter__(self) -> Any:
        return self._real.__enter__()

    def __exit__(self, *exception: Any) -> Any:
        return self._real.__exit__(*exception)


_SHOWN_DEVICE = _Device("cpu")


def also_show_as(device_type: str) -> None:
    _other_names.add(device_type)


def shown(real: Any) -> Any:
    """A GPU, as a program sees it: with a type that also equals the other names."""
    device = _Device(str(real))
    vars(device).update(type=_DeviceType(real.type), index=real.index, _real=real)
    return device


def _is_absent(device: Any) -> bool:
    if isinstance(device, str):
        return device.partition(":")[0] in _absent_types
    if isinstance(device, torch.device):
        return device.type in _absent_types
    return type(device) is int  # an index alone means the accelerator


def storage_of(tensor: Any) -> Any:
    """None for sparse tensors, fake ones and the like."""
    if type(tensor) in (torch.Tensor, torch.nn.Parameter) and torch._C._has_storage(tensor):
        return tensor.untyped_storage()
    return None


def _is_placed(tensor: Any) -> bool:
    return not torch.compiler.is_compiling() and getattr(storage_of(tensor), _MARK, False)


def _placed(tensor: Any) -> Any:
    if not torch.compiler.is_compiling() and (storage := storage_of(tensor)) is not None:
        setattr(storage, _MARK, True)
    return tensor


def _wrap_factory(make: Callable[..., Any], follows_input: bool) -> Callable[..., Any]:
    @functools.wraps(make)
    def factory(*arguments: Any, **keywords: Any) -> Any:
        keywords.pop("pin_memory", None)
        device = keywords.get("device")
        if device is None:
            is_placed = follows_input and arguments and _is_placed(arguments[0])
        elif is_placed := _is_absent(device):
            keywords["device"] = _CPU
        tensor = make(*arguments, **keywords)
        return _placed(tensor) if is_placed else tensor

    return factory


def _wrap_conversion(convert: Callable[..., Any]) -> Callable[..., Any]:
    """For `as_tensor` and `asarray`, whose result shares the data unless it has to move."""

    @functools.wraps(convert)
    def conversion(*arguments: Any, **keywords: Any) -> Any:
        if not _is_absent(keywords.get("device")):
            return convert(*arguments, **keywords)
        device = keywords.pop("device")
        return convert(*arguments, **keywords, device=_CPU).to(device)

    return conversion


def _wrap_factories() -> None:
    # PyTorch caches this set, and must do so now: its modes are given the unwrapped functions.
    constructors = torch.utils._device._device_constructors() | {torch.normal, torch.from_file}
    for module in (torch, torch.fft):
        for name, function in list(vars(module).items()):
            if not inspect.isbuiltin(function):
                continue
            if name in ("as_tensor", "asarray"):
                replace_function(module, name, _wrap_conversion(function))
            elif function in constructors or name.endswith("_like"):
                replace_function(module, name, _wrap_factory(function, name.endswith("_like")))
    for name in ("new_empty", "new_empty_strided", "new_full", "new_ones", "new_tensor", "new_zeros"):
        setattr(torch.Tensor, name, _wrap_factory(getattr(torch.Tensor, name), True))


def _on_host(tensor_type: Any) -> Any:
    """As `torch.FloatTensor` is to `torch.cuda.FloatTensor`, for a type given by its name."""
    if not isinstance(tensor_type, str):
        return tensor_type
    return ".".join(part for part in tensor_type.split(".") if part not in _absent_types)


def _wrap_moves() -> None:
    move, move_to_cpu, retype = torch.Tensor.to, torch.Tensor.cpu, torch.Tensor.type

    @functools.wraps(move)
    def to(self: Any, *arguments: Any, **keywords: Any) -> Any:
        device = arguments[0] if arguments else keywords.get("device")
        if _is_absent(device):
            if arguments:
                arguments = (_CPU, *arguments[1:])
            else:
                keywords["device"] = _CPU
            moved = move(self, *arguments, **keywords)
            return _placed(moved.clone() if moved is self and not _is_placed(self) else moved)
        moved = move(self, *arguments, **keywords)
        # The device of a tensor, as PyTorch sees it, is `_CPU` too: so only the string is sure to mean the host.
        leaves_device = moved is self and type(device) is str and _is_placed(self)
        return moved.clone() if leaves_device else moved

    @functools.wraps(move_to_cpu)
    def cpu(self: Any, *arguments: Any, **keywords: Any) -> Any:
        moved = move_to_cpu(self, *arguments, **keywords)
        return moved.clone() if moved is self and _is_placed(self) else moved

    @functools.wraps(retype)
    def type_(self: Any, dtype: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return retype(self, _on_host(dtype), *arguments, **keywords)

    torch.Tensor.to, torch.Tensor.cpu, torch.Tensor.type = to, cpu, type_
    torch.Tensor.pin_memory = lambda self, device=None: self.clone()
    torch.Tensor.record_stream = lambda self, stream: None


def _on_cpu(call: Callable[..., Any], position: int, keyword: str) -> Callable[..., Any]:
    """`call`, with "cpu" for an absent device in the argument that has this position or name."""

    @functools.wraps(call)
    def redirected(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > position and _is_absent(arguments[position]):
            arguments = (*arguments[:position], "cpu", *arguments[position + 1 :])
        elif _is_absent(keywords.get(keyword)):
            keywords[keyword] = "cpu"
        return call(*arguments, **keywords)

    return redirected


def _on_cpu_for_programs(ask: Callable[..., Any]) -> Callable[..., Any]:
    """For a question about a device's state, which Dynamo saves and restores for each device in turn."""
    redirected = _on_cpu(ask, 0, "device_type")

    @functools.wraps(ask)
    def asked(*arguments: Any, **keywords: Any) -> Any:
        is_traced = torch.compiler.is_dynamo_compiling()
        if not is_traced and sys._getframe(1).f_globals.get("__name__", "").startswith("torch."):
            return ask(*arguments, **keywords)
        return redirected(*arguments, **keywords)

    return asked


def _wrap_generator() -> None:
    real = torch.Generator

    class Imitation(type(real)):  # type: ignore[misc]
        def __call__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if _is_absent(device) else device)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

    torch.Generator = Imitation("Generator", (real,), {"__module__": "torch"})


def _wrap_autocast() -> None:
    start = torch.autocast.__init__

    @functools.wraps(start)
    def start_on_cpu(self: Any, device_type: str, dtype: Any = None, *arguments: Any, **keywords: Any) -> None:
        if _is_absent(device_type):
            device_type, dtype = "cpu", dtype or torch.get_autocast_dtype(device_type)
        start(self, str(device_type), dtype, *arguments, **keywords)

    torch.autocast.__init__ = start_on_cpu
    torch.amp.GradScaler.__init__ = _on_cpu(torch.amp.GradScaler.__init__, 1, "device")
    for name in ("custom_fwd", "custom_bwd"):
        setattr(torch.amp, name, _on_cpu(getattr(torch.amp, name), 1, "device_type"))
    for name in ("is_autocast_enabled", "get_autocast_dtype"):
        replace_function(torch, name, _on_cpu_for_programs(getattr(torch, name)))


def _wrap_all() -> None:
    _wrap_factories()
    _wrap_moves()
    _wrap_generator()
    _wrap_autocast()
    context = torch.utils._device.DeviceContext  # behind `with torch.device(...)` and `set_default_device`
    context.__init__ = _on_cpu(context.__init__, 1, "device")
    set_default_type = torch.set_default_tensor_type
    torch.set_default_tensor_type = lambda t: set_default_type(_on_host(t))
    torch.serialization.register_package(
        0, lambda storage: None, lambda storage, location: storage if _is_absent(location) else None
    )
    pretend_on_class(torch.Tensor, "device", lambda device: _SHOWN_DEVICE if device == _CPU else device)


def put_on_cpu(device_type: str) -> None:
    """From now on `device=device_type`, `.to(device_type)`, `.cuda()` and their kin mean the CPU."""
    if not _absent_types:
        _wrap_all()
    _absent_types.add(device_type)

    def move(self: Any, device: Any = None, non_blocking: bool = False, **keywords: Any) -> Any:
        return self.to(device_type, **keywords)

    setattr(torch.Tensor, device_type, move)
    pretend_on_class(torch.Tensor, f"is_{device_type}", lambda _: True)
