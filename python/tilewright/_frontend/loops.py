"""Run-time loops: find what they carry, and build them as `for` when they run to the end, or else as `repeat`.

The body is walked on the guess that it carries the tensors that it assigns, keeps their types and never leaves early.
That is nearly always so. When it is not, the loop is dropped and walked again with what was learnt.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from .branches import Brancher, Flag, Path
from .conversions import to_tensor
from .dtypes import int1
from .expressions import decide
from .iterators import LoopOptions, RunTimeRange, condition
from .structure import ANYTHING, Mismatch, Slot, Undefined, fill, guess_for, parts_for, realise, slots_for, widen
from .values import tensor

# Carried beside the user's variables, under names that no variable can have.
_INDEX, _RUNNING, _RESULT = "loop index", "still running", "returned value"


def _assigned_names(loop: ast.For | ast.While) -> list[str]:
    """The names that a loop's body binds. They are kept on the node, since the body may be walked many times."""
    if "assigned" not in vars(loop):
        names = (node for statement in loop.body for node in ast.walk(statement) if isinstance(node, ast.Name))
        vars(loop)["assigned"] = [name.id for name in names if not isinstance(name.ctx, ast.Load)]
    return vars(loop)["assigned"]


class _Carried:
    """The variables that a loop carries: their values before it, and their templates."""

    def __init__(self, names: dict[str, Any], loop: ast.For | ast.While) -> None:
        self.initial = {name: names[name] for name in _assigned_names(loop) if name in names}
        self.templates = {name: guess_for(value) for name, value in self.initial.items()}

    def add(self, name: str, value: Any, template: Any) -> None:
        self.initial[name], self.templates[name] = value, template

    def flatten(self, names: dict[str, Any]) -> list[tensor]:
        return [
            realise(*part) for name, template in self.templates.items() for part in parts_for(template, names[name])
        ]

    def unflatten(self, values: Sequence[tensor]) -> dict[str, Any]:
        remaining = iter(values)
        return {name: fill(template, remaining) for name, template in self.templates.items()}

    def learn(self, before: dict[str, Any], after: dict[str, Any]) -> bool:
        """Fit the templates to what one trip did. Returns whether any had to change."""
        changed = False
        for name, template in self.templates.items():
            if isinstance(template, Undefined) or before[name] is after[name]:
                continue
            try:
                wider = (
                    after[name] if isinstance(after[name], Undefined) else widen(template, before[name], after[name])
                )
            except Mismatch as mismatch:
                # Not yet an error: nothing may read the value that the trip before left.
                wider = Undefined(
                    f"Loop-carried variable {name} has initial type {mismatch.first} but the loop assigns it "
                    f"{mismatch.second}; it must keep one type and shape"
                )
            if isinstance(wider, Undefined) or _slot_count(wider) > _slot_count(template):
                self.templates[name], changed = wider, True
        return changed


def _slot_count(template: Any) -> int:
    return sum(1 for _ in parts_for(template, ANYTHING))


def _as_condition(test: Any) -> condition:
    return test if isinstance(test, condition) else condition(test)


class Looper(Brancher):
    def run(self, statements: list[ast.stmt]) -> None:
        raise NotImplementedError

    def _run_trip(self, body: list[ast.stmt]) -> None:
        self.path = Path()
        self.run([*body, ast.copy_location(ast.Continue(), body[-1])])

    def run_for(self, node: ast.For, loop: RunTimeRange) -> None:
        if not isinstance(node.target, ast.Name):
            raise TypeError("the index of a range must be a single name")
        target, outer = node.target.id, self.names
        outer[target] = Undefined(f"'{target}' is not defined after the run-time loop that it is the index of")
        carried = _Carried(outer, node)
        while True:
            self.locate(node)
            index, *arguments = loop.begin(carried.flatten(carried.initial))
            index._ignores_hints = True
            before = carried.unflatten(arguments)
            self.names = {**outer, **before, target: index}
            self._run_trip(node.body)
            self.locate(node)
            if self.path.looping is not True:
                self.builder.abandon()
                self.names, self.path = outer, Path()
                loop.end_loop(leaves_early=True)
                return self._run_for_with_exit(node, target, loop, index.dtype)
            if not carried.learn(before, self.names):
                break
            self.builder.abandon()
        outer.update(carried.unflatten(self.builder.end(carried.flatten(self.names))))
        loop.end_loop(leaves_early=False)
        self.names, self.path = outer, Path()
        return None

    def _run_for_with_exit(self, node: ast.For, target: str, loop: RunTimeRange, index_type: Any) -> None:
        # Trips are counted as `for` counts them, since the index may wrap on its way past the end.
        trips = self.builder.trip_count(loop.start, loop.end, loop.step)
        start, step = (self.builder.full(bound, index_type._layout) for bound in (loop.start, loop.step))

        def is_inside() -> tensor:
            return self.names[_INDEX][1] > 0

        def trip() -> None:
            index, remaining = self.names[_INDEX]
            self.names[target], self.names[_INDEX] = index, (index + step, remaining - 1)
            self._run_trip(node.body)

        outer_index = self.names.get(_INDEX)
        self.names[_INDEX] = start, trips
        self._repeat_while(node, is_inside(), is_inside, trip, loop._options)
        self.names[_INDEX] = outer_index

    def run_while(self, node: ast.While) -> None:
        def test() -> Any:
            return _as_condition(self.evaluate(node.test)).condition

        first = _as_condition(self.evaluate(node.test))
        self._repeat_while(node, first.condition, test, lambda: self._run_trip(node.body), first._options)

    def _repeat_while(
        self,
        node: ast.For | ast.While,
        entered: Any,
        test: Callable[[], Any],
        trip: Callable[[], None],
        options: LoopOptions,
    ) -> None:
        self.locate(node)
        self.when(entered, lambda: self._repeat(node, test, trip, options), Path())

    def _repeat(
        self, node: ast.For | ast.While, test: Callable[[], Any], trip: Callable[[], None], options: LoopOptions
    ) -> None:
        outer = self.names
        carried = _Carried(outer, node)
        if isinstance(node, ast.For):
            carried.add(_INDEX, outer[_INDEX], slots_for(outer[_INDEX]))
        while True:
            self.locate(node)
            before = carried.unflatten(self.builder.begin_repeat(carried.flatten(carried.initial)))
            options.apply()
            self.names = {**outer, **before}
            trip()
            self.locate(node)
            path = self.path
            if path.running is False:
                self.names = {**outer, **before}
            self.names.update({_RUNNING: path.running, _RESULT: path.result})
            if path.running is not True and _RUNNING not in carried.templates:
                carried.add(_RUNNING, True, Slot(int1))
                carried.add(_RESULT, ANYTHING, slots_for(path.result))
            elif not carried.learn(before, self.names):
                break
            self.builder.abandon()
        yields = carried.flatten(self.names)
        again, is_endless = self._test_again(path.looping, test)
        self.locate(node)
        results = carried.unflatten(self.builder.end([*yields, to_tensor(again)]))
        running, result = results.pop(_RUNNING, True), results.pop(_RESULT, ANYTHING)
        if path.running is False or (is_endless and path.looping is path.running and running is not True):
            running = False
        outer.update(results)
        self.names, self.path = outer, Path(running, running, running, result)

    def _test_again(self, looping: Flag, test: Callable[[], Any]) -> tuple[Flag, bool]:
        """Whether to run another trip, and whether only a jump can end the loop."""
        if looping is False:
            return False, False
        if looping is True:
            again = decide(test())
            return again, again is True
        # The test may have effects, so a trip that has left the loop must skip it.
        self.builder.begin_if(looping)
        again = decide(test())
        return self.builder.end_if([to_tensor(again)], [to_tensor(False)])[0], again is True
