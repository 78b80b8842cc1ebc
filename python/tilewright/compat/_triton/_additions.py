"""Names that Triton has in modules which Tilewright shares with it, and that only PyTorch and libraries use."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from tilewright import JITFunction, compiler, knobs, testing
from tilewright.compat._triton import _accesses, _cache, _precompile, _signatures
from tilewright.compat._triton.backends.compiler import BaseBackend

_LANGUAGE_MODULES = ("language", "language.math", "language.extra.libdevice", "language.extra.cuda")


def _summarize_statistics(times: Any, quantiles: Any, return_mode: str) -> Any:
    return testing._timers._summary(quantiles, return_mode)(list(times))


def add() -> None:
    testing._summarize_statistics = _summarize_statistics  # type: ignore[attr-defined]
    for name, member in _precompile.MEMBERS.items():
        setattr(JITFunction, name, member)
    knobs.runtime.add_stages_inspection_hook = None  # read by Helion, and never called
    compiler.make_backend = BaseBackend  # type: ignore[attr-defined]
    compiler.triton_key = _cache.triton_key  # type: ignore[attr-defined]
    compiler.ASTSource.make_ir = _accesses.make_ir  # type: ignore[attr-defined]
    vars(sys.modules["tilewright.runtime.jit"]).update(
        find_paths_if=_signatures.find_paths_if,
        get_iterable_path=_signatures.get_iterable_path,
        compute_cache_key=_precompile.compute_cache_key,
        mangle_type=_signatures.mangle_type,
        specialize_impl=_signatures.specialize_impl,
    )


def keep_dynamo_out() -> None:
    """A launch that Dynamo cannot capture, as through `heuristics`, runs as it is. Dynamo would go on to trace each
    function of our compiler that the launch calls."""
    for package in "runtime", "_frontend", "language", "compiler":
        sys.modules["torch._dynamo.trace_rules"].add(f"tilewright.{package}")


def relabel_builtins() -> None:
    """Inductor copies a user's kernel into a file of its own. It imports there a function that the kernel calls by its
    bare name, but only one whose module is Triton's."""
    for path in _LANGUAGE_MODULES:
        for name, value in vars(sys.modules[f"tilewright.{path}"]).items():
            if isinstance(value, FunctionType) and value.__module__.startswith("tilewright.") and name[0] != "_":
                value.__module__ = f"triton.{path}"
                if getattr(sys.modules[f"tilewright.{path}"], value.__name__, None) is not value:
                    value.__name__ = value.__qualname__ = name
