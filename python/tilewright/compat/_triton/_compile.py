"""`triton.compile`, whose caller may launch the cubin without us, as Inductor's static launcher and AOTInductor do.

So the `asm` and `metadata` of its result always describe a plain kernel. Most kernels lose nothing by being plain, and
their cubin is left where the static launcher looks for it. For the others, such as one with a `dot` or one whose small
programs can share blocks, `run` launches a faster form, and the plain one is assembled only if it is asked for.
"""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tilewright import _core, compiler
from tilewright._frontend import dtypes
from tilewright._frontend.values import constexpr
from tilewright.compiler import ASTSource, CompiledKernel, GPUTarget
from tilewright.errors import OutOfResources, UnsupportedLanguageConstruct
from tilewright.runtime import _gpu
from tilewright.runtime._arrays import ANY_DEVICE
from tilewright.runtime._specialiser import Specialisation


class _WithoutCubin(Mapping[str, Any]):
    """The stages of a kernel that only Tilewright can launch."""

    def __init__(self, stages: Mapping[str, Any], refusal: Exception) -> None:
        self._stages = stages
        self._refusal = refusal

    def __iter__(self) -> Iterator[str]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)

    def __contains__(self, name: object) -> bool:
        return name in self._stages

    def __getitem__(self, name: str) -> Any:
        if name == "cubin" and _is_inductor_loaded():
            raise self._refusal
        return self._stages[name]


def _is_inductor_loaded() -> bool:
    return "torch._inductor.runtime.triton_heuristics" in sys.modules


def _is_passed_alike(entry: Any) -> bool:
    """Whether Triton's launchers pass such an argument as our kernels take it."""
    if isinstance(entry, dtypes.dtype):
        return not (entry.is_floating() and entry.primitive_bitwidth < 32)
    return isinstance(entry, constexpr)


def _make_plain(made: Specialisation) -> Specialisation:
    for parameter, entry in zip(made.owner.function.params, made.entries, strict=True):
        if not _is_passed_alike(entry):
            raise UnsupportedLanguageConstruct(
                error_message=f"a kernel that takes {parameter.name!r} as {entry} can be launched only by Tilewright"
            )
    if made.kernel.calls_extern():
        raise UnsupportedLanguageConstruct(
            error_message="a kernel that calls an external library can be launched only by Tilewright"
        )
    return made.changed(is_plain=True)


def _inductor_needs_cubin(src: ASTSource) -> bool:
    """If so, it should time the form that it will launch."""
    tuner = src.fn.__globals__.get(src.name)  # Inductor's decorator has taken the kernel's name
    is_strict = getattr(sys.modules.get("torch._inductor.config"), "strict_static_cuda_launcher", False)
    return bool(is_strict or getattr(tuner, "inductor_meta", {}).get("store_cubin"))


def _packed_form(plain: Specialisation, arguments: bytes, warp_size: int) -> Specialisation | None:
    """A plain kernel with a block for each warp is limited by how fast the GPU starts blocks. This form shares them."""
    if plain.kernel.variant(arguments).describe()["threads"] > warp_size:
        return None
    packed = plain.changed(is_plain=False)
    return packed if packed.kernel.variant(arguments).describe()["most_packed"] else None


def _show_plain_form(compiled: CompiledKernel) -> None:
    try:
        plain = _make_plain(compiled._specialisation).variant_for(compiled._arguments)
        compiled.metadata, compiled.asm = plain.metadata, plain.asm
    except (UnsupportedLanguageConstruct, OutOfResources) as error:
        function = compiled.src.fn
        reason = f"AOTInductor and cpp_wrapper cannot use '{compiled.name}': {getattr(error, 'error_message', error)}"
        refusal = UnsupportedLanguageConstruct(None, None, reason, file=function.file, line=function.line)
        compiled.asm = _WithoutCubin(compiled.asm, refusal)


def _leave_for_static_launcher(compiled: CompiledKernel) -> None:
    """Without the file, Inductor calls `run`. It must under `tilewright profile`, which sees only our own launches."""
    cache, name = os.environ.get("TRITON_CACHE_DIR"), compiled.src.name
    is_wanted = cache and _is_inductor_loaded() and "TILEWRIGHT_PROFILED_COMPILER" not in os.environ
    if not is_wanted or compiled.metadata.name != name:
        return
    with contextlib.suppress(OSError):
        folder = Path(cache or "", compiled.hash)
        folder.mkdir(parents=True, exist_ok=True)
        # Beside the folder, since PyTorch bundles whatever is in it.
        with tempfile.NamedTemporaryFile(dir=cache, delete=False) as file:
            file.write(compiled._variant.stage(_core.TW_STAGE_BINARY))
        os.replace(file.name, folder / f"{name}.cubin")


def choose_ptxas(arch: int) -> str:
    """Where there is none, or another architecture is forced, the driver does the work when the kernel is loaded."""
    if os.environ.get("TILEWRIGHT_CUDA_ARCH"):
        return ""
    return os.environ.get("TRITON_PTXAS_PATH") or ("" if _gpu.is_substitute() else _gpu.packaged_ptxas(arch))


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None, _env_vars: Any = None
) -> CompiledKernel:
    """For a named GPU this leaves the driver alone: a forked worker cannot start it, and a context would be wasted."""
    if not isinstance(src, ASTSource) or target is None or target.backend not in ("cpu", "cuda"):
        return compiler.compile(src, target, options)
    if target.backend == "cpu":
        return compiler._finish(src, *compiler._specialise(src, compiler.CPU, 0, options))
    arch = int(os.environ.get("TILEWRIGHT_CUDA_ARCH") or target.arch)
    made, arguments = compiler._specialise(src, ANY_DEVICE, arch, options)
    calls_extern = made.kernel.calls_extern()
    ptxas = "" if calls_extern else choose_ptxas(arch)
    is_plain = made.kernel.could_be_plain() and not calls_extern and all(map(_is_passed_alike, made.entries))
    made = made.changed(is_plain=is_plain, ptxas=ptxas)
    if is_plain and not _inductor_needs_cubin(src):
        made = _packed_form(made, arguments, target.warp_size) or made
    compiled = compiler._finish(src, made, arguments)
    if not made.options.is_plain:
        _show_plain_form(compiled)
    elif ptxas:
        _leave_for_static_launcher(compiled)
    return compiled
