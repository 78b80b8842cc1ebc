"""`print` in a kernel, and f-strings that hold run-time values."""

from __future__ import annotations

import itertools
import re
import string
from collections.abc import Iterable
from typing import Any, NamedTuple

from .context import current, is_for_ascend
from .dtypes import float64, int64, uint64
from .values import List, is_run_time, tensor

_SPECIFICATION = re.compile(r"([<>]?)([-+ ]?)(#?)(0?)(\d{0,2})(\.\d{1,2})?([doxXeEfgG]?)")


class Field(NamedTuple):
    value: tensor
    specification: str


class Formatted(str):
    """An f-string with run-time values. `print` shows those, and anywhere else the text has their types."""

    pieces: tuple[str | Field, ...]

    def __new__(cls, pieces: Iterable[str | Field] = ()) -> Formatted:
        flat = tuple(inner for piece in pieces for inner in getattr(piece, "pieces", (piece,)))
        text = super().__new__(cls, "".join(piece if isinstance(piece, str) else str(piece.value) for piece in flat))
        text.pieces = flat
        return text

    def __add__(self, other: Any) -> Any:
        return Formatted((self, other)) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Formatted((other, self)) if isinstance(other, str) else NotImplemented


def concatenate(pieces: list[str]) -> str:
    return Formatted(pieces) if Formatted in map(type, pieces) else "".join(pieces)


def join(separator: str, texts: Iterable[str], /) -> str:
    """`str.join`."""
    return concatenate([piece for text in texts for piece in (separator, text)][1:])


def format_value(value: Any, specification: str = "") -> str:
    if type(value) is tensor:
        return Formatted([Field(value, specification)])
    if isinstance(value, tuple) and is_run_time(value) and not specification:
        opening, closing = ("[", "]") if type(value) is List else ("(", ")")
        return concatenate([opening, join(", ", map(format_value, value)), closing])
    return value if type(value) is Formatted and not specification else format(value, specification)


def format_string(template: str, /, *args: Any, **kwargs: Any) -> str:
    """`str.format`."""
    if not is_run_time((*args, *kwargs.values())):
        return template.format(*args, **kwargs)
    formatter, pieces, numbers = string.Formatter(), [], itertools.count()
    for text, name, specification, conversion in formatter.parse(template):
        pieces.append(text)
        if name is not None:
            value, _ = formatter.get_field(f"{next(numbers)}{name}" if name[:1] in ".[" else name, args, kwargs)
            value = value if is_run_time(value) else formatter.convert_field(value, conversion)
            pieces.append(format_value(value, specification or ""))
    return concatenate(pieces)


def _conversion(field: Field) -> tuple[str, tensor]:
    """printf's spelling of a field, and the value in the type that it takes."""
    element, found = field.value.dtype, _SPECIFICATION.fullmatch(field.specification)
    if not found or (found[7] in tuple("doxX") and element.is_floating()):
        raise ValueError(f"a run-time {element} cannot be printed with the format '{field.specification}'")
    align, sign, alternate, zeros, width, precision, kind = found.groups("")
    if element.is_ptr() and not kind:
        alternate, kind = "#", "x"
    if element.is_floating() and not kind:
        precision, kind = precision or (".16" if element == float64 else ".7"), "g"
    wide = float64 if kind in tuple("eEfgG") else uint64 if element == uint64 or element.is_ptr() else int64
    if wide != float64:
        kind = "ll" + (kind if kind not in ("", "d") else "u" if wide == uint64 else "d")
    flags = "-" * (align == "<") + sign.strip("-") + alternate + zeros
    return f"%{flags}{width}{precision}{kind}", field.value._builder.cast(field.value, wide._layout)


def _print_formatted(text: Formatted) -> None:
    values = [piece.value for piece in text.pieces if isinstance(piece, Field)]
    if is_for_ascend():  # whose compiler takes only a prefix
        return current().builder.print("".join(p if isinstance(p, str) else "{}" for p in text.pieces), values, False)
    spelt = [
        (piece.replace("%", "%%"), None) if isinstance(piece, str) else _conversion(piece) for piece in text.pieces
    ]
    operands = [value for _, value in spelt if value is not None]
    return current().builder.print_formatted("".join(piece for piece, _ in spelt), operands)


def device_print(prefix: Any, *args: Any, hex: bool = False) -> None:
    """Print `prefix` and each element of `args`, from the running kernel. An f-string shows its run-time values."""
    if not isinstance(prefix, str):
        prefix, args = "", (prefix, *args)
    if type(prefix) is not Formatted and all(isinstance(each, tensor | int | float) for each in args):
        return current().builder.print(prefix, args, hex)
    if hex:
        raise ValueError("`hex` takes only a plain prefix and numbers; in an f-string, say {value:#x}")
    return python_print(*([prefix] if prefix else []), *args, sep=" ")


def python_print(*args: Any, sep: str | None = None, flush: bool = True, hex: bool = False) -> None:
    """A prefix and then values print in Triton's form, and anything else as in Python."""
    if sep is None and args:
        return device_print(*args, hex=hex)
    text = join(sep or "", map(format_value, args))
    return _print_formatted(text) if type(text) is Formatted else current().builder.print(text, (), False)


python_print.__qualname__ = "print"  # in the complaint about a keyword
