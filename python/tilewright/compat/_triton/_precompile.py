"""A launch in Triton's separate steps, which Helion's autotuner takes to compile each candidate in a forked process.

It binds the arguments in the parent, and compiles in the child, where the CUDA driver cannot be used. The steps here
describe the arguments exactly as a launch would, and both assemble with ptxas. So the parent's launch finds the child's
work in the disk cache.
"""

from __future__ import annotations

import collections
import functools
import math
import numbers
from collections.abc import Mapping
from typing import Any

from tilewright import compiler
from tilewright._frontend import dtypes
from tilewright._frontend.values import constexpr, like
from tilewright.compat._triton import _compile, _signatures
from tilewright.compat._triton.backends.compiler import BaseBackend
from tilewright.runtime import GPUTarget, JITFunction, driver
from tilewright.runtime._arguments import arrays_in, entry_for
from tilewright.runtime._arrays import ANY_DEVICE, CPU


def _describe(value: Any, entry: Any) -> tuple[Any, Any]:
    """A type for ASTSource, and a text for `parse_attr` that holds the facts by which a variant is chosen."""
    if isinstance(entry, tuple):
        pairs = list(map(_describe, value, entry))
        return like(entry, [kind for kind, _ in pairs]), like(entry, [facts for _, facts in pairs])
    if isinstance(entry, constexpr):
        return "constexpr", [] if isinstance(value, str | tuple | list) else value
    if not isinstance(entry, dtypes.dtype):
        return entry, None
    number = int(value) if isinstance(value, numbers.Integral) else next((each.address for each in arrays_in(value)), 0)
    return dtypes.ty_to_str(entry), f"{math.gcd(number, 16)}{'+' * (number >= 0)}"


def _bind(function: JITFunction[Any], /, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    options = {name: kwargs.pop(name) for name in list(kwargs) if name not in function.arg_names}
    bound = function.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    values = dict(bound.arguments)
    described = [
        _describe(value, entry_for(value, parameter._kind, parameter.is_const))
        for parameter, value in zip(function.params, values.values(), strict=True)
    ]
    # The constants are part of the caller's key, though it must not take a string among them for facts.
    return values, described, options | {"constants": [values[p.name] for p in function.params if p.is_constexpr]}


def _steps_for_device(function: JITFunction[Any]) -> tuple[Any, ...]:
    target = driver.active.get_current_target()
    if target.backend == "cuda":
        function._ptxas = _compile.choose_ptxas(target.arch)
    return {}, {}, target, BaseBackend(target), functools.partial(_bind, function)


def _device_caches(function: JITFunction[Any]) -> dict[Any, tuple[Any, ...]]:
    steps: dict[Any, Any] = collections.defaultdict(functools.partial(_steps_for_device, function))
    steps = vars(function).setdefault("_device_caches", steps)
    return steps


def _pack_args(
    function: JITFunction[Any], backend: BaseBackend, kwargs: Any, values: dict[str, Any], described: Any, options: Any
) -> tuple[Any, ...]:
    kinds, facts = [kind for kind, _ in described], [known for _, known in described]
    constant = _signatures.find_paths_if(kinds, lambda path, kind: kind == "constexpr")
    known = _signatures.find_paths_if(facts, lambda path, text: isinstance(text, str))
    return (
        backend.parse_options(kwargs),
        dict(zip(function.arg_names, kinds, strict=True)),
        {path: _signatures.get_iterable_path(list(values.values()), path) for path in constant},
        {path: backend.parse_attr(_signatures.get_iterable_path(facts, path)) for path in known},
    )


def _compile_as_launched(src: compiler.ASTSource, target: GPUTarget, options: Mapping[str, Any]) -> Any:
    device, arch = (ANY_DEVICE, target.arch) if target.backend == "cuda" else (CPU, 0)
    made, arguments = compiler._specialise(src, device, arch, options)
    return compiler._finish(src, made.changed(ptxas=src.fn._ptxas), arguments)


def compute_cache_key(known_keys: Any, described: Any, options: Any) -> str:
    return f"{described}{options}"


MEMBERS = {
    "device_caches": property(_device_caches),
    "ASTSource": compiler.ASTSource,
    "compile": staticmethod(_compile_as_launched),
    "_pack_args": _pack_args,
}
