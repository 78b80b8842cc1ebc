"""What a launch returns: one variant of a kernel, with its code and its use of the device."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from tilewright import _core, knobs
from tilewright._frontend.values import constexpr
from tilewright.errors import OutOfResources, ToolchainError, UnsupportedLanguageConstruct

from . import _gpu, _hooks, _npu, _printing
from ._arrays import ANY_DEVICE
from ._options import Options
from .driver import GPUTarget

if TYPE_CHECKING:
    from ._specialiser import Specialisation

_STAGES = {
    "cpu": {
        "ir": _core.TW_STAGE_IR,
        "optimised_ir": _core.TW_STAGE_OPTIMISED_IR,
        "c": _core.TW_STAGE_SOURCE,
        "so": _core.TW_STAGE_BINARY,
    },
    "cuda": {
        "ir": _core.TW_STAGE_IR,
        "optimised_ir": _core.TW_STAGE_OPTIMISED_IR,
        "ptx": _core.TW_STAGE_SOURCE,
        "cubin": _core.TW_STAGE_BINARY,
    },
    "npu": {
        "ir": _core.TW_STAGE_IR,
        "optimised_ir": _core.TW_STAGE_OPTIMISED_IR,
        "linalg": _core.TW_STAGE_SOURCE,
        "hivm": _core.TW_STAGE_VENDOR_IR,
        "npubin": _core.TW_STAGE_BINARY,
    },
}
_TRITON_STAGES = {
    "source": _core.TW_STAGE_IR,
    "ttir": _core.TW_STAGE_IR,
    "ttgir": _core.TW_STAGE_TARGET_IR,
    "llir": _core.TW_STAGE_SOURCE,
    "ttadapter": _core.TW_STAGE_SOURCE,
}


class _Stages(Mapping[str, Any]):
    """A kernel's code at each stage, made when asked for. Triton's names give the nearest stage of ours."""

    def __init__(self, specialisation: Specialisation, variant: _core.Variant, arguments: bytes) -> None:
        self._specialisation = specialisation
        self.variant = variant
        self._arguments = arguments
        self._stages = _STAGES[specialisation.options.backend]

    def __reduce__(self) -> tuple[Any, ...]:
        return _stages_of, (self._specialisation, self._arguments)

    def __iter__(self) -> Iterator[str]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)

    def __contains__(self, name: object) -> bool:
        return name in self._stages or name in _TRITON_STAGES

    def __getitem__(self, name: str) -> Any:
        if name == "sass" and "cubin" in self:
            return _run_toolkit("cuobjdump", self["cubin"], "--dump-sass").decode()
        stage = {**_TRITON_STAGES, **self._stages}[name]
        code = _gpu.with_packaged_tools(lambda: self.variant.stage(stage))
        if name == "cubin" and not code.startswith(b"\x7fELF"):  # the driver keeps its own to itself
            return _assemble(self["ptx"])
        return code if stage == _core.TW_STAGE_BINARY else code.decode()


def _stages_of(specialisation: Specialisation, arguments: bytes) -> _Stages:
    return _Stages(specialisation, specialisation.kernel.variant(arguments), arguments)


def _run_toolkit(name: str, code: bytes, *flags: str) -> bytes:
    """What a program of the CUDA toolkit makes of `code`: the file `output` if the flags name it, or its text."""
    import pathlib
    import shutil
    import subprocess
    import tempfile

    program = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if not program:
        raise ToolchainError(f"showing this stage needs {name}, from the CUDA toolkit")
    with tempfile.TemporaryDirectory() as folder:
        pathlib.Path(folder, "input").write_bytes(code)
        result = subprocess.run([program, *flags, "input"], capture_output=True, cwd=folder)
        if result.returncode:
            raise ToolchainError(f"{name} failed:\n{result.stderr.decode(errors='replace')}")
        return pathlib.Path(folder, "output").read_bytes() if "output" in flags else result.stdout


def _assemble(ptx: str) -> bytes:
    target = ptx.partition(".target")[2].split()[0].rstrip(",")
    flags = ["--compile-only"] if re.search(r"\.extern \.func.* tw_", ptx) else []
    return _run_toolkit("ptxas", ptx.encode(), f"-arch={target}", *flags, "-o", "output")


class KernelMetadata(SimpleNamespace):
    def _asdict(self) -> dict[str, Any]:
        """Programs know it as a named tuple."""
        return dict(vars(self))


class CompiledKernel:
    """One variant of a kernel. `compiled[grid](*arguments)` launches it again.

    PyTorch sends one from a worker by pickling its `__dict__`, with None for `run`.
    """

    launch_enter_hook = launch_exit_hook = None  # programs pass these on to `run`

    def __init__(self, specialisation: Specialisation, variant: _core.Variant, arguments: bytes) -> None:
        self._specialisation = specialisation
        self._arguments = arguments
        self._is_twin_checked = False
        self.name = specialisation.owner.function._kernel_name(specialisation.entries)
        self._stages = _Stages(specialisation, variant, arguments)
        self.asm: Mapping[str, Any] = self._stages

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "run"}

    @property
    def _variant(self) -> _core.Variant:
        return self._stages.variant

    @property
    def _options(self) -> Options:
        return self._specialisation.options

    def _for_ascend(self, chip: str) -> CompiledKernel:
        """The same variant for a chip."""
        return self._specialisation.for_ascend(chip).variant_for(self._arguments)

    def _check_for_ascend(self) -> None:
        """Take a kernel for Ascend as far as the tools that are here go."""
        self.asm["linalg"]
        if _npu.compiler():
            self.asm["hivm"]
            return
        for place, text in _core.remarks(self._variant):
            self._warn(f'{text}. For the verdict of Huawei\'s compiler, pip install "tilewright[ascend]"', place)

    def _warn(self, message: str, place: tuple[str, int] | None) -> None:
        function = self._specialisation.owner.function
        registry = function.__dict__.setdefault("_warning_registry", {})
        warnings.warn_explicit(message, RuntimeWarning, *(place or (function.file, function.line)), registry=registry)

    def _check_twin(self) -> None:
        """Under `--ascend`, compile the same variant for that chip, and raise the vendor's complaint if it has one."""
        made = self._specialisation.twin
        if not made or self._is_twin_checked:
            return
        twin = made.variant_for(self._arguments)
        # The chip may well run a kernel that our back end cannot write, or on which the vendor's compiler crashes.
        try:
            twin.asm["linalg"]
        except UnsupportedLanguageConstruct as gap:
            place = (gap.file, gap.line) if gap.file else None
            self._warn(f"'{self.name}' is not checked by Huawei's compiler: {gap.error_message}", place)
        else:
            try:
                twin._check_for_ascend()
            except ToolchainError as failure:
                if "Huawei's compiler crashed" not in str(failure):
                    raise
                self._warn(f"'{self.name}' is not checked by Huawei's compiler, which crashed on it", None)
        self._is_twin_checked = True

    def _compile(self) -> None:
        self._check_twin()
        if self._options.device >= 0:
            with contextlib.suppress(OutOfResources):  # if only loading meets it, it is for a launch to raise
                self._init_handles()  # the driver assembles as it loads
        _gpu.with_packaged_tools(lambda: self._variant.stage(_core.TW_STAGE_BINARY))

    def _init_handles(self) -> None:
        """Load the kernel, which is when it can prove too large for the device."""
        self._check_twin()
        if self._options.backend == "npu" and self._options.device == ANY_DEVICE:
            return
        if not vars(self).get("run"):
            vars(self)["run"] = self._make_runner()
        self._specialisation.settle_on_gpu()
        _gpu.with_packaged_tools(self._variant.load)

    def _loaded(self, field: str) -> int:
        self._init_handles()
        return int(self._variant.describe()[field])

    @functools.cached_property
    def metadata(self) -> KernelMetadata:
        facts, options = self._variant.describe(), self._options
        fields = {**vars(options), "num_stages": facts["stages"] or options.num_stages}
        del fields["device"], fields["ptxas"]
        arch = dict(fields.pop("vendor_options")).get("target", options.arch)
        target = GPUTarget(options.backend, arch, 32 if options.backend == "cuda" else 0)
        shared = facts["shared_bytes"] if options.backend == "cuda" else 1  # programs divide by it
        fields |= {"name": self.name, "hash": facts["hash"], "shared": shared, "threads": facts["threads"]}
        if options.is_plain:  # these are what its launcher goes by
            fields |= {"name": facts["entry"], "num_warps": facts["threads"] // target.warp_size}
        return KernelMetadata(target=target, cluster_dims=(1, 1, 1), **fields)

    @property
    def packed_metadata(self) -> tuple[int, int, int]:
        return self.metadata.num_warps, self.metadata.num_ctas, self.metadata.shared

    @property
    def hash(self) -> str:
        return str(self.metadata.hash)

    @functools.cached_property
    def src(self) -> Any:
        from tilewright.compiler import ASTSource

        function, entries = self._specialisation.owner.function, self._specialisation.entries
        constants = {function.arg_names[i]: value for i, value in self._constants.items()}
        return ASTSource(function, dict(zip(function.arg_names, entries, strict=True)), constants)

    @property
    def function(self) -> int:
        return self._loaded("function")

    @property
    def module(self) -> int:
        return self._loaded("module")

    @property
    def n_regs(self) -> int:
        """Registers for each thread. On the CPU it is 1, since programs divide by it."""
        return self._loaded("registers") or 1

    @property
    def n_spills(self) -> int:
        """Words of local memory for each thread."""
        return self._loaded("local_bytes") // 4

    @property
    def n_max_threads(self) -> int:
        return self._loaded("thread_limit") or 1024

    # ---- Launching again ----

    @functools.cached_property
    def _constants(self) -> dict[int, Any]:
        entries = self._specialisation.entries
        return {i: entry.value for i, entry in enumerate(entries) if isinstance(entry, constexpr)}

    def _complete(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """A value for every parameter, from all of them or from those that are not declared constant."""
        parameters = self._specialisation.owner.function.params
        if len(arguments) == len(parameters):
            values = list(arguments)
        elif len(arguments) == sum(not parameter.is_constexpr for parameter in parameters):
            remaining = iter(arguments)
            values = [None if parameter.is_constexpr else next(remaining) for parameter in parameters]
        else:
            raise TypeError(f"{self.name}() takes {len(parameters)} arguments but {len(arguments)} were given")
        for index, value in self._constants.items():
            if values[index] is None or parameters[index].is_constexpr:
                values[index] = value
        return tuple(values)

    def _launch(self, grid: Any, *arguments: Any, stream: Any = None) -> None:
        # Through the binder, so that arguments for which this variant would be wrong get their own.
        owner, values = self._specialisation.owner, self._complete(arguments)
        given, names = self._specialisation.given, owner.function.arg_names
        # A parameter named like an option, as `num_stages` often is, sets that option only as a keyword.
        count = min([owner.positional_count, *(names.index(name) for name in given if name in names)])
        keywords = given | dict(zip(names[count:], values[count:], strict=True))
        if stream is not None:
            keywords["stream"] = stream
        owner.binder.launch(grid, *values[:count], **keywords)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return functools.partial(self._launch, grid)

    def run(self, x: int, y: int, z: int, stream: Any, *rest: Any) -> None:
        """Triton's low-level launch. The function, the metadata and the hooks, five in all, precede the arguments.

        Once the kernel is loaded, the extension's Runner takes this method's place.
        """
        self._init_handles()
        vars(self)["run"](x, y, z, stream, *rest)

    def _make_runner(self) -> _core.Runner:
        owner, given = self._specialisation.owner, self._specialisation.given
        parameters = owner.function.params
        constants = [self._constants.get(index) for index in range(len(parameters))]
        # What `compile` was given as a constant is one, however it is declared and whatever a launcher passes for it.
        fixed = bytes(each.num in self._constants and bool(each.is_constexpr or owner.pinned) for each in parameters)
        presets = (*constants, *map(given.get, owner.slot_names[len(parameters) :]))
        return _core.Runner(owner.binder, presets, fixed, self._complete, self._describe_launch)

    # ---- Hooks ----

    def _describe_launch(self, grid: Any, stream: Any, arguments: tuple[Any, ...]) -> _hooks.LaunchMetadata:
        function = self._specialisation.owner.function
        own, values = function.launch_metadata, dict(zip(function.arg_names, arguments, strict=False))
        data = {"name": self.name, "function": self.function, "stream": stream}
        return _hooks.LaunchMetadata(data, functools.partial(own, grid, self.metadata, values) if own else None)

    def launch_metadata(self, grid: Any, stream: Any, *arguments: Any) -> _hooks.LaunchMetadata | None:
        """What to pass to `run` for the launch hooks."""
        has_hooks = knobs.runtime.launch_enter_hook or knobs.runtime.launch_exit_hook
        return self._describe_launch(grid, stream, arguments) if has_hooks else None

    def _announce(self, grid: tuple[int, int, int], stream: int, values: dict[str, Any]) -> Callable[[], None]:
        arguments = tuple(map(values.get, self._specialisation.owner.function.arg_names))
        return _hooks.announce(self.name, self._describe_launch(grid, stream, arguments))

    def _relay_prints(self) -> Callable[[int], None]:
        options = self._specialisation.options
        return _printing.relay(options.device if options.backend == "cuda" else None)

    # ---- For the autotuner and the tests ----

    def _access(self) -> dict[str, int]:
        """For each parameter by name: 1 if the kernel may read through it, plus 2 if it may write."""
        access: dict[str, int] = {}
        for parameter, bits in zip(self._specialisation.sources, self._specialisation.kernel.access(), strict=True):
            access[parameter.name] = access.get(parameter.name, 0) | bits
        return access

    def _ptx_for(self, arch: int) -> str | None:
        """The same variant's PTX for another GPU; None if that GPU could not run it."""
        kernel = self._specialisation.create_kernel(dataclasses.replace(self._options, device=ANY_DEVICE, arch=arch))
        try:
            return kernel.variant(self._arguments).stage(_core.TW_STAGE_SOURCE).decode()
        except (OutOfResources, UnsupportedLanguageConstruct):
            return None
