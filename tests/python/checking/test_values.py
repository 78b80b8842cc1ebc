"""Assertions, assumptions, hints and the first NaN."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl


def test_assertions_are_on_and_leave_the_device_usable(exact, fault):
    @tw.jit
    def positive(x):
        tl.device_assert(tl.load(x + tl.arange(0, 6)) > 0, "100% positive")

    message, line = fault(positive, (1,), exact([1, 2, 3, 4, 0, 6]))
    assert message == "assertion failed in program (0, 0, 0) of 'positive': 100% positive"
    assert line.startswith("tl.device_assert(")
    positive[(1,)](exact(np.ones(6)), check=True)


def test_a_false_assumption(exact, fault):
    @tw.jit
    def assuming(out, stride):
        tl.assume(stride > 0)
        tl.store(out, stride)

    out = exact([0], np.int32)
    assuming[(1,)](out, -2)
    assuming[(1,)](out, 2, check=True)
    message, line = fault(assuming, (1,), out, -2)
    assert message == "assertion failed in program (0, 0, 0) of 'assuming': the condition of `assume` is false"
    assert line == "tl.assume(stride > 0)"


def test_a_checked_kernel_does_not_rely_on_the_assumption_that_it_tests(exact, fault):
    @tw.jit
    def assuming(x):
        first = tl.load(x)
        tl.assume(0 <= first < 8)
        tl.assume(tl.load(x + tl.arange(0, 4)) <= first)

    assuming[(1,)](exact([7, 1, 7, 0], np.int32), check=True)
    assert fault(assuming, (1,), exact([8, 1, 7, 0], np.int32))[1] == "tl.assume(0 <= first < 8)"
    assert fault(assuming, (1,), exact([6, 1, 7, 0], np.int32))[1].startswith("tl.assume(tl.load(")


@tw.jit
def hinted(x, out, HINT: tl.constexpr, AMOUNT: tl.constexpr):
    i = tl.arange(0, 8)
    tl.store(out + i, HINT(tl.load(x + i), AMOUNT))


@pytest.mark.targets("cpu")
@pytest.mark.parametrize(
    ("hint", "amount", "true", "false", "complaint"),
    [
        (tl.multiple_of, 4, [8, 9, 10, 11, 0, 1, 20, 4], [8, 9, 10, 11, 2, 3, 4, 5], "2 is no multiple"),
        (tl.multiple_of, 3, [3, 4, 5, 6, -6, 0, 9, 9], [3, 4, 5, 6, -7, 0, 9, 9], "-7 is no multiple"),
        (
            tl.max_contiguous,
            4,
            [8, 9, 10, 11, 3, 4, 5, 6],
            [8, 9, 10, 11, 3, 4, 5, 0],
            "0 does not follow the element before it",
        ),
        (
            tl.max_constancy,
            2,
            [7, 7, 1, 1, 1, 1, 3, 3],
            [7, 7, 1, 2, 1, 1, 3, 3],
            "2 differs from the element before it",
        ),
    ],
)
def test_hints_about_tiles(exact, fault, hint, amount, true, false, complaint):
    out = exact(np.zeros(8), np.int32)
    hinted[(1,)](exact(true, np.int32), out, hint, amount, check=True)
    assert out.tolist() == true
    message, _ = fault(hinted, (1,), exact(false, np.int32), out, hint, amount)
    assert message == f"false hint: program (0, 0, 0) of 'hinted' promises {hint.__name__} {amount}, but {complaint}"


@pytest.mark.targets("cpu")
def test_hints_about_scalars_and_pointers(target, fault):
    @tw.jit
    def aligned(x, start, stride):
        start = tl.multiple_of(start, 4)
        rows = x + start + tl.arange(0, 2)[:, None] * stride + tl.arange(0, 4)[None, :]
        tl.store(tl.multiple_of(rows, (16, 16)), 1)

    x = target.zeros(32)
    aligned[(1,)](x, 4, 8, check=True)
    message, line = fault(aligned, (1,), x, 6, 8)
    assert message == "false hint: program (0, 0, 0) of 'aligned' promises multiple_of 4, but 6 is no multiple"
    assert line == "start = tl.multiple_of(start, 4)"
    message, _ = fault(aligned, (1,), x, 4, 9)
    assert message.endswith(f"promises multiple_of 16, but the address {x.ctypes.data + 52:#x} is no multiple")


@tw.jit
def softmax(x, out):
    row = tl.load(x + tl.program_id(0) * 4 + tl.arange(0, 4))
    shifted = row - tl.max(row)
    powers = tl.exp(shifted.to(tl.float32))
    tl.store(out + tl.program_id(0) * 4 + tl.arange(0, 4), powers / tl.sum(powers))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_first_nan(target, exact, fault, dtype):
    rows, out = np.ones((2, 4)), exact(np.zeros((2, 4)))
    softmax[(2,)](exact(rows, dtype), out, check="nan")
    assert (target.numpy(out) == 0.25).all()
    rows[1] = -np.inf
    softmax[(2,)](exact(rows, dtype), out, check=True)
    message, line = fault(softmax, (2,), exact(rows, dtype), out, check="nan")
    assert message == "NaN: program (1, 0, 0) of 'softmax' gets its first from a subtraction"
    assert line == "shifted = row - tl.max(row)"
    rows[1] = np.nan
    assert fault(softmax, (2,), exact(rows, dtype), out, check="nan")[0].endswith("gets its first from a load")
