"""PyTorch beside Tilewright. Imported only once the program has imported PyTorch itself."""

from __future__ import annotations

from tilewright.compat._torch import compiler, npu


def adapt(device: str, offers_npu: bool = True) -> None:
    if device == "cpu":
        from tilewright.compat._torch import device_module, operators, placement

        placement.put_on_cpu("cuda")
        device_module.imitate("cuda")
        operators.match_cuda()
        compiler.adapt()
    if offers_npu:
        npu.offer(device)
