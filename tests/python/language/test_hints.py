"""False hints that are harmless in Triton are harmless here, and true ones still give wide accesses.

A GPU and the emulator both fault on a misaligned access.
"""

import re

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

X = np.arange(2048, dtype=np.int16)


@tw.jit
def hinted_inside(start):
    return tl.multiple_of(start, 16)


@tw.jit
def loaded(table):
    return tl.load(table)


@tw.jit
def copy_from(x, out, table, n, WHERE: tl.constexpr):
    i, start = tl.arange(0, 1024), tl.load(table)
    if WHERE == "parameter":
        tl.store(out + i, tl.load(x + tl.multiple_of(n, 16) + i))
    elif WHERE == "argument":
        tl.store(out + i, tl.load(x + hinted_inside(start) + i))
    elif WHERE == "result":
        tl.store(out + i, tl.load(x + tl.multiple_of(loaded(table), 16) + i))
    elif WHERE == "index":
        for index in range(start, n + 1):
            tl.store(out + i, tl.load(x + tl.multiple_of(index, 16) + i))
    elif WHERE == "carried":
        start -= n
        for _ in range(2):
            tl.store(out + i, tl.load(x + tl.multiple_of(start, 16) + i))
            start += n
    elif WHERE == "branch":
        if n > 100:
            start += 16
        tl.store(out + i, tl.load(x + tl.multiple_of(start, 16) + i))
    else:
        hinted_inside(start)
        tl.store(out + i, tl.load(x + tl.multiple_of(start, 16) + i))


def has_wide_load(compiled):
    return bool(re.search(r"ld\.global\S*\.v4", compiled.asm["ptx"]))


@pytest.mark.parametrize("where", ["parameter", "argument", "result", "index", "carried", "branch"])
def test_a_hint_on_a_value_that_was_handed_over_is_not_believed(target, where):
    out = np.zeros(1024, np.int16)
    target.run(copy_from, (1,), X, out, np.int32([3]), 3, where)
    np.testing.assert_array_equal(out, X[3:1027])


def test_a_hint_on_a_computed_value_is_believed(target):
    out = np.zeros(1024, np.int16)
    compiled = target.run(copy_from, (1,), X, out, np.int32([32]), 3, "computed")
    np.testing.assert_array_equal(out, X[32:1056])
    assert not target.is_cuda or has_wide_load(compiled)


@pytest.mark.parametrize("on", ["pointers", "offsets", "scalar", "factor"])
@pytest.mark.parametrize("width", [250, 251, 256])
def test_alignment_is_believed_only_as_far_as_the_mask_is_constant(target, on, width):
    @tw.jit
    def kernel(x, y, out, WIDTH: tl.constexpr, ON: tl.constexpr):
        row, i, j = tl.program_id(0), tl.arange(0, 4)[:, None], tl.arange(0, 256)[None, :]
        starts = tl.multiple_of(tl.where(i == 1, y, x), (16, 16))
        if ON == "pointers":
            pointers = tl.multiple_of(starts + (row * WIDTH + j), (1, 16))
        elif ON == "offsets":
            pointers = starts + tl.multiple_of(row * WIDTH + j, (1, 16))
        elif ON == "scalar":
            pointers = starts + tl.multiple_of(row * WIDTH, 16) + j
        else:
            pointers = starts + tl.multiple_of(row, 16) * WIDTH + j
        tl.store(out + row * 1024 + i * 256 + j, tl.load(pointers, mask=j < WIDTH))

    x, out = X[: 3 * width].reshape(3, 1, width), np.zeros((3, 4, 256), np.int16)
    compiled = target.run(kernel, (3,), x, -x, out, width, on)
    np.testing.assert_array_equal(out[:, :, :width], np.concatenate([x, -x, x, x], 1))
    assert not target.is_cuda or width < 256 or has_wide_load(compiled)


@pytest.mark.parametrize("hint", [tl.max_contiguous, tl.max_constancy])
def test_false_runs_in_a_gather_that_cannot_be_wide(target, hint):
    @tw.jit
    def kernel(x, out, rows_out, ids, HINT: tl.constexpr):
        i, j = tl.arange(0, 1024), tl.arange(0, 16)[None, :]
        tl.store(out + i, tl.load(x + HINT(tl.load(ids + i), 16)))
        rows = tl.arange(0, 64)
        tl.store(rows_out + rows[:, None] * 16 + j, tl.load(x + HINT(tl.load(ids + rows) % 64, 16)[:, None] * 16 + j))

    ids = np.random.default_rng(0).permutation(1024).astype(np.int32)
    out, rows = np.zeros(1024, np.int16), np.zeros((64, 16), np.int16)
    target.run(kernel, (1,), X, out, rows, ids, hint)
    np.testing.assert_array_equal(out, X[ids])
    np.testing.assert_array_equal(rows, X.reshape(-1, 16)[ids[:64] % 64])


def test_true_runs_in_a_gather_make_it_wide(target):
    @tw.jit
    def kernel(x, out, ids):
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.load(x + tl.max_contiguous(tl.multiple_of(tl.load(ids + i), 16), 16)))

    ids, out = (np.arange(1024) ^ 48).astype(np.int32), np.zeros(1024, np.int16)
    compiled = target.run(kernel, (1,), X, out, ids)
    np.testing.assert_array_equal(out, X[ids])
    assert not target.is_cuda or not re.search(r"ld\.global\.\w16", compiled.asm["ptx"])


# ---- assume ----


@pytest.mark.architectures(90)  # whose atomics take vectors
@pytest.mark.parametrize("is_assumed", [False, True])
def test_an_assumed_multiple_makes_an_access_wide(target, is_assumed):
    @tw.jit
    def kernel(x, out, table, IS_ASSUMED: tl.constexpr):
        i, start = tl.arange(0, 1024), tl.load(table)
        if IS_ASSUMED:
            tl.assume(start % 8 == 0)
        tl.atomic_add(out + i, tl.load(x + start + i))

    x, out = np.float32(X), np.zeros(1024, np.float32)
    compiled = target.run(kernel, (1,), x, out, np.int32([24]), is_assumed)
    np.testing.assert_array_equal(out, x[24:1048])
    assert not target.is_cuda or has_wide_load(compiled) == is_assumed


@pytest.mark.parametrize("is_assumed", [False, True])
def test_an_assumed_range_removes_a_mask(target, is_assumed):
    @tw.jit
    def kernel(x, out, table, IS_ASSUMED: tl.constexpr):
        i, start = tl.arange(0, 64), tl.load(table)
        if IS_ASSUMED:
            tl.assume(0 <= start <= 1000)
        tl.store(out + i, tl.load(x + start + i, mask=start + i < 2048))

    out = np.zeros(64, np.int16)
    compiled = target.run(kernel, (1,), X, out, np.int32([1000]), is_assumed)
    np.testing.assert_array_equal(out, X[1000:1064])
    assert bool(re.search(r"\b(end|mask)=", compiled.asm["optimised_ir"])) != is_assumed


def test_an_assumption_says_nothing_where_it_is_not_reached(target):
    @tw.jit
    def kernel(x, out, table, trips):
        i, start = tl.arange(0, 1024), tl.load(table)
        if trips > 0:
            tl.assume(start % 16 == 0 and start < 0)
        for _ in range(trips):
            tl.assume(start % 16 == 0 and start > 100)
            tl.store(out + i, tl.load(x + start + i) + 1)
        tl.store(out + i, tl.load(x + start + i, mask=(start > 0) & (start < 100)))
        if start == 3:
            return
        tl.assume(start % 16 == 0 and start > 100)
        tl.store(out + i, tl.load(x + start + i) + 2)

    out = np.zeros(1024, np.int16)
    target.run(kernel, (1,), X, out, np.int32([3]), 0)
    np.testing.assert_array_equal(out, X[3:1027])


def test_the_usual_false_assumptions_about_parameters_are_harmless(target):
    @tw.jit(do_not_specialize=["stride", "n"])
    def kernel(x, out, stride, n):
        tl.assume(stride > 0)
        tl.assume(n % 16 == 0)
        i = tl.arange(0, 1024)
        tl.store(out + i, tl.load(x + n + i) + tl.load(x + 5 + i * stride) + (stride == 0), mask=i < n)

    out = np.zeros(1024, np.int16)
    target.run(kernel, (1,), X, out, 0, 3)
    np.testing.assert_array_equal(out[:16], [9, 10, 11] + [0] * 13)


# ---- The options of a loop ----


@tw.jit
def total(x, out, n, FORM: tl.constexpr, OPTIONS: tl.constexpr):
    i = tl.arange(0, 128)
    weights, sums = tl.load(x + i), tl.zeros((128,), tl.float32)
    if FORM == "while":
        row = 0
        while tl.condition(row < n, **OPTIONS):
            sums += tl.load(x + row * 128 + i) * tl.abs(weights)
            row += 1
    else:
        for row in tl.range(n, **OPTIONS):
            if FORM == "break" and row == 100:
                break
            sums += tl.load(x + row * 128 + i) * tl.abs(weights)
    tl.store(out + i, sums)


@pytest.mark.parametrize(
    "form, options, attributes",
    [
        ("for", {}, ""),
        ("for", {"num_stages": 3, "loop_unroll_factor": 4}, "stages=3 unroll=4"),
        ("for", {"num_stages": 0, "loop_unroll_factor": 0}, "stages=1 unroll=1"),
        ("for", {"disable_licm": True}, "disable_licm"),
        ("for", {"flatten": True, "disallow_acc_multi_buffer": True}, "flatten disallow_acc_multi_buffer"),
        ("for", {"warp_specialize": True}, "warp_specialise"),
        ("break", {"loop_unroll_factor": 2, "disable_licm": True}, "unroll=2 disable_licm"),
        ("while", {"disable_licm": True}, "disable_licm"),
    ],
)
def test_the_options_of_a_loop_reach_the_ir_and_change_no_result(target, form, options, attributes):
    x, out = np.float32(X % 7 - 3).reshape(16, 128), np.zeros(128, np.float32)
    compiled = target.run(total, (1,), x, out, 11, form, options)
    np.testing.assert_array_equal(out, x[:11].sum(0) * abs(x[0]))
    loop = re.search(r"= (?:for|repeat) [^:]*", compiled.asm["ir"])[0]
    assert re.findall(r"[a-z_]{6,}\S*", loop.replace("repeat", "")) == attributes.split()
