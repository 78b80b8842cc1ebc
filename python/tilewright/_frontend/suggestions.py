"""What a misspelt name may have meant. Each function gives the end of a message, or nothing."""

from __future__ import annotations

import inspect
import re
import types
from collections.abc import Iterable, Mapping
from typing import Any

# What NumPy and PyTorch call things, and parts of Triton that it has dropped.
_OTHER_NAMES = {
    "amax": "max", "amin": "min", "astype": "to", "clip": "clamp", "concatenate": "cat", "flatten": "ravel",
    "matmul": "dot", "ones": "full", "round": "rint", "size": "shape", "stack": "join", "transpose": "trans",
    "_experimental_descriptor_load": "make_tensor_descriptor", "nv_tma_desc_type": "make_tensor_descriptor",
    "_experimental_descriptor_store": "make_tensor_descriptor",
    "axis": "dim", "dim": "axis", "keepdim": "keep_dims", "keepdims": "keep_dims",
}  # fmt: skip


def did_you_mean(name: str, candidates: Iterable[Any]) -> str:
    import difflib

    known = [each for each in candidates if isinstance(each, str) and each[:1] != "_" and " " not in each]
    close = [each for each in known if each.lower() == name.lower() or each == _OTHER_NAMES.get(name)]
    close = close or difflib.get_close_matches(name, known, n=1, cutoff=0.7)
    return f"; did you mean '{close[0]}'?" if close else ""


def _path_in_language(module: Any, name: str) -> str | None:
    """Where the language has a function of just this name."""
    if not isinstance(module, types.ModuleType) or module.__name__ != "tilewright.language":
        return None
    return name if hasattr(module, name) else f"math.{name}" if hasattr(module.math, name) else None


def _in_language(name: str, visible: Mapping[str, Any]) -> str:
    for alias, value in visible.items():
        if path := _path_in_language(value, name):
            return f"; did you mean '{alias}.{path}'?"
    return ""


def for_name(name: str, visible: Mapping[str, Any]) -> str:
    return _in_language(name, visible) or did_you_mean(name, (each for each in visible if each != name))


def for_host_function(function: Any, visible: Mapping[str, Any]) -> str:
    """`function` has refused a run-time value."""
    package = (getattr(function, "__module__", None) or type(function).__module__).partition(".")[0]
    if package not in ("math", "numpy", "torch") and function is not sum and function is not round:
        return ""
    name = getattr(function, "__name__", "")
    return _in_language(_OTHER_NAMES.get(name, name), visible)


def for_attribute(value: Any, name: str) -> str:
    path = _path_in_language(value, name)
    return f"; did you mean '{path}'?" if path else did_you_mean(name, dir(value))


def for_keyword(function: Any, complaint: str) -> str:
    """`complaint` is from the TypeError of a call."""
    found = re.search(r"unexpected keyword argument '(\w+)'$", complaint)
    try:
        parameters = inspect.signature(getattr(function, "fn", function)).parameters if found else ()
    except (TypeError, ValueError):
        return ""
    return did_you_mean(found[1], parameters) if found else ""
