"""The model's values: NumPy arrays that know which of their elements the language leaves open.

An element is open after a division by zero, an inexact product (which may be fused), a sum that depends on its order
and so on. Open elements spread to whatever uses them and are never compared, so every comparison can be exact.
"""

import functools
import operator

import ml_dtypes
import numpy as np


class Unspecified(Exception):
    """The program as a whole has no one meaning: an open value decides an address or a branch, or accesses race."""


class DType:
    def __init__(self, name, storage):
        self.name, self.storage = name, np.dtype(storage)
        self.is_float, self.is_bool = "float" in name, name == "int1"
        self.is_signed = self.storage.kind == "i"
        self.bits = 8 * self.storage.itemsize
        if self.is_float:
            limits = ml_dtypes.finfo(storage)
            self.largest, self.exact_up_to = float(limits.max), 2.0 ** (limits.nmant + 1)

    def __repr__(self):
        return f"tl.{self.name}"


NUMPY_NAMES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)] + ["float16", "float32", "float64"]
STORAGE = {name: name for name in NUMPY_NAMES} | {
    "int1": bool,
    "bfloat16": ml_dtypes.bfloat16,
    "float8e5": ml_dtypes.float8_e5m2,
    "float8e4nv": ml_dtypes.float8_e4m3fn,
}
TYPES = {name: DType(name, storage) for name, storage in STORAGE.items()}
BOOL, INT32, INT64, FLOAT32 = (TYPES[name] for name in ("int1", "int32", "int64", "float32"))


def rounded_to_odd(data):
    """As float32, with the last bit set where that is inexact. Narrowing this is the same as one rounding of `data`."""
    exact, nearest = data.astype(np.longdouble), data.astype(np.float32)
    truncated = nearest.view(np.uint32) - (np.abs(nearest) > np.abs(exact))
    return np.asarray(truncated | (nearest != exact)).view(np.float32)


class Tensor:
    """Floats of every width are held as doubles, already rounded to their type.

    Integers in `data` wrap. If a sum or a product has wrapped, `exact` holds what it is in an address or its
    mask, and `parts` are the operands that it came from. See "Addresses" in docs/language.md.
    """

    exact, parts, is_index = None, (), False
    is_product = False  # of a dot of floats

    def __init__(self, data, dtype, is_open=False):
        data = np.asarray(data)
        if dtype.is_float:
            is_open = is_open | ~(np.abs(data.astype(np.float64)) <= dtype.largest)
            data = np.where(is_open, 0, data)
            data = (rounded_to_odd(data) if dtype.bits < 32 else data).astype(dtype.storage)
        self.data = data.astype(np.float64 if dtype.is_float else dtype.storage, copy=False)
        self.dtype, self.shape = dtype, data.shape
        self.open = np.zeros(data.shape, bool) | is_open

    def known(self):
        if self.open.any():
            raise Unspecified("an open value decides what the program does")
        return self.data

    def widened(self):
        return self.data.astype(np.int64) if self.exact is None else self.exact

    def with_exact(self, compute, *operands):
        """Notes what `compute` gives in 64 bits, if that differs."""
        if any(x.exact is not None for x in operands) or self.dtype is INT32:
            exact = np.asarray(compute(*(x.widened() for x in operands)))
            self.exact = exact if (exact != self.data).any() else None
        # Two parts may wrap and cancel, so a sum that is exact as it stands can still have parts that are not.
        if self.dtype in (INT32, INT64):
            self.parts = operands
        return self

    def mark_as_index(self):
        if not self.is_index:
            self.is_index = True
            for part in self.parts:
                part.mark_as_index()

    def rearranged(self, move):
        moved = Tensor(move(self.data), self.dtype, move(self.open))
        return moved.with_exact(move, self)

    def to(self, dtype, bitcast=False):
        if bitcast:
            is_open = self.open | (self.dtype.is_float & (self.data == 0))  # the sign of zero is not modelled
            return Tensor(self.data.astype(self.dtype.storage).view(dtype.storage), dtype, is_open)
        if self.dtype.is_float and not dtype.is_float and not dtype.is_bool:
            limits = np.iinfo(dtype.storage)
            is_outside = (self.data < limits.min) | (self.data >= limits.max)
            return Tensor(np.where(is_outside, 0, self.data), dtype, self.open | is_outside)
        converted = Tensor(self.data, dtype, self.open)
        keeps_exact = dtype is self.dtype or (self.dtype, dtype) == (INT32, INT64)
        return converted.with_exact(np.asarray, self) if keeps_exact else converted

    def __getitem__(self, key):
        return self.rearranged(lambda array: array[for_numpy(key)])

    def with_item(self, key, value):
        data, is_open, value = self.data.copy(), self.open.copy(), as_tensor(value).to(self.dtype)
        data[for_numpy(key)], is_open[for_numpy(key)] = value.data, value.open
        return Tensor(data, self.dtype, is_open)

    def __pow__(self, exponent):
        if isinstance(exponent, int):
            return functools.reduce(multiply, [self] * exponent, Tensor(np.ones(self.shape), self.dtype))
        return elementwise(np.power)(self, exponent)

    def __rpow__(self, base):
        return elementwise(np.power)(base, self)

    def __bool__(self):
        return bool(self.known())

    def __index__(self):
        return int(self.known())

    def __neg__(self):
        return Tensor(-self.data, self.dtype, self.open).with_exact(np.negative, self)

    def __invert__(self):
        return Tensor(~self.data, self.dtype, self.open)


def for_numpy(key):
    items = key if isinstance(key, tuple) else (key,)
    items = [list(map(int, item)) if isinstance(item, list) else item for item in items]
    return tuple(item.known() if isinstance(item, Tensor) else item for item in items)


def as_tensor(value):
    if isinstance(value, Tensor):
        return value
    return Tensor(value, {bool: BOOL, int: INT32, float: FLOAT32}[type(value)])


def unify(a, b):
    """Only the promotions that generated kernels use: a literal takes its partner's type, and integers widen."""
    if not isinstance(a, Tensor) and isinstance(b, Tensor):
        return unify(b, a)[::-1]
    a = as_tensor(a)
    if not isinstance(b, Tensor):
        b = as_tensor(b)
        if (b.dtype.is_float and not a.dtype.is_float) or b.to(a.dtype).data != b.data:
            raise TypeError(f"{b.data} does not fit {a.dtype}")
        return a, b.to(a.dtype)
    if a.dtype is not b.dtype and not (a.dtype.is_signed and b.dtype.is_signed):
        raise TypeError(f"{a.dtype} beside {b.dtype}")
    wider = a.dtype if a.dtype.bits > b.dtype.bits else b.dtype
    return tuple(x if x.dtype is wider else x.to(wider) for x in (a, b))


def elementwise(compute, result=None):
    def apply(a, b):
        a, b = unify(a, b)
        return Tensor(compute(a.data, b.data), result or a.dtype, a.open | b.open)

    return apply


def add(a, b):
    """A dot may start its sum from the other term, and matrix units do not round to the nearest."""
    total = elementwise(operator.add)(a, b)
    if total.dtype.is_float and any(getattr(term, "is_product", False) for term in (a, b)):
        total.open |= sum(np.abs(term.data) for term in unify(a, b)) > total.dtype.exact_up_to
    return total


def multiply(a, b):
    a, b = unify(a, b)
    exact = a.data * b.data
    rounded = Tensor(exact, a.dtype, a.open | b.open)
    if not a.dtype.is_float:
        return rounded
    return Tensor(exact, a.dtype, rounded.open | (rounded.data != exact) | (np.abs(exact) > 2.0**48))


def division(keeps_remainder):
    def apply(a, b):
        a, b = unify(a, b)
        is_open = a.open | b.open | (b.data == 0)
        if a.dtype.is_signed:
            is_open = is_open | ((a.data == np.iinfo(a.dtype.storage).min) & (b.data == -1))
        divisor = np.where(is_open, 1, b.data)
        rest = np.fmod(a.data, divisor)
        return Tensor(rest if keeps_remainder else (a.data - rest) // divisor, a.dtype, is_open)

    return apply


def shift(compute):
    def apply(a, b):
        a, b = unify(a, b)
        is_open = a.open | b.open | (b.data < 0) | (b.data >= a.dtype.bits)
        return Tensor(compute(a.data, np.where(is_open, 0, b.data)), a.dtype, is_open)

    return apply


def exact_in_addresses(apply, compute):
    return lambda a, b: apply(a, b).with_exact(compute, *unify(a, b))


def connective(compute):
    def apply(a, b):
        result = elementwise(compute)(a, b)
        return result.with_exact(compute, *unify(a, b)) if result.dtype is BOOL else result

    return apply


def ordering(compute):
    """Kernels write an address before its mask, so an index is known as one by the time it is compared."""

    def apply(a, b):
        result = elementwise(compute, BOOL)(a, b)
        sides = as_tensor(a), as_tensor(b)
        is_exact = any(x.is_index and x.exact is not None and not y.shape for x, y in (sides, sides[::-1]))
        return result.with_exact(compute, *sides) if is_exact else result

    return apply


def define_operators():
    arithmetic = {name: elementwise(getattr(operator, f"__{name}__")) for name in ("sub", "xor")}
    arithmetic |= {"and": connective(operator.and_), "or": connective(operator.or_)}
    arithmetic |= {"add": add, "mul": multiply, "floordiv": division(False), "mod": division(True)}
    arithmetic |= {"lshift": shift(np.left_shift), "rshift": shift(np.right_shift)}
    for name in ("add", "sub", "mul", "lshift"):
        arithmetic[name] = exact_in_addresses(arithmetic[name], getattr(operator, name))
    for name, apply in arithmetic.items():
        setattr(Tensor, f"__{name}__", apply)
        setattr(Tensor, f"__r{name}__", lambda a, b, apply=apply: apply(b, a))
    for name in ("eq", "ne"):
        setattr(Tensor, f"__{name}__", elementwise(getattr(operator, name), BOOL))
    for name in ("lt", "le", "gt", "ge"):
        setattr(Tensor, f"__{name}__", ordering(getattr(operator, name)))


define_operators()


def sum_is_open(terms, dtype, total):
    """Whether a float sum could depend on its order. `total` adds up an array the way the operation does."""
    if not dtype.is_float:
        return total(terms.open.astype(np.int64)) > 0
    mass = np.where(terms.open | (terms.data != np.rint(terms.data)), np.inf, np.abs(terms.data))
    return total(mass) > min(dtype.exact_up_to, 2.0**48)
