"""Evaluate the expressions of one call of a kernel-language function."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import operator
import os
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from tilewright.errors import CompilationError, CompileTimeAssertionFailure, UnsupportedLanguageConstruct

from . import logic, lookups, suggestions
from .context import Compilation, WalkAgain
from .conversions import as_mask, to_run_time, to_tensor
from .foreign_builtins import call_foreign_builtin, is_foreign_builtin
from .iterators import unrolled
from .lists import CHANGING_METHODS, is_run_time_index, item_at
from .printing import concatenate, format_value
from .python_builtins import REPLACEMENTS, device_assert, get_attribute
from .source import KernelSource
from .structure import Undefined
from .values import List, is_run_time, tensor, unwrap

_MISSING = object()


def _is(left: Any, right: Any) -> bool:
    # Equal dtypes and numbers are not always one object, as they would be in a Python program.
    return left is right or (type(left) is type(right) and not isinstance(left, tensor | tuple) and left == right)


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
    ast.In: lookups.contains,
    ast.NotIn: lambda item, items: _not(lookups.contains(item, items)),
}


class StaticAssertionFailed(Exception):
    """Raised by `static_assert`, which does not know its own position."""


def bound_flag(name: str) -> str:
    """In debug mode, the hidden variable that says whether a trip of its loop has assigned `name`."""
    return f"{name} is bound"


def subscript(value: Any, index: Any) -> Any:
    if isinstance(value, int | float):
        value = to_tensor(value)
    if isinstance(value, dict) and is_run_time(index):
        return lookups.value_at(value, index)
    return item_at(value, index) if isinstance(value, tuple) and is_run_time_index(index) else unwrap(value[index])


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
        self._lambda_depth = 0  # how many of those end with the innermost lambda's
        self._is_frozen = False
        self.loop_variables: set[str] = set()  # the names that finished loops assign
        self.rebound_by_loops: set[str] = set()  # those that were `Undefined` before such a loop
        self.partly_bound: set[str] = set()  # those that such a loop or an `if` has left unbound on some path
        self.outer_names: set[str] = set()  # those that have been read as globals or builtins
        self.perhaps_unbound: set[str] = set()  # those that have a `bound_flag`
        self.last_called: Any = None
        self._callee: ast.expr | None = None
        self._own_error: CompilationError | None = None

    # ---- Left to the subclasses ----

    def bind(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def assign_in_expression(self, target: ast.Name, value: Any) -> Any:
        raise NotImplementedError

    def list_method(self, items: List, name: str) -> Callable[..., Any]:
        raise NotImplementedError

    def choose(self, node: ast.IfExp, condition: tensor) -> Any:
        raise NotImplementedError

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
            self._own_error._text = function._lines[line - 1] if line <= len(function._lines) else None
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

    def truth_of(self, node: ast.expr) -> Any:
        """As `evaluate`, where only the truth of the value matters."""
        if not isinstance(node, ast.BoolOp):
            return self.evaluate(node)
        try:
            return self._evaluate_BoolOp(node, only_truth=True)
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
        if node.id in self.loop_variables:
            # A call of `max`, say, after a loop that has used that name for a temporary, means the builtin.
            if node is self._callee and (value is _MISSING or isinstance(value, tensor)):
                return self._outer_variable(node.id)
            if value is _MISSING and not self.compilation.is_thorough:
                raise WalkAgain
        if type(value) is Undefined:
            if not self.compilation.is_thorough:
                raise WalkAgain
            if node.id in self.rebound_by_loops and not self.is_kept(node.id):
                self.compilation.kept_names.add((self.function.definition, node.id))
                raise WalkAgain
            raise NameError(value.reason)
        if value is _MISSING:
            return self._outer_variable(node.id)
        if node.id in self.perhaps_unbound and value is self.names.get(node.id):
            is_bound = self.names.get(bound_flag(node.id))
            if isinstance(is_bound, tensor):
                self.locate(node)
                device_assert(is_bound, f"'{node.id}' is read, but no trip of its loop has assigned it")
        return value

    def is_kept(self, name: str) -> bool:
        return (self.function.definition, name) in self.compilation.kept_names

    def _outer_variable(self, name: str) -> Any:
        self.outer_names.add(name)
        value = self.function.find_global(name, _MISSING)
        if value is not _MISSING:
            self._guards.watch(self.function._home_of(name), name)
            return unwrap(value)
        if hasattr(builtins, name):
            return getattr(builtins, name)
        nodes = (node for node in ast.walk(self.function.definition) if isinstance(node, ast.Name))
        if any(node.id == name and isinstance(node.ctx, ast.Store) for node in nodes):
            raise NameError(f"'{name}' is not defined yet: nothing that was compiled before this line assigns it")
        visible = vars(builtins) | self.function.get_capture_scope() | self.names
        raise NameError(f"'{name}' is not defined{suggestions.for_name(name, visible)}")

    def _evaluate_Attribute(self, node: ast.Attribute) -> Any:
        value = self.evaluate(node.value)
        if node.attr == "T":
            self.locate(node)
        if isinstance(value, types.ModuleType):
            self._guards.watch(vars(value), node.attr)
        if type(value) is List and node.attr in CHANGING_METHODS:
            return self.list_method(value, node.attr)
        if isinstance(value, dict) and node.attr == "get":
            return functools.partial(lookups.get, value)
        try:
            return get_attribute(value, node.attr)
        except AttributeError as error:
            complaint = str(error).replace("'List' object", "a kernel's list")
            raise AttributeError(complaint + suggestions.for_attribute(value, node.attr)) from None

    def _evaluate_Subscript(self, node: ast.Subscript) -> Any:
        value, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.locate(node)
        return subscript(value, index)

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

    def _evaluate_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._expand(node.elts))

    def _evaluate_List(self, node: ast.List) -> List:
        return List(self._expand(node.elts))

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
            return (List if isinstance(node, ast.ListComp) else tuple)(self._comprehend(node.elt, node.generators))

    _evaluate_GeneratorExp = _evaluate_ListComp

    def _comprehend(self, element: ast.expr, clauses: list[ast.comprehension]) -> list[Any]:
        if not clauses:
            return [self.evaluate(element)]
        results = []
        for item in unrolled(self.evaluate(clauses[0].iter)):
            self.bind(clauses[0].target, unwrap(item))
            if all(self.truth_of(test) for test in clauses[0].ifs):
                results += self._comprehend(element, clauses[1:])
        return results

    def _evaluate_NamedExpr(self, node: ast.NamedExpr) -> Any:
        return self.assign_in_expression(node.target, self.evaluate(node.value))

    def _evaluate_Lambda(self, node: ast.Lambda) -> Callable[..., Any]:
        header, enclosing = node.args, self._scopes
        if header.posonlyargs or header.vararg or header.kwonlyargs or header.kwarg or header.defaults:
            raise self.unsupported(node, "a lambda with anything but plain parameters")

        def function(*arguments: Any) -> Any:
            if len(arguments) != len(header.args):
                raise TypeError(f"the lambda takes {len(header.args)} arguments, not {len(arguments)}")
            bound = {parameter.arg: value for parameter, value in zip(header.args, arguments, strict=True)}
            outer = self._lambda_depth, self._is_frozen
            self._lambda_depth, self._is_frozen = len(enclosing) + 1, False
            try:
                with self._inside([*enclosing, bound]):
                    return self.evaluate(node.body)
            finally:
                self._lambda_depth, self._is_frozen = outer

        return function

    def _evaluate_JoinedStr(self, node: ast.JoinedStr) -> str:
        return concatenate(list(map(self.evaluate, node.values)))

    def _evaluate_FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.evaluate(node.value)
        if node.conversion >= 0 and not is_run_time(value):
            value = {"s": str, "r": repr, "a": ascii}[chr(node.conversion)](value)
        return format_value(value, self.evaluate(node.format_spec) if node.format_spec else "")

    def _evaluate_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = (self.truth_of if isinstance(node.op, ast.Not) else self.evaluate)(node.operand)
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

        return logic.combine(comparisons(), is_or=False, only_truth=True, locate=lambda: self.locate(node))

    def _evaluate_BoolOp(self, node: ast.BoolOp, only_truth: bool = False) -> Any:
        operands = map(self.truth_of if only_truth else self.evaluate, node.values)
        return logic.combine(operands, isinstance(node.op, ast.Or), only_truth, lambda: self.locate(node))

    def _evaluate_IfExp(self, node: ast.IfExp) -> Any:
        test = self.truth_of(node.test)
        self.locate(node)
        condition = logic.decide(test)
        if isinstance(condition, tensor):
            return to_run_time(self.choose(node, condition))
        value = self.evaluate(node.body if condition else node.orelse)
        return to_run_time(value) if isinstance(test, tensor) else value

    def _evaluate_Call(self, node: ast.Call) -> Any:
        self._callee = node.func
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
        try:
            if isinstance(function, types.FunctionType) and is_foreign_builtin(function):
                return unwrap(call_foreign_builtin(function, args, kwargs))
            return unwrap(function(*args, **kwargs))
        except TypeError as error:
            visible = self.function.get_capture_scope() if is_run_time(tuple(args)) else {}
            advice = suggestions.for_host_function(function, visible) or suggestions.for_keyword(function, str(error))
            if advice:
                raise TypeError(f"{error}{advice}") from None
            raise


_EVALUATORS: dict[type, Callable[[Evaluator, Any], Any]] = {
    getattr(ast, name.removeprefix("_evaluate_")): method
    for name, method in vars(Evaluator).items()
    if name.startswith("_evaluate_")
}
