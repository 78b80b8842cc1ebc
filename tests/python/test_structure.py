"""The front end and the extension are layered, and C is the only source of the numbers that they share."""

import ast
import graphlib
import importlib.util
import re
import subprocess
from pathlib import Path

from tilewright import _core

PYTHON = Path(__file__).parents[2] / "python"
SOURCES = [path for path in (PYTHON / "tilewright").rglob("*") if path.suffix in (".py", ".pyi")]


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def module_of(path):
    return ".".join(path.relative_to(PYTHON).with_suffix("").parts).removesuffix(".__init__")


def imports_of(path, modules):
    """Those inside functions and under TYPE_CHECKING count too, since they are how a circle is hidden."""
    package = ".".join(path.parent.relative_to(PYTHON).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{source}.{alias.name}") in modules else source for alias in node.names)


def test_the_front_end_imports_only_downward():
    modules = {module_of(path) for path in SOURCES}
    layers = ("tilewright._frontend", "tilewright._core", "tilewright.errors")
    graph = {module: set() for module in modules if module.startswith(layers)}
    for path in SOURCES:
        if module_of(path) in graph:
            graph[module_of(path)] |= set(imports_of(path, modules)) & modules
    assert "tilewright._frontend.values" in graph["tilewright._frontend.loops"]
    assert circle_in(graph) is None
    assert set().union(*graph.values()) <= set(graph)


def test_the_files_of_the_extension_call_only_downward():
    """A file and its header count as one. A use of a name leads to the file that defines it, whoever declares it."""
    texts = {path: path.read_text() for path in (PYTHON / "extension").iterdir()}
    definition = re.compile(r"^(?!static|extern|typedef)\w[\w *]*[ *](tw_\w+)(?:\([^;{]*\{|\[\] =| =|;)", re.M)
    homes = {name: path.stem for path in texts if path.suffix == ".c" for name in definition.findall(texts[path])}
    graph = {path.stem: set() for path in texts}
    for path, text in texts.items():
        code = re.sub(r"/\*.*?\*/", "", text, flags=re.S)
        named = {homes.get(name) for name in re.findall(r"\btw_\w+", code)}
        graph[path.stem] |= (named | set(re.findall(r'#include "(\w+)\.h"', code))) - {None, path.stem}
    assert homes["tw_dispatch"] == "dispatch"
    assert circle_in(graph) is None


def test_the_extension_exports_the_constants_that_python_uses():
    """The stub lets any such name through the type checker."""
    used = {name for path in SOURCES for name in re.findall(r"\b_core\.(TW_\w+)", path.read_text())}
    assert used == {name for name in vars(_core) if name.startswith("TW_")}


def test_the_extension_needs_no_static_thread_storage():
    """The loader has little of it for libraries that come late, and PyTorch's can take it all."""
    flags = subprocess.run(["readelf", "--dynamic", _core.__file__], capture_output=True, text=True, check=True).stdout
    assert "NEEDED" in flags and "STATIC_TLS" not in flags
