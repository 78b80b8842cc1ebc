"""`triton.runtime.cache`. Libraries keep files of their own with its manager; Tilewright's cache never asks one."""

from __future__ import annotations

import functools
import hashlib
import os
import tempfile
from pathlib import Path

import tilewright
from tilewright import _core, knobs

__all__ = ["CacheManager", "FileCacheManager", "get_cache_manager", "knobs", "triton_key"]

# What changes a kernel's code, or who must launch it.
_SETTINGS = (
    "TILEWRIGHT_CHECK", "TILEWRIGHT_CUDA_ARCH", "TILEWRIGHT_DEBUG", "TILEWRIGHT_FP_FUSION", "TILEWRIGHT_LINE_INFO",
    "TILEWRIGHT_PROFILED_COMPILER", "TILEWRIGHT_DUMP_DIR",
)  # fmt: skip


class CacheManager:
    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        self.key = key


class FileCacheManager(CacheManager):
    """A folder of files for one key."""

    def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
        super().__init__(key)
        root = os.environ.get("TRITON_CACHE_DIR") or Path(os.environ.get("TRITON_HOME") or Path.home(), ".triton/cache")
        self.cache_dir = os.path.join(root, key)

    def has_file(self, filename: str) -> bool:
        return os.path.exists(os.path.join(self.cache_dir, filename))

    def get_file(self, filename: str) -> str | None:
        return os.path.join(self.cache_dir, filename) if self.has_file(filename) else None

    def put(self, data: bytes | str, filename: str, binary: bool = True) -> str:
        os.makedirs(self.cache_dir, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.cache_dir, delete=False) as file:
            file.write(data if isinstance(data, bytes) else str(data).encode())
        os.replace(file.name, path := os.path.join(self.cache_dir, filename))
        return path


def get_cache_manager(key: str) -> CacheManager:
    manager: type[CacheManager] = knobs.cache.manager_class or FileCacheManager
    return manager(key)


@functools.cache
def _build() -> str:
    digest = hashlib.sha256(_core.build_id().encode())
    for path in sorted(Path(tilewright.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def triton_key() -> str:
    """PyTorch keeps compiled kernels under this key, so it differs from Triton's, and from another build's."""
    settings = [f"{name}={os.environ[name]}" for name in _SETTINGS if os.environ.get(name)]
    return "-".join(["tilewright", tilewright.__version__, _build(), *settings])
