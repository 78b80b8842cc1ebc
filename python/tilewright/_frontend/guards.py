"""The outer variables that a compilation has read, so that a launch can tell when one has been rebound."""

from __future__ import annotations

import dis
import functools
import types
from typing import Any

from .constants import is_same_constant

Home = dict[str, Any] | types.CellType  # a module's variables, or the cell of one in a closure
MISSING: Any = object()


def read_variable(home: Home, name: str) -> Any:
    if isinstance(home, dict):
        return home.get(name, MISSING)
    try:
        return home.cell_contents
    except ValueError:
        return MISSING


def cells_of(function: Any) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _is_ours(variables: dict[str, Any]) -> bool:
    """Our own modules do not change, and each guard costs every launch a look-up."""
    return str(variables.get("__name__")).partition(".")[0] in ("tilewright", "triton")


@functools.lru_cache(maxsize=1024)
def _outer_names(code: types.CodeType) -> frozenset[str]:
    """The outer variables that plain Python reads, less those that it assigns, such as a count of its calls."""
    used = [(each.opname, each.argval) for each in dis.get_instructions(code)]
    names = {name for kind, name in used if kind == "LOAD_GLOBAL"} | set(code.co_freevars)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            names |= _outer_names(inner) - set(inner.co_freevars)
    return frozenset(names - {name for kind, name in used if kind in ("STORE_GLOBAL", "STORE_DEREF")})


class Guards:
    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], tuple[Home, str, Any]] = {}

    def watch(self, home: Home, name: str) -> bool:
        """Note what a variable holds. Returns whether it is newly watched."""
        if (id(home), name) in self._seen or (isinstance(home, dict) and _is_ours(home)):
            return False
        value = read_variable(home, name)
        if value is not MISSING:
            self._seen[id(home), name] = home, name, value
        return value is not MISSING

    def watch_function(self, function: Any) -> None:
        """Watch what a plain Python function reads, and so on through the functions of its module that it names."""
        if not isinstance(function, types.FunctionType) or _is_ours(function.__globals__):
            return
        cells = cells_of(function)
        for name in _outer_names(function.__code__):
            home = cells.get(name, function.__globals__)
            value = read_variable(home, name)
            is_neighbour = isinstance(value, types.FunctionType) and value.__globals__ is function.__globals__
            if self.watch(home, name) and is_neighbour:
                self.watch_function(value)

    def first_change(self) -> tuple[str, Any, Any] | None:
        """The name, old value and new value of a variable that no longer holds the same constant."""
        for home, name, old in list(self._seen.values()):
            new = read_variable(home, name)
            if new is not MISSING and not is_same_constant(old, new):
                return name, old, new
        return None

    def current(self) -> tuple[tuple[Home, str, Any], ...]:
        """Each variable with the object that it holds now, which the extension compares by identity."""
        return tuple((home, name, read_variable(home, name)) for home, name, _ in list(self._seen.values()))
