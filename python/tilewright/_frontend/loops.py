"""Loops: a run-time one is built as `for` when it runs to the end, or else as `repeat`. Any other is unrolled."""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .branches import Brancher, Flag, Path
from .carrying import Carried, Loop, Usage, count_mentions
from .context import WalkAgain
from .conversions import to_tensor
from .dtypes import int1
from .expressions import bound_flag
from .iterators import LoopOptions, RunTimeRange, condition, unrolled
from .lists import CHANGING_METHODS
from .logic import decide
from .structure import ANYTHING, Slot, Undefined, slots_for
from .values import tensor, unwrap

# Carried beside the user's variables, under names that no variable can have.
_INDEX, _RUNNING, _RESULT = "loop index", "still running", "returned value"
_MAX_WALKS = 1 << 10  # of one loop, counting those of the loops around it


def _as_condition(test: Any) -> condition:
    return test if isinstance(test, condition) else condition(test)


def _assigns(test: ast.expr) -> bool:
    return any(
        isinstance(node, ast.NamedExpr) or (isinstance(node, ast.Attribute) and node.attr in CHANGING_METHODS)
        for node in ast.walk(test)
    )


class Looper(Brancher):
    def run(self, statements: list[ast.stmt]) -> None:
        raise NotImplementedError

    def _run_trip(self, body: list[ast.stmt]) -> None:
        self.path = Path()
        self.run([*body, ast.copy_location(ast.Continue(), body[-1])])

    def unroll(self, node: ast.For, items: Iterable[Any]) -> None:
        def trip(item: Any) -> None:
            self.bind(node.target, unwrap(item))
            self.run(node.body)

        self._run_unrolled(node, [functools.partial(trip, item) for item in unrolled(items)])

    def _run_unrolled(self, node: Loop, trips: list[Callable[[], None]]) -> None:
        assigned = Usage.of(node).assigned
        self.rebound_by_loops.update(name for name in assigned if type(self.names.get(name)) is Undefined)
        for trip in trips:
            path = self.path
            if path.looping is False:
                break
            self.when(path.looping, trip, Path(False, False, path.running, path.result))
            # Where a jump has skipped a name's assignment, it holds what another loop left, which this walk drops.
            if not self.compilation.is_thorough and not self.partly_bound.isdisjoint(assigned):
                raise WalkAgain
        running = self.path.running
        self.path = Path(running, running, running, self.path.result)

    # ---- Walking a body until its loop is known ----

    @functools.cached_property
    def _mentions(self) -> collections.Counter[str]:
        return count_mentions(self.function.definition.body)

    @contextlib.contextmanager
    def _attempts(self, node: Loop, carried: Carried) -> Iterator[Callable[[], None]]:
        """Gives the function that drops the open loop."""
        compilation = self.compilation
        outer_walks, printed = compilation.walks, len(compilation.printed)

        def drop() -> None:
            self.builder.abandon()
            carried.remember()
            del compilation.printed[printed:]
            compilation.walks += outer_walks
            if compilation.walks > _MAX_WALKS:
                raise ValueError(
                    "the types of these loops' variables take too many steps to settle; "
                    "give them their types and shapes before the loops, as with tl.zeros"
                )

        try:
            yield drop
        finally:
            compilation.walks = outer_walks
            self.loop_variables.update(Usage.of(node).assigned.keys() - self.outer_names)
            self.partly_bound.update(carried.first_bound)
            self.rebound_by_loops.update(name for name, value in carried.initial.items() if type(value) is Undefined)

    def _enter(self, outer: dict[str, Any], carried: Carried, arguments: Iterable[tensor]) -> dict[str, Any]:
        before = carried.enter(list(arguments))
        self.names = {**outer, **before}
        if self.compilation.debug:
            self.perhaps_unbound.update(carried.first_bound)
        return before

    def _learn(self, carried: Carried, before: dict[str, Any]) -> bool:
        changed = carried.learn(before, self.names, self.list_holders)
        if self.compilation.is_thorough:
            changed |= carried.keep_alive(before, self.names, self._mentions, self.outer_names, self.partly_bound)
        return changed

    # ---- `for` ----

    def run_for(self, node: ast.For, loop: RunTimeRange) -> None:
        if not isinstance(node.target, ast.Name):
            raise TypeError("the index of a range must be a single name")
        target, outer = node.target.id, self.names
        if not self.compilation.is_thorough or self._mentions[target] == Usage.of(node).mentions[target]:
            outer[target] = Undefined(f"'{target}' is not defined after the run-time loop that it is the index of")
        bounds = loop.start, loop.end, loop.step
        carried = Carried(node, outer, "for", {}, is_entered=bool(_known_range(bounds)))
        with self._attempts(node, carried) as drop:
            while True:
                self.locate(node)
                index, *arguments = loop.begin(carried.flatten(carried.initial))
                if carried.leaves_early:
                    self.builder.abandon()
                    break
                item = loop.item(index)
                item._ignores_hints = True
                before = self._enter(outer, carried, arguments)
                self.set_name(target, item)
                self._run_trip(node.body)
                self.locate(node)
                carried.leaves_early = self.path.looping is not True
                is_wrong = self.path.running is not False and self._learn(carried, before)
                if not is_wrong and not carried.leaves_early:
                    outer.update(carried.unflatten(self.builder.end(carried.flatten(self.names))))
                    self.names, self.path = outer, Path()
                    return loop.end_loop(leaves_early=False)
                must_unroll = carried.resizes_list and self.compilation.is_thorough and _known_range(bounds) is not None
                if must_unroll:
                    carried.leaves_early, carried.templates = False, {}
                drop()
                if must_unroll:
                    self.names, self.path = outer, Path()
                    return self.unroll(node, (self.builder.full(k, index._layout) for k in loop))
                if carried.leaves_early:
                    break
        self.names, self.path = outer, Path()
        loop.end_loop(leaves_early=True)
        return self._run_for_with_exit(node, target, loop, index.dtype)

    def _run_for_with_exit(self, node: ast.For, target: str, loop: RunTimeRange, index_type: Any) -> None:
        # Trips are counted as `for` counts them, since the index may wrap on its way past the end.
        trips = self.builder.trip_count(loop.start, loop.end, loop.step)
        start, step = (self.builder.full(bound, index_type._layout) for bound in (loop.start, loop.step))

        def is_inside() -> tensor:
            return self.names[_INDEX][1] > 0

        def trip() -> None:
            index, remaining = self.names[_INDEX]
            self.set_name(target, loop.item(index))
            self.names[_INDEX] = index + step, remaining - 1
            self._run_trip(node.body)

        outer_index = self.names.get(_INDEX)
        self.names[_INDEX] = start, trips
        self._repeat_while(node, is_inside(), is_inside, trip, loop._options)
        self.names[_INDEX] = outer_index

    # ---- `while` ----

    def run_while(self, node: ast.While) -> None:
        if _assigns(node.test):
            return self._repeat_while(node, True, lambda: True, lambda: self._test_and_run(node), LoopOptions())

        def test() -> Any:
            with self.frozen():
                return _as_condition(self.truth_of(node.test)).condition

        first = self._unroll_over_lists(node)
        return self._repeat_while(node, first.condition, test, lambda: self._run_trip(node.body), first._options)

    def _unroll_over_lists(self, node: ast.While) -> condition:
        """Unroll the trips for which lists alone decide the test, as in `while len(parts) > 1`. Gives the next test.

        A loop with a jump out of it is left whole, since such a test may never fail.
        """
        while True:
            test = _as_condition(self.truth_of(node.test))
            if isinstance(test.condition, tensor) or not test.condition:
                return test
            read = [self.names.get(name) for name in count_mentions([node.test])]
            lengths = [len(value) for value in read if isinstance(value, tuple)]
            if not lengths or any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(node)):
                return test
            # Counting the items too stops a list that grows for ever, before it fills the memory.
            self.compilation.expand(1 + sum(lengths))
            self._run_unrolled(node, [lambda: self.run(node.body)])

    def _test_and_run(self, node: ast.While) -> None:
        """A trip of `while True`, which starts by testing, so that the test is built once and what it binds is kept."""

        def leave() -> None:
            self.path = Path(live=False, looping=False)

        self.path, test = Path(), _as_condition(self.truth_of(node.test))
        test._options.apply()
        self.locate(node)
        holds = decide(test.condition)
        if isinstance(holds, tensor):
            self.branch(holds, lambda: self._run_trip(node.body), leave)
        elif holds:
            self._run_trip(node.body)
        else:
            leave()

    def _repeat_while(
        self, node: Loop, entered: Any, test: Callable[[], Any], trip: Callable[[], None], options: LoopOptions
    ) -> None:
        first_bound: list[str] = []

        def repeat() -> None:
            hidden = {_INDEX: self.names[_INDEX]} if isinstance(node, ast.For) else {}
            carried = Carried(node, self.names, "repeat", hidden, is_entered=entered is True)
            self._repeat(node, carried, test, trip, options)
            first_bound.extend(carried.first_bound)

        def skip() -> None:
            self.names.update(dict.fromkeys(first_bound, ANYTHING))
            if self.compilation.debug:
                self.names.update(dict.fromkeys(map(bound_flag, first_bound), False))

        self.locate(node)
        entered = decide(entered)
        self.when(entered, repeat, Path(), skip)

    def _repeat(
        self, node: Loop, carried: Carried, test: Callable[[], Any], trip: Callable[[], None], options: LoopOptions
    ) -> None:
        outer = self.names
        with self._attempts(node, carried) as drop:
            while True:
                self.locate(node)
                before = self._enter(outer, carried, self.builder.begin_repeat(carried.flatten(carried.initial)))
                options.apply()
                trip()
                self.locate(node)
                path = self.path
                if path.running is False:
                    self.names = {**outer, **before}
                self.names.update({_RUNNING: path.running, _RESULT: path.result})
                if path.running is not True and _RUNNING not in carried.templates:
                    carried.add(_RUNNING, True, Slot(int1))
                    carried.add(_RESULT, ANYTHING, slots_for(path.result))
                elif not self._learn(carried, before):
                    break
                drop()
        yields = carried.flatten(self.names)
        again, is_endless = self._test_again(path.looping, test)
        self.locate(node)
        results = carried.unflatten(self.builder.end([*yields, to_tensor(again)]))
        running, result = results.pop(_RUNNING, True), results.pop(_RESULT, ANYTHING)
        if isinstance(result, Undefined):
            raise self.error(node, "Return type mismatch: the values that this loop returns differ between its trips")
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


def _known_range(bounds: Iterable[Any]) -> range | None:
    known: list[Any] = [bound._folded if isinstance(bound, tensor) else bound for bound in bounds]
    return range(*known) if all(isinstance(bound, int) for bound in known) and known[2] else None
