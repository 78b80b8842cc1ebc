"""A launch never runs a kernel that was compiled for other helpers, globals or constants."""

import dataclasses
import types

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

OUTER = None
CALLS = 0


@tw.jit
def one():
    return 1


@tw.jit
def two():
    return 2


def launch(kernel, *arguments):
    out = np.zeros(1, np.int32)
    kernel[(1,)](out, *arguments)
    return out[0]


def module_of(**names):
    module = types.ModuleType("settings")
    vars(module).update(names)
    return module


def read_outer():
    return OUTER


@tw.constexpr_function
def read_outer_indirectly():
    return read_outer()


@tw.jit
def uses_outer(out, HOW: tl.constexpr):
    if HOW == "call":
        tl.store(out, OUTER())
    elif HOW == "attribute":
        tl.store(out, OUTER.SIZE)
    elif HOW == "item":
        tl.store(out, int(OUTER[500]))
    elif HOW == "python":
        tl.store(out, read_outer())
    else:
        tl.store(out, read_outer_indirectly())


@pytest.mark.parametrize(
    ("how", "make"),
    [
        ("call", lambda n: (one, two)[n - 1]),
        ("call", lambda n: lambda: n),
        ("attribute", lambda n: type("Settings", (), {"SIZE": n})),
        ("attribute", lambda n: module_of(SIZE=n)),
        ("item", lambda n: np.where(np.arange(2000) == 500, n, 0)),  # the two have one repr
        ("python", int),
        ("indirectly", int),
    ],
)
def test_rebinding_compiles_again(monkeypatch, how, make):
    for wanted in (1, 2, 1):
        monkeypatch.setitem(globals(), "OUTER", make(wanted))
        assert launch(uses_outer, how) == wanted


def test_rebinding_a_variable_of_another_module_compiles_again(monkeypatch):
    monkeypatch.setitem(globals(), "OUTER", module_of())
    for OUTER.SIZE in (1, 2):
        assert launch(uses_outer, "attribute") == OUTER.SIZE


def test_an_equal_value_or_a_count_of_calls_does_not_compile_again(monkeypatch):
    def counted():
        global CALLS
        CALLS += 1
        return 7

    @tw.jit
    def kernel(out):
        tl.store(out, counted() + OUTER[0])

    before = CALLS
    for _ in range(3):
        monkeypatch.setitem(globals(), "OUTER", [int("1000"), tl.float32])
        assert launch(kernel) == 1007
    assert before + 1 == CALLS


@dataclasses.dataclass(frozen=True)
class Frozen:
    item: object


WRAPPERS = {
    "bare": (lambda x: x, lambda x: x),
    "tuple": (lambda x: (0, (x,)), lambda x: x[1][0]),
    "constexpr": (tl.constexpr, lambda x: x),
    "dataclass": (Frozen, lambda x: x.item),
    "frozenset": (lambda x: frozenset([x]), lambda x: next(iter(x))),
    "dict": (lambda x: {"key": x}, lambda x: x["key"]),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("is_global", [False, True])
def test_constants_that_compare_equal_are_told_apart(monkeypatch, wrapper, is_global):
    wrap, take = WRAPPERS[wrapper]

    def describe(out, GIVEN: tl.constexpr):
        value = take(OUTER if is_global else GIVEN)
        tl.store(out, value.to(tl.float32).to(tl.int32, bitcast=True) + value.dtype.is_int() + value.dtype.is_bool())

    values = [(1, 0x3F800001), (1.0, 0x3F800000), (True, 0x3F800002), (0.0, 0), (-0.0, -(2**31))]
    for kernel in (tw.jit(describe), tw.jit(describe)):  # the second finds the first's code on disk
        for value, wanted in values:
            monkeypatch.setitem(globals(), "OUTER", wrap(value))
            assert launch(kernel, None if is_global else wrap(value)) == wanted


def test_a_kernel_names_the_global_that_has_changed(monkeypatch):
    @tw.jit
    def kernel(out):
        tl.store(out, OUTER)

    monkeypatch.setitem(globals(), "OUTER", 3)
    assert (launch(kernel), kernel.changed_global()) == (3, None)
    monkeypatch.setitem(globals(), "OUTER", 4)
    assert kernel.changed_global() == ("OUTER", 3, 4)
    assert (launch(kernel), kernel.changed_global()) == (4, None)
