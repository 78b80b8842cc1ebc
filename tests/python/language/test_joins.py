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
@pytest.mark.parametrize("jump", ["break", "continue"])
def test_debug_mode_stops_where_every_unrolled_trip_has_jumped_past_a_name(evaluate, jump):
    @tw.jit
    def function(trips):
        for k in tl.static_range(3):
            if k >= trips:
                if jump == "break":
                    break
                continue
            last = 7 + k
        return last

    assert [evaluate(function, np.int32(trips), debug=True) for trips in (1, 2, 3)] == [7, 8, 9]
    with pytest.raises(ExecutionError, match="'last' is read, but no trip"):
        evaluate(function, np.int32(0), debug=True)


@pytest.mark.parametrize("debug", [False, True])
def test_an_unrolled_loop_that_jumps_leaves_what_one_branch_bound(evaluate, debug):
    @tw.jit
    def function(c, trips):
        if c > 0:
            last = 3
        for k in tl.static_range(3):
            if k >= trips:
                break
            last = 7 + k
        return last

    inputs = [(1, 0), (1, 2), (0, 1)]
    assert [evaluate(function, *np.int32(pair), debug=debug) for pair in inputs] == [3, 8, 7]


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize("jump", ["break", "continue"])
def test_a_name_that_unrolled_trips_jump_past_keeps_the_value_from_an_outer_trip(evaluate, jump, debug):
    @tw.jit
    def function(rows):
        sum_of_lasts = 0
        for row in range(rows):
            for k in tl.static_range(2):
                if row > 0:
                    if jump == "break":
                        break
                    continue
                last = 7 + k
            sum_of_lasts += last
        return sum_of_lasts

    assert evaluate(function, np.int32(3), debug=debug) == 24


def test_a_name_that_unrolled_trips_jump_past_keeps_the_value_from_an_earlier_loop(evaluate):
    @tw.jit
    def function(trips):
        for k in range(trips):
            last = 5 + k
        for k in tl.static_range(2):
            if trips > 0:
                break
            last = k
        return last

    assert [evaluate(function, np.int32(trips)) for trips in (0, 3)] == [1, 7]


def test_a_loop_binds_a_name_that_a_branch_bound_before_it_returned(evaluate):
    @tw.jit
    def function(c, trips):
        if c > 0:  # noqa: SIM102
            if c > 1:
                if c > 2:
                    last = 2
                    return last
                return 1
        for _ in range(trips):
            last = 7
        return last

    inputs = [(3, 0), (2, 0), (1, 1), (0, 1)]
    assert [evaluate(function, *np.int32(pair)) for pair in inputs] == [2, 1, 7, 7]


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
