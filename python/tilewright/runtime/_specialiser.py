"""The slow half of a launch: what the extension's Binder calls the first time that it meets a key."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tilewright import _core
from tilewright._frontend import build_kernel, dialects
from tilewright._frontend.guards import Guards

from . import _background, _gpu
from ._arguments import entry_for, operand_count
from ._compiled import CompiledKernel
from ._options import OPTION_NAMES, Options, settle_options

if TYPE_CHECKING:
    from .jit import JITFunction

# Told of each kernel before its first launch.
load_observers: list[Callable[[CompiledKernel], None]] = []


class Specialisation:
    """A function's IR for one set of types, constants and options, and the variants compiled from it."""

    def __init__(self, owner: Specialiser, entries: Sequence[Any], given: dict[str, Any], options: Options) -> None:
        self.owner = owner
        self.entries = entries
        self.given = given
        self.options = options
        self.guards = Guards()
        self.ir = build_kernel(owner.function, entries, options, self.guards)
        # For each parameter of the IR, the Python parameter that it came from.
        self.sources = [
            owner.function.params[i] for i, entry in enumerate(entries) for _ in range(operand_count(entry))
        ]
        self.kernel = self.create_kernel(options)
        self.loaded: list[CompiledKernel | None] = []  # by variant number; the extension reads it
        self._compiled: dict[int, CompiledKernel] = {}

    def create_kernel(self, options: Options) -> _core.Kernel:
        return _core.Kernel(
            self.ir,
            bytes(parameter._ignored_facts for parameter in self.sources),
            options.device,
            architecture=0 if options.device >= 0 else options.arch,
            warps=options.num_warps,
            stages=max(options.num_stages, 1),
            register_limit=options.maxnreg or 0,
            separate_multiply_add=not options.enable_fp_fusion,
            is_cooperative=options.launch_cooperative_grid,
            checking=options.check,
        )

    def prepare(self, arguments: bytes, must_load: bool) -> Any:
        """The CompiledKernel for these argument words: ready to launch, or else as `warmup` returns it."""
        variant = self.kernel.variant(arguments)
        compiled = self._compiled.setdefault(variant.number, CompiledKernel(self, variant, arguments))
        if not must_load:
            if handle := _background.handler.get():
                if self.options.backend == "cuda":
                    _gpu.offer_packaged_ptxas()
                return handle(compiled)
            compiled._compile()
            return compiled
        compiled._init_handles()
        self.loaded.extend([None] * (variant.number + 1 - len(self.loaded)))
        self.loaded[variant.number] = compiled
        for observe in load_observers:
            observe(compiled)
        if self.options.backend == "cuda" and not _background.handler.get():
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
    watched: Guards


class Specialiser:
    """The kernels that have been compiled from one function, with each parameter read as its entry in `kinds`."""

    def __init__(self, function: JITFunction, kinds: bytes) -> None:
        self.function = function
        self.kinds = kinds
        self.table: dict[Any, Entry] = {}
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
            made = Specialisation(self, entries, given, settle_options(given, device, function.debug))
            entry = Entry(made.kernel, made.loaded, (), made.prepare, made.guards)
        entry = self.table[key] = entry._replace(guards=entry.watched.current())
        return entry
