"""The groups of cases, and where their libraries lie. Listing them imports no compiler.

A group is a module. Each of its functions `case_<name>(small)` builds inputs and returns the work: a function of no
arguments that runs an operation and returns its tensors.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

Work = Callable[[], Any]

# The packages that each group needs.
GROUPS = {
    "serving": ("vllm", "sglang", "mamba_ssm"),
    "linear_attention": ("fla",),
    "training": ("liger_kernel",),
    "patterns": (),
    "windows": (),
    "compiled": (),
}
_FOLDERS = {
    "vllm": "vllm",
    "sglang": "sglang/python",
    "mamba_ssm": "mamba",
    "fla": "flash-linear-attention",
    "liger_kernel": "Liger-Kernel/src",
}


def folder_of(package: str) -> Path:
    """The folder under $PEERS from which a library's package is imported."""
    if not os.environ.get("PEERS"):
        raise FileNotFoundError(f"{package} is read from the folder of libraries, which --peers or PEERS must name")
    folder = Path(os.environ["PEERS"], _FOLDERS[package])
    if not (folder / package).is_dir():
        raise FileNotFoundError(f"there is no folder {folder / package}")
    return folder
