"""Import hooks: our modules under another package's name, and code that runs once a module has been imported."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.metadata
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

_FOLDER = Path(__file__).resolve().parent
versions: dict[str, str] = {}  # that packages are to claim, in place of their own

# Aliases that few programs want, and that are loaded only by an import of their own.
_ON_DEMAND = {
    "triton._C.libtriton": "tilewright.compat._triton._native.libtriton",
    "triton.backends.ascend": "tilewright.compat._triton_ascend",
    "triton.backends.ascend.runtime": "tilewright.compat._triton_ascend.runtime",
    "triton.backends.ascend.testing": "tilewright.compat._triton_ascend.testing",
    "triton.language.extra.cuda.utils": "tilewright.language.extra.cuda",
    "triton.runtime.libentry": "tilewright.compat._triton._libentry",
    "triton.tools.get_ascend_devices": "tilewright.compat._triton._ascend_devices",
    "triton.tools.disasm": "tilewright.compat._triton._disassembly",
}
# Parts of Triton that are left out. Importing one fails as a missing module does, which libraries' fallbacks catch.
_ABSENT = {
    "triton.experimental": "Gluon, which is for Triton's own compiler; use the library's Triton kernels",
    "triton.language.extra.hip": "AMD's functions, since it does not compile for AMD GPUs",
    "triton.profiler": "Proton; `tilewright profile` times kernels",
}


class _Distribution(importlib.metadata.Distribution):
    """Answers `importlib.metadata.version(package)`, by which libraries choose their code paths."""

    def __init__(self, package: str) -> None:
        self._package = package

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        version = importlib.import_module(self._package).__version__
        return f"Metadata-Version: 2.1\nName: {self._package}\nVersion: {version}\n"

    def locate_file(self, path: str | os.PathLike[str]) -> Any:
        return _FOLDER / path


class _StandIn(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives `triton.a.b` as the module that `aliases` names, or `compat/_triton/a/b`, or else `tilewright.a.b`.

    Each module keeps one identity under all of its names, so `isinstance` and `is` work across them.
    """

    def __init__(self, package: str, aliases: dict[str, str]) -> None:
        self._package = package
        self._aliases = aliases

    def _real_name(self, name: str) -> str | None:
        package, *path = name.split(".")
        if package != self._package:
            return None
        if name in self._aliases or name in _ON_DEMAND:
            return self._aliases.get(name) or _ON_DEMAND[name]
        if path and (path[0] == "compat" or path[0].startswith("_")):
            return None
        overlay = _FOLDER.joinpath(f"_{package}", *path)
        if (overlay / "__init__.py").exists() or overlay.with_suffix(".py").exists():
            return ".".join([f"tilewright.compat._{package}", *path])
        own = ".".join(["tilewright", *path])
        try:
            return own if own in sys.modules or importlib.util.find_spec(own) else None
        except ModuleNotFoundError:
            return None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in _ABSENT and name.startswith(f"{self._package}.") and not _is_searching():
            message = (
                f"No module named {name!r}: Tilewright is standing in for Triton, and does not have {_ABSENT[name]}"
            )
            raise ModuleNotFoundError(message, name=name)
        real_name = self._real_name(name)
        return ModuleSpec(name, self, loader_state=real_name, is_package=True) if real_name else None

    def exec_module(self, placeholder: ModuleType) -> None:
        name, real_name = placeholder.__name__, placeholder.__spec__.loader_state  # type: ignore[union-attr]
        sys.modules[name] = importlib.import_module(real_name)
        if name != self._package:
            return
        # An import binds a module in its parent, which would replace the object `runtime.driver` with the module.
        # So those that are loaded get their other name now, and are never imported by it.
        for loaded in [loaded for loaded in sys.modules if loaded.startswith("tilewright.")]:
            other_name = self._package + loaded.removeprefix("tilewright")
            if self._real_name(other_name) == loaded:
                sys.modules[other_name] = sys.modules[loaded]
        for alias in self._aliases:  # programs reach these as attributes, with no import of their own
            importlib.import_module(alias)

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        if getattr(context, "name", None) == self._package:
            yield _Distribution(self._package)


def stand_in(package: str, aliases: dict[str, str]) -> None:
    """Make `import package` give the modules in `compat/_package/`, laid over Tilewright's own."""
    earlier = [name for name in sys.modules if name.partition(".")[0] == package]
    if sys.modules.get(package):
        warnings.warn(
            f"{package} was imported before tilewright.install(): whatever imported it goes on using it",
            stacklevel=5,
        )
    for name in earlier:
        del sys.modules[name]
    sys.meta_path.insert(0, _StandIn(package, aliases))


class Unlisted(_StandIn):
    """A package that an `import` finds and a search does not.

    Libraries look for a vendor's package to learn what machine they are on, and must not take every one for that
    vendor's. A program that imports the package has asked for it.
    """

    def _real_name(self, name: str) -> str | None:
        return self._aliases.get(name)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name == self._package and _is_only_looking():
            return None
        return super().find_spec(name, path, target)

    def exec_module(self, placeholder: ModuleType) -> None:
        sys.modules[placeholder.__name__] = importlib.import_module(self._aliases[placeholder.__name__])

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        if self._package in sys.modules:
            yield from super().find_distributions(context)


def _is_searching() -> bool:
    """Whether the finder was called by `importlib.util.find_spec` for the very module that is asked for."""
    frame: Any = sys._getframe(2)
    return bool(frame.f_back and frame.f_back.f_globals.get("__name__") == "importlib.util")


def _is_only_looking() -> bool:
    """Whether the finder was called by `importlib.util.find_spec`, or by an installed library's `try: import`."""
    frame: Any = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen", "sitecustomize")):
        # Our start-up hook searches on behalf of whoever triggered it.
        if (
            frame.f_globals["__name__"] == "importlib.util"
            and frame.f_back.f_globals.get("__name__") != "sitecustomize"
        ):
            return True
        frame = frame.f_back
    return "-packages" + os.sep in frame.f_code.co_filename and _is_guarded(frame)


def _is_guarded(frame: Any) -> bool:
    """Whether the frame's current line is an import statement in the body of a `try`."""
    import ast
    import linecache

    tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))
    guarded = (statement for node in ast.walk(tree) if isinstance(node, ast.Try) for statement in node.body)
    imports = (node for each in guarded for node in ast.walk(each) if isinstance(node, ast.Import | ast.ImportFrom))
    return any(node.lineno == frame.f_lineno for node in imports)


def stand_in_if_asked(package: str, aliases: dict[str, str]) -> None:
    """Make `import package` give the modules that `aliases` names, while a search for it finds none of ours."""
    sys.meta_path.insert(0, Unlisted(package, aliases))


class _CallingLoader(importlib.abc.Loader):
    """Loads a module with its own loader, and then calls `action`."""

    def __init__(self, loader: importlib.abc.Loader, action: Callable[[], None]) -> None:
        self._loader = loader
        self._action = action
        self.actions = (action, *getattr(loader, "actions", ()))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[union-attr]
        self._loader.exec_module(module)
        self._action()


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name = name
        self._action = action

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or target is not None:  # a target means a reload
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec and spec.loader:
                if self._action not in getattr(spec.loader, "actions", ()):  # that finder may have searched again
                    spec.loader = _CallingLoader(spec.loader, self._action)
                return spec
        return None


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` once the module `name` has been imported, which may be now, or never."""
    if sys.modules.get(name):
        action()
    else:
        sys.meta_path.insert(0, _Watcher(name, action))
