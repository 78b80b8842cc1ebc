"""Branches, loops and jumps. Each function is also valid Python, which gives the right answers."""

import itertools

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

FUNCTIONS = []


def case(function):
    FUNCTIONS.append(tw.jit(function))


@case
def branches(a, b):
    if a > b:
        result = a
    elif a == b and b != 0:
        result = 100
    else:
        result = -b if a < 0 or not b else 7
    return result + (1 if 0 <= a < b <= 4 else 0) + (10 if a in (1, 2, 5) else 0)


@case
def early_returns(a, b):
    if a < 0:
        return -1
    total = a
    if b > 0:
        if b > 3:
            return 2
        total += 10
    elif b == 0:
        return a * 3
    return total + b


@case
def steps_of_either_sign(a, b):
    total = 0
    if b != 0:
        for i in range(a, -a, b):
            total = total * 3 + i
    for i in range(a, 0, -2):
        total += i
    return total


@case
def break_and_continue(a, b):
    total = 0
    for i in range(a + 3):
        if i == 1:
            continue
        total += i
        if total > b * 2:
            break
        total += 1
    return total


@case
def break_from_a_falling_loop(a, b):
    last = 99
    for i in range(a, -4, -2):
        last = i
        if i < b:
            break
    return last


@case
def jumps_in_nested_loops(a, b):
    total = 0
    for i in range(a):
        for j in range(5):
            if j > i:
                break
            if j == b:
                continue
            if total > 20:
                return -total
            total += j + 1
        total += 1
    return total


@case
def endless_loop_with_break(a, b):
    while True:
        a += 2
        if a < 0:
            continue
        if a > b:
            break
    return a


@case
def endless_loop_with_return(a, b):
    count = 0
    while True:
        count += 1
        if count * count > a + b:
            return count, a


@case
def jumps_in_an_unrolled_loop(a, b):
    total = 0
    for step in (1, 2, 3, 4):
        if step == a:
            continue
        if step == b:
            break
        if total > 5:
            return 50
        total += step
    return total


@case
def carried_values_rotate(a, b):
    state = (a, (b, 1))
    for _ in range(a):
        first, (second, third) = state
        state = (second, (third, first + second))
    return state[0] * 100 + state[1][0] * 10 + state[1][1]


@case
def a_name_is_reused_with_another_type(a, b):
    scratch, total = 0.5, 0
    for i in range(b):
        scratch = i * a
        total += scratch
    return total


@case
def the_index_is_assigned_and_reused(a, b):
    total, i = 0, 40
    for i in range(a):
        i += b
        for i in range(i):  # noqa: B020
            total += i
    return total


@case
def loops_that_never_repeat(a, b):
    for _ in range(a):
        b += 5
        break
    while b > 6:
        return 0
    return b


@case
def assignment_expressions(a, b):
    last = 0
    for i in range(a):
        if (last := last + i) > b:
            b += 3
    return last + b


@case
def assignment_expressions_in_tests(a, b):
    count = 0
    while (rest := a - 2 * count) > b:
        count += 1
        if count == 2:
            continue
        b += rest % 2 == 0
        if count > 3:
            break
    picked = (count := count + 5) if b > 1 else (b := 9)
    doubled = [(a := a + k) for k in (1, 2)]
    return rest + 10 * count + 100 * picked + b + a * doubled[0]


@case
def names_outlive_their_loops(a, b):
    i = -9
    for i in range(a):
        if i == b:
            break
    for j in range(4):
        if j > 0 and j >= b:
            continue
        square = j * j
        if j != a:
            other = j
        elif j == 0:
            other = 50
    while True:
        for k in range(2, 9, 3):
            inner = k + b
        if (b := b + 2) > a:
            break
    return i + 10 * square + 100 * other + 1000 * inner + j + k


@case
def two_branches_loop_over_one_name(a, b):
    total = 0
    if a > 0:
        for i in range(a):
            last = i * i
        total += last + i
    if b > 0:
        for i in range(b):
            last = 7 * i
        total += 100 * (last + i)
    for _ in tl.static_range(2):
        if a > b:
            left = a - b
            while left > 0:
                seen, left = left + total, left - 2
            total += seen
    return total


@case
def a_loop_with_no_trips_leaves_what_a_branch_bound(a, b):
    if a > 0:
        x = a
    elif b <= 0:
        x = 50
    for i in range(b):
        x = 1000 + i
        if i == 2:
            break
    return x


@case
def an_inner_loop_with_no_trips_leaves_what_an_earlier_one_bound(a, b):
    total = 0
    for row in range(3):
        for k in range(2 - row):
            last = a + k
        left = 1 - row
        while left > 0:
            seen, left = b + 5, left - 1
        if row == 0:
            either = a - b
        for k in range(b - row):
            either = k
        total = 7 * total + last + 3 * seen + either
    return total


@case
def operands_of_and_and_or(a, b):
    return (a or 8) + 10 * (a and 5) + 100 * (0 or b or 3) + 1000 * ((a > 2 and 4) or 7)


@case
def one_side_returns_and_the_other_breaks(a, b):
    for i in range(a):
        b += i
        if b > 4:
            if a > 5:
                if b > 6:
                    return 1
                return 2
            break
    return b


@case
def constants_become_variables(a, b, limit=3):
    while limit < a:
        limit += 2
    if b > 2:
        limit = 0
    return limit


@case
def ranges_run_backwards(a, b):
    digits, items = 0, []
    for i in reversed(range(b)):
        digits = digits * 3 + i
    for i in reversed(range(a, 9, 3)):
        digits = digits * 2 + i
    for i in reversed(range(a, b, b or -2)):
        if i == 1:
            break
        digits = digits * 2 - i
    for i in reversed(range(1, 6, 2)):
        items.append(i * a)
    return digits + i + items[0], [k * b for k in reversed(range(3))][-3]


@case
def extremes_by_a_key(a, b):
    values = [a, b, -3]
    index, value = min(enumerate(values), key=lambda pair: abs(pair[1]))
    least = min(map(abs, values), default=9)
    return max(a, -b, key=abs) + 10 * max(range(3), key=lambda k: values[k]) + 100 * index, 1000 * value + 7 * least


@case
def any_all_and_divmod(a, b):
    quotient, remainder = divmod(a + 3, 4)
    flags = int(any(each > 3 for each in (a, b))) + 2 * int(all([a, b, True])) + 4 * int(any([0, a])) + 8 * all([])
    return 100 * quotient + 20 * remainder, flags


SIZES, STEPS = {1: 10, 5: 50, -2: 7}, {(0, 1), (2, 2)}


@case
def tables_take_run_time_keys(a, b):
    known = 5
    found = int((a, b) in STEPS) + 2 * int(3 in [a, b]) + 4 * int((a, 1) not in [(b, b), (4,)])
    return SIZES.get(a, b) + (SIZES[b] * 2 if b in SIZES else 0) + SIZES[known] + SIZES.get(known + 1, 3), 1000 * found


@tw.jit
def tabulate(function: tl.constexpr, pairs, out):
    at = tl.program_id(0)
    result = function(tl.load(pairs + 2 * at), tl.load(pairs + 2 * at + 1))
    tl.store(out + at, result[0] - result[1] if isinstance(result, tuple) else result)


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_agrees_with_python(target, function):
    pairs = list(itertools.product(range(-3, 8), range(-2, 6)))
    out = np.zeros(len(pairs), np.int32)
    target.run(tabulate, (len(pairs),), function, np.int32(pairs), out)
    results = [function.fn(*pair) for pair in pairs]
    assert out.tolist() == [each[0] - each[1] if isinstance(each, tuple) else each for each in results]


def test_tiles_and_pointers_go_through_jumps(target):
    @tw.jit
    def kernel(x, out, rows):
        cells, total = x + tl.arange(0, 5), tl.zeros((5,), tl.float32)
        for _ in tl.range(rows, num_stages=2):
            row = tl.load(cells)
            cells += 5
            if tl.min(row) < 0:
                continue
            if tl.max(row) > 50:
                if tl.program_id(0) == 1:
                    return
                break
            total += row
        tl.store(out + tl.program_id(0) * 5 + tl.arange(0, 5), total)

    out = np.ones((2, 5), np.float32)
    target.run(kernel, (2,), np.float32([2, -1, 3, 99, 4]).repeat(5), out, 5)
    assert out.tolist() == [[5] * 5, [1] * 5]


@pytest.mark.parametrize("start, stop, step", [(2**31 - 8, 2**31 - 1, 5), (2**40, 2**40 + 9, 4), (3, 3, 2), (0, 9, 0)])
def test_an_index_never_wraps(target, start, stop, step):
    @tw.jit
    def kernel(out, start, stop, step):
        whole = early = tl.zeros((), tl.int64)
        for i in range(start, stop, step):
            whole += i
        for i in range(start, stop, step):
            if i < 0:
                break
            early += i
        tl.store(out + tl.arange(0, 2), tl.join(whole, early))

    out = np.ones(2, np.int64)
    target.run(kernel, (1,), out, start, stop, step)
    assert out.tolist() == [sum(range(start, stop, step)) if step else 0] * 2


@pytest.mark.parametrize(
    ("start", "stop", "step"), [(2, 40, 7), (40, 2, -7), (20, -20, -7), (-20, 20, 7), (-3, -40, -5)]
)
def test_an_index_keeps_its_sign_under_a_run_time_step(target, start, stop, step):
    @tw.jit
    def kernel(out, stop, step, START: tl.constexpr):
        negative = total = 0
        for i in range(START, stop, step):
            negative += i < 0
            total += i % 4
        tl.store(out + tl.arange(0, 2), tl.join(negative, total))

    out, indices = np.ones(2, np.int32), np.arange(start, stop, step)
    target.run(kernel, (1,), out, stop, step, start)
    assert out.tolist() == [(indices < 0).sum(), np.fmod(indices, 4).sum()]


def test_the_test_of_a_while_runs_once_a_trip(target):
    @tw.jit
    def kernel(counters):
        while tl.condition(tl.atomic_add(counters, 1) < 3):
            pass
        while tl.atomic_add(counters + 1, 1) < 9:
            if tl.atomic_add(counters + 2, 1) == 1:
                break

    counters = np.zeros(3, np.int32)
    target.run(kernel, (1,), counters)
    assert counters.tolist() == [4, 2, 2]


@pytest.mark.parametrize(
    ("dtype", "start", "stop", "step"),
    [
        (np.uint64, 5, 0, -1),
        (np.uint64, 2**64 - 10, 2**64 - 1, 4),
        (np.uint32, 7, 0, -3),
        (np.int64, 2**63 - 10, 2**63 - 1, 4),
        (np.int64, 9 - 2**63, -(2**63), -4),
        (np.int32, 2**31 - 10, 2**31 - 1, 4),
    ],
)
@pytest.mark.parametrize("is_reversed", [False, True])
def test_an_untaken_break_does_not_change_the_trips(evaluate, dtype, start, stop, step, is_reversed):
    @tw.jit
    def walk(start, stop, step, BREAKS: tl.constexpr):
        trips, last = 0, start
        for index in reversed(range(start, stop, step)) if is_reversed else range(start, stop, step):
            trips, last = trips + 1, index
            if BREAKS and trips > 50:
                break
        return trips, last

    def function(first, last, run_time_step):
        return [x for breaks in (False, True) for by in (step, run_time_step) for x in walk(first, last, by, breaks)]

    indices = range(start, stop, step)
    results = evaluate(function, dtype(start), dtype(stop), np.int32(step))
    assert list(map(int, results)) == [len(indices), indices[0 if is_reversed else -1]] * 4


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("step", "includes_end"), [(1, False), (4, False), (2, True), (-1, True), (-8, False), (3, False)]
)
def test_a_while_that_counts_makes_the_trips_that_python_does(target, dtype, step, includes_end):
    @tw.jit
    def kernel(ends, out, STEP: tl.constexpr, INCLUDES_END: tl.constexpr):
        i, end = tl.load(ends + 2 * tl.program_id(0)), tl.load(ends + 2 * tl.program_id(0) + 1)
        trips = 0
        while (i <= end if INCLUDES_END else i < end) if STEP > 0 else (i >= end if INCLUDES_END else i > end):
            trips += 1
            i += STEP
        tl.store(out + 2 * tl.program_id(0), trips)
        tl.store(out + 2 * tl.program_id(0) + 1, i)

    least, most = np.iinfo(dtype).min + 8, np.iinfo(dtype).max - 8
    pairs = [(0, 0), (0, 1), (0, 16), (-7, 10), (5, 6), (most - 21, most), (least, least + 19)]
    pairs += [pair[::-1] for pair in pairs]
    out = np.zeros((len(pairs), 2), dtype)
    target.run(kernel, (len(pairs),), np.array(pairs, dtype), out, step, includes_end)
    trips = [len(range(first, end + includes_end * (1 if step > 0 else -1), step)) for first, end in pairs]
    assert out.tolist() == [[count, first + count * step] for count, (first, _) in zip(trips, pairs, strict=True)]
