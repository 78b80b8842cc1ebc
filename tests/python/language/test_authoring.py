"""What `help` and editors show of the package."""

import importlib
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import tilewright
import tilewright.language as tl

ROOT = Path(__file__).resolve().parents[3]


def public_modules(package=tilewright):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
        if "._" not in found.name and found.name != "tilewright.compat":
            yield from public_modules(importlib.import_module(found.name))


def test_every_public_function_has_a_docstring():
    members = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in public_modules()
        for name in getattr(module, "__all__", vars(module))
    }
    for kind in (tl.tensor, tl.dtype, tl.tensor_descriptor):
        members |= {f"{kind.__name__}.{name}": getattr(kind, name) for name in dir(kind)}
    functions = {name: each for name, each in members.items() if inspect.isfunction(each) and "._" not in name}
    assert len(functions) > 500
    assert [name for name, function in functions.items() if not function.__doc__] == []


def test_the_stubs_are_up_to_date():
    subprocess.run([sys.executable, ROOT / "scripts/stubs", "--check"], check=True)


def test_completion_at_the_prompt():
    assert {"sum", "to", "tanh"} <= set(dir(tl.tensor)) and "log1p" in dir(tl.math)
