"""`triton_dist`: Triton-distributed's names for Tilewright's ranks."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any

import tilewright.language
from tilewright import constexpr_function, jit
from tilewright.dist import language

__all__ = ["jit", "language"]


def _describe_place_as_torchrun_does() -> None:
    """Programs read these as they are imported."""
    if "RANK" in os.environ:
        return
    for names in (
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"),
    ):
        if all(name in os.environ for name in names):
            values = [os.environ[name].partition("(")[0].partition(",")[0] for name in names]  # Slurm says "4(x2)"
            os.environ.update(zip(("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"), values, strict=True))
            return


_describe_place_as_torchrun_does()
sys.modules["triton_dist.jit"] = sys.modules[jit.__module__]  # or importing it would replace the function
vars(tilewright.language).setdefault("constexpr_function", constexpr_function)  # where its Triton, 3.4, has it


def __getattr__(name: str) -> Any:
    if name in ("utils", "profiler_utils", "kernels", "tools", "tune"):  # these need PyTorch, and `language` does not
        return importlib.import_module(f"triton_dist.{name}")
    raise AttributeError(f"module 'triton_dist' has no attribute '{name}'")
