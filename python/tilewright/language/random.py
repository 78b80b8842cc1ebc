"""Counter-based random numbers: Philox 4x32 and 4x64 (Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3").

Each function is a pure function of a seed and a tile of offsets. The integers are bit for bit those of Triton.
"""

from __future__ import annotations

from typing import Any

from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import float32, get_int_dtype, uint32, uint64
from tilewright._frontend.values import tensor

from . import math
from ._elementwise import cast, full, maximum, zeros_like

__all__ = [
    "pair_uniform_to_normal", "philox", "philox_impl", "rand", "rand4x", "randint", "randint4x", "randn", "randn4x",
    "uint_to_uniform_float",
]  # fmt: skip

N_ROUNDS_DEFAULT = 10

# By word width: the multipliers of counter words 0 and 2, then the steps of the two key words.
_PHILOX = {
    32: (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85),
    64: (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}
# By word width: a float32 just small enough to bring every non-negative word below 1.
_UNIFORM_SCALES = {32: float.fromhex("0x1.fffffep-32"), 64: float.fromhex("0x1.fffffcp-64")}


def _word_width(word: tensor) -> int:
    if not word.dtype.is_int() or word.dtype.primitive_bitwidth not in _PHILOX:
        raise TypeError(f"random words are integers of 32 or 64 bits, not {word.dtype}")
    return word.dtype.primitive_bitwidth


def philox_impl(c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """The rounds of Philox on a counter of four unsigned words, under a key of two."""
    first, second, step0, step1 = (full((), number, c0.dtype) for number in _PHILOX[_word_width(c0)])
    for _ in range(n_rounds):
        c0, c1, c2, c3 = math.umulhi(c2, second) ^ c1 ^ k0, c2 * second, math.umulhi(c0, first) ^ c3 ^ k1, c0 * first
        k0, k1 = k0 + step0, k1 + step1
    return c0, c1, c2, c3


def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Four random words, as wide as those of the counter."""
    if not to_tensor(seed).dtype.is_int():
        raise TypeError(f"a seed must be an integer, not {to_tensor(seed).dtype}")
    key, word = cast(seed, uint64), get_int_dtype(_word_width(to_tensor(c0)), signed=False)
    high = cast(key >> 32 if word == uint32 else 0, word)
    c0, c1, c2, c3 = (cast(part, word) for part in (c0, c1, c2, c3))
    return philox_impl(c0, c1, c2, c3, cast(key, word), high, n_rounds)


def randint4x(seed: Any, offset: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Four random uint32 values for each offset."""
    low = cast(offset, uint32)
    zero = zeros_like(low)
    high = cast(to_tensor(offset) >> 32, uint32) if to_tensor(offset).dtype.primitive_bitwidth > 32 else zero
    return philox(seed, low, high, zero, zero, n_rounds)


def randint(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """A random uint32 for each offset."""
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x: tensor) -> tensor:
    """A random word as a float32 in [0, 1)."""
    width = _word_width(x)
    signed = cast(x, get_int_dtype(width, signed=True))
    return cast(signed ^ (signed >> width - 1), float32) * _UNIFORM_SCALES[width]


def rand(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """A float32 in [0, 1) for each offset."""
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


def rand4x(seed: Any, offsets: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Four float32 values in [0, 1) for each offset, for the cost of one."""
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


def pair_uniform_to_normal(u1: Any, u2: Any) -> tuple[tensor, tensor]:
    """The Box-Muller transform."""
    radius, angle = math.sqrt(math.log(maximum(u1, 1e-7)) * -2.0), u2 * 6.283185307179586
    return radius * math.cos(angle), radius * math.sin(angle)


def randn(seed: Any, offset: Any, n_rounds: int = 10) -> tensor:
    """A standard normal float32 for each offset."""
    return pair_uniform_to_normal(*rand4x(seed, offset, n_rounds)[:2])[0]


def randn4x(seed: Any, offset: Any, n_rounds: int = 10) -> tuple[tensor, ...]:
    """Four standard normal float32 values for each offset."""
    uniform = rand4x(seed, offset, n_rounds)
    return (*pair_uniform_to_normal(*uniform[:2]), *pair_uniform_to_normal(*uniform[2:]))
