"""Import every file of a checkout that defines a kernel, and look up every name of Triton's that it uses.

    python -m tests.suites.imports PATH/vllm

PATH/vllm is the package's own folder. What such a file imports is replaced by a mock, but for Triton, PyTorch, NumPy
and the package's other files that use Triton: so a project's compiled extensions and requirements are not needed.
"""

import ast
import functools
import importlib
import importlib.abc
import re
import sys
import warnings
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from unittest import mock

import tilewright
from tilewright.compat._session import stand_in_for_triton

DEFINES_KERNEL = re.compile(r"^\s*@triton\.jit", re.MULTILINE)
IMPORTS_TRITON = re.compile(r"^(import triton|from triton)", re.MULTILINE)
KEPT = {"torch", "triton", "numpy", "einops", "packaging", "typing_extensions", *sys.stdlib_module_names}


class Anything(type):
    """A class that stands for any class, function, decorator or setting."""

    def __getattr__(cls, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return anything(name)

    def __call__(cls, *arguments, **keywords):
        is_decorating = len(arguments) == 1 and callable(arguments[0]) and not isinstance(arguments[0], Anything)
        is_decorating = is_decorating and getattr(arguments[0], "__name__", "") != "<lambda>"
        if cls.__name__.endswith("dtype"):
            return sys.modules["torch"].float16
        return arguments[0] if is_decorating else anything(cls.__name__)

    def __getitem__(cls, item):
        return cls

    def __iter__(cls):
        return iter((cls, cls))

    def __bool__(cls):
        return False

    def __index__(cls):
        return 1

    __truediv__ = __rtruediv__ = __mul__ = __rmul__ = lambda cls, other: 1
    __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda cls, other: False


def anything(name):
    return Anything(name, (), {})


class Mocked(ModuleType):
    def __getattr__(self, name):
        if name == "__file__":
            return f"{self.__name__}.py"
        if name.startswith("__"):
            raise AttributeError(name)
        if self.__path__ and PathFinder.find_spec(name, self.__path__):
            return importlib.import_module(f"{self.__name__}.{name}")
        return anything(name)


class Mocker(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, package):
        self.package = package

    def find_spec(self, name, path, target=None):
        top = name.partition(".")[0]
        if top == self.package.name:
            found = PathFinder.find_spec(name, path)
            is_real = found and found.origin and found.origin.endswith(".py")
            if is_real and ("triton" in name or self.uses_triton(Path(found.origin))):
                return found
            spec = ModuleSpec(name, self, is_package=True)
            spec.submodule_search_locations = list(found.submodule_search_locations or []) if found else []
            return spec
        is_mocked = top not in KEPT and (top == name or isinstance(sys.modules.get(top), Mocked))
        return ModuleSpec(name, self, is_package=True) if is_mocked and self.is_asked_by_package() else None

    def uses_triton(self, path):
        text = path.read_text()
        return DEFINES_KERNEL.search(text) or IMPORTS_TRITON.search(text)

    def is_asked_by_package(self):
        frame = sys._getframe(2)
        while frame.f_globals["__name__"].startswith(("importlib", "_frozen")):
            frame = frame.f_back
        return frame.f_globals["__name__"].partition(".")[0] == self.package.name

    def create_module(self, spec):
        return Mocked(spec.name)

    def exec_module(self, module):
        pass


def missing_names(kernel):
    """The chains such as `tl.extra.cuda.name` in a kernel that lead nowhere."""
    for node in ast.walk(kernel.definition):
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", text := ast.unparse(node)):
            first, *rest = text.split(".")
            root = kernel.find_global(first, None)
            if isinstance(root, ModuleType) and root.__name__.startswith("tilewright"):
                try:
                    functools.reduce(getattr, rest, root)
                except AttributeError:
                    yield text


def kernels_of(module):
    for value in vars(module).values():
        while isinstance(value, tilewright.KernelInterface) and not isinstance(value, tilewright.JITFunction):
            value = value.fn
        if isinstance(value, tilewright.JITFunction) and value.module == module.__name__:
            yield value


def main():
    package = Path(sys.argv[1]).resolve()
    stand_in_for_triton()
    torch = importlib.import_module("torch")
    torch.cpu.get_device_properties = lambda device=None: anything("properties")  # asked of whichever device there is
    setattr(torch.ops, package.name, anything("operators"))
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(package.parent))
    sys.meta_path.insert(0, Mocker(package))
    files = [path for path in sorted(package.rglob("*.py")) if DEFINES_KERNEL.search(path.read_text())]
    imported = kernels = whole = 0
    for path in files:
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        try:
            with mock.patch.object(sys, "argv", [str(path)]):
                module = importlib.import_module(name)
        except Exception as error:
            print(f"{name}: {type(error).__name__}: {str(error)[:150]}")
            continue
        imported += 1
        for kernel in kernels_of(module):
            missing = sorted(set(missing_names(kernel)))
            kernels, whole = kernels + 1, whole + (not missing)
            if missing:
                print(f"{name}.{kernel.__name__} uses {', '.join(missing)}")
    print(f"{imported} of {len(files)} files import; in {whole} of their {kernels} kernels, every name is there")
    return imported != len(files)


sys.exit(main())
