"""Find the text of a function that came from no file: from `exec`, `python -c`, standard input or the prompt.

Python drops such a text once it is compiled, but a copy is usually still about. A candidate counts only if it compiles
to the function's own instructions, so a stale or unrelated text is never taken for it.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import inspect
import os
import re
import sys
import tokenize
import types
import warnings
from collections.abc import Iterator
from typing import Any

from tilewright import _core

_compiled_texts: collections.deque[bytes] = collections.deque(maxlen=256)
_core.keep_compiled_texts(_compiled_texts)

# How a method is fetched depends on what the rest of the text imports.
_ABSENT_FROM_SOME = frozenset(("EXTENDED_ARG", "NOP", "PUSH_NULL"))


def _texts(code: types.CodeType, held: list[str]) -> Iterator[str | bytes]:
    """Where the text may be, with the likeliest and latest first."""
    yield "".join(held)
    if code.co_filename == "<stdin>":
        if history := sys.modules.get("readline"):
            count = history.get_current_history_length()
            yield "\n".join(history.get_history_item(at) or "" for at in range(1, count + 1)) + "\n"
        with contextlib.suppress(OSError):  # unless it is a file
            yield os.pread(0, os.fstat(0).st_size, 0)
        yield _core.buffered_input()
    yield from reversed(list(_compiled_texts))
    yield from (word.removeprefix("-c") for word in sys.orig_argv)
    # A text that imports Tilewright itself was compiled before anything could keep it.
    frame: types.FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if not frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
            values = [*frame.f_locals.values(), *frame.f_code.co_consts, *frame.f_globals.values()]
            yield from (value for value in values if type(value) in (str, bytes))


def _instructions(code: types.CodeType) -> list[Any]:
    kept = [each for each in dis.get_instructions(code) if each.opname not in _ABSENT_FROM_SOME]
    offsets = [each.offset for each in kept]

    def operand(instruction: dis.Instruction) -> Any:
        if instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs:
            return sum(offset < instruction.argval for offset in offsets)
        value = instruction.argval
        if isinstance(value, types.CodeType):
            return _instructions(value)
        # Python 3.10 names a lambda by the functions around it.
        return repr(value.rpartition(".<locals>.")[2] if isinstance(value, str) else value)

    return [code.co_varnames, *((each.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(each)) for each in kept)]


def _compile_alone(block: list[str], original: types.CodeType) -> types.CodeType:
    """The code of a `def` that starts on line 2, with the same free variables as `original`."""
    is_indented = block[0][0].isspace()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        heading = f"def _({', '.join(original.co_freevars)}):\n" if is_indented else "\n"
        code = compile(heading + "".join(block), __file__, "exec", dont_inherit=True)
    while code.co_name != original.co_name:
        code = [each for each in code.co_consts if isinstance(each, types.CodeType)][-1]
    return code


def _last_line(code: types.CodeType) -> int:
    return max(line or 0 for _, _, line in code.co_lines())


def recover_lines(code: types.CodeType, held: list[str]) -> list[str] | None:
    """Lines in which the function has its own line numbers. `held` are those that `linecache` has under its name."""
    start, wanted = re.compile(rf"[ \t\f]*def\s+{re.escape(code.co_name)}\s*\("), _instructions(code)
    for found in _texts(code, held):
        text = found.decode(errors="replace") if isinstance(found, bytes) else found
        if "def" not in text or code.co_name not in text:
            continue
        lines = [line + "\n" for line in re.split("\r\n|\r|\n", text.replace("\0", "\n"))]
        matches = []
        for at in (at for at, line in enumerate(lines) if start.match(line)):
            with contextlib.suppress(SyntaxError, ValueError, IndexError, tokenize.TokenError):
                block = inspect.getblock(lines[at:])
                if _instructions(trial := _compile_alone(block, code)) == wanted:
                    matches.append((at, block, _last_line(code) - _last_line(trial) + 1))
        if matches:
            # Annotations of variables leave no instructions, so of two equal functions prefer the one in its place.
            at, block, own = next((match for match in matches if match[0] == match[2]), matches[-1])
            return (["\n"] * own + lines[:at])[at:] + block
    return None
