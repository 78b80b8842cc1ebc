"""The functions of CUDA's mathematics library, on every target.

Those that the IR has, or that are a few of its ops, are built in place, where they fuse and vectorise. The others are
calls by their name in libdevice. Float arguments are promoted together, and 16-bit floats are computed in float32.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tilewright._frontend.context import current
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dtypes import dtype, float32, float64, get_int_dtype, int32, int64, uint32, uint64
from tilewright._frontend.values import tensor

from .. import math
from .._elementwise import cast, clamp, maximum, minimum, where
from ._descriptions import describe

__all__: list[str] = []

# A signature is a letter for each parameter, then one for the result. `x` is the common type of the float arguments.
_TYPES = {"f": float32, "d": float64, "i": int32, "u": uint32, "l": int64, "L": uint64}
_ROUNDINGS = ("rn", "rz", "rd", "ru")

_Implementation = Callable[..., tensor]


def _float_type(arguments: Sequence[Any]) -> dtype:
    """The type that float arguments share. A constant adapts to the others."""
    types = {each.dtype for each in arguments if isinstance(each, tensor)} or {to_tensor(arguments[0]).dtype}
    if float64 in types:
        return float64
    return types.pop() if len(types) == 1 and next(iter(types)).is_floating() else float32


def _convert(argument: Any, element: dtype) -> tensor:
    if element.is_int() and not to_tensor(argument).dtype.is_int():
        raise TypeError(f"expected an integer, but got {to_tensor(argument).dtype}")
    return current().builder.full(argument, element._layout) if isinstance(argument, float) else cast(argument, element)


def _typed(signature: str, single: str | _Implementation, double: str | None = None) -> _Implementation:
    """A function that converts its arguments as `signature` says, and then calls a symbol or builds ops."""
    parameters, result = signature[:-1], signature[-1]

    def function(*arguments: Any) -> tensor:
        if len(arguments) != len(parameters):
            raise TypeError(f"this function takes {len(parameters)} arguments, not {len(arguments)}")
        floats = [argument for argument, letter in zip(arguments, parameters, strict=True) if letter == "x"]
        given = _float_type(floats) if floats else float32
        types = {**_TYPES, "x": float64 if given == float64 else float32}
        operands = [_convert(argument, types[letter]) for argument, letter in zip(arguments, parameters, strict=True)]
        if isinstance(single, str):
            symbol = double if double and given == float64 else single
            value = current().builder.library_call(symbol, operands, types[result]._layout)
        else:
            value = single(*operands)
        return cast(value, given) if result == "x" else value

    return function


def _export(name: str, implementation: _Implementation) -> None:
    @functools.wraps(implementation, assigned=())
    def function(*arguments: Any, **named: Any) -> tensor:
        # Triton calls the parameters arg0, arg1 and so on.
        return implementation(*arguments, *(named[key] for key in sorted(named) if key != "_semantic"))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = describe(name)[1]
    globals()[name] = function
    __all__.append(name)


# ---- Built in place ----


def _bits(x: tensor) -> tensor:
    return cast(x, get_int_dtype(x.dtype.primitive_bitwidth, signed=True), bitcast=True)


def _copysign(x: tensor, sign: tensor) -> tensor:
    return cast(_bits(math.abs(x)) | _bits(sign) & _bits(x).dtype.get_int_min_value(), x.dtype, bitcast=True)


def _round_half_even(x: tensor) -> tensor:
    # From this size on every float is an integer, so adding it rounds the fraction away.
    size, large = math.abs(x), 2.0**x.dtype.fp_mantissa_width
    return _copysign(where(size < large, (size + large) - large, size), x)


def _round_half_away(x: tensor) -> tensor:
    whole = math.floor(math.abs(x))
    return _copysign(where(math.abs(x) - whole >= 0.5, whole + 1, whole), x)


def _truncate(x: tensor) -> tensor:
    return _copysign(math.floor(math.abs(x)), x)


def _tanh(x: tensor) -> tensor:
    return current().builder.elementwise("tanh", x)


def _is_finite(x: tensor) -> tensor:
    return math.abs(x) < float("inf")


def _power(x: Any, y: Any) -> tensor:
    if type(y) in (int, float) and y in (1, 2, 3, 4):
        return _typed("xx", lambda base: base ** int(y))(x)
    if to_tensor(y).dtype.is_int() and to_tensor(y).dtype.get_int_max_value() <= int32.get_int_max_value():
        return _typed("xix", "powif", "powi")(x, y)
    return _typed("xxx", "powf", "pow")(x, y)


_IN_PLACE: list[tuple[str, str, _Implementation]] = [
    *((name, "xx", getattr(math, name)) for name in ("floor", "ceil", "rsqrt", "exp2", "log", "log2")),
    *((name, "xx", getattr(math, name)) for name in ("sin", "cos", "erf")),
    *((f"fast_{name}f", "xx", getattr(math, name)) for name in ("sin", "cos", "log", "log2")),
    ("sqrt sqrt_rn", "xx", math.sqrt_rn),
    ("tanh fast_tanhf", "xx", _tanh),
    ("trunc", "xx", _truncate),
    ("rint nearbyint", "xx", _round_half_even),
    ("round", "xx", _round_half_away),
    ("llrint", "xl", lambda x: cast(_round_half_even(x), int64)),
    ("llround", "xl", lambda x: cast(_round_half_away(x), int64)),
    ("saturatef", "xx", lambda x: clamp(x, 0.0, 1.0)),
    ("copysign", "xxx", _copysign),
    ("signbit", "xi", lambda x: cast(_bits(x) < 0, int32)),
    ("isnan", "xb", lambda x: x != x),
    ("isinf", "xb", lambda x: math.abs(x) == float("inf")),
    ("finitef isfinited", "xb", _is_finite),
    ("fmod", "xxx", lambda x, y: x % y),
    ("div_rn", "xxx", math.div_rn),
    ("rcp_rn", "xx", lambda x: math.div_rn(1.0, x)),
    ("fast_dividef", "xxx", math.fdiv),
    ("fma fma_rn", "xxxx", math.fma),
    ("float_as_int", "fi", _bits),
    ("double_as_longlong", "dl", _bits),
    ("float_as_uint", "fu", lambda x: cast(x, uint32, bitcast=True)),
    ("int_as_float uint_as_float", "if", lambda x: cast(x, float32, bitcast=True)),
    ("longlong_as_double", "ld", lambda x: cast(x, float64, bitcast=True)),
    ("double2hiint", "di", lambda x: cast(_bits(x) >> 32, int32)),
    ("double2loint", "di", lambda x: cast(_bits(x), int32)),
    ("hiloint2double", "uud", lambda high, low: cast(cast(high, uint64) << 32 | low, float64, bitcast=True)),
]

# ---- Called: the float32 symbol is the name and `f`, and the float64 symbol the name ----

_CALLED = {
    "xx": """acos acosh asin asinh atan atanh cbrt cosh cospi cyl_bessel_i0 cyl_bessel_i1 erfc erfcinv erfcx erfinv
        exp exp10 expm1 j0 j1 lgamma log10 log1p logb normcdf normcdfinv rcbrt sinh sinpi tan tgamma y0 y1""",
    "xxx": "atan2 fdim hypot nextafter remainder rhypot",
    "xxxx": "norm3d rnorm3d",
    "xxxxx": "norm4d rnorm4d",
    "xi": "ilogb",
    "xix": "ldexp scalbn",
    "ixx": "jn yn",
}

# ---- Called, by the type of the first argument: name, then a signature and a symbol for each type ----

_INTEGER_OVERLOADS = {
    "clz": {"ii": "clz", "li": "clzll"},
    "popc": {"ii": "popc", "li": "popcll"},
    "ffs": {"ii": "ffs", "li": "ffsll"},
    "brev": {"ii": "brev", "ll": "brevll"},
    "mulhi": {"iii": "mulhi", "uuu": "umulhi", "lll": "mul64hi", "LLL": "umul64hi"},
    "mul24": {"iii": "mul24", "uuu": "umul24"},
    "hadd": {"iii": "hadd", "uuu": "uhadd"},
    "rhadd": {"iii": "rhadd", "uuu": "urhadd"},
    "sad": {"iiui": "sad", "uuuu": "usad"},
    "byte_perm": {"iiii": "byte_perm"},
}


def _overloaded(symbols: dict[str, str]) -> _Implementation:
    def function(first: Any, *others: Any) -> tensor:
        given = to_tensor(first).dtype
        wide_enough = [each for each in symbols if _TYPES[each[0]].itemsize >= given.itemsize]
        if not wide_enough:
            raise TypeError(f"this function does not take {given}")
        signature = next((each for each in wide_enough if _TYPES[each[0]] == given), wide_enough[0])
        return _typed(signature, symbols[signature])(first, *others)

    return function


def _export_rounded(mode: str) -> None:
    """The arithmetic and the conversions that round as `mode` says."""
    for name, count in {"add": 2, "sub": 2, "mul": 2, "div": 2, "rcp": 1, "sqrt": 1, "fma": 3}.items():
        symbols = (f"fmaf_{mode}", f"fma_{mode}") if name == "fma" else (f"f{name}_{mode}", f"d{name}_{mode}")
        if f"{name}_{mode}" not in __all__:
            _export(f"{name}_{mode}", _typed("x" * (count + 1), *symbols))
    letters = {"float": "f", "double": "d", "int": "i", "uint": "u", "ll": "l", "ull": "L"}
    pairs = [(real, integer) for real in ("float", "double") for integer in ("int", "uint", "ll", "ull")]
    for source, target in [("double", "float"), *pairs, *(pair[::-1] for pair in pairs)]:
        # A double holds any 32-bit integer, so libdevice has only one such conversion.
        if mode == "rn" or target != "double" or "ll" in source:
            name = f"{source}2{target}_{mode}"
            _export(name, _typed(letters[source] + letters[target], name))


def _export_all() -> None:
    for name, function in {"abs": math.abs, "min": minimum, "max": maximum, "pow": _power}.items():
        _export(name, function)  # type: ignore[arg-type]
    for names, signature, build in _IN_PLACE:
        for name in names.split():
            _export(name, _typed(signature, build))
    for signature, names in _CALLED.items():
        for name in names.split():
            _export(name, _typed(signature, f"{name}f", name))
    for name, signature in {"tanf": "ff", "exp10f": "ff", "log10f": "ff", "powf": "fff"}.items():
        _export(f"fast_{name}", _typed(signature, f"fast_{name}"))
    _export("fast_expf", _typed("xx", "fast_expf", "exp"))
    _export("rsqrt_rn", _typed("ff", "frsqrt_rn"))
    _export("rcp64h", _typed("dd", "rcp64h"))
    for name, symbols in _INTEGER_OVERLOADS.items():
        _export(name, _overloaded(symbols))
    for mode in _ROUNDINGS:
        _export_rounded(mode)


_export_all()
