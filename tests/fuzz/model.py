"""The reference: runs a kernel's own source in Python, with NumPy standing in for the language."""

import ast
import itertools
import operator
from types import SimpleNamespace

import numpy as np

from . import memory
from .tensor import FLOAT32, INT32, INT64, TYPES, Tensor, Unspecified, as_tensor, elementwise, sum_is_open, unify

MAX_TRIPS = 2000


def widened(x):
    """What max and min do to narrow types."""
    return x if x.dtype.bits >= 32 else x.to(FLOAT32 if x.dtype.is_float else INT32)


def summable(x):
    return x if x.dtype.is_float or x.dtype.bits >= 32 else x.to(INT32 if x.dtype.is_signed else TYPES["uint32"])


def reduction(compute, prepare=lambda x: x, result=None):
    def apply(x, axis=None, keep_dims=False):
        x = prepare(x)
        return Tensor(
            compute(x.data, axis, keepdims=keep_dims), result or x.dtype, x.open.any(axis, keepdims=keep_dims)
        )

    return apply


def total(x, add_up):
    x = summable(x)
    return Tensor(add_up(x.data), x.dtype, sum_is_open(x, x.dtype, add_up))


def cumsum(x, axis=0, reverse=False):
    turn = (lambda array: np.flip(array, axis)) if reverse else (lambda array: array)
    return total(x.to(FLOAT32) if x.dtype.name == "bfloat16" else x, lambda array: turn(np.cumsum(turn(array), axis)))


def associative_scan(inputs, axis, combine, reverse=False):
    if isinstance(inputs, Tensor):
        return associative_scan((inputs,), axis, lambda a, b: (combine(a, b),), reverse)[0]
    steps, results = range(inputs[0].shape[axis])[:: -1 if reverse else 1], []
    for step in steps:
        here = [x.rearranged(lambda array, step=step: array.take(step, axis)) for x in inputs]
        results.append(combine(*results[-1], *here) if results else here)
    columns = zip(*(results[::-1] if reverse else results), strict=True)
    return tuple(together(lambda *arrays: np.stack(arrays, axis), *column) for column in columns)


def reduce(inputs, axis, combine):
    if isinstance(inputs, Tensor):
        return reduce((inputs,), axis, lambda a, b: (combine(a, b),))[0]
    return tuple(x.rearranged(lambda array: array.take(-1, axis)) for x in associative_scan(inputs, axis, combine))


def together(move, *tensors):
    if any(x.dtype is not tensors[0].dtype for x in tensors):
        raise TypeError("the operands differ in type")
    return Tensor(move(*(x.data for x in tensors)), tensors[0].dtype, move(*(x.open for x in tensors)))


def join(a, b):
    return together(lambda *arrays: np.stack(np.broadcast_arrays(*arrays), -1), a, b)


def split(x):
    first, second = (x[..., i] for i in range(x.shape[-1]))
    return first, second


def where(condition, a, b):
    if isinstance(a, memory.Pointer):
        return memory.Pointer(a.buffer, where(condition, a.offsets, b.offsets))
    a, b = unify(a, b)
    is_open = condition.open | np.where(condition.data, a.open, b.open)
    chosen = Tensor(np.where(condition.data, a.data, b.data), a.dtype, is_open)
    return chosen.with_exact(lambda *sides: np.where(condition.data, *sides), a, b)


def extreme(compute):
    def apply(a, b):
        a, b = (x.to(FLOAT32) if x.dtype.name == "bfloat16" else x for x in (as_tensor(a), as_tensor(b)))
        return elementwise(compute)(a, b)

    return apply


def integer_dot(a, b, acc):
    dtype = max(INT32, a.dtype, b.dtype, key=lambda dtype: (dtype.bits, not dtype.is_signed))
    acc = Tensor(0, dtype) if acc is None else acc
    if acc.dtype is not dtype:
        raise TypeError("the accumulator does not match")
    product = a.data.astype(np.uint64) @ b.data.astype(np.uint64) + acc.data.astype(np.uint64)
    return Tensor(product, dtype, a.open.any(-1, keepdims=True) | b.open.any(-2, keepdims=True) | acc.open)


def dot(a, b, acc=None, input_precision="tf32"):
    if not a.dtype.is_float and not b.dtype.is_float:
        return integer_dot(a, b, acc)
    if a.dtype is not b.dtype or len(a.shape) != len(b.shape):
        raise TypeError("the operands of a dot differ")
    dtype = a.dtype if a.dtype.name == "float64" else FLOAT32
    limit = 2**11 if a.dtype is FLOAT32 and input_precision == "tf32" else 2**24

    def mass(x):
        data = np.abs(x.data.astype(np.float64))
        return np.where(x.open | (data != np.rint(data)) | (data > limit), 2.0**60, data + 2.0**-20)

    product = a.data.astype(np.float64) @ b.data.astype(np.float64)
    acc = Tensor(np.zeros(product.shape), dtype) if acc is None else acc
    if acc.dtype is not dtype or acc.shape != product.shape:
        raise TypeError("the accumulator does not match")
    # Matrix units add 8-bit floats with a short mantissa, and the others with a few bits to spare.
    room = 2**12 if a.dtype.is_float and a.dtype.bits == 8 else 2**22
    total = Tensor(product + acc.data, dtype, mass(a) @ mass(b) + mass(acc) > room)
    total.is_product = True
    return total


Tensor.__matmul__ = dot


def with_item(whole, key, value, combine=None):
    """`whole[key] = value`, which changes a list and replaces a tile."""
    value = combine(whole[key], value) if combine else value
    if isinstance(whole, Tensor):
        return whole.with_item(key, value)
    whole[key] = value
    return whole


def gather(x, index, axis):
    if index.known().min() < 0:
        raise Unspecified("an index is negative")
    return x.rearranged(lambda array: np.take_along_axis(array, index.data, axis))


def sort(x, descending=False):
    return Tensor(np.sort(x.data)[..., :: -1 if descending else 1], x.dtype, x.open.any(-1, keepdims=True))


def histogram(x, bins):
    return Tensor((x.data[:, None] == np.arange(bins)).sum(0), INT32, x.open.any())


def multiple_of(x, amount):
    """Of a vector, this speaks of the start of each run, and so does `max_contiguous`."""
    if (as_tensor(x).known().ravel()[::amount] % amount).any():
        raise Unspecified("a hint is false")
    return max_contiguous(x, amount) if as_tensor(x).shape else x


def max_contiguous(x, amount):
    if (np.diff(x.known().reshape(-1, amount)) != 1).any():
        raise Unspecified("a hint is false")
    return x


def map_elementwise(function, *operands):
    """The functions that kernels map have branches, so they run on one element at a time."""
    results = [function(*(x[index] for x in operands)) for index in np.ndindex(operands[0].shape)]
    return together(lambda *scalars: np.reshape(scalars, operands[0].shape), *results)


def gcd(a, b):
    if min(a.known().min(), b.known().min()) <= 0:
        raise Unspecified("a loop never ends")
    return elementwise(np.gcd)(a, b)


def umulhi(a, b):
    return Tensor((a.data.astype(np.uint64) * b.data.astype(np.uint64)) >> np.uint64(32), a.dtype, a.open | b.open)


def unary(compute):
    return lambda x: Tensor(compute(x.data), x.dtype, x.open)


class Language(SimpleNamespace):
    """Stands for `tl`."""

    def __init__(self, grid):
        super().__init__(**TYPES, constexpr=None, pointer_type=lambda dtype: None)
        self.grid, self.position, self.clock, self.trips = grid, None, memory.Clock(), 0
        for function in (
            cumsum,
            associative_scan,
            reduce,
            join,
            split,
            where,
            dot,
            gather,
            sort,
            histogram,
            map_elementwise,
            umulhi,
            with_item,
        ):
            setattr(self, function.__name__, function)
        self.load, self.store, self.multiple_of, self.static_range = memory.load, memory.store, multiple_of, range
        self.make_block_ptr, self.advance, self.max_contiguous = memory.Block, memory.Block.advance, max_contiguous
        self.make_tensor_descriptor = lambda base, shape, strides, block: memory.Block(base, shape, strides, (), block)
        self.minimum, self.maximum = extreme(np.minimum), extreme(np.maximum)
        self.abs, self.floor, self.ceil = unary(np.abs), unary(np.floor), unary(np.ceil)
        self.min, self.max = reduction(np.min, widened), reduction(np.max, widened)
        self.argmin, self.argmax = reduction(np.argmin, result=INT32), reduction(np.argmax, result=INT32)
        self.xor_sum = reduction(np.bitwise_xor.reduce)
        self.sum = lambda x, axis=None, keep_dims=False: total(x, lambda array: array.sum(axis, keepdims=keep_dims))
        self.arange = lambda start, end: Tensor(np.arange(start, end), INT32)
        self.cast = lambda x, dtype: as_tensor(x).to(dtype)
        self.full = lambda shape, value, dtype: self.broadcast_to(self.cast(value, dtype), shape)
        self.fma, self.atomic_cas = lambda a, b, c: a * b + c, memory.compare_and_swap
        self.key, self.add = np.s_, operator.add
        self.cdiv = lambda a, b: (a + b - 1) // b
        self.broadcast_to = lambda x, shape: x.rearranged(lambda array: np.broadcast_to(array, shape))
        self.reshape = lambda x, shape: x.rearranged(lambda array: array.reshape(shape))
        self.permute = lambda x, order: x.rearranged(lambda array: array.transpose(order))
        self.trans = lambda x: x.rearranged(lambda array: array.swapaxes(-1, -2))
        self.flip = lambda x, axis: x.rearranged(lambda array: np.flip(array, axis))
        self.interleave = lambda a, b: self.reshape(join(a, b), (*a.shape[:-1], -1))
        self.cat = lambda a, b: together(lambda *arrays: np.concatenate(arrays), a, b)
        self.program_id = lambda axis: Tensor(self.position[axis], INT32)
        self.num_programs = lambda axis: Tensor(self.grid[axis], INT32)
        atomics = {"add": np.add, "min": np.minimum, "max": np.maximum, "xchg": None}
        for name, combine in (atomics | {n: getattr(np, f"bitwise_{n}") for n in ("and", "or", "xor")}).items():
            setattr(self, f"atomic_{name}", memory.fetching_atomic(combine))
            setattr(self, f"unused_atomic_{name}", memory.atomic(combine) if combine else memory.store)

    def debug_barrier(self):
        self.clock.epoch += 1

    def count_trip(self):
        self.trips += 1
        if self.trips > MAX_TRIPS:
            raise Unspecified("the loops run for too long")

    def range(self, *bounds, **_hints):
        is_wide = any(as_tensor(bound).dtype is INT64 for bound in bounds)
        return (Tensor(index, INT64 if is_wide else INT32) for index in range(*bounds))


class Instrument(ast.NodeTransformer):
    """Bounds every loop, marks the atomics whose results are unused, and makes calls of assignments to items."""

    def visit_Expr(self, node):
        callee = getattr(node.value, "func", None)
        if getattr(callee, "attr", "").startswith("atomic_"):
            callee.attr = "unused_" + callee.attr
        return ast.Pass(lineno=node.lineno, col_offset=0) if getattr(callee, "attr", "") == "static_assert" else node

    def visit_Assign(self, node):
        target, combine = (node.target, "tl.add") if isinstance(node, ast.AugAssign) else (node.targets[0], None)
        if not isinstance(target, ast.Subscript) or isinstance(target.value, ast.Subscript):  # a list of lists
            return node
        name, key = ast.unparse(target).split("[", 1)
        return ast.parse(f"{name} = tl.with_item({name}, tl.key[{key}, {ast.unparse(node.value)}, {combine})").body

    visit_AugAssign = visit_Assign

    def visit_For(self, node):
        self.generic_visit(node)
        node.body[:0] = ast.parse("tl.count_trip()").body
        return node

    visit_While = visit_For


def evaluate(case):
    """Runs every program, and returns the buffers by name."""
    tl = Language(case.grid)
    buffers = {name: memory.Buffer(TYPES[dtype], seed, tl.clock) for name, (dtype, seed) in case.buffers.items()}
    arguments = {name: memory.Pointer(buffers[home], Tensor(at, INT64)) for name, (home, at) in case.pointers.items()}
    arguments |= {name: Tensor(value, INT32) for name, value in case.integers.items()}
    names = {"tl": tl, "range": tl.range, "tilewright": SimpleNamespace(jit=lambda function: function)}
    names.update(len=lambda x: len(getattr(x, "data", x)), reversed=lambda indices: list(indices)[::-1])
    exec(compile(Instrument().visit(ast.parse(case.source())), "<model>", "exec"), names)
    names.update(gcd=gcd, carry=operator.add)  # their loops could not run on whole slices
    with np.errstate(all="ignore"):
        for tl.clock.program, tl.position in enumerate(itertools.product(*map(range, case.grid))):
            names["kernel"](**arguments, BARRIERS=True)
    return buffers
