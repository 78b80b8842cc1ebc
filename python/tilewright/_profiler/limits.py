"""The most that a device can do: nominal for a GPU, and measured for the CPU, which publishes no such figures."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import tilewright.language as tl
from tilewright import _core
from tilewright.runtime.jit import jit
from tilewright.testing import _peaks

_COPIED_ELEMENTS, _COPIED_BLOCK = 1 << 26, 1 << 14
_SIDE, _DOTS = 128, 64


class Limits(NamedTuple):
    name: str
    source: str
    bytes_per_second: float
    flops_per_second: dict[str, float]  # by kind of dot; a kind whose limit is not known is absent


def of_gpu(properties: dict[str, Any]) -> Limits:
    arch, clock = properties["arch"], properties["sm_clock_rate"]
    teraflops = {"float32": _peaks.simd_tflops(properties, 32, clock)}
    # Other cards of one architecture differ in their tensor cores, and sm_80 has none for 8-bit floats.
    for kind, bits, architectures in (("8 bits", 8, (90,)), ("16 bits", 16, (80, 90)), ("tf32", 32, (80, 90))):
        if arch in architectures:
            teraflops[kind] = _peaks.tensor_tflops(properties, bits, clock)
    flops = {kind: rate * 1e12 for kind, rate in teraflops.items()}
    return Limits(properties["name"], "nominal", _peaks.dram_gbps(properties) * 1e9, flops)


@jit
def _negate(out: Any, x: Any, BLOCK: Any) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, -tl.load(x + i))


@jit
def _multiply(out: Any, x: Any, count: Any, SIDE: Any) -> None:
    at = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)
    factor = total = tl.load(x + at)
    for _ in range(count):
        total = tl.dot(factor, factor, total, input_precision="ieee")
    tl.store(out + tl.program_id(0) * SIDE * SIDE + at, total)


def _least_seconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def of_cpu() -> Limits:
    """The rate of a pass over more memory than caches hold, and of dots on tiles that stay in them."""
    isa, threads = _core.describe_cpu()
    x, out = np.ones(_COPIED_ELEMENTS, np.float32), np.empty(_COPIED_ELEMENTS, np.float32)
    copying = _least_seconds(
        lambda: _negate[(len(x) // _COPIED_BLOCK,)](out, x, tl.constexpr(_COPIED_BLOCK), check=False)
    )
    programs = min(4 * threads, len(out) // _SIDE**2)
    multiplying = _least_seconds(lambda: _multiply[(programs,)](out, x, _DOTS, tl.constexpr(_SIDE), check=False))
    flops = 2 * _SIDE**3 * _DOTS * programs / multiplying
    name = f"CPU ({isa}, {threads} thread{'s' * (threads > 1)})"
    return Limits(name, "measured", 2 * x.nbytes / copying, {"float32": flops, "tf32": flops})
