"""Import the files of vLLM, SGLang and Mamba that hold kernels, unchanged, without the rest of their packages."""

import enum
import importlib
import importlib.machinery
import importlib.util
import sys
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import MagicMock

import torch
import triton
import triton.language as tl

from .groups import folder_of

# What the loaded files read from the rest of their packages. vLLM always picks its settings for an H100.
STAND_INS = {
    "vllm.envs": {"VLLM_BATCH_INVARIANT": False, "VLLM_TUNED_CONFIG_FOLDER": None},
    "vllm.triton_utils": {"triton": triton, "tl": tl},
    "vllm.platforms": {
        "current_platform": SimpleNamespace(
            is_cuda=lambda: False,  # when true, the wrappers prefer vLLM's compiled extension to Triton
            is_rocm=lambda: False,
            is_xpu=lambda: False,
            fp8_dtype=lambda: torch.float8_e4m3fn,
            get_device_name=lambda: "NVIDIA H100 80GB HBM3",
            get_device_capability=lambda: (9, 0),
            has_device_capability=lambda wanted: wanted <= 90,
        )
    },
    "vllm.utils.torch_utils": {"is_quantized_kv_cache": lambda name: name.startswith("fp8")},
    "vllm.v1.kv_cache_interface": {
        "KVQuantMode": enum.IntEnum(
            "KVQuantMode", "NONE FP8_PER_TENSOR INT8_PER_TOKEN_HEAD FP8_PER_TOKEN_HEAD", start=0
        )
    },
    "vllm.model_executor.layers.fused_moe": {"get_config": lambda: None},
    "vllm.model_executor.layers.quantization.utils.quant_utils": {"get_fp8_min_max": lambda: (-448.0, 448.0)},
    "sglang.srt.utils": {"is_cuda": lambda: True, "is_hip": lambda: False},
}


# The modules that hold kernels. Every other module of the three packages is a stand-in.
REAL = (
    "mamba_ssm.",
    "sglang.srt.layers.attention.triton_ops.",
    "vllm.lora.ops.triton_ops.",
    "vllm.v1.attention.ops.",
    "vllm.model_executor.layers.fused_moe.fused_moe",
    "vllm.model_executor.layers.quantization.awq_triton",
    "vllm.model_executor.layers.quantization.utils.fp8_utils",
    "vllm.utils.math_utils",
)


class PeerFinder:
    """Imports a module from its file, or as a stand-in. No `__init__.py` is run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        package = name.partition(".")[0]
        if package not in ("vllm", "sglang", "mamba_ssm"):
            return None
        file = folder_of(package) / (name.replace(".", "/") + ".py")
        if name.startswith(REAL) and file.is_file():
            return importlib.util.spec_from_file_location(name, file)
        return importlib.machinery.ModuleSpec(name, self, is_package=True)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        def missing(attribute: str) -> Any:
            if attribute.startswith("__"):
                raise AttributeError(attribute)
            name = f"{module.__name__}.{attribute}"
            return importlib.import_module(name) if name in STAND_INS else MagicMock(name=name)

        vars(module).update(STAND_INS.get(module.__name__, {}), __getattr__=missing)


FINDER = PeerFinder()


def peer(name: str) -> ModuleType:
    """Imports one of the projects' modules, and seeds torch for the case that asked."""
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)
    module = importlib.import_module(name)
    if not hasattr(module, "__file__"):
        raise ImportError(f"{name} has no file under {folder_of(name.partition('.')[0])}")
    torch.manual_seed(0)
    return module
