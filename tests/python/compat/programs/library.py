"""What libraries use of Triton beside its language. test_run.py runs this under `tilewright run`."""

import importlib
import importlib.util
import inspect
import os
import types

import numpy as np
import pytest
import triton
import triton.language as tl
from triton.backends import backends
from triton.runtime import _allocation
from triton.runtime.cache import get_cache_manager


def test_one_driver_is_active():
    assert sum(backend.driver.is_active() for backend in backends.values()) == 1


@pytest.mark.parametrize(
    "name, what", [("experimental.gluon", "Gluon"), ("profiler", "Proton"), ("language.extra.hip", "AMD")]
)
def test_what_is_left_out_fails_as_a_missing_module(name, what):
    with pytest.raises(ModuleNotFoundError, match=f"Tilewright is standing in for Triton, and does not have {what}"):
        importlib.import_module(f"triton.{name}")
    assert importlib.util.find_spec(f"triton.{name.removesuffix('.gluon')}") is None


def next_power(n, *, _builder=None):
    assert isinstance(n, tl.constexpr) and _builder is not None
    return tl.constexpr(triton.next_power_of_2(n.value))


next_power.__triton_builtin__ = True


@tl.core.builtin
def halve(x, kind: tl.constexpr, _semantic):
    tl.static_assert(kind == "float32", _semantic=_semantic)
    return _semantic.cast(_semantic.to_tensor(x).to(tl.int8, _semantic=_semantic), getattr(tl, kind.value)) / 2


@tl.core.extern
def splat(x, _semantic=None):
    return _semantic.builder.create_splat(x)


def test_builtins_in_the_manner_of_triton():
    @triton.jit
    def kernel(out, WRONG: tl.constexpr):
        tl.store(out + tl.arange(0, next_power(3)), splat(3) if WRONG else halve(3, "float32"))

    kernel[(1,)](out := np.zeros(5), False)
    assert out.tolist() == [1.5] * 4 + [0]
    with pytest.raises(triton.CompilationError, match=r"library.py:\d+:\d+: `_semantic.builder` is private"):
        kernel[(1,)](out, True)


def test_a_kernel_made_of_another_ones_text():
    amount = 5

    @triton.jit
    def model(out):
        tl.store(out, amount)

    assert model.raw_src[0].strip() == "@triton.jit" and model.def_file_line_number == model.starting_line_number + 1
    blank = types.FunctionType(test_one_driver_is_active.__code__, model.get_capture_scope(), "copy")
    blank.__signature__ = inspect.signature(model.fn)
    copy = triton.JITFunction(blank, repr=lambda details: f"{model.repr(details)}_copy")
    copy._unsafe_update_src(model.src.replace("amount", "2 * amount"))
    blank.__code__ = blank.__code__.replace(co_filename="elsewhere.py", co_firstlineno=10**6)
    assert copy[(1,)](out := np.zeros(1)).name == "model_copy" and out[0] == 10


def test_a_library_keeps_files_in_the_cache_of_triton(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    assert get_cache_manager("ab12").get_file("note") is None
    path = get_cache_manager("ab12").put("text", "note", binary=False)
    assert get_cache_manager("ab12").get_file("note") == path and (tmp_path / "ab12/note").read_text() == "text"


def test_the_allocator_can_be_read_back():
    assert isinstance(_allocation._allocator.get(), _allocation.NullAllocator)
    triton.set_allocator(print)
    assert _allocation._allocator.get() is print


@triton.jit
def shift(x, n, step, amounts, HOW: tl.constexpr, BLOCK: tl.constexpr = 16):
    i = tl.arange(0, BLOCK)
    tl.store(x + i * step, amounts[0] + amounts[1] if HOW == "sum" else 0, mask=i < n)


def test_a_launch_finds_what_a_forked_process_compiled_in_steps(tmp_path, monkeypatch):
    """As Helion's autotuner does. No compiler runs at the launch: test_run.py runs this for CUDA too."""
    log, tool = tmp_path / "runs", tmp_path / "tool"
    is_cuda = triton.runtime.driver.active.get_current_target().backend == "cuda"
    work = 'while [ "$1" != -o ]; do shift; done; cp "$3" "$2"' if is_cuda else 'cc "$@"'  # the emulator reads PTX
    tool.write_text(f"#!/bin/sh\necho >> {log}\n{work}\n")
    tool.chmod(0o700)
    monkeypatch.setenv("TRITON_PTXAS_PATH" if is_cuda else "TILEWRIGHT_CC", str(tool))
    x = np.zeros(17, np.float32)[1:]
    arguments, options = (x, 12, 1, (-4, 0.5), "sum"), {"num_warps": 2}

    *_, target, backend, bind = shift.device_caches["any"]
    settled, *source = shift._pack_args(backend, options, *bind(*arguments, **options))
    if not (child := os.fork()):
        shift.compile(shift.ASTSource(shift, *source), target=target, options=vars(settled))
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0 and log.read_text() == "\n"
    shift[(1,)](*arguments, **options)
    assert x.tolist() == [-3.5] * 12 + [0] * 4 and log.read_text() == "\n"
