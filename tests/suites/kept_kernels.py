"""A pytest plugin that keeps each kernel that a suite launches, as a file that any Triton can import and compile."""

import ast
import types
import zlib

HEADER = "import triton\nimport triton.language as tl\n"


def spelt(value):
    """Source text for a compile-time value."""
    from tilewright._frontend import dtypes
    from tilewright._frontend.values import constexpr

    if isinstance(value, constexpr):
        return f"tl.constexpr({spelt(value.value)})"
    if isinstance(value, dtypes.dtype):
        return f"tl.dtype({value.name!r})"
    if isinstance(value, float):
        return f"float({str(value)!r})"
    if isinstance(value, tuple | list):
        return "(" + "".join(spelt(item) + ", " for item in value) + ")"
    return repr(value)


def as_triton(module):
    return module.replace("tilewright.compat._triton", "triton").replace("tilewright", "triton")


def import_line(name, value):
    from tilewright.language.extra.cann import extension, libdevice

    if isinstance(value, types.ModuleType):
        return f"import {as_triton(value.__name__)} as {name}"
    for module in (extension, libdevice):
        for member, known in vars(module).items():
            if known is value:
                return f"from {as_triton(module.__name__)} import {member} as {name}"
    return f"{name} = tl.{value.__name__}" if callable(value) else f"{name} = {spelt(value)}"


def standalone(kernel):
    """The source of `kernel`, of the functions that it calls, and of the outer names that they use."""
    from tilewright._frontend import KernelSource

    functions, lines, missing = {kernel.__name__: kernel}, {}, object()
    pending = [kernel]
    for function in pending:
        for name in [node.id for node in ast.walk(function.definition) if isinstance(node, ast.Name)]:
            value = function.find_global(name, missing)
            if isinstance(value, KernelSource) and not value.__module__.startswith("tilewright"):
                if functions.setdefault(value.__name__, value) is value and value not in pending:
                    pending.append(value)
            elif value is not missing and name in function.__globals__ and name not in function.signature.parameters:
                line = import_line(name, value)
                if " object at " not in line and "tensor(" not in line:
                    lines[name] = line
    bodies = [f"@triton.jit\n{function.src}" for function in reversed(functions.values())]
    return HEADER + "\n".join(lines.values()) + "\n\n" + "\n\n".join(bodies)


class KeepKernels:
    """Keeps one launch of each function for each set of argument types: the first."""

    def __init__(self, folder):
        self.folder = folder

    def pytest_sessionstart(self):
        from tilewright.runtime._specialiser import Specialisation

        self.folder.mkdir(exist_ok=True)
        build = Specialisation.__init__

        def keep_and_build(made, owner, entries, *rest):
            self.keep(owner.function, entries)
            build(made, owner, entries, *rest)

        Specialisation.__init__ = keep_and_build

    def keep(self, function, entries):
        from tilewright._frontend import KnownInteger, dtypes

        signature, constants = {}, {}
        for name, entry in zip(function.arg_names, entries, strict=True):
            if isinstance(entry, dtypes.dtype):
                signature[name] = dtypes.ty_to_str(entry)
            elif isinstance(entry, KnownInteger):
                signature[name] = dtypes.ty_to_str(entry.type)
            else:
                constants[name] = getattr(entry, "value", entry)
        stem = function.file.rpartition("/")[2].removesuffix(".py")
        path = self.folder / f"{stem}.{function.__name__}.{zlib.crc32(repr(signature).encode()):08x}.py"
        if not path.exists():
            values = "".join(f"{name!r}: {spelt(value)}, " for name, value in constants.items())
            ending = f"\n\nKERNEL = {function.__name__}\nSIGNATURE = {signature}\nCONSTANTS = {{{values}}}\n"
            path.write_text(standalone(function) + ending)
