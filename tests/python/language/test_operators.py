"""`**`, `@`, `or`, reductions over several axes, products of integers, and the lenient forms of accesses."""

import itertools

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl


def test_powers_of_floats(check):
    def function(x, y, n, half):
        return x**y, x**n, x**-2, x**0, x**0.5, 0.9**n, 2**y, n**-1, n**2.0, half**y, half**1.5, half**-1

    x, y, n, half = np.float32([0.5, 2, 3]), np.float32([1.5, -2, 0]), np.int32([3, -2, 1]), np.float16([1, 4, 9])
    exact = function(*(each.astype(float) for each in (x, y, n, half)))
    check(function, (x, y, n, half), [*np.float32(exact[:-2]), *np.float16(exact[-2:])], rtol=1e-3)


def test_the_sign_of_a_large_power(check):
    check(lambda n: (-1.0) ** n, [np.int64([2**40, 2**40 + 1, -3])], np.float32([1, -1, -1]))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint64])
def test_powers_of_integers_wrap(check, sample, dtype):
    x, y = sample(16, dtype), sample(16, dtype) & np.iinfo(dtype).max
    check(lambda x, y: (x**y, 3**y, x ** (y & 3), x**5), (x, y), (x**y, 3**y, x ** (y & dtype(3)), x**5))


def test_a_negative_power_of_an_integer_is_truncated(check):
    check(lambda x, y: x**y, (np.int32([2, 1, -1, -1, -3]), np.int32([-1, -5, -3, -2, -2])), np.int32([0, 1, -1, 1, 0]))


def test_the_matrix_operator(check, sample):
    def function(a, b, v, batch, whole):
        return a @ b, a @ v, v @ b, v @ v, batch @ b, v @ batch[:, :1, :].reshape(2, 6, 1), whole @ b

    shapes = (4, 6), (6, 5), 6, (2, 3, 6)
    arrays = [*(sample(shape, np.float32, -3, 4) for shape in shapes), sample((2, 6), np.int8, -3, 4)]
    check(function, arrays, function(*arrays))


def test_and_and_or_give_an_operand_beside_a_number_and_else_a_mask(check):
    @tw.jit
    def function(zero, five, tile):
        scalars = zero or 8, five or 8, five and 3, zero and 3, (five > 9 and 1.5) or 2.5
        return *scalars, tile or 8, tile and five, five > 2 and zero < 1, zero or five

    expected = *np.int32([8, 5, 3, 0]), np.float32(2.5), np.int8([8, 2]), [False, True], True, True
    check(function, (np.int32(0), np.int32(5), np.int8([0, 2])), expected)


@pytest.mark.parametrize("axes", [(0, 2), (-1, 1), (0, 1, 2), ()])
def test_reductions_over_several_axes(check, sample, axes):
    def function(x):
        either = tl.reduce(x, list(axes), lambda a, b: a | b)
        return tl.sum(x, axes), x.max(axes, keep_dims=True), either, tl.argmin(x, axes)

    x = sample((3, 4, 5), np.int32, -9, 9)
    last = np.moveaxis(x, sorted(axis % 3 for axis in axes), range(3 - len(axes), 3))
    first_least = last.reshape(*last.shape[: 3 - len(axes)], -1).argmin(-1).astype(np.int32)
    check(
        function, [x], (x.sum(axes, np.int32), x.max(axes, keepdims=True), np.bitwise_or.reduce(x, axes), first_least)
    )


PRODUCTS = [
    (np.uint8, np.uint8, np.int32),
    (np.uint8, np.int8, np.int32),
    (np.bool_, np.int16, np.int32),
    (np.uint16, np.uint16, np.int32),
    (np.int32, np.int32, np.int32),
    (np.uint32, np.int8, np.uint32),
    (np.int64, np.uint64, np.uint64),
]


@pytest.mark.parametrize(("left", "right", "result"), PRODUCTS, ids=lambda dtype: dtype.__name__)
def test_products_of_integers(check, sample, left, right, result):
    a, b, start = sample((2, 5, 19), left), sample((2, 19, 7), right), sample((2, 5, 7), result)
    check(tl.dot, (a, b, start), a.astype(result) @ b.astype(result) + start)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_a_product_of_integers_may_be_wide(check, dtype):
    a = np.full((16, 32), np.iinfo(dtype).min, dtype)
    start, product = np.full((16, 16), 2**40), a.astype(np.int64) @ a.T
    asked = product.astype(np.int32 if dtype == np.int8 else np.int64)
    check(lambda a, c: (tl.dot(a, a.T, c), tl.dot(a, a.T, out_dtype=tl.int64)), (a, start), (product + start, asked))


def test_pointers_broadcast_against_masks_and_atomics(target):
    @tw.jit
    def kernel(x, out, flags):
        i, j = tl.arange(0, 4)[:, None], tl.arange(0, 8)[None, :]
        values, wanted = tl.load(x + i * 8 + j, other=5), tl.load(flags + i)
        tl.atomic_add(out + j, values, mask=wanted)
        tl.atomic_max(out + 8, values)
        tl.atomic_add(out + 9, 1, mask=values & 2)
        tl.store(out + 10 + j, j + 50, mask=(i == 2) & (j < 3))
        tl.store(out + 18 + i, tl.load(x + i, mask=wanted, other=-1), mask=i - 1)

    x, out = np.arange(32, dtype=np.int32).reshape(4, 8), np.zeros(22, np.int32)
    target.run(kernel, (1,), x, out, np.int64([0, 2**32, 0, -1]))
    assert out.tolist() == [*(x[1] + x[3]), 31, 16, 50, 51, 52, *[0] * 5, -1, 0, -1, 3]


def test_names_that_triton_has_moved(check):
    @tl.constexpr_function
    def twice(n):
        return 2 * n

    def function(x):
        best = tl.reduce((x, tl.arange(0, twice(2))), 0, tl.standard._argmax_combine_tie_break_left)[1]
        return *(tanh(x) for tanh in (tl.tanh, tl.math.tanh, tl.extra.cuda.libdevice.tanh, tl.tensor.tanh)), best

    x = np.float32([-1, 2, 0.5, 2])
    check(function, [x], (*itertools.repeat(np.tanh(x), 4), np.int32(1)), rtol=1e-5)
    assert tl._experimental_make_tensor_descriptor is tl.make_tensor_descriptor
    assert tl.const_pointer_type(tl.int8) == tl.pointer_type(tl.int8, const=True)
