"""Generators of the absent GPU. Their state is a seed and an offset, from which libraries seed `tl.philox`.

PyTorch's operators draw from the CPU's Mersenne twister, which has no offset. So when the state is read after such
draws, the offset moves on by an amount that the twister's state decides, and that state is kept under the new offset.
"""

from __future__ import annotations

import contextlib
import functools
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import torch

from tilewright.compat._torch import placement, tensors

_Generator = torch.Generator
_STATE = struct.Struct("QQ")
_MOST_KEPT = 1024
_twisters: dict[tuple[int, int], bytes] = {}  # by seed and offset, oldest first


def _bytes_of(tensor: Any) -> bytes:
    return bytes(tensor.numpy().tobytes())


def _tensor_of(data: bytes) -> Any:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


class GpuGenerator(_Generator):  # type: ignore[misc, valid-type]
    def __init__(self, device: Any = "cpu") -> None:
        self._twister = self
        self._restart(_Generator.initial_seed(self))

    @property
    def device(self) -> Any:
        return tensors.shown_device

    def _twister_state(self) -> bytes:
        return _bytes_of(_Generator.get_state(self._twister))

    def _restart(self, seed: int) -> None:
        self._seed, self._offset = seed % 2**64, 0
        self._seen = _bytes_of(_Generator().manual_seed(seed).get_state())

    def manual_seed(self, seed: int) -> GpuGenerator:
        for twister in self, self._twister:
            _Generator.manual_seed(twister, int(seed))
        self._restart(int(seed))
        return self

    def seed(self) -> int:
        return self.manual_seed(_Generator().seed()).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        if (state := self._twister_state()) != self._seen:
            self._seen, self._offset = state, self._offset + 4 * (1 + zlib.crc32(state) % 2**24)
        _twisters[self._seed, self._offset] = state
        if len(_twisters) > _MOST_KEPT:
            del _twisters[next(iter(_twisters))]
        return self._offset

    def set_offset(self, offset: int) -> GpuGenerator:
        if offset % 4:
            raise RuntimeError("offset must be a multiple of 4")
        if kept := _twisters.get((self._seed, offset)):
            _Generator.set_state(self._twister, _tensor_of(kept))
        elif self._twister is self:  # the default one is the host's too, whose numbers a kernel must not disturb
            _Generator.manual_seed(self, zlib.crc32(_STATE.pack(self._seed, offset)) if offset else self._seed)
        self._seen, self._offset = self._twister_state(), offset
        return self

    def get_state(self) -> Any:
        return _tensor_of(_STATE.pack(self._seed, self.get_offset()))

    def set_state(self, new_state: Any) -> GpuGenerator:
        state = _bytes_of(new_state.contiguous())
        if len(state) != _STATE.size:
            raise RuntimeError(f"the state of a CUDA generator has {_STATE.size} bytes, not {len(state)}")
        seed, offset = _STATE.unpack(state)
        return (self if seed == self._seed else self.manual_seed(seed)).set_offset(offset)

    def clone_state(self) -> GpuGenerator:
        return GpuGenerator().set_state(self.get_state())

    def __reduce__(self) -> Any:
        return GpuGenerator, (), self.get_state()

    __setstate__ = set_state


@functools.cache
def default() -> GpuGenerator:
    """Operators that are given no generator draw from the host's, wherever their tensors are."""
    generator = GpuGenerator()
    generator._twister = torch.default_generator
    generator._restart(torch.initial_seed())
    return generator


def members() -> dict[str, Any]:
    """Of `torch.cuda`."""
    generator = default()

    def manual_seed(seed: int) -> None:
        generator.manual_seed(seed)

    def seed() -> None:
        generator.seed()

    return {
        "default_generators": (generator,),
        "initial_seed": generator.initial_seed,
        "get_rng_state": lambda device=None: generator.get_state(),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state": lambda new_state, device=None: generator.set_state(new_state),
        "set_rng_state_all": lambda new_states: generator.set_state(new_states[0]),
        **dict.fromkeys(("manual_seed", "manual_seed_all"), manual_seed),
        **dict.fromkeys(("seed", "seed_all"), seed),
    }


def imitate() -> None:
    class Either(type(_Generator)):  # type: ignore[misc]
        def __call__(cls, device: Any = "cpu") -> Any:
            return GpuGenerator() if placement.is_gpu(device) else _Generator(device)

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, _Generator)

    fork = torch.random.fork_rng

    @contextlib.contextmanager
    def fork_rng(devices: Any = None, enabled: bool = True, *arguments: Any, **keywords: Any) -> Iterator[None]:
        before = dict(vars(default())) if enabled else {}
        try:
            with fork([], enabled, *arguments, **keywords):
                yield
        finally:
            default().__dict__.update(before)

    torch.Generator = Either("Generator", (_Generator,), {"__module__": "torch"})
    torch.random.fork_rng = fork_rng
    vars(torch.cuda)["manual_seed_all"] = default().manual_seed  # which `torch.manual_seed` calls
