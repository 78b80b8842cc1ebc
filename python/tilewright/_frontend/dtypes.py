"""The types of run-time values, as kernels see them."""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tilewright import _core

Layout = tuple[int, int, tuple[int, ...]]  # a tw_type: scalar, indirection, shape

_INTEGERS = ("int1", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_FLOATS = {  # name: attribute of the language, bits, mantissa bits, exponent bias
    "fp8e4nv": ("float8e4nv", 8, 3, 7),
    "fp8e5": ("float8e5", 8, 2, 15),
    "fp8e4b15": ("float8e4b15", 8, 3, 15),
    "fp8e4b8": ("float8e4b8", 8, 3, 8),
    "fp8e5b16": ("float8e5b16", 8, 2, 16),
    "fp16": ("float16", 16, 10, 15),
    "bf16": ("bfloat16", 16, 7, 127),
    "fp32": ("float32", 32, 23, 127),
    "fp64": ("float64", 64, 52, 1023),
}
_NAMES = (*_INTEGERS, *_FLOATS, "void")
# fmt: off
_SCALAR_NUMBERS = {
    "int1": _core.TW_BOOL, "int8": _core.TW_I8, "int16": _core.TW_I16, "int32": _core.TW_I32, "int64": _core.TW_I64,
    "uint8": _core.TW_U8, "uint16": _core.TW_U16, "uint32": _core.TW_U32, "uint64": _core.TW_U64,
    "fp8e4nv": _core.TW_F8E4, "fp8e5": _core.TW_F8E5, "fp8e4b15": _core.TW_F8E4B15, "fp8e4b8": _core.TW_F8E4B8,
    "fp8e5b16": _core.TW_F8E5B16, "fp16": _core.TW_F16, "bf16": _core.TW_BF16, "fp32": _core.TW_F32,
    "fp64": _core.TW_F64,
    "void": _core.TW_SCALAR_COUNT,  # which the builder refuses
}
# fmt: on


def _is_one_of(*names: str) -> Callable[[dtype], bool]:
    def test(self: dtype) -> bool:
        return self.name in names

    test.__doc__ = f"Whether this is {'one of ' * (len(names) > 1)}{', '.join(names)}."
    return test


class dtype:
    """The type of a number, such as `float32`. Also the base of pointer and tile types."""

    SINT_TYPES: ClassVar = list(_INTEGERS[1:5])
    UINT_TYPES: ClassVar = ["int1", *_INTEGERS[5:]]
    FP_TYPES: ClassVar = list(_FLOATS)
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES: ClassVar = ["void"]

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    class KIND(enum.Enum):
        BOOLEAN = 0
        INTEGRAL = 1
        FLOATING = 2

    shape: tuple[int, ...] = ()
    _layout: Layout

    def __init__(self, name: str) -> None:
        if name not in _NAMES:
            raise ValueError(f"there is no type named {name!r}")
        self.name = name
        self._layout = (_SCALAR_NUMBERS[name], 0, ())
        self.primitive_bitwidth = 0
        if name in _FLOATS:
            _, self.primitive_bitwidth, self.fp_mantissa_width, self.exponent_bias = _FLOATS[name]
        elif name in _INTEGERS:
            self.primitive_bitwidth = self.int_bitwidth = int(name.rpartition("t")[2])
            self.int_signedness = self.SIGNEDNESS.SIGNED if self.is_int_signed() else self.SIGNEDNESS.UNSIGNED
        self.itemsize = self.primitive_bitwidth // 8

    is_floating = _is_one_of(*FP_TYPES)
    is_standard_floating = _is_one_of(*STANDARD_FP_TYPES)
    is_int = _is_one_of(*_INTEGERS)
    is_int_signed = _is_one_of(*SINT_TYPES)
    is_int_unsigned = _is_one_of(*UINT_TYPES)
    is_bool = is_int1 = _is_one_of("int1")
    is_int8 = _is_one_of("int8")
    is_int16 = _is_one_of("int16")
    is_int32 = _is_one_of("int32")
    is_int64 = _is_one_of("int64")
    is_uint8 = _is_one_of("uint8")
    is_uint16 = _is_one_of("uint16")
    is_uint32 = _is_one_of("uint32")
    is_uint64 = _is_one_of("uint64")
    is_fp8 = _is_one_of(*FP_TYPES[:5])
    is_fp8e4nv = _is_one_of("fp8e4nv")
    is_fp8e5 = _is_one_of("fp8e5")
    is_fp8e4b15 = _is_one_of("fp8e4b15")
    is_fp8e4b8 = _is_one_of("fp8e4b8")
    is_fp8e5b16 = _is_one_of("fp8e5b16")
    is_fp16 = _is_one_of("fp16")
    is_bf16 = _is_one_of("bf16")
    is_fp32 = _is_one_of("fp32")
    is_fp64 = _is_one_of("fp64")
    is_void = _is_one_of("void")

    @staticmethod
    def is_dtype(name: str) -> bool:
        """Whether `name`, such as "fp16", names a type."""
        return name in _NAMES

    def is_ptr(self) -> bool:
        """Whether this is the type of one pointer."""
        return False

    def is_block(self) -> bool:
        """Whether this is the type of a tile."""
        return False

    def is_const(self) -> bool:
        """Whether this is a pointer through which nothing may be stored."""
        return False

    @property
    def scalar(self) -> dtype:
        """The type of one element."""
        return self

    def kind(self) -> dtype.KIND:
        """Whether numbers of this type are bools, integers or floats."""
        if self.is_floating():
            return self.KIND.FLOATING
        if not self.is_int():
            raise TypeError(f"{self} is not a type of number")
        return self.KIND.BOOLEAN if self.is_bool() else self.KIND.INTEGRAL

    def get_int_max_value(self) -> int:
        """The largest integer of this type."""
        if not self.is_int():
            raise TypeError(f"{self} is not an integer type")
        return (1 << self.int_bitwidth - self.is_int_signed()) - 1

    def get_int_min_value(self) -> int:
        """The smallest integer of this type."""
        return -self.get_int_max_value() - 1 if self.is_int_signed() else 0

    def with_element_ty(self, element_ty: dtype) -> dtype:
        """The type that has the same shape, and other elements."""
        return block_type(element_ty, self.shape) if self.shape else element_ty

    def codegen_name(self) -> str:
        """The name that the language exports it under."""
        return _FLOATS[self.name][0] if self.name in _FLOATS else self.name

    @property
    def cache_key_part(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if isinstance(other, dtype) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        # Programs paste this into the source of kernels.
        return f"triton.language.{self.codegen_name()}" if self.name in _NAMES else self.name


class pointer_type(dtype):
    """The type of a pointer to `element_ty`. Nothing may be stored through a `const` one."""

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        element_ty = getattr(element_ty, "value", element_ty)
        if not isinstance(element_ty, dtype):
            raise TypeError(f"a pointer must point to a dtype, not to {element_ty!r}")
        self.element_ty = element_ty
        self.address_space = address_space
        self.const = const
        self.name = f"{'const_' if const else ''}pointer<{element_ty}>"
        self.primitive_bitwidth, self.itemsize = 64, 8
        scalar, indirection, _ = element_ty._layout
        self._layout = (scalar, indirection + 1, ())

    def is_ptr(self) -> bool:
        return True

    def is_const(self) -> bool:
        return self.const


class block_type(dtype):
    """The type of a tile."""

    def __init__(self, element_ty: dtype, shape: Iterable[int]) -> None:
        self.element_ty = element_ty
        self.shape = tuple(map(operator.index, shape))
        self.numel = math.prod(self.shape)
        self.name = f"<{list(self.shape)}, {element_ty}>"
        self._layout = (*element_ty._layout[:2], self.shape)

    def is_block(self) -> bool:
        return True

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return self.numel * self.element_ty.itemsize

    def get_block_shapes(self) -> tuple[int, ...]:
        """The same as `shape`."""
        return self.shape


_SCALARS = tuple(map(dtype, _NAMES))
int1, int8, int16, int32, int64, uint8, uint16, uint32, uint64 = _SCALARS[:9]
float8e4nv, float8e5, float8e4b15, float8e4b8, float8e5b16, float16, bfloat16, float32, float64, void = _SCALARS[9:]
_BY_NUMBER = {each._layout[0]: each for each in _SCALARS}


@functools.lru_cache(maxsize=4096)
def type_of_layout(layout: Layout, const: bool = False) -> Any:
    scalar, indirection, shape = layout
    element = _BY_NUMBER[scalar]
    for level in range(indirection):
        element = pointer_type(element, const=const and level == indirection - 1)
    return block_type(element, shape) if shape else element


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer type of this many bits."""
    name = "int1" if bitwidth == 1 else f"{'' if signed else 'u'}int{bitwidth}"
    if name not in _INTEGERS:
        raise ValueError(f"there is no integer type of {bitwidth} bits")
    return _SCALARS[_NAMES.index(name)]


def ty_to_str(type: dtype) -> str:
    """How a signature spells a scalar or pointer type."""
    if isinstance(type, pointer_type):
        return ("*k" if type.const else "*") + ty_to_str(type.element_ty)
    return f"{'i' if type.is_int_signed() else 'u'}{type.int_bitwidth}" if type.is_int() else type.name


def str_to_ty(name: str, constant: Any = None) -> Any:
    """The type that a signature spells as `name`: `fp32`, `i64`, `u8`, `*bf16`, or `*kfp16` for a const pointer."""
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name.startswith("*k"))
    if name in ("B", "u1"):
        return int1
    if name[:1] in ("i", "u") and name[1:].isdigit():
        return get_int_dtype(int(name[1:]), signed=name[0] == "i")
    return dtype(name)
