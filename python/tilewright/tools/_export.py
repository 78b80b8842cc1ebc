"""Compiled kernels as a C header and a shared library, which need neither Python nor a compiler when they run.

The library is a copy of the runtime, the kernels' code, and a generated file of typed entry points.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tilewright import _core
from tilewright._frontend import dtypes
from tilewright.errors import ArgumentError, ToolchainError
from tilewright.runtime import _gpu
from tilewright.runtime._compiled import CompiledKernel

_RUNTIME = Path(_core.__file__).with_name("libtilewright.a")
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")

_HEADER = """\
/* Kernels compiled by Tilewright. Any thread may call them.
 *
 * Each returns NULL, or else a message that lasts until the thread's next call. A CPU kernel has finished on return; a
 * CUDA kernel is queued, on the calling thread's current device. */
#ifndef {guard}
#define {guard}

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {library}_launch {{
    int64_t grid[3]; /* an extent of 0 launches nothing */
    void *stream;    /* CUDA: a cudaStream_t or CUstream */
    int threads;     /* CPU: at most this many, or 0 for all */
}} {library}_launch;

{declarations}

#ifdef __cplusplus
}}
#endif

#endif
"""

# As in src/runtime/export.h.
_PRELUDE = """\
#include <string.h>
#include "interface.h"
struct exported { const unsigned char *image; const void *code; void *imported; };
const char *tw_launch_exported(void **, struct exported *, const uint64_t *, const int64_t *, void *, int, char *);
static void *context;
static __thread char message[2600];
"""


class _Parameter(NamedTuple):
    name: str
    type: str  # ends in a space or a star


def _c_type(element: dtypes.dtype, is_pointee: bool) -> str:
    """C has no narrow floats, so one is passed as its bits, and an array of them as `void *`."""
    bits = element.primitive_bitwidth
    if element.is_floating() and bits >= 32:
        return "float" if bits == 32 else "double"
    if element.is_floating() and is_pointee:
        return "void"
    return "bool" if element.is_bool() else f"{'' if element.is_int_signed() else 'u'}int{bits}_t"


def _parameters(compiled: CompiledKernel) -> list[_Parameter]:
    kernel, found = compiled._specialisation.kernel, []
    for (name, scalar, indirection), access in zip(kernel.parameters(), kernel.access(), strict=True):
        element = _c_type(dtypes.type_of_layout((scalar, 0, ())), is_pointee=indirection > 0)
        qualifier = "const " if indirection == 1 and not access & _core.TW_WRITES else ""
        found.append(_Parameter(name, f"{qualifier}{element} {'*' * indirection}"))
    return found


def _comment(text: str) -> str:
    return "/* " + ascii(text)[1:-1].replace("*", "\\x2a").replace("?", "\\x3f") + " */"


def _declaration(library: str, name: str, compiled: CompiledKernel) -> str:
    """Names are in comments, since a parameter may be called `float`, or share its name with a macro."""
    function, options = compiled._specialisation.owner.function, compiled._options
    constants = [
        f"{parameter.name}={entry.value!r}"
        for parameter, entry in zip(function.params, compiled._specialisation.entries, strict=True)
        if hasattr(entry, "value")
    ]
    target = f"sm_{options.arch}" if options.backend == "cuda" else f"the CPU ({_core.describe_cpu()[0]})"
    parameters = "".join(f",\n    {each.type.strip()} {_comment(each.name)}" for each in _parameters(compiled))
    summary = f"{function.__name__}, for {target}" + (", with " + ", ".join(constants) if constants else "")
    return f"{_comment(summary)}\nconst char *{library}_{name}(\n    {library}_launch launch{parameters});"


def _definition(library: str, name: str, compiled: CompiledKernel, images: list[bytes], code: str) -> str:
    parameters = _parameters(compiled)
    signature = "".join(f", {each.type}a{index}" for index, each in enumerate(parameters))
    return "\n".join(
        [
            f"const char *{library}_{name}({library}_launch launch{signature}) {{",
            *(
                f"static const unsigned char image{i}[] = {{{','.join(map(str, image))}}};"
                for i, image in enumerate(images)
            ),
            f"extern const char {code}[];" if code else "",
            "static struct exported variants[] = {",
            *(f"{{image{i}, {code or 0}, 0}}," for i in range(len(images))),
            f"{{0, 0, 0}}}};\nuint64_t words[{len(parameters) + 1}] = {{0}};",
            *(f"memcpy(&words[{i}], &a{i}, sizeof a{i});" for i in range(len(parameters))),
            "return tw_launch_exported(&context, variants, words,",
            "launch.grid, launch.stream, launch.threads, message);",
            "}\n",
        ]
    )


def _run_compiler(folder: str, *arguments: str | Path) -> None:
    command = [*map(os.fsdecode, _core.c_compiler()), *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise ToolchainError(f"the C compiler failed:\n{result.stderr}")


def _add_kernel(folder: str, library: str, name: str, compiled: CompiledKernel) -> str:
    """The entry point's source. A CPU kernel's object is left in `folder`."""
    if compiled._options.backend == "npu":
        raise ArgumentError(f"{name!r} is compiled for Ascend, which cannot be exported; its asm has the Linalg")
    general = compiled._specialisation.kernel.variant(None)
    if compiled._options.backend == "cuda":
        images: list[bytes] = []
        variants = {variant.number: variant for variant in (compiled._variant, general)}
        _gpu.with_packaged_tools(lambda: images.extend([variant.export() for variant in variants.values()]))
        return _definition(library, name, compiled, images, "")
    code = f"tw_code_of_{name}"
    Path(folder, f"{code}.c").write_bytes(general.stage(_core.TW_STAGE_SOURCE))
    _run_compiler(folder, *general.c_flags(), f"-Dtilewright_kernel={code}", "-fvisibility=hidden", "-c", f"{code}.c")
    return _definition(library, name, compiled, [general.export()], code)


def _check(library: str, kernels: dict[str, CompiledKernel]) -> None:
    for name in (library, *kernels):
        if not _IDENTIFIER.fullmatch(name) or name == "launch":
            raise ArgumentError(f"{name!r} cannot be part of a C function's name")
    if not kernels:
        raise ArgumentError("there is no kernel to export")
    for name, compiled in kernels.items():
        if not isinstance(compiled, CompiledKernel):
            raise TypeError(
                f"{name} must be a compiled kernel, from compile() or warmup(), not {type(compiled).__name__}"
            )
        if compiled._options.check:
            raise ArgumentError(f"{name} was compiled for checking, which needs to know each array's size")


def export(path: str | os.PathLike[str], /, **kernels: CompiledKernel) -> tuple[Path, Path]:
    """Write `NAME.h` and `libNAME.so`, where `path` is `FOLDER/NAME`, and return their paths.

    Each keyword becomes the C function `NAME_keyword`.
    """
    destination = Path(path).absolute()
    library = destination.name
    _check(library, kernels)
    declarations = "\n\n".join(_declaration(library, *item) for item in kernels.items())
    interface = _HEADER.format(guard=f"{library.upper()}_KERNELS_H", library=library, declarations=declarations)
    header, shared_object = destination.with_name(f"{library}.h"), destination.with_name(f"lib{library}.so")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        definitions = [_add_kernel(folder, library, *item) for item in kernels.items()]
        Path(folder, "interface.h").write_text(interface)
        Path(folder, "entries.c").write_text("".join([_PRELUDE, *definitions]))
        # The runtime stays private to this library, and stays mapped, since its threads do not end.
        linking = ("-Wl,--exclude-libs,ALL", "-Wl,-z,nodelete", f"-Wl,-soname,{shared_object.name}")
        inputs = ("entries.c", *sorted(map(str, Path(folder).glob("*.o"))), str(_RUNTIME), "-lpthread", "-ldl", "-lm")
        _run_compiler(folder, "-O2", "-shared", "-fPIC", *linking, *inputs, "-o", shared_object)
    header.write_text(interface)
    return header, shared_object
