"""Where a program runs: the platform, and its devices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright import _core
from tilewright.errors import ArgumentError, ToolchainError

SIMULATOR = "a2a3sim"
_CPU_DEVICES = {SIMULATOR: 16, "cpu": 64}  # the simulator has as many as the largest server


@dataclass(frozen=True)
class DistributedConfig:
    """Rank `r` runs on the device `device_ids[r]`. No task of a program runs on the host, so sub-workers stay idle."""

    device_ids: Sequence[int] = (0,)
    num_sub_workers: int = 0

    def __post_init__(self) -> None:
        try:
            ids = tuple(map(operator.index, self.device_ids))
        except TypeError:
            raise ArgumentError(f"device_ids must be a list of integers, not {self.device_ids!r}") from None
        if not ids:
            raise ArgumentError("device_ids is empty; name at least one device, as in device_ids=[0]")
        if repeated := [each for each in ids if ids.count(each) > 1]:
            raise ArgumentError(f"device id {repeated[0]} is repeated in {list(ids)}; give each rank its own device")
        if not isinstance(self.num_sub_workers, int) or self.num_sub_workers < 0:
            raise ArgumentError(f"num_sub_workers must be 0 or more, not {self.num_sub_workers!r}")
        object.__setattr__(self, "device_ids", ids)


@dataclass(frozen=True)
class RunConfig:
    """`platform` is "a2a3sim" or "cpu", which run on the CPU, or "cuda". With no `distributed_config`, device 0."""

    platform: str = "cpu"
    distributed_config: DistributedConfig | None = None

    def __post_init__(self) -> None:
        if self.platform == "a2a3":
            raise ArgumentError(
                "the platform 'a2a3' is NPU hardware, which is not supported: pl has no launch for an NPU; use the "
                f"simulator, {SIMULATOR!r}, or 'cpu' or 'cuda'"
            )
        if self.platform not in (*_CPU_DEVICES, "cuda"):
            raise ArgumentError(f"the platform must be {SIMULATOR!r}, 'cpu' or 'cuda', not {self.platform!r}")
        if not isinstance(self.distributed_config, DistributedConfig | None):
            raise ArgumentError(f"distributed_config must be a DistributedConfig, not {self.distributed_config!r}")


def device_ids(config: RunConfig) -> Sequence[int]:
    """The configuration's devices, all of which exist."""
    try:
        count = _CPU_DEVICES.get(config.platform) or _core.gpu_count()
    except ToolchainError as error:
        raise ToolchainError(f"the platform 'cuda' cannot be used: {error}; 'cpu' needs no GPU") from None
    ids = (config.distributed_config or DistributedConfig()).device_ids
    for each in ids:
        if not 0 <= each < count:
            known = f"devices 0 to {count - 1}" if count > 1 else "only device 0" if count else "no devices"
            raise ArgumentError(f"unknown device id {each}: the platform {config.platform!r} has {known} here")
    return ids
