"""Compile a kernel from the types of its parameters, with no launch, and for a GPU or an NPU that need not be here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilewright import _core
from tilewright._frontend import KnownInteger, dtypes
from tilewright._frontend.values import constexpr, like
from tilewright.errors import ArgumentError, CompilationError
from tilewright.language import str_to_ty, tensor_descriptor_type
from tilewright.runtime import _arguments, _npu
from tilewright.runtime._arrays import ANY_DEVICE, CPU
from tilewright.runtime._compiled import CompiledKernel
from tilewright.runtime._options import DIALECT_OPTION, OPTION_NAMES, settle_options
from tilewright.runtime._specialiser import Specialisation, Specialiser
from tilewright.runtime.driver import CudaDriver, GPUTarget, driver
from tilewright.runtime.jit import JITFunction

__all__ = ["ASTSource", "CompilationError", "CompiledKernel", "GPUTarget", "compile"]

Path = tuple[int, ...]  # the position of a parameter, and then of an item within each level of tuple


class ASTSource:
    """A kernel with the type of each parameter.

    `signature` maps names to types such as "*fp32", "i64" and "constexpr", or to tuples of them. `constexprs` maps
    names or positions to the constants' values. `attrs` maps positions to promises: `[["tt.divisibility", 16]]`.
    """

    def __init__(
        self,
        fn: JITFunction[Any],
        signature: Mapping[str, Any],
        constexprs: Mapping[Any, Any] | None = None,
        attrs: Mapping[Any, Any] | None = None,
    ) -> None:
        self.fn = fn
        self.name = fn.__name__
        self.signature = dict(signature)
        self.constants = {self._path(key): value for key, value in (constexprs or {}).items()}
        self.attrs = {self._path(key): value for key, value in (attrs or {}).items()}

    def _path(self, key: str | int | Path) -> Path:
        if isinstance(key, str):
            if key not in self.fn.arg_names:
                raise ArgumentError(f"{self.name}() has no parameter {key!r}")
            return (self.fn.arg_names.index(key),)
        return (key,) if isinstance(key, int) else tuple(key)

    def _entry(self, written: Any, path: Path, words: list[int]) -> Any:
        """The front end's entry for a type. Adds to `words` an argument that has only the promised properties."""
        parameter = self.fn.params[path[0]]
        if path in self.constants and not isinstance(written, KnownInteger):
            return constexpr(self.constants[path])
        if isinstance(written, tuple | list):
            return like(written, [self._entry(item, (*path, i), words) for i, item in enumerate(written)])
        if written in (None, "constexpr"):
            if not parameter.has_default:
                raise ArgumentError(f"the source gives neither a type nor a value for {parameter.name!r}")
            return constexpr(parameter.default)
        entry = _parse_type(written) if isinstance(written, str) else written
        promises = dict(self.attrs.get(path, ()))
        word = promises.get("tt.divisibility", 1) * (3 if promises.get("tw.non_negative") else -1)  # never 1
        words += [word] * _arguments.operand_count(entry)
        return entry


def _parse_type(text: str) -> Any:
    if not text.startswith("tensordesc<"):
        return str_to_ty(text)
    element, _, shape = text.removeprefix("tensordesc<").partition("[")
    return tensor_descriptor_type(dtypes.block_type(str_to_ty(element), map(int, shape.partition("]")[0].split(","))))


def _kind(entry: Any, parameter: Any) -> int:
    if isinstance(entry, dtypes.dtype):
        return _arguments.kind_of_type(entry)
    return _core.TW_KIND_CONSTANT if isinstance(entry, constexpr) else parameter._kind


def _specialise(
    src: ASTSource, device: int, arch: int, options: Mapping[str, Any] | None, part: str = ""
) -> tuple[Specialisation, bytes]:
    """The source's IR, and the words of arguments that have only the properties that it promises."""
    function, given = src.fn, {name: value for name, value in (options or {}).items() if name in OPTION_NAMES}
    for name, value in (options or {}).items():
        if part and name in _npu.dialect().ignored_options:
            given[DIALECT_OPTION] = (name, value, given.get(DIALECT_OPTION))
    words: list[int] = []
    entries = [src._entry(src.signature.get(name), (i,), words) for i, name in enumerate(function.arg_names)]
    owner = Specialiser(function, bytes(map(_kind, entries, function.params)))
    made = Specialisation(owner, entries, given, settle_options(given, device, function.debug, arch, part))
    return made, b"".join(word.to_bytes(8, "little", signed=True) for word in words)


def _finish(src: ASTSource, made: Specialisation, arguments: bytes) -> CompiledKernel:
    made.owner.pinned = made, arguments
    compiled = made.variant_for(arguments)
    compiled.src = src
    if made.options.backend == "npu":
        compiled._check_for_ascend()
    elif made.options.device == ANY_DEVICE and not made.options.ptxas:
        compiled.asm["ptx"]
    else:
        compiled._compile()
    return compiled


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None, *, plain: bool = False
) -> CompiledKernel:
    """Compile `src` for `target`, or for the active driver's. `options` are those of a launch.

    For a GPU that is not here, the PTX is made at once, and a cubin only when it is asked for. With `plain`, any
    program can launch that cubin, given `metadata.num_warps`, `metadata.shared` and the kernel's own arguments.
    For `GPUTarget("npu", chip, 0)` it is the Linalg text, and HIVM too if Huawei's compiler is installed.
    """
    if not isinstance(src, ASTSource):
        raise TypeError(f"compile() takes an ASTSource, not {type(src).__name__}: Tilewright does not read Triton's IR")
    here = driver.active.get_current_target()
    if here.backend == "npu" and not _npu.is_enabled():  # which the CPU or a GPU is standing in for
        here = CudaDriver().get_current_target() if isinstance(driver.active, CudaDriver) else GPUTarget("cpu", 0, 0)
    target = target or here
    if target.backend not in ("cpu", "cuda", "npu"):
        raise ArgumentError(f"Tilewright compiles for 'cpu', 'cuda' and 'npu', not for {target.backend!r}")
    part = _npu.part_of(target.arch) if target.backend == "npu" else ""
    if plain and target.backend != "cuda":
        raise ArgumentError("only a kernel for CUDA can be plain; `tilewright.tools.export` shares one for the CPU")
    device = CPU if target.backend == "cpu" else CudaDriver()._device() if target == here and not part else ANY_DEVICE
    made, arguments = _specialise(
        src, device, int(target.arch) if device == ANY_DEVICE and not part else 0, options, part
    )
    return _finish(src, made.changed(is_plain=True) if plain else made, arguments)
