"""PyTorch beside Tilewright. Imported only once the program has imported PyTorch itself."""

from __future__ import annotations

import atexit

from tilewright.compat._torch import gloo, npu


def _stand_in_for_gpu() -> None:
    from tilewright.compat._torch import (
        autocast,
        compiler,
        device_module,
        generators,
        operators,
        placement,
        process_groups,
        registrations,
        tensors,
    )
    from tilewright.runtime._arrays import StandIn
    from tilewright.runtime.driver import CpuDriver

    placement.put_gpu_on_cpu()
    for part in device_module, generators, autocast, process_groups:
        part.imitate()
    registrations.run_cuda_kernels()
    operators.match_cuda()
    compiler.adapt()
    StandIn.is_in_force, StandIn.put_beside = True, tensors.put_beside
    CpuDriver._torch_device = "cuda:0"


def adapt(device: str, offers_npu: bool = True) -> None:
    atexit.register(gloo.let_threads_finish)
    if device == "cpu":
        _stand_in_for_gpu()
    if offers_npu:
        npu.offer(device)
