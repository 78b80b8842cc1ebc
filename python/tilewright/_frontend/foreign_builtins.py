"""Primitives that libraries write in Triton's manner: plain functions that may take a `_semantic` or a `_builder`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .conversions import to_tensor
from .values import constexpr, is_run_time

MARK = "_is_foreign_builtin"  # our own `builtin` sets it
_TRITON_MARK = "__triton_builtin__"


class Semantic:
    """What such a function is given. Most only pass it on."""

    def to_tensor(self, value: Any, check_type: bool = True) -> Any:
        return to_tensor(value)

    def cast(self, value: Any, dtype: Any, fp_downcast_rounding: str | None = None) -> Any:
        return to_tensor(value).to(dtype, fp_downcast_rounding)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"`_semantic.{name}` is private to Triton's compiler; call a function of `tl` instead")


def is_foreign_builtin(function: Callable[..., Any]) -> bool:
    return MARK in vars(function) or _TRITON_MARK in vars(function)


def _wrapped(value: Any) -> Any:
    return value if is_run_time(value) or isinstance(value, tuple) else constexpr(value)


def call_foreign_builtin(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    signature = inspect.signature(function)
    if _TRITON_MARK in vars(function):  # whoever sets Triton's own mark expects Triton's wrappers
        args, kwargs = list(map(_wrapped, args)), {name: _wrapped(value) for name, value in kwargs.items()}
    given = {name: Semantic() for name in ("_semantic", "_builder") if name in signature.parameters}
    call = signature.bind(*args, **given | kwargs)
    for name, value in call.arguments.items():  # and so does a parameter that is annotated as one
        if signature.parameters[name].annotation is constexpr and not isinstance(value, dict):
            call.arguments[name] = _wrapped(value)
    return function(*call.args, **call.kwargs)
