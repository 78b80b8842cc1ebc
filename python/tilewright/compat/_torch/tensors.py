"""Which tensors are on the absent GPU, and which on the host, when all of them lie in the CPU's memory.

A plain tensor is on the GPU, so the operators that a program for "cuda" mostly runs cost nothing extra, and whatever
autograd or Inductor makes is there too. A host tensor has a subclass, whose `__torch_function__` passes the fact on to
results. Until a program first names "cuda" there is no GPU tensor, and so none of this is in force.

PyTorch's other means cost more. A dispatch mode, or a back end written in Python, adds ten microseconds or more to
every operator, and such a back end cannot be called "cuda".
"""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch._guards import TracingContext

from tilewright.compat._torch.pretence import asker_sees_real_tensors

_Tensor, _Parameter, _Base = torch.Tensor, torch.nn.Parameter, torch.Tensor.__base__
CPU = torch.device("cpu")
# What PyTorch's own code is given as a GPU tensor's device. It equals CPU, but a tensor made on it is on the GPU.
BACKING = torch.device("cpu")
shown_device: Any = torch.device("cuda", 0)
has_gpu_tensors = False
_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
_SET_DATA = _Base.data.__set__
_VIEWS_OF_THE_FIRST = {_Base.view_as, _Base.expand_as, _Base.reshape_as}


class _Thread(threading.local):
    is_on_host = False  # the operator that is running has only host operands


thread = _Thread()


@contextlib.contextmanager
def _as_plain(tensor: Any) -> Iterator[None]:
    kind, tensor.__class__ = type(tensor), _PLAIN_CLASS[type(tensor)]
    try:
        yield
    finally:
        tensor.__class__ = kind


def _tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, _Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors_in(value)


def _plain_aliases(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_plain_aliases, value))
    if not isinstance(value, HostTensor):
        return value
    with _as_plain(value):
        return value.as_subclass(_Tensor)


def _call_with_plain_tensors(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """PyTorch's dispatch modes refuse a subclass that they do not know, and tell tensors apart by their identity."""
    with contextlib.ExitStack() as stack:
        for tensor in _tensors_in((*arguments, *keywords.values())):
            if type(tensor) in _PLAIN_CLASS:
                stack.enter_context(_as_plain(tensor))
        return function(*arguments, **keywords)


def run_on_host(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    """Neither kernels for "CUDA" nor its autocast apply, and the results are on the host."""
    was_on_host, thread.is_on_host = thread.is_on_host, True
    try:
        if torch.is_autocast_enabled("cuda"):
            with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
                result = function(*arguments, **keywords)
        else:
            result = function(*arguments, **keywords)
    finally:
        thread.is_on_host = was_on_host
    for tensor in _tensors_in((result,)):
        put_on_host(tensor)
    return result


class HostTensor(_Tensor):  # type: ignore[misc, valid-type]
    device, data = CPU, _Base.data
    is_cpu, is_cuda, is_npu = True, False, False

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if torch.compiler.is_dynamo_compiling():
            with torch._C.DisableTorchFunctionSubclass():
                return function(*arguments, **keywords)
        if not _KNOWN_CLASSES.issuperset(types):  # another subclass takes over, and may know only plain tensors
            return function(*_plain_aliases(arguments), **{key: _plain_aliases(each) for key, each in keywords.items()})
        with torch._C.DisableTorchFunctionSubclass():
            if function == _SET_DATA:
                function(*arguments)
                put_beside(*arguments)
                return None
            operands = arguments[:1] if function in _VIEWS_OF_THE_FIRST else (*arguments, *keywords.values())
            is_on_host = not any(type(each) in _HOST_CLASS for each in _tensors_in(operands))
            if torch._C._len_torch_dispatch_stack():
                function = functools.partial(_call_with_plain_tensors, function)
            if is_on_host and function is not _Tensor.backward:
                return run_on_host(function, arguments, keywords)
            return function(*arguments, **keywords)

    def __repr__(self, **options: Any) -> str:
        with _as_plain(self):
            return str(self.__repr__(**options))

    def __format__(self, specification: str) -> str:
        with _as_plain(self):
            return format(self, specification)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A file must open without Tilewright."""
        with _as_plain(self):
            return self.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        with _as_plain(self):
            return run_on_host(self.__deepcopy__, (memo,), {})

    def get_device(self) -> int:
        return -1


class HostParameter(HostTensor, _Parameter):  # type: ignore[misc, valid-type]
    pass


_HOST_CLASS: dict[type, type] = {_Tensor: HostTensor, _Parameter: HostParameter}
_PLAIN_CLASS = {host: plain for plain, host in _HOST_CLASS.items()}
_KNOWN_CLASSES = frozenset((*_HOST_CLASS, *_PLAIN_CLASS))
_true_device, _is_truly_cpu = _Base.device.__get__, _Base.is_cpu.__get__


def is_on_gpu(tensor: Any) -> bool:
    return has_gpu_tensors and not isinstance(tensor, HostTensor) and _is_truly_cpu(tensor)


def put_on_host(tensor: Any) -> Any:
    """The compiler's own examples and constants are left as it made them."""
    if has_gpu_tensors and type(tensor) in _HOST_CLASS and _is_truly_cpu(tensor) and not TracingContext.try_get():
        tensor.__class__ = _HOST_CLASS[type(tensor)]
    return tensor


def put_on_gpu(tensor: Any) -> Any:
    if type(tensor) in _PLAIN_CLASS:
        tensor.__class__ = _PLAIN_CLASS[type(tensor)]
    return tensor


def put_beside(tensor: Any, model: Any) -> Any:
    return put_on_host(tensor) if isinstance(model, HostTensor) else put_on_gpu(tensor)


def _show_plain_tensors_on_gpu() -> None:
    def device(self: Any) -> Any:
        if not _is_truly_cpu(self):
            return _true_device(self)
        return BACKING if asker_sees_real_tensors() else shown_device

    _Tensor.device = property(device)
    _Tensor.is_cuda = property(lambda self: _is_truly_cpu(self) and not asker_sees_real_tensors())
    _Tensor.is_cpu = property(lambda self: _is_truly_cpu(self) and asker_sees_real_tensors())
    _Tensor.get_device = lambda self: 0 if _is_truly_cpu(self) and not asker_sees_real_tensors() else -1


def _follow_data() -> None:
    """A parameter is where its data is, which is how a module moves."""
    make_parameter = _Parameter.__new__

    @functools.wraps(make_parameter)
    def new_parameter(cls: type, data: Any = None, requires_grad: bool = True) -> Any:
        data = torch.empty(0) if data is None else data
        if not isinstance(data, HostTensor):
            return make_parameter(_PLAIN_CLASS.get(cls, cls), data, requires_grad)
        return put_on_host(_Tensor._make_subclass(cls, data, requires_grad))

    def set_data(self: Any, data: Any) -> None:
        _Base.data.__set__(self, data)
        put_beside(self, data)

    def construct(self: Any, *arguments: Any, **keywords: Any) -> None:
        if type(self) is _Tensor and not (arguments and isinstance(arguments[0], _Tensor)):
            put_on_host(self)

    _Parameter.__new__ = staticmethod(new_parameter)
    _Parameter.data = property(_Base.data.__get__, set_data)
    _Tensor.__init__ = construct


on_first_gpu_tensor: list[Callable[[], None]] = [_show_plain_tensors_on_gpu, _follow_data]
_lock = threading.Lock()


def admit_gpu_tensors() -> None:
    """Called before one is made. Every tensor that there is until the first call is on the host."""
    global has_gpu_tensors
    if has_gpu_tensors:
        return
    with _lock:
        if not has_gpu_tensors:
            for each in gc.get_objects():
                if type(each) in _HOST_CLASS and _is_truly_cpu(each):
                    each.__class__ = _HOST_CLASS[type(each)]
            for action in on_first_gpu_tensor:
                action()
            has_gpu_tensors = True
