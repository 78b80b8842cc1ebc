"""Triton-distributed's modules for shared memory and TMA. Its library imports them, and few of its kernels use them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn


def refusal(name: str, needs: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(f"`{name}` needs {needs}, which Tilewright does not have")

    return refuse


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return refusal(name, "a kernel's own control of shared memory and TMA")
