"""Run-time branches, and the flags through which `break`, `continue` and `return` leave structured regions.

A jump only clears flags in the current `Path`. When a branch ends with a flag known to be clear, the statements
after the `if` are built inside the other branch, so `if c: return` costs nothing. Only when a flag is a run-time
value do those statements go under an `if` that tests it.
"""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .assignments import Assigner
from .expressions import bound_flag
from .logic import decide
from .structure import ANYTHING, Join, Mismatch, Undefined, end_if
from .values import tensor

Flag = bool | tensor
_ABSENT = object()


@dataclass
class Path:
    """How control stands at a point of the function. Each flag implies the next."""

    live: Flag = True  # no jump has been taken
    looping: Flag = True  # no `break` from the innermost loop, and no `return`
    running: Flag = True  # no `return`
    result: Any = ANYTHING


class Brancher(Assigner):
    path: Path

    def branch(
        self,
        condition: tensor,
        taken: Callable[[], None],
        otherwise: Callable[[], None],
        rest: Callable[[], None] | None = None,
    ) -> bool:
        """Build an `if`. If one side always jumps, `rest` is built at the end of the other, and this returns true."""
        names, path = self.names, self.path
        self.builder.begin_if(condition)
        sides = []
        for is_taken, build in ((True, taken), (False, otherwise)):
            self.builder.enter_branch(is_taken)
            self.names, self.path = dict(names), Path(**vars(path))
            build()
            sides.append((self.names, self.path))
        going_on = [index for index, (_, path) in enumerate(sides) if path.live is not False]
        absorbs = rest is not None and len(going_on) == 1
        if rest is not None and absorbs:
            self.builder.enter_branch(going_on[0] == 0)
            self.names, self.path = sides[going_on[0]]
            rest()
            sides[going_on[0]] = self.names, self.path
        try:
            self._merge(*sides[0], *sides[1])
        except Mismatch as mismatch:
            raise self.error(self.function.definition, f"Return type mismatch: {mismatch}") from None
        return absorbs

    def choose(self, node: ast.IfExp, condition: tensor) -> Any:
        """The value of a conditional expression, whose sides may assign too."""
        names, path, sides = self.names, self.path, []
        self.builder.begin_if(condition)
        for is_taken, side in ((True, node.body), (False, node.orelse)):
            self.builder.enter_branch(is_taken)
            self.names = dict(names)
            with self.frozen() if self._lambda_depth else contextlib.nullcontext():
                value = self.evaluate(side)
            sides.append((self.names, Path(result=value)))
        self.locate(node)
        try:
            self._merge(*sides[0], *sides[1])
        except Mismatch as mismatch:
            raise TypeError(f"Ternary expression with dynamic condition has inconsistent types {mismatch}") from None
        value, self.path = self.path.result, path
        return value

    def when(
        self, flag: Flag, build: Callable[[], None], cleared: Path, skip: Callable[[], None] | None = None
    ) -> None:
        """Build something that runs only if `flag`. Where it does not, control stands as `cleared`."""

        def taken() -> None:
            self.path = Path()
            build()

        def otherwise() -> None:
            self.path = cleared
            if skip:
                skip()

        condition = decide(flag)
        if isinstance(condition, tensor):
            self.branch(condition, taken, otherwise)
        else:
            (taken if condition else otherwise)()

    def _keep_one_sided(self, names: dict[str, Any], path: Path, other_names: dict[str, Any], other_path: Path) -> None:
        """A name that only `names` has passes the `if`, with any value on the other side, if it is a kept name or if
        that side has jumped past its assignment."""
        is_skipped = path.live is not False and other_path.live is False and other_path.running is not False
        for name in [name for name in names if name not in other_names and name.isidentifier()]:
            if not is_skipped and not self.is_kept(name):
                continue
            if path.running is False:  # no path that goes on has bound it
                del names[name]
                names.pop(bound_flag(name), None)
                continue
            other_names[name] = ANYTHING
            self.partly_bound.add(name)
            if self.compilation.debug:
                self.perhaps_unbound.add(name)
                names.setdefault(bound_flag(name), True)
                other_names[bound_flag(name)] = False

    def _merge(self, names: dict[str, Any], path: Path, other_names: dict[str, Any], other_path: Path) -> None:
        self._keep_one_sided(names, path, other_names, other_path)
        self._keep_one_sided(other_names, other_path, names, path)
        taken, otherwise = list(vars(path).values()), list(vars(other_path).values())
        join = Join(converts=True)
        templates = [join.unify(*pair) for pair in zip(taken, otherwise, strict=True)]
        merged = {**names, **other_names}
        differing = [name for name in merged if names.get(name, _ABSENT) is not other_names.get(name, _ABSENT)]
        if path.running is False and other_path.running is False:
            # After a return, only a lambda can still read a variable.
            lost = Undefined("a variable that differs between two returns is read by a lambda that was returned")
            merged.update(dict.fromkeys(differing, lost))
            differing = []
        # What a side that has returned leaves in a variable does not matter, so it must not change its type.
        join.converts = self.compilation.is_thorough and path.running is not False and other_path.running is not False
        changed = []
        for name in differing:
            first, second = names.get(name, _ABSENT), other_names.get(name, _ABSENT)
            first, second, template = _unify_variable(join, name, first, path, second, other_path)
            if isinstance(template, Undefined):
                merged[name] = template
            else:
                del merged[name]
                changed.append(name)
                templates.append(template)
                taken.append(first)
                otherwise.append(second)
        live, looping, running, result, *values = end_if(templates, taken, otherwise)
        merged.update(zip(changed, values, strict=True))
        self.names, self.path = merged, Path(live, looping, running, result)


def _unify_variable(
    join: Join, name: str, first: Any, path: Path, second: Any, other_path: Path
) -> tuple[Any, Any, Any]:
    """What each side yields for a variable, and its template."""
    for value, own, other, other_value in ((first, path, other_path, second), (second, other_path, path, first)):
        if own.running is False:
            continue
        # A side that jumps never reaches the statements that could read a new name.
        if value is _ABSENT and (own.live is not False or other.live is False):
            sample = other_value.sample if isinstance(other_value, Undefined) else other_value
            return (
                first,
                second,
                Undefined(f"'{name}' is not defined on every path: only one branch assigns it", sample),
            )
        if isinstance(value, Undefined):
            return first, second, value
    first, second = (ANYTHING if value is _ABSENT else value for value in (first, second))
    try:
        return first, second, join.unify(first, second)
    except Mismatch as mismatch:
        if path.running is False:
            return ANYTHING, second, join.unify(ANYTHING, second)
        if other_path.running is False:
            return first, ANYTHING, join.unify(first, ANYTHING)
        sides_differ = f"between then block ({mismatch.first}) and else block ({mismatch.second})"
        return first, second, Undefined(f"Mismatched type for {name} {sides_differ}{mismatch.why}")
