"""`triton.backends.ascend.runtime`. Importing it lets `triton.autotune` take the vendor's extra keywords."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import triton  # type: ignore[import-untyped, import-not-found, unused-ignore]

from tilewright.errors import AutotunerError
from tilewright.runtime import autotuner


def autotune(
    configs: Sequence[Any], key: Any, *rest: Any, auto_prof_dir: Any = None, hints: Any = None, **named: Any
) -> Any:
    """As Triton's. The hints only tell the vendor's tuner how to invent tile sizes, which ours does not do."""
    if not configs:
        raise AutotunerError(
            "Tilewright does not invent tile sizes for configs=[]; list some, and under --ascend those that overflow "
            "the chip are dropped"
        )
    return autotuner.autotune(configs, list(key.values()) if isinstance(key, dict) else key, *rest, **named)


triton.autotune = autotune
