"""A GPU's nominal limits, for scripts that report a share of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tilewright._frontend import dtypes
from tilewright.runtime._arrays import scalar_of
from tilewright.runtime.driver import CudaDriver


def _bits(dtype: Any) -> int:
    return int(dtypes.type_of_layout((scalar_of(dtype), 0, ())).primitive_bitwidth)


def dram_gbps(properties: Mapping[str, Any]) -> float:
    return float(properties["mem_clock_rate"] * properties["mem_bus_width"] * 2 / 8e6)


def tensor_tflops(properties: Mapping[str, Any], bits: int, clock_rate: float) -> float:
    half_operations = {80: 2048, 90: 4096}.get(properties["arch"], 1024)  # for each multiprocessor and cycle
    return float(properties["multiprocessor_count"] * half_operations * 16 / bits * clock_rate * 1e-9)


def simd_tflops(properties: Mapping[str, Any], bits: int, clock_rate: float) -> float:
    single_operations = 128 if properties["arch"] == 80 else 256
    return float(properties["multiprocessor_count"] * single_operations * 32 / bits * clock_rate * 1e-9)


def get_dram_gbps(device: int | None = None) -> float:
    """The bandwidth of the GPU's memory in GB/s."""
    return dram_gbps(CudaDriver().get_device_properties(device))


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """Dense matrix TFLOP/s at `clock_rate` kHz, for operands of 8, 16 or 32 (as tf32) bits."""
    properties = CudaDriver().get_device_properties(device)
    if _bits(dtype) not in (8, 16, 32):
        raise ValueError(f"there is no tensor-core figure for {dtype}")
    return tensor_tflops(properties, _bits(dtype), clock_rate)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: int | None = None) -> float:
    """TFLOP/s without the tensor cores at `clock_rate` kHz, for floats of 16 or 32 bits."""
    properties = CudaDriver().get_device_properties(device)
    if _bits(dtype) not in (16, 32):
        raise ValueError(f"there is no figure for {dtype}")
    return simd_tflops(properties, _bits(dtype), clock_rate)


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """Numbers from nvidia-smi about GPU 0, such as "clocks.current.sm"."""
    import subprocess

    command = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return [int(float(field)) for field in subprocess.check_output(command, text=True).split(",")]
