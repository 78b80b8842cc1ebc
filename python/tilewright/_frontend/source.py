"""Functions that are compiled from their source text, and functions that run while a kernel is compiled."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import re
import tokenize
import types
from collections.abc import Callable
from typing import Any

from tilewright.errors import CompilationError

from .context import active
from .guards import MISSING, Home, cells_of, read_variable
from .lost_source import recover_lines
from .values import unwrap

_DEFINITION = re.compile(r"([ \t\f]*)def\s")


class _Function:
    """Stands in for a Python function, as a method too."""

    __name__: str
    _unused_result_note: str | None = None  # see must_use_result

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self.__name__ = fn.__name__
        self.__qualname__ = fn.__qualname__
        self.__module__ = fn.__module__
        self.__doc__ = fn.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        # On the host, a kernel kept in a class must stay launchable through an instance.
        is_bound = instance is not None and hasattr(instance, "_from_parts")
        return types.MethodType(self, instance) if is_bound else self


class ConstexprFunction(_Function):
    """Plain Python that a kernel may call on compile-time values."""

    @functools.cached_property
    def src(self) -> str:
        """Its text from `def` on, which PyTorch copies beside a kernel that calls it."""
        return KernelSource(self.fn).src

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if compilation := active.get():
            compilation.guards.watch_function(self.fn)
        return self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})


class KernelSource(_Function):
    """A function in the kernel language. Calling it inside a kernel compiles its body in place."""

    debug: bool | None = None
    _dialect: Any = None  # the Dialect that it is written in, if that is not the program's choice

    def __init__(self, fn: Callable[..., Any]) -> None:
        if not inspect.isfunction(inspect.unwrap(fn)) or fn.__name__ == "<lambda>":
            raise TypeError(f"a kernel must be a function defined with `def`, not {fn!r}")
        super().__init__(fn)
        self._definition = inspect.unwrap(fn)
        self.__globals__: dict[str, Any] = self._definition.__globals__
        self.file: str = self._definition.__code__.co_filename
        # The file may be edited, or the notebook cell replaced, before the first launch.
        linecache.checkcache(self.file)
        self._lines = linecache.getlines(self.file, self.__globals__)
        if not self._lines or self.file in ("<string>", "<stdin>"):  # names that many texts share
            self._lines = recover_lines(self._definition.__code__, self._lines) or []
        self._is_rewritten = False

    @functools.cached_property
    def _start(self) -> tuple[int, str]:
        """The line of the `def`, after any decorators, and its indentation."""
        if self._is_rewritten and not self._lines_are_its_own():
            return self.starting_line_number, ""
        for index in range(self._definition.__code__.co_firstlineno - 1, len(self._lines)):
            if found := _DEFINITION.match(self._lines[index]):
                return index + 1, found[1]
        raise CompilationError(
            error_message=f"the source of '{self.__name__}' cannot be read from {self.file}, and a kernel is compiled "
            "from its text; put the function in a .py file and import it, or give its text as a string to `exec`"
        )

    def _lines_are_its_own(self) -> bool:
        """Libraries make kernels of a text and a blank function, whose code they then label with another's place."""
        return bool(self._definition.__code__.co_filename == self.file)

    @property
    def line(self) -> int:
        return self._start[0]

    @property
    def indentation(self) -> int:
        """How many columns `src` lies to the left of the file."""
        return len(self._start[1])

    @functools.cached_property
    def src(self) -> str:
        """The text that is compiled, from `def` on."""
        line, indentation = self._start
        # Comments and continuation lines may be indented less than the `def`, so textwrap.dedent will not do.
        lines = inspect.getblock(self._lines[line - 1 :])
        kept = _lines_inside_strings(lines) if indentation else ()
        return "".join(text if at in kept else text.removeprefix(indentation) for at, text in enumerate(lines))

    @functools.cached_property
    def raw_src(self) -> list[str]:
        """The lines of the definition as the file has them, decorators included."""
        return inspect.getblock(self._lines[self.starting_line_number - 1 :])

    @functools.cached_property
    def starting_line_number(self) -> int:
        return int(self._definition.__code__.co_firstlineno)

    @functools.cached_property
    def def_file_line_number(self) -> int:
        return self.line

    @functools.cached_property
    def def_file_col_number(self) -> int:
        return self.indentation + 1

    def get_capture_scope(self) -> dict[str, Any]:
        """Every outer variable that the function can see."""
        enclosing = {name: read_variable(cell, name) for name, cell in self._cells.items()}
        return self.__globals__ | {name: value for name, value in enclosing.items() if value is not MISSING}

    def _unsafe_update_src(self, text: str) -> None:
        """Compile `text` from now on. Variants that are already compiled stay as they are."""
        self.__dict__["src"] = text
        self._is_rewritten = True

    def parse(self) -> ast.Module:
        return ast.parse(self.src)

    @property
    def definition(self) -> ast.FunctionDef:
        """The syntax tree of `src`, which callers must not change."""
        text, tree = self.__dict__.get("_parsed", (None, None))
        if text is not self.src:
            try:
                tree = self.parse().body[0]
            except SyntaxError as error:
                line = self.line + (error.lineno or 1) - 1
                raise CompilationError(error_message=error.msg, file=self.file, line=line) from None
            self.__dict__["_parsed"] = self.src, tree
        return tree

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self._definition if self.fn is None else self.fn)

    @functools.cached_property
    def _cells(self) -> dict[str, types.CellType]:
        return cells_of(self._definition)

    def _home_of(self, name: str) -> Home:
        return self._cells.get(name, self._definition.__globals__ if self.__globals__ is None else self.__globals__)

    def find_global(self, name: str, default: Any) -> Any:
        """The value of a variable of an enclosing function or of the module."""
        value = read_variable(self._home_of(name), name)
        return default if value is MISSING else value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        compilation = active.get()
        if compilation is None:
            raise RuntimeError(
                f"Cannot call @triton.jit'd outside of the scope of a kernel: launch it as {self.__name__}[grid](...)"
            )
        return compilation.inline(self, args, kwargs)


def _lines_inside_strings(lines: list[str]) -> set[int]:
    """The indices of the lines that begin in the middle of a string."""
    if not any(mark in line for line in lines for mark in ('"""', "'''", "\\\n")):
        return set()
    tokens = tokenize.generate_tokens(iter(lines).__next__)
    return {index for token in tokens for index in range(token.start[0], token.end[0])}
