"""What `compile` gives: a function bound to its devices, with every kernel that it launches loaded."""

from __future__ import annotations

import dataclasses
import threading
from typing import TYPE_CHECKING, Any

from tilewright._frontend.dtypes import type_of_layout
from tilewright.errors import ArgumentError
from tilewright.runtime._arrays import Array, describe_array
from tilewright.runtime._compiled import CompiledKernel

from ._config import SIMULATOR, RunConfig, device_ids
from ._devices import open_device
from ._diagnostics import Finding, HardwareWarning, caller
from ._kernels import Kernel
from ._plan import Plan
from ._tracing import Trace, tracing
from ._types import Tensor, as_number, describe
from ._views import Buffer, View
from ._workers import Workers

if TYPE_CHECKING:
    from ._functions import Function, IncoreFunction

_REMEMBERED_PLANS = 16


class CompiledProgram:
    """Call it, any number of times, on tensors of the shapes and dtypes that it was compiled for.

    An extent that its function declares as None may differ.
    """

    def __init__(self, entry: Function, examples: dict[str, Any], config: RunConfig) -> None:
        if not isinstance(config, RunConfig):
            raise ArgumentError(f"{caller()}: config must be a RunConfig, not {config!r}")
        try:
            self._device_ids = device_ids(config)
        except ArgumentError as error:
            raise ArgumentError(f"{caller()}: {error}") from None
        self._entry, self._platform = entry, config.platform
        self._devices = [open_device(config.platform, each, len(self._device_ids)) for each in self._device_ids]
        self._workers = Workers(self._devices)
        self._kernels: dict[Any, Kernel] = {}
        self._access: dict[Any, dict[str, int]] = {}
        self._plans: dict[Any, Plan] = {}
        self._warned: set[Finding] = set()
        self._lock = threading.Lock()
        self._examples = self._describe(examples)
        self._plan_for(self._examples)

    @property
    def kernel_count(self) -> int:
        """How many kernels have been compiled for it."""
        return len(self._kernels)

    def kernels_for_ascend(self, chip: str) -> list[CompiledKernel]:
        """Each of them compiled for "a2", "a3" or "950", as `tilewright.compiler.compile` would give it."""
        kernels = [self._devices[0].load(kernel)._for_ascend(chip) for kernel in self._kernels.values()]
        for kernel in kernels:
            kernel._check_for_ascend()
        return kernels

    def __call__(self, *arguments: Any, config: RunConfig | None = None, **keywords: Any) -> Any:
        """Run the program to its end on every device. Gives those of the tensors that its function returns."""
        self._check_config(config)
        given = self._entry._bind(arguments, keywords)
        described = self._describe(given)
        for name, array in described.items():
            before, now = _summary(self._examples[name]), _summary(array)
            if before != now and not _is_open_to(self._entry.declared[name], array):
                raise ArgumentError(
                    f"{caller()}: '{name}' has the wrong shape or dtype: {self._entry.__name__} was compiled for "
                    f"{before}, and is given {now}; compile it again for these arguments"
                )
        with self._lock:
            plan = self._plan_for(described)
            self._workers.run(plan, list(described.values()))
        return _results(plan.result, list(given.values()))

    def _check_config(self, config: RunConfig | None) -> None:
        if config is None:
            return
        ids = config.distributed_config.device_ids if config.distributed_config else self._device_ids
        if (config.platform, ids) != (self._platform, self._device_ids):
            raise ArgumentError(
                f"{caller()}: this was compiled for devices {list(self._device_ids)} of {self._platform!r}, not "
                f"{list(ids)} of {config.platform!r}; compile it again with that config"
            )

    def _describe(self, given: dict[str, Any]) -> dict[str, Any]:
        """Each argument as a number or an Array."""
        described: dict[str, Any] = {}
        for name, value in given.items():
            number = as_number(value)
            array = describe_array(value) if number is None else None
            if number is None and (array is None or not array.shape or 0 in array.shape):
                raise ArgumentError(f"{caller()}: '{name}' must be a number, or a tensor with elements, not {value!r}")
            if array and not all(device.can_use(array) for device in self._devices):
                raise ArgumentError(
                    f"{caller()}: '{name}' is on cuda:{array.device}, which not every device of this program can use; "
                    "pass a tensor that is on the CPU"
                )
            if array and array.is_read_only and getattr(self._entry.declared[name], "is_out", False):
                raise ArgumentError(f"{caller()}: '{name}' is an output, but the array is read-only")
            described[name] = array or number
        return described

    def _plan_for(self, arguments: dict[str, Any]) -> Plan:
        """The host function runs again only for new scalars or sizes, or for tensors that are laid out another way."""
        key = tuple(
            (tuple(each.shape), tuple(each.strides), each.is_read_only, self._devices[0].is_aligned(each))
            if isinstance(each, Array)
            else repr(each)
            for each in arguments.values()
        )
        if key not in self._plans:
            if len(self._plans) == _REMEMBERED_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = self._trace(arguments)
        return self._plans[key]

    def _trace(self, arguments: dict[str, Any]) -> Plan:
        plan, arrays, views = Plan(len(self._devices)), list(arguments.values()), dict(arguments)
        for position, (name, array) in enumerate(arguments.items()):
            if isinstance(array, Array):
                buffer = Buffer(name, tuple(array.shape), _element(array), position)
                view = View.of(buffer, [stride // array.itemsize for stride in array.strides])
                views[name] = dataclasses.replace(view, is_writable=not array.is_read_only)

        def is_aligned(view: View) -> bool:
            position = view.buffer.argument
            is_start_aligned = self._devices[0].is_aligned(None if position is None else arrays[position])
            return is_start_aligned and view.offset * max(view.dtype.itemsize, 1) % 16 == 0

        token = tracing.set(Trace(plan, is_aligned, self._build))
        try:
            plan.result = self._entry._enter(views)
        finally:
            tracing.reset(token)
        plan.finish()
        for finding in plan.findings:
            if finding not in self._warned and (finding.kind is not HardwareWarning or self._platform == SIMULATOR):
                finding.give()
                self._warned.add(finding)
        return plan

    def _build(self, function: IncoreFunction, types: tuple[Any, ...], rank: int) -> tuple[Kernel, dict[str, int]]:
        kernel = self._kernels.get((function, types)) or Kernel(function.function, types, len(self._devices))
        device = self._devices[rank]
        if (kernel, device.number) not in self._access:
            self._access[kernel, device.number] = device.load(kernel)._access()
        self._kernels[function, types] = kernel
        return kernel, self._access[kernel, device.number]


def _element(array: Array) -> Any:
    return type_of_layout((array.scalar, 0, ()))


def _is_open_to(declared: Any, argument: Any) -> bool:
    if not isinstance(declared, Tensor) or not isinstance(argument, Array) or None not in (declared.shape or ()):
        return False
    try:
        declared.check(tuple(argument.shape), _element(argument))
    except TypeError:
        return False
    return True


def _summary(argument: Any) -> str:
    return describe(argument.shape, _element(argument)) if isinstance(argument, Array) else "a number"


def _results(result: Any, given: list[Any]) -> Any:
    if isinstance(result, tuple):
        return tuple(_results(each, given) for each in result)
    if not isinstance(result, View):
        return result
    is_argument = result.buffer.argument is not None and result.shape == result.buffer.shape
    return given[result.buffer.argument or 0] if is_argument else None
