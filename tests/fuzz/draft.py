"""A kernel while it is being written: its lines, the values in scope, and the arguments invented so far."""

import contextlib
import dataclasses
import itertools
import math

from .case import Case
from .memory import POSITIVE
from .tensor import TYPES

TYPE_WEIGHTS = {"float32": 8, "int32": 6, "float16": 4, "bfloat16": 2, "int64": 2, "int1": 2, "int8": 2}
TYPE_WEIGHTS |= dict.fromkeys(("float64", "int16", "uint8", "uint16", "uint32", "uint64"), 1)
MAX_ELEMENTS = 4096


@dataclasses.dataclass
class Variable:
    name: str
    dtype: object
    shape: tuple
    is_used: bool = False


@dataclasses.dataclass
class Counter:
    """A scalar that runs from 0 to below `count`: a program id, or a loop's index."""

    name: str
    count: int


class Draft:
    def __init__(self, random, grids):
        self.random = random
        self.lines, self.depth, self.variables, self.serial = [], 0, [], itertools.count()
        self.buffers, self.pointers, self.integers = {}, {}, {}
        self.grid = self.pick(*grids)
        self.programs = math.prod(self.grid)
        self.counters = [Counter("pid", self.programs)]
        self.is_tidy = self.chance(0.4)  # aligned, as most real kernels are: that is what reaches the fast paths
        self.is_heavy = False  # with dots large enough for blocks to loop over the programs, and to pair up
        self.more_statements = {}  # writers beyond the usual ones, with their weights
        self.wrapping = 0.01  # the chance that a part of an address or a mask overflows
        self.needless_barriers = 0.25  # the chance that a kernel keeps those that the language does not ask for
        self.options = {"num_warps": self.pick(1, 2, 4, 4, 4, 8, 8, 16), "num_stages": self.pick(1, 2, 2, 3, 3, 4, 5)}
        has_odd_extents = self.chance(0.3)
        self.extents = [
            self.between(1, 70) if has_odd_extents and self.chance(0.7) else 2 ** self.pick(*range(8), 3, 4, 4, 5, 5, 6)
            for _ in range(3)
        ]
        pid = "tl.program_id(0)"
        if self.grid[0] < self.programs:
            pid += " + tl.num_programs(0) * (tl.program_id(1) + tl.num_programs(1) * tl.program_id(2))"
        self.emit(f"pid = {pid}")

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def dtype(self):
        return TYPES[self.weighted(TYPE_WEIGHTS)]

    def shape(self, rank=None):
        rank = self.pick(0, 1, 1, 1, 2, 2, 2, 2, 2, 3) if rank is None else rank
        if rank == 1 and self.chance(0.2):
            return (self.pick(256, 512, 1024, 2048, 1000),)
        shape = [self.pick(*self.extents) for _ in range(rank)]
        while math.prod(shape) > MAX_ELEMENTS:
            shape[shape.index(max(shape))] //= 2
        return tuple(shape)

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def name(self, stem):
        return f"{stem}{next(self.serial)}"

    def let(self, stem, expression):
        name = self.name(stem)
        self.emit(f"{name} = {expression}")
        return name

    def declare(self, name, dtype, shape):
        self.variables.append(Variable(name, dtype, tuple(shape)))
        return self.variables[-1]

    def define(self, expression, dtype, shape):
        return self.declare(self.let("v", expression), dtype, shape)

    def integer(self, value, literal=0.3):
        """The number as a literal, or as an argument that holds it."""
        if self.chance(literal):
            return str(value) if value >= 0 else f"({value})"
        name = next((name for name, held in self.integers.items() if held == value), None) or self.name("n")
        self.integers[name] = value
        return name

    def pointer(self, dtype, home=None, is_aligned=False, is_positive=False):
        """A new pointer argument, to a new buffer unless it is to alias `home`."""
        name = self.name("p")
        if not home:
            self.buffers[name] = (dtype.name, self.between(0, POSITIVE - 1) + POSITIVE * is_positive)
        is_aligned = is_aligned or self.is_tidy or self.chance(0.7)
        self.pointers[name] = (home or name, 0 if is_aligned else self.pick(1, 2, 3, 4, 8))
        return name

    @contextlib.contextmanager
    def block(self, header, counter=None):
        self.emit(header + ":")
        variables, counters, lines = len(self.variables), len(self.counters), len(self.lines)
        self.depth += 1
        self.counters += [counter] if counter else []
        yield
        if len(self.lines) == lines:
            self.emit("pass")
        self.depth -= 1
        del self.variables[variables:], self.counters[counters:]

    def barrier(self):
        with self.block("if BARRIERS"):
            self.emit("tl.debug_barrier()")

    def case(self):
        draft = Case(
            "",
            self.grid,
            self.buffers,
            self.pointers,
            self.integers,
            self.options,
            has_passes=self.chance(0.88),
            has_barriers=self.chance(self.needless_barriers),
        )
        return draft.with_body("\n".join(self.lines))
