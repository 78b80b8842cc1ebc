"""What kernels can compute, on one device of each target."""

import numpy as np
import pytest

from tilewright import pl
from tilewright.errors import CompilationError, ExecutionError


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(len(shape)).uniform(0.5, 2, shape).astype(dtype)


def test_elementwise_functions_and_operators(run):
    @pl.jit.incore
    def kernel(x, y: pl.Out[pl.Tensor], scale: pl.Scalar[pl.FP32]):
        a = pl.load(x, [0, 0], [3, 5])
        b = pl.sub(pl.mul(a, scale), pl.div(1, a)) + pl.exp(-a) * pl.log(a) - pl.sqrt(a) / pl.rsqrt(a) ** 2
        b += pl.where(a > 1, pl.tanh(a), pl.sigmoid(a)) + pl.maximum(a, 1) * pl.minimum(1, a) + pl.relu(a - 1)
        pl.store(b + pl.abs(pl.neg(pl.recip(a))) + pl.sin(a) * pl.cos(a), [0, 0], y)

    a, y = numbers(3, 5), numbers(3, 5)
    run(kernel, a, y, 3)
    b = a * 3 - 1 / a + np.exp(-a) * np.log(a) - np.sqrt(a) * a + np.where(a > 1, np.tanh(a), 1 / (1 + np.exp(-a)))
    np.testing.assert_allclose(y, b + a + np.maximum(a - 1, 0) + 1 / a + np.sin(a) * np.cos(a), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
def test_reductions_keep_their_axis_and_dtype(run, dtype):
    @pl.jit.incore
    def kernel(x, rows, columns):
        tile = pl.load(x, [0, 0], [3, 5])
        for i, reduce in enumerate((pl.row_sum, pl.row_max, pl.row_min)):
            pl.store(reduce(tile), [0, i], rows)
        for i, reduce in enumerate((pl.col_sum, pl.col_max, pl.col_min)):
            pl.store(reduce(tile), [i, 0], columns)

    x = (np.arange(15).reshape(3, 5) * 7 % 11).astype(dtype)
    rows, columns = np.zeros((3, 3), dtype), np.zeros((3, 5), dtype)
    run(kernel, x, rows, columns)
    assert np.array_equal(rows.T, [x.sum(1), x.max(1), x.min(1)])
    assert np.array_equal(columns, [x.sum(0), x.max(0), x.min(0)])


def test_a_blocked_matmul_with_ragged_edges(run):
    @pl.jit.incore
    def kernel(a, b, c):
        row = pl.block_index() * 16
        total = pl.full([16, 24], 0, pl.FP32)
        for k in pl.range(0, a.shape[1], 16):
            left, right = pl.load(a, [row, k], [16, 16], pad=0), pl.load(b, [0, k], [24, 16], pad=0)
            total += left @ pl.transpose(right)
        return pl.store(pl.cast(total, pl.FP16), [row, 0], c, clip=True)

    @pl.jit
    def product(a, b, c):
        return kernel(a, b, c, blocks=3)

    a, b, c = numbers(40, 50, dtype=np.float16), numbers(24, 50, dtype=np.float16), np.zeros((40, 24), np.float16)
    assert run(product, a, b, c) is c
    np.testing.assert_allclose(c, a.astype(np.float32) @ b.T.astype(np.float32), rtol=1e-3)


def test_loops_conditions_and_helpers(run):
    @pl.jit.incore
    def scaled(tile, factor: pl.Scalar[pl.INT32]):
        return tile * factor

    @pl.jit.incore
    def kernel(x, picks, y):
        for i in pl.range(4):
            row = pl.load(x[(picks[i] - 1) % 4], [0], [6])
            if i % 2 == 0:
                row = scaled(row, (i - 3) // 2)
            y = pl.store(pl.reshape(row + pl.arange(6), [1, 6]), [i, 0], y)

    x, y = np.arange(24, dtype=np.int32).reshape(4, 6), np.zeros((4, 6), np.int32)
    run(kernel, x, np.int32([0, 2, 1, 3]), y)
    assert np.array_equal(y, x[[3, 1, 0, 2]] * [[-2], [1], [-1], [1]] + np.arange(6))


def test_kernels_in_sequence_on_strided_slices(run):
    @pl.jit.incore
    def double(x, y: pl.Out[pl.Tensor[[None, 2], pl.FP32]]):
        return pl.store(pl.load(x, [0, 0], x.shape) * 2, [0, 0], y)

    @pl.jit
    def twice(x, y):
        between = double(x[:, 1:3], pl.create_tensor([4, 2], pl.FP32))
        double(between, y[:, ::2])

    x, y = numbers(3, 4).T, np.ones((4, 4), np.float32)
    run(twice, x, y)
    assert np.array_equal(y[:, ::2], 4 * x[:, 1:3])
    assert (y[:, 1::2] == 1).all()


def test_a_kernel_reloads_what_it_stored(run):
    @pl.jit.incore
    def kernel(x):
        pl.store(pl.transpose(pl.load(x, [0, 0], [32, 32])), [0, 0], x)
        pl.store(pl.load(x, [16, 0], [16, 32]) + 1, [0, 0], x)

    x = numbers(32, 32)
    expected = np.concatenate([x.T[16:] + 1, x.T[16:]])
    run(kernel, x)
    assert np.array_equal(x, expected)


@pytest.mark.parametrize("offset", [5, -1])
def test_an_access_that_leaves_the_tensor_at_run_time(run, offset):
    @pl.jit.incore
    def kernel(x, y, start):
        pl.store(pl.load(x, [0], [4]), [start], y)

    memory = np.zeros(16, np.float32)
    with pytest.raises(ExecutionError, match=f":{kernel.line + 1}: .*store is outside.* offset {offset} on axis 0"):
        run(kernel, numbers(4), memory[4:12], offset)
    assert not memory.any()
    run(kernel, numbers(4), memory[4:12], 4)
    assert memory[8:12].all()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda x, y: pl.load(x, [1, 0], [4, 4]), "load is outside the tensor: 4 elements from offset 1 on axis 0"),
        (lambda x, y: pl.load(x, [0, 0], [4, 8]), "load is outside the tensor: 8 elements"),
        (lambda x, y: pl.load(x, [0], [4]), "has 2 axes"),
        (lambda x, y: x[4], "index 4 is outside axis 0"),
        (lambda x, y: pl.store(pl.full([4, 4], 0, pl.FP32), [0, 0], x), "read-only; declare it as pl.Out"),
        (lambda x, y: pl.store(pl.full([4, 4], 0, pl.FP16), [0, 0], y), r"wrong dtype.*pl.cast\(tile, pl.FP32\)"),
        (lambda x, y: pl.add(pl.full([4], 0, pl.FP16), pl.full([4], 0, pl.FP32)), "different dtypes"),
        (lambda x, y: pl.mul(pl.full([4], 0, pl.INT32), 0.5), "different dtypes"),
        (lambda x, y: pl.add(x, 1), "read one with pl.load"),
        (lambda x, y: pl.exp(pl.arange(4)), "takes floats"),
        (lambda x, y: pl.create_tensor([4], pl.FP32), "cannot be used in an incore function"),
    ],
)
def test_misuse_is_named_at_its_line(misuse, message):
    @pl.jit.incore
    def kernel(x: pl.Tensor[[4, 4], pl.FP32], y: pl.Out[pl.Tensor[[4, 4], pl.FP32]]):
        misuse(x, y)

    with pytest.raises(CompilationError, match=message) as caught:
        kernel.compile(numbers(4, 4), numbers(4, 4))
    assert caught.value.line == kernel.line + 1


def test_argmax_and_argmin():
    @pl.jit.incore
    def find(x, rows: pl.Out[pl.Tensor], columns: pl.Out[pl.Tensor]):
        tile = pl.load(x, [0, 0], [3, 4])
        pl.store(pl.argmax(tile), [0, 0], rows)
        pl.store(pl.argmin(tile, 0), [0, 0], columns)

    x = np.array([[1, 7, 7, 2], [0, 1, np.nan, 9], [0, -1, -3, 2]], np.float32)
    rows, columns = np.zeros((3, 1), np.int32), np.zeros((1, 4), np.int32)
    find.compile(x, rows, columns)(x, rows, columns)
    assert rows.ravel().tolist() == x.argmax(1).tolist() and columns.ravel().tolist() == x.argmin(0).tolist()


Open = pl.Tensor[[None, None], pl.FP32]


def test_one_kernel_serves_every_size_of_an_open_extent():
    @pl.jit.incore
    def double(x: Open, y: pl.Out[Open]):
        second = x[0, 1]
        for row in pl.range(x.shape[0]):
            for column in pl.range(0, x.shape[1], 4):
                pl.store(pl.load(x, [row, column], [1, 4], pad=0) * 2 + second, [row, column], y, clip=True)

    program = None
    for shape in ((2, 4), (5, 7), (1, 30)):
        x, y = np.random.default_rng(0).random(shape, np.float32), np.zeros(shape, np.float32)
        program = program or double.compile(x, y)
        program(x, y)
        np.testing.assert_allclose(y, 2 * x + x[0, 1], rtol=1e-6)
    assert program.kernel_count == 1
    with pytest.raises(CompilationError, match="the index 1 is outside axis 1"):
        program(x[:, :1], y[:, :1])
    with pytest.raises(ExecutionError, match="this store is outside the tensor: 1 elements from offset 1 on axis 0"):
        program(np.ones((2, 30), np.float32), y)


def test_an_open_extent_that_shapes_a_tile_is_compiled_in():
    @pl.jit.incore
    def double(x: Open, y: pl.Out[Open]):
        pl.store(pl.load(x, [0, 0], x.shape) * 2, [0, 0], y)

    program = None
    for shape in ((2, 4), (5, 7)):
        x, y = np.ones(shape, np.float32), np.zeros(shape, np.float32)
        program = program or double.compile(x, y)
        program(x, y)
        assert (y == 2).all()
    assert program.kernel_count == 2
