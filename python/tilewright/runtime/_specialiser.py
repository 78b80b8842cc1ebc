"""The slow half of a launch: what the extension's Binder calls the first time that it meets a key."""

from __future__ import annotations

import dataclasses
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tilewright import _core
from tilewright._frontend import build_kernel, dialects, dtypes
from tilewright._frontend.constants import is_same_constant
from tilewright._frontend.guards import Guards
from tilewright._frontend.kernel import hide_our_frames
from tilewright._frontend.values import constexpr
from tilewright.errors import ArgumentError, CompilationError

from . import _background, _gpu, _hooks, _npu
from ._arguments import entry_for, operand_count
from ._arrays import ANY_DEVICE, CPU
from ._compiled import CompiledKernel
from ._options import OPTION_NAMES, Options, settle_options
from ._progress import Progress

if TYPE_CHECKING:
    from .jit import JITFunction

# Told of each kernel before its first launch.
load_observers: list[Callable[[CompiledKernel], None]] = []
MOST_SPECIALISATIONS = 512  # of one function, in memory


class Specialisation:
    """A function's IR for one set of types, constants and options, and the variants compiled from it."""

    twin: Specialisation | None = None  # under `--ascend`, the same for that chip, which must compile first

    def __init__(self, owner: Specialiser, entries: Sequence[Any], given: dict[str, Any], options: Options) -> None:
        self.owner = owner
        self.entries = entries
        self.given = given
        self.options = options
        self.guards = Guards()
        chip = _npu.chip_of(dict(options.vendor_options)["target"])[0] if options.backend == "npu" else None
        dialect = _npu.dialect(chip) if chip else dialects.selected
        self.ir = build_kernel(owner.function, entries, options, self.guards, dialect)
        self._start()
        if dialect.hardware and not chip:
            self.twin = self.for_ascend(dialect.hardware)

    def _start(self) -> None:
        # For each parameter of the IR, the Python parameter that it came from.
        parameters = zip(self.owner.function.params, self.entries, strict=True)
        self.sources = [parameter for parameter, entry in parameters for _ in range(operand_count(entry))]
        self.kernel = self.create_kernel(self.options)
        self.loaded: list[CompiledKernel | None] = []  # by variant number; the extension reads it
        self._compiled: dict[int, CompiledKernel] = {}

    def for_ascend(self, chip: str) -> Specialisation:
        given = self.given | {"check": False}
        options = settle_options(given, ANY_DEVICE, self.owner.function.debug, part=_npu.part_of(chip))
        return Specialisation(self.owner, self.entries, given, options)

    def __getstate__(self) -> tuple[Any, ...]:
        """It travels as IR text, since its function may not: the disk cache then has the code."""
        options = self.options if self.options.device == CPU else dataclasses.replace(self.options, device=ANY_DEVICE)
        pinned = self.owner.pinned[1] if self.owner.pinned else None
        return self.owner.function, self.owner.kinds, self.entries, self.given, options, self.kernel.text(), pinned

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        function, kinds, self.entries, self.given, self.options, self.ir, pinned = state
        self.owner, self.guards = Specialiser(function, kinds), Guards()
        self._start()
        if pinned is not None:
            self.owner.pinned = self, pinned

    def changed(self, **options: Any) -> Specialisation:
        """The same IR with other options for the back end, under a Specialiser of its own."""
        other = object.__new__(Specialisation)
        vars(other).update(vars(self), options=dataclasses.replace(self.options, **options))
        other.owner = Specialiser(self.owner.function, self.owner.kinds)
        other._start()
        return other

    def release(self) -> None:
        """Break the cycles through its kernels, so that their memory need not wait for the garbage collector."""
        for compiled in list(self._compiled.values()):
            vars(compiled).pop("run", None)
        self._compiled.clear()
        self.loaded.clear()

    def variant_for(self, arguments: bytes) -> CompiledKernel:
        """Not compiled yet."""
        return CompiledKernel(self, self.kernel.variant(arguments), arguments)

    def settle_on_gpu(self) -> None:
        """Give a kernel that was compiled for an architecture the current GPU as its own."""
        if self.options.device == ANY_DEVICE:
            self.kernel.device = _gpu.current_device()
            self.options = dataclasses.replace(self.options, device=self.kernel.device)

    def runs_on(self, device: int) -> bool:
        if CPU in (device, self.options.device) or device >= _npu.FIRST_DEVICE or self.options.backend == "npu":
            return device == self.options.device
        return bool(_core.describe_gpu(device)["arch"] == self.options.arch)

    def create_kernel(self, options: Options) -> _core.Kernel:
        if options.backend == "npu":
            _npu.offer_packaged_compiler()
        return _core.Kernel(
            self.ir,
            bytes(parameter._ignored_facts for parameter in self.sources),
            options.device,
            architecture=0 if options.device >= 0 and options.backend == "cuda" else options.arch,
            warps=options.num_warps,
            stages=max(options.num_stages, 1),
            register_limit=options.maxnreg or 0,
            separate_multiply_add=not options.enable_fp_fusion,
            is_cooperative=options.launch_cooperative_grid,
            checking=options.check,
            is_plain=options.is_plain,
            ptxas=os.fsencode(options.ptxas),
            for_ascend=options.backend == "npu",
        )

    def prepare(self, arguments: bytes, must_load: bool) -> Any:
        """The CompiledKernel for these argument words: ready to launch, or else as `warmup` returns it."""
        if (pinned := self.owner.pinned) and pinned[0] is self and self.kernel.variant(pinned[1]).suits(arguments):
            arguments = pinned[1]
        variant = self.kernel.variant(arguments)
        is_new = variant.number not in self._compiled and not pinned
        compiled = self._compiled.setdefault(variant.number, CompiledKernel(self, variant, arguments))
        prepared = self._make_ready(compiled, variant.number, must_load)
        if is_new:
            _hooks.tell_of_compilation(compiled, is_warmup=not must_load)
        return prepared

    def _make_ready(self, compiled: CompiledKernel, number: int, must_load: bool) -> Any:
        if not must_load:
            if handle := _background.handler.get():
                if self.options.backend == "cuda":
                    _gpu.offer_packaged_ptxas()
                return handle(compiled)
            compiled._compile()
            return compiled
        with Progress(f"compiling {compiled.name}"):
            compiled._init_handles()
        self.loaded.extend([None] * (number + 1 - len(self.loaded)))
        self.loaded[number] = compiled
        for observe in load_observers:
            observe(compiled)
        if self.options.backend == "cuda" and not _background.handler.get() and not self.owner.pinned:
            self._tell_of_fewer_stages(compiled)
        return compiled

    def _tell_of_fewer_stages(self, compiled: CompiledKernel) -> None:
        function, asked, used = self.owner.function, self.options.num_stages, compiled.metadata.num_stages
        if 0 < used < asked:
            message = f"'{function.__name__}' runs with num_stages={used}, since {asked} would not fit in shared memory"
            registry = function.__dict__.setdefault("_warning_registry", {})
            warnings.warn_explicit(message, RuntimeWarning, function.file, function.line, registry=registry)


class Entry(NamedTuple):
    """What the extension finds under a key, in the order that its dispatch.c expects."""

    kernel: _core.Kernel
    loaded: list[CompiledKernel | None]
    guards: tuple[tuple[Any, str, Any], ...]  # a module's dict or a closure's cell, a name, and the object it held
    prepare: Callable[[bytes, bool], Any]
    pinned: _core.Variant | None  # which is launched for any arguments that it suits
    watched: Guards


def _accepts(compiled: Any, given: Any) -> bool:
    """Whether a kernel that was compiled for one entry takes an argument whose entry is the other."""
    if isinstance(compiled, constexpr):
        return isinstance(given, constexpr) and is_same_constant(compiled.value, given.value)
    if isinstance(compiled, dtypes.dtype):
        return isinstance(given, dtypes.dtype) and compiled._layout == given._layout
    if isinstance(compiled, tuple):
        return isinstance(given, tuple) and len(compiled) == len(given) and all(map(_accepts, compiled, given))
    return bool(compiled == given) and getattr(given, "_is_aligned", True)


class Specialiser:
    """The kernels that have been compiled from one function, with each parameter read as its entry in `kinds`."""

    def __init__(self, function: JITFunction, kinds: bytes) -> None:
        self.function = function
        self.kinds = kinds
        self.table: dict[Any, Entry] = {}
        self.pinned: tuple[Specialisation, bytes] | None = None  # what `compile` made, and its variant's arguments
        function._specialisers.add(self)
        self.put_aside: dict[dialects.Dialect, dict[Any, Entry]] = {}
        dialects.specialisers.add(self)
        self.defaults = {p.name: p.default for p in function.params if p.has_default}
        self.positional_count = sum(p.kind != p.KEYWORD_ONLY for p in function.signature.parameters.values())
        self.slot_names = (*function.arg_names, *OPTION_NAMES)
        self.binder = _core.Binder(
            function.__name__,
            self.slot_names,
            kinds,
            self.positional_count,
            self.defaults,
            self.table,
            self._specialise,
        )

    def _specialise(self, key: Any, values: tuple[Any, ...], given: dict[str, Any], device: int) -> Entry:
        function = self.function
        entry = self.table.get(key)
        if entry is None or entry.watched.first_change():
            entries = [
                entry_for(value, kind, parameter.is_const)
                for parameter, kind, value in zip(function.params, self.kinds, values, strict=True)
            ]
            if "check" in function.arg_names:  # then the keyword is the kernel's own, as it is in Triton
                given.pop("check", None)
            try:
                entry = self._pinned_entry(entries, device) or self._new_entry(entries, given, device)
            except CompilationError as error:
                hide_our_frames(error)
                if sys.version_info < (3, 11):  # where a bare `raise` would put them back
                    raise error
                raise
        entry = self.table[key] = entry._replace(guards=entry.watched.current())
        if len(self.table) > MOST_SPECIALISATIONS:
            self._forget_oldest()
        return entry

    def _forget_oldest(self) -> None:
        """Launches do not note their use, so it may be a busy one. Then its code comes back from the disk cache."""
        entry = self.table.pop(next(iter(self.table.copy())), None)  # another thread may be changing it
        if entry and not entry.pinned:
            entry.prepare.__self__.release()  # type: ignore[attr-defined]

    def _pinned_entry(self, entries: Sequence[Any], device: int) -> Entry | None:
        if not self.pinned:
            return None
        made, arguments = self.pinned
        if not (made.runs_on(device) and all(map(_accepts, made.entries, entries))):
            return None
        return Entry(made.kernel, made.loaded, (), made.prepare, made.kernel.variant(arguments), Guards())

    def _new_entry(self, entries: Sequence[Any], given: dict[str, Any], device: int) -> Entry:
        function = self.function
        if function.fn is None:
            raise ArgumentError(
                f"{function.__name__}() was compiled in another process, for other types or another device than these"
            )
        options = settle_options(given, device, function.debug)
        if options.backend == "cuda" and function._ptxas:
            options = dataclasses.replace(options, ptxas=function._ptxas)
        made = Specialisation(self, entries, given, options)
        return Entry(made.kernel, made.loaded, (), made.prepare, None, made.guards)
