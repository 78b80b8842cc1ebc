"""Evaluate the expressions of one call of a kernel-language function."""

from __future__ import annotations

import ast
import builtins
import contextlib
import operator
import os
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from tilewright.errors import CompilationError, CompileTimeAssertionFailure, UnsupportedLanguageConstruct

from .context import Compilation
from .conversions import as_mask, to_tensor
from .foreign_builtins import call_foreign_builtin, is_foreign_builtin
from .iterators import unrolled
from .python_builtins import REPLACEMENTS, get_attribute
from .source import KernelSource
from .structure import Mismatch, Undefined, end_if, unify
from .values import is_run_time, like, tensor, unwrap

_MISSING = object()


def _is(left: Any, right: Any) -> bool:
    # Equal dtypes and numbers are not always one object, as they would be in a Python program.
    return left is right or (type(left) is type(right) and not isinstance(left, tensor | tuple) and left == right)


def _contains(item: Any, items: Any) -> Any:
    if not isinstance(item, tensor):
        return item in items
    found: Any = False
    for candidate in items:
        found = (item == candidate) | found
    return found


def _not(value: Any) -> Any:
    return ~as_mask(value) if isinstance(value, tensor) else not value


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: _not,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: _is,
    ast.IsNot: lambda left, right: not _is(left, right),
    ast.In: _contains,
    ast.NotIn: lambda item, items: _not(_contains(item, items)),
}


class StaticAssertionFailed(Exception):
    """Raised by `static_assert`, which does not know its own position."""


def to_run_time(value: Any) -> Any:
    """`value` as a plain assignment leaves it: numbers become run-time scalars."""
    if isinstance(value, int | float):
        return to_tensor(value)
    if isinstance(value, tuple):
        # A field annotated as constexpr stays one.
        notes = getattr(value, "__annotations__", {})
        fixed = [
            index for index, name in enumerate(getattr(value, "_fields", ())) if "constexpr" in str(notes.get(name))
        ]
        return like(value, [item if index in fixed else to_run_time(item) for index, item in enumerate(value)])
    return value


def decide(condition: Any) -> bool | tensor:
    """A condition's truth if that is known now, and otherwise a scalar mask."""
    if not isinstance(condition, tensor):
        return bool(condition)
    if condition.shape:
        if condition.numel != 1:
            raise ValueError(
                f"Boolean value of Tensor with more than one value is ambiguous: this one has shape "
                f"{list(condition.shape)}; use tl.where, or reduce it first"
            )
        condition = condition._builder.reshape(condition, ())
    return as_mask(condition) if condition._folded is None else bool(condition._folded)


class Evaluator:
    """Each `_evaluate_<node class>` method gives the value of one kind of expression."""

    names: dict[str, Any]

    def __init__(self, compilation: Compilation, function: KernelSource) -> None:
        self.compilation = compilation
        self.builder = compilation.builder
        self.function = function
        self._guards = compilation.guards
        self._file = os.fsencode(function.file)
        self._line_offset = function.line - 1
        self._column_offset = function.indentation + 1
        # The variables of the lambdas and comprehensions around the expression, outermost first. They hide `names`.
        self._scopes: list[dict[str, Any]] = []
        self.declared_constants: set[str] = set()  # by a bare `name: constexpr`
        self.last_called: Any = None
        self._own_error: CompilationError | None = None

    # ---- Positions and errors ----

    def locate(self, node: ast.expr | ast.stmt) -> None:
        self.compilation.locate((self._file, node.lineno + self._line_offset, node.col_offset + self._column_offset))

    def error(self, node: Any, message: str, kind: type[CompilationError] = CompilationError) -> CompilationError:
        function = self.function
        if function._is_rewritten:
            self._own_error = kind(function.src, node, message)
        else:
            line, column = node.lineno + self._line_offset, node.col_offset + self._column_offset
            self._own_error = kind(function.src, node, message, file=function.file, line=line, column=column)
        return self._own_error

    def blame(self, node: ast.AST, error: Exception) -> NoReturn:
        """Raise `error` as the fault of `node`, unless a part of `node` has been blamed already."""
        if error is self._own_error or isinstance(error, MemoryError):
            raise error
        if isinstance(error, StaticAssertionFailed):
            raise self.error(node, str(error), CompileTimeAssertionFailure) from None
        if isinstance(error, NotImplementedError):
            raise self.error(node, str(error), UnsupportedLanguageConstruct) from None
        if isinstance(error, RecursionError):
            raise self.error(node, "calls or statements are nested too deeply") from None
        if isinstance(error, CompilationError) and error.src is None and error.file == self.function.file:
            self._own_error = error  # the builder has placed it already
            raise error
        if isinstance(error, CompilationError):
            # From a helper. The class is kept because the autotuner skips a failed static assertion.
            message = error.error_message or ""
            if not isinstance(error.__cause__, CompilationError) and error.line:
                message += f" (at {error.file or '<kernel>'}:{error.line}, called from here)"
            raise self.error(node, message, type(error)) from error
        plain = isinstance(error, ValueError | TypeError | NameError | AttributeError | IndexError)
        failure = self.error(node, str(error) if plain else f"{type(error).__name__}: {error}")
        raise failure from (error if isinstance(node, ast.Call) else None)

    def unsupported(self, node: ast.AST, what: str) -> CompilationError:
        return self.error(node, f"a kernel cannot use {what}", UnsupportedLanguageConstruct)

    # ---- Expressions ----

    def evaluate(self, node: ast.expr) -> Any:
        try:
            return _EVALUATORS.get(type(node), Evaluator._refuse)(self, node)
        except Exception as error:
            self.blame(node, error)

    def _refuse(self, node: ast.expr) -> NoReturn:
        raise self.unsupported(node, f"this kind of expression ({type(node).__name__})")

    def _evaluate_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _evaluate_Name(self, node: ast.Name) -> Any:
        value = self.names.get(node.id, _MISSING)
        for scope in self._scopes:
            value = scope.get(node.id, value)
        if type(value) is Undefined:
            raise NameError(value.reason)
        if value is not _MISSING:
            return value
        value = self.function.find_global(node.id, _MISSING)
        if value is _MISSING:
            if not hasattr(builtins, node.id):
                raise NameError(f"'{node.id}' is not defined")
            return getattr(builtins, node.id)
        self._guards.watch(self.function._home_of(node.id), node.id)
        return unwrap(value)

    def _evaluate_Attribute(self, node: ast.Attribute) -> Any:
        value = self.evaluate(node.value)
        if node.attr == "T":
            self.locate(node)
        if isinstance(value, types.ModuleType):
            self._guards.watch(vars(value), node.attr)
        return get_attribute(value, node.attr)

    def _evaluate_Subscript(self, node: ast.Subscript) -> Any:
        value, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.locate(node)
        if isinstance(value, int | float):
            value = to_tensor(value)
        return unwrap(value[index])

    def _evaluate_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.evaluate(part) for part in (node.lower, node.upper, node.step)))

    def _expand(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items.extend(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return items

    def _evaluate_Tuple(self, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
        return tuple(self._expand(node.elts))

    _evaluate_List = _evaluate_Tuple

    def _evaluate_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        table: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            table.update(self.evaluate(value) if key is None else {self.evaluate(key): self.evaluate(value)})
        if any(map(is_run_time, table.items())):
            raise self.unsupported(node, "a dict of run-time values")
        return table

    @contextlib.contextmanager
    def _inside(self, scopes: list[dict[str, Any]]) -> Iterator[None]:
        outer, self._scopes = self._scopes, scopes
        try:
            yield
        finally:
            self._scopes = outer

    def _evaluate_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
        with self._inside([*self._scopes, {}]):
            return tuple(self._comprehend(node.elt, node.generators))

    _evaluate_GeneratorExp = _evaluate_ListComp

    def _comprehend(self, element: ast.expr, clauses: list[ast.comprehension]) -> list[Any]:
        if not clauses:
            return [self.evaluate(element)]
        results = []
        for item in unrolled(self.evaluate(clauses[0].iter)):
            self.bind(clauses[0].target, unwrap(item))
            if all(self.evaluate(test) for test in clauses[0].ifs):
                results += self._comprehend(element, clauses[1:])
        return results

    def _evaluate_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, self.evaluate(node.value))
        return self._innermost[node.target.id]

    def refuse_assignments(self, node: ast.expr, where: str) -> None:
        if ":=" in self.function.src and any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node)):
            raise self.unsupported(node, f"`:=` in {where}")

    def _evaluate_Lambda(self, node: ast.Lambda) -> Callable[..., Any]:
        header, enclosing = node.args, self._scopes
        if header.posonlyargs or header.vararg or header.kwonlyargs or header.kwarg or header.defaults:
            raise self.unsupported(node, "a lambda with anything but plain parameters")

        def function(*arguments: Any) -> Any:
            if len(arguments) != len(header.args):
                raise TypeError(f"the lambda takes {len(header.args)} arguments, not {len(arguments)}")
            bound = {parameter.arg: value for parameter, value in zip(header.args, arguments, strict=True)}
            with self._inside([*enclosing, bound]):
                return self.evaluate(node.body)

        return function

    def _evaluate_JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.evaluate, node.values))

    def _evaluate_FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.evaluate(node.value)
        if node.conversion >= 0:
            value = {"s": str, "r": repr, "a": ascii}[chr(node.conversion)](value)
        return format(value, self.evaluate(node.format_spec) if node.format_spec else "")

    def _evaluate_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.evaluate(node.operand)
        self.locate(node)
        return OPERATORS[type(node.op)](operand)

    def _evaluate_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        self.locate(node)
        return OPERATORS[type(node.op)](left, right)

    def _evaluate_Compare(self, node: ast.Compare) -> Any:
        def comparisons() -> Iterable[Any]:
            left = self.evaluate(node.left)
            for operation, operand in zip(node.ops, node.comparators, strict=True):
                right = self.evaluate(operand)
                self.locate(node)
                yield OPERATORS[type(operation)](left, right)
                left = right

        return self._combine(node, comparisons(), stop_at=False)

    def _evaluate_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._combine(node, map(self.evaluate, node.values), stop_at=isinstance(node.op, ast.Or))

    def _combine(self, node: ast.expr, operands: Iterable[Any], stop_at: bool) -> Any:
        """`or` if `stop_at`, else `and`. Only a constant cuts the evaluation short."""
        combined = operand = None
        for operand in operands:
            if not isinstance(operand, tensor):
                if bool(operand) == stop_at:
                    return operand
            elif combined is None:
                combined = operand
            else:
                self.locate(node)
                combined = combined.logical_or(operand) if stop_at else combined.logical_and(operand)
        return operand if combined is None else combined

    def _evaluate_IfExp(self, node: ast.IfExp) -> Any:
        test = self.evaluate(node.test)
        self.locate(node)
        condition = decide(test)
        if isinstance(condition, bool):
            value = self.evaluate(node.body if condition else node.orelse)
            return to_run_time(value) if isinstance(test, tensor) else value
        for side in (node.body, node.orelse):
            self.refuse_assignments(side, "a side of a run-time conditional expression")
        self.builder.begin_if(condition)
        taken = self.evaluate(node.body)
        self.builder.enter_branch(False)
        otherwise = self.evaluate(node.orelse)
        self.locate(node)
        try:
            return to_run_time(end_if([unify(taken, otherwise)], [taken], [otherwise])[0])
        except Mismatch as mismatch:
            raise TypeError(f"Ternary expression with dynamic condition has inconsistent types {mismatch}") from None

    def _evaluate_Call(self, node: ast.Call) -> Any:
        function = self.evaluate(node.func)
        args = self._expand(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs.update(value if keyword.arg is None else {keyword.arg: value})
        self.locate(node)
        self.last_called = function
        if isinstance(function, type | types.BuiltinFunctionType):
            function = REPLACEMENTS.get(function, function)
        self._guards.watch_function(function)
        if isinstance(function, types.FunctionType) and is_foreign_builtin(function):
            return unwrap(call_foreign_builtin(function, args, kwargs))
        return unwrap(function(*args, **kwargs))

    @property
    def _innermost(self) -> dict[str, Any]:
        return self._scopes[-1] if self._scopes else self.names

    def assign(self, target: ast.expr, value: Any) -> None:
        """Bind as `=` does: numbers become run-time values, unless their name has been declared `constexpr`."""
        self.bind(target, value, lambda name, item: item if name in self.declared_constants else to_run_time(item))

    def bind(self, target: ast.expr, value: Any, convert: Callable[[str, Any], Any] | None = None) -> None:
        if isinstance(target, ast.Name):
            self._innermost[target.id] = convert(target.id, value) if convert else value
        elif isinstance(target, ast.Tuple | ast.List):
            items, targets = list(value), target.elts
            star = next((at for at, item in enumerate(targets) if isinstance(item, ast.Starred)), None)
            if star is not None and len(items) >= len(targets) - 1:
                end = len(items) - (len(targets) - star - 1)
                items[star:end] = [tuple(items[star:end])]
            if len(items) != len(targets):
                raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} names")
            for inner, item in zip(targets, items, strict=True):
                self.bind(inner.value if isinstance(inner, ast.Starred) else inner, item, convert)
        else:
            raise self.unsupported(target, "assignment to an item or an attribute, since its values are immutable")


_EVALUATORS: dict[type, Callable[[Evaluator, Any], Any]] = {
    getattr(ast, name.removeprefix("_evaluate_")): method
    for name, method in vars(Evaluator).items()
    if name.startswith("_evaluate_")
}
