"""What was public in the first release still works: its IR text, its C API, its Python names and its commands' options.

The other files of this folder are data, written by that release (commit 99229c2). Add to them, but never change a line
to make a test pass. To list the Python names of a build, run this file with that build on PYTHONPATH.
"""

import ctypes
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewright

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"


def lines_of(name):
    return [line for line in (HERE / name).read_text().splitlines() if line and not line.startswith("#")]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def build(missing_tool):
    if not (BUILD / "twc").exists():
        missing_tool("there is no CMake build in build/")
    return BUILD


# ---- IR text ----


@pytest.mark.parametrize("name", ["arithmetic.tw", "memory.tw", "services.tw"])
def test_ir_text_prints_as_it_did_and_compiles(build, name):
    text = (HERE / name).read_text()
    assert output_of(build / "twc", HERE / name, "--passes", "", *["--lines"] * (" at " in text)) == text
    assert ".entry" in output_of(build / "twc", HERE / name, "--emit", "ptx")


def test_the_defaults_that_are_never_printed_can_still_be_written(build):
    text = (HERE / "memory.tw").read_text()
    defaults = "rounding=default precision=ieee ordering=acquire_release scope=device cache=default eviction=normal"
    assert text.count("barrier") == 1
    assert output_of(build / "twc", "-", "--passes", "", input=text.replace("barrier", f"barrier {defaults}")) == text


class Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_int64 * 3),
        ("stream", ctypes.c_void_p),
        ("threads", ctypes.c_int),
        ("extents", ctypes.c_void_p),
    )


def results_of(text, library_path):
    """Run a kernel of (%x: *f32, %n: i32, %reals: *f32, %integers: *i32) on the CPU, through the C API."""
    library, error = ctypes.CDLL(str(library_path)), ctypes.create_string_buffer(4096)

    def call(name, *arguments, result=ctypes.c_void_p):
        getattr(library, name).restype = result
        value = getattr(library, name)(*arguments, error)
        assert value, error.raw.strip(b"\0")
        return result(value)

    x, reals, integers = np.linspace(0.3, 5, 16, dtype=np.float32), np.zeros(256, np.float32), np.zeros(256, np.int32)
    words = np.uint64([x.ctypes.data, 3, reals.ctypes.data, integers.ctypes.data])
    function = call("tw_function_parse", text.encode(), ctypes.c_size_t(len(text)), b"kernel.tw")
    context = call("tw_context_create")
    kernel = call("tw_kernel_create", context, function, None)
    call("tw_kernel_launch", kernel, words.ctypes, ctypes.byref(Launch((1, 1, 1))), result=ctypes.c_bool)
    library.tw_kernel_destroy(kernel)
    library.tw_context_destroy(context)
    library.tw_function_destroy(function)
    return reals, integers


@pytest.mark.parametrize("name", ["arithmetic", "memory"])
def test_ir_text_computes_what_it_did(build, name, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", str(tmp_path))
    recorded = re.findall(r"^\w+:([^:]*)$", (HERE / f"{name}.txt").read_text(), re.M)
    results = results_of((HERE / f"{name}.tw").read_text(), build / "libtilewright.so")
    for result, words, tolerance in zip(results, recorded, (1e-5, 0), strict=True):
        expected = np.float64(words.split())
        np.testing.assert_allclose(result, np.pad(expected, (0, len(result) - len(expected))), rtol=tolerance)


# ---- The C API ----


def checks_of(declaration):
    """C that compiles and links only if today's headers and library agree with an old declaration."""
    if found := re.fullmatch(r"(?:typedef )?enum ?(\w*) ?\{(.*)\}.*", declaration):
        yield from (f"SAME({each.replace('=', '==')});" for each in found[2].split(","))
        yield f"SAME(sizeof({found[1] or 'int'}) == sizeof(int));"
    elif found := re.fullmatch(r"typedef (struct|union) (\w+) \{(.*)\}.*", declaration):
        new, old = found[2], f"{found[1]} old_{found[2]}"
        yield f"{old} {{{found[3]}}}; SAME(sizeof({old}) == sizeof({new}));"
        for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", found[3]):
            yield f"SAME(offsetof({old}, {field}) == offsetof({new}, {field}));"
            yield f"SAME(__builtin_types_compatible_p(FIELD({old}, {field}), FIELD({new}, {field})));"
    elif found := re.fullmatch(r"constant (\w+) (.*)", declaration):
        yield f"SAME({found[1]} == {found[2]});"
    elif found := re.search(r"(\w+)\(", declaration):
        yield f"void *used_{found[1]} = {found[1]}; {declaration}"
    else:
        yield declaration


def test_the_c_api_has_the_same_declarations_and_layouts(build, tmp_path):
    source = [f"#include <tilewright/{name}.h>" for name in ("error", "ir", "builder", "runtime", "dist")]
    source += [
        "#define SAME(fact) _Static_assert(fact, #fact)",
        "#define FIELD(type, name) __typeof__(((type *)0)->name)",
    ]
    source += [check for declaration in lines_of("c_api.txt") for check in checks_of(declaration)]
    source += ["int main(void) { return 0; }"]
    flags = ["-Werror", f"-I{ROOT / 'include'}", f"-L{build}", "-ltilewright", "-o", tmp_path / "program"]
    output_of("cc", "-xc", "-", *flags, input="\n".join(source))


# ---- Commands ----


def test_the_commands_have_the_same_options(build):
    for line in lines_of("commands.txt"):
        command, words = (part.split() for part in line.split(":"))
        program = [build / "twc"] if command[0] == "twc" else [sys.executable, "-m", *command]
        assert set(words) - set(re.findall(r"[\w-]+", output_of(*program, "--help"))) == set(), command


# ---- Python ----


def parameters_of(value):
    """As in a `def`, with no annotations, and `...` for a default that is no literal. None if it has no signature."""
    if not (inspect.isroutine(value) or inspect.isclass(value) or hasattr(value, "fn")):
        return None
    try:
        signature = inspect.signature(getattr(value, "fn", value) if not inspect.isclass(value) else value)
    except (TypeError, ValueError):
        return None
    plain = []
    for each in signature.parameters.values():
        is_plain = each.default in (each.empty, None, ()) or type(each.default) in (bool, int, float, str)
        plain.append(each.replace(annotation=each.empty, default=each.default if is_plain else ...))
    return str(inspect.Signature(plain))[1:-1].replace("Ellipsis", "...")


def description_of(value):
    parameters = parameters_of(value)
    if parameters is not None:
        return f"({parameters})"
    return f"={int(value)}" if isinstance(value, int) else "-"


def accepts_the_same_calls(old, new):
    """New parameters are allowed if they have defaults, and come after the old positional ones."""
    if not (old.startswith("(") and new.startswith("(")):
        return old in (new, "-")
    before, after = (inspect.signature(eval(f"lambda {text[1:-1]}: 0")).parameters for text in (old, new))
    positional = [name for name, each in before.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    added = [each for name, each in after.items() if name not in before]
    return (
        list(after)[: len(positional)] == positional
        and all(after.get(name) == each for name, each in before.items())
        and all(
            each.default is not each.empty or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in added
        )
    )


def python_names():
    """Each module or class, with its names and what they were. `like OTHER` stands for all the names of OTHER."""
    owners = {}
    for line in lines_of("python_names.txt"):
        if not line.startswith(" "):
            owner, *others = line.split(" like ")
            names = owners[owner] = {name: old for other in others for name, old in owners[other].items()}
        else:
            listed, old = line.split(": ", 1)
            names.update(dict.fromkeys(listed.split(), old))
    return owners


def test_python_has_the_same_names_and_parameters():
    missing, broken = object(), []
    for path, names in python_names().items():
        owner = pkgutil.resolve_name(path)
        for name, old in names.items():
            value = getattr(owner, name, missing)
            new = "missing" if value is missing else description_of(value)
            if value is missing or not accepts_the_same_calls(old, new):
                broken.append(f"{path}.{name} was {old} and is {new}")
    assert not broken


# ---- Recording ----


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("tilewright")


def public_owners():
    """The public modules, and then their classes, each with its public names."""
    found = pkgutil.walk_packages(tilewright.__path__, "tilewright.")
    classes = {}
    for path in ["tilewright", *(each.name for each in found if "._" not in each.name)]:
        module = importlib.import_module(path)
        defined = (name for name, value in vars(module).items() if name[0] != "_" and is_ours(value))
        names = sorted(getattr(module, "__all__", None) or defined)
        yield path, module, names
        for name in names:
            if inspect.isclass(value := getattr(module, name)) and is_ours(value):
                classes.setdefault(value, f"{path}:{name}")
    for kind, path in classes.items():
        names = {name for base in kind.__mro__ if is_ours(base) for name in vars(base) if name[0] != "_"}
        yield path, kind, sorted(name for name in names if hasattr(kind, name))


def print_python_names():
    recorded = {}
    for path, owner, names in public_owners():
        own = {(name, description_of(getattr(owner, name))) for name in names}
        parent = max((other for other in recorded if recorded[other] <= own), key=lambda x: len(recorded[x]), default=0)
        groups = {}
        for name, description in sorted(own - recorded.get(parent, set())):
            groups.setdefault(description, []).append(name)
        if own:
            recorded[path] = own
            print(f"{path} like {parent}" if parent else path)
        for description, group in groups.items():
            print(f"  {' '.join(group)}: {description}")


if __name__ == "__main__":
    print_python_names()
