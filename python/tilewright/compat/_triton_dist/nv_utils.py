"""`triton_dist.nv_utils` on the CPU, where the ranks of a node all reach one another's memory directly."""

from __future__ import annotations

from typing import Any

# The library weighs links against arithmetic to choose how many programs communicate. These are an A100's.
_CLOCK_KHZ, _LINK_GBPS = 1_410_000, 300


def has_fullmesh_nvlink() -> bool:
    return True


def get_numa_node(gpu_index: int) -> int:
    return 0


def _get_pynvml_device_id(device_id: int | None = None) -> int:
    return 0


def get_max_gpu_clock_rate_in_khz(device_id: Any = 0) -> int:
    return _CLOCK_KHZ


def get_intranode_max_speed_gbps(gpu_index: int = 0, with_scale: bool = False) -> int:
    return _LINK_GBPS


get_current_gpu_clock_rate_in_khz = get_max_gpu_clock_rate_in_khz
get_nvlink_max_speed_gbps = get_intranode_max_speed_gbps
