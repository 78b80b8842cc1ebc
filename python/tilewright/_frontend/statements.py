"""Run the statements of one call of a kernel-language function."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from typing import Any, NoReturn

from .branches import Path
from .expressions import OPERATORS
from .iterators import RunTimeRange
from .logic import decide
from .loops import Looper
from .python_builtins import device_assert
from .structure import Undefined
from .values import List, unwrap


class Walker(Looper):
    """Each `_run_<node class>` method handles one kind of statement."""

    returns = 0  # how many `return` statements have been walked: more than one, if the choice is made at run time

    def walk(self, arguments: dict[str, Any]) -> Any:
        """Build the function's body, and give what it returns."""
        definition = self.function.definition
        self.names, self.path = arguments, Path()
        self.run([*definition.body, ast.copy_location(ast.Return(None), definition)])
        return self.path.result

    def run(self, statements: list[ast.stmt]) -> None:
        pending = statements[::-1]
        while pending and self.path.live is True:
            node = pending.pop()
            try:
                if isinstance(node, ast.If):
                    self._choose(node, pending)
                else:
                    _RUNNERS.get(type(node), Walker._refuse_statement)(self, node)
            except Exception as error:
                self.blame(node, error)
        if pending and self.path.live is not False:
            path = self.path
            self.when(path.live, lambda: self.run(pending[::-1]), Path(False, path.looping, path.running, path.result))

    def _choose(self, node: ast.If, pending: list[ast.stmt]) -> None:
        test = self.truth_of(node.test)
        self.locate(node)
        condition = decide(test)
        if isinstance(condition, bool):
            pending += reversed(node.body if condition else node.orelse)
            return
        rest = (lambda: self.run(pending[::-1])) if pending else None
        if self.branch(condition, lambda: self.run(node.body), lambda: self.run(node.orelse), rest):
            pending.clear()

    def _refuse_statement(self, node: ast.stmt) -> NoReturn:
        if isinstance(node, ast.FunctionDef):
            raise self.unsupported(node, "a nested function; define it outside, with @jit")
        raise self.unsupported(node, f"this kind of statement ({type(node).__name__})")

    def _run_Pass(self, node: ast.Pass) -> None:
        pass

    def _run_Expr(self, node: ast.Expr) -> None:
        call, value = node.value, self.evaluate(node.value)
        if not isinstance(call, ast.Call):
            return
        note = getattr(self.last_called, "_unused_result_note", None)
        if note is not None:
            raise ValueError(f"The result of {ast.unparse(call.func)} is not being used. {note}".rstrip())
        # In Triton a hint marks its argument, so `tl.multiple_of(x, 16)` needs no assignment.
        if hasattr(self.last_called, "_refines_argument"):
            while isinstance(call, ast.Call) and call.args and hasattr(self.evaluate(call.func), "_refines_argument"):
                call = call.args[0]
            if isinstance(call, ast.Name) and call.id in self.names:
                self.names[call.id] = value

    def _run_Assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _run_AnnAssign(self, node: ast.AnnAssign) -> None:
        annotation = node.annotation
        text = getattr(annotation, "attr", None) or getattr(annotation, "id", None) or ast.unparse(annotation)
        if node.value is not None:
            (self.bind if "constexpr" in text else self.assign)(node.target, self.evaluate(node.value))
        elif "constexpr" in text and isinstance(node.target, ast.Name):
            self.declared_constants.add(node.target.id)

    def _run_AugAssign(self, node: ast.AugAssign) -> None:
        place = self.place(node.target)
        left, right = place.read(), self.evaluate(node.value)
        self.locate(node)
        place.write(OPERATORS[type(node.op)](left, right))

    def _run_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.names[target.id] = Undefined(f"'{target.id}' is not defined after `del`")
            elif isinstance(target, ast.Subscript) and type(items := self.evaluate(target.value)) is List:
                self.list_method(items, "__delitem__")(self.evaluate(target.slice))
            else:
                raise self.unsupported(target, "`del` on anything but a name or the items of a list")

    def _run_Assert(self, node: ast.Assert) -> None:
        test = self.truth_of(node.test)
        message = self.evaluate(node.msg) if node.msg else ""
        self.locate(node)
        device_assert(test, message)

    def _run_Raise(self, node: ast.Raise) -> NoReturn:
        raise self.unsupported(node, f"`raise`, except in a branch that is not compiled: {ast.unparse(node)}")

    def _run_Return(self, node: ast.Return) -> None:
        self.returns += 1
        self.path = Path(False, False, False, node.value and self.evaluate(node.value))

    def _run_Break(self, node: ast.Break) -> None:
        self.path = Path(live=False, looping=False)

    def _run_Continue(self, node: ast.Continue) -> None:
        self.path = Path(live=False)

    def _run_With(self, node: ast.With) -> None:
        with contextlib.ExitStack() as stack:
            for item in node.items:
                value = stack.enter_context(self.evaluate(item.context_expr))
                if item.optional_vars:
                    self.bind(item.optional_vars, unwrap(value))
            self.run(node.body)

    def _run_While(self, node: ast.While) -> None:
        if node.orelse:
            raise self.unsupported(node, "`else` on a loop")
        self.run_while(node)

    def _run_For(self, node: ast.For) -> None:
        if node.orelse:
            raise self.unsupported(node, "`else` on a loop")
        items = self.evaluate(node.iter)
        if isinstance(items, RunTimeRange):
            self.run_for(node, items)
        else:
            self.unroll(node, items)


_RUNNERS: dict[type, Callable[[Walker, Any], None]] = {
    getattr(ast, name.removeprefix("_run_")): method
    for name, method in vars(Walker).items()
    if name.startswith("_run_")
}
