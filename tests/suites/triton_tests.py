"""A pytest plugin that fits Triton's own tests to another compiler.

Statements that inspect Triton's IR or PTX are removed, so that the numerical checks beside them still count. A test
that is left with no check is inapplicable, and is skipped. The CPU gets none of the skips and sizes of triton-cpu.
"""

import ast
import importlib.machinery
import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

# Some of their cases expect Triton to refuse a kernel that Tilewright runs: see docs/compatibility.md.
EXPECT_A_REFUSAL = {
    "test_pointer_arguments",
    "test_tensor_descriptor_reduce",
    "test_tma_load_block_shape_err",
    "test_tma_store_block_shape_err",
}


def compares_a_lifted_error(item):
    """A `noinline` function takes tiles. A pointer joins with a constant one, and only the store is refused."""
    given = getattr(getattr(item, "callspec", None), "params", {})
    if item.originalname == "test_const":
        return not given["constexpr"] and given["mode"] != "direct"
    return item.originalname == "test_call" and given["type"] == "noinline"


def _reads(node, names):
    """Whether `node` reads a compiled kernel's `asm`, or one of `names`."""
    return any(
        (isinstance(each, ast.Attribute) and each.attr == "asm")
        or (isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load) and each.id in names)
        for each in ast.walk(node)
    )


def _checks_something(function):
    words = (getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(function))
    asserts = any(isinstance(node, ast.Assert) for node in ast.walk(function))
    return asserts or any(word == "raises" or word.startswith(("assert", "_test")) for word in words)


class InspectionRemover(ast.NodeTransformer):
    def __init__(self):
        self.names, self.removed = set(), 0  # the variables that hold IR text, or something computed from it

    def visit(self, node):
        if not isinstance(node, ast.stmt) or isinstance(node, ast.FunctionDef):
            return super().visit(node)
        header = getattr(node, "test", getattr(node, "iter", None)) if hasattr(node, "body") else node
        if not header or not _reads(header, self.names):
            return self.generic_visit(node)
        self.names |= {
            each.id for each in ast.walk(node) if isinstance(getattr(each, "ctx", 0), ast.Store) and hasattr(each, "id")
        }
        self.removed += 1
        return ast.copy_location(ast.Pass(), node)


def remove_inspections(tree):
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and function.name.startswith("test_"):
            remover = InspectionRemover()
            remover.visit(function)
            if remover.removed and not _checks_something(function):
                skip = ast.parse("pytest.mark.skip('inapplicable: it only inspects IR')", mode="eval").body
                function.decorator_list.append(ast.increment_lineno(skip, function.lineno - 1))
    return tree


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, name):
        return compile(remove_inspections(ast.parse(self.get_data(self.path))), self.path, "exec")


def _load(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_helpers(checkout, is_ours):
    """The tests' helpers are part of the `triton` package, so they too come from the checkout."""
    package = checkout / "python/triton"
    triton = importlib.import_module("triton")
    _load("triton.tools.mxfp", package / "tools/mxfp.py")
    if is_ours:  # the private parts of Triton that the tests' helpers and fixtures read
        names = _load("_triton_utils", package / "_utils.py").type_canonicalisation_dict
        sys.modules["triton.runtime.jit"].type_canonicalisation_dict = names
        triton.knobs.nvidia.ptxas = SimpleNamespace(version="12.8")
    _load("triton._internal_testing", package / "_internal_testing.py").is_cpu = lambda: False


class TritonKernels:
    def __init__(self, options):
        self.options = options

    def pytest_configure(self):
        load_helpers(self.options.checkout, self.options.compiler == "tilewright")
        if self.options.compiler == "tilewright":  # a file of tests imports Proton for a benchmark that it also holds
            sys.modules["triton"].profiler = sys.modules["triton.profiler"] = SimpleNamespace()


class TritonTests:
    def __init__(self, options):
        self.checkout, self.is_ours = options.checkout, options.compiler == "tilewright"

    def find_spec(self, name, path, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name.startswith("test_") else None
        if not spec or not Path(spec.origin).is_relative_to(self.checkout):
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec

    def pytest_configure(self):
        sys.meta_path.insert(0, self)
        load_helpers(self.checkout, self.is_ours)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if self.is_ours and item.originalname == "test_num_ctas_pre_sm90":
            pytest.skip("inapplicable: it compiles for other hardware")
        if self.is_ours and compares_a_lifted_error(item):
            pytest.skip("inapplicable: it expects an error that is lifted")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        try:
            return (yield)
        except pytest.fail.Exception as failure:
            if self.is_ours and item.originalname in EXPECT_A_REFUSAL and "DID NOT RAISE" in str(failure):
                pytest.skip("inapplicable: it expects an error that is lifted")
            raise
