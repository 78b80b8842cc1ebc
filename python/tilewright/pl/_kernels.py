"""An incore function, compiled for one set of parameter types by Triton's front end under this language's rules."""

from __future__ import annotations

import ast
import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tilewright._frontend import KernelSource, dtypes
from tilewright._frontend.conversions import to_tensor
from tilewright._frontend.dialects import Dialect
from tilewright._frontend.iterators import RunTimeRange
from tilewright._frontend.statements import Walker
from tilewright._frontend.values import tensor
from tilewright.runtime import _arguments
from tilewright.runtime._specialiser import Specialiser
from tilewright.runtime.jit import JITFunction

from . import _operations
from ._tensors import Layout, Notes, TensorValue, current_notes
from ._types import Scalar, Tensor

_HIDDEN = ("_pl_fault", "_pl_rank")  # parameters after the function's own


class _PlainAssignments(ast.NodeTransformer):
    """`x += y` as `x = x + y`, so that one rule sees all arithmetic."""

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        if not isinstance(node.target, ast.Name):
            return node
        left = ast.copy_location(ast.Name(node.target.id, ast.Load()), node)
        value = ast.copy_location(ast.BinOp(left, node.op, node.value), node)
        return ast.copy_location(ast.Assign([node.target], value), node)


class _IncoreWalker(Walker):
    def walk(self, arguments: dict[str, Any]) -> Any:
        kernel: Any = self.compilation.kernel
        if self.compilation.depth > 1:
            return super().walk(self._checked(arguments))
        notes = kernel.notes = Notes(kernel.world_size, *(arguments.pop(name) for name in _HIDDEN))
        sizes = iter([_operations.mark_typed(arguments.pop(name)) for name in kernel.size_names])
        for name, declared in zip(arguments, kernel.types, strict=False):
            if isinstance(declared, Layout):
                shape, strides = (
                    tuple(next(sizes) if each is None else each for each in part)
                    for part in (declared.shape, declared.strides)
                )
                declared = declared._replace(shape=shape, strides=strides)
                arguments[name] = TensorValue.of_parameter(name, arguments[name], declared)
            else:
                _operations.mark_typed(arguments[name])
        kernel.returned = _name_results(super().walk(arguments))
        notes.fault = notes.rank = None  # they belong to the builder
        return None

    def _checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with which one incore function calls another."""
        for name, declared in getattr(self.function, "declared", {}).items():
            value = arguments[name]
            try:
                if isinstance(declared, Tensor):
                    if not isinstance(value, TensorValue):
                        raise TypeError(f"is declared as a tensor, but is given {value!r}")
                    declared.check(value.known_shape, value.dtype)
                elif isinstance(declared, Scalar):
                    arguments[name] = _operations.as_scalar(value, declared.element)
            except TypeError as error:
                raise TypeError(f"'{name}' of {self.function.__name__}() {error}") from None
        return arguments

    def evaluate(self, node: ast.expr) -> Any:
        try:
            if isinstance(node, ast.BinOp):
                left, right = self.evaluate(node.left), self.evaluate(node.right)
                self.locate(node)
                return _operations.operate(type(node.op), left, right)
            value = super().evaluate(node)
            if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
                _operations.note_scalar_arithmetic("neg", value)
            return value
        except Exception as error:
            self.blame(node, error)

    def branch(self, *arguments: Any, **keywords: Any) -> bool:
        with _perhaps_skipped():
            return super().branch(*arguments, **keywords)

    def run_for(self, node: ast.For, loop: RunTimeRange) -> None:
        bounds: list[Any] = [to_tensor(bound)._folded for bound in (loop.start, loop.end, loop.step)]
        always_runs = all(type(bound) is int for bound in bounds) and bounds[2] and range(*bounds)
        with contextlib.nullcontext() if always_runs else _perhaps_skipped():
            super().run_for(node, loop)


@contextlib.contextmanager
def _perhaps_skipped() -> Iterator[None]:
    notes = current_notes()
    notes.branch_depth += 1
    try:
        yield
    finally:
        notes.branch_depth -= 1


def _name_results(result: Any) -> Any:
    """What the function returns, with the name of each parameter in its place."""
    if isinstance(result, tuple):
        return tuple(map(_name_results, result))
    if isinstance(result, TensorValue) and result.is_parameter:
        return result.name
    if result is not None:
        what = "a tile or a scalar" if isinstance(result, tensor) else repr(result)
        raise TypeError(
            f"a kernel can return only its own tensor parameters, not {what}; store it in a pl.Out tensor with pl.store"
        )
    return None


_INCORE = Dialect("pl", _IncoreWalker)


class IncoreSource(KernelSource):
    _dialect = _INCORE

    def parse(self) -> ast.Module:
        return _PlainAssignments().visit(super().parse())


class Kernel(IncoreSource, JITFunction[None]):
    """Its launch takes an array for each tensor, a number for each scalar, each tensor's open extents and strides, and
    then the fault record and the rank."""

    notes: Notes
    returned: Any

    def __init__(self, function: Callable[..., Any], types: Sequence[Layout | Scalar], world_size: int) -> None:
        sizes = [
            Scalar(element)
            for layout in types
            if isinstance(layout, Layout)
            for part, element in ((layout.shape, dtypes.int32), (layout.strides, dtypes.int64))
            for each in part
            if each is None
        ]
        self.size_names = [f"_pl_size{index}" for index in range(len(sizes))]
        names, types = [*inspect.signature(function).parameters, *self.size_names, *_HIDDEN], [*types, *sizes]
        self.types, self.world_size = types, world_size
        scalars = [name for name, each in zip(names, types, strict=False) if isinstance(each, Scalar)]
        # No fact about an argument's value or address may choose a variant, or a later run could have to compile.
        unaligned = [name for name, each in zip(names, types, strict=False) if not getattr(each, "is_aligned", False)]
        super().__init__(function, do_not_specialize=[*scalars, *_HIDDEN], do_not_specialize_on_alignment=unaligned)
        self.signature = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        )
        kinds = [dtypes.pointer_type(each.element) if isinstance(each, Layout) else each.element for each in types]
        kinds += [dtypes.pointer_type(dtypes.int64), dtypes.int32]
        self._specialiser = Specialiser(self, bytes(map(_arguments.kind_of_type, kinds)))
