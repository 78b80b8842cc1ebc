"""What a kernel's names can hold: tensors, compile-time values, and structures of both."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tilewright._core import Value

from .dtypes import dtype, int1, type_of_layout
from .methods import TileMethods


class constexpr:
    """A compile-time value. As an annotation it marks a parameter or a variable as one.

    Kernels never see this wrapper: the walker takes the value out. Its operators are for host code.
    """

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    def __class_getitem__(cls, item: Any) -> type:
        return cls

    @property
    def type(self) -> constexpr_type:
        return constexpr_type(self.value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __eq__(self, other: object) -> Any:
        return self.value == (other.value if isinstance(other, constexpr) else other)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __getitem__(self, index: Any) -> Any:
        return self.value[unwrap(index)]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def _forward_operators() -> None:
    def forward(apply: Callable[..., Any], order: int = 1) -> Callable[..., constexpr]:
        return lambda *operands: constexpr(apply(*map(unwrap, operands[::order])))

    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
        setattr(constexpr, f"__{name}__", forward(getattr(operator, f"__{name}__")))
        setattr(constexpr, f"__r{name}__", forward(getattr(operator, f"__{name}__"), -1))
    for name in ("lt", "le", "gt", "ge", "neg", "pos", "invert"):
        setattr(constexpr, f"__{name}__", forward(getattr(operator, name)))


_forward_operators()


class constexpr_type:
    """The `type` of a compile-time value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, constexpr_type) and self.value == other.value

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"constexpr_type[{self.value}]"


class tuple_type:
    """The `type` of a tuple."""

    def __init__(self, types: Iterable[Any], fields: Sequence[str] | None = None) -> None:
        self.types = list(types)
        self.fields = fields

    def __iter__(self) -> Iterator[Any]:
        return iter(self.types)

    def __getitem__(self, index: int) -> Any:
        return self.types[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple_type) and (self.types, self.fields) == (other.types, other.fields)

    def __repr__(self) -> str:
        return f"[{', '.join(map(str, self.types))}]"


class Composite:
    """A value made of other values, which loops and branches carry part by part."""

    # The positions of the parts that a loop is likely to change, or None for all. Only a guess, which saves a walk.
    _moving_parts: tuple[int, ...] | None = None

    def _parts(self) -> tuple[Any, ...]:
        raise NotImplementedError

    def _from_parts(self, parts: Sequence[Any]) -> Composite:
        raise NotImplementedError


class Identity:
    """Which list a `List` is a version of. One that a `join` of paths has made is either of its `sides`."""

    def __init__(self, join: object = None, *sides: Identity) -> None:
        self.join, self.sides = join, sides
        self._origins: frozenset[object] = frozenset((object(),)).union(*(side._origins for side in sides))

    def may_be(self, other: Identity) -> bool:
        if self.join is not None and self.join is other.join:
            return any(map(Identity.may_be, self.sides, other.sides))
        return not self._origins.isdisjoint(other._origins)


class List(tuple[Any, ...]):
    """What a list holds at one point of a kernel. It is a tuple, so that nothing but the walker can change it."""

    identity: Identity

    def __new__(cls, items: Iterable[Any] = (), identity: Identity | None = None) -> List:
        version = super().__new__(cls, items)
        version.identity = identity or Identity()
        return version

    def __add__(self, other: Any) -> List:
        return List(tuple(self) + other)

    def __mul__(self, count: Any) -> List:
        return List(tuple(self) * count)

    __rmul__ = __mul__

    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return List(item) if isinstance(index, slice) else item

    def copy(self) -> List:
        return List(self)

    __copy__ = copy


def _operator(name: str) -> Callable[..., tensor]:
    return lambda self, *others: self._builder.elementwise(name, self, *others)


def _reflected(name: str) -> Callable[[tensor, Any], tensor]:
    return lambda self, other: self._builder.elementwise(name, other, self)


class tensor(Value, TileMethods):
    """A run-time scalar or tile. Most functions of the language are also its methods."""

    _is_const = False  # a pointer that came from a `const` parameter
    _ignores_hints = False  # as in Triton, of a loop's index and of what a call passes or returns
    _literal: Any = None  # the number that was assigned to a name, which may still take another type where paths meet
    _has_adapted = False  # and whether it has

    @functools.cached_property
    def type(self) -> Any:
        """Its whole type: for a tile, a `block_type` with the shape."""
        return type_of_layout(self._layout, self._is_const)

    @property
    def dtype(self) -> Any:
        """The type of one element."""
        return self.type.scalar

    @property
    def shape(self) -> tuple[int, ...]:
        """The extents of its axes, as compile-time constants. A scalar has none."""
        return self.type.shape

    @property
    def numel(self) -> int:
        """How many elements it has."""
        return math.prod(self.shape)

    @property
    def T(self) -> tensor:
        """The transpose of a tile of two axes."""
        if len(self.shape) != 2:
            raise ValueError(f".T needs a tile of two axes, but this one has shape {list(self.shape)}")
        return self._builder.transpose(self, (1, 0))

    def _derived_from(self, *sources: Any) -> tensor:
        """This new value, as read-only as the pointers that it was computed from."""
        for source in sources:
            if type(source) is tensor and source._is_const:
                self._is_const = True
        return self

    def __add__(self, other: Any) -> tensor:
        return self._builder.elementwise("add", self, other)._derived_from(self, other)

    def __radd__(self, other: Any) -> tensor:
        return self._builder.elementwise("add", other, self)._derived_from(self)

    def __sub__(self, other: Any) -> tensor:
        return self._builder.elementwise("sub", self, other)._derived_from(self)

    __rsub__ = _reflected("sub")
    __mul__, __rmul__ = _operator("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _operator("truediv"), _reflected("truediv")
    __floordiv__, __rfloordiv__ = _operator("intdiv"), _reflected("intdiv")
    __mod__, __rmod__ = _operator("rem"), _reflected("rem")
    __and__, __rand__ = _operator("and"), _reflected("and")
    __or__, __ror__ = _operator("or"), _reflected("or")
    __xor__, __rxor__ = _operator("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _operator("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _operator("shr"), _reflected("shr")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __neg__, __invert__, __abs__ = _operator("neg"), _operator("not"), _operator("abs")
    __hash__ = object.__hash__

    def __eq__(self, other: Any) -> Any:
        return other is not None and self._builder.elementwise("eq", self, other)

    def __ne__(self, other: Any) -> Any:
        return other is None or self._builder.elementwise("ne", self, other)

    def __pos__(self) -> tensor:
        return self

    def _as_mask(self) -> tensor:
        return self if self.dtype.is_bool() else self._builder.cast(self, int1._layout)

    def _mask_of(self, other: Any) -> tensor:
        return (other if type(other) is tensor else self._builder.typed(unwrap(other)))._as_mask()

    def logical_and(self, other: Any) -> tensor:
        """The mask of the elements where both are not zero."""
        return self._as_mask() & self._mask_of(other)

    def logical_or(self, other: Any) -> tensor:
        """The mask of the elements where either is not zero."""
        return self._as_mask() | self._mask_of(other)

    def _known(self) -> Any:
        number = self._folded
        if number is None:
            raise TypeError(
                f"a compile-time constant is needed here, but this {self.type} is known only at run time; "
                "annotate the parameter or variable with tl.constexpr"
            )
        return number

    def __index__(self) -> int:
        return int(operator.index(self._known()))

    def __bool__(self) -> bool:
        return bool(self._known())

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("a tensor cannot be iterated over; reduce it, or loop over range(len(x)) and index it")

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"a tensor has no attribute '{name}'")

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


_PLAIN = frozenset((tensor, int, float, bool, str, type(None), dtype))


def unwrap(value: Any) -> Any:
    """A value from host code in the form that kernels work with: no `constexpr`, `list` or NumPy scalar."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, constexpr):
        return unwrap(value.value)
    if isinstance(value, tuple | list):
        is_plain = type(value) is not list and _PLAIN.issuperset(map(type, value))
        return value if is_plain and type(value) in (tuple, List) else like(value, [unwrap(item) for item in value])
    if type(value).__module__ == "numpy" and (isinstance(value, numbers.Real) or getattr(value, "shape", 0) == ()):
        return value.item()
    return value


def like(model: Any, items: Sequence[Any]) -> Any:
    """A structure of the same kind as `model`, holding `items`."""
    if isinstance(model, Composite):
        return model._from_parts(items)
    if isinstance(model, List | list):
        return List(items, getattr(model, "identity", None))
    return model._make(items) if hasattr(model, "_fields") else tuple(items)


def parts_of(value: Any) -> tuple[Any, ...] | None:
    if isinstance(value, tuple):
        return value
    return value._parts() if isinstance(value, Composite) else None


def type_of(value: Any) -> Any:
    if not is_run_time(value):
        return constexpr_type(value)
    if isinstance(value, tuple):
        return tuple_type(map(type_of, value), getattr(value, "_fields", None))
    return getattr(value, "type", type(value).__name__)


def is_run_time(value: Any) -> bool:
    return any(map(is_run_time, value)) if isinstance(value, tuple) else isinstance(value, tensor | Composite)
