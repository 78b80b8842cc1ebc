"""`torch.distributed` on the absent GPU: Gloo does the work of NCCL."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from tilewright.compat import _imports
from tilewright.compat._torch import placement


def _with_gloo(start: Callable[..., Any], position: int) -> Callable[..., Any]:
    """`start`, whose argument `backend` has this position."""

    def replaced(backend: Any) -> Any:
        return "gloo" if isinstance(backend, str) and "nccl" in backend.lower() else backend

    @functools.wraps(start)
    def start_with_gloo(*arguments: Any, **keywords: Any) -> Any:
        keywords.pop("device_id", None)
        if len(arguments) > position:
            arguments = (*arguments[:position], replaced(arguments[position]), *arguments[position + 1 :])
        elif "backend" in keywords:
            keywords["backend"] = replaced(keywords["backend"])
        return start(*arguments, **keywords)

    return start_with_gloo


def _imitate_symmetric_memory() -> None:
    from tilewright.compat._torch import symmetric_memory

    symmetric_memory.imitate()


def imitate() -> None:
    distributed = torch.distributed
    if not distributed.is_available():
        return
    distributed.init_process_group = _with_gloo(distributed.init_process_group, 0)
    distributed.new_group = _with_gloo(distributed.new_group, 2)
    distributed.device_mesh.init_device_mesh = placement.on_cpu(distributed.init_device_mesh, 0, "device_type")
    distributed.init_device_mesh = distributed.device_mesh.init_device_mesh
    _imports.after_import("torch.distributed._symmetric_memory", _imitate_symmetric_memory)
    parallel = torch.nn.parallel.DistributedDataParallel
    start = parallel.__init__

    @functools.wraps(start)
    def start_parallel(
        self: Any, module: Any, device_ids: Any = None, output_device: Any = None, *arguments: Any, **keywords: Any
    ) -> None:
        start(self, module, None, None, *arguments, **keywords)
        if device_ids:  # then it moves its inputs there
            self.register_forward_pre_hook(_move_inputs, with_kwargs=True)

    parallel.__init__ = start_parallel


def _move_inputs(module: Any, arguments: Any, keywords: Any) -> Any:
    return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.cuda, (arguments, keywords))
