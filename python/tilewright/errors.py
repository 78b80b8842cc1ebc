"""The exceptions that Tilewright raises. All derive from `TilewrightError`, which is also named `TritonError`."""

from __future__ import annotations

import ast
import linecache
import os
import re
from typing import Any

from tilewright import _core

__all__ = [
    "ArgumentError",
    "AutotunerError",
    "CompilationError",
    "CompileTimeAssertionFailure",
    "ExecutionError",
    "InternalError",
    "InterpreterError",
    "OutOfResources",
    "PTXASError",
    "TilewrightError",
    "ToolchainError",
    "TritonError",
    "UnsupportedLanguageConstruct",
]


class TilewrightError(Exception):
    """The base of every error below."""


TritonError = TilewrightError


def _point_at(message: str, file: str | None, line: int, column: int, text: str | None = None) -> str:
    """`message` after its position, and above the source line with a caret. Columns count UTF-8 bytes from 1."""
    if not line:
        return message
    position = f"{file or '<kernel>'}:{line}" + (f":{column}" if column else "")
    if text is None:
        text = linecache.getline(file, line) if file else ""
    text = text.rstrip()
    if not text:
        return f"{position}: {message}"
    shown = text.lstrip()
    lines = [f"{position}: {message}", f"    {shown}"]
    if column:
        before = text.encode()[: column - 1].decode(errors="ignore")[len(text) - len(shown) :]
        lines.append("    " + re.sub(r"[^\t]", " ", before) + "^")
    return "\n".join(lines)


class CompilationError(TilewrightError):
    """A kernel breaks a rule of the language.

    Give the position either as `file`, `line` and `column` (counted from 1), or as a `node` parsed from `src`.
    """

    _text: str | None = None  # of the line, as it was compiled

    def __init__(
        self,
        src: str | None = None,
        node: ast.AST | None = None,
        error_message: str | None = None,
        *,
        file: str | None = None,
        line: int = 0,
        column: int = 0,
    ) -> None:
        super().__init__(src, node, error_message)
        self.src = src
        self.node = node
        self.error_message = error_message
        self.file = file
        self.line = line or getattr(node, "lineno", 0)
        self.column = column or getattr(node, "col_offset", -1) + 1

    @property
    def message(self) -> str:
        text = self._text
        if text is None and self.src is not None and not (self.file and linecache.getline(self.file, self.line)):
            lines, number = self.src.splitlines(), getattr(self.node, "lineno", 0)
            text = lines[number - 1] if 0 < number <= len(lines) else None
        return _point_at(self.error_message or "the kernel cannot be compiled", self.file, self.line, self.column, text)

    def __str__(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """A `static_assert` failed."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel uses something that the language, or this target, does not have."""


class OutOfResources(TilewrightError):
    """A kernel needs more of the device than there is. The autotuner skips a configuration that raises this."""

    def __init__(self, required: Any, limit: Any, name: str) -> None:
        super().__init__(required, limit, name)
        self.required = required
        self.limit = limit
        self.name = name
        self._text: str | None = None

    def __str__(self) -> str:
        return self._text or (
            f"out of resource: {self.name}: the kernel needs {self.required} and the limit is {self.limit}; "
            "try smaller blocks"
        )


class ArgumentError(TilewrightError, ValueError):
    """A launch has a bad argument, grid or option."""


class ToolchainError(TilewrightError, RuntimeError):
    """The C compiler, the CUDA driver or NVRTC is missing, or has failed."""


class PTXASError(ToolchainError):
    """The PTX assembler refused a kernel, as for bad inline assembly."""

    def __init__(self, error_message: str | None = None) -> None:
        super().__init__(error_message)
        self.error_message = error_message


class ExecutionError(TilewrightError, RuntimeError):
    """A kernel stopped while running, as on a failed assertion."""


class AutotunerError(TilewrightError):
    """No configuration could be chosen."""


class InterpreterError(TilewrightError):
    """Never raised, since Tilewright always compiles. It is here for programs that catch it."""


class InternalError(TilewrightError, RuntimeError):
    """A bug in Tilewright."""


def _from_library(status: int, raw_message: bytes, raw_file: bytes, line: int, column: int) -> Exception:
    """The exception for a `tw_error`."""
    message, file = raw_message.decode(errors="replace"), os.fsdecode(raw_file) or None
    if status in (_core.TW_ERROR_PROGRAM, _core.TW_ERROR_UNSUPPORTED):
        kind = CompilationError if status == _core.TW_ERROR_PROGRAM else UnsupportedLanguageConstruct
        return kind(None, None, message, file=file, line=line, column=column)
    text = _point_at(message, file, line, column)
    if status == _core.TW_ERROR_RESOURCES:
        # Such messages give what is needed before what there is.
        required, limit = [*map(int, re.findall(r"\b\d+\b", message)), None, None][:2]
        name = next(
            (name for name in ("shared memory", "registers", "threads", "UB", "L1", "L0C") if name in message),
            "resources",
        )
        shortage = OutOfResources(required, limit, name)
        shortage._text = f"out of resource: {text}"
        return shortage
    if status == _core.TW_ERROR_ENVIRONMENT:
        return (PTXASError if message.startswith("the PTX assembler") else ToolchainError)(text)
    kinds = {
        _core.TW_ERROR_ARGUMENT: ArgumentError,
        _core.TW_ERROR_EXECUTION: ExecutionError,
        _core.TW_ERROR_MEMORY: MemoryError,
    }
    return kinds.get(status, InternalError)(text)
