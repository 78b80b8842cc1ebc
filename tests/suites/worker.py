"""A worker process: a pytest session that collects the sample, and then runs whichever test it is sent."""

import contextlib
import ctypes
import gc
import importlib
import os
import signal
import sys
import zlib

import pytest

from .kept_kernels import KeepKernels
from .one_config import OneConfig
from .plugins import SizeLimit
from .shrinking import Shrink

PR_SET_PDEATHSIG = 1
KEPT_GPU_BYTES = 1 << 30  # what PyTorch may hold on to between tests, since the workers share one GPU


def sample(tests, every, phase):
    """A fixed sample, in a scattered order so that a run cut short is a sample too."""
    kept = [test for test in tests if zlib.crc32(test.encode()) % every == phase]
    return sorted(kept, key=lambda test: zlib.adler32(test.encode()) % 101)


def triton_variables():
    return {name: value for name, value in os.environ.items() if name.startswith("TRITON_")}


def set_triton_variables(values):
    for name in triton_variables():
        del os.environ[name]
    os.environ.update(values)


@contextlib.contextmanager
def default_device_kept():
    """A test that left it changed would give later ones other random inputs, from the same seeds."""
    torch = sys.modules.get("torch")
    before = torch and torch.get_default_device()
    yield
    if torch and torch.get_default_device() != before:
        torch.set_default_device(None if before.type == "cpu" else before)


def gpu_fault():
    """The error that has made this process's CUDA context unusable, if any. Otherwise frees spare memory."""
    torch = sys.modules.get("torch")
    if not torch or not torch.cuda.is_initialized():
        return ""
    try:
        torch.cuda.synchronize()
        if torch.cuda.memory_reserved() > KEPT_GPU_BYTES:
            gc.collect()
            torch.cuda.empty_cache()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return ""


def reason_of(report):
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2]
    crash = getattr(report.longrepr, "reprcrash", None)
    return " ".join((crash.message if crash else report.longreprtext.rpartition("\nE ")[2]).split())[:400]


class Session:
    def __init__(self, options, pipe):
        self.options, self.pipe = options, pipe
        self.broken_files, self.variables, self.reports = {}, {}, []
        self.launches = 0

    def count_launch(self, metadata):
        self.launches += 1

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector):
        """Files and tests set variables such as TRITON_F32_DEFAULT for good. Confine each setting to its owner."""
        if not isinstance(collector, pytest.Module):
            return (yield)
        before = triton_variables()
        report = yield
        self.variables[collector.path] = triton_variables()
        set_triton_variables(before)
        return report

    def pytest_collectreport(self, report):
        if report.failed:
            self.broken_files[report.nodeid] = reason_of(report), report.longreprtext[-3000:]

    def pytest_runtest_logreport(self, report):
        self.reports.append(report)

    def pytest_runtestloop(self, session):
        items = {item.nodeid: item for item in session.items}
        tests = sample(items, self.options.every, self.options.phase)
        if self.options.count_launches:
            importlib.import_module("triton").knobs.runtime.launch_enter_hook.add(self.count_launch)
        gc.freeze()  # so that the collections between tests pass over all that has been imported
        self.pipe.send({"tests": tests, "broken_files": self.broken_files})
        while True:
            self.pipe.send(self.run(items[self.pipe.recv()]))

    def run(self, item):
        self.reports.clear()
        self.launches = 0
        set_triton_variables(self.variables.get(item.path, triton_variables()))
        with default_device_kept():
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        for name in ("last_exc", "last_value", "last_traceback"):  # pytest's hold on a failed test's tensors
            vars(sys).pop(name, None)
        worst = max(self.reports, key=lambda report: (report.failed, report.skipped))
        fault = gpu_fault() if self.options.device == "cuda" else ""
        result = {"outcome": worst.outcome, "reason": "" if worst.passed else reason_of(worst), "faulted": bool(fault)}
        if self.options.count_launches:
            result["launches"] = self.launches
        if worst.failed:
            result["trace"] = worst.longreprtext[-3000:]
        elif fault:
            result.update(outcome="failed", reason=fault)
        result["out_of_memory"] = worst.failed and not fault and "out of memory" in result["reason"].lower()
        return result | {name: value for name, value in self.reports[-1].user_properties if name == "configs"}


def serve(suite, options, pipe, log):
    os.setsid()
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # or a killed run would leave its workers on the GPU
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    plugins = [Session(options, pipe), *suite.plugins(options)]
    if options.one_config is not None:
        plugins.append(OneConfig(options.one_config))
    if options.largest:
        plugins.append(SizeLimit(options.largest))
    if options.shrink:
        plugins.append(Shrink(options.shrink))
    if options.keep_kernels:
        plugins.append(KeepKernels(options.out / "kernels"))
    settings = ["-q", "--tb=short", "-p", "no:cacheprovider", "-o", "log_cli=false", "-o", "addopts="]
    pytest.main([*settings, f"--rootdir={options.checkout}", "-k", options.keyword, *options.paths], plugins)
