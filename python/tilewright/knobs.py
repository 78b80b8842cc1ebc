"""Settings as attributes, such as `knobs.runtime.debug = True`. Each is a view of an environment variable.

Where Triton has the same setting, its variable is read too. A setting affects the kernels that are compiled after it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from tilewright import _core

__all__ = ["HookChain", "autotuning", "cache", "compilation", "language", "nvidia", "runtime"]


class _Knob:
    """The first of `variables` that is set, as a value of the type of `default`. Assigning sets the first."""

    def __init__(self, default: Any, *variables: str) -> None:
        self.default = default
        self.variables = variables

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        text = next(filter(None, map(os.environ.get, self.variables)), None)
        if text is None:
            return self.default
        return text.lower() not in ("0", "false", "no", "off") if isinstance(self.default, bool) else text

    def __set__(self, instance: Any, value: Any) -> None:
        if value is None:
            os.environ.pop(self.variables[0], None)
        else:
            os.environ[self.variables[0]] = str(int(value) if isinstance(value, bool) else value)

    def __delete__(self, instance: Any) -> None:
        self.__set__(instance, None)


class _Group:
    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Undo on leaving whatever was set in this group."""
        knobs = [knob for knob in vars(type(self)).values() if isinstance(knob, _Knob)]
        saved = [(knob, os.environ.get(knob.variables[0])) for knob in knobs]
        others = dict(vars(self))
        try:
            yield
        finally:
            for name, value in others.items():
                setattr(self, name, value)
            for knob, text in saved:
                knob.__set__(self, text)


class HookChain(list[Callable[..., Any]]):
    """Hooks that are called as one. It is a list so that the extension can tell at once that it is empty."""

    def __init__(self, reversed: bool = False) -> None:
        self.reversed = reversed

    @property
    def calls(self) -> list[Callable[..., Any]]:
        return self

    def add(self, hook: Callable[..., Any]) -> None:
        if hook not in self:
            self.append(hook)
        runtime._tell_extension()

    def remove(self, hook: Callable[..., Any]) -> None:
        if hook in self:
            super().remove(hook)
        runtime._tell_extension()

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for hook in self[:: -1 if self.reversed else 1]:
            hook(*args, **kwargs)


class _Runtime(_Group):
    debug = _Knob(False, "TILEWRIGHT_DEBUG", "TRITON_DEBUG")
    check = _Knob("0", "TILEWRIGHT_CHECK")  # "0", "1" or "nan"
    interpret = False  # kernels are always compiled

    def __init__(self) -> None:
        # A program may add to a chain, or assign a function or None.
        self.launch_enter_hook: Any = HookChain()
        self.launch_exit_hook: Any = HookChain(reversed=True)
        self.jit_post_compile_hook: Callable[..., Any] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        self._tell_extension()

    def _tell_extension(self) -> None:
        _core.set_launch_hooks(any(map(vars(self).get, ("launch_enter_hook", "launch_exit_hook"))))


class _Language(_Group):
    fp32_default = _Knob(None, "TRITON_F32_DEFAULT")
    default_fp_fusion = _Knob(True, "TILEWRIGHT_FP_FUSION", "TRITON_DEFAULT_FP_FUSION")


class _Autotuning(_Group):
    enabled = _Knob(True, "TILEWRIGHT_AUTOTUNE")
    cache = _Knob(True, "TILEWRIGHT_CACHE_AUTOTUNING", "TRITON_CACHE_AUTOTUNING")
    print = _Knob(False, "TILEWRIGHT_PRINT_AUTOTUNING", "TRITON_PRINT_AUTOTUNING")


class _Cache(_Group):
    dir = _Knob(None, "TILEWRIGHT_CACHE_DIR")
    dump_dir = _Knob(None, "TILEWRIGHT_DUMP_DIR")
    manager_class = None  # the disk cache has no manager to replace


class _Compilation(_Group):
    line_info = _Knob(False, "TILEWRIGHT_LINE_INFO")


class _Nvidia(_Group):
    libdevice_path = _Knob(None, "TRITON_LIBDEVICE_PATH")  # PyTorch sets it; our libdevice is NVRTC's


runtime = _Runtime()
nvidia = _Nvidia()
language = _Language()
autotuning = _Autotuning()
cache = _Cache()
compilation = _Compilation()
