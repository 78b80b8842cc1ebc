"""Runs the model's small grid many times over in one launch, since small grids hide races.

The grid's last axis is multiplied by the number of replicas. Each replica writes to its own copy of the arrays, and
every copy is compared with the one modelled result where it lies, so that little travels to and from a GPU.
"""

import dataclasses

import numpy as np

import tilewright
import tilewright.language as tl

from .placement import GRAIN

WRITTEN_BYTES, READ_BYTES = 640 << 20, 128 << 20  # for all copies. The latter is more than an L2 cache holds.
MOST_REPLICAS, BLOCK = 16384, 2048


@tilewright.jit
def words_of_block(grains, BLOCK: tl.constexpr):
    """The block's words, which of them exist, and where its copy starts."""
    words = grains * 4
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    return i, i < words, tl.program_id(1).to(tl.int64) * words


@tilewright.jit(do_not_specialize=["grains"])
def fill_copies(copies, initial, grains, BLOCK: tl.constexpr):
    i, exists, start = words_of_block(grains, BLOCK)
    tl.store(copies + start + i, tl.load(initial + i, mask=exists), mask=exists)


@tilewright.jit(do_not_specialize=["grains"])
def check_copies(copies, wanted, fixed, witness, agreed, grains, BLOCK: tl.constexpr):
    """Counts the words that agree, not those that differ, so that a check which did not run cannot pass."""
    i, exists, start = words_of_block(grains, BLOCK)
    found = tl.load(copies + start + i, mask=exists)
    agrees = (found ^ tl.load(wanted + i, mask=exists)) & tl.load(fixed + i, mask=exists) == 0
    tl.store(witness + i, found, mask=exists & ~agrees)
    tl.atomic_add(agreed + tl.program_id(1), tl.sum((exists & agrees).to(tl.int32)), sem="relaxed")


def fixed_bits(array):
    """The bits that the model decides: none of an open element, and all but the sign of a zero."""
    bits = np.full(len(array.wanted), -1, f"i{array.wanted.itemsize}")
    if array.buffer.dtype.is_float and array.buffer.is_written:
        magnitude = np.iinfo(bits.dtype).max
        bits[array.wanted.view(bits.dtype) & magnitude == 0] = magnitude
    bits[array.is_open] = 0
    return bits


class Copies:
    """Of one array, end to end. `witness` starts as the right result, and gains every wrong word of any copy."""

    def __init__(self, array, count, memory):
        self.array, self.count, self.checks = array, count, 0
        self.copies = memory.reserve(count * array.initial.nbytes, array.at_end).view(array.initial.dtype)
        self.witness, self.agreed = memory.place(array.wanted), memory.place(np.zeros(count, np.int32))
        initial = memory.place(array.initial)
        wanted = memory.place(array.wanted) if array.buffer.is_written else initial
        held = self.copies, initial, wanted, memory.place(fixed_bits(array)), self.witness, self.agreed
        self.on_device = [memory.argument(values.view(np.int32)) for values in held]
        self.words, self.grains = array.initial.nbytes // 4, array.initial.nbytes // GRAIN
        self.grid = (tilewright.cdiv(self.words, BLOCK), count)

    def fill(self):
        fill_copies[self.grid](*self.on_device[:2], self.grains, BLOCK)

    def check(self):
        self.checks += 1
        check_copies[self.grid](self.on_device[0], *self.on_device[2:], self.grains, BLOCK)

    def mismatch(self):
        if wrong := np.count_nonzero(self.agreed != self.checks * self.words):
            detail = self.array.mismatch(self.witness) or f"{self.array.name} was not checked"
            return f"in {wrong} of {self.count} copies, {detail}"
        return None


def replicated(case, arrays):
    """The case with a prologue that moves each pointer to its replica's copy, which keeps its alignment."""
    depth = case.grid[2]
    lines = [f"replica = tl.program_id(2) // {depth}", "reader = replica % inputs"]
    for name, (home, _) in case.pointers.items():
        copy = "replica" if arrays[home].buffer.is_written else "reader"
        lines.append(f"{name} += {copy}.to(tl.int64) * {len(arrays[home].initial)}")
    lines.append(case.body.replace("tl.program_id(2)", f"(tl.program_id(2) % {depth})"))
    return dataclasses.replace(case, body="\n".join(lines), integers=case.integers | {"inputs": 1})


class Replicas:
    """As many as are wanted and fit. Arrays that are only read have fewer copies if need be."""

    def __init__(self, arrays, wanted, memory):
        def fitting(room, is_written):
            size = sum(array.initial.nbytes for array in arrays.values() if array.buffer.is_written == is_written)
            return max(min(wanted, MOST_REPLICAS, room // max(size, 1)), 1)

        self.count = fitting(WRITTEN_BYTES, True)
        self.inputs = min(fitting(READ_BYTES, False), self.count)
        self.arrays = {
            name: Copies(array, self.count if array.buffer.is_written else self.inputs, memory)
            for name, array in arrays.items()
        }

    def run(self, launch, launches):
        """Every other launch reads one copy of the inputs, so that loads come from the cache and the timing differs."""
        for turn in range(launches):
            for copies in self.arrays.values():
                if copies.array.buffer.is_written or turn == 0:
                    copies.fill()
            compiled = launch(self.count, inputs=1 if turn % 2 else self.inputs)
            for copies in self.arrays.values():
                if copies.array.buffer.is_written or turn == launches - 1:
                    copies.check()
        return compiled
