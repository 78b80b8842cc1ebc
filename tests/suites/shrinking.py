"""Runs a script that is sized for a GPU at smaller sizes.

Such a script chooses its sizes in `main()`, and hands them to functions that check a kernel. Only `main()` is changed,
so the kernels, the references and the tolerances stay the author's.
"""

import ast
import functools

import pytest

SHRINK = pytest.StashKey[int]()


class Shrink:
    def __init__(self, limit):
        self.limit = limit

    def pytest_configure(self, config):
        config.stash[SHRINK] = self.limit


def shrunk(size, limit):
    """Halving keeps a power of two one, and keeps the odd factor that gives another size its ragged last tile."""
    while isinstance(size, int) and size > limit and size % 2 == 0:
        size //= 2
    return size


class _Sizes(ast.NodeTransformer):
    """Passes each integer literal and each power, such as `2**i`, through `shrunk`."""

    def visit(self, node):
        is_integer = isinstance(node, ast.Constant) and type(node.value) is int
        if is_integer or (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow)):
            return ast.copy_location(ast.Call(ast.Name("__shrunk__", ast.Load()), [node], []), node)
        return self.generic_visit(node)


def shrink_main(tree, module, limit):
    """Changes `tree`, which is then to run in `module`."""
    module.__shrunk__ = functools.partial(shrunk, limit=limit)
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and function.name == "main":
            ast.fix_missing_locations(_Sizes().visit(function))
