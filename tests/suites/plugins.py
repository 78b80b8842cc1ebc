"""Small pytest plugins that particular suites and options need."""

import ast
import contextlib
import functools
import importlib
import io
import re
import sys
import types

import pytest

from .shrinking import SHRINK, shrink_main


class SizeLimit:
    """Skips a test when it makes a tensor of more than `elements`."""

    def __init__(self, elements):
        self.elements = elements

    def limited(self, factory):
        @functools.wraps(factory)
        def make(*args, **kwargs):
            tensor = factory(*args, **kwargs)
            if isinstance(tensor.numel(), int) and tensor.numel() > self.elements:  # a traced size is not known
                pytest.skip("too large")
            return tensor

        return make

    @pytest.fixture(autouse=True)
    def limit_sizes(self, monkeypatch):
        import torch

        for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint"):
            monkeypatch.setattr(torch, name, self.limited(getattr(torch, name)))


class Ascend:
    INTERNALS = re.compile(r"triton\.(_C|compiler\.code_generator|backends\.ascend)|inline_asm")

    def pytest_ignore_collect(self, collection_path):
        """Leave out the files that use the vendor's compiler internals or its assembly."""
        return (collection_path.suffix == ".py" and bool(self.INTERNALS.search(collection_path.read_text()))) or None

    @pytest.fixture(scope="session")
    def worker_id(self):
        """The tests choose their device by this fixture of pytest-xdist's."""
        return "master"


class FlagGems:
    def __init__(self, options):
        self.options = options

    def pytest_sessionstart(self):
        importlib.import_module("flag_gems")
        if self.options.one_config is not None:  # its tuner does not call Triton's, which is the one replaced
            del sys.modules["flag_gems.utils.libentry"].LibTuner.run


class Script(pytest.Item):
    MISMATCH = re.compile(r"\N{CROSS MARK}.*|error rate: (?!0\.0\n).*")  # some tutorials print this, and do not assert

    def runtest(self):
        module = types.ModuleType("__main__")
        module.__file__ = str(self.path)
        tree = ast.parse(self.path.read_text())
        if limit := self.config.stash.get(SHRINK, None):
            shrink_main(tree, module, limit)
        driver = importlib.import_module("triton.runtime").driver
        self.addfinalizer(functools.partial(driver.set_active, driver.active))  # some tutorials leave the CPU's active
        with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as output:
            patch.setattr(sys, "argv", [str(self.path)])
            patch.setitem(sys.modules, "__main__", module)
            exec(compile(tree, self.path, "exec", dont_inherit=True), vars(module))
        assert not self.MISMATCH.findall(output.getvalue())


class ScriptFile(pytest.File):
    def collect(self):
        yield Script.from_parent(self, name="script")


class Tutorials:
    """Switches the timing loops off, and runs a file that has no pytest cases as a script."""

    def pytest_configure(self):
        importlib.import_module("triton.testing").Mark.run = lambda *args, **kwargs: None

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path, parent):
        return None if "\n@pytest.mark" in module_path.read_text() else ScriptFile.from_parent(parent, path=module_path)


def call_once(function, *args, **kwargs):
    function()
    return 1.0


class HelionExamples:
    """Runs each example as a script, which checks its kernel against PyTorch, and switches its timing off."""

    def pytest_configure(self):
        testing = importlib.import_module("helion._testing")
        testing.compute_repeat = lambda *args, **kwargs: 1
        testing.interleaved_bench = lambda functions, *args, **kwargs: [1.0] * len(functions)
        importlib.import_module("triton.testing").do_bench = call_once

    def pytest_runtest_setup(self):
        importlib.import_module("torch").manual_seed(0)  # few of them do, and some pass only on most inputs

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path, parent):
        return ScriptFile.from_parent(parent, path=module_path)
