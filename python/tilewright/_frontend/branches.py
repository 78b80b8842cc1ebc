"""Run-time branches, and the flags through which `break`, `continue` and `return` leave structured regions.

A jump only clears flags in the current `Path`. When a branch ends with a flag known to be clear, the statements
after the `if` are built inside the other branch, so `if c: return` costs nothing. Only when a flag is a run-time
value do those statements go under an `if` that tests it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .expressions import Evaluator, decide
from .structure import ANYTHING, Mismatch, Undefined, end_if, unify
from .values import tensor

Flag = bool | tensor


@dataclass
class Path:
    """How control stands at a point of the function. Each flag implies the next."""

    live: Flag = True  # no jump has been taken
    looping: Flag = True  # no `break` from the innermost loop, and no `return`
    running: Flag = True  # no `return`
    result: Any = ANYTHING


class Brancher(Evaluator):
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
        self._merge(*sides[0], *sides[1])
        return absorbs

    def when(self, flag: Flag, build: Callable[[], None], cleared: Path) -> None:
        """Build something that runs only if `flag`. Where it does not, control stands as `cleared`."""

        def taken() -> None:
            self.path = Path()
            build()

        def otherwise() -> None:
            self.path = cleared

        condition = decide(flag)
        if isinstance(condition, tensor):
            self.branch(condition, taken, otherwise)
        else:
            (taken if condition else otherwise)()

    def _merge(self, names: dict[str, Any], path: Path, other_names: dict[str, Any], other_path: Path) -> None:
        taken, otherwise = list(vars(path).values()), list(vars(other_path).values())
        try:
            templates = [unify(*pair) for pair in zip(taken, otherwise, strict=True)]
        except Mismatch as mismatch:
            raise self.error(self.function.definition, f"Return type mismatch: {mismatch}") from None
        changed = []
        returned = path.running is False and other_path.running is False
        # After a return, only a lambda can still read a variable.
        lost = Undefined("a variable that differs between two returns is read by a lambda that was returned")
        merged = {}
        for name in {**names, **other_names} if returned else ():
            merged[name] = names[name] if names.get(name, lost) is other_names.get(name) else lost
        for name in () if returned else {**names, **other_names}:
            first, second = names.get(name, ANYTHING), other_names.get(name, ANYTHING)
            if first is second:
                merged[name] = first
                continue
            first, second, template = _unify_variable(name, first, path, second, other_path)
            if isinstance(template, Undefined):
                merged[name] = template
            else:
                changed.append(name)
                templates.append(template)
                taken.append(first)
                otherwise.append(second)
        live, looping, running, result, *values = end_if(templates, taken, otherwise)
        merged.update(zip(changed, values, strict=True))
        self.names, self.path = merged, Path(live, looping, running, result)


def _unify_variable(name: str, first: Any, path: Path, second: Any, other_path: Path) -> tuple[Any, Any, Any]:
    """What each side yields for a variable, and its template."""
    sides = ((first, path, other_path), (second, other_path, path))
    for value, own, other in sides:
        if own.running is False:
            continue
        # A side that jumps never reaches the statements that could read a new name.
        if value is ANYTHING and (own.live is not False or other.live is False):
            return first, second, Undefined(f"'{name}' is not defined on every path: only one branch assigns it")
        if isinstance(value, Undefined):
            return first, second, value
    try:
        return first, second, unify(first, second)
    except Mismatch as mismatch:
        if path.running is False:
            return ANYTHING, second, unify(ANYTHING, second)
        if other_path.running is False:
            return first, ANYTHING, unify(first, ANYTHING)
        sides_differ = f"between then block ({mismatch.first}) and else block ({mismatch.second})"
        return first, second, Undefined(f"Mismatched type for {name} {sides_differ}")
