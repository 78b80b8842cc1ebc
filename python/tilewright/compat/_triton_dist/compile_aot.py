"""`triton_dist.tools.compile_aot`. Kernels are compiled when they are launched; `tilewright.tools.export` is for C."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def aot_compile_spaces(spaces: Any) -> Callable[[Any], Any]:
    return lambda kernel: kernel
