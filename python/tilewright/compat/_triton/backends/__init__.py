"""Triton's registry of back ends, in which PyTorch and vLLM look for an active driver."""

from typing import NamedTuple

from tilewright.runtime.driver import CpuDriver, CudaDriver
from tilewright.runtime.driver import _Driver as DriverBase

from .compiler import BaseBackend

__all__ = ["Backend", "BaseBackend", "DriverBase", "backends"]


class Backend(NamedTuple):
    compiler: type[BaseBackend]
    driver: type[DriverBase]


backends = {"nvidia": Backend(BaseBackend, CudaDriver), "cpu": Backend(BaseBackend, CpuDriver)}
