"""The three kinds of function: host, device and incore."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tilewright import _core
from tilewright._frontend.context import active
from tilewright.errors import CompilationError

from ._config import RunConfig
from ._diagnostics import Finding, HardwareWarning, MappingWarning, Place, caller
from ._kernels import IncoreSource, Kernel
from ._plan import Dispatch, Launch
from ._program import CompiledProgram
from ._tensors import Layout
from ._tracing import Trace, current_trace, tracing
from ._types import Scalar, Tensor, as_number, declared_types, place_of
from ._views import View


class Function:
    """What the three levels share: a signature, and calls that are checked against it."""

    __name__: str

    def _declare(self, function: Callable[..., Any], scope: dict[str, Any]) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"pl.jit decorates a function defined with `def`, not {function!r}")
        self.function = function
        self.declared = declared_types(function, scope)
        self._parameters = inspect.signature(function)

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        try:
            bound = self._parameters.bind(*arguments, **keywords)
        except TypeError as error:
            raise caller().error(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def _accept(self, given: dict[str, Any]) -> dict[str, Any]:
        accepted = {}
        for name, value in given.items():
            try:
                accepted[name] = _conform(value, self.declared[name])
            except TypeError as error:
                raise caller().error(f"'{name}' of {self.__name__}() {error}") from None
        return accepted

    def _note_order(self, trace: Trace, arguments: dict[str, Any]) -> None:
        scalar = None
        for name, value in arguments.items():
            if not isinstance(value, View):
                scalar = scalar or name
            elif scalar:
                order = sorted(arguments, key=lambda each: not isinstance(arguments[each], View))
                message = (
                    f"the hardware toolchain refuses the scalar '{scalar}' before the tensor '{name}' "
                    "(TaskArgs: cannot add tensor after scalar); put all tensors first, scalars last: "
                    f"{self.__name__}({', '.join(order)})"
                )
                trace.plan.findings.append(Finding(HardwareWarning, self._place, message))
                return

    @functools.cached_property
    def _place(self) -> Place:
        """The line of the `def`, if the source can be read."""
        with contextlib.suppress(Exception):
            return Place(self.function.__code__.co_filename, IncoreSource(self.function).line)
        return place_of(self.function)

    @contextlib.contextmanager
    def _on_device(self, trace: Trace, device: Any, arguments: dict[str, Any]) -> Iterator[Dispatch]:
        """The dispatch that this call belongs to, which is a new one if the host makes the call."""
        place, world_size = caller(), trace.plan.world_size
        if trace.dispatch:
            if device is not None:
                raise place.error("only a host function can choose a device; drop device= here")
            yield trace.dispatch
            return
        if device is None and world_size > 1:
            raise place.error(f"this dispatch names no device, and there are {world_size}; pass device=r")
        rank = as_number(device or 0)
        if type(rank) is not int or not 0 <= rank < world_size:
            raise place.error(
                f"unknown device {device!r}: device= is a position in device_ids, from 0 to {world_size - 1};"
                " loop over pl.range(pld.world_size())"
            )
        trace.visits[place, self, rank] += 1
        trace.dispatch = Dispatch(rank, place, (place, self, trace.visits[place, self, rank]), arguments)
        trace.plan.dispatches.append(trace.dispatch)
        try:
            yield trace.dispatch
        finally:
            trace.dispatch = None

    def compile(self, *arguments: Any, config: RunConfig | None = None, **keywords: Any) -> CompiledProgram:
        """Compile every kernel for arguments of these shapes and dtypes. The tensors are neither read nor written."""
        return CompiledProgram(self, self._bind(arguments, keywords), config or RunConfig())

    def _enter(self, arguments: dict[str, Any]) -> Any:
        """Trace the function as a whole program."""
        return self(**arguments, device=0)  # type: ignore[operator]

    def _refuse_direct_call(self) -> None:
        if not tracing.get() and not active.get():
            raise caller().error(
                f"{self.__name__}() cannot be called from plain Python; use {self.__name__}.compile(...), and call "
                "what that gives"
            )


def _conform(value: Any, declared: Tensor | Scalar | None) -> Any:
    if isinstance(value, View):
        if isinstance(declared, Scalar):
            raise TypeError(f"is declared as a scalar, but is given the tensor {value}")
        if declared is None:
            return value
        declared.check(value.shape, value.dtype)
        if declared.is_out and not value.is_writable:
            raise TypeError(f"is an output, but {value} is read-only in the caller; declare it as pl.Out there too")
        return dataclasses.replace(value, is_writable=declared.is_out)
    number = as_number(value)
    if number is None or isinstance(declared, Tensor):
        wanted = {Tensor: "a tensor", Scalar: "a number"}.get(type(declared), "a tensor or a number")
        advice = "; a tensor must come from the program's arguments" if hasattr(value, "shape") else ""
        raise TypeError(f"must be {wanted}, not {type(value).__name__}{advice}")
    return declared.convert(number) if declared else number


class DeviceFunction(Function):
    """`@pl.jit`: runs on one device, and calls incore functions one after another."""

    def __init__(self, function: Callable[..., Any], scope: dict[str, Any]) -> None:
        self._declare(function, scope)
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any, device: int | None = None, **keywords: Any) -> Any:
        self._refuse_direct_call()
        trace = current_trace(f"{self.__name__}(), a @pl.jit function,")
        accepted = self._accept(self._bind(arguments, keywords))
        self._note_order(trace, accepted)
        with self._on_device(trace, device, accepted):
            return self.function(**accepted)


class HostFunction(DeviceFunction):
    """`@pl.jit.host`: knows all the devices, and dispatches functions to them."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self._refuse_direct_call()
        if current_trace(f"{self.__name__}(), a host function,").dispatch:
            raise caller().error(f"{self.__name__}() is a host function, so a device function cannot call it")
        return self.function(**self._accept(self._bind(arguments, keywords)))

    def _enter(self, arguments: dict[str, Any]) -> Any:
        return self(**arguments)


class IncoreFunction(IncoreSource, Function):
    """`@pl.jit.incore`: a kernel. Called from another, it is compiled in place, and may take and return tiles."""

    def __init__(self, function: Callable[..., Any], scope: dict[str, Any]) -> None:
        self._declare(function, scope)
        super().__init__(function)
        self._needs_sizes: set[tuple[Any, ...]] = set()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if active.get():
            return super().__call__(*arguments, **keywords)
        self._refuse_direct_call()
        trace, device, blocks = current_trace(self.__name__), keywords.pop("device", None), keywords.pop("blocks", 1)
        if type(as_number(blocks)) is not int or not 0 < blocks < 1 << 31:
            raise caller().error(f"blocks= must be a positive integer, not {blocks!r}")
        accepted = self._accept(self._bind(arguments, keywords))
        self._note_order(trace, accepted)
        with self._on_device(trace, device, accepted) as dispatch:
            kernel, access = self._build(trace, accepted, dispatch.rank)
            sizes = [
                size
                for layout, view in zip(kernel.types, accepted.values(), strict=False)
                if isinstance(layout, Layout)
                for known, size in zip(layout.shape + layout.strides, view.shape + view.strides, strict=True)
                if known is None
            ]
            dispatch.launches.append(Launch(kernel, [*accepted.values(), *sizes], int(blocks)))
            self._record(trace, dispatch, kernel, accepted, access)
        return _views_named(kernel.returned, accepted)

    def _build(self, trace: Trace, arguments: dict[str, Any], rank: int) -> tuple[Kernel, dict[str, int]]:
        """One kernel for every size of the extents that are declared as None, unless the function needs such an extent
        at compile time, as a tile's. A constant access that is outside this size is reported by a kernel for it too."""
        exact = self._types(trace, arguments)
        opened = tuple(map(_opened, exact, self.declared.values()))
        if opened != exact and opened not in self._needs_sizes:
            try:
                kernel, access = trace.build(self, opened, rank)
                if all(arguments[name].shape[axis] >= least for name, axis, least in kernel.notes.least_extents):
                    return kernel, access
            except CompilationError:
                self._needs_sizes.add(opened)
        return trace.build(self, exact, rank)

    def _types(self, trace: Trace, arguments: dict[str, Any]) -> tuple[Any, ...]:
        def layout(view: View) -> Layout:
            buffer = view.buffer
            sharing = buffer.copy_stride if buffer.is_shared else 0, buffer.holds_signals
            return Layout(view.shape, view.strides, view.dtype, view.is_writable, trace.is_aligned(view), *sharing)

        return tuple(
            layout(value) if isinstance(value, View) else self.declared[name] or Scalar.of(value)
            for name, value in arguments.items()
        )

    def _record(
        self, trace: Trace, dispatch: Dispatch, kernel: Kernel, arguments: dict[str, Any], access: dict[str, int]
    ) -> None:
        trace.plan.findings += kernel.notes.findings
        if "rank" in arguments and trace.plan.world_size > 1 and "rank" not in self._names_used:
            message = f"{self.__name__}() never uses 'rank', so every device does the same; use it, or drop it"
            trace.plan.findings.append(Finding(MappingWarning, self._place, message))
        for name, view in arguments.items():
            if not isinstance(view, View):
                continue
            if view.buffer.rank not in (None, dispatch.rank):
                raise caller().error(f"{view} belongs to device {view.buffer.rank}; make it with pld.shared instead")
            writes = view.is_writable and bool(access[name] & _core.TW_WRITES)
            dispatch.touched[view] = dispatch.touched.get(view, False) or writes
        for name, offset, shape in kernel.notes.certain_stores:
            view = arguments[name]
            dispatch.certain_stores.add(
                View(view.buffer, shape, view.strides[len(view.strides) - len(shape) :], view.offset + offset)
            )

    @functools.cached_property
    def _names_used(self) -> set[str]:
        return {node.id for node in ast.walk(self.definition) if isinstance(node, ast.Name)}


def _opened(layout: Any, declared: Tensor | Scalar | None) -> Any:
    """`layout` without the extents that are declared as None, or the strides that may change with them."""
    if not isinstance(declared, Tensor) or not declared.shape or None not in declared.shape:
        return layout
    if layout.copy_stride or max(layout.shape) >= 1 << 31:
        return layout
    shape = declared.shape
    strides = tuple(
        stride if None not in shape[axis + 1 :] and stride == math.prod(layout.shape[axis + 1 :]) else None
        for axis, stride in enumerate(layout.strides)
    )
    return layout._replace(shape=shape, strides=strides)


def _views_named(names: Any, arguments: dict[str, Any]) -> Any:
    return tuple(_views_named(name, arguments) for name in names) if isinstance(names, tuple) else arguments.get(names)


class _Jit:
    """`@jit` makes a device function, `@jit.host` a host function and `@jit.incore` a kernel."""

    def __call__(self, function: Callable[..., Any]) -> DeviceFunction:
        return DeviceFunction(function, sys._getframe(1).f_locals)

    def host(self, function: Callable[..., Any]) -> HostFunction:
        return HostFunction(function, sys._getframe(1).f_locals)

    def incore(self, function: Callable[..., Any]) -> IncoreFunction:
        return IncoreFunction(function, sys._getframe(1).f_locals)


jit = _Jit()
