"""Random nests of branches, loops and jumps, against Python. `TILEWRIGHT_PROGRAM_BATCHES=500` runs many more."""

import itertools
import os
import random
import runpy

import numpy as np
import pytest

import tilewright as tw
import tilewright.language as tl

BATCH = 8
VARIABLES = ("a", "b", "c", "a", "b", "c", "items[0]", "items[a & 1]")


class Writer:
    """Writes functions whose loops all end and whose numbers stay small."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def value(self, indices):
        left, right = self.random.choices([*VARIABLES, *indices, "1", "2"], k=2)
        sign = self.random.choice([*"+-^*", "or", "and"])
        if sign in ("or", "and"):  # between two run-time values they give a mask, unlike Python's
            right = self.random.choice("12")
        return self.random.choice([left, f"({left} {sign} {right}) & 15"])

    def condition(self, indices):
        tests = [f"({self.value(indices)}) {self.random.choice(['<', '!=', '>='])} {self.random.randrange(6)}"] * 6
        return self.random.choice([*tests, "True", "False", f"a > 1 and not {tests[0]}", f"b == 2 or {tests[0]}"])

    def loop_header(self, index):
        headers = [
            [f"for {index} in range(a & 3):"],
            [f"for {index} in range(b & 7, 0, -2):"],
            [f"for {index} in (0, 1, 2):"],
            [f"{index} = 0", f"while ({index} := {index} + 1) < (c & 3):"],
            [f"{index} = 0", f"while {index} < (c & 3):", f"    {index} += 1"],
            [f"{index} = 0", "while True:", f"    {index} += 1", f"    if {index} > 2: break"],
            [f"{index} = 0", "while True:", f"    {index} += 1", f"    if {index} > 2: return c"],
        ]
        return self.random.choice(headers)

    def statement(self, depth, indices):
        kind = self.random.choice(["assign"] * 2 + ["if", "if", "loop"] * (depth < 4) + ["jump"] * (depth > 0))
        if kind == "assign":
            return [f"{self.random.choice(VARIABLES)} = {self.value(indices)}"]
        if kind == "jump":
            return [self.random.choice([f"return {self.value(indices)}", *["break", "continue"] * 2 * bool(indices)])]
        if kind == "loop":
            index = f"i{depth}"
            loop = self.loop_header(index) + self.block(depth + 1, [*indices, index])
            return [f"{index} = 9", *loop, f"c ^= {index}"] if self.random.random() < 0.3 else loop
        otherwise = ["else:", *self.block(depth + 1, indices)] if self.random.random() < 0.4 else []
        return [f"if {self.condition(indices)}:", *self.block(depth + 1, indices), *otherwise]

    def block(self, depth, indices):
        count = self.random.randint(1, 3) if depth else 3
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, indices)]

    def function(self, name):
        start, end = "    c, items = 3, [1, b]", "    return a + 16 * b + 256 * c + 4096 * (items[0] - items[1])\n"
        return "\n".join([f"def {name}(a, b):", start, *self.block(0, []), end])


@tw.jit
def tabulate(functions: tl.constexpr, out):
    a, b = tl.program_id(0), tl.program_id(1)
    for number, function in enumerate(functions):
        tl.store(out + (a * tl.num_programs(1) + b) * len(functions) + number, function(a, b))


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEWRIGHT_PROGRAM_BATCHES", "6"))))
def test_random_programs(target, tmp_path, seed):
    writer, path = Writer(seed), tmp_path / "programs.py"
    texts = [writer.function(f"f{number}") for number in range(BATCH)]
    path.write_text("".join(texts))
    module = runpy.run_path(str(path))
    functions = [module[f"f{number}"] for number in range(BATCH)]
    out = np.zeros((25, BATCH), np.int32)
    target.run(tabulate, (5, 5), tuple(map(tw.jit, functions)), out)
    for text, function, results in zip(texts, functions, out.T, strict=True):
        assert results.tolist() == [function(a, b) for a, b in itertools.product(range(5), repeat=2)], text
