"""What a kernel's names can hold: tensors, compile-time values, and structures of both."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tilewright._core import Value

from .dtypes import dtype, int1, type_of_layout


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


def _operator(name: str) -> Callable[..., tensor]:
    return lambda self, *others: self._builder.elementwise(name, self, *others)


def _reflected(name: str) -> Callable[[tensor, Any], tensor]:
    return lambda self, other: self._builder.elementwise(name, other, self)


class tensor(Value):
    """A run-time scalar or tile. Most functions of the language are also its methods."""

    _is_const = False  # a pointer that came from a `const` parameter
    _ignores_hints = False  # as in Triton, of a loop's index and of what a call passes or returns

    @functools.cached_property
    def type(self) -> Any:
        return type_of_layout(self._layout, self._is_const)

    @property
    def dtype(self) -> Any:
        return self.type.scalar

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> tensor:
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

    def __pow__(self, exponent: Any) -> tensor:
        if type(exponent) is not int or exponent < 1:
            raise TypeError("`**` on a run-time value needs a constant positive integer exponent; see libdevice.pow")
        if exponent == 1:
            return self
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def _as_mask(self) -> tensor:
        return self if self.dtype.is_bool() else self._builder.cast(self, int1._layout)

    def _mask_of(self, other: Any) -> tensor:
        return (other if type(other) is tensor else self._builder.typed(unwrap(other)))._as_mask()

    def logical_and(self, other: Any) -> tensor:
        return self._as_mask() & self._mask_of(other)

    def logical_or(self, other: Any) -> tensor:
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
        raise TypeError("a tensor cannot be unpacked or iterated over")

    def __getitem__(self, index: Any) -> tensor:
        """Index as NumPy does, with None, `...`, constant slices and constant integers."""
        items = list(index) if isinstance(index, tuple) else [index]
        extents = self.shape
        spare = len(extents) - sum(item is not None and item is not Ellipsis for item in items)
        at = next((at for at, item in enumerate(items) if item is Ellipsis), len(items))
        items[at : at + 1] = [slice(None)] * spare
        picks: list[range] = []
        shape = []
        for item in items:
            if item is None:
                shape.append(1)
            elif len(picks) == len(extents):
                # Triton lets a bare colon name an axis that is not there.
                if item != slice(None):
                    raise IndexError(
                        f"unsupported tensor index: too many indices for a tensor of shape {list(extents)}"
                    )
            elif isinstance(item, slice):
                picks.append(range(extents[len(picks)])[item])
                shape.append(len(picks[-1]))
            elif isinstance(item, int) or (isinstance(item, tensor) and item._folded is not None):
                extent, position = extents[len(picks)], operator.index(item)
                if not -extent <= position < extent:
                    raise IndexError(f"index {position} is out of range for an axis of {extent} elements")
                picks.append(range(position % extent, position % extent + 1))
            else:
                raise TypeError(f"unsupported tensor index: {item}; use tl.gather for run-time indices")
        if 0 in shape:
            raise IndexError("this slice is empty, and a tile cannot be")
        result = self
        if any(pick != range(extent) for pick, extent in zip(picks, extents, strict=True)):
            starts, steps = [pick.start for pick in picks], [pick.step for pick in picks]
            result = self._builder.slice(self, starts, [len(pick) for pick in picks], steps)
        return self._builder.reshape(result, shape)._derived_from(self)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a tensor has no attribute '{name}'")

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


_PLAIN = frozenset((tensor, int, float, bool, str, type(None), dtype))


def unwrap(value: Any) -> Any:
    """A value from host code in the form that kernels work with: no `constexpr`, no list, no NumPy scalar."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, constexpr):
        return unwrap(value.value)
    if isinstance(value, tuple | list):
        return like(value, [unwrap(item) for item in value])
    if type(value).__module__ == "numpy" and (isinstance(value, numbers.Real) or getattr(value, "shape", 0) == ()):
        return value.item()
    return value


def like(model: Any, items: Sequence[Any]) -> Any:
    """A structure of the same kind as `model`, holding `items`."""
    if isinstance(model, Composite):
        return model._from_parts(items)
    return model._make(items) if hasattr(model, "_fields") else tuple(items)


def type_of(value: Any) -> Any:
    if not is_run_time(value):
        return constexpr_type(value)
    if isinstance(value, tuple):
        return tuple_type(map(type_of, value), getattr(value, "_fields", None))
    return getattr(value, "type", type(value).__name__)


def is_run_time(value: Any) -> bool:
    return any(map(is_run_time, value)) if isinstance(value, tuple) else isinstance(value, tensor | Composite)
