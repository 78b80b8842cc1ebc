"""Attributes that tell a program that it has a GPU.

PyTorch's own Python is told the truth, since it is the other half of the operators that really run: an optimiser that
believed `x.is_cuda` would call into a CUDA library that is not there.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

_TOLD_THE_TRUTH = frozenset({"torch", "tilewright"})
_GENERATED_MODULES = "torch._inductor.runtime.compile_tasks."  # Helion loads a program's host code as one of these
shown = SimpleNamespace()


def _asker_gets_truth() -> bool:
    return is_told_the_truth(sys._getframe(2))


def asker_sees_real_tensors() -> bool:
    """Whether it is told a tensor's true device. Helion compares that with its fake tensors', which PyTorch makes."""
    package = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    return package in _TOLD_THE_TRUTH or package == "helion"


def is_told_the_truth(asker: FrameType) -> bool:
    """`asker` may be anything else that has `f_globals`, such as Dynamo's model of a frame."""
    return asker.f_globals.get("__name__", "").partition(".")[0] in _TOLD_THE_TRUTH


def pretend_on_class(owner: type, name: str, pretence: Callable[[Any], Any]) -> None:
    """Make the read-only attribute `name` of every instance give a program `pretence(its true value)`."""
    truth = getattr(owner, name)

    def get(instance: Any) -> Any:
        value = truth.__get__(instance)
        return value if _asker_gets_truth() else pretence(value)

    setattr(owner, name, property(get, doc=truth.__doc__))


def shown_name(module: ModuleType, name: str) -> str:
    """Under which `shown` holds what a program is given for this attribute."""
    return f"{module.__name__}.{name}".replace(".", "_")


def _module_property(key: str, name: str, pretence: Any) -> property:
    setattr(shown, key, pretence)

    def get(module: ModuleType) -> Any:
        if _asker_gets_truth() and not sys._getframe(1).f_globals["__name__"].startswith(_GENERATED_MODULES):
            return vars(module)[name]
        return getattr(shown, key)

    def replace(module: ModuleType, value: Any) -> None:
        if _asker_gets_truth():
            vars(module)[name] = value
        else:
            setattr(shown, key, value)

    return property(get, replace)


def pretend_on_module(module: ModuleType, pretences: dict[str, Any]) -> None:
    """Give a program these values for the module's attributes. The module's own code sees no change."""
    properties = {
        name: _module_property(shown_name(module, name), name, value)
        for name, value in pretences.items()
        if name in vars(module)
    }
    module.__class__ = type("module", (type(module),), properties)


def replace_function(module: Any, name: str, wrapper: Callable[..., Any]) -> None:
    scripting = sys.modules.get("torch.jit._builtins")  # TorchScript, where there is one, knows builtins by identity
    if scripting and (builtin := scripting._find_builtin(getattr(module, name))):
        scripting._register_builtin(wrapper, builtin)
    setattr(module, name, wrapper)
