"""Parts of tiles, read and assigned by run-time indices, against NumPy; and lists."""

import copy

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import ExecutionError

X = np.arange(3 * 8 * 5, dtype=np.int32).reshape(3, 8, 5)
# A scalar, a negative one, a line of indices with one twice, and a column of them.
OPERANDS = np.int32(2), np.int64(-3), np.int32([4, -1, 0, 1]), np.uint8([[2], [0]])
INDICES = [
    "i",
    ":, back",
    "back, 1:7:2, i",
    "..., None, i",
    "::-1, 2, 4:0:-2",
    ":, 2 * i : 2 * (i + 1)",
    "1:, i + 1 : i + 6 : 2",
    ":, back - 2 : back + 1",
    "..., line",
    "column, 2:6",
    "column, line",
    "column, :, line",
    "i, :, line",
    "None, :, line, back",
    ":, line, line",
    "[2, 0], ...",
    "[0, i], [back, 1]",
    ":, [back, 0, 1, -1], line",
]


def function_of(*lines):
    names = {"tl": tl}
    exec("def function(x, i, back, line, column):\n    " + "\n    ".join(lines), names)
    return names["function"]


@pytest.mark.parametrize("index", INDICES)
def test_reading_and_assigning(check, index):
    function = function_of(
        f"part = x[{index}]",
        "whole, constant, added = x + 0, x + 0, x + 0",
        f"whole[{index}] = numbered(part)",
        f"constant[{index}] = -7",
        f"added[{index}] += part[..., :1] * 2.0",
        "return part, whole, constant, added",
    )
    function.__globals__["numbered"] = lambda part: -np.arange(part.size).reshape(part.shape)
    expected = function(X.astype(float), *OPERANDS)
    function.__globals__["numbered"] = lambda part: -tl.arange(0, part.numel).reshape(part.shape)
    check(tw.jit(function), (X, *OPERANDS), [each.astype(np.int32) for each in expected])


def test_assigning_under_a_mask(check):
    def function(x, i, back, line, column):
        whole, rows, scaled = x + 0, x + 0, x + 0
        whole[x % 3 == 0] = back
        rows[i, x[0, :, 0] > 12] = x[1, 1]
        scaled[:, x[0] % 2 == 1] *= 10
        return whole, rows, scaled

    check(tw.jit(function), (X, *OPERANDS), function(X, *OPERANDS))


def test_a_scalar_condition_is_a_mask_and_not_a_position(check):
    def function(x, i):
        whole, none, row, flagged = x + 0, x + 0, x + 0, x + 0
        whole[i > 1] = 7
        none[i > 5] += 7
        row[1, i > 1] = x[0]
        flagged[[True, False, i > 1], :] = 0
        flagged[False] = 1
        return whole, none, row, flagged

    check(tw.jit(function), (X, OPERANDS[0]), function(X, OPERANDS[0]))


def test_a_bare_list_is_a_tuple_as_in_triton(check):
    function = function_of("parts = x[[None, slice(None), 0]], x[True]", "return *parts, x[[2, 0]]")
    with pytest.warns(RuntimeWarning, match="for what it means in NumPy") as caught:
        check(tw.jit(function), (X, *OPERANDS), (X[None, :, 0], X[1], X[2, 0]))
    assert [warning.lineno for warning in caught] == [3]


def test_a_long_scatter_keeps_the_last_value(check, sample):
    def function(x, at):
        x[at] = at * 1000 + x[: at.shape[0]]
        return x

    x, at = np.arange(200, dtype=np.int32), sample(150, np.int32, -200, 200)
    check(tw.jit(function), (x, at), function(x.copy(), at))


def test_a_tile_unpacks_along_its_first_axis(check):
    def function(x):
        first, *others = x
        (a, b), _ = x[0, :2, :2]
        return first, others[1], a - b, a + len(x) * len(first)

    check(tw.jit(function), (X,), [np.int32(each) for each in function(X)])


def test_a_loop_fills_a_tile(check):
    @tw.jit
    def function(x, rows):
        sums, before = tl.zeros_like(x), x
        for row in range(rows):
            if row != 1:
                sums[row] = x[row] + sums[row - 1]
        x[0, 0] = 99
        return sums, before

    x = np.float16(X[0, :4])
    check(function, (x, np.int32(4)), (np.stack([x[0], 0 * x[0], x[2], x[2] + x[3]]), x))


@pytest.mark.parametrize("far", [np.int32(5), np.int32(-6), np.int64(2**32 + 1), np.uint64([2**64 - 1, 7])], ids=str)
def test_an_index_out_of_range(evaluate, target, far):
    @tw.jit
    def function(x, far):
        x[far] = x[far] - 100
        return x

    assert evaluate(function, X[0, 0], far).tolist() == X[0, 0].tolist()
    with pytest.raises(ExecutionError, match="out of range for 5 elements"):
        evaluate(function, X[0, 0], far, check=True)


# ---- Lists. Each function is also valid Python, which gives the right answers. ----

FUNCTIONS = []


def case(function):
    FUNCTIONS.append(tw.jit(function))


@tw.jit
def push(items, item):
    items.append(item)
    items = [0]
    items[0] = 5


@case
def methods(x, n):
    items = []
    for k in (1, 2, 3):
        items.append(x * k)
    items.extend([x + 9, x - 9])
    items.insert(1, items.pop() + items.pop(0))
    items.reverse()
    items += [x, x]
    del items[-2]
    items[1:3] = [items[2]]
    return *items, len(items) * n


@case
def carried_and_indexed_at_run_time(x, n):
    sums = [0] * 3
    for k in range(n):
        sums[k % 3] += x * k
        if k > 2:
            sums[0] = sums[-(k % 3)] + 1
    return sums


@case
def growth_in_a_loop_of_constant_bounds(x, n):
    powers = [x]
    for k in range(3):
        if k == n:
            x = x + 1
        powers.append(powers[k] * x)
    return powers


@case
def two_names_for_one_list(x, n):
    first = [x, x + 1]
    second, nested, copy = first, (1, [first]), list(first)
    for k in range(n):
        second[0] = second[0] + k
    first.append(x * 5)
    return *first, *second, *nested[1][0], *copy


@case
def a_function_changes_its_argument(x, n):
    items = [x]
    for k in range(n):
        push(items, items[0] + k)
        items[0] = items.pop()
    return items


@case
def two_lists_take_turns(x, n):
    old, new = [x, x * 2], [x * 0, x * 0]
    for _ in range(n):
        new[0] = old[1]
        new[1] = old[0] + old[1]
        old, new = new, old
    return *old, *new


@case
def items_of_items(x, n):
    grid = [[x + 0, x + 1], [x + 2, x + 3]]
    for k in range(n):
        grid[1][k % 2] += grid[0][1]
        grid[0][1][k % 2] = k
    return *grid[0], *grid[1]


@case
def a_row_is_chosen_at_run_time(x, n):
    grid = [[x * 0 for _ in range(3)] for _ in range(2)]
    first = grid[0]
    for i in range(2):
        for j in range(3):
            grid[i][j] += x * (i * 3 + j)
    grid[n - 6][0] = first[2] - n
    grid[n % 2][1][n % 3] = -1
    grid[n - 5][1:] = [x, first[1]]
    return *first, *grid[1]


@case
def a_while_follows_the_length_of_a_list(x, n):
    parts, total = [x], x * 0
    while len(parts) < 8:
        parts.append(parts[-1] * 2 - n)
    pending = list(parts)
    while pending:
        item = pending.pop()
        if item[0] < -n:
            continue
        total = total * 3 + item
    while len(parts) > 1:
        parts = [a - b for a, b in zip(parts[::2], parts[1::2], strict=True)]
    while len(parts) > 1 or total[0] < 100:
        total += abs(total) + n
    return total, item, *parts


@case
def a_copy_is_another_list(x, n):
    first = [x, x + n]
    second = copy.copy(first)
    second[0] = x * 3
    return *first, *second


@case
def chosen_rows_may_be_one_list(x, n):
    row = [x + 0, x + 1]
    cube = [[row, [x + 2, x + 3]], [[x + 4, x + 5], row]]
    for k in range(n):
        cube[k % 2][k // 2 % 2][k // 3] += x * k + 1
        cube[k % 2][1][0] *= 2
    return *row, *cube[0][1], *cube[1][0]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_lists_agree_with_python(evaluate, monkeypatch, function):
    x, n = np.int32([1, 2, 3]), np.int32(5)
    results = evaluate(function, x, n)
    monkeypatch.setitem(globals(), "push", push.fn)
    assert [each.tolist() for each in results] == [np.asarray(each).tolist() for each in function.fn(x, n)]
