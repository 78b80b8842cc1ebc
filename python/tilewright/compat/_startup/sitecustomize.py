"""Python runs this at start-up, because `tilewright run` and `install()` put its folder first on PYTHONPATH, or because
`tilewright enable` has left a .pth file that names it.

Any Python program may get here, so this costs nothing until the program imports one of the packages below, and it
leaves alone an interpreter that cannot load this Tilewright.
"""

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder

_TRIGGERS = ("triton", "torch", "torch_npu", "triton_dist", "nvshmem", "shmem")
_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = os.path.dirname(os.path.dirname(_HERE))


def _import_tilewright() -> bool:
    from importlib.util import find_spec, module_from_spec

    if "tilewright" in sys.modules or find_spec("tilewright"):
        return True
    # The parent found the package in a way that is not inherited, as through its working directory.
    spec = PathFinder.find_spec("tilewright", [os.path.dirname(_PACKAGE)])
    if not (spec and spec.loader and os.path.exists(os.path.join(_PACKAGE, "_core" + EXTENSION_SUFFIXES[0]))):
        return False
    if not find_spec("numpy"):
        return False
    sys.modules["tilewright"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["tilewright"])
    return True


class _InstallOnDemand:
    is_spent = False

    def is_trigger(self, name: str) -> bool:
        return name in _TRIGGERS

    def install(self) -> None:
        from tilewright.compat import install

        install()

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if self.is_spent or not self.is_trigger(name):
            return None
        self.is_spent = True
        if not _import_tilewright():
            return None
        from importlib.util import find_spec

        self.install()
        return find_spec(name)


class _EnableOnDemand(_InstallOnDemand):
    def is_trigger(self, name: str) -> bool:
        if name != "triton" or os.environ.get("TILEWRIGHT_PROFILED_COMPILER") == "triton":
            return False
        return os.environ.get("TILEWRIGHT_ENABLE", "").lower() not in ("0", "false", "no", "off")

    def install(self) -> None:
        from tilewright.compat._session import stand_in_as_installed

        stand_in_as_installed()


def _run_hidden_sitecustomize() -> None:
    """Run the `sitecustomize` that Python would have found but for this one."""
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    spec = PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "tilewright_enabled":
    sys.meta_path.insert(0, _EnableOnDemand())
elif __name__ == "sitecustomize":
    _profiled = os.environ.get("TILEWRIGHT_PROFILED_COMPILER")  # `tilewright profile` sets it
    if _profiled != "triton":
        sys.meta_path.insert(0, _InstallOnDemand())
    _run_hidden_sitecustomize()
    if _profiled and _import_tilewright():
        from tilewright.compat import _profiling

        _profiling.start(_profiled)
