"""Bind names, assign to the items of tiles and lists, and call the methods that change a list."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from . import lists
from .context import Compilation
from .conversions import to_run_time
from .expressions import Evaluator, bound_flag, subscript
from .iterators import unrolled
from .python_builtins import length
from .source import KernelSource
from .values import List, tensor, unwrap


class Place(NamedTuple):
    """A target, which is `root[indices[0]][indices[1]]...`."""

    read: Callable[[], Any]
    write: Callable[[Any], None]
    root: Any
    indices: tuple[Any, ...]


def _unpacked(value: Any) -> list[Any]:
    return [value[row] for row in unrolled(range(length(value)))] if isinstance(value, tensor) else list(value)


class Assigner(Evaluator):
    def __init__(self, compilation: Compilation, function: KernelSource) -> None:
        super().__init__(compilation, function)
        self.declared_constants: set[str] = set()  # by a bare `name: constexpr`
        self.list_holders: dict[str, None] = {}  # the names whose lists have been changed, in order

    # ---- Names ----

    def assign(self, target: ast.expr, value: Any) -> None:
        """Bind as `=` does: numbers become run-time values, unless their name has been declared `constexpr`."""
        self.bind(target, value, lambda name, item: item if name in self.declared_constants else to_run_time(item))

    def bind(self, target: ast.expr, value: Any, convert: Callable[[str, Any], Any] | None = None) -> None:
        if isinstance(target, ast.Name):
            self.set_name(target.id, convert(target.id, value) if convert else value)
        elif isinstance(target, ast.Tuple | ast.List):
            items, targets = _unpacked(value), target.elts
            star = next((at for at, item in enumerate(targets) if isinstance(item, ast.Starred)), None)
            if star is not None and len(items) >= len(targets) - 1:
                end = len(items) - (len(targets) - star - 1)
                items[star:end] = [List(items[star:end])]
            if len(items) != len(targets):
                raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} names")
            for inner, item in zip(targets, items, strict=True):
                self.bind(inner.value if isinstance(inner, ast.Starred) else inner, item, convert)
        elif isinstance(target, ast.Subscript):
            self._item(target).write(value)
        else:
            raise self.unsupported(target, "assignment to an attribute; see tl.aggregate_replace")

    def set_name(self, name: str, value: Any) -> None:
        if self._scopes:
            self._scopes[-1][name] = value
            return
        self.names[name] = value
        if name in self.perhaps_unbound:
            self.names[bound_flag(name)] = True

    def assign_in_expression(self, target: ast.Name, value: Any) -> Any:
        # As in Python, `:=` passes over comprehensions, to the function or the lambda around them.
        with self._inside(self._scopes[: self._lambda_depth]):
            if self._scopes and self._is_frozen:
                raise self.unsupported(target, "`:=` in a side of a lambda's run-time conditional expression")
            self.assign(target, value)
            return (self._scopes[-1] if self._scopes else self.names)[target.id]

    # ---- Items ----

    def place(self, target: ast.expr) -> Place:
        """Each index in the target is evaluated once."""
        if isinstance(target, ast.Subscript):
            return self._item(target)
        held = self.evaluate(target)
        return Place(lambda: held, lambda value: self.assign(target, value), held, ())

    def _item(self, target: ast.Subscript) -> Place:
        outer = self.place(target.value)
        whole, index = outer.read(), self.evaluate(target.slice)
        if not isinstance(whole, tensor | tuple):
            raise self.unsupported(target, "assignment to an item of anything but a tile, a list or a tuple")
        if type(whole) is not List and not isinstance(target.value, ast.Name | ast.Subscript | ast.Attribute):
            raise self.unsupported(target, "assignment to an item of a value that no variable holds")

        def read() -> Any:
            self.locate(target)
            return whole._item_to_update(index) if isinstance(whole, tensor) else subscript(whole, index)

        def write(value: Any) -> None:
            self.locate(target)
            if isinstance(whole, tensor):
                return outer.write(whole._with_item(index, value))
            choices, item = list(lists.choices(outer.root, outer.indices)), to_run_time(value)
            if not any(type(chosen) is List for _, chosen in choices):
                return outer.write(lists.with_item(whole, index, item))
            for condition, chosen in choices:
                items = self._latest(chosen)
                self.change_list(lists.changed_if(condition, lists.with_item(items, index, item), items))
            return None

        return Place(read, write, outer.root, (*outer.indices, index))

    # ---- Lists ----

    def list_method(self, items: List, name: str) -> Callable[..., Any]:
        def method(*arguments: Any) -> Any:
            changed = list(latest := self._latest(items))
            result = getattr(changed, name)(*map(to_run_time, map(unwrap, arguments)))
            self.change_list(List(changed, latest.identity))
            return result

        return method

    def _latest(self, items: List) -> List:
        """Expressions that were evaluated since `items` was read may have changed it."""
        held = [value for variables in (self.names, *self._scopes) for value in variables.values()]
        outermost = [value for value in held if type(value) is List]
        for candidates in (outermost, lists.lists_in(held)):
            for candidate in candidates:
                if type(items) is List and candidate.identity is items.identity:
                    return candidate
        raise TypeError(
            "only a list that a variable of this function holds can be changed; "
            "if a run-time index chooses the list, assign to its items, as in `rows[i][j] = x`"
        )

    def change_list(self, version: List) -> None:
        if self._lambda_depth or self._is_frozen:
            raise NotImplementedError("a list cannot be changed in a lambda, or by a call in the test of a `while`")
        self.compilation.list_changes += 1
        self.list_holders.update(dict.fromkeys(lists.publish(version, self.names)))
        for scope in self._scopes:
            lists.publish(version, scope)

    def take_back(self, function: KernelSource, version: Any) -> None:
        """Learn what a function has done to a list that it was given."""
        if type(version) is not List:
            raise TypeError(
                f"{function.__name__}() changes a list that it is given, and how depends on the path taken; "
                "return the new list instead"
            )
        self.change_list(version)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """For expressions whose changes to variables could not be carried out of their region."""
        was_frozen, self._is_frozen = self._is_frozen, True
        try:
            yield
        finally:
            self._is_frozen = was_frozen
