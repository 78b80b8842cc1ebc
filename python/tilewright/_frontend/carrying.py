"""What a run-time loop carries from one trip to the next, which is learnt by walking its body.

The first walk is on the guess that the loop carries the tensors that it assigns, and keeps their types. That is nearly
always so. When it is not, the loop is dropped and walked again. The loops inside it would then learn everything anew,
and the walks would multiply with the depth, so the compilation remembers what each has learnt.
"""

from __future__ import annotations

import ast
import collections
import functools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from .context import current
from .dtypes import int1
from .expressions import bound_flag
from .structure import (
    ANYTHING,
    Join,
    Mismatch,
    Slot,
    Undefined,
    fill,
    guess_for,
    outline,
    parts_for,
    realise,
    refit,
    slot_types,
    slots_for,
)
from .values import tensor

Loop = ast.For | ast.While


class Usage:
    """The names in a loop's text."""

    def __init__(self, loop: Loop) -> None:
        self._parts = [loop.test, *loop.body] if isinstance(loop, ast.While) else loop.body
        self.assigned: dict[str, None] = {}
        for node in (node for part in self._parts for node in ast.walk(part)):
            if isinstance(node, ast.Name | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                while isinstance(node, ast.Subscript):
                    node = node.value
                if isinstance(node, ast.Name):
                    self.assigned[node.id] = None
        if isinstance(loop, ast.For) and isinstance(loop.target, ast.Name):
            self.assigned[loop.target.id] = None

    @staticmethod
    def of(loop: Loop) -> Usage:
        """It is kept on the node, since the body may be walked many times."""
        if "usage" not in vars(loop):
            vars(loop)["usage"] = Usage(loop)
        return vars(loop)["usage"]

    @functools.cached_property
    def mentions(self) -> collections.Counter[str]:
        return count_mentions(self._parts)


def count_mentions(parts: Iterable[ast.AST]) -> collections.Counter[str]:
    """How often each name may be read."""
    nodes = (node for part in parts for node in ast.walk(part))
    targets = (node.target if isinstance(node, ast.AugAssign) else node for node in nodes if _reads(node))
    return collections.Counter(node.id for node in targets if isinstance(node, ast.Name))


def _reads(node: ast.AST) -> bool:
    return isinstance(node, ast.AugAssign) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))


def _is_replaced(template: Any, before: Any, after: Any) -> bool:
    """Whether a trip that had no value of a name has left it one, which the loop does not yet carry."""
    return isinstance(template, Undefined) and isinstance(before, Undefined) and not isinstance(after, Undefined)


class Carried:
    """The variables that a loop carries: their values before it, and their templates."""

    def __init__(self, loop: Loop, outer: dict[str, Any], form: str, hidden: dict[str, Any], is_entered: bool) -> None:
        """The loop has the `form` of a "for" or a "repeat". `is_entered` says that it is known to run a trip."""
        self._compilation, self._usage, self._outer = current(), Usage.of(loop), outer
        self._join = Join(converts=self._compilation.is_thorough)
        self._lessons: dict[Hashable, Any] = self._compilation.lessons.setdefault((loop, form, is_entered), {})
        names = list(self._usage.assigned)
        names += map(bound_flag, self._usage.assigned) if self._compilation.debug else ()
        self.initial = {name: outer[name] for name in names if name in outer} | hidden
        self.templates = {name: guess_for(value) for name, value in self.initial.items()}
        self._is_entered = is_entered
        # The names whose values before the loop cannot join those that it gives them, and that every trip replaces.
        self._replaced: dict[str, Undefined] = {}
        self.leaves_early = self.resizes_list = False
        self._literals: list[tensor] = []
        self._list_changes = self._compilation.list_changes
        self._is_guess = not self._lessons or not self._recall()

    # ---- Remembering ----

    def _situation(self) -> Hashable:
        """What the walk of the loop depends on."""
        names = (*self._usage.mentions, *self._usage.assigned, *map(bound_flag, self._usage.assigned))
        return self._compilation.debug, *(outline(self._outer.get(name, ANYTHING)) for name in names)

    def _recall(self) -> bool:
        if (lesson := self._lessons.get(self._situation())) is None:
            return False
        self.leaves_early, templates, added, replaced = lesson
        self._replaced = dict(replaced)
        self.initial.update(dict.fromkeys(replaced, ANYTHING))
        for name, template in templates.items():
            if name in self.initial:
                self.templates[name] = refit(template, self.initial[name])
            elif name in added:
                self.add(name, added[name], template)
            elif name in self._usage.mentions:
                self.add(name, self._outer[name], refit(template, self._outer[name]))
        return True

    def remember(self) -> None:
        """Before the loop is walked again."""
        self._is_guess = False
        added = {name: value for name, value in self.initial.items() if value is ANYTHING or type(value) is bool}
        self._lessons[self._situation()] = self.leaves_early, dict(self.templates), added, dict(self._replaced)

    # ---- Entering and leaving ----

    def add(self, name: str, value: Any, template: Any) -> None:
        self.initial[name], self.templates[name] = value, template

    def _slots(self, names: dict[str, Any]) -> list[tuple[Any, Slot]]:
        return [part for name, template in self.templates.items() for part in parts_for(template, names[name])]

    def flatten(self, names: dict[str, Any]) -> list[tensor]:
        return [realise(*part) for part in self._slots(names)]

    def unflatten(self, values: Sequence[tensor]) -> dict[str, Any]:
        remaining = iter(values)
        return {name: fill(template, remaining) for name, template in self.templates.items()}

    def enter(self, arguments: Sequence[tensor]) -> dict[str, Any]:
        """The variables at the start of a trip. On the first walk, one that starts as a literal adapts as if it still
        were, which finds its type; if it does adapt, that walk is dropped."""
        self._literals = []
        for argument, (value, _) in zip(arguments, self._slots(self.initial), strict=True) if self._is_guess else ():
            if type(value) is tensor and value._literal is not None:
                argument._literal = value._literal
                self._literals.append(argument)
        return self.unflatten(arguments) | self._replaced

    # ---- Learning ----

    def learn(self, before: dict[str, Any], after: dict[str, Any], list_holders: Iterable[str]) -> bool:
        """Fit the templates to what one trip did. Returns whether the loop must be walked again."""
        changed = any(argument._has_adapted for argument in self._literals)
        for name in list_holders:
            if name in self._outer and name not in self.templates and after[name] is not self._outer[name]:
                before[name], changed = self._outer[name], True
                self.add(name, before[name], guess_for(before[name]))
        self._join.chooses_lists = False
        for name, template in self.templates.items():
            if not isinstance(template, Undefined) and (before[name] is not after[name] or name in self._replaced):
                wider = self.templates[name] = self._widen(name, before[name], after[name])
                changed = changed or isinstance(wider, Undefined) or slot_types(wider) != slot_types(template)
        # Which list a name holds matters inside the loop only if the loop changes one.
        return changed or (self._join.chooses_lists and self._compilation.list_changes > self._list_changes)

    def _widen(self, name: str, before: Any, after: Any) -> Any:
        if isinstance(after, Undefined):
            return Undefined(after.reason)
        if name in self._replaced:
            return slots_for(after)
        try:
            return self._join.widen(self.templates[name], self.initial[name], before, after)
        except Mismatch as mismatch:
            self.resizes_list |= mismatch.is_resized
            why = "; a list can change its length only in a loop with constant bounds" * mismatch.is_resized
            # Not yet an error: nothing may read the value that the trip before left.
            return Undefined(
                f"Loop-carried variable {name} has initial type {mismatch.first} but the loop assigns it "
                f"{mismatch.second}{why or mismatch.why}"
            )

    def keep_alive(
        self,
        before: dict[str, Any],
        after: dict[str, Any],
        mentions: collections.Counter[str],
        outer: set[str],
        partly_bound: set[str],
    ) -> bool:
        """Carry out of the loop the names that it binds and that the rest of the function, which has `mentions`, may
        read; but not those that have meant an `outer` variable. Carry the `partly_bound` ones too: where an inner
        loop takes no trips, they hold what this loop's last trip left. Returns whether there are new ones."""
        earlier = dict(self.templates)
        for name in self._usage.assigned:
            is_needed = name in partly_bound or mentions[name] != self._usage.mentions[name]
            if name not in after or name in outer or not is_needed:
                continue
            value = after[name]
            if name not in self.templates:
                sample = value.sample if isinstance(value, Undefined) else value
                self.add(name, ANYTHING, value if sample is ANYTHING else slots_for(sample))
                if self._compilation.debug:
                    self.add(bound_flag(name), False, Slot(int1))
            elif self._is_entered and _is_replaced(self.templates[name], before.get(name), value):
                self._replaced[name] = before[name]
                self.add(name, ANYTHING, slots_for(value))
        return any(template is not earlier.get(name, ANYTHING) for name, template in self.templates.items())

    @property
    def first_bound(self) -> list[str]:
        """The names that have no value unless a trip assigns them."""
        return [name for name in self._usage.assigned if self.initial.get(name) is ANYTHING]
