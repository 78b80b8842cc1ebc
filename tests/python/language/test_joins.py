"""Where paths meet, types join; and what a loop binds outlives it."""

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import ExecutionError

total = 1000  # a kernel's own `total` hides this one, even after a loop


@tw.jit
def by_every_route(first, second, c):
    """`second` if `c` is not zero, else `first`. A number is a literal on its way there."""
    branched = first
    if c != 0:
        branched = second
    looped = first
    for _ in range(c):
        looped = second
    nested = first
    for k in range(3):
        if k < c:
            nested = second
    repeated, left = first, c
    while left > 0:
        repeated, left = second, left - 1
    return branched, looped, nested, repeated, second if c else first, returned(first, second, c)


@tw.jit
def returned(first, second, c):
    if c == 0:
        return first
    return second


@pytest.mark.parametrize(
    ("literal", "other", "joined"),
    [
        (-3, np.int8([1, 2, 3]), np.int8),
        (7, np.int64(2**40), np.int64),
        (0, np.float16([[1.5, 2]]), np.float16),
        (0.1, np.float64([3, 4]), np.float64),
        (0.5, np.int32([3, 4]), np.float32),
        (False, np.array([True, False]), np.bool_),
    ],
    ids=str,
)
def test_a_literal_takes_the_type_and_shape_of_the_other_path(check, literal, other, joined):
    expected = [np.full(other.shape, literal, joined)] * 6 + [other.astype(joined)] * 6
    check(
        lambda x, zero, two: (*by_every_route(literal, x, zero), *by_every_route(literal, x, two)),
        (other, np.int32(0), np.int32(2)),
        expected,
    )


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        (np.int64([2**40, 1]), np.int8([-1, 2]), np.int64),
        (np.int32([5, 6]), np.uint32([2**32 - 1, 2]), np.uint32),
        (np.float16([0.5, 1]), np.float32([1e10, 2]), np.float32),
        (np.int32(9), np.float16([0.5, 2]), np.float16),
    ],
    ids=str,
)
def test_two_types_promote(check, first, second, joined):
    expected = [np.broadcast_to(first, second.shape).astype(joined)] * 6 + [second.astype(joined)] * 6
    check(
        lambda x, y, zero, two: (*by_every_route(x, y, zero), *by_every_route(x, y, two)),
        (first, second, np.int32(0), np.int32(2)),
        expected,
    )


def test_sums_start_from_literals(check):
    @tw.jit
    def function(x, trips):
        product, peak, grown, row = 0.0, -float("inf"), 0, 0
        for k in range(trips):
            product = tl.dot(x, x, product)
            peak = tl.maximum(peak, tl.max(x, 1) - k)
            grown += row + peak[:, None]  # its second axis shows only once `row` has one
            row = tl.sum(x, 0)[None, :]
        return product, peak, grown

    x = np.arange(16, dtype=np.float16).reshape(4, 4) % 5
    wide = x.astype(np.float32)
    check(function, (x, np.int32(3)), (3 * wide @ wide, wide.max(1), 3 * wide.max(1)[:, None] + 2 * wide.sum(0)))


def test_a_side_that_returns_does_not_change_a_type(check):
    @tw.jit
    def function(x, c):
        late = 0
        if c > 0:
            late = x
            if c > 5:
                late = x.to(tl.float64)
                return x
        return late

    check(function, (np.int8([1, 2]), np.int32(1)), np.int8([1, 2]))


def test_pointers_join(target):
    @tw.jit
    def kernel(x: tl.const, y, out, c):
        at = x
        if c > 0:
            at = y + tl.arange(0, 2)
        tl.store(out + 2 * c + tl.arange(0, 2), tl.load(at))

    out = np.zeros(4, np.int32)
    for c in (0, 1):
        target.run(kernel, (1,), np.int32([7, 8]), np.int32([1, 2]), out, c)
    assert out.tolist() == [7, 7, 1, 2]


def test_a_loop_keeps_what_it_binds(check):
    @tw.jit
    def function(x, trips):
        for k in range(1, trips, 2):
            total = x * k
        return total, k

    @tw.jit
    def shadowing(trips):
        for k in range(trips):
            max = k
        return max(trips, 2)

    check(
        lambda x, n: (*function(x, n), shadowing(n)),
        (np.int8([1, 2]), np.int32(6)),
        (np.int32([5, 10]), *np.int32([5, 6])),
    )


def test_a_loop_that_certainly_runs_may_give_a_name_another_shape(check):
    @tw.jit
    def function(x, c):
        counted = left = x[:2]
        if c > 0:
            sometimes = c
        for k in range(3):
            counted = sometimes = x + k
        while True:
            left = x * c
            if (c := c - 1) < 3:
                break
        return counted, sometimes, left

    x = np.int32([1, 2, 3])
    check(function, (x, np.int32(5)), (x + 2, x + 2, x * 3))


@pytest.mark.targets("cpu")
@pytest.mark.parametrize("kind", ["for", "while", "index", "nested"])
def test_debug_mode_stops_at_a_name_that_no_trip_bound(evaluate, kind):
    @tw.jit
    def function(trips):
        if kind == "for":
            for k in range(3):
                if k < trips:
                    last = 7
        elif kind == "while":
            while trips > 0:
                last, trips = 7, trips - 1
        elif kind == "index":
            for last in range(7, 7 + trips):  # noqa: B007
                pass
        else:
            for _ in range(2):
                for _ in range(trips):
                    last = 7
        return last

    assert evaluate(function, np.int32(1), debug=True) == 7
    with pytest.raises(ExecutionError, match="'last' is read, but no trip"):
        evaluate(function, np.int32(0), debug=True)


@pytest.mark.targets("cpu")
def test_debug_mode_stops_where_neither_a_branch_nor_a_trip_has_bound_a_name(evaluate):
    @tw.jit
    def function(c, trips):
        if c > 0:
            last = 3
        for _ in range(trips):
            last = 7
        return last

    assert evaluate(function, np.int32(1), np.int32(0), debug=True) == 3
    assert evaluate(function, np.int32(0), np.int32(1), debug=True) == 7
    with pytest.raises(ExecutionError, match="'last' is read, but no trip"):
        evaluate(function, np.int32(0), np.int32(0), debug=True)


@pytest.mark.targets("cpu")
def test_static_print_speaks_once(evaluate, capsys):
    @tw.jit
    def function(x, trips):
        tl.static_print("before")
        total = 0
        for _ in range(trips):
            tl.static_print(total)
            total += x
        return total

    evaluate(function, np.int64([1, 2]), np.int32(2))
    assert capsys.readouterr().out == "before\nint64[2]\n"
