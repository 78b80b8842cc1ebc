"""What PyTorch asks of a back end. It takes an `AttrsDescriptor` here for an older Triton, so there is none."""

from __future__ import annotations

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from tilewright import _core
from tilewright.runtime import GPUTarget
from tilewright.runtime._arrays import ANY_DEVICE, CPU
from tilewright.runtime._options import OPTION_NAMES, settle_options

__all__ = ["BaseBackend", "GPUTarget"]

_ALIGNED = "D"


class BaseBackend:
    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    def hash(self) -> str:
        machine = self.target.arch if self.target.backend == "cuda" else _core.describe_cpu()[0]
        return f"{self.target.backend}-{machine}"

    def parse_options(self, given: Mapping[str, Any]) -> SimpleNamespace:
        """Every option of a launch, by whose names PyTorch tells them from a kernel's arguments."""
        names = [name for name in OPTION_NAMES if name.isidentifier() and name not in ("stream", "check")]
        chosen = {name: given.get(name) for name in names}
        is_cuda = self.target.backend == "cuda"
        settled = settle_options(chosen, ANY_DEVICE if is_cuda else CPU, None, self.target.arch if is_cuda else 0)
        return SimpleNamespace(**{name: getattr(settled, name, value) for name, value in chosen.items()})

    @staticmethod
    def get_arg_specialization(argument: Any, kind: str, align: bool = True) -> str:
        number = argument.data_ptr() if kind == "tensor" else argument
        return _ALIGNED if align and number % 16 == 0 else ""

    @staticmethod
    def parse_attr(description: str) -> list[list[Any]]:
        """Besides Triton's own letter, we write a divisor, and "+" for a number that is not negative."""
        divisor = 16 if _ALIGNED in description else int(description.rstrip("+") or 1)
        return [["tt.divisibility", divisor]] * (divisor > 1) + [["tw.non_negative", True]] * ("+" in description)

    # PyTorch passes the results of these to `ASTSource.make_ir`, which needs none of them.

    def load_dialects(self, context: Any) -> None:
        pass

    def get_codegen_implementation(self, options: Any) -> dict[str, Any]:
        return {}

    def get_module_map(self) -> dict[str, Any]:
        return {}
