"""Bad kernels get an error that names the file, the line and the column; and source files come in many forms."""

import ast
import contextlib
import linecache
import os
import re
import runpy
import subprocess
import sys
import traceback

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import CompilationError, CompileTimeAssertionFailure, UnsupportedLanguageConstruct

HEADER = """\
import math, numpy as np, tilewright as tw, tilewright.language as tl
@tw.jit
def kernel(p, read_only: tl.const, n):
    i = tl.arange(0, 8); x = tl.load(p + i)
"""

# A body, with `$` before the part that is to blame, and what the message says.
MISTAKES = [
    ("y = 1 + $missing", "'missing' is not defined"),
    ("y = $tl.no_such_function(x)", "has no attribute 'no_such_function'"),
    ("y = $tl.load(p, maks=None)", "id you mean 'mask'?"),  # Python 3.13 says so itself, with a capital
    ("y = $x + tl.arange(0, 4)", "8"),
    ("y = $x & 1", "invalid operands of type"),
    ("y = $x + 'text'", "expected a tensor or a number"),
    ("y = $i // i.to(tl.uint32)", "different signedness"),
    ("y = $i.to(tl.int8) + 300", "out of range"),
    ("y = $i + 2**70", "out of range"),
    ("y = $tl.exp(i)", "floating-point"),
    ("y = $x.to(float)", "expected a type such as tl.float32"),
    ("y = $tl.arange(0, n)", "known only at run time"),
    ("y = $tl.arange(4, 4)", "greater than"),
    ("y = $tl.zeros((4096, 4096), tl.int8)", "exceeds the maximum"),
    ("y = $x.reshape(3, 3)", "cannot change total number"),
    ("y = $tl.sum(x, 1)", "invalid axis 1"),
    ("y = $x[x]", "an index must be an integer, not fp32"),
    ("y = $x[x > 0]", "use tl.where"),
    ("y = $x[n > 0]", "use tl.where"),
    ("y = $x[[0, 8], ...]", "index 8 is out of range"),
    ("y = $x[n : 2 * n]", "needs a constant length"),
    ("y = $x[n : n + 9]", "longer than its axis"),
    ("$x[:4] = x", "cannot assign a value of shape [8] to a part of shape [4]"),
    ("y = i.to(tl.int8)\n$y[n] = 300", "out of range"),
    ("y = $[x, i[:4]][n]", "must hold values of one kind"),
    ("$print(f'{x:d}')", "cannot be printed with the format 'd'"),
    ("y = $x @ 2", "takes two tiles"),
    ("y = $p**2", "not pointers"),
    ("y = $tl.sum(x[:, None], (0, -2))", "one axis twice"),
    ("y = $x[8]", "out of range"),
    ("y = $x[3:3]", "empty"),
    ("y = $tl.dot(x[:, None], x[:, None])", "not compatible"),
    ("y = $tl.topk(x, 9)", "k must be from 1 to 8"),
    ("y = $tl.rand(1.5, i)", "seed must be an integer"),
    ("y = $tl.load(p + i, mask=x)", "boolean or integer"),
    ("y = $tl.load(n)", "pointers"),
    ("y = $tl.load(p, cache_modifier='.wb')", "cache_modifier must be one of"),
    ("$tl.store(p, x)", "Cannot broadcast"),
    ("$tl.store(p, x, mask=i < n)", "Cannot broadcast"),
    ("$tl.store((read_only + i)[None, :], x)", "constant pointer"),
    ("$tl.atomic_add(p.to(tl.pointer_type(tl.int8)), 1)", "does not support int8"),
    ("$tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)).advance((8,))", "not being used"),
    ("d = $tl.make_tensor_descriptor(p, (n, n), (1, n), (8, 8))", "last stride"),
    ("$if x > 0: pass", "more than one value is ambiguous"),
    ("if n > 0: y = 1\nz = $y", "only one branch assigns it"),
    ("if n > 0: y = 1\nfor i in range(n): y = $y + 1\nz = y", "only one branch assigns it"),
    ("if n > 0: x = i[:4]\nz = $x", "Mismatched type for x"),
    ("y = 300\nif n > 0: y = i.to(tl.int8)\nz = $y", "300 does not fit int8"),
    ("y = -1\nfor k in range(n): y = i.to(tl.uint64)\nz = $y", "-1 does not fit uint64"),
    ("y = 1e10\nif n > 0: y = x.to(tl.float16)\nz = $y", "does not fit fp16"),
    ("y = $x if n > 0 else p", "inconsistent types"),
    ("y = $i.to(tl.uint8) if n > 0 else 256", "256 does not fit uint8"),
    ("for k in range(n): y = $y + 1", "'y' is not defined yet"),
    ("for k in range(n): x = $x[1:]", "Loop-carried variable x"),
    ("for k in range(n): x = i[1:]\nz = $x", "Loop-carried variable x"),
    ("for k in range(2):\n  if k == n: x = i[1:]\nz = $x", "Mismatched type for x"),
    ("y = []\nfor k in range(n): $y.append(x)", "only in a loop with constant bounds"),
    ("y = [x]\n$while y: y = y + y", "unrolls and inlines more than"),
    ("y = []\nif n > 0: y.append(x)\nz = $y", "a list of length 1"),
    ("a = [x]\nb = a if n > 0 else [i]\nb[0] = x + 1\nz = $a", "may have been changed through another name"),
    ("a = [x]\nf = lambda: $a.append(x)\nf()", "cannot be changed in a lambda"),
    ("$[x].append(x)", "only a list that a variable"),
    ("y = $read_onyl", "'read_onyl' is not defined; did you mean 'read_only'?"),
    ("y = $exp(x)", "did you mean 'tl.exp'?"),
    ("y = $tl.summ(x)", "did you mean 'sum'?"),
    ("y = $tl.log1p(x)", "did you mean 'math.log1p'?"),
    ("y = $x.astype(tl.int8)", "did you mean 'to'?"),
    ("y = $tl.sum(x, 0, keepdims=True)", "id you mean 'keep_dims'?"),
    ("y = $tl.atomic_add(p, 1, sem='relax')", "did you mean 'relaxed'?"),
    ("$for k in range(0.5): pass", "scalar ints"),
    ("$for k in x: pass", "loop over range(len(x))"),
    ("$a, b = x", "cannot unpack 8 values into 2"),
    ("$a, b = n", "a scalar has no length"),
    ("y = $len(n)", "a scalar has no length"),
    ("y = $sum(x)", "did you mean 'tl.sum'?"),
    ("y = $round(x)", "did you mean 'tl.math.rint'?"),
    ("y = $math.sqrt(n)", "did you mean 'tl.sqrt'?"),
    ("y = $np.log1p(x)", "did you mean 'tl.math.log1p'?"),
    ("y = $np.clip(x, 0, 1)", "did you mean 'tl.clamp'?"),
    ("y = ${1: 2}.get(n)", "needs a default"),
    ("y = ${1: 2, 3: 'a'}[n]", "values of one kind"),
    ("y = ${1: 2}[tl.to_tensor(4)]", "KeyError: 4"),
    ("y = $max(n, 2, reverse=True)", "unexpected keyword argument 'reverse'"),
    ("y = zip([1], [2])\nif n > 0: z = [k for k in y]\nelse: z = $[k for k in y]", "make a list of it"),
    ("y = $np.sum(x)", "did you mean 'tl.sum'?"),
    ("y = $np.cumsum(x)", "NumPy cannot compute on a tile; did you mean 'tl.cumsum'?"),
    ("y = $np.argmax(x)", "did you mean 'tl.argmax'?"),
    ("y = $np.transpose(x[:, None])", "did you mean 'tl.trans'?"),
    ("y = $np.dot(x, x)", "did you mean 'tl.dot'?"),
    ("y = $np.roll(x, 1)", "NumPy cannot compute on a tile"),
    ("y = $np.array_equal(x, x)", "NumPy cannot compute on a tile"),
    ("y = $np.add.reduce(x)", "NumPy cannot compute on a tile"),
    ("y = $np.array(x).sum()", "NumPy cannot compute on a tile"),
    ("y = [[x], [x]]\n$y[n].append(x)", "assign to its items"),
    ("y = [[x], [x]]\n$y[n][:] = [x, x]", "must keep its length"),
    ("y = [[x], (x,)]\n$y[n][0] = x", "only a list that a variable"),
    ("$for k in tl.static_range(10**12): pass", "unrolled at most"),
    ("$a, b = x, x, x", "cannot unpack 3 values into 2"),
    ("y = $1 // 0", "ZeroDivisionError"),
    ("$tl.static_assert(x.numel == 4, 'four, please')", CompileTimeAssertionFailure),
    ("$tl.static_assert(n > 0)", "known only at run time"),
    ("$x.shape = 1", UnsupportedLanguageConstruct),
    ("$import os", UnsupportedLanguageConstruct),
    ("$raise ValueError", UnsupportedLanguageConstruct),
    ("y = 'é' and $kernel(p, p, n)", "calls itself without end"),
]


def load(folder, text, name="kernel"):
    path = folder / "my kernels.py"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return runpy.run_path(str(path))[name], path


@pytest.mark.parametrize("body, complaint", MISTAKES, ids=[body for body, _ in MISTAKES])
def test_mistake(tmp_path, body, complaint):
    marked = HEADER + "".join(f"    {line}\n" for line in body.splitlines())
    kernel, path = load(tmp_path, marked.replace("$", ""))
    with pytest.raises(CompilationError if isinstance(complaint, str) else complaint) as caught:
        kernel[(1,)](np.zeros(8, np.float32), np.zeros(8, np.float32), 5)
    number, line = next((at, line) for at, line in enumerate(marked.splitlines(), 1) if "$" in line)
    heading, shown, caret = str(caught.value).splitlines()
    assert heading.startswith(f"{path}:{number}:")
    assert (shown, caret) == (line.replace("$", ""), " " * line.index("$") + "^")
    assert [entry.name for entry in caught.traceback if "_frontend" in str(entry.path)] == []
    assert not isinstance(complaint, str) or complaint in caught.value.error_message


def test_an_error_in_a_helper_shows_both_places():
    @tw.jit
    def helper(x):
        return x.reshape(3)

    @tw.jit
    def kernel():
        helper(tl.arange(0, 4))

    with pytest.raises(CompilationError, match=r"helper\(tl.arange\(0, 4\)\)\n") as caught:
        kernel[(1,)]()
    assert "return x.reshape(3)" in str(caught.value.__cause__)


def test_a_traceback_has_only_the_users_frames(monkeypatch):
    def plain(x):
        return x.reshape(3)

    @tw.jit
    def kernel():
        plain(tl.arange(0, 4))

    def functions_in_the_traceback():
        with pytest.raises(CompilationError) as caught:
            kernel[(1,)]()
        return re.findall(r", in (\w+)\n", "".join(traceback.format_exception(caught.value)))

    assert functions_in_the_traceback()[:2] == ["plain", "functions_in_the_traceback"]
    assert len(functions_in_the_traceback()) <= 3  # Python 3.10 keeps the frame that raises again
    monkeypatch.setenv("TRITON_FRONT_END_DEBUGGING", "1")
    assert "build_kernel" in functions_in_the_traceback()


def test_a_function_that_may_return_early_cannot_change_a_list():
    @tw.jit
    def helper(items):
        if tl.program_id(0) > 0:
            return
        items[0] = 2

    @tw.jit
    def kernel():
        items = [1]
        helper(items)

    with pytest.raises(CompilationError, match="return the new list instead"):
        kernel[(1,)]()


def test_the_language_works_only_in_kernels():
    with pytest.raises(ValueError, match="only inside a kernel"):
        tl.arange(0, 4)


def test_a_value_cannot_outlive_its_kernel():
    kept = []

    @tw.jit
    def kernel(step: tl.constexpr):
        step(tl.program_id(0))

    kernel[(1,)](lambda value: kept.append(value))
    with pytest.raises(ValueError, match="already been compiled"):
        kept[0] + 1
    with pytest.raises(CompilationError, match="another kernel"):
        kernel[(1,)](lambda value: value + kept[0])


PLAIN = '''\
import tilewright as tw, tilewright.language as tl
def make():
    class Kernels:
        @staticmethod
        @tw.jit(
            debug=False)
        def größe(out):  # größe means size
            """A docstring with
def in its first column."""
# a comment in the first column
            tl.store(out, (len("größe") +
  1))
    return Kernels.größe
kernel = make()'''

FORMS = {
    "plain": PLAIN.encode(),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "latin-1": ("# coding: latin-1\n" + PLAIN).encode("latin-1"),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "separators": PLAIN.replace("def make", "\f\n# \u2028 \x85\ndef make").replace("means", "\f\u2028").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_source_files_as_people_save_them(tmp_path, form):
    kernel, _ = load(tmp_path, FORMS[form])
    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    assert out[0] == 6


ONE_STORE = "@tw.jit\ndef kernel(out):\n    tl.store(out, {})\n"


def test_a_file_that_is_edited_after_its_import(tmp_path):
    kernels = [load(tmp_path, HEADER.splitlines()[0] + "\n" + ONE_STORE.format(n))[0] for n in (7, 1234)]
    for kernel, expected in zip(kernels, (7, 1234), strict=True):
        out = np.zeros(1, np.int32)
        kernel[(1,)](out)
        assert out[0] == expected


def test_notebook_cells(monkeypatch):
    """IPython keeps a cell's text in linecache, under a name that is no file."""
    names, out = {"tw": tw, "tl": tl}, np.zeros(1, np.int32)
    for number in (1, 2):
        text, cell = ONE_STORE.format(number), f"<ipython-input-{number}>"
        monkeypatch.setitem(linecache.cache, cell, (len(text), None, text.splitlines(keepends=True), cell))
        exec(compile(text, cell, "exec"), names)
        names["kernel"][(1,)](out)
        assert out[0] == number


def test_a_function_without_source():
    names, tree = {"tw": tw, "tl": tl}, ast.parse(ONE_STORE.format(1))
    tree.body[0].body[0].value.args[1].value = 987  # so that the text which is still about is not its own
    exec(compile(tree, "<nowhere>", "exec"), names)
    with pytest.raises(CompilationError, match=r"source of 'kernel' cannot be read.*put the function in a \.py file"):
        names["kernel"][(1,)](np.zeros(1, np.int32))


FACTORY = """\
def make(factor):
    @tw.jit
    def kernel(out):
        for k in range(2):
            tl.store(out, (lambda: {} * factor)())
    return kernel
"""


def test_kernels_from_strings():
    made, out = [{"tw": tw, "tl": tl} for _ in range(3)], np.zeros(1, np.int32)
    for names, value in zip(made, (3, 4, "missing"), strict=True):
        exec(FACTORY.format(value), names)
    for names, expected in zip(made, (30, 40), strict=False):
        names["make"](10)[(1,)](out)
        assert out[0] == expected
    with pytest.raises(CompilationError) as caught:
        made[2]["make"](10)[(1,)](out)
    assert str(caught.value).splitlines() == [
        "<string>:5:36: 'missing' is not defined",
        "    tl.store(out, (lambda: missing * factor)())",
        "                           ^",
    ]


SESSION = """\
import numpy, tilewright as tw, tilewright.language as tl
@tw.jit
def kernel(out):
    tl.store(out, 1)

@tw.jit
def kernel(out):
    half: tl.constexpr = -7
    tl.store(out, half // 2 * 11)

out = numpy.zeros(1, int)
compiled = kernel[(1,)](out)
print("stored", out[0])
"""


@pytest.mark.parametrize("way", ["-c", "exec", "a pipe", "a file", "a piped prompt", "a terminal"])
def test_programs_that_are_no_file(tmp_path, way):
    arguments = {"-c": ["-c", SESSION], "exec": ["-c", f"exec({SESSION!r})"], "a piped prompt": ["-i"]}.get(way, [])
    (tmp_path / "input").write_text(SESSION)
    with contextlib.ExitStack() as stack:
        given = {"input": SESSION}
        if way == "a file":
            given = {"stdin": stack.enter_context(open(tmp_path / "input"))}
        elif way == "a terminal":
            ours, theirs = (stack.enter_context(open(end, "r+b", buffering=0)) for end in os.openpty())
            ours.write(
                f"{SESSION}import os; os._exit(0)\n".replace(
                    "out[0])", "out[0], file=__import__('sys').stderr)"
                ).encode()
            )
            given = {"stdin": theirs, "stdout": theirs}
        environment = os.environ | {
            "HOME": str(tmp_path),
            "PYTHON_BASIC_REPL": "1",
            "TERM": "dumb",
        }
        given = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment} | given
        done = subprocess.run([sys.executable, *arguments], text=True, timeout=120, **given)
    assert "stored -44" in f"{done.stdout}{done.stderr}", done.stderr
