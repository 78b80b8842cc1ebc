"""The model's memory. A buffer has no size until a kernel has run: it grows to hold whatever was touched.

Only a barrier orders two accesses of one program, unless the same place of the same tile makes both; nothing orders
two programs. Unordered writes leave an element open.
"""

import copy
import functools

import numpy as np

from .tensor import INT64, Tensor, Unspecified, as_tensor, sum_is_open

PERIOD, LIMIT = 4099, 1 << 20
MAX_WORK, WORK_OF_AN_ACCESS = 6_000_000, 4000  # in elements; about a second of the model's time
POSITIVE = 10000  # the first seed of buffers that hold no zero
NOBODY, SEVERAL = -1, -2
ACCESS = [("program", np.int32), ("epoch", np.int32), ("place", np.int64)]


class Clock:
    """Which program is running, how many barriers it has passed, and how much all programs have done."""

    program = epoch = work = 0

    def spend(self, elements):
        self.work += WORK_OF_AN_ACCESS + elements
        if self.work > MAX_WORK:
            raise Unspecified("the model would take too long")


@functools.lru_cache(256)
def contents(dtype, seed):
    """Floats are small whole numbers, so that their sums are exact; an integer buffer is small or uses every bit."""
    random = np.random.default_rng(seed)
    if seed >= POSITIVE:
        table = 6 * random.choice([1, 2, 3, 4, 4, 6, 8, 8, 12, 12, 12, 16], PERIOD)
    elif dtype.is_float or dtype.is_bool or seed % 3:
        table = random.integers(-3 if dtype.is_float or dtype.is_signed else 0, 2 if dtype.is_bool else 5, PERIOD)
    else:
        table = random.integers(0, 1 << 64, PERIOD, np.uint64)
    return table.astype(dtype.storage)


def initial_values(dtype, seed, first, end):
    return np.resize(np.roll(contents(dtype, seed), -first), end - first)


class Buffer:
    """Most are only read. So a buffer has no cells until its first write, and until then just lists its reads."""

    def __init__(self, dtype, seed, clock):
        self.dtype, self.seed, self.clock = dtype, seed, clock
        self.low = self.high = self.first = 0  # elements [low, high) were touched; `cells` starts at `first`
        self.cells, self.is_written, self.early_reads = self.fresh_cells(0, 0), False, []

    def fresh_cells(self, first, end):
        value = np.float64 if self.dtype.is_float else self.dtype.storage
        fields = [("value", value), ("open", bool), ("mass", np.float64), ("writer", ACCESS), ("reader", ACCESS)]
        cells = np.zeros(end - first, fields)
        cells["value"] = initial_values(self.dtype, self.seed, first, end)
        cells["writer"]["program"] = cells["reader"]["program"] = NOBODY
        return cells

    def touch(self, indices):
        self.low, self.high = int(indices.min(initial=self.low)), int(indices.max(initial=self.high - 1)) + 1
        if self.high - self.low > LIMIT:
            raise Unspecified("the addresses are too far apart")

    def cells_between(self, low, high):
        end = self.first + len(self.cells)
        if low < self.first or high > end:
            first, room = min(low, self.first), max(high, 2 * end) if high > end else end
            parts = self.fresh_cells(first, self.first), self.cells, self.fresh_cells(end, room)
            self.cells = np.concatenate([part.view(np.uint8) for part in parts]).view(self.cells.dtype)
            self.first = first
        return self.cells[low - self.first : high - self.first]

    def locate(self, indices):
        """Where the cells of these elements are."""
        self.cells_between(self.low, self.high)
        return indices - self.first

    def start_writing(self):
        self.is_written = True
        for indices, places, clock in self.early_reads:
            self.record("reader", self.locate(indices), places, clock)
        self.early_reads = []

    def races(self, role, at, places, clock):
        log = self.cells[role]
        program = log["program"][at]
        is_recent = (log["epoch"][at] == clock.epoch) & (log["place"][at] != places)
        return (program != NOBODY) & ((program != clock.program) | is_recent)

    def record(self, role, at, places, clock):
        log, is_shared = self.cells[role], self.races(role, at, places, clock)
        is_ours = (log["program"][at] == NOBODY) | (log["program"][at] == clock.program)
        log["program"][at] = np.where(is_ours, clock.program, SEVERAL)
        log["epoch"][at], log["place"][at] = clock.epoch, places
        is_shared |= log["place"][at] != places
        log["place"][at[is_shared]] = SEVERAL
        return is_shared

    def read(self, indices, places):
        if not self.is_written:
            self.early_reads.append((indices, places, copy.copy(self.clock)))
            return contents(self.dtype, self.seed)[indices % PERIOD], False
        at = self.locate(indices)
        is_open = self.cells["open"][at] | self.races("writer", at, places, self.clock)
        self.record("reader", at, places, self.clock)
        return self.cells["value"][at], is_open

    def claim(self, at, places):
        """Notes a write, and returns which of its elements collide with another."""
        if self.races("reader", at, places, self.clock).any():
            raise Unspecified("a write races with a read")
        return self.record("writer", at, places, self.clock)


def as_offset(step):
    step = as_tensor(step)
    step.mark_as_index()
    return Tensor(step.widened(), INT64, step.open)


class Pointer:
    def __init__(self, buffer, offsets):
        self.buffer, self.offsets = buffer, offsets

    def __add__(self, step):
        return Pointer(self.buffer, self.offsets + as_offset(step))

    def __sub__(self, step):
        return Pointer(self.buffer, self.offsets - as_offset(step))

    def __getitem__(self, key):
        return Pointer(self.buffer, self.offsets[key])

    def rearranged(self, move):
        return Pointer(self.buffer, self.offsets.rearranged(move))

    def to(self, dtype):
        """Only to an address and back, which changes nothing."""
        return self

    def select(self, mask, shape=()):
        """The mask at its full shape, the elements that it picks, and a number for each place of such a tile."""
        mask = as_tensor(True if mask is None else mask)
        mask = mask if mask.dtype.is_bool else mask != 0
        shape = np.broadcast_shapes(mask.shape, self.offsets.shape, shape)
        chosen = np.broadcast_to(mask.known() if mask.exact is None else mask.exact != 0, shape)
        indices = np.broadcast_to(self.offsets.known(), shape)[chosen]
        self.buffer.clock.spend(chosen.size)
        self.buffer.touch(indices)
        return chosen, indices, np.flatnonzero(chosen) + (hash(shape) % 2**31 << 24)


def load(pointer, mask=None, other=0, boundary_check=(), **_hints):
    if isinstance(pointer, Block):
        pointer, mask = pointer.expand(boundary_check)
    chosen, indices, places = pointer.select(mask)
    other = as_tensor(other).to(pointer.buffer.dtype)
    data, is_open = (np.broadcast_to(array, chosen.shape).copy() for array in (other.data, other.open))
    data[chosen], is_open[chosen] = pointer.buffer.read(indices, places)
    return Tensor(data, other.dtype, is_open)


def operands(pointer, value, mask):
    chosen, indices, places = pointer.select(mask, as_tensor(value).shape)
    pointer.buffer.start_writing()
    at = pointer.buffer.locate(indices)
    value = as_tensor(value).to(pointer.buffer.dtype)
    return chosen, at, places, value.rearranged(lambda array: np.broadcast_to(array, chosen.shape)[chosen])


def store(pointer, value, mask=None, boundary_check=(), **_hints):
    if isinstance(pointer, Block):
        pointer, mask = pointer.expand(boundary_check)
    _, at, places, value = operands(pointer, value, mask)
    collides, cells = pointer.buffer.claim(at, places), pointer.buffer.cells
    cells["value"][at], cells["open"][at] = value.data, value.open
    cells["open"][at[collides]] = True


def atomic(combine):
    """For an atomic whose result is unused, and which may therefore collide with others."""

    def apply(pointer, value, mask=None, **_ordering):
        _, at, places, value = operands(pointer, value, mask)
        buffer, cells = pointer.buffer, pointer.buffer.cells
        buffer.claim(at, places)
        combine.at(cells["value"], at, value.data)
        cells["open"][at[value.open]] = True
        if combine is np.add and value.dtype.is_float:

            def running_mass(mass):
                np.add.at(cells["mass"], at, mass)
                return cells["mass"][at] + 4

            cells["open"][at[sum_is_open(value, value.dtype, running_mass)]] = True

    return apply


def fetching_atomic(combine):
    def apply(pointer, value, mask=None, **_ordering):
        chosen, at, places, _ = operands(pointer, value, mask)
        if pointer.buffer.races("writer", at, places, pointer.buffer.clock).any():
            raise Unspecified("the old value of an atomic depends on the order")
        old = load(pointer, mask)
        (atomic(combine) if combine else store)(pointer, value, mask)
        return Tensor(old.data, old.dtype, old.open | ~chosen)

    return apply


def compare_and_swap(pointer, expected, value):
    old = fetching_atomic(np.add)(pointer, 0)
    store(pointer, value, old == expected)
    return old


class Block:
    """A block pointer, or with no offsets yet a descriptor."""

    def __init__(self, base, shape, strides, offsets=(), block_shape=(), order=()):
        self.base, self.shape, self.strides, self.offsets, self.block_shape = base, shape, strides, offsets, block_shape

    def at(self, offsets):
        return Block(self.base, self.shape, self.strides, offsets, self.block_shape)

    def advance(self, steps):
        return self.at([as_tensor(offset) + step for offset, step in zip(self.offsets, steps, strict=True)])

    def expand(self, checked):
        pointer, mask = self.base, as_tensor(True)
        geometry = zip(np.indices(self.block_shape), self.offsets, self.shape, self.strides, strict=True)
        for axis, (steps, offset, extent, stride) in enumerate(geometry):
            index = Tensor(steps, INT64) + offset
            pointer += index * stride
            mask = mask & (index >= 0) & (index < extent) if axis in checked else mask
        return pointer, mask

    def load(self, offsets):
        return load(self.at(offsets), boundary_check=range(len(offsets)))

    def store(self, offsets, value):
        store(self.at(offsets), value, boundary_check=range(len(offsets)))
