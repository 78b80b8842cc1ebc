"""Summaries of a launch's tensors that are small enough to keep, and that show whether two runs agree.

A tensor is cut into parts. A part's sketch is its dot product with fixed random weights, its norm, and its count of
elements that are not finite. Two parts' products differ by about the norm of their difference.

An output may hold garbage where the kernel does not write, and that differs between runs. So the elements that the
launch changed have a sketch of their own, and two parts differ only if both sketches do.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Mapping
from typing import Any

PARTS = 128
MOST_ELEMENTS = 1 << 28
_BATCH_ELEMENTS = 1 << 23  # which bounds the memory for temporaries
_WEIGHT_SHIFT = 8191  # from one part's weights to the next's, so that a common bias cannot cancel in all of them
_BEFORE, _AFTER, _CHANGED = range(3)
_PRODUCT, _NORM, _NOT_FINITE = range(3)


def flatten(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """The arguments with tuples taken apart, and with the tensor that a descriptor or a wrapper stands for."""
    torch = sys.modules.get("torch")
    for name, value in values.items():
        if isinstance(value, tuple | list):
            yield from flatten({f"{name}[{index}]": item for index, item in enumerate(value)})
        elif torch and isinstance(getattr(value, "base", None), torch.Tensor):
            yield name, value.base
        else:
            yield name, value


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def can_sketch(tensor: Any) -> bool:
    return 0 < tensor.numel() <= MOST_ELEMENTS and not tensor.is_complex()


@functools.cache
def _weights(device: Any) -> Any:
    import numpy as np
    import torch

    uniform = np.random.default_rng(0).uniform(-1, 1, MOST_ELEMENTS // PARTS + PARTS * _WEIGHT_SHIFT)
    return torch.from_numpy(uniform + np.copysign(0.5, uniform)).to(device)


def _summarise(rows: Any, weights: Any) -> Any:
    import torch

    finite = rows.nan_to_num(0, 0, 0)
    product = (finite * weights).sum(1)
    return torch.stack([product, finite.square().sum(1).sqrt(), (~rows.isfinite()).sum(1).double()])


def sketch(before: Any, after: Any) -> Any:
    """A tensor on their device, indexed by moment, then by measure, then by part."""
    import torch

    width = -(-after.numel() // PARTS)
    count = max(_BATCH_ELEMENTS // width, 1)  # of parts in a batch
    weights, step = _weights(after.device).unfold(0, width, _WEIGHT_SHIFT), count * width
    pieces: list[Any] = []
    for batch in zip(before.reshape(-1).split(step), after.detach().reshape(-1).split(step), strict=True):
        old, new = (torch.nn.functional.pad(flat.double(), (0, -len(flat) % width)).view(-1, width) for flat in batch)
        is_kept = (old == new) | (old.isnan() & new.isnan())
        own = weights[count * len(pieces) :][: len(new)]
        pieces.append(torch.stack([_summarise(rows, own) for rows in (old, new, new.masked_fill(is_kept, 0))]))
    return torch.cat(pieces, 2)


def _distances(ours: Any, theirs: Any, moment: int, scaling_moment: int) -> Any:
    """For each part, relative to its norm, or to a typical part's if that is greater."""
    import numpy as np

    norms = np.maximum(ours[scaling_moment, _NORM], theirs[scaling_moment, _NORM])
    scale = np.maximum(norms, np.median(norms[norms > 0]) if norms.any() else np.inf)
    with np.errstate(invalid="ignore"):
        distances = np.nan_to_num(abs(ours[moment] - theirs[moment])[[_PRODUCT, _NORM]].max(0) / scale)
    return np.where(ours[moment, _NOT_FINITE] == theirs[moment, _NOT_FINITE], distances, np.inf)


def distance_after(ours: Any, theirs: Any) -> float:
    """The relative difference of the part that differs most. It is infinite if they differ in what is not finite."""
    whole, changed = (_distances(ours, theirs, moment, _CHANGED) for moment in (_AFTER, _CHANGED))
    return float(whole.clip(max=changed).max())


def distance_overall(ours: Any, theirs: Any) -> float:
    """The relative difference of two whole tensors that hold no garbage."""
    import numpy as np

    if (ours[_AFTER, _NOT_FINITE] != theirs[_AFTER, _NOT_FINITE]).any():
        return np.inf
    difference = np.linalg.norm(ours[_AFTER, _PRODUCT] - theirs[_AFTER, _PRODUCT])
    return float(difference / (np.linalg.norm(theirs[_AFTER, _NORM]) or 1))


def distance_before(ours: Any, theirs: Any) -> float:
    return float(_distances(ours, theirs, _BEFORE, _BEFORE).max())
