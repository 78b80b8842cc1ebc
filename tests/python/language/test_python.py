"""The Python that a kernel may use at compile time: constants, tuples, records, functions and globals."""

import math
from typing import NamedTuple

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl
from tilewright.errors import ExecutionError

WIDTH = 4
WRAPPED = tl.constexpr(2.5)
TABLE = {"double": 2}


def test_constants_follow_python_until_they_are_assigned(check):
    @tw.jit
    def function():
        assigned = -7
        kept: tl.constexpr = -7
        declared: tl.constexpr
        declared = kept
        return kept // 2, declared % 2, assigned // 2, assigned % 2, 2**5, int(math.log2(WIDTH)), max(1, WRAPPED)

    check(function, (), (*np.int32([-4, 1, -3, -1, 32, 2]), np.float32(2.5)))


def test_a_known_value_may_size_a_tile(check):
    @tw.jit
    def function():
        n = WIDTH * TABLE["double"]
        return tl.arange(0, n // 2), tl.zeros([tw.next_power_of_2(3), tw.cdiv(WIDTH, 3)], tl.int32)

    check(function, (), (np.int32([0, 1, 2, 3]), np.zeros((4, 2), np.int32)))


def test_dead_branches_are_not_compiled(check):
    @tw.jit
    def function(x, mode: tl.constexpr = "plain", bias=None):
        if mode not in ("plain", "fancy"):
            raise ValueError(misspelt)  # noqa: F821
        if bias is not None and bias.shape[0] > 1:
            x += bias
        if x.dtype == tl.float32 and x.dtype.is_floating():
            return x * 2
        return x.no_such_method()

    check(function, [np.float32([1, 2])], np.float32([2, 4]))


def test_tuples_and_comprehensions(check):
    @tw.jit
    def scaled(*tiles, factor=1):
        return [tile * factor for tile in tiles]

    @tw.jit
    def function(x):
        powers = [x**n for n in range(1, 5) if n != 3]
        first, *rest = scaled(*powers, factor=2)
        chained = again = (first,) * 2 + rest[::-1]
        return *chained[1:], len(again), sum(a * b for a, b in zip((1, 2), (3, 4), strict=True))

    x = np.int32([1, 2, 3])
    check(function, [x], (2 * x, 2 * x**4, 2 * x**2, np.int32(4), np.int32(11)))


def test_builtins_on_run_time_values(check):
    @tw.jit
    def function(x, n):
        return min(x, 2.0, n), max(n, 0), abs(x), float(n), int(x), bool(n), not n

    x, n = np.float32([-1.5, 3]), np.int32(-1)
    check(function, (x, n), (np.float32([-1.5, -1]), np.int32(0), abs(x), np.float32(n), np.int32(x), True, False))


def test_numpy_applies_its_elementwise_functions_through_a_tiles_own(check):
    def function(x, n):
        return np.exp(x), np.abs(x), np.float32(2) * x, np.add(n, x), np.sum([n, n]) + np.shape(x)[0]

    x, n = np.float32([-1.5, 3]), np.float32(4)
    check(function, (x, n), [np.float32(each) for each in function(x, n)], rtol=1e-6)


def test_a_dict_is_read_by_a_tile_of_keys(check, evaluate):
    @tw.jit
    def function(keys):
        return {1: 0.5, 4: 2}[keys], {1: 7, "other": 8}.get(keys, -keys)

    check(function, (np.int32([4, 1, 4]),), (np.float32([2, 0.5, 2]), np.int32([-4, 7, -4])))
    with pytest.raises(ExecutionError, match="a key is not in the dict"):
        evaluate(function, np.int32([4, 2]), check=True)


def test_questions_about_known_values_give_constants(check):
    @tw.jit
    def function(x):
        sizes = (16, 32)
        return x * (2 if 16 in sizes else 3), x * (2 if all(size > 16 for size in sizes) else 3)

    check(function, (np.int8(5),), (np.int8(10), np.int8(15)))


def test_recursion_and_functions_as_values(check):
    @tw.constexpr_function
    def halves(n):
        return n // 2, n - n // 2

    @tw.jit
    def fold(x, combine):
        if x.numel == 1:
            return x.item()
        middle: tl.constexpr = halves(x.numel)[0]
        return combine(fold(x[:middle], combine), fold(x[middle:], combine))

    @tw.jit
    def function(x):
        return fold(x, tl.maximum), fold(x, lambda left, right: left * 10 + right)

    check(function, [np.int32([3, 9, 4])], np.int32([9, 124]))


class Row(NamedTuple):
    pointer: tl.tensor
    strides: tuple


def test_tuples_as_arguments(target):
    @tw.jit
    def kernel(rows, out):
        i = tl.arange(0, 3)
        for number in tl.static_range(len(rows)):
            row = rows[number]
            tl.store(out + number * 3 + i, tl.load(row.pointer + i * row.strides[0]))

    x, out = target.array(np.arange(9, dtype=np.int32)), target.zeros(6, np.int32)
    kernel[(1,)]((Row(x, (1,)), Row(x, (4, None))), out)
    assert target.numpy(out).tolist() == [0, 1, 2, 0, 4, 8]


@tw.aggregate
class Moments:
    total: tl.tensor
    count: tl.tensor
    power: tl.constexpr = 1

    @tw.jit
    def added(self, x):
        return tl.aggregate_replace(self, total=self.total + x**self.power, count=self.count + 1)


def test_aggregates_are_carried_by_loops(check):
    @tw.jit
    def function(x, trips):
        moments = Moments(tl.zeros_like(x), 0, power=2)
        for trip in range(trips):
            if trip != 1:
                moments = moments.added(x + trip)
        return moments.total, moments.count

    check(function, (np.int32([0, 1]), np.int32(4)), (np.int32([13, 26]), np.int32(3)))


def test_an_argument_equal_to_one_is_a_value(target):
    @tw.jit
    def kernel(out, n, trips):
        tl.store(out, -n // 2 + n.to(tl.int64))
        for _ in range(trips):
            n *= 3
        tl.store(out + 1, n)

    out = np.zeros(2, np.int64)
    target.run(kernel, (1,), out, 1, 2)
    assert out.tolist() == [1, 9]


def test_a_changed_global_is_compiled_in_afresh(target):
    factor = 2

    @tw.jit
    def helper():
        return factor

    @tw.jit
    def kernel(out):
        tl.store(out, helper())

    out = np.zeros(1, np.int32)
    for factor in (2, 5):
        target.run(kernel, (1,), out)
        assert out[0] == factor


def test_target_info(evaluate, target):
    is_cuda, is_ampere, warps = evaluate(
        lambda: (tl.target_info.is_cuda(), tl.target_info.cuda_capability_geq(8), tl.extra.cuda.num_warps()),
        num_warps=2,
    )
    assert (is_cuda, is_ampere, warps) == (target.is_cuda, target.is_cuda, 2)


@pytest.mark.targets("cpu")
def test_printing(evaluate, capfd):
    @tw.jit
    def function(x):
        tl.static_print(f"compiling {x.dtype} x{x.numel:03}", x)
        tl.device_print("value", x)
        return x

    evaluate(function, np.int32([41, 42]))
    first, *lines = capfd.readouterr().out.splitlines()
    assert first == "compiling int32 x002 int32[2]"
    assert [line.split()[-1] for line in lines] == ["41", "42"] and all("value" in line for line in lines)


def test_an_f_string_prints_its_values_through_sys_stdout(evaluate, capsys):
    @tw.jit
    def function(n, x):
        label = f"{n=}"
        print(label + f" is 100% {n * -0.1}, {n:#06x} or {n:<+7.1f}|", x.dtype)
        tl.static_print(label)
        print(f"x={x}", "beside", (n, x > 1), sep=" ~ ")
        tl.device_print("plain", n)
        print("{} and {k!r}, ".format(n, k="k") + str(n + 1))
        return x

    evaluate(function, np.int32(42), np.float16([0.5, 2]), num_warps=1)
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "n=int32[]",
        "pid (0, 0, 0) 42 and 'k', 43",
        "pid (0, 0, 0) idx () plain: 42",
        "pid (0, 0, 0) idx (0) x=0.5 ~ beside ~ (42, 0)",
        "pid (0, 0, 0) idx (1) x=2 ~ beside ~ (42, 1)",
        "pid (0, 0, 0) n=42 is 100% -4.2, 0x002a or +42.0  | fp16",
    ]


def test_lists_and_joined_strings_print_their_values(evaluate, capsys):
    @tw.jit
    def function(n):
        print([n, n + 1], " + ".join(f"{each:02}" for each in (n, 2 * n)), "-".join("ab"))
        return n

    evaluate(function, np.int32(4))
    assert capsys.readouterr().out == "pid (0, 0, 0) [4, 5] 04 + 08 a-b\n"


@pytest.mark.targets("cpu")  # on a GPU, a failed assertion ends the context
def test_assertions_act_only_in_debug_mode(evaluate):
    @tw.jit
    def function(x):
        tl.device_assert(x < 0, "masked off", mask=x > 9)
        assert x > 1, "too small"
        return x

    assert evaluate(function, np.int32([1, 2])).tolist() == [1, 2]
    assert evaluate(function, np.int32([2, 3]), debug=True).tolist() == [2, 3]
    with pytest.raises(tw.errors.ExecutionError, match="too small"):
        evaluate(function, np.int32([1, 2]), debug=True)


def test_types_describe_themselves():
    assert [str(each) for each in (tl.float16, tl.int1, tl.pointer_type(tl.bfloat16))] == [
        "fp16",
        "int1",
        "pointer<bf16>",
    ]
    assert repr(tl.float8e4nv) == "triton.language.float8e4nv" and tl.dtype("fp32") == tl.float32
    assert (tl.int8.get_int_min_value(), tl.uint16.get_int_max_value(), tl.bfloat16.fp_mantissa_width) == (
        -128,
        65535,
        7,
    )
    assert tl.str_to_ty("*ku8") == tl.pointer_type(tl.uint8, const=True)
    assert tl.constexpr(6) // tl.constexpr(4) == 1 and tl.constexpr(tl.constexpr(3)).value == 3


def test_what_triton_refuses_has_its_obvious_meaning(check):
    @tw.jit
    def function(n, square):
        mode = "wide"
        total = 0
        for k in tl.static_range(3):
            step: tl.constexpr = k + len(mode)
            total += step
        pointer = n.to(tl.pointer_type(tl.int32))
        product = tl.dot(square, square, out_dtype=tl.bfloat16)
        return total, tl.clamp(n, 10, 20), pointer + 1 > pointer, n and total, product.to(tl.float32)

    n, square = np.int32([0, 16, 64]), np.float16([[1, 2], [3, 4]])
    check(function, (n, square), (np.int32(15), n.clip(10, 20), [True] * 3, n != 0, np.float32(square @ square)))


def test_a_lambda_sees_the_current_value_of_a_variable(check):
    @tw.jit
    def adder(amount):
        function = lambda x: x + amount  # noqa: E731
        if amount > 0:
            amount *= 2
        return function

    @tw.jit
    def function(n):
        a, total = 0, 0
        current = lambda: a  # noqa: E731
        for _ in range(n):
            a = a + 1
            total += current()
        if n > 2:
            a = 100
        hidden = [current() + a for a in (1, 2)]
        return total, current(), hidden[1], (lambda a: lambda: a)(n)(), adder(n)(1)

    check(function, [np.int32(4)], np.int32([10, 100, 102, 4, 9]))


def test_a_string_in_an_indented_kernel_keeps_its_spaces(check):
    @tw.jit
    def function():
        continued = "a\
    b"
        return len(continued), len(f"""a
      {WIDTH}
    b""")

    check(function, [], np.int32([6, 15]))
