"""What `import triton` gives: Tilewright's public names, under the version of Triton whose interface they follow.

The modules in this folder are those that libraries import from Triton and that Tilewright itself has no use for.
"""

from __future__ import annotations

from typing import Any

import tilewright
from tilewright.compat._imports import after_import, versions
from tilewright.compat._triton import _additions
from tilewright.compat._triton._compile import compile as compile

__version__ = versions.get("triton", "3.7.1")
__all__ = list(tilewright.__all__)

_additions.add()
after_import("torch._dynamo.decorators", _additions.keep_dynamo_out)  # Dynamo imports us before it has its rules
after_import("torch._inductor", _additions.relabel_builtins)


def __getattr__(name: str) -> Any:
    if name.startswith("_") or name == "compat" or not hasattr(tilewright, name):
        raise AttributeError(f"module 'triton' has no attribute {name!r}: Tilewright is standing in for it")
    value = globals()[name] = getattr(tilewright, name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
