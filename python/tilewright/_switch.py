"""`tilewright enable` and `disable`: a .pth file that has `import triton` give Tilewright in a whole environment."""

from __future__ import annotations

import contextlib
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from tilewright.errors import ToolchainError

_NAME = "tilewright-enabled.pth"
_HOOK = Path(__file__).resolve().parent / "compat/_startup/sitecustomize.py"
# Python runs a line that starts with `import`. The file is harmless once Tilewright has been removed.
_TEXT = f"""\
# Written by `tilewright enable`. `tilewright disable` removes it, and TILEWRIGHT_ENABLE=0 turns it off.
import os, importlib.machinery as machinery; path = {str(_HOOK)!a}; os.path.exists(path) and exec(\
machinery.SourceFileLoader("tilewright_enabled", path).get_code("tilewright_enabled"), \
{{"__name__": "tilewright_enabled", "__file__": path}})
"""
# Importing Triton itself would take a second.
_PROBE = "import importlib.util as u; s = u.find_spec('triton'); print(s.origin or s.loader_state if s else '')"


def _folders() -> list[Path]:
    """Where this Python reads .pth files: the environment's own folder, and the user's."""
    return [Path(sysconfig.get_path("purelib")), *[Path(site.getusersitepackages())] * bool(site.ENABLE_USER_SITE)]


def switch_files() -> list[Path]:
    return [folder / _NAME for folder in _folders() if (folder / _NAME).exists()]


def triton_in_new_process() -> str:
    """What `import triton` finds there: a file, the name of a module of ours, or "" for nothing."""
    return subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True, timeout=60).stdout.strip()


def enable() -> str:
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _NAME).write_text(_TEXT)
            return f"`import triton` now gives Tilewright in every new process of {sys.executable}, by {folder / _NAME}"
    raise ToolchainError(f"cannot write in {_folders()[0]}; use a virtual environment, or `tilewright run`")


def disable() -> str:
    files = switch_files()
    for path in files:
        path.unlink()
    return f"removed {' and '.join(map(str, files))}" if files else f"Tilewright was not enabled for {sys.executable}"
